"""Classification of a column as measurements, categories, dates or identifiers."""

from collections.abc import Hashable
from typing import Literal

import numpy as np
import pandas as pd

from gbnx.data.column_names import (
    DATE_NAME,
    IDENTIFIER_NAME,
    MEASUREMENT_NAME,
    SERIAL_NUMBER_NAME,
    split_words,
)
from gbnx.data.levels import (
    MAX_CODES,
    MIN_ROWS_PER_LEVEL,
    as_level,
    merge_spellings,
    sort_intervals,
)
from gbnx.data.tails import get_max_outlier_count
from gbnx.io.tables.missing_markers import DEFAULT_MARKERS
from gbnx.io.tables.numerals import NUMERALS
from gbnx.support.types import FloatArray

type ColumnRole = Literal[
    "number",
    "two levels",
    "category",
    "text",
    "other",
    "infinite",
    "date",
    "identifier",
    "repeating identifier",
    "constant",
    "empty",
]

MAX_CATEGORY_LEVELS = 30
"""Text with more levels is not a category, unless the user keeps it."""

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{4}[-/]\d\d|\d{1,2}/\d{4}|\d{1,2}:\d\d(:\d\d(\.\d+)?)?"
    rf"|(\d{{1,2}}\W+)?{_MONTH}\W+(\d{{1,2}}\W+)?\d{{2,4}})([ t].*)?"
)
_ANNOTATED_NUMBER = r"[^\w#]*\d([\d.,]| \d{3})*(e[-+]?\d+)? ?[^\d\s]{0,8}"  # "<5", "(3)", "12 kg".
_CODE = r"[A-Za-z]?[0-9]{1,9}[A-Za-z]?"  # "136", "136A", "c168".


def classify_column(name: Hashable, column: pd.Series) -> ColumnRole:
    """Return the role of the column `name`. Raise if it is numeric but for some cells."""
    if column.dtype.kind in "biuf":
        values = column.to_numpy(np.float64, na_value=np.nan)
        return _classify_numbers(split_words(name), values[~np.isnan(values)])
    cells = column.dropna()
    if cells.empty:
        return "empty"
    if column.dtype.kind in "mM":
        return "date"
    if isinstance(cells.iloc[0], bytes | list | dict | np.ndarray):  # Parquet can hold these.
        return "other"
    text = strip_text(cells)
    spellings = dict.fromkeys((str(as_level(cell)) for cell in text.unique() if cell), 1)
    levels = merge_spellings(spellings)
    if len(levels) < 2:
        return "constant"
    is_unique = len(levels) == len(text) > 2
    identifier: ColumnRole = "identifier" if is_unique else "repeating identifier"
    if _has_identifier_name(split_words(name), len(levels), is_unique):
        return identifier
    if text.str.casefold().str.fullmatch(_DATE).mean() > 0.5:
        return "date"
    is_sparse = len(levels) > 10 and len(text) < MIN_ROWS_PER_LEVEL * len(levels)
    is_category = not (is_unique or is_sparse or len(levels) > MAX_CATEGORY_LEVELS)
    category: ColumnRole = "two levels" if len(levels) == 2 else "category"
    is_numeral = max((text.str.match(pattern) for pattern in NUMERALS.values()), key=np.sum)
    is_declared = isinstance(column.dtype, pd.CategoricalDtype)
    is_valid = is_numeral | text.str.casefold().isin(DEFAULT_MARKERS)
    if is_valid.all():  # A decimal comma needs `read_table`.
        is_valid &= ~is_numeral | pd.to_numeric(text, errors="coerce").notna()
    if is_valid.all():
        is_coded = is_declared and column.dtype.categories.dtype.kind in "iuf"
        return "category" if is_coded and len(levels) <= MAX_CATEGORY_LEVELS else "number"
    if _holds_codes(text, is_numeral):
        return category if is_category else identifier
    is_labeled = is_category and (is_declared or sort_intervals(levels))
    if not is_labeled and _is_mistyped_number(text, is_numeral & is_valid, len(levels)):
        raise ValueError(_describe_invalid_cells(name, column, ~is_valid.to_numpy(bool)))
    return category if is_category else "identifier" if is_unique else "text"


