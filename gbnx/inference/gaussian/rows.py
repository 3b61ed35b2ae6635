"""Prediction and densities for the rows of an array, in which NaN is a missing value.

`PrecisionSolver` answers first, and `GaussianConditional` solves what it leaves as NaN. Inputs are
not validated. A value that contradicts a node with sigma 0 gives a density of zero, and predictions
that use the value and ignore the node's equation.
"""

from collections.abc import Iterator

import numpy as np

from gbnx.families.network import Network
from gbnx.inference.gaussian.conditioning import GaussianConditional, find_descendants
from gbnx.inference.gaussian.precision import PrecisionSolver
from gbnx.inference.numerics import sum_squares
from gbnx.inference.patterns import iter_patterns
from gbnx.support.progress import progress_bar
from gbnx.support.types import FloatArray, IntArray

_NO_NODES = np.zeros(0, np.int64)


@progress_bar("Conditioning")
def predict_from_all(
    solver: PrecisionSolver, values: FloatArray, targets: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the mean and variance of each target in each row, given its other cells."""
    network, (means, variances) = solver.network, solver.predict(values, targets)

    def solve_cells(rows: IntArray, evidence: FloatArray, columns: IntArray) -> None:
        """Write the moments of the targets in `columns` that are missing from `evidence`."""
        for group, conditional in solve_patterns(network, evidence, targets[columns]):
            missing = columns[np.isnan(evidence[group[0], targets[columns]])]
            nodes, cells = targets[missing], np.ix_(rows[group], missing)
            loadings = map(conditional.compute_loadings, conditional.split_nodes(nodes))
            means[cells] = conditional.get_means(nodes)[:, 0]
            variances[cells] = np.hstack([sum_squares(batch) for batch in loadings])

    if (is_unsolved := np.isnan(means)).any():
        # One solution serves all the missing targets of a row. An observed one needs its own.
        is_missing = np.isnan(values[:, targets])
        rows = np.flatnonzero((is_unsolved & is_missing).any(axis=1))
        solve_cells(rows, values[rows], np.arange(len(targets)))
        for column in np.argwhere((is_unsolved & ~is_missing).any(axis=0)):
            rows = np.flatnonzero(is_unsolved[:, column] & ~is_missing[:, column])
            evidence = np.where(network.build_mask(targets[column]), np.nan, values[rows])
            solve_cells(rows, evidence, column)
    return means, variances


@progress_bar("Conditioning")
def predict_from_parents(
    network: Network, values: FloatArray, targets: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the mean and variance of each target, given the cells that do not descend from it."""
    means = np.empty((len(values), len(targets)), order="F")
    variances = np.tile(network.sigma[targets, 0] ** 2, (len(values), 1))
    for i, v in enumerate(targets.tolist()):
        arcs = slice(network.edge_offsets[v], network.edge_offsets[v + 1])
        means[:, i] = values[:, network.parent[arcs]] @ network.coefficient[arcs, 0]
    means += network.intercept[targets, 0]
    if (lacks_parent := np.isnan(means)).any():
        solver = PrecisionSolver(network)
        for i in np.flatnonzero(lacks_parent.any(axis=0)).tolist():
            rows, target = np.flatnonzero(lacks_parent[:, i]), targets[i, None]
            evidence = np.where(find_descendants(network, target), np.nan, values[rows])
            means[rows, i, None], variances[rows, i, None] = predict_from_all(
                solver, evidence, target
            )
    return means, variances


@progress_bar("Conditioning")
def impute_gaussian(network: Network, values: FloatArray, targets: IntArray) -> FloatArray:
    """Return the columns of `targets`, in which each missing value is its conditional mean."""
    imputed = PrecisionSolver(network).impute(values)[:, targets]
    unsolved = np.flatnonzero(np.isnan(imputed).any(axis=1))
    for rows, conditional in solve_patterns(network, values[unsolved], targets):
        imputed[unsolved[rows]] = conditional.get_means(targets)[:, 0]
    return imputed


@progress_bar("Conditioning")
def compute_gaussian_log_densities(network: Network, values: FloatArray) -> FloatArray:
    """Return the log density of the observed cells of each row."""
    log_densities = PrecisionSolver(network).compute_log_density(values)
    unsolved = np.flatnonzero(np.isnan(log_densities))
    for rows, conditional in solve_patterns(network, values[unsolved], density=True):
        log_densities[unsolved[rows]] = conditional.log_density[0]
    return log_densities


def solve_patterns(
    network: Network, values: FloatArray, targets: IntArray = _NO_NODES, *, density: bool = False
) -> Iterator[tuple[IntArray, GaussianConditional]]:
    """Yield the rows of each missingness pattern, and their conditional distribution."""
    for is_missing, rows in iter_patterns(np.isnan(values)):
        observed = np.flatnonzero(~is_missing)
        evidence = values[np.ix_(rows, observed)].T
        yield rows, GaussianConditional(network, observed, evidence, targets, density=density)
