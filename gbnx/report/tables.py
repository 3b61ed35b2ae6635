"""The report's tables, as rows of text."""

import math
import os
import re
import shlex
from collections.abc import Hashable, Iterable, Mapping, Sequence
from importlib.metadata import version
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gbnx.data.levels import get_level_values
from gbnx.drawing.styles import format_strength
from gbnx.drawing.text import sanitize_text
from gbnx.families.registry import read_node_model
from gbnx.fitting.equations import format_equation
from gbnx.fitting.summaries import summary
from gbnx.report.analysis import Analysis
from gbnx.report.checks import ResidualCheck
from gbnx.report.effect_table import find_largest_effects
from gbnx.report.explorer import get_tier_groups
from gbnx.report.formatting import (
    format_fixed,
    format_significant,
    format_value,
    join_phrases,
    replace_hyphens,
)
from gbnx.report.privacy import MIN_ROWS, compute_tail_percentiles
from gbnx.search.learner import unwrap_partial

_MAX_TABLE_ROWS = 500

type ListingRow = tuple[tuple[Hashable, ...], list[str]]
"""The nodes that a row is about, and its cells."""


class Listing(NamedTuple):
    """A table whose first `text_columns` are aligned left. It shows some of `total_rows`."""

    headings: list[str]
    rows: Sequence[ListingRow]
    text_columns: int = 1
    total_rows: int = 0

    def drop_empty_columns(self) -> Listing:
        """Return the table without its numeric columns that are empty."""
        is_used = [
            j < self.text_columns or any(cells[j] for _, cells in self.rows)
            for j in range(len(self.headings))
        ]
        rows = [(nodes, list(compress(cells, is_used))) for nodes, cells in self.rows]
        return self._replace(headings=list(compress(self.headings, is_used)), rows=rows)


def tabulate_columns(analysis: Analysis) -> Listing:
    """Describe each column by the shares of its levels, or by its mean, its SD and its range."""
    dataset, groups, rows = analysis.dataset, analysis.protected_groups, list[ListingRow]()
    show_rows = analysis.options.show_rows
    unit_count = len(dataset) if groups is None else dataset.design.group_count
    percent = next((p for p in (5, 10) if p * unit_count >= 100 * MIN_ROWS), 25)
    for (node, column), raw_column in zip(analysis.columns.items(), dataset.values.T, strict=True):
        family = read_node_model(analysis.model, node)
        description, cells = family.kind, [""] * 4
        if levels := family.support.levels:
            shares = np.mean(column[~np.isnan(column)] == get_level_values(levels)[:, None], axis=1)
            pairs = zip(levels, shares, strict=True)
            description = join_phrases((f"{level}: {share:.0%}" for level, share in pairs), 8)
        else:
            if family.is_normal:
                description = "numeric" if family.link == "identity" else f"{family.link} scale"
            # A mean and a standard deviation that one outlier dominates would reveal its value.
            column = raw_column if show_rows else column
            mean, std = np.nanmean(column), np.nanstd(column, ddof=1)
            cells[:2] = format_significant(mean, std), format_significant(std, std)
            if show_rows:
                decimals = 3 - math.floor(math.log10(std))
                extremes = np.round([np.nanmin(column), np.nanmax(column)], decimals)
                cells[2:] = map(format_value, extremes)
            elif percentiles := compute_tail_percentiles(column, percent, groups):
                cells[2:] = map(format_value, percentiles)
        missing_count = int(np.isnan(raw_column).sum())
        missing = f"{missing_count:,}" if missing_count else ""
        rows.append(((node,), [str(node), description, *cells, missing]))
    names = ["Minimum", "Maximum"] if show_rows else [f"{percent}%", f"{100 - percent}%"]
    headings = ["Column", "Taken as", "Mean", "SD", *names, "Missing values"]
    return Listing(headings, rows, 2).drop_empty_columns()


