"""Screening: from a table as it was collected to one that a network can model.

The library refuses any column that is neither numeric nor categorical. This module makes the
choices that an analyst would make, and describes each in a sentence.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd

from gbnx.data.columns import DISCRETE
from gbnx.data.dataset import Dataset, Kinds, TableLike, as_dataset
from gbnx.data.design.options import DesignOptions
from gbnx.data.frames import as_frame, format_counts
from gbnx.data.levels import are_numbers, encode_cells, find_level_codes, has_case_variants
from gbnx.data.missing_codes import describe_missing_codes
from gbnx.io.column_roles import classify_column, strip_text
from gbnx.io.design_detection import DetectedDesign, detect_design
from gbnx.io.redundancy import Reasons, drop_redundant_columns
from gbnx.support.errors import check_choice, find_indices, join_names, parse_names
from gbnx.support.types import Missing

__all__ = ["Screening", "screen", "screen_dataset"]

_DROP_REASONS = {
    "drop": "on request",
    "identifier": "as an identifier",
    "repeating identifier": "as an identifier that repeats",
    "date": "as a date or time",
    "text": "as text with too many levels",
    "category": "as a category, which a purely Gaussian network cannot hold",
    "other": "as neither numbers nor text",
    "infinite": "for holding infinite values",
    "constant": "as constant",
    "empty": "as empty",
}


class Screening(NamedTuple):
    """The usable table, and a sentence for each decision that led to it."""

    data: pd.DataFrame
    decisions: list[str]


def screen(frame: TableLike, **options: Any) -> Screening:
    """Return the table of `screen_dataset` as a DataFrame, and its decisions as a list.

    The options are the same. Two levels become 0 and 1, more become a pandas category, and missing
    values are NaN. A DataFrame cannot carry groups or time, so none are detected.

    Examples
    --------
    >>> data, decisions = screen(pd.DataFrame({"id": [7, 8, 9], "age": [31, 45, 52]}))
    >>> list(data.columns), decisions
    (['age'], ["'id' was set aside as an identifier."])
    """
    dataset = screen_dataset(frame, **{"groups": False, "time": False, **options})
    data = dataset.to_frame()
    for j, node in enumerate(dataset.nodes):
        if len(levels := dataset.levels.get(node, ())) > 2:
            codes = find_level_codes(dataset.values[:, j], levels)
            ordered = dataset.kind_of(node) == "ordinal"
            data.isetitem(j, pd.Categorical.from_codes(codes, levels, ordered))
    return Screening(data, list(dataset.decisions))


def screen_dataset(
    frame: TableLike,
    *,
    keep: Hashable | Iterable[Hashable] = (),
    named: Hashable | Iterable[Hashable] = (),
    drop: Hashable | Iterable[Hashable] = (),
    columns: Iterable[Hashable] | None = None,
    ones: Mapping[Hashable, str] | None = None,
    kinds: Kinds = None,
    skip_code_check: Hashable | Iterable[Hashable] = (),
    groups: Any = None,
    time: Any = None,
    lags: int | None = None,
    weights: Any = None,
    intervened: Mapping[Hashable, Any] | None = None,
    missing: Missing = "em",
) -> Dataset:
    """Return a `Dataset` without the columns that cannot be modelled.

    Those are identifiers, dates, text with very many levels, columns that are constant, empty or
    hold infinite values, and columns that others determine exactly. A column that is numeric but
    for a few cells is an error, and so is a frequent missing-value code, such as -999.

    Parameters
    ----------
    frame
        A table, as from `read_table`.
    keep
        Columns never to set aside. Text becomes a category, and a date days since the earliest.
        Of redundant columns, another is set aside.
    named
        Columns that your constraints or your question name. None is set aside as redundant.
    drop
        Columns to set aside, whatever they hold.
    columns
        The only columns that may become nodes. The others can still give the groups or the time.
    ones
        For a two-level column, the level to code as 1. By default it is the one that means "yes",
        or else the later in the alphabet.
    kinds, lags, weights, intervened
        As in `Dataset`. A column that `kinds` names is kept, and its values are taken as real.
    skip_code_check
        Further columns whose values are taken as real, and not as missing-value codes.
    groups, time
        As in `Dataset`. By default, if the rows test as dependent, a repeating identifier
        or many columns that repeat together give the groups, and a date or time column the time.
        False turns that off.
    missing
        "em" uses every observed value; "drop" leaves out incomplete rows; "error" refuses them.

    Examples
    --------
    >>> frame = pd.DataFrame({"id": [7, 8, 9], "sex": ["f", "m", "f"], "age": [31, 45, 52]})
    >>> screen_dataset(frame)
    Dataset of 3 rows and 2 columns
      gaussian: 'age'
      binary: 'sex' ('f', 'm')
    'sex' was coded as 0 for 'f' and 1 for 'm'.
    'id' was set aside as an identifier.
    """
    check_choice("missing", missing, get_args(Missing.__value__))
    source = frame if isinstance(frame, Dataset) else None
    frame = as_frame(frame) if source is None else source.to_frame(named=True)
    names, stated = frame.columns.tolist(), kinds if isinstance(kinds, Mapping) else {}
    kept = [*parse_names(keep, names), *stated, *(intervened or ())]
    required, dropped = [*kept, *parse_names(named, names)], parse_names(drop, names)
    exempt = parse_names(skip_code_check, names)
    find_indices([*required, *dropped, *exempt, *(ones or ())], names, "a column of the table")
    if conflicts := [name for name in kept if name in dropped]:
        raise ValueError(f"{join_names(conflicts)} cannot be both kept and dropped. Choose one.")

    detected = DetectedDesign(groups, time)
    if source is None and kinds != "gaussian" and (groups is None or time is None):
        reserved = [*required, *DesignOptions(frame, weights=weights).design_columns]
        candidates = frame.drop(columns=dropped)
        detected = detect_design(candidates, groups=groups, time=time, keep=reserved)
    design = DesignOptions(frame, detected.groups, detected.time, lags, weights, intervened)
    eligible = set(names if columns is None else [*parse_names(columns, names), *kept])
    eligible -= {*design.design_columns, *detected.design_columns}
    roles = {
        name: "drop" if name in dropped else _get_role(name, cells, stated.get(name))
        for name, cells in frame.items()
        if name in eligible
    }
    unusable = _DROP_REASONS.keys() - (set() if kinds == "gaussian" else {"category"})
    reasons = {name: role for name, role in roles.items() if role in unusable and name not in kept}
    if not (usable := {name: role for name, role in roles.items() if name not in reasons}):
        raise ValueError(
            f"None of the columns {join_names(names)} holds values that vary. If the file was "
            "split wrongly, pass separator= or header_line=."
        )
    if source is None:
        table = Dataset(_read_columns(frame, usable, stated), kinds=kinds)
        table.check_missing_codes(exempt)
    else:
        table = Dataset(as_dataset(source, columns=usable, missing="em"), kinds=kinds)
    table = _apply_ones(table, ones or {})
    table, dataset, redundant = drop_redundant_columns(table, design, missing, kept, required)
    return _prepend_decisions(
        dataset,
        *table.decisions,
        *_describe_levels(table),
        *_describe_dropped(reasons | redundant),
        *describe_missing_codes(
            table.nodes, table.values, {*table.stated_kinds, *table.levels, *exempt}
        ),
        *([_describe_missing_values(table)] if table.has_missing and missing == "em" else []),
        *_describe_detected(detected, groups, time),
    )


def _prepend_decisions(dataset: Dataset, *decisions: str) -> Dataset:
    return dataset.replace(
        decisions=tuple(dict.fromkeys([*decisions, *dataset.decisions])),
        unlagged=dataset.unlagged and _prepend_decisions(dataset.unlagged, *decisions),
    )


def _get_role(name: Hashable, cells: pd.Series, stated_kind: Any) -> str:
    is_discrete = stated_kind in DISCRETE if isinstance(stated_kind, str | None) else True
    return "category" if is_discrete else classify_column(name, cells)


def _read_columns(
    frame: pd.DataFrame, roles: Mapping[Hashable, str], stated: Mapping[Hashable, Any]
) -> Dataset:
    """Validate the columns in `roles`, with numerals as numbers and dates as days."""
    frame, decisions = frame.loc[:, [name in roles for name in frame.columns]].copy(), list[str]()
    for j, (name, dtype) in enumerate(frame.dtypes.items()):
        if dtype.kind not in "biuf" and roles[name] == "number":
            frame.isetitem(j, pd.to_numeric(strip_text(frame.iloc[:, j]), errors="coerce"))
        elif dtype.kind not in "biuf" and roles[name] == "date":
            days, decision = _convert_to_days(name, frame.iloc[:, j])
            frame.isetitem(j, days)
            decisions.append(decision)
    discrete = {name: stated.get(name) for name in roles}
    return as_dataset(frame, missing="em", discrete=discrete).add_decisions(*decisions)


def _convert_to_days(name: Hashable, column: pd.Series) -> tuple[pd.Series, str]:
    """Return dates or durations as a number of days, and a sentence that says so."""
    if column.dtype.kind == "m":
        return column / pd.Timedelta(days=1), f"{name!r} was coded in days."
    dates = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True)
    if len(invalid := column[dates.isna() & column.notna()]):
        raise ValueError(
            f"{name!r} cannot be kept: {invalid.iloc[0]!r} is not a date written year first, as "
            "2024-01-31, and other orders are ambiguous."
        )
    days = (dates - dates.min()) / pd.Timedelta(days=1)
    return days, f"{name!r} was coded as days since {dates.min():%Y-%m-%d}."


def _apply_ones(table: Dataset, ones: Mapping[Hashable, str]) -> Dataset:
    """Make the level that `ones` gives for a column the second of its two."""
    for name, level in ones.items():
        levels = table.levels.get(name, ())
        if len(levels) != 2 or are_numbers(levels):
            raise ValueError(f"{name!r} is not text with two levels, so ones= does not apply.")
        if encode_cells(name, [level], levels)[0] == 0:
            table = table.recoded({name: levels[::-1]})
    return table


def _describe_levels(table: Dataset) -> Iterator[str]:
    for node in table.nodes:
        if are_numbers(levels := table.levels.get(node, ())) or len(levels) < 2:
            continue
        note = " Spellings that differ only in letter case were kept apart."
        note = note if has_case_variants(levels) else ""
        if len(levels) == 2:
            yield f"{node!r} was coded as 0 for {levels[0]!r} and 1 for {levels[1]!r}.{note}"
        else:
            order = "in this order" if table.kind_of(node) == "ordinal" else "in no order"
            yield f"{node!r} has {len(levels)} levels, {order}: {join_names(levels)}.{note}"


def _describe_detected(detected: DetectedDesign, groups: Any, time: Any) -> list[str]:
    options = {"groups": (groups, detected.groups), "time": (time, detected.time)}
    overrides = [
        f"{name}=False"
        for name, (stated, chosen) in options.items()
        if stated is None and chosen is not None
    ]
    sentences = list(detected.decisions)
    if sentences:
        sentences[-1] += f" To turn that off, pass {' and '.join(overrides)}."
    advice = "Name what orders or joins them with time= or groups=."
    return sentences + [f"{caution} {advice}" for caution in detected.cautions]


def _describe_dropped(reasons: Reasons) -> Iterator[str]:
    for role, phrase in _DROP_REASONS.items():
        if names := [name for name in reasons if reasons[name] == role]:
            verb = "was" if len(names) == 1 else "were each"
            yield f"{join_names(names, max_count=100)} {verb} set aside {phrase}."
    relations = {node: text for node, text in reasons.items() if text not in _DROP_REASONS}
    if len(relations) <= 3:
        yield from (f"{v!r} was set aside as redundant: {text}." for v, text in relations.items())
    else:
        yield (
            f"{len(relations)} columns were set aside as redundant, since they are exactly related "
            f"to others (as in {min(relations.values(), key=len)}): "
            f"{join_names(relations, max_count=100)}."
        )


def _describe_missing_values(table: Dataset) -> str:
    total = np.count_nonzero(is_missing := np.isnan(table.values))
    return (
        f"{total:,} {'cell is' if total == 1 else 'cells are'} missing "
        f"({format_counts(table.nodes, is_missing, max_count=5)}). EM uses every observed cell, "
        "and assumes that cells are missing at random."
    )
