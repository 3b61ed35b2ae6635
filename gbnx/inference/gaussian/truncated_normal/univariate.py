"""The standard normal truncated to an interval, accurate however narrow or far out that is."""

from functools import cached_property

import numpy as np
lazy from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from gbnx.inference.numerics import LOG_SQRT_TWO_PI
from gbnx.support.numerics import split_blocks
from gbnx.support.types import BoolArray, FloatArray

LOG_SCALE_THRESHOLD = -30.0
"""Below this score, probabilities are handled as logarithms."""

LOG_DENSITY_CUTOFF = 40.0
"""A density is cut off where its logarithm has fallen by this much."""

_ABSCISSAE, _WEIGHTS = np.polynomial.legendre.leggauss(32)
_FRACTIONS = (_ABSCISSAE + 1) / 2
_MOMENT_WEIGHTS = _FRACTIONS ** np.arange(3)[:, None] * _WEIGHTS / 2


class UnivariateTruncatedNormal:
    """A standard normal on each of an array of intervals. One with ends out of order is empty.

    Each is mirrored, if need be, to lie mostly below zero, where the distribution function keeps
    its relative accuracy. Where the closed forms cancel or underflow, quadrature replaces them.
    `scipy.stats.truncnorm` loses the variance of such intervals, and loops over them in Python.
    """

    def __init__(self, low: FloatArray, high: FloatArray):
        high = np.maximum(low, high)
        self._is_mirrored = low > -high
        self._low, self._high = np.minimum(low, -high), np.minimum(high, -low)
        self._lower_cdf = ndtr(self._low)
        self._mass = ndtr(self._high) - self._lower_cdf

    @cached_property
    @np.errstate(all="ignore")
    def log_mass(self) -> FloatArray:
        """The logarithm of each interval's probability."""
        log_mass = np.log(self._mass)
        is_unstable = (self._high < LOG_SCALE_THRESHOLD) | (self._mass < 1e-3 * self._lower_cdf)
        if (is_unstable := is_unstable & (self._low < self._high)).any():
            log_mass[is_unstable] = self._integrate(is_unstable)[0]
        return log_mass

    @np.errstate(all="ignore")
    def compute_moments(self) -> tuple[FloatArray, FloatArray]:
        """Return the mean and the variance within each interval."""
        ends = np.array([self._low, self._high]).clip(-LOG_DENSITY_CUTOFF, LOG_DENSITY_CUTOFF)
        densities = np.exp(-(ends**2) / 2 - LOG_SQRT_TWO_PI) / self._mass
        mean = densities[0] - densities[1]
        variance = 1 + ends[0] * densities[0] - ends[1] * densities[1] - mean**2
        if (is_unstable := (self._high < -6) | (self._high - self._low < 0.2)).any():
            _, mean[is_unstable], variance[is_unstable] = self._integrate(is_unstable)
        return np.where(self._is_mirrored, -mean, mean), variance

    def compute_quantiles(self, probabilities: FloatArray) -> FloatArray:
        """Return the quantiles at `probabilities`, to whose shape the intervals broadcast."""
        probabilities = np.where(self._is_mirrored, 1 - probabilities, probabilities)
        if (self._high < LOG_SCALE_THRESHOLD).any():
            lower = log_ndtr(self._low) + np.log1p(-probabilities)
            points = ndtri_exp(np.logaddexp(lower, log_ndtr(self._high) + np.log(probabilities)))
        else:
            points = ndtri(self._lower_cdf + probabilities * self._mass)
        return np.clip(points, self._low, self._high) * np.where(self._is_mirrored, -1.0, 1.0)

    def _integrate(self, is_selected: BoolArray) -> FloatArray:
        """Return the log mass, mean and variance of some intervals, by the Gauss-Legendre rule."""
        low, high = self._low[is_selected], self._high[is_selected]
        max_width = (
            2 * LOG_DENSITY_CUTOFF / (np.hypot(high, np.sqrt(2 * LOG_DENSITY_CUTOFF)) - high)
        )
        # The moments are those of the distance from the upper end, as a fraction of the width.
        width, moments = np.minimum(high - low, max_width), np.empty((3, len(high)))
        for batch in split_blocks(len(high), len(_FRACTIONS)):
            distance = _FRACTIONS[:, None] * width[batch]
            moments[:, batch] = _MOMENT_WEIGHTS @ np.exp(distance * (high[batch] - distance / 2))
        log_mass = np.log(moments[0] * width) - high**2 / 2 - LOG_SQRT_TWO_PI
        first, second = moments[1:] / moments[0]
        return np.array([log_mass, high - width * first, width**2 * (second - first**2)])
