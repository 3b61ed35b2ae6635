"""Detection of numbers that may be codes for missing values, such as -999 or a pressure of 0.

Only the user can tell whether such a value is real, so the table is never changed. A customary code
that is frequent enough to bias the results raises an error, and other suspects are described.
"""

import math
from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from gbnx.data.correlations import select_flagged
from gbnx.data.frames import select_numeric_columns
from gbnx.data.levels import MAX_CODES, Level, as_level
from gbnx.data.tails import MAX_OUTLIER_SHARE, flag_outliers
from gbnx.support.errors import join_names
from gbnx.support.types import BoolArray, FloatArray, Nodes

ALPHA = 0.01
"""A value is suspect if an exponential tail would reach it with a lower probability."""

MIN_REPEATS = 3
"""Fewer equal cells are outliers, not a point mass."""

MIN_TAIL_SIZE = 5
"""The minimum number of excesses from which the scale of a tail is estimated."""

SAMPLE_ROWS = round(20 / MAX_OUTLIER_SHARE)
"""The random rows that are searched for a frequent code. They hold about 20 cells of any."""

_CUSTOMARY_CODES = np.array(
    [-1, -7, -8, -9, 99.9, 999.9, -99.9]
    + [sign * (10**power - k) for power in range(2, 8) for k in (1, 2, 3) for sign in (1, -1)]
)


def check_frame_codes(frame: pd.DataFrame, columns: Collection[Hashable] | None = None) -> None:
    """Raise if a numeric column holds a code in too many cells to mask as outliers.

    Only `columns` are checked, or all by default.
    """
    names = frame.columns.to_numpy(object).tolist()
    excluded = set() if columns is None else set(names).difference(columns)
    sample = frame
    if len(frame) > SAMPLE_ROWS:
        sample = frame.take(np.random.default_rng(0).integers(len(frame), size=SAMPLE_ROWS))
    nodes, values = select_numeric_columns(sample, excluded)
    codes_by_node = {}
    for node in select_flagged(nodes, _has_customary_extreme(values)):
        cells = frame.iloc[:, names.index(node)].to_numpy(np.float64, na_value=np.nan)
        cells = cells[np.isfinite(cells)]
        if codes := _find_isolated_codes(cells):
            count = np.count_nonzero(np.isin(cells, codes) & ~flag_outliers(cells))
            if count >= MIN_REPEATS and count > MAX_OUTLIER_SHARE * len(cells):
                codes_by_node[node] = codes, count / len(cells)
    if codes_by_node:
        node, (codes, share) = next(iter(codes_by_node.items()))
        marks = {v: codes if codes[1:] else codes[0] for v, (codes, _) in codes_by_node.items()}
        raise ValueError(
            f"Column {node!r} holds {' or '.join(f'{code:.12g}' for code in codes)} in {share:.0%} "
            "of its cells, far from all its other values, as a code for missing values would be. "
            f"If it is one, read the file with na_values={marks}, or replace it with NaN. If it "
            "is a real value, state the column's kind, as "
            f"kinds={dict.fromkeys(marks, 'gaussian')} in Dataset or screen_dataset."
        )


def describe_missing_codes(
    nodes: Nodes, values: FloatArray, exempt: Collection[Hashable]
) -> list[str]:
    """Return a sentence for each suspect value, with the `na_values` that would mask it."""
    nodes_by_code: dict[Level, list[Hashable]] = {}
    for node, column in zip(nodes, values.T, strict=True):
        if node not in exempt and len(cells := column[~np.isnan(column)]):
            for code in dict.fromkeys([*_find_isolated_codes(cells), *_find_low_spike(cells)]):
                nodes_by_code.setdefault(code, []).append(node)
    sentences = []
    for code, suspects in nodes_by_code.items():
        marks = code_text = f"{code:z.12g}"
        if (values == code).any(axis=0).sum() > len(suspects):  # It is real in other columns.
            marks = "{" + ", ".join(f"{node!r}: {code_text}" for node in suspects) + "}"
        sentences.append(
            f"{code_text} lies far from all other values of {join_names(suspects)}, and was taken "
            f"as a measurement. If it marks a missing cell, read the file with na_values={marks}."
        )
    return sentences


def _has_customary_extreme(values: FloatArray) -> BoolArray:
    """Flag the columns whose minimum or maximum is a customary code."""
    extremes = np.array([bound.reduce(values, initial=np.nan) for bound in (np.fmin, np.fmax)])
    return np.asarray((extremes[..., None] == _CUSTOMARY_CODES).any(axis=(0, -1)))


def _find_isolated_codes(cells: FloatArray) -> list[Level]:
    """Return the customary codes that lie beyond the reach of the tails of the other `cells`.

    Each tail is an exponential distribution, fitted to the excesses over the outer decile. Ties
    there say nothing about the distance to a further value, so a decile of few distinct values is
    replaced by the outermost distinct values. The exception is the lower tail of nonnegative
    integers, such as ratings or counts, where a negative sign is itself evidence of a code.
    """
    if not _has_customary_extreme(cells):
        return []
    is_code = np.isin(cells, _CUSTOMARY_CODES)
    others, codes = np.sort(cells[~is_code]), np.unique(cells[is_code])
    if len(others) <= MIN_TAIL_SIZE or others[0] == others[-1]:
        return []
    distinct, tail_size = np.unique(others), max(len(others) // 10, MIN_TAIL_SIZE)
    resolution, is_count = np.diff(distinct).min(), distinct[0] >= 0 and not (distinct % 1).any()
    is_isolated = np.zeros(len(codes), np.bool_)
    for sign in (-1, 1):
        tail = others[::-sign][: tail_size + 1]
        if len(np.unique(tail)) <= MIN_TAIL_SIZE and not (is_count and sign < 0):
            tail = distinct[::-sign][: MIN_TAIL_SIZE + 1]
        scale = sign * np.mean(tail[:-1] - tail[-1]) + resolution
        is_outside = sign * (codes - tail[0]) > scale
        is_isolated |= is_outside & (sign * (codes - tail[-1]) / scale > -math.log(ALPHA))
    return list(map(as_level, codes[is_isolated]))


def _find_low_spike(cells: FloatArray) -> list[float]:
    """Return the minimum of a measurement, if it is a point mass below a significant spacing."""
    if np.count_nonzero(cells == cells.min()) < MIN_REPEATS:
        return []
    distinct, counts = np.unique(cells, return_counts=True)
    if len(distinct) <= MAX_CODES or counts[0] <= np.median(counts[1:MAX_CODES]):
        return []
    spacings = np.diff(distinct[:MAX_CODES])
    return [float(distinct[0])] if spacings[0] / spacings[1:].mean() > -math.log(ALPHA) else []
