"""Refitting a network to a resample or a fold, which may lack a level or have a constant column."""

from dataclasses import replace

import networkx as nx
import numpy as np

from gbnx.data.dataset import Dataset
from gbnx.data.levels import are_numbers
from gbnx.data.reduction import reduce_table
from gbnx.families.network import Network
from gbnx.families.registry import apply_level_order, specifies_linear_gaussian
from gbnx.fitting.methods import FitOptions
from gbnx.fitting.network_fit import bind_table, fit_nodes
from gbnx.graphs.arrays import from_matrix
from gbnx.graphs.level_attribute import get_graph_levels
from gbnx.support.types import BoolArray
lazy from gbnx.fitting.least_squares import fit_from_moments


def refit_network(
    table: Dataset, dag: BoolArray, options: FitOptions, specification: nx.DiGraph | None = None
) -> Network:
    """Fit a resample as `fit` would, except that a degenerate column is no error.

    A constant parent gets a coefficient of 0. So does one that is collinear with earlier parents,
    unless a penalty or a prior can separate them. A constant node gets a `sigma` of 0, and a level
    without rows a small probability. Columns of `table` beyond those of `dag` are auxiliary.

    The nodes and arcs of `specification` carry kinds, levels and curves, where `dag` has them.
    """
    G = from_matrix(dag, options.nodes)
    if specification is not None:
        nx.set_node_attributes(G, dict(specification.nodes))
        nx.set_edge_attributes(G, dict(specification.edges))
    # The resample may lack some of the graph's levels.
    levels = get_graph_levels(G.subgraph(node for node in G if "levels" in G.nodes[node]))
    numeric_levels = {node: values for node, values in levels.items() if are_numbers(values)}
    table = apply_level_order(G, table.replace(levels={**numeric_levels, **table.levels}))
    G, source = bind_table(G, table, resample=True)
    nonlinear = [node for node in G if not specifies_linear_gaussian(G, node)]
    if not (source.outliers or nonlinear or table.design) and options.method == "ols":
        return fit_from_moments(reduce_table(table, resample=True).take(range(len(dag))), dag)

    models = {model.node: model for model in fit_nodes(G, source, options, lenient=True)}
    families = {node: models[node] for node in nonlinear}
    network = replace(Network.from_matrix(options.nodes, dag), families=families)
    for v, node in enumerate(options.nodes):
        edges, model = slice(*network.edge_offsets[v : v + 2]), models[node]
        if node in families:
            network.coefficient[edges] = network.intercept[v] = network.sigma[v] = np.nan
        else:
            network.coefficient[edges] = model.coefficients
            network.intercept[v], network.sigma[v] = model.intercepts, model.auxiliary
    return network
