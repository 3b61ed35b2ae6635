"""The observed information about one regression in a table with missing values.

A row count overstates it: if the node is missing wherever its parent is large, the remaining rows
span a narrow range of the parent. The Hessian of the observed-data log-likelihood measures it, and
no imputed value enters that.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gbnx.data.correlations import Correlations
from gbnx.data.dataset import Dataset
from gbnx.data.degeneracy import SINGULARITY_TOLERANCE
from gbnx.data.reduction import reduce_table
from gbnx.support.numerics import split_blocks
from gbnx.support.types import FloatArray, IntArray

# The work grows with the fourth power of the number of columns that are considered together.
_MAX_TABLE_COLUMNS = 20
_MAX_PARENT_SET_COLUMNS = 60
_MIN_INFORMATION = 1e-3  # In rows. A direction with less is not identified.


class _MomentErrors(NamedTuple):
    """The errors of an estimate of the standardized `mean` and covariance of `columns`.

    They are ``root @ m`` and ``root @ (A + A.T) @ root.T``, where `covariance` is that of m and of
    the upper triangle of A. Measured so, a tight fit loses no accuracy.
    """

    columns: IntArray
    mean: FloatArray
    root: FloatArray
    covariance: FloatArray

    def compute_regression_design(self, parent_set: IntArray) -> tuple[float, FloatArray]:
        """Propagate these errors to one regression, by the delta method."""
        indices = [self.columns.tolist().index(column) for column in parent_set.tolist()]
        root = self.root[indices]
        pseudo_inverse = np.linalg.pinv(root[:-1].T)
        noise = root[-1] - pseudo_inverse @ root[-1] @ root[:-1]
        size, (a, b) = len(noise), np.triu_indices(len(noise))

        # The derivatives of the level, the slopes and the noise's variance.
        gradient = np.zeros((len(parent_set) + 1, len(self.covariance)))
        gradient[1:-1, size:] = pseudo_inverse[:, a] * noise[b] + pseudo_inverse[:, b] * noise[a]
        gradient[0] = -self.mean[indices[:-1]] @ gradient[1:-1]
        gradient[0, :size] = noise
        gradient[-1, size:] = 2 * noise[a] * noise[b]
        covariance, variance = gradient @ self.covariance @ gradient.T, noise @ noise
        design = np.linalg.inv(np.linalg.cholesky(covariance[:-1, :-1] / variance))
        return float(2 * variance**2 / covariance[-1, -1]), np.asarray(design, np.float64)


class ObservedInformation:
    """The observed information in a table with missing values, whose EM estimate is `sample`."""

    def __init__(self, table: Dataset, sample: Correlations, modelled: int | None = None) -> None:
        self.table, self.sample = table, sample
        varying = np.flatnonzero(sample.std)
        self.auxiliary = varying[:0] if modelled is None else varying[varying >= modelled]

    def compute_regression_design(self, parent_set: IntArray) -> tuple[float, FloatArray]:
        """Return the effective sample size for the last column's variance, and a design matrix.

        The design has a column for the level and for each standardized slope, and their covariance
        is that of least squares on it. A narrow table is considered whole. In a wide one, only the
        parent set's own and the auxiliary columns count, and failing that its complete rows.
        """
        rows = self._standardize(parent_set)
        complete = rows[~np.isnan(rows).any(axis=1)]
        for errors in self._generate_errors(parent_set):
            if errors is not None:
                effective_rows, design = errors.compute_regression_design(parent_set)
                # A likelihood this flat is too far from quadratic for its Hessian to be of use.
                if effective_rows > max(len(parent_set) + 2, len(complete) / 4):
                    return min(effective_rows, self.sample.rows), design
        return float(len(complete)), np.column_stack([np.ones(len(complete)), complete[:, :-1]])

    def _generate_errors(self, parent_set: IntArray) -> Iterator[_MomentErrors | None]:
        yield self._table_errors
        columns = np.append(parent_set, self.auxiliary)
        if len(columns) <= _MAX_PARENT_SET_COLUMNS:
            yield self._compute_errors(columns, reduce_table(self.table.select(columns)))

    @cached_property
    def _table_errors(self) -> _MomentErrors | None:
        varying = np.flatnonzero(self.sample.std)
        if len(varying) - len(self.auxiliary) > _MAX_TABLE_COLUMNS:
            return None
        return self._compute_errors(varying, self.sample.take(varying))

    def _standardize(self, indices: IntArray) -> FloatArray:
        return (self.table.values[:, indices] - self.sample.mean[indices]) / self.sample.std[
            indices
        ]

    def _compute_errors(self, columns: IntArray, estimate: Correlations) -> _MomentErrors | None:
        """Invert the information at `estimate`, or return None if it is singular."""
        if np.linalg.eigvalsh(estimate.matrix)[0] < SINGULARITY_TOLERANCE:
            return None
        std = self.sample.std[columns]
        mean = (estimate.mean - self.sample.mean[columns]) / std
        relative_std = estimate.std / std * (1 - 1 / estimate.rows) ** 0.5
        root = relative_std[:, None] * np.linalg.cholesky(estimate.matrix)
        information = compute_observed_information(self._standardize(columns) - mean, root)
        try:
            np.linalg.cholesky(information - _MIN_INFORMATION * np.eye(len(information)))
        except np.linalg.LinAlgError:
            return None
        return _MomentErrors(
            columns, mean, root, np.asarray(np.linalg.inv(information), np.float64)
        )


def compute_observed_information(values: FloatArray, root: FloatArray) -> FloatArray:
    """Return minus the Hessian of the log-likelihood of centered `values`, as in `_MomentErrors`.

    A row whose observed cells have the precision K, with u = K x, contributes K between means,
    K A u between the means and a change of covariance A, and tr(A K B (u u' - K / 2)) between two
    such changes.
    """
    size = len(root)
    a, b = np.triu_indices(size)
    means, mixed, products = np.zeros(len(a)), np.zeros((len(a), size)), np.zeros((len(a), len(a)))
    order = np.lexsort(np.packbits(np.isnan(values), axis=1).T)
    for block in split_blocks(len(order), size**2, min_size=len(a)):
        rows = values[order[block]]
        is_observed = ~np.isnan(rows)
        starts = np.flatnonzero(np.append(True, (is_observed[1:] != is_observed[:-1]).any(axis=1)))
        counts = np.diff(starts, append=len(rows))
        observed_root = root * is_observed[starts, :, None]
        precision_root = np.linalg.solve(
            observed_root @ observed_root.mT + np.eye(size) * ~is_observed[starts, :, None],
            observed_root,
        )
        precision = (observed_root.mT @ precision_root)[:, a, b]
        u = np.einsum(
            "ri,rij->rj",
            np.where(is_observed, rows, 0.0),
            np.repeat(precision_root, counts, axis=0),
        )
        means += counts @ precision
        mixed += precision.T @ np.add.reduceat(u, starts)
        squares = np.add.reduceat(u[:, a] * u[:, b], starts)
        products += precision.T @ (squares - precision * counts[:, None] / 2)

    entry_index = np.empty((size, size), np.int64)  # Into the upper triangle.
    entry_index[a, b] = entry_index[b, a] = np.arange(len(a))
    cross = mixed[entry_index[:, a], b] + mixed[entry_index[:, b], a]
    within = sum(
        products[entry_index[np.ix_(i, j)], entry_index[np.ix_(k, m)]]
        for i, k in ((a, b), (b, a))
        for j, m in ((a, b), (b, a))
    )
    return np.block([[means[entry_index], cross], [cross.T, within]])
