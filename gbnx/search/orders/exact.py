"""Exact search: the DAG with the highest score of all, for small tables."""

from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np

from gbnx.data.moments import Data
from gbnx.data.samples import Sample
from gbnx.graphs.constraints import ConstraintMatrices, Constraints
from gbnx.scores.scoring import Score, check_score
from gbnx.search.learner import Search, learn_graph, register_search
from gbnx.search.objectives import Objective
from gbnx.search.orders import subsets
from gbnx.search.structure import Structure
from gbnx.support.progress import progress_bar
from gbnx.support.types import BoolArray, Missing

__all__ = ["exact_search"]


@dataclass(frozen=True)
class ExactSearch(Search):
    """`exact_search` on arrays."""

    score: Score | None = None
    arc_penalty: float | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        check_score(self.score)

    def run(self, sample: Sample, rules: ConstraintMatrices) -> Structure:
        objective = Objective.from_sample(sample, rules, self.score, self.arc_penalty)
        if len(sample.nodes) > (max_nodes := objective.score.max_exact_nodes):
            raise ValueError(
                f"exact_search takes at most {max_nodes} columns with this score, as each one "
                f"doubles its time and memory, and the table has {len(sample.nodes)}. Use learn "
                "or order_search."
            )
        return objective.build_structure(find_best_dag(objective, self.progress))


def find_best_dag(objective: Objective, progress: bool = False) -> BoolArray:
    """Return the DAG with the highest score within the rules."""
    score, rules, size = objective.score, objective.rules, len(objective.rules.allowed)
    # Each node's forbidden, required and linked parents, as bit sets without its own bit.
    bits = 1 << np.arange(size)
    masks = (bits @ np.array([~rules.allowed, rules.required, rules.linked])).T
    lower_bits, upper_bits = masks & (bits - 1)[:, None], (masks >> 1) & -bits[:, None]
    masks = np.ascontiguousarray(lower_bits | upper_bits)

    table = np.empty((size, 1 << (size - 1)))
    counts = np.bitwise_count(np.arange(table.shape[1], dtype=np.int32)).view(np.int8)
    with progress_bar("Searching", size, progress) as advance:
        for v, row in enumerate(score.tabulate_scores(table, masks, rules.max_parents)):
            subsets.keep_best_subsets(row, counts, masks[v], objective.limit, rules.max_parents)
            advance(1)
    dag = np.zeros((size, size), np.bool_)
    subsets.select_best_dag(table, masks, score.tie_tolerance, np.empty(1 << size), dag)
    return dag


@register_search(ExactSearch)
def exact_search(
    data: Data,
    *,
    constraints: Constraints | None = None,
    score: Score | None = None,
    arc_penalty: float | None = None,
    trace: list[Any] | None = None,
    missing: Missing = "error",
    progress: bool = True,
) -> nx.DiGraph:
    """Return the DAG with the highest score of all that obey the constraints.

    Time and memory double with each column, and more than 24 columns are refused. As in every
    search, no node is given more parents than half the distinct rows, unless they are required.

    Parameters
    ----------
    data
        A table, or its `Moments`.
    constraints
        Prior knowledge, which the result obeys.
    score
        As in `score`. By default an extended BIC, as in `order_search`. A function of your own
        is called for every possible parent set, and limits the table to 16 columns.
    arc_penalty
        The log-likelihood that each arc costs, in place of the score's own penalty.
    trace
        A list, to which the steps that build the result from the empty graph are appended, each as
        a pair of an `AddEdge` and the change in score.
    missing
        "error", "drop" or "em".
    progress
        Show a bar during a long search.

    Returns
    -------
    DiGraph
        A DAG whose arcs have the attribute `compelled`.

    Examples
    --------
    >>> import pandas as pd
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 200))
    >>> sorted(exact_search(pd.DataFrame({"a": a, "b": b, "c": a + b + noise}), score="bic").edges)
    [('a', 'c'), ('b', 'c')]

    References
    ----------
    Silander and Myllymäki (2006), A simple approach for finding the globally optimal Bayesian
    network structure.
    """
    return learn_graph(
        "exact_search",
        ExactSearch(score, arc_penalty, progress),
        data,
        constraints,
        missing,
        progress,
        trace,
    )
