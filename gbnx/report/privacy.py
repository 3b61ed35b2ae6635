"""Statistical disclosure control: no figure on a page rests on fewer than `MIN_ROWS` rows.

Rare levels are merged before the analysis, since a coefficient that is only hidden afterwards can
be recovered from the exact totals that What if? needs. Plots are binned, and extremes give way to
rounded percentiles.

Wherever a function takes `groups`, which has each row's group, it counts distinct groups instead
of rows: five visits of one patient are one individual. With None it counts rows.
"""

import math
import re
from collections.abc import Hashable, Iterable
from itertools import chain, compress, product
from typing import NamedTuple

import networkx as nx
import numpy as np

from gbnx.data.codes import detect_coded_kinds
from gbnx.data.columns import DISCRETE
from gbnx.data.dataset import Dataset
from gbnx.data.levels import Level, Levels, get_level_values
from gbnx.features.terms import BY_LEVEL
from gbnx.report.formatting import quote_names
from gbnx.support.disclosure import MIN_AGGREGATE_ROWS
from gbnx.support.types import BoolArray, FloatArray, IntArray

MIN_ROWS = MIN_AGGREGATE_ROWS

# The phrases in which other modules name a row or quote a cell, and what replaces each.
_REDACTIONS = (
    (r"ranges from \S+ to \S+, so", "has a narrower range, so"),
    (r"since \d{4}-\d\d-\d\d", "since its first date"),
    (r"""since ('.*'|".*") is not a number\. Correct line \d+""",
     "since a cell is not a number. Correct it"),
    (r"^\S+ lies far from (.*na[-_]values).*", r"A value lies far from \1."),
)  # fmt: skip


class Suppression(NamedTuple):
    """A table without rare values, the `levels` that it lacks, and `notes` for the reader."""

    dataset: Dataset
    levels: Levels = ()
    notes: tuple[str, ...] = ()


def get_protected_groups(dataset: Dataset) -> IntArray | None:
    """Return each row's group, or None if the groups are too few to fill two bins or levels.

    Rows are then counted, and `suppress_rare_values` removes the group-level columns.
    """
    has_enough_groups = dataset.groups is not None and dataset.design.group_count >= 2 * MIN_ROWS
    return dataset.groups if has_enough_groups else None


def select_groups(groups: IntArray | None, rows: BoolArray | IntArray) -> IntArray | None:
    """Return the `groups` of `rows`, or None if `groups` is None."""
    return None if groups is None else groups[rows]


def count_units(mask: BoolArray, groups: IntArray | None) -> IntArray:
    """Count, along the first axis, the rows or the distinct `groups` in which `mask` is true."""
    if groups is not None:
        rows, *other_indices = mask.nonzero()
        mask = np.zeros((groups.max(initial=0) + 1, *mask.shape[1:]), np.bool_)
        mask[groups[rows], *other_indices] = True
    return np.asarray(mask.sum(axis=0))


def has_enough_units(rows: IntArray, groups: IntArray | None) -> bool:
    """Return whether the rows at these indices may support a figure."""
    unit_count = len(rows) if groups is None else np.count_nonzero(np.bincount(groups[rows]))
    return bool(unit_count >= MIN_ROWS)


