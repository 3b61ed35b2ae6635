"""One fold of a cross-validation: learn and fit on the training rows, and score the others."""

from dataclasses import dataclass, replace
from functools import cached_property, wraps
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from gbnx.data.columns import DISCRETE
from gbnx.data.correlations import select_flagged
from gbnx.data.dataset import Dataset
from gbnx.data.samples import Sample
from gbnx.families.network import Network
from gbnx.fitting.least_squares import fit_from_moments
from gbnx.fitting.methods import FitOptions
from gbnx.fitting.refitting import refit_network
from gbnx.graphs.arrays import from_matrix, to_matrix
from gbnx.graphs.attributes import FORM_EDGE_ATTRIBUTES
from gbnx.inference.rows import compute_log_densities, predict_rows
from gbnx.model_selection.specification import select_model
from gbnx.search.averaging import average
from gbnx.search.bootstrapping import bootstrap
from gbnx.search.learner import Learner, Search, build_search
from gbnx.search.relearning import Relearner
from gbnx.support.types import BoolArray, FloatArray, IntArray
from gbnx.validation.folds import Split
from gbnx.validation.metrics import FoldResult


@dataclass(frozen=True)
class FoldLearner:
    """Learns a DAG and its specification (kinds, transforms and curves) from training rows.

    With `replicates`, the DAG is the bootstrap average at `threshold`.
    """

    learner: Learner | nx.DiGraph
    relearner: Relearner
    replicates: int | None
    threshold: float | None
    selects_specification: bool

    def learn_graph(
        self, training: IntArray, seed: int
    ) -> tuple[Sample, BoolArray, nx.DiGraph | None]:
        """Return the training sample, its DAG, and any graph that carries its specification."""
        if self.replicates:
            sample, dag, graph = self._learn_average(training, seed)
        else:
            sample, dag, graph = self._learn_once(training)
        # The bootstrap of a built-in learner has already selected one.
        is_selected = self.replicates and isinstance(self.relearner.learner, Search)
        if self.selects_specification and not is_selected:
            graph = nx.compose(from_matrix(dag, self.relearner.table.nodes), graph or nx.DiGraph())
            select_model(graph, self._take_training(training))
        return sample, dag, graph

    def _learn_average(
        self, training: IntArray, seed: int
    ) -> tuple[Sample, BoolArray, nx.DiGraph | None]:
        table, constraints = self.relearner.table, self.relearner.constraints
        sample = Sample.from_rows(table, training)
        varying = self._take_training(training).select(sample.find_usable_columns())
        while varying.has_missing:  # EM's moments change with the columns that take part.
            if len(usable := Sample.from_rows(varying).find_usable_columns()) == len(varying.nodes):
                break
            varying = varying.select(usable)
        options: dict[str, Any] = {"replicates": self.replicates, "seed": seed, "missing": "em"}
        constraints = constraints and constraints.among(varying.nodes)
        strengths = bootstrap(
            varying, self.learner, constraints=constraints, progress=False, **options
        )
        G = average(strengths, threshold=self.threshold)
        return sample, to_matrix(G.edges, table.nodes), G

    def _learn_once(self, training: IntArray) -> tuple[Sample, BoolArray, nx.DiGraph | None]:
        relearner = self.relearner
        graphs = [self.learner] if isinstance(self.learner, nx.Graph) else []
        if not isinstance(search := relearner.learner, Search):
            relearner = replace(relearner, learner=_record_graphs(search, graphs))
        elif relearner.blocks is not None:  # The whole table's encoding has seen the test rows.
            rows = self._take_training(training)
            blocks = search.encode_sample(Sample.from_rows(rows), relearner.rules).blocks
            relearner = replace(relearner, table=rows, blocks=blocks)
            training = np.arange(len(rows))
        learned = relearner.learn_batch(training[None], np.arange(len(relearner.table.nodes))[None])
        return learned.samples[0], learned.dags[0], graphs[0] if graphs else None

    def _take_training(self, training: IntArray) -> Dataset:
        """Return the training rows. A column with a negative test value gets no transform."""
        table = self.relearner.table
        rows = table.take(training)
        is_signed = np.asarray((table.values < 0).any(axis=0) & ~(rows.values < 0).any(axis=0))
        signed = [
            v for v in select_flagged(table.nodes, is_signed) if rows.kind_of(v) == "gaussian"
        ]
        return rows.replace(
            stated_kinds=dict.fromkeys(signed, "gaussian") | dict(rows.stated_kinds)
        )


