"""A node and its parents, reduced to the small matrix from which their regression follows.

Columns are centered and scaled first, so that no estimate depends on an origin or a unit. Rows are
then reduced by QR, which keeps the digits that cross-products lose in an ill-conditioned fit.
"""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
lazy from scipy.linalg.lapack import dgesdd

from gbnx.data.correlations import MIN_RELATIVE_STD, Correlations, Scatter, select_flagged
from gbnx.data.dataset import Dataset
from gbnx.data.degeneracy import SINGULARITY_TOLERANCE, check_varying, find_dependencies
from gbnx.data.moments import Data, Moments, compute_correlations
from gbnx.data.outliers import mask_outliers
from gbnx.data.reduction import reduce_table
from gbnx.families.family import drop_incomplete_rows
from gbnx.fitting.observed_information import ObservedInformation
from gbnx.regressions.auxiliary import add_auxiliary_columns
from gbnx.support.errors import UndeterminedError, join_names
from gbnx.support.linear_algebra import compute_qr_triangle
from gbnx.support.numerics import split_blocks
from gbnx.support.types import FloatArray, IntArray, Missing, Nodes

RANK_TOLERANCE_ROWS = 1e-14
"""Parents whose correlation matrix has an eigenvalue below this are linearly dependent."""

RANK_TOLERANCE_MOMENTS = 1e-13
"""The same where only that matrix is known, and its own rounding error is near 1e-15."""


@dataclass(frozen=True)
class ParentSet:
    """One regression. Everything lists the parents first and the node last.

    Attributes
    ----------
    rows
        The effective sample size, which is less than the row count if values are missing.
    root
        A square matrix whose cross-products are the correlations. Any regression among its
        columns, with no intercept, has the slopes of that among the standardized rows.
    table, columns
        The dataset and the indices of `nodes` in it. With moments alone, there is no table.
    from_rows
        Whether `root` was computed from complete rows, not from a correlation matrix.
    information
        With missing values, the result of `build_square_design`, which `root` then does not give.
    """

    nodes: Nodes
    rows: float
    mean: FloatArray
    std: FloatArray
    root: FloatArray
    table: Dataset | None
    columns: IntArray
    from_rows: bool
    information: FloatArray | None = None

    @property
    def node(self) -> Hashable:
        return self.nodes[-1]

    @property
    def parents(self) -> Nodes:
        return self.nodes[:-1]

    @property
    def residual_df(self) -> float:
        """The residual degrees of freedom of least squares."""
        return self.rows - len(self.nodes)

    @property
    def tolerance(self) -> float:
        """The singular value of `root` below which columns are linearly dependent."""
        if self.information is not None:  # EM only approaches a singular matrix.
            return SINGULARITY_TOLERANCE**0.5
        return (RANK_TOLERANCE_ROWS if self.from_rows else RANK_TOLERANCE_MOMENTS) ** 0.5

    def build_square_design(self) -> FloatArray:
        """Return a square design matrix that has the data's information on all coefficients."""
        if self.information is not None:
            return self.information
        design = np.zeros((len(self.nodes), len(self.nodes)))
        design[0, 0] = self.rows**0.5
        design[1:, 1:] = compute_qr_triangle(self.root[:, :-1]) * (self.rows - 1) ** 0.5
        return design

    def get_complete_rows(self, purpose: str) -> Dataset:
        """Return the rows that hold the whole parent set, for a `purpose` that needs rows."""
        if self.table is None:
            raise ValueError(f"{purpose} needs the rows themselves, not Moments. Pass the table.")
        return drop_incomplete_rows(self.table.select(self.columns), purpose)

    def restrict_to_complete_rows(self, purpose: str) -> ParentSet:
        """Return the same regression, estimated from its complete rows alone."""
        if self.from_rows:
            return self
        parent_sets = ParentSets(self.get_complete_rows(purpose))
        if constant := select_flagged(self.nodes, parent_sets.std == 0):
            raise UndeterminedError(
                f"{purpose} uses the rows with all of {join_names(self.nodes)} observed, and there "
                f"{join_names(constant)} is constant."
            )
        return parent_sets.select(self.nodes)

    def standardize_rows(self, table: Dataset) -> FloatArray:
        """Return the rows of `table`, centered and scaled."""
        return (table.values - self.mean) / self.std

    def unstandardize_slopes(
        self, slopes: FloatArray, level: FloatArray | float = 0.0
    ) -> tuple[FloatArray, FloatArray]:
        """Turn standardized `slopes`, and the `level` at the parents' means, into the data's units.

        Returns the intercept and the coefficients. Each argument may have a row per draw.
        """
        coefficients = slopes * (self.std[-1] / self.std[:-1])
        return self.mean[-1] + self.std[-1] * level - coefficients @ self.mean[:-1], coefficients

    def build_unit_matrix(self) -> FloatArray:
        """Return the matrix that converts the standardized level and slopes to the data's units."""
        size, ratios = len(self.nodes), self.std[-1] / self.std[:-1]
        matrix = np.zeros((size, size))
        matrix[0, 0], matrix[0, 1:] = self.std[-1], -self.mean[:-1] * ratios
        matrix.flat[size + 1 :: size + 1] = ratios
        return matrix

    def solve_minimum_norm(self) -> FloatArray:
        """Return standardized slopes that minimize the residual variance, even if not unique."""
        slopes = np.linalg.lstsq(self.root[:, :-1], self.root[:, -1], self.tolerance / 10)[0]
        return np.asarray(slopes, np.float64)

    def compute_residual_share(self, slopes: FloatArray) -> float:
        """Return the residual share of variance under standardized `slopes`, or 0 if rounding."""
        residuals = self.root[:, -1] - self.root[:, :-1] @ slopes
        share = float(residuals @ residuals)
        if share > 1e-3:
            return share
        # Each stored value is rounded in proportion to its size, not to its column's sd.
        weights = np.abs(np.append(slopes, 1.0))
        rounding = (MIN_RELATIVE_STD * weights @ np.maximum(np.abs(self.mean) / self.std, 1.0)) ** 2
        if not self.from_rows:
            rounding += (
                MIN_RELATIVE_STD if self.information is None else SINGULARITY_TOLERANCE
            ) * weights.sum() ** 2
        return share if share > rounding else 0.0

    def select_parents(self, kept_indices: Sequence[int] | IntArray) -> ParentSet:
        """Return the regression on the parents at `kept_indices`."""
        indices = np.array([*kept_indices, len(self.parents)], np.int64)
        return replace(
            self,
            nodes=tuple(self.nodes[j] for j in indices),
            mean=self.mean[indices],
            std=self.std[indices],
            root=compute_qr_triangle(self.root[:, indices]),
            columns=self.columns[indices],
            information=None
            if self.information is None
            else compute_qr_triangle(self.information[:, [0, *indices[:-1] + 1]]),
        )

    def find_independent_parents(self) -> list[int]:
        """Return the indices of the parents that are not combinations of earlier ones."""

        def is_independent(indices: list[int]) -> bool:
            return (
                len(indices) < 2
                or dgesdd(self.root[:, indices], compute_uv=0)[1][-1] > self.tolerance
            )

        all_indices = list(range(len(self.parents)))
        if is_independent(all_indices):
            return all_indices
        kept_indices: list[int] = []
        for j in all_indices:
            if is_independent([*kept_indices, j]):
                kept_indices.append(j)
        return kept_indices

    def describe_dependence(self) -> str:
        """Return the linear relations among the parents, as text."""
        design, rows = self.root[:, :-1], int(self.rows)
        sample = Correlations(
            self.parents, rows, self.mean[:-1], self.std[:-1], design.T @ design, rows
        )
        return "; ".join(dependency.relation for dependency in find_dependencies(sample)[:3])


