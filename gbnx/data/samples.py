"""Samples: the whole table, a resample or a fold, in the form that learners take."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from gbnx.data.blocks import Blocks, encode_by_kind
from gbnx.data.correlations import Correlations, convert_to_correlations
from gbnx.data.dataset import Dataset, as_dataset
from gbnx.data.degeneracy import find_dependencies
from gbnx.data.design.design import Design
from gbnx.data.design.effective_moments import compute_design_moments
from gbnx.support.types import BoolArray, FloatArray, IntArray, Nodes

type RowSelections = IntArray | list[IntArray]
"""The row indices of each of several samples, which differ in size if whole groups are drawn."""

MIN_UNINTERVENED_ROWS = 20
"""A pair is tested on the rows in which neither column was set, if there are this many."""


@dataclass(frozen=True)
class Sample:
    """The `moments` of the rows `row_indices` (all, if None) of `source` (None for a `Moments`).

    The columns are those of `moments`, which `source` may have in another order.
    `encoded_blocks` has the blocks of all the rows of `source`, once they have been built.

    The moments follow the design of `source`. A column that is constant within groups is
    uncorrelated with all others there: its correlations are in `between`, those of the group means.
    """

    moments: Correlations
    source: Dataset | None = None
    row_indices: IntArray | None = None
    encoded_blocks: Blocks | None = None
    between: Correlations | None = None

    @classmethod
    def from_rows(cls, source: Dataset, row_indices: IntArray | None = None) -> Sample:
        """Reduce the rows `row_indices` of `source`. In a selection, a column may have no value."""
        resample = row_indices is not None
        table = source if row_indices is None else source.take(row_indices)
        moments, design = compute_design_moments(table, resample=resample), table.design
        is_group_level = np.array([node in design.group_level for node in table.nodes])
        if design.by_group or is_group_level.all() or not is_group_level.any():
            return cls(moments, source, row_indices)
        between = compute_design_moments(_use_group_means(table), resample=resample)
        std = np.where(is_group_level, between.std, moments.std)
        return cls(replace(moments, std=std), source, row_indices, between=between)

    @property
    def nodes(self) -> Nodes:
        return self.moments.nodes

    @cached_property
    def table(self) -> Dataset | None:
        """The rows themselves, which are copied on first use."""
        if self.source is None:
            return None
        table = self.source if self.row_indices is None else self.source.take(self.row_indices)
        return as_dataset(table, columns=self.nodes, missing="em")

    @cached_property
    def blocks(self) -> Blocks | None:
        """The nodes as blocks of columns, or None if each is one numeric column."""
        if (blocks := self.encoded_blocks) is not None:
            return blocks if self.row_indices is None else blocks.resample_rows(self.row_indices)
        is_mixed = self.source is not None and (self.source.levels or self.source.stated_kinds)
        return encode_by_kind(self.table) if is_mixed and self.table is not None else None

    @property
    def _source_rows(self) -> IntArray:
        """`row_indices`, even where the sample has all the rows."""
        return np.arange(len(self.source or ())) if self.row_indices is None else self.row_indices

    def select(self, columns: IntArray) -> Sample:
        """Return the columns at the indices `columns`."""
        return replace(
            self,
            moments=self.moments.take(columns),
            encoded_blocks=self.encoded_blocks and self.encoded_blocks.take(columns),
            between=self.between and self.between.take(columns),
        )

    @property
    def design(self) -> Design:
        """The sampling design of `source`."""
        return Design() if self.source is None else self.source.design

    @property
    def group_level(self) -> BoolArray:
        """Flags on the columns that are constant within groups."""
        return np.array([node in self.design.group_level for node in self.nodes], np.bool_)

    def get_checked_moments(self) -> list[Correlations]:
        """Return the moments in which a learner allows no collinear columns.

        Those of the group-level columns are included if there are enough groups to tell.
        """
        if self.between is None or self.between.rows <= 2 * self.group_level.sum():
            return [self.moments]
        return [self.moments, self.between.take(np.flatnonzero(self.group_level))]

    def find_usable_columns(self) -> IntArray:
        """Return the indices of the columns that are neither constant nor collinear with others."""
        collinear = {
            relation.node
            for moments in self.get_checked_moments()
            for relation in find_dependencies(moments)
        }
        return np.flatnonzero((self.moments.std > 0) & [v not in collinear for v in self.nodes])

    @cached_property
    def by_group(self) -> Sample:
        """The sample with a row for each group, if it has `between`."""
        assert self.source is not None and self.between is not None
        blocks, rows = self.encoded_blocks, self.row_indices
        if blocks is not None and blocks.features is not None:  # Rows force a new reduction.
            blocks = replace(blocks, features=_use_group_means(blocks.features))
            rows = self._source_rows
        return Sample(self.between, _use_group_means(self.source), rows, blocks)

    @cached_property
    def intervention_flags(self) -> dict[int, BoolArray]:
        """For the index of each column that an intervention set, flags on the rows."""
        flags = self.design.intervened
        pairs = ((j, flags[v][self._source_rows]) for j, v in enumerate(self.nodes) if v in flags)
        return {j: node_flags for j, node_flags in pairs if node_flags.any()}

    @cached_property
    def _subsamples(self) -> dict[bytes, Sample]:
        return {}

    def exclude_interventions(self, *columns: int) -> Sample:
        """Leave out the rows in which any of `columns` was set, and drop the interventions.

        If under three rows would remain, all are kept.
        """
        if not self.intervention_flags:
            return self
        assert self.source is not None
        rows = self._source_rows
        is_kept = np.ones(len(rows), np.bool_)
        for j in self.intervention_flags.keys() & columns:
            is_kept &= ~self.intervention_flags[j]
        if (key := np.packbits(is_kept).tobytes()) not in self._subsamples:
            source = as_dataset(self.source, columns=self.nodes, missing="em")
            source = source.replace(design=replace(source.design, intervened={}))
            sample = (
                Sample.from_rows(source, rows[is_kept]) if 3 <= is_kept.sum() < len(rows) else self
            )
            self._subsamples[key] = replace(
                sample, source=source, encoded_blocks=self.encoded_blocks
            )
        return self._subsamples[key]

    def select_for_test(self, x: int, y: int) -> Sample:
        """Return the sample on which two columns are tested, as if its rows were independent.

        It lacks the rows in which either was set. If those are nearly all, it has the rows in which
        only one was, whichever show more dependence: setting an effect cuts it from its cause.
        """
        sample = self.exclude_interventions(x, y)
        if x in self.intervention_flags and y in self.intervention_flags:
            is_unintervened = ~(self.intervention_flags[x] | self.intervention_flags[y])
            if is_unintervened.sum() < min(MIN_UNINTERVENED_ROWS, len(is_unintervened) / 4):
                subsamples = [
                    self.exclude_interventions(j)
                    for j in (x, y)
                    if not self.intervention_flags[j].all()
                ]
                sample = max(
                    subsamples or [sample], key=lambda part: abs(part.moments.matrix[x, y])
                )
        is_between = sample.between is not None and self.group_level[[x, y]].any()
        return sample.by_group if is_between else sample


def _use_group_means(table: Dataset) -> Dataset:
    return table.replace(design=replace(table.design, by_group=True))


@dataclass(frozen=True)
class SampleStack(Sequence[Sample]):
    """Complete samples of one size, with their moments stacked along each array's first axis."""

    source: Dataset
    row_indices: IntArray
    rows: int
    mean: FloatArray
    std: FloatArray
    matrix: FloatArray
    distinct_rows: IntArray
    pair_rows: None = None

    def __len__(self) -> int:
        return len(self.matrix)

    def __getitem__(self, i: Any) -> Any:
        arrays = self.mean[i], self.std[i], self.matrix[i]
        moments = Correlations(self.source.nodes, self.rows, *arrays, int(self.distinct_rows[i]))
        return Sample(moments, self.source, self.row_indices[i])


