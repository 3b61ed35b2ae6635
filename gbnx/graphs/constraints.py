"""Structural constraints: by node name for the user, and as boolean matrices for the searches."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from gbnx.graphs.arrays import describe_cycle, from_matrix, iterate_arcs, to_matrix
from gbnx.support.errors import check_count, find_indices, join_names, parse_names
from gbnx.support.types import Arc, BoolArray, FloatArray, IntArray, Nodes

__all__ = ["Constraints"]

type Arcs = Iterable[Arc] | pd.DataFrame | None

EDGE_LIST_FIELDS = ("forbidden", "required", "forbidden_links", "required_links")
_UNKNOWN_NAME_CONTEXT = "one of the variables, but the constraints name it"


@dataclass(frozen=True)
class ConstraintMatrices:
    """Constraints on nodes identified by index.

    Attributes
    ----------
    allowed
        The arcs that may be present. Neither a loop nor the opposite of a required arc is.
    required
        The arcs that must be present.
    linked
        Symmetric: the pairs that must be joined, and for which both directions are allowed.
    max_parents
        At most the number of other nodes.
    """

    allowed: BoolArray
    required: BoolArray
    linked: BoolArray
    max_parents: int

    def select_nodes(self, columns: IntArray) -> ConstraintMatrices:
        """Return the rules for the nodes at the indices `columns`, in that order."""
        block = np.ix_(columns, columns)
        return ConstraintMatrices(
            self.allowed[block], self.required[block], self.linked[block], self.max_parents
        )

    def build_minimal_dag(self, order: IntArray | None = None) -> BoolArray:
        """Return the required arcs, and the required links directed along a feasible `order`."""
        dag = self.required.copy()
        if np.count_nonzero(self.linked):
            rank = np.argsort(self.find_feasible_order() if order is None else order)
            dag |= self.linked & (rank[:, None] < rank)
        return dag

    def sort_by_tier(self, order: IntArray) -> IntArray:
        """Return `order` stably sorted by the number of allowed parents, which sorts by tier."""
        return order[np.argsort(self.allowed.sum(axis=0)[order], kind="stable")]

    def find_feasible_order(self, preferred: IntArray | None = None) -> IntArray:
        """Return a topological order, close to `preferred`, that admits all required edges.

        It is built from the end. Choosing any feasible sink never makes the rest infeasible, so the
        result is shorter than the number of nodes only if no such order exists.
        """
        remaining = list(range(len(self.allowed))) if preferred is None else preferred.tolist()
        children = self.required.sum(axis=1)
        parents = self.required.sum(axis=0) + self.linked.sum(axis=0)
        reversed_order = []
        while remaining:
            for i in reversed(range(len(remaining))):
                if children[remaining[i]] == 0 and parents[remaining[i]] <= self.max_parents:
                    break
            else:
                break
            reversed_order.append(last := remaining.pop(i))
            children -= self.required[:, last]
            parents -= self.linked[last]
        return np.array(reversed_order[::-1], np.int64)

    def check_dag(self, dag: BoolArray, nodes: Nodes, subject: str = "The graph") -> None:
        """Raise a ValueError, whose subject is `subject`, if `dag` violates the rules."""
        if (violation := self.find_violation(dag, nodes)) is not None:
            raise ValueError(
                f"{subject} breaks the constraints: {violation}. Change one of the two."
            )

    def find_violation(self, dag: BoolArray, nodes: Nodes) -> str | None:
        """Describe the first violation of the rules by `dag`, or return None."""
        for violations, message in (
            (dag & ~self.allowed, "{!r} -> {!r} is forbidden"),
            (self.required & ~dag, "the required arc {!r} -> {!r} is absent"),
            (self.linked & ~(dag | dag.T), "the required link between {!r} and {!r} is absent"),
        ):
            if violations.any():
                return message.format(*next(iterate_arcs(violations, nodes)))
        counts = dag.sum(axis=0)
        if counts.max(initial=0) > self.max_parents:
            return f"{nodes[counts.argmax()]!r} has more than {self.max_parents} parents"
        return None


@dataclass(frozen=True, init=False)
class Constraints:
    """Prior knowledge about the structure of the graph.

    Parameters
    ----------
    tiers
        Groups of nodes in causal order: no arc points from a later tier to an earlier one. A tier
        is a name or a list of names. Nodes in no tier are free.
    forbidden
        Arcs that must be absent. The opposite arc stays allowed.
    required
        Arcs that must be present.
    forbidden_links
        Pairs that must not be joined in either direction.
    required_links
        Pairs that must be joined, in whichever direction the data prefer.
    max_parents
        The maximum number of parents of any node.

    Notes
    -----
    Arcs and links are lists of pairs, or DataFrames with the columns ``from`` and ``to``.
    Constraints that contradict each other are an error.

    Examples
    --------
    >>> constraints = Constraints(tiers=["age", ["dose", "weight"]], required=[("age", "weight")])
    >>> constraints.forbidden_arcs(["age", "dose", "weight"])
    [('dose', 'age'), ('weight', 'age')]
    """

    tiers: tuple[Any, ...]
    forbidden: tuple[Arc, ...]
    required: tuple[Arc, ...]
    forbidden_links: tuple[Arc, ...]
    required_links: tuple[Arc, ...]
    max_parents: int | None

    def __init__(
        self,
        *,
        tiers: Iterable[Any] | None = None,
        forbidden: Arcs = None,
        required: Arcs = None,
        forbidden_links: Arcs = None,
        required_links: Arcs = None,
        max_parents: int | None = None,
    ) -> None:
        if isinstance(tiers, str | set | dict):
            raise ValueError("tiers must be a list, earliest first, of names or lists of names.")
        if max_parents is not None:
            check_count("max_parents", max_parents)
        vars(self).update(
            tiers=tuple(
                tier if _is_label(tier) else list(tier) for tier in (() if tiers is None else tiers)
            ),
            forbidden=_parse_arcs("forbidden", forbidden),
            required=_parse_arcs("required", required),
            forbidden_links=_parse_arcs("forbidden_links", forbidden_links),
            required_links=_parse_arcs("required_links", required_links),
            max_parents=max_parents and int(max_parents),
        )
        _index_tiers(self.tiers)  # Raises if the tiers overlap.
        # Contradictions involve only the endpoints of arcs, so no table is needed to find them.
        arcs = (arc for name in EDGE_LIST_FIELDS for arc in getattr(self, name))
        endpoints = dict.fromkeys(chain.from_iterable(arcs))
        nodes = tuple(endpoints)
        _check_satisfiable(_build_rules(self, nodes, _restrict_tiers(self.tiers, endpoints)), nodes)

    def __hash__(self) -> int:
        return hash((len(self.tiers), self.forbidden, self.required, self.max_parents))

    def forbidden_arcs(self, nodes: Iterable[Hashable]) -> list[Arc]:
        """Return every arc among `nodes` that the constraints rule out."""
        nodes = tuple(nodes)
        forbidden = iterate_arcs(~build_constraint_matrices(self, nodes).allowed, nodes)
        return [(tail, head) for tail, head in forbidden if tail != head]

    def allows(self, G: nx.DiGraph) -> bool:
        """Return whether the graph `G` obeys the constraints."""
        nodes = tuple(G)
        return (
            build_constraint_matrices(self, nodes).find_violation(to_matrix(G.edges, nodes), nodes)
            is None
        )

    def among(self, nodes: Collection[Hashable]) -> Constraints:
        """Return the constraints restricted to `nodes`."""
        kept = set(nodes)
        arcs: dict[str, Any] = {
            name: filter(kept.issuperset, getattr(self, name)) for name in EDGE_LIST_FIELDS
        }
        return replace(self, tiers=tuple(_restrict_tiers(self.tiers, kept)), **arcs)


def build_constraint_matrices(constraints: Constraints | None, nodes: Nodes) -> ConstraintMatrices:
    """Return the matrices of `constraints` over `nodes`, which must include all that they name."""
    if constraints is None:
        no_arcs = np.zeros((len(nodes), len(nodes)), np.bool_)
        allowed = ~np.eye(len(nodes), dtype=np.bool_)
        return ConstraintMatrices(allowed, no_arcs, no_arcs, max(len(nodes) - 1, 0))
    if not isinstance(constraints, Constraints):
        raise TypeError(f"constraints must be gbnx.Constraints, not {type(constraints).__name__}.")
    return _build_rules(constraints, nodes, constraints.tiers)


def get_tier_indices(tiers: Iterable[Any], nodes: Nodes) -> FloatArray:
    """Return the number of each node's tier, or NaN for one that is in none."""
    tier_by_node = _index_tiers(parse_names(tier, nodes) for tier in tiers)
    find_indices(tier_by_node, nodes, _UNKNOWN_NAME_CONTEXT)
    return np.array([tier_by_node.get(node, np.nan) for node in nodes], np.float64)


