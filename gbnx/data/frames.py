"""Conversion of users' tables to DataFrames, and helpers for their rows and columns."""

from collections.abc import Collection, Hashable, Iterable
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from gbnx.support.errors import join_names
from gbnx.support.types import BoolArray, FloatArray, IntArray, Missing, Nodes


def build_label_index(nodes: Iterable[Hashable], name: str | None = None) -> pd.Index:
    """Return `nodes` as a pandas index, in which a tuple stays one label and 1 stays an int."""
    nodes = list(nodes)
    has_mixed_types = len({type(node) for node in nodes}) > 1
    return pd.Index(nodes, object if has_mixed_types else None, name=name, tupleize_cols=False)


def to_pandas(data: object) -> object:
    """Convert a polars or pyarrow table or column to pandas. Return other objects unchanged."""
    return data.to_pandas() if hasattr(data, "to_pandas") else data


def as_frame(data: object) -> pd.DataFrame:
    """Return `data` as a DataFrame with distinct labels. An array's columns are 0, 1, 2..."""
    if isinstance(data, np.ndarray):
        if data.ndim != 2:
            raise ValueError(f"A table has rows and columns, but this array is {data.ndim}-D.")
        return pd.DataFrame(data, copy=False)
    if not isinstance(data := to_pandas(data), pd.DataFrame):
        hint = " For a file, call gbnx.read_table first." * isinstance(data, str | PathLike)
        raise TypeError(
            f"This needs the rows themselves, as a DataFrame, a Dataset or a 2-D array, not "
            f"{type(data).__name__}.{hint}"
        )
    if not data.columns.is_unique:
        repeated = data.columns[data.columns.duplicated()].unique()
        raise ValueError(
            f"More than one column is named {join_names(repeated)}. Rename or drop them."
        )
    return data


def select_numeric_columns(
    frame: pd.DataFrame, excluded: Collection[Hashable] = (), max_columns: int | None = None
) -> tuple[Nodes, FloatArray]:
    """Return the labels and values of the numeric columns, with NaN in place of infinities."""
    names = frame.columns.to_numpy(object).tolist()
    indices = [
        j
        for j, dtype in enumerate(frame.dtypes.tolist())
        if dtype.kind in "biuf" and names[j] not in excluded
    ][:max_columns]
    numeric = frame if len(indices) == len(names) else frame.take(indices, axis=1)
    values = numeric.to_numpy(np.float64, na_value=np.nan, copy=True)
    values[np.isinf(values)] = np.nan
    return tuple(names[j] for j in indices), values


def format_counts(nodes: Nodes, flags: BoolArray, max_count: int = 10) -> str:
    """List the number of `flags` in each column, for the `max_count` columns that have the most."""
    counts = flags.sum(axis=0)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    others = f", and some in {len(order) - max_count} more" if len(order) > max_count else ""
    return ", ".join(f"{counts[j]:,} in {nodes[j]!r}" for j in order[:max_count]) + others


def find_complete_rows(nodes: Nodes, values: FloatArray, missing: Missing) -> IntArray:
    """Return the complete rows of incomplete `values`. Raise if `missing` is "error" or none is."""
    is_missing = np.isnan(values)
    if missing == "error":
        raise ValueError(
            f"The table has missing cells: {format_counts(nodes, is_missing)}. Pass missing='drop' "
            "to leave out incomplete rows, or missing='em' to use every observed cell."
        )
    if (is_incomplete := is_missing.any(axis=1)).all():
        raise ValueError(
            f"Every row has a missing cell: {format_counts(nodes, is_missing)}. Drop the emptiest "
            "columns, or pass missing='em'."
        )
    return np.flatnonzero(~is_incomplete)


def find_blank_cells(cells: pd.Series) -> BoolArray:
    """Flag the cells that are missing, infinite or only whitespace."""
    if cells.dtype.kind in "iuf":
        return ~np.isfinite(cells.to_numpy(np.float64, na_value=np.nan))
    if cells.dtype.kind != "O":
        return np.asarray(cells.isna())
    codes, distinct_cells = pd.factorize(cells)
    return np.array([*(not str(cell).strip() for cell in distinct_cells), True])[codes]


def format_names(preposition: str, names: list[Hashable]) -> str:
    """Return a phrase such as " by 'site'" for a message, or "" if a column has no name."""
    return "" if None in names else f"{preposition} {join_names(names)}"


def check_rows(is_invalid: Any, cells: pd.Series, problem: str, advice: str) -> None:
    """Raise an error that names the first row of `cells` that `is_invalid` flags, if any."""
    if len(rows := np.flatnonzero(is_invalid)):
        others = f" (as do {len(rows) - 1:,} more)" if len(rows) > 1 else ""
        label, column = cells.index[rows[:1]].tolist()[0], format_names(" in", [cells.name])
        raise ValueError(f"Row {label!r} has {problem}{column}{others}. {advice}.")
