"""Drawings of one network, or of two side by side.

Graphviz comes inside pygraphviz, so no system package is needed.
"""

import os
from collections.abc import Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import networkx as nx
lazy import pandas as pd

from gbnx.drawing import interactive, rendering
from gbnx.drawing.layout import DIRECTIONS
from gbnx.drawing.scenes import LineStyle, Scene, SceneEdge
from gbnx.drawing.styles import (
    Groups,
    build_direction_legend,
    build_scene_edges,
    build_scene_nodes,
    format_arc_tooltip,
    is_open,
    iter_links,
)
from gbnx.drawing.text import sanitize_text
from gbnx.graphs.arrays import check_digraph
from gbnx.support.errors import check_choice, find_indices, join_names
from gbnx.support.files import write_atomically
from gbnx.support.progress import progress_bar
lazy from gbnx.drawing.estimates import format_arc_labels

__all__ = ["Drawing", "draw", "draw_comparison"]

IMAGE_SUFFIXES = (".svg", ".png", ".pdf", ".html", ".dot", ".gv")
MAX_ELEMENTS_WITHOUT_PROGRESS = 1500  # Above it, Graphviz holds the GIL for seconds.
_DIFFERENCE_STYLES = {
    "same": LineStyle(),
    "missing": LineStyle("#1565c0", "dashed", 1.9),
    "extra": LineStyle("#d32f2f", "dotted", 2.6),
    "reversed": LineStyle("#b26a00:invis:#b26a00", penwidth=1.1),
    "half open": LineStyle("#7b1fa2", penwidth=2.2),
}


