"""The averaged network: the links that most resamples agree on, as one DAG."""

import numbers

import networkx as nx
import numpy as np
import pandas as pd

from gbnx.graphs.arrays import from_matrix, to_matrix
from gbnx.graphs.constraints import ConstraintMatrices, Constraints, build_constraint_matrices
from gbnx.graphs.extension import extend_to_dag
from gbnx.search.attribute_columns import find_categorical_nodes, set_attributes
from gbnx.search.shared_links import add_shared_links
from gbnx.search.strengths import Strengths
from gbnx.support.types import BoolArray, FloatArray, Nodes

__all__ = ["average"]

COMPELLED_DIRECTION = 0.75
"""Above this `direction`, most replicates compel the arc, since an open one counts a half."""

DEFAULT_THRESHOLD = 0.5
"""The exact solution of Scutari and Nagarajan's estimator of the threshold."""

UNDECIDED_DIRECTION = 0.6
"""Up to this `direction`, the majority for an undirected link's direction can be sampling error."""

type Link = tuple[int, int]
"""A pair of node indices, in the direction that has at least half of the support."""


def average(
    strengths: pd.DataFrame,
    *,
    threshold: float | None = None,
    constraints: Constraints | None = None,
) -> nx.DiGraph:
    """Return the DAG of the links that the resamples support.

    Parameters
    ----------
    strengths
        The result of `bootstrap`, or any table with ``from``, ``to``, ``strength``, ``direction``.
    threshold
        Keep just the links whose strength is above this, or is 1, as bnlearn does. By default,
        keep those above 0.5, and add weaker ones where a dependence would otherwise be lost.
    constraints
        By default those given to `bootstrap`, which its table records.

    Returns
    -------
    DiGraph
        Arcs have `strength` and `direction`, and are `compelled` if `direction` is above 0.75,
        which takes a majority of replicates that compel them. The graph's attributes ``reversed``
        and ``left_out`` list, as text, the arcs that could not be added as they were. Kinds,
        levels, splines and outliers are set as `bootstrap` recorded them.

    Notes
    -----
    The strongest links are added first, each in its majority direction. One that would close a
    cycle or exceed ``max_parents`` is reversed if some replicates support that, and otherwise left
    out. Links with no majority come last, directed so as to add no collider. With no `threshold`,
    so are those up to 0.6: from a category to a number, where that leaves a choice.

    Where several columns can stand in for each other, every resample may link a node to one of
    them, and yet no one link has a majority. So with no `threshold`, arcs that some resamples have
    are then added for as long as one raises the extended BIC on the whole table, and dropped if a
    later one makes them redundant. This takes the ``correlation`` and ``rows`` of every pair. A
    table without them is cut at 0.5.

    Examples
    --------
    >>> strengths = pd.DataFrame(
    ...     [("a", "b", 0.9, 0.8), ("b", "c", 0.3, 1.0)],
    ...     columns=["from", "to", "strength", "direction"],
    ... )
    >>> list(average(strengths).edges(data=True))
    [('a', 'b', {'strength': 0.9, 'direction': 0.8, 'compelled': True})]

    References
    ----------
    Scutari and Nagarajan (2013), Identifying significant edges in graphical models of molecular
    networks.
    """
    if threshold is not None:
        check_threshold(threshold)
    table = Strengths.from_table(strengths)
    nodes, (strength, direction) = table.nodes, table.read_frequencies()
    cutoff = DEFAULT_THRESHOLD if threshold is None else float(threshold)
    rules = (
        table.read_rules() if constraints is None else build_constraint_matrices(constraints, nodes)
    )
    dag, tried = _build_dag(_select_links(cutoff, strength, direction), direction, rules)
    reversed_arcs = [(v, u) for u, v in tried if dag.has_edge(v, u)]
    left_out = [(u, v) for u, v in tried if not (dag.has_edge(u, v) or dag.has_edge(v, u))]

    G = nx.DiGraph(learner="average")
    if threshold is None and (evidence := table.read_evidence()):
        is_undirected = (np.maximum(direction, direction.T) <= UNDECIDED_DIRECTION) & rules.allowed
        is_categorical = find_categorical_nodes(table)
        dag = _reorient_undirected(
            dag, is_undirected & is_undirected.T, is_categorical, rules.max_parents
        )
        minority_support = strength * direction * ((strength <= cutoff) & rules.allowed)
        for level_evidence in evidence:
            add_shared_links(dag, minority_support, level_evidence, rules.max_parents)
    else:
        G.graph["threshold"] = cutoff
    G.graph.update({key: n for key in ("rows", "replicates") if (n := table.read_count(key))})
    G.graph.update(
        reversed=_format_arcs(reversed_arcs, nodes), left_out=_format_arcs(left_out, nodes)
    )
    G.add_nodes_from(nodes)
    for u, v in sorted(dag.edges):
        # Only a required arc can have no support.
        share, forward = (strength[u, v], direction[u, v]) if strength[u, v] else (1.0, 1.0)
        # A link that few resamples have cannot be compelled in most of them.
        is_compelled = forward > COMPELLED_DIRECTION and (
            share > DEFAULT_THRESHOLD or threshold is not None
        )
        G.add_edge(
            nodes[u],
            nodes[v],
            strength=float(share),
            direction=float(forward),
            compelled=bool(is_compelled or not rules.allowed[v, u]),
        )
    set_attributes(G, table)
    return G


