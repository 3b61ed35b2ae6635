"""Lagged values as columns."""

import re
from collections.abc import Hashable
from dataclasses import replace
from itertools import compress

import numpy as np

from gbnx.data.correlations import Scatter
from gbnx.data.degeneracy import find_dependencies
from gbnx.data.design.design import MAX_TEST_ROWS, Design, find_varying_columns
from gbnx.support.linear_algebra import center_columns
from gbnx.support.types import BoolArray, FloatArray, IntArray, Nodes

_LAG_NAME = re.compile(r"(.*)\[t-([1-9]\d*)\]", re.DOTALL)


def format_lag_name(node: Hashable, lag: int) -> str:
    """Return the name of `node`, `lag` steps earlier."""
    return f"{node}[t-{lag}]"


def parse_lag(name: Hashable) -> int:
    """Return the lag in a name such as ``"x[t-1]"``, or 0 for any other name."""
    match = _LAG_NAME.fullmatch(name) if isinstance(name, str) else None
    return int(match[2]) if match else 0


def parse_lag_source(name: str) -> str:
    """Return "x" for ``"x[t-1]"``, and any other name unchanged."""
    return match[1] if (match := _LAG_NAME.fullmatch(name)) else name


def append_lags(
    nodes: Nodes, values: FloatArray, design: Design, max_lag: int
) -> tuple[IntArray, FloatArray, Design]:
    """Return the rows that have all lags up to `max_lag`, their values, and their design.

    The values are followed by their informative lags, in the order of the design's `lagged`.
    """
    sources = [rows := np.arange(len(values))]
    for lag in range(1, max_lag + 1):
        sources.append(design.find_lagged_rows(lag))
        if len(rows := rows[sources[-1][rows] >= 0]) < 2:
            raise ValueError(
                f"Fewer than two rows have a row at each of the {max_lag:,} steps before them. "
                "Lower lags, or check the time."
            )
    pairs = [(node, lag) for lag in range(max_lag + 1) for node in nodes]
    extended = np.empty((len(rows), len(pairs)), order="F")
    for source, block in zip(sources, np.hsplit(extended, max_lag + 1), strict=True):
        values.T.take(source[rows], axis=1, out=block.T, mode="clip")
    design = design.take(rows)
    # The first rows, if they are complete, rule out nearly every relation in a tall table.
    head, groups = extended[:MAX_TEST_ROWS], design.groups
    is_kept = _find_informative_lags(head, max_lag, groups)
    if len(head) < len(rows) and (np.isnan(head).any() or not is_kept.all()):
        is_kept = _find_informative_lags(extended, max_lag, groups)
    lagged: dict[Hashable, tuple[Hashable, int]] = {
        format_lag_name(*pair): pair for pair in compress(pairs, is_kept) if pair[1]
    }
    return rows, extended if is_kept.all() else extended[:, is_kept], replace(design, lagged=lagged)


def _find_informative_lags(values: FloatArray, max_lag: int, groups: IntArray | None) -> BoolArray:
    """Flag the columns to keep, given the first rows of a table and its `max_lag` lagged copies.

    A lag is dropped if it is constant or collinear with earlier columns, within `groups`. That is
    so for the lag of a constant or of an age, and for last quarter's year, given the quarter.
    """
    present, *lags = np.hsplit(values, max_lag + 1)
    flags = [
        (np.fmax.reduce(lag) > np.fmin.reduce(lag)) & find_varying_columns(present - lag)
        for lag in lags
    ]
    is_kept = np.concatenate([np.ones(present.shape[1], np.bool_), *flags])
    values = values if is_kept.all() else values[:, is_kept]
    is_complete = ~np.isnan(values).any(axis=1)
    groups = None if groups is None else groups[: len(values)][is_complete]
    group_count = 0 if groups is None else np.count_nonzero(np.bincount(groups))
    if is_complete.sum() - group_count > 2 * values.shape[1]:
        values = values if is_complete.all() else values[is_complete]
        values = values if groups is None else center_columns(values, groups=groups)
        moments = Scatter.from_rows(values).to_correlations(tuple(np.flatnonzero(is_kept).tolist()))
        is_kept[np.array([relation.node for relation in find_dependencies(moments)], int)] = False
        is_kept[: present.shape[1]] = True
    return is_kept
