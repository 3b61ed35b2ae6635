"""Detection of summary rows (totals or means), by recomputing them from the other rows.

A label is not sufficient evidence, since "total" can be a level, such as a type of surgery.
"""

from collections.abc import Collection
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

_SUMMARY_LABEL = (
    r"(?i)(?:.* |grand|sub-?)?(?:totals?|totale|summ?[ae]?|somme|gesamt|means?|average|avg"
    r"|mittelwert|moyenne|median)\b.*|sd|std.*|n|count|variance|minimum|maximum"
)
MAX_SUMMARY_ROWS = 4
"""This many final rows are checked. An unlabeled summary needs as many rows above it."""


def find_summary_rows(
    columns: Collection[pd.Series], lines: pd.Index
) -> tuple[list[int], list[int]]:
    """Return the `lines` that are verified sums or means, and those that only have such a label."""
    numbers = [np.asarray(column.values) for column in columns if column.dtype.kind in "iuf"]
    is_suspect, is_uniquely_labeled = np.zeros((2, len(lines)), bool)
    if (text := next((column for column in columns if column.dtype.kind == "O"), None)) is not None:
        rows = np.flatnonzero(text.str.fullmatch(_SUMMARY_LABEL, na=False))
        labels = pd.Index(text.iloc[rows])
        # A label that two adjacent rows share is a level of its column.
        levels = labels[1:][(np.diff(rows) == 1) & (labels[1:] == labels[:-1])]
        is_suspect[rows] = ~labels.isin(levels)
        is_uniquely_labeled[rows] = ~labels.duplicated(keep=False)
    verified: list[int] = []
    for start, row in combinations_with_replacement(range(len(lines))[2:][-MAX_SUMMARY_ROWS:], 2):
        matches = row not in verified and _equals_sums_or_means(numbers, row, ~is_suspect[:start])
        if matches and (is_uniquely_labeled[row] or _is_atypical(numbers, row)):
            verified.append(row)
            is_suspect[start:] = True  # A row next to a summary is usually another statistic.
    is_suspect[verified] = False
    return lines[sorted(verified)].tolist(), lines[is_suspect].tolist()


def _equals_sums_or_means(numbers: list[np.ndarray], row: int, is_data: np.ndarray) -> bool:
    """Return whether `row` has numbers, each the sum or the mean of the rows marked `is_data`."""
    filled = (column for column in numbers if not np.isnan(column[row]))
    matches = (_is_sum_or_mean(float(x[row]), x[: len(is_data)][is_data]) for x in filled)
    return next(matches, False) and all(matches)  # A row without numbers has no first match.


def _is_atypical(numbers: list[np.ndarray], row: int) -> bool:
    """Return whether `row` has two values that no earlier row has, one fractional or a maximum.

    This excludes a data row that equals the means by chance.
    """
    novel = [x for x in numbers if np.isfinite(x[row]) and x[row] not in x[:row]]
    return (
        row >= MAX_SUMMARY_ROWS
        and len(novel) > 1
        and any(x[row] % 1 or x[row] > np.nanmax(x[:row]) for x in novel)
    )


@np.errstate(all="ignore")
def _is_sum_or_mean(stated: float, values: np.ndarray) -> bool:
    """Return whether the sum or the mean of `values` equals `stated`, to its number of decimals."""
    digits, _, exponent = repr(stated).removesuffix(".0").partition("e")
    unit = 10.0 ** (int(exponent or 0) - len(digits.partition(".")[2]))
    values = values[np.isfinite(values)]
    errors = np.abs(values.sum(dtype=float) / np.array([1, len(values)]) - stated)
    return len(values) > 1 and bool(errors.min() <= unit / 2 + 1e-9 * abs(stated) < np.inf)
