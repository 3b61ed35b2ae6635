"""Moments that a learner may treat as those of independent rows, under any design.

The correlations are net of fixed effects, and `rows` and `pair_rows` are effective sample sizes.
Rows in which an intervention set a node are left out earlier, for one node at a time.
"""

from dataclasses import replace

import numpy as np

from gbnx.data.correlations import (
    Correlations,
    Scatter,
    check_width,
    convert_to_correlations,
    count_distinct_rows,
)
from gbnx.data.dataset import Dataset
from gbnx.data.degeneracy import SINGULARITY_TOLERANCE
from gbnx.data.design.design import (
    MAX_TEST_ROWS,
    MIN_GROUPS_FOR_VARIANCE,
    MIN_ROWS_PER_PARAMETER,
    Design,
    compute_effective_sample_size,
)
from gbnx.data.design.design_effects import estimate_cluster_effects, estimate_serial_effects
from gbnx.data.design.lags import append_lags
from gbnx.data.design.panels import correct_nickell_bias
from gbnx.data.reduction import reduce_table
from gbnx.support.linear_algebra import invert_gram, sum_by_group
from gbnx.support.numerics import TOLERANCE, split_blocks
from gbnx.support.types import BoolArray, FloatArray, IntArray, Nodes
lazy from gbnx.data.design.centering import center_by_code, remove_time_effects
lazy from gbnx.data.em import estimate_correlations

MIN_RETAINED_CORRELATION = 0.5
"""The least share of a correlation that centering on different rows is taken to leave."""

MIN_LAGGED_ROWS = 4
"""A series is prewhitened only if this many rows, and half of all, follow another."""


def compute_design_moments(table: Dataset, *, resample: bool = False) -> Correlations:
    """Return the moments within groups; or between them, if the design or every column requires.

    In a `resample`, a column may have no observed value.
    """
    design = table.design
    if not design.is_dependent and design.weights is None:
        return reduce_table(table, resample=resample)
    check_width(len(table.nodes))
    frequencies = np.ones(len(table))
    if design.source_rows is not None and (np.diff(design.source_rows) <= 0).any():
        # Take each row of a resample once and in order, weighted by how often it was drawn.
        _, rows, counts = np.unique(design.source_rows, return_index=True, return_counts=True)
        table, frequencies = table.take(rows), counts.astype(np.float64)
    if design.groups is not None and (design.by_group or design.group_level >= set(table.nodes)):
        return _reduce_between(table, frequencies, resample)
    if _needs_prewhitening(table):
        return _reduce_innovations(table, frequencies, resample)
    moments, columns = _reduce_within(table, frequencies, resample)
    return _apply_design_effects(moments, columns, table.design) if design.is_dependent else moments


def residualize_on_design(table: Dataset, columns: FloatArray) -> FloatArray:
    """Return `columns`, of shape (variables, rows of `table`), net of group and time effects.

    A variable that is constant within groups is only centered.
    """
    residuals = remove_fixed_effects(table.replace(values=columns.T), np.ones(len(table)))[0]
    is_constant = ~(np.fmax.reduce(residuals, axis=1) > np.fmin.reduce(residuals, axis=1))
    constants = columns[is_constant]
    residuals[is_constant] = constants - np.nanmean(constants, axis=1, keepdims=True)
    return residuals


def remove_fixed_effects(table: Dataset, weights: FloatArray) -> tuple[FloatArray, FloatArray, int]:
    """Return the transposed residuals, the column means, and the degrees of freedom of time."""
    design = table.design
    groups = np.zeros(len(table), np.int64) if design.groups is None else design.groups
    columns = np.array(table.values.T, order="C")
    group_means = np.nan_to_num(center_by_code(columns, groups, weights), copy=False)
    time_df = 0 if design.time is None else remove_time_effects(columns, design, groups, weights)
    return columns, group_means @ np.bincount(groups, weights) / weights.sum(), time_df


def replace_covariance(moments: Correlations, covariance: FloatArray) -> Correlations:
    """Return `moments` with another `covariance`, given in units of their standard deviations."""
    scale = convert_to_correlations(2, np.zeros(len(covariance)), covariance)
    return replace(moments, std=moments.std * scale, matrix=covariance)


