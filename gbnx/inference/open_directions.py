"""Refusing a causal answer that depends on a direction which the data leave open.

Equivalent DAGs share their joint distribution, so an intervention differs among them only through
the parents of the nodes that are set. This module lists those parent sets. `gaussian/directions.py`
and `mixed/directions.py` compare the answers that they give.
"""

from collections.abc import Container, Hashable, Iterable, Iterator, Mapping, Sequence

import networkx as nx

from gbnx.families.parameter_draws import Model, Posterior
from gbnx.graphs.attributes import has_reversible_edge
from gbnx.support.types import Arc
lazy from gbnx.graphs.orientations import enumerate_parent_sets

__all__ = ["OpenDirectionError"]

MAX_ALTERNATIVES = 512
"""The number of alternative parent sets that are compared before a query is refused."""

_REMEDY = (
    "If you know the direction, state it in Constraints, as a required arc or as tiers, and learn "
    "again. Otherwise estimate_effect covers both, and as_drawn=True takes the arcs as drawn."
)


class OpenDirectionError(ValueError):
    """The answer asked for depends on the direction of an arc marked ``compelled=False``."""


def get_graph(model: Model) -> nx.DiGraph:
    """Return `model` itself, or the fitted graph of a `Posterior`."""
    return model.model if isinstance(model, Posterior) else model


def make_direction_error(
    arc: Arc, quantity: str, drawn: object, alternative: object
) -> OpenDirectionError:
    """Return the error for an answer, `quantity`, that changes when `arc` is reversed."""
    tail, head = map(repr, arc)
    if isinstance(drawn, float) and isinstance(alternative, float):  # Show that they differ.
        digits = next((d for d in range(4, 17) if f"{drawn:.{d}g}" != f"{alternative:.{d}g}"), 17)
        drawn, alternative = f"{drawn + 0.0:.{digits}g}", f"{alternative + 0.0:.{digits}g}"
    return OpenDirectionError(
        f"The answer depends on a direction that the data leave open. With {tail} -> {head}, as "
        f"drawn, {quantity} is {drawn}; with {head} -> {tail} it is {alternative}. {_REMEDY}"
    )


def iter_alternative_parents(
    G: nx.DiGraph, causes: Sequence[Hashable], outcomes: Iterable[Hashable]
) -> Iterator[tuple[Arc, Mapping[Hashable, list[Hashable]]]]:
    """Yield an open arc and the parents with it reversed, at most `MAX_ALTERNATIVES` times."""
    if not any(has_reversible_edge(G, node) for node in causes):
        return

    for count, (arc, parents) in enumerate(enumerate_parent_sets(G, causes, outcomes)):
        if count == MAX_ALTERNATIVES:
            raise OpenDirectionError(
                f"The answer may depend on open directions such as {arc[0]!r} -> {arc[1]!r}. It is "
                f"the same in {MAX_ALTERNATIVES} ways to direct them, but there are more. {_REMEDY}"
            )
        yield arc, parents


def copy_without_arcs(G: nx.DiGraph, tail: Hashable, heads: Container[Hashable]) -> nx.DiGraph:
    """Return `G` without attributes, and without the arcs from `tail` to any of `heads`."""
    subgraph = nx.empty_graph(G, nx.DiGraph)
    subgraph.add_edges_from((u, v) for u, v in G.edges if u != tail or v not in heads)
    return subgraph


def is_valid_adjustment(
    G: nx.DiGraph, cause: Hashable, outcome: Hashable, parents: list[Hashable]
) -> bool:
    """Return whether taking `parents` for those of `cause` gives the effect that it has in `G`.

    This is the adjustment criterion of Shpitser, VanderWeele and Robins (2010).
    """
    on_paths = nx.descendants(G, cause) & (nx.ancestors(G, outcome) | {outcome})
    if outcome in parents:
        return not on_paths
    if any(on_paths & (nx.ancestors(G, node) | {node}) for node in parents):
        return False
    return bool(
        nx.is_d_separator(copy_without_arcs(G, cause, on_paths), {cause}, {outcome}, set(parents))
    )
