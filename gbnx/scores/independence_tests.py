"""Tests of whether two columns are conditionally independent, given others.

In a Gaussian network that is so exactly when their partial correlation is zero: the correlation of
their residuals from regressions on the given columns.
"""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy import special

from gbnx.data.correlations import Correlations
from gbnx.data.dataset import Dataset
from gbnx.data.degeneracy import SINGULARITY_TOLERANCE, check_varying
from gbnx.data.moments import Data
from gbnx.data.samples import Sample
from gbnx.scores.samples import as_sample
from gbnx.support.errors import check_choice, join_names, parse_names
from gbnx.support.linear_algebra import compute_whitening
from gbnx.support.types import FloatArray, Missing, Nodes
lazy from gbnx.scores.block_tests import run_block_tests

__all__ = ["IndependenceTest", "independence_test"]

TESTS = ("t", "z", "mi")

MIN_TEST_ROWS = {"t": 3, "z": 4, "mi": 3}
"""The rows that each marginal test needs. Each conditioning column needs one more."""


@dataclass(frozen=True)
class IndependenceTest:
    """The outcome of `independence_test`.

    Attributes
    ----------
    statistic
        As bnlearn reports it: for "t" the partial correlation itself, for "z" Fisher's z, and for
        "mi" the likelihood ratio, which is twice the rows times the mutual information.
    df
        The degrees of freedom.
    p_value
        Two-sided. A small one is evidence of dependence.
    partial_correlation
        The correlation of the residuals from regressions on the given columns.
    t_value
        Student's t of that correlation, as in the regression of one column on all the others.
    """

    statistic: float
    df: int
    p_value: float
    partial_correlation: float
    t_value: float


def independence_test(
    data: Data,
    x: Hashable,
    y: Hashable,
    given: Hashable | Iterable[Hashable] = (),
    *,
    test: str = "t",
    missing: Missing = "error",
) -> IndependenceTest:
    """Test whether the columns `x` and `y` are independent, once those in `given` are known.

    Parameters
    ----------
    data
        A table, or its `Moments`. Columns that are not named are ignored.
    x, y
        Two columns.
    given
        A column, or several.
    test
        "t" (Student's, which is exact), "z" (Fisher's) or "mi" (mutual information).
    missing
        "error", "drop" or "em". With "em", only the rows that inform on the pair are counted.

    Notes
    -----
    With n rows, k given columns and the partial correlation r, "t" refers
    ``r sqrt((n - k - 2) / (1 - r²))`` to Student's distribution, "z" refers
    ``atanh(r) sqrt(n - k - 3)`` to the standard normal, and "mi" refers ``-n log(1 - r²)`` to
    chi-squared with one degree of freedom.

    With a category among the columns, there is one test, whatever `test` says: Wilks' lambda of the
    indicators of its levels, as a chi-squared `statistic`. It allows for unequal variances.

    Examples
    --------
    >>> import pandas as pd
    >>> a, e, f = np.random.default_rng(0).normal(size=(3, 200))
    >>> chain = pd.DataFrame({"a": a, "b": a + e, "c": a + e + f})
    >>> independence_test(chain, "a", "c").p_value < 1e-10
    True
    >>> result = independence_test(chain, "a", "c", given="b")
    >>> result.df, round(result.p_value, 2)
    (197, 0.94)
    """
    check_choice("test", test, TESTS)
    may_be_label = isinstance(given, tuple | frozenset) and len(given) > 0
    columns = set(getattr(data, "columns", ())) if may_be_label else ()
    conditioning_set = list(dict.fromkeys(parse_names(given, columns)))
    if len({x, y, *conditioning_set}) < len(conditioning_set) + 2:
        raise ValueError(f"{x!r} and {y!r} must be two different columns, and neither be given.")
    sample = as_sample(
        data, missing, [*conditioning_set, *_find_first_lags(data, [*conditioning_set, x, y]), x, y]
    )
    check_varying(sample.moments)
    size = len(sample.nodes)
    return _test_last_pair(sample.select_for_test(size - 2, size - 1), test)


def _find_first_lags(data: Data, named: list[Hashable]) -> list[Hashable]:
    """Return the first lags of the last two `named` columns, if any of `named` is a lag.

    Two independent autocorrelated series would otherwise seem dependent.
    """
    lagged = data.design.lagged if isinstance(data, Dataset) else {}
    if lagged.keys().isdisjoint(named):
        return []
    first_lags = [name for name, (node, lag) in lagged.items() if lag == 1 and node in named[-2:]]
    return [name for name in first_lags if name not in named]


