"""Bayesian linear regression by Gibbs sampling.

The model is y ~ Normal(intercept + X @ coefficients, σ). Each iteration draws the coefficients and
the precision 1/σ².
"""

from typing import Any

import numpy as np
import pandas as pd

from gbnx.data.dataset import Dataset, TableLike, as_dataset
from gbnx.data.frames import build_label_index
from gbnx.data.moments import Moments
from gbnx.fitting.gibbs_result import GibbsResult, as_predictors
from gbnx.fitting.gibbs_sampler import RegressionPosterior
from gbnx.fitting.parent_sets import ParentSet, ParentSets
from gbnx.fitting.priors import Prior
from gbnx.fitting.summaries import make_unique_label
from gbnx.support.errors import check_choice, check_count, find_indices
from gbnx.support.numerics import split_blocks
from gbnx.support.progress import progress_bar
from gbnx.support.seeds import create_rng
from gbnx.support.types import FloatArray, Missing, Seed

__all__ = ["GibbsResult", "Prior", "gibbs_regression"]


def gibbs_regression(
    X: Any,
    y: Any,
    *,
    prior: Prior | None = None,
    draws: int = 1000,
    chains: int = 4,
    burn_in: int = 200,
    thin: int = 1,
    start: Any = None,
    updates: str = "block",
    missing: Missing = "error",
    seed: Seed = None,
    progress: bool = True,
) -> GibbsResult:
    """Draw from the posterior of the linear regression of `y` on `X`.

    Parameters
    ----------
    X
        The predictors: a DataFrame, a `Dataset`, a 2-D array, or a Series or 1-D array for just
        one. The intercept is added for you.
    y
        The response, with a value per row of `X`; two pandas indexes must be equal. Or the label
        of a column of `X`, which may then be `Moments`, to regress it on all the others.
    prior
        By default ``Prior()``, which is free of units.
    draws
        The number of draws to keep from each chain.
    chains
        The number of independent chains, which R-hat compares.
    burn_in, thin
        Each chain discards `burn_in` iterations, and then keeps every `thin`-th.
    start
        The intercept, the coefficients and the precision, in that order: once, or as a row per
        chain. By default each chain starts at a draw from the posterior. Block updates do not
        depend on it.
    updates
        "block" draws the precision with the coefficients integrated out, and then all of those
        jointly, so successive draws are independent.
        "single" draws one at a time, the textbook scheme, which is slow to explore the posterior
        if predictors are correlated or far from zero.
    missing
        "error", "drop" to leave out incomplete rows, or "em" to use every observed cell.
    seed
        Makes the draws repeatable.
    progress
        Whether long work shows a progress bar.

    Raises
    ------
    ValueError
        If the posterior is improper: under the default prior, if the predictors are linearly
        dependent, fit `y` exactly, or leave no degree of freedom.

    Notes
    -----
    The rows are reduced once, so the cost of an iteration does not depend on their number.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> x = rng.uniform(0, 4, 500)
    >>> result = gibbs_regression(x, -1 + 2 * x + rng.normal(size=500), seed=1)
    >>> result.summary().loc["x", ["mean", "lower", "upper", "r_hat"]].round(1).tolist()
    [2.0, 1.9, 2.1, 1.0]
    """
    check_count("draws", draws, minimum=1)
    check_count("chains", chains, minimum=1)
    check_count("burn_in", burn_in)
    check_count("thin", thin, minimum=1)
    check_choice("updates", updates, ("block", "single"))
    if not isinstance(prior, Prior | None):
        raise TypeError(f"prior must be a gbnx.Prior, not a {type(prior).__name__}.")
    parent_set = _build_parent_set(X, y, missing)
    posterior = RegressionPosterior(parent_set, prior or Prior())
    starts = None if start is None else _expand_starts(start, chains, len(parent_set.parents))
    values = np.empty((chains, draws, len(parent_set.nodes) + 1))
    iteration_count = burn_in + draws * thin
    with progress_bar("Sampling", chains * iteration_count, progress) as advance:
        for chain, rng in enumerate(create_rng(seed).spawn(chains)):
            draw_rows = posterior.draw_independently
            if updates == "single":
                first_row = draw_rows(1, rng)[0] if starts is None else starts[chain]
                draw_rows = posterior.build_single_sampler(first_row)
            for block in split_blocks(iteration_count, len(parent_set.nodes), min_size=256):
                indices, phases = np.divmod(np.arange(block.start, block.stop) - burn_in, thin)
                kept = np.flatnonzero((indices >= 0) & (phases == thin - 1))
                values[chain, indices[kept]] = draw_rows(len(indices), rng)[kept]
                advance(len(indices))
    return GibbsResult(parent_set.parents, values)


