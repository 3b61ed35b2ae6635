"""The label of a fitted arc: a coefficient, odds ratios, differences by level, or "curve"."""

import json
from collections.abc import Hashable
from itertools import compress

import networkx as nx
import numpy as np

from gbnx.data.columns import KINDS
from gbnx.drawing.text import sanitize_text
from gbnx.families.parameter_attributes import read_parameters
from gbnx.features.terms import IndicatorTerm, LinearTerm, SplineTerm, read_term
from gbnx.fitting.standardization import compute_standardizing_factors
from gbnx.fitting.summaries import (
    compute_confidence_intervals,
    compute_tail_probability,
    get_degrees_of_freedom,
)
from gbnx.graphs.attributes import PARENT_SET, build_stale_error, has_mismatched_mark
from gbnx.graphs.level_attribute import get_node_levels
from gbnx.support.digits import round_estimate, round_ratio
from gbnx.support.types import Arc, FloatArray

MAX_LABEL_LINES = 4
"""An arc with more coefficients is labeled "by level"."""


def format_arc_labels(G: nx.DiGraph, standardised: bool, level: float | None) -> dict[Arc, str]:
    """Return the label of each arc, with confidence intervals if there is a `level`."""
    for tail, head, arc in G.edges(data=True):
        if not arc.keys() & {"coefficient", "coefficients"}:
            raise ValueError(f"{tail!r} -> {head!r} has no coefficient. Call fit first.")
        if has_mismatched_mark(G, tail, head):
            raise build_stale_error(G, head)
    factors = compute_standardizing_factors(G) if standardised else {}
    return {(u, v): _format_arc_label(G, u, v, factors.get((u, v)), level) for u, v in G.edges}


def _format_arc_label(
    G: nx.DiGraph, tail: Hashable, head: Hashable, factors: FloatArray | None, level: float | None
) -> str:
    """Return a line for each coefficient of an arc, times its standardizing factor if any."""
    arc, attributes = G[tail][head], G.nodes[head]
    term = read_term(G, tail, head, PARENT_SET in attributes or "coefficient" in arc)
    if isinstance(term, SplineTerm):
        return "curve"
    kind, names = KINDS.get(attributes.get("kind"), KINDS["gaussian"]), [""]
    if isinstance(term, IndicatorTerm):
        names = [f"{x} vs {term.reference}" for x in compress(term.levels, term.counts)][1:]
    if not kind.support.is_ordered:  # It has an equation for each level but the first.
        names = [f"{name} for {x}".strip() for name in names for x in get_node_levels(G, head)[1:]]
    if (count := len(names)) > MAX_LABEL_LINES:
        return "by level"

    estimates = read_parameters(arc, "coefficient", count, tail, head)
    stored_errors = json.loads(arc.get("std_errors", "null")) or [arc.get("std_error")] * count
    errors = np.array(stored_errors, float)
    _, lower, upper, _ = compute_confidence_intervals(
        estimates,
        errors,
        np.full(count, get_degrees_of_freedom(attributes)),
        np.zeros(count, bool),
        np.full(count, attributes.get("method")),
        compute_tail_probability(level or 0.95),
    )
    rows = np.array([estimates, lower, upper]) * (1 if factors is None else factors)
    is_odds_ratio = kind.link == "log odds" and PARENT_SET in attributes and factors is None
    lines = []
    for name, row, error in zip(names, rows.T, errors, strict=True):
        with np.errstate(over="ignore"):
            value, low, high = round_ratio(*np.exp(row)) if is_odds_ratio else round_estimate(*row)
        text = "OR " * is_odds_ratio + value + f" ({low} to {high})" * bool(level and error > 0)
        lines.append(f"{name}: " * bool(name) + text.replace("-", "−"))
    modifiers = [str(u) for u, other in G.pred[head].items() if other.get("slopes_by_level")]
    if modifiers and isinstance(term, LinearTerm):  # Only the first level's slope is shown.
        lines.append(f"varies by {', '.join(modifiers)}")
    return "\n".join(map(sanitize_text, lines))