def _reduce_between(table: Dataset, frequencies: FloatArray, resample: bool) -> Correlations:
    """Return the moments of the group means."""
    groups, weights = table.groups, table.weights
    assert groups is not None
    columns, sizes = np.array(table.values.T, order="C"), np.bincount(groups)
    means = center_by_code(
        columns, groups, frequencies if weights is None else frequencies * weights
    ).T
    design = Design(weights=None if weights is None else np.bincount(groups, weights) / sizes)
    by_group = table.replace(values=means, index=table.index[: len(means)], design=design)
    return _reduce_within(by_group, np.bincount(groups, frequencies) / sizes, resample)[0]


def _reduce_within(
    table: Dataset, frequencies: FloatArray, resample: bool
) -> tuple[Correlations, FloatArray]:
    """Return the weighted moments net of fixed effects, and the transposed residuals.

    The residuals are scaled by the roots of the sampling weights, and are 0 where missing.
    """
    design, within_df = table.design, len(table) - table.design.group_count
    weights = frequencies if design.weights is None else frequencies * design.weights
    columns, mean, time_df = remove_fixed_effects(table, weights)
    effective_size = within_df + 1.0
    if design.weights is not None:
        effective_size = compute_effective_sample_size(design.weights, design.groups)
    effective_size *= 1 - time_df / (within_df + 1)
    rows = max(round(effective_size * frequencies.mean()), 2)

    if table.has_missing:
        moments = _reduce_incomplete(table.replace(values=columns.T), weights, rows, resample)
        moments = replace(moments, mean=moments.mean + mean)
        np.nan_to_num(columns, copy=False)
    if np.ptp(weights):
        columns *= np.sqrt(weights / weights.mean())
    if not table.has_missing:
        with np.errstate(all="ignore"):
            products = columns @ columns.T * ((rows - 1) / max(within_df, 1))
        moments = Scatter(rows, mean, products).to_correlations(table.nodes)
    if frequencies.max() > 1:  # The repeats of a resample are no dependence in the data.
        columns /= np.sqrt(frequencies)
    distinct_rows = min(count_distinct_rows(table.values), max(round(effective_size), 1), rows)
    return replace(moments, distinct_rows=distinct_rows), columns


def _reduce_incomplete(
    table: Dataset, weights: FloatArray, rows: int, resample: bool
) -> Correlations:
    """Run EM on centered columns, and scale its sample sizes to a complete table of `rows`."""
    moments = estimate_correlations(table, resample=resample, weights=weights)
    matrix, std, shares = moments.matrix, moments.std, moments.pair_sample_sizes / len(table)
    if table.groups is not None:
        retained = _compute_retained_shares(~np.isnan(table.values), table.groups)
        scale = np.sqrt(retained.diagonal())
        matrix = matrix / np.maximum(retained / np.outer(scale, scale), MIN_RETAINED_CORRELATION)
        std, shares = std / scale, shares * np.minimum(retained * len(table) / rows, 1.0)
        eigenvalues, vectors = np.linalg.eigh(matrix)
        if eigenvalues[0] < -SINGULARITY_TOLERANCE:  # The pairs were corrected separately.
            root = vectors * np.sqrt(np.abs(eigenvalues))
            root /= np.linalg.norm(root, axis=1, keepdims=True)
            matrix = root @ root.T
    return replace(moments, rows=rows, std=std, matrix=matrix, pair_rows=shares * rows)


def _compute_retained_shares(is_observed: BoolArray, groups: IntArray) -> FloatArray:
    """Return the share of each covariance that remains after centering within `groups`.

    In a group where one column has a rows, another b, and c rows have both, the expected sum of
    products is the covariance times c (1 − 1/a − 1/b + c/ab).
    """
    observed = is_observed.astype(np.float64)
    mean_weights = observed / np.maximum(sum_by_group(observed, groups), 1)[groups]
    joint_counts, cross_terms = observed.T @ observed, mean_weights.T @ observed
    sums = joint_counts - cross_terms - cross_terms.T
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    starts = sizes.cumsum() - sizes
    for size in np.unique(sizes):  # The terms c²/ab, for a stack of groups of one size at a time.
        rows = order[starts[sizes == size, None] + np.arange(size)]
        for block in split_blocks(len(rows), sums.size):
            overlaps = mean_weights[rows[block]].mT @ observed[rows[block]]
            sums += np.einsum("gij,gji->ij", overlaps, overlaps)
    return np.asarray(np.maximum(sums, TOLERANCE) / np.maximum(joint_counts, 1))


