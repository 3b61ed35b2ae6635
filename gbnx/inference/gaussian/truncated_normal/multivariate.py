"""The multivariate normal truncated to a box: its probability, moments and independent samples.

The variables are rewritten as independent standard normal *scores*. Sampling these in turn, each
within the interval that the earlier ones allow, always gives a point in the box. Its importance
weight is the product of the probabilities of those intervals.
"""

import warnings
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gbnx.inference.gaussian.truncated_normal.minimax_tilting import find_minimax_tilt
from gbnx.inference.gaussian.truncated_normal.separation_of_variables import SeparatedBox
from gbnx.inference.gaussian.truncated_normal.univariate import UnivariateTruncatedNormal
from gbnx.inference.numerics import sum_squares
from gbnx.inference.rejection import sample_by_rejection
from gbnx.inference.replicates import (
    estimate_error,
    estimate_moment_errors,
    generate_sobol_points,
    sum_by_replicate,
)
from gbnx.support.errors import GbnxWarning
from gbnx.support.numerics import split_blocks
from gbnx.support.progress import progress_bar
from gbnx.support.types import BoolArray, FloatArray

MAX_EVALUATIONS = 45_000_000
"""The number of scores that one pass may compute for the probability. The moments get a tenth."""

BIVARIATE_TOLERANCE, MULTIVARIATE_TOLERANCE = 1e-9, 3e-4
"""The target relative errors of a probability, by the tanh-sinh rule and by Sobol points."""

REPLICATES = 8
"""The number of independently shifted point sets."""

TANH_SINH_LIMIT = np.arcsinh(-np.log(4 * np.finfo(float).eps) / np.pi)
"""The abscissa at which the tanh-sinh rule is within rounding of the ends of the unit interval."""


class BoxIntegral(NamedTuple):
    """The log probability of a box and the moments of its scores, per draw of the parameters."""

    log_mass: FloatArray
    mean: FloatArray
    covariance: FloatArray
    error: float = 0.0


