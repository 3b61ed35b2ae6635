"""Tests of whether the rows of a table are independent.

`values` has a row per observation, and NaN for missing values. The tests use ranks, so that no
outlier or skew can pass for dependence. A column is flagged if its test is significant at `ALPHA`,
with Bonferroni's correction, and the dependence explains over `MIN_VARIANCE_SHARE` of its variance.
"""

import math

import numpy as np
import pandas as pd
lazy from scipy import special

from gbnx.data.columns import count_distinct_values
from gbnx.data.design.design import (
    MIN_GROUPS_FOR_VARIANCE,
    find_group_constants,
    find_varying_columns,
    may_be_constant,
)
from gbnx.data.design.times import sort_by_time
from gbnx.support.linear_algebra import (
    center_columns,
    compute_group_means,
    residualize,
    sum_by_group,
)
from gbnx.support.numerics import TOLERANCE
from gbnx.support.types import BoolArray, FloatArray, IntArray

ALPHA = 0.001
"""The level of each test, for all columns together."""

MIN_VARIANCE_SHARE = 0.05
"""Dependence that explains less of a column's variance is negligible."""

MAX_ROWS, MAX_COLUMNS = 20_000, 200
"""The part of a large table that is tested."""

MIN_REPEATING_COLUMNS = 4
"""Fewer columns that repeat together may be transforms of one, such as x, x² and log x."""

MAX_DISTINCT_SHARE = 0.75
"""A column whose number of distinct values is a larger share of its cells does not repeat."""

MAX_GROUP_KEYS = 6
"""So many repeating columns, those with the most distinct values, are tried as the groups' key."""

MIN_ROW_ORDER_CORRELATION = 0.4
"""A weaker autocorrelation in row order gets no warning."""

MIN_ROWS_PER_RUN = 8
"""A sort key is discrete if its runs of equal values are this long on average."""

POSITION_DEGREE = 4
"""The degree of the polynomial in a row's position that sorting is taken to explain."""


def _compute_centered_ranks(values: FloatArray) -> FloatArray:
    """Return each column's ranks less their mean, with 0 for missing values."""
    ranks = pd.DataFrame(values).rank()
    return (ranks - ranks.mean()).to_numpy(na_value=0.0)


def find_clustered(values: FloatArray, groups: IntArray) -> BoolArray:
    """Flag the columns whose means differ among `groups`, by one-way analysis of variance."""
    ranks, sizes = _compute_centered_ranks(values), sum_by_group(~np.isnan(values), groups)
    counts, group_counts = sizes.sum(axis=0), np.count_nonzero(sizes, axis=0)
    between_df, within_df = group_counts - 1, counts - group_counts
    between_squares = np.sum(sum_by_group(ranks, groups) ** 2 / np.maximum(sizes, 1), axis=0)
    with np.errstate(all="ignore"):  # A column without variance or degrees of freedom gets NaN.
        unexplained = np.maximum(1 - between_squares / np.sum(ranks**2, axis=0), 0)
        p_values = special.betainc(within_df / 2, between_df / 2, unexplained)
        adjusted_r_squared = 1 - unexplained * (counts - 1) / within_df
    is_significant = (p_values * len(counts) < ALPHA) & (between_df * within_df > 0)
    return np.asarray(is_significant & (adjusted_r_squared > MIN_VARIANCE_SHARE))


def has_linear_trend(values: FloatArray, groups: IntArray) -> bool:
    """Return whether, in most columns, a line explains most of the variance between `groups`.

    That holds if their numbers rank a measurement, and hardly ever for ten or more labels.
    """
    ranks, line = _compute_centered_ranks(values), groups - groups.mean()
    means = compute_group_means(ranks, groups)[groups]
    r_squared = (line @ means) ** 2 / np.sum(means**2, axis=0) / (line @ line)
    return bool(np.mean(r_squared > 0.5) > 0.5)


def compute_autocorrelation(earlier: FloatArray, later: FloatArray) -> FloatArray:
    """Return each centered column's correlation between the rows `earlier` and the rows `later`."""
    earlier, later = np.nan_to_num(earlier), np.nan_to_num(later)
    squares = np.vecdot(earlier.T, earlier.T) * np.vecdot(later.T, later.T)
    return np.asarray(np.vecdot(earlier.T, later.T) / np.sqrt(np.where(squares, squares, 1.0)))


def _compute_critical_correlation(pair_count: int, column_count: int) -> float:
    """Return the smallest correlation that is significant, by Fisher's z, and not negligible."""
    critical_z = -special.ndtri(ALPHA / 2 / max(column_count, 1))
    return max(math.tanh(critical_z / math.sqrt(pair_count)), math.sqrt(MIN_VARIANCE_SHARE))


