"""What GraphML and node-link JSON share: the format's version, and the values that it allows."""

from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import networkx as nx
import numpy as np

from gbnx.graphs.arrays import check_digraph
from gbnx.graphs.attributes import FORM_EDGE_ATTRIBUTES
from gbnx.graphs.level_attribute import format_levels
from gbnx.graphs.outlier_attribute import OutlierRule

FORMAT_VERSION = 3
"""Raised whenever an older release would misread a file. Every earlier version must still load."""

VERSION_KEY = "gbnx_format"
_SCALAR_TYPES = (bool, int, float, str)
# Before each version these were the user's own, and they would now change what a model means.
_VERSION_2_NODE_KEYS = ("kind", "levels", "fixed", "outliers")
_VERSION_2_EDGE_KEYS = ("term", *FORM_EDGE_ATTRIBUTES)
_VERSION_3_NODE_KEYS = ("dispersion", "dispersions")


def copy_for_storage(
    G: nx.DiGraph, node_keys: tuple[str, ...], arc_keys: tuple[str, ...]
) -> nx.DiGraph:
    """Return a copy of `G` in built-in types, with none of the keys that the format reserves."""
    check_digraph(G)
    labels = {node: _convert_label(node) for node in G}
    stored = nx.DiGraph()
    # networkx adds these two to every graph that it reads from GraphML.
    ignored_keys = "node_default", "edge_default"
    graph_attributes = {k: v for k, v in G.graph.items() if k not in ignored_keys}
    stored.graph.update(
        _convert_attributes(graph_attributes, (), ()), **{VERSION_KEY: FORMAT_VERSION}
    )
    stored.add_nodes_from(
        (labels[node], _convert_attributes(attributes, node_keys, (node,)))
        for node, attributes in G.nodes(data=True)
    )
    stored.add_edges_from(
        (labels[u], labels[v], _convert_attributes(attributes, arc_keys, (u, v)))
        for u, v, attributes in G.edges(data=True)
    )
    _remove_outlier_cells(stored)  # networkx itself may have read `G` from a file of version 2.
    return stored


def pop_version(attributes: dict[str, Any]) -> int:
    """Remove and return the format version, or refuse a newer one. Other programs write none."""
    version = attributes.pop(VERSION_KEY, FORMAT_VERSION)
    if version not in range(1, FORMAT_VERSION + 1):
        raise ValueError(
            f"it has format version {version!r}, and this release of gbnx reads versions up to "
            f"{FORMAT_VERSION}. Upgrade gbnx"
        )
    return int(version)


def migrate_graph(G: nx.DiGraph, version: int) -> nx.DiGraph:
    """Migrate `G` in place from the format `version` of its file to the current one."""
    if version < 3:
        _prefix_user_attributes(G.nodes.values(), _VERSION_3_NODE_KEYS)
    if version < 2:
        _prefix_user_attributes(G.nodes.values(), _VERSION_2_NODE_KEYS)
        _prefix_user_attributes(G.edges.values(), _VERSION_2_EDGE_KEYS)
        for attributes in G.nodes.values():
            if "level_0" in attributes and "level_1" in attributes:
                attributes["levels"] = format_levels(
                    (attributes.pop("level_0"), attributes.pop("level_1"))
                )
    _remove_outlier_cells(G)
    return G


def _prefix_user_attributes(owners: Iterable[dict[str, Any]], names: tuple[str, ...]) -> None:
    """Rename the attributes in `names` to "user_" and the name, in each of `owners`."""
    for attributes in owners:
        for name in [name for name in names if name in attributes]:
            new_name = name
            while new_name in attributes:
                new_name = f"user_{new_name}"
            attributes[new_name] = attributes.pop(name)


def _remove_outlier_cells(G: nx.DiGraph) -> None:
    """Replace each list of ``[row, value]`` in an attribute `outliers` by a rule, in place."""
    for node_attributes in G.nodes.values():
        if str(text := node_attributes.get("outliers")).lstrip().startswith("["):
            with suppress(ValueError, TypeError, OverflowError):  # `fit` reports a malformed one.
                node_attributes["outliers"] = OutlierRule.from_json(text).to_json()


def require_directed(G: nx.Graph) -> nx.DiGraph:
    """Return `G`, or raise `ValueError` if it is undirected or a multigraph."""
    if not G.is_directed() or G.is_multigraph():
        raise ValueError("the graph must be directed, with at most one arc from a node to another")
    return G


def _convert_scalar(value: object) -> Any:
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def _convert_label(node: Hashable) -> Hashable:
    parts = tuple(map(_convert_scalar, node if isinstance(node, tuple) else [node]))
    if not all(type(part) in _SCALAR_TYPES and part == part for part in parts):
        raise ValueError(
            f"The label {node!r} cannot be stored. Use strings, numbers or flat tuples of those, "
            "as with nx.relabel_nodes(G, str)."
        )
    return parts if isinstance(node, tuple) else parts[0]


def _convert_attributes(
    attributes: Mapping[Any, Any], reserved_keys: tuple[str, ...], owner: tuple[Hashable, ...]
) -> dict[str, Any]:
    converted = {
        k: v if type(v) in _SCALAR_TYPES else _convert_scalar(v) for k, v in attributes.items()
    }
    for key, value in converted.items():
        if not isinstance(key, str) or key in reserved_keys:
            problem = "the format does not allow that name. Rename it"
        elif type(value) not in _SCALAR_TYPES:
            problem = f"it is a {type(value).__name__}. Make it a string or a number, or remove it"
        else:
            continue
        owner_name = " -> ".join(map(repr, owner)) or "the graph"
        raise ValueError(f"The attribute {key!r} of {owner_name} cannot be stored: {problem}.")
    return converted
