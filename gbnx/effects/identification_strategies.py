"""Identification strategies from the constraints alone, or from a learned graph.

A learned graph misses weak arcs. So it only decides which nodes descend from the cause, and every
other node is a candidate for adjustment.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gbnx.data.correlations import select_flagged
from gbnx.graphs.constraints import ConstraintMatrices, Constraints, get_tier_indices
from gbnx.graphs.orientations import list_undirected_edges, orient_randomly, select_member_dag
from gbnx.support.errors import find_indices, join_names
from gbnx.support.types import BoolArray, Nodes

BACK_DOOR, FRONT_DOOR, INSTRUMENT = "back door", "front door", "instrument"
NO_PATH = "no causal path"


@dataclass(frozen=True)
class IdentificationStrategy:
    """The method and the variables by which an effect is estimated.

    Attributes
    ----------
    method
        `BACK_DOOR`, `FRONT_DOOR`, `INSTRUMENT` or `NO_PATH`.
    covariates
        The adjustment set.
    through
        The instruments or the mediators.
    intermediate_confounders
        Descendants of the cause that the effect of the mediators is adjusted for.
    path_nodes
        Every node that may lie on a causal path. Rows with an intervention on one are excluded.
    selects_covariates
        Whether `covariates` are only candidates, to be reduced by double selection.
    has_path, has_reverse_path
        Whether the graph has a directed path from the cause to the outcome, and the converse.
    is_experiment
        Whether only the rows with an intervention on the cause are used.
    """

    method: str
    covariates: Nodes = ()
    through: Nodes = ()
    intermediate_confounders: Nodes = ()
    path_nodes: Nodes = ()
    selects_covariates: bool = False
    has_path: bool = False
    has_reverse_path: bool = False
    is_experiment: bool = False


type StrategyCounts = Counter[IdentificationStrategy]
"""The number of sampled graphs that lead to each strategy."""


def find_reachable(adjacency: BoolArray, sources: Sequence[int]) -> BoolArray:
    """Return a mask of the `sources` and of their descendants in the `adjacency` matrix."""
    reachable = np.zeros(len(adjacency), np.bool_)
    reachable[list(sources)] = True
    frontier = reachable
    while (frontier := adjacency[frontier].any(axis=0) & ~reachable).any():
        reachable = reachable | frontier
    return reachable


class StrategyBuilder:
    """Builds back-door strategies for the cause and the outcome in `endpoints`.

    `through` is None for a total effect, and empty to take every node between the two as mediator.

    Attributes
    ----------
    cause, outcome, mediators
        Indices into `nodes`. Together they are the `query_indices`, whose parents determine the
        strategy.
    before_cause, after_cause, after_outcome, before_mediators, after_mediators
        Masks of the order that the constraints imply. A node is before all mediators, or after any.
    usable_nodes
        The nodes that some strategy may use.
    """

    def __init__(
        self,
        nodes: Nodes,
        rules: ConstraintMatrices,
        constraints: Constraints | None,
        endpoints: Sequence[Hashable],
        through: Sequence[Hashable] | None,
    ) -> None:
        self.nodes, self.rules, names = nodes, rules, [*endpoints, *(through or ())]
        self.cause, self.outcome, *mediators = find_indices(names, nodes, "a column of the table")
        self._tiers = get_tier_indices(constraints.tiers if constraints else (), nodes)
        self.before_cause, self.after_cause = self._find_order(self.cause)
        before_outcome, self.after_outcome = self._find_order(self.outcome)
        if through is not None and not through:
            mediators = np.flatnonzero(self.after_cause & before_outcome).tolist()
            if not mediators:
                raise ValueError(
                    f"The constraints put no column between {names[0]!r} and {names[1]!r}. Name "
                    "the mediators as through=."
                )
        invalid = [nodes[m] for m in mediators if self.before_cause[m] or self.after_outcome[m]]
        if invalid:
            raise ValueError(
                f"The constraints do not let {join_names(invalid)} come between {names[0]!r} and "
                f"{names[1]!r}. Change constraints= or through=."
            )
        self.mediators, self.query_indices = mediators, [self.cause, self.outcome, *mediators]
        orders = np.array([*map(self._find_order, mediators)], np.bool_).reshape(-1, 2, len(nodes))
        self.before_mediators = orders[:, 0].all(axis=0)
        self.after_mediators = orders[:, 1].any(axis=0)
        is_usable = ~self.after_cause
        if mediators:
            is_usable |= ~self.after_outcome & ~self.after_mediators
        is_usable[self.query_indices] = True
        self.usable_nodes = select_flagged(nodes, is_usable)

    def _find_order(self, index: int) -> tuple[BoolArray, BoolArray]:
        """Return masks of the nodes that node `index` cannot affect, and that cannot affect it."""
        rules, tiers = self.rules, self._tiers
        earlier = (tiers < tiers[index]) | ~find_reachable(rules.allowed, [index])
        earlier |= find_reachable(rules.required.T, [index])
        later = (tiers > tiers[index]) | ~find_reachable(rules.allowed.T, [index])
        later = (later | find_reachable(rules.required, [index])) & ~earlier
        earlier[index] = False
        return earlier, later

    def build_without_graph(self) -> IdentificationStrategy | None:
        """Return the strategy if the constraints alone determine it, and otherwise None."""
        if self.before_cause[self.outcome]:
            is_reachable = find_reachable(self.rules.allowed, [self.outcome])[self.cause]
            return IdentificationStrategy(NO_PATH, has_reverse_path=bool(is_reachable))
        if not np.delete(self.before_cause | self.after_cause, self.cause).all():
            return None
        empty_graph = np.zeros_like(self.rules.allowed)
        strategy = replace(self.build_from_graph(empty_graph, empty_graph), has_path=True)
        # Adjusting for a node that the mediators may affect would block part of their effect.
        before_mediators = set(select_flagged(self.nodes, self.before_mediators))
        return strategy if before_mediators.issuperset(strategy.intermediate_confounders) else None

    def build_from_graph(self, dag: BoolArray, pattern: BoolArray) -> IdentificationStrategy:
        """Return the strategy for a learned `dag`, whose `pattern` is directed at the query."""
        cause, outcome = self.cause, self.outcome
        earlier, later = self.before_cause, self.after_cause
        is_ancestor = find_reachable(dag.T, [cause])
        if earlier[outcome] or (is_ancestor[outcome] and not later[outcome]):
            return IdentificationStrategy(NO_PATH, has_reverse_path=bool(is_ancestor[outcome]))
        after_outcome = find_reachable(dag, [outcome]) | self.after_outcome
        can_mediate = (later | ~is_ancestor) & ~after_outcome
        mediators = [index for index in self.mediators if can_mediate[index]]
        # A possible descendant in an equivalent graph is no parent, and so is never required.
        excluded = find_reachable(pattern, [cause, outcome, *mediators]) & ~dag[:, cause]
        excluded = excluded & ~earlier | later
        excluded[[cause, outcome, *mediators]] = True
        on_path = excluded & ~after_outcome
        on_path[cause] = False
        is_confounder = on_path & ~self.after_mediators & ~find_reachable(dag, mediators)
        return IdentificationStrategy(
            BACK_DOOR,
            covariates=select_flagged(self.nodes, ~excluded),
            through=tuple(self.nodes[index] for index in mediators),
            intermediate_confounders=select_flagged(self.nodes, is_confounder) if mediators else (),
            path_nodes=select_flagged(self.nodes, on_path),
            selects_covariates=True,
            has_path=bool(find_reachable(dag, [cause])[outcome]),
        )


def sample_strategies(
    dag: BoolArray,
    pattern: BoolArray,
    query_indices: list[int],
    build_strategy: Callable[[BoolArray, BoolArray], IdentificationStrategy],
    draw_count: int,
    rng: np.random.Generator,
) -> StrategyCounts:
    """Count the strategies of `draw_count` random orientations of the query's undirected edges."""
    if not list_undirected_edges(query_indices, pattern):
        return Counter({build_strategy(dag, pattern): draw_count})
    cache: dict[bytes, IdentificationStrategy] = {}
    counts: StrategyCounts = Counter()
    for _ in range(draw_count):
        oriented = orient_randomly(query_indices, pattern, rng)
        if (key := oriented[query_indices].tobytes()) not in cache:
            cache[key] = build_strategy(select_member_dag(dag, oriented, query_indices), oriented)
        counts[cache[key]] += 1
    return counts
