"""Maximum likelihood for a mixed network from a table with missing values, by Monte Carlo EM.

The iterations of an `EMChain` are averaged in windows that double in length, until two windows
agree. Standard errors follow from Louis's (1982) formula for the observed information.
"""

import warnings
from collections.abc import Hashable

import networkx as nx
import numpy as np

from gbnx.data.correlations import select_flagged
from gbnx.data.dataset import Dataset
from gbnx.families.family import Family
from gbnx.families.registry import assign_kinds, create_node_model
from gbnx.fitting.data_augmentation import BATCH_SWEEPS, EMChain, average_models
from gbnx.fitting.imputer import Imputer, is_deterministic
from gbnx.fitting.incremental_fits import compute_score_residuals
from gbnx.support.errors import GbnxWarning, UndeterminedError, join_names
from gbnx.support.progress import progress_bar
from gbnx.support.types import FloatArray

FIRST_WINDOW, WINDOW_COUNT = 4, 6
"""The iterations in the first window, and the most windows. A lenient fit stops after two."""

TOLERANCE = 0.4
"""EM has converged if no parameter has more standard errors left to move."""

IMPUTED_ROWS, MIN_CHAINS, MAX_CHAINS = 6000, 6, 40
"""The E-step runs as many chains as give about `IMPUTED_ROWS` rows, within these bounds."""

MAX_MISSING_INFORMATION = 0.98
"""The largest share of missing information that Monte Carlo error lets one estimate."""

RELIABLE_MISSING_INFORMATION = 0.95
"""A higher estimate may stand for a share over `MAX_MISSING_INFORMATION`, so EM warns."""

_DERIVATIVE_STEP = 0.01  # Relative to a sigma or a dispersion.


@progress_bar("EM")
def fit_by_em(
    G: nx.DiGraph, table: Dataset, rng: np.random.Generator, *, lenient: bool = False
) -> dict[Hashable, Family]:
    """Return the model of each node of `G` that has missing values, or a parent that has.

    The nodes of `G` have their kinds. Other columns of `table` are auxiliary, and are modeled as
    children of all earlier columns. A `lenient` fit is shorter, has no standard errors, and accepts
    collinear parents.
    """
    network = G.copy()
    for auxiliary in table.nodes[len(G) :]:
        earlier = list(network)
        network.add_node(auxiliary, kind="binary" if auxiliary in table.two_valued else "gaussian")
        network.add_edges_from((node, auxiliary) for node in earlier)
    network = assign_kinds(network, table)
    is_missing = np.isnan(table.values)
    incomplete = set(select_flagged(table.nodes, is_missing.sum(axis=0) > 0))
    models = [
        create_node_model(network, node, table)
        for node in nx.lexicographical_topological_sort(network, key=table.nodes.index)
        if incomplete & {node, *network.pred[node]}
    ]
    chain_count = IMPUTED_ROWS // max(int(is_missing.any(axis=1).sum()), 1)
    imputer = Imputer(table, models, rng, chain_count=min(max(chain_count, MIN_CHAINS), MAX_CHAINS))
    if any(map(imputer.has_imputed_rows, models)):
        models = _iterate_em(imputer, models, G, lenient)
        return {model.node: model for model in models if model.node in G}
    return {  # The likelihood factorizes into complete-case regressions.
        model.node: model.refit(
            table.select(imputer.get_columns(model)).take(imputer.get_row_indices(model)[0]),
            lenient=lenient,
        )
        for model in models
        if model.node in G
    }


