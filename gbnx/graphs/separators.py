"""The conditional independences of a DAG: a minimal d-separator for each pair that has one.

A pair can have exponentially many minimal separators, so only one is computed, by two breadth-first
searches of the moral graph of the pair's ancestors (van der Zander, Liśkiewicz and Textor, 2019).
"""

from typing import NamedTuple

import networkx as nx
import numpy as np

from gbnx.graphs.arrays import list_neighbors, to_matrix
from gbnx.support.compiling import kernel, non_allocating_step
from gbnx.support.numerics import split_blocks
from gbnx.support.types import BoolArray, IntArray, Nodes

type Neighbors = tuple[IntArray, IntArray]
"""The offsets and the neighbors, as from `list_neighbors`."""


class Independences(NamedTuple):
    """``separators[offsets[i]:offsets[i + 1]]`` separates ``pairs[i]``, earlier node first."""

    pairs: IntArray
    offsets: IntArray
    separators: IntArray


def list_implied_independences(G: nx.DiGraph, order: Nodes, measured: BoolArray) -> Independences:
    """Return the independences of `G` among `measured` nodes, indexed by topological `order`."""
    dag, size = to_matrix(G.edges, order), len(order)
    ancestors = np.eye(size, dtype=np.bool_)
    for v in range(size):
        ancestors[v] |= ancestors[dag[:, v]].any(axis=0)
    reflexive = dag | np.eye(size, dtype=np.bool_)
    parents, children = list_neighbors(reflexive.T), list_neighbors(reflexive)
    pairs = np.ascontiguousarray(np.argwhere(np.triu(np.outer(measured, measured) & ~dag, 1)))
    cells = [np.empty(0, np.int64)]
    for block in split_blocks(len(pairs), size):  # Short calls let Ctrl-C work.
        flags = _find_separators(pairs[block], ancestors, measured, parents, children)
        cells.append(np.flatnonzero(flags) + block.start * size)
    rows, members = np.divmod(np.concatenate(cells), max(size, 1))
    is_separable = np.ones(len(pairs), np.bool_)
    is_separable[rows[members == pairs[rows, 0]]] = False
    counts = np.bincount(rows, minlength=len(pairs))[is_separable]
    return Independences(
        pairs[is_separable], np.append(0, counts.cumsum()), members[is_separable[rows]]
    )


@kernel
def _find_separators(
    pairs: IntArray,
    ancestors: BoolArray,
    measured: BoolArray,
    parents: Neighbors,
    children: Neighbors,
) -> BoolArray:
    """Flag, in a row for each pair (x, y), its separator. If it has none, x itself is flagged.

    `parents` and `children` include the node itself.
    """
    separators = np.zeros((len(pairs), len(measured)), np.bool_)
    boundaries, queue = np.zeros_like(separators), np.empty(len(measured), np.int64)
    for i in range(len(pairs)):
        x, y = pairs[i, 0], pairs[i, 1]
        marks = np.zeros((2, 2, len(measured)), np.bool_)
        # The separator is the part of y's measured boundary that is reachable from x.
        _find_boundary(y, x, ancestors, measured, parents, children, boundaries[i], queue, marks[0])
        separators[i, x] = boundaries[i, x]
        _find_boundary(
            x, y, ancestors, boundaries[i], parents, children, separators[i], queue, marks[1]
        )
    return separators


@non_allocating_step
def _find_boundary(
    origin: int,
    other: int,
    ancestors: BoolArray,
    is_blocker: BoolArray,
    parents: Neighbors,
    children: Neighbors,
    boundary: BoolArray,
    queue: IntArray,
    marks: BoolArray,
) -> None:
    """Flag in `boundary` the first blocker on each path from `origin`.

    The paths are those of the moral graph of the ancestors of `origin` and `other`. `queue` and the
    two clear rows of `marks` are workspace.
    """
    is_queued, is_expanded = marks[0], marks[1]
    queue[0], is_queued[origin], head, tail = origin, True, 0, 1
    while head < tail:
        v, head = queue[head], head + 1
        if v != origin and is_blocker[v]:
            boundary[v] = True
            continue
        # In the moral graph, a node and its parents are all neighbors.
        for child in children[1][children[0][v] : children[0][v + 1]]:
            if not is_expanded[child] and (ancestors[origin, child] or ancestors[other, child]):
                is_expanded[child] = True
                for u in parents[1][parents[0][child] : parents[0][child + 1]]:
                    if not is_queued[u]:
                        queue[tail], is_queued[u], tail = u, True, tail + 1
