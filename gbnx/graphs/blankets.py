"""Markov blankets: the nodes given which one node is independent of all others."""

from collections.abc import Hashable

import networkx as nx

from gbnx.graphs.arrays import check_digraph
from gbnx.support.errors import find_indices

__all__ = ["markov_blanket"]


def markov_blanket(G: nx.DiGraph, node: Hashable) -> set[Hashable]:
    """Return the parents of `node`, its children, and their other parents.

    `G` is a DAG, or a CPDAG with an open direction as two opposite arcs.

    Examples
    --------
    >>> sorted(markov_blanket(nx.DiGraph([("a", "c"), ("b", "c"), ("c", "d")]), "a"))
    ['b', 'c']
    """
    check_digraph(G)
    if node not in G:
        find_indices([node], list(G), "a node of the graph")
    children = G.succ[node].keys() - G.pred[node].keys()
    spouses = (G.pred[child].keys() - G.succ[child].keys() for child in children)
    return children.union(G.pred[node], *spouses) - {node}
