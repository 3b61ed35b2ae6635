"""What is done to a table's values before a selection: subsampling and standardization."""

import math

import numpy as np

from gbnx.data.dataset import Dataset
from gbnx.data.levels import MAX_CODES
from gbnx.support.types import FloatArray


def has_few_values(values: FloatArray) -> bool:
    """Return whether a column has at most `MAX_CODES` distinct values, besides NaN."""
    head = values[: 3 * MAX_CODES]  # The first rows rule out most measurements.
    return all(len(np.unique(part)) <= MAX_CODES + 1 for part in (head, values))


def standardize_rows(values: FloatArray) -> FloatArray:
    """Center and scale along the last axis. Missing values, and constants, become exactly 0."""
    origins = np.fmin.reduce(values, axis=-1, keepdims=True, initial=np.inf)
    centered = np.subtract(values, origins, order="C")
    counts = max(values.shape[-1], 1)
    if np.isnan(means := centered.sum(axis=-1, keepdims=True) / counts).any():
        is_missing = np.isnan(centered)
        counts = np.count_nonzero(~is_missing, axis=-1, keepdims=True).clip(1)
        means = np.nansum(centered, axis=-1, keepdims=True) / counts
        np.copyto(centered, means, where=is_missing)
    centered -= means
    squares = np.vecdot(centered, centered)[..., None]
    centered *= np.sqrt(counts / (squares + (squares == 0)))
    return centered


def subsample_rows(table: Dataset, row_count: int) -> Dataset:
    """Return about `row_count` rows, chosen by a hash that ignores the row order and the units."""
    if len(table) < 1.5 * row_count:
        return table
    hashes, names = np.zeros(len(table)), list(map(repr, table.nodes))
    for i, j in enumerate(sorted(range(len(names)), key=names.__getitem__)):
        hashes += np.abs(standardize_rows(table.values[:, j])) * (math.sqrt(i + 2) * 1000)
        if i >= 2 and len(np.unique(hashes[:row_count])) > 0.9 * row_count:
            return table.take(np.flatnonzero(hashes % 1 < row_count / len(table)))
    return table  # Most rows are duplicates, which a hash would keep or drop together.
