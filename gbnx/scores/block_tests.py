"""Tests of conditional independence between nodes that are blocks of columns.

The statistic is Wilks' lambda: the ratio of one block's residual generalized variance with and
without the other, given the conditioning nodes. Between two numeric nodes it is 1 - r².
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from gbnx.data.blocks import Blocks, concatenate_ranges
from gbnx.data.degeneracy import SINGULARITY_TOLERANCE
from gbnx.regressions.score_tests import TermSelector
from gbnx.support.compiling import kernel, non_allocating_step
from gbnx.support.errors import find_indices
from gbnx.support.parallel import run_cancelable
from gbnx.support.types import BoolArray, FloatArray, IntArray

_MIN_INTERRUPTIBLE_COST = 1e9  # From this many operations, Ctrl-C must stop the tests.
_MAX_CORRECTED_P_VALUE = 0.2  # Larger p-values are not corrected, since that can only raise them.


class BlockMoments(NamedTuple):
    """The arrays of `Blocks`, each pair's effective `rows`, and work space, for a kernel."""

    matrix: FloatArray
    start: IntArray
    width: IntArray
    inflation: FloatArray
    rows: FloatArray
    columns: IntArray
    factor: FloatArray

    @classmethod
    def from_blocks(cls, blocks: Blocks, max_conditioning: int) -> BlockMoments:
        """Prepare for tests that are given up to `max_conditioning` nodes."""
        moments, size = blocks.moments, len(blocks.start)
        rows = np.full((size, size), float(moments.rows))
        if moments.pair_rows is not None:
            rows = np.ascontiguousarray(moments.pair_rows[np.ix_(blocks.start, blocks.start)])
        matrix = moments.matrix * (moments.std > 0)  # A level that a resample lacks adds nothing.
        capacity = int(np.sort(blocks.width.max(axis=0))[::-1][: max_conditioning + 2].sum())
        arrays = map(np.ascontiguousarray, (matrix, blocks.start, blocks.width, blocks.inflation))
        return cls._make(
            (*arrays, rows, np.empty(capacity, np.int64), np.empty((capacity, capacity)))
        )


class BlockTestResults(NamedTuple):
    """The results of several tests. The partial `correlation` is signed for single columns only."""

    correlation: FloatArray
    statistic: FloatArray
    df: IntArray
    p_value: FloatArray


def run_block_tests(
    blocks: Blocks, pairs: IntArray, start: IntArray, given: IntArray
) -> BlockTestResults:
    """Test each of `pairs`, given ``given[start[i]:start[i + 1]]``. With no df, return NaN.

    The statistic is chi-squared: the square of Fisher's z between two numbers, and otherwise
    Bartlett's multiple of the log-likelihood ratio. If the rows are available, complete and
    independent, it is divided by its design effect, which allows for unequal variances.
    """
    results = np.empty((len(pairs), 3))
    moments = BlockMoments.from_blocks(blocks, int(np.diff(start).max(initial=0)))
    work = partial(_test_pairs, moments, pairs, start, given, results)
    run_cancelable(work, is_long=len(pairs) * len(moments.factor) ** 3 > _MIN_INTERRUPTIBLE_COST)
    results[results[:, 1] == 0, ::2] = np.nan
    statistic, df, correlation = results.T
    if (table := blocks.features) is not None and not (table.has_missing or table.design):
        values = table.values.T[find_indices(blocks.moments.nodes, table.nodes, "a column")]
        for i in np.flatnonzero(special.chdtrc(df, statistic) < _MAX_CORRECTED_P_VALUE).tolist():
            (x, y), members = pairs[i], given[start[i] : start[i + 1]]
            statistic[i] /= _compute_design_effect(blocks, values, x, y, members)
    return BlockTestResults(
        correlation, statistic, df.astype(np.int64), special.chdtrc(df, statistic)
    )


def _compute_design_effect(
    blocks: Blocks, values: FloatArray, x: int, y: int, given: IntArray
) -> float:
    """Return the design effect of the score test, averaged over which node is the response."""
    widths = np.maximum(blocks.width[x, given], blocks.width[y, given])
    controls = values[concatenate_ranges(blocks.start[given], widths)].T
    first, second = (values[blocks.get_columns(node)].T for node in (x, y))
    return TermSelector(first, controls, [second]).compute_symmetric_design_effect(0)


@kernel
def _test_pairs(
    moments: BlockMoments,
    pairs: IntArray,
    start: IntArray,
    given: IntArray,
    results: FloatArray,
    stop: BoolArray,
) -> None:
    for i in range(len(pairs)):
        if stop[0]:
            return
        members = given[start[i] : start[i + 1]]
        results[i, 0], results[i, 1], results[i, 2] = compute_wilks_test(
            moments, pairs[i, 0], pairs[i, 1], members
        )


@non_allocating_step
def compute_wilks_test(
    moments: BlockMoments, x: int, y: int, given: IntArray
) -> tuple[float, int, float]:
    """Return the statistic, its degrees of freedom and the correlation. `given` may hold `y`."""
    width, given_rank = moments.width, 0
    for z in given:
        if z != y:
            given_rank, _ = _extend_cholesky(moments, given_rank, z, max(width[x, z], width[y, z]))
    end, log_det_without_x = _extend_cholesky(moments, given_rank, y, width[y, y])
    end_of_x, _ = _extend_cholesky(moments, given_rank, x, width[x, x])
    last, log_det_with_x = _extend_cholesky(moments, end_of_x, y, width[y, y])
    x_rank, y_rank = end_of_x - given_rank, end - given_rank
    residual_df = moments.rows[x, y] - given_rank - 1 - (x_rank + y_rank + 1) / 2
    if residual_df < 1 or not x_rank * y_rank:
        return 0.0, 0, 0.0
    wilks_lambda = (
        min(math.exp(log_det_with_x - log_det_without_x), 1.0)
        if last - end_of_x == y_rank
        else SINGULARITY_TOLERANCE
    )
    correlation = math.sqrt(1 - wilks_lambda)
    statistic = -residual_df * math.log(wilks_lambda)
    if width[x, x] == width[y, y] == 1:
        correlation = math.copysign(correlation, moments.factor[end_of_x, given_rank])
        if moments.inflation[x, y] == 1:
            statistic = (residual_df - 0.5) * math.atanh(correlation) ** 2
    return statistic / moments.inflation[x, y], x_rank * y_rank, correlation


@non_allocating_step
def _extend_cholesky(moments: BlockMoments, count: int, node: int, width: int) -> tuple[int, float]:
    """Append the linearly independent columns of `node` to a Cholesky factor of `count` columns.

    Return the new count, and the log-determinant of the appended block.
    """
    factor, columns, log_determinant = moments.factor, moments.columns, 0.0
    for c in range(moments.start[node], moments.start[node] + width):
        variance = moments.matrix[c, c]
        for j in range(count):
            value = moments.matrix[c, columns[j]]
            for m in range(j):
                value -= factor[count, m] * factor[j, m]
            factor[count, j] = value = value / factor[j, j]
            variance -= value * value
        if variance > SINGULARITY_TOLERANCE:
            factor[count, count], columns[count] = math.sqrt(variance), c
            count, log_determinant = count + 1, log_determinant + math.log(variance)
    return count, log_determinant
