"""One node's regression on trial terms, in any family. Its estimates are never reported."""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
lazy from scipy.special import chdtrc

from gbnx.data.columns import CONTINUOUS, DISCRETE
from gbnx.data.design.design import Design, compute_effective_sample_size
from gbnx.data.preprocessing import standardize_rows
from gbnx.families.registry import FAMILIES
from gbnx.features.bases import build_interactions
from gbnx.features.terms import BY_LEVEL
from gbnx.model_selection.selection_data import (
    MIN_ROWS_PER_CELL,
    MIN_ROWS_PER_COLUMN,
    SelectionData,
)
from gbnx.regressions.problem import RegressionProblem
from gbnx.regressions.regression import fit_regression
from gbnx.regressions.score_tests import TermSelector
from gbnx.regressions.trial_fits import fit_trial_logit
from gbnx.support.encodings import build_indicators
from gbnx.support.errors import UndeterminedError
from gbnx.support.linear_algebra import (
    RANK_TOLERANCE,
    add_constant,
    center_columns,
    compute_cross_products,
    find_independent_columns,
    residualize,
)
from gbnx.support.types import FloatArray, IntArray


class TrialFit(NamedTuple):
    """A fit to `columns`, of the shape (rows, columns), with what a score test needs.

    Attributes
    ----------
    residuals, weights
        For a likelihood, the working residuals and weights.
    deviance
        Minus twice the log-likelihood per row, up to a constant.
    is_exact
        Whether the response is fitted or separated so well that a test would be unreliable.
    """

    columns: FloatArray
    residuals: FloatArray
    weights: FloatArray
    deviance: float
    is_exact: bool


