"""The table of bootstrap strengths, whose columns hold all that `average` needs.

A property of a pair of nodes has a column, and one of the whole bootstrap is repeated down its
column. Only the first four columns are required, since a table may come from another program.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gbnx.data.frames import build_label_index
from gbnx.data.samples import Sample
from gbnx.graphs.arrays import iterate_arcs
from gbnx.graphs.constraints import ConstraintMatrices, Constraints, build_constraint_matrices
from gbnx.search.block_columns import BLOCK_COLUMNS, build_block_columns, read_block_columns
from gbnx.search.shared_links import PairCorrelations
from gbnx.support.errors import check_choice, find_indices
from gbnx.support.types import FloatArray, IntArray, Nodes

_CONSTRAINTS = ("free", "forbidden", "required", "required_link")
_DIGITS = 12  # The rounding error of another program must not cross a threshold.


def list_pairs(size: int) -> tuple[IntArray, IntArray]:
    """Return each row's tail and head index. A single node is paired with itself."""
    tails, heads = np.nonzero(~np.eye(size, dtype=np.bool_) | (size == 1))
    return tails, heads


def build_strengths_table(
    arcs: FloatArray, usable: FloatArray, sample: Sample, rules: ConstraintMatrices
) -> pd.DataFrame:
    """Tabulate how often each arc was learned, out of how often it was `usable`."""
    # Only these rows inform every node's equation.
    observational = sample.exclude_interventions(*sample.intervention_flags)
    moments, between = observational.moments, observational.between
    tails, heads = pairs = list_pairs(len(moments.nodes))
    links = (arcs + arcs.T)[pairs]
    names = build_label_index(moments.nodes).array
    codes = np.select([~rules.allowed, rules.required, rules.linked], [1, 2, 3])[pairs]
    columns = {
        "from": names.take(tails),
        "to": names.take(heads),
        "strength": links / np.maximum(usable[pairs], 1),
        "direction": arcs[pairs] / np.maximum(links, 1),
        "replicates": usable[pairs].astype(np.int64),
        "constraint": pd.Index(_CONSTRAINTS).array.take(codes),
        "max_parents": rules.max_parents,
        "correlation": moments.matrix[pairs],
        "rows": sample.moments.rows,
    }
    if moments.pair_rows is not None or between is not None or sample.intervention_flags:
        columns["pair_rows"] = moments.pair_sample_sizes[pairs]
    if (blocks := observational.blocks) is not None:
        columns |= build_block_columns(blocks, tails, heads)
        if (blocks.inflation > 1).any():
            columns["pair_rows"] = (moments.pair_sample_sizes / blocks.inflation)[pairs]
    if between is not None:
        is_group_level = (sample.group_level[:, None] | sample.group_level)[pairs]
        columns |= {
            "correlation": np.where(is_group_level, between.matrix[pairs], columns["correlation"]),
            "pair_rows": np.where(
                is_group_level, between.pair_sample_sizes[pairs], columns["pair_rows"]
            ),
            "between_groups": is_group_level,
            "group_correlation": between.matrix[pairs],
        }
    # Something was set in every row.
    if sample.intervention_flags and observational.moments is sample.moments:
        columns["pair_rows"] = 0.0
    return pd.DataFrame(columns, copy=False)


def check_strengths(strengths: object, *required_columns: str) -> None:
    """Raise unless `strengths` has the columns from, to, strength and `required_columns`."""
    if not isinstance(strengths, pd.DataFrame):
        raise TypeError(f"Expected the DataFrame from bootstrap, not a {type(strengths).__name__}.")
    find_indices(
        ["from", "to", "strength", *required_columns], list(strengths), "a column of the strengths"
    )


