"""Indicator and normal-score encodings of a column, which the moments of a table also need."""

import numpy as np
lazy from scipy.special import ndtri

from gbnx.support.types import FloatArray


def build_indicators(values: FloatArray, levels: FloatArray | None = None) -> FloatArray:
    """Return an indicator for each of `levels`: by default, each observed value but the lowest.

    Missing values stay missing.
    """
    is_missing = np.isnan(values)
    levels = np.unique(values[~is_missing])[1:] if levels is None else levels
    indicators = np.equal.outer(levels, values).astype(np.float64)
    indicators[:, is_missing] = np.nan
    return indicators


def compute_normal_scores(values: FloatArray) -> FloatArray:
    """Return, for each value, the mean of a standard normal over the ranks that it takes."""
    is_observed, scores = ~np.isnan(values), np.full(len(values), np.nan)
    _, codes, counts = np.unique(values[is_observed], return_inverse=True, return_counts=True)
    scores[is_observed] = compute_interval_means(counts / max(int(counts.sum()), 1))[codes]
    return scores


def compute_interval_means(probabilities: FloatArray) -> FloatArray:
    """Return the mean of a standard normal in consecutive intervals with these `probabilities`."""
    density = np.exp(-(ndtri(probabilities.cumsum()[:-1]) ** 2) / 2) / np.sqrt(2 * np.pi)
    return np.asarray(-np.diff(density, prepend=0.0, append=0.0) / probabilities)
