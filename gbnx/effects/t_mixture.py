"""The sampling distribution of an estimate, pooled over imputations and mixed over graphs."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri, stdtr, stdtrit
lazy from scipy.optimize import brentq

from gbnx.effects.mean_regression import LinearizedEstimate
from gbnx.effects.model_frame import ModelFrame
from gbnx.fitting.rubins_rules import pool_estimates
from gbnx.support.numerics import ROUNDING_TOLERANCE
from gbnx.support.types import FloatArray

QUADRATURE_PROBABILITIES = (np.arange(100) + 0.5) / 100
"""The midpoint rule on the unit interval, for integrating over the quantiles of a distribution."""


class TMixture:
    """A mixture of Student's t distributions, by default a point mass at zero.

    The arguments broadcast to one entry per component, and a `scale` of 0 gives a point mass.

    Attributes
    ----------
    estimate, std_error
        The mean, and the standard error within the components and between them.
    """

    def __init__(
        self,
        location: ArrayLike = 0.0,
        scale: ArrayLike = 0.0,
        df: ArrayLike = math.inf,
        weight: ArrayLike = 1.0,
    ) -> None:
        arrays = np.array(np.broadcast_arrays(np.atleast_1d(location), scale, df, weight), float)
        self.location, self.scale, self.df, self.weight = arrays
        self.weight /= self.weight.sum()
        self.estimate = float(self.weight @ self.location) + 0.0  # The sum turns -0 into 0.
        squares = self.scale**2 + (self.location - self.estimate) ** 2
        self.std_error = math.sqrt(self.weight @ squares)

    def transform_linearly(self, factor: float, shift: float = 0.0) -> TMixture:
        """Return the distribution of `factor` times the variable, plus `shift`."""
        return TMixture(
            factor * self.location + shift, abs(factor) * self.scale, self.df, self.weight
        )

    @property
    def between_variance_fraction(self) -> float:
        """The fraction of the variance that lies between the components."""
        variance = self.std_error**2
        return 1 - float(self.weight @ self.scale**2) / variance if variance else 0.0

    @property
    def p_value(self) -> float:
        """The two-sided p-value of zero."""
        tails = self._compute_survival(0.0), self.transform_linearly(-1)._compute_survival(0.0)
        return min(2 * min(tails), 1.0)

    def compute_interval(self, tail: float) -> tuple[float, float]:
        """Return the interval that excludes the probability `tail` on each side."""
        low = 0.0 - self.transform_linearly(-1)._compute_upper_limit(tail)
        return low, self._compute_upper_limit(tail)

    def draw_samples(self, count: int, rng: np.random.Generator) -> FloatArray:
        """Return `count` independent draws."""
        components = rng.choice(len(self.weight), count, p=self.weight)
        noise = rng.standard_t(np.minimum(self.df[components], 1e9))  # numpy gives NaN at inf.
        return self.location[components] + self.scale[components] * noise

    def _compute_survival(self, value: float) -> float:
        """Return the probability of at least `value`."""
        distance, is_continuous = self.location - value, self.scale > 0
        survival = stdtr(self.df, distance / np.where(is_continuous, self.scale, 1.0))
        return float(self.weight @ np.where(is_continuous, survival, distance >= 0))

    def _compute_upper_limit(self, tail: float) -> float:
        """Return the quantile at ``1 - tail``, which lies between those of the components."""
        quantiles = self.location + self.scale * stdtrit(self.df, 1 - tail)
        low, high = float(quantiles.min()), float(quantiles.max())
        tolerance = ROUNDING_TOLERANCE * (high - low)
        if not tolerance > 0 or self._compute_survival(high) >= tail:
            return high + 0.0
        if self._compute_survival(low) <= tail:
            return low + 0.0
        root = float(brentq(lambda x: self._compute_survival(x) - tail, low, high, xtol=tolerance))
        return 0.0 if abs(root) <= 2 * tolerance else root  # A point mass at zero stays exact.


def mix_distributions(mixtures: Sequence[TMixture], counts: Iterable[int]) -> TMixture:
    """Combine `mixtures` in proportion to their `counts`."""
    components = [
        [mixture.location, mixture.scale, mixture.df, mixture.weight * count]
        for mixture, count in zip(mixtures, counts, strict=True)
    ]
    return TMixture(*np.hstack(components))


def pool_imputations(
    frames: Sequence[ModelFrame], estimates: Sequence[LinearizedEstimate]
) -> TMixture:
    """Pool the `estimates` from the imputed `frames` by Rubin's rules."""
    sandwiches = [f.compute_covariance(e.influence) for f, e in zip(frames, estimates, strict=True)]
    covariances, max_dfs = map(np.array, zip(*sandwiches, strict=True))
    (value,), ((variance,),), df = pool_estimates(
        np.array([[estimate.value] for estimate in estimates]),
        covariances.sum(axis=(1, 2))[:, None, None],
        float(np.minimum([estimate.df for estimate in estimates], max_dfs).mean()),
    )
    stage_variances = covariances.mean(axis=0).diagonal()
    product = np.mean([estimate.product_coefficient for estimate in estimates])
    if not product or not stage_variances.prod() > 0:
        return TMixture(value, math.sqrt(max(variance, 0.0)), df)
    # An indirect effect is a product, which is skewed. Given one factor, it is Student's t.
    fraction = stage_variances.min() / stage_variances.sum()
    factor = ndtri(QUADRATURE_PROBABILITIES)
    scale = np.abs(math.sqrt(variance * (1 - fraction)) + product * factor)
    return TMixture(value + math.sqrt(variance * fraction) * factor, scale, df)
