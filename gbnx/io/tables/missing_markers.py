"""The cell texts that denote a missing value: the default markers, and those of `na_values`."""

import re
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any

import pandas as pd

from gbnx.io.tables.column_names import clean_name
from gbnx.support.errors import find_indices, parse_names

type _Markers = str | float | Iterable[str | float]
type NaValues = _Markers | Mapping[Any, _Markers]

DEFAULT_MARKERS = {"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "#null!", "*", "?", "."}
"""Missing in every column, in any letter case."""

_DASHES = {"-", "--", "–", "—"}  # Missing, unless the column also has the level "+".
NUMERIC_COLUMN_MARKERS = {*_DASHES, "..", "none", "missing"}
"""Missing among numbers, and levels among text."""

_BOOLEAN_WORDS = {"yes", "no", "true", "false"}


def resolve_markers(na_values: NaValues, names: list[Any]) -> dict[Hashable, list[str]]:
    """Return the markers that `na_values` specifies for each of the columns `names`."""
    by_key = na_values if isinstance(na_values, Mapping) else {None: na_values}
    markers: dict[Hashable, list[str]] = {name: [] for name in names}
    for key, values in by_key.items():
        selected = names if key is None else [key if key in markers else clean_name(str(key))]
        find_indices(selected, names, "a column of the table, but na_values names it")
        texts = [str(value).strip() for value in parse_names(values, ())]
        for name in selected:
            markers[name] += texts
    return markers


def mask_markers(column: pd.Series, markers: Collection[str]) -> pd.Series:
    """Replace `markers` by NaN in a typed column, so that "-999" also matches -999.0."""
    numerals = (marker for marker in markers if re.fullmatch(r"-?\d+([.,]\d*)?", marker))
    codes = [float(numeral.replace(",", ".")) for numeral in numerals]
    return column.mask(column.isin([*markers, *codes])) if markers else column


def clean_text(
    column: pd.Series, markers: Collection[str], is_na_level: bool, notes: list[str]
) -> pd.Series:
    """Return the cells as stripped text, with NaN for the default markers and `markers`.

    NA is kept if `is_na_level`. Otherwise, if it could be a level, `notes` gains a warning.
    """
    text = column.astype(str).str.strip()
    stated = {marker.lower() for marker in markers}
    defaults = DEFAULT_MARKERS - {"na"} if is_na_level else DEFAULT_MARKERS
    missing = defaults | stated | (set() if text.eq("+").any() else _DASHES)
    is_missing = column.isna() | text.str.lower().isin(missing)
    if not is_missing.any():
        return text
    spellings = set() if "na" in stated else {*text[is_missing].unique()} & {"NA", "Na", "na"}
    if spellings and (level := find_na_level(text[~is_missing])) in spellings:
        notes.append(
            f"In column {column.name!r}, {level!r} was read as a missing value, but is spelled "
            f"like the other codes. If it is a level, pass na_as_level={column.name!r}. If it is "
            f"missing, na_values={{{column.name!r}: {level!r}}} turns off this warning."
        )
    return text.mask(is_missing)


def find_na_level(cells: pd.Series) -> str | None:
    """Return "NA", "Na" or "na" if `cells` are codes that could include it, and otherwise None.

    Such codes are in upper case, as EMEA and APAC are, or they share another letter case and some
    have two letters, as Ca and K do. Single letters and boolean words are no evidence.
    """
    levels = [level.strip() for level in cells.unique() if isinstance(level, str)]
    words = [level for level in levels if level.isalpha() and level.lower() not in _BOOLEAN_WORDS]
    lengths = set(map(len, words)) - {1}
    for convert_case in (str.upper, str.lower, str.capitalize):
        has_codes = bool(lengths) if convert_case is str.upper else 2 in lengths
        if has_codes and all(level == convert_case(level) for level in levels):
            return convert_case("na")
    return None
