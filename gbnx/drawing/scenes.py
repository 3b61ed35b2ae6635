"""The contents of a drawing, and its DOT source.

Graphviz identifies nodes by index, so no name can be parsed as a port or a keyword. In the SVG,
node ``i`` has the class ``n{i}`` in every panel, and edge ``k`` has the class ``l{k}``.
"""

import html
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import graphviz
import numpy as np

from gbnx.drawing.layout import (
    EDGE_ATTRIBUTES,
    NODE_ATTRIBUTES,
    Layout,
    Link,
    compute_layout,
    format_point,
)
from gbnx.drawing.text import MAX_LABEL_LENGTH, sanitize_text
from gbnx.support.graphviz_calls import escape_label

TEXT_COLOR, LINE_COLOR, FILL_COLOR = "#1f2933", "#66737f", "#eef2f6"
MAX_NODES, MAX_LINKS = 3_000, 20_000

type Legend = list[tuple[LineStyle | str, str]]
"""Each line style or fill color, with its meaning."""


class LineStyle(NamedTuple):
    """The style of an edge, as Graphviz attributes."""

    color: str = LINE_COLOR
    style: str = "solid"
    penwidth: float = 1.3
    arrowhead: str = "normal"


class SceneNode(NamedTuple):
    """A node, whose `caption` is shown in small type under its name."""

    name: str
    caption: str
    tooltip: str
    dot_attributes: Mapping[str, str]


class SceneEdge(NamedTuple):
    """An arc or an open link between two nodes, given by index. A minor one moves no node."""

    tail: int
    head: int
    line_style: LineStyle
    tooltip: str
    label: str = ""
    panel: int = 0
    is_minor: bool = False


@dataclass(frozen=True)
class Scene:
    """A panel for each of `headings`. All panels have the same `nodes`, at the same positions."""

    nodes: Sequence[SceneNode]
    edges: Sequence[SceneEdge]
    legend: Legend
    title: str | None = None
    headings: Sequence[str] = ("",)
    direction: str = "down"

    def build_dot_source(self) -> str:
        """Return the DOT source, with all positions set."""
        nodes = [{"label": _format_label(node), **node.dot_attributes} for node in self.nodes]
        layout = self._compute_layout(nodes)
        colors = {"color": LINE_COLOR, "fontcolor": TEXT_COLOR}
        dot = graphviz.Digraph(
            graph_attr={"layout": "nop2", "outputorder": "edgesfirst", "pad": "0.2"},
            node_attr=NODE_ATTRIBUTES | colors | {"style": "rounded,filled", "label": r"\N"},
            edge_attr=EDGE_ATTRIBUTES | colors,
        )
        # Titles and the legend scale with a large network, to stay legible when it is zoomed out.
        width, height, panel_count = layout.size.real, layout.size.imag, len(self.headings)
        scale = max(1.0, panel_count * width / 900, height / 750)
        step = max(width, *(14 * scale * _estimate_ems(text) for text in self.headings))
        step += 44 * scale  # The gap between panels.
        for k, heading in enumerate(self.headings):
            for i, attributes in enumerate(nodes):
                position = format_point(layout.positions[i] + k * step)
                dot.node(f"n{i}_{k}", pos=position, **attributes, **{"class": f"n{i}"})
            _add_text(dot, heading, complex(k * step + width / 2, height + 24 * scale), 14 * scale)
        is_dense = len(layout.label_positions) > max(6 * len(nodes), 150)  # It gets thinner lines.
        for index, edge in enumerate(self.edges):
            link, shift = (edge.tail, edge.head), edge.panel * step
            route = [point + shift for point in layout.routes[link]]
            attributes = _build_edge_attributes(edge.line_style, route, 0.4 if is_dense else 1)
            if edge.label:
                position = format_point(layout.label_positions[link] + shift)
                attributes |= {"label": escape_label(edge.label), "lp": position}
            dot.edge(*(f"n{i}_{edge.panel}" for i in link), **attributes, **{"class": f"l{index}"})
        width += (panel_count - 1) * step
        if self.title is not None:
            title_y = height + (62 if any(self.headings) else 26) * scale
            _add_text(dot, sanitize_text(self.title), complex(width / 2, title_y), 17 * scale)
        _add_legend(dot, self.legend, width, scale)
        return str(dot.source)

    def _compute_layout(self, nodes: Sequence[Mapping[str, str]]) -> Layout:
        """Lay out `nodes`, and the first edge between each pair. Other edges share its route."""
        links: dict[Link, SceneEdge] = {}
        for edge in self.edges:
            if (edge.head, edge.tail) not in links:
                links.setdefault((edge.tail, edge.head), edge)
        if len(nodes) > MAX_NODES or len(links) > MAX_LINKS:
            raise ValueError(
                f"The graph has {len(nodes):,} nodes and {len(links):,} links, and a drawing "
                f"holds at most {MAX_NODES:,} and {MAX_LINKS:,}. Draw a part, such as "
                "networkx.ego_graph(G, node, 2, undirected=True)."
            )
        labels = {link: edge.label for link, edge in links.items() if not edge.is_minor}
        minor_links = [link for link in links if link not in labels]
        return compute_layout(nodes, labels, minor_links, self.direction)


