"""Hill climbing: apply the best addition, removal or reversal of an arc until none improves."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Literal

import networkx as nx
import numpy as np

from gbnx.data.moments import Data
from gbnx.data.samples import Sample, SampleStack
from gbnx.graphs.arrays import from_matrix, iterate_arcs, sort_topologically, to_matrix
from gbnx.graphs.constraints import ConstraintMatrices, Constraints
from gbnx.graphs.equivalence import compute_patterns
from gbnx.scores.gaussian import SCORES, GaussianScore
from gbnx.scores.local import LocalScore
from gbnx.scores.scoring import Score, build_local_score, check_score
from gbnx.search.climbing_loop import climb_graph
from gbnx.search.learner import Search, learn_graph, register_search
from gbnx.search.objectives import Objective
from gbnx.search.operators import AddEdge, RemoveEdge, ReverseEdge
from gbnx.search.structure import Structure
from gbnx.support.errors import check_choice, check_count
from gbnx.support.parallel import run_cancelable
from gbnx.support.progress import progress_bar
from gbnx.support.seeds import create_rng
from gbnx.support.types import BoolArray, FloatArray, IntArray, Missing, Nodes, Seed

__all__ = ["hill_climb"]

type Start = Literal["empty", "full", "random"] | nx.DiGraph
type Moves = list[tuple[int, int, int, float]]

MIN_ROWS_PER_COLUMN = 10
"""With fewer rows per column, BIC admits many false arcs, so the default is an extended BIC."""

_OPERATORS = (AddEdge, RemoveEdge, ReverseEdge)  # In the order of the loop's numbers for them.
_MAX_BATCHED_NODES = 200  # Up to this many nodes, a climb is too short to need Ctrl-C.
# From this many nodes, a climb runs on a thread so that Ctrl-C stops it.
_MIN_INTERRUPTIBLE_NODES = 60
_RANDOM_START_DEGREE = (
    2  # The mean degree of a random start, which links at most half of the pairs.
)


@dataclass(frozen=True)
class HillClimb(Search):
    """`hill_climb` on arrays."""

    breaks_ties_by_column: ClassVar[bool] = True
    records_path: ClassVar[bool] = True

    score: Score | None = None
    arc_penalty: float | None = None
    start: Start = "empty"
    restarts: int = 0
    perturb: int | None = None
    tabu: int = 0
    seed: Seed = 0
    progress: bool = False

    def __post_init__(self) -> None:
        check_count("restarts", self.restarts)
        check_count("tabu", self.tabu)
        check_score(self.score)
        if self.perturb is not None:
            check_count("perturb", self.perturb, minimum=1)
        if isinstance(self.start, nx.Graph):
            sort_topologically(self.start)
        else:
            check_choice("Unless it is a DAG, start", self.start, ("empty", "full", "random"))

    def run(self, sample: Sample, rules: ConstraintMatrices) -> Structure:
        nodes, order = sample.nodes, np.arange(len(sample.nodes))
        objective = Objective.from_sample(
            sample, rules, self._select_score(sample), self.arc_penalty
        )
        score, start = objective.score, self._build_start(sample, objective)
        is_long = len(nodes) >= _MIN_INTERRUPTIBLE_NODES and score.compiled

        def climb_from(dag: BoolArray, perturbations: FloatArray) -> Moves:
            climb = self._bind_climb(score, rules, dag, order, perturbations)
            return run_cancelable(climb, is_long=is_long)

        best = start.copy()
        moves = climb_from(best, np.empty(0))
        for perturbations in self._draw_perturbations(len(nodes)):
            dag = best.copy()
            restart_moves = climb_from(dag, perturbations)
            if sum(gain for *_, gain in restart_moves) > score.tie_tolerance:
                best, moves = dag, moves + restart_moves
        steps = ((_OPERATORS[kind](nodes[u], nodes[v]), gain) for kind, u, v, gain in moves)
        return objective.build_structure(best, steps, iterate_arcs(start, nodes))

    def find_structures(
        self, samples: Sequence[Sample], rules: ConstraintMatrices, orders: IntArray
    ) -> tuple[BoolArray, BoolArray]:
        """Share the setup among plain climbs, since on a small table it costs more than they do."""
        first, name = samples[0], self._select_score(samples[0])
        needs_design_step = first.between is not None or first.design.intervened
        # The first direction of a required link depends on the order.
        is_plain = self.start == "empty" and not (self.restarts or rules.linked.any())
        if needs_design_step or not is_plain or len(first.nodes) > _MAX_BATCHED_NODES:
            return super().find_structures(samples, rules, orders)
        scores: Iterator[LocalScore] = (
            GaussianScore.from_stack(samples, name, self.arc_penalty)
            if isinstance(samples, SampleStack) and name in (None, *SCORES)
            else (
                build_local_score(part, name, self.arc_penalty, rules.allowed) for part in samples
            )
        )
        dags = np.repeat(rules.required[None], len(samples), axis=0)
        unperturbed, stop = np.empty(0), np.zeros(1, np.bool_)
        for score, dag, order in zip(scores, dags, orders, strict=True):
            self._bind_climb(score, rules, dag, order, unperturbed)(stop)
        return dags, compute_patterns(dags, rules.allowed)

    def _bind_climb(
        self,
        score: LocalScore,
        rules: ConstraintMatrices,
        dag: BoolArray,
        order: IntArray,
        perturbations: FloatArray,
    ) -> Callable[[BoolArray], Moves]:
        """Bind all but the `stop` flag of `climb_graph`, which overwrites `dag`."""
        capacity = min(score.max_parents, len(dag))
        if capacity < len(dag):  # A start graph can exceed the score's limit.
            capacity = max(capacity, int(dag.sum(axis=0).max()))
        return partial(
            score.bind_kernel(climb_graph),
            score.allocate_workspace(capacity),
            dag,
            rules.allowed,
            rules.required | rules.linked,
            min(rules.max_parents, score.max_parents),
            order,
            int(self.tabu),
            perturbations,
            score.tie_tolerance,
        )

    def _select_score(self, sample: Sample) -> Score | None:
        """Return the `score` option, or its default for the shape of `sample`."""
        has_enough_rows = sample.moments.rows >= MIN_ROWS_PER_COLUMN * len(sample.nodes)
        return self.score or ("bic" if has_enough_rows else None)

    def _build_start(self, sample: Sample, objective: Objective) -> BoolArray:
        """Return the adjacency matrix that the `start` option asks for."""
        nodes, rules = sample.nodes, objective.rules
        # The search on the group means has its own rules, which another start could violate.
        if self.start == "empty" or sample.design.by_group:
            return rules.build_minimal_dag()
        if isinstance(self.start, nx.DiGraph):
            return _complete_start(self.start, nodes, rules)
        # In an order that respects the tiers, forbidden arcs remove no link of a full graph.
        size, rng = len(nodes), create_rng(self.seed)
        preferred = np.arange(size) if self.start == "full" else rng.permutation(size)
        order = rules.find_feasible_order(rules.sort_by_tier(preferred))
        dag, rank = rules.build_minimal_dag(order), np.argsort(order)
        optional = rules.allowed & (rank[:, None] < rank) & ~dag
        if self.start == "random":
            optional &= rng.random((size, size)) < min(0.5, _RANDOM_START_DEGREE / max(size - 1, 1))
        return dag | (optional & (optional.cumsum(axis=0) + dag.sum(axis=0) <= objective.limit))

    def _draw_perturbations(self, size: int) -> Iterator[FloatArray]:
        if self.restarts:
            rng = create_rng(self.seed)
            with progress_bar("Restarts", self.restarts, self.progress) as advance:
                for _ in range(self.restarts):
                    yield rng.random(self.perturb or size)
                    advance(1)


def _complete_start(G: nx.DiGraph, nodes: Nodes, rules: ConstraintMatrices) -> BoolArray:
    """Return the adjacency matrix of the start graph `G`, plus the required arcs."""
    dag = to_matrix(G.edges, nodes)
    dag |= rules.build_minimal_dag() & ~(dag.T & rules.linked)
    rules.check_dag(dag, nodes, "The start")
    sort_topologically(from_matrix(dag, nodes))
    return dag


@register_search(HillClimb)
def hill_climb(
    data: Data,
    *,
    constraints: Constraints | None = None,
    score: Score | None = None,
    arc_penalty: float | None = None,
    start: Start = "empty",
    restarts: int = 0,
    perturb: int | None = None,
    tabu: int = 0,
    trace: list[Any] | None = None,
    seed: Seed = 0,
    missing: Missing = "error",
    progress: bool = True,
) -> nx.DiGraph:
    """Learn a DAG by adding, removing or reversing the best arc until none improves the score.

    With ``score="bic"`` this gives the graph of bnlearn's ``hc``. It is fast, but stops at the
    first local optimum, which depends on the order of the columns: `learn` is more accurate.

    Parameters
    ----------
    data
        A table, or its `Moments`.
    constraints
        Prior knowledge, which the result obeys.
    score
        As in `score`. By default BIC, or with fewer than ten rows per column an extended BIC that
        charges ``log(columns)`` more for each arc. The graph records which.
    arc_penalty
        The log-likelihood that each arc costs, in place of the score's own penalty.
    start
        "empty", "full", "random", or a DAG. Required arcs are added to it.
    restarts
        How many times to disturb the best graph so far and climb again.
    perturb
        How many arcs a restart removes or reverses at random. By default, one per node.
    tabu
        At an optimum, take up to this many steps that do not improve, never returning to any of
        as many latest graphs. bnlearn's ``tabu`` is ``tabu=10``.
    trace
        A list, to which each step from the start to the result is appended, as a pair of the
        operator and the change in score.
    seed
        For restarts and a random start. The default makes every run the same.
    missing
        "error", "drop" or "em".
    progress
        Show a bar during long restarts.

    Returns
    -------
    DiGraph
        A DAG whose arcs have the attribute `compelled`.

    Examples
    --------
    >>> import pandas as pd
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 200))
    >>> data = pd.DataFrame({"a": a, "b": b, "c": a + b + noise})
    >>> steps = []
    >>> G = hill_climb(data, trace=steps)
    >>> sorted(G.edges)
    [('a', 'c'), ('b', 'c')]
    >>> steps[0]
    (AddEdge(tail='b', head='c'), 38.5...)
    """
    search = HillClimb(score, arc_penalty, start, restarts, perturb, tabu, seed, progress)
    return learn_graph("hill_climb", search, data, constraints, missing, progress, trace)
