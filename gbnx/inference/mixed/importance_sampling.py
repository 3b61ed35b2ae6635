"""Adaptive importance sampling at scrambled Sobol points.

The noise of the instantiated nodes comes from a normal proposal, and the levels of the sampled
nodes are exponentially tilted. Both are refitted to tempered weights, so that no round collapses
onto a few points, however rare the evidence.
"""

import math
from functools import partial

import numpy as np
from scipy.special import ndtri

from gbnx.inference.mixed.elimination import EliminationPlan
from gbnx.inference.mixed.factors import NodeValues
from gbnx.inference.mixed.particles import Particles
from gbnx.inference.mixed.proposals import Proposal
from gbnx.inference.numerics import normalize_log_weights, sum_squares
from gbnx.inference.rejection import sample_by_rejection
from gbnx.inference.replicates import generate_sobol_points
from gbnx.support.numerics import MAX_ITERATIONS
from gbnx.support.types import BoolArray, FloatArray, IntArray

MIN_TRIAL_POINTS, MAX_TRIAL_POINTS = 256, 8192
"""The limits on the points per row and configuration in an adaptation round."""

DEFENSIVE_FRACTION = 1 / 8
"""The fraction of points that keep the prior's covariance, which bounds the weights."""

TEMPERED_ESS = 0.3
"""The effective sample size of the tempered weights, as a fraction of the points."""

SCALING_ITERATIONS = 3
"""The iterative scaling steps that fit a tilt in each round. One gives a third more error."""

CLIPPED_WEIGHT_FRACTION = 1e-3
"""The fraction of the total weight that may lie above the bound used for rejection."""

_LOW_ACCEPTANCE_MESSAGE = (
    "The evidence is too restrictive to sample: {rate} proposals were accepted. Give exact "
    "values for more of the nodes, or use query, which needs no samples."
)


