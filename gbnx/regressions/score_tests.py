"""The robust score test for adding terms to a regression, and forward selection by that test.

The classical statistic is divided by its design effect, as in Rao and Scott (1984): the ratio of
the jackknife (HC3 or CR3) variance to the classical one, where that exceeds 1. So the test keeps
its level under unequal variances, weights and clusters, and a few distant rows cannot carry it.

For a likelihood, pass the `working_residuals` as the response, and multiply the weights by the
`working_weights`. With several equations, those weights are approximate and the test conservative.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
lazy from scipy.special import chdtrc, fdtrc

from gbnx.data.design.design import Design
from gbnx.support.linear_algebra import center_columns, compute_cross_products, compute_whitening
from gbnx.support.numerics import TOLERANCE
from gbnx.support.types import FloatArray, IntArray

type SignificanceLevels = Callable[[IntArray], FloatArray | float]
"""Takes all candidates' df. For an information criterion, it returns ``chdtrc(df, penalty)``."""


class ScoreTest(NamedTuple):
    """A chi-squared statistic, and its p-value."""

    statistic: float
    p_value: float


class TermSelector:
    """A response and candidate terms, both residualized on the terms that are in the regression.

    Parameters
    ----------
    response
        A vector, or a matrix such as the indicators of a categorical variable.
    columns
        The columns that are in the regression, besides the constant.
    candidates
        For each candidate, the columns that enter together.
    design
        Its groups, or otherwise blocks of its time, are the clusters. Its weights are not used.
    is_within
        Whether the regression has a fixed effect for each group.

    All matrices have a row per observation. Within the class they are transposed.
    """

    def __init__(
        self,
        response: FloatArray,
        columns: FloatArray,
        candidates: Sequence[FloatArray],
        weights: FloatArray | None = None,
        design: Design | None = None,
        *,
        is_within: bool = False,
    ) -> None:
        design, row_count = design or Design(), len(response)
        groups = design.groups if is_within else None
        widths = np.array([candidate.shape[1] for candidate in candidates])
        # Candidates of one width are tested together, in an array (candidates, width, rows).
        self._batches, self._candidates = [], [np.empty((0, row_count))] * len(candidates)
        for width in set(widths.tolist()) - {0}:
            indices: list[int] = np.flatnonzero(widths == width).tolist()
            rows = _normalize_rows(np.vstack([candidates[i].T for i in indices]), weights, groups)
            batch = rows.reshape(len(indices), width, -1)
            self._batches.append((indices, batch))
            for index, candidate in zip(indices, batch, strict=True):
                self._candidates[index] = candidate
        self._response = _normalize_rows(response.reshape(row_count, -1).T, weights, groups)
        self._clusters = _assign_clusters(design, row_count)
        self._total_df = self.residual_df = row_count - (design.group_count if is_within else 1)
        self._project_out(_normalize_rows(columns.T, weights, groups))

    def _project_out(self, rows: FloatArray) -> None:
        """Residualize the candidates, in place, and the response on `rows`."""
        basis = _orthonormalize_rows(rows)
        for _, batch in self._batches:
            batch -= _project_rows(batch.reshape(-1, batch.shape[2]), basis).reshape(batch.shape)
        self._response = _orthonormalize_rows(self._response - _project_rows(self._response, basis))
        self.residual_df -= len(basis)

    def compute_classical_tests(self) -> tuple[FloatArray, IntArray]:
        """Return all candidates' statistics, with Bartlett's correction, and their df.

        These assume equal variances and independent rows, and bound the robust ones from above.
        """
        explained, ranks = np.zeros(len(self._candidates)), np.zeros(len(self._candidates), int)
        for indices, batch in self._batches:
            variances, axes = np.linalg.eigh(batch @ batch.mT)
            is_new, projections = variances > TOLERANCE, axes.mT @ (batch @ self._response.T)
            shares = np.vecdot(projections, projections) / np.where(is_new, variances, np.inf)
            explained[indices], ranks[indices] = shares.sum(axis=1), is_new.sum(axis=1)
        count = max(len(self._response), 1)
        log_ratio = -count * np.log(np.maximum(1 - explained / count, np.finfo(float).eps))
        statistics = log_ratio * np.maximum(self.residual_df - ranks / 2 - 1, 0)
        return statistics, np.maximum(ranks * count, 1)

    def compute_robust_test(self, index: int, statistic: float, df: int) -> ScoreTest:
        """Divide the classical `statistic` of the candidate at `index` by its design effect."""
        if statistic <= 0:
            return ScoreTest(0.0, 1.0)
        basis = _orthonormalize_rows(self._candidates[index])
        design_effect, leverage = self._compute_design_effect(self._response, basis)
        statistic /= design_effect
        if self._clusters is None:
            return ScoreTest(statistic, float(chdtrc(df, statistic)))
        return ScoreTest(statistic, float(fdtrc(df, 1 / (leverage @ leverage), statistic / df)))

    def compute_symmetric_design_effect(self, index: int) -> float:
        """Return the mean design effect, with the candidate at `index` as term and as response."""
        basis = _orthonormalize_rows(self._candidates[index])
        forward, _ = self._compute_design_effect(self._response, basis)
        backward, _ = self._compute_design_effect(basis, self._response)
        return (forward + backward) / 2

    def _compute_design_effect(
        self, response: FloatArray, basis: FloatArray
    ) -> tuple[float, FloatArray]:
        """Return the design effect of `basis`, and the leverage of each row or cluster."""
        fitted = _project_rows(response, basis)
        residuals = response - fitted
        squares, scores = (fitted * fitted).sum(axis=0), (fitted * residuals).sum(axis=0)
        leverage = squares / squares.sum()
        if self._clusters is not None:
            leverage, scores = (np.bincount(self._clusters, part) for part in (leverage, scores))
        scores /= np.maximum(1 - leverage, TOLERANCE)
        # With the cross terms, the result is the same for every basis of the response.
        fitted_gram, residual_gram = map(compute_cross_products, (fitted.T, residuals.T))
        classical = float(np.vdot(fitted_gram, residual_gram))
        ratio = float(scores @ scores) * self._total_df / classical if classical > 0 else 1.0
        return max(ratio, 1.0), leverage

    def add_best(
        self, get_alpha: SignificanceLevels, *, prefer_flexible: bool = False
    ) -> int | None:
        """Add the strongest candidate that is significant, and return its index, or None.

        The strongest has the smallest p-value, which favours few columns. With `prefer_flexible`,
        it has the largest normal score of Wilson and Hilferty. That agrees with the p-value near
        the critical value, but among highly significant candidates favours more columns.
        """
        statistics, dfs = self.compute_classical_tests()
        alphas = np.broadcast_to(get_alpha(dfs), len(dfs))
        significant = np.flatnonzero(chdtrc(dfs, statistics) < alphas)
        ratios = np.maximum(statistics / dfs, 1)
        if prefer_flexible:
            strengths = (np.cbrt(ratios) - 1) * np.sqrt(dfs)
        else:  # Chernoff's bound on -2 log p ranks statistics whose p-values would underflow.
            strengths = dfs * (ratios - 1 - np.log(ratios))
        for i in significant[np.argsort(-strengths[significant], kind="stable")].tolist():
            if self.compute_robust_test(i, statistics[i], dfs[i]).p_value < alphas[i]:
                self._project_out(self._candidates[i])
                return int(i)
        return None

    def select_forward(
        self,
        get_alpha: SignificanceLevels,
        max_columns: float = np.inf,
        *,
        prefer_flexible: bool = False,
    ) -> list[int]:
        """Call `add_best` until none is significant, or `max_columns` are added. Return indices."""
        selected, min_df = list[int](), self.residual_df - max_columns
        while self.residual_df > min_df:
            index = self.add_best(get_alpha, prefer_flexible=prefer_flexible)
            if index is None:
                break
            selected.append(index)
        return selected

    def compute_score_tests(self) -> list[ScoreTest]:
        """Return the robust test of adding each candidate alone."""
        statistics, dfs = self.compute_classical_tests()
        pairs = enumerate(zip(statistics.tolist(), dfs.tolist(), strict=True))
        return [self.compute_robust_test(i, statistic, df) for i, (statistic, df) in pairs]


