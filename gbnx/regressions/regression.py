"""The one regression routine, for every likelihood and every design. statsmodels does the fit."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
lazy from statsmodels.regression.linear_model import OLS

from gbnx.features.bases import build_interactions
from gbnx.regressions.covariance import Leverage, compute_covariance, needs_robust_covariance
from gbnx.regressions.fixed_effects import FixedEffects
from gbnx.regressions.likelihoods import Solver, find_maximum
from gbnx.regressions.marginalization import MarginalEquation
from gbnx.regressions.problem import RegressionEstimate, RegressionProblem
from gbnx.support.linear_algebra import (
    center_columns,
    compute_cross_products,
    compute_group_means,
    compute_qr_triangle,
    find_independent_columns,
    sum_by_group,
)
from gbnx.support.types import FloatArray

MAX_STATSMODELS_ROWS = 20_000
"""A taller table is reduced to its QR triangle first, which has the same least squares solution."""


class StandardizedColumns(NamedTuple):
    """Centered `values` divided by their `units`, their weighted Gram matrix, and their `means`.

    A unit is the sd or, for a column with at most two values, the distance between them.
    """

    values: FloatArray
    gram: FloatArray
    means: FloatArray
    units: FloatArray


def standardize_columns(problem: RegressionProblem) -> StandardizedColumns:
    """Standardize the problem's columns. A constant column has the unit 0, and becomes zeros."""
    means = np.vecdot(problem.columns.T, problem.weights) / problem.total_weight
    values = np.subtract(problem.columns, means, order="F")
    gram = compute_cross_products(values, problem.unequal_weights)
    units = np.sqrt(gram.diagonal() / problem.total_weight)
    for j, column in enumerate(problem.columns.T):
        if len(set(column[:8].tolist())) <= 2:  # The first rows rule out most columns.
            low, high = column.min(), column.max()
            if ((column == low) | (column == high)).all():
                units[j] = high - low
    scale = 1 / np.where(units > 0, units, np.inf)
    values *= scale
    return StandardizedColumns(values, gram * np.outer(scale, scale), means, units)


def fit_regression(problem: RegressionProblem, solve: Solver | None = None) -> RegressionEstimate:
    """Fit on standardized columns, so that nothing depends on an origin or a unit.

    Under groups or time, slopes are net of the fixed effects. Under those or weights, the
    covariance is the sandwich estimate. A likelihood is maximized unless `solve` is given, as for a
    penalized fit, which ignores the design and keeps collinear columns.
    """
    values, gram, means, units = standardize_columns(problem)
    is_estimable = find_independent_columns(gram) if solve is None else units > 0
    problem = replace(problem, columns=values if is_estimable.all() else values[:, is_estimable])
    likelihood, is_robust = problem.likelihood, needs_robust_covariance(problem.design)
    if likelihood is None:
        estimate = _fit_linear_under_design(problem) if is_robust else _fit_linear(problem)
    elif is_robust and solve is None:
        estimate = _fit_likelihood_under_design(problem)
    else:
        estimate = _fit_likelihood(problem, solve)

    # Undo the scaling in each equation's slopes, and the centering in its intercept or cutpoints.
    count, equation_count = len(estimate.intercepts), estimate.coefficients.shape[1]
    sign = 1.0 if likelihood is None else likelihood.intercept_sign
    offsets = -sign * (np.eye(count) if count == equation_count else np.ones((count, 1)))
    per_unit = np.eye(len(units))[:, is_estimable] / units[is_estimable]
    to_units = np.eye(count + len(units) * equation_count, count + estimate.coefficients.size)
    to_units[:count, count:] = np.kron(means @ per_unit, offsets)
    to_units[count:, count:] = np.kron(per_unit, np.eye(equation_count))
    parameters = to_units @ estimate.parameters
    return replace(
        estimate,
        intercepts=parameters[:count],
        coefficients=parameters[count:].reshape(-1, equation_count),
        covariance=to_units @ estimate.covariance @ to_units.T,
        is_estimable=is_estimable,
    )


def solve_ols(matrix: FloatArray) -> Any:
    """Return statsmodels' OLS of the last column of `matrix` on the others, adding no constant."""
    return OLS(matrix[:, -1], matrix[:, :-1], hasconst=False).fit()


def _fit_linear(problem: RegressionProblem, fitted: FloatArray | None = None) -> RegressionEstimate:
    """Fit by least squares; or in two stages, given the `fitted` columns of the first."""
    regressors = problem.columns if fitted is None else fitted
    mean = problem.weights @ problem.response / problem.total_weight
    rows = np.vstack([np.ones(len(regressors)), regressors.T, problem.response - mean]).T
    if problem.unequal_weights is not None:
        rows *= np.sqrt(problem.weights)[:, None]
    if problem.is_trial or len(rows) > MAX_STATSMODELS_ROWS:
        rows = compute_qr_triangle(rows)
    results = solve_ols(rows)
    intercept, slopes = mean + results.params[:1], results.params[1:]
    residuals = problem.response - intercept - problem.columns @ slopes
    residual_df = max(problem.total_weight - len(slopes) - 1, 1.0)
    variance = float(residuals * problem.weights @ residuals) / residual_df
    return RegressionEstimate(
        intercept,
        slopes[:, None],
        results.normalized_cov_params * variance,
        np.ones(len(slopes), np.bool_),
        dispersion=variance,
        residuals=residuals,
    )


