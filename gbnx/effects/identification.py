"""Identification of an effect in a DAG that is assumed true, and may have latent nodes."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

import networkx as nx

from gbnx.effects.identification_strategies import (
    BACK_DOOR,
    FRONT_DOOR,
    INSTRUMENT,
    NO_PATH,
    IdentificationStrategy,
)
from gbnx.effects.results import NotIdentifiedError
from gbnx.support.errors import join_names
from gbnx.support.types import Nodes


class GraphIdentifier:
    """Finds an identification strategy for the effect of `cause` on `outcome` in the DAG `G`.

    If no directed path joins the two nodes, the effect is that of an added arc between them.
    """

    def __init__(
        self, G: nx.DiGraph, cause: Hashable, outcome: Hashable, latent: Collection[Hashable]
    ) -> None:
        self.G, self.cause, self.outcome, self.latent = G, cause, outcome, set(latent)
        self.has_reverse_path = nx.has_path(G, outcome, cause)
        self.has_path = nx.has_path(G, cause, outcome)
        if not (self.has_reverse_path or self.has_path):
            self.G = G = G.copy()
            G.add_edge(cause, outcome)
        descendants = nx.descendants(G, cause)
        self.path_nodes = descendants & nx.ancestors(G, outcome)
        self.candidates = set(G) - descendants - {cause, *latent}
        # The optimal set of Henckel, Perković and Maathuis (2022), without its latent nodes.
        parents = {parent for node in (*self.path_nodes, outcome) for parent in G.pred[node]}
        self.optimal_set = parents & self.candidates
        self.back_door_graph = self._remove_out_edges([cause])

    def identify_total_effect(
        self, *, has_experiment: bool = False, allow_instrument: bool = True
    ) -> IdentificationStrategy:
        """Return the first that applies of a back door, an experiment, an instrument, a front door.

        `has_experiment` says that some rows have an intervention on the cause. `allow_instrument`
        says that the cause is numeric or binary.
        """
        if self.has_reverse_path:
            return IdentificationStrategy(NO_PATH, has_reverse_path=True)
        if (covariates := self._find_separator({self.cause}, self.optimal_set)) is not None:
            return self._build_strategy(BACK_DOOR, covariates)
        if has_experiment:
            return replace(self._build_strategy(BACK_DOOR, self.optimal_set), is_experiment=True)
        instrument = self._find_instruments()
        if strategy := (instrument if allow_instrument else None) or self._find_front_door():
            return strategy
        if not self.has_path:
            return IdentificationStrategy(NO_PATH)
        conditioned = self.candidates & self._find_ancestral_set(self.cause, self.outcome)
        path = _format_open_path(self.back_door_graph, self.cause, self.outcome, conditioned)
        reason = "There is no instrument or"
        if instrument:
            reason = f"An instrument cannot compare the levels of {self.cause!r}, and there is no"
        raise NotIdentifiedError(
            f"The effect of {self.cause!r} on {self.outcome!r} is not identified: the path {path} "
            f"stays open. {reason} front door. Measure a node on that path, or a cause of "
            f"{self.cause!r} that affects {self.outcome!r} in no other way."
        )

    def identify_mediation(self, through: Sequence[Hashable]) -> IdentificationStrategy:
        """Return the strategy for the natural direct and indirect effects of `through`."""
        cause, outcome, G = self.cause, self.outcome, self.G
        mediators = set(through) - self._find_ancestral_set(cause) - nx.descendants(G, outcome)
        if self.has_reverse_path:
            return self.identify_total_effect()
        downstream = mediators.union(*(nx.descendants(G, node) for node in mediators))
        ancestors = self._find_ancestral_set(outcome, *mediators)
        covariates = self.candidates & (ancestors | nx.ancestors(G, cause)) - downstream
        confounders = (nx.descendants(G, cause) & ancestors) - {outcome, *self.latent, *downstream}
        confounders = confounders if mediators else set()
        # The cause must be unconfounded with its descendants, and the mediators with the outcome.
        conditions = [
            (self.back_door_graph, cause, target, covariates)
            for target in self._sort_nodes({outcome, *mediators, *confounders})
        ]
        mediator_graph = self._remove_out_edges({cause, *mediators})
        conditions += [
            (mediator_graph, mediator, outcome, covariates | confounders | {cause})
            for mediator in self._sort_nodes(mediators)
        ]
        for graph, source, target, conditioned in conditions:
            if not nx.is_d_separator(graph, {source}, {target}, conditioned):
                raise NotIdentifiedError(
                    f"The effect of {cause!r} on {outcome!r} cannot be split by "
                    f"{join_names(through)}: the path "
                    f"{_format_open_path(graph, source, target, conditioned)} stays open. Measure "
                    "a node on that path, or add to through= those on it that the mediators affect."
                )
        strategy = self._build_strategy(BACK_DOOR, covariates, mediators)
        return replace(strategy, intermediate_confounders=self._sort_nodes(confounders))

    def _find_instruments(self) -> IdentificationStrategy | None:
        """Add conditional instruments greedily, in order of their distance from the cause."""

        def find_covariates(instruments: set[Hashable]) -> set[Hashable] | None:
            for required in self.optimal_set, set[Hashable]():
                separator = self._find_separator(instruments, required)
                if separator is not None and not any(
                    nx.is_d_separator(self.G, {z}, {self.cause}, separator | instruments - {z})
                    for z in instruments
                ):
                    return separator
            return None

        instruments, covariates = set[Hashable](), set[Hashable]()
        skeleton = self.G.to_undirected(as_view=True)
        distances = nx.single_source_shortest_path_length(skeleton, self.cause)
        for node in sorted(self._sort_nodes(self.candidates & set(distances)), key=distances.get):
            if (separator := find_covariates(instruments | {node})) is not None:
                instruments, covariates = instruments | {node}, separator
        return self._build_strategy(INSTRUMENT, covariates, instruments) if instruments else None

    def _find_front_door(self) -> IdentificationStrategy | None:
        """Find a minimal set of unconfounded mediators that intercepts every causal path."""
        cause, outcome = self.cause, self.outcome

        def intercepts_paths(mediators: Collection[Hashable]) -> bool:
            return not nx.has_path(self._remove_out_edges(mediators), cause, outcome)

        def keep_unconfounded(mediators: set[Hashable], given: set[Hashable]) -> set[Hashable]:
            graph = self._remove_out_edges(mediators)
            return {
                m for m in mediators if nx.is_d_separator(graph, {m}, {outcome}, given | {cause})
            }

        for covariates in self.candidates & self._find_ancestral_set(outcome), set[Hashable]():
            mediators = {
                node
                for node in self.path_nodes - self.latent
                if nx.is_d_separator(self.back_door_graph, {cause}, {node}, covariates)
            }
            while (subset := keep_unconfounded(mediators, covariates)) != mediators:
                mediators = subset
            if intercepts_paths(mediators):
                for node in self._sort_nodes(mediators):
                    subset = mediators - {node}
                    if intercepts_paths(subset) and keep_unconfounded(subset, covariates) == subset:
                        mediators = subset
                return self._build_strategy(FRONT_DOOR, covariates, mediators)
        return None

    def _find_separator(
        self, sources: set[Hashable], required: set[Hashable]
    ) -> set[Hashable] | None:
        """Return candidates that block every back-door path from `sources` to the outcome."""
        allowed = self.candidates - sources
        separator = nx.find_minimal_d_separator(
            self.back_door_graph,
            sources,
            {self.outcome},
            included=required & allowed,
            restricted=allowed,
        )
        return None if separator is None else set(separator)

    def _find_ancestral_set(self, *nodes: Hashable) -> set[Hashable]:
        return set(nodes).union(*(nx.ancestors(self.G, node) for node in nodes))

    def _remove_out_edges(self, tails: Collection[Hashable]) -> nx.DiGraph:
        """Return a view of the graph without the arcs out of `tails`."""
        return nx.restricted_view(self.G, (), list(self.G.out_edges(list(tails))))

    def _sort_nodes(self, nodes: Iterable[Hashable]) -> Nodes:
        """Return `nodes` in the order of the graph."""
        return tuple(filter(set(nodes).__contains__, self.G))

    def _build_strategy(
        self, method: str, covariates: Iterable[Hashable], through: Iterable[Hashable] = ()
    ) -> IdentificationStrategy:
        return IdentificationStrategy(
            method,
            self._sort_nodes(covariates),
            self._sort_nodes(through),
            path_nodes=self._sort_nodes(self.path_nodes),
            has_path=self.has_path,
        )


def _format_open_path(
    G: nx.DiGraph, source: Hashable, target: Hashable, conditioned: set[Hashable]
) -> str:
    """Format a shortest path from `source` to `target` that `conditioned` does not block."""
    open_colliders = conditioned.union(*(nx.ancestors(G, node) for node in conditioned))
    # A state is a node, and whether the path entered it from a parent.
    states = nx.DiGraph([((target, False), "end"), ((target, True), "end")])
    for tail, head in G.edges:
        if tail not in conditioned:
            states.add_edges_from([((tail, False), (head, True)), ((tail, True), (head, True))])
        if head not in conditioned:
            states.add_edge((head, False), (tail, False))
        if head in open_colliders:
            states.add_edge((head, True), (tail, False))
    path = [node for node, _ in nx.shortest_path(states, (source, False), "end")[:-1]]
    arrows = (f" {'->' if G.has_edge(u, v) else '<-'} {v!r}" for u, v in pairwise(path))
    return repr(source) + "".join(arrows)
