"""The compiled kernel that removes a node from a causal order and reinserts it elsewhere.

As a node moves past another, each may gain or lose the other as a candidate parent. Usually neither
parent set is affected, which takes two lookups to see. An affected node adds and drops parents
until no change improves its score (grow-shrink).

The same parent sets recur, and their improving changes do not depend on the order. So those are
cached in a ring buffer, under a hash of the node and its parents. An entry is a function of that
key alone: the cache affects the speed, never the result.

The helper functions are compiled into the kernel, and stay plain Python when a user-defined score
runs through the kernel's uncompiled source.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gbnx.scores.local import score_parents
from gbnx.support.compiling import non_allocating_kernel, non_allocating_step
from gbnx.support.types import FloatArray, IntArray

FORBIDDEN, OPTIONAL, LINKED, REQUIRED = range(4)
"""In ``rule[v, u]``, whether u may be a parent of v. The last two are set for both directions."""

HASH, COUNT, PARENTS = range(3)
"""The layout of a parent set's row. Its parents are sorted."""

WRITE_COUNT, CAPACITY, OPERATION_COUNT = range(3)
"""The layout of the cache's `counters`."""

PARENT, _CANDIDATE = 1, 2
_LOOKUP_COST = 1500  # The operation count of a cache lookup.


class ScoreCache(NamedTuple):
    """The ring buffer of scored parent sets.

    The entry at ``i`` has the score in ``gain[i]``. From ``i + 2`` come the parents whose removal
    improves it, up to ``node[i]``, and then those whose addition does, up to ``node[i + 1]``.
    """

    slots: IntArray  # By hash modulo their number: the hash, and the write count at insertion.
    node: NDArray[np.int32]
    gain: FloatArray
    counters: IntArray
    workspace: FloatArray


class OrderState(NamedTuple):
    """An order and its DAG. `parent_set` and `role` have two more rows than nodes, for trials."""

    order: IntArray
    rank: IntArray  # Twice the position, so that a moving node can rank between two others.
    parent_set: IntArray
    score: FloatArray
    role: NDArray[np.int8]  # In [v, u]: 0, `PARENT`, or `_CANDIDATE` if adding u improves.
    rule: NDArray[np.int8]
    keys: IntArray  # A parent set's hash is the XOR of its members' keys.
    limit: int  # No optional parent is kept beyond this many.
    max_parents: int
    tie_tolerance: float


@non_allocating_step
def _look_up_parent_set(state: OrderState, cache: ScoreCache, terms: Any, row: int, v: int) -> int:
    """Return the cache index of the parent set of `v` in `row`. Compute the entry on a miss."""
    key, k, size = state.parent_set[row, HASH], state.parent_set[row, COUNT], len(state.order)
    write_count, capacity = cache.counters[WRITE_COUNT], cache.counters[CAPACITY]
    slot, max_age = key & (len(cache.slots) - 1), capacity - 2 * (size + 2)
    cache.counters[OPERATION_COUNT] += _LOOKUP_COST
    if cache.slots[slot, 0] == key and write_count - cache.slots[slot, 1] < max_age:
        return cache.slots[slot, 1] & (capacity - 1)

    index, parents = write_count & (capacity - 1), state.parent_set[row, PARENTS : PARENTS + k]
    rule, gain = state.rule[v], cache.workspace[0]
    cache.gain[index] = score_parents(terms, v, parents, cache.workspace, False)
    end = index + 2
    for u in parents:
        if rule[u] == OPTIONAL and (gain[u] > state.tie_tolerance or k > state.limit):
            cache.node[end], cache.gain[end] = u, gain[u]
            end += 1
        gain[u] = -1.0  # The next loop must not list a parent as an addition.
    cache.node[index] = end
    for u in range(size):
        if gain[u] > state.tie_tolerance and rule[u] == OPTIONAL:
            cache.node[end], cache.gain[end] = u, gain[u]
            end += 1
    cache.node[index + 1] = end
    cache.slots[slot, 0], cache.slots[slot, 1] = key, write_count
    cache.counters[WRITE_COUNT] += end - index
    # The cost model of `score_parents`: quadratic in the parent count, and linear in the nodes.
    cache.counters[OPERATION_COUNT] += (k + 7) ** 2 * (size + 4 * k + 30)
    return index


@non_allocating_step
def _toggle_parent(parent_set: IntArray, keys: IntArray, u: int) -> None:
    """Add the parent `u` to a parent set, or drop it if it is there."""
    parent_set[HASH] ^= keys[u]
    i, end = PARENTS, PARENTS + parent_set[COUNT]
    while i < end and parent_set[i] < u:
        i += 1
    if i < end and parent_set[i] == u:
        for j in range(i, end - 1):
            parent_set[j] = parent_set[j + 1]
        parent_set[COUNT] -= 1
    else:
        for j in range(end, i, -1):
            parent_set[j] = parent_set[j - 1]
        parent_set[i] = u
        parent_set[COUNT] += 1


