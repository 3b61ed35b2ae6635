"""Tests in the form that the searches use.

A search needs no p-values, only a *dependence* that grows as the p-value falls, and is at least 1
exactly when the p-value is at most alpha. For the built-in tests that is the squared partial
correlation over its critical value, so a test costs no special function. A user's p-value is put on
a similar scale, as the square of the normal score.

Each search is written once. Given a built-in test it runs compiled; given `UserTests` the same
source runs as Python, and calls the user's function.
"""

import inspect
import math
import numbers
from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from gbnx.data.correlations import Correlations
from gbnx.data.degeneracy import SINGULARITY_TOLERANCE
from gbnx.data.samples import Sample
from gbnx.scores.block_tests import BlockMoments, compute_wilks_test
from gbnx.scores.functions import FromRows, UserFunction, resolve_function
from gbnx.scores.independence_tests import (
    MIN_TEST_ROWS,
    TESTS,
    build_pairwise_test,
    compute_critical_squares,
)
from gbnx.support.compiling import kernel, polymorphic
from gbnx.support.errors import check_choice, check_count
from gbnx.support.parallel import run_cancelable
from gbnx.support.types import BoolArray, FloatArray, IntArray, Nodes

type UserTest = Callable[[Hashable, Hashable, Nodes], float]
type Test = str | UserFunction


# Beyond this many columns, the default alpha falls as the number of pairs grows.
_MAX_COLUMNS_AT_FULL_ALPHA = 50
# From this many nodes, a search runs on a thread so that Ctrl-C stops it.
_MIN_INTERRUPTIBLE_NODES = 20
_P_VALUE_CACHE_SIZE = 1 << 18  # The number of cached p-values of a user-defined test.


class GaussianTests(NamedTuple):
    """A built-in test on one sample.

    `marginal` holds the dependence of each pair with nothing given, and `max_conditioning` limits
    the conditioning set. Given k columns, x and y are dependent from a squared partial correlation
    of ``critical[group[x, y], k]``; a group is the pairs that have the same number of rows.
    `factor` is scratch space for `compute_dependence`.
    """

    marginal: FloatArray
    max_conditioning: int
    matrix: FloatArray
    critical: FloatArray
    group: NDArray[np.int32]
    factor: FloatArray


class BlockTests(NamedTuple):
    """The built-in test on a mixed table. `critical` is that of chi-squared, by its df."""

    marginal: FloatArray
    max_conditioning: int
    moments: BlockMoments
    critical: FloatArray


class UserTests(NamedTuple):
    """A test that runs as Python. `critical` is the normal score at which it rejects."""

    marginal: FloatArray
    max_conditioning: int
    compute_p_value: Callable[[int, int, tuple[int, ...]], float]
    critical: float


type AnyTests = GaussianTests | BlockTests | UserTests


@polymorphic
def compute_dependence(tests: Any, x: int, y: int, given: IntArray, unchanged: int) -> float:
    """Return the dependence of `x` and `y`, given those columns.

    The first `unchanged` of them, and the pair, are those of the previous call. Unless the tests
    are Gaussian, `given` may hold `y`, which is ignored.
    """
    p_value = tests.compute_p_value(min(x, y), max(x, y), tuple(sorted(set(given.tolist()) - {y})))
    return (float(special.ndtri(max(p_value, 1e-300) / 2)) / tests.critical) ** 2


@compute_dependence.register(BlockTests)
def _compute_block_dependence(tests: Any, x: int, y: int, given: IntArray, unchanged: int) -> float:
    statistic, df, _ = compute_wilks_test(tests.moments, x, y, given)
    return statistic / tests.critical[df]


@compute_dependence.register(GaussianTests)
def _compute_gaussian_dependence(
    tests: Any, x: int, y: int, given: IntArray, unchanged: int
) -> float:
    # Row i of `factor` is that of a Cholesky factor of the given columns, with the inverse on
    # the diagonal. Its last two cells are the coordinates of x and y on that axis.
    matrix, factor, k = tests.matrix, tests.factor, len(given)
    x_column, y_column = -2, -1
    for i in range(unchanged, k):
        z = given[i]
        variance, covariance_x, covariance_y = 1.0, matrix[x, z], matrix[y, z]
        for j in range(i):
            value = matrix[given[j], z]
            for m in range(j):
                value -= factor[i, m] * factor[j, m]
            factor[i, j] = value = value * factor[j, j]
            variance -= value * value
            covariance_x -= value * factor[j, x_column]
            covariance_y -= value * factor[j, y_column]
        inverse = 1 / math.sqrt(variance) if variance > SINGULARITY_TOLERANCE else 0.0
        factor[i, i] = inverse
        factor[i, x_column], factor[i, y_column] = covariance_x * inverse, covariance_y * inverse
    variance_x, variance_y, covariance = 1.0, 1.0, matrix[x, y]
    for i in range(k):
        variance_x -= factor[i, x_column] ** 2
        variance_y -= factor[i, y_column] ** 2
        covariance -= factor[i, x_column] * factor[i, y_column]
    if variance_x <= SINGULARITY_TOLERANCE or variance_y <= SINGULARITY_TOLERANCE:
        return np.inf  # Given columns that determine x or y cannot tell whether they are linked.
    critical = tests.critical[tests.group[x, y], k]
    return covariance * covariance / (variance_x * variance_y * critical)


