"""The hill-climbing loop, on arrays.

``gain[v, u]`` holds the change in score from adding or removing u as a parent of v. A move changes
the parents of one or two nodes, so only their rows are computed again. Each node also keeps its
descendants as a bit set, which makes the test for a cycle one look-up, and its best candidate
parent, which makes a step cost O(nodes + arcs).
"""

from typing import Any

import numpy as np

from gbnx.scores.local import score_parents
from gbnx.support.compiling import kernel, non_allocating_step, step
from gbnx.support.types import BoolArray, FloatArray, IntArray

ADD, REMOVE, REVERSE = 0, 1, 2


@kernel
def climb_graph(
    terms: Any,
    workspace: FloatArray,
    dag: BoolArray,
    allowed: BoolArray,
    required_links: BoolArray,
    max_parents: int,
    order: IntArray,
    tabu: int,
    perturbations: FloatArray,
    tie_tolerance: float,
    stop: BoolArray,
) -> list[tuple[int, int, int, float]]:
    """Climb from `dag`, overwrite it with the best graph seen, and return the moves to there.

    A move is (kind, tail, head, change in score). Arcs in `required_links` are never removed. Of
    moves within `tie_tolerance` of each other, additions come before removals before reversals, and
    then the earlier tail and head in `order`. The last `tabu` graphs are not revisited, and as many
    moves that do not improve are tried. Each of the uniform `perturbations` first makes a random
    move.
    """
    size = len(dag)
    gain = np.empty((size, size))
    parents = np.empty((size, size), np.int64)
    descendants = np.zeros((size, (size + 63) // 64), np.int64)
    parent_counts, rank = np.zeros(size, np.int64), np.zeros(size, np.int64)
    best_candidate, is_stale = np.zeros(size, np.int64), np.zeros(size, np.int64)
    tabu_list, signature = np.zeros(tabu, np.int64), 0
    for v in range(size):
        rank[order[v]] = v
        for u in range(size):
            if dag[u, v]:
                parents[v, parent_counts[v]] = u
                parent_counts[v] += 1
                signature ^= _hash_arc(u, v)
        _update_gains(terms, workspace, v, parents[v, : parent_counts[v]], gain[v])
    _find_descendants(parents, parent_counts, descendants, is_stale)

    moves = [(0, 0, 0, 0.0) for _ in range(0)]
    total, best_total, best_length, non_improving_moves = 0.0, 0.0, 0, 0
    while not stop[0]:
        is_perturbing = len(moves) < len(perturbations)
        for i in range(tabu):
            if not moves or i == len(moves) % tabu:
                tabu_list[i] = signature

        kind = tail = head = -1
        best, best_key = -np.inf, 0
        for v in range(size):
            u = best_candidate[v]
            if (
                is_stale[v]
                or (u >= 0 and _has_path(descendants, v, u))
                or (tabu > 0 and _is_tabu(tabu_list, signature ^ _hash_arc(u, v)))
            ):
                u, top_gain, is_stale[v] = -1, -np.inf, False
                for w in order:
                    if gain[v, w] <= top_gain + tie_tolerance or dag[w, v] or not allowed[w, v]:
                        continue
                    if tabu > 0 and _is_tabu(tabu_list, signature ^ _hash_arc(w, v)):
                        is_stale[v] = True  # The tabu entry expires, so search again after a move.
                    elif not _has_path(descendants, v, w):
                        u, top_gain = w, gain[v, w]
                best_candidate[v] = u
            if u >= 0 and parent_counts[v] < max_parents and not is_perturbing:
                key = rank[u] * size + rank[v]
                if _is_better(gain[v, u], key, best, best_key, tie_tolerance):
                    kind, tail, head, best, best_key = ADD, u, v, gain[v, u], key
        for v in range(size):
            for i in range(parent_counts[v]):
                u = parents[v, i]
                for move in range(REMOVE, REVERSE + 1):
                    move_gain = gain[v, u] if move == REMOVE else gain[v, u] + gain[u, v]
                    key = (move * size + rank[u]) * size + rank[v]
                    if is_perturbing and move_gain > -np.inf:  # Rank the moves at random.
                        draw = int(perturbations[len(moves)] * 2**30)
                        move_gain = (_hash_arc(key, draw) >> 11) / 2**32
                    if not _is_better(move_gain, key, best, best_key, tie_tolerance):
                        continue
                    next_signature, is_legal = signature ^ _hash_arc(u, v), not required_links[u, v]
                    if move == REVERSE:
                        next_signature ^= _hash_arc(v, u)
                        is_legal = allowed[v, u] and parent_counts[u] < max_parents
                        for j in range(parent_counts[v]):
                            is_legal &= j == i or not _has_path(descendants, u, parents[v, j])
                    if is_legal and not (tabu > 0 and _is_tabu(tabu_list, next_signature)):
                        kind, tail, head, best, best_key = move, u, v, move_gain, key

        if kind < 0 and is_perturbing:
            perturbations = perturbations[:0]
            continue
        if kind < 0 or (
            not is_perturbing and best <= tie_tolerance and non_improving_moves == tabu
        ):
            break
        non_improving_moves += not is_perturbing and best <= tie_tolerance

        change = 0.0
        for flip in range(2 if kind == REVERSE else 1):
            u, v = (head, tail) if flip else (tail, head)
            change += gain[v, u]
            signature ^= _hash_arc(u, v)
            _toggle_arc(dag, parents, parent_counts, u, v)
            _update_gains(terms, workspace, v, parents[v, : parent_counts[v]], gain[v])
            is_stale[v] = True
        if kind == ADD:
            for u in range(size):
                if _has_path(descendants, u, tail):
                    for word in range(descendants.shape[1]):
                        descendants[u, word] |= descendants[head, word]
        else:
            _find_descendants(parents, parent_counts, descendants, is_stale)
        moves.append((kind, tail, head, change))
        total += change
        if total > best_total + tie_tolerance or is_perturbing or tabu == 0:
            best_total, best_length, non_improving_moves = total, len(moves), 0

    while len(moves) > best_length:
        kind, tail, head, _ = moves.pop()
        dag[tail, head], dag[head, tail] = kind != ADD, False
    return moves


@step
def _is_better(gain: float, key: int, best: float, best_key: int, tie_tolerance: float) -> bool:
    """Return whether `gain` exceeds `best`, or ties with it and has the lower `key`."""
    return gain > best + tie_tolerance or (gain > best - tie_tolerance and key < best_key)


@step
def _update_gains(
    terms: Any, workspace: FloatArray, v: int, parents: IntArray, gain: FloatArray
) -> None:
    """Overwrite `gain` for node `v`."""
    score_parents(terms, v, parents, workspace, True)
    for u in range(len(gain)):
        gain[u] = workspace[0, u]


@step
def _toggle_arc(dag: BoolArray, parents: IntArray, parent_counts: IntArray, u: int, v: int) -> None:
    """Add the arc u -> v, or remove it if it is there."""
    dag[u, v] = not dag[u, v]
    if dag[u, v]:
        parents[v, parent_counts[v]] = u
        parent_counts[v] += 1
        return
    parent_counts[v] -= 1
    for i in range(parent_counts[v]):
        if parents[v, i] == u:
            parents[v, i] = parents[v, parent_counts[v]]


@step
def _find_descendants(
    parents: IntArray, parent_counts: IntArray, descendants: IntArray, is_stale: IntArray
) -> None:
    """Recompute each node's `descendants`, itself included, and flag the changes in `is_stale`."""
    size, words = descendants.shape
    scratch = np.zeros((size, words + 2), np.int64)
    child_counts, queue = scratch[:, words], scratch[:, words + 1]
    for v in range(size):
        for i in range(parent_counts[v]):
            child_counts[parents[v, i]] += 1
    queue_end = 0
    for v in range(size):
        if child_counts[v] == 0:
            queue[queue_end] = v
            queue_end += 1
    for queue_start in range(size):
        v = queue[queue_start]
        scratch[v, v >> 6] |= 1 << (v & 63)
        for word in range(words):
            is_stale[v] |= descendants[v, word] != scratch[v, word]
            descendants[v, word] = scratch[v, word]
        for i in range(parent_counts[v]):
            u = parents[v, i]
            for word in range(words):
                scratch[u, word] |= scratch[v, word]
            child_counts[u] -= 1
            if child_counts[u] == 0:
                queue[queue_end] = u
                queue_end += 1


@step
def _has_path(descendants: IntArray, u: int, v: int) -> bool:
    """Return whether `v` is `u` or one of its descendants."""
    return (descendants[u, v >> 6] >> (v & 63)) & 1 == 1


@step
def _hash_arc(u: int, v: int) -> int:
    """Hash a pair. A graph's signature is the XOR of its arcs' (Zobrist hashing)."""
    mixed = np.multiply((u << 32) + v + 1, 0x2545F4914F6CDD1D)  # It wraps, in Python too.
    mixed = np.multiply(mixed ^ (mixed >> 29), 0x5851F42D4C957F2D)
    return mixed ^ (mixed >> 32)


@non_allocating_step
def _is_tabu(tabu_list: IntArray, signature: int) -> bool:
    """Return whether `signature` is in `tabu_list`."""
    is_present = False
    for other in tabu_list:
        is_present |= other == signature
    return is_present