def _format_label(node: SceneNode) -> str:
    texts = [
        textwrap.fill(text, MAX_LABEL_LENGTH, max_lines=4, placeholder="…")
        if len(text) > MAX_LABEL_LENGTH
        else text
        for text in (node.name, node.caption)
    ]
    if not node.caption:
        return escape_label(texts[0])
    name, caption = (
        html.escape(text, quote=False).replace("\\", "\\\\").replace("\n", "<br/>")
        for text in texts
    )
    return f'<{name}<br/><font point-size="9" color="{LINE_COLOR}">{caption}</font>>'


def _estimate_ems(text: str) -> float:
    """Estimate the width of `text`, as a multiple of its font size."""
    return sum(1 if unicodedata.east_asian_width(c) in "WF" else 0.52 for c in text)


def _build_edge_attributes(style: LineStyle, route: list[complex], scale: float) -> dict[str, str]:
    """Return the DOT attributes of an edge along `route`, which is as in `Layout`."""
    width = scale * style.penwidth
    size = scale * (0.75 + 0.15 * style.penwidth if style.arrowhead == "empty" else 0.7)
    arrow_length = 0 if style.arrowhead == "none" else 10 * size + 1.5 * width
    # The spline is extended to the tail, and to one arrow's length before the head.
    start, _, *points, end = route
    offset = (end - points[-1]) * (1 - arrow_length / (abs(end - points[-1]) or 1))
    spline = [start, *points[:-2], points[-2] + offset, points[-1] + offset]
    position = f"e,{format_point(end)} " * bool(arrow_length) + " ".join(map(format_point, spline))
    return style._asdict() | {
        "penwidth": f"{width:.2f}",
        "arrowsize": f"{size:.2f}",
        "pos": position,
    }


def _add_text(
    dot: graphviz.Digraph, text: str, center: complex, size: float, **attributes: str
) -> None:
    """Add `text`, unless it is empty, as a DOT node that is no node of the network."""
    defaults = {
        "label": escape_label(text),
        "pos": format_point(center),
        "fontsize": f"{size:.1f}",
        "shape": "none",
        "style": "solid",
        "height": "0",
        "margin": "0,0.03",
        "class": "mark",
    }
    if text:
        dot.node(f"mark{len(dot.body)}", **defaults | attributes)


def _add_legend(dot: graphviz.Digraph, legend: Legend, width: float, scale: float) -> None:
    """Add the legend in centered rows, under a drawing of this `width`."""
    size = 11 * scale
    rows: list[list[tuple[LineStyle | str, str, float]]] = []
    for sample, text in legend:
        length = size * (_estimate_ems(text) + (4.5 if isinstance(sample, LineStyle) else 2))
        if not rows or sum(entry[2] for entry in rows[-1]) + length > max(width, 400):
            rows.append([])
        rows[-1].append((sample, text, length))
    for i, row in enumerate(rows):
        left = complex((width - sum(entry[2] for entry in row)) / 2, -size * (2.8 + 2.1 * i))
        for sample, text, length in row:
            _add_legend_entry(dot, sample, text, left, scale)
            left += length


def _add_legend_entry(
    dot: graphviz.Digraph, sample: LineStyle | str, text: str, left: complex, scale: float
) -> None:
    """Add `text` on a background of a fill color, or after a short edge of a line style."""
    size = 11 * scale
    width = size * _estimate_ems(text)
    if isinstance(sample, str):
        background = {"style": "filled", "fillcolor": sample, "width": f"{(width + size) / 72:.3f}"}
        _add_text(dot, text, left + size + width / 2, size, **background)
        return
    name, flush_left = f"mark{len(dot.body)}", graphviz.nohtml(escape_label(text) + r"\l")
    center = left + 4.2 * size + width / 2
    _add_text(dot, text, center, size, label=flush_left, width=f"{width / 72:.3f}")
    route = (left + size * np.linspace(1, 3.7, 6)).tolist()
    dot.edge(name, name, **_build_edge_attributes(sample, route, scale), **{"class": "mark"})