def _build_rules(
    constraints: Constraints, nodes: Nodes, tiers: Iterable[Any]
) -> ConstraintMatrices:
    """Return the matrices of `constraints`, or raise if an edge is required and forbidden."""
    forbidden, required, forbidden_links, linked = (
        to_matrix(getattr(constraints, name), nodes, _UNKNOWN_NAME_CONTEXT)
        for name in EDGE_LIST_FIELDS
    )
    linked, tier = linked | linked.T, get_tier_indices(tiers, nodes)
    allowed = ~(forbidden | forbidden_links | forbidden_links.T | (tier[:, None] > tier))
    np.fill_diagonal(allowed, False)
    for conflicts, subject in (
        (required > allowed, "The arc {!r} -> {!r}"),
        (linked > (allowed | allowed.T), "The link between {!r} and {!r}"),
    ):
        if np.count_nonzero(conflicts):
            raise ValueError(
                f"{subject.format(*next(iterate_arcs(conflicts, nodes)))} is required, but also "
                "forbidden, directly or by the tiers. Remove one of the two constraints."
            )
    required |= linked > allowed.T
    allowed[required.T] = False
    max_parents = len(nodes) if constraints.max_parents is None else constraints.max_parents
    max_parents = min(max_parents, max(len(nodes) - 1, 0))
    return ConstraintMatrices(allowed, required, linked & allowed & allowed.T, max_parents)


