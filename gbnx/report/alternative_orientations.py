"""The other networks that open directions allow, for the page to show beside its own."""

from collections.abc import Hashable, Iterator
from itertools import islice
from typing import NamedTuple

import networkx as nx
import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from gbnx.data.correlations import select_flagged
from gbnx.families.registry import read_node_model
from gbnx.graphs.arrays import from_matrix, iterate_arcs, to_matrix, to_pattern_matrix
from gbnx.graphs.attributes import has_reversible_edge
from gbnx.graphs.orientations import enumerate_parent_sets, propagate_new_directions
from gbnx.support.types import Arc, BoolArray

MAX_ALTERNATIVES_PER_NODE = 8


class AlternativeOrientation(NamedTuple):
    """A network in which `cause` has other parents, as its `reversed_arcs` point the other way.

    `parents` has the new parents of every node that this changes.
    """

    cause: Hashable
    reversed_arcs: list[Arc]
    parents: dict[Hashable, tuple[Hashable, ...]]


def find_alternatives(G: nx.DiGraph) -> Iterator[AlternativeOrientation]:
    """Yield the orientations under which setting one node has other effects than in `G`."""
    nodes, index = tuple(G), {node: v for v, node in enumerate(G)}
    rank = {node: i for i, node in enumerate(nx.topological_sort(G))}
    adjacency, pattern = to_matrix(G.edges, nodes), to_pattern_matrix(G, nodes)
    for v, cause in enumerate(nodes):
        if not has_reversible_edge(G, cause):
            continue
        for _, parent_sets in islice(
            enumerate_parent_sets(G, [cause], G), MAX_ALTERNATIVES_PER_NODE
        ):
            oriented, parent_indices = pattern.copy(), [index[u] for u in parent_sets[cause]]
            oriented[v, parent_indices] = oriented[:, v] = False
            oriented[parent_indices, v] = True
            oriented = propagate_new_directions(pattern, oriented)
            # In an equivalence class, the links that are still open can keep their direction.
            alternative = np.where(oriented & oriented.T, adjacency, oriented)
            if not _is_acyclic(alternative):  # The marks of an average are no such class.
                if not _is_acyclic(compelled := oriented & ~oriented.T):
                    continue
                order = nx.lexicographical_topological_sort(
                    from_matrix(compelled, nodes), rank.__getitem__
                )
                new_rank = np.argsort([index[node] for node in order])
                alternative = oriented & (new_rank[:, None] < new_rank)
            reversed_arcs = [a for a in iterate_arcs(adjacency & ~alternative, nodes) if cause in a]
            parents = {
                nodes[u]: tuple(select_flagged(nodes, alternative[:, u]))
                for u in np.flatnonzero((alternative != adjacency).any(axis=0))
            }
            yield AlternativeOrientation(cause, reversed_arcs, parents)


def _is_acyclic(adjacency: BoolArray) -> bool:
    component_count = connected_components(csr_array(adjacency), connection="strong")[0]
    return bool(component_count == len(adjacency))


def build_parent_subgraph(
    model: nx.DiGraph, node: Hashable, parents: tuple[Hashable, ...]
) -> nx.DiGraph:
    """Return the graph of `node` and new `parents` among its neighbors, with `model`'s terms."""
    subgraph = nx.DiGraph(**model.graph)
    subgraph.add_nodes_from((v, model.nodes[v]) for v in (*parents, node))
    for parent in parents:
        if model.has_edge(parent, node):
            subgraph.add_edge(parent, node, **model[parent][node])
        elif (
            model[node][parent].get("curved") and not read_node_model(model, parent).support.levels
        ):
            subgraph.add_edge(parent, node, curved=True)
        else:
            subgraph.add_edge(parent, node)
    return subgraph
