"""Model strings such as ``[a][b|a][c|a:b]``: each node in brackets, with its parents after a bar.

They are the text form that bnlearn reads and writes, in which no name can hold ``[``, ``]``, ``|``
or ``:``. Here a backslash before one of those, or before another backslash, makes it part of a
name. That escape is gbnx's own. Any other backslash is itself, as in bnlearn.
"""

import re
import warnings
from collections.abc import Hashable, Iterable

import networkx as nx

from gbnx.graphs.arrays import sort_topologically
from gbnx.support.errors import GbnxWarning, find_indices, join_names

__all__ = ["from_model_string", "to_model_string"]

_NAME = r"(?:[^\[\]|:\\]|\\.)+"
_NEEDS_ESCAPE = re.compile(r"[\[\]|:]|\\(?=[\[\]|:\\]|\Z)")
_ESCAPED = re.compile(r"\\([\[\]|:\\])")
_PARENT_SET = re.compile(rf"\s*\[({_NAME})(?:\|({_NAME}(?::{_NAME})*))?\]\s*", re.DOTALL)


def to_model_string(G: nx.DiGraph) -> str:
    """Return the model string of the DAG `G`, with nodes by depth and then in the graph's order.

    A name with ``[``, ``]``, ``|`` or ``:`` is escaped with a backslash, and gets a warning, as
    `from_model_string` reads that and bnlearn does not.

    Examples
    --------
    >>> to_model_string(nx.DiGraph([("a", "c"), ("b", "c")]))
    '[a][b][c|a:b]'
    """
    sort_topologically(G)
    names = {node: _NEEDS_ESCAPE.sub(r"\\\g<0>", text) for text, node in _index_by_text(G).items()}
    if escaped := [node for node, name in names.items() if name != str(node)]:
        warnings.warn(
            f"Only gbnx can read this model string, as it has escapes in {join_names(escaped)}. "
            "For bnlearn, rename them without [, ], |, : or a backslash.",
            GbnxWarning,
            stacklevel=2,
        )
    get_index = {node: i for i, node in enumerate(G)}.__getitem__
    parent_sets = []
    for generation in nx.topological_generations(G):
        for node in sorted(generation, key=get_index):
            parents = ":".join(names[parent] for parent in sorted(G.pred[node], key=get_index))
            parent_sets.append(f"[{names[node]}|{parents}]" if parents else f"[{names[node]}]")
    return "".join(parent_sets)


def from_model_string(text: str, *, nodes: Iterable[Hashable] | None = None) -> nx.DiGraph:
    """Return the DAG that a model string describes.

    Its labels are strings, unless `nodes`, such as a table's columns, gives the original labels.

    Examples
    --------
    >>> list(from_model_string("[a][b|a]").edges)
    [('a', 'b')]
    >>> list(from_model_string("[0][1|0]", nodes=range(2)).edges)
    [(0, 1)]
    """
    parent_sets: dict[str, list[str]] = {}
    offset = 0
    while offset < len(text):
        if (match := _PARENT_SET.match(text, offset)) is None:
            *previous_lines, line_prefix = text[:offset].split("\n")
            location = (
                f"character {len(line_prefix) + 1}"
                + f" of line {len(previous_lines) + 1}" * ("\n" in text)
            )
            raise ValueError(
                f"The model string cannot be read from {location}: {text[offset : offset + 20]!r}. "
                "Write each node as [node] or [node|parent:parent]."
            )
        node, *parents = (
            _ESCAPED.sub(r"\1", name)
            for name in (match[1], *re.findall(_NAME, match[2] or "", re.DOTALL))
        )
        if node in parent_sets:
            raise ValueError(f"{node!r} has two brackets in the model string. Merge them.")
        parent_sets[node], offset = parents, match.end()

    G = nx.empty_graph(parent_sets, nx.DiGraph)
    G.add_edges_from((parent, node) for node, parents in parent_sets.items() for parent in parents)
    find_indices(G, list(parent_sets), "given a bracket of its own in the model string")
    sort_topologically(G)
    if nodes is None:
        return G
    nodes_by_text = _index_by_text(nodes)
    find_indices(G, list(nodes_by_text), "one of the nodes given")
    return nx.relabel_nodes(G, nodes_by_text)


def _index_by_text(nodes: Iterable[Hashable]) -> dict[str, Hashable]:
    nodes_by_text: dict[str, Hashable] = {}
    for node in nodes:
        if not str(node) or nodes_by_text.setdefault(str(node), node) != node:
            raise ValueError(f"As text, {node!r} is empty or the same as another node. Rename it.")
    return nodes_by_text
