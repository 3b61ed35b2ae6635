"""Order search: move one node at a time through a causal order, and let the arcs follow.

Hill climbing changes one arc at a time, and is stuck wherever several must change together. Moving
a node in the order reverses, adds and removes many arcs at once, and can never close a cycle.
"""

import itertools
import math
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import networkx as nx

from gbnx.data.moments import Data
from gbnx.data.samples import Sample
from gbnx.graphs.constraints import ConstraintMatrices, Constraints
from gbnx.scores.scoring import Score, check_score
from gbnx.search.learner import Search, learn_graph, register_search
from gbnx.search.objectives import Objective
from gbnx.search.orders.annealing import Annealer, AnnealingRun
from gbnx.search.orders.moves import MoveNode, build_node_move
from gbnx.search.orders.restarts import Restarts
from gbnx.search.orders.search_state import OrderSearchState
from gbnx.search.structure import Structure
from gbnx.support.errors import check_count
from gbnx.support.seeds import create_rng
from gbnx.support.types import Missing, Seed

__all__ = ["order_search"]

_DEFAULT_RESTARTS = 4


@dataclass(frozen=True)
class OrderSearch(Search):
    """`order_search` on arrays."""

    score: Score | None = None
    arc_penalty: float | None = None
    restarts: int | None = None
    seconds: float | None = None
    seed: Seed = 0
    n_jobs: int | None = 1
    progress: bool = False

    def __post_init__(self) -> None:
        check_score(self.score)
        if self.restarts is not None:
            check_count("restarts", self.restarts)
        if self.seconds is not None and not 0 < self.seconds < math.inf:
            raise ValueError(f"seconds must be positive and finite, not {self.seconds!r}.")

    def run(self, sample: Sample, rules: ConstraintMatrices) -> Structure:
        objective = Objective.from_sample(sample, rules, self.score, self.arc_penalty)
        entropy = int(create_rng(self.seed).integers(2**63))
        deadline = time.time() + (self.seconds or math.inf)
        first = Annealer(objective, deadline=deadline).run_first(entropy, self.progress)
        is_limited = self.restarts is not None or self.seconds is not None
        count = self.restarts if is_limited else _DEFAULT_RESTARTS
        restarts = Restarts(objective, first.end, entropy, deadline=deadline)
        best = restarts.find_best(count, self.n_jobs, self.progress)
        steps = itertools.chain(
            objective.iterate_additions(first.start.dag),
            _replay_moves(objective, first),
            _replay_moves(objective, best),
        )
        return objective.build_structure(best.end.dag, steps)


def _replay_moves(objective: Objective, run: AnnealingRun) -> Iterator[tuple[MoveNode, float]]:
    """Replay the moves of `run`, and yield those that change an arc."""
    search, nodes = OrderSearchState(objective), objective.nodes
    value, order, dag = run.start
    search.set_solution(order, dag)
    for sweep in run.sweeps:
        for v, target in zip(sweep.nodes.tolist(), sweep.targets.tolist(), strict=True):
            source = int(search.state.rank[v]) // 2
            search.move_node(v, target)
            if ((after := search.dag) != dag).any():
                yield build_node_move(dag, after, nodes, v, source, target), search.value - value
                dag, value = after, search.value


@register_search(OrderSearch)
def order_search(
    data: Data,
    *,
    constraints: Constraints | None = None,
    score: Score | None = None,
    arc_penalty: float | None = None,
    restarts: int | None = None,
    seconds: float | None = None,
    trace: list[Any] | None = None,
    seed: Seed = 0,
    missing: Missing = "error",
    n_jobs: int | None = 1,
    progress: bool = True,
) -> nx.DiGraph:
    """Search for the DAG with the highest score by moving nodes within a causal order.

    Each node takes its parents from the nodes before it, by grow-shrink. Early on a node may also
    move to a worse position; at the end, only to its best. The result does not depend on the order
    of the columns, nor on `n_jobs`.

    Parameters
    ----------
    data
        A table, or its `Moments`.
    constraints
        Prior knowledge, which the result obeys.
    score
        As in `score`. By default an extended BIC, which charges ``log(columns)`` more for each arc
        than BIC does. A function of your own should be on the scale of a log-likelihood.
    arc_penalty
        The log-likelihood that each arc costs, in place of the score's own penalty.
    restarts
        How many times to disturb the first result and search again. By default 4, or as many as
        `seconds` allows.
    seconds
        Return the best graph so far after searching this long, which makes the result depend on
        the machine. The starting order, and a pass over the nodes that has begun, are always
        finished.
    trace
        A list, to which each step from the empty graph to the result is appended, as a pair of the
        operator and the change in score: `AddEdge` up to the start, and then `MoveNode`.
    seed
        For the random choices. The default makes every run the same.
    missing
        "error", "drop" or "em".
    n_jobs
        How many restarts run at a time; -1 for one per processor.
    progress
        Show a bar during a long search.

    Returns
    -------
    DiGraph
        A DAG whose arcs have the attribute `compelled`.

    Examples
    --------
    >>> import gbnx
    >>> truth = gbnx.random_network(30, degree=4, seed=1)
    >>> gbnx.shd(truth, order_search(gbnx.sample(truth, 10_000, seed=1)))
    0

    References
    ----------
    Andrews, Ramsey, Sanchez-Romero, Camchong and Kummerfeld (2023), Fast scalable and accurate
    discovery of DAGs using the best order score search and grow-shrink trees.
    """
    search = OrderSearch(score, arc_penalty, restarts, seconds, seed, n_jobs, progress)
    return learn_graph("order_search", search, data, constraints, missing, progress, trace)