def check_threshold(threshold: float) -> None:
    """Raise TypeError or ValueError unless `threshold` is a number from 0 to 1."""
    if not isinstance(threshold, numbers.Real):
        raise TypeError(f"threshold must be a number between 0 and 1, not {threshold!r}.")
    if not 0 <= threshold <= 1:
        raise ValueError(f"threshold must be between 0 and 1, not {threshold!r}.")


def _select_links(threshold: float, strength: FloatArray, direction: FloatArray) -> list[Link]:
    """Return the links above `threshold`, best supported first."""
    pairs = np.argwhere(np.triu((strength > threshold) | (strength == 1))).tolist()
    links = [(u, v) if direction[u, v] >= direction[v, u] else (v, u) for u, v in pairs]
    return sorted(links, key=lambda link: (-strength[link], -direction[link], link))


def _build_dag(
    links: list[Link], direction: FloatArray, rules: ConstraintMatrices
) -> tuple[nx.DiGraph, list[Link]]:
    """Return the DAG on indices, and the optional `links` in the direction that was tried first."""
    indices = tuple(range(len(direction)))
    required = _build_required_dag(rules, to_matrix(links, indices))
    dag = from_matrix(required, indices)

    def add_links(links: list[Link]) -> None:
        for u, v in links:
            for tail, head in [(u, v)] if direction[u, v] == 1 else [(u, v), (v, u)]:
                is_legal = rules.allowed[tail, head] and len(dag.pred[head]) < rules.max_parents
                if is_legal and not (dag.succ[head] and nx.has_path(dag, head, tail)):
                    dag.add_edge(tail, head)
                    break

    optional = [(u, v) for u, v in links if not (required[u, v] or required[v, u])]
    decided = [link for link in optional if direction[link] > 0.5]
    tied = [link for link in optional if direction[link] == 0.5]
    add_links(decided)
    if tied:
        ties = to_matrix(tied, indices)
        oriented = extend_to_dag(to_matrix(dag.edges, indices) | ties | ties.T)
        tied = [(u, v) if oriented[u, v] else (v, u) for u, v in tied]
        add_links(tied)
    return dag, decided + tied


def _reorient_undirected(
    G: nx.DiGraph, is_undirected: BoolArray, is_categorical: BoolArray, max_parents: int
) -> nx.DiGraph:
    """Reorient the undirected links of `G` so that they add no unsupported collider.

    As in `learn`, they lead away from the categorical nodes where there is a choice.
    """
    dag = to_matrix(G.edges, indices := tuple(G))
    if not (reversible := dag.T & is_undirected).any():
        return G
    order = sorted(nx.lexicographical_topological_sort(G), key=lambda v: not is_categorical[v])
    reordered = np.ix_(order, order)
    reoriented = np.zeros_like(dag)
    reoriented[reordered] = extend_to_dag((dag | reversible)[reordered])
    is_legal = (
        not (reoriented & ~dag & ~reversible).any() and reoriented.sum(axis=0).max() <= max_parents
    )
    return from_matrix(reoriented, indices) if is_legal else G


def _build_required_dag(rules: ConstraintMatrices, majority: BoolArray) -> BoolArray:
    """Return the required arcs, and the required links in their `majority` direction if legal."""
    smallest = rules.build_minimal_dag()
    if not rules.linked.any():
        return smallest
    majority = majority & rules.linked
    preferred = majority | (smallest & ~majority.T)
    acyclic = nx.is_directed_acyclic_graph(nx.DiGraph(preferred))
    return preferred if acyclic and preferred.sum(axis=0).max() <= rules.max_parents else smallest


def _format_arcs(arcs: list[Link], nodes: Nodes) -> str:
    return "; ".join(f"{nodes[tail]} -> {nodes[head]}" for tail, head in arcs)
