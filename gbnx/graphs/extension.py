"""Extension of a partially directed graph to a DAG (Dor and Tarsi, 1992)."""

import numpy as np

from gbnx.graphs.arrays import list_neighbors
from gbnx.support.compiling import kernel, select_implementation, step
from gbnx.support.types import BoolArray, FloatArray, IntArray

type SinkCost = tuple[bool, bool, bool, bool]
"""Whether a sink would break a constraint, reverse an arc, drop an edge, and add a collider."""

WEIGHT_TOLERANCE = 1e-6
"""Collider weights that differ by less are equal."""


def extend_to_dag(pattern: BoolArray) -> BoolArray:
    """Orient the undirected edges of `pattern` with no cycle and, if possible, no new collider.

    Sinks are removed one at a time. A node can be a sink if it has no remaining child, and if
    orienting its edges toward it creates no collider. Higher indices are tried first, so an
    unconstrained edge points to the higher index. If `pattern` has a directed cycle, as conflicting
    tests can produce, some of its arcs are reversed.
    """
    size, skeleton = len(pattern), np.ascontiguousarray(pattern | pattern.T)
    offsets, neighbors = list_neighbors(skeleton)
    return select_implementation(extend_by_weight, size)(
        arcs=skeleton,
        directed=np.ascontiguousarray(pattern & ~pattern.T),
        required=np.zeros_like(skeleton),
        max_parents=size,
        parent_limit=size,
        strength=np.empty((0, 0)),
        triples=np.empty((0, 3), np.int64),
        weights=np.empty(0),
        offsets=offsets,
        neighbors=neighbors,
        stop=np.zeros(1, np.bool_),
    )


@kernel
def extend_by_weight(
    arcs: BoolArray,
    directed: BoolArray,
    required: BoolArray,
    max_parents: int,
    parent_limit: int,
    strength: FloatArray,
    triples: IntArray,
    weights: FloatArray,
    offsets: IntArray,
    neighbors: IntArray,
    stop: BoolArray,
) -> BoolArray:
    """Return a DAG within `arcs`, by repeatedly removing the node that costs least as a sink.

    Removing a node whose `required` arcs allow it never makes the rest infeasible, so the result
    has all those arcs. A node with over `parent_limit` parents loses those of least
    `strength`. If a new collider is unavoidable, the one whose `triples` have the greatest
    `weights` is chosen.
    """
    size = len(arcs)
    dag, is_removed = np.zeros((size, size), np.bool_), np.zeros(size, np.bool_)
    free, only_collider = (False, False, False, False), (False, False, False, True)
    costs, has_cost = [free] * size, np.zeros(size, np.bool_)
    for _ in range(size):
        v = -1
        for u in range(size - 1, -1, -1):
            if is_removed[u] or (v >= 0 and (costs[v] == free or stop[0])):
                continue
            if not has_cost[u]:
                adjacent, has_cost[u] = neighbors[offsets[u] : offsets[u + 1]], True
                costs[u] = _compute_sink_cost(
                    u, adjacent, is_removed, arcs, directed, required, max_parents, parent_limit
                )
            if v < 0 or costs[u] < costs[v]:
                v = u
        if costs[v] == only_collider and not stop[0]:
            v = _select_collider(v, costs, is_removed, directed, triples, weights)
        is_removed[v] = True
        adjacent, parent_count = neighbors[offsets[v] : offsets[v + 1]], 0
        for u in adjacent:
            has_cost[u] = False
            dag[u, v] = arcs[u, v] and not is_removed[u]
            parent_count += dag[u, v]
        for _ in range(parent_count - parent_limit):
            weakest = -1
            for u in adjacent:
                optional = dag[u, v] and not required[u, v]
                if optional and (weakest < 0 or strength[u, v] < strength[weakest, v]):
                    weakest = u
            if weakest >= 0:
                dag[weakest, v] = False
    return dag


@step
def _select_collider(
    v: int,
    costs: list[SinkCost],
    is_removed: BoolArray,
    directed: BoolArray,
    triples: IntArray,
    weights: FloatArray,
) -> int:
    """Of the nodes with the cost of `v`, return the one whose new colliders weigh the most."""
    total = np.zeros(len(costs))
    for i in range(len(triples)):
        x, z, y = triples[i, 0], triples[i, 1], triples[i, 2]
        if not (is_removed[x] | is_removed[y] | directed[x, z] & directed[y, z]):
            total[z] += weights[i]
    for u in range(len(costs)):
        if not is_removed[u] and costs[u] == costs[v] and total[u] > total[v] + WEIGHT_TOLERANCE:
            v = u
    return v


@step
def _compute_sink_cost(
    v: int,
    adjacent: IntArray,
    is_removed: BoolArray,
    arcs: BoolArray,
    directed: BoolArray,
    required: BoolArray,
    max_parents: int,
    limit: int,
) -> SinkCost:
    """Return the cost of making `v` a child of all its remaining neighbors."""
    has_required_child = has_child = adds_collider = False
    parent_count, required_count = 0, 0
    for u in adjacent:
        if is_removed[u]:
            continue
        parent_count += arcs[u, v]
        required_count += required[u, v]
        if directed[v, u]:
            has_child = True
            has_required_child |= required[v, u] and not required[u, v]
        elif arcs[u, v] and not (directed[u, v] or has_child or adds_collider):
            for w in adjacent:
                if w != u and not is_removed[w] and arcs[w, v] and not (arcs[u, w] or arcs[w, u]):
                    adds_collider = True
    is_infeasible = has_required_child or required_count > max_parents
    return is_infeasible, has_child, parent_count > limit, adds_collider
