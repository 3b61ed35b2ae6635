"""The compiled parts of the Gaussian scores: regressions on a correlation matrix."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gbnx.data.degeneracy import SINGULARITY_TOLERANCE
from gbnx.scores.local import INFEASIBLE_PENALTY, score_parents
from gbnx.support.compiling import kernel, non_allocating_step, step
from gbnx.support.types import BoolArray, FloatArray, IntArray

_LOG_SINGULAR = math.log(SINGULARITY_TOLERANCE)


class ScoreTerms(NamedTuple):
    """Any Gaussian score, in the one form that the searches evaluate.

    With k parents P, and ``r`` the share of its variance in `matrix` that is residual, node v
    scores

        offset[k] - slope[k] * (log(r) + log_variance[v])
                  - determinant_weight * (log(det(matrix[P, P])) + sum(log_variance[P]))
                  - sum(extra_penalty[v, P])

    or minus infinity if P is dependent or fits v exactly. Only BGe has a `determinant_weight` or a
    `slope` that varies. Arcs differ in `extra_penalty` where cells are missing: a pair with fewer
    observed rows has a larger penalty, so that imputed values are not evidence. If no arcs differ,
    it is one row of zeros that all nodes share, so its row index is v modulo its length.
    """

    matrix: FloatArray
    log_variance: FloatArray
    offset: FloatArray
    slope: FloatArray
    determinant_weight: float
    extra_penalty: FloatArray


@kernel
def compute_node_score(terms: ScoreTerms, node: int, parents: IntArray) -> float:
    """Return the local score of `node`."""
    return _compute_node_score(terms, node, parents)


@kernel
def compute_dag_score(terms: ScoreTerms, dag: BoolArray) -> float:
    """Return the sum of the local scores. A call per node would cost more than the arithmetic."""
    parents, total = np.empty(len(dag), np.int64), 0.0
    for v in range(len(dag)):
        parent_count = 0
        for u in range(len(dag)):
            parents[parent_count] = u
            parent_count += dag[u, v]
        total += _compute_node_score(terms, v, parents[:parent_count])
    return total


@step
def _compute_node_score(terms: ScoreTerms, node: int, parents: IntArray) -> float:
    """Return the local score of `node`, from a Cholesky factor of the family's correlations."""
    k = len(parents)
    factor = np.empty((k + 1, k + 1))
    total, extra_penalty = terms.offset[k], terms.extra_penalty[node % len(terms.extra_penalty)]
    for i in range(k + 1):
        u = parents[i] if i < k else node
        variance = 1.0
        for j in range(i):
            value = terms.matrix[u, parents[j]]
            for m in range(j):
                value -= factor[i, m] * factor[j, m]
            factor[i, j] = value / factor[j, j]
            variance -= factor[i, j] * factor[i, j]
        if variance <= SINGULARITY_TOLERANCE:
            return -np.inf
        factor[i, i] = math.sqrt(variance)
        weight = terms.determinant_weight if i < k else terms.slope[k]
        total -= weight * (math.log(variance) + terms.log_variance[u])
        total -= extra_penalty[u] if i < k else 0.0
    return total


@score_parents.register(ScoreTerms)
def _score_parents(
    terms: Any, v: int, parents: IntArray, workspace: FloatArray, exact_gains: bool
) -> float:
    """Implement `score_parents` by sweeping the correlation matrix on the parents."""
    matrix, log_variance, offset, slope, weight, extra_penalties = terms
    k, size, extra_penalty = len(parents), len(matrix), extra_penalties[v % len(extra_penalties)]
    gain, variances, covariances, factor = workspace[0], workspace[1], workspace[2], workspace[3:]
    for u in range(size):
        variances[u], covariances[u] = 1.0, matrix[v, u]
    score, is_full_rank = offset[k], True
    for i in range(k):
        u = parents[i]
        is_full_rank &= variances[u] > SINGULARITY_TOLERANCE
        if weight:
            score -= weight * (math.log(max(variances[u], SINGULARITY_TOLERANCE)) + log_variance[u])
        score -= extra_penalty[u]
        _sweep_parent(matrix[u], factor, parents, i, variances, covariances)
    residual = variances[v]
    if not (is_full_rank and residual > SINGULARITY_TOLERANCE):
        for u in range(size):
            gain[u] = -np.inf
        for u in parents:
            gain[u] = INFEASIBLE_PENALTY
        return score - slope[k] * log_variance[v] - INFEASIBLE_PENALTY

    # Few candidates exceed the penalty, so the logarithm is computed only for those that pass a
    # test which bounds -log(1 - x) by x / (1 - x). With a `weight`, all pass.
    penalty, next_slope = offset[k] - offset[k + 1], slope[k + 1]
    for u in range(size):
        cost = 0.0 if weight or exact_gains else penalty + extra_penalty[u]
        gain[u] = covariances[u] ** 2 * (next_slope + cost) - cost * residual * variances[u]
    for u in parents:
        gain[u] = np.inf  # A sentinel for the next loop: u is a parent, so it is removed.
    log_residual = math.log(residual) + log_variance[v]
    for u in range(size):
        if gain[u] < 0:
            continue
        sign = -1 if gain[u] == np.inf else 1
        pivot, gain[u] = sign * variances[u], -np.inf
        next_residual = residual - sign * covariances[u] ** 2 / max(pivot, SINGULARITY_TOLERANCE)
        if pivot > SINGULARITY_TOLERANCE and next_residual > SINGULARITY_TOLERANCE:
            change = offset[k + sign] - offset[k] - (slope[k + sign] - slope[k]) * log_residual
            change -= slope[k + sign] * math.log(next_residual / residual) + sign * extra_penalty[u]
            if weight:
                change -= weight * (math.log(pivot) + sign * log_variance[u])
            gain[u] = change
    return score - slope[k] * log_residual


