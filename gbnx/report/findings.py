"""What the page says in sentences: its findings, its cautions, and the decisions behind them."""

import json
import math
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import networkx as nx
import numpy as np

import gbnx
from gbnx.data.columns import KINDS
from gbnx.drawing.styles import is_open
from gbnx.families.registry import read_node_model
from gbnx.graphs.attributes import FORM_EDGE_ATTRIBUTES
from gbnx.graphs.outlier_attribute import list_outliers
from gbnx.report.analysis import Analysis
from gbnx.report.formatting import (
    format_fixed,
    join_phrases,
    quote_names,
    replace_hyphens,
)
from gbnx.support.digits import format_estimate, round_estimate
from gbnx.support.errors import format_count
from gbnx.support.types import Arc

STABLE_STRENGTH = 0.85
"""A link of at least this strength is called stable."""

_MAX_DESCRIBED_LINKS = 4
_MAX_DENSITY = 0.75  # A network that links a larger share of all pairs gets a caution.
_MONOTONE_TOLERANCE = 0.15  # A spline that reverses less of its rise is described as rising.
# The decisions about the table that the reader must settle, or that change what a link means.
_SERIOUS_DECISION = re.compile(
    r"na[-_]values|Name what orders or joins|The constraints on .* not apply|from outside|\[t-1\]"
    r"|taken as (groups|the time)|^The rows (form|are in time|are weighted)"
)


def describe_effect(analysis: Analysis) -> dict[str, Any] | None:
    """Put the user's effect into words: what changes, by how much, and what that rests on."""
    if (effect := analysis.effect) is None:
        return None
    if isinstance(effect, str):
        return {"question": "This effect cannot be estimated.", "remarks": [], "cautions": [effect]}
    first, second = (
        quote_names(f"{x:.10g}" if isinstance(x, float) else x) for x in effect.contrast
    )
    cause, outcome = quote_names(effect.cause), quote_names(effect.outcome)
    target = f"the mean of {outcome}"
    if effect.outcome_level is not None:
        target = f"the probability that {outcome} is {quote_names(effect.outcome_level)}"
    estimate, lower, upper = map(replace_hyphens, round_estimate(effect.estimate, *effect.interval))
    return {
        "question": f"Setting {cause} from {first} to {second} changes {target} by",
        "estimate": estimate,
        "interval": f"95% confidence interval {lower} to {upper}",
        "remarks": list(_describe_evidence(effect)),
        "cautions": list(_rephrase_cautions(effect, analysis)),
    }


def _describe_evidence(effect: gbnx.Effect) -> Iterator[str]:
    is_significant = not effect.interval[0] <= 0 <= effect.interval[1]
    if effect.method == "no causal path":
        yield "That is assumed: your graph or constraints allow no causal path."
    else:
        if not is_significant:
            yield "The interval includes zero, so the data do not establish an effect."
        method = f"by {effect.method}, through {quote_names(*effect.through)}, "
        yield (
            f"Estimated {method if effect.through else ''}on {effect.rows:,} rows, adjusted for "
            f"{quote_names(*effect.adjusted_for, max_count=20) or 'nothing'}."
        )
    for level, *row in () if effect.by_level is None else effect.by_level.itertuples():
        change = replace_hyphens(format_estimate(*row))
        yield f"The probability of {quote_names(level)} changes by {change}."
    if is_significant and effect.robustness_value >= 0:
        yield (
            "To explain it away, an unmeasured confounder would have to explain "
            f"{effect.robustness_value:.1%} of the residual variance of both."
        )


def _rephrase_cautions(effect: gbnx.Effect, analysis: Analysis) -> Iterator[str]:
    """Yield the cautions of `effect`, without what the findings say or the page must not show."""
    for caution in effect.cautions:
        if caution.startswith("The data reject"):
            yield "The data reject your graph, on which this rests. See the findings."
        elif "gross outlier" not in caution:
            yield caution
        elif not list_outliers(analysis.model, analysis.dataset):
            without_rows = "Rows with a gross outlier were left out of this estimate."
            yield caution if analysis.options.show_rows else without_rows


def list_findings(analysis: Analysis) -> list[str]:
    """Return what is linked to what, how stably, and what the data leave open."""
    return [
        *_describe_graph_check(analysis),
        *_describe_links(analysis),
        *_describe_open_questions(analysis),
        *_describe_accuracy(analysis),
    ]


def _format_arcs(arcs: Iterable[Arc], sign: str = "→", max_count: int = 3) -> str:
    return join_phrases((f"{quote_names(u)} {sign} {quote_names(v)}" for u, v in arcs), max_count)


def _sort_by_strength(G: nx.DiGraph) -> list[Arc]:
    return sorted(G.edges, key=lambda arc: -G.edges[arc]["strength"])


