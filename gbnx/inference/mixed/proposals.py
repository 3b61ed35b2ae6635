"""Integration rules: each gives noise values and their weights, per row and configuration.

The points come in interleaved replicates, whose variance estimates the error.
"""

from copy import copy
from typing import Self

import numpy as np

from gbnx.inference.mixed.elimination import EliminationPlan
from gbnx.inference.mixed.factors import NodeValues
from gbnx.inference.mixed.particles import Particles
from gbnx.inference.numerics import BATCH_CELLS, LOG_SQRT_TWO_PI
from gbnx.support.numerics import MAX_ITERATIONS, split_blocks
from gbnx.support.types import BoolArray, FloatArray, IntArray

GRID_HALF_WIDTH = 8.5
"""The number of standard deviations that a grid initially spans on either side."""

GRID_LOG_DENSITY_RANGE = 30.0
"""A grid ends where the log density has fallen by this much."""


class Proposal:
    """A rule for `row_count` rows, whose `observed` values have the shape (rows, 1, 1).

    This base class is exact enumeration: with no noise, each configuration is one particle.

    Attributes
    ----------
    state
        The parameters that `refit` adapts. Each array starts with an axis of rows.
    """

    replicates = 1

    def __init__(self, plan: EliminationPlan, observed: NodeValues, row_count: int):
        self.plan, self.observed, self.row_count = plan, dict(observed), row_count
        self.state: dict[object, FloatArray] = {}

    @classmethod
    def get_initial_count(cls, plan: EliminationPlan, row_count: int) -> int:
        """Return the number of points per configuration during adaptation."""
        return 1

    def select_rows(self, rows: IntArray) -> Self:
        """Return the rule for some of the rows."""
        subset = copy(self)
        subset.observed = {v: values[rows] for v, values in self.observed.items()}
        subset.state = {name: values[rows] for name, values in self.state.items()}
        subset.row_count = len(rows)
        return subset

    def run_plan(self, count: int) -> Particles:
        """Return `count` particles per configuration. Their weights sum to the likelihood."""
        log_weights = np.zeros((self.row_count, self.plan.configuration_count, 1))
        values = self.observed | self.plan.configurations
        return Particles(self.plan, values, np.empty((0, *log_weights.shape)), log_weights)

    def refit(self, particles: Particles) -> BoolArray:
        """Move the points to where the weight of `particles` is, and return which rows changed."""
        return np.zeros(self.row_count, np.bool_)

    def adapt_to_evidence(self, count: int) -> Particles:
        """Refit until no row changes, and return `count` particles per configuration.

        A rule that does not converge is used as it is, which shows in the error.
        """
        rows = np.arange(self.row_count)
        for _ in range(MAX_ITERATIONS):
            subset = self.select_rows(rows)
            particles = subset.run_plan(count)
            has_changed = subset.refit(particles)
            for name, values in subset.state.items():
                self.state[name][rows] = values
            if not len(rows := rows[has_changed]):
                break
        if subset.row_count == self.row_count and not len(rows):
            return particles
        return self.run_plan(count)

    def sample(
        self, particles: Particles, indices: IntArray, rng: np.random.Generator
    ) -> FloatArray:
        """Return the targets of a single row, sampled near the `particles` at flat `indices`.

        On a grid, each sample gets a uniformly random position in the cell around its point.
        """
        plan, grid = self.plan, particles.noise[:, 0]
        configurations, points = np.divmod(indices, grid.shape[2])
        steps = np.ptp(grid, axis=2)[:, configurations] / (grid.shape[2] - 1)
        noise = grid[:, configurations, points] + steps * (rng.random(steps.shape) - 0.5)
        samples = np.empty((len(plan.targets), len(indices)))
        particle_size = plan.estimate_size(1) // plan.configuration_count
        for batch in split_blocks(len(indices), particle_size, min_size=256, cells=BATCH_CELLS):
            levels = {
                v: x[:, None, configurations[batch], 0] for v, x in plan.configurations.items()
            }
            selected = Particles(plan, self.observed | levels, noise[:, None, None, batch])
            samples[:, batch] = selected.sample_targets(rng)
        return samples


class GridQuadrature(Proposal):
    """The trapezoid rule in one dimension. For a smooth integrand its error falls exponentially."""

    replicates = 2

    def __init__(self, plan: EliminationPlan, observed: NodeValues, row_count: int):
        super().__init__(plan, observed, row_count)
        shape = row_count, plan.configuration_count, 1
        self.state["limits"] = np.tile([-GRID_HALF_WIDTH, GRID_HALF_WIDTH], shape)

    @classmethod
    def get_initial_count(cls, plan: EliminationPlan, row_count: int) -> int:
        """Return a count that spaces the initial grid by about a third of a standard deviation."""
        return 48

    def run_plan(self, count: int) -> Particles:
        """Return particles at evenly spaced noise."""
        step = np.diff(self.state["limits"]) / (count - 1)
        noise = self.state["limits"][..., :1] + step * np.arange(count)
        log_weights = np.log(step) - LOG_SQRT_TWO_PI - noise**2 / 2
        return Particles(
            self.plan, self.observed | self.plan.configurations, noise[None], log_weights
        )

    def refit(self, particles: Particles) -> BoolArray:
        """Widen each grid that truncates the weight, and narrow each that is mostly empty."""
        limits, count = self.state["limits"], particles.log_weights.shape[2]
        maximum = particles.log_weights.max(axis=2, keepdims=True)
        relative = np.maximum(particles.log_weights, -1e300) - np.where(
            maximum > -np.inf, maximum, 0
        )
        left, middle, right = relative[..., :-2], relative[..., 1:-1], relative[..., 2:]
        has_weight = relative > -GRID_LOG_DENSITY_RANGE
        # A narrow peak between two points can be only as high as its curvature allows.
        has_weight[..., 1:-1] |= (middle > np.maximum(left, right)) & (
            2 * middle - (left + right) / 2 > -GRID_LOG_DENSITY_RANGE
        )
        first, last = has_weight.argmax(axis=2), count - 1 - has_weight[..., ::-1].argmax(axis=2)
        is_truncated = np.stack([first == 0, last == count - 1], axis=2) & (maximum > -np.inf)
        ends = (
            np.stack([first - 1, last + 1], axis=2) + is_truncated * np.array([-count, count]) / 2
        )
        needs_update = is_truncated.any(axis=2) | (last - first < count / 2)
        limits[needs_update] = (limits[..., :1] + np.diff(limits) * ends / (count - 1))[
            needs_update
        ]
        return np.asarray(needs_update.any(axis=1))
