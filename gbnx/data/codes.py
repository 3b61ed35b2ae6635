"""Detection of numeric columns that are category codes or rating scales, not measurements."""

from collections import defaultdict
from collections.abc import Hashable

import numpy as np
from scipy.special import chdtri
lazy from scipy.optimize import isotonic_regression

from gbnx.data.columns import count_distinct_values
from gbnx.data.dataset import Dataset
from gbnx.data.levels import MAX_CODES, MIN_ROWS_PER_LEVEL
from gbnx.support.linear_algebra import residualize
from gbnx.support.numerics import TOLERANCE
from gbnx.support.types import FloatArray

ALPHA = 0.001
"""The level of the lack-of-fit test, with Bonferroni's correction for the number of columns."""

MIN_MISFIT_SHARE, MIN_UNEVEN_MISFIT_SHARE = 0.05, 0.3
"""The share of the between-code variance that the order of the codes must fail to explain.

Unevenly spaced values are more often doses or settings than codes, so they need more.
"""

MAX_Z_SCORE = 3.0
"""Other columns are winsorized here, or a heavy tail would hide the differences of their means."""


def detect_coded_kinds(dataset: Dataset) -> dict[Hashable, str]:
    """Return "categorical" or "ordinal" for each numeric column that is better modeled so.

    A column of few values is categorical if, by a lack-of-fit test, another column's mean is
    neither monotonic nor quadratic in it. Otherwise it is ordinal if it is a rating scale. Counts
    stay numeric, and so do columns of a stated kind. Mask gross outliers first.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> site, children = rng.integers(1, 4, 300), rng.poisson(1, 300)
    >>> y = 2 * (site == 2) + children + rng.normal(size=300)
    >>> detect_coded_kinds(Dataset(np.column_stack([site, children, y])))
    {0: 'categorical'}
    """
    if dataset.mode == "gaussian" or not (tabulations := _tabulate_candidates(dataset)):
        return {}
    # Items that share a scale pool their counts, and so get the same kind.
    pooled_counts: dict[tuple[float, ...], FloatArray] = defaultdict(lambda: np.zeros(1))
    for codes, counts in tabulations.values():
        pooled_counts[_to_steps(codes)] = pooled_counts[_to_steps(codes)] + counts
    scores, kinds = _compute_winsorized_scores(dataset), {}
    for j, (codes, counts) in tabulations.items():
        means = (dataset.values[:, j] == codes[:, None]).astype(float) @ scores / counts[:, None]
        means[:, j] = 0.0
        if counts.min() >= MIN_ROWS_PER_LEVEL and _is_unordered(codes, counts, means):
            kinds[dataset.nodes[j]] = "categorical"
        elif _is_rating_scale(_to_steps(codes), pooled_counts[_to_steps(codes)]):
            kinds[dataset.nodes[j]] = "ordinal"
    return kinds


def _tabulate_candidates(dataset: Dataset) -> dict[int, tuple[FloatArray, FloatArray]]:
    """Return the values and their counts, for each column of few values and no stated kind."""
    tabulations, head = {}, dataset.values[: 3 * MAX_CODES]  # It rules out most measurements.
    for j in np.flatnonzero(count_distinct_values(head) <= MAX_CODES).tolist():
        node, column = dataset.nodes[j], dataset.values[:, j]
        if node not in dataset.stated_kinds and dataset.kind_of(node) == "gaussian":
            codes, counts = np.unique(column[~np.isnan(column)], return_counts=True)
            if 2 < len(codes) <= min(MAX_CODES, counts.sum() / MIN_ROWS_PER_LEVEL):
                tabulations[j] = codes, counts.astype(float)
    return tabulations


def _to_steps(codes: FloatArray) -> tuple[float, ...]:
    """Return `codes` in units of their smallest spacing."""
    return tuple((codes / np.diff(codes).min()).round(6).tolist())


def _is_rating_scale(steps: tuple[float, ...], counts: FloatArray) -> bool:
    """Return whether `steps` run evenly from 0, from 1 or about 0, and end abruptly at the top.

    The frequencies of a count decay gradually, so that no rows are expected beyond its maximum.
    """
    is_even = np.allclose(np.diff(steps), 1) and steps[0] in (0, 1, -steps[-1])
    expected_next_count = counts[-1] * min(counts[-1] / counts[-2], 1)
    return bool(is_even and expected_next_count >= MIN_ROWS_PER_LEVEL)


def _compute_winsorized_scores(dataset: Dataset) -> FloatArray:
    """Return winsorized z-scores, with 0 for missing values and for categorical columns."""
    scores = np.zeros(dataset.values.shape, order="F")
    for j, node in enumerate(dataset.nodes):
        is_observed = ~np.isnan(dataset.values[:, j])
        cells = dataset.values[is_observed, j]
        if dataset.kind_of(node) != "categorical" and len(cells) and cells.min() < cells.max():
            cells = np.clip((cells - cells.mean()) / cells.std(), -MAX_Z_SCORE, MAX_Z_SCORE)
            scores[is_observed, j] = (cells - cells.mean()) / cells.std()
    return scores


def _is_unordered(codes: FloatArray, counts: FloatArray, means: FloatArray) -> bool:
    """Return whether the `means` of some column, by code, fit no monotonic or quadratic curve."""
    between_squares = counts @ (means - counts @ means / counts.sum()) ** 2
    within_variance = np.maximum(1 - between_squares / counts.sum(), TOLERANCE)
    critical_squares = within_variance * chdtri(len(codes) - 2, ALPHA / means.shape[1])
    is_even = np.allclose(np.diff(_to_steps(codes)), 1)
    # Four codes in any order are too often near a parabola, and three too often monotonic.
    powers = np.vander((codes - codes.mean()) / codes.std(), 3 if len(codes) > 4 else 2)
    misfit = counts @ residualize(means, powers, counts) ** 2
    for j in np.flatnonzero(misfit > critical_squares) if len(codes) > 3 or not is_even else ():
        for column in means[:, j], -means[:, j]:
            fitted = isotonic_regression(column, weights=counts).x
            misfit[j] = min(misfit[j], counts @ (column - fitted) ** 2)
    explained = between_squares[between_squares > critical_squares].sum()
    min_share = MIN_MISFIT_SHARE if is_even else MIN_UNEVEN_MISFIT_SHARE
    return bool(misfit[misfit > critical_squares].sum() > min_share * explained)
