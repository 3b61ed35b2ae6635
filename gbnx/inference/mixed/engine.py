"""The distribution of some nodes of a mixed network, given values, intervals and sets of levels."""

import math
import warnings
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from gbnx.families.network import Network
from gbnx.inference.engine import MAX_SAMPLES, Engine
from gbnx.inference.evidence import Evidence, Regions
from gbnx.inference.mixed.factors import build_factors
from gbnx.inference.mixed.mixtures import Mixture, integrate_rows
from gbnx.inference.mixed.proposals import GridQuadrature
from gbnx.inference.mixed.settings import (
    POSTERIOR_SETTINGS,
    PROBABILITY_SETTINGS,
    QUERY_SETTINGS,
    IntegrationSettings,
)
from gbnx.support.errors import GbnxWarning, join_names
from gbnx.support.progress import progress_bar
from gbnx.support.types import BoolArray, FloatArray, IntArray

MAX_ERROR = 0.5
"""A query with a larger numerical error is refused."""

MAX_DRAWS = 500
"""Each parameter draw is a separate integral, so a longer posterior is thinned."""

FINE_GRID_POINTS = 2048
"""The size of the quadrature grid from which quantiles and samples are taken."""


def thin_draws(draw_count: int) -> range:
    """Return the indices of at most `MAX_DRAWS` evenly spaced draws."""
    return range(0, draw_count, math.ceil(draw_count / MAX_DRAWS))


class MixedEngine(Engine):
    """A `Mixture` of particles under each parameter draw.

    Only the factors of the nodes in `is_relevant` are used. All their other parents are observed.
    """

    def __init__(
        self,
        network: Network,
        targets: IntArray,
        evidence: Evidence,
        is_relevant: BoolArray,
        settings: IntegrationSettings,
    ):
        draws, relevant = thin_draws(network.draw_count), network.order[is_relevant[network.order]]
        super().__init__(network, targets, evidence, len(draws))
        self._factors = [build_factors(network.select_draw(d), relevant.tolist()) for d in draws]
        settings = settings if len(draws) == 1 else POSTERIOR_SETTINGS
        self._mixtures = mixtures = self._integrate(targets.tolist(), evidence.regions, settings)
        self._log_mass = np.array([mixture.log_mass[0] for mixture in mixtures])
        if self._log_mass.min() == -np.inf:
            nodes = [*evidence.observed, *evidence.regions]
            raise ValueError(
                f"The evidence on {join_names(network.nodes[v] for v in nodes if is_relevant[v])} "
                "is impossible under the model, or too remote for floating-point numbers. Correct "
                "a value, widen an interval, or leave one out."
            )
        for mixture in mixtures:
            unconverged = targets[~(mixture.target_errors[:, 0] <= MAX_ERROR)]
            if len(unconverged) and mixture.mass_error[0] <= settings.warning_error:
                raise ValueError(
                    f"The model gives {join_names(network.nodes[v] for v in unconverged)} so long "
                    "a tail that no mean or standard deviation can be trusted. Ask about other "
                    "nodes, or give values for the parents."
                )
        self._normalizers = []  # The integrals given the exact values alone.
        if evidence.regions:
            settings = replace(settings, sampling_tolerance=settings.sampling_tolerance / 2)
            self._normalizers = self._integrate([], {}, settings)
        _check_error(self.integration_error)

    @progress_bar("Integrating")
    def _integrate(
        self, targets: Sequence[int], regions: Regions, settings: IntegrationSettings
    ) -> list[Mixture]:
        """Return the most accurate mixture under each draw."""
        observed, values = self.evidence.observed.tolist(), self.evidence.values[None]
        return [
            deque(integrate_rows(factors, observed, values, targets, regions, settings), 1)[0][1]
            for factors in self._factors
        ]

    @cached_property
    def mean_draws(self) -> FloatArray:
        return np.array([mixture.means[:, 0] for mixture in self._mixtures])

    @cached_property
    def variance_draws(self) -> FloatArray:
        return np.array([mixture.variances[:, 0] for mixture in self._mixtures])

    @cached_property
    def log_evidence(self) -> FloatArray:
        log_normalizers = [mixture.log_mass[0] for mixture in self._normalizers or self._mixtures]
        return np.minimum(self._log_mass - log_normalizers, 0)

    @cached_property
    def integration_error(self) -> float:
        return math.hypot(_average_errors(self._mixtures), _average_errors(self._normalizers))

    def compute_within_covariance(self) -> FloatArray:
        return np.mean([mixture.compute_covariance() for mixture in self._mixtures], axis=0)

    def compute_level_probabilities(self, index: int) -> FloatArray:
        if (v := int(self.targets[index])) in self.evidence.observed:
            return super().compute_level_probabilities(index)
        return np.mean([part.compute_level_probabilities(v)[0] for part in self._mixtures], axis=0)

    def compute_log_probabilities(self, regions: Regions) -> FloatArray:
        """Integrate the event as further evidence, so that it may be arbitrarily rare."""
        tolerance = max(self.integration_error / 2, PROBABILITY_SETTINGS.sampling_tolerance)
        joint = self._integrate([], regions, IntegrationSettings(sampling_tolerance=tolerance))
        _check_error(_average_errors(joint))
        return np.array([mixture.log_mass[0] for mixture in joint]) - self._log_mass

    @cached_property
    def _fine_mixtures(self) -> list[Mixture]:
        """The mixtures, on quadrature grids so fine that their cells can be treated as points."""
        return [_refine_grid(mixture) for mixture in self._mixtures]

    def compute_quantiles(self, probabilities: FloatArray) -> FloatArray:
        if self.draw_count > 1:
            samples = self.sample(np.random.default_rng(0), MAX_SAMPLES // self.draw_count)
            return np.quantile(samples, probabilities, axis=(1, 2), method="inverted_cdf")
        (mixture,) = self._fine_mixtures
        return np.hstack(
            [mixture.compute_quantiles(v, probabilities) for v in self.targets.tolist()]
        )

    @progress_bar("Sampling")
    def sample(self, rng: np.random.Generator, count: int) -> FloatArray:
        return np.stack([mixture.sample(rng, count) for mixture in self._fine_mixtures], axis=1)


def _refine_grid(mixture: Mixture) -> Mixture:
    plan, proposal = mixture.plan, mixture.proposal
    count = min(FINE_GRID_POINTS, int(plan.settings.max_values) // plan.estimate_size(2) * 2)
    is_coarse = isinstance(proposal, GridQuadrature) and count > mixture.weights.shape[2]
    return Mixture(proposal, proposal.run_plan(count)) if is_coarse else mixture


def _average_errors(mixtures: list[Mixture]) -> float:
    """Return the error of the mean over the draws, which share their points and so their errors."""
    errors = [float(mixture.error[0]) for mixture in mixtures if mixture.log_mass[0] > -np.inf]
    return sum(errors) / max(len(errors), 1)


def _check_error(error: float) -> None:
    if not error <= MAX_ERROR:
        raise ValueError(
            "Given this evidence, the effective sample size is too small for any answer to be "
            "trusted. Give exact values for more of the nodes, or leave out the most extreme."
        )
    if error > QUERY_SETTINGS.warning_error:
        warnings.warn(f"The answer is accurate only to {error:.0%}.", GbnxWarning, stacklevel=2)