def tabulate_links(analysis: Analysis) -> Listing:
    """List the strongest links, and every link of any network on the page."""
    G, threshold = analysis.averaged_graph, analysis.options.threshold
    table = analysis.strengths.sort_values(
        ["strength", "direction"], ascending=False, kind="stable"
    )
    drawn_links = {frozenset(arc) for model in analysis.models.values() for arc in model.edges}
    is_forbidden = table["constraint"] == "forbidden"
    forced_arcs = set(table.loc[is_forbidden, ["to", "from"]].itertuples(index=False))
    rows, links = list[ListingRow](), set()
    for tail, head, strength, direction in table.iloc[:, :4].itertuples(index=False):
        link = frozenset((tail, head))
        if link in links or not (strength or link in drawn_links) or G.has_edge(head, tail):
            continue  # A kept link is listed in the direction in which it is drawn.
        links.add(link)
        if len(rows) < _MAX_TABLE_ROWS or link in drawn_links:
            cells = [
                "assumed" if (tail, head) in analysis.required_arcs else format_strength(strength),
                "assumed" if (tail, head) in forced_arcs else f"{direction:.2f}" * bool(strength),
                "yes" * G.has_edge(tail, head),
            ]
            rows.append(((tail, head), [str(tail), str(head), *cells]))
    heading = "Kept by default" if threshold is None else f"Kept at threshold {threshold:g}"
    return Listing(["From", "To", "Strength", "Direction", heading], rows, 2, len(links))


def tabulate_tests(analysis: Analysis) -> Listing | None:
    """List the conditional independences that the user's graph implies, worst first."""
    if (check := analysis.graph_check) is None:
        return None
    rows = []
    for test in check.tests.head(_MAX_TABLE_ROWS).itertuples():
        p_value = test.adjusted_p_value
        names = [str(test.x), str(test.y), _join_names(test.given) or "nothing"]
        cells = [format_fixed(test.correlation), "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"]
        verdict = "fails" * (p_value <= check.alpha)
        rows.append(((test.x, test.y), [*names, *cells, verdict]))
    headings = ["Column", "Independent of", "Given", "Correlation", "Adjusted p", "Verdict"]
    return Listing(headings, rows, 3, len(check.tests)).drop_empty_columns()


def tabulate_equations(analysis: Analysis) -> list[tuple[list[str], Listing]]:
    """Return the lines of each node's equation, with a table of its parameters."""
    model = analysis.model
    unordered = {node for node in model if not read_node_model(model, node).support.is_ordered}
    rows_by_node: dict[Hashable, list[ListingRow]] = {}
    parameters = summary(model)
    records = parameters.formatted().to_dict("records")
    for node, row in zip(parameters["node"], records, strict=True):
        term = row.get("label", row["parent"] or row["term"])
        if row["term"] in ("intercept", "sigma", "dispersion"):
            term = f"({term.replace('sigma', 'residual SD', 1)})"
        if node in unordered:
            term += f", for {row['level']}"
        interval = row["lower"] and f"{row['lower']} to {row['upper']}"
        estimate, odds_ratio = row["estimate"], row.get("odds_ratio", "")
        cells = [term, replace_hyphens(estimate), replace_hyphens(interval), odds_ratio]
        rows_by_node.setdefault(node, []).append(((node,), cells))
    headings = ["Term", "Estimate", "95% confidence interval", "Odds ratio"]
    return [
        (format_equation(model, node).split("\n"), Listing(headings, rows).drop_empty_columns())
        for node, rows in rows_by_node.items()
    ]


def tabulate_effects(analysis: Analysis) -> Listing:
    """List the total effects, marking those that are in doubt."""
    effects, effect_count = find_largest_effects(
        analysis.model, analysis.columns, _MAX_TABLE_ROWS, analysis.protected_groups
    )
    rows = []
    for effect in effects:
        change = " → ".join(map(format_value, effect.contrast)) if effect.contrast else "+1"
        outcome, estimate, unit = str(effect.outcome), effect.estimate, ""
        if effect.level is not None:
            outcome, estimate, unit = f"{outcome} is {effect.level}", 100 * estimate, " points"
        text = format_significant(estimate, digits=2 if effect.is_simulated else 3)
        cells = [str(effect.cause), change, outcome, "≈ " * effect.is_simulated + text + unit]
        doubts = ", ".join(compress(("open", "far"), (effect.is_open, effect.is_extrapolated)))
        rows.append((effect[:2], [*cells, format_fixed(effect.standardized), doubts]))
    headings = ["Cause", "Change", "Outcome", "Effect", "In SDs", "Doubt"]
    return Listing(headings, rows, 3, effect_count).drop_empty_columns()


