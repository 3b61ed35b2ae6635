"""Least squares on arrays. A matrix has a row per observation and a column per variable.

All rank decisions are made on the correlation scale, so no result depends on a column's unit.
"""

import numpy as np
lazy from scipy.linalg.lapack import dgeqrf, dpotrf, dtrtri

from gbnx.support.types import BoolArray, FloatArray, IntArray

RANK_TOLERANCE = 1e-11
"""A column is collinear with others if they leave less than this share of its variance."""

_ROUNDING_ERROR = 1e-14  # Relative error of a cross-product.
_MAX_DOT_COLUMNS = 6  # Up to this width, dot products are faster than a matrix product.


def compute_cross_products(columns: FloatArray, weights: FloatArray | None = None) -> FloatArray:
    """Return the Gram matrix ``columns.T @ diag(weights) @ columns``."""
    weighted = columns.T if weights is None else columns.T * weights
    if len(weighted) > _MAX_DOT_COLUMNS:
        return weighted @ columns
    return np.asarray(np.vecdot(weighted[:, None], columns.T), np.float64)


def compute_whitening(
    gram: FloatArray, variances: FloatArray | None = None, tolerance: float = RANK_TOLERANCE
) -> FloatArray:
    """Return W, with a column per independent direction, for which ``W.T @ gram @ W`` is I.

    A direction is independent if its eigenvalue exceeds `tolerance`, once `gram` is scaled by the
    columns' `variances`, which are by default its diagonal.
    """
    if not len(gram):
        return np.empty((0, 0))
    variances = gram.diagonal() if variances is None else variances
    factor, status = dpotrf(gram)
    if status == 0:
        # Cholesky pivots can all be large for a singular matrix. The trace of the scaled inverse
        # is a safe test, since it is at least the reciprocal of the smallest eigenvalue.
        whitening: FloatArray = dtrtri(factor)[0]
        if np.vdot(whitening.T * variances, whitening.T) < 1 / tolerance:
            return whitening
    scale = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))
    eigenvalues, axes = np.linalg.eigh(gram * scale * scale[:, None])
    is_independent = eigenvalues > tolerance
    return scale[:, None] * axes[:, is_independent] / np.sqrt(eigenvalues[is_independent])


def invert_gram(gram: FloatArray) -> FloatArray:
    """Return the inverse of a Gram or covariance matrix, generalized if that is singular."""
    whitening = compute_whitening(gram)
    return whitening @ whitening.T


def solve_least_squares(
    columns: FloatArray, response: FloatArray, weights: FloatArray | None = None
) -> FloatArray:
    """Return the coefficients of `response`, a vector or a matrix, on `columns`.

    No constant is added. This solves the normal equations, which suits centered columns and trial
    fits. Reported estimates come from `fit_regression`.
    """
    weighted = columns.T if weights is None else columns.T * weights
    return invert_gram(weighted @ columns) @ (weighted @ response)


def residualize(
    values: FloatArray, columns: FloatArray, weights: FloatArray | None = None
) -> FloatArray:
    """Return the residuals of `values`, a vector or a matrix, from `solve_least_squares`."""
    # With a single column, np.dot is several times faster than the @ operator.
    fitted: FloatArray = np.dot(solve_least_squares(columns, values, weights).T, columns.T).T
    return values - fitted


def orthonormalize(columns: FloatArray) -> FloatArray:
    """Return an orthonormal basis of the span of `columns`."""
    return (compute_whitening(compute_cross_products(columns)).T @ columns.T).T


def find_independent_columns(gram: FloatArray) -> BoolArray:
    """Flag the columns that are neither zero nor a linear combination of earlier columns."""
    size, variances = len(gram), gram.diagonal()
    is_independent = np.zeros(size, np.bool_)
    basis = np.zeros((size, size))  # Each row combines columns to a norm of 1, or is 0.
    for j in range(size):
        projection = basis @ gram[j]
        residual_variance, combination = variances[j] - projection @ projection, -projection @ basis
        # Large slopes on the earlier columns magnify the rounding error of the residual variance.
        rounding_error = _ROUNDING_ERROR * (combination**2 @ variances)
        if residual_variance > RANK_TOLERANCE * variances[j] + rounding_error:
            is_independent[j], combination[j] = True, 1.0
            basis[j] = combination / residual_variance**0.5
    return is_independent


def compute_qr_triangle(matrix: FloatArray) -> FloatArray:
    """Return the square R of the QR decomposition, with rows of zeros if `matrix` is wide."""
    width = matrix.shape[1]
    triangle = np.zeros((width, width))
    if matrix.size:  # LAPACK is called directly, since np.linalg.qr makes two more copies.
        for i, row in enumerate(dgeqrf(matrix)[0][:width]):
            triangle[i, i:] = row[i:]
    return triangle


def add_constant(columns: FloatArray) -> FloatArray:
    """Return `columns` with a column of ones in front."""
    matrix = np.ones((len(columns), columns.shape[1] + 1), order="F")
    matrix[:, 1:] = columns
    return matrix


def sum_by_group(columns: FloatArray, groups: IntArray) -> FloatArray:
    """Return the column sums, with a row for each group number up to the largest."""
    sums = [np.bincount(groups, column) for column in columns.T]
    return (np.array(sums, np.float64) if sums else np.empty((0, groups.max() + 1))).T


def compute_group_means(
    columns: FloatArray, groups: IntArray, weights: FloatArray | None = None
) -> FloatArray:
    """Return the weighted column means, with a row for each group. An empty group has zeros."""
    weighted = columns if weights is None else (columns.T * weights).T
    totals = np.bincount(groups, weights)
    return sum_by_group(weighted, groups) / np.where(totals > 0, totals, 1.0)[:, None]


def center_columns(
    columns: FloatArray, weights: FloatArray | None = None, groups: IntArray | None = None
) -> FloatArray:
    """Return `columns` less their weighted means, or less those of each row's group."""
    if groups is not None:
        means = compute_group_means(columns, groups, weights).T.take(groups, axis=1, mode="clip")
        return np.subtract(columns.T, means, out=means).T
    if weights is None:
        return np.subtract(columns, columns.sum(axis=0) / len(columns), order="F")
    return np.subtract(columns, weights @ columns / weights.sum(), order="F")


def compute_logit_information(
    variables: FloatArray, probabilities: FloatArray, weights: FloatArray | float
) -> FloatArray:
    """Return the Fisher information of a multinomial logit, one equation after another.

    `variables` and `probabilities`, which omit the first level, have a column per observation.
    """
    if len(probabilities) == 1:
        return (variables * (weights * probabilities * (1 - probabilities))) @ variables.T
    weighted = np.multiply(variables, np.sqrt(weights), order="C")
    by_level = (probabilities[:, None] * weighted).reshape(-1, weighted.shape[1])
    information, diagonal_blocks = -(by_level @ by_level.T), by_level @ weighted.T
    for start in range(0, len(information), len(weighted)):
        block = slice(start, start + len(weighted))
        information[block, block] += diagonal_blocks[block]
    return np.asarray(information)
