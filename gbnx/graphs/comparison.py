"""Structural comparison of two graphs."""

from collections.abc import Hashable
from dataclasses import dataclass

import networkx as nx

from gbnx.graphs import equivalence
from gbnx.graphs.arrays import check_digraph
from gbnx.graphs.constraints import Constraints
from gbnx.support.errors import join_names
from gbnx.support.types import Arc

__all__ = ["Comparison", "compare", "shd"]


@dataclass(frozen=True)
class Comparison:
    """The edges of two graphs, grouped by status. An undirected edge is listed once.

    Attributes
    ----------
    same
        In both, directed alike or open in both.
    reoriented
        In both, but reversed, or open in only one. Listed as the second graph has them.
    missing
        Only in the first graph.
    extra
        Only in the second graph.
    """

    same: list[Arc]
    reoriented: list[Arc]
    missing: list[Arc]
    extra: list[Arc]

    @property
    def true_positives(self) -> int:
        """The number of edges with the same orientation in both graphs."""
        return len(self.same)

    @property
    def false_positives(self) -> int:
        """The number of edges of the second graph that are extra or reoriented."""
        return len(self.extra) + len(self.reoriented)

    @property
    def false_negatives(self) -> int:
        """The number of edges of the first graph that are missing or reoriented."""
        return len(self.missing) + len(self.reoriented)

    @property
    def hamming(self) -> int:
        """The number of pairs that are adjacent in only one of the graphs."""
        return len(self.missing) + len(self.extra)


def compare(target: nx.DiGraph, current: nx.DiGraph) -> Comparison:
    """Compare `current` with `target`, arc by arc, as they are given.

    Two opposite arcs are one open link. To ignore the directions that data cannot identify,
    compare the `cpdag` of each.

    Examples
    --------
    >>> compare(nx.DiGraph([("a", "b"), ("b", "c")]), nx.DiGraph([("b", "a"), ("a", "c")]))
    Comparison(same=[], reoriented=[('b', 'a')], missing=[('b', 'c')], extra=[('a', 'c')])
    """
    check_digraph(target)
    check_digraph(current)
    unshared = [
        node for G, H in ((target, current), (current, target)) for node in G if node not in H
    ]
    if unshared:
        raise ValueError(
            f"The graphs must have the same nodes, but only one has {join_names(unshared)}. Add "
            "them with add_nodes_from, or compare subgraphs."
        )
    target_edges, current_edges = _index_edges(target), _index_edges(current)
    result = Comparison(
        [],
        [],
        [arc for endpoints, arc in target_edges.items() if endpoints not in current_edges],
        [],
    )
    for endpoints, (u, v) in current_edges.items():
        if endpoints not in target_edges:
            result.extra.append((u, v))
        elif target.has_edge(u, v) and target.has_edge(v, u) == current.has_edge(v, u):
            result.same.append((u, v))
        else:
            result.reoriented.append((u, v))
    return result


def shd(
    G: nx.DiGraph, H: nx.DiGraph, *, cpdag: bool = True, constraints: Constraints | None = None
) -> int:
    """Return the structural Hamming distance: the pairs that the graphs join or direct differently.

    DAGs are first replaced by their equivalence classes, under `constraints` if given, so that a
    direction that data cannot identify is not an error. ``cpdag=False`` takes them as they are. A
    graph that has opposite arcs is always taken as it is.

    Examples
    --------
    >>> forward, backward = nx.DiGraph([("a", "b")]), nx.DiGraph([("b", "a")])
    >>> shd(forward, backward), shd(forward, backward, cpdag=False)
    (0, 1)
    """

    def to_pattern(graph: nx.DiGraph) -> nx.DiGraph:
        check_digraph(graph)
        if not cpdag or any(graph.has_edge(v, u) for u, v in graph.edges):
            return graph
        return equivalence.cpdag(graph, constraints=constraints)

    difference = compare(to_pattern(G), to_pattern(H))
    return difference.hamming + len(difference.reoriented)


def _index_edges(G: nx.DiGraph) -> dict[frozenset[Hashable], Arc]:
    edges: dict[frozenset[Hashable], Arc] = {}
    for arc in G.edges:
        edges.setdefault(frozenset(arc), arc)
    return edges
