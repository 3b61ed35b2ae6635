"""The best of all DAGs, by dynamic programming over sets of nodes (Silander and Myllymäki, 2006).

A set is an integer with a bit for each member. ``table[v]`` has an entry for each set of the nodes
other than v, indexed by the set's bits with that of v deleted.
"""

import numpy as np
from numpy.typing import NDArray

from gbnx.scores.local import INFEASIBLE_PENALTY
from gbnx.support.compiling import kernel
from gbnx.support.types import BoolArray, FloatArray, IntArray

type Sizes = NDArray[np.int8]


@kernel
def keep_best_subsets(
    row: FloatArray, counts: Sizes, masks: IntArray, limit: int, max_parents: int
) -> None:
    """Replace each score in a node's `row` by the best over the subsets of that set.

    `masks` has the bit sets of its forbidden, required and linked parents. It has at most `limit`
    parents if any is optional, and otherwise `max_parents`.
    """
    forbidden, required, linked = masks[0], masks[1], masks[2]
    # Required parents can leave no choice.
    infeasible_score = (row[0] if row[0] > -np.inf else 0.0) - INFEASIBLE_PENALTY
    for subset in range(len(row)):
        optional = subset & ~(required | linked)
        if (
            subset & forbidden
            or required & ~subset
            or counts[subset] > (limit if optional else max_parents)
        ):
            row[subset] = -np.inf
        elif not optional and row[subset] == -np.inf:
            row[subset] = infeasible_score
    bit_value = 1
    while bit_value < len(row):
        if not bit_value & linked:  # A linked predecessor must be a parent.
            for block in range(0, len(row), 2 * bit_value):
                for subset in range(block, block + bit_value):
                    # Unsigned indices avoid the wraparound check.
                    smaller, larger = np.uint64(subset), np.uint64(subset + bit_value)
                    row[larger] = row[smaller] if row[smaller] > row[larger] else row[larger]
        bit_value *= 2


@kernel
def select_best_dag(
    table: FloatArray, masks: IntArray, tie_tolerance: float, total: FloatArray, dag: BoolArray
) -> None:
    """Set the arcs of the best DAG in `dag`, given the rows from `keep_best_subsets`.

    `total` is overwritten with the best score of each set as the start of an order.
    """
    size = len(table)
    total[0] = 0.0
    for members in range(1, 1 << size):
        best = -np.inf
        for v in range(size):
            predecessors = members & ~(1 << v)
            score = total[predecessors] + table[v, predecessors - (predecessors >> (v + 1) << v)]
            best = score if predecessors != members and score > best else best
        total[members] = best

    members = (1 << size) - 1
    while members:
        for v in range(size - 1, -1, -1):
            predecessors = members & ~(1 << v)
            subset = predecessors - (predecessors >> (v + 1) << v)
            if (
                predecessors != members
                and total[predecessors] + table[v, subset] >= total[members] - tie_tolerance
            ):
                best = table[v, subset]
                for bit in range(size - 2, -1, -1):
                    smaller_subset = subset & ~(1 << bit)
                    if smaller_subset != subset and (
                        masks[v, 2] >> bit & 1 or table[v, smaller_subset] < best - tie_tolerance
                    ):
                        dag[bit + (bit >= v), v] = True
                    else:
                        subset = smaller_subset
                members = predecessors
                break
