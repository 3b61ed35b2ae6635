"""Ridge and lasso regression, with the penalty chosen by cross-validation.

On standardized columns, both minimize half the share of variance left unexplained, plus `penalty`
times half the sum of the squared slopes (ridge) or the sum of their absolute values (lasso).
"""

import numpy as np
lazy from statsmodels.regression.linear_model import OLS

from gbnx.families.continuous import NormalFamily
from gbnx.fitting.linear_estimators import fit_ols
from gbnx.fitting.parent_sets import RANK_TOLERANCE_ROWS, ParentSet
from gbnx.support.compiling import kernel
from gbnx.support.errors import UndeterminedError
from gbnx.support.linear_algebra import add_constant
from gbnx.support.numerics import MAX_ITERATIONS, ROUNDING_TOLERANCE, TOLERANCE
from gbnx.support.types import FloatArray, IntArray

FOLD_COUNT, PENALTY_COUNT = 10, 60
"""The numbers of folds and of candidate penalties in cross-validation."""


def fit_penalized_least_squares(
    parent_set: ParentSet, method: str, penalty: float | None, rng: np.random.Generator
) -> NormalFamily:
    """Fit by `method`, "ridge" or "lasso". Shrunken slopes have no valid standard errors."""
    if not parent_set.parents or penalty == 0:
        return fit_ols(parent_set)
    correlations = parent_set.root.T @ parent_set.root
    if penalty is None:
        penalty = _select_penalty(parent_set, correlations, method, rng)
    penalties = np.array([penalty], np.float64)
    if method == "ridge":
        # statsmodels divides the sum of squares by the number of rows that it is given.
        root = parent_set.root * len(parent_set.root) ** 0.5
        model = OLS(root[:, -1], root[:, :-1], hasconst=False)
        slopes = model.fit_regularized(alpha=penalty, L1_wt=0).params
    else:
        slopes = _compute_path(parent_set, correlations[None], method, penalties)[0, 0]

    # A direction with the hat eigenvalue h keeps (1 - h)² of its noise in the residuals.
    eigenvalues = _compute_hat_eigenvalues(correlations, method, penalties, slopes[None])
    residual_df = parent_set.rows - 1 - np.sum(eigenvalues * (2 - eigenvalues))
    squares = parent_set.compute_residual_share(slopes) * (parent_set.rows - 1)
    noise_share = min(squares / residual_df, 1.0) if residual_df > TOLERANCE else 1.0
    return NormalFamily.from_equation(
        parent_set.nodes,
        *parent_set.unstandardize_slopes(slopes),
        parent_set.std[-1] * noise_share**0.5,
        method=method,
        penalty=float(penalty),
    )


def _select_penalty(
    parent_set: ParentSet, correlations: FloatArray, method: str, rng: np.random.Generator
) -> float:
    """Return the best penalty, on a grid from one that leaves no slope to a negligible one."""
    if parent_set.rows < 3:
        raise UndeterminedError(
            f"Choosing a penalty for {parent_set.node!r} needs 3 complete rows, and there are "
            f"{parent_set.rows:.4g}. Give a penalty."
        )
    largest = 1e3 if method == "ridge" else max(np.abs(correlations[-1, :-1]).max(), 1e-6)
    if parent_set.residual_df < len(parent_set.nodes) / 4:  # A close fit would be overfitting.
        penalties = np.geomspace(largest, 1e-3 * min(largest, 1.0), PENALTY_COUNT)
    else:
        penalties = np.geomspace(largest, 1e-5 * min(largest, 1.0), PENALTY_COUNT - 2)
        penalties = np.append(penalties, (1e-7 * largest, 1e-9))
    if parent_set.from_rows:
        errors = _compute_cv_errors(parent_set, method, penalties, rng)
    else:
        errors = _compute_gcv_errors(parent_set, correlations, method, penalties)
    return float(penalties[errors.argmin()])


