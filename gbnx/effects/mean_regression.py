"""A regression of a conditional mean, averages of its predictions, and their influence functions.

Coefficients come from `fit_regression`. Errors are kept as each row's influence, so that an
estimate can combine several regressions on the same rows.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.linalg import norm
lazy from statsmodels.genmod.families import Binomial, Poisson

from gbnx.data.design.design import Design
from gbnx.effects.double_selection import Candidates, select_regressors
from gbnx.effects.model_frame import Assignment, ModelFrame, Regressor, VariableTerm
from gbnx.regressions.covariance import Leverage, needs_robust_covariance
from gbnx.regressions.likelihoods import GLMLikelihood, Likelihood, LogitLikelihood
from gbnx.regressions.problem import RegressionProblem
from gbnx.regressions.regression import fit_regression
from gbnx.support.errors import join_names
from gbnx.support.linear_algebra import add_constant, compute_cross_products, invert_gram
from gbnx.support.types import FloatArray


@dataclass(frozen=True)
class RowPredictions:
    """A value for each row, and its derivatives with respect to a regression's coefficients.

    `likelihood` is one under which `values` can be regressed in turn. A difference has none.
    """

    values: FloatArray
    jacobian: FloatArray
    likelihood: Likelihood | None = None

    def __sub__(self, other: RowPredictions) -> RowPredictions:
        return RowPredictions(self.values - other.values, self.jacobian - other.jacobian)


@dataclass(frozen=True)
class LinearizedEstimate:
    """An estimate whose error is the sum of `influence`.

    Attributes
    ----------
    influence
        It has two columns: the error from the last regression, and that from an earlier one whose
        predictions were its response.
    product_coefficient
        The second-order term: the coefficient of the product of the two standardized errors.
    """

    value: float
    influence: FloatArray
    df: float
    product_coefficient: float = 0.0

    def __add__(self, other: LinearizedEstimate) -> LinearizedEstimate:
        variances = np.array([np.sum(each.influence.sum(axis=1) ** 2) for each in (self, other)])
        df = max(self.df, other.df)
        if total := variances.sum():  # Satterthwaite's df, capped since the rows are shared.
            df = min(df, 1 / float((variances / total) ** 2 @ [1 / self.df, 1 / other.df]))
        return LinearizedEstimate(
            self.value + other.value,
            self.influence + other.influence,
            df,
            self.product_coefficient + other.product_coefficient,
        )


class MeanRegression:
    """The regression of `response` on `regressors`: linear, or by a logit or Poisson `likelihood`.

    The errors are robust, so the likelihood only gives the link and the working weights.

    Attributes
    ----------
    is_estimable
        Flags the columns that are not collinear with earlier ones. Only those have `coefficients`.
    working_weights
        The derivative of each row's mean, to which its variance is taken as proportional.
    """

    def __init__(
        self,
        frame: ModelFrame,
        response: FloatArray,
        regressors: list[Regressor],
        likelihood: Likelihood | None = None,
    ) -> None:
        self.frame, self.response = frame, response
        self.regressors, self.likelihood = regressors, likelihood
        columns = frame.build_columns(regressors)
        centered = frame.center_columns(columns)
        response = response if likelihood else frame.center_columns(response[:, None])[:, 0]
        # With a log link, dividing by the mean makes the fit independent of the response's unit.
        has_log_link = isinstance(likelihood, GLMLikelihood) and type(likelihood.family) is Poisson
        unit = response.mean() if has_log_link else 1.0
        # Centering has removed any fixed effects, and time is a regressor, so no design is passed.
        arrays = response / unit, centered, Design(), frame.weights
        estimate = fit_regression(
            RegressionProblem("the outcome", *arrays, likelihood, is_trial=True)
        )
        self.is_estimable, self._is_separated = estimate.is_estimable, estimate.separated
        self.residual_df = frame.residual_df - int(self.is_estimable.sum())
        if self.residual_df < 1:
            raise ValueError(
                f"{frame.row_count:,} rows are too few to estimate this effect with "
                f"{columns.shape[1]:,} columns in its regression. Adjust for fewer covariates."
            )
        self._columns = columns[:, self.is_estimable]
        self._design_matrix = add_constant(centered[:, self.is_estimable])
        slopes = estimate.coefficients[self.is_estimable]
        self.coefficients = np.append(estimate.intercepts + math.log(unit), slopes)
        fitted, self.working_weights = self._invert_link(self._design_matrix @ self.coefficients)
        self.residuals = response - fitted

    def add_candidates(self, candidates: Candidates) -> MeanRegression:
        """Return the fit with the significant `candidates`, or this same object if none is.

        Working weights change with the terms, so with a link, selection repeats until it adds none.
        """
        weights = self.working_weights
        working_response = self._design_matrix @ self.coefficients + self.residuals / weights
        added = select_regressors(
            self.frame, working_response[:, None], self.regressors, candidates, weights
        )
        if not added:
            return self
        fit = MeanRegression(self.frame, self.response, self.regressors + added, self.likelihood)
        return fit.add_candidates(candidates) if self.likelihood else fit

    def check_estimable(self, nodes: Sequence[Hashable]) -> None:
        """Raise ValueError if the main effect of one of `nodes` is collinear with earlier terms."""
        for node in nodes:
            index = self.regressors.index((VariableTerm(node),))
            start, stop = (
                self.frame.count_columns(self.regressors[:i]) for i in (index, index + 1)
            )
            if start == stop or not self.is_estimable[start:stop].all():
                others = dict.fromkeys(
                    term.node for each in self.regressors[:index] for term in each
                )
                raise ValueError(
                    f"{node!r} never varies apart from {join_names(others) or 'the groups'}, so "
                    "its effect is collinear with theirs. Remove the columns that determine it."
                )

    def is_additive(self, nodes: Sequence[Hashable]) -> bool:
        """Return whether the mean is linear in the terms, and none of `nodes` interacts."""
        interacting = {term.node for each in self.regressors if len(each) > 1 for term in each}
        return self.likelihood is None and interacting.isdisjoint(nodes)

    def predict_rows(
        self, assignment: Assignment, averaged: Sequence[Hashable] = ()
    ) -> RowPredictions:
        """Predict each row under `assignment`, with the terms of `averaged` nodes at their means.

        With fixed effects, only differences between predictions are meaningful.
        """
        blocks = [self.frame.build_columns([each], assignment) for each in self.regressors]
        for block, regressor in zip(blocks, self.regressors, strict=True):
            if any(term.node in averaged for term in regressor):
                block[:] = np.average(block, axis=0, weights=self.frame.weights)
        design_matrix = self._design_matrix.copy()
        design_matrix[:, 1:] += np.hstack(blocks)[:, self.is_estimable] - self._columns
        values, derivative = self._invert_link(design_matrix @ self.coefficients)
        likelihood = self.likelihood
        if isinstance(likelihood, LogitLikelihood):  # Probabilities need the quasi-likelihood.
            likelihood = GLMLikelihood(Binomial())
        return RowPredictions(values, design_matrix * derivative[:, None], likelihood)

    def predict_difference(self, before: Assignment, after: Assignment) -> RowPredictions:
        """Return the change in each row's prediction from `before` to `after`."""
        return self.predict_rows(after) - self.predict_rows(before)

    def average_predictions(
        self,
        predictions: RowPredictions,
        mask: FloatArray | float = 1.0,
        first_stage: tuple[MeanRegression, RowPredictions] | None = None,
    ) -> LinearizedEstimate:
        """Return the population mean of ``mask * predictions``.

        `first_stage` is the regression and its predictions that were this one's response, if any.
        """
        probabilities = self.frame.weights / len(self.frame)
        value = float(probabilities * mask @ predictions.values)
        gradient = probabilities * mask @ predictions.jacobian
        influence, df = self.compute_influence(gradient)
        if not self.frame.has_classical_errors:  # The covariates are themselves a sample.
            influence += probabilities * (mask * predictions.values - value)
        estimate = LinearizedEstimate(value, np.outer(influence, [1, 0]), df)
        if first_stage is None:
            return estimate

        first_fit, response = first_stage
        first_gradient = self._compute_row_weights(gradient) @ response.jacobian
        first_influence, first_df = first_fit.compute_influence(first_gradient)
        product = 0.0
        if influence.any() and first_influence.any():
            # Move the first stage by one standard error, and see how this stage's error changes.
            step = first_fit.inverse_gram @ first_gradient
            step *= norm(first_influence) / (first_gradient @ step)
            change = self._compute_residual_change(response.jacobian @ step)
            influence_change, _ = self.compute_influence(gradient, change)
            product = np.dot(influence_change, influence) / norm(influence)
        return estimate + LinearizedEstimate(
            0.0, np.outer(first_influence, [0, 1]), first_df, product
        )

    def compute_influence(
        self, gradient: FloatArray, residuals: FloatArray | None = None
    ) -> tuple[FloatArray, float]:
        """Return the terms of the error of ``gradient @ coefficients``, and its df.

        `residuals` are by default the fit's own.
        """
        frame, row_weights = self.frame, self._compute_row_weights(gradient)
        residuals = self.residuals if residuals is None else residuals
        if frame.has_classical_errors:
            # Pairing every weight with every residual gives the classical covariance.
            pairs = np.outer(row_weights @ frame.column_space, residuals @ frame.column_space)
            return pairs.ravel() / math.sqrt(self.residual_df), self.residual_df
        weights = self.working_weights
        stds = np.sqrt(weights / frame.weights)
        is_separated = self._is_separated and isinstance(self.likelihood, LogitLikelihood)
        if is_separated and not needs_robust_covariance(frame.table.design):
            # Residuals near 0 would claim a precision that only the prior gives.
            residuals = np.copysign(stds, residuals)
        influence = row_weights * weights * self._leverage.correct_residuals(residuals / weights)
        return influence, min(self._leverage.compute_df(row_weights * stds), self.residual_df)

    @cached_property
    def inverse_gram(self) -> FloatArray:
        """The inverse of the design matrix's weighted cross-products."""
        weights = self.frame.weights * self.working_weights
        return invert_gram(compute_cross_products(self._design_matrix, weights))

    @cached_property
    def _leverage(self) -> Leverage:
        frame, columns = self.frame, self._design_matrix[:, 1:]
        weights = frame.weights * self.working_weights
        return Leverage(columns, weights, frame.table.design, is_within=frame.is_within)

    def _compute_row_weights(self, gradient: FloatArray) -> FloatArray:
        """Return the derivative of ``gradient @ coefficients`` by each row's response."""
        return self._design_matrix @ (self.inverse_gram @ gradient) * self.frame.weights

    def _compute_residual_change(self, change: FloatArray) -> FloatArray:
        """Return the first-order change in `residuals` when `change` is added to the response."""
        if self.frame.is_within:
            change = self.frame.center_columns(change[:, None])[:, 0]
        step = self.inverse_gram @ (self.frame.weights * change @ self._design_matrix)
        return change - self.working_weights * (self._design_matrix @ step)

    def _invert_link(self, predictor: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the mean and its derivative with respect to the linear `predictor`."""
        if self.likelihood is None:
            return predictor, np.ones(len(predictor))
        parameters = np.zeros(1), predictor[:, None]
        scores = self.likelihood.compute_score_residuals(self.response, *parameters)
        return self.likelihood.compute_expectation(*parameters)[:, 0], scores.working_weights
