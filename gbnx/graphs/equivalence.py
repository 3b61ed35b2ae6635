"""Markov equivalence classes: the edge directions that observational data can identify.

DAGs with the same skeleton and the same unshielded colliders (a -> c <- b, with a and b not
adjacent) have the same likelihood. Their class is represented by a CPDAG, or *pattern*: an arc that
all members share is compelled, and any other is open, which is stored as two opposite arcs.
"""

import networkx as nx
import numpy as np

from gbnx.graphs.arrays import from_matrix, sort_topologically, to_matrix
from gbnx.graphs.constraints import Constraints, build_constraint_matrices
from gbnx.support.compiling import kernel, select_implementation, step
from gbnx.support.types import BoolArray, IntArray

__all__ = ["cpdag"]


def cpdag(G: nx.DiGraph, *, constraints: Constraints | None = None) -> nx.DiGraph:
    """Return the equivalence class of the DAG `G`, with an open direction as two opposite arcs.

    With `constraints`, the class holds only the DAGs that obey them, so more arcs are compelled.
    Each arc has the attribute `compelled`.

    Examples
    --------
    >>> chain = nx.DiGraph([("a", "b"), ("b", "c")])
    >>> list(cpdag(chain).edges)
    [('a', 'b'), ('b', 'a'), ('b', 'c'), ('c', 'b')]
    >>> list(cpdag(chain, constraints=Constraints(tiers=["a", "b"])).edges)
    [('a', 'b'), ('b', 'c')]

    References
    ----------
    Meek (1995), Causal inference and causal explanation with background knowledge.
    """
    sort_topologically(G)
    nodes = tuple(G)
    dag, rules = to_matrix(G.edges, nodes), build_constraint_matrices(constraints, nodes)
    if (dag & ~rules.allowed).any():  # A required arc that is absent does the class no harm.
        rules.check_dag(dag, nodes)
    patterns = select_implementation(compute_patterns, len(nodes))(dag[None], rules.allowed)
    pattern = from_matrix(patterns[0], nodes)
    for tail, head, attributes in pattern.edges(data=True):
        attributes["compelled"] = not pattern.has_edge(head, tail)
    return pattern


@kernel
def compute_patterns(dags: BoolArray, allowed: BoolArray) -> BoolArray:
    """Return the pattern of each of a stack of DAGs, among those that use only `allowed` arcs."""
    patterns = dags.copy()
    for i in range(len(dags)):
        dag, pattern = dags[i], patterns[i]
        offsets, neighbors = _build_adjacency(dag)
        for v in range(len(dag)):
            adjacent = neighbors[offsets[v] : offsets[v + 1]]
            for u in adjacent:
                if dag[u, v] and allowed[v, u]:
                    pattern[v, u] = True
                    for w in adjacent:
                        if dag[w, v] and w != u and not (dag[u, w] or dag[w, u]):
                            pattern[v, u] = False
                            break
        _apply_meek_rules(pattern, offsets, neighbors)
    return patterns


@kernel
def propagate_directions(pattern: BoolArray) -> None:
    """Orient, in place, each undirected edge of `pattern` that Meek's rules determine."""
    offsets, neighbors = _build_adjacency(pattern)
    _apply_meek_rules(pattern, offsets, neighbors)


@step
def _build_adjacency(graph: BoolArray) -> tuple[IntArray, IntArray]:
    """Return the skeleton in CSR form: v is adjacent to ``neighbors[offsets[v]:offsets[v+1]]``.

    It is a counting sort of the edges. Reading `graph` by column would miss the cache in each cell.
    """
    size = len(graph)
    offsets = np.zeros(size + 2, np.int64)
    for u in range(size):
        for v in range(size):
            if graph[u, v] and (u < v or not graph[v, u]):
                offsets[u + 2] += 1
                offsets[v + 2] += 1
    for v in range(size):
        offsets[v + 2] += offsets[v + 1]
    neighbors = np.zeros(offsets[size + 1], np.int64)
    for u in range(size):
        for v in range(size):
            if graph[u, v] and (u < v or not graph[v, u]):
                neighbors[offsets[u + 1]], neighbors[offsets[v + 1]] = v, u
                offsets[u + 1] += 1
                offsets[v + 1] += 1
    return offsets, neighbors


@step
def _apply_meek_rules(pattern: BoolArray, offsets: IntArray, neighbors: IntArray) -> None:
    """Apply Meek's rules to `pattern` in place, until none orients another edge."""
    changed = True
    while changed:
        changed = False
        for u in range(len(pattern)):
            adjacent = neighbors[offsets[u] : offsets[u + 1]]
            for v in adjacent:
                if pattern[u, v] and pattern[v, u] and _is_forced(pattern, u, v, adjacent):
                    pattern[v, u] = False
                    changed = True


@step
def _is_forced(pattern: BoolArray, u: int, v: int, adjacent: IntArray) -> bool:
    """Return whether v -> u implies a new collider or a cycle. `adjacent` are u's neighbors."""
    for w in adjacent:
        if w == v:
            continue
        if not pattern[u, w] and not (pattern[w, v] or pattern[v, w]):
            return True  # Rule 1: w -> u - v.
        if pattern[w, v] and not pattern[v, w]:
            if not pattern[w, u]:
                return True  # Rule 2: u -> w -> v.
            for x in adjacent:
                if x in (v, w) or not (pattern[u, x] and pattern[x, u]):
                    continue
                if pattern[x, w] or pattern[w, x]:
                    if not (pattern[w, x] or pattern[x, v] or pattern[v, x]):
                        return True  # Rule 4: u - x -> w -> v.
                elif pattern[x, v] and not pattern[v, x]:
                    return True  # Rule 3: u - x -> v <- w - u.
    return False
