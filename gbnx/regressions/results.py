"""Regressions as statsmodels results objects, in the data's units.

statsmodels decomposes the columns as it gets them, and so loses the slope of a column that lies far
from zero or has very different units from the others. Estimates therefore come from standardized
columns, and the results are built around them. `exog` always starts with the constant.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc
from statsmodels.regression.linear_model import OLS, WLS, OLSResults, RegressionResultsWrapper
lazy from statsmodels.genmod.generalized_linear_model import GLM, GLMResults, GLMResultsWrapper

from gbnx.regressions.covariance import get_error_design, needs_robust_covariance
from gbnx.regressions.likelihoods import GLMLikelihood
from gbnx.regressions.problem import RegressionProblem
from gbnx.support.linear_algebra import add_constant, center_columns, invert_gram
from gbnx.support.types import FloatArray

MAX_CONDITION_NUMBER = 1e6
"""Up to this, statsmodels fits the raw columns to ten digits."""


def build_least_squares_results(endog: pd.Series, exog: pd.DataFrame, weights: FloatArray) -> Any:
    """Return the results of OLS, or of WLS if `weights` differ. `exog` must have full rank."""
    model = _build_linear_model(endog, exog, weights)
    largest, smallest = model.wexog_singular_values[[0, -1]]
    if largest < MAX_CONDITION_NUMBER * smallest:
        return model.fit()
    return RegressionResultsWrapper(StandardizedResults(model))


def _build_linear_model(endog: pd.Series, exog: pd.DataFrame, weights: FloatArray) -> Any:
    """Return the model, with the attributes for which statsmodels would estimate the rank."""
    if (weights == 1).all():
        model = OLS(endog, exog, hasconst=True)
    else:
        model = WLS(endog, exog, weights, hasconst=True)
    model.df_model, model.df_resid = exog.shape[1] - 1.0, float(len(exog) - exog.shape[1])
    model.wexog_singular_values = np.linalg.svdvals(model.wexog)
    return model


def _convert_covariance(name: str) -> property:
    """Return a property for the covariance `name` of the standardized fit, in the data's units."""
    return property(lambda self: self.to_units @ getattr(self.standardized, name) @ self.to_units.T)


class StandardizedResults(OLSResults):
    """The results of a least squares `model`, from the `standardized` fit, in the data's units."""

    cov_HC0, cov_HC1, cov_HC2, cov_HC3 = (_convert_covariance(f"cov_HC{k}") for k in range(4))

    def __init__(self, model: Any, *_: Any, **__: Any) -> None:
        columns, root_weights = model.exog[:, 1:], np.sqrt(model.weights)
        scales = 1 / columns.std(axis=0)
        self.to_units = np.diag(np.append(1.0, scales))
        self.to_units[0, 1:] = -columns.mean(axis=0) * scales
        exog = add_constant(center_columns(columns) * scales) * root_weights[:, None]
        self.standardized = OLS((model.endog - model.endog.mean()) * root_weights, exog).fit()
        parameters = self.to_units @ self.standardized.params
        parameters[0] += model.endog.mean()
        # Converting the covariance itself would cancel among near copies, so its factor is used.
        factor = self.to_units @ self.standardized.model.pinv_wexog
        super().__init__(model, parameters, factor @ factor.T)
        # The raw columns would give the residuals only after cancellation.
        residuals = self.standardized.resid
        self._cache.update(wresid=residuals, resid=residuals / root_weights)

    def get_influence(self) -> Any:
        """Return the influence measures. Those of coefficients are per standard deviation."""
        return self.standardized.get_influence()


class RobustResults(OLSResults):
    """Least squares under groups, time or weights, whose covariance is already robust."""

    def get_robustcov_results(self, *arguments: Any, **options: Any) -> Any:
        """Raise an error, since statsmodels' estimators do not know of the fixed effects."""
        raise ValueError(
            f"These results already have a robust covariance ({self.cov_type}): see .bse. For "
            "another one, call regression on a table without groups, time or weights."
        )

    cov_HC0 = cov_HC1 = cov_HC2 = cov_HC3 = property(get_robustcov_results)

    @property
    def fvalue(self) -> float:
        """Wald's F for all slopes. statsmodels' own would misjudge the rank in mixed units."""
        slopes, precision = self.params[1:], invert_gram(self.cov_params_default[1:, 1:])
        return float(slopes @ precision @ slopes / len(slopes)) if len(slopes) else np.nan

    @property
    def f_pvalue(self) -> float:
        """The p-value of `fvalue`."""
        return float(fdtrc(self.df_model, self.df_resid_inference, self.fvalue))


def build_results(
    endog: pd.Series,
    exog: pd.DataFrame,
    problem: RegressionProblem,
    parameters: FloatArray,
    covariance: FloatArray,
    robust_df: float | None,
) -> Any:
    """Return results that hold the `parameters` and `covariance` that were fitted to `problem`."""
    likelihood = problem.likelihood
    if likelihood is None:
        model = _build_linear_model(endog, exog, problem.weights)
        wrapper = RegressionResultsWrapper(RobustResults(model, parameters, covariance))
    elif isinstance(likelihood, GLMLikelihood):
        model = GLM(endog, exog, likelihood.family, var_weights=problem.weights, hasconst=True)
        model.df_model, model.df_resid = exog.shape[1] - 1, len(exog) - exog.shape[1]
        model.scaletype = None
        scale = model.estimate_scale(model.predict(parameters))
        wrapper = GLMResultsWrapper(GLMResults(model, parameters, covariance / scale, scale))
        wrapper._results.method, wrapper._results.fit_history = "newton", {"iteration": 0}
    else:
        wrapper = _build_logit_results(endog, exog, problem, parameters, covariance)
    if needs_robust_covariance(problem.design):
        results, design = wrapper._results, get_error_design(problem.design, is_within=True)
        results.cov_params_default = covariance if likelihood is None else results.cov_params()
        results.use_t, results.df_resid_inference = True, robust_df
        if design.groups is not None:
            results.cov_type = "CR2"
        else:
            results.cov_type = "HC2" if design.time is None else "HAC"
        results.cov_kwds = {"description": f"Standard errors are robust ({results.cov_type})."}
    return wrapper


def _build_logit_results(
    endog: pd.Series,
    exog: pd.DataFrame,
    problem: RegressionProblem,
    parameters: FloatArray,
    covariance: FloatArray,
) -> Any:
    """Have statsmodels build results at `parameters`, without a step, and set the covariance."""
    assert problem.likelihood is not None
    model = problem.likelihood.build_model(endog, exog, problem.weights)
    model.df_model = len(parameters) - problem.likelihood.intercept_count
    model.df_resid, params = len(exog) - len(parameters), model.to_params(parameters)
    wrapper = model.fit(params, "bfgs", 0, disp=False, skip_hessian=True, warn_convergence=False)
    results, jacobian = wrapper._results, np.linalg.inv(model.to_parameters(params)[1])
    results.normalized_cov_params = jacobian @ covariance @ jacobian.T
    results.mle_retvals = {"converged": True}
    # statsmodels' own null model has no weights.
    totals = np.bincount(problem.response.astype(np.int64), problem.weights)
    results._cache["llnull"] = totals @ np.log(totals / totals.sum())
    return wrapper