def find_autocorrelated(values: FloatArray, times: pd.Series, groups: IntArray | None) -> BoolArray:
    """Flag the columns that are autocorrelated at lag 1 within `groups`, but for counters of time.

    Raise a ValueError if `times` defines no order.
    """
    order, steps, _ = sort_by_time(times, groups)
    order, steps = order[:MAX_ROWS], steps[:MAX_ROWS]
    values, groups = values[order], np.zeros_like(order) if groups is None else groups[order]
    later = 1 + np.flatnonzero((np.diff(groups) == 0) & (np.diff(steps) == 1))
    if len(later) < 3 or not values.size:
        return np.zeros(values.shape[1], np.bool_)
    is_stochastic = find_varying_columns(values[later] - values[later - 1])
    ranks = center_columns(_compute_centered_ranks(values), groups=groups) * ~np.isnan(values)
    centering_bias = -np.mean(1 / np.maximum(np.bincount(groups)[groups[later]] - 1, 1))
    excess = np.abs(compute_autocorrelation(ranks[later - 1], ranks[later]) - centering_bias)
    return is_stochastic & (excess > _compute_critical_correlation(len(later), values.shape[1]))


def find_implicit_groups(values: FloatArray) -> tuple[IntArray, IntArray] | None:
    """Return groups in which several measured columns are constant, and those columns, or None.

    Duplicates of whole rows are not groups.
    """
    counts = count_distinct_values(values)
    has_repeats = counts <= MAX_DISTINCT_SHARE * np.count_nonzero(~np.isnan(values), axis=0)
    candidates = np.flatnonzero(has_repeats & (counts >= MIN_GROUPS_FOR_VARIANCE))
    repeating = values[:, candidates]
    groupings = [
        np.unique_inverse(values[:, j]).inverse_indices
        for j in candidates[np.argsort(-counts[candidates], kind="stable")[:MAX_GROUP_KEYS]]
        if np.count_nonzero(may_be_constant(repeating, values[:, j])) >= MIN_REPEATING_COLUMNS
    ]
    if not groupings:
        return None
    groups = max(groupings, key=lambda grouping: find_group_constants(repeating, grouping).sum())
    is_constant = find_group_constants(values, groups)
    if is_constant[candidates].sum() < MIN_REPEATING_COLUMNS or is_constant.all():
        return None
    return groups, np.flatnonzero(is_constant)


def find_serial_columns(values: FloatArray) -> BoolArray:
    """Flag the columns that are strongly autocorrelated in row order, beyond what sorting explains.

    As in the Durbin-Watson test, the statistic is the lag-1 autocorrelation of a column's residuals
    on the others, here net of what sorting explains. The column itself must be autocorrelated too.
    """
    row_count, column_count = values.shape
    threshold = max(
        _compute_critical_correlation(row_count, column_count), MIN_ROW_ORDER_CORRELATION
    )
    with np.errstate(all="ignore"):  # Most tables are cleared without ranking them.
        centered = values - values.sum(axis=0) / row_count
        products = np.vecdot(centered[1:].T, centered[:-1].T)
        is_cleared = products <= threshold * np.vecdot(centered.T, centered.T)  # False for NaN.
    if np.count_nonzero(~is_cleared) < 2:
        return np.zeros(column_count, np.bool_)
    is_key, runs = _find_sort_keys(values)
    ranks = _compute_centered_ranks(values)
    residuals = _remove_sorting_effects(ranks, is_key, runs)
    is_serial = compute_autocorrelation(residuals[:-1], residuals[1:]) > threshold
    is_serial &= ~is_key & (residuals.var(axis=0) > TOLERANCE * ranks.var(axis=0))
    if 2 * column_count < row_count:
        residuals = residuals @ np.linalg.inv(residuals.T @ residuals + np.eye(column_count))
    return np.asarray(
        is_serial & (compute_autocorrelation(residuals[:-1], residuals[1:]) > threshold)
    )


def _remove_sorting_effects(ranks: FloatArray, is_key: BoolArray, runs: IntArray) -> FloatArray:
    """Return `ranks` net of `runs`, of the sort keys, and of a curve in the position within a run.

    The curve allows for nonlinear effects of a key, and for a key that is no column, as a total is.
    """
    sizes = np.bincount(runs)
    positions = (np.arange(len(runs)) - (sizes.cumsum() - sizes)[runs] + 0.5) / sizes[runs]
    polynomials = np.polynomial.legendre.legvander(2 * positions - 1, POSITION_DEGREE)[:, 1:]
    controls = center_columns(np.column_stack([polynomials, ranks[:, is_key]]), groups=runs)
    return residualize(center_columns(ranks, groups=runs), controls)


def _find_sort_keys(values: FloatArray) -> tuple[BoolArray, IntArray]:
    """Flag the columns that the rows are sorted by, and number the runs of equal discrete keys."""
    runs, is_key = np.zeros(len(values), np.int64), np.zeros(values.shape[1], np.bool_)
    changes = np.nan_to_num(np.diff(values, axis=0))
    while True:  # Each key is sorted within the runs of the keys before it.
        steps = changes[np.diff(runs) == 0]
        value_counts = pd.DataFrame(values).groupby(runs).nunique().sum().to_numpy()
        is_monotonic = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
        is_contiguous = np.count_nonzero(steps, axis=0) + runs[-1] + 1 == value_counts
        is_sorted = (is_monotonic | is_contiguous) & (value_counts < len(values) / MIN_ROWS_PER_RUN)
        if not (is_sorted & ~is_key).any():
            return is_key | is_monotonic, runs
        is_key |= is_sorted
        runs = np.r_[0, changes[:, is_key].any(axis=1).cumsum()]
