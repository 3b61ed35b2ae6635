"""networkx's node-link JSON, which stores every attribute."""

import json
from typing import Any

import networkx as nx

from gbnx.io.graph_formats.lossless import (
    copy_for_storage,
    migrate_graph,
    pop_version,
    require_directed,
)


def read_node_link(stored: dict[str, Any]) -> nx.DiGraph:
    """Return the graph of the parsed JSON."""
    version = pop_version(stored.get("graph", {}))
    key = "edges" if "edges" in stored else "links"  # D3 and older releases of networkx use links.
    if not {"nodes", key} <= stored.keys():
        raise ValueError("it has no lists named 'nodes' and 'edges'")
    G = require_directed(nx.node_link_graph(stored, directed=True, multigraph=False, edges=key))
    if len(G) != len(stored["nodes"]) or G.number_of_edges() != len(stored[key]):
        raise ValueError("it lists a node or an arc twice, or has an arc to an unlisted node")
    return migrate_graph(G, version)


def write_node_link(G: nx.DiGraph) -> str:
    """Return `G` as node-link JSON, with a line for each node and each arc."""
    stored = copy_for_storage(G, node_keys=("id",), arc_keys=("source", "target"))
    encode = json.JSONEncoder(ensure_ascii=False).encode
    parts = []
    for key, value in nx.node_link_data(stored, edges="edges").items():
        if isinstance(value, list):
            parts.append(f'"{key}": [' + ",".join(f"\n  {encode(item)}" for item in value) + "\n ]")
        else:
            parts.append(f'"{key}": {encode(value)}')
    return "{\n " + ",\n ".join(parts) + "\n}\n"