@non_allocating_step
def _refit_parents(
    state: OrderState, cache: ScoreCache, terms: Any, source: int, row: int, v: int, u: int
) -> float:
    """Copy the parent set of `v` from `source` to `row`, toggle `u` if any, and grow and shrink it.

    Return its score. The roles are brought up to date, except in the last row.
    """
    parent_set, rank = state.parent_set[row], state.rank
    for i in range(PARENTS + state.parent_set[source, COUNT]):
        parent_set[i] = state.parent_set[source, i]
    best_score, added, is_final, index = -np.inf, False, False, 0
    while True:
        if u >= 0:
            _toggle_parent(parent_set, state.keys, u)
        index = _look_up_parent_set(state, cache, terms, row, v)
        if added and cache.gain[index] <= best_score:  # The gain was rounding error: undo it.
            added, is_final = False, True
            continue
        if parent_set[COUNT] <= state.limit:
            best_score = max(best_score, cache.gain[index])
        u, best = -1, -np.inf
        for i in range(
            index + 2, cache.node[index + 1 if parent_set[COUNT] < state.limit else index]
        ):
            if cache.gain[i] > best and rank[cache.node[i]] < rank[v]:
                u, best, added = (
                    cache.node[i],
                    cache.gain[i] + state.tie_tolerance,
                    i >= cache.node[index],
                )
        if u < 0 or is_final:
            break
    if row <= len(rank):
        role = state.role[row]
        for i in range(len(role)):
            role[i] = 0
        for i in range(cache.node[index], cache.node[index + 1]):
            role[cache.node[i]] = _CANDIDATE
        for i in range(parent_set[COUNT]):
            role[parent_set[PARENTS + i]] = PARENT
    return cache.gain[index] if parent_set[COUNT] <= state.max_parents else -np.inf


@non_allocating_step
def _move_node(
    state: OrderState,
    cache: ScoreCache,
    terms: Any,
    v: int,
    end: int,
    max_loss: float,
    change: FloatArray,
) -> int:
    """Move `v` toward position `end`, and return the last position reached.

    `change` receives the change in score at each position. The move ends at a required arc, or at a
    loss above `max_loss`. It is applied only if `max_loss` is infinite, and is otherwise a trial.
    """
    order, rank, size, is_applied = state.order, state.rank, len(state.order), max_loss == np.inf
    position = start = rank[v] // 2
    step, node_role, neighbor_role = (
        (1, _CANDIDATE, PARENT) if end > start else (-1, PARENT, _CANDIDATE)
    )
    row, node_change, neighbor_change, rule = v, 0.0, 0.0, state.rule[v]
    while position != end and node_change + neighbor_change > -max_loss:
        # Skip the unaffected nodes. Unsigned indices avoid the wraparound check.
        role, total_change = state.role[row], node_change + neighbor_change
        while position != end:
            w = order[np.uint64(position + step)]
            index = np.uint64(w)
            if (
                rule[index] > OPTIONAL
                or role[index] == node_role
                or state.role[index, np.uint64(v)] == neighbor_role
            ):
                break
            position += step
            change[np.uint64(position)] = total_change
        if position == end or rule[w] == REQUIRED:
            break
        position += step
        rank[v] = 2 * position + step
        if rule[w] == LINKED or role[w] == node_role:
            source, row = row, v if is_applied else size
            node_change = _refit_parents(state, cache, terms, source, row, v, w) - state.score[v]
        if rule[w] == LINKED or state.role[w, v] == neighbor_role:
            score = _refit_parents(state, cache, terms, w, w if is_applied else size + 1, w, v)
            neighbor_change += score - state.score[w]
            if is_applied:
                state.score[w] = score
        change[position] = node_change + neighbor_change
    if is_applied:
        state.score[v] = cache.gain[_look_up_parent_set(state, cache, terms, v, v)]
        for i in range(start, position, step):
            order[i] = order[i + step]
            rank[order[i]] = 2 * i
        order[position] = v
    rank[v] = 2 * (position if is_applied else start)
    return position


@non_allocating_step
def _draw_position(
    change: FloatArray, temperature: float, tie_tolerance: float, uniform: float
) -> int:
    """Draw an index of `change`, which is overwritten. Its values come in long, equal runs."""
    best, previous, total, weight = 0.0, np.inf, 0.0, 0.0
    for value in change:
        if value != previous:
            best, previous = max(best, value), value
    previous = np.inf
    for i in range(len(change)):
        if change[i] != previous:
            previous = change[i]
            loss = best - previous
            if loss <= tie_tolerance:
                weight = 1.0
            else:
                weight = math.exp(-loss / temperature) if temperature else 0.0
        change[i] = total = total + weight
    selected = 0
    for i in range(len(change) - 1):
        selected += change[i] <= uniform * total
    return selected


@non_allocating_kernel
def sweep_nodes(
    terms: Any,
    state: OrderState,
    cache: ScoreCache,
    nodes: IntArray,
    targets: IntArray,
    draws: FloatArray,
    temperature: float,
    max_loss: float,
    change: FloatArray,
    new_parent: int,
) -> None:
    """Move each of `nodes` to its entry of `targets`. If that is -1, draw a position and record it.

    Positions are drawn, by the uniform `draws`, in proportion to ``exp(score / temperature)``. At a
    temperature of zero, that is one of the best.

    If `targets` is empty, only grow and shrink the parent sets of `nodes`; given a `new_parent`, of
    those that it improves. A separate kernel for that would compile the score a second time.
    """
    for i in range(len(nodes)):
        v = nodes[i]
        if not len(targets):
            if new_parent < 0 or state.role[v, new_parent] == _CANDIDATE:
                state.score[v] = _refit_parents(state, cache, terms, v, v, v, new_parent)
            continue
        if targets[i] < 0:
            change[state.rank[v] // 2] = 0.0
            first = _move_node(state, cache, terms, v, 0, max_loss, change)
            last = _move_node(state, cache, terms, v, len(state.order) - 1, max_loss, change)
            targets[i] = first + _draw_position(
                change[first : last + 1], temperature, state.tie_tolerance, draws[i]
            )
        targets[i] = _move_node(state, cache, terms, v, targets[i], np.inf, change)
