"""A node's regression as a line of text."""

from collections.abc import Hashable
from itertools import cycle
from typing import Any

import networkx as nx

from gbnx.data.levels import are_numbers
from gbnx.families.family import Family
from gbnx.families.registry import is_linear_gaussian, read_node_model
from gbnx.features.terms import SplineTerm
from gbnx.graphs.arrays import check_digraph
from gbnx.graphs.attributes import build_stale_error, get_parameter, is_stale
from gbnx.graphs.level_attribute import get_node_levels
from gbnx.support.errors import find_indices

__all__ = ["format_equation"]


def format_equation(model: nx.DiGraph, node: Hashable) -> str:
    """Return the regression of `node` on its parents, to four significant digits.

    A categorical node has a line for each level but the first. ``site[B]`` is 1 at that level and
    0 at others, and ``curve(x)`` is a spline, whose heights are in `summary`.

    Examples
    --------
    >>> model = nx.DiGraph([("a", "c", {"coefficient": 2}), ("b", "c", {"coefficient": -0.5})])
    >>> model.add_node("c", intercept=5, sigma=1.25)
    >>> format_equation(model, "c")
    'c = 5 + 2 a - 0.5 b + noise (sd 1.25)'
    """
    check_digraph(model)
    if node not in model:
        find_indices([node], list(model), "a node of the graph")
    # A missing parameter has a more exact message than a stale equation, and so comes first.
    text = _format_linear(model, node) if is_linear_gaussian(model, node) else None
    if is_stale(model, node):
        raise build_stale_error(model, node)
    return text or _format_family(model, read_node_model(model, node))


def format_term_label(G: nx.DiGraph, parent: Hashable | None, label: Hashable) -> str:
    """Return the `label` of a term; for a parent with two named levels, such as "sex[m]"."""
    if parent is not None and label == parent and G.nodes[parent].get("kind") == "binary":
        levels = get_node_levels(G, parent)
        return str(label) if are_numbers(levels) else f"{label}[{levels[1]}]"
    return str(label)


def list_terms(model: Family) -> list[tuple[str, Hashable | None, Hashable, Any]]:
    """Describe each of the `parameters`, and then each of the `auxiliary` ones.

    Each has a role: "intercept", "cutpoint", "coefficient", "interaction", "sigma" or "dispersion".
    Then come any parent, a label such as "log(x)", "site[B]" or "site[B]:x", and any level of the
    node whose log odds, against its first level, it belongs to.
    """
    levels, predictor = model.equation_levels, model.predictor
    intercepts = zip(model.intercept_labels, cycle(levels))
    columns = [("coefficient", t.parent, label) for t in predictor.terms for label in t.labels]
    columns += [("interaction", None, label) for label in predictor.labels[predictor.spans[-1]]]
    return [
        *((model.intercept_name, None, label, level) for label, level in intercepts),
        *((*column, level) for column in columns for level in levels),
        *((model.auxiliary_name, None, label, None) for label in model.auxiliary_labels),
    ]


def _format_linear(G: nx.DiGraph, node: Hashable) -> str:
    attributes, levels = G.nodes[node], get_node_levels(G, node)
    terms = [f"{get_parameter(attributes, 'intercept', node) + 0.0:.4g}"]
    if "fixed" in attributes and not are_numbers(levels):
        terms = [str(levels[round(attributes["intercept"])])]
    for parent, arc in G.pred[node].items():
        slope = get_parameter(arc, "coefficient", parent, node)
        terms.append(_format_term(slope, format_term_label(G, parent, parent)))
    if sigma := get_parameter(attributes, "sigma", node):
        terms.append(f"+ noise (sd {sigma:.4g})")
    return f"{node} = {' '.join(terms)}"


def _format_family(G: nx.DiGraph, model: Family) -> str:
    predictor, lines = model.predictor, []
    for index, slopes in enumerate(model.coefficients.T):
        terms = []
        for term, span in zip(predictor.terms, predictor.spans, strict=False):
            if isinstance(term, SplineTerm):
                terms.append(f"+ curve({term.parent})")
            else:
                labels = (format_term_label(G, term.parent, label) for label in term.labels)
                terms += map(_format_term, slopes[span], labels, strict=True)
        span = predictor.spans[-1]
        terms += map(_format_term, slopes[span], predictor.labels[span], strict=True)
        lines.append(model.format_equation(index, terms))
    return "\n".join(lines)


def _format_term(slope: float, label: Hashable) -> str:
    return f"{'-' if slope < 0 else '+'} {abs(slope):.4g} {label}"
