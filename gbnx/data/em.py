"""Moments of a table with missing values, by expectation maximization (EM).

EM gives the maximum-likelihood mean and covariance from every observed value, provided that values
are missing at random: whether one is missing may depend on observed values, but not on itself.
The estimate is less precise than one from a complete table, and `pair_rows` says by how much.

Ordinary EM converges slowly where a column is seldom observed. So columns are put in tiers, from
the most to the least observed, and each tier is regressed on the earlier ones in only the rows that
observe some of it or of a later tier (monotone EM). SQUAREM accelerates the iteration.
"""

from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gbnx.data.correlations import (
    MIN_RELATIVE_STD,
    Correlations,
    Scatter,
    check_width,
    count_distinct_rows,
    select_flagged,
)
from gbnx.data.dataset import Dataset
from gbnx.data.degeneracy import MIN_RESIDUAL_DF, SINGULARITY_TOLERANCE, is_positive_definite
from gbnx.support.compiling import kernel, step
from gbnx.support.errors import join_names, warn_not_converged
from gbnx.support.progress import progress_bar
from gbnx.support.types import BoolArray, FloatArray, IntArray, Nodes

MAX_WORK = 2e10
"""The limit on the sum, over missingness patterns, of the cubed number of missing values."""

MAX_ITERATIONS = 2000

ERROR_TOLERANCE = 0.005
"""EM converges when its remaining steps add up to this many standard errors per parameter."""

MIN_INFORMATION_SHARE = 0.5
"""The least share of a row's information that an observed value keeps.

The share is measured given all other columns, which understates it for the few parents that a
search conditions on: one sparse column must not cost the complete ones their sample size.
"""

MAX_RIDGE_PREDICTORS = 15
"""The number of closest columns on which the residual variance of the ridge prior is estimated."""

_MIN_RIDGE = SINGULARITY_TOLERANCE / 1000
_FAST_MATH = {"reassoc", "contract"}  # These let the dot products be vectorized.


def estimate_correlations(
    table: Dataset, *, resample: bool = False, weights: FloatArray | None = None
) -> Correlations:
    """Estimate the correlations. In a `resample`, a column with no value counts as constant.

    `weights` change the estimate, but not the sample sizes.
    """
    check_width(size := len(table.nodes))
    low, high = np.fmin.reduce(table.values), np.fmax.reduce(table.values)
    if not resample and (empty := select_flagged(table.nodes, np.isnan(low))):
        raise ValueError(f"There is no observed value in {join_names(empty)}. Drop empty columns.")

    # Rows are sorted by missingness pattern, to share one factorization. Empty rows are dropped.
    is_missing = np.isnan(table.values)
    rows = np.flatnonzero(~is_missing.all(axis=1))
    varying = np.flatnonzero(high - low > MIN_RELATIVE_STD * np.abs(high))
    columns, boundaries, last_tiers = _assign_tiers(is_missing[rows], varying)
    rows = rows[np.lexsort((*np.packbits(is_missing[rows], axis=1).T, -last_tiers))]
    row_counts = [int(np.sum(last_tiers >= tier)) for tier in range(len(boundaries))]
    weights = np.ones(len(rows)) if weights is None else weights[rows] / weights[rows].mean()

    means, products = np.nan_to_num(high), np.zeros((size, size))
    pair_rows = np.full((size, size), float(len(rows)))
    if len(columns):
        block, nodes = np.ix_(columns, columns), tuple(table.nodes[j] for j in columns)
        values, is_missing = table.values[np.ix_(rows, columns)], is_missing[np.ix_(rows, columns)]
        values[is_missing], counts = 0.0, len(rows) - is_missing.sum(axis=0)
        center = values.sum(axis=0) / counts
        np.subtract(values, center, out=values, where=~is_missing)
        scale = np.sqrt(np.einsum("ij,ij->j", values, values) / counts)
        values /= scale
        with progress_bar("EM"):
            mean, covariance, pair_rows[block] = _run_em(
                values, is_missing, weights, boundaries, row_counts, nodes
            )
        means[columns] = center + mean * scale
        products[block] = covariance * np.outer(scale, scale) * len(rows)
    pair_rows[_find_unidentified_pairs(table)] = 0.0
    distinct_rows = min(count_distinct_rows(table.values), len(rows))
    moments = Scatter(len(rows), means, products).to_correlations(table.nodes, distinct_rows)
    return replace(moments, pair_rows=pair_rows)


