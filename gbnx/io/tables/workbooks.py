"""Extraction of cells from a spreadsheet workbook."""

import datetime
import io
import re
import zipfile
from itertools import islice

import numpy as np
import pandas as pd
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetVisibleEnum

from gbnx.data.correlations import check_width
from gbnx.io.tables.layout import MAX_HEAD_ROWS, Sheet, parse_header
from gbnx.support.errors import find_indices, join_names


def read_workbook(
    content: bytes, sheet_name: str | None, header_line: int | None, max_bytes: int
) -> Sheet:
    """Return the cells of the sheet `sheet_name`, or of the first visible one with a table."""
    try:
        has_merged_cells = not content.startswith(b"PK") or _inspect_archive(content, max_bytes)
        rows, notes = _read_rows(content, sheet_name, has_merged_cells)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"The file cannot be opened as a workbook: {error}.") from None
    nonblank = {line: row for line, row in enumerate(rows, 1) if _has_content(row)}
    head_size = min(8 + 2_000 // len(rows[0]), MAX_HEAD_ROWS) + (header_line or 0) if rows else 0
    head = {line: list(map(_format_cell, row)) for line, row in islice(nonblank.items(), head_size)}
    sheet = parse_header(head, header_line)
    lines = [line for line in nonblank if line > sheet.start]
    while lines and sheet.skip_footer_row(list(map(_format_cell, nonblank[lines[-1]])), lines[-1]):
        lines.pop()
    columns = zip(*(nonblank[line] for line in lines), strict=True)
    sheet.cells = pd.DataFrame(dict(enumerate(map(_convert_column, columns))), np.array(lines))
    sheet.notes += notes
    return sheet


def _inspect_archive(content: bytes, max_bytes: int) -> bool:
    """Return whether a zipped workbook may have merged cells. Raise if it exceeds `max_bytes`."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    if (size := sum(member.file_size for member in archive.filelist)) > max_bytes:
        raise ValueError(
            f"The workbook decompresses to {size / 1e6:,.0f} MB, and the limit is "
            f"{max_bytes / 1e6:,.0f} MB. Save the sheet as CSV."
        )
    paths = archive.namelist()
    if "content.xml" in paths and re.search(rb'rows-spanned="(?!1")', archive.read("content.xml")):
        raise ValueError("Cells merged across rows cannot be read from ods. Save the file as xlsx.")
    sheets = (path for path in paths if path.startswith("xl/worksheets/"))
    return any(path.endswith(".bin") or b"mergeCell" in archive.read(path) for path in sheets)


def _read_rows(
    content: bytes, sheet_name: str | None, has_merged_cells: bool
) -> tuple[list, list[str]]:
    """Return the rows of a sheet, with merged cells expanded, and a note if it was a choice."""
    with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
        if sheet_name is None:
            names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        else:
            find_indices(names := [sheet_name], book.sheet_names, "a sheet of the workbook")
        if not names:
            raise ValueError("The workbook has no visible sheet. Name one with sheet=.")
        for name in [*names, names[0]]:
            sheet = book.get_sheet_by_name(name, load_merged_cells=has_merged_cells)
            if sheet.width > 1 and sheet.height > 1:  # Skip a cover page or a sheet of notes.
                break
        check_width(sheet.width)
        rows = sheet.to_python(False, preserve_errors=True, empty_as_none=True)
        for (top, left), (bottom, right) in sheet.merged_cell_ranges if has_merged_cells else ():
            if top < len(rows) and left < len(rows[top]):
                value = rows[top][left]
                # Text merged across columns is a title or a remark, and stays in one column.
                span = slice(left, left + 1 if isinstance(value, str) else right + 1)
                for row in rows[top : bottom + 1]:
                    row[span] = [value] * len(row[span])
    note = f"Of the sheets {join_names(names)}, {sheet.name!r} was read. Choose with sheet=."
    return rows, [note] if len(names) > 1 else []


def _has_content(row: list) -> bool:
    return float in map(type, row) or any(map(_format_cell, row))


def _convert_column(cells: tuple) -> np.ndarray:
    """Return a numeric or date column as such, and any other as text for `parse_numbers`."""
    types = set(map(type, cells)) - {type(None)}
    if types <= {float, int}:
        return np.array(cells, np.float64)
    if types <= {datetime.date, datetime.datetime}:
        return np.array(cells, "datetime64[us]")
    return np.array([_format_cell(cell, unambiguous=True) or None for cell in cells], object)


def _format_cell(cell: object, unambiguous: bool = False) -> str:
    """Return `cell` as text. If `unambiguous`, 1.234 becomes 1.2340, which cannot mean 1234."""
    if isinstance(cell, float):
        text = repr(cell).removesuffix(".0")
        return text + "0" if unambiguous and text[-4:-3] == "." and "e" not in text else text
    if isinstance(cell, CellError):
        return cell.value
    return "" if cell is None else str(cell).strip()
