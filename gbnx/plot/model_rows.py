"""The rows on which a fitted node is plotted, and their binned means."""

from collections.abc import Hashable

import networkx as nx
import numpy as np

from gbnx.data.dataset import Dataset, TableLike, as_dataset
from gbnx.families.family import Family
from gbnx.families.registry import read_node_model
from gbnx.graphs.attributes import build_stale_error, is_stale
from gbnx.graphs.level_attribute import get_node_levels
from gbnx.support.errors import join_names
from gbnx.support.linear_algebra import compute_group_means
from gbnx.support.types import FloatArray, Missing

MIN_ROWS_PER_BIN, MAX_BINS = 25, 15


def read_node_rows(
    model: nx.DiGraph, data: TableLike, node: Hashable, missing: Missing, *others: Hashable
) -> tuple[Family, Dataset]:
    """Return the model of `node`, and the complete rows of its parents, itself and `others`.

    The columns are in that order, without repeats, and their levels are coded as in `model`.
    """
    if is_stale(model, node):
        raise build_stale_error(model, node)
    family = read_node_model(model, node)
    columns = list(dict.fromkeys([*family.parents, node, *others]))
    levels = {v: values for v in columns if v in model and (values := get_node_levels(model, v))}
    table = as_dataset(data, columns=columns, missing=missing, discrete=levels)
    if np.isnan(table.values).any(axis=1).all():
        raise ValueError(f"No row has all of {join_names(columns)}, so there is nothing to plot.")
    table = as_dataset(table, missing="drop")  # Also under "em", a panel has complete rows only.
    discrete = [v for v in levels if v in table.levels or "kind" in model.nodes[v]]
    return family, table.recoded({v: levels[v] for v in discrete})


def compute_binned_means(
    x: FloatArray, y: FloatArray, edges: FloatArray | None = None
) -> FloatArray:
    """Return the means of `x` and of `y` in each bin of `x`; by default, in quantile bins."""
    if edges is None:
        bin_count = min(len(x) // MIN_ROWS_PER_BIN, MAX_BINS)
        edges = np.quantile(x, np.linspace(0, 1, bin_count + 1)[1:-1])
    bins = np.unique(edges.searchsorted(x), return_inverse=True)[1]
    return compute_group_means(np.column_stack([x, y]), bins).T
