"""Moments: the sufficient statistics of a table for a Gaussian network."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
lazy import dask

from gbnx.data.correlations import Correlations, Scatter, check_width, select_flagged
from gbnx.data.dataset import Dataset, TableLike, as_dataset, convert_frame, get_column_labels
from gbnx.data.frames import as_frame, build_label_index
from gbnx.data.levels import Levels
from gbnx.data.reduction import reduce_table
from gbnx.support.errors import check_count, find_indices, join_names
from gbnx.support.numerics import TOLERANCE
from gbnx.support.types import FloatArray, Missing, Nodes
lazy from gbnx.data.chunk_moments import merge_chunks, summarize_chunk
lazy from gbnx.data.samples import Sample

__all__ = ["Moments"]


class Moments:
    """The number of rows, the means and the covariance of a table.

    Every learner, `score` and `fit` take this in place of the table, which then need not fit in
    memory, or be available at all. The moments of a table with categories serve the learners and
    the scores, but not `fit`.

    Parameters
    ----------
    rows
        The sample size.
    mean
        A value per column; a Series is matched by label. With None, means are taken as zero,
        which affects intercepts only.
    covariance
        The sample covariance, with divisor ``rows - 1``, as a labeled DataFrame or an array.
        One triangle may be left as NaN, as in a published table.

    Attributes
    ----------
    levels
        The levels of each column of text, booleans or categories, if a table was reduced.

    Examples
    --------
    >>> published = pd.DataFrame([[1, None], [0.6, 1]], index=["x", "y"], columns=["x", "y"])
    >>> Moments.from_correlation(published, rows=120, std=[2, 5]).covariance
         x     y
    x  4.0   6.0
    y  6.0  25.0
    """

    levels: Mapping[Hashable, Levels] = {}

    def __init__(self, rows: int, mean: Any, covariance: TableLike) -> None:
        check_count("rows", rows, minimum=2)
        nodes, matrix = _read_symmetric_matrix(covariance)
        means = _read_per_column("mean", 0.0 if mean is None else mean, nodes)
        self._sample = Sample(Scatter(int(rows), means, matrix * (rows - 1)).to_correlations(nodes))
        min_eigenvalue = np.linalg.eigvalsh(self._sample.moments.matrix)[0]
        if min_eigenvalue < -TOLERANCE:
            raise ValueError(
                f"No table has this matrix: on the correlation scale its smallest eigenvalue is "
                f"{min_eigenvalue:.2g}. Look for a mistyped entry. If pairs were computed on "
                "different rows, pass the table itself with missing='em'."
            )

    @classmethod
    def from_covariance(cls, covariance: TableLike, rows: int, *, mean: Any = None) -> Moments:
        """Take a published covariance matrix and its sample size."""
        return cls(rows, mean, covariance)

    @classmethod
    def from_correlation(
        cls, correlation: TableLike, rows: int, *, mean: Any = None, std: Any = 1.0
    ) -> Moments:
        """Take a published correlation matrix and its sample size, with means and sds if known."""
        nodes, matrix = _read_symmetric_matrix(correlation)
        if (is_not_unit := np.abs(matrix.diagonal() - 1) > TOLERANCE).any():
            raise ValueError(
                "A correlation matrix has 1 on its diagonal, but "
                f"{join_names(select_flagged(nodes, is_not_unit))} does not. For a covariance "
                "matrix, use Moments.from_covariance."
            )
        stds = _read_per_column("std", std, nodes)
        if (stds <= 0).any():
            raise ValueError(
                f"The std of {join_names(select_flagged(nodes, stds <= 0))} must be positive."
            )
        return cls(rows, mean, _build_square_frame(matrix * np.outer(stds, stds), nodes))

    @classmethod
    def from_table(cls, data: TableLike, *, missing: Missing = "error") -> Moments:
        """Reduce a table once, for several analyses."""
        if isinstance(data, Dataset) and data.design:
            raise ValueError(
                "Moments are those of independent rows, and cannot hold groups, time, weights or "
                "an experiment. Pass the Dataset itself in their place."
            )
        table = as_dataset(data, missing=missing)
        return cls._from_sample(Sample.from_rows(table), table.levels)

    @classmethod
    def from_chunks(cls, chunks: Iterable[TableLike], *, missing: Missing = "error") -> Moments:
        """Reduce a table that arrives in chunks, as from ``pd.read_csv(path, chunksize=...)``.

        Only one chunk is in memory at a time. `missing` is "error" or "drop": EM needs many passes.
        """
        summaries = (summarize_chunk(i, chunk, missing) for i, chunk in enumerate(chunks))
        return cls._from_sample(*merge_chunks(summaries))

    @classmethod
    def from_dask(cls, frame: Any, *, missing: Missing = "error") -> Moments:
        """Reduce each partition of a Dask DataFrame on its worker, and merge the results."""
        summaries = [
            dask.delayed(summarize_chunk)(i, chunk, missing)
            for i, chunk in enumerate(frame.to_delayed())
        ]
        return cls._from_sample(*merge_chunks(dask.compute(*summaries)))

    @classmethod
    def _from_sample(cls, sample: Sample, levels: Mapping[Hashable, Levels]) -> Moments:
        """Wrap `sample`, without its rows."""
        blocks = sample.blocks and replace(sample.blocks, features=None)
        moments = cls.__new__(cls)
        moments._sample = Sample(sample.moments, encoded_blocks=blocks)
        moments.levels = levels
        return moments

    @property
    def rows(self) -> int:
        """The sample size."""
        return self._sample.moments.rows

    @property
    def columns(self) -> pd.Index:
        """The column labels."""
        return build_label_index(self._sample.nodes)

    @property
    def mean(self) -> pd.Series:
        """The mean of each column."""
        return pd.Series(compute_correlations(self).mean, self.columns, copy=True)

    @property
    def covariance(self) -> pd.DataFrame:
        """The sample covariance, with divisor ``rows - 1``."""
        moments = compute_correlations(self)
        return _build_square_frame(
            moments.matrix * np.outer(moments.std, moments.std), moments.nodes
        )

    @property
    def correlation(self) -> pd.DataFrame:
        """The correlation matrix."""
        return _build_square_frame(compute_correlations(self).matrix.copy(), self._sample.nodes)

    def __repr__(self) -> str:
        return f"<Moments of {self.rows:,} rows: {join_names(self._sample.nodes)}>"


type Data = TableLike | Moments


def compute_correlations(
    data: Data, *, columns: Iterable[Hashable] | None = None, missing: Missing = "error"
) -> Correlations:
    """Validate the `columns` of `data` (all by default), and return their correlations."""
    if not isinstance(data, Moments):
        return reduce_table(as_dataset(data, columns=columns, missing=missing))
    sample = select_sample(data, columns)
    if sample.blocks is None:
        return sample.moments
    for node, jacobian in zip(sample.nodes, sample.blocks.jacobian, strict=True):
        if jacobian or len(data.levels.get(node, ())) > 2:
            raise ValueError(
                f"This takes every column for an amount in its own units, and {node!r} is not one. "
                "Its Moments serve the learners and the scores: here, pass the table itself."
            )
    return sample.moments


def select_sample(data: Moments, columns: Iterable[Hashable] | None) -> Sample:
    """Return the sample of the `columns` of `data`, or of all if that is None."""
    sample = data._sample
    if columns is None or (columns := tuple(columns)) == sample.nodes:
        return sample
    return sample.select(
        np.array(find_indices(columns, sample.nodes, "a column of the table"), np.int64)
    )


def _build_square_frame(matrix: FloatArray, nodes: Nodes) -> pd.DataFrame:
    return pd.DataFrame(matrix, build_label_index(nodes), build_label_index(nodes), copy=False)


def _read_symmetric_matrix(data: TableLike) -> tuple[Nodes, FloatArray]:
    """Read a covariance or correlation matrix, matching rows to columns and filling a triangle."""
    # `as_dataset` would refuse a matrix.
    table = (
        data
        if isinstance(data, Dataset)
        else convert_frame(as_frame(data), get_column_labels(data))
    )
    nodes, matrix = table.nodes, table.values
    check_width(len(nodes))
    if len(matrix) != len(nodes):
        raise ValueError(f"The matrix must be square, not {len(matrix)} by {len(nodes)}.")
    if not table.index.equals(pd.RangeIndex(len(nodes))) or set(table.index) == set(nodes):
        matrix = matrix[find_indices(nodes, table.index.tolist(), "a row of the matrix")]
    matrix = np.where(np.isnan(matrix), matrix.T, matrix)
    if (is_invalid := ~(matrix.diagonal() > 0)).any():
        raise ValueError(
            f"The diagonal entry of {join_names(select_flagged(nodes, is_invalid))} must be "
            "positive."
        )
    std = np.sqrt(matrix.diagonal())
    if len(
        asymmetric := np.argwhere(~(np.abs(matrix - matrix.T) <= TOLERANCE * np.outer(std, std)))
    ):
        i, j = asymmetric[0]
        raise ValueError(
            f"The matrix must be symmetric and complete, but for {nodes[i]!r} and {nodes[j]!r} it "
            f"has {matrix[i, j]} and {matrix[j, i]}."
        )
    return nodes, (matrix + matrix.T) / 2


def _read_per_column(option: str, value: Any, nodes: Nodes) -> FloatArray:
    if isinstance(value, pd.Series | dict):
        by_label = dict(value.items())
        find_indices(nodes, list(by_label), f"a label of {option}")
        value = [by_label[node] for node in nodes]
    values = np.asarray(value, dtype=np.float64)
    if values.shape not in ((), (len(nodes),)) or not np.isfinite(values).all():
        raise ValueError(f"{option} must give a finite number for each of {join_names(nodes)}.")
    return np.full(len(nodes), values)
