"""Splitting of delimited text, such as CSV, into cells."""

import contextlib
import io
import re
from collections import Counter
from collections.abc import Collection
from functools import partial

import numpy as np
import pandas as pd

from gbnx.io.tables.column_names import clean_name
from gbnx.io.tables.layout import MAX_HEAD_ROWS, Sheet, parse_header
from gbnx.io.tables.missing_markers import DEFAULT_MARKERS, find_na_level
from gbnx.io.tables.numerals import infer_decimal_mark, is_numeral
from gbnx.io.tables.rows import parse_rows, split_line
from gbnx.support.files import LEGACY_ENCODING, detect_encoding

_PANDAS_NA_VALUES = ["NaN", *DEFAULT_MARKERS, *map(str.upper, DEFAULT_MARKERS)]


def read_delimited(
    content: bytes,
    encoding: str | None,
    separator: str | None,
    decimal: str | None,
    header_line: int | None,
    na_as_level: Collection[str],
) -> Sheet:
    """Return the cells of `content`. The other parameters are those of `read_table`."""
    codec = encoding or detect_encoding(content)
    lines = _decode_lines(content, codec)
    head_lines = lines[: min(8 + 5_000 // len(lines[0]), MAX_HEAD_ROWS) + (header_line or 0)]
    if directive := re.fullmatch(r'"?sep=(.)"?[,;\t]*\n', lines[0]):  # Excel's convention.
        separator, head_lines[0] = separator or directive[1], "\n"
    separator = separator or _detect_separator(head_lines)
    if separator == " ":
        lines, head_lines = (
            [line.rstrip() + "\n" for line in part] for part in (lines, head_lines)
        )
    head = {line: row for line, row in parse_rows(head_lines, separator) if any(row)}
    sheet = parse_header(head, header_line)
    if not encoding and codec == LEGACY_ENCODING and not content.isascii():
        sheet.notes.append(
            f"The file is not Unicode, and was read as {codec}. If names or levels are garbled, "
            "pass its encoding, as in encoding='cp1250'."
        )
    while lines and sheet.skip_footer_row(split_line(lines[-1], separator), len(lines)):
        lines.pop()
    first_rows = {line: row for line, row in head.items() if sheet.start < line <= len(lines)}
    if not first_rows:
        raise ValueError("The file has column names but no rows.")
    sheet.start, rows = min(first_rows) - 1, list(first_rows.values())
    del lines[: sheet.start]
    _align_names(sheet, rows, allow_row_names=separator != "," or lines[0].startswith('"'))
    sheet.inferred_decimal = infer_decimal_mark(cell for row in rows for cell in row[:200])
    sheet.separator, sheet.stated_decimal = separator, decimal
    sheet.na_level_columns = set(na_as_level)
    sheet.cells = _read_body(sheet, lines, separator)
    return sheet


def _decode_lines(content: bytes, encoding: str) -> list[str]:
    """Return at least one line, without a byte-order mark or DOS's final Ctrl-Z."""
    try:
        lines = io.TextIOWrapper(io.BytesIO(content), encoding).readlines() or [""]
    except LookupError:
        raise ValueError(f"There is no encoding {encoding!r}. Check encoding=.") from None
    except UnicodeError:
        raise ValueError(
            f"The file is not {encoding} text. Save it as CSV UTF-8, or pass its encoding, as in "
            "encoding='cp949'."
        ) from None
    lines[-1] = lines[-1].rstrip("\x1a") or "\n"
    lines[0] = lines[0].removeprefix("\ufeff") or "\n"
    return lines


def _detect_separator(lines: list[str]) -> str:
    """Return the separator that splits the most `lines` into the same number of cells."""

    def count_consistent_rows(separator: str) -> int:
        widths = Counter(len(row) for _, row in parse_rows(lines, separator) if row)
        count, width = max(((count, width) for width, count in widths.items()), default=(0, 1))
        return count if width > 1 or len(widths) > 2 else 0  # A triangle has many widths.

    if "," not in lines[0] and all(map(is_numeral, filter(None, map(str.strip, lines[1:])))):
        return "\t"  # A single column, possibly with decimal commas.
    candidates = filter("".join(lines).__contains__, "\t;|,")
    best = max(candidates, key=count_consistent_rows, default="\t")
    return " " if not count_consistent_rows(best) and count_consistent_rows(" ") else best


def _align_names(sheet: Sheet, rows: list[list[str]], allow_row_names: bool) -> None:
    """Pad or trim `sheet.names`, for a trailing separator or for R's unnamed row names."""
    names, width = sheet.names, Counter(map(len, rows)).most_common(1)[0][0]
    if not any(names[width:]) and not any(any(row[len(names) :]) for row in rows):
        sheet.names = names[:width] + [""] * (width - len(names))
    elif allow_row_names and width == len(names) + 1 and len({row[0] for row in rows}) == len(rows):
        sheet.names = ["", *names]


def _read_body(sheet: Sheet, lines: list[str], separator: str) -> pd.DataFrame:
    """Return the cells by line number. pandas converts the plain numeric columns."""
    width, body = len(sheet.names), "".join(lines).encode()
    line_numbers = np.arange(len(lines)) + sheet.start + 1
    read_csv = partial(
        pd.read_csv,
        sep=separator,
        decimal=sheet.stated_decimal or sheet.inferred_decimal or ".",
        names=range(width),
        skipinitialspace=True,
        skip_blank_lines=False,
        keep_default_na=False,
        low_memory=False,
    )
    cells = pd.DataFrame()
    with contextlib.suppress(pd.errors.ParserError):
        cells = read_csv(io.BytesIO(body), na_values=_PANDAS_NA_VALUES)
    if not _is_rectangular(cells, lines, body, separator):
        line_numbers = _validate_rows(sheet, lines, separator)
    if cells.empty or len(cells) != len(line_numbers):
        raise ValueError("The file cannot be split into rows. Check its quotes and blank rows.")

    # Only the original text shows whether NA is a level, and what 1.234 means.
    names, text = list(map(clean_name, sheet.names)), cells.select_dtypes("str")
    raw_columns = {j for j in text if text[j].hasnans and find_na_level(text[j])}
    raw_columns |= {j for j, name in enumerate(names) if name in sheet.na_level_columns}
    quoted_columns = [j for j in raw_columns if _is_quoted(cells[j], body)]
    read_text = partial(read_csv, dtype=str, na_values=[""])
    if quoted_columns and b'"NA"' in body:  # R quotes the level NA, and not the missing value.
        masked_body = _mask_unquoted_na(body, separator)
        cells[quoted_columns] = read_text(io.BytesIO(masked_body))[quoted_columns]
        sheet.na_level_columns.update(names[j] for j in quoted_columns if masked_body != body)
    if not sheet.stated_decimal and separator != "," and b"." in body:
        raw_columns.update(cells.select_dtypes(float))
    if unquoted_columns := list(raw_columns.difference(quoted_columns)):
        cells[unquoted_columns] = read_text(io.BytesIO(body))[unquoted_columns]
    cells.index = line_numbers
    candidates = line_numbers[cells[0].isna() & cells[width - 1].isna()]
    padding = f'{separator} "\n'
    blank_lines = [line for line in candidates if not lines[line - sheet.start - 1].strip(padding)]
    return cells.drop(index=blank_lines) if blank_lines else cells


def _is_rectangular(cells: pd.DataFrame, lines: list[str], body: bytes, separator: str) -> bool:
    """Return whether each of `lines` is clearly one full row of `cells`, without splitting them.

    pandas silently pads a short row, and takes the first cell of a long first row as an index.
    """
    if cells.shape != (len(lines), len(split_line(lines[0], separator))):
        return False
    return not cells.iloc[:, -1].hasnans or (
        separator != " "
        and b'"' not in body
        and body.count(separator.encode()) == cells.size - len(cells)
    )


def _is_quoted(column: pd.Series, body: bytes) -> bool:
    """Return whether the first levels of `column` are written in quotes in `body`."""
    levels = column.dropna().head(MAX_HEAD_ROWS).unique()
    return len(levels) > 0 and all(f'"{level}"'.encode() in body for level in levels)


def _mask_unquoted_na(body: bytes, separator: str) -> bytes:
    """Return `body` with an empty cell for each NA that is not in quotes."""
    cell_character = f"[^{re.escape(separator)}\n]"
    pattern = f'("[^"]*")|(?<!{cell_character}) *NA(?!{cell_character})'
    return re.sub(pattern.encode(), lambda match: match[1] or b'""', body)


def _validate_rows(sheet: Sheet, lines: list[str], separator: str) -> np.ndarray:
    """Return the line on which each row starts. Raise for a row with a wrong number of cells."""
    width, line_numbers = len(sheet.names), []
    is_triangle = width - len(lines) in (0, 1)  # Each row of a triangle is one cell longer.
    for offset, row in parse_rows(lines, separator):
        line_numbers.append(line := sheet.start + offset)
        text = separator.join(row)
        quoted_lines = (part for cell in row for part in cell.split("\n")[1:])
        if "\n" in text and any(part.count(separator) == width - 1 for part in quoted_lines):
            raise ValueError(f"A quote that opens on line {line} spans entire rows.")
        is_triangle = is_triangle and any(row) and len(row) == offset + (not is_numeral(row[0]))
        if any(row) and (len(row) > width or (len(row) < width and not is_triangle)):
            raise ValueError(
                f"Line {line} has {len(row)} cell{'s' * (len(row) > 1)}, but there are {width} "
                f"columns: {text[:60]!r}. Correct or delete the line, or pass separator=, "
                "header_line= or encoding=. Decimal commas need quotes, or semicolons as separator."
            )
    return np.array(line_numbers)
