"""A mixed table as one numeric matrix, in which each node is a block of columns.

A numeric node is one transformed column, and a categorical node is an indicator for each level but
one. The columns of a spline may follow. A search needs only the columns' moments.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from scipy.special import xlogy

from gbnx.data.columns import KINDS
from gbnx.data.correlations import Correlations
from gbnx.data.dataset import Dataset
from gbnx.data.design.effective_moments import compute_design_moments
from gbnx.data.levels import find_level_codes
from gbnx.data.preprocessing import has_few_values, standardize_rows
from gbnx.support.encodings import build_indicators, compute_normal_scores
from gbnx.support.errors import find_indices
from gbnx.support.linear_algebra import orthonormalize
from gbnx.support.numerics import split_blocks
from gbnx.support.splines import build_cardinal_spline
from gbnx.support.types import BoolArray, FloatArray, IntArray

INDICATOR_KINDS = ("binary", "categorical")
"""The kinds whose columns are the indicators of their levels."""

OUTER_KNOT = 1.8
"""A search's spline has five evenly spaced knots, from minus this normal score to plus it.

Normal scores bound the leverage of a row, whatever the column's distribution.
"""

_MAX_NORMAL_SCORE = 3.0  # The spline is constant beyond it.
_MIN_EXPECTED_COUNT = 30  # From this expected count, Pearson's statistic is near the deviance.


class ExtraColumnLabel(NamedTuple):
    """The label of a node's second or later column. Its first column has the node's label."""

    node: Hashable
    number: int


@dataclass(frozen=True)
class Blocks:
    """The `moments` of all the columns, and the columns of each node.

    Attributes
    ----------
    start
        The index of each node's first column.
    width
        In ``[v, u]``, the number of columns of u that the child v uses. The diagonal counts the
        columns that encode the node itself.
    extra_width
        The number of further columns that every child uses. An arc that uses more is a spline.
    indicators
        Whether a node is encoded by the indicators of its levels.
    jacobian
        The mean log derivative of each node's transform, or 0 if that has no formula.
    orientation_penalty
        In ``[v, u]``, an additional penalty on the arc u -> v, if its reverse fits better.
    inflation
        For each pair, the factor by which the moments overstate the likelihood ratio.
    features
        The table of the columns, in any order, or None if only their moments are known.
    """

    moments: Correlations
    start: IntArray
    width: IntArray
    extra_width: IntArray
    indicators: BoolArray
    jacobian: FloatArray
    orientation_penalty: FloatArray
    inflation: FloatArray
    features: Dataset | None = None

    @classmethod
    def from_moments(cls, moments: Correlations) -> Blocks:
        """Return a block of one column for each column of `moments`."""
        size = len(moments.nodes)
        ones, zeros = np.ones((size, size)), np.zeros(size)
        layout = np.arange(size), ones.astype(np.int64), zeros.astype(np.int64)
        return cls(moments, *layout, zeros > 0, zeros, 0 * ones, ones)

    @property
    def curved(self) -> BoolArray:
        """In ``[u, v]``, whether the arc u -> v would be a spline."""
        return np.asarray(self.width > self.width.diagonal() + self.extra_width).T

    def get_columns(self, u: int) -> IntArray:
        """Return the indices of the columns that encode node `u`, without its spline."""
        return np.arange(self.start[u], self.start[u] + self.width[u, u])

    def take(self, nodes: Sequence[int] | IntArray) -> Blocks:
        """Return the blocks of `nodes`, in that order."""
        pairs = np.ix_(np.asarray(nodes), np.asarray(nodes))
        max_widths = self.width[pairs].max(axis=0)
        return Blocks(
            moments=self.moments.take(concatenate_ranges(self.start[nodes], max_widths)),
            start=max_widths.cumsum() - max_widths,
            width=self.width[pairs],
            extra_width=self.extra_width[nodes],
            indicators=self.indicators[nodes],
            jacobian=self.jacobian[nodes],
            orientation_penalty=self.orientation_penalty[pairs],
            inflation=self.inflation[pairs],
            features=self.features,
        )

    def resample_rows(self, row_indices: IntArray) -> Blocks:
        """Return the same blocks with the moments of a resample."""
        assert self.features is not None
        moments = compute_design_moments(self.features.take(row_indices), resample=True)
        if moments.nodes != self.moments.nodes:
            moments = moments.take(find_indices(self.moments.nodes, moments.nodes, "a column"))
        return replace(self, moments=moments)


def encode_by_kind(
    table: Dataset, graph_kinds: Mapping[Hashable, str] = {}, curved: BoolArray | None = None
) -> Blocks | None:
    """Encode `table` by its kinds, `graph_kinds` and `curved`. Return None if linear Gaussian.

    A two-valued column counts as Gaussian, unless the user states that a column is binary.
    """
    kinds = [table.kind_of(node, graph_kinds.get(node)) for node in table.nodes]
    curved = np.zeros((len(kinds), len(kinds)), np.bool_) if curved is None else curved
    unencoded = {"gaussian"} if "binary" in table.stated_kinds.values() else {"gaussian", "binary"}
    if table.mode == "gaussian" or (set(kinds) <= unencoded and not curved.any()):
        return None
    return encode_blocks(table, kinds, curved)


def encode_blocks(
    table: Dataset, kinds: Sequence[str], curved: BoolArray, *, impute_means: bool = False
) -> Blocks:
    """Encode the columns of `table` as `kinds`, with a spline of u for v where ``curved[u, v]``.

    The kind "ranks" stands for normal scores. With `impute_means`, a missing value is replaced by
    the mean of each encoded column.
    """
    size, blocks, labels = len(kinds), [], {}
    width, extra_width = np.zeros((size, size), np.int64), np.zeros(size, np.int64)
    jacobian = np.zeros(size)
    for j, (node, kind) in enumerate(zip(table.nodes, kinds, strict=True)):
        block, extra_width[j], jacobian[j] = _encode_column(table, j, kind)
        width[:, j], width[j, j] = len(block), len(block) - extra_width[j]
        if curved[j].any() and kind not in INDICATOR_KINDS:
            block = np.vstack([block, build_rank_spline(block[0])])
            width[curved[j], j] = len(block)
        if impute_means:
            block = np.where(np.isnan(block), np.nanmean(block, axis=1, keepdims=True), block)
        blocks.append(block)
        labels[node] = [node, *(ExtraColumnLabel(node, i) for i in range(1, len(block)))]
    features = table.replace(
        nodes=tuple(chain.from_iterable(labels.values())),
        values=np.vstack(blocks).T,
        has_missing=table.has_missing and not impute_means,
        design=table.design.expand_columns(labels),
    )
    return Blocks(
        moments=compute_design_moments(features, resample=True),
        start=np.cumsum([0, *map(len, blocks[:-1])]),
        width=width,
        extra_width=extra_width,
        indicators=np.isin(kinds, INDICATOR_KINDS),
        jacobian=jacobian,
        orientation_penalty=np.zeros(width.shape),
        inflation=_compute_discrete_inflation(table),
        features=features,
    )


def _encode_column(table: Dataset, j: int, kind: str) -> tuple[FloatArray, int, float]:
    """Return the columns of node `j`, as rows, with its `extra_width` and its `jacobian`.

    A family without levels is approximated as normal on the scale of its link, if that is the log
    or the square root of a nonnegative variable. If it enters its children's equations on another
    scale, as a count does, that is an extra column.
    """
    values = table.values[:, j]
    if kind in ("ranks", "ordinal"):
        if levels := table.levels.get(table.nodes[j]):
            values = np.where(np.isnan(values), np.nan, find_level_codes(values, levels))
        return compute_normal_scores(values)[None], 0, 0.0
    if kind in INDICATOR_KINDS:  # A constant column has no indicator, but needs a column.
        indicators = build_indicators(values)
        return indicators if len(indicators) else values[None] * 0 + 1, 0, 0.0
    family = KINDS[kind]
    uses_link = family.link in ("log", "sqrt") and family.support.lower >= 0
    transform = family.link if uses_link else family.parent_transform
    column, jacobian = _transform_column(values, transform)
    if transform == family.parent_transform:
        return column[None], 0, jacobian
    return np.array([column, _transform_column(values, family.parent_transform)[0]]), 1, jacobian


def _transform_column(values: FloatArray, transform: str) -> tuple[FloatArray, float]:
    """Return the transformed `values`, and the mean log derivative of the `transform`."""
    if transform == "gaussian":
        return values, 0.0
    # With zeros, the shift by half the smallest positive value keeps the logs finite.
    smallest = values[values > 0].min() if (values > 0).any() else 1.0
    logs = np.log(values + smallest / 2 if (values == 0).any() else values)
    if transform == "log":
        return logs, -float(np.nanmean(logs))
    return np.sqrt(values), -float(np.nanmean(logs) / 2 + np.log(2))


def build_rank_spline(column: FloatArray) -> FloatArray:
    """Return the splines in the normal scores of `column` that are uncorrelated with it.

    The result is an orthonormal basis, with a row per basis column. Missing values stay missing.
    """
    values = column[is_observed := ~np.isnan(column)]
    scores = compute_normal_scores(values).clip(-_MAX_NORMAL_SCORE, _MAX_NORMAL_SCORE)
    basis = orthonormalize(standardize_rows(_get_rank_spline()(scores).T).T)
    rotation = np.linalg.qr((standardize_rows(values) @ basis)[:, None], "complete").Q
    spline = np.full((max(basis.shape[1] - 1, 0), len(column)), np.nan)
    spline[:, is_observed] = rotation.T[1:] @ basis.T  # The first axis has all the correlation.
    return spline


@cache
def _get_rank_spline() -> Any:
    return build_cardinal_spline(np.linspace(-OUTER_KNOT, OUTER_KNOT, 5))


def concatenate_ranges(starts: IntArray, lengths: IntArray) -> IntArray:
    """Concatenate the ranges with these `starts` and `lengths`."""
    ends = lengths.cumsum()
    return np.asarray(np.arange(lengths.sum()) + np.repeat(starts - ends + lengths, lengths))


def _compute_discrete_inflation(table: Dataset) -> FloatArray:
    """Return the `inflation` of each pair of discrete columns, from their contingency table.

    Two rare indicators that coincide twice are strongly correlated, yet that is weak evidence. A
    column in which one value, such as zero, has a majority counts as an indicator of that value.
    """
    size, row_count, middle, codes = len(table.nodes), len(table), len(table) // 2, {}
    for j, values in enumerate(table.values.T):
        if table.nodes[j] in table.levels or has_few_values(values):
            codes[j] = np.unique(values, return_inverse=True)[1].astype(np.int8)
        elif (is_mode := values == np.partition(values, middle)[middle]).mean() > 0.5:
            codes[j] = is_mode.view(np.int8)
    inflation = np.ones((size, size))
    if len(codes) < 2:
        return inflation
    level_counts = np.array([int(column.max()) + 1 for column in codes.values()])
    start, counts = level_counts.cumsum() - level_counts, np.zeros([level_counts.sum()] * 2)
    for rows in split_blocks(row_count, len(counts), 256):
        indices = np.array([column[rows] for column in codes.values()]).T + start
        indicators = np.zeros((len(indices), len(counts)), np.float32)
        np.put_along_axis(indicators, indices, 1, axis=1)
        counts += indicators.T @ indicators
    inflation[np.ix_(list(codes), list(codes))] = compute_count_inflation(counts, start, row_count)
    return inflation


def compute_count_inflation(counts: FloatArray, start: IntArray, row_count: int) -> FloatArray:
    """Return the ratio of each pair's Gaussian statistic to the G statistic of its `counts`.

    `counts` has a row and a column for each level of each node, whose first is at `start`.
    """
    expected = np.outer(counts.diagonal(), counts.diagonal()).clip(1e-9) / row_count

    def sum_by_pair(cells: FloatArray) -> FloatArray:
        return np.add.reduceat(np.add.reduceat(cells, start, 0), start, 1)

    is_sparse = expected < _MIN_EXPECTED_COUNT  # Other cells count the same in both statistics.
    deviance = 2 * (xlogy(counts, counts / expected) - counts + expected)
    pearson = sum_by_pair(np.where(is_sparse, (counts - expected) ** 2 / expected, deviance))
    pearson *= 1 + np.minimum(pearson / row_count, 1) * (sum_by_pair(1.0 * is_sparse) > 0)
    return np.asarray(np.maximum(pearson / np.maximum(sum_by_pair(deviance), 1.0), 1.0))