def strip_text(column: pd.Series) -> pd.Series:
    """Return the cells as text without surrounding whitespace. Missing values stay missing."""
    return column.astype("string").str.strip()


def _classify_numbers(name: str, values: FloatArray) -> ColumnRole:
    if not len(values):
        return "empty"
    low, high = values.min(), values.max()
    if low == high or np.isinf([low, high]).any():
        return "constant" if low == high else "infinite"
    if not values[0].is_integer() or (values != np.rint(values)).any() or high >= 2**53:
        return "number"
    level_count = len(np.unique(values))
    is_unique = level_count == len(values) > 2
    if _has_identifier_name(name, level_count, is_unique) or (
        _is_row_counter(values) and not MEASUREMENT_NAME.fullmatch(name)
    ):
        return "identifier" if is_unique else "repeating identifier"
    is_serial_date = low >= 3_653 and high <= 73_051  # 1910 to 2100, in a spreadsheet's days.
    is_packed_date = low >= 1900_01_01 and high <= 2100_01_01
    return "date" if DATE_NAME.fullmatch(name) and (is_serial_date or is_packed_date) else "number"


def _has_identifier_name(name: str, level_count: int, is_unique: bool) -> bool:
    return bool(
        (level_count > 2 and IDENTIFIER_NAME.fullmatch(name))
        or (is_unique and SERIAL_NUMBER_NAME.fullmatch(name))
    )


def _is_row_counter(values: FloatArray) -> bool:
    """Return whether integers increase in every row, mostly by 1, since some rows may be lost."""
    steps, start = np.diff(values), values[0]
    # A sequence that starts elsewhere could be ages or calendar years.
    is_valid_start = start in (0, 1) or (start >= 100 and not 1500 <= start <= 2100)
    return bool(len(values) >= 10 and is_valid_start and steps.min() > 0 and np.median(steps) == 1)


def _holds_codes(text: pd.Series, is_numeral: pd.Series) -> bool:
    """Return whether `text` is integer codes, some with a letter, such as "136A".

    A single value with a letter is a typing error, unless the integers are a running number.
    """
    if not (is_numeral.any() and text.str.fullmatch(_CODE).all()):
        return False
    numbers = text[is_numeral].astype(int).to_numpy()
    count = len(np.unique(numbers))
    is_running = count >= 20 and (np.diff(numbers) >= 0).all() and count > 0.8 * np.ptp(numbers)
    return bool(is_running or text[~is_numeral].nunique() > 1)


def _is_mistyped_number(text: pd.Series, is_numeral: pd.Series, level_count: int) -> bool:
    """Return whether `text` is mostly numbers, rather than labels of which some are numerals.

    A few levels, such as "1st" and "2nd", or "4", "6" and "rotary", are labels unless the cells
    that are not numerals are as rare as outliers.
    """
    if level_count <= MAX_CODES and 2 * level_count <= len(text):
        return bool((~is_numeral).sum() <= max(get_max_outlier_count(len(text)), 1))
    is_number = is_numeral | text.str.casefold().str.fullmatch(_ANNOTATED_NUMBER)
    is_mostly_numbers = is_number.mean() >= 0.5 or text[is_numeral].nunique() > level_count / 2
    return bool(is_mostly_numbers and text[~is_number].nunique() <= MAX_CODES)


def _describe_invalid_cells(name: Hashable, column: pd.Series, is_invalid: np.ndarray) -> str:
    rows = np.flatnonzero(column.notna())[is_invalid]
    cells = ", ".join(f"{str(column.iloc[row])[:40]!r} in data row {row + 1}" for row in rows[:5])
    others = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
    return (
        f"Column {name!r} is numeric, but for {cells}{others}. Correct these cells, name a mark of "
        f"missing cells with na_values=, or leave the column out with drop={name!r}."
    )