class Drawing:
    """A picture, made by `draw` or `draw_comparison`. A notebook shows it, interactively.

    Attributes
    ----------
    source
        The picture in Graphviz's DOT language.
    """

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        with self._make_progress_bar():
            self.source = scene.build_dot_source()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the picture as .svg, .png, .pdf, .dot or .gv, or as an interactive .html page."""
        content: str | bytes
        match suffix := Path(path).suffix.lower():
            case ".dot" | ".gv":
                content = self.source
            case ".svg" | ".html":
                content = self.to_svg() if suffix == ".svg" else self.to_html()
            case ".png" | ".pdf":
                with self._make_progress_bar():
                    content = rendering.render_dot(self.source, suffix[1:])
            case _:
                raise ValueError(
                    f"Cannot infer an image format from the path {str(path)!r}. End it with one "
                    f"of {join_names(IMAGE_SUFFIXES)}."
                )
        write_atomically(path, content)

    def to_svg(self) -> str:
        """Return the picture as an ``<svg>`` element."""
        with self._make_progress_bar():
            return interactive.render_svg(self.source)

    def to_html(self) -> str:
        """Return an interactive page that needs no other file and no network."""
        return interactive.render_page(self._scene, self.to_svg())

    def _make_progress_bar(self) -> AbstractContextManager[object]:
        element_count = len(self._scene.nodes) + len(self._scene.edges)
        return progress_bar("Drawing", immediately=element_count > MAX_ELEMENTS_WITHOUT_PROGRESS)

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def _repr_html_(self) -> str:
        return interactive.render_notebook_html(self._scene, self.to_svg())

    def __repr__(self) -> str:
        return f"<Drawing of {len(self._scene.nodes)} nodes: use .save(path) to see it>"


def draw(
    G: nx.DiGraph,
    *,
    title: str | None = None,
    groups: Groups = None,
    strengths: pd.DataFrame | None = None,
    coefficients: bool = False,
    standardised: bool = False,
    intervals: bool | float = False,
    labels: Mapping[Any, Any] | None = None,
    direction: str = "down",
    arrows: bool = True,
) -> Drawing:
    """Draw a network.

    An arc that has a `strength` is the wider the stronger it is. An open direction, which is an arc
    with ``compelled=False`` or two opposite arcs, has no arrowhead. In a fitted network it has a
    hollow one, which shows the direction that the equations use.

    A node shows its scale or its levels. A latent one is a dashed ellipse, and an earlier value
    such as ``"x[t-1]"`` has a dotted outline.

    Parameters
    ----------
    G
        The network. It need not be fitted, or acyclic.
    title
        Written above it.
    groups
        Each group's name and its nodes, which share a colour.
    strengths
        A table from `bootstrap`, to set the widths of a graph that is not its average.
    coefficients
        Label each arc with its coefficient, or with its odds ratio (OR) if it ends at a discrete
        node. An arc from a category has a line for each level, up to four.
    standardised
        Label them in standard deviations, as in `summary`.
    intervals
        Add 95% confidence intervals to the labels, or those of the coverage given.
    labels
        The text to show in place of some nodes' names.
    direction
        Where the arrows mostly point: "down", "right", "up" or "left". A network of over 45 nodes
        or 90 links has no layers, and so no direction.
    arrows
        False draws the links alone.

    Returns
    -------
    Drawing
        Call its ``save(path)``, or let a notebook show it.

    Examples
    --------
    >>> G = nx.DiGraph([("dose", "response"), ("age", "response")])
    >>> drawing = draw(G, title="A trial", groups={"known at the start": ["dose", "age"]})
    >>> ">response</text>" in drawing.to_svg()
    True
    """
    check_digraph(G)
    check_choice("direction", direction, DIRECTIONS)
    if strengths is not None:
        G = _copy_with_strengths(G, strengths)
    if not isinstance(labels, Mapping | None):
        raise TypeError("labels must map nodes to what is shown, as {'bmi': 'Body mass index'}.")
    find_indices(labels or (), tuple(G), "a node of the graph, though labels names it")
    nodes, legend = build_scene_nodes(G, tuple(G), groups, labels or {})
    if coefficients or standardised or intervals:
        level = 0.95 if intervals is True else intervals or None
        arc_labels = format_arc_labels(G, standardised, level)
    else:
        arc_labels = {(u, v): "curve" for u, v, is_curved in G.edges(data="curved") if is_curved}
    edges = build_scene_edges(G, tuple(G), arc_labels)
    if arrows:
        legend += build_direction_legend(edges)
    else:
        edges = [e._replace(line_style=e.line_style._replace(arrowhead="none")) for e in edges]
    return Drawing(Scene(nodes, edges, legend, title, direction=direction))


def draw_comparison(
    G: nx.DiGraph,
    H: nx.DiGraph,
    *,
    titles: Sequence[str] = ("first", "second"),
    title: str | None = None,
    groups: Groups = None,
) -> Drawing:
    """Draw two networks side by side, with each node at the same position in both.

    Arcs only in `G` are blue and dashed, and arcs only in `H` red and dotted. A reversed arc is a
    double amber line. An open direction has no arrowhead, and a link that is open in only one graph
    is thick and purple.

    Parameters
    ----------
    G, H
        The networks. A node that only one has is drawn in both.
    titles
        Their names, for the headings and the legend.
    title
        Written above both.
    groups
        Each group's name and its nodes, which share a colour.

    Examples
    --------
    >>> G, H = nx.DiGraph([("a", "b"), ("b", "c")]), nx.DiGraph([("b", "a"), ("a", "c")])
    >>> "only in learned" in draw_comparison(G, H, titles=("true", "learned")).to_svg()
    True
    """
    return Drawing(build_comparison_scene(G, H, titles, title, groups))


def build_comparison_scene(
    G: nx.DiGraph, H: nx.DiGraph, titles: Sequence[str], title: str | None, groups: Groups
) -> Scene:
    """Return what `draw_comparison` shows."""
    check_digraph(G)
    check_digraph(H)
    if isinstance(titles, str) or len(titles) != 2:
        raise ValueError(f"titles must be two names, one for each graph, not {titles!r}.")
    names = [sanitize_text(name) for name in titles]
    nodes = tuple(dict.fromkeys([*G, *H]))
    descriptions = {
        "same": "in both",
        "missing": f"only in {names[0]}",
        "extra": f"only in {names[1]}",
        "reversed": "direction differs",
        "half open": "directed in only one",
    }
    edges, differences = [], {"same", "missing", "extra", "reversed"}
    for panel, (graph, other, unmatched) in enumerate([(G, H, "missing"), (H, G, "extra")]):
        for u, v in iter_links(graph, nodes):
            arc = nodes[u], nodes[v]
            difference = _classify_difference(graph, other, *arc) or unmatched
            differences.add(difference)
            style = _DIFFERENCE_STYLES[difference]._replace(
                arrowhead="none" if is_open(graph, *arc) else "normal"
            )
            tooltip = f"{format_arc_tooltip(graph, *arc)}\n{descriptions[difference]}"
            edges.append(SceneEdge(u, v, style, tooltip, panel=panel))
    scene_nodes, legend = build_scene_nodes(nx.empty_graph(nodes, nx.DiGraph), nodes, groups)
    legend += [
        (_DIFFERENCE_STYLES[difference], description)
        for difference, description in descriptions.items()
        if difference in differences
    ]
    return Scene(scene_nodes, edges, legend + build_direction_legend(edges), title, names)


def _classify_difference(
    G: nx.DiGraph, other: nx.DiGraph, tail: Hashable, head: Hashable
) -> str | None:
    """Return how an arc of `G`, as it is drawn, differs in the `other`; None if it is not there."""
    other_arc = (tail, head) if other.has_edge(tail, head) else (head, tail)
    if not other.has_edge(*other_arc):
        return None
    if is_open(G, tail, head) != is_open(other, *other_arc):
        return "half open"
    return "same" if other_arc == (tail, head) or is_open(G, tail, head) else "reversed"


def _copy_with_strengths(G: nx.DiGraph, strengths: pd.DataFrame) -> nx.DiGraph:
    columns = ["from", "to", "strength"]
    find_indices(columns, list(strengths), "a column of the strengths")
    G = G.copy()
    rows = zip(*(strengths[name].tolist() for name in columns), strict=True)
    by_arc = {arc: strength for u, v, strength in rows for arc in ((u, v), (v, u))}
    nx.set_edge_attributes(G, {arc: by_arc.get(arc, 0.0) for arc in G.edges}, "strength")
    return G
