"""The interface of the algorithms that answer a query, and the mixing of their parameter draws."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from gbnx.data.levels import get_level_values
from gbnx.families.network import Network
from gbnx.inference.evidence import Evidence, Region, Regions
from gbnx.inference.numerics import STANDARD_ERRORS, average_rows, log_mean_exp
from gbnx.support.types import FloatArray, IntArray

MAX_SAMPLES = 250_000
"""The sample size, over all parameter draws, of an answer that is estimated from samples."""


class Engine(ABC):
    """The distribution of the `targets` of `network` given `evidence`, on arrays.

    A subclass answers under each draw of the parameters, and this class mixes the answers in equal
    parts. A fitted graph has one draw.
    """

    def __init__(self, network: Network, targets: IntArray, evidence: Evidence, draw_count: int):
        self.network, self.targets, self.evidence = network, targets, evidence
        self.draw_count = draw_count

    @property
    @abstractmethod
    def mean_draws(self) -> FloatArray:
        """The means under each draw: (draws, targets)."""

    @property
    @abstractmethod
    def variance_draws(self) -> FloatArray:
        """The variances under each draw: (draws, targets)."""

    @property
    @abstractmethod
    def log_evidence(self) -> FloatArray:
        """The log probability of the regions and predicates given the exact values, per draw."""

    @property
    @abstractmethod
    def integration_error(self) -> float:
        """The part of `error` that is not due to the finite number of draws."""

    @abstractmethod
    def compute_log_probabilities(self, regions: Regions) -> FloatArray:
        """Return the log probability of `regions`, which include the evidence's, per draw."""

    @abstractmethod
    def compute_within_covariance(self) -> FloatArray:
        """Return the mean over the draws of the covariance matrix of the targets."""

    @abstractmethod
    def compute_quantiles(self, probabilities: FloatArray) -> FloatArray:
        """Return a row per probability and a column per target."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, count: int) -> FloatArray:
        """Return independent samples: (targets, draws, `count`)."""

    @cached_property
    def mean(self) -> FloatArray:
        """The mean of each target."""
        return average_rows(self.mean_draws)

    @cached_property
    def std(self) -> FloatArray:
        """The standard deviation of each target."""
        return np.sqrt((self.variance_draws + (self.mean_draws - self.mean) ** 2).mean(axis=0))

    @cached_property
    def error(self) -> float:
        """The numerical error, as `Distribution.error` defines it."""
        if self.draw_count == 1:
            return self.integration_error
        relative_evidence = np.exp(self.log_evidence - log_mean_exp(self.log_evidence))
        relative_stds = self.mean_draws.std(axis=0) / np.where(self.std > 0, self.std, np.inf)
        standard_error = relative_stds.max(initial=relative_evidence.std()) / self.draw_count**0.5
        return math.hypot(self.integration_error, STANDARD_ERRORS * standard_error)

    def compute_covariance(self) -> FloatArray:
        """Return the covariance matrix of the targets."""
        deviations = self.mean_draws - self.mean
        total = self.compute_within_covariance() + deviations.T @ deviations / self.draw_count
        total = (total + total.T) / 2
        total[self.std == 0] = total[:, self.std == 0] = 0
        np.fill_diagonal(total, self.std**2)
        return total

    def compute_log_probability(self, event: Regions) -> float:
        """Return the log probability that the targets at some indices lie in their regions."""
        regions = dict(self.evidence.regions)
        for index, region in event.items():
            v = int(self.targets[index])
            is_fixed_level = region.levels is not None and self.network.is_deterministic[v]
            if not (is_fixed_level or v in self.evidence.observed):
                regions[v] = region.intersect(regions.get(v, region))
            elif not region.contains(self.mean[index]):
                return -math.inf
        if any(region.is_empty for region in regions.values()):
            return -math.inf
        if regions == self.evidence.regions:
            return 0.0
        return min(log_mean_exp(self.compute_log_probabilities(regions)), 0.0)

    def compute_level_probabilities(self, index: int) -> FloatArray:
        """Return the probability of each level of the target at `index`."""
        values = get_level_values(self.network.levels[self.network.nodes[self.targets[index]]])
        events = ({index: Region(levels=frozenset([value]))} for value in values.tolist())
        return np.exp([self.compute_log_probability(event) for event in events])
