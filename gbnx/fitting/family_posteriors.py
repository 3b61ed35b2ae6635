"""Posterior draws for a node of any family, and under any design.

A model with draws has two more axes on each parameter, (draws, 1). The dispersion of a family that
is not normal stays at its estimate.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from gbnx.data.dataset import Dataset
from gbnx.data.design.design import compute_effective_sample_size
from gbnx.families.continuous import NormalFamily
from gbnx.families.family import Family
from gbnx.families.noise_by_level import MIN_CELL_DF
from gbnx.fitting.gibbs_sampler import fit_bayesian
from gbnx.fitting.linear_estimators import apply_estimator
from gbnx.fitting.parent_sets import ParentSet
from gbnx.fitting.priors import Prior
from gbnx.regressions.likelihoods import PRIOR_SD
from gbnx.regressions.regression import standardize_columns
from gbnx.support.errors import UndeterminedError
from gbnx.support.linear_algebra import add_constant, compute_cross_products
from gbnx.support.numerics import split_blocks
from gbnx.support.types import FloatArray

BURN_IN = 200
"""Of the Gibbs sampler for a sigma by level, which mixes within a few iterations."""

MAX_ADAPTATIONS = 8
"""The most times that importance sampling refits its proposal."""

TARGET_EFFICIENCY, MIN_EFFICIENCY = 0.3, 0.02
"""The effective share of the proposals at which adaptation stops, and below which it has failed."""


def sample_family_posterior(
    blank: Family, rows: Dataset, prior: Prior, rng: np.random.Generator, draw_count: int
) -> tuple[Family, Family]:
    """Return the model at the posterior means, and the model that holds all the draws."""
    sample = _resample_by_importance
    if blank.is_normal:
        sample = _run_gibbs if len(blank.auxiliary) == 1 else _run_heteroskedastic_gibbs
    model, parameters, auxiliary = sample(blank, rows, prior, rng, draw_count)
    mean = model.with_parameters(parameters.mean(axis=0)).with_auxiliary(auxiliary.mean(axis=0))
    mean = mean.with_covariance(np.atleast_2d(np.cov(parameters.T)))
    return replace(mean, method="bayes", p_values=None), _attach_draws(model, parameters, auxiliary)


def sample_sandwich_posterior(
    model: Family, prior: Prior, rng: np.random.Generator, draw_count: int
) -> Family:
    """Draw from Student's t about the estimates, since the likelihood ignores the design."""
    if (
        prior.get_normal_parameters(model.node, tuple(model.predictor.labels))[1].any()
        or prior.rate
    ):
        raise ValueError(
            f"With groups, time or weights, the posterior for {model.node!r} follows from its "
            "sandwich errors, and takes no prior. Leave prior out."
        )
    axes, df = model.factor_covariance(), model.residual_df
    scales = np.sqrt(df / rng.chisquare(df, draw_count)) if df else np.ones(draw_count)
    steps = axes @ rng.standard_normal((axes.shape[1], draw_count)) * scales
    parameters = model.constrain_parameters(model.parameters[:, None] + steps)
    # The noise within groups is known far better than `df` says.
    return _attach_draws(model, parameters.T, np.tile(model.auxiliary, (draw_count, 1)))


def _attach_draws(model: Family, parameters: FloatArray, auxiliary: FloatArray) -> Family:
    return model.with_parameters(parameters.T[:, :, None]).with_auxiliary(auxiliary.T[:, :, None])


def _run_gibbs(
    blank: Any, rows: Dataset, prior: Prior, rng: np.random.Generator, draw_count: int
) -> tuple[Family, FloatArray, FloatArray]:
    """Run the sampler of linear equations on the design matrix."""
    labels = blank.predictor.labels
    draws = np.zeros((draw_count, len(labels) + 2))

    def fit_and_record(parent_set: ParentSet) -> NormalFamily:
        indices = [0, *(1 + labels.index(label) for label in parent_set.parents), -1]
        estimate, draws[:, indices] = fit_bayesian(parent_set, prior, rng, draw_count)
        return estimate

    return apply_estimator(blank, rows, fit_and_record), draws[:, :-1], draws[:, -1:]


