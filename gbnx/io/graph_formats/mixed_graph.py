"""Graphs with directed, undirected and bidirected edges, as other programs store them.

A reader builds a `MixedGraph` and converts it to a DAG. A writer converts in the other direction.
"""

import warnings
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Self

import networkx as nx

from gbnx.graphs.arrays import check_digraph, describe_cycle, iterate_arcs, to_matrix
from gbnx.support.errors import GbnxWarning
lazy from gbnx.graphs.extension import extend_to_dag

DIRECTED, BACKWARD, UNDIRECTED, BIDIRECTED = "->", "<-", "--", "<->"
EDGE_MARKS = {
    **dict.fromkeys(("->", "-->"), DIRECTED),
    **dict.fromkeys(("<-", "<--"), BACKWARD),
    **dict.fromkeys(("--", "---"), UNDIRECTED),
    "<->": BIDIRECTED,
}
"""The edge marks of dagitty and Tetrad. Any other mark from a reader has a circle endpoint."""

NODE_ROLES = ("latent", "exposure", "outcome", "adjusted", "selected")
NODE_TEXT_KEYS = ("label", "kind")
EDGE_FLAG_KEYS = ("compelled", "curved")
EDGE_PROPORTION_KEYS = ("strength", "direction")

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

type _AttributedArcs = list[tuple[str, str, dict[str, Any]]]


class MixedEdge(NamedTuple):
    """An edge, with the number of the `line` that defines it, if known."""

    tail: str
    mark: str
    head: str
    attributes: dict[str, Any]
    line: int | None = None


@dataclass
class MixedGraph:
    """Nodes with their attributes, and edges in the order of the file."""

    nodes: dict[str, dict[str, Any]] = field(default_factory=dict)
    edges: list[MixedEdge] = field(default_factory=list)

    def add_node(self, name: str, raw_attributes: Mapping[str, str] | None = None) -> None:
        """Add a node, with the `raw_attributes` that are in `NODE_ROLES` or `NODE_TEXT_KEYS`."""
        attributes, raw = self.nodes.setdefault(name, {}), raw_attributes or {}
        attributes |= {key: True for key in NODE_ROLES if _BOOLEANS.get(raw.get(key, "").lower())}
        attributes |= {key: raw[key] for key in NODE_TEXT_KEYS if raw.get(key)}

    def add_edge(
        self,
        tail: str,
        mark: str,
        head: str,
        raw_attributes: Mapping[str, str],
        line: int | None = None,
    ) -> None:
        """Add an edge and its endpoints. Raise if `mark` is not in `EDGE_MARKS`."""
        if mark not in EDGE_MARKS:
            raise build_parse_error(
                line,
                f"the edge between {tail!r} and {head!r} has a circle, as in a partial ancestral "
                "graph (PAG), which no single DAG represents. Make it directed or bidirected",
            )
        self.add_node(tail)
        self.add_node(head)
        if (mark := EDGE_MARKS[mark]) == BACKWARD:
            tail, mark, head = head, DIRECTED, tail
        self.edges.append(MixedEdge(tail, mark, head, _parse_edge_attributes(raw_attributes), line))

    def to_dag(self) -> nx.DiGraph:
        """Return a DAG: a bidirected edge becomes a latent cause, and an undirected one an arc."""
        G, undirected = nx.DiGraph(), []
        G.add_nodes_from(self.nodes.items())
        unique_edges: dict[tuple[frozenset[str], bool], MixedEdge] = {}
        for edge in self.edges:
            if edge.tail == edge.head:
                raise build_parse_error(
                    edge.line, f"{edge.tail!r} has an edge to itself. Remove it"
                )
            key = frozenset((edge.tail, edge.head)), edge.mark == BIDIRECTED
            unique_edges[key] = _merge_edges(unique_edges.get(key, edge), edge)
        for tail, mark, head, attributes, _ in unique_edges.values():
            if mark == BIDIRECTED:
                cause = _format_latent_name(tail, head)
                while cause in G:
                    cause += "_"
                G.add_node(cause, latent=True)
                G.add_edges_from([(cause, tail), (cause, head)])
            elif mark == UNDIRECTED:
                undirected.append((tail, head, attributes | {"compelled": False}))
            else:
                G.add_edge(tail, head, **attributes)
        check_acyclic(G)
        return _orient_edges(G, undirected) if undirected else G

    @classmethod
    def from_digraph(cls, G: nx.DiGraph) -> Self:
        """Return `G` with string labels, by reversing `to_dag`. Raise if it would not read back."""
        check_digraph(G)
        graph, edges = cls(), dict[frozenset[Hashable], MixedEdge]()
        for node, attributes in G.nodes(data=True):
            if not (name := str(node)) or name in graph.nodes:
                raise ValueError(f"As text, {node!r} is empty or like another node. Save as .json.")
            roles = {key: True for key in NODE_ROLES if attributes.get(key)}
            texts = {key: str(attributes[key]) for key in NODE_TEXT_KEYS if attributes.get(key)}
            graph.nodes[name] = roles | texts
        for u, v, arc in G.edges(data=True):
            mark = UNDIRECTED if G.has_edge(v, u) or not arc.get("compelled", True) else DIRECTED
            attributes = {key: float(arc[key]) for key in EDGE_PROPORTION_KEYS if key in arc}
            attributes |= {"curved": True} if arc.get("curved") else {}
            edges.setdefault(frozenset((u, v)), MixedEdge(str(u), mark, str(v), attributes))
        for cause in filter(partial(_is_generated_cause, G), G):
            first, second = (edges.pop(frozenset(arc)).head for arc in G.edges(cause))
            edges[frozenset([cause])] = MixedEdge(first, BIDIRECTED, second, {})
            del graph.nodes[cause]
        graph.edges = list(edges.values())
        graph.to_dag()  # Raises for a graph that could not be read back.
        return graph