class Strengths(NamedTuple):
    """A validated table of strengths, with the node indices of each row."""

    table: pd.DataFrame
    nodes: Nodes
    tails: IntArray
    heads: IntArray

    @classmethod
    def from_table(cls, table: pd.DataFrame) -> Strengths:
        """Check `table`, and number its nodes in the order in which they appear."""
        check_strengths(table, "direction")
        ends = pd.concat([table["from"], table["to"]], ignore_index=True)
        numbers, nodes = pd.factorize(ends.array)
        if (numbers < 0).any():
            raise ValueError(
                "A row of the strengths lacks its 'from' or 'to'. If a node has a name such as "
                "'NA', read the file with keep_default_na=False."
            )
        return cls(table, tuple(nodes.tolist()), *numbers.reshape(2, -1))

    def _read_numbers(self, name: str, low: float, high: float) -> FloatArray:
        values = pd.to_numeric(self.table[name], errors="coerce").to_numpy(np.float64)
        rounded = values.round(_DIGITS)
        for row in np.flatnonzero(~((rounded >= low) & (rounded <= high))):
            tail, head = self.nodes[self.tails[row]], self.nodes[self.heads[row]]
            raise ValueError(f"The {name} of {tail!r} -> {head!r} must be from {low} to {high}.")
        return values

    def _build_matrix(self, values: np.ndarray, fill_value: Any) -> np.ndarray:
        matrix = np.full((len(self.nodes), len(self.nodes)), fill_value)
        matrix[self.tails, self.heads] = values
        np.fill_diagonal(matrix, fill_value)
        return matrix

    def read_symmetric(self, name: str, low: float, high: float) -> FloatArray:
        """Return a column as a symmetric matrix, NaN for a pair that has no row."""
        matrix = self._build_matrix(self._read_numbers(name, low, high), np.nan)
        return np.fmax(matrix, matrix.T)

    def read_frequencies(self) -> tuple[FloatArray, FloatArray]:
        """Return the matrices of strength and direction. One row is enough for a pair."""
        strength = self.read_symmetric("strength", 0, 1).round(_DIGITS)
        direction = self._build_matrix(self._read_numbers("direction", 0, 1), np.nan)
        direction = np.where(np.isnan(direction), 1 - direction.T, direction)
        return np.nan_to_num(strength), np.nan_to_num(direction).round(_DIGITS)

    def read_count(self, name: str) -> int | None:
        """Return the largest value of a column of counts, if the table has it."""
        if name not in self.table or self.table.empty:
            return None
        return int(self._read_numbers(name, 0, np.inf).max())

    def read_rules(self) -> ConstraintMatrices:
        """Return the constraints that the table records."""
        max_parents = self.read_count("max_parents")
        if "constraint" not in self.table:
            return build_constraint_matrices(Constraints(max_parents=max_parents), self.nodes)
        codes, constraint_names = pd.factorize(self.table["constraint"], use_na_sentinel=False)
        for constraint_name in constraint_names:
            check_choice("The column 'constraint'", constraint_name, _CONSTRAINTS)
        forbidden, required, linked = (
            self._build_matrix((constraint_names == constraint_name)[codes], False)
            for constraint_name in _CONSTRAINTS[1:]
        )
        # Going through Constraints finds the contradictions in a table that was edited.
        constraints = Constraints(
            required=iterate_arcs(required, self.nodes),
            required_links=iterate_arcs(linked, self.nodes),
            max_parents=max_parents,
        )
        rules = build_constraint_matrices(constraints, self.nodes)
        return replace(rules, allowed=rules.allowed & ~forbidden)

    def read_evidence(self) -> list[PairCorrelations]:
        """Return the correlations and their row counts, or nothing if a pair lacks them.

        Group-level pairs come in a second item, and have no rows in the first.
        """
        rows = "pair_rows" if "pair_rows" in self.table else "rows"
        if "correlation" not in self.table or rows not in self.table:
            return []
        matrix = self.read_symmetric("correlation", -1, 1)
        np.fill_diagonal(matrix, 1.0)
        if np.isnan(matrix).any():
            return []
        counts = np.nan_to_num(self.read_symmetric(rows, 0, np.inf))
        unit_widths = width = np.ones(matrix.shape, np.int64)
        if set(BLOCK_COLUMNS) <= set(self.table):
            matrix, width = read_block_columns(self.table, self.tails, self.heads, matrix)
        if not {"between_groups", "group_correlation"} <= set(self.table):
            return [PairCorrelations(matrix, counts, width)]
        is_group_level = self.read_symmetric("between_groups", 0, 1) == 1
        max_width = width.max(axis=0)
        within = matrix * ~is_group_level.repeat(max_width, axis=0).repeat(max_width, axis=1)
        numbers = np.outer(width.diagonal(), width.diagonal()) == 1  # Codes have no correlation.
        means = np.nan_to_num(self.read_symmetric("group_correlation", -1, 1), nan=1.0)
        return [
            PairCorrelations(within, counts * ~is_group_level, width),
            PairCorrelations(means, counts * is_group_level * numbers, unit_widths),
        ]
