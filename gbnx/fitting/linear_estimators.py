"""Estimators of a linear Gaussian equation from a `ParentSet`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd
lazy from scipy.linalg import norm

from gbnx.data.dataset import Dataset
from gbnx.families.continuous import NormalFamily
from gbnx.families.noise_by_level import estimate_sigmas
from gbnx.fitting.parent_sets import ParentSet, ParentSets
from gbnx.regressions.regression import MAX_STATSMODELS_ROWS, solve_ols
from gbnx.support.errors import UndeterminedError, join_names
from gbnx.support.linear_algebra import (
    add_constant,
    center_columns,
    compute_cross_products,
    find_independent_columns,
)

type Estimator = Callable[[ParentSet], NormalFamily]


def fit_ols(parent_set: ParentSet) -> NormalFamily:
    """Fit by statsmodels' OLS, or raise `UndeterminedError` if the solution is not unique.

    statsmodels gets the design matrix with centered and scaled columns. For moments, missing values
    and very tall tables it gets a square matrix with the same cross-products instead.
    """
    _check_determined(parent_set)
    rows, df, std = parent_set.rows, parent_set.residual_df, parent_set.std[-1]
    build_model = partial(
        NormalFamily.from_equation, parent_set.nodes, method="ols", residual_df=df
    )
    if not parent_set.parents and parent_set.information is None:  # No regression: a mean and sd.
        return build_model(
            parent_set.mean[0], np.empty(0), std, std_errors=parent_set.std / rows**0.5
        )

    if parent_set.from_rows and rows <= MAX_STATSMODELS_ROWS:
        complete_rows = parent_set.get_complete_rows("Least squares")
        matrix = add_constant(parent_set.standardize_rows(complete_rows))
    else:  # The first row and column stand for the constant, which is orthogonal to the others.
        matrix = np.zeros((len(parent_set.nodes) + 1, len(parent_set.nodes) + 1))
        matrix[0, 0], matrix[1:, 1:] = rows**0.5, parent_set.root * (rows - 1) ** 0.5
    results = solve_ols(matrix)
    slopes, factor = results.params[1:], results.model.pinv_wexog
    if parent_set.information is not None:  # With missing values, it gives the errors.
        factor = np.linalg.pinv(parent_set.information)

    noise_std = (parent_set.compute_residual_share(slopes) * (rows - 1) / df) ** 0.5
    to_units = parent_set.build_unit_matrix()
    errors = np.sqrt(np.vecdot(factor, factor)) * to_units.diagonal()
    # The intercept combines them all. Summing its covariances would cancel among collinear parents.
    errors[0] = norm(to_units[0] @ factor)
    intercept, coefficients = parent_set.unstandardize_slopes(slopes)
    return build_model(intercept, coefficients, std * noise_std, std_errors=errors * noise_std)


def fit_minimum_norm(parent_set: ParentSet) -> NormalFamily:
    """Fit by least squares even if no residual degree of freedom is left. There are no errors."""
    slopes = parent_set.solve_minimum_norm()
    sigma = parent_set.std[-1] * parent_set.compute_residual_share(slopes) ** 0.5
    intercept, coefficients = parent_set.unstandardize_slopes(slopes)
    return NormalFamily.from_equation(
        parent_set.nodes, intercept, coefficients, sigma, method="ols"
    )


def _check_determined(parent_set: ParentSet) -> None:
    node, parents, size = parent_set.node, parent_set.parents, len(parent_set.nodes)
    if parent_set.residual_df <= 0:
        raise UndeterminedError(
            f"Least squares for {node!r} on {size - 1} parents needs more than {size} complete "
            f"rows, and there are {parent_set.rows:.4g}. Remove parents, or use method='ridge'."
        )
    if len(parent_set.find_independent_parents()) < len(parents):
        raise UndeterminedError(
            f"The parents of {node!r} ({join_names(parents)}) are linearly dependent: "
            f"{parent_set.describe_dependence()}. Remove one arc for each relation, or use "
            "method='ridge'."
        )
    if parent_set.information is not None and np.linalg.matrix_rank(parent_set.information) < size:
        raise UndeterminedError(
            f"{join_names(parent_set.nodes)} are too seldom observed together to regress {node!r} "
            "on the others. Remove a parent."
        )


def apply_estimator(model: NormalFamily, rows: Dataset, estimator: Estimator) -> NormalFamily:
    """Fit `model` by an `estimator` that takes the columns of its design matrix for parents."""
    problem, interactions = model.build_problem(rows), model.predictor.spans[-1]
    is_used = np.ptp(problem.columns, axis=0) > 0
    gram = compute_cross_products(center_columns(problem.columns))
    is_used[interactions] &= find_independent_columns(gram)[interactions]
    labels = (*compress(model.predictor.labels, is_used), model.node)
    values = np.column_stack([problem.columns[:, is_used], problem.response])
    source = ParentSets(Dataset.from_values(labels, values, pd.RangeIndex(len(values)), False))
    if not source.std[-1]:
        raise UndeterminedError(f"{model.node!r} is constant in the rows that fit it.")
    linear = estimator(source.select(labels))

    is_estimated = np.append(True, is_used)
    parameters, errors = np.zeros(len(is_estimated)), np.full(len(is_estimated), np.nan)
    parameters[is_estimated] = linear.parameters
    if linear.std_errors is not None and problem.design.time is None:
        errors[is_estimated] = linear.std_errors
    sigmas = linear.sigmas.repeat(model.noise_cells.count)
    if model.noise_cells.term_indices and sigmas.any():
        residuals = problem.response - parameters[0] - problem.columns @ parameters[1:]
        row_df = np.full(len(values), max(1 - len(labels) / len(values), 0.5))
        sigmas = estimate_sigmas(model.get_noise_cells(problem), residuals**2, row_df, sigmas)
    return replace(
        model.with_parameters(parameters),
        sigmas=sigmas,
        std_errors=None if np.isnan(errors).all() else errors,
        method=linear.method,
        residual_df=linear.residual_df,
        penalty=linear.penalty,
    )
