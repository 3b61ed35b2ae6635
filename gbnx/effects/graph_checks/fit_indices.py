"""The fit indices of path analysis, for a linear Gaussian DAG and a correlation matrix."""

import math
from typing import Any

import numpy as np
from scipy import special

from gbnx.data.correlations import Correlations
from gbnx.data.degeneracy import SINGULARITY_TOLERANCE
from gbnx.support.linear_algebra import invert_gram
from gbnx.support.types import BoolArray


def compute_fit_indices(moments: Correlations, dag: BoolArray) -> dict[str, Any]:
    """Compare a DAG, whose nodes are in causal order, with the saturated model, if there is one.

    The keys are the attributes of `GraphCheck`, and "corrected_p_value". That has Bartlett's
    correction, and so is valid on wide tables.
    """
    matrix, row_count, size = moments.matrix, moments.rows, len(dag)
    eigenvalues = np.linalg.eigvalsh(matrix)
    if row_count <= size + 1 or eigenvalues[0] <= SINGULARITY_TOLERANCE:
        return {}
    slopes = np.zeros((size, size))
    for node, parents in enumerate(map(np.flatnonzero, dag.T)):
        slopes[node, parents] = (
            invert_gram(matrix[parents[:, None], parents]) @ matrix[node, parents]
        )
    residual_variances = 1 - np.sum(slopes * matrix, axis=1)
    total_effects = np.linalg.inv(np.eye(size) - slopes)
    implied = total_effects * residual_variances @ total_effects.T
    pair_count = size * (size - 1) // 2
    if not (df := pair_count - int(dag.sum())):
        return {"chi_square": 0.0, "df": 0, "p_value": 1.0, "cfi": 1.0, "rmsea": 0.0, "srmr": 0.0}
    baseline = -row_count * float(np.log(eigenvalues).sum())
    chi_square = max(baseline + row_count * float(np.log(residual_variances).sum()), 0.0)
    excess = max(chi_square - df, 0.0)
    # Under the graph, each earlier node that is no parent adds one small log(1 - r²).
    terms = special.digamma((row_count - 1 - np.array([dag.sum(axis=0), np.arange(size)])) / 2)
    expected_statistic = row_count * float(np.sum(terms[0] - terms[1]))
    return {
        "chi_square": chi_square,
        "df": df,
        "p_value": float(special.chdtrc(df, chi_square)),
        "cfi": 1 - excess / max(baseline - pair_count, excess) if excess else 1.0,
        "rmsea": math.sqrt(excess / (df * row_count)),
        "srmr": math.sqrt(np.sum(np.tril(matrix - implied) ** 2) / (pair_count + size)),
        "corrected_p_value": float(special.chdtrc(df, chi_square * df / expected_statistic)),
    }
