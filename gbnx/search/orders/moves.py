"""The move of `order_search`: one node to another position in a causal order."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import networkx as nx
import numpy as np

from gbnx.data.degeneracy import check_varying
from gbnx.data.moments import Data
from gbnx.graphs.arrays import check_digraph, iterate_arcs, to_matrix
from gbnx.graphs.constraints import Constraints, build_constraint_matrices
from gbnx.scores.samples import as_sample
from gbnx.scores.scoring import Score, check_score
from gbnx.search.objectives import Objective
from gbnx.search.operators import Arcs, Move
from gbnx.search.orders.search_state import OrderSearchState
from gbnx.support.errors import check_count, find_indices
from gbnx.support.types import BoolArray, Missing, Nodes

__all__ = ["MoveNode"]


@dataclass(frozen=True)
class MoveNode(Move):
    """Move `node` from position `source` to `target` of a causal order, and change arcs to suit.

    Which arcs are `removed` and `added` depends on the data, so make a move with `MoveNode.plan`,
    or take it from the trace of `order_search`.

    Examples
    --------
    >>> import pandas as pd
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 200))
    >>> data = pd.DataFrame({"a": a, "b": b, "c": a + b + noise})
    >>> G, order = nx.DiGraph([("c", "a"), ("c", "b"), ("a", "b")]), ["c", "a", "b"]
    >>> move = MoveNode.plan(G, order, "c", 2, data)
    >>> move.apply(G)
    >>> sorted(G.edges), move.reorder(order)
    ([('a', 'c'), ('b', 'c')], ['a', 'b', 'c'])
    """

    node: Hashable
    source: int
    target: int
    removed: Arcs
    added: Arcs

    @classmethod
    def plan(
        cls,
        G: nx.DiGraph,
        order: Sequence[Hashable],
        node: Hashable,
        target: int,
        data: Data,
        *,
        constraints: Constraints | None = None,
        score: Score = "bic",
        arc_penalty: float | None = None,
        missing: Missing = "error",
    ) -> MoveNode:
        """Return the move of `node` to position `target` of `order`, a causal order of `G`.

        Every node adds and drops parents, among the nodes before it, until no single change raises
        the score. The options are those of `order_search`.
        """
        check_digraph(G)
        check_score(score)
        nodes = tuple(order)
        if len(nodes) != len(G) or set(nodes) != set(G):
            raise ValueError("order must list each node of the graph once.")
        (source,) = find_indices([node], nodes, "a node of the graph")
        check_count("target", target)
        if target >= len(nodes):
            raise ValueError(f"target must be a position from 0 to {len(nodes) - 1}, not {target}.")
        dag, rules = to_matrix(G.edges, nodes), build_constraint_matrices(constraints, nodes)
        for tail, head in iterate_arcs(np.tril(dag), nodes):
            raise ValueError(f"order is not causal: {tail!r} must come before its child {head!r}.")
        rules.check_dag(dag, nodes)
        sample = as_sample(data, missing, nodes)
        check_varying(sample.moments)

        objective = Objective.from_sample(sample, rules, score, arc_penalty)
        search = OrderSearchState(
            replace(objective, limit=max(objective.limit, int(dag.sum(axis=0).max())))
        )
        search.set_solution(np.arange(len(nodes)), dag)
        reached, after = search.move_node(source, target), search.dag
        if reached != target or rules.find_violation(after, nodes) is not None:
            raise ValueError(
                f"The required arcs and links keep {node!r} from reaching position {target}."
            )
        return build_node_move(dag, after, nodes, source, source, int(target))

    @property
    def inverse(self) -> MoveNode:
        """The move that restores the order and the arcs as they were before this one."""
        return MoveNode(self.node, self.target, self.source, self.added, self.removed)

    def get_changes(self) -> tuple[Arcs, Arcs]:
        return tuple((u, v) for u, v in self.removed), tuple((u, v) for u, v in self.added)

    def is_legal(self, G: nx.DiGraph, constraints: Constraints | None = None) -> bool:
        """Return whether the move is possible, and leaves a DAG that obeys the constraints."""
        if not super().is_legal(G):
            return False
        after = G.copy()
        self.edit(after)
        is_dag: bool = nx.is_directed_acyclic_graph(after)
        return is_dag and (constraints is None or constraints.allows(after))

    def reorder(self, order: Sequence[Hashable]) -> list[Hashable]:
        """Return `order` with the node at its new position."""
        moved = list(order)
        moved.insert(self.target, moved.pop(*find_indices([self.node], moved, "in the order")))
        return moved

    def _find_violation(self, G: nx.DiGraph) -> str | None:
        find_indices([self.node], list(G), "a node of the graph")
        return super()._find_violation(G)


def build_node_move(
    before: BoolArray, after: BoolArray, nodes: Nodes, v: int, source: int, target: int
) -> MoveNode:
    """Return the move of node number `v` that turned the DAG `before` into `after`."""
    removed, added = iterate_arcs(before & ~after, nodes), iterate_arcs(after & ~before, nodes)
    return MoveNode(nodes[v], source, target, tuple(removed), tuple(added))
