"""Rendering of result tables as aligned text, CSV or JSON."""

import csv
import importlib.util
import io
import json
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.csv

from gbnx.cli.messages import escape_controls
from gbnx.cli.options import TableFormat
from gbnx.io.tables.column_names import escape_name
from gbnx.support.numerics import split_blocks


def resolve_format(format: TableFormat | None) -> TableFormat:
    """Return `format`, or by default a table in a terminal and CSV elsewhere."""
    return format or ("table" if sys.stdout.isatty() else "csv")


def print_table(table: pd.DataFrame, format: TableFormat | None) -> None:
    """Write `table` to stdout in `format`."""
    sys.stdout.writelines(render_table(table, resolve_format(format)))
    sys.stdout.flush()


def render_table(table: pd.DataFrame, format: TableFormat) -> Iterator[str]:
    """Yield `table` as text without its index, in chunks, since the total can be gigabytes."""
    chunks = (table.iloc[rows] for rows in split_blocks(*table.shape))
    render = {"csv": _render_csv, "json": _render_json, "table": _render_aligned}[format]
    return render(table.columns.tolist(), chunks)


def _render_aligned(names: list[str], chunks: Iterable[pd.DataFrame]) -> Iterator[str]:
    for chunk in chunks:
        with pd.option_context("display.unicode.east_asian_width", True):
            cells = chunk.astype(object).map(_format_cell)
            text = cells.to_string(index=False, header=list(map(escape_controls, names)))
        yield text + "\n"


def _format_cell(cell: object) -> str:
    if pd.isna(cell):
        return ""
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, float):
        return f"{cell:.0f}" if 1e3 <= abs(cell) < 1e15 else f"{cell:.4g}"
    return escape_controls(cell)


def _render_csv(names: list[str], chunks: Iterable[pd.DataFrame]) -> Iterator[str]:
    """Yield CSV at full precision, with text escaped so that no spreadsheet evaluates it."""
    # A reader might split a name at these, and the csv module would not quote them.
    needs_quotes = any(re.search("[;|\t\r ]", name) for name in names)
    quoting: Any = csv.QUOTE_NONNUMERIC if needs_quotes else csv.QUOTE_MINIMAL

    def format_rows(rows: Iterable[Iterable[object]]) -> str:
        csv.writer(text := io.StringIO(), lineterminator="\n", quoting=quoting).writerows(rows)
        return text.getvalue()

    yield format_rows([map(escape_name, names)])
    has_arrow = importlib.util.find_spec("pyarrow") is not None
    for chunk in chunks:
        if has_arrow and all(dtype.kind == "f" for dtype in chunk.dtypes):
            yield _format_numeric_csv(chunk)
        else:
            yield format_rows(
                [
                    escape_name(escape_controls(cell)) if isinstance(cell, str) else cell
                    for cell in row
                ]
                for row in _to_builtin_rows(chunk)
            )


def _format_numeric_csv(numbers: pd.DataFrame) -> str:
    """Return CSV rows of float columns, several times faster than the csv module does."""
    columns = pa.table({name: column.to_numpy() for name, column in numbers.items()})
    pa.csv.write_csv(columns, body := io.BytesIO(), pa.csv.WriteOptions(include_header=False))
    return body.getvalue().decode()


def _render_json(names: list[str], chunks: Iterable[pd.DataFrame]) -> Iterator[str]:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    yield "["
    for index, chunk in enumerate(chunks):
        records = (encode(dict(zip(names, row, strict=True))) for row in _to_builtin_rows(chunk))
        yield ("," if index else "") + "\n " + ",\n ".join(records)
    yield "\n]\n"


def _to_builtin_rows(table: pd.DataFrame) -> list[list[object]]:
    """Return the rows as built-in types, with None for NaN and infinity."""
    is_null = table.isna() | table.isin([float("inf"), float("-inf")])
    return table.astype(object).mask(is_null, None).to_numpy().tolist()