def suppress_rare_values(dataset: Dataset, chooses_kinds: bool) -> Suppression:
    """Merge the levels with under `MIN_ROWS` rows, and remove columns that vary in fewer.

    If `chooses_kinds`, numeric codes that the learner would model as levels count as levels.
    """
    kinds = dataset.kinds | (detect_coded_kinds(dataset) if chooses_kinds else {})
    values, levels = dataset.values.copy(), dict(dataset.levels)
    lagged, groups = dataset.design.lagged, get_protected_groups(dataset)
    sources = [lagged[node][0] if node in lagged else node for node in dataset.nodes]
    rare_levels: dict[Hashable, list[Level]] = {}
    discrete_indices = []
    for source in dict.fromkeys(sources):
        indices = [j for j, other in enumerate(sources) if other == source]  # With its lags.
        if kinds[node := dataset.nodes[indices[0]]] not in DISCRETE:
            continue
        discrete_indices += indices
        old_levels = dataset.levels_of(node)
        matches = values[:, indices, None] == get_level_values(old_levels)
        counts = count_units(matches, groups).min(axis=0)
        if counts.min() >= MIN_ROWS:
            continue
        rare_levels[node] = list(compress(old_levels, counts < MIN_ROWS))
        pooled_count = count_units(matches[..., counts < MIN_ROWS].any(axis=2), groups).min()
        is_ordered = kinds[node] != "categorical"
        new_levels, new_values = _merge_levels(old_levels, counts, int(pooled_count), is_ordered)
        values[:, indices] = np.where(matches.any(axis=2), matches @ new_values, np.nan)
        if node in levels or not is_ordered:
            levels |= {dataset.nodes[j]: new_levels for j in indices}

    masked_count = (
        _mask_sparse_cells(values, discrete_indices, groups) if dataset.has_missing else 0
    )
    group_level = [v for v in dataset.nodes if groups is None and v in dataset.design.group_level]
    # A column that was constant from the start is an error, which the learner reports.
    removed = set(group_level) | {
        source
        for j, source in enumerate(sources)
        if _count_nonmodal(values[:, j], groups) < MIN_ROWS
        and _count_nonmodal(dataset.values[:, j], None)
    }
    minimum = f"{MIN_ROWS} {'rows' if groups is None else 'groups'}"
    merged = [node for node in rare_levels if node not in removed]
    sparse = [node for node in dataset.nodes if node in removed and node not in group_level]
    nodes_by_note = {
        f"Levels with under {minimum} were merged with others in": merged,
        f"Set aside, as a level or all the variation rests on under {minimum}:": sparse,
        f"Set aside, as constant within groups, of which there are under {2 * MIN_ROWS}:": (
            group_level
        ),
    }
    notes = [
        f"{note} {quote_names(*nodes, max_count=20)}."
        for note, nodes in nodes_by_note.items()
        if nodes
    ]
    if masked_count:
        notes.append(
            f"Taken as missing: {masked_count:,} of the values, since under {minimum} of "
            "some level have their column."
        )
    if not notes:
        return Suppression(dataset)
    # `replace` would keep the cached two-valued columns, which merging changes.
    protected = dataset.replace(values=values, levels=levels)
    vars(protected).pop("two_valued", None)
    protected = protected.select([j for j, source in enumerate(sources) if source not in removed])
    notes[-1] += " That protects individual rows; the option show_rows turns it off."
    return Suppression(protected, tuple(chain(*rare_levels.values())), tuple(notes))


def _merge_levels(
    levels: Levels, counts: IntArray, pooled_count: int, is_ordered: bool
) -> tuple[Levels, FloatArray]:
    """Return the levels that remain, and the number that now stands for each of `levels`.

    A rare ordered level joins the nearest common one. Others are pooled as "(other)" if its size,
    `pooled_count`, is enough, and otherwise join the most frequent level.
    """
    is_common = counts >= min(MIN_ROWS, int(counts.max()))
    common = np.flatnonzero(is_common)
    new_levels: Levels = tuple(levels[k] for k in common)
    codes = np.abs(np.arange(len(levels))[:, None] - common).argmin(axis=1)
    if not is_ordered and pooled_count >= MIN_ROWS and "(other)" not in levels:
        new_levels, codes[~is_common] = (*map(str, new_levels), "(other)"), len(common)
    elif not is_ordered:
        codes[~is_common] = counts[common].argmax()
    if counts.max() < MIN_ROWS:
        codes[:] = 0  # The column becomes constant.
    return new_levels, get_level_values(new_levels)[codes]


