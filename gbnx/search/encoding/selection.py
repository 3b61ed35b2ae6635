"""The selection of a table's encoding, by the likelihood of pilot graphs.

A column's marginal distribution cannot select its transform: normalizing skewed residuals makes
linear relations nonlinear. So a pilot graph is learned on the original scale and on normal scores,
and the one with the higher likelihood, for residuals of any shape, sets the scale. Pairwise tests
on that graph then select the splines and the orientation penalties.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gbnx.data.blocks import Blocks, encode_blocks
from gbnx.data.codes import detect_coded_kinds
from gbnx.data.dataset import Dataset
from gbnx.data.design.dependence_tests import compute_autocorrelation
from gbnx.data.design.design import MAX_TEST_ROWS
from gbnx.data.design.effective_moments import residualize_on_design
from gbnx.data.gaussianity import are_normal, is_linear_gaussian
from gbnx.data.outliers import find_gross_outliers, mask_outliers
from gbnx.data.preprocessing import standardize_rows, subsample_rows
from gbnx.data.samples import Sample
from gbnx.graphs.constraints import ConstraintMatrices
from gbnx.scores.block_score import BlockScore
from gbnx.search.encoding.misspecification import (
    compute_misfit_inflation,
    compute_rounding_inflation,
)
from gbnx.search.encoding.pairwise import PairwiseTests
from gbnx.search.encoding.residuals import EncodedRows, NodeFit
from gbnx.search.encoding.settings import EncodingSettings
from gbnx.search.objectives import Objective
from gbnx.search.orders.annealing import run_pilot_search
from gbnx.search.orders.search_state import OrderSolution
from gbnx.support.types import BoolArray, FloatArray, IntArray


def select_encoding(sample: Sample, rules: ConstraintMatrices, order: IntArray) -> Sample:
    """Return a whole table's `sample` with its selected blocks, or unchanged if linear Gaussian.

    The pilot searches take the columns in `order`.
    """
    table = sample.source
    if table is None or table.mode == "gaussian" or is_linear_gaussian(table):
        return sample
    inliers = mask_outliers(table, outliers := find_gross_outliers(table))
    impute_means = bool(outliers) and not table.has_missing  # So few cells need no EM.
    subset = inliers if table.design else subsample_rows(inliers, MAX_TEST_ROWS)
    pilot, fit = _select_transforms(subset.select(order), rules.select_nodes(order), impute_means)
    fit = pilot.refit_graph(fit, allow_splines=False)
    curved = fit.encoding.curved
    spline_fit = pilot.refit_graph(fit, allow_splines=True)
    if spline_fit.score - fit.score > _compute_spurious_gain(spline_fit):
        fit = spline_fit  # Its splines are tested again, under its better graph.
        curved = pilot.select_arc_encoding(fit, allow_splines=True).curved

    ranks = np.argsort(order)
    kinds, pairs = np.array(pilot.kinds)[ranks], np.ix_(ranks, ranks)
    curved, penalty = curved[pairs], fit.encoding.orientation_penalty[pairs]
    blocks = encode_blocks(inliers, kinds.tolist(), curved, impute_means=impute_means)
    inflation = np.maximum(blocks.inflation, fit.encoding.inflation[pairs])
    is_approximate = (curved | curved.T).any(axis=0) | (kinds != "gaussian")
    if not (outliers or is_approximate.any() or penalty.any() or (inflation > 1).any()):
        return sample
    # With under a third of the nodes approximate, the expected misfit is proportionally less.
    misfit = min(3 * is_approximate.mean(), 1) * sample.moments.rows / EncodingSettings.misfit_rows
    inflation = np.maximum(inflation, compute_misfit_inflation(fit.solution.dag[pairs], misfit))
    inflation = np.maximum(inflation, compute_rounding_inflation(blocks, kinds == "ordinal"))
    # A categorical parent can make a numeric node multimodal, which the reverse arc cannot model.
    into_categorical = np.outer(blocks.indicators, ~blocks.indicators)
    penalty = penalty * (1 + misfit) + EncodingSettings.categorical_child_penalty * into_categorical
    blocks = replace(blocks, orientation_penalty=penalty, inflation=inflation)
    return replace(sample, encoded_blocks=blocks)


class _ArcEncoding(NamedTuple):
    """The `curved` arcs, and the penalties of `Blocks`."""

    curved: BoolArray
    orientation_penalty: FloatArray
    inflation: FloatArray


class _PilotFit(NamedTuple):
    """A pilot graph under an `encoding`, the fits of its `nodes`, and its penalized likelihood."""

    encoding: _ArcEncoding
    solution: OrderSolution
    nodes: list[NodeFit]
    score: float


class _PilotSearch:
    """Short searches of `table`, with its columns encoded as `kinds`."""

    def __init__(
        self, table: Dataset, rules: ConstraintMatrices, kinds: list[str], impute_means: bool
    ) -> None:
        self.table, self.rules, self.kinds, self._impute_means = table, rules, kinds, impute_means
        no_arcs = np.zeros((len(kinds), len(kinds)), np.bool_)
        self.linear_encoding = _ArcEncoding(
            no_arcs, np.zeros(no_arcs.shape), np.ones(no_arcs.shape)
        )
        self._rows = EncodedRows(self._encode_table(no_arcs))
        self._tests = PairwiseTests(self._rows)
        # A gain over the graph with no arcs does not depend on the columns' transforms.
        self._baseline = sum(fit.log_likelihood for fit in self._rows.fit_graph(no_arcs, no_arcs))

    def _encode_table(self, curved: BoolArray) -> Blocks:
        """Return the blocks, with the row count capped at `max_effective_rows`."""
        blocks = encode_blocks(self.table, self.kinds, curved, impute_means=self._impute_means)
        moments = blocks.moments
        rows = min(moments.rows, EncodingSettings.max_effective_rows)
        pair_rows = None if moments.pair_rows is None else moments.pair_rows * (rows / moments.rows)
        return replace(blocks, moments=replace(moments, rows=rows, pair_rows=pair_rows))

    def fit_graph(self, encoding: _ArcEncoding, start: OrderSolution | None) -> _PilotFit:
        """Search from `start`, and score the graph with no assumption of normality."""
        curved, penalty, inflation = encoding
        blocks = self._encode_table(curved) if curved.any() else self._rows.blocks
        inflation = np.maximum(blocks.inflation, inflation)
        blocks = replace(blocks, orientation_penalty=penalty, inflation=inflation)
        score = BlockScore.from_blocks(blocks, None, None)
        limit = min(self.rules.max_parents, score.max_parents)
        solution = run_pilot_search(Objective(self.table.nodes, score, self.rules, limit), start)
        nodes = self._rows.fit_graph(solution.dag, curved)
        gain = sum(fit.log_likelihood for fit in nodes) - self._baseline
        arc_penalties = ((score.terms.penalty - penalty) / inflation)[solution.dag.T]
        return _PilotFit(encoding, solution, nodes, gain - arc_penalties.sum())

    def select_arc_encoding(self, fit: _PilotFit, allow_splines: bool) -> _ArcEncoding:
        """Return the splines and penalties that the pairwise tests select under `fit`."""
        dag, residuals = fit.solution.dag, self._rows.stack_residuals(fit.nodes)
        pairs = dag | self._tests.screen_unlinked_pairs(dag, residuals) if allow_splines else dag
        inflation = np.ones(dag.shape)
        if not self.table.design:  # Otherwise the moments already have an effective sample size.
            inflation = self._rows.compute_design_effects(dag, residuals)
        curved, is_reversed = self._tests.compare_arcs(dag, fit.encoding.curved, pairs, inflation)
        # Interventions are better evidence of direction, and the pilot searches do not use them.
        is_penalized = is_reversed.T & (not self.table.intervened)
        penalty = np.where(is_penalized, EncodingSettings.orientation_penalty, 0.0)
        return _ArcEncoding(curved & allow_splines, penalty, inflation)

    def refit_graph(self, fit: _PilotFit, allow_splines: bool) -> _PilotFit:
        """Return the fit under `select_arc_encoding`, unless that has a lower score."""
        encoding = self.select_arc_encoding(fit, allow_splines)
        if all(map(np.array_equal, encoding, fit.encoding, strict=True)):
            return fit
        new_fit = self.fit_graph(encoding, fit.solution)
        return new_fit if new_fit.score > fit.score - 1e-6 else fit


def _select_transforms(
    table: Dataset, rules: ConstraintMatrices, impute_means: bool
) -> tuple[_PilotSearch, _PilotFit]:
    """Return the better of the linear pilot fits on the original scale and on normal scores."""
    kinds = np.array(list((table.kinds | detect_coded_kinds(table)).values()), object)
    is_stated = np.array([node in table.stated_kinds for node in table.nodes])
    can_rank = (kinds == "gaussian") & ~is_stated & ~_find_persistent_columns(table)
    z = standardize_rows(table.values.T)
    kurtosis = np.sum(np.square(z * z), axis=1) / np.vecdot(z, z).clip(1)
    candidates = [can_rank, can_rank & (kurtosis > EncodingSettings.max_kurtosis)]
    fits, start = [], None
    for is_ranked in candidates[1:] if are_normal(z[can_rank]) else candidates:
        pilot_kinds = np.where(is_ranked, "ranks", kinds).tolist()
        pilot = _PilotSearch(table, rules, pilot_kinds, impute_means)
        fits.append((pilot, pilot.fit_graph(pilot.linear_encoding, start)))
        start = fits[-1][1].solution
    return max(reversed(fits), key=lambda pair: pair[1].score)  # A tie keeps the original scale.


def _compute_spurious_gain(fit: _PilotFit) -> float:
    """Return what the splines of `fit` could gain if they were linear arcs in reverse."""
    ends = np.flatnonzero((fit.encoding.curved | fit.encoding.curved.T).any(axis=0))
    return EncodingSettings.spurious_spline_share * sum(fit.nodes[v].negentropy for v in ends)


def _find_persistent_columns(table: Dataset) -> BoolArray:
    """Flag the columns whose autocorrelation exceeds `max_autocorrelation`."""
    if table.time is None or len(rows := np.flatnonzero(table.design.is_consecutive)) < 3:
        return np.zeros(len(table.nodes), np.bool_)
    untimed = table.replace(design=replace(table.design, time=None))
    values = residualize_on_design(untimed, table.values.T).T
    autocorrelations = compute_autocorrelation(values[rows], values[rows + 1])
    return autocorrelations > EncodingSettings.max_autocorrelation
