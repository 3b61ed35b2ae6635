"""Imputation under groups or time: random intercepts, and one draw of each group-level cell."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gbnx.data.dataset import Dataset
from gbnx.families.family import Family
from gbnx.fitting.imputer import Imputer, is_deterministic, list_children
from gbnx.fitting.incremental_fits import compute_score_residuals
from gbnx.regressions.likelihoods import LOGIT_ATTENUATION
from gbnx.support.linear_algebra import (
    RANK_TOLERANCE,
    add_constant,
    center_columns,
    compute_group_means,
    solve_least_squares,
)
from gbnx.support.types import FloatArray, IntArray
lazy from gbnx.data.design.centering import remove_time_effects

MIN_BETWEEN_DF = 5
"""With fewer degrees of freedom between groups, their intercepts get a flat prior."""

MAX_LOGIT_INFLATION = 1.8
"""The largest ratio of conditional to marginal log odds: that of intercepts with an sd of 2.6."""


def draw_group_terms(imputer: Imputer, models: list[Family]) -> list[Family]:
    """Draw the random intercepts and group-level cells. Return `models` given the intercepts."""
    group_level, intercepts = imputer.table.design.group_level, RandomIntercepts(imputer, models)
    constant = [model for model in models if model.node in group_level]
    for model in constant:
        if imputer.is_missing[imputer.column_index[model.node]].any():
            _draw_group_level_cells(imputer, model, list_children(model, constant), intercepts)
    conditional = intercepts.build_models(imputer.build_table().values.T)[0]
    by_node = {model.node: model for model in conditional}
    return [by_node.get(model.node, model) for model in models]


class RandomIntercepts:
    """One draw of the group and time effects of those `models` whose noise varies within groups.

    The group effects are multivariate normal, with means that are linear in the group means of the
    upstream columns, as in Mundlak's model.

    Given a group's effect, its rows nearly determine the value of a group-level parent, and a chain
    would hardly move. So when that value changes, the effect follows its conditional mean. For a
    normal node this is the same as integrating the effect out.
    """

    def __init__(self, imputer: Imputer, models: Sequence[Family]) -> None:
        table, design = imputer.build_table(), imputer.table.design
        self._imputer, self._values = imputer, table.values.T
        self._groups = np.zeros(len(table), np.int64) if design.groups is None else design.groups
        downstream = itertools.dropwhile(lambda model: model.node in design.group_level, models)
        upstream = {p for model in models for p in model.parents} - {m.node for m in downstream}
        self._covariates = sorted(imputer.column_index[node] for node in upstream)
        models = [m for m in models if not (m.node in design.group_level or is_deterministic(m))]

        blocks = [
            _compute_working_residuals(model, table.select(imputer.get_columns(model)))
            for model in models
        ]
        residuals = np.vstack([np.empty((0, len(table))), *blocks])
        group_means = compute_group_means(residuals.T, self._groups).T
        noise = np.subtract(residuals, group_means[:, self._groups], order="C")
        residual_df = len(table) - design.group_count
        if design.time is not None:
            residual_df -= remove_time_effects(noise, design, self._groups, np.ones(len(table)))
        within = noise @ noise.T / max(residual_df, 1)
        self._offsets = residuals - noise - group_means[:, self._groups]
        if design.groups is not None:
            self._offsets += self._draw_group_effects(group_means, within)[:, self._groups]

        self._models = list[tuple[Family, slice, float]]()
        ends = itertools.accumulate(map(len, blocks), initial=0)
        for model, (start, end) in zip(models, itertools.pairwise(ends), strict=True):
            conditional, inflation = model, 1.0
            if model.is_normal:  # Its sigmas include the variance between groups.
                share = within[start, start] / np.mean(residuals[start] ** 2)
                conditional = model.with_auxiliary(model.auxiliary * share**0.5)
            elif model.link == "log odds":  # Its log odds are marginal over the groups.
                share = 1 - LOGIT_ATTENUATION * self._offsets[start:end].var()
                inflation = max(share, MAX_LOGIT_INFLATION**-2) ** -0.5
                conditional = model.with_parameters(model.parameters * inflation)
            self._models.append((conditional, slice(start, end), inflation))

    def _draw_group_effects(self, means: FloatArray, within: FloatArray) -> FloatArray:
        """Draw the effects, given the groups' mean residuals and the covariance `within` groups.

        This also keeps their distribution. Its mean has `_slopes` on the covariates, and `_basis`
        maps independent components to equations. By component and group, `_deviations` are those
        from the mean, `_precisions` are those of the mean residual, and `_reliability` is the
        effect's share of that residual's variance.
        """
        rng, sizes = self._imputer.rng, np.bincount(self._groups)
        covariates = compute_group_means(self._values[self._covariates].T, self._groups)
        std = np.sqrt(within.diagonal() + np.finfo(float).tiny)
        variances, axes = np.linalg.eigh(within / np.outer(std, std))
        root = std[:, None] * axes * np.sqrt(variances.clip(RANK_TOLERANCE))
        whitened = np.linalg.solve(root, means)

        # A Bayesian bootstrap of the groups carries the uncertainty of the effects' distribution.
        weights = rng.dirichlet(np.ones(len(sizes)))
        regressors = add_constant(center_columns(covariates))
        coefficients = solve_least_squares(regressors, whitened.T, weights).T
        residuals = whitened - coefficients @ regressors.T
        variances, axes = np.linalg.eigh(residuals * weights @ residuals.T * len(sizes))
        if (between_df := len(sizes) - regressors.shape[1]) < len(means) + MIN_BETWEEN_DF:
            variances = np.full(len(means), np.inf)
        else:
            variances = (variances / between_df - weights @ (1 / sizes)).clip(0)

        self._slopes, self._basis = root @ coefficients[:, 1:], root @ axes
        self._precisions = 1 / (variances[:, None] + 1 / sizes)
        self._reliability = (1 - self._precisions / sizes).clip(0)
        noise = np.sqrt(self._reliability / sizes) * rng.standard_normal(means.shape)
        self._deviations = self._reliability * (axes.T @ residuals) + noise
        return np.asarray(root @ (whitened - residuals + axes @ self._deviations))

    def build_models(self, values: FloatArray) -> tuple[list[Family], FloatArray]:
        """Return the models with an intercept for each row, and each group's log prior density.

        `values`, of the shape (columns, rows), may differ from the table in group-level cells.
        """
        offsets, log_prior = self._offsets, np.zeros(self._imputer.table.design.group_count)
        if (changes := values - self._values).any():
            mean_changes = compute_group_means(changes[self._covariates].T, self._groups)
            mean_shift = self._slopes @ mean_changes.T
            shift = self._compute_predictors(values) - self._compute_predictors(self._values)
            components = np.linalg.solve(self._basis, shift + mean_shift)
            absorbed = self._reliability * components
            log_prior = np.sum(self._precisions * components * (self._deviations - absorbed / 2), 0)
            offsets = offsets + (mean_shift - self._basis @ absorbed)[:, self._groups]
        return [
            replace(model, intercepts=model.intercepts[:, None] + offsets[span] * inflation)
            for model, span, inflation in self._models
        ], log_prior

    def _compute_predictors(self, values: FloatArray) -> FloatArray:
        blocks = (
            _compute_mean_predictor(model, values[self._imputer.get_columns(model)], self._groups)
            for model, _, _ in self._models
        )
        return np.vstack([np.empty((0, self._imputer.table.design.group_count)), *blocks])


def _compute_working_residuals(model: Family, rows: Dataset) -> FloatArray:
    """Return each row's Newton step for the intercept, of the shape (equations, rows)."""
    if model.is_normal:
        return model.compute_residuals(rows.values[:, -1], rows.values[:, :-1].T)[1][None]
    _, scores = compute_score_residuals(model, model.build_problem(rows))
    # One row's information keeps the step finite under separation.
    information = (scores.T @ scores + np.eye(model.shape[1])) / len(rows)
    return _get_intercept_sign(model) * np.linalg.solve(information, scores.T)


