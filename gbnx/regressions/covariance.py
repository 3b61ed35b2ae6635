"""Robust covariance: HC2 for independent rows, CR2 for groups, and Newey-West (HAC) for time.

The error of an estimate is a sum over rows of their *influence*: a row's weight in the estimate
times its residual. `Leverage` corrects the residuals, and `compute_covariance` sums the influence.

References: Bell and McCaffrey (2002); Imbens and Kolesár (2016); Andrews (1991).
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gbnx.data.design.design import Design
from gbnx.support.linear_algebra import (
    compute_cross_products,
    orthonormalize,
    sum_by_group,
)
from gbnx.support.numerics import TOLERANCE
from gbnx.support.types import FloatArray, IntArray

MIN_CLUSTERS = 5
"""With fewer groups, errors within groups are estimated from the rows, not from the groups."""

BANDWIDTH_FACTOR = 3.0
"""Times Andrews' bandwidth, which is best for a variance. An interval needs less bias than that."""

MAX_AUTOCORRELATION = 0.97
"""The cap on an estimated autocorrelation, as in Andrews and Monahan (1992)."""


def needs_robust_covariance(design: Design) -> bool:
    """Return whether the rows are anything but independent draws of equal weight."""
    return not (design.groups is None and design.time is None and design.weights is None)


def get_error_design(design: Design, *, is_within: bool) -> Design:
    """Return the design that errors follow, which drops groups that are too few to cluster by.

    `is_within` says that the estimate compares rows only within groups.
    """
    if design.groups is None or design.group_count >= (MIN_CLUSTERS if is_within else 2):
        return design
    return replace(
        design, groups=None, time=None if design.time is None else design.compute_global_time()
    )


class Leverage:
    """The hat matrix of a weighted regression on a constant and centered `columns`.

    For a likelihood, `weights` are the sampling weights times the working weights. If `is_within`,
    the columns are centered within groups, and groups too few to cluster by count as columns.
    """

    def __init__(
        self, columns: FloatArray, weights: FloatArray, design: Design, *, is_within: bool = False
    ) -> None:
        self.design = get_error_design(design, is_within=is_within)
        self._root_weights = root_weights = np.sqrt(weights)
        constants = np.ones((1, len(weights)), np.bool_)
        if design.groups is not None and self.design.groups is None:
            constants = np.arange(design.group_count)[:, None] == design.groups
        self._basis = orthonormalize((np.vstack([constants, columns.T]) * root_weights).T)
        self._blocks = list(self._decompose_clusters())

    def _decompose_clusters(self) -> Iterator[tuple[IntArray, FloatArray, FloatArray]]:
        """For each cluster size: the rows, the hat block's eigenvectors, and their corrections."""
        basis, clusters = self._basis, self.design.groups
        if clusters is None:
            leverage = np.einsum("ij,ij->i", basis, basis)[:, None]
            axes = np.broadcast_to(1.0, (len(basis), 1, 1))
            yield np.arange(len(basis))[:, None], axes, _compute_correction(leverage)
            return
        order = np.argsort(clusters, kind="stable")
        sizes = np.bincount(clusters)[clusters[order]]
        for size in np.unique(sizes).tolist():
            rows = order[sizes == size].reshape(-1, size)
            axes, singular_values, _ = np.linalg.svd(basis[rows], full_matrices=False)
            yield rows, axes, _compute_correction(singular_values**2)

    def correct_residuals(self, residuals: FloatArray) -> FloatArray:
        """Return the (working) `residuals`, inflated for the shrinkage that the fit causes.

        A row or cluster that is fitted exactly, as the only treated one is, shows nothing of its
        error. It gets the root mean square of the others'.
        """
        return self._inflate(residuals * self._root_weights, impute_exact=True) / self._root_weights

    def _inflate(self, residuals: FloatArray, *, impute_exact: bool) -> FloatArray:
        """Multiply weighted `residuals` by the inverse root of I - H within each cluster."""
        projections = [np.einsum("gi,gij->gj", residuals[r], axes) for r, axes, _ in self._blocks]
        typical = 0.0
        if impute_exact and not all(factors.all() for *_, factors in self._blocks):
            leading = np.concatenate([factors[:, 0] for *_, factors in self._blocks])
            values = leading * np.concatenate([projection[:, 0] for projection in projections])
            typical = np.sqrt(values @ values / max(int(np.count_nonzero(leading)), 1))
        corrected = residuals.copy()
        for (rows, axes, factors), projection in zip(self._blocks, projections, strict=True):
            change = np.where(factors, factors * projection, typical) - projection
            corrected[rows] += np.einsum("gij,gj->gi", axes, change)
        return corrected

    def compute_df(self, row_weights: FloatArray) -> float:
        """Return Bell and McCaffrey's degrees of freedom for ``row_weights @ response``.

        The response is on the weighted scale, times ``sqrt(weights)``. The degrees of freedom are
        few if a few rows or clusters decide the estimate.
        """
        residual_df = max(len(self._basis) - self._basis.shape[1], 1)
        if not row_weights.any():
            return float(residual_df)
        weights = self._inflate(row_weights / abs(row_weights).max(), impute_exact=False)
        parts = np.vstack([weights**2, self._basis.T * weights]).T
        if self.design.groups is not None:
            parts = sum_by_group(parts, self.design.groups)
        fitted = parts[:, 1:]
        explained = np.einsum("ij,ij->i", fitted, fitted)
        diagonal = parts[:, 0] - explained
        off_diagonal = float(np.sum((fitted.T @ fitted) ** 2) - explained @ explained)
        squares = diagonal @ diagonal + max(off_diagonal, 0.0)
        return float(np.clip(diagonal.sum() ** 2 / squares, 1, residual_df)) if squares else 1.0


