"""The search for a separating set: columns given which a pair is independent."""

import math
from typing import Any, NamedTuple

import numpy as np

from gbnx.search.independence.dependence import compute_dependence
from gbnx.support.compiling import non_allocating_step
from gbnx.support.types import BoolArray, IntArray

MAX_SET_SIZE = 14
"""The size of the largest set that is enumerated. Every subset of this many candidates is tried."""

MAX_SETS_PER_SIZE = 3500
"""The most sets of one size that are tried for a pair, which bounds the work on hubs."""


def _compute_candidate_limits() -> tuple[int, ...]:
    """Return, by set size, the most candidates with no more sets of it or of any smaller size."""
    limits = [MAX_SETS_PER_SIZE]
    for size in range(1, MAX_SET_SIZE + 1):
        counts = range(limits[-1], 0, -1)
        limits.append(next(n for n in counts if math.comb(n, size) <= MAX_SETS_PER_SIZE))
    return tuple(limits)


_CANDIDATE_LIMITS = _compute_candidate_limits()


class SeparatorState(NamedTuple):
    """What the searches for separating sets share. The first three arrays have one element.

    Attributes
    ----------
    budget
        The number of tests that remain.
    stop
        Set when `budget` is exhausted, or on Ctrl-C.
    is_exhaustive
        False once any candidates have been left out.
    candidates, positions
        Scratch space: the columns that sets are drawn from, and the current set's indices in those.
    """

    budget: IntArray
    stop: BoolArray
    is_exhaustive: BoolArray
    candidates: IntArray
    positions: IntArray

    @classmethod
    def from_budget(cls, budget: int, stop: BoolArray, node_count: int) -> SeparatorState:
        """Return the state before any test."""
        candidates, positions = np.zeros((2, node_count + 1), np.int64)
        return cls(np.array([budget]), stop, np.ones(1, np.bool_), candidates, positions)

    def check_budget(self, too_dense: bool = False) -> None:
        """Raise ValueError if the search was stopped, or is `too_dense`."""
        if self.stop[0] or too_dense:
            raise ValueError(
                "The graph is too dense to learn from independence tests: too many pairs stay "
                "dependent whatever is given, as when something unmeasured drives them all. Lower "
                "alpha, use gbnx.learn, or set max_conditioning, which lifts the limit on the "
                "number of tests (2 is quick, but may leave false links)."
            )


@non_allocating_step
def find_min_dependence(
    tests: Any,
    state: SeparatorState,
    x: int,
    y: int,
    columns: IntArray,
    given: IntArray,
    prefix_size: int,
) -> float:
    """Return the least dependence of `x` and `y` over sets of one size, or the first below 1.

    A set is the first `prefix_size` entries of `given`, with the rest overwritten from `columns`.
    So a separating set is left in `given`.
    """
    candidates, positions, k = state.candidates, state.positions, len(given)
    count, min_dependence = _select_candidates(tests, state, y, columns, k), np.inf
    if count < k - prefix_size:
        return min_dependence
    # Sets come in lexicographic order, so consecutive ones share a Cholesky prefix.
    unchanged, moved, positions[prefix_size] = 0, prefix_size, 0
    while True:
        for i in range(moved, k):
            positions[i] = positions[moved] + i - moved
            given[i] = candidates[positions[i]]
        min_dependence = min(min_dependence, compute_dependence(tests, x, y, given, unchanged))
        consume_budget(state, 1)
        moved = k - 1
        while moved >= prefix_size and positions[moved] == count - k + moved:
            moved -= 1
        if min_dependence < 1 or moved < prefix_size:
            return min_dependence
        positions[moved] += 1
        unchanged = moved


@non_allocating_step
def _select_candidates(
    tests: Any, state: SeparatorState, y: int, columns: IntArray, set_size: int
) -> int:
    """Copy the `columns` other than `y` to `state.candidates`, and return their count.

    If they have too many sets of `set_size`, only those that depend most on `y` are kept.
    """
    candidates, count, limit = state.candidates, 0, _CANDIDATE_LIMITS[set_size]
    for z in columns:
        candidates[count] = z
        count += z != y
    if count <= limit:
        return count
    state.is_exhaustive[0], relevance = False, tests.marginal[y]
    consume_budget(state, count * limit // 32)  # A test takes as long as about 32 comparisons.
    for i in range(limit):  # A partial selection sort.
        top = i
        for j in range(i + 1, count):
            top = j if relevance[candidates[j]] > relevance[candidates[top]] else top
        candidates[i], candidates[top] = candidates[top], candidates[i]
    return limit


@non_allocating_step
def consume_budget(state: SeparatorState, test_count: int) -> None:
    """Deduct `test_count` from the budget, and set `stop` if that is exhausted."""
    state.budget[0] -= test_count
    if state.budget[0] < 0:
        state.stop[0] = True
