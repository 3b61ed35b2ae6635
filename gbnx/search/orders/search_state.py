"""The mutable state of an order search: a causal order, its DAG, and the score cache."""

from functools import partial
from typing import NamedTuple

import numpy as np

from gbnx.scores.local import LocalScore
from gbnx.search.objectives import Objective
from gbnx.search.orders import node_reinsertion
from gbnx.search.orders.node_reinsertion import (
    CAPACITY,
    COUNT,
    HASH,
    OPERATION_COUNT,
    PARENTS,
    WRITE_COUNT,
)
from gbnx.support.types import BoolArray, IntArray

_PAIR_COST = 200  # The operation count per pair of nodes in a sweep.
_NO_TARGETS = np.empty(0, np.int64)

# The cache's capacity is a power of two, in cells. An entry takes a cell per improving change.
_CELLS_PER_PAIR = 128  # Per pair of nodes, unless one of the next two limits applies.
_MAX_COMPILED_CELLS = 500_000  # For a compiled score, which still gets a cell per pair.
_MAX_CAPACITY = 1 << 24
_CELLS_PER_SLOT = 16  # Per slot of the hash table.

_BATCH_SIZE = 64  # The kernel returns after this many nodes, so that Ctrl-C is handled.


class OrderSolution(NamedTuple):
    """A score, a causal order, and the adjacency matrix of its DAG."""

    value: float
    order: IntArray
    dag: BoolArray


class Sweep(NamedTuple):
    """The nodes that were moved, in turn, and the positions that they went to."""

    nodes: IntArray
    targets: IntArray


