"""Tetrad's graph text: a list of nodes under "Graph Nodes:", and edges under "Graph Edges:"."""

import re

import networkx as nx

from gbnx.io.graph_formats.mixed_graph import MixedGraph, build_parse_error

_EDGE = re.compile(r"(?:\d+\.\s+)?(.+?)\s+([<o-]-[>o-])\s+(.+)")
_ROLES_BY_BRACKETS = {"()": "latent", "[]": "selected"}


def read_tetrad(text: str) -> nx.DiGraph:
    """Return the DAG of `text`. Sections after the edges, such as attributes, are ignored."""
    graph, section = MixedGraph(), ""
    for line, content in enumerate(map(str.strip, text.split("\n")), start=1):
        if heading := re.match(r"Graph (Nodes|Edges):\s*", content):
            section, content = heading[1], content[heading.end() :]
        elif section == "Edges" and content.endswith(":") and not _EDGE.fullmatch(content):
            break
        if content and section == "Nodes":
            for name in filter(None, map(str.strip, content.split(";" if ";" in content else ","))):
                role = _ROLES_BY_BRACKETS.get(name[0] + name[-1])
                graph.add_node(name[1:-1] if role else name, {role: "true"} if role else {})
        elif content and section == "Edges":
            _add_edge(graph, content, line)
    if section != "Edges":
        raise ValueError("the line 'Graph Edges:' is missing")
    return graph.to_dag()


def _add_edge(graph: MixedGraph, content: str, line: int) -> None:
    if (match := _EDGE.fullmatch(content)) is None:
        raise build_parse_error(line, f"{content[:60]!r} is not an edge such as '1. a --> b'")
    tail, mark, head = match.groups()
    if head not in graph.nodes:  # Properties such as "dd nl", or bootstrap frequencies, can follow.
        head = re.sub(r"(\s+(dd|nl|pd|pl)\b)*(\s*\[.*)?$", "", head)
    for name in (tail, head):
        if name not in graph.nodes:
            raise build_parse_error(line, f"{name!r} is not listed under 'Graph Nodes:'")
    graph.add_edge(tail, mark, head, {}, line)