def _describe_graph_check(analysis: Analysis) -> Iterator[str]:
    if (check := analysis.graph_check) is None or (G := analysis.user_graph) is None:
        return
    failed = check.tests[check.tests["adjusted_p_value"] <= check.alpha]
    verdict = check.verdict().partition(" Adding ")[0].replace("the graph", "your graph", 1)
    if len(failed):
        x, y = map(quote_names, failed.iloc[0][["x", "y"]])
        verdict += f" Above all, {x} and {y} are related in a way that it rules out."
    if check.mends:
        verdict += f" Adding {_format_arcs(check.mends)} would improve its fit most."
    yield verdict

    learned = analysis.averaged_graph
    user_links, learned_links = (set(map(frozenset, graph.edges)) for graph in (G, learned))
    user_arcs = list(G.subgraph(learned).edges)
    added = [arc for arc in _sort_by_strength(learned) if frozenset(arc) not in user_links]
    absent = [arc for arc in user_arcs if frozenset(arc) not in learned_links]
    opposed = [
        (u, v) for u, v in user_arcs if learned.has_edge(v, u) and not is_open(learned, v, u)
    ]
    differences = ("adds", added, "–"), ("lacks", absent, "→"), ("reverses", opposed, "→")
    text = "; ".join(
        f"{verb} {_format_arcs(arcs, sign)}" for verb, arcs, sign in differences if arcs
    )
    yield f"The network learned from the data {text or 'has the same links as yours'}."
    if not analysis.is_user_model:
        yield (
            "Your graph has unmeasured nodes, which cannot be fitted. So What if?, the equations "
            "and the total effects are those of the learned network, which ignores such causes."
        )


def describe_fit_indices(analysis: Analysis) -> str:
    """Return the fit of the user's graph as a path model, or nothing if it is saturated."""
    if (check := analysis.graph_check) is None or not check.df:
        return ""
    return (
        f"As a path model it has χ² {check.chi_square:.1f} on {check.df} df, CFI {check.cfi:.3f}, "
        f"RMSEA {check.rmsea:.3f} and SRMR {check.srmr:.3f}."
    )


def _describe_links(analysis: Analysis) -> Iterator[str]:
    G, model, lagged = analysis.averaged_graph, analysis.model, analysis.dataset.design.lagged
    learned = [arc for arc in G.edges if arc not in analysis.required_arcs]
    stable = [arc for arc in learned if G.edges[arc]["strength"] >= STABLE_STRENGTH]
    if not analysis.is_user_model:
        other_count = len(learned) - len(stable)
        total = f"The data show {format_count(len(learned), 'direct link')} among {len(G)} columns"
        if not learned:
            yield f"The data show no {'further ' * bool(G.size())}direct link between any columns."
        elif not stable:
            yield f"{total}, but none is stable: each depends on which rows were collected."
        else:
            count = f"{len(stable):,} {'is' if len(stable) == 1 else 'are'}"
            doubt = f"; the other {other_count:,} could change with new rows" * (other_count > 1)
            yield (
                f"{total}. {count if other_count else 'All are'} stable, found in at least "
                f"{STABLE_STRENGTH:.0%} of the resamples{doubt}."
            )
    if required := [arc for arc in G.edges if arc in analysis.required_arcs]:
        yield f"Assumed, not found: your constraints require {_format_arcs(required)}."

    pairs = zip(analysis.strengths["from"], analysis.strengths["to"], strict=True)
    correlations = dict(zip(pairs, analysis.strengths["correlation"].abs(), strict=True))
    arcs = [arc for u, v in stable for arc in ((u, v), (v, u)) if model.has_edge(*arc)]
    # Autocorrelation is expected, and the lag of a parent only turns its level into a change.
    arcs = [(u, v) for u, v in arcs if u not in lagged or lagged[u][0] not in (v, *model.pred[v])]
    arcs.sort(key=lambda arc: -correlations[arc])
    if phrases := [_describe_relation(model, *arc) for arc in arcs[:_MAX_DESCRIBED_LINKS]]:
        subject = "The closest stable links" if len(arcs) > len(phrases) else "The stable links"
        yield f"{subject}, other things being equal: {'; '.join(phrases)}."


