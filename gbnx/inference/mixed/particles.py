"""One pass through an `EliminationPlan`, for many particles at once.

A particle gives a value to each enumerated, sampled and instantiated node. Given those, the normal
nodes are jointly normal on their transforms, and a square-root Kalman filter conditions them on the
evidence. Arrays broadcast to (rows, configurations, points), with length 1 along unused axes.
"""

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri_exp

from gbnx.data.levels import get_valid_level_codes
from gbnx.features.transforms import IDENTITY, Transform
from gbnx.inference.evidence import Region
from gbnx.inference.gaussian.truncated_normal.univariate import UnivariateTruncatedNormal
from gbnx.inference.mixed.elimination import EliminationPlan
from gbnx.inference.mixed.factors import (
    ONE,
    Factor,
    LevelFactor,
    NodeValues,
    NormalFactor,
    ProbabilitySplit,
)
from gbnx.inference.mixed.marginals import FamilyMarginal, LevelMarginal, Marginal, NormalMarginal
from gbnx.inference.numerics import LOG_SQRT_TWO_PI, normalize_log_weights
from gbnx.support.numerics import ROUNDING_TOLERANCE, TOLERANCE
from gbnx.support.types import FloatArray, IntArray


class Particles:
    """The weights of the particles, and the distribution of each target within them.

    Parameters
    ----------
    values
        Of the observed and the enumerated nodes.
    noise
        A standard normal score for each instantiated and sampled node: (dimensions, ...).
    log_rule_weights
        The weights that an integration rule gives to the `noise`.
    tilts
        For each sampled node, what the proposal adds to the log probabilities of its levels.

    Attributes
    ----------
    log_weights
        Those of the rule, plus the log density of the evidence and the enumerated levels.
    level_probabilities
        For each node with levels that is sampled, or needs no value.
    """

    @np.errstate(all="ignore")  # Values overflow in the far tails. Such particles get no weight.
    def __init__(
        self,
        plan: EliminationPlan,
        values: NodeValues,
        noise: FloatArray,
        log_rule_weights: FloatArray | float = 0.0,
        tilts: NodeValues | None = None,
    ):
        self.plan, self.values, self.noise = plan, dict(values), noise
        self.level_probabilities: dict[int, FloatArray] = {}
        self._means: dict[int, FloatArray] = {}
        self._loadings: dict[int, FloatArray] = {}  # On the noise terms: (normal nodes, ...).
        log_weights = np.zeros(ONE.shape)
        for i, (action, v) in enumerate(plan.steps):
            match factor := plan.factors[v]:
                case NormalFactor() if action == "add":
                    log_factor = self._add_normal_node(v, factor)
                case NormalFactor():
                    log_factor = self._truncate(v, factor.model.transform)
                case LevelFactor():
                    log_factor = self._add_level_node(v, factor, (tilts or {}).get(v))
                case _:
                    log_factor = self._add_family_node(v, factor)
            if np.ndim(log_factor):  # A step without evidence returns the scalar 0.
                log_weights = log_weights + log_factor
            self._loadings = {u: row for u, row in self._loadings.items() if plan.last_use[u] > i}
        self.log_weights: FloatArray = np.fmax(log_weights, -np.inf) + log_rule_weights

    def _add_family_node(self, v: int, factor: Factor) -> FloatArray | float:
        """Return the log weight of the node's evidence, and sample it if the plan needs a value."""
        if v in self.values:
            return factor.model.log_density(self.values[v], factor.stack_parents(self.values))
        low, high, _ = self.plan.regions.get(v, Region())
        split: ProbabilitySplit = (0.0, 1.0, 0.0)
        if v in self.plan.regions:
            split = factor.split_probability(self.values, low, high)
        if v not in self.plan.instantiated:
            return np.log(split[1])
        value = factor.invert_cdf(self.values, self.noise[self.plan.instantiated[v]], split)
        self.values[v] = value.clip(low, high)
        return np.log(split[1] * np.isfinite(value))

    def _add_level_node(
        self, v: int, factor: LevelFactor, tilt: FloatArray | None
    ) -> FloatArray | float:
        """Return the log weight of the node's evidence, and sample it if it has a `tilt`."""
        log_probabilities = factor.compute_log_probabilities(self.values)
        if v in self.values:
            codes = get_valid_level_codes(self.values[v], factor.support.levels)
            return select_level(log_probabilities, codes)
        is_allowed = self.plan.regions.get(v, Region()).contains(factor.level_values)
        offsets = np.log(is_allowed * 1.0)[:, None, None, None] + (0 if tilt is None else tilt)
        self.level_probabilities[v], log_total = normalize_log_weights(
            log_probabilities + offsets, 0
        )
        if tilt is None:
            return log_total if v in self.plan.regions else 0.0
        codes = _sample_codes(self.level_probabilities[v], ndtr(self.noise[self.plan.sampled[v]]))
        self.values[v] = factor.level_values[codes]
        return log_total - select_level(tilt, codes)

    def _add_normal_node(self, v: int, factor: NormalFactor) -> FloatArray | float:
        """Add a normal variable or a constant, or condition on the node and return a log weight."""
        parents = [u for u in factor.parents if u in self._means and u in factor.linear_parents]
        mean, slopes, sigma = factor.linearize(self.values, parents)
        loadings = np.zeros((len(self.plan.normal), *ONE.shape))
        for u, slope in slopes.items():
            mean = mean + slope * self._means[u]
            if u in self._loadings:
                loadings = loadings + slope * self._loadings[u]
        if v in self.values:
            return self._observe_value(
                self.values[v], factor.model.transform, mean, loadings, sigma
            )
        self._means[v] = mean
        if v in self.plan.normal:
            is_own_noise = np.arange(len(loadings)) == self.plan.normal[v]
            self._loadings[v] = loadings + is_own_noise[:, None, None, None] * sigma
            return 0.0
        self.values[v] = factor.model.transform.inverse(mean)
        return np.log(self.plan.regions.get(v, Region()).contains(self.values[v]) * 1.0)

    def _observe_value(
        self,
        value: FloatArray,
        transform: Transform,
        mean: FloatArray,
        loadings: FloatArray,
        sigma: FloatArray,
    ) -> FloatArray:
        """Condition on the `value` of a normal node, and return its log density."""
        transformed, std = transform.forward(value), np.sqrt(_dot(loadings, loadings) + sigma**2)
        score = (transformed - mean) / std
        self._update_normal_nodes(loadings, sigma, std, score)
        log_normalizer = transform.compute_log_jacobian(value) - np.log(std) - LOG_SQRT_TWO_PI
        log_density = log_normalizer - 0.5 * score * score
        if (is_censored := value <= transform.lower_bound).any():  # It stands for the whole tail.
            log_density = np.where(is_censored, log_ndtr(score), log_density)
        if std.all():
            return log_density
        is_equal = np.abs(transformed - mean) <= TOLERANCE * (np.abs(transformed) + np.abs(mean))
        return np.where(std > 0, log_density, np.log(is_equal * 1.0))

    def _truncate(self, v: int, transform: Transform) -> FloatArray | float:
        """Return the log probability of a normal node's interval, and instantiate it if planned."""
        mean, loadings = self._means[v], self._loadings.pop(v)
        std, log_mass = np.sqrt(_dot(loadings, loadings)), np.zeros(())
        region = self.plan.regions.get(v, Region())
        if v in self.plan.regions:
            # An interval that holds a zero holds the tail below it.
            low, high = transform.forward(np.array([region.low, region.high]))
            low = low if region.low > transform.lower_bound else -np.inf
            ends = [np.where(std > 0, (end - mean) / std, 0) for end in (low, high)]
            log_indicator = np.log(Region(low, high).contains(mean) * 1.0)
            log_mass = np.where(std > 0, UnivariateTruncatedNormal(*ends).log_mass, log_indicator)
        if v in self.plan.instantiated:
            score = self.noise[self.plan.instantiated[v]]
            score = _map_into_interval(score, *ends) if v in self.plan.regions else score
            self._means[v] = mean + std * score
            self.values[v] = transform.inverse(self._means[v]).clip(region.low, region.high)
            self._update_normal_nodes(loadings, np.zeros(()), std, score)
        return log_mass

    def _update_normal_nodes(
        self, loadings: FloatArray, sigma: FloatArray, std: FloatArray, score: FloatArray
    ) -> None:
        """Condition on the standardized value, `score`, of a node with `loadings` and `sigma`.

        This is Potter's square-root update, which allows a `sigma` of 0.
        """
        if not (self._loadings and loadings.any()):
            return
        if not std.all():
            score, std = np.where(std > 0, score, 0), np.where(std > 0, std, 1)
        direction, correction = loadings / std, loadings / (std + sigma)
        for u, prior in self._loadings.items():
            if np.count_nonzero(gain := _dot(prior, direction)):
                self._means[u] = self._means[u] + gain * score
                self._loadings[u] = updated = prior - gain * correction
                if not sigma.all():  # A node that is now determined keeps only rounding error.
                    updated *= _dot(updated, updated) > ROUNDING_TOLERANCE**2 * _dot(prior, prior)

    def get_level_probabilities(self, v: int) -> FloatArray:
        """Return the probability of each level of a node within each particle: (levels, ...)."""
        if v in self.values:
            return (self.plan.factors[v].level_values[:, None, None, None] == self.values[v]) * 1.0
        return self.level_probabilities[v]

    def get_marginal(self, v: int) -> Marginal:
        """Return the distribution of a target within each particle."""
        match factor := self.plan.factors.get(v):
            case NormalFactor() if v in self._means:
                std = np.sqrt(self.compute_covariance(v, v))
                return NormalMarginal(self._means[v], std, factor.model.transform)
            case LevelFactor() if v not in self.values:
                return LevelMarginal(factor.level_values, self.level_probabilities[v])
            case Factor() if v not in self.values:
                return FamilyMarginal(factor.model, factor.stack_parents(self.values))
        return NormalMarginal(self.values[v], np.zeros(ONE.shape), IDENTITY)

    def compute_covariance(self, u: int, v: int) -> FloatArray:
        """Return the covariance of two targets within each particle, on their transforms."""
        if u in self._loadings and v in self._loadings:
            return _dot(self._loadings[u], self._loadings[v])
        return np.zeros(ONE.shape)

    def sample_targets(self, rng: np.random.Generator) -> FloatArray:
        """Return a value of each target from each point, of a single row and configuration."""
        shape = 1, 1, self.noise.shape[-1]
        noise = rng.standard_normal((len(self.plan.normal), *shape))
        samples = np.empty((len(self.plan.targets), *shape))
        for i, v in enumerate(self.plan.targets):
            match factor := self.plan.factors.get(v):
                case NormalFactor() if v in self._loadings:
                    normal_values = self._means[v] + _dot(self._loadings[v], noise)
                    samples[i] = factor.model.transform.inverse(normal_values)
                case LevelFactor() if v not in self.values:
                    codes = _sample_codes(self.level_probabilities[v], rng.random(shape))
                    samples[i] = factor.level_values[codes]
                case Factor() if v not in self.values:
                    samples[i] = factor.model.sample(factor.stack_parents(self.values, shape), rng)
                case _:
                    samples[i] = self.values[v]
        return samples[:, 0, 0]


