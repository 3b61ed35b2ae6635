"""Orient a skeleton as a DAG that obeys the constraints, even if the tests contradict each other.

Directions are fixed in order of priority: the constraints, then the significant colliders from the
strongest down, each only if it is consistent with the earlier ones. The other links are oriented so
as to add no collider. Last, arcs are reversed while that raises the total weight of the colliders.
If the tests are consistent, this is the textbook result.
"""

import numpy as np

from gbnx.graphs.constraints import ConstraintMatrices
from gbnx.graphs.equivalence import compute_patterns, propagate_directions
from gbnx.graphs.extension import WEIGHT_TOLERANCE, extend_by_weight
from gbnx.search.independence.colliders import weigh_colliders
from gbnx.search.independence.dependence import AnyTests, run_kernel
from gbnx.search.independence.separating_sets import SeparatorState
from gbnx.search.independence.skeletons import Skeleton
from gbnx.support.compiling import kernel, step
from gbnx.support.types import BoolArray, FloatArray, IntArray

_MAX_TRIPLES = 40_000_000  # Listing this many takes a gigabyte.


def orient_skeleton(
    tests: AnyTests,
    state: SeparatorState,
    skeleton: Skeleton,
    rules: ConstraintMatrices,
    limit: int,
) -> tuple[BoolArray, BoolArray]:
    """Return a DAG on the links, and its pattern. Only required arcs may exceed `limit` parents."""
    links, strength, size = skeleton.links, skeleton.strength, len(skeleton.links)
    tails, neighbors = np.divmod(np.flatnonzero(links), size)
    start = tails.searchsorted(np.arange(size + 1))
    max_triples = int(np.square(start[1:] - start[:-1]).sum()) // 2
    state.check_budget(too_dense=max_triples > _MAX_TRIPLES)
    triples, weights = run_kernel(
        weigh_colliders, tests, state, links, rules.allowed, start, neighbors, max_triples
    )
    state.check_budget()

    arcs, directed = links & rules.allowed, rules.required.copy()
    if (one_way := arcs > arcs.T).any():
        strongest = np.argwhere(one_way)[np.argsort(-strength[one_way], stable=True)]
        _add_colliders(
            strongest.take([0, 1, 0], axis=1), directed, limit, start, neighbors, state.stop
        )
        arcs = (arcs & arcs.T) | directed
    significant = weights >= 1
    colliders = triples[significant][np.argsort(-weights[significant], stable=True)]
    _add_colliders(colliders, directed, limit, start, neighbors, state.stop)

    dag = extend_by_weight(
        arcs,
        directed,
        rules.required | rules.linked,
        rules.max_parents,
        limit,
        strength,
        triples,
        weights,
        start,
        neighbors,
        state.stop,
    )
    _reverse_arcs_greedily(
        dag, rules.allowed, limit, triples, weights, start, neighbors, state.stop
    )
    state.check_budget()
    return dag, _build_pattern(dag, rules.allowed, triples[weights > WEIGHT_TOLERANCE], colliders)


def _build_pattern(
    dag: BoolArray, allowed: BoolArray, supported: IntArray, significant: IntArray
) -> BoolArray:
    """Undirect arcs that follow from no `supported` collider or oppose a `significant` one."""
    pattern = (dag | dag.T) & allowed
    x, z, y = supported.T
    x, z, y = supported[dag[x, z] & dag[y, z]].T
    pattern[z, x] = pattern[z, y] = False
    propagate_directions(pattern)
    x, z, y = significant.T
    pattern[x, z] |= dag[z, x]
    pattern[y, z] |= dag[z, y]
    return pattern | compute_patterns(dag[None], allowed)[0]


@kernel
def _add_colliders(
    proposals: IntArray,
    directed: BoolArray,
    limit: int,
    start: IntArray,
    neighbors: IntArray,
    stop: BoolArray,
) -> None:
    """Add each ``x -> z <- y`` to `directed`, unless it closes a cycle or exceeds `limit` parents.

    For a single arc, y is x.
    """
    for i in range(len(proposals)):
        x, z, y = proposals[i, 0], proposals[i, 1], proposals[i, 2]
        if not (directed[x, z] & directed[y, z] | directed[z, x] | directed[z, y] | stop[0]):
            _try_add_parents(x, z, y, directed, limit, start, neighbors)


@step
def _try_add_parents(
    x: int, z: int, y: int, dag: BoolArray, limit: int, start: IntArray, neighbors: IntArray
) -> bool:
    """Make `x` and `y` parents of `z` if acyclic and within `limit`. Return whether it was."""
    parent_count = 0
    for i in range(start[z], start[z + 1]):
        u = neighbors[i]
        parent_count += dag[u, z] | (u == x) | (u == y)
    if parent_count > limit:
        return False
    queue, reached = np.zeros(len(dag), np.int64), np.zeros(len(dag), np.bool_)
    queue[0], queue_start, queue_end = z, 0, 1
    while queue_start < queue_end:
        u, queue_start = queue[queue_start], queue_start + 1
        for i in range(start[u], start[u + 1]):
            v = neighbors[i]
            if dag[u, v] and not reached[v]:
                if v in (x, y):
                    return False
                queue[queue_end], reached[v], queue_end = v, True, queue_end + 1
    dag[x, z] = dag[y, z] = True
    return True


@kernel
def _reverse_arcs_greedily(
    dag: BoolArray,
    allowed: BoolArray,
    limit: int,
    triples: IntArray,
    weights: FloatArray,
    start: IntArray,
    neighbors: IntArray,
    stop: BoolArray,
) -> None:
    """Reverse arcs of `dag` for as long as that raises the total weight of its colliders."""
    size = len(dag)
    support, changed = np.empty((size, size)), True
    while changed and not stop[0]:
        # `support` is the weight of the colliders that an arc makes, or would make.
        for u in range(size):
            for i in range(start[u], start[u + 1]):
                support[u, neighbors[i]] = 0.0
        for i in range(len(triples)):
            x, z, y = triples[i, 0], triples[i, 1], triples[i, 2]
            support[x, z] += weights[i] * dag[y, z]
            support[y, z] += weights[i] * dag[x, z]
        outdated, changed = np.zeros(size, np.bool_), False
        for u in range(size):
            for i in range(start[u], start[u + 1]):
                v = neighbors[i]
                is_reversible = dag[u, v] & allowed[v, u] & ~(outdated[u] | outdated[v])
                if is_reversible and support[v, u] > support[u, v] + WEIGHT_TOLERANCE:
                    dag[u, v] = False
                    if _try_add_parents(v, u, v, dag, limit, start, neighbors):
                        outdated[u] = outdated[v] = changed = True
                    else:
                        dag[u, v] = True
