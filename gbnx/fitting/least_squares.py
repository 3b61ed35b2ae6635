"""Compiled least squares from moments, for work that refits a network in thousands of resamples."""

import numpy as np

from gbnx.data.correlations import Correlations
from gbnx.data.degeneracy import SINGULARITY_TOLERANCE
from gbnx.families.network import Network
from gbnx.fitting.parent_sets import RANK_TOLERANCE_MOMENTS
from gbnx.support.compiling import kernel
from gbnx.support.types import BoolArray, FloatArray, IntArray


def fit_from_moments(moments: Correlations, dag: BoolArray) -> Network:
    """Regress each column of `moments` on its parents in `dag`.

    A parent that is constant, or collinear with earlier parents, gets a coefficient of 0. A node
    that is constant, or that its parents determine, gets a `sigma` of 0.
    """
    network = Network.from_matrix(moments.nodes, dag)
    _regress_nodes(
        moments.matrix,
        moments.mean,
        moments.std,
        float(moments.rows),
        RANK_TOLERANCE_MOMENTS
        if moments.pair_rows is None
        else SINGULARITY_TOLERANCE,  # EM only nears singularity.
        np.array(network.edge_offsets),
        network.parent,
        network.coefficient.ravel(),
        network.intercept.ravel(),
        network.sigma.ravel(),
    )
    return network


@kernel
def _regress_nodes(
    matrix: FloatArray,
    mean: FloatArray,
    std: FloatArray,
    row_count: float,
    tolerance: float,
    start: IntArray,
    parent: IntArray,
    coefficient: FloatArray,
    intercept: FloatArray,
    sigma: FloatArray,
) -> None:
    """Overwrite the last three arrays, by Gauss-Jordan elimination within each parent set."""
    for v in range(len(mean)):
        offset, k = start[v], start[v + 1] - start[v]
        tableau = np.empty((k + 1, k + 1))
        for i in range(k + 1):
            for j in range(k + 1):
                tableau[i, j] = matrix[
                    parent[offset + i] if i < k else v, parent[offset + j] if j < k else v
                ]

        # Above the diagonal, column j holds its slopes on the parents kept so far, and on it the
        # variance of its residuals. Large slopes magnify the rounding error of that variance.
        residual_df = row_count - 1
        for j in range(k + 1):
            squared_norm = 1.0
            for i in range(j):
                squared_norm += tableau[i, j] ** 2
            variance = (
                tableau[j, j]
                if tableau[j, j] > tolerance * squared_norm and residual_df > 0
                else 0.0
            )
            if j == k:
                sigma[v] = (
                    std[v] * np.sqrt(variance * (row_count - 1) / residual_df)
                    if variance > 0
                    else 0.0
                )
                break
            is_estimable = variance > 0 and std[parent[offset + j]] > 0
            residual_df -= is_estimable
            for later in range(j + 1, k + 1):
                slope = tableau[j, later] / variance if is_estimable else 0.0
                for i in range(k + 1):
                    tableau[i, later] -= tableau[i, j] * slope
                tableau[j, later] = slope

        intercept[v] = mean[v]
        for j in range(k):
            if tableau[j, k] != 0:
                u = parent[offset + j]
                coefficient[offset + j] = tableau[j, k] * std[v] / std[u]
                intercept[v] -= coefficient[offset + j] * mean[u]
