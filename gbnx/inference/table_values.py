"""Reading a table into an array with a column per node, in which NaN is a missing value."""

from collections.abc import Hashable
from itertools import compress

import networkx as nx
import numpy as np
import pandas as pd

from gbnx.data.dataset import Dataset, TableLike, as_dataset, get_column_labels
from gbnx.data.frames import as_frame
from gbnx.data.levels import are_numbers
from gbnx.families.network import Network
from gbnx.graphs.arrays import check_digraph
from gbnx.support.errors import join_names
from gbnx.support.types import BoolArray, FloatArray, Nodes


def read_graph_network(model: nx.DiGraph, *, slopes_only: bool = False) -> Network:
    """Return the array form of a graph, for a function that takes no `Posterior`."""
    check_digraph(model)
    return Network.from_model(model, slopes_only=slopes_only)


def read_table_values(
    data: TableLike, network: Network, *, check_support: bool = True
) -> tuple[Dataset | pd.DataFrame, FloatArray]:
    """Return the table, and a column per node, all NaN for one that it lacks. Never write to them.

    For a `network` without lags, a table in time keeps the rows that lack a past.
    """
    table = data if isinstance(data, Dataset) else as_frame(data)
    if isinstance(data, Dataset) and set(data.design.lagged).isdisjoint(network.nodes):
        table = data if data.unlagged is None else data.unlagged
    nodes, labels = network.nodes, set(get_column_labels(table))
    is_present = np.array([node in labels for node in nodes])
    if is_present.all():
        values = _read_columns(table, nodes, network)
    else:
        _check_absent_nodes(get_column_labels(table), nodes)
        values = np.full((len(table), len(nodes)), np.nan, order="F")
        values[:, is_present] = _read_columns(table, tuple(compress(nodes, is_present)), network)
    if (
        check_support
        and network.kinds
        and (is_outside := find_outside_support(network, values)).any()
    ):
        row, v = np.argwhere(is_outside)[0].tolist()
        raise ValueError(
            f"Row {table.index.tolist()[row]!r} has {values[row, v]:.12g} for {nodes[v]!r}, but a "
            f"{network.kinds[nodes[v]]} node is {network.supports[nodes[v]]}. Correct it, or mark "
            "it as missing."
        )
    return table, values


def find_outside_support(network: Network, values: FloatArray) -> BoolArray:
    """Return which numeric `values` their node cannot take."""
    is_outside = np.zeros_like(values, np.bool_)
    for v, node in enumerate(network.nodes):
        if node in network.kinds and node not in network.discrete:
            is_outside[:, v] = ~(
                network.supports[node].contains(values[:, v]) | np.isnan(values[:, v])
            )
    return is_outside


def _check_absent_nodes(columns: Nodes, nodes: Nodes) -> None:
    """Refuse a misspelt column, which would pass for a node that was not observed."""
    labels = set(columns)
    spellings = {_normalize_name(name): name for name in labels.difference(nodes)}
    for node in nodes:
        if node not in labels and _normalize_name(node) in spellings:
            raise ValueError(
                f"The column {spellings[_normalize_name(node)]!r} is not a node of the graph. Did "
                f"you mean {node!r}? Rename the column, or drop it."
            )
    if labels and labels.isdisjoint(nodes):
        raise ValueError(
            f"No column of the table is a node of the graph. The columns are "
            f"{join_names(columns)}, and the nodes {join_names(nodes)}."
        )


def _normalize_name(name: Hashable) -> str:
    return "".join(filter(str.isalnum, str(name).casefold())) or str(name)


def _read_columns(table: Dataset | pd.DataFrame, nodes: Nodes, network: Network) -> FloatArray:
    """Return the columns of `nodes`, with their levels numbered as in the `network`."""
    dataset = as_dataset(table, columns=nodes, missing="em", discrete=network.levels)
    for node, levels in dataset.levels.items():
        if node in nodes and not (
            node in network.levels or len(levels) == 2 or are_numbers(levels)
        ):
            raise ValueError(
                f"The column {node!r} holds the text {join_names(levels)}, but its node was fitted "
                "to numbers. Convert the column, or refit the graph."
            )
    recoded = {
        v: x for v, x in network.levels.items() if v in network.discrete or v in dataset.levels
    }
    return dataset.recoded(recoded).values if recoded else dataset.values
