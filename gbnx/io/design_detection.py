"""Detection of the groups and the time of a table whose user named neither.

A column's name and role make it a candidate. It is used only if the rows test as dependent by it.
"""

from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from gbnx.data.column_names import GROUP_NAME, TIME_NAME, split_words
from gbnx.data.correlations import select_flagged
from gbnx.data.design.dependence_tests import (
    MAX_COLUMNS,
    MAX_ROWS,
    find_autocorrelated,
    find_clustered,
    find_implicit_groups,
    find_serial_columns,
    has_linear_trend,
)
from gbnx.data.design.design import MIN_GROUPS_FOR_VARIANCE
from gbnx.data.design.detection import MIN_REPEAT_SHARE, WARNING_ROWS, describe_serial_columns
from gbnx.data.design.options import DesignOptions, encode_groups, has_date_index, is_enabled
from gbnx.data.design.times import AmbiguousDatesError
from gbnx.data.frames import find_blank_cells, select_numeric_columns
from gbnx.io.column_roles import ColumnRole, classify_column
from gbnx.support.errors import join_names
from gbnx.support.types import FloatArray, Nodes

MIN_UNNAMED_GROUPS = 25
"""A category with fewer levels stays a node, unless its name is that of a group."""


@dataclass(frozen=True)
class DetectedDesign:
    """The result of `detect_design`.

    Attributes
    ----------
    groups, time
        Values for the options of `Dataset`: a column's name, a Series, None or False.
    design_columns
        The columns that give the groups or the time, and therefore are not nodes.
    decisions
        A sentence on why each option was chosen.
    cautions
        A sentence on any clear dependence that no option accounts for.
    """

    groups: Any = None
    time: Any = None
    design_columns: Nodes = ()
    decisions: tuple[str, ...] = ()
    cautions: tuple[str, ...] = ()


def detect_design(
    frame: pd.DataFrame, *, groups: Any = None, time: Any = None, keep: Collection[Hashable] = ()
) -> DetectedDesign:
    """Return the groups and the time by which the rows of `frame` are dependent.

    `groups` and `time` are searched for only if they are None. The columns in `keep` must stay
    nodes, and so serve as neither.
    """
    stated = _list_names(groups) + _list_names(time)
    roles = {
        name: _get_role(name, cells.head(MAX_ROWS))
        for name, cells in frame.items()
        if name not in keep and name not in stated
    }
    group_names = [
        name
        for name in roles
        if groups is None and _may_label_groups(name, frame[name], roles[name])
    ]
    time_candidates = list(_list_time_candidates(frame, roles)) if time is None else []
    excluded = {*group_names, *(cells.name for cells, _ in time_candidates), *stated}
    excluded |= {name for name, role in roles.items() if role in ("identifier", "date")}
    nodes, values = select_numeric_columns(frame, excluded, MAX_COLUMNS)
    decisions, time_columns = list[str](), ()

    if groups is None:
        groups, decisions = _detect_groups(frame, group_names, roles, nodes, values)
    # Series with equal means test as no groups, but must still be told apart.
    groupings = [groups, *(_get_group_option(frame[n]) for n in group_names if groups is None)]
    for (cells, sources), grouping in product(time_candidates, groupings):
        try:
            keys = DesignOptions(frame, grouping).groups
            flags = find_autocorrelated(values, cells, encode_groups(keys) if keys else None)
        except ValueError as error:
            if isinstance(error, AmbiguousDatesError) and find_serial_columns(values).any():
                raise
            continue
        if flags.any():
            time = cells.name if cells.name in frame else cells
            groups, time_columns = grouping, sources
            decisions.append(
                f"{join_names(select_flagged(nodes, flags), 3)} depend on their values a step "
                f"earlier, so {'the index' if cells.name is None else repr(cells.name)} was taken "
                "as the time."
            )
            break
    is_undetected = groups is None and time is None
    caution = is_undetected and describe_serial_columns(nodes, values[: 5 * WARNING_ROWS])
    group_columns = _list_names(groups.name if isinstance(groups, pd.Series) else groups)
    names = [name for name in (*group_columns, *_list_names(time)) if name in frame]
    return DetectedDesign(
        groups, time, (*names, *time_columns), tuple(decisions), (caution,) if caution else ()
    )


