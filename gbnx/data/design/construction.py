"""Application of the design options to a table's rows: grouping, weighting, sorting and lags."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gbnx.data.correlations import select_flagged
from gbnx.data.design.design import (
    Design,
    compute_effective_sample_size,
    fill_group_constants,
    find_group_constants,
    normalize_weights,
)
from gbnx.data.design.lags import append_lags
from gbnx.data.design.options import DesignOptions, encode_groups
from gbnx.data.design.times import sort_by_time
from gbnx.data.frames import check_rows, format_names
from gbnx.support.errors import find_indices, join_names
from gbnx.support.types import FloatArray, IntArray, Nodes

MAX_UNCHECKED_WEIGHTS = 20
"""More weights than this are refused if their effective sample size is under 2."""

MIN_WITHIN_DF_PER_GROUP, SUFFICIENT_WITHIN_DF = 0.25, 100
"""If the degrees of freedom within groups are below both, each group counts as its mean."""


@dataclass(frozen=True)
class DesignedRows:
    """A table under a design.

    Attributes
    ----------
    nodes
        The input's columns, followed by any new lags, whose sources are in ``design.lagged``.
    rows
        Each row's index in the input.
    decisions
        A sentence for each choice that was made.
    """

    nodes: Nodes
    rows: IntArray
    values: FloatArray
    design: Design
    decisions: tuple[str, ...] = ()

    def take(self, rows: IntArray) -> DesignedRows:
        """Return the rows at the indices `rows`."""
        design = self.design.take(rows)
        return replace(self, rows=self.rows[rows], values=self.values[rows], design=design)

    def add_decision(self, decision: str, **design_changes: Any) -> DesignedRows:
        """Return a copy with a further `decision`, and with `design_changes` to its design."""
        design = replace(self.design, **design_changes)
        return replace(self, design=design, decisions=(*self.decisions, decision))


def apply_design(
    options: DesignOptions, nodes: Nodes, values: FloatArray, design: Design
) -> tuple[DesignedRows, DesignedRows | None]:
    """Add `options` to the `design` of a table that has the rows of ``options.frame``.

    Return the result, and if it has lags, the table without them, which has more rows.
    """
    if design.time is not None and (options.groups or options.time is not None):
        raise ValueError(
            "This Dataset is already in time order. Give groups and time together, to a Dataset of "
            "the DataFrame."
        )
    table = DesignedRows(nodes, np.arange(len(values)), values, design)
    if options.groups:
        table = _add_groups(table, options.groups)
    for node, flags in options.intervened.items():
        table = _add_intervention(table, node, flags)
    if options.weights is not None:
        table = _add_weights(table, options.weights)
    if options.time is not None:
        order, steps, decision = sort_by_time(options.time, table.design.groups)
        table = table.take(order) if (np.diff(order) < 0).any() else table
        table = table.add_decision(decision, time=steps)
        if options.lags:
            return _finalize_design(_add_lags(table, options.lags)), _finalize_design(table)
    return _finalize_design(table), None


def _add_groups(table: DesignedRows, keys: list[pd.Series]) -> DesignedRows:
    """Group the rows by `keys`, and fill the missing values of columns that are constant there."""
    groups, names = encode_groups(keys), [cells.name for cells in keys]
    if len(sizes := np.bincount(groups)) < 2:
        raise ValueError(
            f"All rows are in one group{format_names(' of', names)}. Leave groups out."
        )
    size_range = f"{sizes.min():,}" + (f" to {sizes.max():,}" if np.ptp(sizes) else "")
    table = table.add_decision(
        f"The rows form {len(sizes):,} groups of {size_range}{format_names(' by', names)}. Links "
        "are learned net of each group's own level.",
        groups=groups,
    )
    values, indices = fill_group_constants(table.values, groups)
    if filled := join_names((table.nodes[j] for j in indices), max_count=5):
        decision = f"Empty cells of {filled} took the one value that their group has."
        return replace(table, values=values).add_decision(decision)
    return table


def _add_intervention(table: DesignedRows, node: Hashable, cells: pd.Series) -> DesignedRows:
    find_indices([node], table.nodes, "a column of the table, but intervened names it")
    advice = f"Give True where {node!r} was set, and False elsewhere"
    check_rows(~cells.isin([True, False, 0, 1]), cells, "neither True nor False", advice)
    flags, intervened = cells.to_numpy(np.bool_), table.design.intervened
    return table.add_decision(
        f"{node!r} was set from outside in {flags.sum():,} of {len(flags):,} rows, which say "
        "nothing of its own equation.",
        intervened={**intervened, node: flags} if flags.any() else intervened,
    )


def _add_weights(table: DesignedRows, cells: pd.Series) -> DesignedRows:
    weights = pd.to_numeric(cells, errors="coerce").to_numpy(np.float64, na_value=np.nan)
    check_rows(~np.isfinite(weights), cells, "no number as its weight", "Give one, or drop the row")
    check_rows(weights < 0, cells, "a negative weight", "Correct it, or drop the row")
    if np.count_nonzero(weights) < 2:
        raise ValueError("Fewer than two rows have a weight above 0. Check the weights.")
    weights = normalize_weights(weights)
    effective_size, zero_count = compute_effective_sample_size(weights), np.sum(weights == 0)
    if effective_size < 2 and len(weights) > MAX_UNCHECKED_WEIGHTS:
        problem = "so large a weight that the table is worth under two rows"
        check_rows(weights == weights.max(), cells, problem, "Correct it, or trim the weights")
    return table.add_decision(
        f"The rows are weighted{format_names(' by', [cells.name])}, and worth "
        f"{effective_size:,.0f} unweighted ones."
        + (f" {zero_count:,} of weight 0 were left out." if zero_count else ""),
        weights=weights,
    )


def _add_lags(table: DesignedRows, max_lag: int) -> DesignedRows:
    rows, values, design = append_lags(table.nodes, table.values, table.design, max_lag)
    if clashes := [node for node in table.nodes if node in design.lagged]:
        raise ValueError(
            f"The lags would be named {join_names(clashes)}, as columns are. Drop those."
        )
    decision = (
        f"Values of the {'step' if max_lag == 1 else f'{max_lag} steps'} before are nodes, such as "
        f"{next(iter(design.lagged), '')!r}. {len(table.rows) - len(rows):,} of "
        f"{len(table.rows):,} rows lack them, and serve only as the past of others."
    )
    nodes = *table.nodes, *design.lagged
    return DesignedRows(nodes, table.rows[rows], values, design, (*table.decisions, decision))


def _finalize_design(table: DesignedRows) -> DesignedRows:
    """Leave out the rows of weight 0, and record the columns that are constant within groups."""
    if (weights := table.design.weights) is not None and not weights.all():
        table = table.take(np.flatnonzero(weights))
    design = replace(table.design, source_rows=None)
    table = replace(table, design=design)
    if design.groups is None:
        return table
    within_df = len(table.rows) - design.group_count
    if 0 < within_df < min(MIN_WITHIN_DF_PER_GROUP * design.group_count, SUFFICIENT_WITHIN_DF):
        decision = "Too few groups have a second row for that, so each counts as its mean."
        return table.add_decision(decision, group_level=frozenset(table.nodes))
    if constant := select_flagged(table.nodes, find_group_constants(table.values, design.groups)):
        return table.add_decision(
            f"{join_names(constant, max_count=5)} {'is' if len(constant) == 1 else 'are'} constant "
            f"within groups, which leaves {design.group_count:,} rows of evidence.",
            group_level=frozenset(constant),
        )
    return replace(table, design=replace(design, group_level=frozenset()))
