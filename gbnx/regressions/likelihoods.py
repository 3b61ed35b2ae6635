"""The likelihoods that `fit_regression` maximizes, other than the normal one of least squares.

Parameters are ordered as the intercepts (or cutpoints), and then the slopes, flattened from the
shape (columns, equations). A linear predictor has the shape (rows, equations), and no intercept.
"""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import expit, logit, softmax
lazy from statsmodels.base.model import LikelihoodModel

from gbnx.support.errors import UndeterminedError
from gbnx.support.linear_algebra import add_constant
from gbnx.support.types import FloatArray
lazy from gbnx.regressions.statsmodels_models import (
    GeneralizedLinear,
    Logistic,
    MultinomialLogistic,
    OrderedLogistic,
    compute_cutpoint_scores,
)

PRIOR_SD = 2.5
"""Under separation, the sd of a normal prior on each slope, per sd or between two levels."""

LOGIT_ATTENUATION = 0.346
"""Averaging over normal noise of variance v divides log odds by ``sqrt(1 + 0.346 v)``.

See Zeger, Liang and Albert (1988).
"""

PSEUDO_COUNT = 0.5
"""The weight of the average row that stands in for a level without rows."""

_MAX_NEWTON_STEPS = 14  # Where a maximum exists, about ten reach it.
_MIN_VARIANCE_RATIO = 1e-5


class Optimum(NamedTuple):
    """Parameters, the inverse of their information, and whether a prior keeps them finite."""

    parameters: FloatArray
    covariance: FloatArray
    separated: bool = False


type Solver = Callable[[Any, FloatArray, FloatArray], Optimum]
"""Takes a `PenalizedModel`, start values, and the matrix of the sum of its squared slopes."""


class ScoreResiduals(NamedTuple):
    """The derivatives of each row's log-likelihood, and its weight in reweighted least squares.

    With several intercepts, `variances` is a row's total over them.
    """

    intercepts: FloatArray
    equations: FloatArray
    variances: FloatArray

    @property
    def working_weights(self) -> FloatArray:
        """The variances, with a floor for rows that are predicted almost perfectly."""
        return np.maximum(self.variances, _MIN_VARIANCE_RATIO * self.variances.mean())

    @property
    def working_residuals(self) -> FloatArray:
        """The response for a score test with `working_weights`, of the shape (rows, equations)."""
        return self.equations / self.working_weights[:, None]


