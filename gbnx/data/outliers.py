"""Gross outliers of a table. `gbnx.data.tails` has the test for one column."""

import numpy as np

from gbnx.data.columns import DISCRETE
from gbnx.data.dataset import Dataset
from gbnx.data.tails import MIN_DISTANCE_RATIO, flag_outliers, get_max_outlier_count
from gbnx.support.numerics import split_blocks
from gbnx.support.types import FloatArray, IntArray


def find_gross_outliers(dataset: Dataset) -> dict[int, IntArray]:
    """Return the row indices of the outliers, by the index of each column that has some.

    The result depends on neither the order of the rows nor the units. It is empty under
    ``kinds="gaussian"``.

    Examples
    --------
    >>> values = np.random.default_rng(0).normal(5, 1, size=(200, 3))
    >>> values[17, 2] *= 10
    >>> find_gross_outliers(Dataset(values))
    {2: array([17])}
    """
    outliers = {}
    for j in () if dataset.mode == "gaussian" else _find_candidate_columns(dataset.values):
        if dataset.kind_of(dataset.nodes[j]) not in DISCRETE:
            rows = np.flatnonzero(flag_outliers(dataset.values[:, j]))
            if len(rows) and not share_rare_level(dataset, rows):
                outliers[j] = rows
    return outliers


def mask_outliers(dataset: Dataset, outliers: dict[int, IntArray]) -> Dataset:
    """Return `dataset` with missing values in place of `outliers`."""
    if not outliers:
        return dataset
    values = dataset.values.copy(order="K")
    for j, rows in outliers.items():
        values[rows, j] = np.nan
    return dataset.replace(values=values, has_missing=True)


def share_rare_level(dataset: Dataset, rows: IntArray) -> bool:
    """Return whether `rows` are most of one level of a discrete column, which explains them."""
    if len(rows) < 2:
        return False
    first = dataset.values[rows[0]]
    return any(
        dataset.kind_of(dataset.nodes[j]) in DISCRETE
        and np.count_nonzero(dataset.values[:, j] == first[j]) < 2 * len(rows)
        for j in np.flatnonzero((dataset.values[rows] == first).all(axis=0))
    )


def _find_candidate_columns(values: FloatArray) -> list[int]:
    """Return the columns that pass a vectorized necessary condition for having outliers."""
    row_count, candidates = len(values), list[int]()
    if not (max_count := get_max_outlier_count(row_count)):
        return candidates
    for block in split_blocks(values.shape[1], row_count):
        cells = np.array(values[:, block].T, order="C")
        cells.sort()
        median = cells[:, [(row_count - 1) // 2, row_count // 2]].mean(axis=1, keepdims=True)
        tails = np.stack(
            [median - cells[:, : max_count + 1], cells[:, : -max_count - 2 : -1] - median]
        )
        has_wide_spacing = (tails[..., :-1] > MIN_DISTANCE_RATIO * tails[..., 1:]).any(axis=(0, 2))
        has_few_negatives = (cells[:, max_count] >= 0) & (-cells[:, 0] > cells[:, row_count // 12])
        is_candidate = has_wide_spacing | has_few_negatives | np.isnan(cells[:, -1])
        candidates += (block.start + np.flatnonzero(is_candidate)).tolist()
    return candidates