class TruncatedNormal:
    """Standard normal noise given ``low <= noise @ loadings <= high``, per draw of the parameters.

    Attributes
    ----------
    basis
        The direction of the noise that each score measures: (parameter draws, noises, scores).
    is_feasible
        For each draw, False if a constant is out of its bounds or an interval has no probability.
    """

    def __init__(self, loadings: FloatArray, low: FloatArray, high: FloatArray):
        std = np.sqrt(sum_squares(loadings))
        is_random = (std > 0).all(axis=0)
        self.is_feasible = ((low <= 0) & (high >= 0))[:, ~is_random].all(axis=1)
        std, low, high = std[:, is_random], low[:, is_random], high[:, is_random]
        box = SeparatedBox(loadings[:, :, is_random] / std[:, None], low / std, high / std)
        self._box, self.basis = box, box.basis
        self._tilt, self._mode = np.zeros((2, len(low), len(box.stages)))
        if box.stages:
            ends = np.array([box.low, box.high]) / np.sqrt(sum_squares(box.factor.mT))
            self.is_feasible &= (UnivariateTruncatedNormal(*ends).log_mass > -np.inf).all(axis=1)
            # An infeasible draw is integrated without bounds, and then gets no weight.
            box.low[~self.is_feasible], box.high[~self.is_feasible] = -np.inf, np.inf
        if len(box.stages) > 1:
            self._tilt, self._mode, self._log_max_weight = find_minimax_tilt(
                box.factor[:, box.leading], box.low[:, box.leading], box.high[:, box.leading]
            )

    def _get_first_intervals(self) -> UnivariateTruncatedNormal:
        return self._box.get_intervals(self._mode[:, :0], self._tilt[:, :1])

    def integrate(self, *, with_moments: bool) -> BoxIntegral:
        """Return the probability and, if asked, the moments, adding points until they converge."""
        draw_count, dimension = self._tilt.shape
        log_feasible = np.where(self.is_feasible, 0, -np.inf)
        if dimension == 0 or not self.is_feasible.any():
            return BoxIntegral(log_feasible, self._mode, np.zeros((draw_count, 0, 0)))
        if dimension == 1:
            interval = self._get_first_intervals()
            mean, variance = interval.compute_moments()
            return BoxIntegral(log_feasible + interval.log_mass[:, 0], mean, variance[:, :, None])

        if draw_count > 1:  # Errors average out over draws, whose number limits the accuracy.
            count, tolerance, max_evaluations = 8, 0.3 / np.sqrt(draw_count), MAX_EVALUATIONS
        elif dimension == 2:
            count, tolerance, max_evaluations = 64, BIVARIATE_TOLERANCE, MAX_EVALUATIONS // 50
        else:
            count, tolerance, max_evaluations = 512, MULTIVARIATE_TOLERANCE, MAX_EVALUATIONS
        # The moments may have 3 times the error of the mass, and get a tenth of the work.
        with progress_bar("Integrating", progress=dimension > 2 or draw_count > 1):
            while True:
                integral, mass_error = self._estimate_integral(count, with_moments)
                count *= 4
                work = REPLICATES * count * draw_count * dimension / max_evaluations
                has_moments = integral.error <= 3 * tolerance or work > 0.1
                if work > 1 or (has_moments and mass_error <= tolerance):
                    break
        # An infinite error means that no point had any weight: the intervals exclude each other.
        max_error = 3 * max(tolerance, MULTIVARIATE_TOLERANCE)
        if max_error < max(mass_error, integral.error / 10) < np.inf:
            message = f"The integral over these intervals is accurate only to {integral.error:.2%}."
            warnings.warn(message, GbnxWarning, stacklevel=2)
        return integral._replace(log_mass=integral.log_mass + log_feasible)

    def sample(self, rng: np.random.Generator, count: int, node_names: str) -> FloatArray:
        """Return independent scores: (parameter draws, scores, `count`)."""
        draw_count, dimension = self._tilt.shape

        def draw_uniforms(rows: int, columns: int) -> FloatArray:
            return rng.random((rows, draw_count, columns)).clip(np.finfo(float).epsneg)

        def propose(columns: int) -> tuple[FloatArray, BoolArray]:
            probabilities = draw_uniforms(dimension + 1, columns)
            scores, log_weights, last_intervals = self._sample_sequentially(probabilities[:-2])
            scores[:, -1] = last_intervals.compute_quantiles(probabilities[-2])
            return scores.swapaxes(0, 1), np.log(probabilities[-1]) < log_weights

        if dimension == 0:
            return np.zeros((draw_count, 0, count))
        if dimension == 1:
            return self._get_first_intervals().compute_quantiles(draw_uniforms(1, count)[0])[
                :, None
            ]
        message = f"The intervals of {node_names} reject almost every proposal. Widen or drop one."
        scores, _ = sample_by_rejection(propose, (dimension, draw_count, count), dimension, message)
        return scores.swapaxes(0, 1)

    def _sample_sequentially(
        self, probabilities: FloatArray
    ) -> tuple[FloatArray, FloatArray, UnivariateTruncatedNormal]:
        """Return the scores at `probabilities`, the log weights, and the last score's intervals.

        The last score is left unset. The weights are relative to the largest possible weight.
        """
        scores = np.empty((*self._tilt.shape, probabilities.shape[2]))
        log_weights = -self._log_max_weight[:, None]
        for k, probability in enumerate(probabilities):
            tilt = self._tilt[:, k, None]
            intervals = self._box.get_intervals(scores[:, :k], tilt)
            scores[:, k] = tilt + intervals.compute_quantiles(probability)
            log_weights = log_weights + intervals.log_mass + tilt * (tilt / 2 - scores[:, k])
        last_intervals = self._box.get_intervals(scores[:, :-1], self._tilt[:, -1:])
        return scores, log_weights + last_intervals.log_mass, last_intervals

    def _estimate_integral(self, count: int, with_moments: bool) -> tuple[BoxIntegral, float]:
        """Return the integral over `count` points per replicate, and the error of its mass."""
        draw_count, dimension = self._tilt.shape
        # Weighted sums by replicate, of the scores' distances from the point of largest weight.
        mass = np.zeros((draw_count, 1, REPLICATES))
        first, second = np.zeros((2, draw_count, dimension, REPLICATES))
        products = np.zeros((draw_count, dimension, dimension))
        for probabilities, rule_weights in _generate_points(dimension - 1, draw_count, count):
            scores, log_weights, last_intervals = self._sample_sequentially(probabilities)
            weights = (rule_weights * np.exp(log_weights))[:, None]
            mass += sum_by_replicate(weights, REPLICATES)
            if with_moments:  # The last score is integrated in closed form.
                scores[:, -1], last_variance = last_intervals.compute_moments()
                scores -= self._mode[:, :, None]
                weighted = weights * scores
                first += sum_by_replicate(weighted, REPLICATES)
                products += weighted @ scores.mT
                weighted *= scores
                weighted[:, -1] += weights[:, 0] * last_variance
                second += sum_by_replicate(weighted, REPLICATES)
        products[:, -1, -1] = second[:, -1].sum(axis=1)

        total = mass.sum(axis=2, keepdims=True)
        with np.errstate(divide="ignore"):
            log_mass = self._log_max_weight + np.log(total.ravel() / REPLICATES / count)
        mass, first, second, products = (
            sums / np.where(total > 0, total, 1) for sums in (mass, first, second, products)
        )
        shift = first.sum(axis=2, keepdims=True)
        squares = second - 2 * shift * first + shift**2 * mass
        mass_error, *moment_errors = (
            np.linalg.norm(errors.max(axis=1)) / draw_count if total.any() else np.inf
            for errors in (
                estimate_error(mass),
                *estimate_moment_errors(mass, first - shift * mass, squares),
            )
        )
        mean, covariance = self._mode + shift[:, :, 0], products - shift * shift.mT
        error = float(np.max([mass_error, *moment_errors]))
        return BoxIntegral(log_mass, mean, covariance, error), float(mass_error)


def _generate_points(
    dimensions: int, draw_count: int, count: int
) -> Iterator[tuple[FloatArray, FloatArray | float]]:
    """Yield batches of points, (dimensions, draws, points), and their weights, which average one.

    A line gets the tanh-sinh rule, whose error falls exponentially, and a cube gets Sobol points.
    Each replicate has `count` of them.
    """
    for batch in split_blocks(count, 8 * REPLICATES * draw_count):  # A stage holds about 8 arrays.
        if dimensions > 1:
            yield generate_sobol_points(dimensions, draw_count, REPLICATES, count, batch), 1.0
            continue
        indices = np.arange(REPLICATES * batch.start, REPLICATES * batch.stop)
        grid = (indices + np.random.default_rng(0).random((draw_count, 1))) / (REPLICATES * count)
        abscissae = TANH_SINH_LIMIT * (2 * grid - 1)
        logits = np.pi * np.sinh(abscissae)
        weights = TANH_SINH_LIMIT * np.pi * np.cosh(abscissae) / (1 + np.cosh(logits))
        yield 1 / (1 + np.exp(-logits[None])), weights
