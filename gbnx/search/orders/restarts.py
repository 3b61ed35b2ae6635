"""Numbered restarts of annealing, whose results do not depend on the worker that runs them."""

import itertools
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gbnx.search.objectives import Objective
from gbnx.search.orders.annealing import Annealer, AnnealingRun
from gbnx.search.orders.search_state import OrderSolution
from gbnx.support.parallel import map_chunks
from gbnx.support.progress import progress_bar

_RESTARTS_PER_CACHE = 4  # Consecutive restarts share one score cache.
_RESTARTS_PER_BATCH = 256  # Scheduled at a time, when only the deadline limits them.


@dataclass(frozen=True)
class Restarts:
    """Restarts from `start`, each within the `budget` and `deadline` of an `Annealer`."""

    objective: Objective
    start: OrderSolution
    entropy: int
    budget: float = math.inf
    deadline: float = math.inf

    def find_best(self, count: int | None, n_jobs: int | None, progress: bool) -> AnnealingRun:
        """Return the best of `count` restarts. With None, run until `deadline`."""
        best = AnnealingRun(self.start, [], self.start)
        for run in (
            self._iterate_until_deadline(n_jobs, progress)
            if count is None
            else self._iterate_batch(0, count, n_jobs, progress)
        ):
            if run.end.value > best.end.value + self.objective.score.tie_tolerance:
                best = run
        return best

    def _iterate_until_deadline(self, n_jobs: int | None, progress: bool) -> Iterator[AnnealingRun]:
        first_number, previous_time = 0, time.time()
        with progress_bar("Restarts", self.deadline - previous_time, progress) as advance:
            while time.time() <= self.deadline:
                for run in self._iterate_batch(first_number, _RESTARTS_PER_BATCH, n_jobs, False):
                    yield run
                    advance((now := time.time()) - previous_time)
                    previous_time = now
                first_number += _RESTARTS_PER_BATCH

    def _iterate_batch(
        self, first_number: int, count: int, n_jobs: int | None, progress: bool
    ) -> Iterator[AnnealingRun]:
        chunks = map_chunks(
            _run_restarts,
            (self, first_number),
            count,
            # A shared cache would change the operation count that the budget limits.
            max_chunk_size=_RESTARTS_PER_CACHE if self.budget == math.inf else 1,
            n_jobs=n_jobs,
            progress=progress,
            label="Restarts",
        )
        return itertools.chain.from_iterable(chunks)


def _run_restarts(shared: tuple[Restarts, int], numbers: range) -> list[AnnealingRun]:
    """Return the run of each of `numbers`, or nothing if the deadline has passed."""
    restarts, first_number = shared
    if time.time() > restarts.deadline:
        return []
    annealer = Annealer(restarts.objective, restarts.budget, restarts.deadline)
    # The first run has the seed ``[entropy, 0]``.
    seeds = ([restarts.entropy, first_number + number + 1] for number in numbers)
    return [annealer.run_restart(restarts.start, np.random.default_rng(seed)) for seed in seeds]
