"""Mapping the attributes of a graph to colors, widths, arrowheads and tooltips.

Only model parameters and level names are read, so a drawing holds no data on individual rows.
"""

import contextlib
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping
from itertools import cycle
from typing import Any

import networkx as nx

from gbnx.data.design.lags import parse_lag
from gbnx.drawing.scenes import (
    FILL_COLOR,
    LINE_COLOR,
    Legend,
    LineStyle,
    SceneEdge,
    SceneNode,
)
from gbnx.drawing.text import sanitize_text
from gbnx.graphs.attributes import PARENT_SET, has_mismatched_mark
from gbnx.io.graph_formats.dot import encode_node_attributes
from gbnx.support.errors import find_indices, parse_names
from gbnx.support.types import Arc, Nodes
lazy from gbnx.data.columns import CONTINUOUS, KINDS
lazy from gbnx.fitting.equations import format_equation
lazy from gbnx.graphs.level_attribute import get_node_levels

type Groups = Mapping[Any, Any] | None

_GROUP_COLORS = (
    *("#cfe3f7", "#fde2b8", "#cdebd3", "#f6d0dc", "#ddd5f3"),
    *("#f7f2b5", "#c5ebea", "#e6d5c3", "#d4d9de", "#ffc9b8"),
)
_LATENT = {"shape": "ellipse", "style": "filled,dashed", "fillcolor": "white"}
_LAGGED = {"style": "rounded,filled,dotted", "fontcolor": LINE_COLOR, "fillcolor": "white"}
MAX_LISTED_LEVELS = 5  # More are only counted.
_OPEN_ARROWHEADS = {"none": "direction open", "empty": "direction open, fitted as drawn"}


def is_open(G: nx.DiGraph, tail: Hashable, head: Hashable) -> bool:
    """Return whether the arc is marked as not compelled, or has an opposite."""
    return not G[tail][head].get("compelled", True) or (tail != head and G.has_edge(head, tail))


def iter_links(G: nx.DiGraph, nodes: Nodes) -> Iterator[tuple[int, int]]:
    """Yield the arcs of `G` by their indices in `nodes`, and only one of two opposite arcs."""
    index = {node: i for i, node in enumerate(nodes)}
    for tail, head in G.edges:
        if index[tail] <= index[head] or not G.has_edge(head, tail):
            yield index[tail], index[head]


def build_scene_nodes(
    G: nx.DiGraph, nodes: Nodes, groups: Groups = None, labels: Mapping[Any, Any] = {}
) -> tuple[list[SceneNode], Legend]:
    """Return `nodes` of `G`, with any equations as tooltips, and the legend of their `groups`."""
    if not isinstance(groups, Mapping | None):
        raise TypeError("groups must map each group's name to its nodes, as {'inputs': ['a']}.")
    fills: dict[Hashable, dict[str, str]] = {}
    legend: Legend = []
    for (name, members), color in zip((groups or {}).items(), cycle(_GROUP_COLORS)):
        legend.append((color, sanitize_text(name)))
        members = parse_names(members, G)
        find_indices(members, nodes, "a node of the graph, though groups lists it")
        if repeated := [node for node in members if node in fills]:
            raise ValueError(f"{repeated[0]!r} is in more than one group. Keep it in one.")
        fills |= {node: {"fillcolor": color} for node in members}
    scene_nodes = []
    for node in nodes:
        attributes = G.nodes[node]
        style = _LATENT if attributes.get("latent") else _LAGGED if parse_lag(node) else {}
        metadata = encode_node_attributes(node, attributes)  # `load` reads it from the DOT source.
        scene_nodes.append(
            SceneNode(
                name=sanitize_text(labels.get(node, node)),
                caption=sanitize_text(_describe_node(G, node)),
                tooltip=format_node_tooltip(G, node),
                dot_attributes={"fillcolor": FILL_COLOR} | style | fills.get(node, {}) | metadata,
            )
        )
    return scene_nodes, legend


