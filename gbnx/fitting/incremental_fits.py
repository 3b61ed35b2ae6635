"""The estimation step: cheap updates of a fit in which only the imputed cells have changed."""

from dataclasses import replace
from typing import Any

import numpy as np

from gbnx.data.correlations import MIN_RELATIVE_STD
from gbnx.data.dataset import Dataset
from gbnx.families.family import Family
from gbnx.families.noise_by_level import estimate_sigmas
from gbnx.fitting.imputer import is_deterministic
from gbnx.regressions.likelihoods import PRIOR_SD, Optimum, find_posterior_mode
from gbnx.regressions.problem import RegressionProblem
from gbnx.regressions.regression import fit_regression
from gbnx.support.linear_algebra import add_constant, compute_cross_products, invert_gram
from gbnx.support.types import FloatArray


class IncrementalFit:
    """A node's `model`, fitted in full now and then, and updated in between.

    Each row counts `weights` times. An update renews the parameters, but not the standard errors or
    p-values. Under a design, it keeps the costly sandwich covariance of the last full fit.
    """

    def __init__(self, model: Family) -> None:
        self.model, self._prior_gradient = model, np.zeros(len(model.parameters))

    def refit_model(self, rows: Dataset, weights: FloatArray | None = None) -> None:
        """Fit in full. A prior against separation stays while the fit is less precise without it.

        Only a few imputed cells have then ended the separation. Without the prior they would vanish
        again, and the iterations would oscillate.
        """
        model = self.model.refit(rows, weights=weights, lenient=True, is_trial=not rows.design)
        self._prior_gradient = np.zeros(len(model.parameters))
        if (model.separated or self.model.separated) and not rows.design:
            problem = model.build_problem(rows, weights)
            previous = np.asarray(self.model.std_errors)
            if not model.separated and np.any(np.asarray(model.std_errors) > previous):
                estimate = fit_regression(problem, _maximize_under_prior)
                model = replace(model.with_parameters(estimate.parameters), separated=True)
                model = model.with_covariance(estimate.covariance)
            self._prior_gradient = -_compute_gradient(model, problem)  # They cancel at the mode.
        self.model = model

    def update_model(self, rows: Dataset, weights: FloatArray | None = None) -> None:
        """Update by least squares or by a Newton step, or else fit in full."""
        model, updated = self.model, None
        if rows.design:
            trial = model.refit(rows, lenient=True, is_trial=True)
            updated = replace(trial, covariance=model.covariance, residual_df=model.residual_df)
        elif not model.is_normal:
            updated = self._take_newton_step(rows, model.build_problem(rows, weights))
        elif not is_deterministic(model):
            updated = _update_least_squares(model, model.build_problem(rows, weights))
        if updated is None:
            self.refit_model(rows, weights)
        else:
            self.model = updated

    def _take_newton_step(self, rows: Dataset, problem: RegressionProblem) -> Family | None:
        """Step with the information of the last full fit. Return None if the objective falls.

        One such step can replace the M-step of EM (Lange, 1995).
        """
        model, cells = self.model, (rows.values[:, -1], rows.values[:, :-1].T)
        assert model.covariance is not None
        step = model.covariance @ (_compute_gradient(model, problem) + self._prior_gradient)
        updated = model.with_parameters(model.constrain_parameters(model.parameters + step))
        gain = problem.weights @ (updated.log_density(*cells) - model.log_density(*cells))
        is_ascent = gain + self._prior_gradient @ step >= 0
        return updated.estimate_dispersion(problem) if is_ascent else None


def _maximize_under_prior(model: Any, start: FloatArray, penalty_matrix: FloatArray) -> Optimum:
    mode = find_posterior_mode(model, start, penalty_matrix / PRIOR_SD**2)
    assert mode is not None  # The likelihood alone has a maximum.
    return mode


def _update_least_squares(model: Any, problem: RegressionProblem) -> Family | None:
    """Solve the normal equations, weighted by the present sigmas, and then update those.

    Return None if the equations are singular or leave no residual.
    """
    variances = model.compute_link_variance(problem.parent_values)
    precisions = problem.weights / variances
    means = precisions @ problem.columns / precisions.sum()
    columns = add_constant(problem.columns - means)
    inverse = invert_gram(compute_cross_products(columns, precisions))
    parameters = inverse @ (problem.response * precisions @ columns)
    squares = problem.weights * (problem.response - columns @ parameters) ** 2
    leverages = precisions * np.vecdot(columns @ inverse, columns)
    residual_df = max(problem.total_weight - len(inverse), 1.0)
    sigma = (squares.sum() / residual_df) ** 0.5
    is_singular = round(leverages.sum()) < len(inverse)
    if is_singular or sigma <= MIN_RELATIVE_STD * np.abs(problem.response).max():
        return None
    uncenter = np.eye(len(inverse))
    uncenter[0, 1:] = -means
    covariance = uncenter @ inverse @ uncenter.T * (np.sum(squares / variances) / residual_df)
    sigmas = np.full_like(model.sigmas, sigma)
    if len(sigmas) > 1:
        cells = model.get_noise_cells(problem)
        sigmas = estimate_sigmas(cells, squares, problem.weights - leverages, sigmas)
    return replace(model, covariance=covariance, sigmas=sigmas).with_parameters(
        uncenter @ parameters
    )


def compute_score_residuals(
    model: Family, problem: RegressionProblem
) -> tuple[FloatArray, FloatArray]:
    """Differentiate each row's log density by the intercepts, and by each linear predictor."""
    predictor = problem.columns @ model.coefficients
    if problem.likelihood is None:
        variance = model.compute_link_variance(np.asarray(problem.parent_values))
        residuals = problem.response - model.intercepts[0] - predictor[:, 0]
        scores = (residuals / np.where(variance, variance, np.inf))[:, None]
        return scores, scores
    scores = problem.likelihood.compute_score_residuals(
        problem.response, model.intercepts, predictor
    )
    dispersion = model.dispersion[0] if problem.likelihood.has_free_dispersion else 1.0
    return scores.intercepts / dispersion, scores.equations / dispersion


def _compute_gradient(model: Family, problem: RegressionProblem) -> FloatArray:
    """Return the gradient of the weighted log-likelihood by the `parameters`."""
    intercepts, equations = compute_score_residuals(model, problem)
    return np.append(problem.weights @ intercepts, problem.columns.T * problem.weights @ equations)
