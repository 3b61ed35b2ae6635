"""Graph validation, and conversion to and from adjacency matrices, where ``[u, v]`` is u -> v."""

from collections.abc import Hashable, Iterable, Iterator

import networkx as nx
import numpy as np

from gbnx.support.errors import find_indices
from gbnx.support.types import Arc, BoolArray, IntArray, Nodes


def check_digraph(G: object) -> None:
    """Raise a TypeError unless `G` is a DiGraph without parallel arcs."""
    if not isinstance(G, nx.DiGraph) or G.is_multigraph():
        raise TypeError(f"Expected a networkx.DiGraph, not a {type(G).__name__}.")


def sort_topologically(G: nx.DiGraph) -> list[Hashable]:
    """Return the nodes of `G` in topological order, or raise a ValueError that names a cycle."""
    check_digraph(G)
    try:
        return list(nx.topological_sort(G))
    except nx.NetworkXUnfeasible:
        raise ValueError(
            f"The graph has a cycle: {describe_cycle(G)}. Remove or reverse one of these arcs."
        ) from None


def describe_cycle(G: nx.DiGraph) -> str:
    """Return one cycle of `G` as text."""
    cycle = [tail for tail, _ in nx.find_cycle(G)]
    return " -> ".join(repr(node) for node in [*cycle, cycle[0]])


def to_matrix(
    arcs: Iterable[Arc], nodes: Nodes, description: str = "a column of the table"
) -> BoolArray:
    """Return the matrix of `arcs`. An unknown node's error calls `nodes` by `description`."""
    matrix = np.zeros((len(nodes), len(nodes)), np.bool_)
    if endpoints := [end for arc in arcs for end in arc]:
        indices = np.array(find_indices(endpoints, nodes, description))
        matrix[indices[::2], indices[1::2]] = True
    return matrix


def iterate_arcs(matrix: BoolArray, nodes: Nodes) -> Iterator[Arc]:
    """Yield the arcs of `matrix`, in the order of `nodes`."""
    for cell in matrix.ravel().nonzero()[0].tolist():
        tail, head = divmod(cell, len(nodes))
        yield nodes[tail], nodes[head]


def list_neighbors(matrix: BoolArray) -> tuple[IntArray, IntArray]:
    """Return `matrix` in CSR form: row v is set at ``neighbors[offsets[v] : offsets[v + 1]]``."""
    rows, neighbors = np.divmod(np.flatnonzero(matrix), max(len(matrix), 1))
    return rows.searchsorted(np.arange(len(matrix) + 1)), neighbors


def from_matrix(matrix: BoolArray, nodes: Nodes) -> nx.DiGraph:
    """Return the graph of `matrix`, with no attributes."""
    G = nx.DiGraph()
    G.add_nodes_from(nodes)
    G.add_edges_from(iterate_arcs(matrix, nodes))
    return G


def to_pattern_matrix(G: nx.DiGraph, nodes: Nodes) -> BoolArray:
    """Return the matrix of `G`, with both directions set for an arc marked as not compelled."""
    marks = G.edges(data="compelled", default=True)
    reversible = [(v, u) for u, v, compelled in marks if not compelled]
    return to_matrix([*G.edges, *reversible], nodes)
