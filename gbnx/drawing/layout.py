"""The positions of nodes and the routes of links, in points, with y upward.

A small network gets a layered layout, with causes above their effects. That would be many screens
wide for a large one, which gets a force-directed layout. Points are complex numbers.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import graphviz
import numpy as np
import pygraphviz

from gbnx.drawing.rendering import parse_dot
from gbnx.support.graphviz_calls import escape_label

type Link = tuple[int, int]

FONT = "Helvetica,Arial,Liberation Sans,sans-serif"
NODE_ATTRIBUTES = {
    "shape": "box",
    "fontname": FONT,
    "fontsize": "13",
    "height": "0.4",
    "width": "0.55",
    "margin": "0.12,0.04",
}
EDGE_ATTRIBUTES = {"fontname": FONT, "fontsize": "10", "arrowsize": "0.7"}
DIRECTIONS = {"down": "TB", "right": "LR", "up": "BT", "left": "RL"}

MAX_LAYERED_NODES, MAX_LAYERED_LINKS = 45, 90
"""A larger network gets the force-directed layout."""

FORCE_LAYOUT_BUDGET = 4e6
"""The number of node pairs that all sweeps of the force-directed layout may visit."""

AREA_PER_NODE = 2.5
"""In the force-directed layout, as a multiple of the largest node with its margins."""

ROUTING_BUDGET = 20_000
"""The limit on the number of nodes times the larger of the numbers of nodes and links.

Beyond it, links are straight and components are packed in rows. Routing around the nodes takes
cubic time in their number, and tight packing takes quadratic time, however few the links are.
"""


class Layout(NamedTuple):
    """Numbered nodes and their links, in the rectangle from 0 to `size`.

    A route has a point on the tail, the control points of a cubic spline, and a point on the head.
    The spline leaves room for an arrowhead at each end. `routes` has each link in both directions.
    """

    size: complex
    positions: list[complex]
    routes: dict[Link, list[complex]]
    label_positions: dict[Link, complex]


def format_point(point: complex) -> str:
    """Return a point in Graphviz's syntax."""
    return f"{point.real:.1f},{point.imag:.1f}"


def compute_layout(
    nodes: Sequence[Mapping[str, str]],
    labels: Mapping[Link, str],
    minor_links: Sequence[Link],
    direction: str,
) -> Layout:
    """Place `nodes`, given by their DOT attributes, and route at most one link between each pair.

    `labels` has the links that position the nodes. `minor_links` are routed afterwards.
    """
    is_layered = len(nodes) <= MAX_LAYERED_NODES and len(labels) <= MAX_LAYERED_LINKS
    rank_gap = "0.3" if any(labels.values()) else "0.45"
    dot = graphviz.Digraph(
        graph_attr={"nodesep": "0.3", "ranksep": rank_gap, "rankdir": DIRECTIONS[direction]},
        node_attr=NODE_ATTRIBUTES,
        edge_attr=EDGE_ATTRIBUTES | {"dir": "both"},
    )
    for i, attributes in enumerate(nodes):
        dot.node(str(i), **attributes)
    for (tail, head), label in labels.items():
        padded = "\n".join(f"  {line}  " for line in label.split("\n"))
        dot.edge(str(tail), str(head), escape_label(padded) if is_layered and label else None)
    is_routed = len(nodes) * max(len(nodes), len(labels) + len(minor_links)) <= ROUTING_BUDGET
    with parse_dot(dot.source) as graph:
        if is_layered:
            graph.layout("dot", "-Gpack=20 -Gpackmode=array_t")
        else:
            _apply_force_layout(graph, pack_mode="node" if is_routed else "array")
        graph.add_edges_from(minor_links)
        if not is_layered:  # VPSC moves overlapping nodes apart, as little as possible.
            graph.layout("nop", f"-Goverlap=vpsc -Gsep=+12 -Gesep=+3 -Gsplines={is_routed}")
        elif minor_links:  # nop2 keeps the existing routes.
            graph.layout("nop2", f"-Gsplines={is_routed}")
        return _read_layout(graph)


def _apply_force_layout(graph: pygraphviz.AGraph, pack_mode: str) -> None:
    """Spread the nodes over a rectangle of 3 by 2 that has room for them. Some may overlap."""
    nodes = graph.nodes()
    sweeps = min(max(int(FORCE_LAYOUT_BUDGET / len(nodes) ** 2), 5), 30)
    options = f"-Gmode=sgd -Gstart=1 -Gmaxiter={sweeps} -Gpackmode={pack_mode}"
    graph.layout("neato", f"{options} -Goverlap=true -Gsplines=false")
    inches = np.array([(node.attr["width"], node.attr["height"]) for node in nodes], float)
    largest_size = 72 * inches.max(axis=0) + 30  # In points, with the margins.
    area = AREA_PER_NODE * len(nodes) * largest_size.prod()
    points = np.array([node.attr["pos"].split(",") for node in nodes], float)
    # Moving each coordinate halfway to its rank expands the dense regions.
    ranks = points.argsort(axis=0, kind="stable").argsort(axis=0) / len(nodes)
    shares = (ranks + (points - points.min(axis=0)) / np.ptp(points, axis=0).clip(min=1)) / 2
    for node, (x, y) in zip(nodes, shares * np.sqrt([area * 3 / 2, area * 2 / 3]), strict=True):
        node.attr["pos"] = format_point(complex(x, y))


def _parse_point(text: str) -> complex:
    return complex(*map(float, text.split(",")[-2:]))


def _read_layout(graph: pygraphviz.AGraph) -> Layout:
    origin, corner = np.array(graph.graph_attr["bb"].split(","), float).view(complex).tolist()
    positions = [_parse_point(node.attr["pos"]) - origin for node in graph.nodes()]
    layout = Layout(corner - origin, positions, {}, {})
    for edge in graph.edges():
        link, label = (int(edge[0]), int(edge[1])), edge.attr["lp"]
        start, end, *spline = (_parse_point(token) - origin for token in edge.attr["pos"].split())
        layout.routes[link[::-1]] = [end, *spline[::-1], start]
        layout.routes[link] = [start, *spline, end]
        layout.label_positions[link] = _parse_point(label) - origin if label else (start + end) / 2
    return layout
