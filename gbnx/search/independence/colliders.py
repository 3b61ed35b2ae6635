"""The evidence for colliders.

If x and y are not linked, ``x - z - y`` is a collider exactly when their separating sets lack z.
The best separating set without z is compared with the best with it. The *weight* of the collider is
at least 1 if only the first separates x and y, at most -1 if only the second does, the difference
of their dependences if both do, and 0 if neither does.
"""

from typing import Any

import numpy as np

from gbnx.search.independence.dependence import compute_dependence
from gbnx.search.independence.separating_sets import (
    MAX_SET_SIZE,
    SeparatorState,
    consume_budget,
    find_min_dependence,
)
from gbnx.support.compiling import kernel, non_allocating_step
from gbnx.support.types import BoolArray, FloatArray, IntArray

_MAX_WEIGHT = 1e6  # Keeps sums of weights finite and accurate.


@kernel
def weigh_colliders(
    tests: Any,
    state: SeparatorState,
    links: BoolArray,
    allowed: BoolArray,
    start: IntArray,
    neighbors: IntArray,
    max_triples: int,
) -> tuple[IntArray, FloatArray]:
    """Return each unshielded ``(x, z, y)`` that is `allowed` to be a collider, and its weight.

    Node x has the links to ``neighbors[start[x] : start[x + 1]]``.
    """
    triples, weights, count = np.empty((max_triples, 3), np.int64), np.empty(max_triples), 0
    size = len(links)
    sets = np.empty((4, size + 1), np.int64)
    for x in range(size):
        for y in range(x + 1, size):
            first = count
            for i in range(start[x], start[x] if links[x, y] else start[x + 1]):
                z = neighbors[i]
                if links[z, y] and allowed[x, z] and allowed[y, z]:
                    triples[count, 0], triples[count, 1], triples[count, 2] = x, z, y
                    weights[count], count = 0.0, count + 1
            if count > first and not state.stop[0]:
                _weigh_pair(
                    tests,
                    state,
                    links[x],
                    neighbors[start[x] : start[x + 1]],
                    neighbors[start[y] : start[y + 1]],
                    triples[first:count],
                    weights[first:count],
                    sets,
                )
    return triples[:count], weights[:count]


@non_allocating_step
def _weigh_pair(
    tests: Any,
    state: SeparatorState,
    is_x_neighbor: BoolArray,
    x_neighbors: IntArray,
    y_neighbors: IntArray,
    triples: IntArray,
    weights: FloatArray,
    sets: IntArray,
) -> None:
    """Write the `weights` of `triples`, which have the same ends. `sets` is scratch space."""
    x, y = triples[0, 0], triples[0, 2]
    union, best, alternative, trial = sets[0], sets[1], sets[2], sets[3]
    # Find a smallest separating set among the neighbors of either end.
    k, dependence = 0, tests.marginal[x, y]
    while dependence >= 1:
        if k == min(tests.max_conditioning, MAX_SET_SIZE):
            return
        k += 1
        dependence = find_min_dependence(tests, state, x, y, x_neighbors, best[:k], 0)
        if dependence >= 1:
            dependence = find_min_dependence(tests, state, y, x, y_neighbors, best[:k], 0)

    count = len(x_neighbors)
    for i in range(count):
        union[i] = x_neighbors[i]
    for z in y_neighbors:
        union[count] = z
        count += not is_x_neighbor[z]
    # The first separating set that is found is often a false negative.
    k, dependence = _improve_set(tests, state, x, y, union[:count], x, best, k, trial)
    for i in range(len(triples)):
        z = triples[i, 1]
        # At the cap on conditioning sets, it has to be enough that z was not needed.
        size, other_dependence = _copy_toggled(best[:k], z, alternative), 1.0
        if size <= tests.max_conditioning and not state.stop[0]:
            _, other_dependence = _improve_set(
                tests, state, x, y, union[:count], z, alternative, size, trial
            )
        both_separate = other_dependence < 1
        margin = (
            other_dependence - dependence if both_separate else min(other_dependence, _MAX_WEIGHT)
        )
        weights[i] = margin if size > k else -margin


@non_allocating_step
def _improve_set(
    tests: Any,
    state: SeparatorState,
    x: int,
    y: int,
    columns: IntArray,
    fixed_column: int,
    members: IntArray,
    k: int,
    trial: IntArray,
) -> tuple[int, float]:
    """Add or drop one of `columns`, other than `fixed_column`, while that lowers the dependence.

    The set is the first `k` of `members`, which is overwritten, as is `trial`. Return its final
    size, and the dependence of `x` and `y` given it.
    """
    min_dependence = compute_dependence(tests, x, y, members[:k], 0)
    while True:
        best_column = -1
        for z in columns:
            size = _copy_toggled(members[:k], z, trial)
            if size <= tests.max_conditioning and z != fixed_column:
                dependence = compute_dependence(tests, x, y, trial[:size], 0)
                if dependence < min_dependence:
                    min_dependence, best_column = dependence, z
        consume_budget(state, len(columns))
        if best_column < 0:
            return k, min_dependence
        k = _copy_toggled(members[:k], best_column, members)


@non_allocating_step
def _copy_toggled(members: IntArray, z: int, result: IntArray) -> int:
    """Copy `members` to `result`, without `z` if it is one and else with it. Return the size."""
    count = 0
    for member in members:
        result[count] = member
        count += member != z
    result[count] = z
    return count + (count == len(members))
