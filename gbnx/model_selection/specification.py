"""The steps of model selection for a given DAG: outliers, families, and then terms."""

from collections.abc import Hashable

import networkx as nx
import numpy as np

from gbnx.data.codes import detect_coded_kinds
from gbnx.data.columns import CONTINUOUS
from gbnx.data.dataset import Dataset, as_dataset
from gbnx.data.outliers import find_gross_outliers, mask_outliers, share_rare_level
from gbnx.data.tails import flag_outliers
from gbnx.families.registry import assign_kinds
from gbnx.graphs.outlier_attribute import find_recorded_outliers, record_outliers
from gbnx.model_selection.family_selection import (
    MAX_IMPLAUSIBLE_SHARE,
    estimate_negative_share,
    find_nonnegative_nodes,
    select_family,
)
from gbnx.model_selection.screening import screen_nodes
from gbnx.model_selection.selection_data import SelectionData
from gbnx.model_selection.simulation import NetworkSimulator
from gbnx.model_selection.term_selection import select_terms
from gbnx.model_selection.trial_equation import TrialEquation
from gbnx.support.types import IntArray


def select_model(G: nx.DiGraph, dataset: Dataset) -> None:
    """Write on the DAG `G`, in place, each node's selected family, terms and gross outliers.

    Nodes get `kind`, `levels` and `outliers`, and edges get `scale`, `curved`, `slopes_by_level`
    and `sigma_by_level`. What the user has stated, or `G` already holds, is kept. A linear Gaussian
    table adds no attribute. This issues no warning: `warn_of_outliers` does that.

    Examples
    --------
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> G = nx.DiGraph([(0, 1)])
    >>> select_model(G, Dataset(np.column_stack([x, np.exp(np.tanh(2 * x) + noise / 2)])))
    >>> G.nodes[1], G.edges[0, 1]
    ({'kind': 'log'}, {'curved': True})
    """
    if dataset.mode == "gaussian" or not len(G):
        return
    if len(G) < len(dataset.nodes):
        dataset = as_dataset(dataset, columns=[v for v in dataset.nodes if v in G], missing="em")
    outliers = _merge_outliers(find_gross_outliers(dataset), find_recorded_outliers(G, dataset))
    data = SelectionData(G, mask_outliers(dataset, outliers))
    _assign_discrete_kinds(data)
    nonnegative, (nonlinear, outlying) = find_nonnegative_nodes(data), screen_nodes(data)

    def may_need_transform(node: Hashable) -> bool:
        is_linear = nonlinear.isdisjoint([node, *G.succ[node]])
        return not is_linear or estimate_negative_share(data, node) > MAX_IMPLAUSIBLE_SHARE

    for generation in nx.topological_generations(G):
        # Nodes of one generation do not see each other's family, so their order cannot matter.
        nodes = filter(may_need_transform, nonnegative.intersection(generation))
        for node, kind in {v: select_family(TrialEquation(data, v)) for v in nodes}.items():
            for column in (node, *data.lags.get(node, ())) if kind != "gaussian" else ():
                G.nodes[column]["kind"] = kind
                nonlinear.update([column], G.succ[column])
                outlying.update([column], G.succ[column])

    residual_outliers = {
        data.index[node]: _find_residual_outliers(TrialEquation(data, node)) for node in outlying
    }
    if any(map(len, residual_outliers.values())):
        outliers = _merge_outliers(outliers, residual_outliers)
        data = SelectionData(G, mask_outliers(dataset, outliers))

    simulator = NetworkSimulator(data, nonnegative)
    for node in nx.topological_sort(G):
        if node in nonlinear or node in simulator.nodes:
            _select_equation(TrialEquation(data, node), simulator)
    record_outliers(G, dataset, outliers)


def _merge_outliers(first: dict[int, IntArray], second: dict[int, IntArray]) -> dict[int, IntArray]:
    return first | {
        j: np.union1d(first.get(j, rows), rows) for j, rows in second.items() if len(rows)
    }


def _assign_discrete_kinds(data: SelectionData) -> None:
    """Set the stated and discrete kinds, but not of codes that would make a child inestimable."""
    G, table = data.G, data.full_dataset
    coded = {v: kind for v, kind in detect_coded_kinds(table).items() if "kind" not in G.nodes[v]}
    nx.set_node_attributes(G, coded, "kind")
    G.update(nodes=assign_kinds(nx.create_empty_copy(G), table).nodes(data=True))
    indicators, inestimable = set(filter(data.has_levels, coded)), set()
    for child in {child for node in indicators for child in G.succ[node]}:
        equation = TrialEquation(data, child)
        if equation.has_enough_rows and not equation.is_estimable():
            inestimable |= indicators.intersection(equation.edges)
    for node in inestimable:
        del G.nodes[node]["kind"], G.nodes[node]["levels"]


def _select_equation(equation: TrialEquation, simulator: NetworkSimulator) -> None:
    """Select a node's terms. While its draws are implausible, penalize its kind and start again."""
    data, node, shares = equation.data, equation.node, dict[str, float]()
    stated = {parent: dict(edge) for parent, edge in equation.edges.items()}
    while True:
        select_terms(equation, stated)
        kind, share = data.get_kind(node), simulator.simulate_implausible_share(equation)
        if share <= MAX_IMPLAUSIBLE_SHARE or kind in shares:
            return
        shares[kind] = share
        if (new_kind := select_family(equation, shares)) == kind:
            return
        data.G.nodes[node]["kind"] = new_kind


def _find_residual_outliers(equation: TrialEquation) -> IntArray:
    """Return the rows of the full table in which the node is a gross outlier given its parents.

    An error in a parent makes as large a residual, so the node's value must be extreme too.
    """
    data, no_rows = equation.data, np.empty(0, np.int64)
    if (kind := data.get_kind(equation.node)) not in CONTINUOUS or not equation.has_enough_rows:
        return no_rows
    values, residuals = equation.values[equation.node], equation.fit().residuals
    # In a tight fit, rounding errors are detached too, but are far less than the node's sd of 1.
    is_outlier = flag_outliers(residuals) & (np.abs(residuals) > 1)
    is_outlier &= (values < values[~is_outlier].min()) | (values > values[~is_outlier].max())
    is_outlier &= (values > 0) | (kind == "gaussian")  # The transforms give zero a probability.
    if not (is_outlier.any() and np.ptp(values[~is_outlier])):  # The node must not become constant.
        return no_rows
    column = data.full_dataset.values[:, data.index[equation.node]]
    rows = np.flatnonzero(np.isin(column, values[is_outlier]))
    return no_rows if share_rare_level(data.full_dataset, rows) else rows