def _normalize_rows(
    values: FloatArray, weights: FloatArray | None, groups: IntArray | None
) -> FloatArray:
    """Center and weight each row of `values`, and scale it to a norm of 1, or 0 if constant."""
    values = np.ascontiguousarray(values, np.float64)
    rows = np.ascontiguousarray(center_columns(values.T, weights, groups).T)
    if weights is not None:
        rows *= np.sqrt(weights)
    norms = np.sqrt(np.vecdot(rows, rows))
    # What centering leaves of a constant is rounding error.
    norms[norms <= 1e-13 * np.sqrt(np.vecdot(values, values))] = np.inf
    rows *= (1 / norms)[:, None]
    return rows


def _project_rows(rows: FloatArray, basis: FloatArray) -> FloatArray:
    """Return the projection of `rows` on the orthonormal rows of `basis`."""
    return np.asarray(np.dot(rows @ basis.T, basis))


def _orthonormalize_rows(rows: FloatArray) -> FloatArray:
    """Return an orthonormal basis of residualized `rows`, whose norms were 1 before that."""
    whitening = compute_whitening(compute_cross_products(rows.T), np.ones(len(rows)), TOLERANCE)
    return np.asarray(np.dot(whitening.T, rows))


def _assign_clusters(design: Design, row_count: int) -> IntArray | None:
    """Number the sets of rows that may be dependent: groups, or 0.4 n^(2/3) blocks of time."""
    if design.group_count > 1 or design.time is None:
        return design.groups if design.group_count > 1 else None
    block_count = max(round(0.4 * row_count ** (2 / 3)), 2)
    return np.arange(row_count) * block_count // row_count
