"""The rows and variables of a regression, and the design-matrix columns that are built on them."""

import math
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property, reduce
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from gbnx.data.columns import DISCRETE, KINDS
from gbnx.data.correlations import Correlations
from gbnx.data.dataset import Dataset
from gbnx.data.design.design import find_group_constants
from gbnx.data.levels import are_numbers
from gbnx.features.bases import build_interactions
from gbnx.features.candidate_terms import Basis, VariableBases
from gbnx.regressions.covariance import (
    MIN_CLUSTERS,
    compute_covariance,
    get_error_design,
    needs_robust_covariance,
)
from gbnx.support.linear_algebra import center_columns, compute_cross_products
from gbnx.support.types import FloatArray, IntArray, Nodes


class VariableTerm(NamedTuple):
    """One variable in one basis."""

    node: Hashable
    basis: Basis = "main"


type Regressor = tuple[VariableTerm, ...]
"""A term of one variable, or the interaction of several. It has one or more columns."""

type Assignment = Mapping[Hashable, float]
"""Values to which some variables are set in every row."""


def list_main_effects(nodes: Iterable[Hashable]) -> list[Regressor]:
    """Return the main effect of each of `nodes`."""
    return [(VariableTerm(node),) for node in nodes]


def varies_within_groups(table: Dataset, nodes: Nodes) -> bool:
    """Return whether `table` has groups, and each of `nodes` varies within them."""
    if table.groups is None or table.design.by_group:
        return False
    values = table.values[:, [table.nodes.index(node) for node in nodes]]
    return not find_group_constants(values, table.groups).any()


