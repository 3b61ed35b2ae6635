"""Summaries of each column and each linked pair, from which the page's script draws and rounds."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import networkx as nx
import numpy as np

from gbnx.data.levels import find_level_codes, get_level_values
from gbnx.drawing.text import sanitize_text
from gbnx.families.registry import read_node_model
from gbnx.graphs.level_attribute import get_node_levels
from gbnx.report.privacy import (
    MIN_ROWS,
    compute_percentiles,
    compute_scale,
    count_units,
    find_bins,
    select_contrast,
    select_groups,
)
from gbnx.support.types import FloatArray, IntArray

_MAX_BINS = 10  # These plots are smaller than the others.
_MAX_PLOTTED_ROWS = 20_000  # A longer table is sampled, since each arc sorts its rows.
_PLAUSIBLE_MARGIN = 1.5  # In standard deviations beyond the range, for "far outside the data".


def summarize_column(
    model: nx.DiGraph, node: Hashable, column: FloatArray, groups: IntArray | None
) -> dict[str, Any]:
    """Describe a column by its levels, or by rounded percentiles and the digits to show."""
    observed, levels = column[~np.isnan(column)], get_node_levels(model, node)
    family = read_node_model(model, node)
    summary: dict[str, Any] = {"name": sanitize_text(node)}
    if levels:
        summary["levels"] = list(map(sanitize_text, levels))
    if family.support.levels:
        mode = np.bincount(find_level_codes(observed, levels)).argmax()
        return summary | {"isDiscrete": True, "typical": int(mode)}
    if levels:
        summary["values"] = get_level_values(levels).tolist()
    lower, median, upper = compute_percentiles(column, [0, 0.5, 1], groups)
    margin = _PLAUSIBLE_MARGIN * float(f"{observed.std():.2g}")
    return summary | {
        "isLogScale": family.link == "log",
        "isNonnegative": bool(count_units(column < 0, groups) < MIN_ROWS and lower >= 0),
        "typical": median,
        "examples": select_contrast(column, groups),
        "range": [lower, upper],
        "plausibleRange": [lower - margin, upper + margin],
        "decimals": 1 - math.floor(math.log10(compute_scale(observed) / 3)),
    }


def summarize_relations(
    model: nx.DiGraph,
    columns: Mapping[Hashable, FloatArray],
    summaries: list[dict[str, Any]],
    arcs: Iterable[tuple[int, int]],
    groups: IntArray | None,
) -> dict[str, list[list[float]]]:
    """Return, for each arc, a row for each level or bin of its tail that has `MIN_ROWS` rows.

    The row has the level's index or the bin's mean, and then the mean and the standard deviation of
    the head, or the percentage of each of its levels.
    """
    nodes, relations = list(columns), dict[str, list[list[float]]]()
    values = list(columns.values())
    if (row_count := len(values[0])) > _MAX_PLOTTED_ROWS:
        sample = np.random.default_rng(0).permutation(row_count)[:_MAX_PLOTTED_ROWS]
        values, groups = [column[sample] for column in values], select_groups(groups, sample)
    for u, v in arcs:
        x, y = values[u], values[v]
        x_decimals, y_decimals = summaries[u].get("decimals"), summaries[v].get("decimals")
        x_levels, y_levels = (get_node_levels(model, nodes[j]) for j in (u, v))
        if is_discrete := "isDiscrete" in summaries[u]:
            x = np.where(np.isnan(x), np.nan, find_level_codes(x, x_levels))
        table = relations[f"{u} {v}"] = []
        for rows in find_bins(x, y, None if is_discrete else _MAX_BINS, groups):
            if "isDiscrete" in summaries[v]:
                heights = [100 * np.mean(y[rows] == value) for value in get_level_values(y_levels)]
            else:
                heights = [y[rows].mean(), y[rows].std(ddof=1)]
            position = round(float(x[rows].mean()), x_decimals)
            table.append([position, *(round(float(height), y_decimals) for height in heights)])
    return relations