def _check_satisfiable(rules: ConstraintMatrices, nodes: Nodes) -> None:
    """Raise a ValueError if no DAG has all the required edges."""
    order = rules.find_feasible_order()
    if len(order) == len(nodes):
        return
    G = from_matrix(rules.required, nodes)
    if not nx.is_directed_acyclic_graph(G):
        raise ValueError(
            f"The required arcs form a cycle: {describe_cycle(G)}. Remove one; to require a "
            "link and leave its direction open, use required_links."
        )
    overfull = [node for node, count in G.in_degree if count > rules.max_parents]
    infeasible = overfull or [nodes[i] for i in np.setdiff1d(np.arange(len(nodes)), order)]
    raise ValueError(
        f"The required parents of {join_names(infeasible)} cannot be kept to max_parents="
        f"{rules.max_parents}. Raise it, or require less."
    )


def _is_label(tier: object) -> bool:
    """Return whether `tier` could be one name. For a tuple, that depends on the nodes."""
    return isinstance(tier, str | bytes | tuple | frozenset) or not isinstance(tier, Iterable)


def _restrict_tiers(tiers: Iterable[Any], nodes: Collection[Hashable]) -> list[list[Hashable]]:
    return [[node for node in parse_names(tier, nodes) if node in nodes] for tier in tiers]


def _index_tiers(tiers: Iterable[Any]) -> dict[Hashable, int]:
    """Return the number of each node's tier. Raise if a node is in several."""
    tier_by_node: dict[Hashable, int] = {}
    for number, tier in enumerate(tiers):
        for node in tier if isinstance(tier, list) else [tier]:
            if tier_by_node.setdefault(node, number) != number:
                raise ValueError(f"{node!r} is in more than one tier. Keep it in one.")
    return tier_by_node


def _parse_arcs(option: str, arcs: Arcs) -> tuple[Arc, ...]:
    if isinstance(arcs, pd.DataFrame):
        if not {"from", "to"} <= set(arcs.columns):
            raise ValueError(f"As a DataFrame, {option} needs the columns 'from' and 'to'.")
        arcs = zip(arcs["from"].tolist(), arcs["to"].tolist(), strict=True)
    checked = []
    for arc in () if arcs is None else arcs:
        if not isinstance(arc, tuple | list | np.ndarray) or len(arc) != 2:
            raise ValueError(f"{option} takes a list of pairs, like [('a', 'b')], not {arc!r}.")
        if option.startswith("required") and arc[0] == arc[1]:
            raise ValueError(f"{option} joins {arc[0]!r} to itself. Remove this self-loop.")
        checked.append((arc[0], arc[1]))
    return tuple(checked)
