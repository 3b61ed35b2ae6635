"""The compiled parts of the block score: regressions of several columns on several others."""

import math
from typing import Any, NamedTuple

import numpy as np

from gbnx.scores.local import INFEASIBLE_PENALTY, score_parents
from gbnx.support.compiling import kernel, non_allocating_step
from gbnx.support.types import FloatArray, IntArray

RIDGE = 1e-6
"""Added to each column's variance of 1. A categorical node that determines another is then a
strong parent, and a level that is absent from a resample keeps the score finite."""

VECTOR_ROWS = 4
"""The rows of `workspace` that hold vectors. Two square blocks and the Cholesky factor follow."""


class BlockTerms(NamedTuple):
    """A score in which node u is the columns from ``start[u]`` of a correlation matrix.

    Child v uses ``width[v, u]`` of them. Let its k parents P have K
    columns and itself m, and let S be the covariance of its columns given theirs. It then scores

        base[v] + offset[k] - slope * log(det(S)) - sum(penalty[v, P])
                - (bias[K + m] - bias[K] - bias[m])

    or minus infinity if `bias` has no entry for K + m.
    """

    matrix: FloatArray
    start: IntArray
    width: IntArray
    base: FloatArray
    slope: float
    offset: FloatArray
    penalty: FloatArray
    bias: FloatArray
    max_width: int


@non_allocating_step
def compute_size_term(terms: Any, parent_count: int, parent_width: int, child_width: int) -> float:
    """Return the part of the score that depends only on the numbers of parents and of columns."""
    bias, family_width = terms.bias, parent_width + child_width
    if family_width >= len(bias):
        return -np.inf
    return terms.offset[parent_count] - bias[family_width] + bias[parent_width] + bias[child_width]


@non_allocating_step
def _sweep_column(
    matrix: FloatArray,
    column: int,
    factor: FloatArray,
    i: int,
    variances: FloatArray,
    is_unswept: FloatArray,
) -> float:
    """Add `column` as regressor number `i`, by Goodnight's sweep operator in Cholesky form.

    Let S be `matrix`, with 0 for the swept columns, less ``factor.T @ factor``. It holds the
    residual covariances of the unswept columns, and minus the precision of the swept ones.
    Overwrite ``factor[i]``, and update `is_unswept` and `variances`, the diagonal of S.
    Return the pivot: the residual variance of `column` before the sweep.
    """
    row, correlations, pivot = factor[i], matrix[column], max(variances[column], RIDGE)
    for c in range(len(matrix)):
        row[c] = correlations[c] * is_unswept[c]
    for j in range(i):
        earlier, weight = factor[j], factor[j, column]
        for c in range(len(matrix)):
            row[c] -= weight * earlier[c]
        earlier[column] = 0.0
    row[column], variances[column], is_unswept[column], scale = 1.0, 0.0, 0.0, 1 / math.sqrt(pivot)
    for c in range(len(matrix)):
        row[c] = value = row[c] * scale
        variances[c] -= value * value
    return pivot


@non_allocating_step
def _compute_determinant_ratio(first: FloatArray, second: FloatArray, size: int) -> float:
    """Return det(first) / det(second), of two lower triangles, which are overwritten."""
    ratio = 1.0
    for k in range(size):
        first[k, k], second[k, k] = max(first[k, k], RIDGE), max(second[k, k], RIDGE)
        ratio *= first[k, k] / second[k, k]
        for a in range(k + 1, size):
            for b in range(k + 1, a + 1):
                first[a, b] -= first[a, k] * first[b, k] / first[k, k]
                second[a, b] -= second[a, k] * second[b, k] / second[k, k]
    return min(max(ratio, 1e-300), 1e300)


@score_parents.register(BlockTerms)
def _score_parents(
    terms: Any, v: int, parents: IntArray, workspace: FloatArray, exact_gains: bool
) -> float:
    """Implement `score_parents`: sweep the columns of the parents, and then those of the child.

    Wilks' lambda is symmetric. So the gain of adding or dropping a node follows from the
    determinant of its own block of the swept matrix, before and after the child's sweep.
    """
    matrix, start, width, penalty = terms.matrix, terms.start, terms.width[v], terms.penalty[v]
    gain, before, after, is_unswept = workspace[0], workspace[1], workspace[2], workspace[3]
    first, second = workspace[VECTOR_ROWS:], workspace[VECTOR_ROWS + terms.max_width :]
    factor, k = workspace[VECTOR_ROWS + 2 * terms.max_width :], len(parents)
    score, parent_width = terms.base[v], 0
    for u in range(len(width)):
        gain[u] = -np.inf
    for u in parents:
        gain[u] = INFEASIBLE_PENALTY
        score -= penalty[u]
        parent_width += width[u]
    family_width = parent_width + width[v]
    if family_width >= len(terms.bias):
        return terms.base[v] - INFEASIBLE_PENALTY * (1 + family_width - len(terms.bias))

    for c in range(len(matrix)):
        after[c], is_unswept[c] = 1 + RIDGE, 1.0
    i = 0
    for u in parents:
        for c in range(start[u], start[u] + width[u]):
            _sweep_column(matrix, c, factor, i, after, is_unswept)
            i += 1
    for c in range(len(matrix)):
        before[c] = after[c]
    for a in range(width[v]):
        pivot = _sweep_column(matrix, start[v] + a, factor, i + a, after, is_unswept)
        score -= terms.slope * math.log(pivot)

    size_term = compute_size_term(terms, k, parent_width, width[v])
    for u in range(len(width)):
        if u == v:
            continue
        c, sign = start[u], 1 if is_unswept[start[u]] else -1
        new_size_term = compute_size_term(terms, k + sign, parent_width + sign * width[u], width[v])
        cost = sign * penalty[u] + size_term - new_size_term
        if width[u] == 1:
            ratio = max(sign * before[c], RIDGE) / max(sign * after[c], RIDGE)
        else:
            for a in range(width[u]):
                for b in range(a):
                    value = matrix[c + a, c + b] * is_unswept[c]
                    for i in range(parent_width):
                        value -= factor[i, c + a] * factor[i, c + b]
                    first[a, b] = sign * value
                    for i in range(parent_width, family_width):
                        value -= factor[i, c + a] * factor[i, c + b]
                    second[a, b] = sign * value
                first[a, a], second[a, a] = sign * before[c + a], sign * after[c + a]
            ratio = _compute_determinant_ratio(first, second, width[u])
        # The bound avoids most logarithms.
        if exact_gains or sign < 0 or terms.slope * (ratio - 1) > cost:
            gain[u] = terms.slope * math.log(ratio) - cost
    return score + size_term


@kernel
def score_block_subsets(
    terms: BlockTerms, v: int, logs: FloatArray, sizes: IntArray, row: FloatArray
) -> None:
    """Overwrite `row` with the score of `v` for each set of parents, given the sets' `logs`.

    Overwrite `sizes` with each set's column count times 32, plus its parent count.
    """
    width, row[0], sizes[0] = terms.width[v], terms.base[v], 0
    for bit in range(len(width) - 1):
        u = bit + (bit >= v)
        for subset in range(1 << bit):
            row[subset + (1 << bit)] = row[subset] - terms.penalty[v, u]
            sizes[subset + (1 << bit)] = sizes[subset] + 32 * width[u] + 1
    for subset in range(len(row)):
        parents = subset + (subset >> v << v)
        row[subset] += compute_size_term(terms, sizes[subset] & 31, sizes[subset] >> 5, width[v])
        row[subset] -= terms.slope * (logs[parents | 1 << v] - logs[parents])