def _get_intercept_sign(model: Family) -> float:
    """Return -1 if the linear predictor is subtracted from the intercepts, as from cutpoints."""
    likelihood = model.get_likelihood()
    return 1.0 if likelihood is None else likelihood.intercept_sign


def _compute_mean_predictor(model: Family, cells: FloatArray, groups: IntArray) -> FloatArray:
    """Return the group means of the linear predictor, as equivalent shifts of the intercepts."""
    predictor = model.compute_linear_predictor(cells[:-1])
    return _get_intercept_sign(model) * compute_group_means(predictor.T, groups).T


def _draw_group_level_cells(
    imputer: Imputer, model: Family, children: Sequence[Family], intercepts: RandomIntercepts
) -> None:
    """Update a group-level node, given its group-level `children` and every row of each group."""
    values, groups = imputer.build_table().values.T, np.asarray(imputer.table.groups)
    column, first_rows = imputer.column_index[model.node], np.unique(groups, return_index=True)[1]
    is_missing, present = imputer.is_missing[column], values[column].copy()

    def aggregate_model(model: Family) -> tuple[Family, FloatArray]:
        """Return a group-level `model` and its cells, as one chain with a row for each group.

        It is a regression on its terms' group means. So each group's intercept absorbs the
        difference between those and the terms of its first row.
        """
        cells = values[imputer.get_columns(model)]
        offsets = _compute_mean_predictor(model, cells, groups)
        offsets -= _compute_mean_predictor(model, cells[:, first_rows], groups[first_rows])
        shifted = (model.intercepts[:, None] + offsets)[:, None]
        return replace(model, intercepts=shifted), cells[:, None, first_rows]

    def compute_log_likelihood(candidates: FloatArray) -> FloatArray:
        values[column] = np.where(is_missing, candidates[0, groups], present)
        conditional_models, total = intercepts.build_models(values)
        for varying in conditional_models:
            if not is_deterministic(varying):
                cells = values[imputer.get_columns(varying)]
                total += np.bincount(groups, varying.log_density(cells[-1], cells[:-1]))
        for child, cells in map(aggregate_model, children):
            total += child.log_density(cells[-1], cells[:-1])[0]
        return total[None]

    draws = imputer.draw_values(*aggregate_model(model), compute_log_likelihood)
    imputer.cells[column, 0] = np.where(is_missing, draws[0, groups], present)[imputer.rows]
