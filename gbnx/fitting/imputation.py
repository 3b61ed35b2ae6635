"""Multiple imputation of a table that no graph describes, for estimating an effect.

The columns are modeled by a sequence of regressions, each on earlier columns, the last of which is
the outcome's. So the imputations are compatible with its curves and interactions (Ibrahim, Chen and
Lipsitz, 2002).
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, dropwhile

import networkx as nx
import numpy as np
lazy from scipy.stats import skew

from gbnx.data.columns import CONTINUOUS, DISCRETE
from gbnx.data.dataset import Dataset
from gbnx.data.design.design import fill_group_constants
from gbnx.families.family import Family
from gbnx.families.registry import create_node_model
from gbnx.features.bases import (
    MAX_KNOT_VALUES,
    build_interactions,
    build_nonlinear_basis,
)
from gbnx.features.design_matrix import DesignMatrix
from gbnx.features.transforms import TRANSFORMS
from gbnx.fitting.data_augmentation import AugmentationChain
from gbnx.fitting.imputer import Imputer
from gbnx.graphs.level_attribute import format_levels
from gbnx.regressions.score_tests import TermSelector
from gbnx.support.encodings import build_indicators
from gbnx.support.progress import progress_bar
from gbnx.support.types import FloatArray, Nodes

LINEAR_SWEEPS = 5
"""Curves and interactions show only once so many sweeps have replaced the random start."""

MIN_ROWS_PER_COEFFICIENT = 5
"""A regression keeps all earlier columns if it has this many rows for each, or else selects."""

MAX_COVARIATES = 10
"""The most columns in a covariate's regression, and the most covariates that enter products."""

ALPHA = 0.05
"""The chance of selecting a needless spline or product, among those with or without the cause.

It also bounds the level of each test for a parent. It exceeds the levels in `effects`, since
imputation must be at least as rich as the analysis.
"""


def impute_tables(
    table: Dataset,
    kinds: Mapping[Hashable, str],
    rng: np.random.Generator,
    *,
    cause: Hashable,
    outcome: Hashable,
    count: int = 20,
    progress: bool = False,
) -> list[Dataset]:
    """Return `count` completed tables, for estimating the effect of `cause` on `outcome`."""
    for node, column in zip(table.nodes, table.values.T, strict=True):
        if np.count_nonzero(~np.isnan(column)) < 3:
            raise ValueError(f"{node!r} has too few values to impute its missing ones. Drop it.")
    # No equation is fitted for its own sake, so an intervention is only another value.
    data = table.replace(design=replace(table.design, intervened={}, lagged={}))
    if data.groups is not None:
        data = data.replace(values=fill_group_constants(data.values, data.groups)[0])

    def start_chain(previous: Imputer, is_linear: bool) -> AugmentationChain:
        selector = _ModelSelector(data, previous.build_table(), kinds, cause, outcome)
        models = selector.select_models(is_linear=is_linear)
        imputer = Imputer(data, models, rng)
        imputer.cells = previous.cells
        return AugmentationChain(imputer, models)

    with progress_bar("Imputing", progress=progress):
        chain = start_chain(Imputer(data, [], rng), is_linear=True)
        list(chain.run_batch(LINEAR_SWEEPS))
        chain = start_chain(chain.imputer, is_linear=False)
        sweeps, _ = chain.collect_sweeps(count)
    indices = np.linspace(0, len(sweeps) - 1, count).round().astype(np.int64)
    tables = (chain.imputer.build_table(sweeps[i].cells) for i in indices)
    return [completed.replace(design=table.design) for completed in tables]


