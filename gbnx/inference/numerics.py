"""Constants and small array routines that all the inference algorithms share."""

import math

import numpy as np

from gbnx.support.types import FloatArray

LOG_SQRT_TWO_PI = math.log(2 * math.pi) / 2

STANDARD_ERRORS = 3
"""The number of standard errors that a reported numerical error spans."""

BATCH_CELLS = 400_000
"""The number of floats in a batch whose overhead in Python matters more than the CPU cache."""


def sum_squares(matrices: FloatArray) -> FloatArray:
    """Return the squared norm of each column of a stack of matrices."""
    return np.einsum("...ij,...ij->...j", matrices, matrices)


def average_rows(values: FloatArray) -> FloatArray:
    """Return the column means. That of a constant column is exactly the constant."""
    return values[0] + (values - values[0]).mean(axis=0)


def log_mean_exp(log_values: FloatArray) -> float:
    """Return ``log(mean(exp(log_values)))`` without underflow."""
    return float(np.logaddexp.reduce(log_values) - math.log(len(log_values)))


def normalize_log_weights(
    log_weights: FloatArray, axis: int | tuple[int, ...]
) -> tuple[FloatArray, FloatArray]:
    """Return the softmax along `axis`, which is 0 where all weights are, and the log of the sum."""
    maximum = log_weights.max(axis, keepdims=True)
    weights = np.exp(log_weights - np.where(maximum > -np.inf, maximum, 0))
    total = np.maximum(weights.sum(axis, keepdims=True), 1)
    weights /= total
    return weights, (maximum + np.log(total)).squeeze(axis)
