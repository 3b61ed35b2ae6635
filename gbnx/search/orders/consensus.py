"""The consensus of the graphs that score near the best one.

With few rows, many graphs score almost alike, and the best has some spurious arcs. Sweeps at
temperature 1, with random perturbations of each link's penalty, visit graphs roughly in proportion
to their posterior. The frequency of each arc then sets its penalty in a last search, whose result
is a DAG within the rules.
"""

import math

import numpy as np

from gbnx.graphs.equivalence import compute_patterns
from gbnx.scores.gaussian import get_standard_penalty
from gbnx.search.orders.search_state import OrderSearchState
from gbnx.support.progress import progress_bar
from gbnx.support.types import BoolArray, FloatArray


class ConsensusSettings:
    """The settings of `find_consensus`. Penalties and losses are in units of log-likelihood.

    Attributes
    ----------
    min_rounds, max_rounds
        The number of perturbations. If the budget allows under `min_rounds`, there is no consensus.
    sweeps_per_round, final_sweeps
        Each sweep of a round casts one vote. The final sweeps are at temperature 0.
    noise_scale
        The scale of the logistic noise on a link's penalty.
    max_loss
        The loss beyond which a node is moved no further.
    vote_weight, min_penalty
        A unanimous vote changes an arc's penalty by `vote_weight`, but not below `min_penalty`.
    """

    min_rounds, max_rounds = 6, 32
    sweeps_per_round, final_sweeps = 2, 4
    noise_scale = 0.8
    max_loss = 15.0
    vote_weight, min_penalty = 8.0, 1.0


def compute_density_penalty(rows: int, columns: int, arcs: int) -> float:
    """Return BIC's penalty, plus the log of the number of node pairs per arc."""
    pairs = columns * (columns - 1) / 2
    return get_standard_penalty("bic", rows, columns) + math.log(max(pairs / (arcs + 1), 1.0))


def find_consensus(search: OrderSearchState, budget: float, progress: bool) -> BoolArray:
    """Return the consensus DAG, or the current one if `budget` operations are too few."""
    settings = ConsensusSettings
    size, allowed, rng = search.size, search.objective.rules.allowed, np.random.default_rng(0)
    score, start, initial_cost = search.objective.score, search.solution, search.operation_count

    def set_penalties(change: FloatArray) -> None:
        search.set_score(
            score.add_penalties(by_arc=np.maximum(change, settings.min_penalty - score.penalty))
        )
        search.refit_parents()

    upper = ~np.tri(size, dtype=np.bool_)
    votes, rounds = np.zeros((size, size), np.uint8), 0
    with progress_bar("Averaging", 1.0, progress) as advance:
        completed = 0.0
        while completed < 1:
            noise = rng.logistic(scale=settings.noise_scale, size=(size, size)) * upper
            set_penalties(noise + noise.T)
            for _ in range(settings.sweeps_per_round):
                search.sweep_nodes(rng, 1.0, settings.max_loss)
                votes += compute_patterns(search.dag[None], allowed)[0]
            rounds += 1
            budget_used = (search.operation_count - initial_cost) / budget
            if rounds == 1 and budget_used * settings.min_rounds > 1:
                return start.dag
            previous, completed = completed, max(rounds / settings.max_rounds, budget_used)
            advance(completed - previous)

    # An arc with half of the votes keeps its penalty.
    half_count = rounds * settings.sweeps_per_round / 2
    set_penalties(settings.vote_weight * (1 - np.ascontiguousarray(votes.T) * (1 / half_count)))
    for _ in range(settings.final_sweeps):
        search.sweep_nodes(rng, 0.0, settings.max_loss + settings.vote_weight)
    return search.dag
