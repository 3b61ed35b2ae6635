"""Ridge and lasso for the families that are fitted by maximum likelihood.

Both minimize the mean negative log-likelihood, plus `penalty` times half the sum of the squared
slopes (ridge) or the sum of their absolute values (lasso). A slope is per sd, or between levels.
"""

from dataclasses import replace
from typing import Any

import numpy as np
lazy from scipy.optimize import minimize

from gbnx.data.dataset import Dataset
from gbnx.families.family import Family
from gbnx.regressions.likelihoods import Optimum, find_posterior_mode
from gbnx.regressions.regression import fit_regression
from gbnx.support.errors import UndeterminedError
from gbnx.support.types import FloatArray

PENALTY_GRIDS = {"ridge": np.geomspace(1e2, 1e-5, 22), "lasso": np.geomspace(0.5, 1e-4, 22)}
"""The candidates, if no penalty is given."""


def fit_penalized_likelihood(
    blank: Family, rows: Dataset, method: str, penalty: float | None
) -> Family:
    """Fit by `method`. By default, the penalty is the one with the lowest AIC.

    With the effective number of parameters, that estimates leave-one-out cross-validation.
    """
    if blank.has_dispersion:
        blank = blank.with_auxiliary(blank.refit(rows, lenient=True, is_trial=True).auxiliary)
    problem = blank.build_problem(rows)
    candidates = PENALTY_GRIDS[method].tolist() if penalty is None else [penalty]
    solve_step = _solve_ridge if method == "ridge" else _solve_lasso

    def solve_path(likelihood: Any, start: FloatArray, penalty_matrix: FloatArray) -> Optimum:
        nonlocal penalty
        path = []
        for candidate in candidates:
            solution = solve_step(
                likelihood, start, problem.total_weight * candidate, penalty_matrix
            )
            if solution is None:
                raise UndeterminedError(
                    f"The {method} fit of {blank.node!r} did not converge at "
                    f"penalty={candidate:g}. Raise the penalty."
                )
            start, df = solution
            path.append((df - likelihood.loglike(start), candidate, start))
        _, penalty, parameters = min(path, key=lambda entry: entry[0])
        return Optimum(parameters, np.zeros_like(penalty_matrix))

    model = blank.with_parameters(fit_regression(problem, solve_path).parameters)
    model = replace(model, method=method, penalty=penalty, separated=False)
    return model.estimate_dispersion(problem)


def _solve_ridge(
    likelihood: Any, start: FloatArray, penalty: float, penalty_matrix: FloatArray
) -> tuple[FloatArray, float] | None:
    """Return the parameters and their effective number, or None without convergence."""
    precision = penalty * penalty_matrix
    if not (optimum := find_posterior_mode(likelihood, start, precision)):
        return None
    return optimum.parameters, len(start) - float(np.sum(optimum.covariance * precision))


def _solve_lasso(
    likelihood: Any, start: FloatArray, penalty: float, penalty_matrix: FloatArray
) -> tuple[FloatArray, float] | None:
    """As `_solve_ridge`. Each slope has a positive and a negative part, for a smooth objective."""
    is_slope, row_count = penalty_matrix.diagonal() > 0, len(likelihood.exog)
    signs = np.vstack([np.eye(len(start)), -np.eye(len(start))[is_slope]])
    is_bounded = np.append(is_slope, is_slope[is_slope])

    def compute_objective(parts: FloatArray) -> tuple[float, FloatArray]:
        value = penalty * parts[is_bounded].sum() - likelihood.loglike(parts @ signs)
        gradient = penalty * is_bounded - signs @ likelihood.score(parts @ signs)
        return value / row_count, gradient / row_count

    bounds = [(0.0 if flag else None, None) for flag in is_bounded]
    parts = np.where(is_bounded, np.maximum(signs @ start, 0.0), signs @ start)
    with np.errstate(all="ignore"):
        result = minimize(
            compute_objective, parts, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12
        )
    if result.status == 1:  # With any other status, it converged or reached rounding error.
        return None
    parameters = result.x @ signs
    return parameters, float(np.count_nonzero(parameters[is_slope]))