def _detect_groups(
    frame: pd.DataFrame,
    candidates: list[Hashable],
    roles: Mapping[Hashable, ColumnRole],
    nodes: Nodes,
    values: FloatArray,
) -> tuple[Any, list[str]]:
    """Return the coarsest groups in which `values` are clustered, or None, and the decisions."""
    for name in sorted(candidates, key=lambda name: frame[name].nunique()):
        codes = pd.factorize(frame[name])[0].astype(np.int64)
        max_groups = max((codes.max() + 1) * MAX_ROWS / len(codes), 30)
        rows = np.flatnonzero((codes >= 0) & (codes < max_groups))
        if not (flags := find_clustered(values[rows], codes[rows])).any():
            continue
        if roles[name] == "number":  # Years of "school" identify no school.
            ranks = pd.factorize(pd.to_numeric(frame[name].iloc[rows]), sort=True)[0]
            if has_linear_trend(values[rows][:, flags], ranks):
                continue
        decision = (
            f"Rows with the same {name!r} are alike in "
            f"{join_names(select_flagged(nodes, flags), 3)}, so they were taken as groups."
        )
        if isinstance(groups := _get_group_option(frame[name]), pd.Series):
            decision += f" Each row that lacks {name!r} is a separate group."
        return groups, [decision]
    if (implicit := find_implicit_groups(values)) is None:
        return None, []
    codes, constant = implicit
    return pd.Series(codes, frame.index), [
        f"{len(constant):,} columns, such as {nodes[constant[-1]]!r}, repeat together in "
        f"{codes.max() + 1:,} sets of rows, which were taken as groups."
    ]


def _get_group_option(cells: pd.Series) -> Hashable | pd.Series:
    """Return the name of `cells`, or if some are blank, group numbers that keep each one apart."""
    if not (is_blank := find_blank_cells(cells)).any():
        return cells.name
    codes = -np.cumsum(is_blank)
    codes[~is_blank] = encode_groups([cells[~is_blank]])
    return pd.Series(codes, cells.index, name=cells.name)


def _list_names(option: Any) -> list[Hashable]:
    if isinstance(option, list):
        return option
    return [option] if is_enabled(option) and pd.api.types.is_hashable(option) else []


def _get_role(name: Hashable, column: pd.Series) -> ColumnRole:
    with suppress(ValueError):  # Screening reports the error.
        return classify_column(name, column)
    return "other"


def _may_label_groups(name: Hashable, column: pd.Series, role: ColumnRole) -> bool:
    """Return whether `column` has the name or the role, and the repeats, of group labels."""
    words, is_text = split_words(name), role in ("text", "category")
    if role == "repeating identifier":
        min_groups = 2
    elif GROUP_NAME.fullmatch(words) and (
        is_text or (role == "number" and (pd.to_numeric(column.dropna()) % 1 == 0).all())
    ):
        min_groups = MIN_GROUPS_FOR_VARIANCE
    elif is_text:
        min_groups = MIN_UNNAMED_GROUPS
    else:
        return False
    max_groups = column.count() - MIN_REPEAT_SHARE * len(column)
    return not TIME_NAME.fullmatch(words) and min_groups <= column.nunique() <= max_groups


def _list_time_candidates(
    frame: pd.DataFrame, roles: Mapping[Hashable, ColumnRole]
) -> Iterator[tuple[pd.Series, Nodes]]:
    """Yield each Series that could order the rows, and any columns that it was computed from."""
    if has_date_index(frame):
        yield frame.index.to_series(), ()
    named = [n for n in roles if TIME_NAME.fullmatch(split_words(n)) and _is_regular(frame[n])]
    dates = [name for name, role in roles.items() if role == "date"]
    yield from ((frame[name], ()) for name in dict.fromkeys([*dates, *named]))
    numeric = {split_words(name): name for name in named if frame[name].dtype.kind in "iuf"}
    for period, periods_per_year in ("quarter", 4), ("month", 12):
        if {"year", period} <= numeric.keys():
            year, part = numeric["year"], numeric[period]
            cells = frame[year] * periods_per_year + frame[part]
            yield cells.rename(f"{year} and {part}"), (year, part)


def _is_regular(column: pd.Series) -> bool:
    """Return whether `column` could hold scheduled times, as opposed to measured durations."""
    if column.dtype.kind not in "iuf" or len(intervals := np.diff(np.unique(column.dropna()))) < 20:
        return True
    return bool(np.isclose(intervals, np.median(intervals), rtol=0.1).mean() > 0.5)