def tabulate_accuracy(analysis: Analysis) -> Listing:
    """List how well each column is predicted, best first."""
    table = analysis.validation.summary.sort_values("correlation", ascending=False, kind="stable")
    rows = []
    for row in table.itertuples():
        error_rate = 1 - getattr(row, "accuracy", math.nan)
        error_rate = row.error_rate if math.isnan(error_rate) else error_rate
        cells = [*map(format_fixed, (row.correlation, row.r_squared)), format_significant(row.rmse)]
        cells.append("" if math.isnan(error_rate) else f"{error_rate:z.1%}")
        rows.append(((row.Index,), [str(row.Index), *cells]))
    headings = ["Column", "Correlation", "R²", "RMSE", "Misclassified"]
    return Listing(headings, rows).drop_empty_columns()


def tabulate_residuals(checks: list[ResidualCheck]) -> Listing:
    """List the result of each residual check."""
    rows = []
    for check in checks:
        nonlinear = check.nonlinear_in and f"nonlinear in {_join_names(check.nonlinear_in[:3])}"
        finding = "; ".join(filter(None, [check.shape, nonlinear or ""]))
        finding = finding or ("too few rows" if math.isnan(check.skewness) else "none")
        cells = map(format_fixed, (check.r_squared, check.skewness, check.kurtosis))
        rows.append(((check.node,), [str(check.node), finding, *cells]))
    return Listing(["Column", "Finding", "R²", "Skewness", "Excess kurtosis"], rows, 2)


def list_settings(analysis: Analysis, user_settings: Mapping[str, Any]) -> list[tuple[str, str]]:
    """List the names and values that reproduce the report."""
    function, keywords = unwrap_partial(analysis.options.learner)
    learner = getattr(function, "__name__", type(function).__name__)
    if arguments := [f"{name}={x!r}" for name, x in keywords.items() if name != "constraints"]:
        learner += f"({', '.join(arguments)})"
    options = vars(analysis.options) | {"learner": learner}
    if options["threshold"] is None:
        options["threshold"] = "default"
    items = [(name, _remove_directories(value)) for name, value in user_settings.items()]
    items += options.items()
    if constraints := analysis.constraints:
        items += [(name, _join_names(tier)) for name, tier in get_tier_groups(analysis).items()]
        for name in ("required", "forbidden", "required_links", "forbidden_links"):
            sign = "–" if name.endswith("links") else "→"
            if arcs := getattr(constraints, name):
                items.append((name, _join_names(f"{u} {sign} {v}" for u, v in arcs)))
        if constraints.max_parents is not None:
            items.append(("max_parents", constraints.max_parents))
    else:
        items.append(("constraints", "none"))
    libraries = ("gbnx", "numpy", "scipy", "pandas", "numba", "statsmodels")
    items.append(("versions", _join_names(f"{name} {version(name)}" for name in libraries)))
    return [(sanitize_text(name), sanitize_text(value)) for name, value in items]


def _remove_directories(value: Any) -> Any:
    """Return a path, or a command line, with only the file name of each path."""

    def shorten_path(text: str) -> str:
        path = re.sub(r"^(--[\w-]+=|-\w)", "", text)  # An option may be joined to its value.
        is_path = os.path.isabs(path) or os.path.isdir(os.path.dirname(path))  # Unlike "kg/m2".
        return text.removesuffix(path) + Path(path).name if is_path else text

    if not isinstance(value, str):
        return Path(value).name if isinstance(value, os.PathLike) else value
    if os.path.exists(value):  # It is one path, even if it has spaces.
        return shorten_path(value)
    try:
        words = shlex.split(value)
    except ValueError:  # It has an unpaired quote.
        words = value.split()
    shortened = list(map(shorten_path, words))
    return value if shortened == words else shlex.join(shortened)


def _join_names(names: Iterable[Hashable]) -> str:
    return ", ".join(map(sanitize_text, names))
