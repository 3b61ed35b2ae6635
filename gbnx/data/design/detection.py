"""The design of a table that states none: its default time, and a warning of dependent rows."""

import warnings
from collections.abc import Hashable, Iterable
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from gbnx.data.column_names import GROUP_NAME, split_words
from gbnx.data.correlations import select_flagged
from gbnx.data.dataset import Dataset, as_dataset
from gbnx.data.design.dependence_tests import (
    MAX_COLUMNS,
    MIN_REPEATING_COLUMNS,
    find_clustered,
    find_implicit_groups,
    find_serial_columns,
)
from gbnx.data.design.lags import format_lag_name, parse_lag
from gbnx.data.design.options import has_date_index, has_time_index
from gbnx.data.missing_codes import check_frame_codes
from gbnx.support.errors import GbnxWarning, join_names
from gbnx.support.types import FloatArray, Nodes

MIN_WARNING_ROWS, WARNING_ROWS = 30, 400
"""Every learner tests the first `WARNING_ROWS` for dependence, unless the table is too short."""

MIN_REPEAT_SHARE = 0.2
"""A column labels groups only if this share of the rows repeat an earlier row's label."""


def apply_table_defaults(
    data: Any, columns: Iterable[Hashable] | None = None, min_lags: int = 0
) -> Any:
    """Apply the defaults of `Dataset` to a DataFrame, and return any other table unchanged.

    The `columns` (all by default) are checked for missing-value codes, but if they are given as a
    graph, its nodes that have a `kind` are not. The result is a `Dataset` if the index is the time:
    if the rows are autocorrelated, or if `columns` include lags. It then has the lags that they
    name, and at least `min_lags`.
    """
    if not isinstance(data, pd.DataFrame):
        return data
    requested = None if columns is None else set(columns)
    exempt = nx.get_node_attributes(columns, "kind") if isinstance(columns, nx.Graph) else ()
    check_frame_codes(data, requested and requested.difference(exempt))
    if not has_date_index(data):
        return data
    if requested is None:
        return Dataset(data, time=data.index) if has_time_index(data) else data
    lags = max((parse_lag(node) for node in requested if node not in data), default=0)
    sources = [
        node
        for node in data
        if requested & {node, *(format_lag_name(node, lag + 1) for lag in range(lags))}
    ]
    if sources and (lags or has_time_index(data)):
        table = as_dataset(data[sources], missing="em")  # Dataset would check a frame's codes.
        return Dataset(table, time=data.index, lags=max(lags, min_lags))
    return data


def warn_of_dependence(table: Dataset) -> None:
    """Warn if the first rows of a table without groups or time are clearly dependent."""
    if table.is_declared_independent or table.design.is_dependent or len(table) < MIN_WARNING_ROWS:
        return
    nodes, values = table.nodes[:MAX_COLUMNS], table.values[:WARNING_ROWS, :MAX_COLUMNS]
    if description := _describe_dependence(nodes, values):
        warnings.warn(
            f"{description}, or if they are independent, say so with Dataset(data, groups=False).",
            GbnxWarning,
            stacklevel=6,
        )


def describe_serial_columns(nodes: Nodes, values: FloatArray) -> str | None:
    """Return a sentence on the columns that are autocorrelated in row order, if several are."""
    if (is_serial := find_serial_columns(values)).sum() < 2:
        return None
    return (
        "Each row resembles the one above it in "
        f"{join_names(select_flagged(nodes, is_serial), 3)}, as in a time series or in batches. "
        "Taken as independent, such rows give false links."
    )


def _describe_dependence(nodes: Nodes, values: FloatArray) -> str | None:
    """Return the first evidence of dependent rows, with the option that allows for it."""
    for j, node in enumerate(nodes):
        if GROUP_NAME.fullmatch(split_words(node)):
            groups = np.unique(values[:, j], return_inverse=True)[1]
            has_repeats = 2 < groups.max() < (1 - MIN_REPEAT_SHARE) * len(groups)
            # The labels are clustered themselves, so this asks for two other columns.
            if has_repeats and find_clustered(values, groups).sum() > 2:
                return (
                    f"Rows with the same {node!r} are alike. Taken as independent, such rows give "
                    f"false links. Pass Dataset(data, groups={node!r})"
                )
    # Ties in the first rows are a fast necessary condition, at which continuous tables stop.
    head = np.sort(values[: WARNING_ROWS // 4], axis=0)
    tied_column_count = np.count_nonzero((head[1:] == head[:-1]).any(axis=0))
    if tied_column_count >= MIN_REPEATING_COLUMNS and (implicit := find_implicit_groups(values)):
        return (
            f"{join_names((nodes[j] for j in implicit[1]), 3)} repeat together, and so hold fewer "
            "rows of evidence than the table has. Name what their rows share as "
            "Dataset(data, groups=...)"
        )
    if description := describe_serial_columns(nodes, values):
        return (
            f"{description} Name what orders or joins them as Dataset(data, time=...) or "
            "Dataset(data, groups=...)"
        )
    return None