class Likelihood(ABC):
    """The distribution of a response given its intercepts and linear predictor."""

    intercept_count = equation_count = 1
    intercept_sign = 1.0  # It is -1 for cutpoints, from which the predictor is subtracted.
    level_count = 0  # It is 0 unless the response holds the codes of levels.
    has_free_dispersion = False

    @abstractmethod
    def build_model(self, response: Any, exog: Any, weights: FloatArray) -> Any:
        """Return the `PenalizedModel`. `exog` is an array or a table, with the constant first."""

    @abstractmethod
    def encode_response(self, response: FloatArray) -> FloatArray:
        """Return the statistics of which `compute_expectation` gives the means."""

    @abstractmethod
    def compute_expectation(self, intercepts: FloatArray, predictor: FloatArray) -> FloatArray:
        """Return the mean of `encode_response`, of the shape (rows, intercepts)."""

    @abstractmethod
    def apply_link(self, means: FloatArray) -> FloatArray:
        """Return the intercepts whose expectation is `means` at a predictor of 0."""

    @abstractmethod
    def compute_score_residuals(
        self, response: FloatArray, intercepts: FloatArray, predictor: FloatArray
    ) -> ScoreResiduals:
        """Differentiate each row's log-likelihood."""

    def add_unobserved_levels(
        self, response: FloatArray, weights: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Append each level that `response` lacks, with the weight `PSEUDO_COUNT`."""
        codes = [code for code in range(self.level_count) if code not in response]
        return np.append(response, codes), np.append(weights, [PSEUDO_COUNT] * len(codes))

    def maximize(
        self, response: FloatArray, columns: FloatArray, weights: FloatArray, solve: Solver
    ) -> Optimum:
        """Return the estimate for standardized `columns`, starting from slopes of 0."""
        response, weights = self.add_unobserved_levels(response, weights)
        average_rows = np.zeros((len(response) - len(columns), columns.shape[1]))
        model = self.build_model(
            response, add_constant(np.vstack([columns, average_rows])), weights
        )
        intercepts = self.apply_link(weights @ self.encode_response(response) / weights.sum())
        # Slopes are shrunk towards their mean over the levels, whichever is the reference.
        contrasts = 2 * (np.eye(self.equation_count) - 1 / (self.equation_count + 1))
        penalty = np.kron(np.eye(columns.shape[1]), contrasts)
        start = model.to_params(np.append(intercepts, np.zeros(len(penalty))))
        to_slopes = model.to_parameters(start)[1][self.intercept_count :]
        params, covariance, separated = solve(model, start, to_slopes.T @ penalty @ to_slopes)
        parameters, jacobian = model.to_parameters(params)
        return Optimum(parameters, jacobian @ covariance @ jacobian.T, separated)


@dataclass(frozen=True)
class GLMLikelihood(Likelihood):
    """A generalized linear model with a statsmodels `family`, such as ``Poisson()``.

    If `has_free_dispersion`, as a gamma or quasi-likelihood model has, Pearson's estimate of it
    scales the covariance.
    """

    family: Any
    has_free_dispersion: bool = False

    def build_model(self, response: Any, exog: Any, weights: FloatArray) -> Any:
        """Return statsmodels' GLM."""
        return GeneralizedLinear(response, exog, weights, family=self.family, hasconst=True)

    def encode_response(self, response: FloatArray) -> FloatArray:
        """Return the response itself."""
        return response[:, None]

    def compute_expectation(self, intercepts: FloatArray, predictor: FloatArray) -> FloatArray:
        """Return the inverse link."""
        return np.asarray(self.family.link.inverse(intercepts + predictor))

    def apply_link(self, means: FloatArray) -> FloatArray:
        """Return the family's link."""
        return np.asarray(self.family.link(means))

    def compute_score_residuals(
        self, response: FloatArray, intercepts: FloatArray, predictor: FloatArray
    ) -> ScoreResiduals:
        """Return the working residuals times the working weights, and those weights."""
        mean = self.compute_expectation(intercepts, predictor)[:, 0]
        variances = self.family.weights(mean)
        scores = ((response - mean) * self.family.link.deriv(mean) * variances)[:, None]
        return ScoreResiduals(scores, scores, variances)


class LogitLikelihood(Likelihood):
    """Logistic regression of the codes 0 to ``level_count - 1``: binary or multinomial."""

    def __init__(self, level_count: int = 2) -> None:
        self.level_count = level_count
        self.intercept_count = self.equation_count = level_count - 1

    def build_model(self, response: Any, exog: Any, weights: FloatArray) -> Any:
        """Return statsmodels' Logit or MNLogit."""
        model_class = Logistic if self.level_count == 2 else MultinomialLogistic
        return model_class(response, exog, weights, check_rank=False, hasconst=True)

    def encode_response(self, response: FloatArray) -> FloatArray:
        """Return the indicators of all levels but the first."""
        return 1.0 * (response[:, None] == np.arange(1, self.level_count))

    def compute_expectation(self, intercepts: FloatArray, predictor: FloatArray) -> FloatArray:
        """Return the probabilities of all levels but the first."""
        if self.level_count == 2:
            return np.asarray(expit(intercepts + predictor))
        return np.asarray(softmax(np.pad(intercepts + predictor, ((0, 0), (1, 0))), axis=1)[:, 1:])

    def apply_link(self, means: FloatArray) -> FloatArray:
        """Return the log odds against the first level."""
        return np.log(means / max(1 - means.sum(), np.finfo(float).eps))

    def compute_score_residuals(
        self, response: FloatArray, intercepts: FloatArray, predictor: FloatArray
    ) -> ScoreResiduals:
        """Return the indicators less their probabilities."""
        probabilities = self.compute_expectation(intercepts, predictor)
        residuals = self.encode_response(response) - probabilities
        return ScoreResiduals(residuals, residuals, np.vecdot(probabilities, 1 - probabilities))


class OrderedLogitLikelihood(Likelihood):
    """Proportional-odds regression of the codes 0 to ``level_count - 1``."""

    intercept_sign = -1.0

    def __init__(self, level_count: int) -> None:
        self.level_count, self.intercept_count = level_count, level_count - 1

    def build_model(self, response: Any, exog: Any, weights: FloatArray) -> Any:
        """Return statsmodels' OrderedModel, whose cutpoints replace the constant."""
        columns = getattr(exog, "iloc", exog)[:, 1:]
        return OrderedLogistic(response, columns, weights, distr="logit", hasconst=False)

    def encode_response(self, response: FloatArray) -> FloatArray:
        """Return whether the response is at most each level but the last."""
        return (response[:, None] <= np.arange(self.intercept_count)).astype(np.float64)

    def compute_expectation(self, intercepts: FloatArray, predictor: FloatArray) -> FloatArray:
        """Return the cumulative probabilities."""
        return np.asarray(expit(intercepts - predictor))

    def apply_link(self, means: FloatArray) -> FloatArray:
        """Return the cumulative log odds."""
        return np.asarray(logit(means))

    def compute_score_residuals(
        self, response: FloatArray, intercepts: FloatArray, predictor: FloatArray
    ) -> ScoreResiduals:
        """Differentiate the log of the probability between each row's two cutpoints."""
        scores = compute_cutpoint_scores(response.astype(np.int64), intercepts, predictor[:, 0])
        cumulative = self.compute_expectation(intercepts, predictor)
        variances = (1 - np.sum(np.diff(cumulative, prepend=0, append=1) ** 3, axis=1)) / 3
        return ScoreResiduals(scores, -scores.sum(axis=1, keepdims=True), variances)


def find_maximum(
    model: Any, start: FloatArray, penalty_matrix: FloatArray, node: Hashable
) -> Optimum:
    """Maximize the likelihood or, if it has no maximum, the posterior under `PRIOR_SD`."""
    if optimum := _run_newton(model, start):
        return optimum
    if not (mode := find_posterior_mode(model, start, penalty_matrix / PRIOR_SD**2)):
        raise UndeterminedError(
            f"The regression of {node!r} did not converge. Merge rare levels, or remove a parent."
        )
    # The first attempt may only have overshot a maximum that exists.
    return _run_newton(model, mode.parameters, max_steps=10) or mode._replace(separated=True)


def find_posterior_mode(model: Any, start: FloatArray, precision: FloatArray) -> Optimum | None:
    """Maximize under a normal prior of mean 0 and the given `precision`, or return None."""
    model = copy(model)
    model.precision = precision
    return _run_newton(model, start) or _run_newton(model, start, use_trust_region=True)


def _run_newton(
    model: Any,
    start: FloatArray,
    *,
    use_trust_region: bool = False,
    max_steps: int = _MAX_NEWTON_STEPS,
) -> Optimum | None:
    """Maximize a `PenalizedModel` by statsmodels' Newton method, or return None if that diverges.

    Full steps can overshoot. With `use_trust_region`, shorter steps first approach the maximum.
    """
    with (
        warnings.catch_warnings(action="ignore"),
        np.errstate(all="ignore"),
        suppress(np.linalg.LinAlgError, ValueError),
    ):
        if use_trust_region:
            start = LikelihoodModel.fit(
                model, start, "minimize", 200, disp=False, min_method="trust-exact"
            ).params
        results = LikelihoodModel.fit(model, start, "newton", max_steps, disp=False)
        if results.mle_retvals["converged"] and np.isfinite(results.normalized_cov_params).all():
            return Optimum(results.params, results.normalized_cov_params)
    return None
