"""Repeated structure learning on row selections of one table: resamples and folds."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from gbnx.data.blocks import Blocks
from gbnx.data.correlations import Correlations, select_flagged
from gbnx.data.dataset import Dataset, TableLike, as_dataset
from gbnx.data.degeneracy import check_varying
from gbnx.data.design.detection import apply_table_defaults
from gbnx.data.design.resampling import ResamplingBlocks, ResidualRows
from gbnx.data.samples import RowSelections, Sample, reduce_rows, to_row_major
from gbnx.graphs.arrays import sort_topologically, to_matrix, to_pattern_matrix
from gbnx.graphs.constraints import ConstraintMatrices, Constraints, build_constraint_matrices
from gbnx.search.learner import (
    CURRENT_RESAMPLE,
    Learner,
    Search,
    build_search,
    unwrap_partial,
    validate_sample,
)
from gbnx.search.structure import Structure, stack_structures
from gbnx.support.seeds import create_rng
from gbnx.support.types import BoolArray, IntArray, Missing, Seed

_BATCH_CELLS = 1 << 18  # The size of a batch of resamples, in array elements.
_USER_LEARNER_BATCH_SIZE = 4  # The batch size for a user-defined learner, which may be slow.


class LearnedBatch(NamedTuple):
    """Samples, and the stacked DAGs and patterns that were learned from them."""

    samples: Sequence[Sample]
    dags: BoolArray
    patterns: BoolArray


@dataclass(frozen=True)
class _FixedGraph(Search):
    """The search that always returns `G`."""

    G: nx.DiGraph

    def run(self, sample: Sample, rules: ConstraintMatrices) -> Structure:
        dag = to_matrix(self.G.edges, sample.nodes)
        return Structure(dag, dag)

    def find_structure(
        self, sample: Sample, rules: ConstraintMatrices, order: IntArray | None = None
    ) -> Structure:
        return self.run(sample, rules)


@dataclass(frozen=True)
class Relearner:
    """A checked table and a learner. Built-in learners run on arrays; others get a DataFrame."""

    table: Dataset
    moments: Correlations
    constraints: Constraints | None
    rules: ConstraintMatrices
    learner: Learner | Search
    blocks: Blocks | None = None  # The encoding that was selected on the whole table.
    between: Correlations | None = None  # As in `Sample`.

    @classmethod
    def from_learner(
        cls, data: TableLike, learner: Learner, constraints: Constraints | None, missing: Missing
    ) -> Relearner:
        """Validate the input once. `constraints` and `missing` may also be bound to `learner`."""
        constraints, missing = resolve_bound_options(learner, constraints, missing)
        table = to_row_major(as_dataset(apply_table_defaults(data), missing=missing))
        full_sample = Sample.from_rows(table)
        rules = validate_sample(full_sample, constraints)
        search = build_search(learner)
        blocks = (search.encode_sample(full_sample, rules) if search else full_sample).blocks
        return cls(
            table,
            full_sample.moments,
            constraints,
            rules,
            search or learner,
            blocks,
            full_sample.between,
        )

    @classmethod
    def from_graph(
        cls, data: TableLike, G: nx.DiGraph, constraints: Constraints | None, missing: Missing
    ) -> Relearner:
        """Return a relearner on the nodes of the DAG `G` that always returns `G`."""
        sort_topologically(G)
        table = to_row_major(as_dataset(apply_table_defaults(data, G), columns=G, missing=missing))
        moments = Sample.from_rows(table).moments
        check_varying(moments)
        rules = build_constraint_matrices(constraints, table.nodes)
        rules.check_dag(to_matrix(G.edges, table.nodes), table.nodes)
        return cls(table, moments, constraints, rules, _FixedGraph(G))

    @property
    def batch_size(self) -> int:
        """The number of row selections per batch."""
        rows, columns = self.table.values.shape
        cells = columns * (rows + 4 * columns)  # The rows, and a few square matrices.
        batch_size = max(_BATCH_CELLS // cells, 1)
        is_built_in = isinstance(self.learner, Search)
        return batch_size if is_built_in else min(batch_size, _USER_LEARNER_BATCH_SIZE)

    @cached_property
    def _net_rows(self) -> ResidualRows | None:
        return ResidualRows.from_table(self.table, self.moments)

    def learn_batch(self, row_indices: RowSelections, orders: IntArray) -> LearnedBatch:
        """Learn from each row of `row_indices`, with the columns in the same row of `orders`."""
        samples: Sequence[Sample]
        has_dependent_rows = self.table.groups is not None or self.table.time is not None
        # A fold of dependent rows must not share the levels and trend of the whole table.
        is_drawn = isinstance(row_indices, list) or not has_dependent_rows
        if is_drawn and self._net_rows is not None:
            samples = [
                Sample(self._net_rows.compute_moments(rows), self.table, rows)
                for rows in row_indices
            ]
        else:
            samples = reduce_rows(self.table, row_indices, self.moments.distinct_rows)
        if not isinstance(self.learner, Search):
            structures = map(
                partial(self._run_user_learner, self.learner),
                row_indices,
                orders,
                samples,
                strict=True,
            )
            return LearnedBatch(samples, *stack_structures(structures))
        if self.blocks is not None:
            samples = [replace(sample, encoded_blocks=self.blocks) for sample in samples]
        return LearnedBatch(samples, *self.learner.find_structures(samples, self.rules, orders))

    def _run_user_learner(
        self, learner: Learner, rows: IntArray, order: IntArray, sample: Sample
    ) -> Structure:
        """Run a user-defined `learner`, without the columns that are constant in `rows`."""
        nodes, is_varying = sample.nodes, sample.moments.std > 0
        resample = self.table.take(rows).replace(index=pd.RangeIndex(len(rows)))
        frame = resample.to_frame(named=True).iloc[:, order[is_varying[order]]]
        options: dict[str, Any] = {}
        if self.constraints is not None and _accepts_option(learner, "constraints"):
            options["constraints"] = self.constraints.among(select_flagged(nodes, is_varying))
        if self.table.has_missing and _accepts_option(learner, "missing"):
            options["missing"] = "em"
        with CURRENT_RESAMPLE.set(resample):
            G = learner(frame, **options) if is_varying.any() else nx.DiGraph()

        sort_topologically(G)
        dag = to_matrix(G.edges, nodes)
        dropped_arcs = self.rules.build_minimal_dag() & ~np.outer(is_varying, is_varying)
        self.rules.check_dag(dag | dropped_arcs, nodes, "The learner's graph")
        if all("compelled" in attributes for _, _, attributes in G.edges(data=True)):
            return Structure(dag, to_pattern_matrix(G, nodes) & self.rules.allowed)
        return Structure.from_dag(dag, self.rules)


def resolve_bound_options(
    learner: Learner, constraints: Constraints | None, missing: Missing
) -> tuple[Constraints | None, Missing]:
    """Return the constraints and `missing`, whether given here or bound to the learner."""
    if not callable(learner):
        raise TypeError(
            "The learner must be a function such as gbnx.hill_climb, not a "
            f"{type(learner).__name__}. Give it options with functools.partial."
        )
    bound = unwrap_partial(learner)[1]
    if constraints is None:
        constraints = bound.get("constraints")
    elif bound.get("constraints") not in (None, constraints):
        raise ValueError("The learner already has other constraints. Give them only once.")
    return constraints, bound.get("missing", missing) if missing == "error" else missing


def _accepts_option(function: Learner, option: str) -> bool:
    parameters = inspect.signature(function).parameters
    return option in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


@dataclass(frozen=True)
class Resamples:
    """The rows and column orders of numbered resamples, independent of how they are batched."""

    entropy: int
    rows: int
    columns: int
    shuffle: bool
    half: bool
    units: ResamplingBlocks | None

    @classmethod
    def from_table(
        cls, table: Dataset, seed: Seed, shuffle: bool = True, half: bool = False
    ) -> Resamples:
        """Plan resamples of `table`: of its rows, of its groups, or of blocks of time."""
        rows, columns = table.values.shape
        if half and rows < 4:
            raise ValueError(f"half=True needs at least 4 rows, but the table has {rows}.")
        return cls(
            int(create_rng(seed).integers(2**63)),
            rows,
            columns,
            shuffle,
            half,
            ResamplingBlocks.from_table(table),
        )

    def draw_batch(self, numbers: range) -> tuple[RowSelections, IntArray]:
        """Return, for each of `numbers`, the rows picked and the order of the columns."""
        # Each uniform number takes one step of the generator, so any resample can be jumped to.
        unit_count = self.rows if self.units is None else len(self.units)
        draws_per_resample = unit_count + self.columns
        stream = np.random.PCG64(self.entropy).advance(numbers.start * draws_per_resample)
        uniform = np.random.Generator(stream).random((len(numbers), draws_per_resample))
        row_draws, column_draws = uniform[:, :unit_count], uniform[:, unit_count:]
        row_indices: RowSelections
        if self.units is not None:
            row_indices = [self.units.draw_rows(draws, self.half) for draws in row_draws]
        elif self.half:
            row_indices = np.sort(row_draws.argpartition(self.rows // 2)[:, : self.rows // 2])
        else:
            row_indices = (row_draws * self.rows).astype(np.int64)
        if not self.shuffle:
            column_draws[:] = np.arange(self.columns)
        return row_indices, column_draws.argsort()