@non_allocating_step
def _sweep_parent(
    correlations: FloatArray,
    factor: FloatArray,
    parents: IntArray,
    i: int,
    variances: FloatArray,
    covariances: FloatArray,
) -> None:
    """Sweep on ``parents[i]``, which has these `correlations`, and overwrite ``factor[i]``.

    Update `variances`, each column's residual variance, and `covariances`, its residual covariance
    with the child. For a parent, they are minus its precision and minus its coefficient. The swept
    matrix is the correlations, with 0 for the parents, less ``factor.T @ factor``.
    """
    row, parent, size = factor[i], parents[i], len(correlations)
    for u in range(size):
        row[u] = correlations[u]
    for u in parents[:i]:
        row[u] = 0.0
    for j in range(0, i - 3, 4):  # Four at a time, since storing the row is the slow part.
        a, b, c, d = factor[j], factor[j + 1], factor[j + 2], factor[j + 3]
        weight_a, weight_b, weight_c, weight_d = a[parent], b[parent], c[parent], d[parent]
        for u in range(size):
            row[u] = row[u] - weight_a * a[u] - weight_b * b[u] - weight_c * c[u] - weight_d * d[u]
    for j in range(i - i % 4, i):
        a, weight_a = factor[j], factor[j, parent]
        for u in range(size):
            row[u] -= weight_a * a[u]
    scale = 1 / math.sqrt(max(variances[parent], SINGULARITY_TOLERANCE))
    child_loading = covariances[parent] * scale
    for j in range(i):
        factor[j, parent] = 0.0
    row[parent], variances[parent], covariances[parent] = 1.0, 0.0, 0.0
    for u in range(size):
        row[u] = value = row[u] * scale
        variances[u] -= value * value
        covariances[u] -= value * child_loading


@kernel
def compute_log_determinants(boundaries: IntArray, logs: FloatArray, schur: FloatArray) -> None:
    """Overwrite `logs` with the log-determinant of each set of the blocks between `boundaries`.

    It is NaN for a singular set. In counting order, a set is an earlier one plus a block below all
    its members. ``schur[k]`` has the covariances of those lower blocks given the latest set of k,
    which are mostly very few. ``schur[0]`` must hold the whole matrix.
    """
    logs[0], k = 0.0, 0
    for members in range(1, len(logs)):
        new_block = 0
        while not members >> new_block & 1:
            new_block += 1
        k += 1 - new_block  # The number of members.
        source, logs[members] = k - 1, logs[members & (members - 1)]
        for c in range(boundaries[new_block + 1] - 1, boundaries[new_block] - 1, -1):
            pivot = schur[source, c, c]
            logs[members] += math.log(pivot) if pivot > SINGULARITY_TOLERANCE else np.nan
            for a in range(c):
                slope = schur[source, c, a] / pivot
                for b in range(a + 1):
                    schur[k, a, b] = schur[source, a, b] - slope * schur[source, c, b]
            source = k


@kernel
def score_subsets(
    terms: ScoreTerms, v: int, logs: FloatArray, counts: NDArray[np.uint8], row: FloatArray
) -> None:
    """Overwrite `row` with the score of `v` for each set of parents, of the sizes `counts`."""
    _, log_variance, offset, slope, weight, extra_penalties = terms
    row[0] = 0.0
    for bit in range(len(log_variance) - 1):  # First, each parent's additive penalty.
        u = bit + (bit >= v)
        cost = weight * log_variance[u] + extra_penalties[v % len(extra_penalties), u]
        for subset in range(1 << bit):
            row[subset + (1 << bit)] = row[subset] - cost
    for subset in range(len(row)):
        parents = subset + (subset >> v << v)
        k, log_residual = counts[subset], logs[parents | 1 << v] - logs[parents]
        score = offset[k] - slope[k] * (log_residual + log_variance[v]) - weight * logs[parents]
        row[subset] = row[subset] + score if log_residual > _LOG_SINGULAR else -np.inf