def _compute_correction(leverage: FloatArray) -> FloatArray:
    """Return ``1 / sqrt(1 - leverage)``, or 0 for an exact fit."""
    return 1 / np.sqrt(np.where(leverage < 1 - TOLERANCE, 1 - leverage, np.inf))


def compute_covariance(influence: FloatArray, design: Design) -> tuple[FloatArray, float]:
    """Return the covariance of the column sums of `influence`, and an upper limit on its df.

    In time, each variance has its own bandwidth, so it does not depend on the other columns. The
    limit is then the number of rows, divided by one more than the widest bandwidth.
    """
    if design.groups is not None:
        sums = sum_by_group(influence, design.groups)
        return sums.T @ sums, design.group_count - 1
    bandwidths = [] if design.time is None else _select_bandwidths(influence, design).tolist()
    if not any(bandwidths):
        return influence.T @ influence, np.inf
    clock, widest = design.compute_global_time(), max(bandwidths)
    matrix = _compute_newey_west(influence, clock, widest)
    variances = [
        _compute_newey_west(influence[:, j, None], clock, lags).item()
        for j, lags in enumerate(bandwidths)
    ]
    scale = np.sqrt(variances / np.maximum(matrix.diagonal(), np.finfo(float).tiny))
    return matrix * np.outer(scale, scale), len(influence) / (widest + 1)


def estimate_autocorrelation(series: FloatArray, design: Design) -> FloatArray:
    """Return the correlation of consecutive steps in centered `series`, along the last axis."""
    follows = design.is_consecutive
    covariance = np.vecdot(series[..., 1:] * follows, series[..., :-1])
    variance = np.vecdot(series, series) * follows.mean() + np.finfo(float).tiny
    return np.asarray(np.clip(covariance / variance, -MAX_AUTOCORRELATION, MAX_AUTOCORRELATION))


def _select_bandwidths(influence: FloatArray, design: Design) -> IntArray:
    """Return each column's number of lags: 0 if its autocorrelation is within 2 errors of 0."""
    row_count, pair_count = len(influence), np.count_nonzero(design.is_consecutive)
    rho = estimate_autocorrelation(influence.T, design)
    andrews = 1.1447 * np.cbrt(4 * rho**2 / (1 - rho**2) ** 2 * row_count)
    bandwidths = np.minimum(BANDWIDTH_FACTOR * andrews, row_count / 3) * (rho**2 * pair_count >= 4)
    return np.asarray(bandwidths, np.int64)


def _compute_newey_west(influence: FloatArray, clock: IntArray, lags: int) -> FloatArray:
    """Weight products by Bartlett's kernel, which equals squaring the sums of a moving window."""
    width = lags + 1
    steps = np.append(0, np.abs(np.diff(clock)).clip(max=width)).cumsum()
    # The window's sum changes only at the steps at which a row enters or leaves it.
    changes = np.union1d(steps, steps + width)
    totals = np.pad(influence, ((1, 0), (0, 0))).cumsum(axis=0)
    entered, left = (steps.searchsorted(changes[:-1] - lag, "right") for lag in (0, width))
    windows = totals[entered] - totals[left]
    return compute_cross_products(windows, np.diff(changes) / width)
