"""Least squares in which each cell, a combination of levels, has a sigma of its own."""

from dataclasses import replace

import numpy as np

from gbnx.regressions.problem import RegressionEstimate, RegressionProblem
from gbnx.regressions.regression import fit_regression
from gbnx.support.errors import warn_not_converged
from gbnx.support.linear_algebra import add_constant, center_columns, orthonormalize
from gbnx.support.numerics import MAX_ITERATIONS, TOLERANCE
from gbnx.support.types import FloatArray, IntArray

MIN_CELL_DF = 3
"""A cell with fewer residual degrees of freedom gets the pooled sigma."""


def estimate_sigmas(
    cells: IntArray, squares: FloatArray, row_df: FloatArray, pooled: FloatArray
) -> FloatArray:
    """Return each cell's sigma, from each row's squared residual and residual degrees of freedom.

    A cell that is too small, or is fitted exactly, keeps its `pooled` sigma.
    """
    df = np.bincount(cells, row_df, len(pooled))
    sigmas = np.sqrt(np.bincount(cells, squares, len(pooled)) / np.maximum(df, 1.0))
    is_estimable = (df > MIN_CELL_DF - 1e-6) & (sigmas > 1e-6 * pooled)
    return np.where(is_estimable, sigmas, pooled)


def fit_by_reml(
    problem: RegressionProblem, unweighted: RegressionEstimate, cells: IntArray, pooled: FloatArray
) -> tuple[FloatArray, RegressionEstimate]:
    """Return the sigmas and the estimate, alternating between them and weighted least squares."""
    assert unweighted.residuals is not None
    # An orthonormal basis keeps the iterations accurate when the columns are nearly collinear.
    columns = center_columns(problem.columns[:, unweighted.is_estimable])
    columns, sigmas = orthonormalize(add_constant(columns)), pooled
    for _ in range(MAX_ITERATIONS):
        root_weights, previous = np.sqrt(problem.weights) / sigmas[cells], sigmas
        basis = orthonormalize(columns * root_weights[:, None])
        fitted = basis @ (unweighted.residuals * root_weights @ basis) / root_weights
        squares = problem.weights * (unweighted.residuals - fitted) ** 2
        sigmas = estimate_sigmas(cells, squares, problem.weights - np.vecdot(basis, basis), pooled)
        if np.abs(sigmas / previous - 1).max() <= TOLERANCE:
            break
    else:  # Least squares is unbiased under any weights, so the last ones will do.
        warn_not_converged(f"The noise by level of {problem.node!r}", MAX_ITERATIONS)
    estimate = fit_regression(replace(problem, weights=problem.weights / sigmas[cells] ** 2))
    # These weights are inverse variances, and so need no further factor.
    return sigmas, replace(estimate, covariance=estimate.covariance / estimate.dispersion)