def select_level(by_level: FloatArray, codes: IntArray) -> FloatArray:
    """Return the entry of `by_level`, (levels, ...), at each particle's level code."""
    return np.take_along_axis(by_level, codes[None], axis=0)[0]


def _dot(first: FloatArray, second: FloatArray) -> FloatArray:
    return np.einsum("k...,k...->...", first, second)


def _sample_codes(probabilities: FloatArray, uniform: FloatArray) -> IntArray:
    """Return the code of the first level whose cumulative probability exceeds `uniform`."""
    cumulative = probabilities.cumsum(axis=0)
    return (cumulative[:-1] <= uniform * (1 - ROUNDING_TOLERANCE) * cumulative[-1]).sum(axis=0)


def _map_into_interval(score: FloatArray, low: FloatArray, high: FloatArray) -> FloatArray:
    """Return the quantile of a truncated standard normal that has the rank of the normal `score`.

    Both tails are computed in logarithms, so that the map is smooth arbitrarily far out.
    """
    below, above = log_ndtr(score), log_ndtr(-score)
    lower = np.logaddexp(log_ndtr(low) + above, log_ndtr(high) + below)
    upper = np.logaddexp(log_ndtr(-low) + above, log_ndtr(-high) + below)
    return np.clip(np.sign(upper - lower) * ndtri_exp(np.minimum(lower, upper)), low, high)