def _mask_sparse_cells(
    values: FloatArray, discrete_indices: list[int], groups: IntArray | None
) -> int:
    """Set to NaN, in place, the few cells that a column has within a level. Return their count."""
    is_observed = ~np.isnan(values)
    mask = np.zeros_like(is_observed)
    for j in discrete_indices:
        for level in np.unique(values[is_observed[:, j], j]):
            rows = values[:, j] == level
            counts = count_units(is_observed[rows], select_groups(groups, rows))
            mask[rows] |= is_observed[rows] & (counts < MIN_ROWS)
    values[mask] = np.nan
    return int(mask.sum())


def _count_nonmodal(column: FloatArray, groups: IntArray | None) -> int:
    """Return how many rows or `groups` have an observed value other than the most frequent."""
    is_observed = ~np.isnan(column)
    values, counts = np.unique(column[is_observed], return_counts=True)
    mode = values[counts.argmax()] if len(values) else np.nan
    return int(count_units(is_observed & (column != mode), groups))


def remove_sparse_interactions(G: nx.DiGraph, dataset: Dataset) -> None:
    """Remove, in place, slopes and sigmas by level where a combination has under `MIN_ROWS`."""
    groups = get_protected_groups(dataset)
    for node, name in product(G, BY_LEVEL):
        if parents := [parent for parent, arc in G.pred[node].items() if arc.get(name)]:
            cells = dataset.values[:, [dataset.nodes.index(v) for v in (node, *parents)]]
            rows = np.flatnonzero(~np.isnan(cells).any(axis=1))
            codes = np.unique(cells[rows, 1:], axis=0, return_inverse=True)[1]
            if not all(has_enough_units(rows[codes == k], groups) for k in np.unique(codes)):
                for parent in parents:
                    del G.edges[parent, node][name]


def redact_sentences(sentences: Iterable[str], rare_levels: Levels) -> list[str]:
    """Return `sentences` without the cells that they quote, less those that name a rare level."""
    names = [repr(level) for level in rare_levels if isinstance(level, str)]
    redacted = []
    for sentence in sentences:
        for pattern, replacement in _REDACTIONS:
            sentence = re.sub(pattern, replacement, sentence)
        if not any(name in sentence for name in names):
            redacted.append(sentence)
    return redacted


def compute_percentiles(
    column: FloatArray, probabilities: Iterable[float], groups: IntArray | None = None
) -> list[float]:
    """Return quantiles with at least `MIN_ROWS` cells at or beyond each, as round numbers.

    They are rounded to the power of ten below half the `compute_scale` of `column`. In a
    nonnegative column, a positive quantile keeps one digit rather than becoming zero.
    """
    observed = np.sort(column[~np.isnan(column)])
    limit = min((MIN_ROWS - 1) / max(len(observed) - 1, 1), 0.5)
    ranks = np.clip(list(probabilities), limit, 1 - limit) * (len(observed) - 1)
    quantiles = np.interp(ranks, np.arange(len(observed)), observed)
    if groups is not None:
        quantiles = quantiles.clip(
            -_find_upper_limit(-column, groups), _find_upper_limit(column, groups)
        )
    decimals = -math.floor(math.log10(compute_scale(observed) / 2))
    if (observed == observed.round()).all():
        decimals = min(decimals, 0)
    is_nonnegative = bool(observed[0] >= 0)
    return [
        round(quantile, decimals) or float(f"{quantile:.1g}") * is_nonnegative + 0.0
        for quantile in quantiles.tolist()
    ]


def compute_tail_percentiles(
    column: FloatArray, percent: int, groups: IntArray | None
) -> list[float]:
    """Return the percentiles with `percent` in each tail, or none if that is under `MIN_ROWS`."""
    probabilities = percent / 100, 1 - percent / 100
    if percent * np.count_nonzero(~np.isnan(column)) < 100 * MIN_ROWS:
        return []
    lower, upper = np.nanquantile(column, probabilities)
    tails = np.column_stack([column <= lower, column >= upper])
    is_safe = groups is None or count_units(tails, groups).min() >= MIN_ROWS
    return compute_percentiles(column, probabilities) if is_safe else []


