"""Random graphs and networks, for simulation studies in which the truth is known."""

from collections.abc import Hashable, Iterable

import networkx as nx
import numpy as np

from gbnx.support.errors import check_choice, check_count
from gbnx.support.seeds import create_rng
from gbnx.support.types import Seed

__all__ = ["random_dag", "random_network"]


def random_dag(
    nodes: int | Iterable[Hashable], *, degree: float = 2.0, shape: str = "even", seed: Seed = None
) -> nx.DiGraph:
    """Return a random DAG, whose causal order is unrelated to the order of its nodes.

    Parameters
    ----------
    nodes
        The labels, or the number to generate: "x0", "x1" and so on.
    degree
        The mean number of neighbours, so there are ``degree * nodes / 2`` arcs, or all possible.
    shape
        "even" makes every pair equally likely to be joined (Erdős–Rényi). "hubs" favours parents
        that already have many children (preferential attachment).
    seed
        Makes the result reproducible.

    Examples
    --------
    >>> random_dag(50, degree=4, seed=1).number_of_edges()
    100
    """
    check_choice("shape", shape, ("even", "hubs"))
    if not isinstance(nodes, Iterable):
        check_count("nodes", nodes)
        nodes = [f"x{i}" for i in range(nodes)]
    if not 0 <= degree < np.inf:
        raise ValueError(f"degree must be finite and not negative, not {degree!r}.")
    G = nx.DiGraph()
    G.add_nodes_from(nodes)
    rng = create_rng(seed)
    names, size = list(G), len(G)
    order = [names[i] for i in rng.permutation(size)]

    # The pairs are numbered child by child, so that a draw needs no list of them all.
    pair_count = size * (size - 1) // 2
    pair_indices = np.sort(
        rng.choice(pair_count, min(round(degree * size / 2), pair_count), replace=False)
    )
    offsets = np.cumsum(np.arange(size)) - np.arange(size)
    children = np.searchsorted(offsets, pair_indices, side="right") - 1
    parents = pair_indices - offsets[children]
    if shape == "hubs":
        attachment_weights = np.full(size, 0.1)
        for child, start, count in zip(
            *np.unique(children, return_index=True, return_counts=True), strict=True
        ):
            sampled = rng.choice(
                child,
                count,
                replace=False,
                p=attachment_weights[:child] / attachment_weights[:child].sum(),
            )
            parents[start : start + count] = sampled
            attachment_weights[sampled] += 1
    G.add_edges_from((order[u], order[v]) for u, v in zip(parents, children, strict=True))
    return G


def random_network(
    nodes: int | Iterable[Hashable] | nx.DiGraph,
    *,
    degree: float = 2.0,
    shape: str = "even",
    slopes: tuple[float, float] = (0.25, 1.0),
    variances: tuple[float, float] = (0.5, 2.0),
    seed: Seed = None,
) -> nx.DiGraph:
    """Return a fitted network with random parameters, ready for `sample`.

    Parameters
    ----------
    nodes
        A DAG to put parameters on, or the nodes of a `random_dag`.
    degree, shape
        As in `random_dag`.
    slopes
        The range of the coefficients' magnitudes, which are uniform in it. Signs are random.
    variances
        The range of the noise variances, which are uniform in it. Intercepts are zero.
    seed
        Makes the result reproducible.

    Examples
    --------
    >>> model = random_network(nx.DiGraph([("x", "y")]), slopes=(2, 2), seed=1)
    >>> abs(model.edges["x", "y"]["coefficient"])
    2.0
    """
    for option, (low, high) in (("slopes", slopes), ("variances", variances)):
        if not 0 <= low <= high < np.inf:
            raise ValueError(f"{option} must be (low, high) with 0 <= low <= high.")
    rng = create_rng(seed)
    if isinstance(nodes, nx.DiGraph):
        dag = nodes
    else:
        dag = random_dag(nodes, degree=degree, shape=shape, seed=rng)
    model = nx.DiGraph()
    for node, variance in zip(dag, rng.uniform(*variances, len(dag)).tolist(), strict=True):
        model.add_node(node, intercept=0.0, sigma=variance**0.5)
    coefficients = rng.uniform(*slopes, len(dag.edges)) * rng.choice([-1, 1], len(dag.edges))
    for (tail, head), slope in zip(dag.edges, coefficients.tolist(), strict=True):
        model.add_edge(tail, head, coefficient=slope)
    return model
