"""`read_table` and `read_moments`.

A text file or a workbook is split into a `Sheet` of cells, trimmed to the table, and converted to
numbers. Ambiguous input raises an error, or a warning, that names the option which resolves it.
"""

import bz2
import gzip
import lzma
import os
import re
import warnings
import zlib
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gbnx.data.matrices import parse_matrix
from gbnx.io.tables.binary_formats import detect_binary_format, read_binary
from gbnx.io.tables.column_names import clean_name
from gbnx.io.tables.layout import Sheet
from gbnx.io.tables.matrices import build_moments
from gbnx.io.tables.missing_markers import NaValues, clean_text, mask_markers, resolve_markers
from gbnx.io.tables.notes import PrivateNote, RoutineNote
from gbnx.io.tables.number_parsing import find_non_numeric_cells, parse_numbers
from gbnx.io.tables.numerals import infer_decimal_mark
from gbnx.io.tables.totals import find_summary_rows
from gbnx.support.errors import GbnxWarning, check_choice, check_count, find_indices, parse_names
lazy from gbnx.data.moments import Moments
lazy from gbnx.io.tables.delimited import read_delimited
lazy from gbnx.io.tables.workbooks import read_workbook

__all__ = ["read_moments", "read_table"]

MAX_BYTES = 1_000_000_000
"""The maximum file size, after decompression. Reading takes several times as much memory."""

_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_COMPRESSORS: dict[bytes, Any] = {b"\x1f\x8b\x08": gzip, b"BZh9": bz2, b"\xfd7zXZ": lzma}


class ParsedTable(NamedTuple):
    """A table, notes on what was skipped or assumed, and the stated sample size of a matrix."""

    data: pd.DataFrame
    notes: list[str]
    sample_size: int | None = None


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    header_line: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    na_values: NaValues = (),
    na_as_level: str | Iterable[str] = (),
) -> pd.DataFrame:
    """Read a text file, a workbook, or a Parquet, Feather, Stata, SPSS or SAS file.

    Titles, empty rows, units, totals, padding and an unnamed column of row numbers are skipped.
    Columns of numbers become numeric, with NaN for missing values; the other columns stay text.
    Fully labeled columns of SPSS and Stata become categories, in the order of their codes.
    The options are needed only if the file is ambiguous, and the message then names the option.

    Parameters
    ----------
    path
        A file of at most 1 GB and 20,000 columns. The format is detected from its content.
    sheet
        The name of a sheet in a workbook. By default, the first that holds a table.
    header_line
        The line that holds the column names, counting from 1; or 0 if there are none.
    separator
        The character between cells.
    decimal
        The decimal mark, "." or ",".
    encoding
        Needed for text that is neither Unicode nor Windows-1252, as in "cp949".
    na_values
        Additional missing-value markers, such as -999 or "refused"; or a dict of them by column,
        as in ``{"insulin": 0}``, in which the key None applies to every column. In a file with
        value labels, a marker can be a code or a label.
    na_as_level
        The columns of a text file or a workbook in which NA is a level, such as North America,
        and not a missing value.

    Warns
    -----
    GbnxWarning
        If a nonempty row was skipped, or an assumption was made about the sheet, the encoding, a
        row or a column.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = Path(directory, "visits.csv")
    ...     _ = path.write_text("Visits in May\\n\\nage ;weight\\n31;70,5\\n45;n/a\\n")
    ...     read_table(path)
       age  weight
    0   31    70.5
    1   45     NaN
    """
    table = read_with_notes(
        path,
        sheet=sheet,
        header_line=header_line,
        separator=separator,
        decimal=decimal,
        encoding=encoding,
        na_values=na_values,
        na_as_level=na_as_level,
    )
    _issue_warnings(table.notes)
    return table.data


def read_moments(
    path: str | os.PathLike[str], *, rows: int | None = None, **options: Any
) -> Moments:
    """Read a correlation or covariance matrix, for a learner or `fit` to take in place of a table.

    Parameters
    ----------
    path
        The whole matrix or one triangle, below the names. Rows labelled mean, sd and n may follow.
    rows
        The sample size. By default, the number above the names, as in Tetrad's files, or the row n.
    **options
        Those of `read_table`.
    """
    table = read_with_notes(path, **options)
    _issue_warnings(table.notes)
    return build_moments(table.data, table.sample_size if rows is None else rows)


def _issue_warnings(notes: list[str]) -> None:
    for note in notes:
        if not isinstance(note, RoutineNote):
            warnings.warn(note, GbnxWarning, stacklevel=3)


