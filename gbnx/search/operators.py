"""The moves of a search: small, reversible changes to a DAG.

A search is a loop that asks which moves are legal, what each would do to the score, and applies
one. `hill_climb` is that loop, compiled; these are its parts, for searches of your own.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np

from gbnx.data.moments import Data
from gbnx.graphs.arrays import iterate_arcs, sort_topologically, to_matrix
from gbnx.graphs.attributes import clear_fitted_attributes, clear_search_attributes
from gbnx.graphs.constraints import Constraints, build_constraint_matrices
from gbnx.scores.scoring import Score, build_labeled_score
from gbnx.support.errors import find_indices
from gbnx.support.types import Arc, BoolArray, Missing

__all__ = ["AddEdge", "RemoveEdge", "ReverseEdge", "legal_moves", "score_change"]


type Arcs = tuple[Arc, ...]
type ParentLists = dict[Hashable, list[Hashable]]


class Move(ABC):
    """A change to a DAG that removes some arcs and adds others.

    A subclass defines `get_changes` and `inverse`.
    """

    @abstractmethod
    def get_changes(self) -> tuple[Arcs, Arcs]:
        """Return the arcs that the move removes, and those that it adds."""

    @property
    @abstractmethod
    def inverse(self) -> Move:
        """The move that undoes this one."""

    def is_legal(self, G: nx.DiGraph, constraints: Constraints | None = None) -> bool:
        """Return whether the move is possible, keeps `G` acyclic, and breaks no constraint."""
        if self._find_violation(G) is not None:
            return False
        if constraints is None:
            return True
        nodes, (removed_arcs, added_arcs) = tuple(G), self.get_changes()
        rules = build_constraint_matrices(constraints, nodes)
        removed, added = to_matrix(removed_arcs, nodes), to_matrix(added_arcs, nodes)
        is_mandatory = rules.required | (rules.linked & ~added.T)  # A required link may reverse.
        if (added & ~rules.allowed).any() or (removed & is_mandatory).any():
            return False
        new_parents = self._get_new_parents(G)
        return all(len(new_parents[head]) <= rules.max_parents for _, head in added_arcs)

    def apply(self, G: nx.DiGraph) -> None:
        """Change `G` in place, and remove the attributes that the change makes untrue.

        Those are the regression of each node whose parents change, the score, and `compelled`.
        """
        self._check_possible(G)
        changed = self._get_new_parents(G)
        self.edit(G)
        clear_fitted_attributes(G, changed)
        clear_search_attributes(G)

    def edit(self, G: nx.DiGraph) -> None:
        """Change the arcs of `G`, without the validation and attribute removal of `apply`."""
        removed, added = self.get_changes()
        G.remove_edges_from(removed)
        G.add_edges_from(added)

    def _get_new_parents(self, G: nx.DiGraph) -> ParentLists:
        """Return the new parents of each node whose parents change."""
        removed, added = self.get_changes()
        parents = {v: [u for u in G.pred[v] if (u, v) not in removed] for _, v in removed + added}
        for tail, head in added:
            parents[head].append(tail)
        return parents

    def _find_violation(self, G: nx.DiGraph) -> str | None:
        """Return the reason why the move is illegal under any constraints, or None."""
        removed, added = self.get_changes()
        if unknown := [end for arc in removed + added for end in arc if end not in G]:
            find_indices(unknown, list(G), "a node of the graph")
        for tail, head in removed:
            if not G.has_edge(tail, head):
                return f"there is no arc {tail!r} -> {head!r}"
        new_parents = self._get_new_parents(G)
        for tail, head in added:
            if G.has_edge(tail, head):
                return f"the arc {tail!r} -> {head!r} is already there"
            if _has_path(G, new_parents, head, tail):
                return f"the arc {tail!r} -> {head!r} would close a cycle"
        return None

    def _check_possible(self, G: nx.DiGraph) -> None:
        if (violation := self._find_violation(G)) is not None:
            raise ValueError(f"{self} is not legal: {violation}. Check is_legal first.")


def _has_path(G: nx.DiGraph, new_parents: ParentLists, source: Hashable, target: Hashable) -> bool:
    """Return whether a path leads from `source` to `target`, once some nodes have `new_parents`."""
    pending, visited = [target], {target}
    while pending and source not in visited:
        node = pending.pop()
        for parent in new_parents[node] if node in new_parents else G.predecessors(node):
            if parent not in visited:
                visited.add(parent)
                pending.append(parent)
    return source in visited


@dataclass(frozen=True)
class EdgeMove(Move):
    """A change to the arc from `tail` to `head`."""

    tail: Hashable
    head: Hashable


class AddEdge(EdgeMove):
    """Add the arc from `tail` to `head`.

    Examples
    --------
    >>> G = nx.DiGraph([("a", "b"), ("b", "c")])
    >>> AddEdge("c", "a").is_legal(G)
    False
    >>> AddEdge("a", "c").apply(G)
    >>> list(G.predecessors("c"))
    ['b', 'a']
    """

    @property
    def inverse(self) -> RemoveEdge:
        return RemoveEdge(self.tail, self.head)

    def get_changes(self) -> tuple[Arcs, Arcs]:
        return (), ((self.tail, self.head),)

    def edit(self, G: nx.DiGraph) -> None:
        G.add_edge(self.tail, self.head)  # Every learned graph is built by this, so it is direct.


class RemoveEdge(EdgeMove):
    """Remove the arc from `tail` to `head`.

    Examples
    --------
    >>> RemoveEdge("a", "b").is_legal(nx.DiGraph([("a", "b")]), Constraints(required=[("a", "b")]))
    False
    """

    @property
    def inverse(self) -> AddEdge:
        return AddEdge(self.tail, self.head)

    def get_changes(self) -> tuple[Arcs, Arcs]:
        return ((self.tail, self.head),), ()


class ReverseEdge(EdgeMove):
    """Replace the arc from `tail` to `head` by its opposite.

    Examples
    --------
    >>> ReverseEdge("a", "b").inverse
    ReverseEdge(tail='b', head='a')
    """

    @property
    def inverse(self) -> ReverseEdge:
        return ReverseEdge(self.head, self.tail)

    def get_changes(self) -> tuple[Arcs, Arcs]:
        return ((self.tail, self.head),), ((self.head, self.tail),)


def legal_moves(G: nx.DiGraph, constraints: Constraints | None = None) -> list[EdgeMove]:
    """Return every legal move: additions, removals, then reversals, each in the order of the nodes.

    Examples
    --------
    >>> legal_moves(nx.DiGraph([("a", "b")]))
    [RemoveEdge(tail='a', head='b'), ReverseEdge(tail='a', head='b')]
    """
    order, nodes = sort_topologically(G), tuple(G)
    rules, dag = build_constraint_matrices(constraints, nodes), to_matrix(G.edges, nodes)
    has_detour = np.zeros_like(dag)  # Whether a path of two or more arcs leads from u to v.
    for v in find_indices(order, nodes, "a node of the graph"):
        has_detour[:, v] = (dag[:, dag[:, v]] | has_detour[:, dag[:, v]]).any(axis=1)
    addable = rules.allowed & ~dag & ~has_detour.T & (dag.sum(axis=0) < rules.max_parents)
    legal_arcs: dict[type[EdgeMove], BoolArray] = {
        AddEdge: addable & ~dag.T,
        RemoveEdge: dag & ~rules.required & ~rules.linked,
        ReverseEdge: dag & addable.T,
    }
    return [move(*arc) for move, arcs in legal_arcs.items() for arc in iterate_arcs(arcs, nodes)]


def score_change(
    G: nx.DiGraph,
    move: Any,
    data: Data,
    score: Score = "bic",
    *,
    arc_penalty: float | None = None,
    missing: Missing = "error",
) -> float:
    """Return how much `move` would raise the score of `G`, which is left as it is.

    The options are those of `score`. In a loop, pass ``Moments.from_table(data)`` as `data`, so
    that the table is read once.

    Examples
    --------
    >>> import pandas as pd
    >>> data = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 9, 10]})
    >>> score_change(nx.empty_graph(data, nx.DiGraph), AddEdge("x", "y"), data) > 0
    True
    """
    if isinstance(move, Move):
        move._check_possible(G)
        changed = move._get_new_parents(G)
    else:  # Any object with `apply` serves as a move.
        after = G.copy()
        move.apply(after)
        changed = {v: list(after.pred[v]) for v in G if after.pred[v].keys() != G.pred[v].keys()}
    score_family = build_labeled_score(G, data, score, arc_penalty, missing)
    return sum(
        score_family(v, tuple(parents)) - score_family(v, tuple(G.pred[v]))
        for v, parents in changed.items()
    )
