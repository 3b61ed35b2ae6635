"""Basis columns of an array of values: splines and interactions.

Each result has a row per column, as `Term.build_columns` has. Indicators and normal scores are in
`gbnx.support.encodings`.
"""

from collections.abc import Sequence

import numpy as np

from gbnx.support.disclosure import MIN_AGGREGATE_ROWS
from gbnx.support.splines import build_cardinal_spline
from gbnx.support.types import FloatArray

MAX_KNOT_VALUES = 7
"""A variable with at most this many distinct values gets a knot at each common one."""

KNOT_QUANTILES = (0.05, 0.35, 0.65, 0.95)
"""Otherwise its knots are here, as in Harrell's Regression Modeling Strategies."""


def compute_smoothed_quantiles(values: FloatArray, quantiles: Sequence[float]) -> FloatArray:
    """Return the mean of the `MIN_AGGREGATE_ROWS` values nearest in rank to each quantile.

    Knots and shifts are stored with a model, so they must not disclose one row's value.
    """
    size = min(MIN_AGGREGATE_ROWS, len(values))
    starts = np.round(np.multiply(quantiles, len(values) - 1)).astype(np.int64) - size // 2
    windows = np.sort(values)[starts.clip(0, len(values) - size)[:, None] + np.arange(size)]
    return np.asarray(windows[:, 0] + (windows - windows[:, :1]).mean(axis=1))  # Ties stay exact.


def estimate_range(values: FloatArray) -> FloatArray:
    """Estimate the minimum and the maximum from the means of the two outer blocks at each end.

    The result is unbiased for exponential tails, and discloses no row's value.
    """
    ordered, size = np.sort(values), max(min(MIN_AGGREGATE_ROWS, len(values) // 2), 1)
    tails = np.array([ordered[: 2 * size], ordered[::-1][: 2 * size]])
    return np.asarray(2 * tails[:, :size].mean(axis=1) - tails[:, -size:].mean(axis=1))


def select_knots(values: FloatArray, quantiles: Sequence[float] = KNOT_QUANTILES) -> FloatArray:
    """Return increasing knots for `values`, none of which may be missing."""
    distinct, counts = np.unique(values, return_counts=True)
    common = distinct[counts >= MIN_AGGREGATE_ROWS]
    if len(distinct) <= MAX_KNOT_VALUES and (len(distinct) < 3 or len(common) >= 3):
        return common
    knots = np.unique(compute_smoothed_quantiles(values, quantiles))
    if len(knots) < len(quantiles):  # Quantiles coincide if one value fills much of the column.
        knots = np.unique(compute_smoothed_quantiles(distinct, quantiles))
    return knots


def build_nonlinear_basis(values: FloatArray, knots: FloatArray | None = None) -> FloatArray:
    """Return the columns that, with a constant and `values`, span a natural cubic spline.

    There are two fewer than `knots`, which are by default those of `select_knots`. Missing values
    stay missing.
    """
    if knots is None:
        knots = select_knots(values[~np.isnan(values)])
    if len(knots) < 3:
        return np.empty((0, *values.shape))
    return np.moveaxis(build_cardinal_spline(knots)(values), -1, 0)[:-1]


def build_interactions(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return the product of each column of `first` with each of `second`, which varies fastest."""
    return (first[:, None] * second[None]).reshape(-1, *first.shape[1:])
