"""Constant and collinear columns.

A column that others determine exactly makes the likelihood unbounded, so no search can rank graphs
that contain it.
"""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from gbnx.data.correlations import Correlations, select_flagged
from gbnx.support.errors import join_names
from gbnx.support.types import FloatArray

SINGULARITY_TOLERANCE = 1e-10
"""An eigenvalue or a residual variance below this, on the correlation scale, is rounding error."""

MIN_RESIDUAL_DF = 10
"""A relation that is estimated on some of the rows needs this many more rows than terms."""

MIN_RELATIVE_PIVOT = 1e-3
"""A relation is not solved for a column whose weight in it is a smaller share of the largest."""


class Dependency(NamedTuple):
    """A column, and the linear relation that determines it: as text, and as slopes by column."""

    node: Hashable
    relation: str
    slopes: Mapping[Hashable, float]


def check_varying(moments: Correlations) -> None:
    """Raise if a column is constant."""
    if not moments.std.all():
        constant = select_flagged(moments.nodes, moments.std == 0)
        subject = "Column {} is" if len(constant) == 1 else "Columns {} are"
        raise ValueError(
            f"{subject.format(join_names(constant))} constant, and so unrelated to everything "
            "else. Drop constant columns."
        )


def check_full_rank(moments: Correlations) -> None:
    """Raise if columns are collinear, and name a smallest set to drop."""
    if relations := find_dependencies(moments):
        examples = "; ".join(dependency.relation for dependency in relations[:3])
        others = f"; and {len(relations) - 3} more" if len(relations) > 3 else ""
        raise ValueError(
            f"Some columns are linearly dependent: {examples}{others}. Drop one column of each "
            f"relation, such as [{join_names((node for node, *_ in relations), max_count=100)}]."
        )


def find_dependencies(moments: Correlations) -> list[Dependency]:
    """Return a smallest set of columns whose removal leaves the others linearly independent.

    With no more distinct rows than columns, collinearity is unavoidable, so only copies are
    reported. That exception does not apply if rows mostly repeat, as in a designed experiment.
    """
    matrix = moments.matrix
    if moments.distinct_rows <= len(matrix) and moments.rows <= 4 * moments.distinct_rows:
        return _find_copies(moments) if moments.distinct_rows > 2 else []
    if is_positive_definite(matrix, SINGULARITY_TOLERANCE):
        return []

    # Each null vector is a relation. They are solved for the last columns that are not negligible
    # pivots, as totals usually follow their parts.
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    null = eigenvectors[:, : max(np.count_nonzero(eigenvalues <= SINGULARITY_TOLERANCE), 1)]
    remainder, pivots = null.copy(), list[int]()
    for _ in null.T:
        norms = np.linalg.norm(remainder, axis=1)
        j = int(np.flatnonzero(norms > MIN_RELATIVE_PIVOT * norms.max())[-1])
        pivots.append(j)
        remainder -= np.outer(remainder @ remainder[j], remainder[j] / norms[j] ** 2)
    slopes = -np.linalg.solve(null[sorted(pivots)].T, null.T)
    return [_build_dependency(moments, *pair) for pair in zip(sorted(pivots), slopes, strict=True)]


def is_positive_definite(matrix: FloatArray, min_eigenvalue: float = 0.0) -> bool:
    """Return whether all eigenvalues of `matrix` exceed `min_eigenvalue`, by Cholesky."""
    shifted = matrix.copy()
    shifted.flat[:: len(matrix) + 1] -= min_eigenvalue
    try:
        np.linalg.cholesky(shifted)
    except np.linalg.LinAlgError:
        return False
    return True


def _find_copies(moments: Correlations) -> list[Dependency]:
    """Return each column that is perfectly correlated with an earlier one."""
    matrix, columns = moments.matrix, np.arange(len(moments.nodes))
    originals = np.array([np.argmax(np.abs(row) > 1 - SINGULARITY_TOLERANCE) for row in matrix])
    return [
        _build_dependency(moments, j, matrix[j] * (columns == originals[j]))
        for j in np.flatnonzero(originals < columns).tolist()
    ]


def _build_dependency(moments: Correlations, j: int, slopes: FloatArray) -> Dependency:
    """Write column `j` in terms of the others, given its `slopes` on the correlation scale."""
    others = [i for i in np.flatnonzero(slopes**2 > SINGULARITY_TOLERANCE) if i != j]
    coefficients = slopes[others] * moments.std[j] / moments.std[others]
    terms = [
        f"{'-' if slope < 0 else '+'} {abs(slope):.4g} ".replace(" 1 ", " ") + str(moments.nodes[i])
        for i, slope in zip(others[:6], coefficients, strict=False)
    ]
    intercept = moments.mean[j] - coefficients @ moments.mean[others]
    if len(others) > 6:
        terms.append(f"+ ... ({len(others)} terms)")
    elif abs(intercept) > SINGULARITY_TOLERANCE**0.5 * moments.std[j]:
        terms.append(f"{'-' if intercept < 0 else '+'} {abs(intercept):.4g}")
    return Dependency(
        moments.nodes[j],
        f"{moments.nodes[j]} = {' '.join(terms).removeprefix('+ ')}",
        {moments.nodes[i]: slope for i, slope in zip(others, coefficients.tolist(), strict=True)},
    )