class OrderSearchState:
    """One thread's search arrays. Call `initialize_order` or `set_solution` first."""

    def __init__(self, objective: Objective) -> None:
        rules, size = objective.rules, len(objective.rules.allowed)
        rule = np.array(rules.allowed.T, np.int8, order="C")
        rule[rules.linked] = node_reinsertion.LINKED
        rule[rules.required | rules.required.T] = node_reinsertion.REQUIRED
        parent_capacity = (
            max(objective.limit, int((rule > node_reinsertion.OPTIONAL).sum(axis=1).max())) + 1
        )
        self.objective, self.size = objective, size
        self.state = node_reinsertion.OrderState(
            order=np.arange(size),
            rank=np.zeros(size, np.int64),
            parent_set=np.zeros((size + 2, PARENTS + parent_capacity), np.int64),
            score=np.zeros(size),
            role=np.zeros((size + 2, size), np.int8),
            rule=rule,
            keys=np.random.default_rng(0).integers(2**63, size=2 * size),
            limit=objective.limit,
            max_parents=rules.max_parents,
            tie_tolerance=objective.score.tie_tolerance,
        )
        cells = _CELLS_PER_PAIR * size * size
        if objective.score.compiled:  # Recomputing an entry costs about as much as a memory access.
            cells = min(cells, max(size * size, _MAX_COMPILED_CELLS))
        capacity = min(1 << cells.bit_length(), _MAX_CAPACITY)
        self._cache = node_reinsertion.ScoreCache(
            slots=np.zeros((capacity // _CELLS_PER_SLOT, 2), np.int64),
            node=np.empty(capacity + size + 2, np.int32),
            gain=np.empty(capacity + size + 2),
            counters=np.array([0, capacity, 0]),
            workspace=objective.score.allocate_workspace(parent_capacity),
        )
        self._change = np.zeros(size)
        self.set_score(objective.score)

    @property
    def operation_count(self) -> int:
        """The operations so far. Unlike the time, it is the same on every run and machine."""
        return int(self._cache.counters[OPERATION_COUNT])

    @property
    def value(self) -> float:
        """The score of the current DAG."""
        return float(np.add.reduce(self.state.score))

    @property
    def arc_count(self) -> int:
        """The number of arcs of the current DAG."""
        return sum(self.state.parent_set[: self.size, COUNT].tolist())

    @property
    def solution(self) -> OrderSolution:
        """A copy of the current solution."""
        return OrderSolution(self.value, self.state.order.copy(), self.dag)

    @property
    def dag(self) -> BoolArray:
        """The adjacency matrix of the current DAG."""
        return np.ascontiguousarray((self.state.role[: self.size] == node_reinsertion.PARENT).T)

    def set_solution(self, order: IntArray, dag: BoolArray) -> None:
        """Set `order` and `dag`, which must obey the rules, and refit every parent set."""
        self.state.order[:] = order
        self.state.rank[order] = 2 * np.arange(self.size)
        parent_set, keys = self.state.parent_set, self.state.keys
        heads, tails = np.divmod(np.flatnonzero(dag.T), self.size)
        parent_set[: self.size, HASH] = keys[self.size :]
        np.bitwise_xor.at(parent_set[:, HASH], heads, keys[tails])
        parent_set[:, COUNT] = np.bincount(heads, minlength=len(parent_set))
        parent_set[heads, PARENTS + np.arange(len(heads)) - np.searchsorted(heads, heads)] = tails
        self.refit_parents()

    def initialize_order(self) -> None:
        """Build a new state's order greedily.

        Each next node is the one best explained by its predecessors. Neighbors are then close in
        the order, so that no node has to select its parents by weak, indirect dependence alone.
        """
        order, rank, score = self.state.order, self.state.rank, self.state.score
        rank[:] = 2 * self.size
        self.state.parent_set[: self.size, HASH] = self.state.keys[self.size :]
        self.refit_parents()
        marginal_scores, remaining = score.copy(), np.arange(self.size)
        for position in range(self.size):
            gain = score[remaining] - marginal_scores[remaining]
            is_best = gain >= gain.max() - self.state.tie_tolerance
            order[position] = next_node = int(remaining[is_best.argmax()])
            rank[next_node], remaining = 2 * position, remaining[remaining != next_node]
            self._refit_nodes(remaining, next_node)

        rules = self.objective.rules
        by_tier = rules.sort_by_tier(order)
        if (self.state.rule > node_reinsertion.OPTIONAL).any() or (by_tier != order).any():
            feasible = rules.find_feasible_order(by_tier)
            self.set_solution(feasible, rules.build_minimal_dag(feasible))

    def move_node(self, node: int, target: int) -> int:
        """Move `node` to position `target`, or up to a required arc. Return its new position."""
        targets = np.array([target], np.int64)
        self._kernel(np.array([node], np.int64), targets, np.zeros(1), 0.0, 0.0, self._change, -1)
        return int(targets[0])

    def sweep_nodes(
        self,
        rng: np.random.Generator,
        temperature: float,
        max_loss: float,
        count: int | None = None,
    ) -> Sweep:
        """Reinsert every node once, or `count` of them, each within a loss of `max_loss`."""
        nodes = rng.permutation(self.size)[:count]
        targets, draws = np.full(len(nodes), -1), rng.random(len(nodes))
        for start in range(0, len(nodes), _BATCH_SIZE):
            batch = slice(start, start + _BATCH_SIZE)
            self._kernel(
                nodes[batch], targets[batch], draws[batch], temperature, max_loss, self._change, -1
            )
        self._cache.counters[OPERATION_COUNT] += _PAIR_COST * len(nodes) * self.size
        return Sweep(nodes, targets)

    def refit_parents(self) -> None:
        """Grow and shrink every parent set."""
        for start in range(0, self.size, _BATCH_SIZE):
            self._refit_nodes(np.arange(start, min(start + _BATCH_SIZE, self.size)), -1)

    def set_score(self, score: LocalScore) -> None:
        """Switch to the same score with other penalties. Call `refit_parents` next."""
        # This expires every cache entry.
        self._cache.counters[WRITE_COUNT] += self._cache.counters[CAPACITY]
        kernel = score.bind_kernel(node_reinsertion.sweep_nodes)
        self._kernel = partial(kernel, self.state, self._cache)

    def _refit_nodes(self, nodes: IntArray, new_parent: int) -> None:
        self._kernel(nodes, _NO_TARGETS, self._change, 0.0, 0.0, self._change, new_parent)