def _iterate_em(
    imputer: Imputer, models: list[Family], G: nx.DiGraph, lenient: bool
) -> list[Family]:
    """Return the mean of the last window. Convergence is checked for the nodes of `G`."""
    chain = EMChain(imputer, [_fit_start(imputer, model) for model in models])
    means = _average_window(chain, FIRST_WINDOW)
    for length in (FIRST_WINDOW << k for k in range(1, WINDOW_COUNT)):
        previous, means = means, _average_window(chain, length)
        if lenient:
            return means
        models, unidentified = _add_louis_errors(imputer, means, min(length // 2, BATCH_SWEEPS))
        # Where nearly all information is missing, a small change is no sign of convergence.
        unconverged = [
            model.node
            for model, mean, earlier in zip(models, means, previous, strict=True)
            if model.node in G
            and (model.node in unidentified or not _has_converged(model, mean, earlier, length))
        ]
        if not unconverged:
            break
    else:
        warnings.warn(
            f"EM did not converge in {2 * length - FIRST_WINDOW} iterations: the observed cells "
            f"say too little of {join_names(unconverged)}, whose estimates and standard errors "
            "may be far off. Drop the emptiest columns, or pass missing='drop'.",
            GbnxWarning,
            stacklevel=2,
        )
    for model in models:
        if model.node in G and (model.is_normal or np.isnan(np.asarray(model.std_errors)).any()):
            rows, weights = imputer.stack_chains(model)
            model.refit(rows, weights=weights, is_trial=True)  # Names collinear parents.
    return models


def _fit_start(imputer: Imputer, model: Family) -> Family:
    """Fit to the complete rows, if they have more residual degrees of freedom than parameters.

    Otherwise, or if the node is constant there, add the randomly filled rows. From those, EM
    can stall at a saddle point.
    """
    rows, weights = imputer.stack_chains(model)
    count = len(imputer.get_row_indices(model)[0])
    if count > 2 * len(model.parameters) and np.ptp(rows.values[:count, -1]):
        rows, weights = rows.take(np.arange(count)), weights[:count]
    return model.refit(rows, weights=weights, lenient=True, is_trial=True)


def _average_window(chain: EMChain, length: int) -> list[Family]:
    """Run `length` iterations, and return each node's mean fit."""
    models = [fit.model for fit in chain.fits]
    for model in models:
        if is_deterministic(model) and chain.imputer.has_imputed_rows(model):
            raise UndeterminedError(
                f"{model.node!r} is an exact function of its parents, so EM cannot draw their "
                "missing cells. Leave it out of the graph, or pass missing='drop'."
            )
    chain.imputer.sweep(models)  # Its cells are the random start, or come from Louis's formula.
    return [average_models(fits) for fits in zip(*chain.run_batch(length), strict=True)]


def _has_converged(model: Family, mean: Family, earlier: Family, length: int) -> bool:
    """Compare a window's `mean` with the `earlier` one, in the standard errors of `model`.

    An iteration covers only the observed information's share of the remaining distance. So if much
    is missing, a small change is extrapolated, as in Aitken's criterion.
    """
    observed, complete = (np.diagonal(np.asarray(fit.covariance)) for fit in (model, mean))
    lag = (length + length / 2) / 2  # Between the centers of the windows.
    covered_share = np.minimum(lag * complete / (observed + np.finfo(float).tiny), 1.0)
    changes = np.abs(mean.parameters - earlier.parameters)
    return bool(np.all(changes <= TOLERANCE * covered_share * observed**0.5, where=complete > 0))


def _add_louis_errors(
    imputer: Imputer, models: list[Family], sweep_count: int
) -> tuple[list[Family], set[Hashable]]:
    """Subtract the variance of the scores among a row's imputations from the information.

    Parameters are measured along axes on which the complete-data information is the identity. The
    nodes are taken together, since a missing cell correlates their estimates.

    Return the models with their errors, and the nodes whose errors are unreliable, since they
    depend on a direction with over `RELIABLE_MISSING_INFORMATION`.
    """
    missing_information: FloatArray | float = 0.0
    for _ in range(sweep_count):
        imputer.sweep(models)
        blocks = [_compute_scores(imputer, model)[1] for model in models]
        scores = np.concatenate(blocks)
        scores -= scores.mean(axis=1, keepdims=True)
        flat = (scores * np.sqrt(imputer.weights[imputer.rows])).reshape(len(scores), -1)
        missing_information += flat @ flat.T / ((imputer.chain_count - 1) * sweep_count)
    shares, directions = np.linalg.eigh(missing_information)
    variances = 1 / (1 - np.minimum(shares, MAX_MISSING_INFORMATION))
    covariance = directions * variances @ directions.T
    unreliable_variances = directions**2 @ (variances * (shares > RELIABLE_MISSING_INFORMATION))
    if imputer.table.weights is not None:  # Sampling weights call for the sandwich estimate.
        scores = np.concatenate([_compute_scores(imputer, model)[0] for model in models])
        influence = covariance @ (scores * imputer.weights)
        covariance = influence @ influence.T

    results, unidentified = [], set()
    for model, start in zip(models, np.cumsum([0, *map(len, blocks)]), strict=False):
        axes = model.factor_covariance()
        block = slice(start, start + axes.shape[1])
        results.append(model.with_covariance(axes @ covariance[block, block] @ axes.T))
        if np.any(unreliable_variances[block] > 1):  # They exceed the complete-data variance.
            unidentified.add(model.node)
    return results, unidentified


def _compute_scores(imputer: Imputer, model: Family) -> tuple[FloatArray, FloatArray]:
    """Differentiate the log density along axes of unit complete-data information.

    The axes of `factor_covariance` come first, and then each positive auxiliary parameter. Return
    the scores of the observed cells by axis and row of the table, and those of the completed rows
    by axis, chain and incomplete row.
    """
    rows, weights = imputer.stack_chains(model)
    problem, cells = model.build_problem(rows), rows.values.T
    intercepts, equations = compute_score_residuals(model, problem)
    slopes = (problem.columns.T[:, None] * equations.T).reshape(-1, len(rows))
    scores = model.factor_covariance().T @ np.vstack([intercepts.T, slopes])
    for step in _DERIVATIVE_STEP * np.diag(model.auxiliary)[model.auxiliary > 0]:
        low, middle, high = (
            model.with_auxiliary(model.auxiliary + k * step).log_density(cells[-1], cells[:-1])
            for k in (-1, 0, 1)
        )
        information = max(float(weights @ (2 * middle - low - high)), _DERIVATIVE_STEP**2)
        scores = np.vstack([scores, (high - low) / 2 / np.sqrt(information)])

    complete, indices = imputer.get_row_indices(model)
    imputed = np.zeros((len(scores), imputer.chain_count, len(imputer.rows)))
    imputed[..., indices] = scores[:, len(complete) :].reshape(*imputed.shape[:2], len(indices))
    observed = np.zeros((len(scores), len(imputer.table)))
    observed[:, imputer.rows] = imputed.mean(axis=1)
    observed[:, complete] = scores[:, : len(complete)]
    return observed, imputed
