"""`learn`, the default structure learner."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import networkx as nx
import numpy as np

from gbnx.data.correlations import Correlations
from gbnx.data.moments import Data
from gbnx.data.samples import Sample
from gbnx.graphs.constraints import ConstraintMatrices, Constraints
from gbnx.scores.gaussian import get_default_penalty
from gbnx.search.learner import Search, learn_graph, register_search
from gbnx.search.objectives import Objective
from gbnx.search.orders.annealing import Annealer, run_short_search
from gbnx.search.orders.consensus import compute_density_penalty, find_consensus
from gbnx.search.orders.exact import find_best_dag
from gbnx.search.orders.restarts import Restarts
from gbnx.search.orders.search_state import OrderSearchState
from gbnx.search.structure import Structure
from gbnx.support.types import BoolArray, Missing

__all__ = ["learn"]

MAX_EXACT_COLUMNS = 14
"""Up to here, exact search takes no longer than order search."""


class LearnSettings:
    """The settings of `learn` beyond `MAX_EXACT_COLUMNS`, tuned in benchmarks/results/tuning.md.

    Attributes
    ----------
    budget, budget_columns, budget_exponent
        The operation count of the first search for up to `budget_columns` columns: a few tenths of
        a second. Beyond, it grows with the column count to the power `budget_exponent`.
    max_restarts, restart_budget_factor
        The limits of the restarts: on their number, and on their total cost relative to `budget`.
    tolerated_bartlett_factor
        The small-sample bias of the likelihood ratio that is left uncorrected.
    consensus_budget_factor, consensus_rows_per_column
        The cost of the consensus relative to `budget`, up to that many rows per column. With more
        rows, few graphs score near the best, and the cost falls in proportion.
    resample_budget_factor, resample_penalty_factor, resample_seed_rows
        A resample gets one short search, with no restarts or consensus. The higher penalty removes
        as many false arcs as the consensus would. Its first row indices seed the search.
    max_distinct_rows_per_column, max_copies_per_row
        Duplicate rows raise the penalty only within these limits.
    """

    budget, budget_columns, budget_exponent = 2.5e9, 100, 1.4
    max_restarts, restart_budget_factor = 4, 0.5
    tolerated_bartlett_factor = 1.1
    consensus_budget_factor, consensus_rows_per_column = 2, 10
    resample_budget_factor, resample_penalty_factor, resample_seed_rows = 0.125, 1.08, 16
    max_distinct_rows_per_column, max_copies_per_row = 2, 3


@dataclass(frozen=True)
class Learn(Search):
    """`learn` on arrays."""

    selects_by_default: ClassVar[bool] = True

    n_jobs: int | None = 1
    progress: bool = False
    is_resample: bool = False

    def run(self, sample: Sample, rules: ConstraintMatrices) -> Structure:
        settings, rows, columns = LearnSettings, sample.moments.rows, len(sample.nodes)
        objective = _build_objective(sample, rules, get_default_penalty(rows, columns))
        if columns <= MAX_EXACT_COLUMNS:
            return objective.build_structure(find_best_dag(objective))

        relative_width = max(columns / settings.budget_columns, 1)
        budget = settings.budget * relative_width**settings.budget_exponent
        if self.is_resample:
            return Structure.from_dag(_search_resample(sample, objective, budget), rules)

        annealer = Annealer(objective, budget)
        start = annealer.run_first(entropy=0, progress=self.progress).end
        first_cost = annealer.operation_count
        del annealer  # Free its cache: each restart allocates another.
        restart_budget = budget * settings.restart_budget_factor
        restart_count = min(int(restart_budget / first_cost), settings.max_restarts)
        restarts = Restarts(objective, start, entropy=0, budget=budget)
        best = restarts.find_best(restart_count, self.n_jobs, self.progress).end

        penalty = compute_density_penalty(rows, columns, int(best.dag.sum()))
        objective = _build_objective(sample, rules, penalty)
        search = OrderSearchState(objective)
        search.set_solution(best.order, best.dag)
        row_factor = min(settings.consensus_rows_per_column * columns / rows, 1.0)
        budget *= settings.consensus_budget_factor * row_factor
        if first_cost > budget:  # There would be too few votes.
            return objective.build_structure(search.dag)
        return objective.build_structure(find_consensus(search, budget, self.progress))


def _search_resample(sample: Sample, objective: Objective, budget: float) -> BoolArray:
    """Return the DAG of one short search, which is seeded by the rows that were drawn."""
    settings, rows, columns = LearnSettings, sample.moments.rows, len(sample.nodes)
    factor = settings.resample_penalty_factor * _compute_duplicate_factor(sample.moments)
    indices = sample.row_indices
    return run_short_search(
        objective,
        lambda arc_count: factor * compute_density_penalty(rows, columns, arc_count),
        entropy=0 if indices is None else int(indices[: settings.resample_seed_rows].sum()),
        budget=budget * settings.resample_budget_factor,
    )


def _build_objective(sample: Sample, rules: ConstraintMatrices, penalty: float) -> Objective:
    """Return the extended BIC with this `penalty`, plus Bartlett's small-sample correction.

    The likelihood ratio for a node's next parent is too large by the ratio of the row count to the
    residual degrees of freedom. The penalty rises by the part of that ratio that is not tolerated.
    """
    rows, penalty = sample.moments.rows, penalty * _compute_duplicate_factor(sample.moments)
    objective = Objective.from_sample(sample, rules, None, penalty)
    # The parameters are the earlier parents' slopes, the new slope, the intercept and the variance.
    residual_df = rows - (np.arange(len(sample.nodes)) + 3)
    bartlett_factors = rows / np.maximum(residual_df, 0.5)  # The floor keeps it positive.
    extra_penalties = penalty * np.maximum(
        bartlett_factors / LearnSettings.tolerated_bartlett_factor - 1, 0
    )
    return replace(objective, score=objective.score.add_penalties(extra_penalties))


def _compute_duplicate_factor(sample: Correlations) -> float:
    """Return the penalty's factor for duplicate rows in a wide table, such as a resample.

    Duplicates inflate spurious correlations. If nearly all rows are duplicates, they come from a
    designed experiment or from discrete columns, and count in full.
    """
    rows, distinct = sample.rows, sample.distinct_rows
    is_wide = distinct <= LearnSettings.max_distinct_rows_per_column * len(sample.nodes)
    if not is_wide or rows > LearnSettings.max_copies_per_row * distinct:
        return 1.0
    return (rows / distinct) ** 0.5  # The full ratio loses more true arcs than false ones.


@register_search(Learn)
def learn(
    data: Data,
    *,
    constraints: Constraints | None = None,
    trace: list[Any] | None = None,
    missing: Missing = "error",
    n_jobs: int | None = 1,
    progress: bool = True,
) -> nx.DiGraph:
    """Learn a DAG from a table, with nothing to tune.

    Up to 14 columns, this is `exact_search`. Beyond, it runs `order_search`, sets the penalty of an
    arc by how dense the graph turns out to be, and returns the DAG that the near-best graphs agree
    on. The result is the same for any order of the columns, units, run and `n_jobs`.

    Parameters
    ----------
    data
        A table, or its `Moments`.
    constraints
        Prior knowledge, which the result obeys.
    trace
        A list, to which the steps that build the result from the empty graph are appended, each as
        a pair of an `AddEdge` and the change in score.
    missing
        "error", "drop" or "em".
    n_jobs
        How many restarts run at a time; -1 for one per processor.
    progress
        Show a bar during a long search.

    Returns
    -------
    DiGraph
        A DAG whose arcs have the attribute `compelled`. The graph records its `score`, an extended
        BIC, with the `arc_penalty` and the `score_value`.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 200))
    >>> G = learn(pd.DataFrame({"a": a, "b": b, "c": a + b + noise}))
    >>> sorted(G.edges(data="compelled"))
    [('a', 'c', True), ('b', 'c', True)]
    """
    return learn_graph(
        "learn", Learn(n_jobs, progress), data, constraints, missing, progress, trace
    )