def read_with_notes(
    path: str | os.PathLike[str],
    *,
    sheet: str | None = None,
    header_line: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    na_values: NaValues = (),
    na_as_level: str | Iterable[str] = (),
) -> ParsedTable:
    """Read a table as `read_table` does, but return notes instead of issuing warnings."""
    if header_line is not None:
        check_count("header_line", header_line)
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))
    if separator is not None and not re.fullmatch(r"[\t -!#-~\x01\x1f]", separator):
        raise ValueError(f"separator must be one character, such as ';', not {separator!r}.")

    content = _read_bytes(Path(path))
    if file_format := detect_binary_format(content):
        return ParsedTable(*read_binary(content, file_format, encoding, na_values, MAX_BYTES // 4))
    level_columns = [clean_name(str(name)) for name in parse_names(na_as_level, ())]
    if content.startswith(_WORKBOOK_SIGNATURES):
        cells = read_workbook(content, sheet, header_line, MAX_BYTES)
        cells.stated_decimal, cells.na_level_columns = decimal, set(level_columns)
    else:
        cells = read_delimited(content, encoding, separator, decimal, header_line, level_columns)
    del content
    return _parse_sheet(cells, na_values)


def _read_bytes(path: Path) -> bytes:
    """Return the decompressed content of `path`. Raise if it exceeds `MAX_BYTES`."""
    blocks: list[bytes] = []
    with path.open("rb") as raw:
        prefix, size = raw.peek(8), path.stat().st_size
        module = next((_COMPRESSORS[key] for key in _COMPRESSORS if prefix.startswith(key)), None)
        file = module.open(raw) if module else raw
        try:  # A pipe or a compressed file holds more than `st_size`.
            while size <= MAX_BYTES and (block := file.read(1 << 20 if blocks else size + 1)):
                blocks.append(block)
                size = sum(map(len, blocks))
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise ValueError(f"{path.name} cannot be decompressed: {error}.") from None
    if size > MAX_BYTES:
        raise ValueError(
            f"{path.name} is larger than the limit of {MAX_BYTES / 1e6:,.0f} MB. Read it in chunks "
            "with pandas, and pass them to Moments.from_chunks."
        )
    return b"".join(blocks)


def _parse_sheet(sheet: Sheet, na_values: NaValues) -> ParsedTable:
    """Convert the columns of `sheet`, and remove its summary rows."""
    cells, notes = sheet.get_named_columns(), sheet.notes
    markers = resolve_markers(na_values, list(cells))
    context = "a column of the table, but na_as_level names it"
    find_indices(sorted(sheet.na_level_columns - {""}), list(cells), context)
    columns = _convert_columns(cells, markers, sheet)
    is_nearly_square = abs(len(sheet.cells) - len(columns)) <= 4
    if is_nearly_square and (matrix := parse_matrix(_build_frame(columns, []))) is not None:
        return ParsedTable(matrix, notes, sheet.sample_size)
    verified, suspect = find_summary_rows(columns.values(), sheet.cells.index)
    if verified:  # A summary's label may have been the only text in a numeric column.
        data_cells = {name: column.drop(index=verified) for name, column in cells.items()}
        columns = _convert_columns(data_cells, markers, sheet)
        notes.append(f"{_format_lines(verified)} left out, as a summary of other rows.")
    if suspect:
        note = (
            f"{_format_lines(suspect)} kept as data: like a summary, but not the sum or mean of "
            "the rows above. Delete any summary from the file."
        )
        notes.append(PrivateNote(note))
    for name, column in columns.items():
        if name and column.dtype.kind == "O" and len(invalid := find_non_numeric_cells(column)):
            note = (
                f"Column {name!r} was read as text, since {invalid.iloc[0]!r} is not a number. "
                f"Correct line {invalid.index[0]}, or pass the marker in na_values=."
            )
            notes.append(PrivateNote(note))
    return ParsedTable(_build_frame(columns, notes), list(dict.fromkeys(notes)))


def _format_lines(lines: list[int]) -> str:
    """Return the start of a sentence, such as "Lines 3, 4 were"."""
    numbers = ", ".join(map(str, lines[:10])) + " and more" * (len(lines) > 10)
    return f"Lines {numbers} were" if lines[1:] else f"Line {numbers} was"


def _convert_columns(
    cells: dict[str, pd.Series], markers: dict[Hashable, list[str]], sheet: Sheet
) -> dict[str, pd.Series]:
    """Return each column as numbers, booleans, dates or stripped text. Add to `sheet.notes`."""
    text = {
        name: clean_text(
            column.rename(name), markers[name], name in sheet.na_level_columns, sheet.notes
        )
        for name, column in cells.items()
        if column.dtype.kind == "O"
    }
    first_cells = (cell for column in text.values() for cell in column.head(100).dropna())
    sheet.inferred_decimal = sheet.inferred_decimal or infer_decimal_mark(first_cells)
    columns = cells | {name: parse_numbers(text[name], sheet) for name in text}
    return {
        name: mask_markers(column, markers[name]) if column.dtype.kind in "iuf" else column
        for name, column in columns.items()
    }


def _cast_integers(values: Any) -> Any:
    """Return a float array as int64 if that is exact, and any other array unchanged."""
    if values.dtype.kind != "f" or not all(map(float.is_integer, values[:4].tolist())):
        return values
    is_exact = ((values == np.rint(values)) & (np.abs(values) < 2**53)).all()
    return values.astype(np.int64) if is_exact else values


def _build_frame(columns: dict[str, pd.Series], notes: list[str]) -> pd.DataFrame:
    """Join `columns`. Drop an unnamed first column of row numbers, or index by one of labels."""
    data = pd.DataFrame({name: _cast_integers(column.values) for name, column in columns.items()})
    if "" not in data:
        return data
    first = data[""]
    is_range = first.dtype.kind == "i" and first.min() in (0, 1) and np.ptp(first) == len(first) - 1
    if data.shape[1] > 1 and first.is_unique and (is_range or first.dtype.kind in "OM"):
        notes.append(RoutineNote("The unnamed first column was taken as row labels."))
        data = data.drop(columns="")
        return data if is_range else data.set_axis(pd.Index(first).rename(None))
    notes.append(
        "The unnamed first column does not count the rows, and was kept as 'column 1'. If it holds "
        "row numbers, drop it."
    )
    return data.rename(columns={"": "column 1"})