def _run_heteroskedastic_gibbs(
    blank: Any, rows: Dataset, prior: Prior, rng: np.random.Generator, draw_count: int
) -> tuple[Family, FloatArray, FloatArray]:
    """Draw the coefficients given each cell's sigma, and the reverse.

    The coefficients are steps from least squares, in units of its errors. A cell with too few rows
    for a sigma of its own shares that of all the rows.
    """
    model, problem = blank.refit(rows), blank.build_problem(rows)
    if not model.sigmas.all():
        raise UndeterminedError(f"The posterior for {model.node!r} is improper: the fit is exact.")
    axes = model.factor_covariance()
    cells, cell_count = model.get_noise_cells(problem), len(model.sigmas)
    design = add_constant(problem.columns)
    augmented = np.column_stack([design @ axes, problem.response - design @ model.parameters])
    grams = np.array([compute_cross_products(augmented[cells == c]) for c in range(cell_count)])
    sizes = np.bincount(cells, minlength=cell_count)
    residual_df = sizes - np.trace(grams[:, :-1, :-1], axis1=1, axis2=2) / model.sigmas**2
    has_own_sigma = residual_df.round(6) >= MIN_CELL_DF
    mean, precision = prior.get_normal_parameters(model.node, tuple(model.predictor.labels))
    prior_information = (axes.T * precision) @ axes
    prior_score = (precision * (mean - model.parameters)) @ axes

    steps = rng.standard_normal((BURN_IN + draw_count, axes.shape[1]))
    shapes = prior.shape + np.where(has_own_sigma, sizes, sizes.sum()) / 2
    precisions, weights = rng.standard_gamma(shapes, (len(steps), cell_count)), model.sigmas**-2.0
    for i in range(len(steps)):  # Each iteration overwrites its random numbers with its draws.
        gram = np.tensordot(weights, grams, 1)
        information = gram[:-1, :-1] + prior_information
        noise = np.linalg.cholesky(information) @ steps[i]
        steps[i] = np.linalg.solve(information, gram[:-1, -1] + prior_score + noise)
        contrast = np.append(steps[i], -1.0)
        squares = grams @ contrast @ contrast
        precisions[i] /= prior.rate + np.where(has_own_sigma, squares, squares.sum()) / 2
        weights = precisions[i]
    return model, model.parameters + steps[BURN_IN:] @ axes.T, precisions[BURN_IN:] ** -0.5


def _resample_by_importance(
    blank: Any, rows: Dataset, prior: Prior, rng: np.random.Generator, draw_count: int
) -> tuple[Family, FloatArray, FloatArray]:
    """Draw from a t distribution that adapts to the importance weights, and resample by them."""
    model = blank.refit(rows)
    mean, precision = prior.get_normal_parameters(model.node, tuple(model.predictor.labels))
    if model.separated:  # A flat prior would leave the posterior improper.
        weak_precision = (standardize_columns(model.build_problem(rows)).units / PRIOR_SD) ** 2
        precision[1:] = np.where(precision[1:] > 0, precision[1:], weak_precision)
    repeats = [model.shape[0], *[model.shape[1]] * model.predictor.width]
    mean, precision = mean.repeat(repeats), precision.repeat(repeats)
    axes = model.factor_covariance()
    size, count = axes.shape[1], max(2 * draw_count, 4000)
    covariance = np.linalg.inv(np.eye(size) + (axes.T * precision) @ axes)
    center, df = covariance @ (precision * (mean - model.parameters) @ axes), 5 + 2 * size

    for _ in range(MAX_ADAPTATIONS):
        standard = rng.standard_normal((count, size)) / np.sqrt(rng.chisquare(df, (count, 1)) / df)
        steps = center + standard @ np.linalg.cholesky(covariance).T
        proposals = model.parameters + steps @ axes.T
        log_weights = _compute_log_likelihoods(model, rows, proposals)
        log_weights -= (proposals - mean) ** 2 @ precision / 2
        log_weights += (df + size) / 2 * np.log1p(np.sum(standard**2, axis=1) / df)
        weights = np.exp(log_weights - log_weights.max())
        efficiency = compute_effective_sample_size(weights) / count
        if efficiency > TARGET_EFFICIENCY:
            break
        # Truncated weights (Ionides, 2008) keep a few proposals from collapsing the covariance.
        weights = np.minimum(weights, np.sort(weights)[-int(MIN_EFFICIENCY * count) - 5 * size])
        center = np.average(steps, axis=0, weights=weights + np.finfo(float).tiny)
        covariance = np.atleast_2d(np.cov(steps.T, aweights=weights + np.finfo(float).tiny, ddof=0))
    if efficiency < MIN_EFFICIENCY:
        raise UndeterminedError(
            f"The posterior for {model.node!r} is too far from normal to sample. Merge rare "
            "levels, remove a parent, or give a Prior with a precision."
        )
    # Systematic resampling repeats as few proposals as the weights allow.
    quantiles = (np.arange(draw_count) + rng.random()) / draw_count * weights.sum()
    parameters = proposals[np.searchsorted(weights.cumsum()[:-1], quantiles)]
    return model, parameters, np.tile(model.auxiliary, (draw_count, 1))


def _compute_log_likelihoods(model: Family, rows: Dataset, parameters: FloatArray) -> FloatArray:
    """Return the log-likelihood of each row of `parameters`. Equal rows of data are scored once."""
    was_set = rows.intervened.get(model.node, np.zeros(len(rows), np.bool_))
    distinct, counts = np.unique(rows.values[~was_set].T, axis=1, return_counts=True)
    log_likelihoods = np.full(len(parameters), -np.inf)
    valid = np.flatnonzero((model.constrain_parameters(parameters.T) == parameters.T).all(axis=0))
    for block in split_blocks(len(valid), len(counts) * model.shape[0]):
        draws = model.with_parameters(parameters[valid[block]].T[:, :, None])
        log_likelihoods[valid[block]] = (
            draws.log_density(distinct[-1], distinct[:-1, None]) @ counts
        )
    return log_likelihoods