def needs_selection(learner: Learner | nx.DiGraph, relearner: Relearner) -> bool:
    """Return whether each fold must select transforms and curves: not if the table needs none."""
    table = relearner.table
    search = None if isinstance(learner, nx.Graph) else build_search(learner)
    if not (search.selects_terms(table) if search else table.mode == "auto"):
        return False
    if relearner.blocks is not None or search is None:
        return True
    learned = relearner.learn_batch(np.arange(len(table))[None], np.arange(len(table.nodes))[None])
    select_model(G := from_matrix(learned.dags[0], table.nodes), table)
    return not _is_linear_gaussian(G)


def _is_linear_gaussian(G: nx.DiGraph) -> bool:
    """Return whether `G` asks for linear terms and normal noise throughout, with no outliers."""
    return not any(
        attributes.get("kind", "gaussian") != "gaussian" or "outliers" in attributes
        for attributes in G.nodes.values()
    ) and not any(name in arc for arc in G.edges.values() for name in FORM_EDGE_ATTRIBUTES)


@dataclass(frozen=True, kw_only=True)
class FoldValidator:
    """The state that a worker needs to validate any of `splits`.

    Attributes
    ----------
    fit_table
        The nodes, and then any auxiliary columns.
    targets
        The indices of the columns to predict.
    is_unscored
        By row and target, whether the cell was intervened on or is a gross outlier.
    seed
        The fold at index i of `splits` has the seed ``seed + i``.
    """

    fold_learner: FoldLearner
    fit_table: Dataset
    fit_options: FitOptions
    splits: list[Split]
    targets: IntArray
    is_unscored: BoolArray
    predictors: str
    seed: int

    def validate_folds(self, indices: range) -> list[FoldResult]:
        """Validate the folds at `indices` of `splits`."""
        return [self._validate_fold(self.splits[i], self.seed + i) for i in indices]

    @cached_property
    def _are_moments_sufficient(self) -> bool:
        """Whether the fit of a linear Gaussian graph is least squares on a fold's moments."""
        table, options = self.fit_table, self.fit_options
        return (
            options.method == "ols"
            and table.nodes == options.nodes
            and not (table.design or table.levels)
            and set(table.kinds.values()) == {"gaussian"}
        )

    def _validate_fold(self, split: Split, seed: int) -> FoldResult:
        table = self.fold_learner.relearner.table
        training = split.get_training_rows(len(table))
        sample, dag, graph = self.fold_learner.learn_graph(training, seed)
        if self._are_moments_sufficient and (graph is None or _is_linear_gaussian(graph)):
            network = fit_from_moments(sample.moments, dag)
        else:
            rows = _add_numeric_levels(self.fit_table, graph).take(training)
            network = refit_network(rows, dag, replace(self.fit_options, seed=seed), graph)

        # A column that is constant in training has no effect, so its sigma is arbitrary.
        is_constant = network.sigma[:, 0] == 0 if table.design else sample.moments.std == 0
        result = FoldResult(
            split,
            self._compute_baseline(sample, table, training),
            deterministic=select_flagged(table.nodes, network.sigma[:, 0] == 0),
            predicted=np.empty((len(split.test), len(self.targets))),
            log_density=np.full(len(split.test), np.nan),
            discrete={},
        )
        network = replace(network, sigma=np.where(is_constant[:, None], 1.0, network.sigma))
        for is_given, subset in _group_by_given_cells(table, split.test):
            self._score_rows(network, table.values[split.test[subset]], is_given, result, subset)
        return result

    def _compute_baseline(self, sample: Sample, table: Dataset, training: IntArray) -> FloatArray:
        """Return each target's training mean, without unscored cells, which would inflate R²."""
        means = sample.moments.mean[self.targets]
        for index in np.flatnonzero(self.is_unscored.any(axis=0)):
            values = table.values[:, self.targets[index]]
            if len(rows := training[~(self.is_unscored[:, index] | np.isnan(values))[training]]):
                weights = None if table.weights is None else table.weights[rows]
                means[index] = np.average(values[rows], weights=weights)
        return means

    def _score_rows(
        self,
        network: Network,
        values: FloatArray,
        is_given: BoolArray,
        result: FoldResult,
        subset: BoolArray,
    ) -> None:
        """Fill in the `subset` of `result`, whose `values` are conditioned on where `is_given`."""
        network = _remove_incoming_arcs(network, is_given)
        forecast = predict_rows(network, values, self.targets, self.predictors)
        result.predicted[subset] = forecast.get_point_predictions(network, self.targets)
        for index, probabilities in forecast.probabilities.items():
            support = network.supports[network.nodes[self.targets[index]]]
            result.discrete.setdefault(
                index, (support, np.empty((len(subset), len(support.levels))))
            )
            result.discrete[index][1][subset] = probabilities
            if len(support.levels) == 2:
                result.predicted[subset, index] = forecast.mean[:, index]
        if not result.deterministic:
            result.log_density[subset] = _compute_log_density(network, values, is_given)


