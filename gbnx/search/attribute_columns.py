"""The columns of a mixed table's strengths that record the attributes of nodes and arcs.

They hold names of levels and aggregates, but no row's label and no numeric cell's value.
"""

from typing import Any

import networkx as nx
import numpy as np

from gbnx.data.blocks import INDICATOR_KINDS
from gbnx.graphs.attributes import FORM_EDGE_ATTRIBUTES
from gbnx.search.strengths import Strengths, list_pairs
from gbnx.support.types import BoolArray, Nodes

_NODE_ATTRIBUTES = ("kind", "levels", "outliers")


def build_attribute_columns(G: nx.DiGraph, nodes: Nodes) -> dict[str, Any]:
    """Return a column for each attribute of `G`. A node's is in the rows whose head it is."""
    tails, heads = list_pairs(len(nodes))
    columns, index = {}, {node: j for j, node in enumerate(nodes)}
    for name in _NODE_ATTRIBUTES:
        if any(node_values := [G.nodes[node].get(name) for node in nodes]):
            columns[name] = np.array(node_values, object)[heads]
    for name in FORM_EDGE_ATTRIBUTES:
        if arc_values := nx.get_edge_attributes(G, name):
            matrix = np.full((len(nodes), len(nodes)), None if name == "scale" else False)
            for (u, v), value in arc_values.items():
                matrix[index[u], index[v]] = value
            columns[name] = matrix[tails, heads]
    return columns


def set_attributes(G: nx.DiGraph, strengths: Strengths) -> None:
    """Set the attributes that `strengths` record on the nodes and arcs of `G`, in place."""
    table, nodes, tails, heads = strengths
    for name in (name for name in (*_NODE_ATTRIBUTES, *FORM_EDGE_ATTRIBUTES) if name in table):
        cells = table[name].to_numpy(object, na_value=None)
        for row in np.flatnonzero(cells).tolist():
            u, v, cell = nodes[tails[row]], nodes[heads[row]], cells[row]
            if name in _NODE_ATTRIBUTES:
                G.nodes[v][name] = str(cell)
            elif G.has_edge(u, v):
                G.edges[u, v][name] = str(cell) if name == "scale" else True


def find_categorical_nodes(strengths: Strengths) -> BoolArray:
    """Flag the nodes whose `kind` in `strengths` is binary or categorical."""
    flags = np.zeros(len(strengths.nodes), np.bool_)
    if "kind" in strengths.table:
        flags[strengths.heads[strengths.table["kind"].isin(INDICATOR_KINDS).to_numpy()]] = True
    return flags
