"""Cluster and block bootstraps, which preserve the dependence among rows."""

import math
from dataclasses import dataclass

import numpy as np

from gbnx.data.correlations import Correlations
from gbnx.data.dataset import Dataset
from gbnx.data.degeneracy import SINGULARITY_TOLERANCE
from gbnx.data.design.design import MIN_GROUPS_FOR_VARIANCE
from gbnx.data.design.effective_moments import remove_fixed_effects, replace_covariance
from gbnx.support.types import FloatArray, IntArray

MIN_BLOCKS = 8
"""A series is cut into blocks of twice the cube root of its length, but into at least this many."""


@dataclass(frozen=True)
class ResamplingBlocks:
    """The blocks of rows that are drawn together.

    Attributes
    ----------
    rows
        The row indices, block after block.
    boundaries
        The start of each block in `rows`, and the end of the last.
    strata
        For each block, the first block of its stratum and the stratum's number of blocks.
    """

    rows: IntArray
    boundaries: IntArray
    strata: IntArray

    @classmethod
    def from_table(cls, table: Dataset) -> ResamplingBlocks | None:
        """Return whole groups or blocks of time, or None if the rows are independent.

        A few groups would give few distinct resamples. They are then strata, within which rows or
        blocks are drawn, unless some column varies only between them.
        """
        design = table.design
        if not design.is_dependent:
            return None
        groups = np.zeros(len(table), np.int64) if design.groups is None else design.groups
        rows, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
        starts = np.r_[0, sizes.cumsum()]
        if len(sizes) >= MIN_GROUPS_FOR_VARIANCE or not design.group_level.isdisjoint(table.nodes):
            return cls(rows, starts, np.tile([[0], [len(sizes)]], len(sizes)))
        counts = sizes
        if design.time is not None:
            counts = np.ceil(sizes ** (2 / 3) / 2).astype(np.int64).clip(MIN_BLOCKS, sizes)
        block_starts = (
            start + np.arange(count) * size // count
            for start, size, count in zip(starts, sizes, counts, strict=False)
        )
        strata = np.repeat([counts.cumsum() - counts, counts], counts, axis=1)
        return cls(rows, np.concatenate([*block_starts, [len(table)]]), strata)

    def __len__(self) -> int:
        return len(self.boundaries) - 1

    def draw_rows(self, uniform: FloatArray, half: bool) -> IntArray:
        """Return the rows of one resample, given a `uniform` number for each block.

        With `half`, half of each stratum is drawn without replacement.
        """
        first, count = self.strata
        if half:
            blocks = np.lexsort((uniform, first))[np.arange(len(self)) - first < (count + 1) // 2]
        else:
            blocks = first + (uniform * count).astype(np.int64)
        blocks.sort()
        sizes = np.diff(self.boundaries)[blocks]
        offsets = self.boundaries[blocks] - (sizes.cumsum() - sizes)
        return np.asarray(self.rows[np.arange(sizes.sum()) + offsets.repeat(sizes)], np.int64)


@dataclass(frozen=True)
class ResidualRows:
    """A complete table's rows net of fixed effects, which are fast to resample.

    Attributes
    ----------
    table_moments
        The moments of the whole table.
    values
        Each standardized row, followed by a 1, times the square root of its weight.
    correction
        The correlations in `table_moments` less those of `values`, as from Nickell's bias.
    """

    table_moments: Correlations
    values: FloatArray
    correction: FloatArray

    @classmethod
    def from_table(cls, table: Dataset, moments: Correlations) -> ResidualRows | None:
        """Return None for a table whose resamples must each be reduced from their raw rows."""
        design = table.design
        if not design or table.has_missing or design.intervened or design.group_level:
            return None
        # Of an indicator that is constant in a resample, only the trend would remain.
        if design.time is not None and (table.levels or table.two_valued or not design.lagged):
            return None
        weights = np.ones(len(table)) if design.weights is None else design.weights
        columns = remove_fixed_effects(table, weights)[0]
        columns /= np.where(moments.std, moments.std, 1.0)[:, None]
        columns *= math.sqrt(len(table) / max(len(table) - design.group_count, 1))
        values = np.column_stack([columns.T, np.ones(len(table))]) * np.sqrt(weights)[:, None]
        values = np.ascontiguousarray(values)
        return cls(moments, values, moments.matrix - _compute_covariance(values))

    def compute_moments(self, rows: IntArray) -> Correlations:
        """Return the moments of `rows`, each with the effective size that it has in the table."""
        covariance = _compute_covariance(self.values[rows])
        varies = covariance.diagonal() > 0
        covariance += self.correction * np.outer(varies, varies)
        moments = replace_covariance(self.table_moments, covariance)
        distinct_rows = np.count_nonzero(np.bincount(rows)) * moments.rows / len(self.values)
        return moments.scale_rows(len(rows) / len(self.values), math.ceil(distinct_rows))


def _compute_covariance(values: FloatArray) -> FloatArray:
    """Return the covariance of weighted rows whose last column is the root of the weight."""
    products = values.T @ values / len(values)
    sums = products[-1, :-1]
    covariance = products[:-1, :-1] - np.outer(sums, sums) / products[-1, -1]
    varies = covariance.diagonal() > SINGULARITY_TOLERANCE
    return np.asarray(covariance * np.outer(varies, varies))
