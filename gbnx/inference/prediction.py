"""Predicting, imputing and scoring the rows of a table.

Each row is conditioned on its observed values. A node with no column is missing in every row, and a
column that is not a node is ignored.
"""

from collections.abc import Hashable, Iterable, Mapping
from itertools import compress

import networkx as nx
import numpy as np
import pandas as pd

from gbnx.data.dataset import Dataset, TableLike, get_column_labels
from gbnx.data.frames import build_label_index
from gbnx.data.levels import Levels, are_numbers, find_level_codes, match_levels
from gbnx.families.joint_lags import build_joint_network
from gbnx.families.network import Network
from gbnx.inference.evidence import parse_nodes, parse_quantile_levels
from gbnx.inference.forecasts import is_unordered, lacks_mean, make_no_quantiles_error
from gbnx.inference.gaussian.rows import compute_gaussian_log_densities, impute_gaussian
from gbnx.inference.rows import check_rows_answered, check_rows_possible, predict_rows
from gbnx.inference.table_values import read_graph_network, read_table_values
from gbnx.support.errors import check_choice, join_names
from gbnx.support.types import BoolArray, FloatArray, IntArray
lazy from gbnx.inference.mixed.tables import compute_mixed_log_densities

__all__ = ["impute", "log_likelihood", "predict"]


def predict(
    model: nx.DiGraph,
    data: TableLike,
    targets: Hashable | Iterable[Hashable] | None = None,
    *,
    predictors: str = "all",
    std: bool = False,
    quantiles: float | Iterable[float] | None = None,
    probabilities: bool = False,
) -> pd.DataFrame | tuple[pd.DataFrame, pd.DataFrame]:
    """Return the expected value of each target in each row, as a table with a column per target.

    For a 0/1 target that is the probability of 1. A target whose levels are names, or have no
    order, gets its most probable level. ``attrs["error"]`` is the largest numerical error.

    Parameters
    ----------
    model
        A fitted graph.
    data
        The rows, which may have missing values and lack columns.
    targets
        One node or several; all by default. A target's own cell is never used to predict it.
    predictors
        "all" uses all the other observed cells of the row, those of other targets included.
        "parents" uses the target's own regression, and infers a missing parent from the observed
        nodes that do not descend from the target.
    std
        Return a pair of tables: the predictions, and the standard deviations about them.
    quantiles
        Return these quantiles instead, in columns labelled (target, quantile). ``[0.025, 0.975]``
        gives 95% prediction intervals.
    probabilities
        Return the probability of each level instead, in columns labelled (target, level). The
        targets are then all the discrete nodes by default.

    Examples
    --------
    >>> model = nx.DiGraph([("x", "y", {"coefficient": 2.0})])
    >>> model.add_nodes_from(["x", "y"], intercept=0.0, sigma=1.0)
    >>> predict(model, pd.DataFrame({"y": [1.0, 5.0, None]}), "x")
         x
    0  0.4
    1  2.0
    2  0.0
    """
    check_choice("predictors", predictors, ("all", "parents"))
    if std + (quantiles is not None) + probabilities > 1:
        raise ValueError("Ask for only one of std, quantiles and probabilities at a time.")
    network = build_joint_network(model, read_graph_network(model))
    levels = np.zeros(0) if quantiles is None else parse_quantile_levels(quantiles)
    indices = _parse_targets(network, targets, probabilities, quantiles is not None)
    table, values = read_table_values(data, network)
    if predictors == "all" and network.is_deterministic.any():
        evidence = np.where(network.build_mask(indices), np.nan, values)
        check_rows_possible(network, evidence, table.index)
    forecast = predict_rows(network, values, indices, predictors, levels)
    if network.is_mixed:
        check_rows_answered(np.isnan(forecast.mean), table.index)
    names = tuple(network.nodes[v] for v in indices.tolist())

    if probabilities:
        result = pd.DataFrame(np.hstack(list(forecast.probabilities.values())), table.index)
        result.columns = _build_column_index({v: network.levels[v] for v in names}, "level")
    elif quantiles is not None:
        repeated = tuple(v for v in names for _ in levels)
        cells = np.moveaxis(forecast.quantiles, 0, 2).reshape(len(values), len(repeated))
        result = network.to_frame(cells, repeated, table.index)
        result.columns = _build_column_index(dict.fromkeys(names, levels.tolist()), "quantile")
    else:
        result = network.to_frame(
            forecast.get_point_predictions(network, indices), names, table.index
        )
    if network.is_mixed:
        result.attrs["error"] = forecast.max_error
        forecast.std[:, [lacks_mean(network, node) for node in names]] = np.nan
    if std:
        return result, pd.DataFrame(forecast.std, table.index, result.columns, copy=False)
    return result


def _parse_targets(
    network: Network, targets: object, needs_levels: bool, needs_order: bool
) -> IntArray:
    """Return the indices of the `targets`, which may have to have levels, or an order."""
    indices = parse_nodes(targets, network.nodes)
    nodes = [network.nodes[v] for v in indices.tolist()]
    is_invalid = np.array([needs_levels and node not in network.discrete for node in nodes])
    is_invalid |= [needs_order and is_unordered(network, node) for node in nodes]
    if not is_invalid.any() or (targets is None and not is_invalid.all()):
        return indices[~is_invalid]
    if needs_order:
        raise make_no_quantiles_error(compress(nodes, is_invalid))
    raise ValueError(
        "Only binary, categorical and ordinal nodes have probabilities, unlike "
        f"{join_names(compress(nodes, is_invalid))}. Ask for quantiles instead."
    )


