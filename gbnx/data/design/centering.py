"""Removal of fixed effects: each group's mean, and a linear trend or each period's mean.

`columns` is a transposed table, with a row for each variable and NaN for missing values.
"""

import numpy as np

from gbnx.data.design.design import MAX_TEST_ROWS, MIN_ROWS_PER_PARAMETER, Design
from gbnx.support.compiling import kernel
from gbnx.support.errors import warn_not_converged
from gbnx.support.linear_algebra import residualize
from gbnx.support.numerics import MAX_ITERATIONS, TOLERANCE
from gbnx.support.types import FloatArray, IntArray


@kernel
def _subtract_means(
    columns: FloatArray, codes: IntArray, weights: FloatArray, means: FloatArray
) -> None:
    """Subtract each column's weighted mean for each code, and write it to `means`, which is NaN."""
    for j in range(len(columns)):
        column, mean = columns[j], means[j]
        totals, weight_sums = np.zeros(len(mean)), np.zeros(len(mean))
        code, total, weight_sum = 0, 0.0, 0.0  # A run of rows with one code is summed in registers.
        for i in range(len(column)):
            if codes[i] != code:
                code, total, weight_sum = codes[i], totals[codes[i]], weight_sums[codes[i]]
            if not np.isnan(column[i]):
                if weight_sum == 0:  # With a member as the origin, a constant leaves exactly 0.
                    mean[code] = column[i]
                totals[code] = total = total + weights[i] * (column[i] - mean[code])
                weight_sums[code] = weight_sum = weight_sum + weights[i]
        for code in range(len(mean)):
            mean[code] += totals[code] / weight_sums[code] if weight_sums[code] else np.nan
        for i in range(len(column)):
            column[i] -= mean[codes[i]]


def center_by_code(columns: FloatArray, codes: IntArray, weights: FloatArray) -> FloatArray:
    """Center `columns` in place within each of `codes`, and return the means, a column per code."""
    means = np.full((len(columns), codes.max() + 1), np.nan)
    _subtract_means(columns, codes, weights, means)
    return means


def remove_time_effects(
    columns: FloatArray, design: Design, groups: IntArray, weights: FloatArray
) -> int:
    """Remove time effects from centered `columns` in place, and return the degrees of freedom used.

    They are period fixed effects where several groups share periods, and otherwise a linear trend.
    Neither is removed if a column such as age is collinear with it, and so stands in for it.
    """
    assert design.time is not None
    time = design.time.astype(np.float64)
    center_by_code(time[None], groups, weights)
    if not time.any() or _is_collinear(time, columns):
        return 0
    if design.groups is not None:
        times, periods = np.unique(design.time, return_inverse=True)
        are_shared = len(periods) >= MIN_ROWS_PER_PARAMETER * len(times)
        if are_shared and _remove_period_effects(columns, groups, periods, weights):
            return len(times) - 1
    weighted_time = time * weights
    for column in columns:
        rows = slice(None) if np.isfinite(column @ weighted_time) else ~np.isnan(column)
        if time_squares := time[rows] @ weighted_time[rows]:
            column -= column[rows] @ weighted_time[rows] / time_squares * time
    return 1


def _compute_mean_squares(columns: FloatArray) -> FloatArray:
    return np.asarray(np.nansum(columns * columns, axis=1) / columns.shape[1], np.float64)


def _remove_period_effects(
    columns: FloatArray, groups: IntArray, periods: IntArray, weights: FloatArray
) -> bool:
    """Center by period and by group alternately, in place, and return True.

    If nothing would be left of a column, return False and leave `columns` unchanged.
    """
    residuals, initial_squares = columns.copy(), _compute_mean_squares(columns)
    for _ in range(MAX_ITERATIONS):
        center_by_code(residuals, periods, weights)
        removed_squares = _compute_mean_squares(center_by_code(residuals, groups, weights))
        if ((squares := _compute_mean_squares(residuals)) < TOLERANCE * initial_squares).any():
            return False
        if (removed_squares <= TOLERANCE * squares).all():
            break
    else:
        warn_not_converged("The periods' levels, which few groups share,", MAX_ITERATIONS)
    columns[:] = residuals
    return True


def _is_collinear(time: FloatArray, columns: FloatArray) -> bool:
    """Return whether `time` is a linear combination of `columns`, as of a year and a month."""
    stride = max(len(time) // max(MAX_TEST_ROWS // 2, MIN_ROWS_PER_PARAMETER * len(columns)), 1)
    regressors, time = columns[:, ::stride].T, time[::stride]
    if (is_complete := ~np.isnan(regressors).any(axis=1)).sum() <= 2 * (len(columns) + 1):
        return False
    residuals = residualize(time := time[is_complete], regressors[is_complete])
    return bool(residuals @ residuals < TOLERANCE * (time @ time))