class _ModelSelector:
    """Selects the regressions for the columns of `table`, by score tests on a `completed` copy."""

    def __init__(
        self,
        table: Dataset,
        completed: Dataset,
        kinds: Mapping[Hashable, str],
        cause: Hashable,
        outcome: Hashable,
    ) -> None:
        self.completed, self.cause, self.outcome = completed, cause, outcome
        self.is_missing = dict(zip(table.nodes, np.isnan(table.values.T), strict=True))
        self.G, self.blocks = nx.DiGraph(), dict[Hashable, FloatArray]()
        for node, column, values in zip(
            table.nodes, table.values.T, completed.values.T, strict=True
        ):
            self.G.add_node(node, **_select_kind(kinds[node], column, node not in (cause, outcome)))
            has_levels = self.G.nodes[node]["kind"] in ("categorical", "ordinal")
            self.blocks[node] = build_indicators(values) if has_levels else values[None]

    def select_models(self, *, is_linear: bool) -> list[Family]:
        """Return a regression for each column that is incomplete or depends on one.

        The order is: complete, group-level and other covariates, each by their number of missing
        cells, then the cause and the outcome. Unless `is_linear`, those two get nonlinear terms.
        """
        G, endpoints, table = self.G, (self.cause, self.outcome), self.completed
        counts = {node: int(flags.sum()) for node, flags in self.is_missing.items()}
        order = sorted((node for node in G if node not in endpoints), key=counts.__getitem__)
        order.sort(key=lambda node: counts[node] > 0 and node not in table.design.group_level)
        order += endpoints
        varying = {node for node in G if np.ptp(table.values[:, table.nodes.index(node)])}
        models = []
        for node in dropwhile(lambda node: not counts[node], order):
            parents = self._select_parents(
                node, [v for v in order[: order.index(node)] if v in varying]
            )
            for parent in parents:
                G.add_edge(parent, node)
                if G.nodes[parent]["kind"] == "ordinal":
                    G.edges[parent, node]["curved"] = True  # A coefficient for each level.
                elif G.nodes[parent]["kind"] not in DISCRETE and node in endpoints:
                    G.edges[parent, node]["scale"] = "gaussian"
            if any(counts[member] for member in (*parents, node)):
                model = create_node_model(G, node, table)
                is_nonlinear = node in endpoints and not is_linear and table.mode != "gaussian"
                models.append(self._add_nonlinear_terms(model) if is_nonlinear else model)
        return models

    def _count_max_columns(self, node: Hashable) -> float:
        """Return how many columns the observed rows of `node` allow in its regression."""
        row_count = np.count_nonzero(~self.is_missing[node])
        limit = row_count / MIN_ROWS_PER_COEFFICIENT / max(len(self.blocks[node]), 1)
        return limit if node in (self.cause, self.outcome) else min(limit, MAX_COVARIATES)

    def _select_terms(
        self, node: Hashable, base: Nodes, candidates: list[FloatArray], alphas: FloatArray
    ) -> list[int]:
        """Return the indices of the `candidates` that add to the `base` columns, at `alphas`."""
        rows = np.flatnonzero(~self.is_missing[node])
        design = self.completed.design.take(rows)
        columns = np.vstack([np.empty((0, len(self.completed))), *(self.blocks[v] for v in base)])
        selector = TermSelector(
            self.blocks[node].T[rows],
            columns.T[rows],
            [candidate.T[rows] for candidate in candidates],
            design.weights,
            design,
        )
        return selector.select_forward(lambda _: alphas, self._count_max_columns(node) / 2)

    def _select_parents(self, node: Hashable, earlier: list[Hashable]) -> list[Hashable]:
        """Return all of `earlier` if the rows allow it, and otherwise those that predict `node`."""
        candidates = [self.blocks[parent] for parent in earlier]
        if sum(map(len, candidates)) <= self._count_max_columns(node):
            return earlier
        # A confounder may show in either regression, as in double selection.
        base = (self.cause, *self.G.pred[self.cause]) if node == self.outcome else ()
        alphas = np.full(len(earlier), min(ALPHA, 1 / len(earlier)))
        selected = self._select_terms(node, base, candidates, alphas)
        return [parent for j, parent in enumerate(earlier) if j in selected or parent in base]

    def _add_nonlinear_terms(self, linear: Family) -> Family:
        """Add the significant splines and products, and a sigma for each level of the cause."""
        G, node, parents, blocks = self.G, linear.node, linear.parents, self.blocks
        centered = {p: blocks[p] - blocks[p].mean(axis=1, keepdims=True) for p in parents}
        associations = {
            parent: np.abs(columns @ blocks[node].T).sum() / columns.std()
            for parent, columns in centered.items()
            if parent != self.cause
        }
        numeric = [parent for parent in parents if G.nodes[parent]["kind"] not in DISCRETE]
        pairs = [(self.cause, covariate) for covariate in associations if self.cause in parents]
        pairs += combinations(
            sorted(associations, key=associations.__getitem__)[-MAX_COVARIATES:], 2
        )
        candidates = [build_nonlinear_basis(blocks[parent][0]) for parent in numeric]
        candidates += [build_interactions(centered[u], centered[v]) for u, v in pairs]
        terms: list[Nodes] = [*((parent,) for parent in numeric), *pairs]
        has_cause = np.array([self.cause in term for term in terms], np.int64)
        alphas = ALPHA / np.bincount(has_cause)[has_cause]
        selected = [terms[j] for j in self._select_terms(node, parents, candidates, alphas)]

        for (parent,) in (term for term in selected if len(term) == 1):
            G.edges[parent, node]["curved"] = True
        if linear.is_normal and self.cause in parents and self.cause not in numeric:
            G.edges[self.cause, node]["sigma_by_level"] = True
        model = create_node_model(G, node, self.completed)
        if not (products := [term for term in selected if len(term) == 2]):
            return model
        parent_values = self.completed.values.T[[self.completed.nodes.index(p) for p in parents]]
        predictor = _ProductPredictor(
            model.predictor.terms,
            factors=linear.predictor,
            centers=linear.predictor.build_columns(parent_values).mean(axis=1),
            pairs=[(parents.index(u), parents.index(v)) for u, v in products],
        )
        coefficients = np.zeros((predictor.width, model.shape[1]))
        return replace(model, predictor=predictor, coefficients=coefficients)