def _fit_likelihood(problem: RegressionProblem, solve: Solver | None = None) -> RegressionEstimate:
    likelihood, width = problem.likelihood, problem.columns.shape[1]
    assert likelihood is not None
    solve = solve or partial(find_maximum, node=problem.node)
    optimum = likelihood.maximize(problem.response, problem.columns, problem.weights, solve)
    intercepts, slopes = np.split(optimum.parameters, [likelihood.intercept_count])
    slopes = slopes.reshape(width, likelihood.equation_count)
    dispersion = 1.0
    if likelihood.has_free_dispersion:
        predictor = problem.columns @ slopes
        scores = likelihood.compute_score_residuals(problem.response, intercepts, predictor)
        pearson = problem.weights @ (scores.equations[:, 0] ** 2 / scores.variances)
        dispersion = float(pearson) / max(problem.total_weight - width - 1, 1.0)
    return RegressionEstimate(
        intercepts,
        slopes,
        optimum.covariance * dispersion,
        np.ones(width, np.bool_),
        optimum.separated,
        dispersion,
    )


def _fit_linear_under_design(problem: RegressionProblem) -> RegressionEstimate:
    """Regress on the part of the columns that is exogenous to the fixed effects."""
    effects, weights = FixedEffects(problem), problem.weights
    estimate = _fit_linear(problem, effects.exogenous)
    if problem.is_trial:
        return replace(estimate, robust_df=np.inf)
    time_columns, period_leverage = effects.build_time_columns()
    columns = np.hstack([effects.exogenous, time_columns])
    leverage = Leverage(columns, weights, problem.design, is_within=True)
    assert estimate.residuals is not None
    residuals = (estimate.residuals - effects.time_effect)[:, None]
    group_residuals = compute_group_means(residuals, effects.groups, weights)
    if leverage.design.groups is None:
        residuals = center_columns(residuals, weights, problem.design.groups)
    corrected = leverage.correct_residuals(residuals[:, 0] / np.sqrt(1 - period_leverage))
    influence = effects.row_weights * corrected[:, None]
    between = sum_by_group(effects.row_weights, effects.groups) * group_residuals
    return _apply_sandwich(estimate, effects, leverage, influence, between)


def _fit_likelihood_under_design(problem: RegressionProblem) -> RegressionEstimate:
    """Fit beside the controls for the fixed effects, and then average over those."""
    effects = FixedEffects(problem)
    controls = effects.build_controls()
    controlled = replace(problem, columns=np.hstack([problem.columns, controls]))
    conditional = _fit_likelihood(controlled)
    marginal = MarginalEquation(problem, controls, conditional) if controls.size else None
    estimate = marginal.estimate if marginal else conditional
    if problem.is_trial:
        return replace(estimate, robust_df=np.inf)
    raw, leverage = _compute_influence(controlled, conditional)
    influence = marginal.propagate_influence(raw, effects.row_weights) if marginal else raw
    is_between = effects.is_between.repeat(estimate.coefficients.shape[1])
    between = sum_by_group(influence, effects.groups)
    between[:, len(estimate.intercepts) :] *= is_between
    robust = _apply_sandwich(estimate, effects, leverage, influence, between)
    if estimate.separated:  # Residuals near 0 would claim a certainty that only the prior gives.
        return replace(robust, covariance=robust.covariance + estimate.covariance)
    # The scores of a rare level's few rows sum to zero, and so understate their own variance. The
    # share of the model-based variance that the conditional fit's sandwich lacks is added.
    sandwich = compute_covariance(raw, leverage.design)[0] if marginal else robust.covariance
    shortfall = (1 - sandwich.diagonal() / conditional.covariance.diagonal()).clip(0)
    added_variances = shortfall[: len(estimate.covariance)] * estimate.covariance.diagonal()
    return replace(robust, covariance=robust.covariance + np.diag(added_variances))


def _compute_influence(
    problem: RegressionProblem, estimate: RegressionEstimate
) -> tuple[FloatArray, Leverage]:
    """Return each row's influence on the parameters of a likelihood, corrected for leverage."""
    assert problem.likelihood is not None
    scores = problem.likelihood.compute_score_residuals(
        problem.response, estimate.intercepts, problem.columns @ estimate.coefficients
    )
    weights = problem.weights * scores.working_weights
    leverage = Leverage(problem.columns, weights, problem.design, is_within=True)
    working_residuals = np.hstack([scores.intercepts, scores.equations]).T / scores.working_weights
    corrected = weights * [leverage.correct_residuals(row) for row in working_residuals]
    on_intercepts, on_equations = np.split(corrected, [len(estimate.intercepts)])
    gradient = np.vstack([on_intercepts, build_interactions(problem.columns.T, on_equations)])
    return gradient.T @ estimate.covariance / estimate.dispersion, leverage


def _apply_sandwich(
    estimate: RegressionEstimate,
    effects: FixedEffects,
    leverage: Leverage,
    influence: FloatArray,
    between: FloatArray,
) -> RegressionEstimate:
    """Return `estimate` with the covariance of the rows' `influence`, and its degrees of freedom.

    `between` is each group's influence on the parameters that compare groups. With too few groups
    to cluster by, nothing else tells how far those vary.
    """
    group_count, between_df = len(between), len(between) - 1 - int(effects.is_between.sum())
    if group_count > 1 and between_df < 1:
        return replace(estimate, robust_df=0.0)
    covariance, df = compute_covariance(influence, leverage.design)
    row_weights, root_weights = effects.row_weights.T, np.sqrt(effects.problem.weights)
    slope_weights = row_weights[1:] if len(row_weights) > 1 else row_weights
    dfs: list[float] = [leverage.compute_df(row / root_weights) for row in slope_weights]
    df = min(df, *dfs)
    if group_count > 1 and leverage.design.groups is None:
        covariance = covariance + between.T @ between * group_count / between_df
        if effects.is_between.any() or not estimate.coefficients.size:
            df = min(df, between_df)
    return replace(estimate, covariance=covariance, robust_df=float(df))
