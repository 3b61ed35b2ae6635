"""Fitting one node by multiple imputation, under groups or time, if its complete rows are biased.

The imputation network has each parent given the earlier ones, the node given its own equation, and
each auxiliary column given all of those. Every sweep fits the completed rows under their design,
and Rubin's rules pool the fits.
"""

from collections.abc import Hashable
from dataclasses import replace
from itertools import combinations
from statistics import fmean

import networkx as nx
import numpy as np

from gbnx.data.correlations import select_flagged
from gbnx.data.dataset import Dataset
from gbnx.data.design.design import find_group_constants
from gbnx.data.levels import build_named_indicators
from gbnx.families.family import Family
from gbnx.families.registry import create_node_model
from gbnx.fitting.data_augmentation import BATCH_SWEEPS, AugmentationChain, average_models
from gbnx.fitting.imputer import Imputer, is_deterministic
from gbnx.fitting.rubins_rules import pool_estimates
from gbnx.regressions.auxiliary import select_missingness_predictors
from gbnx.support.types import FloatArray

MIN_IMPUTATIONS = 60
"""A lenient fit, whose errors are not read, has one batch of them instead."""

MISSINGNESS_MARGIN = 5.0
"""A column predicts missingness if its chi-squared exceeds the maximum under chance by this."""


def fit_by_imputation(
    G: nx.DiGraph, model: Family, table: Dataset, rng: np.random.Generator, lenient: bool = False
) -> Family:
    """Return `model`, a complete-case fit, or the pooled fit if the complete cases are biased.

    They are if, given the parents, missingness depends on the node, on the node's other values in
    the group, or on another column of `table`.
    """
    design, nodes = table.design, (*model.parents, model.node)
    if not (table.has_missing and design.is_dependent):
        return model
    if model.node in design.group_level or is_deterministic(model):
        return model
    columns = [table.nodes.index(node) for node in nodes]
    is_group_level = [node in design.group_level for node in nodes]
    is_unusable = np.isnan(table.values[:, columns][:, is_group_level]).any(axis=1)
    table = table.take(np.flatnonzero(~(is_unusable | table.intervened.get(model.node, np.False_))))
    rows = table.select(columns)
    if not rows.has_missing or len(rows) <= rows.design.group_count + len(model.parameters):
        return model
    others = _encode_other_columns(table, nodes)
    candidates = np.array(list(others.values())).reshape(len(others), len(rows)).T
    auxiliary = (
        select_missingness_predictors(rows.values, candidates, MISSINGNESS_MARGIN) if others else []
    )
    if not (auxiliary or _missingness_depends_on_node(rows)):
        return model
    rows = rows.replace(
        nodes=(*nodes, *(list(others)[j] for j in auxiliary)),
        values=np.column_stack([rows.values, candidates[:, auxiliary]]),
        design=replace(rows.design, intervened={}),
    )
    models = _build_imputation_models(G, model, rows)
    chain = AugmentationChain(Imputer(rows, models, rng), models, models.index(model))
    sweeps, effective_size = (
        chain.collect_sweeps(BATCH_SWEEPS, 0) if lenient else chain.collect_sweeps(MIN_IMPUTATIONS)
    )
    fits = [sweep.fit for sweep in sweeps]
    _, covariance, df = pool_estimates(
        np.array([fit.parameters for fit in fits]),
        np.array([fit.covariance for fit in fits]),
        fmean(fit.residual_df or 0 for fit in fits),
        effective_size,
    )
    return replace(average_models(fits), residual_df=max(df, 1.0)).with_covariance(covariance)


def _encode_other_columns(
    table: Dataset, nodes: tuple[Hashable, ...]
) -> dict[Hashable, FloatArray]:
    """Return the columns that are not in `nodes`, with indicators for those of over two levels."""
    encoded: dict[Hashable, FloatArray] = {}
    for node, column in zip(table.nodes, table.values.T, strict=True):
        if node not in nodes:
            levels = table.levels.get(node, ())
            encoded |= (
                build_named_indicators(node, column, levels) if len(levels) > 2 else {node: column}
            )
    return encoded


def _missingness_depends_on_node(rows: Dataset) -> bool:
    """Test the last column against its parents' missingness, and its group mean against any."""
    parents, response = rows.values[:, :-1], rows.values[:, -1]
    if np.isnan(parents).any() and select_missingness_predictors(
        parents, response[:, None], MISSINGNESS_MARGIN
    ):
        return True
    if (groups := rows.groups) is None:
        return False
    is_observed, values = ~np.isnan(response), np.nan_to_num(response)
    other_counts = np.bincount(groups, is_observed)[groups] - is_observed
    other_sums = np.bincount(groups, values)[groups] - values
    other_means = other_sums / np.where(other_counts > 0, other_counts, np.nan)
    return bool(
        select_missingness_predictors(rows.values, other_means[:, None], MISSINGNESS_MARGIN)
    )


def _build_imputation_models(G: nx.DiGraph, model: Family, rows: Dataset) -> list[Family]:
    """Return a model for each column that is incomplete or depends on one, in topological order."""
    exogenous = set(model.parents)
    if rows.groups is not None:
        exogenous |= set(select_flagged(rows.nodes, find_group_constants(rows.values, rows.groups)))
    exogenous -= {model.node, *select_flagged(rows.nodes, np.isnan(rows.values).sum(axis=0) > 0)}
    order = sorted(rows.nodes, key=lambda node: node not in exogenous)
    network = nx.DiGraph()
    network.add_nodes_from(order)
    network.add_edges_from(combinations(order, 2))
    for node in *model.parents, model.node:
        network.nodes[node].update(G.nodes[node])
    return [
        model if node == model.node else create_node_model(network, node, rows)
        for node in order[len(exogenous) :]
    ]
