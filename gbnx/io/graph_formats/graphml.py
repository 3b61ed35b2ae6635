"""GraphML, which holds every attribute, and which networkx and igraph open."""

import io
import json
import re
from collections.abc import Hashable
from typing import Any
from xml.etree.ElementTree import fromstring, iterparse

import networkx as nx

from gbnx.io.graph_formats.lossless import (
    VERSION_KEY,
    copy_for_storage,
    migrate_graph,
    pop_version,
    require_directed,
)
from gbnx.io.graph_formats.yed import read_yed

_LABEL_KEY = "gbnx_label"  # GraphML ids are text, so other labels are also stored as JSON.
_INVALID_XML_CHARACTER = re.compile("[\0-\x08\x0b-\x1f\ufffe\uffff\ud800-\udfff]")
_YED_LABEL = re.compile(rb"<y:(?:Node)?Label\b")


def read_graphml(content: bytes) -> nx.DiGraph:
    """Return the graph of a GraphML file."""
    if _YED_LABEL.search(content):
        return read_yed(fromstring(content))
    G = nx.read_graphml(io.BytesIO(content))
    is_gbnx_file = VERSION_KEY in G.graph
    version = pop_version(G.graph)
    # networkx writes the attribute `id` into the graph's tag, and does not read it back.
    tags = (tag for _, tag in iterparse(io.BytesIO(content), ["start"]))
    if (
        is_gbnx_file
        and (name := next(t for t in tags if t.tag.endswith("graph")).get("id")) is not None
    ):
        G.graph.setdefault("id", name)
    G = require_directed(G)
    for items, key in ((G.nodes, "node_default"), (G.edges, "edge_default")):
        for name, default in G.graph.pop(key).items():
            for attributes in items.values():
                attributes.setdefault(name, default)
    migrate_graph(G, version)
    labels = {} if is_gbnx_file else _get_igraph_names(G)
    for node, attributes in G.nodes(data=True):
        if _LABEL_KEY in attributes:
            label = json.loads(attributes.pop(_LABEL_KEY))
            labels[node] = tuple(label) if isinstance(label, list) else label
    return nx.relabel_nodes(G, labels) if labels else G


def write_graphml(G: nx.DiGraph) -> bytes:
    """Return `G` as GraphML."""
    stored = copy_for_storage(G, node_keys=(_LABEL_KEY,), arc_keys=())
    ids: dict[str, Hashable] = {}
    for node, attributes in stored.nodes(data=True):
        if (other := ids.setdefault(str(node), node)) != node:
            raise ValueError(f"GraphML cannot tell {other!r} from {node!r}. Save as .json.")
        if not isinstance(node, str):
            attributes[_LABEL_KEY] = json.dumps(node)
    for items in (stored.nodes, stored.edges):
        _promote_integers(list(items.values()))
    file = io.BytesIO()
    if not isinstance(stored.graph.get("id", ""), str):
        raise ValueError("GraphML holds the graph's attribute 'id' only as text. Save as .json.")
    nx.write_graphml_xml(stored, file)
    if illegal := _INVALID_XML_CHARACTER.search(file.getvalue().decode()):
        raise ValueError(f"GraphML cannot hold the character {illegal[0]!r}. Save as .json.")
    return file.getvalue()


def _promote_integers(items: list[dict[str, Any]]) -> None:
    """Convert int to float under keys that also have floats. igraph rejects keys of two types."""
    float_keys = {key for item in items for key, value in item.items() if type(value) is float}
    for item in items:
        for key in float_keys & item.keys():
            if type(item[key]) is int and abs(item[key]) <= 2**53:
                item[key] = float(item[key])


def _get_igraph_names(G: nx.DiGraph) -> dict[Hashable, Hashable]:
    """Return each node's `name`, if the nodes are numbered as igraph does and the names differ."""
    names = nx.get_node_attributes(G, "name")
    is_numbered = list(G) == [f"n{i}" for i in range(len(G))]
    return names if is_numbered and len(set(names.values())) == len(G) else {}