def _describe_node(G: nx.DiGraph, node: Hashable) -> str:
    """Return the caption of a node: its transform, its levels, or the name of its family."""
    attributes = G.nodes[node]
    if attributes.get("latent"):
        return "unmeasured"
    # A graph that is drawn need not be fitted, and its `kind` may be the user's own attribute.
    if not isinstance(kind := attributes.get("kind"), str) or kind not in KINDS:
        return ""
    if kind in CONTINUOUS:
        return "" if KINDS[kind].link == "identity" else f"{KINDS[kind].link} scale"
    if "levels" not in attributes:
        return kind

    levels = get_node_levels(G, node)
    is_ordered = KINDS[kind].support.is_ordered and len(levels) > 2
    if len(levels) <= MAX_LISTED_LEVELS:
        return (" < " if is_ordered else " / ").join(map(str, levels))
    return f"{levels[0]} < … < {levels[-1]}" if is_ordered else f"{len(levels)} levels"


def build_scene_edges(G: nx.DiGraph, nodes: Nodes, labels: Mapping[Arc, str]) -> list[SceneEdge]:
    """Return an edge for each link of `G`, as wide as it is strong, by its indices in `nodes`."""
    edges = []
    for u, v in iter_links(G, nodes):
        tail, head = nodes[u], nodes[v]
        arc, style = G[tail][head], LineStyle()
        if is_open(G, tail, head):
            # A coefficient belongs to one direction, so that direction is shown.
            style = LineStyle(
                arrowhead="empty" if arc.keys() & {"coefficient", "coefficients"} else "none"
            )
        if (strength := arc.get("strength")) is not None:
            if not 0 <= strength <= 1:
                raise ValueError(f"The strength of {tail!r} -> {head!r} must be from 0 to 1.")
            style = style._replace(penwidth=0.5 + 2.3 * strength**2)
        label = labels.get((tail, head), "")
        edges.append(SceneEdge(u, v, style, format_arc_tooltip(G, tail, head), label))
    return edges


def build_direction_legend(edges: Iterable[SceneEdge]) -> Legend:
    """Return the legend entries for the styles of open direction that occur in `edges`."""
    arrowheads = {edge.line_style.arrowhead for edge in edges}
    return [
        (LineStyle(arrowhead=arrowhead), meaning)
        for arrowhead, meaning in _OPEN_ARROWHEADS.items()
        if arrowhead in arrowheads
    ]


def format_arc_tooltip(G: nx.DiGraph, tail: Hashable, head: Hashable) -> str:
    """Return the tooltip of an arc, with a line per attribute."""
    arc = G[tail][head]
    lines = [sanitize_text(f"{tail} {'–' if G.has_edge(head, tail) else '→'} {head}")]
    if arc.get("curved"):
        lines.append("curve")
    elif "coefficient" in arc and not has_mismatched_mark(G, tail, head):
        lines.append(f"coefficient {arc['coefficient']:.4g}")
    if "strength" in arc:
        lines.append(f"strength {format_strength(arc['strength'])}")
    if "direction" in arc:
        lines.append(f"direction {arc['direction']:.2f}")
    return "\n".join(lines + ["could point either way"] * is_open(G, tail, head))


def format_strength(value: float) -> str:
    """Format a strength rounded down, so that it never appears to reach a threshold above it."""
    return f"{math.floor(round(value * 100, 9)) / 100:.2f}"


def format_node_tooltip(G: nx.DiGraph, node: Hashable) -> str:
    """Return the equation of `node`, or "" if that is absent, incomplete or stale."""
    if G.nodes[node].keys() & {PARENT_SET, "sigma"}:  # Otherwise pandas need not be imported.
        with contextlib.suppress(ValueError):
            return "\n".join(map(sanitize_text, format_equation(G, node).split("\n")))
    return ""