class TrialEquation:
    """The regression of `node` on its parents, as the attributes of its `edges` now specify it.

    A term is an array of the shape (columns, rows). `values` has the `rows` by node.
    """

    def __init__(self, data: SelectionData, node: Hashable) -> None:
        self.data, self.node, self.edges = data, node, data.G.pred[node]
        self.rows = rows = data.select_rows(node)
        self.values = dict(zip(rows.nodes, rows.values.T, strict=True))
        self.weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        self.has_enough_rows = len(rows) >= MIN_ROWS_PER_COLUMN * (len(self.edges) + 2)
        self._columns: dict[tuple[Hashable, str, bool], FloatArray] = {}
        self._fits: dict[str, TrialFit] = {}
        self._log_odds: FloatArray | None = None  # A warm start for the next logistic fit.

    @cached_property
    def effective_rows(self) -> float:
        """Kish's effective sample size."""
        return float(compute_effective_sample_size(self.weights))

    def get_flagged(self, flag: str) -> list[Hashable]:
        """Return the parents whose edges have the attribute `flag` set."""
        return [parent for parent, edge in self.edges.items() if edge.get(flag)]

    def is_numeric(self, parent: Hashable) -> bool:
        """Return whether `parent` enters through slopes, and not through indicators."""
        edge = self.edges[parent]
        has_levels = self.data.has_levels(parent) and "scale" not in edge
        return not (has_levels or any(map(edge.get, BY_LEVEL)))

    def build_columns(self, node: Hashable, scale: str, curved: bool = False) -> FloatArray:
        """Return the standardized linear term or spline of `node` on the transform `scale`."""
        if (key := (node, scale, curved)) not in self._columns:
            columns = self.data.get_term(*key).build_columns(self.values[node])
            self._columns[key] = standardize_rows(columns)
        return self._columns[key]

    def build_term(self, parent: Hashable, **overrides: Any) -> FloatArray:
        """Return the term of `parent`, with `overrides` of the attributes of its edge."""
        if not self.is_numeric(parent):
            return build_indicators(self.values[parent])
        edge = {"scale": self.data.get_default_transform(parent)} | self.edges[parent] | overrides
        return self.build_columns(parent, edge["scale"], bool(edge.get("curved")))

    def encode_cells(self, parents: Iterable[Hashable]) -> IntArray:
        """Number the combinations of the levels of the discrete `parents` that occur."""
        cells = np.zeros(len(self.rows), np.int64)
        for parent in parents:
            codes, levels = pd.factorize(self.values[parent])
            cells = pd.factorize(cells * len(levels) + codes)[0]
        return cells

    def build_cell_terms(self, parents: Iterable[Hashable], *, slopes: bool = False) -> FloatArray:
        """Return indicators of the cells of `parents` and, with `slopes`, their interactions."""
        numeric = map(self.build_term, filter(self.is_numeric, self.edges if slopes else ()))
        indicators = build_indicators(self.encode_cells(parents).astype(np.float64))
        return build_interactions(indicators, np.vstack([np.ones(len(self.rows)), *numeric]))

    def stack_terms(self, terms: Iterable[FloatArray]) -> FloatArray:
        """Return the columns of `terms` as one matrix, with a row per observation."""
        return np.concatenate([np.empty((0, len(self.rows))), *terms]).T

    def fit(self) -> TrialFit:
        """Return the regression on the present terms."""
        if (key := repr((self.data.get_kind(self.node), *self.edges.values()))) not in self._fits:
            terms = list(map(self.build_term, self.edges))
            if flagged := self.get_flagged("slopes_by_level"):
                terms.append(self.build_cell_terms(flagged, slopes=True))
            self._fits = {key: self.fit_terms(terms)}
        return self._fits[key]

    def fit_terms(self, terms: Sequence[FloatArray]) -> TrialFit:
        """Regress the node, in its present family, on `terms` and a constant."""
        if (kind := self.data.get_kind(self.node)) in CONTINUOUS:
            return self.fit_least_squares(self.build_columns(self.node, kind)[0], terms)
        columns, response = self.stack_terms(terms), self.values[self.node]
        if kind not in DISCRETE:
            return self._fit_glm(response, columns)
        if kind == "ordinal":  # Under proportional odds, any one split has the same slopes.
            levels, counts = np.unique(response, return_counts=True)
            response = 1.0 * (
                response > levels[np.abs(counts.cumsum() - counts.sum() / 2).argmin()]
            )
        deviance, scores, self._log_odds = fit_trial_logit(
            response, columns, self.weights, self._log_odds
        )
        is_separated = bool(np.abs(scores.equations).sum() < MIN_ROWS_PER_CELL)
        weights, deviance = self.weights * scores.working_weights, deviance / self.weights.sum()
        return TrialFit(columns, scores.working_residuals, weights, deviance, is_separated)

    def fit_least_squares(self, response: FloatArray, terms: Sequence[FloatArray]) -> TrialFit:
        """Regress `response`, whose scale is about 1, on `terms` and a constant."""
        columns = self.stack_terms(terms)
        residuals = residualize(response, add_constant(columns), self.rows.weights)
        variance = float(residuals**2 @ self.weights / self.weights.sum())
        deviance = np.log(max(variance, RANK_TOLERANCE**2))
        return TrialFit(columns, residuals, self.weights, deviance, variance < RANK_TOLERANCE)

    def _fit_glm(self, response: FloatArray, columns: FloatArray) -> TrialFit:
        """Fit by quasi-likelihood. The score test is robust to a wrong variance function."""
        family = FAMILIES[self.data.get_kind(self.node)]
        model = family.create_unfitted(
            nx.empty_graph([self.node], nx.DiGraph), self.node, self.rows
        )
        likelihood = model.get_likelihood()
        assert likelihood is not None
        problem = RegressionProblem(
            self.node, response, columns, Design(), self.weights, likelihood
        )
        try:
            estimate = fit_regression(problem)
        except UndeterminedError:
            return TrialFit(columns, response, self.weights, np.inf, True)
        parameters = estimate.intercepts, columns @ estimate.coefficients
        scores = likelihood.compute_score_residuals(response, *parameters)
        mean = likelihood.compute_expectation(*parameters)[:, 0]
        deviance = max(
            model.get_glm_family().deviance(response, mean, self.weights), RANK_TOLERANCE
        )
        weights, is_exact = self.weights * scores.working_weights, deviance == RANK_TOLERANCE
        return TrialFit(columns, scores.working_residuals, weights, np.log(deviance), is_exact)

    def select_term(self, fit: TrialFit, candidates: Sequence[FloatArray]) -> int | None:
        """Return the index of the best candidate whose robust score test exceeds the penalty."""
        if fit.is_exact or not candidates:
            return None
        max_columns = len(self.rows) / MIN_ROWS_PER_COLUMN - fit.columns.shape[1] - 1
        max_df = max_columns * (fit.residuals.size // len(self.rows))

        def get_alpha(dfs: IntArray) -> FloatArray:
            alphas = chdtrc(dfs, self.data.compute_penalty(self.effective_rows, dfs))
            return np.where(dfs <= max_df, alphas, 0.0)

        terms = [candidate.T for candidate in candidates]
        selector = TermSelector(fit.residuals, fit.columns, terms, fit.weights, self.rows.design)
        return selector.add_best(get_alpha)

    def is_estimable(self) -> bool:
        """Return whether no parent's term is collinear, and there are enough groups."""
        columns, design = self.fit().columns, self.rows.design
        is_independent = find_independent_columns(compute_cross_products(center_columns(columns)))
        if design.group_count > 1:
            within = center_columns(columns[:, is_independent], groups=design.groups)
            within_rank = find_independent_columns(compute_cross_products(within.round(12))).sum()
            if is_independent.sum() - within_rank >= design.group_count - 1:
                return False
        ends = np.cumsum([len(self.build_term(parent)) for parent in self.edges])
        return all(map(np.any, np.split(is_independent, ends)[:-1]))
