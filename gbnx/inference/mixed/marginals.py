"""The distribution of one node within each particle, and the quantiles of their mixture.

Arrays broadcast to (rows, configurations, points), which is the shape of `weights`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri
lazy from scipy.optimize.elementwise import find_root

from gbnx.families.family import Family
from gbnx.features.transforms import Transform
from gbnx.support.numerics import ROUNDING_TOLERANCE, TOLERANCE
from gbnx.support.types import FloatArray, IntArray

type Marginal = LevelMarginal | NormalMarginal | FamilyMarginal


class LevelMarginal(NamedTuple):
    """The `probabilities`, (levels, ...), of the `values` that represent the levels."""

    values: FloatArray
    probabilities: FloatArray

    def compute_moments(self) -> tuple[FloatArray, FloatArray]:
        """Return the mean and the variance in each particle."""
        values = self.values[:, None, None, None]
        mean = (values * self.probabilities).sum(axis=0)
        return mean, ((values - mean) ** 2 * self.probabilities).sum(axis=0)

    def solve_quantile(self, weights: FloatArray, probability: float) -> FloatArray:
        """Return the first level at which each row's CDF reaches `probability`."""
        masses = np.where(weights > 0, self.probabilities * weights, 0).sum(axis=(2, 3)).T
        return _select_quantile(np.broadcast_to(self.values, masses.shape), masses, probability)


class NormalMarginal(NamedTuple):
    """A normal distribution on `transform`. A `std` of 0 makes it a point mass."""

    mean: FloatArray
    std: FloatArray
    transform: Transform

    def compute_moments(self) -> tuple[FloatArray, FloatArray]:
        """Return the mean and the variance in each particle, in the user's units."""
        mean, std, transform = self
        if not std.any():
            return transform.inverse(mean), std
        return transform.compute_mean(mean, std), transform.compute_variance(mean, std)

    def solve_quantile(self, weights: FloatArray, probability: float) -> FloatArray:
        """Return the quantile of each row's mixture, in the user's units."""
        mean, std, weights = _flatten_particles(self.mean, self.std, weights)
        if not std.any():
            return self.transform.inverse(_select_quantile(mean, weights, probability))

        def compute_cdfs(values: FloatArray, rows: IntArray) -> FloatArray:
            return ndtr((values - mean[rows]) / std[rows])

        quantiles = mean + std * ndtri(probability)
        return self.transform.inverse(_invert_cdf(compute_cdfs, quantiles, weights, probability))


class FamilyMarginal(NamedTuple):
    """The conditional distribution of `model` at the `parent_values` of each particle."""

    model: Family
    parent_values: FloatArray

    def compute_moments(self) -> tuple[FloatArray, FloatArray]:
        """Return the mean and the variance in each particle."""
        return self.model.mean(self.parent_values), self.model.variance(self.parent_values)

    def solve_quantile(self, weights: FloatArray, probability: float) -> FloatArray:
        """Return the smallest value at which each row's CDF reaches `probability`."""
        stacked = _flatten_particles(*self.parent_values, weights)
        parent_values, weights = stacked[:-1], stacked[-1]

        def compute_cdfs(values: FloatArray, rows: IntArray) -> FloatArray:
            return self.model.cdf(values, parent_values[:, rows])

        quantiles = self.model.quantile(probability, parent_values)
        return _invert_cdf(
            compute_cdfs, quantiles, weights, probability, is_integer=self.model.support.is_integer
        )


def _flatten_particles(*arrays: FloatArray) -> FloatArray:
    """Stack `arrays`, each broadcast to (rows, particles)."""
    stacked = np.array(np.broadcast_arrays(*arrays))
    return stacked.reshape(*stacked.shape[:2], -1)


def _select_quantile(values: FloatArray, masses: FloatArray, probability: float) -> FloatArray:
    """Return the quantile of each row of `values`, which have the probabilities `masses`."""
    order, rows = values.argsort(axis=1), np.arange(len(values))
    cumulative = np.take_along_axis(masses, order, axis=1).cumsum(axis=1)[:, :-1]
    ranks = (cumulative < probability * (1 - ROUNDING_TOLERANCE)).sum(axis=1)
    return values[rows, order[rows, ranks]]


def _invert_cdf(
    compute_cdfs: Callable[[FloatArray, IntArray], FloatArray],
    component_quantiles: FloatArray,
    weights: FloatArray,
    probability: float,
    *,
    is_integer: bool = False,
) -> FloatArray:
    """Return the quantile of each row's mixture, which lies among those of its components.

    `compute_cdfs` takes a column of values and their rows, and returns each component's CDF.
    """
    quantiles = np.where(weights > 0, component_quantiles, np.nan)
    low, high = np.fmin.reduce(quantiles, axis=1), np.fmax.reduce(quantiles, axis=1)
    if not len(rows := np.flatnonzero(low < high)):
        return high

    def compute_excess(values: FloatArray, rows: IntArray) -> FloatArray:
        """Compare on the probit scale, where the function is nearly linear."""
        # A CDF is NaN exactly at a point mass, or in a particle without weight.
        cdf = np.vecdot(weights[rows], np.fmin(compute_cdfs(values[:, None], rows), 1))
        probit = ndtri(cdf.clip(np.finfo(float).tiny, 1 - np.finfo(float).epsneg))
        return np.asarray(probit - ndtri(probability * (1 - ROUNDING_TOLERANCE)))

    # A CDF jumps at an integer, so a bracket narrower than 1/2 identifies it.
    tolerances = {"xatol": 0.25} if is_integer else {"fatol": TOLERANCE}
    root = find_root(compute_excess, (low[rows], high[rows]), args=(rows,), tolerances=tolerances)
    # Without a sign change, the quantile is an end of the bracket.
    high[rows] = np.select([root.success, root.f_bracket[0] > 0], [root.x, low[rows]], high[rows])
    return high.round() if is_integer else high
