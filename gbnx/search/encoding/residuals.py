"""The rows of an encoded table, and regressions whose residuals may have any distribution."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gbnx.data.blocks import Blocks, build_rank_spline
from gbnx.data.design.effective_moments import residualize_on_design
from gbnx.data.preprocessing import has_few_values, standardize_rows
from gbnx.scores.block_kernels import RIDGE
from gbnx.search.encoding.settings import EncodingSettings
from gbnx.support.linear_algebra import center_columns, compute_whitening, residualize
from gbnx.support.types import BoolArray, FloatArray


class NodeFit(NamedTuple):
    """A node's whitened `residuals`, with a row per observation, and their log-likelihood.

    That is `normal` if they are normal, up to a constant. Their true shape adds the `negentropy`.
    """

    residuals: FloatArray
    normal: float
    negentropy: float

    @property
    def log_likelihood(self) -> float:
        """The log-likelihood under residuals of any shape."""
        return self.normal + self.negentropy


class EncodedRows:
    """The columns of `blocks`, which have no splines, standardized and with 0 for a missing value.

    Attributes
    ----------
    values
        A row for each column of `blocks`.
    is_observed
        For each node and row.
    is_discrete, has_density
        Whether a node has few distinct values; and whether it has neither that nor a point mass.
    row_weight
        The effective sample size per row, under the table's design.
    """

    def __init__(self, blocks: Blocks) -> None:
        assert blocks.features is not None
        self.blocks, self.table = blocks, blocks.features
        first_columns = self.table.values.T[blocks.start]
        self.is_observed = ~np.isnan(first_columns)
        self.is_discrete = np.array([has_few_values(column) for column in first_columns])
        ordered = np.sort(first_columns)
        step = max(int(EncodingSettings.max_tie_share * len(self.table)), 2)
        self.has_density = ~self.is_discrete & (ordered[:, step:] != ordered[:, :-step]).all(axis=1)
        self.row_weight = min(blocks.moments.rows / len(self.table), 1.0)
        self.values = self._standardize_columns(self.table.values.T)
        self._parent_widths = blocks.width.diagonal() + blocks.extra_width

    def _standardize_columns(self, columns: FloatArray) -> FloatArray:
        is_dependent = self.table.design.is_dependent
        return standardize_rows(
            residualize_on_design(self.table, columns) if is_dependent else columns
        )

    @cached_property
    def splines(self) -> list[FloatArray]:
        """Each node's spline basis, which is empty for a categorical node."""
        columns = self.table.values.T[self.blocks.start]
        return [
            self.values[:0]
            if is_categorical
            else self._standardize_columns(build_rank_spline(column))
            for column, is_categorical in zip(columns, self.blocks.indicators, strict=True)
        ]

    def get_columns(self, u: int) -> FloatArray:
        """Return the rows of `values` that encode node `u`."""
        return self.values[self.blocks.start[u] :][: self.blocks.width[u, u]]

    def get_parent_columns(self, u: int) -> FloatArray:
        """Return the rows of `values` through which node `u` enters a linear arc."""
        return self.values[self.blocks.start[u] :][: self._parent_widths[u]]

    def stack_terms(self, nodes: BoolArray, curved: BoolArray) -> FloatArray:
        """Return the columns of `nodes` as parents, and the splines of those flagged `curved`."""
        columns = [self.get_parent_columns(u) for u in nodes.nonzero()[0].tolist()]
        splines = [self.splines[u] for u in (nodes & curved).nonzero()[0]]
        return np.concatenate([self.values[:0], *columns, *splines])

    def evaluate_residuals(self, v: int, residuals: FloatArray) -> NodeFit:
        """Return the fit of node `v` that leaves `residuals`, which have a row per observation."""
        # The score's ridge keeps the rounding error of an exact fit from being magnified.
        covariance, count = (
            residuals.T @ residuals / max(len(residuals), 1),
            len(residuals) * self.row_weight,
        )
        if len(covariance) > 1:  # The indicators of a categorical node, which has no density.
            whitening = compute_whitening(covariance + RIDGE * np.eye(len(covariance)))
            return NodeFit(residuals @ whitening, count * np.log(whitening.diagonal()).sum(), 0.0)
        whitened = residuals / (std := math.sqrt(covariance.item() + RIDGE))
        negentropy = compute_negentropy(whitened[:, 0]) if self.has_density[v] else 0.0
        return NodeFit(whitened, -count * math.log(std), count * negentropy)

    def fit_graph(self, dag: BoolArray, curved: BoolArray) -> list[NodeFit]:
        """Regress each node on its parents in `dag`, with the splines of the `curved` arcs."""
        fits = []
        for v, is_observed in enumerate(self.is_observed):
            response = select_rows(self.get_columns(v), is_observed)
            terms = select_rows(self.stack_terms(dag[:, v], curved[:, v]), is_observed)
            fits.append(self.evaluate_residuals(v, residualize(response, terms)))
        return fits

    def stack_residuals(self, fits: list[NodeFit]) -> FloatArray:
        """Return the residuals of all nodes in the layout of `values`."""
        residuals = np.zeros_like(self.values)
        for v, fit in enumerate(fits):
            residuals[self.blocks.get_columns(v)[:, None], self.is_observed[v]] = fit.residuals.T
        return residuals

    def compute_design_effects(self, dag: BoolArray, residuals: FloatArray) -> FloatArray:
        """Return the mean product of each pair's squared `residuals`, which is 1 if independent.

        A common variance multiplies the pair's statistic by it. It is 1 unless it exceeds that by
        two standard errors. All pairs are tested in two matrix products.
        """
        # A missing parent enlarges the residuals of its children, so those rows are left out.
        is_usable = 1.0 * (self.is_observed & (dag.T @ (1.0 - self.is_observed) == 0))
        counts = (is_usable @ is_usable.T).clip(1)
        squares = np.add.reduceat(residuals**2, self.blocks.start) * is_usable
        squares *= (counts.diagonal() / squares.sum(axis=1).clip(RIDGE))[:, None]
        means, mean_squares = (powers @ powers.T / counts for powers in (squares, squares**2))
        errors = np.sqrt((mean_squares - means**2).clip(0) / counts)
        return np.where((means > 1 + 2 * errors) & ~np.eye(len(dag), dtype=np.bool_), means, 1.0)


def select_rows(columns: FloatArray, is_selected: BoolArray) -> FloatArray:
    """Return the selected observations of centered `columns`, centered, with a row for each."""
    if is_selected.all() or not is_selected.any():
        return columns.T[: np.count_nonzero(is_selected)]
    return center_columns(columns.compress(is_selected, axis=1).T)


def compute_negentropy(z: FloatArray) -> float:
    """Return the log-likelihood per row that a nonnormal density gains on standardized `z`.

    This is the approximation of Hyvärinen (1998), from one odd function and one even.
    """
    kernel, row_count = np.exp(z * z * -0.5), max(len(z), 1)
    odd, even = float(z @ kernel) / row_count, float(kernel.sum()) / row_count - math.sqrt(0.5)
    return 36 * odd**2 / (8 * math.sqrt(3) - 9) + 24 * even**2 / (16 * math.sqrt(3) - 27)