class ParentSets:
    """Validated data, from which the `ParentSet` of any node can be taken.

    Parameters
    ----------
    data
        Rows or moments. If rows have missing values, the regressions that they affect use EM.
    outliers
        Row indices by column index. These cells are missing in `table`. If they are the only ones,
        each regression just leaves out the rows that hold its outliers.
    resample
        Whether a column may have no observed value.
    modelled
        The number of columns that are nodes. Later ones only help to predict missing values.
    """

    def __init__(
        self,
        data: Dataset | Correlations,
        outliers: dict[int, IntArray] | None = None,
        *,
        resample: bool = False,
        modelled: int | None = None,
    ) -> None:
        self.data, self.outliers = data, outliers or {}
        self.index = {node: j for j, node in enumerate(data.nodes)}
        self.table = mask_outliers(data, self.outliers) if isinstance(data, Dataset) else None
        self.uses_em = isinstance(data, Dataset) and data.has_missing
        self._resample, self._modelled = resample, modelled

    @classmethod
    def from_data(cls, data: Data, columns: Collection[Hashable], missing: Missing) -> ParentSets:
        """Check the `columns` of a user's data, none of which may be constant."""
        if isinstance(data, Moments):
            source = cls(compute_correlations(data, columns=columns, missing=missing))
        else:
            source = cls(add_auxiliary_columns(data, columns, missing), modelled=len(columns))
        return source.require_nonconstant()

    @cached_property
    def rows(self) -> int:
        """The number of rows that are not empty."""
        if isinstance(self.data, Correlations):
            return self.data.rows
        empty_count = np.isnan(self.data.values).all(axis=1).sum() if self.uses_em else 0
        return len(self.data) - int(empty_count)

    @property
    def mean(self) -> FloatArray:
        """Each column's mean, if it is complete or constant."""
        return self.data.mean if isinstance(self.data, Correlations) else self._normalization[0]

    @property
    def std(self) -> FloatArray:
        """Each column's sd, if it is complete. Only a constant or empty column has 0."""
        return self.data.std if isinstance(self.data, Correlations) else self._normalization[1]

    def require_nonconstant(self) -> ParentSets:
        """Return `self`, or raise a ValueError for an empty or a constant column."""
        if self.std.all():
            return self
        if self.table is not None and (
            empty := select_flagged(self.data.nodes, np.all(np.isnan(self.table.values), axis=0))
        ):
            raise ValueError(
                f"There is no observed value in {join_names(empty)}. Drop empty columns."
            )
        constant, zeros = select_flagged(self.data.nodes, self.std == 0), self.std[self.std == 0]
        check_varying(Correlations(constant, self.rows, zeros, zeros, np.diag(zeros), 1))
        return self

    def select(self, nodes: Nodes) -> ParentSet:
        """Return the regression of the last of `nodes` on the others."""
        indices, table = np.array([self.index[node] for node in nodes], np.int64), self.table
        if table is None or (table.has_missing and np.isnan(table.values[:, indices]).any()):
            if table is None or self.uses_em:
                return self._select_moments(indices)
            inliers = ParentSets(drop_incomplete_rows(table.select(indices), "Least squares"))
            return replace(
                inliers.require_nonconstant().select(nodes), table=table, columns=indices
            )
        mean, std, normalized = self._normalization
        root, rows = _reduce_rows(normalized, indices), float(self.rows)
        return ParentSet(nodes, rows, mean[indices], std[indices], root, table, indices, True)

    def _select_moments(self, indices: IntArray) -> ParentSet:
        """Return a regression from the given moments, or from those that EM estimates."""
        rows, information = float(self.rows), None
        if isinstance(self.data, Dataset):
            moments = self._information.sample.take(indices)
            rows, design = self._information.compute_regression_design(indices)
            information = compute_qr_triangle(design)
        elif (moments := self.data.take(indices)).pair_rows is not None:
            rows = _estimate_complete_rows(moments.pair_rows, rows)
        eigenvalues, eigenvectors = np.linalg.eigh(moments.matrix)
        root = np.sqrt(np.maximum(eigenvalues, 0.0))[:, None] * eigenvectors.T
        return ParentSet(
            moments.nodes,
            rows,
            moments.mean,
            moments.std,
            root,
            self.table,
            indices,
            False,
            information,
        )

    @cached_property
    def _information(self) -> ObservedInformation:
        assert self.table is not None
        moments = reduce_table(self.table, resample=self._resample)
        return ObservedInformation(self.table, moments, self._modelled)

    @cached_property
    def _normalization(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        assert self.table is not None
        mean, std, normalized = _normalize_columns(self.table)
        # Under a design no parent set is selected, and the copy is as large as the table.
        return mean, std, np.empty((0, 0)) if self.table.design else normalized


def _normalize_columns(table: Dataset) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the means, the sds, and the transposed table with centered columns of norm 1.

    Correlating all pairs would cost more than every regression together. A missing cell takes its
    column's largest value, which keeps a constant column constant.
    """
    values, rows = table.values, len(table)
    if rows < 2:
        raise ValueError(f"A regression needs at least two rows, and the table has {rows}.")
    if table.has_missing:
        values = np.where(np.isnan(values), np.nan_to_num(np.fmax.reduce(values)), values)
    normalized = np.array(values.T, order="C")
    with np.errstate(all="ignore"):
        mean = normalized.sum(axis=1) / rows
        normalized -= mean[:, None]
        # A second pass matters in a tight fit far from the origin.
        mean_error = normalized.sum(axis=1) / rows
        normalized -= mean_error[:, None]
        norms = np.sqrt(np.vecdot(normalized, normalized))
        std = norms / np.sqrt(rows - 1)

        # Columns that may be constant or too extreme get the usual, slower check.
        is_suspect = (std <= 1e-10 * np.abs(mean)) | (std < 1e-100) | ~(std < 1e100)
        if is_suspect.any():
            names = select_flagged(table.nodes, is_suspect)
            std[is_suspect] *= (
                Scatter.from_rows(values[:, is_suspect]).to_correlations(names).std > 0
            )
        normalized *= np.where(std > 0, 1 / norms, 0.0)[:, None]
    return mean + mean_error, std, normalized


def _reduce_rows(normalized: FloatArray, indices: IntArray) -> FloatArray:
    """Return the triangle of the QR decomposition of some columns, a block of rows at a time."""
    if (width := len(indices)) == 1:
        return np.ones((1, 1))
    blocks = split_blocks(normalized.shape[1], width, min_size=8 * width)
    triangles = [compute_qr_triangle(normalized[indices, block].T) for block in blocks]
    return triangles[0] if len(triangles) == 1 else compute_qr_triangle(np.vstack(triangles))


def _estimate_complete_rows(pair_rows: FloatArray, rows: float) -> float:
    """Estimate how many rows observe a parent set, knowing only how many observe each pair."""
    return min(float(pair_rows.min()), rows * float(np.prod(pair_rows.diagonal() / rows)))
