"""What all learners share: the conversion of a table to arrays, and of the result to a graph.

A learner is a public function plus a `Search`, which holds its options and works on arrays alone.
`bootstrap` and `cross_validate` call the `Search` directly, and so build no table and no graph.
"""

import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any, ClassVar

import networkx as nx
import numpy as np
import pandas as pd

from gbnx.data.correlations import Correlations
from gbnx.data.dataset import Dataset, as_dataset
from gbnx.data.degeneracy import check_full_rank, check_varying
from gbnx.data.design.detection import warn_of_dependence
from gbnx.data.moments import Data
from gbnx.data.samples import Sample
from gbnx.graphs.arrays import iterate_arcs
from gbnx.graphs.constraints import ConstraintMatrices, Constraints, build_constraint_matrices
from gbnx.graphs.level_attribute import record_levels
from gbnx.graphs.outlier_attribute import warn_of_outliers
from gbnx.model_selection.specification import select_model
from gbnx.scores.samples import as_sample
from gbnx.search.designs import add_design_rules, add_group_level_links, orient_by_interventions
from gbnx.search.operators import AddEdge
from gbnx.search.structure import Step, Structure, stack_structures
from gbnx.support.errors import check_trace
from gbnx.support.progress import progress_bar
from gbnx.support.types import BoolArray, IntArray, Missing, Nodes
lazy from gbnx.search.encoding.selection import select_encoding

type Learner = Callable[..., nx.DiGraph]

_TIE_DIGITS = 7  # The canonical order ignores smaller differences, which can be rounding error.

CURRENT_RESAMPLE: ContextVar[Dataset | None] = ContextVar("current_resample", default=None)
"""The resample on which a user-defined learner, which may call a built-in one, is running.

It has the design and kinds that the learner's DataFrame cannot hold.
"""


@dataclass(frozen=True)
class Search(ABC):
    """A learner on arrays. Subclasses are frozen dataclasses whose fields are its options."""

    breaks_ties_by_column: ClassVar[bool] = False
    """If false, `run` gets the columns in an order set by the data, whatever order they came in."""

    records_path: ClassVar[bool] = False
    """If true, the search records its steps, and the graph is always built from them."""

    selects_by_default: ClassVar[bool] = False
    """If true, transforms and splines are selected even without ``kinds="auto"``."""

    def encode_sample(self, sample: Sample, rules: ConstraintMatrices) -> Sample:
        """Return a whole table's `sample` with its encoding, which its resamples then share."""
        if self.selects_terms(sample.source):
            sample = select_encoding(sample, rules, compute_canonical_order(sample.moments))
        return sample if sample.encoded_blocks else replace(sample, encoded_blocks=sample.blocks)

    def selects_terms(self, table: Dataset | None) -> bool:
        """Return whether transforms and splines are to be selected for `table`."""
        return table is not None and (
            table.mode == "auto" or (self.selects_by_default and not table.mode)
        )

    @abstractmethod
    def run(self, sample: Sample, rules: ConstraintMatrices) -> Structure:
        """Learn a structure. A resample's constant or collinear columns must not raise an error."""

    def find_structure(
        self, sample: Sample, rules: ConstraintMatrices, order: IntArray | None = None
    ) -> Structure:
        """Search with the columns in `order`, and return the result in their original order."""
        if not self.breaks_ties_by_column:
            order = compute_canonical_order(sample.moments)
        if order is None:
            return self._run_by_design(sample, rules)
        structure = self._run_by_design(sample.select(order), rules.select_nodes(order))
        rank = np.argsort(order)
        restored = np.ix_(rank, rank)
        return replace(structure, dag=structure.dag[restored], pattern=structure.pattern[restored])

    def find_structures(
        self, samples: Sequence[Sample], rules: ConstraintMatrices, orders: IntArray
    ) -> tuple[BoolArray, BoolArray]:
        """Return the stacked DAGs and patterns of `samples`, each with its own column order."""
        return stack_structures(
            self.find_structure(sample, rules, order)
            for sample, order in zip(samples, orders, strict=True)
        )

    def _run_by_design(self, sample: Sample, rules: ConstraintMatrices) -> Structure:
        """Call `run`, then add the group-level links and the orientations from interventions."""
        structure = self.run(sample, rules)
        if sample.between is not None:
            dag = add_group_level_links(
                structure.dag, sample, rules, lambda r: self.find_structure(sample.by_group, r).dag
            )
            structure = Structure.from_dag(dag, rules, structure.details)
        if sample.intervention_flags:
            pattern = orient_by_interventions(structure.dag, structure.pattern, sample)
            structure = replace(structure, pattern=pattern)
        return structure


def compute_canonical_order(sample: Correlations) -> IntArray:
    """Order the columns by their sum of squared correlations, and by label on a tie."""
    squared_sums = np.einsum("ij,ij->i", sample.matrix, sample.matrix).round(_TIE_DIGITS).tolist()
    keys = [(-value, repr(node)) for value, node in zip(squared_sums, sample.nodes, strict=True)]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), np.int64)


