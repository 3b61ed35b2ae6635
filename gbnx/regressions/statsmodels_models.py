"""statsmodels' likelihood models, with row weights and a ridge penalty on the slopes.

statsmodels does not offer both for these models, and differentiates the ordered one numerically.
The subclasses supply the derivatives. The likelihoods and the optimizer remain statsmodels'.

`params` are in a model's own order, and `parameters` in that of `gbnx.regressions.likelihoods`.
"""

from typing import Any

import numpy as np
from scipy.special import expit
from statsmodels.discrete.discrete_model import Logit, MNLogit
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.miscmodels.ordinal_model import OrderedModel

from gbnx.support.linear_algebra import compute_logit_information
from gbnx.support.types import FloatArray, IntArray


class PenalizedModel:
    """Maximizes ``row_weights @ loglikeobs(params) - params @ precision @ params / 2``.

    A subclass defines ``compute_information(params)``: minus the Hessian of the first term.
    """

    precision: FloatArray | float = 0.0

    def __init__(self, endog: Any, exog: Any, weights: FloatArray, **options: Any) -> None:
        super().__init__(endog, exog, **options)  # type: ignore[call-arg]
        self.row_weights = weights

    def loglike(self: Any, params: FloatArray) -> float:
        """Return the objective."""
        params = np.ravel(params, order="F")
        penalty = np.dot(self.precision, params) @ params / 2
        return float(np.sum(self.row_weights @ self.loglikeobs(params)) - penalty)

    def score(self, params: FloatArray) -> FloatArray:
        """Return its gradient."""
        return np.asarray(self.compute_gradient(params) - np.dot(self.precision, params))

    def hessian(self: Any, params: FloatArray) -> FloatArray:
        """Return its Hessian."""
        return np.asarray(-self.compute_information(params) - self.precision)

    def compute_gradient(self: Any, params: FloatArray) -> FloatArray:
        """Return the gradient of the weighted log-likelihood."""
        return np.asarray(self.row_weights @ self.score_obs(params))

    def to_params(self, parameters: FloatArray) -> FloatArray:
        """Convert `parameters` to the model's own."""
        return parameters

    def to_parameters(self, params: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the inverse of `to_params`, and its Jacobian."""
        return params, np.eye(len(params))


class GeneralizedLinear(PenalizedModel, GLM):
    """A generalized linear model of any statsmodels family, at a dispersion of 1."""

    def loglikeobs(self, params: FloatArray) -> FloatArray:
        """Return each row's log-likelihood."""
        return np.asarray(self.family.loglike_obs(self.endog, self.predict(params)))

    def compute_gradient(self, params: FloatArray) -> FloatArray:
        """Return the gradient of the weighted log-likelihood."""
        return np.asarray(self.row_weights * self.score_factor(params, scale=1.0) @ self.exog)

    def compute_information(self, params: FloatArray) -> FloatArray:
        """Return the observed information."""
        curvature = self.row_weights * self.hessian_factor(params, scale=1.0, observed=True)
        return np.asarray(self.exog.T * curvature @ self.exog)


class Logistic(PenalizedModel, Logit):
    """Logistic regression."""

    def compute_information(self, params: FloatArray) -> FloatArray:
        """Return the observed information."""
        curvature = self.row_weights * self.pdf(-np.abs(self.exog @ params))
        return np.asarray(self.exog.T * curvature @ self.exog)


class MultinomialLogistic(PenalizedModel, MNLogit):
    """Multinomial logistic regression. Its `params` are listed one equation after another."""

    def compute_gradient(self, params: FloatArray) -> FloatArray:
        """Return the gradient, without the large array of every row's."""
        residuals = self.wendog.T[1:] - self._compute_probabilities(params)
        return np.ravel(residuals * self.row_weights @ self.exog)

    def compute_information(self, params: FloatArray) -> FloatArray:
        """Return the observed information."""
        probabilities = self._compute_probabilities(params)
        return compute_logit_information(self.exog.T, probabilities, self.row_weights)

    def to_params(self, parameters: FloatArray) -> FloatArray:
        """Convert `parameters` to the model's own."""
        return parameters.reshape(self.K, -1).ravel(order="F")

    def to_parameters(self, params: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the inverse of `to_params`, and its Jacobian."""
        order = np.arange(len(params)).reshape(-1, self.K).ravel(order="F")
        return params[order], np.eye(len(params))[order]

    def _compute_probabilities(self, params: FloatArray) -> FloatArray:
        """Return those of all levels but the first, with the rows along the last axis."""
        odds = np.exp(params.reshape(-1, self.K) @ self.exog.T)
        return np.asarray(odds / (1 + odds.sum(axis=0)))


class OrderedLogistic(PenalizedModel, OrderedModel):
    """Ordered logistic regression, with ``distr="logit"``.

    Its `params` are the slopes, the first cutpoint, and the logs of the steps to the others.
    """

    def compute_gradient(self, params: FloatArray) -> FloatArray:
        """Return the gradient of the weighted log-likelihood."""
        _, scores, jacobian = self._differentiate_rows(params)
        return np.asarray(self.row_weights @ scores @ jacobian)

    def compute_information(self, params: FloatArray) -> FloatArray:
        """Return the observed information, but for a part that is zero at the maximum."""
        second, scores, jacobian = self._differentiate_rows(params)
        second *= self.row_weights[:, None]
        cross = -self.exog.T @ second
        on_slopes = self.exog.T * second.sum(axis=1) @ self.exog
        curvature = np.block([[np.diag(second.sum(axis=0)), cross.T], [cross, on_slopes]])
        information = scores.T * self.row_weights @ scores - curvature
        return np.asarray(jacobian.T @ information @ jacobian)

    def to_params(self, parameters: FloatArray) -> FloatArray:
        """Convert `parameters` to the model's own."""
        cutpoints, slopes = np.split(parameters, [self.k_levels - 1])
        return np.concatenate([slopes, cutpoints[:1], np.log(np.diff(cutpoints))])

    def to_parameters(self, params: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the inverse of `to_params`, and its Jacobian."""
        count, width = self.k_levels - 1, self.k_vars
        jacobian = np.eye(len(params), k=-count)
        jacobian[:count, width:] = np.tri(count) * np.append(1.0, np.exp(params[width + 1 :]))
        return np.append(self.transform_threshold_params(params)[1:-1], params[:width]), jacobian

    def _differentiate_rows(self, params: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Differentiate each row's probability, and divide by it.

        Return the second derivatives by the cutpoints, the first by all `parameters`, and the
        Jacobian of those.
        """
        parameters, jacobian = self.to_parameters(params)
        cutpoints, predictor = parameters[: self.k_levels - 1], self.exog @ params[: self.k_vars]
        scores = compute_cutpoint_scores(self.endog, cutpoints, predictor)
        second = scores * (1 - 2 * expit(cutpoints - predictor[:, None]))
        return second, np.hstack([scores, -scores.sum(axis=1, keepdims=True) * self.exog]), jacobian


def compute_cutpoint_scores(
    codes: IntArray, cutpoints: FloatArray, predictor: FloatArray
) -> FloatArray:
    """Return the derivatives of each row's ordered logistic log-likelihood by the `cutpoints`."""
    bounds = np.concatenate([[-np.inf], cutpoints, [np.inf]])
    low, high = bounds[codes] - predictor, bounds[codes + 1] - predictor
    probability = expit(high) * expit(-low) * -np.expm1(low - high) + np.finfo(float).tiny
    scores, rows = np.zeros((len(codes), len(bounds))), np.arange(len(codes))
    scores[rows, codes] = -expit(low) * expit(-low) / probability
    scores[rows, codes + 1] = expit(high) * expit(-high) / probability
    return scores[:, 1:-1]
