"""The "count" kind: negative binomial regression with a log link, and Poisson as its limit."""

import math
from dataclasses import replace
from typing import Any, Self

import numpy as np
lazy from scipy.optimize import brentq
lazy from scipy.special import betaln, digamma
lazy from scipy.stats import nbinom
lazy from statsmodels.genmod.families import NegativeBinomial, Poisson

from gbnx.families.family import Family
from gbnx.regressions.likelihoods import PSEUDO_COUNT, GLMLikelihood
from gbnx.regressions.problem import RegressionProblem
from gbnx.support.errors import warn_not_converged
from gbnx.support.numerics import MAX_ITERATIONS
from gbnx.support.types import FloatArray

_MAX_LOG_MEAN = 30.0  # Larger counts are not exact as floats, and cannot be sampled.
_POISSON_EXCESS = 1e-8  # The excess of variance / mean over 1 that stands for the Poisson limit.
_EXCESS_BOUNDS = 1e-3, 1e12  # The range that is searched, at the mean count. Less is Poisson.


class CountFamily(Family):
    """A count with the variance ``mean + dispersion * mean**2``. A dispersion of 0 is Poisson.

    The coefficients are log rate ratios. They and the dispersion are estimated in turn by maximum
    likelihood (Venables and Ripley, 2002, section 7.4).
    """

    kind = "count"
    has_dispersion = True

    def get_distribution(self, linear_predictor: FloatArray) -> Any:
        """Return scipy's negative binomial."""
        size, excess = self._compute_shape(linear_predictor)
        return nbinom(size, 1 / (1 + excess))

    def _compute_shape(self, linear_predictor: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the size parameter, and the excess of variance / mean over 1."""
        mean = np.exp(np.clip(linear_predictor, -_MAX_LOG_MEAN, _MAX_LOG_MEAN))
        excess = np.maximum(self.dispersion[0] * mean, _POISSON_EXCESS)
        return mean / excess, excess

    def log_density(self, values: FloatArray, parent_values: FloatArray) -> FloatArray:
        """Return the log probability, in a form that stays accurate near the Poisson limit."""
        size, excess = self._compute_shape(
            self.compute_linear_predictor(parent_values)[0] + self.intercepts[0]
        )
        counts = np.where(is_count := self.support.contains(values), values, 0.0)
        log_binomial = -betaln(size, counts + 1) - np.log(size + counts)
        log_mass = log_binomial + counts * np.log(excess) - (size + counts) * np.log1p(excess)
        return np.where(is_count, log_mass, -np.inf)

    def get_glm_family(self) -> Any:
        """Return statsmodels' family at the present dispersion."""
        return NegativeBinomial(alpha=self.dispersion[0]) if self.dispersion[0] else Poisson()

    def get_likelihood(self) -> GLMLikelihood:
        """Return the likelihood, whose variance function already holds the dispersion."""
        return GLMLikelihood(self.get_glm_family())

    def estimate_dispersion(self, problem: RegressionProblem) -> Self:
        """Return the model with the maximum likelihood dispersion at its present coefficients."""
        log_mean = self.intercepts[0] + problem.columns @ self.coefficients[:, 0]
        counts, mean = problem.response, np.exp(log_mean.clip(max=_MAX_LOG_MEAN))

        def compute_score(log_size: float) -> float:
            size = math.exp(log_size)
            scores = digamma(counts + size) - digamma(size) - np.log1p(mean / size)
            return float(problem.weights @ (scores + (mean - counts) / (mean + size)))

        largest, smallest = np.log(np.average(mean, weights=problem.weights) / _EXCESS_BOUNDS)
        if compute_score(largest) >= 0 or compute_score(smallest) <= 0:
            return self.with_auxiliary(np.zeros(1))
        return self.with_auxiliary(np.exp([-brentq(compute_score, smallest, largest)]))

    def _encode_response(self, values: FloatArray) -> FloatArray:
        """Spread `PSEUDO_COUNT` over a resample of only zeros, whose log mean would be -inf."""
        if values.max() > math.exp(_MAX_LOG_MEAN):
            raise ValueError(
                f"{self.node!r} has the count {values.max():g}, and the limit is "
                f"{math.exp(_MAX_LOG_MEAN):.0e}. Use the kind 'log' for such values."
            )
        return values if values.any() else values + PSEUDO_COUNT / len(values)

    def _estimate(self, problem: RegressionProblem, lenient: bool) -> Self:
        """Alternate between the coefficients and the dispersion, and then make the final fit."""
        model = self
        for _ in range(MAX_ITERATIONS):
            previous = model.dispersion[0]
            trial = replace(problem, likelihood=model.get_likelihood(), is_trial=True)
            model = Family._estimate(model, trial, lenient)
            if math.isclose(model.dispersion[0], previous, rel_tol=1e-4):
                break
        else:
            warn_not_converged(f"The dispersion of {self.node!r}", MAX_ITERATIONS)
        if problem.is_trial:
            return model
        final = replace(problem, likelihood=model.get_likelihood())
        return Family._estimate(model, final, lenient)
