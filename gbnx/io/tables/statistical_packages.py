"""SPSS, Stata and SAS files, with their value labels, declared missing values and dates.

pyreadstat reads the metadata of all of them. Declared missing values are read as NaN.
"""

import io
import re
from collections import defaultdict
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from gbnx.support.errors import join_names

_READERS: dict[str, Any] = {
    "SPSS": pyreadstat.read_sav,
    "SPSS portable": pyreadstat.read_por,
    "Stata": pyreadstat.read_dta,
    "SAS": pyreadstat.read_sas7bdat,
    "SAS transport": pyreadstat.read_xport,
}

# Display formats of Stata and SAS, with the NumPy unit in which they count from 1960. pyreadstat
# converts only a fixed list of spellings, and returns the other dates as numbers.
_DATE_UNITS = {
    r"%-?t?d.*|(DATE|DDMMYY|MMDDYY|YYMMDD|MONYY|WEEKDATE|WORDDATE|[BE]8601DA)[BCDNPS]?[\d.]*": "D",
    r"(DATETIME|[BE]8601DT)[\d.]*": "s",
    r"%-?t[cC].*": "ms",
    r"%-?tm.*": "M",
    r"%-?tq.*": "3M",
    r"%-?th.*": "6M",
}


def read_codes(content: bytes, file_format: str, encoding: str | None) -> tuple[pd.DataFrame, Any]:
    """Return the stored values of a file, without value labels, and pyreadstat's metadata."""
    options = {"encoding": encoding} if encoding and file_format != "SPSS portable" else {}
    if file_format == "Stata":  # pandas is five times as fast, but reads older text as Latin-1.
        metadata = pyreadstat.read_dta(io.BytesIO(content), metadataonly=True, encoding=encoding)[1]
        is_utf8 = b"<release>118" in content[:40] and not encoding
        if is_utf8 or "string" not in metadata.readstat_variable_types.values():
            codes = pd.read_stata(
                io.BytesIO(content),
                convert_dates=False,
                convert_categoricals=False,
                preserve_dtypes=False,
            )
            return codes.set_axis(metadata.column_names, axis=1), metadata
    return _READERS[file_format](io.BytesIO(content), dates_as_pandas_datetime=True, **options)


def apply_metadata(
    codes: pd.DataFrame, metadata: Any, markers: Mapping[Hashable, list[str]]
) -> tuple[pd.DataFrame, list[str]]:
    """Return the result of `read_codes` with dates converted and labels applied, and any warnings.

    A code is missing if its label is among its column's `markers`. A column becomes categorical, in
    the order of its codes, if each remaining code has a distinct label. Any other column keeps its
    codes, with a warning that lists their labels.
    """
    columns, partly_labeled = {}, defaultdict(list)
    for name, column in codes.infer_objects().items():
        if column.dtype.kind == "O":
            column = column.mask(column.eq("")).infer_objects()  # Missing text is stored as "".
        if labels := metadata.variable_value_labels.get(name):
            folded = {marker.lower() for marker in markers[name]}
            missing = [code for code, label in labels.items() if label.strip().lower() in folded]
            column = column.mask(column.isin(missing))
            observed = sorted(column.dropna().unique().tolist())
            labels = {code: labels[code].strip() for code in observed if labels.get(code)}
            if labels and len(set(labels.values())) == len(observed):
                column = _apply_labels(column, labels, metadata.variable_measure.get(name))
            elif labels:
                partly_labeled[tuple(labels.items())].append(name)
        columns[name] = _convert_dates(column, metadata.original_variable_types.get(name) or "")
    notes = [_describe_labels(names, dict(labels)) for labels, names in partly_labeled.items()]
    return pd.DataFrame(columns, copy=False), notes


def _apply_labels(codes: pd.Series, labels: Mapping[Any, str], measure: str | None) -> pd.Series:
    """Return the labels of `codes`: as numbers if all are numerals, and otherwise as categories."""
    column = codes.map(labels)
    if all(re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?", label) for label in labels.values()):
        return column.astype(float)
    return column.astype(pd.CategoricalDtype(list(labels.values()), ordered=measure == "ordinal"))


def _describe_labels(names: list[Any], labels: Mapping[Any, str]) -> str:
    texts = {repr(code).removesuffix(".0"): label for code, label in labels.items()}
    return (
        f"The codes of {join_names(names)} were kept, as not every code has a distinct label. The "
        f"labels are {join_names(map(' = '.join, texts.items()))}. If one marks a missing value, "
        f"pass its code, as in na_values={{{names[0]!r}: {list(texts)[-1]}}}."
    )


def _convert_dates(column: pd.Series, display_format: str) -> pd.Series:
    """Convert a numeric `column` to dates, if its `display_format` is one of `_DATE_UNITS`."""
    for pattern, unit in _DATE_UNITS.items():
        if column.dtype.kind in "if" and re.fullmatch(pattern, display_format):
            dates = np.datetime64("1960-01") + column.to_numpy(float).astype(f"m8[{unit}]")
            return pd.Series(dates.astype("M8[us]"), column.index)
    return column