def _build_parent_set(X: Any, y: Any, missing: Missing) -> ParentSet:
    if not isinstance(X, Moments):
        X = _convert_numeric(as_predictors(X, like=y))
    columns = X.columns.tolist()
    if np.ndim(y) == 0 or (isinstance(y, tuple) and y in columns):
        columns.append(columns.pop(*find_indices([y], columns, "a column of X")))
    elif isinstance(X, Moments):
        raise TypeError("With Moments, y is the label of one of their columns.")
    else:
        X = _append_response(X, y)
        columns = X.nodes
    return ParentSets.from_data(X, columns, missing).select(tuple(columns))


def _convert_numeric(data: TableLike) -> Dataset:
    """Return `data` as a Dataset, or raise if a linear regression of its rows would misread it."""
    table = as_dataset(data, missing="em")
    if table.design:
        raise ValueError(
            "gibbs_regression takes the rows for independent draws. With groups, time, weights or "
            "interventions, use posterior(G, data)."
        )
    for node in table.nodes:
        is_declared = node in table.levels or node in table.stated_kinds
        if is_declared and (kind := table.kind_of(node)) not in ("gaussian", "binary"):
            raise ValueError(
                f"gibbs_regression takes every column for a number in its own units, and {node!r} "
                f"is {kind}. Pass the table itself to fit or learn, or turn that column into "
                "numbers, as pd.get_dummies does."
            )
    return table


def _append_response(X: Dataset, y: Any) -> Dataset:
    """Return one table, with the response last, under a label that no predictor has."""
    response = y.to_frame(y.name) if isinstance(y, pd.Series) else pd.DataFrame(y)
    if response.shape[1] != 1:
        raise ValueError(f"y must be one column, not {response.shape[1]}.")
    if len(response) != len(X):
        raise ValueError(f"X has {len(X)} rows but y has {len(response)}. They must be equal.")
    is_labeled = isinstance(y, pd.Series | pd.DataFrame)
    if is_labeled and not response.index.equals(X.index):
        raise ValueError(
            "The indexes of X and y differ. Align them, as with y.loc[X.index], or pass "
            "y.to_numpy() to pair the rows by position."
        )
    name = response.columns[0] if is_labeled else None
    if name is None or name in X.nodes:
        name = make_unique_label("y", X.nodes)
    response_table = _convert_numeric(response.set_axis(build_label_index([name]), axis=1))
    return X.replace(
        nodes=(*X.nodes, name),
        values=np.column_stack([X.values, response_table.values]),
        has_missing=X.has_missing or response_table.has_missing,
    )


def _expand_starts(start: Any, chain_count: int, predictor_count: int) -> FloatArray:
    values = np.asarray(start, np.float64)
    if values.shape not in ((predictor_count + 2,), (chain_count, predictor_count + 2)):
        raise ValueError(
            f"start must hold {predictor_count + 2} numbers, once or for each of the {chain_count} "
            "chains: the intercept, a coefficient per predictor, and the precision. It has the "
            f"shape {values.shape}."
        )
    if not np.isfinite(values).all() or (values[..., -1] <= 0).any():
        raise ValueError("start must be finite, and its last value, the precision, positive.")
    return np.broadcast_to(values, (chain_count, predictor_count + 2))
