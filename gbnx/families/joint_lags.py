"""The correlations among the lags of a model, which no edge represents.

Lags have no parents, but are correlated. Treating them as independent would give their descendants
a wrong variance. So each stores a row of loadings, and the product of two rows is the correlation
of their lags, on their transforms. The rows stay valid when nodes are renamed or removed.
"""

import json
from collections.abc import Collection, Hashable
from dataclasses import replace

import networkx as nx
import numpy as np

from gbnx.data.dataset import Dataset
from gbnx.families.continuous import NormalFamily
from gbnx.families.network import Network
from gbnx.families.parameter_draws import Model, Posterior
from gbnx.families.registry import read_node_model
from gbnx.graphs.attributes import LAG_LOADINGS, PARENT_SET

_MIN_UNIQUE_VARIANCE = 1e-6  # It keeps the correlation matrix positive definite.


def record_lag_loadings(G: nx.DiGraph, table: Dataset | None) -> None:
    """Write the loadings on the continuous lags of the fitted graph `G`, in place."""
    if table is None or not table.design.lagged:
        return
    columns = {}
    for node, column in zip(table.nodes, table.values.T, strict=True):
        is_root = node in table.design.lagged and node in G and not G.pred[node]
        if is_root and isinstance(model := read_node_model(G, node), NormalFamily):
            columns[node] = model.transform.forward(column) - G.nodes[node]["intercept"]
    if len(columns) < 2:
        return
    centered = np.nan_to_num(list(columns.values()))
    centered *= 1.0 if table.weights is None else np.sqrt(table.weights)
    centered /= np.linalg.norm(centered, axis=1, keepdims=True) + 1e-300
    correlations = (1 - _MIN_UNIQUE_VARIANCE) * centered @ centered.T
    np.fill_diagonal(correlations, 1.0)
    for k, (node, row) in enumerate(zip(columns, np.linalg.cholesky(correlations), strict=True)):
        G.nodes[node][LAG_LOADINGS] = json.dumps(row[: k + 1].round(9).tolist())


def add_lag_edges(G: nx.DiGraph, held: Collection[Hashable] = ()) -> nx.DiGraph:
    """Return `G` with edges that correlate its lags: a copy, if it needs any.

    Those edges are not causal, so lags that are `held` at a value get none.
    """
    lags = [
        node
        for node, attributes in G.nodes.items()
        if LAG_LOADINGS in attributes
        and attributes.get("sigma")
        and not G.pred[node]
        and node not in held
    ]
    if len(lags) < 2:
        return G
    rows = [json.loads(G.nodes[node][LAG_LOADINGS]) for node in lags]
    width = max(map(len, rows))
    loadings = np.array([row + [0.0] * (width - len(row)) for row in rows])
    mean, std = np.array([[G.nodes[v][name] for v in lags] for name in ("intercept", "sigma")])
    root = np.transpose(np.linalg.qr(loadings.T, mode="r"))
    residual_std = np.abs(root.diagonal())
    slopes = np.tril(-root.diagonal()[:, None] * np.linalg.inv(root), -1) * std[:, None] / std
    G = G.copy()
    for k, node in enumerate(lags):
        G.nodes[node].pop(PARENT_SET, None)
        G.nodes[node].update(intercept=mean[k] - slopes[k] @ mean, sigma=std[k] * residual_std[k])
        G.add_weighted_edges_from(
            ((lags[j], node, slopes[k, j]) for j in range(k)), weight="coefficient"
        )
    return G


def build_joint_network(model: Model, network: Network, held: Collection[Hashable] = ()) -> Network:
    """Return `network`, the array form of `model`, with the arcs of `add_lag_edges`."""
    G = model.model if isinstance(model, Posterior) else model
    if (with_edges := add_lag_edges(G, held)) is G:
        return network
    if G is model:
        return Network.from_model(with_edges)
    # A posterior keeps its draws, except those of the lags.
    ordered = nx.empty_graph(network.nodes, nx.DiGraph)
    joint = Network.from_model(nx.compose(ordered, with_edges))
    is_lag = np.array([LAG_LOADINGS in G.nodes[v] and v not in held for v in network.nodes])
    coefficient = joint.coefficient.repeat(network.draw_count, axis=1)
    coefficient[~is_lag[joint.child]] = network.coefficient
    posterior_models = {
        v: family for v, family in network.families.items() if not is_lag[network.nodes.index(v)]
    }
    return replace(
        joint,
        coefficient=coefficient,
        intercept=np.where(is_lag[:, None], joint.intercept, network.intercept),
        sigma=np.where(is_lag[:, None], joint.sigma, network.sigma),
        families={**joint.families, **posterior_models},
    )
