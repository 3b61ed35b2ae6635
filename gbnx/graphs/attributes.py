"""The attributes that gbnx puts on a graph, and the detection of stale equations."""

import hashlib
import math
import numbers
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import networkx as nx

from gbnx.support.errors import join_names
from gbnx.support.types import Arc

PARENT_SET = "parent_set"
"""The mark that a fitted node shares with the arcs of its equation: "<parents>:<digest>"."""

LAG_LOADINGS = "lag_loadings"

FITTED_NODE_ATTRIBUTES = (
    "intercept",
    "sigma",
    "intercept_std_error",
    "residual_df",
    "method",
    "penalty",
    PARENT_SET,
    "intercepts",
    "intercept_std_errors",
    "sigmas",
    "dispersion",
    "log_shift",
    "log_floor",
    LAG_LOADINGS,
    "separated",
    "fixed",
    *(
        name + plural
        for name in (
            "cutpoint",
            "cutpoint_std_error",
            "interaction_coefficient",
            "interaction_std_error",
        )
        for plural in ("", "s")
    ),
)
FITTED_EDGE_ATTRIBUTES = (
    "coefficient",
    "std_error",
    PARENT_SET,
    "coefficients",
    "std_errors",
    "term",
    "wald_p_value",
)
FORM_EDGE_ATTRIBUTES = ("curved", "scale", "slopes_by_level", "sigma_by_level")
"""The attributes that request a term other than a slope on the parent's default transform."""

SEARCH_ATTRIBUTES = (
    "learner",
    "score",
    "score_value",
    "arc_penalty",
    "test",
    "alpha",
    "exhaustive",
    "fitted_rows",
)

_REAL = (float, numbers.Real)  # The first is the faster isinstance check.


def get_parameter(attributes: Mapping[str, Any], name: str, *owner: object) -> float:
    """Return a fitted attribute of the node or arc `owner`, which must be a finite number."""
    value = attributes.get(name)
    if isinstance(value, _REAL) and math.isfinite(value):
        return float(value)
    owner_label = " -> ".join(map(repr, owner))
    if value is None:
        raise ValueError(f"The graph is not fitted: {owner_label} has no {name}. Call fit first.")
    raise ValueError(f"The {name} of {owner_label} must be a finite number, not {value!r}.")


def mark_equation(G: nx.DiGraph, node: Hashable) -> None:
    """Record on `G`, in place, that the equation of `node` was fitted to the parents it has now.

    Marks are only ever compared with each other, never with the labels, so relabelling keeps them
    valid.
    """
    in_edges = G.pred[node]
    names = ascii([str(node), sorted(map(str, in_edges))]).encode()
    mark = f"{len(in_edges)}:{hashlib.blake2s(names, digest_size=6).hexdigest()}"
    for attributes in (G.nodes[node], *in_edges.values()):
        attributes[PARENT_SET] = mark


def is_stale(G: nx.DiGraph, node: Hashable) -> bool:
    """Return whether `node` has other parents than it was fitted to. Without a mark, no."""
    marks = [edge.get(PARENT_SET) for edge in G.pred[node].values()]
    return has_mismatched_marks(G.nodes[node].get(PARENT_SET), marks)


def has_mismatched_marks(mark: object, edge_marks: list[object]) -> bool:
    """Return `is_stale` for a node with `mark`, given the marks of the arcs into it."""
    count = len(edge_marks)
    return mark is not None and (
        edge_marks.count(mark) < count or not f"{mark}".startswith(f"{count}:")
    )


def has_mismatched_mark(G: nx.DiGraph, tail: Hashable, head: Hashable) -> bool:
    """Return whether the arc's coefficient was fitted in another equation than that of `head`."""
    marks = G[tail][head].get(PARENT_SET), G.nodes[head].get(PARENT_SET)
    return None not in marks and marks[0] != marks[1]


def build_stale_error(G: nx.DiGraph, node: Hashable) -> ValueError:
    """Return the error for a node that `is_stale`."""
    parents_text = (
        f"its parents are now {join_names(G.pred[node])}" if G.pred[node] else "it now has none"
    )
    return ValueError(
        f"The graph has changed since it was fitted: the equation of {node!r} was fitted to other "
        f"parents, and {parents_text}. Refit it with fit(model, data). If you have set that "
        f"equation by hand, delete the node's attribute {PARENT_SET!r}."
    )


def list_reversible_edges(G: nx.DiGraph) -> list[Arc]:
    """Return the arcs that are marked as not compelled."""
    return [
        (u, v) for u, edges in G.adjacency() for v in edges if not edges[v].get("compelled", True)
    ]


def has_reversible_edge(G: nx.DiGraph, node: Hashable) -> bool:
    """Return whether an arc from or to `node` is marked as not compelled."""
    edges = (*G.pred[node].values(), *G.succ[node].values())
    return not all(edge.get("compelled", True) for edge in edges)


def clear_fitted_attributes(G: nx.DiGraph, nodes: Iterable[Hashable]) -> None:
    """Remove from `G`, in place, all that was estimated by regressing `nodes` on their parents."""
    for node in nodes:
        _remove_attributes(G.nodes[node], FITTED_NODE_ATTRIBUTES)
        for attributes in G.pred[node].values():
            _remove_attributes(attributes, FITTED_EDGE_ATTRIBUTES)


def clear_search_attributes(G: nx.DiGraph) -> None:
    """Remove from `G`, in place, how it was made, and the `compelled` marks of all its arcs."""
    _remove_attributes(G.graph, SEARCH_ATTRIBUTES)
    for _, _, attributes in G.edges(data=True):
        attributes.pop("compelled", None)


def _remove_attributes(attributes: dict[str, object], names: Iterable[str]) -> None:
    for name in names if attributes else ():
        attributes.pop(name, None)
