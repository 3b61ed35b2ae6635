"""The sampling design of a table: its groups, time, weights and interventions, as arrays."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, repeat

import numpy as np

from gbnx.support.numerics import TOLERANCE
from gbnx.support.types import BoolArray, FloatArray, IntArray

MIN_GROUPS_FOR_VARIANCE = 10
"""With fewer groups, the variation between them cannot estimate a sampling variance."""

MIN_ROWS_PER_PARAMETER = 4
"""With fewer rows for each parameter, a nuisance regression is simplified or skipped."""

MAX_TEST_ROWS = 4000
"""Diagnostics, such as tests of normality and design effects, use at most this many rows."""

PREFILTER_ROWS = 256
"""The first rows, which show at little cost that most columns vary within groups."""

MIN_GROUP_GAP = 64
"""The least number of steps between groups in the global time. It exceeds any diagnostic's lag."""


@dataclass(frozen=True, eq=False)
class Design:
    """How the rows were sampled. A design is falsy if they are independent, unweighted draws.

    Attributes
    ----------
    groups
        Each row's group, numbered consecutively from 0.
    time
        Each row's time, in steps. The rows are then sorted by group and time.
    weights
        Positive sampling weights, with mean 1.
    intervened
        For a column, flags on the rows in which an intervention set it.
    lagged
        For each column such as ``"x[t-1]"``, its source column and its lag.
    group_level
        The columns that are constant within groups, and so have one observation per group.
    by_group
        Whether every column is to be analyzed by its group means.
    source_rows
        In a selection of rows, which may repeat some, each row's index in the whole table.
    """

    groups: IntArray | None = None
    time: IntArray | None = None
    weights: FloatArray | None = None
    intervened: Mapping[Hashable, BoolArray] = field(default_factory=dict)
    lagged: Mapping[Hashable, tuple[Hashable, int]] = field(default_factory=dict)
    group_level: frozenset[Hashable] = frozenset()
    by_group: bool = False
    source_rows: IntArray | None = None

    def __bool__(self) -> bool:
        return self.is_dependent or self.weights is not None or bool(self.intervened)

    def take(self, rows: IntArray) -> Design:
        """Return the design of the rows at the indices `rows`."""
        if not self:
            return self
        return replace(
            self,
            groups=None if self.groups is None else _renumber_groups(self.groups[rows]),
            time=None if self.time is None else self.time[rows],
            weights=None if self.weights is None else normalize_weights(self.weights[rows]),
            intervened={node: flags[rows] for node, flags in self.intervened.items()},
            source_rows=rows if self.source_rows is None else self.source_rows[rows],
        )

    def expand_columns(self, columns_by_node: Mapping[Hashable, Sequence[Hashable]]) -> Design:
        """Return the design of a table in which each node is expanded to several columns."""
        lagged = {
            column: (source, lag)
            for name, (node, lag) in self.lagged.items()
            for column, source in zip(
                columns_by_node.get(name, ()),
                chain(columns_by_node.get(node, ()), repeat(None)),
                strict=False,
            )
        }
        constant = chain.from_iterable(columns_by_node.get(node, ()) for node in self.group_level)
        return replace(self, lagged=lagged, group_level=frozenset(constant))

    @property
    def is_dependent(self) -> bool:
        """Whether the rows are dependent, through groups or time."""
        return self.groups is not None or self.time is not None

    @cached_property
    def group_count(self) -> int:
        """The number of groups, which is 1 without `groups`."""
        return 1 if self.groups is None else int(self.groups.max(initial=0)) + 1

    def compute_global_time(self) -> IntArray:
        """Return one increasing time for all groups, in which no lag reaches into another group."""
        assert self.time is not None
        if self.groups is None:
            return self.time
        return np.asarray(
            self.time + self.groups * (2 * np.ptp(self.time) + MIN_GROUP_GAP), np.int64
        )

    @cached_property
    def is_consecutive(self) -> BoolArray:
        """For each row but the first, whether it is one step later than the previous row."""
        return np.asarray(np.diff(self.compute_global_time()) == 1)

    def find_lagged_rows(self, lag: int) -> IntArray:
        """Return the index of the row `lag` steps before each row in its group, or -1 if none."""
        time = self.compute_global_time()
        indices = np.searchsorted(time, time - lag).clip(max=len(time) - 1)
        return np.where(time[indices] == time - lag, indices, -1)


def normalize_weights(weights: FloatArray) -> FloatArray:
    """Scale positive `weights` of any magnitude to a mean of 1."""
    weights = weights / weights.max(initial=0)
    return weights / weights.mean() if len(weights) else weights


def compute_effective_sample_size(weights: FloatArray, groups: IntArray | None = None) -> float:
    """Return Kish's effective sample size.

    With `groups`, centering and weighting form one matrix M, and the size is
    ``trace(M)² / trace(M²) + 1``.
    """
    if groups is None:
        return float(weights.sum() ** 2 / (weights @ weights))
    sums, squares, cubes = (np.bincount(groups, weights**power) for power in (1, 2, 3))
    trace = np.sum(sums - squares / sums)
    square_trace = np.sum(squares - 2 * cubes / sums + (squares / sums) ** 2)
    return float(trace**2 / square_trace) + 1 if square_trace > TOLERANCE else 1.0


def find_varying_columns(values: FloatArray) -> BoolArray:
    """Flag the columns whose observed values differ by more than rounding errors."""
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return np.asarray(high - low > TOLERANCE * np.abs(high))


def may_be_constant(values: FloatArray, keys: FloatArray | IntArray) -> BoolArray:
    """Flag the columns that are constant for equal `keys` in the first rows: a fast prefilter."""
    order = keys[:PREFILTER_ROWS].argsort()
    earlier, later = order[:-1], order[1:]
    is_tie = keys[earlier] == keys[later]
    return np.asarray(~(np.abs(values[earlier[is_tie]] - values[later[is_tie]]) > 0).any(axis=0))


def find_group_constants(values: FloatArray, groups: IntArray) -> BoolArray:
    """Flag the columns whose observed values are constant within each of `groups`."""
    flags = may_be_constant(values, groups)
    for j in np.flatnonzero(flags):
        column = values[:, j]
        flags[j] = not (np.abs(column - _broadcast_group_values(column, groups)) > 0).any()
    return np.asarray(flags)


def fill_group_constants(values: FloatArray, groups: IntArray) -> tuple[FloatArray, list[int]]:
    """Fill missing values of columns that are constant within groups, such as an age noted once.

    Return the values, which are copied if any is filled, and the indices of the filled columns.
    """
    filled = list[int]()
    for j in np.flatnonzero(find_group_constants(values, groups)).tolist():
        column = _broadcast_group_values(values[:, j], groups)
        if np.isnan(column).sum() < np.isnan(values[:, j]).sum():
            values = values if filled else values.copy(order="F")
            values[:, j] = column
            filled.append(j)
    return values, filled


def _broadcast_group_values(column: FloatArray, groups: IntArray) -> FloatArray:
    """Return for each row the last observed value of its group, or NaN."""
    group_values, is_observed = np.full(groups.max(initial=0) + 1, np.nan), ~np.isnan(column)
    group_values[groups[is_observed]] = column[is_observed]
    return group_values[groups]


def _renumber_groups(groups: IntArray) -> IntArray:
    return (np.cumsum(np.bincount(groups) > 0) - 1)[groups]