@kernel
def _fill_marginal(tests: AnyTests, is_tested: BoolArray, no_columns: IntArray) -> None:
    """Write the `marginal` dependence of each pair with an end that `is_tested`."""
    for x in range(len(is_tested)):
        for y in range(x):
            if is_tested[x] or is_tested[y]:
                dependence = compute_dependence(tests, x, y, no_columns, 0)
                tests.marginal[x, y] = tests.marginal[y, x] = dependence


def check_options(test: Test, alpha: float | None, max_conditioning: int | None) -> None:
    """Validate the options of a constraint-based learner, before any data is read."""
    if not (callable(test) or isinstance(test, FromRows)):
        check_choice("Unless it is a function, test", test, TESTS)
    if alpha is not None and not (isinstance(alpha, numbers.Real) and 0 < alpha < 1):
        raise ValueError(f"alpha must be a number between 0 and 1, such as 0.05, not {alpha!r}.")
    if max_conditioning is not None:
        check_count("max_conditioning", max_conditioning)


def resolve_alpha(alpha: float | None, columns: int) -> float:
    """Return `alpha`. The default is 0.05, and less on a wide table, to limit the false links."""
    default = 0.05 * min(1.0, _MAX_COLUMNS_AT_FULL_ALPHA / columns) ** 2
    return default if alpha is None else float(alpha)


def prepare_tests(
    sample: Sample, test: Test, alpha: float, max_conditioning: int, target: int | None = None
) -> AnyTests:
    """Set up `test` for up to `max_conditioning` conditioning columns, as the rows allow.

    With a `target` column, the `marginal` dependence of other pairs may be left at 0.
    """
    moments, size = sample.moments, len(sample.nodes)
    limit = min(int(max_conditioning), size - 1)
    if isinstance(test, str):
        if moments.rows < MIN_TEST_ROWS[test]:
            raise ValueError(
                f"The {test!r} test takes at least {MIN_TEST_ROWS[test]} rows, but the table has "
                f"{moments.rows}."
            )
        # A test with almost no degrees of freedom has no power, so it is not made.
        distinct = moments.distinct_rows
        limit = max(min(limit, distinct // 2, distinct - 3, moments.rows - 4), 0)
        if sample.intervention_flags or (target is not None and sample.between is not None):
            test = build_pairwise_test(sample, test)  # Each pair has rows of its own.
        elif sample.blocks is None:
            return _prepare_gaussian_tests(moments, test, alpha, limit, target)

    tests: AnyTests
    if isinstance(test, str):
        assert sample.blocks is not None
        df = np.arange(sample.blocks.width.diagonal().max() ** 2 + 1).clip(1)
        block_moments = BlockMoments.from_blocks(sample.blocks, limit + 1)
        tests = BlockTests(np.zeros((size, size)), limit, block_moments, special.chdtri(df, alpha))
    else:
        evaluate = partial(_evaluate_test, resolve_function(sample, test), sample.nodes)
        cached = lru_cache(_P_VALUE_CACHE_SIZE)(evaluate)
        tests = UserTests(np.zeros((size, size)), limit, cached, float(special.ndtri(alpha / 2)))
    is_tested = np.array([target in (None, x) for x in range(size)])
    run_kernel(_fill_marginal, tests, is_tested, np.empty(0, np.int64))
    return tests


def _prepare_gaussian_tests(
    moments: Correlations, test: str, alpha: float, max_conditioning: int, target: int | None
) -> GaussianTests:
    size = len(moments.nodes)
    row_counts, group = np.array([moments.rows]), np.zeros((size, size), np.int32)
    if moments.pair_rows is not None:
        row_counts, group[:] = np.unique(moments.pair_rows.round(), return_inverse=True)
    critical = compute_critical_squares(test, alpha, tuple(row_counts.tolist()), max_conditioning)
    marginal = moments.matrix**2
    marginal /= critical[0 if len(critical) == 1 else group, 0]
    np.fill_diagonal(marginal, 0.0)
    # The blanket of one `target` is found by sweeps alone.
    factor = np.empty((max_conditioning if target is None else 0, max_conditioning + 2))
    return GaussianTests(marginal, max_conditioning, moments.matrix, critical, group, factor)


def _evaluate_test(test: UserTest, nodes: Nodes, x: int, y: int, given: tuple[int, ...]) -> float:
    """Call a user-defined `test` with the labels of the columns, and validate its p-value."""
    arguments = nodes[x], nodes[y], tuple(nodes[z] for z in given)
    p_value = test(*arguments)
    if not isinstance(p_value, numbers.Real | np.bool_) or not 0 <= float(p_value) <= 1:
        raise ValueError(f"test{arguments} returned {p_value!r}. Return a p-value, from 0 to 1.")
    return float(p_value)


def run_kernel[Result](search: Callable[..., Result], tests: AnyTests, *arguments: Any) -> Result:
    """Call the kernel `search`: compiled for a built-in test, and as Python for a user's."""
    return (inspect.unwrap(search) if isinstance(tests, UserTests) else search)(tests, *arguments)


def run_interruptibly[Result](task: Callable[[BoolArray], Result], tests: AnyTests) -> Result:
    """Return ``task(stop)``, interruptibly. A user-defined test stays on the calling thread."""
    is_large = len(tests.marginal) >= _MIN_INTERRUPTIBLE_NODES
    return run_cancelable(task, is_long=is_large and not isinstance(tests, UserTests))
