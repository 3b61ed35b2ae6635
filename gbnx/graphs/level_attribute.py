"""The node attribute `levels`: the values of a discrete node, as a JSON list."""

import json
from collections.abc import Hashable

import networkx as nx

lazy from gbnx.data.dataset import Dataset
lazy from gbnx.data.levels import Levels
lazy from gbnx.data.moments import Moments


def format_levels(levels: Levels) -> str:
    """Return `levels` as the JSON text of the attribute."""
    return json.dumps(levels, ensure_ascii=False)


def get_node_levels(G: nx.DiGraph, node: Hashable) -> Levels:
    """Return the levels of `node`, or () if it has none. A binary node's default to 0 and 1."""
    attributes = G.nodes[node]
    kind, levels = attributes.get("kind"), attributes.get("levels")
    if levels is None and kind not in ("categorical", "ordinal"):
        return (0, 1) if kind == "binary" else ()
    try:
        levels = json.loads(levels) if isinstance(levels, str) else levels
    except ValueError:
        levels = None
    if (
        not isinstance(levels, list | tuple)
        or not all(isinstance(level, str | int | float) for level in levels)
        or len(set(levels)) < max(len(levels), 1)
        or (kind == "binary" and len(levels) != 2)
    ):
        raise ValueError(
            f"The attribute 'levels' of {node!r} must list its values once each, in JSON such as "
            f"""'["no", "yes"]', not {attributes.get("levels")!r}. Call fit to set it."""
        )
    return tuple(levels)


def get_graph_levels(G: nx.DiGraph) -> dict[Hashable, Levels]:
    """Return the levels of each node that has some."""
    return {node: levels for node in G if (levels := get_node_levels(G, node))}


def record_levels(G: nx.DiGraph, data: object) -> nx.DiGraph:
    """Store the levels of `data`, a Dataset or Moments, on the nodes of `G`, and return `G`."""
    levels = data.levels if isinstance(data, Dataset | Moments) else {}
    for node in levels.keys() & G.nodes:
        G.nodes[node]["levels"] = format_levels(levels[node])
    return G