def _describe_relation(model: nx.DiGraph, tail: Hashable, head: Hashable) -> str:
    """Say how `head` changes with `tail`, at fixed values of its other parents."""
    arc, x, y = model.edges[tail, head], quote_names(tail), quote_names(head)
    x_support, y_support = (read_node_model(model, node).support for node in (tail, head))
    if not (x_support.is_ordered and y_support.is_ordered):
        return f"{y} differs by {x}" if x_support.levels else f"{x} differs by {y}"
    if any(other.get("slopes_by_level") for other in model.pred[head].values()):
        return f"{y} varies with {x}"
    if len(y_support.levels) == 2:
        y = f"the probability that {y} is {quote_names(y_support.levels[1])}"
    # The heights of a spline at its knots, or a slope.
    heights = [0, *np.ravel(json.loads(arc.get("coefficients", "null")) or arc["coefficient"])]
    steps = np.diff(heights)
    rise, fall = steps.clip(min=0).sum(), -steps.clip(max=0).sum()
    if min(rise, fall) > _MONOTONE_TOLERANCE * max(rise, fall):
        if np.count_nonzero(np.diff(steps > 0)) > 1:
            return f"{y} varies with {x}, nonlinearly"
        shape = "rises and then falls" if steps[0] > 0 else "falls and then rises"
        return f"{y} {shape} as {x} rises"
    if len(x_support.levels) == 2:
        level = quote_names(x_support.levels[1])
        return f"{y} is {'higher' if rise > fall else 'lower'} where {x} is {level}"
    trend = f"{y} rises with {x}" if rise > fall else f"{y} falls as {x} rises"
    return trend + ", nonlinearly" * bool(arc.get("curved"))


def _describe_open_questions(analysis: Analysis) -> Iterator[str]:
    G, is_user_model = analysis.model, analysis.is_user_model
    arcs = G.edges if is_user_model else _sort_by_strength(G)
    if open_arcs := [arc for arc in arcs if is_open(G, *arc)]:
        links = "any link" if len(open_arcs) == G.size() > 1 else _format_arcs(open_arcs, "–")
        yield (
            f"{'Your graph does' if is_user_model else 'The data do'} not settle which is cause "
            f"and which is effect for {links}. If you know what comes first, state it in the "
            "constraints."
        )
    pair_count = math.comb(len(G), 2)
    if not is_user_model and len(G) > 5 and G.size() > _MAX_DENSITY * pair_count:
        yield (
            f"Of the {pair_count:,} pairs of columns, {G.size():,} are linked. That is usual where "
            "the rows are a mixture or a common cause is missing, and the arrows then say little "
            "of causes. If you can, add the column that tells the rows apart."
        )
    if G.size() and not is_user_model and (isolated := list(nx.isolates(G))):
        yield f"No link was found for {quote_names(*isolated)}."


def _describe_accuracy(analysis: Analysis) -> Iterator[str]:
    r_squared = analysis.validation.summary["r_squared"].dropna()
    if len(r_squared) and r_squared.max() >= 0.05:
        best = r_squared.index[int(r_squared.argmax())]
        r_squared = r_squared.clip(upper=0.99)  # Rounded to 1, it would claim an exact relation.
        highest, median = map(format_fixed, (r_squared.max(), r_squared.median()))
        yield (
            f"In held-out rows, the other columns predict {quote_names(best)} best (R² {highest}); "
            f"the median R² is {median}."
        )


def split_decisions(decisions: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the decisions about the table that bear on the conclusions, and the others."""
    serious = list(filter(_SERIOUS_DECISION.search, decisions))
    return serious, [decision for decision in decisions if decision not in serious]


def describe_outliers(analysis: Analysis, *, name_rows: bool) -> Iterator[str]:
    """Count the outliers of each column, or if `name_rows`, list their rows and values."""
    index = analysis.dataset.index

    def format_row(label: Hashable) -> str:
        """Count from 1, as a reader of the file would, unless the rows have their own labels."""
        if isinstance(label, int) and index.name is None and (0 in index or 1 in index):
            return f"data row {label + (0 in index)}"
        return f"row {label!r}"

    if outliers := list_outliers(analysis.model, analysis.dataset):
        if name_rows:
            cells = [f"{x:g} in {quote_names(v)} ({format_row(row)})" for v, row, x in outliers]
        else:
            counts = Counter(outlier.column for outlier in outliers)
            cells = [f"{format_count(n, 'value')} of {quote_names(v)}" for v, n in counts.items()]
        yield (
            f"Left out as gross outliers: {join_phrases(cells, 10)}. Check them in the table. If "
            "they are right, set the option kinds to gaussian, which keeps every cell."
        )


def describe_model(model: nx.DiGraph) -> Iterator[str]:
    """Name the nodes of each family but the Gaussian, and the arcs with each kind of term."""
    for name, kind in KINDS.items():
        nodes = [node for node, node_kind in model.nodes(data="kind") if node_kind == name]
        if nodes and name != "gaussian":
            yield f"Modelled by {kind.description}: {quote_names(*nodes, max_count=100)}."
    descriptions = (
        "Fitted as a spline",
        "Fitted with a transform of the first column, which the equations show",
        "The slopes of the second column differ by the level of the first (an interaction)",
        "The residual variance of the second column differs by the level of the first",
    )
    for name, description in zip(FORM_EDGE_ATTRIBUTES, descriptions, strict=True):
        if arcs := [(u, v) for u, v, is_set in model.edges(data=name) if is_set]:
            yield f"{description}: {_format_arcs(arcs, max_count=20)}."
