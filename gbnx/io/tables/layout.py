"""Location of the table in a sheet: its header, and the title, units and footnotes to skip."""

import re
from collections import Counter
from dataclasses import dataclass, field

import pandas as pd

from gbnx.data.correlations import check_width
from gbnx.io.tables.column_names import clean_name
from gbnx.io.tables.missing_markers import DEFAULT_MARKERS
from gbnx.io.tables.notes import RoutineNote
from gbnx.io.tables.numerals import is_numeral
from gbnx.support.errors import join_names

MAX_HEAD_ROWS = 100
"""The number of leading rows that are searched for the header."""


@dataclass
class Sheet:
    """The cells below a header. Each column holds numbers, dates or text.

    Attributes
    ----------
    start
        The number of the last line before the data rows.
    sample_size
        A count stated above the header, as it is above a covariance matrix.
    cells
        Indexed by line number.
    stated_decimal, inferred_decimal
        The argument `decimal` of `read_table`, and the mark of the file's unambiguous numbers.
    separator
        The character between cells, or None for a workbook.
    na_level_columns
        The names of the columns in which the text NA is a level.
    """

    names: list[str]
    start: int
    notes: list[str] = field(default_factory=list)
    sample_size: int | None = None
    cells: pd.DataFrame = field(default_factory=pd.DataFrame)
    stated_decimal: str | None = None
    inferred_decimal: str | None = None
    separator: str | None = None
    na_level_columns: set[str] = field(default_factory=set)

    def skip_footer_row(self, row: list[str], line: int) -> bool:
        """Return whether the last `row` is blank or a footnote, and add a note for a footnote."""
        if any(row[1:]) or not any(row) or len(self.names) == 1:
            return not any(row)
        if footnote := re.search(r"^#|^```|[^\W\d]{2}.*[\s:]", row[0]):
            self.notes.append(f"Line {line} is a footnote, and was left out.")
        return bool(footnote)

    def get_named_columns(self) -> dict[str, pd.Series]:
        """Return the columns by name, except empty unnamed ones. The first name may be ""."""
        if self.cells.empty:
            raise ValueError("The file has column names but no rows.")
        names: dict[int, str] = {}
        for j, cell in enumerate(self.names):
            name = "" if re.fullmatch(r"Unnamed: 0(\.\d+)?|\.\.\.1", cell) else clean_name(cell)
            if name or self.cells[j].notna().any():
                names[j] = name or (f"column {j + 1}" if names else "")
        if duplicates := [name for name, count in Counter(names.values()).items() if count > 1]:
            raise ValueError(
                f"More than one column is named {join_names(duplicates)}. Make the names unique, "
                "or pass header_line= if the names are on another line."
            )
        return {names[j]: column for j, column in self.cells.items() if j in names}


def parse_header(head: dict[int, list[str]], header_line: int | None) -> Sheet:
    """Return a sheet with names but no cells, given the first nonblank rows by line number."""
    if not head:
        raise ValueError("The file is empty.")
    check_width(max(map(len, head.values())))
    if header_line == 0:
        return Sheet([f"column {j + 1}" for j in range(len(head[min(head)]))], 0)
    header_line = header_line or _find_header_line(head)
    if header_line not in head:
        raise ValueError(f"Line {header_line} is empty, so it cannot hold the column names.")
    sheet = Sheet(head[header_line], header_line)
    if above := [line for line in head if line < header_line]:
        count = re.fullmatch(r"(?i)(?:n\W*)?([0-9]+)", " ".join(head[above[-1]]).strip())
        sheet.sample_size = int(count[1]) if count else None
        note = f"The column names are on line {header_line}; the text above them was left out."
        sheet.notes.append(RoutineNote(note))
    below = [line for line in head if line > header_line]
    if below[1:] and _is_units_row(head[below[0]], head[below[1]]):
        sheet.start = below[0]
        sheet.notes.append(
            f"Line {below[0]} is a row of units or labels, and was left out. If it holds the "
            f"column names, pass header_line={below[0]}."
        )
    return sheet


def _find_header_line(head: dict[int, list[str]]) -> int:
    """Return the first line that fills more than half the columns and is not a title."""
    half_width = max(sum(map(bool, row)) for row in head.values()) / 2
    for line, next_row in zip(head, [*list(head.values())[1:], []], strict=True):
        names = list(filter(None, head[line]))
        # A title that contains the separator has fewer cells than the row of words below it.
        is_title = len(head[line]) < sum(map(bool, next_row)) and not any(map(is_numeral, next_row))
        if len(names) + (not head[line][0]) > half_width and not is_title:
            break
    is_range = names == list(map(str, range(len(names))))  # pandas' default column labels.
    if any(map(is_numeral, names)) and not (is_range or _count_numeric_names(head[line], next_row)):
        raise ValueError(
            f"Line {line} holds numbers where the column names should be. Pass header_line={line} "
            "if they are the names, or header_line=0 if the file has no names."
        )
    return line


def _is_units_row(row: list[str], next_row: list[str]) -> bool:
    """Return whether `row` has no number, and either only symbols or two words above numbers."""
    if any(re.match(r"\W*\d", cell) for cell in row):
        return False
    has_only_symbols = all(re.fullmatch(r"[-–%$€£¥]?", cell) for cell in row)
    return has_only_symbols or _count_numeric_names(row, next_row) > 1


def _count_numeric_names(row: list[str], next_row: list[str]) -> int:
    """Count the words of `row` that could name a numeric column, being above a number."""
    return sum(
        bool(re.match(r"\W*[^\W\d]|%", cell)) and cell.lower() not in DEFAULT_MARKERS
        for cell, next_cell in zip(row, next_row, strict=False)
        if is_numeral(next_cell)
    )
