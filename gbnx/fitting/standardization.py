"""Standardized coefficients, by the standard deviations that the fitted network implies."""

import networkx as nx
import numpy as np

from gbnx.families.joint_lags import add_lag_edges
from gbnx.families.network import Network
from gbnx.families.registry import read_node_model
from gbnx.features.terms import LinearTerm
from gbnx.support.types import Arc, FloatArray

MAX_SIMULATED_ROWS, MAX_SIMULATED_CELLS = 200_000, 20_000_000
"""The size of the simulation, where there is no closed form."""


def compute_standardizing_factors(G: nx.DiGraph) -> dict[Arc, FloatArray]:
    """Return the factors that standardize each arc's coefficients.

    A slope is taken per sd of its parent, and a difference between levels or knots as it is. Both
    are divided by the sd of the child on the scale of its link, noise included. A constant child
    gives NaN.
    """
    network = Network.from_model(add_lag_edges(G))
    index = {node: v for v, node in enumerate(network.nodes)}
    if not network.families:
        noise = np.diag(network.sigma[:, 0])[:, None, :]
        std = np.linalg.norm(network.forward_substitute(noise)[:, 0], axis=1)
        return {(u, v): std[[index[u]]] / (std[index[v]] or np.nan) for u, v in G.edges}
    row_count = min(MAX_SIMULATED_ROWS, MAX_SIMULATED_CELLS // len(G))
    simulated = network.sample_cases(np.random.default_rng(0), row_count)[:, 0]
    factors = {}
    for node in (node for node in G if G.pred[node]):
        model = read_node_model(G, node)
        parent_values = simulated[[index[parent] for parent in model.parents]]
        variance = model.compute_linear_predictor(parent_values).var(axis=1)
        variance += np.mean(model.compute_link_variance(parent_values))
        std = np.sqrt(np.where(variance > 0, variance, np.nan))
        for term, values in zip(model.predictor.terms, parent_values, strict=True):
            unit = term.build_columns(values).std() if isinstance(term, LinearTerm) else 1.0
            factors[term.parent, node] = np.tile(unit / std, len(term.labels))
    return factors
