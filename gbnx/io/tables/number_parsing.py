"""Conversion of text columns to numbers. An ambiguous decimal mark is an error or a warning."""

import re

import pandas as pd

from gbnx.data.levels import sort_intervals
from gbnx.io.tables.layout import Sheet
from gbnx.io.tables.missing_markers import NUMERIC_COLUMN_MARKERS
from gbnx.io.tables.notes import PrivateNote
from gbnx.io.tables.numerals import GROUP_SEPARATORS, NUMERALS, infer_decimal_mark, is_numeral

_AMBIGUOUS_NUMERAL = r"[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}"


def parse_numbers(text: pd.Series, sheet: Sheet) -> pd.Series:
    """Convert a column of only numbers or only booleans, and return any other column unchanged."""
    if not text.head(5).dropna().str.contains(r"(?i)^\W*(?:\d|$|true|false|inf|none|miss)").all():
        return text
    cells = text.mask(text.str.lower().isin(NUMERIC_COLUMN_MARKERS)).dropna()
    if cells.empty:
        return text if text.notna().any() else text.astype(float)
    if cells.str.lower().isin(["true", "false"]).all():
        flags = cells.str.lower().eq("true")
        return flags if len(flags) == len(text) else flags.astype(float).reindex(text.index)
    for symbol in set(cells.iloc[0]) & set("%$€£¥"):
        if cells.str.contains(symbol, regex=False).all():
            cells = cells.str.replace(symbol, "").str.strip()
    marks = [mark for mark in sheet.stated_decimal or ".," if cells.str.match(NUMERALS[mark]).all()]
    if not marks:
        return text
    mark = sheet.stated_decimal or _select_decimal_mark(cells, marks, sheet)
    ungrouped = cells.str.replace(f"[{GROUP_SEPARATORS}{'.,'.replace(mark, '')}]", "", regex=True)
    return ungrouped.str.replace(",", ".").str.replace("−", "-").astype(float).reindex(text.index)


def _select_decimal_mark(cells: pd.Series, marks: list[str], sheet: Sheet) -> str:
    """Return the decimal mark, given the `marks` under which all `cells` are numbers."""
    ambiguous = cells[cells.str.fullmatch(_AMBIGUOUS_NUMERAL)]
    if ambiguous.empty:
        return marks[0]
    if len(marks) == 1:
        # Among 0,69 and 0,71, 1.234 may be a typing error, unless a cell such as 1.234,5 exists.
        grouped = cells[cells.str.contains(".,".replace(marks[0], ""), regex=False)]
        if grouped.empty or not grouped.isin(ambiguous).all():
            return marks[0]
        ambiguous = grouped
    elif sheet.inferred_decimal and ambiguous.str[-4].nunique() == 1:
        return sheet.inferred_decimal
    elif (ambiguous.str[-4] == ".").all():
        if sheet.separator == ",":
            return "."
        if sheet.separator != ";" and len(ambiguous) == len(cells):  # No 875 beside 1.003.
            note = (
                f"In column {cells.name!r}, the point of {cells.iloc[0]} was read as a decimal "
                "mark. If it separates thousands, pass decimal=','."
            )
            sheet.notes.append(PrivateNote(note))
            return "."
    raise ValueError(
        f"In column {cells.name!r}, {ambiguous.iloc[0]} could have a decimal mark or a thousands "
        f"separator. Correct line {ambiguous.index[0]}, or state the decimal mark with "
        "decimal='.' or decimal=','."
    )


def find_non_numeric_cells(text: pd.Series) -> pd.Series:
    """Return the cells, such as "<5" or "12 kg", that keep a column of measurements as text."""
    head = text.head(100).dropna()
    with_units = {cell for cell in head if re.fullmatch(r"\W*\d+([.,]\d+)?\D{1,8}", cell)}
    # A few distinct cells with units, such as "5 mg" and "10 mg", are levels.
    if 2 * sum(map(is_numeral, head)) <= len(head) and len(with_units) <= 10:
        return head[:0]
    cells = text.dropna()
    if sort_intervals(cells.unique()) is not None:  # Ordinal levels, such as 0, 1, 2 and 3+.
        return head[:0]
    is_identifier = cells.str.fullmatch(r"[0-9]+[A-Z]")  # Such as family 136A.
    return cells[~(cells.str.match(NUMERALS[infer_decimal_mark(head) or "."]) | is_identifier)]