def _find_unidentified_pairs(table: Dataset) -> BoolArray:
    """Flag each pair of a binary column and a column that is observed at only one of its values.

    The rows say nothing of such a pair's correlation, as for a question put only to smokers.
    """
    flags = np.zeros((len(table.nodes),) * 2, np.bool_)
    for j, node in enumerate(table.nodes):
        if node in table.two_valued and len(table.levels.get(node, ())) <= 2:
            column = table.values[:, j]
            halves = column < np.fmax.reduce(column), column > np.fmin.reduce(column)
            for rows in filter(np.any, halves):
                flags[j] |= np.isnan(table.values[rows]).all(axis=0)
    return flags | flags.T


def _assign_tiers(is_missing: BoolArray, columns: IntArray) -> tuple[IntArray, list[int], IntArray]:
    """Return `columns` by tier, the boundaries of the tiers, and each row's last observed tier.

    A new tier begins wherever it has under half of the previous tier's rows.
    """
    order = columns[np.argsort(is_missing.sum(axis=0)[columns], kind="stable")]
    is_observed = np.column_stack([~is_missing[:, order[::-1]], np.ones(len(is_missing), np.bool_)])
    last_observed = np.maximum(len(columns) - 1 - is_observed.argmax(axis=1), 0)
    row_counts = np.bincount(last_observed, minlength=len(columns))[::-1].cumsum()[::-1]
    starts = [0]
    for k in range(len(columns)):
        if row_counts[k] < row_counts[starts[-1]] / 2:
            starts.append(k)
    boundaries = [*starts, len(columns)]
    order = np.concatenate([np.sort(order[start:end]) for start, end in pairwise(boundaries)])
    return order, boundaries, np.searchsorted(starts, last_observed, side="right") - 1


