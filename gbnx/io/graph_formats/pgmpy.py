"""pgmpy's JSON for a linear Gaussian network: its `nodes`, `arcs` and `cpds`."""

import math
from typing import Any

import networkx as nx

from gbnx.graphs.attributes import mark_equation
from gbnx.io.graph_formats.mixed_graph import check_acyclic
from gbnx.support.errors import join_names

_INTERCEPT = "(Intercept)"


def read_pgmpy(stored: dict[str, Any]) -> nx.DiGraph:
    """Return the fitted model of the parsed JSON, or its graph if there are no `cpds`."""
    G = nx.empty_graph(stored["nodes"], nx.DiGraph)
    for tail, head in stored["arcs"]:
        if tail not in G or head not in G:
            raise ValueError(
                f"the arc {tail!r} -> {head!r} has an endpoint that 'nodes' does not list"
            )
        G.add_edge(tail, head)
    check_acyclic(G)
    for node in G if stored.get("cpds") else ():
        cpd = stored["cpds"].get(str(node), {})
        if not {"coefficients", "variance"} <= cpd.keys():
            raise ValueError(f"{node!r} has no Gaussian 'coefficients' and 'variance' in 'cpds'")
        terms = {term: _parse_number(value, node) for term, value in cpd["coefficients"].items()}
        if terms.keys() != {*(expected := [_INTERCEPT, *map(str, G.pred[node])])}:
            raise ValueError(
                f"{node!r} has coefficients for {join_names(terms)}, and its arcs require "
                f"{join_names(expected)}"
            )
        if (variance := _parse_number(cpd["variance"], node)) < 0:
            raise ValueError(f"the variance of {node!r} is negative")
        G.nodes[node].update(intercept=terms[_INTERCEPT], sigma=math.sqrt(variance))
        for parent, arc in G.pred[node].items():
            arc["coefficient"] = terms[str(parent)]
        mark_equation(G, node)
    return G


def _parse_number(value: Any, node: str) -> float:
    """Return the parameter `value` of `node` as a float. R writes it as a list of length 1."""
    number = value[0] if isinstance(value, list) and len(value) == 1 else value
    if type(number) not in (int, float) or not math.isfinite(number):
        raise ValueError(f"a parameter of {node!r} is {value!r:.60}, and not one finite number")
    return float(number)
