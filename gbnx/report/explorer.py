"""The averaged network at every threshold: one drawing, and the data for the page's script.

The script estimates nothing. Each stop of its slider is a network that `average` and `fit` made.
"""

import json
from collections.abc import Container, Hashable
from typing import Any

import networkx as nx

from gbnx.data.dataset import Dataset
from gbnx.drawing.scenes import LineStyle, Scene, SceneEdge
from gbnx.drawing.styles import (
    build_direction_legend,
    build_scene_edges,
    build_scene_nodes,
    format_node_tooltip,
)
from gbnx.families.joint_lags import add_lag_edges
from gbnx.fitting.methods import FitOptions
from gbnx.fitting.network_fit import bind_table, fit
from gbnx.graphs.attributes import LAG_LOADINGS
from gbnx.report.alternative_orientations import (
    AlternativeOrientation,
    build_parent_subgraph,
    find_alternatives,
)
from gbnx.report.analysis import Analysis, encode_columns
from gbnx.report.column_summaries import summarize_column, summarize_relations
from gbnx.report.script_tables import export_regression
from gbnx.support.errors import parse_names
from gbnx.support.types import Arc, IntArray


def get_tier_groups(analysis: Analysis) -> dict[str, list[Hashable]]:
    """Return the tiers of the constraints, to color the nodes by."""
    tiers = analysis.constraints.tiers if analysis.constraints else ()
    return {f"tier {i}": parse_names(tier, analysis.model) for i, tier in enumerate(tiers, 1)}


def build_explorer(analysis: Analysis) -> tuple[Scene, dict[str, Any]]:
    """Return a scene that has the arcs of every threshold, and the networks as JSON data."""
    model, columns, groups = analysis.model, analysis.columns, analysis.protected_groups
    catalog = NetworkCatalog(model, analysis.dataset, analysis.required_arcs, groups)
    catalog.add_network(model)  # Its arcs come first in the layout.
    stops = [(threshold, catalog.add_network(G)) for threshold, G in analysis.models.items()]
    nodes, legend = build_scene_nodes(model, analysis.dataset.nodes, get_tier_groups(analysis))
    legend += build_direction_legend(catalog.edges)
    if analysis.required_arcs:
        legend.append((LineStyle(style="dashed"), "assumed"))
    summaries = [summarize_column(model, node, column, groups) for node, column in columns.items()]
    arcs = dict.fromkeys((edge.tail, edge.head) for edge in catalog.edges)
    return Scene(nodes, catalog.edges, legend), {
        "modelName": analysis.model_name,
        **catalog.entries,
        "columns": summaries,
        "relations": summarize_relations(model, columns, summaries, arcs, groups),
        "stops": stops,
        "initialStop": list(analysis.models).index(analysis.options.threshold),
    }


