"""Graphviz's DOT format: written by hand, by `save`, or by `draw`."""

import html
import re
from collections.abc import Mapping
from contextlib import closing
from typing import Any
from urllib.parse import quote, unquote

import graphviz
import networkx as nx
import pygraphviz

from gbnx.io.graph_formats.mixed_graph import (
    EDGE_FLAG_KEYS,
    EDGE_PROPORTION_KEYS,
    NODE_ROLES,
    NODE_TEXT_KEYS,
    MixedGraph,
    build_parse_error,
    get_edge_mark,
)
from gbnx.support.graphviz_calls import LOCK, capture_stderr, escape_label
lazy from gbnx.io.graph_formats.dagitty import mask_literals

MAX_TOKEN_LENGTH = 1000
"""Graphviz rejects a token of 16 kB, unless backslash-newline pairs split it."""

_NAME_KEY = "gbnx_name"  # The percent-encoded node name, if it differs from the node's id.
_INVALID_ID = re.compile(r"[\0-\x1f\\:]|^%")  # DOT parses these as escapes, a port, or no name.
_EDGE_STYLES = {"--": {"dir": "none"}, "<->": {"dir": "both", "style": "dashed"}}
_NODE_KEYS = (_NAME_KEY, "class", "observed", *NODE_ROLES, *NODE_TEXT_KEYS)
_EDGE_KEYS = ("dir", "arrowhead", "arrowtail", "style", *EDGE_FLAG_KEYS, *EDGE_PROPORTION_KEYS)


def read_dot(text: str) -> nx.DiGraph:
    """Return the DAG of `text`. Edges point where Graphviz would draw their arrowheads."""
    with LOCK, closing(pygraphviz.AGraph()) as source:
        _parse_source(source, text)
        nodes = {str(node): _get_attributes(node, _NODE_KEYS) for node in source.nodes()}
        edges = [
            (str(edge[0]), str(edge[1]), _get_attributes(edge, _EDGE_KEYS))
            for edge in source.edges(keys=False)
        ]
        default_direction = "forward" if source.is_directed() else "none"

    is_drawing = any(re.fullmatch(r"n\d+_0", id) and nodes[id]["class"] == id[:-2] for id in nodes)
    if is_drawing:
        nodes = {id: node for id, node in nodes.items() if node["class"] != "mark"}
    for id, node in nodes.items():
        node["label"] = _unescape_label(node["label"], id).replace(
            "\n", " " if is_drawing else "\n"
        )
    # Many programs number the nodes, and store the names as labels.
    labels = {node["label"] for id, node in nodes.items() if id.isdecimal() and node["label"]}
    use_labels = is_drawing or len(labels) == len(nodes)
    graph, names = MixedGraph(), {}
    for id, node in nodes.items():
        names[id] = name = unquote(node[_NAME_KEY]) or (use_labels and node["label"]) or id
        if name in graph.nodes:
            raise ValueError(f"{name!r} is drawn twice, as in a comparison. Save each graph alone")
        if node["label"] == _sanitize_label(name) or (is_drawing and node[_NAME_KEY]):
            node["label"] = ""
        graph.add_node(name, node | ({"latent": "true"} if node["observed"] == "no" else {}))
    for tail, head, edge in edges:
        if tail in names and head in names and "invis" not in edge["style"]:
            if is_drawing and edge["arrowhead"] == "empty":
                edge["compelled"] = "false"
            graph.add_edge(names[tail], _infer_mark(edge, default_direction), names[head], edge)
    return graph.to_dag()


def write_dot(G: nx.DiGraph) -> str:
    """Return `G` as DOT source without a layout."""
    graph, dot = MixedGraph.from_digraph(G), graphviz.Digraph()
    ids: dict[str, str] = {}
    for name, node in graph.nodes.items():
        is_valid_id = len(name) <= MAX_TOKEN_LENGTH and not _INVALID_ID.search(name)
        id = name if is_valid_id else f"node_{len(ids)}"
        while id != name and id in graph.nodes:
            id += "_"
        ids[name], attributes = graphviz.nohtml(id), encode_node_attributes(name, node)
        if id == name and not (name.isdecimal() and "label" in node):
            del attributes[_NAME_KEY]
        if id != name or "label" in node or "&" in name:
            attributes["label"] = escape_label(_sanitize_label(node.get("label", name)))
        dot.node(ids[name], **attributes | ({"style": "dashed"} if "latent" in node else {}))
    for tail, mark, head, edge, _ in graph.edges:
        attributes = {key: str(value).lower() for key, value in edge.items()}
        dot.edge(ids[tail], ids[head], **attributes | _EDGE_STYLES.get(mark, {}))
    return dot.source


def encode_node_attributes(name: object, attributes: Mapping[str, Any]) -> dict[str, str]:
    """Return the DOT attributes from which `read_dot` recovers a node's name, roles and kind."""
    quoted = quote(str(name), errors="replace")
    encoded = {_NAME_KEY: re.sub(f".{{{MAX_TOKEN_LENGTH}}}(?=.)", r"\g<0>\\\n", quoted)}
    encoded |= {role: "true" for role in NODE_ROLES if attributes.get(role)}
    return encoded | (
        {"kind": escape_label(str(attributes["kind"]))} if "kind" in attributes else {}
    )


def _parse_source(source: pygraphviz.AGraph, text: str) -> None:
    """Parse `text` into `source`, or raise with the message that Graphviz prints to stderr."""
    has_failed = False
    with capture_stderr() as stderr:
        try:
            source.from_string(text)
        except pygraphviz.DotError:
            has_failed = True
        stderr.seek(0)
        message = stderr.read().decode(errors="replace").partition("\n")[0]
    if has_failed or "syntax ambiguity" in message:  # Graphviz would split 2x into two nodes.
        raise ValueError(f"Graphviz reports a {message.partition(': ')[2] or 'syntax error'}")
    # Graphviz silently stops at the brace that closes the first graph, which may be an extra one.
    code, depth = mask_literals(text), 0
    for brace in re.finditer(r"\{|\}[\s;]*", code):
        depth += 1 if brace[0] == "{" else -1
        if not depth and brace.end() < len(code):
            line = code.count("\n", 0, brace.end()) + 1
            raise build_parse_error(line, "text follows the '}' that ends the graph")


def _get_attributes(item: Any, keys: tuple[str, ...]) -> dict[str, str]:
    """Look up each of `keys`, since iterating over `item.attr` omits inherited defaults."""
    return {key: item.attr.get(key) or "" for key in keys}


def _sanitize_label(text: str) -> str:
    return re.sub(r"[\0-\t\v-\x1f]", " ", text[:MAX_TOKEN_LENGTH])


def _unescape_label(label: str, id: str) -> str:
    """Return the text that Graphviz displays for `label`, or "" for the default label."""
    escapes = {"n": "\n", "l": "\n", "r": "\n", "N": id}
    text = re.sub(r"\\(.)", lambda match: escapes.get(match[1], match[1]), label, flags=re.DOTALL)
    return "" if label == r"\N" else html.unescape(text)


def _infer_mark(edge: dict[str, str], default_direction: str) -> str:
    """Return the mark that the attributes `dir`, `arrowtail` and `arrowhead` of `edge` draw."""
    direction = edge["dir"] or default_direction
    tail_shape = edge["arrowtail"] if direction in ("back", "both") else "none"
    head_shape = edge["arrowhead"] if direction in ("forward", "both") else "none"
    if "odot" in (tail_shape, head_shape):
        return "o->"
    return get_edge_mark(tail_shape != "none", head_shape != "none")
