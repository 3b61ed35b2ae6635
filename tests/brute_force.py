"""Slow and obvious versions of what gbnx does quickly, and random inputs to compare them on."""

import itertools

import networkx as nx
import numpy as np
import pandas as pd

import gbnx
from gbnx.scores.scoring import build_labeled_score

LEARNERS = [
    "learn",
    "hill_climb",
    "order_search",
    "exact_search",
    "grow_shrink",
    "iamb",
    "fast_iamb",
    "inter_iamb",
    "pc",
    "mmhc",
]


def simulate_table(nodes, rows, seed, degree=2.5):
    """Return a random network and a table simulated from it, by the definition."""
    model = gbnx.random_network(nodes, degree=degree, seed=seed)
    rng, columns = np.random.default_rng(seed), {}
    for node in nx.topological_sort(model):
        mean = sum(columns[u] * b for u, _, b in model.in_edges(node, data="coefficient"))
        columns[node] = mean + model.nodes[node]["sigma"] * rng.normal(size=rows)
    return model, pd.DataFrame(columns)[list(model)]


def draw_true_constraints(G, seed):
    """Return random constraints of every kind, which the DAG `G` obeys."""
    rng = np.random.default_rng(seed)

    def draw_subset(items):
        return [item for item in items if rng.random() < 0.2]

    order = list(nx.topological_sort(G))
    return gbnx.Constraints(
        tiers=[[node] for node in draw_subset(order)],
        forbidden=draw_subset(sorted(nx.non_edges(G))),
        required=draw_subset(G.edges),
        forbidden_links=draw_subset(
            p for p in itertools.combinations(order, 2) if p not in G.edges
        ),
        required_links=draw_subset(G.edges),
        max_parents=max(count for _, count in G.in_degree) if rng.random() < 0.5 else None,
    )


def obeys_constraints(G, constraints):
    """Check a graph against constraints, one by one."""
    tier = {
        n: i for i, t in enumerate(constraints.tiers) for n in (t if isinstance(t, list) else [t])
    }
    links = G.to_undirected().edges
    return (
        nx.is_directed_acyclic_graph(G)
        and all(tier[u] <= tier[v] for u, v in G.edges if u in tier and v in tier)
        and not any(arc in G.edges for arc in constraints.forbidden)
        and all(arc in G.edges for arc in constraints.required)
        and not any(pair in links for pair in constraints.forbidden_links)
        and all(pair in links for pair in constraints.required_links)
        and (
            constraints.max_parents is None
            or max(dict(G.in_degree).values()) <= constraints.max_parents
        )
    )


def find_colliders(G):
    return {(frozenset((a, b)), c) for a, c, b in nx.dag.v_structures(G)}


def list_equivalent_dags(G):
    """Yield every DAG with the links and unshielded colliders of `G`."""
    for arcs in itertools.product(*(((u, v), (v, u)) for u, v in G.edges)):
        H = nx.empty_graph(G, nx.DiGraph)
        H.add_edges_from(arcs)
        if nx.is_directed_acyclic_graph(H) and find_colliders(H) == find_colliders(G):
            yield H


def to_arc_set(pairs):
    return {tuple(pair) for pair in pairs}


def read_pattern(stored):
    """Return a stored CPDAG as a set of arcs."""
    undirected_arcs = stored["undirected"] + [pair[::-1] for pair in stored["undirected"]]
    return to_arc_set(stored["directed"] + undirected_arcs)


def build_named_score(table, score="bic", missing="error"):
    """Return a built-in score as a function of a node and its parents."""
    return build_labeled_score(
        nx.empty_graph(table.columns, nx.DiGraph), table, score, None, missing
    )