def _run_em(
    values: FloatArray,
    is_missing: BoolArray,
    weights: FloatArray,
    boundaries: list[int],
    row_counts: list[int],
    nodes: Nodes,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the mean, covariance and pair rows of standardized `values`, which it overwrites.

    Tier t has the columns ``boundaries[t]:boundaries[t + 1]`` and the rows ``:row_counts[t]``.
    """
    row_count, size = values.shape
    starts = np.flatnonzero(np.r_[True, (is_missing[1:] != is_missing[:-1]).any(axis=1), True])
    missing_counts = is_missing[starts[:-1]].sum(axis=1)
    if (missing_counts.astype(float) ** 3).sum() > MAX_WORK:
        raise ValueError(
            f"Rows lack up to {missing_counts.max():,} of {size:,} cells, in too many patterns for "
            "EM. Drop the emptiest columns, or analyse fewer at a time."
        )
    complete_count = starts[1] if missing_counts[0] == 0 else 0
    observed_bits = np.packbits(~is_missing.T, axis=1)
    has_maximum = count_distinct_rows(values[:complete_count]) > 2 * size
    ridge = np.full(size, _MIN_RIDGE if has_maximum else 1 / row_count)
    root_weights, weight_sums = np.sqrt(weights), np.r_[0, weights.cumsum()]
    values *= root_weights[:, None]
    complete_products = values[:complete_count].T @ values[:complete_count]
    pattern_counts, no_shares = np.searchsorted(starts, row_counts), np.empty((0, size))
    run_e_step = partial(_run_e_step, values, is_missing, root_weights)

    def run_iteration(state: FloatArray, precision: FloatArray) -> FloatArray:
        """Return the next state: the covariance, with the mean as a further row."""
        products, tier_states = complete_products + np.diag(row_count * ridge), []
        for tier in reversed(range(len(row_counts) - 1)):
            end = row_counts[tier]
            patterns = starts[pattern_counts[tier + 1] : pattern_counts[tier] + 1]
            run_e_step(patterns, state[size], precision, products, no_shares)
            imputed = values[max(row_counts[tier + 1], complete_count) : end]
            products += imputed.T @ imputed
            mean = root_weights[:end] @ values[:end] / weight_sums[end]
            tier_states.append(
                np.vstack([products / weight_sums[end] - np.outer(mean, mean), mean])
            )
        return _combine_tiers(tier_states[::-1], boundaries)

    state: FloatArray = np.eye(size + 1, size)
    for _ in range(MAX_ITERATIONS):
        first = run_iteration(state, _compute_precision(state))
        second = run_iteration(first, precision := _compute_precision(first))
        change = (second - first) @ precision
        squared_step = float(np.sum(change[:size] * change[:size].T) / 2)
        squared_step += float(change[size] @ (second - first)[size])
        if not has_maximum:
            # With few complete rows the likelihood is unbounded. A prior of one row of residual
            # noise keeps the estimate nonsingular, but lets a small residual variance stay small.
            variances = _estimate_residual_variances(first[:size], precision, observed_bits)
            target = np.maximum(variances / row_count, _MIN_RIDGE)
            if (is_lower := target < ridge / 2).any():
                ridge[is_lower], squared_step = target[is_lower], np.inf
        step_length = _estimate_step_length(state, first, second)
        if row_count * squared_step * step_length**2 < ERROR_TOLERANCE**2 * size * (size + 3) / 2:
            break
        variance_inflation = precision.diagonal() * first.diagonal()
        if variance_inflation.max() > 1 / SINGULARITY_TOLERANCE:
            break  # Some columns are collinear, which searches and fits report by name.
        state = _extrapolate_squarem(state, first, second, step_length)
    else:
        changes = np.abs(second - first).sum(axis=0) * precision.diagonal() ** 0.5
        changes *= is_missing.any(axis=0)
        names = join_names(select_flagged(nodes, changes > changes.max() / 2))
        warn_not_converged(f"EM, whose observed values say little of {names},", MAX_ITERATIONS)

    shares = np.empty((len(missing_counts), size))
    run_e_step(starts, second[size], _compute_precision(second), complete_products, shares)
    min_shares = np.maximum(1 - is_missing.mean(axis=0), MIN_INFORMATION_SHARE)
    shares = np.where(is_missing[starts[:-1]], 0.0, np.clip(shares, min_shares, 1.0))
    shares *= np.sqrt(np.diff(starts))[:, None]
    return second[size], (second[:size] + second[:size].T) / 2, shares.T @ shares


def _combine_tiers(tier_states: list[FloatArray], boundaries: list[int]) -> FloatArray:
    """Return the state in which each tier has the regression that it has in its own state."""
    state = tier_states[0]
    for tier, (a, b) in zip(tier_states[1:], pairwise(boundaries[1:]), strict=True):
        # An earlier column can be constant in this tier's rows. The pseudoinverse gives it a slope
        # of 0, where a solver would give one of rounding error, which depends on the row order.
        slopes = (
            np.linalg.pinv(tier[:a, :a], hermitian=True, rtol=SINGULARITY_TOLERANCE) @ tier[:a, a:b]
        )
        state[:a, a:b] = state[:a, :a] @ slopes
        state[a:b, :a] = state[:a, a:b].T
        state[a:b, a:b] = tier[a:b, a:b] + slopes.T @ (state[:a, a:b] - tier[:a, a:b])
        state[-1, a:b] = tier[-1, a:b] + (state[-1, :a] - tier[-1, :a]) @ slopes
    return state


def _estimate_residual_variances(
    covariance: FloatArray, precision: FloatArray, observed_bits: NDArray[np.uint8]
) -> FloatArray:
    """Return each column's variance given its closest others that enough rows observe.

    Each needs three rows that observe it with the closer ones, or the variance is overfitted.
    """
    closeness = np.abs(precision) / np.sqrt(precision.diagonal())
    np.fill_diagonal(closeness, np.inf)
    nearest = np.argsort(-closeness, axis=1)[:, : 1 + MAX_RIDGE_PREDICTORS]
    joint_bits = np.bitwise_and.accumulate(observed_bits[nearest], axis=1)
    min_counts = 3 * np.arange(nearest.shape[1]) + MIN_RESIDUAL_DF
    is_used = np.bitwise_count(joint_bits).sum(axis=2) > min_counts
    blocks = covariance[nearest[:, :, None], nearest[:, None, :]]
    blocks = np.where(is_used[:, :, None] & is_used[:, None, :], blocks, np.eye(nearest.shape[1]))
    return 1 / np.linalg.inv(blocks)[:, 0, 0]


def _compute_precision(state: FloatArray) -> FloatArray:
    return np.asarray(np.linalg.inv(state[:-1]), np.float64)


def _estimate_step_length(state: FloatArray, first: FloatArray, second: FloatArray) -> float:
    """Return the distance from `state` to EM's limit, in units of its step to `first`."""
    curvature = np.linalg.norm(second - 2 * first + state)
    return float(np.linalg.norm(first - state) / curvature) if curvature else 1.0


def _extrapolate_squarem(
    state: FloatArray, first: FloatArray, second: FloatArray, step_length: float
) -> FloatArray:
    """Extrapolate from `state` along its next two EM iterations, by at most `step_length`."""
    change, curvature = first - state, second - 2 * first + state
    while step_length > 1:  # A length of 1 gives `second`.
        proposal = state + 2 * step_length * change + step_length**2 * curvature
        # A proposal may shrink no direction of the covariance by more than half.
        if is_positive_definite(proposal[:-1] - second[:-1] / 2):
            return proposal
        step_length /= 2
    return second


@partial(kernel, fastmath=_FAST_MATH)
def _run_e_step(
    values: FloatArray,
    is_missing: BoolArray,
    root_weights: FloatArray,
    starts: IntArray,
    mean: FloatArray,
    precision: FloatArray,
    products: FloatArray,
    shares: FloatArray,
) -> None:
    """Impute `values` by conditional means, and add the conditional covariance to `products`.

    Each row of `values` is multiplied by its `root_weights`. `starts` delimits the patterns.
    If `shares` has a row per pattern, it gets the share of each column's precision that the
    pattern keeps. A row's information about a pair is the product of their two shares.
    """
    size = len(mean)
    columns, covariance = np.empty(size, np.int64), np.empty((size, size))
    deviation, vector, product = np.empty(size), np.empty(size), np.empty(size)
    for pattern in range(len(starts) - 1):
        start, count, weight_sum = starts[pattern], 0, 0.0
        for j in range(size):
            columns[count] = j
            count += is_missing[start, j]

        # The covariance of the missing values given the rest inverts their block of the precision.
        # It is built one value at a time, by bordering.
        for k in range(count):
            for i in range(k):
                vector[i] = precision[columns[k], columns[i]]
            lost_precision = _multiply_block(covariance, vector, k, product)
            covariance[k, k] = variance = 1 / (precision[columns[k], columns[k]] - lost_precision)
            for i in range(k):
                covariance[i, k] = covariance[k, i] = weight = -product[i] * variance
                for j in range(k):
                    covariance[i, j] -= weight * product[j]

        for row in range(start, starts[pattern + 1] if count else start):
            weight_sum += root_weights[row] * root_weights[row]
            for j in range(size):
                deviation[j] = (
                    0.0 if is_missing[start, j] else values[row, j] - root_weights[row] * mean[j]
                )
            for i in range(count):
                total = 0.0
                for j in range(size):
                    total += precision[columns[i], j] * deviation[j]
                vector[i] = total
            _multiply_block(covariance, vector, count, product)
            for i in range(count):
                values[row, columns[i]] = root_weights[row] * mean[columns[i]] - product[i]
        for i in range(count):
            for j in range(count):
                products[columns[i], columns[j]] += weight_sum * covariance[i, j]

        for u in range(size if len(shares) else 0):
            for i in range(count):
                vector[i] = precision[u, columns[i]]
            lost_precision = _multiply_block(covariance, vector, count, product)
            shares[pattern, u] = 1 - lost_precision / precision[u, u]


@partial(step, fastmath=_FAST_MATH, _nrt=False)
def _multiply_block(
    matrix: FloatArray, vector: FloatArray, size: int, product: FloatArray
) -> float:
    """Write ``matrix @ vector`` to `product`, and return ``vector @ product``, up to `size`."""
    quadratic_form = 0.0
    for i in range(size):
        total = 0.0
        for j in range(size):
            total += matrix[i, j] * vector[j]
        product[i] = total
        quadratic_form += total * vector[i]
    return quadratic_form
