"""Simulated annealing over causal orders: a full run, a restart, and two short schedules."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gbnx.search.objectives import Objective
from gbnx.search.orders.block_insertion import insert_parent_blocks
from gbnx.search.orders.search_state import OrderSearchState, OrderSolution, Sweep
from gbnx.support.progress import progress_bar
from gbnx.support.types import BoolArray

UNBOUNDED = 1e300
"""As a temperature or a maximum loss, it allows any legal position."""


class AnnealingSettings:
    """The annealing schedules. Temperatures and losses are in units of the penalty per arc.

    Attributes
    ----------
    initial_temperature, final_temperature, cooling_ratio
        The geometric schedule of a full run, with one sweep at each temperature.
    max_idle_sweeps
        A run ends after this many sweeps at temperature 0 without improvement.
    min_relative_gain
        Once over budget, it ends when a sweep gains less than this share of the total penalty.
    min_loss_limit, max_loss_limit
        A node is moved no further once the loss exceeds `min_loss_limit` plus the mean degree, or
        `max_loss_limit`. Once over budget, the limit is `min_loss_limit`.
    initial_penalty_per_row, penalty_ratio, min_penalty_ratio, continuation_temperatures
        The initialization starts at a high penalty, and divides it by `penalty_ratio` after each
        series of sweeps. Within `min_penalty_ratio` of the score's own penalty, it takes that.
    perturbed_node_range, max_reheating
        A restart moves a number of nodes in this half-open range to random positions, and begins
        at up to `max_reheating` times `initial_temperature`.
    pilot_temperatures, pilot_budget_per_pair
        The schedule and the operation count of `run_pilot_search`.
    short_continuation, short_cooling, short_refinement
        The temperatures of the three stages of `run_short_search`.
    """

    initial_temperature, final_temperature, cooling_ratio = 1.2, 0.1, 0.8
    max_idle_sweeps = 2
    min_relative_gain = 0.02
    min_loss_limit, max_loss_limit = 3.0, 14.0
    initial_penalty_per_row, penalty_ratio, min_penalty_ratio = 0.05, 3, 1.5
    continuation_temperatures = (1.2, 0.9, 0.6, 0.4)
    perturbed_node_range, max_reheating = (2, 21), 3.0
    pilot_temperatures, pilot_budget_per_pair = (0.6, 0.3, 0.0), 3e4
    short_continuation, short_cooling, short_refinement = (0.9,), (1.2, 0.8, 0.5, 0.3), (0.3, 0.0)


class AnnealingRun(NamedTuple):
    """The `sweeps` that lead from `start` to `end`, the best solution of a run."""

    start: OrderSolution
    sweeps: list[Sweep]
    end: OrderSolution


class Annealer(OrderSearchState):
    """A search state that anneals.

    A run cools faster if it would otherwise exceed `budget` operations. No sweep of a run begins
    after `deadline`, which is in seconds since the epoch so that a cluster's machines share it.
    """

    def __init__(
        self, objective: Objective, budget: float = math.inf, deadline: float = math.inf
    ) -> None:
        super().__init__(objective)
        self.budget, self.deadline, self.penalty = budget, deadline, objective.score.penalty

    def set_penalty(self, penalty: float) -> None:
        """Switch to this penalty per arc. Call `refit_parents` next."""
        self.penalty, score = penalty, self.objective.score
        self.set_score(score.add_penalties(penalty - score.penalty))

    def run_sweep(self, rng: np.random.Generator, temperature: float) -> Sweep:
        """Reinsert every node once, within the loss limit of `AnnealingSettings`."""
        max_loss = AnnealingSettings.min_loss_limit
        if not self.objective.score.rows:  # The scale of the score is unknown.
            max_loss = UNBOUNDED
        elif self.operation_count < self.budget:
            mean_degree = 2 * self.arc_count / self.size
            max_loss = min(max_loss + mean_degree, AnnealingSettings.max_loss_limit)
        return self.sweep_nodes(rng, temperature * self.penalty, max_loss * self.penalty)

    def initialize_by_continuation(
        self,
        rng: np.random.Generator,
        temperatures: tuple[float, ...] = AnnealingSettings.continuation_temperatures,
    ) -> None:
        """Find a first solution under a high penalty, and follow it as the penalty falls.

        With many rows, a poor order induces many weak arcs, which are slow to score and form a
        local optimum. A high penalty lets the strong arcs set the order.
        """
        settings, score = AnnealingSettings, self.objective.score
        self.set_penalty(max(settings.initial_penalty_per_row * score.rows, score.penalty))
        self.initialize_order()
        while self.penalty > score.penalty:
            for temperature in temperatures:
                self.run_sweep(rng, temperature)
                if self.operation_count > self.budget:
                    break
            penalty = self.penalty / settings.penalty_ratio
            is_last = penalty <= settings.min_penalty_ratio * score.penalty
            self.set_penalty(score.penalty if is_last else penalty)
            self.refit_parents()

    def run_first(self, entropy: int, progress: bool) -> AnnealingRun:
        """Initialize and anneal, and anneal again if block insertion improves on that."""
        rng = np.random.default_rng([entropy, 0])
        self.initialize_by_continuation(rng)
        run = self._run_cooling(rng, AnnealingSettings.initial_temperature, progress)
        if insert_parent_blocks(self, run.end):
            run = self._run_cooling(rng, AnnealingSettings.initial_temperature, progress)
        return run

    def run_restart(self, start: OrderSolution, rng: np.random.Generator) -> AnnealingRun:
        """Move random nodes of `start` to random positions, and anneal."""
        settings = AnnealingSettings
        self.set_solution(start.order, start.dag)
        node_count = int(rng.integers(*settings.perturbed_node_range))
        perturbation = self.sweep_nodes(rng, UNBOUNDED, UNBOUNDED, node_count)
        temperature = settings.initial_temperature * settings.max_reheating ** rng.random()
        run = self._run_cooling(rng, temperature, progress=False)
        return AnnealingRun(start, [perturbation, *run.sweeps], run.end)

    def _run_cooling(
        self, rng: np.random.Generator, initial_temperature: float, progress: bool
    ) -> AnnealingRun:
        """Cool geometrically, then sweep at temperature 0 until nothing improves."""
        settings, tie_tolerance = AnnealingSettings, self.objective.score.tie_tolerance
        start = self.solution
        best = AnnealingRun(start, [], start)
        cooling = settings.final_temperature / initial_temperature
        sweeps, completed, idle_sweeps = [], 0.0, 0
        # The last tenth of the bar stands for the sweeps at temperature 0.
        with progress_bar("Searching", 1.1, progress) as advance:
            while idle_sweeps < settings.max_idle_sweeps and time.time() <= self.deadline:
                temperature = initial_temperature * cooling**completed if completed < 1 else 0.0
                previous_value = self.value
                sweeps.append(self.run_sweep(rng, temperature))
                gain, budget_used = self.value - previous_value, self.operation_count / self.budget
                if self.value > best.end.value + tie_tolerance:
                    best = AnnealingRun(start, sweeps.copy(), self.solution)
                min_gain = settings.min_relative_gain * self.penalty * self.arc_count
                if not temperature and budget_used > 1 and gain < min_gain:
                    break
                idle_sweeps = 0 if temperature or gain > tie_tolerance else idle_sweeps + 1
                scheduled = completed + math.log(settings.cooling_ratio, cooling)
                previous, completed = completed, min(max(scheduled, budget_used), 1.0)
                advance(completed - previous)
        return best


def run_pilot_search(objective: Objective, start: OrderSolution | None) -> OrderSolution:
    """Return a solution with most of the true links, at a fraction of a full search's cost."""
    budget = AnnealingSettings.pilot_budget_per_pair * len(objective.nodes) ** 2
    annealer, rng = Annealer(objective, budget), np.random.default_rng(0)
    if start is None:
        annealer.initialize_by_continuation(rng)
    else:
        annealer.set_solution(start.order, start.dag)
    for temperature in AnnealingSettings.pilot_temperatures:
        annealer.run_sweep(rng, temperature)
    return annealer.solution


def run_short_search(
    objective: Objective, compute_penalty: Callable[[int], float], entropy: int, budget: float
) -> BoolArray:
    """Anneal once, and finish at the penalty that `compute_penalty` gives for the arc count."""
    annealer, rng = Annealer(objective, budget), np.random.default_rng(entropy)

    def run_sweeps(temperatures: tuple[float, ...]) -> None:
        for temperature in temperatures:
            if annealer.operation_count < budget or temperature == temperatures[-1]:
                annealer.run_sweep(rng, temperature)

    annealer.initialize_by_continuation(rng, AnnealingSettings.short_continuation)
    run_sweeps(AnnealingSettings.short_cooling)
    cooled = annealer.solution
    if not insert_parent_blocks(annealer, cooled) and annealer.value < cooled.value:
        annealer.set_solution(cooled.order, cooled.dag)
    annealer.set_penalty(compute_penalty(annealer.arc_count))
    annealer.refit_parents()
    run_sweeps(AnnealingSettings.short_refinement)
    return annealer.dag