class NetworkCatalog:
    """Fitted networks of one table, as JSON `entries`, and the `edges` that draw them all.

    Most nodes keep their parents from one threshold to the next. So each distinct regression,
    caption and alternative orientation is stored once, and a network holds their indices. Only the
    arcs of the main `model` position the nodes.
    """

    def __init__(
        self,
        model: nx.DiGraph,
        dataset: Dataset,
        required_arcs: Container[Arc],
        groups: IntArray | None = None,
    ):
        self.entries: dict[str, list[Any]] = {
            name: [] for name in ("regressions", "captions", "alternatives", "networks")
        }
        self.edges: list[SceneEdge] = []
        self._model, self._required_arcs, self._groups = model, required_arcs, groups
        self._dataset = dataset
        self._source = None if dataset.has_missing else bind_table(model, dataset)[1]
        self._columns, self._joint_model = encode_columns(model, dataset), add_lag_edges(model)
        self._indices: dict[Hashable, Any] = {}  # Of whatever has been added, by a key.

    def add_network(self, model: nx.DiGraph) -> int:
        """Return the index of a fitted network."""
        if model not in self._indices:
            network = {
                "regressions": [self._add_regression(model, node) for node in self._columns],
                "captions": self._add_captions(model),
                "alternatives": [self._add_alternative(model, a) for a in find_alternatives(model)],
            }
            self._indices[model] = self._add_entry("networks", network)
        return int(self._indices[model])

    def _append_once(self, items: list[Any], item: Any, key: Hashable) -> int:
        """Return the index in `items` of the first item that was given with this `key`."""
        index: int = self._indices.setdefault(key, len(items))
        if index == len(items):
            items.append(item)
        return index

    def _add_entry(self, name: str, entry: Any) -> int:
        return self._append_once(self.entries[name], entry, (name, json.dumps(entry)))

    def _add_regression(self, model: nx.DiGraph, node: Hashable) -> int:
        key = ("regression", node, repr((model.nodes[node], model.pred[node])))
        if key not in self._indices:  # Tabulating a distribution is slow.
            regression = export_regression(model, node, self._columns, self._groups)
            joint = self._joint_model
            if joint is not self._model and LAG_LOADINGS in joint.nodes[node]:
                regression["joint"] = export_regression(joint, node, self._columns, self._groups)
            self._indices[key] = self._add_entry("regressions", regression)
        return int(self._indices[key])

    def _add_captions(self, model: nx.DiGraph) -> list[int]:
        """Add each node's equation, with the index and the tooltip of each edge into it."""
        nodes = self._dataset.nodes
        incoming: list[list[tuple[int, str]]] = [[] for _ in nodes]
        for edge in build_scene_edges(model, nodes, {}):
            arrowhead = edge.line_style.arrowhead
            edge = edge._replace(is_minor=model is not self._model)
            if (nodes[edge.tail], nodes[edge.head]) in self._required_arcs:
                style = LineStyle(style="dashed", arrowhead=arrowhead)
                edge = mark_assumed(edge)._replace(line_style=style)
            index = self._append_once(self.edges, edge, ("edge", edge.tail, edge.head, arrowhead))
            incoming[edge.head].append((index, edge.tooltip))
        equations = (format_node_tooltip(model, node) for node in nodes)
        return [self._add_entry("captions", pair) for pair in zip(equations, incoming, strict=True)]

    def _add_alternative(self, model: nx.DiGraph, alternative: AlternativeOrientation) -> int:
        """Add an alternative orientation, whose `changes` are None if it cannot be fitted."""
        get_index, changes = self._dataset.nodes.index, []
        for node, parents in alternative.parents.items():
            if (key := ("refitted", node, parents)) not in self._indices:
                try:
                    subgraph = self._fit_node(build_parent_subgraph(model, node, parents), node)
                    self._indices[key] = self._add_regression(subgraph, node)
                except ValueError:  # The rows do not determine this equation.
                    self._indices[key] = None
            changes.append((get_index(node), self._indices[key]))
        entry = {
            "cause": get_index(alternative.cause),
            "reversedArcs": [list(map(get_index, arc)) for arc in alternative.reversed_arcs],
            "changes": None if any(regression is None for _, regression in changes) else changes,
        }
        return self._add_entry("alternatives", entry)

    def _fit_node(self, G: nx.DiGraph, node: Hashable) -> nx.DiGraph:
        """Return `G` with the equation of `node`. Only EM needs those of its parents too."""
        if self._source is None:
            return fit(G, self._dataset, missing="em", progress=False)
        options = FitOptions(tuple(G), "ols", None, None, 0)
        options.fit_node(G, node, self._source).write_to_graph(G)
        return G


def mark_assumed(edge: SceneEdge) -> SceneEdge:
    """Return the edge of a required arc, without its strength: every resample had the arc."""
    title, *facts = edge.tooltip.split("\n")
    facts = [fact for fact in facts if not fact.startswith(("strength", "direction"))]
    return edge._replace(tooltip="\n".join([title, *facts, "assumed"]))
