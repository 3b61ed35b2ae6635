"""Detection of gross outliers in one column, such as a misplaced decimal point.

The tail of a skewed column is far from its center too, but it thins out gradually. So a value is
an outlier only if the spacing below it is significant for the column's own tail, and if it is far
from the inliers both relative to their range and in standard deviations.
"""

import math
from statistics import NormalDist

import numpy as np

from gbnx.data.levels import MAX_CODES
from gbnx.support.types import BoolArray, FloatArray

ALPHA = 0.007
"""The level of the spacing test, which holds even for a tail that follows a power law."""

MAX_OUTLIER_SHARE = 0.02
"""A larger share of extreme values at one end is a subpopulation."""

MIN_DISTANCE_RATIO = 2.0
"""An outlier is this many times as far from the median as any inlier."""

MIN_Z_SCORE = 6.0
"""An outlier's distance from the median in the inliers' standard deviations; if skewed, of logs."""

MIN_TAIL_SIZE, MAX_TAIL_SIZE = 10, 50
"""The bounds on the number of spacings, a tenth of the rows, that give the scale of a tail."""


def get_max_outlier_count(row_count: int) -> int:
    """Return how many outliers one end of a column may have. Short columns may have up to 5."""
    return min(max(5, int(MAX_OUTLIER_SHARE * row_count)), row_count // 8)


def flag_outliers(column: FloatArray) -> BoolArray:
    """Flag the gross outliers of `column`, which may have missing values."""
    cells = np.sort(column)
    cells = cells[: cells.searchsorted(np.nan)]
    if not get_max_outlier_count(len(cells)) or cells[0] == cells[-1]:
        return np.zeros(len(column), bool)
    low_count, high_count = _count_detached_values(cells)
    low_count = max(low_count, _count_sign_errors(cells[: len(cells) - high_count]))
    return (column < cells[low_count]) | (column > cells[-1 - high_count])


def _count_detached_values(cells: FloatArray) -> tuple[int, int]:
    """Return the numbers of outliers at the low and the high end of the sorted `cells`."""
    median = (cells[(len(cells) - 1) // 2] + cells[len(cells) // 2]) / 2
    low_counts, high_counts = (_find_significant_spacings(c, median) for c in (cells, cells[::-1]))
    if not (low_counts or high_counts):
        return 0, 0
    inliers = cells[max(low_counts, default=0) : len(cells) - max(high_counts, default=0)]
    min_distance = MIN_Z_SCORE * inliers.std() if np.sum(inliers != median) > 5 else np.inf
    low_count = max((i for i in low_counts if median - cells[i - 1] > min_distance), default=0)
    if inliers[0] >= 0 and median > 0:
        geometric_std = np.quantile(inliers, 0.84) / median
        if inliers[-1] > median * geometric_std**1.5:  # The upper tail is that of a lognormal.
            min_distance = max(min_distance, median * (geometric_std**MIN_Z_SCORE - 1))
    return low_count, max((i for i in high_counts if cells[-i] - median > min_distance), default=0)


def _count_sign_errors(cells: FloatArray) -> int:
    """Return the number of negative values in sorted `cells` that are otherwise nonnegative.

    They are errors if the others are too skewed for a normal distribution to explain so few, and
    if they are not closer to zero than the others are. A scale of few values has no such errors.
    """
    count = int(cells.searchsorted(0.0))
    others = cells[count:]
    if not 0 < count <= get_max_outlier_count(len(cells)) or len(np.unique(others)) <= MAX_CODES:
        return 0
    expected_count = len(cells) * NormalDist(others.mean(), others.std()).cdf(0)
    is_distant = -np.median(cells[:count]) > np.quantile(others, 0.1)
    return count if expected_count > 10 * count and is_distant else 0


def _find_significant_spacings(cells: FloatArray, median: float) -> list[int]:
    """Return each count of leading `cells`, sorted either way, that a significant spacing follows.

    In a power-law tail, the spacing below the i-th largest log distance from the `median`, times i,
    is exponential. Its mean is estimated from the next spacings, by Hill's estimator. Lighter tails
    make wide spacings rarer.
    """
    max_count = get_max_outlier_count(len(cells))
    window = min(max(len(cells) // 10, MIN_TAIL_SIZE), MAX_TAIL_SIZE, len(cells) // 4)
    if abs(cells[0] - median) <= MIN_DISTANCE_RATIO * abs(cells[max_count] - median):
        return []  # A fast form of the next test, at which light tails stop.
    distances = np.abs(cells[: max_count + window + 1] - median)
    if not (distances[:max_count] > MIN_DISTANCE_RATIO * distances[1 : max_count + 1]).any():
        return []
    # Adding the resolution keeps ties from making the next value seem distant.
    spacings = -np.diff(np.log(distances + np.diff(np.unique(cells)).min()))
    normalized = spacings * np.arange(1, len(spacings) + 1)
    critical_ratio = -math.log(ALPHA * min(500 / len(cells), 1))  # Stricter on long columns.
    # The root of the count, in place of the count itself, allows for testing many counts.
    return [
        i + 1
        for i in np.flatnonzero(spacings[:max_count] > math.log(MIN_DISTANCE_RATIO)).tolist()
        if spacings[i] * (i + 1) ** 0.5 > critical_ratio * normalized[i + 1 : i + 1 + window].mean()
    ]
