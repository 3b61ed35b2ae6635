"""The node attribute `outliers`, which tells `fit` the cells to leave out without holding them.

It is a JSON object such as ``{"count": 2, "above": 50}``: that many cells lie beyond the fences
`below` and `above`. A fence is a round number between the inliers and the outliers.

Format version 2 listed each cell's row and value. Without the table no fence can be placed, so such
a list becomes ``{"count": 2, "intervals": [[44.66..., 56.23...]]}``, until the next fit.
"""

import itertools
import json
import math
import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple, Self

import networkx as nx
import numpy as np

from gbnx.support.errors import GbnxWarning
from gbnx.support.types import BoolArray, FloatArray, IntArray
lazy from gbnx.data.dataset import Dataset
lazy from gbnx.data.tails import flag_outliers

_MAX_CELLS_IN_WARNING = 10
_INTERVALS_PER_DECADE = 10


class Outlier(NamedTuple):
    """One cell of a table. `row` is its label in the table's index."""

    column: Hashable
    row: Hashable
    value: float


@dataclass(frozen=True)
class OutlierRule:
    """The content of one node's attribute `outliers`."""

    count: int
    below: float = -math.inf
    above: float = math.inf
    intervals: tuple[tuple[float, float], ...] = ()

    @classmethod
    def from_column(cls, column: FloatArray, outlier_values: FloatArray) -> Self:
        """Return the rule whose fences separate `outlier_values` from the rest of `column`."""
        median, below, above = np.nanmedian(column), -math.inf, math.inf
        if len(low := outlier_values[outlier_values < median]):
            below = _find_round_number(low.max(), column[column > low.max()].min())
        if len(high := outlier_values[outlier_values > median]):
            above = _find_round_number(column[column < high.min()].max(), high.min())
        return cls(int(np.count_nonzero((column < below) | (column > above))), below, above)

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Parse the attribute, or the list of ``[row, value]`` that format version 2 stored."""
        fields = json.loads(text)
        if isinstance(fields, list):
            intervals = {_find_enclosing_interval(float(value)) for _, value in fields}
            return cls(len(fields), intervals=tuple(sorted(intervals)))
        rule = cls(**fields)
        bounds = tuple((float(lower), float(upper)) for lower, upper in rule.intervals)
        return cls(int(rule.count), float(rule.below), float(rule.above), bounds)

    def to_json(self) -> str:
        """Return the attribute, without the fields that have their default."""
        defaults = vars(OutlierRule(-1))
        return json.dumps({k: value for k, value in vars(self).items() if value != defaults[k]})

    def match_cells(self, column: FloatArray) -> BoolArray:
        """Return a mask of the cells of `column` that the rule leaves out.

        Sorting, resampling or correcting rows adds no distinct value beyond a fence. A column with
        more than `count` of them is in other units or from another table, and nothing matches.
        """
        mask = (column < self.below) | (column > self.above)
        for lower, upper in self.intervals:
            mask |= (lower < column) & (column < upper)
        if self.intervals and mask.sum() > self.count:
            distances = np.abs(column - np.nanmedian(column))
            mask &= distances >= np.sort(distances[mask])[-self.count]
        is_minority = 2 * mask.sum() < np.count_nonzero(~np.isnan(column))
        return mask & (is_minority and len(np.unique(column[mask])) <= self.count)


def read_outlier_rules(G: nx.DiGraph) -> dict[Hashable, OutlierRule]:
    """Return the rule of each node of `G` that has outliers."""
    rules = {}
    for node, text in G.nodes(data="outliers"):
        try:
            if text and (rule := OutlierRule.from_json(text)).count > 0:
                rules[node] = rule
        except ValueError, TypeError, OverflowError:
            raise ValueError(
                f"The attribute 'outliers' of {node!r} must be JSON such as "
                f"""'{{"count": 1, "above": 500}}', not {text!r}. Correct it, or delete it."""
            ) from None
    return rules


def record_outliers(G: nx.DiGraph, dataset: Dataset, outliers: dict[int, IntArray]) -> None:
    """Replace the attributes `outliers` of `G`. `outliers` has row indices by column index."""
    for node_attributes in G.nodes.values():
        node_attributes.pop("outliers", None)
    for j, row_indices in outliers.items():
        rule = OutlierRule.from_column(dataset.values[:, j], dataset.values[row_indices, j])
        G.nodes[dataset.nodes[j]]["outliers"] = rule.to_json()


def find_recorded_outliers(G: nx.DiGraph, dataset: Dataset) -> dict[int, IntArray]:
    """Return the row indices, by column index, of the cells of `dataset` that `G` leaves out.

    A column that has had outliers may have others in new rows, so detection runs on it again.
    """
    rules = {} if dataset.mode == "gaussian" else read_outlier_rules(G)
    outliers = {}
    for j, node in enumerate(dataset.nodes if rules else ()):
        if node in rules:
            column = dataset.values[:, j]
            if (mask := rules[node].match_cells(column) | flag_outliers(column)).any():
                outliers[j] = np.flatnonzero(mask)
    return outliers


def list_outliers(G: nx.DiGraph, dataset: Dataset) -> list[Outlier]:
    """Return the cells of `dataset` that `G` leaves out. They are individual data."""
    return [
        Outlier(dataset.nodes[j], label, value)
        for j, row_indices in find_recorded_outliers(G, dataset).items()
        for label, value in zip(
            dataset.index[row_indices].tolist(),
            dataset.values[row_indices, j].tolist(),
            strict=True,
        )
    ]


def warn_of_outliers(G: nx.DiGraph, dataset: Dataset, previous: nx.DiGraph | None = None) -> None:
    """Name by row the cells of `dataset` that `G` leaves out, unless `previous` covers them all."""
    previous_rules = {} if previous is None else read_outlier_rules(previous)
    if all(
        (rule := previous_rules.get(dataset.nodes[j]))
        and rule.match_cells(dataset.values[:, j])[row_indices].all()
        for j, row_indices in find_recorded_outliers(G, dataset).items()
    ):
        return
    outliers = list_outliers(G, dataset)
    cells = [f"{x:g} in row {row!r} of {v!r}" for v, row, x in outliers[:_MAX_CELLS_IN_WARNING]]
    if (count := len(outliers)) > len(cells):
        cells.append(f"and {count - len(cells)} more")
    subject = "1 gross outlier was" if count == 1 else f"{count} gross outliers were"
    warnings.warn(
        f"{subject} left out: {'; '.join(cells)}. Each node's attribute 'outliers' makes fit leave "
        "them out too. Correct them, or if they are right, delete that attribute.",
        GbnxWarning,
        stacklevel=4,
    )


def _find_round_number(lower: float, upper: float) -> float:
    """Return the number with the fewest digits strictly between `lower` and `upper`."""
    midpoint = float(lower + upper) / 2
    if not lower < midpoint < upper:  # They are adjacent floats.
        return midpoint
    first_decimals = -math.ceil(math.log10(max(abs(lower), abs(upper))))
    candidates = (round(midpoint, decimals) + 0.0 for decimals in itertools.count(first_decimals))
    return next(number for number in candidates if lower < number < upper)


def _find_enclosing_interval(value: float) -> tuple[float, float]:
    """Return the interval of a fixed logarithmic grid that contains `value`.

    The grid is offset by half a step, so that no round number is a bound.
    """
    if not value:
        return -1.0, 1.0
    step = round(math.log10(abs(value)) * _INTERVALS_PER_DECADE)
    bounds = (10 ** ((step + offset) / _INTERVALS_PER_DECADE) for offset in (-0.5, 0.5))
    lower, upper = sorted(math.copysign(bound, value) for bound in bounds)
    return lower, upper