def build_parse_error(line: int | None, problem: str) -> ValueError:
    """Return an error whose message `load` prefixes with the path."""
    return ValueError(problem if line is None else f"in line {line}, {problem}")


def check_acyclic(G: nx.DiGraph) -> None:
    """Raise a ValueError that names a cycle of `G`, if there is one."""
    if not nx.is_directed_acyclic_graph(G):
        raise ValueError(f"the graph has a cycle, {describe_cycle(G)}. Remove or reverse an arc")


def get_edge_mark(has_tail_arrow: bool, has_head_arrow: bool) -> str:
    """Return the mark of an edge that is drawn with these arrowheads."""
    return (UNDIRECTED, DIRECTED, BACKWARD, BIDIRECTED)[2 * has_tail_arrow + has_head_arrow]


def _format_latent_name(first: str, second: str) -> str:
    return f"U_{first}_{second}"


def _is_generated_cause(G: nx.DiGraph, node: Hashable) -> bool:
    """Return whether `node` is a latent cause such as `to_dag` makes of a bidirected edge."""
    attributes = G.nodes[node]
    return (
        [key for key in (*NODE_ROLES, *NODE_TEXT_KEYS) if attributes.get(key)] == ["latent"]
        and "x" not in attributes  # A bidirected edge has no position.
        and G.degree(node) == G.out_degree(node) == 2
        and all(arc.get("compelled", True) for arc in G.succ[node].values())
        and node == _format_latent_name(*G.succ[node])
    )


def _parse_edge_attributes(raw: Mapping[str, str]) -> dict[str, Any]:
    """Return the flags and proportions in `raw`. Other uses of the same keys are ignored."""
    attributes: dict[str, Any] = {k: _BOOLEANS.get(raw.get(k, "").lower()) for k in EDGE_FLAG_KEYS}
    for key in filter(raw.get, EDGE_PROPORTION_KEYS):
        with suppress(ValueError):
            if 0 <= (proportion := float(raw[key].replace(",", "."))) <= 1:
                attributes[key] = proportion
    return {key: value for key, value in attributes.items() if value is not None}


def _merge_edges(first: MixedEdge, second: MixedEdge) -> MixedEdge:
    """Return one edge equivalent to two between the same nodes, or raise if they conflict."""
    if first[:3] == second[:3] or first.mark == second.mark != DIRECTED:
        return first._replace(attributes=second.attributes | first.attributes)
    edges = first, second
    if all(edge.mark == UNDIRECTED or not edge.attributes.get("compelled", True) for edge in edges):
        return first._replace(mark=UNDIRECTED)
    both = " and ".join(f"{edge.tail!r} {edge.mark} {edge.head!r}" for edge in edges)
    problem = "make a cycle" if first.mark == second.mark else "conflict"
    raise build_parse_error(
        second.line, f"{both} {problem}. Keep one, or write one undirected edge"
    )


def _add_arcs(G: nx.DiGraph, arcs: _AttributedArcs) -> tuple[nx.DiGraph, str | None]:
    """Return a copy of `G` with `arcs`, and an unshielded collider that they create, if any."""
    H = G.copy()
    H.add_edges_from(arcs)
    colliders = (
        v
        for u, v, _ in arcs
        for w in H.pred[v]
        if w != u and not (H.has_edge(u, w) or H.has_edge(w, u))
    )
    return H, next(colliders, None)


def _orient_edges(G: nx.DiGraph, undirected: _AttributedArcs) -> nx.DiGraph:
    """Add `undirected` to `G` as written, unless that creates a cycle or an avoidable collider."""
    H, collider = _add_arcs(G, undirected)
    is_dag = nx.is_directed_acyclic_graph(H)
    if collider is not None or not is_dag:
        nodes = tuple(G)
        pattern = to_matrix([*H.edges, *((v, u) for u, v, _ in undirected)], nodes)
        arcs = set(iterate_arcs(extend_to_dag(pattern), nodes))
        oriented = [(u, v, arc) if (u, v) in arcs else (v, u, arc) for u, v, arc in undirected]
        extended, extended_collider = _add_arcs(G, oriented)
        if extended_collider is None or not is_dag:
            H, collider = extended, extended_collider
    if collider is not None:
        warnings.warn(
            "The undirected edges cannot all be directed without a cycle or a new collider, so "
            f"the DAG has a collider at {collider!r}. Direct them in the file to choose another.",
            GbnxWarning,
            stacklevel=6,
        )
    return H