class ModelFrame:
    """A table and the kind of each column. Building columns requires that no value is missing.

    Attributes
    ----------
    is_within
        Whether regressions have a fixed effect for each group.
    is_synthetic
        Whether the rows only represent the moments of a table, which has `row_count` rows.
    is_linear
        Whether the user asked for linear relations only, by ``kinds="gaussian"`` or moments.
    has_classical_errors
        Whether the model is linear and Gaussian on independent rows, as that of `fit` is.
    residual_df
        The degrees of freedom after fitting a constant, or the fixed effects.
    weights
        The sampling weights, which have mean 1.
    """

    def __init__(
        self,
        table: Dataset,
        kinds: Mapping[Hashable, str],
        is_within: bool = False,
        row_count: int | None = None,
    ) -> None:
        self.table, self.kinds, self.is_within = table, kinds, is_within
        self.is_synthetic = row_count is not None
        self.row_count = row_count or len(table)
        self.is_linear = table.mode == "gaussian"
        is_gaussian = self.is_linear and not any(map(self.has_levels, kinds))
        self.has_classical_errors = is_gaussian and not needs_robust_covariance(table.design)
        self.residual_df = self.row_count - (table.design.group_count if is_within else 1)
        self.weights = np.ones(len(table)) if table.weights is None else table.weights
        columns = zip(table.nodes, np.ascontiguousarray(table.values.T), strict=True)
        self.bases = {
            node: VariableBases(values, self.has_levels(node)) for node, values in columns
        }
        self._columns: dict[Hashable, dict[Basis, FloatArray]] = {node: {} for node in table.nodes}

    @classmethod
    def from_moments(cls, moments: Correlations) -> Self:
        """Return synthetic rows on which least squares equals that on the real rows.

        They are a pair on either side of the mean, along each principal axis.
        """
        variances, axes = np.linalg.eigh(moments.matrix)
        offsets = (axes * np.sqrt(variances.clip(0) * len(axes) * (1 - 1 / moments.rows))).T
        values = moments.mean + np.vstack([offsets, -offsets]) * moments.std
        table = Dataset.from_values(moments.nodes, values, pd.RangeIndex(len(values)), False)
        row_count = moments.rows if moments.pair_rows is None else int(moments.pair_rows.min())
        kinds = dict.fromkeys(table.nodes, "gaussian")
        return cls(table.replace(mode="gaussian"), kinds, row_count=row_count)

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, node: Hashable) -> FloatArray:
        return self.bases[node].sample

    def has_levels(self, node: Hashable) -> bool:
        """Return whether the family of `node` has finitely many levels."""
        return self.kinds[node] in DISCRETE

    def is_numeric(self, node: Hashable) -> bool:
        """Return whether differences between the values of `node` are meaningful."""
        is_ordered = KINDS[self.kinds[node]].support.is_ordered
        return not self.has_levels(node) or (is_ordered and are_numbers(self.table.levels_of(node)))

    def take_rows(self, rows: IntArray) -> ModelFrame:
        """Return the frame of the rows at the indices `rows`."""
        return ModelFrame(self.table.take(rows), self.kinds, self.is_within)

    def fill_missing(self, imputed: Dataset) -> ModelFrame:
        """Return the frame of the `imputed` table, which shares the complete variables' columns."""
        frame = ModelFrame(imputed, self.kinds, self.is_within)
        for node in self.table.nodes:
            if not np.isnan(self[node]).any():
                frame.bases[node], frame._columns[node] = self.bases[node], self._columns[node]
        return frame

    def add_column(self, label: Hashable, values: np.ndarray, kind: str = "gaussian") -> ModelFrame:
        """Return a copy with one more column."""
        table = self.table.replace(
            nodes=(*self.table.nodes, label), values=np.column_stack([self.table.values, values])
        )
        return ModelFrame(table, {**self.kinds, label: kind}, self.is_within)

    def build_columns(
        self, regressors: Iterable[Regressor], assignment: Assignment | None = None
    ) -> FloatArray:
        """Return the design matrix of `regressors` under `assignment`, without a constant."""
        blocks = [
            reduce(build_interactions, [self._build_term(term, assignment) for term in regressor])
            for regressor in regressors
        ]
        return np.concatenate([np.empty((0, len(self))), *blocks]).T

    def build_main_columns(self, *nodes: Hashable) -> FloatArray:
        """Return the design matrix of the main effects of `nodes`."""
        return self.build_columns(list_main_effects(nodes))

    def count_columns(self, regressors: Iterable[Regressor]) -> int:
        """Return the number of columns of `regressors`."""
        return sum(math.prod(len(self._build_term(term)) for term in each) for each in regressors)

    def _build_term(self, term: VariableTerm, assignment: Assignment | None = None) -> FloatArray:
        bases = self.bases[term.node]
        if assignment and term.node in assignment:
            value = np.array([assignment[term.node]])
            return bases.build_columns(term.basis, value).repeat(len(self), axis=1)
        cache = self._columns[term.node]
        if term.basis not in cache:
            cache[term.basis] = bases.build_columns(term.basis, bases.sample)
        return cache[term.basis]

    def center_columns(self, columns: FloatArray) -> FloatArray:
        """Return `columns` less their weighted means, which if `is_within` are the groups'."""
        groups = self.table.groups if self.is_within else None
        centered = center_columns(columns, self.table.weights, groups)
        if groups is not None:  # Rounding error must not pass for variation within groups.
            centered[:, find_group_constants(columns, groups)] = 0.0
        return centered

    def compute_covariance(self, influence: FloatArray) -> tuple[FloatArray, float]:
        """Return the covariance of the column sums of `influence`, and an upper limit on its df."""
        design = get_error_design(self.table.design, is_within=self.is_within)
        matrix, max_df = compute_covariance(influence, design)
        if design.groups is not None and design.group_count < MIN_CLUSTERS:
            # So few totals can be near 0, so the variation within the groups is added to theirs.
            matrix = matrix + compute_cross_products(center_columns(influence, None, design.groups))
        return matrix, max_df

    @cached_property
    def column_space(self) -> FloatArray:
        """An orthonormal basis that spans the centered columns of the table."""
        return np.asarray(np.linalg.qr(center_columns(self.table.values))[0])