def _compute_cv_errors(
    parent_set: ParentSet, method: str, penalties: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Return each penalty's sum of squared errors over the folds, each left out in turn."""
    rows = parent_set.standardize_rows(parent_set.get_complete_rows("Cross-validation"))
    folds = np.array_split(add_constant(rng.permutation(rows)), min(FOLD_COUNT, len(rows)))
    products = np.array([fold.T @ fold for fold in folds])
    training = products.sum(axis=0) - products
    moments = training / training[:, :1, :1]
    means = moments[:, :1, 1:]
    slopes = _compute_path(parent_set, moments[:, 1:, 1:] - means.mT * means, method, penalties)
    intercepts = means[..., -1:] - slopes @ means[..., :-1].mT
    contrasts = np.concatenate([intercepts, slopes, -np.ones_like(intercepts)], axis=2)
    return np.asarray(np.sum((contrasts @ products) * contrasts, axis=(0, 2)))


def _compute_gcv_errors(
    parent_set: ParentSet, correlations: FloatArray, method: str, penalties: FloatArray
) -> FloatArray:
    """Return the generalized cross-validation error of each penalty, which needs no rows."""
    slopes = _compute_path(parent_set, correlations[None], method, penalties)[0]
    unexplained = np.sum((parent_set.root[:, -1] - slopes @ parent_set.root[:, :-1].T) ** 2, axis=1)
    residual_df = (
        parent_set.rows
        - 1
        - _compute_hat_eigenvalues(correlations, method, penalties, slopes).sum(axis=1)
    )
    # Among more parents than rows the lasso finds a close fit by chance, which this would reward.
    min_df = parent_set.rows / 2 if method == "lasso" and parent_set.residual_df < 1 else 1
    return np.where(residual_df >= min_df, unexplained / np.maximum(residual_df, 1) ** 2, np.inf)


def _compute_hat_eigenvalues(
    correlations: FloatArray, method: str, penalties: FloatArray, slopes: FloatArray
) -> FloatArray:
    """Return the eigenvalues of the hat matrix, for each row of `slopes`."""
    if method == "lasso":
        return np.abs(np.sign(slopes))
    eigenvalues = np.maximum(np.linalg.eigvalsh(correlations[:-1, :-1]), 0.0)
    return eigenvalues / (eigenvalues + penalties[:, None])


def _compute_path(
    parent_set: ParentSet, covariances: FloatArray, method: str, penalties: FloatArray
) -> FloatArray:
    """Return the slopes by covariance matrix, penalty and parent.

    statsmodels would take seconds over the hundreds of fits that choosing one penalty needs. Its
    lasso can also drop a parent early and never restore it, so the final lasso is fitted here too.
    """
    if method == "ridge":
        eigenvalues, axes = np.linalg.eigh(covariances[:, :-1, :-1])
        shrunk = covariances[:, -1:, :-1] @ axes / (eigenvalues[:, None, :] + penalties[:, None])
        return shrunk @ axes.mT
    slopes = np.zeros((len(covariances), len(penalties), covariances.shape[1] - 1))
    for covariance, path in zip(covariances, slopes, strict=True):
        if not _run_lasso(np.ascontiguousarray(covariance), penalties, MAX_ITERATIONS, path):
            raise ValueError(
                f"The lasso for {parent_set.node!r} did not converge. Give a larger penalty, "
                "remove nearly collinear parents, or use method='ridge'."
            )
    return slopes


@kernel
def _run_lasso(
    covariance: FloatArray, penalties: FloatArray, max_steps: int, path: FloatArray
) -> bool:
    """Fill `path` with lasso slopes, each row starting from the last. Return whether all converged.

    This is the active-set method. With the signs of the nonzero slopes fixed, one Newton step finds
    their optimum, however collinear the parents are. A slope that reaches zero on the way
    leaves the set, and at the optimum the parent whose gradient most exceeds the penalty joins it.
    Each penalty may take `max_steps` for each parent. One or two in all are usual.
    """
    size = path.shape[1]
    slopes, signs, step = np.zeros(size), np.zeros(size), np.zeros(size)
    gradient = covariance[size].copy()
    active, factor = np.zeros(size, np.int64), np.zeros((size, size))
    active_count = factored_count = 0
    for row in range(len(penalties)):
        for _ in range(max_steps * size):
            for i in range(active_count):
                step[i] = gradient[active[i]] - penalties[row] * signs[active[i]]
            _solve_cholesky(covariance, active, active_count, factored_count, factor, step)
            step_size, leaving, factored_count = 1.0, -1, active_count
            for i in range(active_count):
                j = active[i]
                if step[i] * signs[j] < 0 and abs(slopes[j]) < step_size * abs(step[i]):
                    step_size, leaving = abs(slopes[j] / step[i]), i
            slope_norm = 1.0
            for i in range(active_count):
                slopes[active[i]] += step_size * step[i]
                slope_norm += abs(slopes[active[i]])
                for j in range(size):
                    gradient[j] -= covariance[active[i], j] * step_size * step[i]
            if leaving >= 0:
                slopes[active[leaving]] = signs[active[leaving]] = 0.0
                active_count, factored_count = active_count - 1, leaving
                for i in range(leaving, active_count):
                    active[i] = active[i + 1]
                continue

            max_gradient, entering = penalties[row] + ROUNDING_TOLERANCE * slope_norm, -1
            for j in range(size):
                if signs[j] == 0 and abs(gradient[j]) > max_gradient:
                    max_gradient, entering = abs(gradient[j]), j
            if entering < 0:
                break
            active[active_count], signs[entering] = entering, np.sign(gradient[entering])
            active_count += 1
        else:
            return False
        for j in range(size):
            path[row, j] = slopes[j]
    return True


@kernel
def _solve_cholesky(
    covariance: FloatArray,
    active: IntArray,
    count: int,
    factored_count: int,
    factor: FloatArray,
    vector: FloatArray,
) -> None:
    """Extend the Cholesky `factor` of the `active` block to `count`, and solve in `vector`.

    A parent that the others determine gets a tiny residual variance in place of 0.
    """
    for i in range(factored_count, count):
        for j in range(i + 1):
            remainder = covariance[active[i], active[j]]
            for k in range(j):
                remainder -= factor[i, k] * factor[j, k]
            factor[i, j] = (
                remainder / factor[j, j] if j < i else np.sqrt(max(remainder, RANK_TOLERANCE_ROWS))
            )
    for i in range(count):
        for k in range(i):
            vector[i] -= factor[i, k] * vector[k]
        vector[i] /= factor[i, i]
    for i in range(count - 1, -1, -1):
        vector[i] /= factor[i, i]
        for k in range(i):
            vector[k] -= factor[i, k] * vector[i]