def to_row_major(table: Dataset) -> Dataset:
    """Return `table` in row-major order, in which selecting rows is fast."""
    return table.replace(values=np.ascontiguousarray(table.values))


def reduce_rows(table: Dataset, row_indices: RowSelections, distinct_rows: int) -> Sequence[Sample]:
    """Reduce one sample for each row of `row_indices`, which lists row indices of `table`.

    `distinct_rows` is that of the whole table.
    """
    if table.has_missing or table.design or not isinstance(row_indices, np.ndarray):
        return [Sample.from_rows(table, rows) for rows in row_indices]
    sample_count, row_count = row_indices.shape
    # With a sampled row as the origin, the sums are small, and exactly 0 in a constant column.
    origin = table.values[row_indices[:, 0]]
    values = table.values.take(row_indices, axis=0)
    values -= origin[:, None]
    shift = np.ones(row_count) @ values / row_count
    products = values.transpose(0, 2, 1) @ values
    products -= row_count * (shift[:, :, None] * shift[:, None, :])
    mean = origin + shift
    std = convert_to_correlations(row_count, mean, products)

    is_drawn = np.zeros((sample_count, len(table.values)), np.bool_)
    is_drawn[np.arange(sample_count)[:, None], row_indices] = True
    distinct = np.minimum(np.count_nonzero(is_drawn, axis=1), distinct_rows)
    return SampleStack(table, row_indices, row_count, mean, std, products, distinct)


def stack_stds(samples: Sequence[Sample]) -> FloatArray:
    """Return the standard deviations of each sample, as a row."""
    if isinstance(samples, SampleStack):
        return samples.std
    return np.array([sample.moments.std for sample in samples])
