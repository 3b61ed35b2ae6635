"""Grouping the rows of a table by their missingness pattern."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gbnx.inference.numerics import BATCH_CELLS
from gbnx.support.numerics import split_blocks
from gbnx.support.types import BoolArray, IntArray


def iter_pattern_batches(is_missing: BoolArray) -> Iterator[tuple[BoolArray, IntArray]]:
    """Yield batches of the distinct rows of `is_missing`, and the indices of the rows with each.

    The patterns in a batch have equal numbers of missing values and of rows, so their arrays stack.
    """
    codes, column_count = np.zeros(len(is_missing), np.int64), is_missing.shape[1]
    for byte in np.packbits(np.ascontiguousarray(is_missing), axis=1).T:
        codes = pd.factorize(codes << 8 | byte)[0]
    row_order, row_counts = np.argsort(codes, kind="stable"), np.bincount(codes)
    starts = np.cumsum(row_counts) - row_counts
    patterns = is_missing[row_order[starts]]
    keys = row_counts * (column_count + 1) + patterns.sum(axis=1)
    for key in np.unique(keys).tolist():
        members = np.flatnonzero(keys == key)
        row_count, missing_count = divmod(key, column_count + 1)
        pattern_size = column_count * (row_count + missing_count)
        for part in split_blocks(len(members), pattern_size, cells=BATCH_CELLS):
            batch = members[part]
            yield patterns[batch], row_order[starts[batch, None] + np.arange(row_count)]


def iter_patterns(is_missing: BoolArray) -> Iterator[tuple[BoolArray, IntArray]]:
    """Yield each distinct row of `is_missing`, and the indices of the rows that have it."""
    if not (is_missing == is_missing[:1]).all():
        for patterns, rows in iter_pattern_batches(is_missing):
            yield from zip(patterns, rows, strict=True)
    elif len(is_missing):
        yield is_missing[0], np.arange(len(is_missing))
