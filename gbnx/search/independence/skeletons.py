"""Learning the skeleton: two nodes are linked exactly when they have no separating set."""

from typing import Any, NamedTuple

import numpy as np

from gbnx.search.independence.separating_sets import (
    MAX_SET_SIZE,
    SeparatorState,
    find_min_dependence,
)
from gbnx.support.compiling import kernel, non_allocating_step
from gbnx.support.types import BoolArray, FloatArray, IntArray

_MAX_ENUMERATED_BLANKET = 8  # A larger one has more subsets than the shrinking neighbor sets do.
_MAX_MIN_MEMBERS = 10  # Each one doubles the subsets, and pruning handles the rest.


class Skeleton(NamedTuple):
    """Symmetric matrices over the pairs of nodes, which the kernels overwrite.

    Attributes
    ----------
    links
        The pairs that no test has separated.
    required
        The pairs that the constraints link.
    strength
        The least dependence that was seen.
    blankets
        The pairs in each other's Markov blankets, or none if those are unknown or incomplete.
    """

    links: BoolArray
    required: BoolArray
    strength: FloatArray
    blankets: BoolArray


@kernel
def prune_links(
    tests: Any, state: SeparatorState, skeleton: Skeleton, blanket_sizes: IntArray
) -> None:
    """Remove each optional link that has a separating set, trying the smallest sets first.

    Sets come from the neighbors of either end, as they were when that size began, so the order of
    the pairs does not matter. Where one end has a small blanket, they come from that instead.
    """
    links, required, strength, blankets = skeleton
    neighbors, blanket = np.empty(len(links), np.int64), np.empty(len(links), np.int64)
    for k in range(1, min(tests.max_conditioning, MAX_SET_SIZE) + 1):
        previous_links, given, has_larger_sets = links.copy(), np.empty(k, np.int64), False
        for x in range(len(links)):
            degree = _list_flagged(previous_links[x], neighbors)
            _list_flagged(blankets[x], blanket)
            for y in neighbors[:degree]:
                smaller_size = min(blanket_sizes[x], blanket_sizes[y])
                by_blanket = blankets[x, y] and smaller_size <= _MAX_ENUMERATED_BLANKET
                is_left_to_y = by_blanket and blanket_sizes[x] > smaller_size
                if not links[x, y] or required[x, y] or is_left_to_y or state.stop[0]:
                    continue
                columns = blanket[:smaller_size] if by_blanket else neighbors[:degree]
                has_larger_sets |= len(columns) - 1 > k
                dependence = find_min_dependence(tests, state, x, y, columns, given, 0)
                strength[x, y] = strength[y, x] = min(strength[x, y], dependence)
                links[x, y] = links[y, x] = dependence >= 1
        if not has_larger_sets:
            break


@non_allocating_step
def _list_flagged(flags: BoolArray, indices: IntArray) -> int:
    """Write the indices of the true `flags` to the start of `indices`, and return their count."""
    count = 0
    for i in range(len(flags)):
        indices[count] = i
        count += flags[i]
    return count


@kernel
def restrict_by_max_min(tests: Any, state: SeparatorState, skeleton: Skeleton) -> None:
    """Narrow each node's links by the max-min heuristic, to a superset of its neighbors.

    The candidate to join next is the one whose least dependence, given any subset of those that
    have joined, is the greatest. A candidate is dropped as soon as a subset separates it.
    """
    links, required, size = skeleton.links, skeleton.required, len(skeleton.links)
    min_dependence = np.empty(size)  # It is 0 for a column that has joined or is no candidate.
    members, given = np.empty(_MAX_MIN_MEMBERS, np.int64), np.empty(_MAX_MIN_MEMBERS, np.int64)
    for x in range(size):
        for y in range(size):
            marginal = tests.marginal[x, y] if links[x, y] else 0.0
            min_dependence[y] = np.inf if required[x, y] else marginal
        for count in range(_MAX_MIN_MEMBERS):
            newest = 0
            for y in range(size):
                newest = y if min_dependence[y] > min_dependence[newest] else newest
            if min_dependence[newest] < 1 or state.stop[0]:
                break
            # The subsets without the newest member have been tried before.
            members[count], given[0], min_dependence[newest] = newest, newest, 0.0
            for y in range(size):
                for k in range(1, min(count + 1, tests.max_conditioning) + 1):
                    if min_dependence[y] < 1 or required[x, y] or state.stop[0]:
                        break
                    dependence = find_min_dependence(
                        tests, state, x, y, members[:count], given[:k], 1
                    )
                    min_dependence[y] = min(min_dependence[y], dependence)
                    if dependence < 1:
                        links[x, y] = links[y, x] = False