def _build_column_index(labels: Mapping[Hashable, Iterable[Hashable]], name: str) -> pd.MultiIndex:
    """Return a column for each target and each of its `labels`."""
    pairs = [(target, label) for target in labels for label in labels[target]]
    arrays = [build_label_index(array) for array in zip(*pairs, strict=True)]
    return pd.MultiIndex.from_arrays(arrays, names=["target", name])


def impute(model: nx.DiGraph, data: TableLike) -> pd.DataFrame:
    """Return a copy of `data` with each missing value replaced by its mean given its row.

    A node with levels gets its most probable level, and a count the integer nearest its mean.
    Numeric columns that had missing values become floats.
    Imputed values vary less than real ones, so to learn or fit from an incomplete table, pass
    ``missing="em"`` there instead.

    Examples
    --------
    >>> model = nx.DiGraph([("x", "y", {"coefficient": 2.0})])
    >>> model.add_nodes_from(["x", "y"], intercept=0.0, sigma=1.0)
    >>> impute(model, pd.DataFrame({"x": [None, 3.0], "y": [1.0, None]}))
         x    y
    0  0.4  1.0
    1  3.0  6.0
    """
    network = build_joint_network(model, read_graph_network(model))
    table, values = read_table_values(data, network)
    check_rows_possible(network, values, table.index)
    result = table.to_frame(named=network.is_mixed) if isinstance(table, Dataset) else table.copy()
    positions = {name: j for j, name in enumerate(get_column_labels(table))}
    has_column = [node in positions for node in network.nodes]
    if not len(targets := np.flatnonzero(np.isnan(values).any(axis=0) & has_column)):
        return result
    nodes = [network.nodes[v] for v in targets.tolist()]
    if network.is_mixed:
        forecast = predict_rows(network, values, targets, "missing")
        predictions = forecast.get_point_predictions(network, targets, in_support=True)
        imputed = np.where(np.isnan(values[:, targets]), predictions, values[:, targets])
        check_rows_answered(np.isnan(imputed), table.index)
        result.attrs["error"] = forecast.max_error
    else:
        imputed = impute_gaussian(network, values, targets)
    frame = pd.DataFrame(imputed, table.index)
    for i, node in enumerate(nodes):
        if node in network.discrete:
            column, is_missing = result.iloc[:, positions[node]], np.isnan(values[:, targets[i]])
            frame.isetitem(i, _fill_levels(column, is_missing, imputed[:, i], network.levels[node]))
    result.isetitem([positions[node] for node in nodes], frame)
    return result


def _fill_levels(
    column: pd.Series, is_missing: BoolArray, values: FloatArray, levels: Levels
) -> pd.Series:
    """Return `column` with the levels of `values` imputed, in its own dtype if possible."""
    is_numeric = column.dtype.kind in "iuf"
    if is_numeric and (are_numbers(levels) or not is_missing.all()):  # Two names may be 0 and 1.
        return pd.Series(values, column.index)
    # A level is filled in as the column writes it, which may be as a date or an interval.
    existing = column.value_counts().index[::-1].tolist()  # It includes unused categories.
    by_code = dict(zip(match_levels(existing, levels), existing, strict=True))
    spellings = pd.Series([by_code.get(*item) for item in enumerate(levels)], dtype=object)
    cells = column.to_numpy(object, copy=True)
    cells[is_missing] = spellings.to_numpy()[find_level_codes(values[is_missing], levels)]
    if isinstance(column.dtype, pd.CategoricalDtype):
        absent = [level for level in dict.fromkeys(cells[is_missing]) if level not in existing]
        column = column.cat.add_categories(absent)
    return pd.Series(cells, column.index, object if is_numeric else column.dtype)


def log_likelihood(model: nx.DiGraph, data: TableLike) -> pd.Series:
    """Return the natural logarithm of the density of each row's observed cells.

    The density is in the user's units, and a level or a count contributes its probability. An empty
    row scores 0. A node with sigma 0, whose value the other cells fix, adds nothing if it has that
    value, and makes the row's score minus infinity if not, as does a value outside a support.

    Examples
    --------
    >>> model = nx.DiGraph([("x", "y", {"coefficient": 2.0})])
    >>> model.add_nodes_from(["x", "y"], intercept=0.0, sigma=1.0)
    >>> rows = pd.DataFrame({"x": [0.0, 0.0], "y": [0.0, None]})
    >>> log_likelihood(model, rows).round(3).tolist()
    [-1.838, -0.919]
    """
    network = build_joint_network(model, read_graph_network(model))
    table, values = read_table_values(data, network, check_support=False)
    if not network.is_mixed:
        log_densities = compute_gaussian_log_densities(network, values)
        return pd.Series(log_densities, table.index, name="log_likelihood", copy=False)
    log_densities, errors = compute_mixed_log_densities(network, values)
    result = pd.Series(log_densities, table.index, name="log_likelihood", copy=False)
    result.attrs["error"] = float(errors.max(initial=0))
    return result
