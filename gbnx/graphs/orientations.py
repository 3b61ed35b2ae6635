"""Members of an equivalence class that differ in the orientations around a few nodes."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import networkx as nx
import numpy as np

from gbnx.graphs.arrays import to_pattern_matrix
from gbnx.graphs.equivalence import propagate_directions
from gbnx.graphs.extension import extend_to_dag
from gbnx.support.types import Arc, BoolArray


def list_undirected_edges(endpoints: list[int], pattern: BoolArray) -> list[tuple[int, int]]:
    """Return the undirected edges of `pattern` at the nodes `endpoints`."""
    return [(v, u) for v in endpoints for u in (pattern[v] & pattern[:, v]).nonzero()[0].tolist()]


def orient_randomly(
    endpoints: list[int], pattern: BoolArray, rng: np.random.Generator
) -> BoolArray:
    """Return `pattern` with its undirected edges at `endpoints` oriented at random.

    This determines their effects: equivalent DAGs with the same parents of a node agree on them.
    """
    edges = list_undirected_edges(endpoints, pattern)
    for _, uniform, (v, u) in sorted(zip(*rng.random((2, len(edges))), edges, strict=True)):
        pattern = _orient_edge(pattern, u, v) if uniform < 0.5 else _orient_edge(pattern, v, u)
    return pattern


def _orient_edge(pattern: BoolArray, tail: int, head: int) -> BoolArray:
    """Return `pattern` with `tail` -> `head` oriented and propagated, if that is undirected."""
    if not (pattern[tail, head] and pattern[head, tail]):
        return pattern
    oriented = pattern.copy()
    oriented[head, tail] = False
    return propagate_new_directions(pattern, oriented)


def propagate_new_directions(before: BoolArray, after: BoolArray) -> BoolArray:
    """Return `after` with the orientations implied by those that it adds to `before`.

    An averaged graph, or the result of conflicting tests, need not be closed under Meek's rules.
    Edges that the rules would already orient in `before` stay undirected.
    """
    baseline, implied = before.copy(), after.copy()
    propagate_directions(baseline)
    propagate_directions(implied)
    inconsistent = before & ~baseline
    return implied | (after & (inconsistent | inconsistent.T))


def select_member_dag(dag: BoolArray, pattern: BoolArray, endpoints: list[int]) -> BoolArray:
    """Return a DAG that is oriented like `pattern` at `endpoints`: `dag` itself, if it is."""
    return dag if (dag[endpoints] == pattern[endpoints]).all() else extend_to_dag(pattern)


def enumerate_parent_sets(
    G: nx.DiGraph, causes: Sequence[Hashable], outcomes: Iterable[Hashable]
) -> Iterator[tuple[Arc, dict[Hashable, list[Hashable]]]]:
    """Yield the other parent sets of `causes` that reversing open arcs of the DAG `G` gives.

    Each is paired with an arc that it reverses. Only arcs that may start a causal path to one of
    `outcomes` are varied, since the effects on those depend on no others (Perković, 2020).
    """

    def select_neighbors(edges: Mapping[Hashable, Any], compelled: bool) -> list[Hashable]:
        return [u for u, edge in edges.items() if edge.get("compelled", True) == compelled]

    def get_undirected_neighbors(v: Hashable) -> list[Hashable]:
        return select_neighbors(G.pred[v], False) + select_neighbors(G.succ[v], False)

    def get_possible_parents(v: Hashable) -> list[Hashable]:
        return [] if v in causes else [*G.pred[v], *select_neighbors(G.succ[v], False)]

    edges = []
    for x in causes:
        # An average can mark an arc as open although its reverse would close a cycle.
        relatives = _find_reachable([x], lambda v: select_neighbors(G.pred[v], True))
        relatives |= _find_reachable([x], lambda v: select_neighbors(G.succ[v], True))
        neighbors = [u for u in get_undirected_neighbors(x) if u not in relatives]
        edges += [(u, x) if G.has_edge(u, x) else (x, u) for u in neighbors]
    possible_ancestors = _find_reachable(outcomes, get_possible_parents).keys() - causes
    if not (varied := [arc for arc in edges if not possible_ancestors.isdisjoint(arc)]):
        return

    # Orientations propagate only within the component that open arcs connect.
    nodes = tuple(_find_reachable(causes, get_undirected_neighbors))
    index = {node: v for v, node in enumerate(nodes)}
    index_pairs = [(index[tail], index[head]) for tail, head in edges]

    def enumerate_orientations(
        pattern: BoolArray, arcs: list[Arc]
    ) -> Iterator[tuple[Arc, BoolArray]]:
        for i, arc in enumerate(arcs):
            tail, head = index[arc[0]], index[arc[1]]
            if pattern[head, tail]:
                yield arc, (reversed_pattern := _orient_edge(pattern, head, tail))
                yield from enumerate_orientations(reversed_pattern, arcs[i + 1 :])
                if not pattern[tail, head]:
                    return
                pattern = _orient_edge(pattern, tail, head)

    for arc, pattern in enumerate_orientations(to_pattern_matrix(G.subgraph(nodes), nodes), varied):
        for tail, head in index_pairs:
            pattern = _orient_edge(pattern, tail, head)
        reversed_arcs = {(nodes[u], nodes[v]) for u, v in index_pairs if not pattern[u, v]}
        yield (
            arc,
            {
                x: [u for u in G.pred[x] if (u, x) not in reversed_arcs]
                + [u for u in G.succ[x] if (x, u) in reversed_arcs]
                for x in causes
            },
        )


def _find_reachable(
    starts: Iterable[Hashable], get_neighbors: Callable[[Hashable], list[Hashable]]
) -> dict[Hashable, None]:
    """Return `starts` and the nodes reachable from them, in breadth-first order.

    networkx would need a graph of the selected edges, which costs far more than a local search.
    """
    queue = list(visited := dict.fromkeys(starts))
    for node in queue:
        unvisited = [u for u in get_neighbors(node) if u not in visited]
        queue += unvisited
        visited |= dict.fromkeys(unvisited)
    return visited