def build_pairwise_test(sample: Sample, test: str) -> Callable[[Hashable, Hashable, Nodes], float]:
    """Return a function from node labels to the p-value, which selects each pair's rows."""
    index = {node: j for j, node in enumerate(sample.nodes)}

    @cache
    def select_pair_sample(x: int, y: int) -> Sample:
        part = sample.select_for_test(x, y)
        return Sample(part.moments, encoded_blocks=part.blocks)

    def compute_p_value(x: Hashable, y: Hashable, given: Nodes) -> float:
        indices = np.array([index[node] for node in (*given, x, y)])
        try:
            return _test_last_pair(
                select_pair_sample(index[x], index[y]).select(indices), test
            ).p_value
        except ValueError:  # No degrees of freedom remain, so there is no evidence.
            return 1.0

    return compute_p_value


def _test_last_pair(sample: Sample, test: str) -> IndependenceTest:
    """Test the last two nodes of `sample`, given the rest."""
    if sample.blocks is None:
        return _test_partial_correlation(sample.moments, test)

    *given, x, y = range(len(sample.nodes))
    arrays = (np.array(value, np.int64) for value in ([[x, y]], [0, len(given)], given))
    r, statistic, df, p_value = (value.item() for value in run_block_tests(sample.blocks, *arrays))
    if not df:
        raise ValueError(
            f"Given {join_names(sample.nodes[:-2])}, nothing is left to test of "
            f"{join_names(sample.nodes[-2:])}. Give fewer columns, or merge rare levels."
        )
    t = math.copysign(math.sqrt(statistic), r) if df == 1 else math.nan
    return IndependenceTest(statistic, int(df), p_value, r, t)


def _test_partial_correlation(sample: Correlations, test: str) -> IndependenceTest:
    *given, x, y = sample.nodes
    rows = sample.rows if sample.pair_rows is None else round(float(sample.pair_rows[-2, -1]))
    if rows < (min_rows := MIN_TEST_ROWS[test] + len(given)):
        raise ValueError(
            f"Testing {x!r} and {y!r} given {len(given)} columns takes at least {min_rows} rows, "
            f"but there are {rows}. Give fewer columns, or find more rows."
        )
    whitening = compute_whitening(sample.matrix[:-2, :-2], tolerance=SINGULARITY_TOLERANCE)
    loadings = sample.matrix[-2:, :-2] @ whitening
    (variance_x, covariance), (_, variance_y) = sample.matrix[-2:, -2:] - loadings @ loadings.T
    if min(variance_x, variance_y) <= SINGULARITY_TOLERANCE:
        raise ValueError(
            f"{x if variance_x < variance_y else y!r} is an exact combination of "
            f"{join_names(given)}, so nothing of it is left to test. Give fewer columns."
        )
    r = covariance / max(math.sqrt(variance_x * variance_y), abs(covariance))
    df = rows - len(given) - 2
    with np.errstate(divide="ignore"):
        t = r * np.sqrt(df / (1 - r * r))
        if test == "t":
            statistic, p_value = r, 2 * special.stdtr(df, -abs(t))
        elif test == "z":
            df -= 1
            statistic = np.arctanh(r) * math.sqrt(df)
            p_value = 2 * special.ndtr(-abs(statistic))
        else:
            df, statistic = 1, -rows * np.log1p(-r * r)
            p_value = special.chdtrc(1, statistic)
    return IndependenceTest(float(statistic), df, float(p_value), float(r), float(t))


@lru_cache(maxsize=16)  # They cost more than a small search on a resample.
def compute_critical_squares(
    test: str, alpha: float, row_counts: tuple[int, ...], max_conditioning: int
) -> FloatArray:
    """Return the squared partial correlation whose p-value is `alpha`, or infinity if none is.

    There is a row for each of `row_counts`, and a column for 0 to `max_conditioning` given columns.
    The result is cached: do not modify it.
    """
    rows = np.array(row_counts)[:, None]
    df = rows - np.arange(max_conditioning + 1.0) - (MIN_TEST_ROWS[test] - 1)
    is_testable, df = df >= 1, np.maximum(df, 1)
    if test == "t":
        squares = special.betainccinv(0.5, df / 2, alpha)
    elif test == "z":
        squares = np.tanh(special.ndtri(alpha / 2) / np.sqrt(df)) ** 2
    else:
        squares = -np.expm1(-(special.ndtri(alpha / 2) ** 2) / np.maximum(rows, 1))
    return np.where(is_testable, squares, np.inf)