class ImportanceSampler(Proposal):
    """The state holds the proposal's `mean`, a square `root` of its covariance, and the tilts."""

    replicates = 16

    def __init__(self, plan: EliminationPlan, observed: NodeValues, row_count: int):
        super().__init__(plan, observed, row_count)
        shape, dimensions = (row_count, plan.configuration_count), len(plan.instantiated)
        self.state = {
            "mean": np.zeros((*shape, dimensions, 1)),
            "root": np.tile(np.eye(dimensions), (*shape, 1, 1)),
            "best_ess": np.zeros(row_count),
            "stalled_rounds": np.zeros(row_count),
            **{v: np.zeros((*shape, len(plan.factors[v].level_values))) for v in plan.sampled},
        }

    @classmethod
    def get_initial_count(cls, plan: EliminationPlan, row_count: int) -> int:
        """Return a power of two, as Sobol points need."""
        count = max(
            plan.settings.trial_points_per_dimension * plan.dimensions,
            plan.settings.min_trial_points // row_count,
        )
        return min(max(1 << count.bit_length(), MIN_TRIAL_POINTS), MAX_TRIAL_POINTS)

    def run_plan(self, count: int) -> Particles:
        """Return particles that are the same on every call."""
        shape = self.plan.dimensions, self.plan.configuration_count, self.replicates
        scores = ndtri(generate_sobol_points(*shape, count // self.replicates))
        return self._propose(scores, slice(int(count * DEFENSIVE_FRACTION)), slice(None), count)

    def _propose(
        self, scores: FloatArray, defensive: slice | BoolArray, configurations: slice, count: int
    ) -> Particles:
        """Map normal `scores` to particles, each with the share of one among `count`.

        The `defensive` points are only shifted.
        """
        plan = self.plan
        mean, root = self.state["mean"][:, configurations], self.state["root"][:, configurations]
        noise, log_weights = _transform_scores(scores, mean, root, defensive)
        log_weights -= math.log(count)
        levels = {v: values[:, configurations] for v, values in plan.configurations.items()}
        tilts = {
            v: self.state[v][:, configurations, None].transpose(3, 0, 1, 2) for v in plan.sampled
        }
        return Particles(plan, self.observed | levels, noise, log_weights, tilts)

    def refit(self, particles: Particles) -> BoolArray:
        """Refit the rows whose effective sample size is below its target, and still growing."""
        settings, state = self.plan.settings, self.state
        weights, log_mass = normalize_log_weights(particles.log_weights, 2)
        # A configuration that seems unlikely may have been missed, so each must converge.
        ess = np.where(log_mass > -np.inf, _compute_ess(weights), 1)
        min_ess = ess.min(axis=1)
        # A round stalls if it gains under 10%, once it has over 20 effective points.
        state["stalled_rounds"] += (min_ess > 20 / weights.shape[2]) & (
            min_ess < 1.1 * state["best_ess"]
        )
        state["best_ess"] = np.maximum(state["best_ess"], min_ess)
        is_growing = state["stalled_rounds"] < settings.max_stalled_rounds
        if (needs_update := (ess < settings.target_ess) & is_growing[:, None]).any():
            for name, values in self._fit_state(particles).items():
                state[name][needs_update] = values[needs_update]
        return np.asarray(needs_update.any(axis=1))

    def _fit_state(self, particles: Particles) -> dict[object, FloatArray]:
        """Return the parameters that match the moments of the tempered `particles`."""
        weights, dimensions = _temper_weights(particles.log_weights), len(self.plan.instantiated)
        effective_count = np.maximum(_compute_ess(weights) * weights.shape[2], 1)
        mean, root = self.state["mean"], self.state["root"]
        scores = np.linalg.inv(root) @ (np.moveaxis(particles.noise[:dimensions], 0, 2) - mean)
        shift = scores @ weights[..., None]
        scores -= shift
        variances, axes = np.linalg.eigh((scores * weights[:, :, None]) @ scores.mT)
        # Eigenvalues within their sampling error of 1 are kept at 1. Others are inflated by 10%.
        sampling_error = 2 * np.sqrt(dimensions / effective_count[..., None])
        variances = np.maximum(variances, 0.01)
        variances = np.where(np.abs(np.log(variances)) < sampling_error, 1, 1.1 * variances)
        fitted: dict[object, FloatArray] = {
            "mean": mean + root @ shift,
            "root": root @ (axes * np.sqrt(variances)[:, :, None]) @ axes.mT,
        }
        for v in self.plan.sampled:
            # Iterative scaling matches the proposal's level frequencies to the weighted ones.
            probabilities, pseudocount = particles.level_probabilities[v], 0.5 / effective_count
            target = (particles.get_level_probabilities(v) * weights).sum(axis=3)
            tilt = np.ones((1, 1, 1))
            for _ in range(SCALING_ITERATIONS):
                tilted = probabilities * tilt[..., None]
                current = (tilted * (weights / np.maximum(tilted.sum(axis=0), 1e-300))).sum(axis=3)
                tilt = tilt * (target + pseudocount) / (current + pseudocount)
            fitted[v] = self.state[v] + np.moveaxis(np.log(tilt), 0, 2)
        return fitted

    def sample(
        self, particles: Particles, indices: IntArray, rng: np.random.Generator
    ) -> FloatArray:
        """Sample new points by rejection, in the configurations of the `particles` at `indices`."""
        plan, point_count = self.plan, particles.log_weights.shape[2]

        def propose(
            configuration: int, log_bound: float, count: int
        ) -> tuple[FloatArray, BoolArray]:
            scores = rng.standard_normal((plan.dimensions, 1, count))
            is_defensive = rng.random(count) < DEFENSIVE_FRACTION
            selected = slice(configuration, configuration + 1)
            proposals = self._propose(scores, is_defensive, selected, point_count)
            is_accepted = proposals.log_weights[0] > log_bound - rng.exponential(size=count)
            return proposals.sample_targets(rng)[:, None], is_accepted

        samples = np.empty((len(plan.targets), len(indices)))
        configurations = indices // point_count
        particle_size = plan.estimate_size(1) // plan.configuration_count
        for configuration, count in zip(*np.unique_counts(configurations), strict=True):
            log_bound = _find_log_bound(particles.log_weights[0, configuration])
            accepted, _ = sample_by_rejection(
                partial(propose, configuration, log_bound),
                (len(plan.targets), 1, int(count)),
                particle_size,
                _LOW_ACCEPTANCE_MESSAGE,
            )
            samples[:, configurations == configuration] = accepted[:, 0]
        return samples


def _transform_scores(
    scores: FloatArray, mean: FloatArray, root: FloatArray, defensive: slice | BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Return the proposal's noise, and the log ratio of the prior's density to the proposal's."""
    dimensions = root.shape[-1]  # The further scores select the levels of sampled nodes.
    if not mean.any() and (root == np.eye(dimensions)).all():
        return scores[:, None], np.zeros((len(mean), *scores.shape[1:]))
    standard = scores[:dimensions].swapaxes(0, 1)
    points = root @ standard
    points[..., defensive] = standard[..., defensive]
    log_determinant = np.linalg.slogdet(root)[1][..., None]
    log_fitted = -sum_squares(np.linalg.inv(root) @ points) / 2 - log_determinant
    log_proposal = np.logaddexp(
        log_fitted + math.log1p(-DEFENSIVE_FRACTION),
        -sum_squares(points) / 2 + math.log(DEFENSIVE_FRACTION),
    )
    points += mean
    noise = scores[:, None].repeat(len(mean), axis=1)
    noise[:dimensions] = np.moveaxis(points, 2, 0)
    return noise, -sum_squares(points) / 2 - log_proposal


def _compute_ess(weights: FloatArray) -> FloatArray:
    """Return Kish's effective sample size of normalized weights, as a fraction of their number."""
    return 1 / np.maximum(np.vecdot(weights, weights) * weights.shape[-1], 1)


def _temper_weights(log_weights: FloatArray) -> FloatArray:
    """Return normalized weights, raised to a power that leaves them `TEMPERED_ESS`."""
    weights = normalize_log_weights(log_weights, 2)[0]
    min_ess = TEMPERED_ESS * (log_weights > -np.inf).mean(axis=2)
    for power in 0.6 ** np.arange(1, MAX_ITERATIONS):  # At the last, the weights are equal.
        if not (is_low := _compute_ess(weights) < min_ess).any():
            break
        weights[is_low] = normalize_log_weights(log_weights[is_low] * power, 1)[0]
    return weights


def _find_log_bound(log_weights: FloatArray) -> float:
    """Return the log of a bound that clips at most `CLIPPED_WEIGHT_FRACTION` of the weight."""
    ranked = np.sort(log_weights)[::-1]
    weights = normalize_log_weights(ranked, 0)[0]
    excess = weights.cumsum() - weights * np.arange(1, len(weights) + 1)
    return float(ranked[np.searchsorted(excess, CLIPPED_WEIGHT_FRACTION, "right") - 1])