def _select_kind(kind: str, column: FloatArray, is_covariate: bool) -> dict[str, str]:
    """Return a column's node attributes. One with few distinct values is imputed among them.

    A nonnegative covariate gets the transform that leaves it least skewed. The cause and the
    outcome get none, since effects are estimated in the user's units.
    """
    observed = column[~np.isnan(column)]
    values = np.unique(observed)
    if len(values) < 2:
        return {"kind": "gaussian"}
    if kind in DISCRETE or len(values) <= (MAX_KNOT_VALUES if len(observed) < len(column) else 2):
        kind = "binary" if len(values) == 2 else kind if kind == "categorical" else "ordinal"
        return {"kind": kind, "levels": format_levels(tuple(values.tolist()))}
    if kind not in CONTINUOUS:
        return {"kind": kind}
    candidates = CONTINUOUS if is_covariate and values[0] >= 0 else ("gaussian",)
    return {
        "kind": min(
            candidates, key=lambda k: abs(skew(TRANSFORMS[k].from_column(column).forward(observed)))
        )
    }


@dataclass(frozen=True, eq=False, kw_only=True)
class _ProductPredictor(DesignMatrix):
    """A predictor whose interactions are products of `pairs` of terms of the linear `factors`.

    The columns of `factors` are first centered at `centers`.
    """

    factors: DesignMatrix
    centers: FloatArray
    pairs: list[tuple[int, int]]

    @cached_property
    def spans(self) -> list[slice]:
        """The columns of each term, and last those of the products."""
        *spans, last = DesignMatrix(self.terms).spans
        sizes = [len(term.labels) for term in self.factors.terms]
        return [
            *spans,
            slice(last.start, last.start + sum(sizes[i] * sizes[j] for i, j in self.pairs)),
        ]

    def _build_products(self, parent_values: FloatArray) -> FloatArray:
        columns = (self.factors.build_columns(parent_values).T - self.centers).T
        spans = self.factors.spans
        return np.concatenate(
            [build_interactions(columns[spans[i]], columns[spans[j]]) for i, j in self.pairs]
        )

    def build_columns(self, parent_values: FloatArray) -> FloatArray:
        """Return the columns of the terms, and then the products."""
        return np.concatenate(
            [super().build_columns(parent_values), self._build_products(parent_values)]
        )

    def compute_predictor(self, coefficients: FloatArray, parent_values: FloatArray) -> FloatArray:
        """Return each equation's value, for a single draw of `coefficients`."""
        products = np.tensordot(
            coefficients[self.spans[-1]], self._build_products(parent_values), (0, 0)
        )
        return super().compute_predictor(coefficients, parent_values) + products
