"""Huber's regression, which limits the influence of rows with large residuals."""

import warnings

import numpy as np
lazy from statsmodels.robust.robust_linear_model import RLM

from gbnx.families.continuous import NormalFamily
from gbnx.fitting.linear_estimators import fit_ols
from gbnx.fitting.parent_sets import ParentSet
from gbnx.support.errors import GbnxWarning
from gbnx.support.linear_algebra import add_constant, residualize
from gbnx.support.numerics import ROUNDING_TOLERANCE
from gbnx.support.types import FloatArray

MAX_ITERATIONS = 1000
"""Of reweighted least squares, which stops once no weight changes by more than 1e-6."""


def fit_huber(parent_set: ParentSet) -> NormalFamily:
    """Fit with statsmodels' RLM. `sigma` is the residuals' rescaled median absolute deviation."""
    # EM's estimates are not robust to outliers, so only complete rows are used.
    parent_set = parent_set.restrict_to_complete_rows(purpose := "method='robust'")
    least_squares = fit_ols(parent_set)
    rows = parent_set.standardize_rows(parent_set.get_complete_rows(purpose))
    response, design = rows[:, -1], add_constant(rows[:, :-1])

    # In a 0/1 or mostly tied column, every less common value would count as an outlier.
    _, counts = np.unique(response, return_counts=True)
    if len(counts) <= 2 or 2 * counts.max() >= len(rows):
        return least_squares
    start = np.append(0.0, parent_set.solve_minimum_norm())
    if np.median(np.abs(response - design @ start)) < ROUNDING_TOLERANCE:
        return least_squares

    model = RLM(response, design, hasconst=True)
    results = model.fit(maxiter=MAX_ITERATIONS, conv="weights", tol=1e-6, start_params=start)
    equation = parent_set.unstandardize_slopes(results.params[1:], results.params[0])
    if _is_mostly_exact(design, results.resid):
        # The median residual is 0, yet the node is no exact function of its parents.
        sigma = parent_set.std[-1] * np.sqrt(results.resid @ results.resid / results.df_resid)
        return NormalFamily.from_equation(parent_set.nodes, *equation, sigma, method="robust")
    if results.fit_history["iteration"] >= MAX_ITERATIONS:
        warnings.warn(
            f"The robust fit of {parent_set.node!r} did not converge in {MAX_ITERATIONS:,} "
            "iterations, so its estimates are those of the last. Check its outliers, or use "
            "another method.",
            GbnxWarning,
            stacklevel=4,
        )
    to_units = parent_set.build_unit_matrix()
    return NormalFamily.from_equation(
        parent_set.nodes,
        *equation,
        parent_set.std[-1] * results.scale,
        method="robust",
        residual_df=float(results.df_resid),
        std_errors=np.sqrt(np.vecdot(to_units @ results.bcov_scaled, to_units)),
    )


def _is_mostly_exact(design: FloatArray, residuals: FloatArray) -> bool:
    """Return whether the half of the rows with the smaller `residuals` lie on one plane."""
    closest = np.argpartition(np.abs(residuals), len(design) // 2)[: len(design) // 2 + 1]
    return bool(np.abs(residualize(residuals[closest], design[closest])).max() < ROUNDING_TOLERANCE)
