"""The graph of a sample whose rows were selected on the value of some node."""

from collections.abc import Collection, Hashable

import networkx as nx
import numpy as np

from gbnx.data.dataset import as_dataset, get_column_labels
from gbnx.data.moments import Data, Moments


def condition_on_selection(
    G: nx.DiGraph, data: Data, exempt: Collection[Hashable] = ()
) -> nx.DiGraph:
    """Return `G` conditioned on its selection nodes, other than the `exempt` ones.

    A selection node is constant in `data`, or has ``selected=True`` and no column. Selection can
    make the node's ancestors dependent, so a latent common cause of them replaces it.
    """
    all_columns = list(data.columns if isinstance(data, Moments) else get_column_labels(data))
    columns = set(all_columns)
    selected = [node for node, flag in G.nodes(data="selected") if flag and node not in columns]
    if not isinstance(data, Moments):
        measured = [node for node in all_columns if node in G and not G.nodes[node].get("latent")]
        values = as_dataset(data, columns=measured, missing="em").values
        low, high = (extreme.reduce(values, initial=np.nan) for extreme in (np.fmin, np.fmax))
        selected += [measured[j] for j in np.flatnonzero(low == high)]
    if not (selected := [node for node in selected if node not in exempt]):
        return G
    conditioned = G.copy()
    conditioned.remove_edges_from(list(G.out_edges(selected)))
    for node in selected:
        if ancestors := nx.ancestors(conditioned, node):
            conditioned.add_node(cause := f"selection on {node}", latent=True)
            conditioned.add_edges_from((cause, other) for other in G if other in ancestors)
    conditioned.remove_nodes_from(selected)
    return conditioned
