"""A table reduced to its correlation matrix, after which nothing depends on the number of rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from gbnx.support.errors import join_names
from gbnx.support.numerics import split_blocks
from gbnx.support.types import BoolArray, FloatArray, IntArray, Nodes

MAX_COLUMNS = 20_000
"""One matrix over this many columns takes 3.2 GB."""

MIN_RELATIVE_STD = 8 * float(np.finfo(float).eps)
"""A column whose standard deviation is below this share of its mean varies by rounding alone."""

MAX_MAGNITUDE = 1e140
"""Beyond this, and below its inverse, sums of squares overflow or underflow."""


@dataclass(frozen=True)
class Correlations:
    """The sufficient statistics that learners work on.

    Attributes
    ----------
    mean, std
        Per column; `std` divides by ``rows - 1``. In a resample a column can be constant. It then
        has a `std` of 0 and no correlation with any other.
    matrix
        The correlations, writable and C-ordered, as kernels need them.
    distinct_rows
        Exact where it is at most twice the number of columns, and otherwise `rows`.
    pair_rows
        The effective sample size of each pair of columns, or None if it is `rows` for all.
    """

    nodes: Nodes
    rows: int
    mean: FloatArray
    std: FloatArray
    matrix: FloatArray
    distinct_rows: int
    pair_rows: FloatArray | None = None

    @property
    def pair_sample_sizes(self) -> FloatArray:
        """`pair_rows`, even where all pairs have the same."""
        if self.pair_rows is None:
            return np.full(self.matrix.shape, float(self.rows))
        return self.pair_rows

    def take(self, columns: Sequence[int] | IntArray) -> Correlations:
        """Return the moments of the columns at the indices `columns`."""
        columns = np.asarray(columns, dtype=np.int64)
        block = np.ix_(columns, columns)
        return replace(
            self,
            nodes=tuple(self.nodes[j] for j in columns.tolist()),
            mean=self.mean[columns],
            std=self.std[columns],
            matrix=self.matrix[block],
            pair_rows=None if self.pair_rows is None else self.pair_rows[block],
        )

    def scale_rows(self, factor: float, max_distinct_rows: int) -> Correlations:
        """Return the same moments with their sample sizes multiplied by `factor`."""
        return replace(
            self,
            rows=max(round(self.rows * factor), 2),
            distinct_rows=min(self.distinct_rows, max_distinct_rows),
            pair_rows=None if self.pair_rows is None else self.pair_rows * factor,
        )


class Scatter(NamedTuple):
    """The number of rows, their mean, and their cross-products about that mean."""

    rows: int
    mean: FloatArray
    products: FloatArray

    @classmethod
    def from_rows(cls, values: FloatArray) -> Scatter:
        """Summarize complete rows, a block at a time, so that the table is never copied whole."""
        row_count, column_count = values.shape
        check_width(column_count)
        if not row_count:
            raise ValueError("The table has no rows.")
        blocks = split_blocks(row_count, column_count, min_size=4 * column_count)
        return reduce(cls.merge_with, (cls._from_block(values[block]) for block in blocks))

    @classmethod
    @np.errstate(all="ignore")  # `to_correlations` reports an overflow.
    def _from_block(cls, block: FloatArray) -> Scatter:
        columns = np.array(block.T, order="C")
        mean = columns.sum(axis=1) / len(block)
        columns -= mean[:, None]
        return cls(len(block), mean, columns @ columns.T)

    @np.errstate(all="ignore")
    def merge_with(self, other: Scatter) -> Scatter:
        """Return the summary of both sets of rows, by the stable update of Chan et al."""
        rows, shift = self.rows + other.rows, other.mean - self.mean
        products = np.outer(shift, shift)
        products *= self.rows * other.rows / rows
        products += self.products
        products += other.products
        return Scatter(rows, self.mean + shift * (other.rows / rows), products)

    def to_correlations(self, nodes: Nodes, distinct_rows: int | None = None) -> Correlations:
        """Return the correlations, overwriting `products`."""
        if not nodes:
            raise ValueError("The table has no columns.")
        if self.rows < 2:
            raise ValueError("The table has one row. At least two are needed to see any variation.")
        magnitudes = np.hypot(self.mean, np.sqrt(self.products.diagonal()))
        is_valid = (magnitudes == 0) | (
            (magnitudes > 1 / MAX_MAGNITUDE) & (magnitudes < MAX_MAGNITUDE)
        )
        if not is_valid.all():
            raise ValueError(
                f"The values of {join_names(select_flagged(nodes, ~is_valid))} are beyond 1e±140, "
                "too extreme to square. Change their units."
            )
        std = convert_to_correlations(*self)
        distinct_rows = self.rows if distinct_rows is None else distinct_rows
        return Correlations(nodes, self.rows, self.mean, std, self.products, distinct_rows)


def convert_to_correlations(row_count: int, mean: FloatArray, products: FloatArray) -> FloatArray:
    """Overwrite `products`, or a stack of them, with correlations. Return the columns' stds."""
    diagonal = np.einsum("...ii->...i", products)  # A writable view.
    norm = np.sqrt(np.abs(diagonal))
    norm *= norm > MIN_RELATIVE_STD * math.sqrt(row_count - 1) * np.abs(mean)
    inverse = 1 / np.where(norm, norm, np.inf)
    for block in split_blocks(mean.shape[-1], mean.size):  # One product per cell keeps symmetry.
        products[..., block, :] *= inverse[..., block, None] * inverse[..., None, :]
    diagonal[...] = 1.0
    return norm / math.sqrt(row_count - 1)


def select_flagged(nodes: Nodes, flags: BoolArray) -> Nodes:
    """Return the `nodes` whose flag is set."""
    return tuple(nodes[j] for j in np.flatnonzero(flags))


def check_width(column_count: int) -> None:
    """Raise if a table is too wide for a matrix over its columns."""
    if column_count > MAX_COLUMNS:
        raise ValueError(
            f"The table has {column_count:,} columns, and the limit is {MAX_COLUMNS:,}. Variables "
            "go in columns: transpose the table, or select the variables that matter."
        )


def count_distinct_rows(values: FloatArray) -> int:
    """Return the number of distinct rows, or of all rows if it is over twice that of columns."""
    limit = 2 * values.shape[1]
    if len(set(values[: 2 * limit, :1].ravel().tolist())) > limit:
        return len(values)  # The first column nearly always suffices.
    distinct_rows: set[bytes] = set()
    for row in values:
        distinct_rows.add(row.tobytes())
        if len(distinct_rows) > limit:
            return len(values)
    return len(distinct_rows)
