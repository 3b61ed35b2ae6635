"""Integration points in randomized replicates, and the error that their variance estimates.

The replicates are interleaved: point ``i`` belongs to replicate ``i % replicates``.
"""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
lazy from scipy.stats import qmc

from gbnx.inference.numerics import STANDARD_ERRORS
from gbnx.support.types import FloatArray

SOBOL_BITS = 30
"""The number of binary digits in a coordinate of a Sobol point."""


def generate_sobol_points(
    dimensions: int, set_count: int, replicates: int, count: int, batch: slice = slice(None)
) -> FloatArray:
    """Return a `batch` of the `count` Sobol points of each replicate: (dimensions, sets, points).

    `count` is a power of two. Each set and replicate has a digital shift of its own, which is the
    same on every call.
    """
    shape = dimensions, set_count, 1, replicates
    shifts = np.random.default_rng(0).integers(2**SOBOL_BITS, size=shape, dtype=np.uint32)
    digits = _generate_sobol_digits(dimensions, count)[:, None, batch, None] ^ shifts
    return (digits.reshape(dimensions, set_count, -1) + 0.5) / 2**SOBOL_BITS


@lru_cache(maxsize=16)
def _generate_sobol_digits(dimensions: int, count: int) -> NDArray[np.uint32]:
    points = qmc.Sobol(dimensions, bits=SOBOL_BITS, rng=0).random(count)
    return np.ascontiguousarray(points.T * 2**SOBOL_BITS, np.uint32)


def sum_by_replicate(values: FloatArray, replicates: int) -> FloatArray:
    """Sum the last axis, which runs over points, within each replicate."""
    return np.einsum("...pr->...r", values.reshape(*values.shape[:-1], -1, replicates))


def estimate_error(partial_sums: FloatArray) -> FloatArray:
    """Return the numerical error of a total, from its replicates' parts along the last axis."""
    if partial_sums.shape[-1] == 1:  # An exact sum needs no replicates.
        return np.zeros(partial_sums.shape[:-1])
    return STANDARD_ERRORS * np.sqrt(partial_sums.shape[-1] * partial_sums.var(axis=-1, ddof=1))


def estimate_moment_errors(
    weights: FloatArray, deviations: FloatArray, squares: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the errors of a weighted mean and standard deviation, in standard deviations.

    The arguments are each replicate's sum of the normalized weights, of the weighted deviations
    from the mean, and of their squares. The errors follow by the delta method.
    """
    variance = squares.sum(axis=-1, keepdims=True)
    unit = np.where(variance > 0, variance, np.inf)
    std_terms = (squares - variance * weights) / (2 * unit)
    return estimate_error(deviations / np.sqrt(unit)), estimate_error(std_terms)
