"""Design effects: the variance of a correlation, relative to its variance on independent rows.

`columns` is a transposed table of centered columns, with 0 for missing values. The result is a
factor for each pair of columns, which is 1 without evidence of dependence.
"""

import math

import numpy as np
lazy from scipy import special

from gbnx.data.degeneracy import SINGULARITY_TOLERANCE
from gbnx.data.design.design import MAX_TEST_ROWS, MIN_ROWS_PER_PARAMETER
from gbnx.support.linear_algebra import invert_gram
from gbnx.support.types import BoolArray, FloatArray, IntArray

PROBE_COUNT = 12
"""Each column's cluster effect is estimated from its pairs with this many columns."""

MIN_SAMPLED_GROUPS = 40
"""A cluster effect is estimated on the first groups: this many, or more for `MAX_TEST_ROWS`."""

ALPHA = 0.05
"""The level of the tests for dependence within groups, and for residual autocorrelation."""

DICKEY_FULLER_CRITICAL_VALUE = -29.5
"""The 1% point of n (autocorrelation − 1), for a random walk net of its linear trend."""

MIN_UNIT_ROOT_AUTOCORRELATION = 0.5
"""Below it, a series is stationary, although a short one cannot reach the critical value."""

UNIT_ROOT_INFLATION = 1.3
"""The excess variance of one random walk's slope on another, given its own lag."""


def _normalize_rows(columns: FloatArray) -> FloatArray:
    norms = np.sqrt(np.vecdot(columns, columns))
    return np.asarray(columns / np.where(norms, norms, 1.0)[:, None], np.float64)


def estimate_cluster_effects(
    columns: FloatArray, groups: IntArray, is_lag: BoolArray
) -> FloatArray | float:
    """Estimate the effect of dependence that remains within `groups`, such as separate trends.

    For a pair, that is the cluster-robust variance of a slope over the classical one. One such
    ratio is noisy, so the excesses are smoothed to a product of one term for each column.
    """
    sizes = np.bincount(groups)
    sizes = sizes[: max(int(np.searchsorted(sizes.cumsum(), MAX_TEST_ROWS)), MIN_SAMPLED_GROUPS)]
    rows = np.argsort(groups, kind="stable")[: sizes.sum()]
    columns = _normalize_rows(columns[:, rows])
    present, residual_df = np.flatnonzero(~is_lag & columns.any(axis=1)), len(rows) - len(sizes)
    if len(present) < 2 or not residual_df:
        return 1.0
    if residual_df > MIN_ROWS_PER_PARAMETER * len(columns):  # Use residuals on all other columns.
        columns = _normalize_rows(invert_gram(columns @ columns.T) @ columns)
    ratios = _compute_robust_variances(columns[present], sizes) * residual_df
    excess = np.nanmean(ratios, axis=0) - 1
    pair_count = len(ratios) * (len(present) - (len(ratios) + 1) / 2)
    standard_error = math.sqrt(2 * np.sum((sizes - 1.0) ** 2) / pair_count) / residual_df
    if (mean_excess := excess.mean()) < -special.ndtri(ALPHA) * standard_error:
        return 1.0
    by_column = np.full(len(is_lag), mean_excess)
    by_column[present] = excess.clip(0)
    return 1 + np.outer(by_column, by_column) / mean_excess


def _compute_robust_variances(columns: FloatArray, sizes: IntArray) -> FloatArray:
    """Return the CR1 variance of each column's slope on each probe, over its residual variance.

    `columns` have norm 1, and are sorted into groups of `sizes`. A probe's own entry is NaN.
    """
    # The data choose the probes, so that the order of the columns cannot matter.
    probes = np.argsort(np.abs(columns).sum(axis=1).round(8), kind="stable")[-PROBE_COUNT:]
    variances = np.empty((len(probes), len(columns)))
    for i, probe in enumerate(probes):
        products = np.add.reduceat(columns * columns[probe], sizes.cumsum() - sizes, axis=1)
        slopes = products.sum(axis=1)
        scores = products - np.outer(slopes, products[probe])
        variances[i] = np.vecdot(scores, scores) / np.maximum(1 - slopes**2, SINGULARITY_TOLERANCE)
        variances[i, probe] = np.nan
    return variances * len(sizes) / (len(sizes) - 1)


def estimate_serial_effects(
    columns: FloatArray, innovations: FloatArray, time: IntArray, is_lag: BoolArray
) -> FloatArray:
    """Estimate the effect of residual autocorrelation, by Bartlett's formula, and of unit roots.

    `innovations` are the residuals on the lags of the other columns, in the first rows. The
    formula applies to those that the Box-Pierce test finds autocorrelated.
    """
    row_count = innovations.shape[1]
    first_times = time[:row_count]
    # The autocorrelation of a constant is the share of the rows that have a row at each lag.
    pair_shares = np.maximum(_compute_acf(np.ones((1, row_count)), first_times)[0], 1 / row_count)
    innovation_acf = _compute_acf(innovations, first_times)
    acf = _compute_acf(columns[:, :row_count], first_times) / pair_shares
    box_pierce = row_count * np.sum(innovation_acf**2 / pair_shares, axis=1)
    is_autocorrelated = box_pierce > special.chdtri(len(pair_shares), ALPHA)
    factors = np.ones((len(columns), len(columns)))
    factors[~is_lag] += (2 * innovation_acf @ acf.T).clip(0) * is_autocorrelated[:, None]

    # A slope on a random walk has a wider distribution than Student's. The weight fades out around
    # the critical value, since a sharp test gives series near it several times the false links.
    dickey_fuller = len(time) * (acf[:, 0] - 1)
    unit_root = 1 / (1 + (dickey_fuller / DICKEY_FULLER_CRITICAL_VALUE) ** 4)
    unit_root[acf[:, 0] <= MIN_UNIT_ROOT_AUTOCORRELATION] = 0.0
    factors *= 1 + UNIT_ROOT_INFLATION * np.outer(unit_root, unit_root)
    return np.maximum(factors, factors.T)


def _compute_acf(series: FloatArray, time: IntArray) -> FloatArray:
    """Return the autocorrelations of each of `series` from lag 1, with 0 for the values in gaps.

    The number of lags is the usual 10 log10(n), but at most a quarter of the length n.
    """
    lags = range(1, math.ceil(min(10 * math.log10(len(time)), len(time) / 4)) + 1)
    positions = np.diff(time, prepend=time[0]).clip(0, lags.stop).cumsum()
    padded = np.zeros((len(series), positions[-1] + 1))
    padded[:, positions] = _normalize_rows(series)
    return np.array([np.vecdot(padded[:, lag:], padded[:, :-lag]) for lag in lags]).T