def _find_upper_limit(column: FloatArray, groups: IntArray) -> float:
    """Return the largest value that `MIN_ROWS` of `groups` reach, or half of them if fewer."""
    maxima = np.full(groups.max() + 1, np.nan)
    np.fmax.at(maxima, groups, column)
    maxima = np.sort(maxima[~np.isnan(maxima)])
    return float(maxima[-min(MIN_ROWS, (len(maxima) + 1) // 2)])


def compute_scale(observed: FloatArray) -> float:
    """Return the standard deviation, or the interquartile range if a long tail makes that less."""
    ranks = np.array([0.25, 0.75]) * (len(observed) - 1)  # Sorting is faster than np.quantile.
    lower, upper = np.interp(ranks, np.arange(len(observed)), np.sort(observed)).tolist()
    return min(float(observed.std()), upper - lower or math.inf) or 1.0


def select_contrast(column: FloatArray, groups: IntArray | None) -> list[float]:
    """Return two distinct round values of a numeric `column`: its quartiles, if those differ."""
    lower, upper = compute_percentiles(column, [0.25, 0.75], groups)
    if lower == upper:  # One value fills half of the column.
        (upper,) = compute_percentiles(np.where(column == lower, np.nan, column), [0.5], groups)
    return sorted([lower, upper if upper != lower else lower + float(f"{np.nanstd(column):.1g}")])


def assign_bins(
    sorted_values: FloatArray, bin_count: int, groups: IntArray | None = None
) -> IntArray:
    """Return each value's bin, of at most `bin_count` that have `MIN_ROWS` values or more.

    Equal values share a bin. If all the values together are too few, they form one bin.
    """
    row_count = len(sorted_values)
    ends = np.flatnonzero(np.diff(sorted_values)) + 1
    if len(ends) >= bin_count:
        quantiles = sorted_values[np.arange(1, bin_count) * row_count // bin_count - 1]
        ends = sorted_values.searchsorted(quantiles, "right")
    starts, rows = [0], np.arange(row_count)
    for end in ends.tolist():
        current, remaining = rows[starts[-1] : end], rows[end:]
        if has_enough_units(current, groups) and has_enough_units(remaining, groups):
            starts.append(end)
    return np.repeat(np.arange(len(starts)), np.diff([*starts, row_count]))


def find_bins(
    x: FloatArray, y: FloatArray, max_bins: int | None, groups: IntArray | None
) -> list[IntArray]:
    """Return the indices of the complete pairs in each bin of `x` that may be shown.

    The bins are quantile bins, or if `max_bins` is None, the distinct values of `x`.
    """
    rows = np.flatnonzero(np.isfinite(x + y))
    rows = rows[x[rows].argsort()]
    bins: np.ndarray = x[rows]
    if max_bins is not None:
        bin_count = max(min(len(rows) // (2 * MIN_ROWS), max_bins), 2)
        bins = assign_bins(x[rows], bin_count, select_groups(groups, rows))
    parts = np.split(rows, np.flatnonzero(np.diff(bins)) + 1)
    return [part for part in parts if has_enough_units(part, groups)]


def check_required_columns(required: Iterable[Hashable], before: Dataset, after: Dataset) -> None:
    """Refuse a report whose `required` columns were removed by `suppress_rare_values`."""
    removed = [node for node in before.nodes if node not in after.nodes]
    required = removed if len(after.nodes) < 2 else list(required)
    if blocking := [node for node in removed if node in required]:
        units = "rows" if before.groups is None else "rows or groups"
        raise ValueError(
            f"A level or all the variation of {quote_names(*blocking)} rests on under {MIN_ROWS} "
            f"{units}, which the page would reveal. Leave such a column out, or pass "
            "show_rows=True (--show-rows) for a page that holds individual data."
        )