def _apply_design_effects(
    moments: Correlations, columns: FloatArray, design: Design
) -> Correlations:
    """Allow for the dependence that centering leaves, and for the bias that it causes."""
    is_lag, successors = _locate_lags(moments.nodes, design)
    factors: FloatArray | float = 1.0
    if design.groups is not None and design.group_count >= MIN_GROUPS_FOR_VARIANCE:
        factors = estimate_cluster_effects(columns, design.groups, is_lag)
    elif design.time is not None:
        innovations = _prewhiten(moments, columns[:, :MAX_TEST_ROWS], is_lag, successors)[1]
        factors = estimate_serial_effects(
            columns, innovations, design.compute_global_time(), is_lag
        )
    if design.groups is not None and 0 < is_lag.sum() < min(len(is_lag), moments.distinct_rows / 2):
        lengths = np.bincount(design.groups)
        matrix, panel_factor = correct_nickell_bias(moments.matrix, lengths, is_lag, successors)
        moments, factors = replace_covariance(moments, matrix), factors * panel_factor
    if np.allclose(factors, 1):
        return moments
    return replace(moments, pair_rows=moments.pair_sample_sizes / factors)


def _locate_lags(nodes: Nodes, design: Design) -> tuple[BoolArray, IntArray]:
    """Flag the lags among `nodes`, and return the index of each node one step later, or -1."""
    pairs = [design.lagged.get(node, (node, 0)) for node in nodes]
    indices = {pair: j for j, pair in enumerate(pairs)}
    successors = [indices.get((node, lag - 1), -1) for node, lag in pairs]
    return np.array([lag > 0 for _, lag in pairs]), np.array(successors)


def _prewhiten(
    moments: Correlations, columns: FloatArray, is_lag: BoolArray, successors: IntArray
) -> tuple[Correlations, FloatArray]:
    """Return the moments and the values of the residuals on the lags, of the other `columns`.

    With too few rows for all lags, each column is regressed on its own first lag only.
    """
    matrix, present = moments.matrix, np.flatnonzero(~is_lag)
    residualizer, slopes = np.eye(len(matrix))[present], matrix[present][:, is_lag]
    model_df = int(is_lag.sum())
    if moments.rows > MIN_ROWS_PER_PARAMETER * model_df:
        residualizer[:, is_lag] = -slopes @ invert_gram(matrix[np.ix_(is_lag, is_lag)])
    else:
        residualizer[:, is_lag] = -slopes * (successors[is_lag] == present[:, None])
        model_df = 1
    innovations = residualizer / np.where(moments.std, moments.std, np.inf) @ columns
    covariance, rows = residualizer @ matrix @ residualizer.T, max(moments.rows - model_df, 2)
    moments = replace_covariance(moments.take(present), (covariance + covariance.T) / 2)
    return moments.scale_rows(rows / moments.rows, rows), innovations


def _needs_prewhitening(table: Dataset) -> bool:
    """Return whether `table` has a few long series, with no lags as nodes and with few gaps."""
    design = table.design
    return (
        design.time is not None
        and design.lagged.keys().isdisjoint(table.nodes)
        and design.group_count < MIN_GROUPS_FOR_VARIANCE
        and int(design.is_consecutive.sum()) >= max(len(table) / 2, MIN_LAGGED_ROWS)
    )


def _reduce_innovations(table: Dataset, frequencies: FloatArray, resample: bool) -> Correlations:
    """Return the moments of each row's residuals on the previous row.

    They need no correction of Nickell's bias: it is in the slopes on lags, which are not reported.
    """
    indices = tuple(range(len(table.nodes)))  # The names of their lags cannot clash with them.
    rows, values, design = append_lags(indices, table.values, table.design, 1)
    lagged = table.replace(nodes=(*table.nodes, *design.lagged), values=values, design=design)
    moments, columns = _reduce_within(lagged, frequencies[rows], resample)
    is_lag, successors = _locate_lags((*indices, *design.lagged), design)
    moments, innovations = _prewhiten(moments, columns, is_lag, successors)
    return _apply_design_effects(moments, innovations, replace(design, lagged={}))
