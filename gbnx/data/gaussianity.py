"""Fast tests of whether a table is linear Gaussian, so that no model selection is needed.

Three tests are made, each at `ALPHA` with Bonferroni's correction: Grubbs' test for outliers, the
Jarque-Bera test of skewness and kurtosis, and a score test for quadratic and cubic terms.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from gbnx.data.dataset import Dataset
from gbnx.data.design.design import MAX_TEST_ROWS
from gbnx.data.design.effective_moments import residualize_on_design
from gbnx.data.levels import MAX_CODES
from gbnx.data.preprocessing import has_few_values, standardize_rows, subsample_rows
from gbnx.support.linear_algebra import invert_gram
from gbnx.support.numerics import TOLERANCE
from gbnx.support.types import FloatArray

ALPHA = 1e-4


def is_linear_gaussian(table: Dataset) -> bool:
    """Return whether each column is normal, and it and its residual on all others are linear.

    In a time series only the residuals, on the lags too, are tested: a random walk is not normal.
    """
    if table.levels or table.stated_kinds or (table.has_missing and table.design):
        return False
    if len(table) > 3 * MAX_CODES and any(map(has_few_values, table.values.T)):
        return False
    if table.design.is_dependent:
        table = _remove_design(table)
    columns = subsample_rows(table, MAX_TEST_ROWS).values.T
    if columns.shape[1] < len(table):  # The other rows may hold an outlier.
        extremes = np.array([np.fmin.reduce(table.values), np.fmax.reduce(table.values)])
        z_scores = (extremes - np.nanmean(columns, axis=1)) / np.nanstd(columns, axis=1)
        if _is_significant(z_scores**2, 1, table.values.size):
            return False
    polynomials = build_polynomials(columns)
    responses = [z := polynomials[0]]
    if columns.shape[1] > 3 * len(z):
        # The ridge exceeds the rounding error of single precision.
        precision = invert_gram(z @ z.T / columns.shape[1] + 1e-6 * np.eye(len(z)))
        residuals = precision.astype(np.float32) @ z
        residuals[:, np.isnan(columns).any(axis=0)] = np.nan
        residuals = standardize_rows(residuals)
        responses = [z, residuals] if table.time is None else [residuals]
    statistics = np.array([np.square(polynomials[1:] @ y.T).sum(axis=0).max() for y in responses])
    is_nonlinear = _is_significant(statistics / columns.shape[1], 2, len(z) ** 2)
    return not is_nonlinear and are_normal(responses[0])


def are_normal(z: NDArray[np.floating]) -> bool:
    """Return whether the standardized rows of `z` pass Grubbs' test and the Jarque-Bera test."""
    squares = z * z
    counts = squares.sum(axis=1).clip(1)  # A missing value is 0, and the others average 1.
    skewness, kurtosis = np.vecdot(squares, z) / counts, np.vecdot(squares, squares) / counts
    statistics = counts * (skewness**2 / 6 + (kurtosis - 3) ** 2 / 24)
    return not (_is_significant(squares, 1, z.size) or _is_significant(statistics, 2, len(z)))


def build_polynomials(columns: FloatArray) -> NDArray[np.float32]:
    """Return each of `columns`, its square and its cube: uncorrelated, scaled, and 0 if missing.

    As in a natural spline, the tails get little leverage. Single precision halves the memory.
    """
    polynomials = np.empty((3, *columns.shape), np.float32)
    polynomials[0], constant = standardize_rows(columns), ~np.isnan(columns) * np.float32(1)
    np.square(clipped := polynomials[0].clip(-2, 2), out=polynomials[1])
    np.multiply(polynomials[1], clipped, out=polynomials[2])
    for degree, power in enumerate(polynomials[1:], 1):
        for lower in constant, *polynomials[:degree]:
            slopes = np.vecdot(power, lower) / np.vecdot(lower, lower).clip(TOLERANCE)
            power -= lower * slopes[:, None]
        power *= np.sqrt(columns.shape[1] / np.vecdot(power, power).clip(TOLERANCE))[:, None]
    return polynomials


def _is_significant(statistics: NDArray[np.floating], df: int, test_count: int) -> bool:
    """Return whether any of `test_count` chi-squared `statistics` is significant at `ALPHA`."""
    return not statistics.max(initial=0) <= chdtri(df, ALPHA / max(test_count, 1))


def _remove_design(table: Dataset) -> Dataset:
    """Return `table` net of group and time effects. A time series without lags gains them."""
    design, values = table.design, residualize_on_design(table, table.values.T).T
    if design.time is None or design.lagged:
        return table.replace(values=values)
    rows = np.flatnonzero((previous := design.find_lagged_rows(1)) >= 0)
    if len(rows) <= 6 * len(table.nodes):  # Too few for residuals.
        return table.replace(values=values)
    values = np.hstack([values[rows], values[previous[rows]]])
    return table.take(rows).replace(nodes=table.nodes * 2, values=values)
