"""From an equation that is conditional on its controls to one that holds in a new group."""

from dataclasses import replace

import numpy as np
lazy from scipy.optimize import approx_fprime, root

from gbnx.features.bases import build_interactions
from gbnx.regressions.likelihoods import LOGIT_ATTENUATION
from gbnx.regressions.problem import RegressionEstimate, RegressionProblem
from gbnx.support.errors import UndeterminedError
from gbnx.support.types import FloatArray


class MarginalEquation:
    """The `conditional` fit to the problem's columns and `controls`, averaged over the controls.

    In its `estimate`, log odds are attenuated, and the intercepts reproduce the mean response.
    """

    def __init__(
        self, problem: RegressionProblem, controls: FloatArray, conditional: RegressionEstimate
    ) -> None:
        assert problem.likelihood is not None
        self._problem, self._likelihood, self._controls = problem, problem.likelihood, controls
        self._shares = shares = problem.weights / problem.total_weight
        slopes, control_slopes = np.split(conditional.coefficients, [problem.columns.shape[1]])
        self._effects = controls @ control_slopes
        self._attenuation = LOGIT_ATTENUATION if self._likelihood.level_count else 0.0
        self._factor = factor = (1 + self._attenuation * np.mean(shares @ self._effects**2)) ** -0.5
        response, weights = self._likelihood.add_unobserved_levels(
            problem.response, problem.weights
        )
        observed = weights @ self._likelihood.encode_response(response) / weights.sum()
        solution = root(
            lambda intercepts: (
                shares @ self._predict(np.append(intercepts, factor * slopes)) - observed
            ),
            factor * conditional.intercepts,
            method="lm",
        )
        if not solution.success:
            raise UndeterminedError(
                f"The intercept of {problem.node!r} did not converge under groups or time. Merge "
                "rare levels, or remove a parent."
            )
        size = len(solution.x) + slopes.size
        self.estimate = replace(
            conditional,
            intercepts=solution.x,
            coefficients=factor * slopes,
            covariance=factor**2 * conditional.covariance[:size, :size],
        )

    def propagate_influence(self, influence: FloatArray, row_weights: FloatArray) -> FloatArray:
        """Carry the `influence` on the conditional fit through to `estimate`, by the delta method.

        `row_weights` are those of the least squares fit that split off the controls.
        """
        shares, effects, parameters = self._shares, self._effects, self.estimate.parameters
        count = len(self.estimate.intercepts)
        _, on_slopes, on_controls = np.split(influence, [count, len(parameters)], axis=1)
        squares = np.mean(effects**2, axis=1)
        variance_gradient = 2 * (self._controls.T * shares @ effects).ravel() / effects.shape[1]
        on_variance = on_controls @ variance_gradient + shares * (squares - shares @ squares)
        on_slopes = self._factor * (on_slopes + build_interactions(row_weights.T[1:], effects.T).T)
        on_slopes -= (
            np.outer(on_variance, parameters[count:]) * self._attenuation * self._factor**2 / 2
        )

        jacobian = np.atleast_2d(approx_fprime(parameters, lambda p: shares @ self._predict(p)))
        residuals = self._likelihood.encode_response(self._problem.response) - self._predict(
            parameters
        )
        on_means = residuals * shares[:, None] - on_slopes @ jacobian[:, count:].T
        return np.hstack([on_means @ np.linalg.pinv(jacobian[:, :count]).T, on_slopes])

    def _predict(self, parameters: FloatArray) -> FloatArray:
        """Return each row's expectation under the marginal `parameters`."""
        intercepts, slopes = np.split(parameters, [self._likelihood.intercept_count])
        predictor = self._problem.columns @ slopes.reshape(-1, self._likelihood.equation_count)
        return self._likelihood.compute_expectation(intercepts, predictor)