def prepare_search(
    data: Data, constraints: Constraints | None, missing: Missing
) -> tuple[Sample, ConstraintMatrices]:
    """Validate a learner's input. Inside a resample, constant or absent columns are allowed."""
    if (resample := CURRENT_RESAMPLE.get()) is None:
        sample = as_sample(data, missing)
        return sample, validate_sample(sample, constraints)
    if isinstance(data, pd.DataFrame):  # The whole table has been checked for missing-value codes.
        data = as_dataset(data, missing=missing)
    sample = as_sample(data, missing)
    if (table := sample.source) is not None:
        if not (table.mode or table.stated_kinds):
            stated = {u: kind for u, kind in resample.stated_kinds.items() if u in table.nodes}
            table = table.replace(mode=resample.mode, stated_kinds=stated, ordered=resample.ordered)
            sample = replace(sample, source=table)
        if resample.design and not table.design and table.index.equals(resample.index):
            sample = Sample.from_rows(table.replace(design=resample.design))
    rules = build_constraint_matrices(constraints and constraints.among(sample.nodes), sample.nodes)
    return sample, add_design_rules(rules, sample)


def validate_sample(sample: Sample, constraints: Constraints | None) -> ConstraintMatrices:
    """Return the rules for a whole table. Raise ValueError for constant or collinear columns."""
    rules = build_constraint_matrices(constraints, sample.nodes)
    check_varying(sample.moments)
    for moments in sample.get_checked_moments():
        check_full_rank(moments)
    if sample.source is not None:
        warn_of_dependence(sample.source)
    return add_design_rules(rules, sample)


def learn_graph(
    name: str,
    search: Search,
    data: Data,
    constraints: Constraints | None,
    missing: Missing,
    progress: bool,
    trace: list[Step] | None = None,
) -> nx.DiGraph:
    """Run `search` on `data`, and return the graph of the public learner called `name`."""
    check_trace(trace)
    with progress_bar("Learning", progress=progress):
        sample, rules = prepare_search(data, constraints, missing)
        sample = search.encode_sample(sample, rules)
        structure = search.find_structure(sample, rules)
    G = _build_graph(structure, sample.nodes, trace, search.records_path)
    G.graph.update(learner=name, rows=sample.moments.rows, **structure.details)
    if structure.path is not None:
        G.graph["score_value"] = structure.path.compute_score()
    if (table := sample.source) is None:
        return record_levels(G, data)
    if search.selects_terms(table):
        with progress_bar("Choosing the equations", progress=progress):
            select_model(G, table)
        warn_of_outliers(G, table)
    else:
        nx.set_node_attributes(G, dict(table.stated_kinds), "kind")
    return record_levels(G, table)


def _build_graph(
    structure: Structure, nodes: Nodes, trace: list[Step] | None, records_path: bool
) -> nx.DiGraph:
    """Build the graph of `structure` from operators, and append those to `trace`."""
    G: nx.DiGraph = nx.empty_graph(nodes, nx.DiGraph)
    if structure.path is not None and (records_path or trace is not None):
        G.add_edges_from(structure.path.start)
        steps = structure.path.steps
    else:  # Replaying the search would cost more than the search.
        steps = ((AddEdge(*arc), math.nan) for arc in iterate_arcs(structure.dag, nodes))
    for operator, change in steps:
        operator.edit(G)
        if trace is not None:
            trace.append((operator, float(change)))
    index = {node: i for i, node in enumerate(nodes)}
    for tail, children in G.adjacency():  # This is faster than `G.edges`.
        for head, attributes in children.items():
            attributes["compelled"] = not structure.pattern.item(index[head], index[tail])
    return G


_SEARCHES: dict[Learner, tuple[type[Search], dict[str, Any]]] = {}


def register_search[L: Learner](search: type[Search], **fixed: Any) -> Callable[[L], L]:
    """Declare that a learner runs `search`, whose fields are its own options and `fixed`."""

    def register_learner(learner: L) -> L:
        _SEARCHES[learner] = search, fixed
        return learner

    return register_learner


def unwrap_partial(learner: Learner) -> tuple[Learner, dict[str, Any]]:
    """Return the function inside a `functools.partial`, and the options bound to it."""
    if isinstance(learner, partial) and not learner.args:
        return learner.func, dict(learner.keywords)
    return learner, {}


def build_search(learner: Learner) -> Search | None:
    """Return a built-in learner's search, configured for resamples, or None for any other."""
    function, options = unwrap_partial(learner)
    if not inspect.isfunction(function) or function not in _SEARCHES:
        return None
    for option in ("score", "test"):
        if callable(options.get(option)):
            raise ValueError(
                f"Your own {option} would never see the resampled rows, so every resample would "
                f"give the same graph. Pass {option}=gbnx.FromRows(build), where build(rows) "
                f"returns the {option} for a DataFrame."
            )
    search, fixed = _SEARCHES[function]
    bound = inspect.signature(function).bind_partial(**options)
    bound.apply_defaults()
    settings = {**bound.arguments, **fixed, "n_jobs": 1, "progress": False, "is_resample": True}
    return search(**{option.name: settings[option.name] for option in fields(search)})
