"""Block insertion: a move that gives a node many parents at once.

Parents are otherwise added one at a time, so a node with many weak causes, such as a sum score, can
get none: no single gain exceeds the penalty. The precision matrix shows them jointly.
"""

import numpy as np

from gbnx.search.orders.search_state import OrderSearchState, OrderSolution
from gbnx.support.types import BoolArray, FloatArray

_MIN_BLOCK_SIZE = 3  # Single-parent moves find smaller sets.
_MAX_FAILURES = 3  # The search ends after this many blocks that do not improve the score.


def insert_parent_blocks(search: OrderSearchState, start: OrderSolution) -> bool:
    """Move `search` to a better solution than `start`, and return whether one was found."""
    score = search.objective.score
    residual_df = score.rows - search.size
    if residual_df < 2 or (precision := score.compute_precision()) is None:
        return False
    squared_partials = precision**2 / np.outer(precision.diagonal(), precision.diagonal())
    is_significant = residual_df * squared_partials > 2 * score.penalty * (1 - squared_partials)
    squared_partials *= search.objective.rules.allowed & is_significant
    # The terms of a sum all depend on each other, but the total has the highest precision.
    priority = np.log(precision.diagonal()).round(6)  # Rounding error must not break a tie.

    best, untried, failures = start, np.ones(search.size, np.bool_), 0
    while failures < _MAX_FAILURES:
        block_sizes = np.count_nonzero(squared_partials * ~_find_blanket_pairs(best.dag), axis=0)
        block_sizes *= untried & (block_sizes >= _MIN_BLOCK_SIZE)
        if not block_sizes.any():
            break
        v = int((priority * block_sizes).argmax())
        untried[v] = False
        is_allowed = _add_parent_block(search, best, v, squared_partials[:, v])
        if is_allowed and search.value > best.value + score.tie_tolerance:
            best = search.solution
        else:
            failures += 1
    if best is not start:
        search.set_solution(best.order, best.dag)
    return best is not start


def _find_blanket_pairs(dag: BoolArray) -> BoolArray:
    """Flag the pairs in each other's Markov blanket: those that are linked or share a child."""
    in_blanket = dag.copy()
    for child in np.flatnonzero(dag.any(axis=0)):
        members = np.append(dag[:, child].nonzero(), child)
        in_blanket[members[:, None], members] = True
    return in_blanket


def _add_parent_block(
    search: OrderSearchState, start: OrderSolution, v: int, weights: FloatArray
) -> bool:
    """Make `v` a child of the nodes with nonzero `weights`. Return whether the rules allow it."""
    rules, dag = search.objective.rules, start.dag.copy()
    parents = np.argsort(-weights.round(9), kind="stable")[: np.count_nonzero(weights)]
    parents = parents[: max(search.objective.limit - int(dag[:, v].sum()), 0)]
    dag[parents, v] = True
    sort_keys = np.argsort(start.order).astype(np.float64)
    sort_keys[v] = sort_keys[[v, *parents]].max() + 0.5  # Just after its last parent, if later.
    order = rules.find_feasible_order(np.argsort(sort_keys))
    rank = np.argsort(order)
    dag = (dag | rules.linked) & (rank[:, None] < rank)
    if not len(parents) or dag.sum(axis=0).max() > search.objective.limit:
        return False
    search.set_solution(order, dag)
    return True