def _group_by_given_cells(table: Dataset, rows: IntArray) -> list[tuple[BoolArray, BoolArray]]:
    """Return each pattern of columns that were set or are lags, and flags on its `rows`."""
    is_lag = np.array([node in table.design.lagged for node in table.nodes])
    if not table.intervened:
        return [(is_lag, np.ones(len(rows), np.bool_))]
    is_given = is_lag | flag_intervened_cells(table)[rows]
    patterns, inverse = np.unique(is_given, axis=0, return_inverse=True)
    return [(pattern, inverse == i) for i, pattern in enumerate(patterns)]


def flag_intervened_cells(table: Dataset) -> BoolArray:
    """Flag the cells that an intervention set, by row and column."""
    unset = np.zeros(len(table), np.bool_)
    return np.column_stack([table.intervened.get(node, unset) for node in table.nodes])


def _compute_log_density(network: Network, values: FloatArray, is_given: BoolArray) -> FloatArray:
    """Return each row's log density given the flagged columns, or NaN if it has no other cell."""
    density = compute_log_densities(network, values)
    if is_given.any():
        with np.errstate(invalid="ignore"):  # A given cell of density 0 leaves NaN.
            density = density - compute_log_densities(network, np.where(is_given, values, np.nan))
    return np.where(np.isnan(values[:, ~is_given]).all(axis=1), np.nan, density)


def _remove_incoming_arcs(network: Network, flags: BoolArray) -> Network:
    """Return the network in which the flagged nodes do not depend on their parents."""
    if not flags.any():
        return network
    others: dict[Any, Any] = dict(network.families)
    for node in others.keys() & select_flagged(network.nodes, flags):
        others[node] = others[node].remove_parent_effects()
    coefficient = network.coefficient * ~flags[network.child, None]
    return replace(network, coefficient=coefficient, families=others)


def _add_numeric_levels(table: Dataset, G: nx.DiGraph | None) -> Dataset:
    """Record the levels of each numeric column that is discrete in `G`, as a fold may lack one."""
    kinds = G.nodes(data="kind") if G is not None and table.mode != "gaussian" else ()
    levels = {
        v: table.levels_of(v)
        for v, kind in kinds
        if kind in DISCRETE and v not in table.stated_kinds
    }
    return table.replace(levels={**levels, **table.levels}) if levels else table


def _record_graphs(learner: Learner, graphs: list[nx.DiGraph]) -> Learner:
    """Wrap `learner` to append its results to `graphs`, since a matrix has no attributes."""

    @wraps(learner)
    def learn_and_record(frame: pd.DataFrame, **options: Any) -> nx.DiGraph:
        graphs.append(learner(frame, **options))
        return graphs[-1]

    return learn_and_record
