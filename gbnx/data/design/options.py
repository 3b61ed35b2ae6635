"""The design options of a `Dataset`, read as a value per row and converted to a `Design`."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gbnx.data.frames import (
    check_rows,
    find_blank_cells,
    select_numeric_columns,
    to_pandas,
)
from gbnx.support.errors import check_count, find_indices, parse_names
from gbnx.support.types import IntArray
lazy from gbnx.data.design.dependence_tests import MAX_COLUMNS, MAX_ROWS, find_autocorrelated

_ARRAY_TYPES = pd.Series, pd.Index, np.ndarray, pd.api.extensions.ExtensionArray


class DesignOptions:
    """The options of `Dataset`, each as a Series that is aligned with the rows of `frame`.

    Attributes
    ----------
    design_columns
        The columns of `frame` that the options name, and which therefore are not nodes.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        groups: Any = None,
        time: Any = None,
        lags: Any = None,
        weights: Any = None,
        intervened: Any = None,
    ) -> None:
        self.frame = frame
        self.design_columns: set[Hashable] = set()
        if lags is not None:
            check_count("lags", lags)
        if lags and not is_enabled(time):
            if time is False or not has_date_index(frame):
                raise ValueError("lags needs the order of the rows. Name its column, as time=.")
            time = frame.index
        if not isinstance(intervened, Mapping | None):
            raise TypeError(
                "intervened must be a dict from each column that was set to flags on the rows in "
                "which it was, as {'dose': frame.arm == 'forced'}."
            )
        self.lags = 1 if lags is None else int(lags)
        self.groups = [self._read_option("groups", key) for key in self._list_group_keys(groups)]
        self.time = self._read_option("time", time) if is_enabled(time) else None
        self.weights = self._read_option("weights", weights) if is_enabled(weights) else None
        self.intervened = {
            node: self._read_option(f"intervened[{node!r}]", flags)
            for node, flags in (intervened or {}).items()
        }
        self.design_columns -= set(self.intervened)

    def _list_group_keys(self, groups: Any) -> list[Any]:
        if not is_enabled(groups):
            return []
        groups = to_pandas(groups)
        if isinstance(groups, pd.DataFrame):
            return [column for _, column in groups.items()]
        return [groups] if self._is_per_row(groups) else parse_names(groups, self.frame.columns)

    def _is_per_row(self, value: Any) -> bool:
        if isinstance(value, pd.Index | list | range):  # These may also list names of columns.
            return len(value) == len(self.frame)
        return isinstance(value, _ARRAY_TYPES)

    def _read_option(self, option: str, value: Any) -> pd.Series:
        """Return the column, index level or per-row values that `value` denotes."""
        frame, index, value = self.frame, self.frame.index, to_pandas(value)
        if not self._is_per_row(value):
            if not isinstance(value, Hashable):
                raise ValueError(
                    f"{option} must name a column, or give a value for each of the "
                    f"{len(index):,} rows."
                )
            if value not in frame.columns and value in index.names:
                return pd.Series(index.get_level_values(value), index, name=value)
            (j,) = find_indices([value], frame.columns.tolist(), f"a column, but {option} names it")
            self.design_columns.add(value)
            return frame.iloc[:, j]
        if isinstance(value, pd.Series) and not value.index.equals(index):
            if not (value.index.is_unique and index.isin(value.index).all()):
                raise ValueError(
                    f"The index of {option} does not match the table's. Align them, or pass "
                    "its values with .to_numpy()."
                )
            value = value.reindex(index)
        if np.shape(value) != (len(index),):
            raise ValueError(
                f"{option} has the shape {np.shape(value)}, but the table has {len(index):,} "
                "rows. Give one value for each."
            )
        cells = pd.Series(value).set_axis(index)
        if option != "groups" and cells.name in frame.columns and cells.equals(frame[cells.name]):
            self.design_columns.add(cells.name)
        return cells


def is_enabled(option: Any) -> bool:
    """Return whether an option is neither None, its default, nor False."""
    return option is not None and option is not False


def has_date_index(data: Any) -> bool:
    """Return whether `data` is a DataFrame whose rows are labeled by dates or periods."""
    return isinstance(data, pd.DataFrame) and isinstance(
        data.index, pd.DatetimeIndex | pd.PeriodIndex
    )


def has_time_index(data: Any, groups: Any = None) -> bool:
    """Return whether `data` has a date index, and is autocorrelated along it within `groups`."""
    if not has_date_index(data):
        return False
    options = DesignOptions(data, groups)
    if not options.groups:
        if not data.index.is_unique:
            return False
        data = data.head(MAX_ROWS) if data.index.is_monotonic_increasing else data
    values = select_numeric_columns(data, options.design_columns, MAX_COLUMNS)[1]
    try:
        codes = encode_groups(options.groups) if options.groups else None
        return bool(find_autocorrelated(values, data.index.to_series(), codes).any())
    except ValueError:  # Repeated or missing dates define no order.
        return False


def encode_groups(keys: list[pd.Series]) -> IntArray:
    """Number the combinations of labels in `keys`, independently of the order of the rows."""
    groups = np.zeros(len(keys[0]), np.int64)
    for cells in keys:
        check_rows(find_blank_cells(cells), cells, "no group", "Fill it in, or drop the row")
        codes, names = pd.factorize(cells, sort=cells.dtype.kind != "O")
        if cells.dtype.kind == "O":  # Whitespace does not distinguish groups.
            codes = np.unique([str(name).strip() for name in names], return_inverse=True)[1][codes]
        groups = pd.factorize(groups * len(names) + codes, sort=True)[0] if groups.any() else codes
    return groups.astype(np.int64, copy=False)
