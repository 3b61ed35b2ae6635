"""Conversion of columns of any dtype to floats and levels."""

from collections.abc import Collection, Hashable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from gbnx.data.levels import (
    Levels,
    are_numbers,
    as_level,
    encode_cells,
    infer_levels,
    validate_levels,
)
from gbnx.support.errors import join_names
from gbnx.support.types import FloatArray, Nodes

_NUMERIC_OBJECT_TYPES = {"floating", "integer", "mixed-integer-float", "decimal", "empty"}
_NUMERAL = r"[<>]?\s*[-+−]?[\d.,]*\d([eE][-+]?\d+)?\s*%?"


class Column(NamedTuple):
    """A converted column. It has no `levels` unless it holds text, booleans or categories."""

    values: FloatArray
    levels: Levels = ()
    ordered: bool = False


def read_columns(
    frame: pd.DataFrame, nodes: Nodes, discrete: Collection[Hashable] = ()
) -> tuple[FloatArray, dict[Hashable, Levels], set[Hashable]]:
    """Return the cells of `frame` as floats, the levels of its `nodes`, and the ordered nodes.

    `discrete` is as in `as_dataset`.
    """
    if all(
        isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in set(frame.dtypes.tolist())
    ):
        return frame.to_numpy(np.float64), {}, set()
    values, levels, is_ordered = np.empty(frame.shape, order="F"), {}, {}
    for j, node in enumerate(nodes):
        stated = discrete.get(node, ()) if isinstance(discrete, Mapping) else ()
        stated_levels = tuple(stated) if pd.api.types.is_list_like(stated) else ()
        column = read_column(node, frame.iloc[:, j], node in discrete, stated_levels)
        values[:, j], levels[node], is_ordered[node] = column
    return values, {v: levels[v] for v in nodes if levels[v]}, {v for v in nodes if is_ordered[v]}


def read_column(
    node: Hashable, cells: pd.Series, discrete: bool = False, stated_levels: Levels = ()
) -> Column:
    """Convert `cells`, the column of `node`.

    Unless the column is known to be `discrete`, text that resembles numerals or identifiers raises
    an error, since it would become a category by mistake. Text that denotes intervals, such as "0",
    "1" and "2+", is ordered. Spellings that `stated_levels` distinguishes are not merged.
    """
    dtype = cells.dtype
    if dtype.kind in "mM":
        raise ValueError(
            f"Column {node!r} is not numeric ({dtype}). Convert it to elapsed time in a unit of "
            "your choice, such as days; name it as the time of a Dataset; or drop it."
        )
    if dtype.kind == "c":
        raise ValueError(
            f"Column {node!r} is complex. Split it into its real and imaginary parts, or drop it."
        )
    if dtype.kind in "iuf" or (
        pd.api.types.is_object_dtype(dtype)
        and pd.api.types.infer_dtype(cells.dropna()) in _NUMERIC_OBJECT_TYPES
    ):
        return Column(cells.to_numpy(np.float64, na_value=np.nan))

    try:
        codes, distinct_cells = pd.factorize(cells)
    except TypeError:
        raise ValueError(f"Column {node!r} holds neither numbers nor text. Drop it.") from None
    counts = np.bincount(codes + 1)[1:].tolist()  # A missing value has the code -1.
    levels, is_ordered = infer_levels(
        zip(distinct_cells, counts, strict=True), dtype, stated_levels
    )
    if not (
        discrete or is_ordered or are_numbers(levels) or isinstance(dtype, pd.CategoricalDtype)
    ):
        _check_category_text(node, levels, sum(counts))
    levels = validate_levels(node, levels)
    present = [i for i, cell in enumerate(distinct_cells) if as_level(cell) != ""]
    values = np.full(len(distinct_cells) + 1, np.nan)
    values[present] = encode_cells(node, distinct_cells[present], levels)
    return Column(values[codes], levels, is_ordered)


def _check_category_text(node: Hashable, levels: Levels, cell_count: int) -> None:
    """Raise if most `levels` are numerals, or if they hardly repeat among `cell_count` cells."""
    text = pd.Series(levels, dtype=object).astype(str)
    is_numeral = text.str.fullmatch(_NUMERAL)
    if is_numeral.sum() > len(levels) / 2:
        exceptions = (
            "" if is_numeral.all() else f", but for {join_names(text[~is_numeral], max_count=5)}"
        )
        raise ValueError(
            f"Column {node!r} holds numerals as text{exceptions}. Convert it with pd.to_numeric, "
            f"or if they are codes, pass Dataset(data, kinds={{{node!r}: 'categorical'}})."
        )
    if len(levels) > max(cell_count / 2, 5):
        raise ValueError(
            f"Column {node!r} has {len(levels):,} different texts in {cell_count:,} cells, as an "
            "identifier or a date has. Drop it, or name it as the groups or the time of a Dataset."
        )
