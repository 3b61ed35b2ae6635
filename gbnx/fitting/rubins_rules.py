"""Pooling the estimates from several imputed tables."""

import numpy as np

from gbnx.support.types import FloatArray


def pool_estimates(
    estimates: FloatArray, covariances: FloatArray, df: float, effective_count: float | None = None
) -> tuple[FloatArray, FloatArray, float]:
    """Return the estimate, its covariance and its degrees of freedom, by Rubin's rules.

    `estimates` and `covariances` have an entry per imputation, and `df` is that of a complete
    table. The result's is that of Barnard and Rubin (1999). Autocorrelated imputations count as
    `effective_count` independent ones.
    """
    count, within = effective_count or len(estimates), covariances.mean(axis=0)
    if count == 1:
        return estimates[0], within, df
    between = (1 + 1 / count) * np.atleast_2d(np.cov(estimates.T))
    total = within + between
    missing_share = np.max(between.diagonal() / np.maximum(total.diagonal(), np.finfo(float).tiny))
    df = 1 / (missing_share**2 / (count - 1) + 1 / max(df * (1 - missing_share), 1))
    return estimates.mean(axis=0), total, float(df)
