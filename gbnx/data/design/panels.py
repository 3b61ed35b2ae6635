"""Correction of Nickell's bias in panels of short series.

A group's mean includes the future of each of its rows, so within-group slopes on lags are biased by
about one over the length of a series, however many groups there are. The bias is a function of the
true slopes, which are therefore found by fixed-point iteration.
"""

import numpy as np

from gbnx.support.linear_algebra import invert_gram
from gbnx.support.numerics import MAX_ITERATIONS, TOLERANCE
from gbnx.support.types import BoolArray, FloatArray, IntArray

CRITICAL_Z = 3.0
"""A slope under this many standard errors propagates no shock, unless it is on the own lag."""

MAX_HORIZON = 60
"""The number of steps of the impulse response."""

MAX_DESIGN_EFFECT = 2.5
"""The cap on the design effect, which grows without bound as the slopes cease to be identified."""


def correct_nickell_bias(
    matrix: FloatArray, lengths: IntArray, is_lag: BoolArray, successors: IntArray
) -> tuple[FloatArray, float]:
    """Return the corrected covariance of a within-group correlation `matrix`, and a design effect.

    `lengths` is the number of rows of each group. `successors` is, for each lag, the index of the
    column that is one step later, or -1.
    """
    past, present = np.flatnonzero(is_lag), np.flatnonzero(~is_lag)
    lag_covariance = matrix[np.ix_(past, past)]
    lag_precision = invert_gram(lag_covariance)
    ols_slopes = matrix[np.ix_(present, past)] @ lag_precision
    ols_noise = matrix[np.ix_(present, present)] - ols_slopes @ lag_covariance @ ols_slopes.T
    # The weight of a shock, at each horizon, in the group means of the lags.
    sizes, counts = np.unique(lengths, return_counts=True)
    horizons = np.arange(min(sizes[-1] - 1, MAX_HORIZON))
    weights = (sizes - 1 - horizons[:, None]).clip(0) @ (counts / sizes) / np.sum(lengths - 1)
    # The next step's lags are this step's columns.
    entry, shift = (1.0 * (successors[past, None] == columns) for columns in (present, past))
    slope_variance = np.outer(ols_noise.diagonal(), lag_precision.diagonal()) / np.sum(lengths - 1)
    min_slopes = CRITICAL_Z * np.sqrt(slope_variance.clip(0)) * (1 - entry.T)

    def compute_bias(slopes: FloatArray, noise: FloatArray) -> FloatArray:
        """Return the amount by which least squares understates these true `slopes`."""
        transition = entry @ (slopes * (np.abs(slopes) >= min_slopes)) + shift
        transition /= max(np.abs(np.linalg.eigvals(transition)).max(), 1.0)
        mean_response = np.zeros_like(entry)
        for weight in weights[::-1]:  # Horner's rule.
            mean_response = transition @ mean_response + weight * entry
        return np.asarray(noise @ mean_response.T @ lag_precision)

    bias, noise, step_sizes = np.zeros_like(ols_slopes), ols_noise, [np.inf]
    for _ in range(MAX_ITERATIONS):
        step = compute_bias(ols_slopes + bias, noise) - bias
        step_sizes.append(np.sum(step @ lag_covariance * step))
        if not TOLERANCE < step_sizes[-1] < step_sizes[-2]:  # A unit root may have no fixed point.
            break
        bias = bias + step
        noise = ols_noise + bias @ lag_covariance @ bias.T

    loadings = np.eye(len(matrix))[:, past]
    loadings[present] = ols_slopes + bias
    corrected = loadings @ lag_covariance @ loadings.T
    corrected[np.ix_(present, present)] += noise
    # The iteration magnifies the slopes' errors as much as it magnifies its first step.
    gain = np.sqrt(np.sum(bias @ lag_covariance * bias) / max(step_sizes[1], TOLERANCE))
    return (corrected + corrected.T) / 2, float(np.clip(gain, 1, MAX_DESIGN_EFFECT))
