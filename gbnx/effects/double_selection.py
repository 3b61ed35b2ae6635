"""Double selection of the terms of a regression (Belloni, Chernozhukov and Hansen, 2014).

An omitted term biases an effect if it predicts both the cause and the outcome, so a term is kept if
it predicts either. Each of the two selections is a forward selection by the robust score test.
"""

from collections.abc import Hashable, Sequence
from itertools import combinations

import numpy as np
from scipy.special import chdtrc

from gbnx.effects.model_frame import ModelFrame, Regressor, VariableTerm, list_main_effects
from gbnx.regressions.score_tests import TermSelector
from gbnx.support.linear_algebra import center_columns
from gbnx.support.types import FloatArray, Nodes

FAMILYWISE_ALPHA = 0.05
"""The probability that one selection adds any irrelevant term, by Bonferroni's inequality."""

MIN_ROWS_PER_COVARIATE, MAX_UNSELECTED_COLUMNS = 10, 10
"""Within either limit, every covariate is kept, which costs little precision and omits nothing."""

MAX_SELECTED_FRACTION = 0.2
"""The fraction of the residual degrees of freedom that one selection may use."""

MAX_INTERACTING_COVARIATES = 15
"""Pairwise interactions are tried among this many, the most correlated with the response."""

MAX_SELECTION_CELLS, MIN_SELECTION_ROWS = 7_000_000, 5000
"""If rows times candidates exceed the first, selection samples the rows, down to the second."""


type Candidates = dict[tuple[Regressor, ...], float]
"""Regressors that enter together, and the significance level at which they do."""


def assign_alphas(*families: Sequence[Sequence[Regressor]]) -> Candidates:
    """Divide `FAMILYWISE_ALPHA` equally among `families`, and then among each one's members."""
    return {
        tuple(regressors): FAMILYWISE_ALPHA / len(families) / len(family)
        for family in families
        for regressors in family
    }


def list_candidates(
    frame: ModelFrame,
    covariates: Sequence[Hashable],
    response: FloatArray,
    cause_and_modifiers: Sequence[Hashable] = (),
) -> Candidates:
    """Return the nonlinear terms and the pairwise interactions of `covariates`.

    If `cause_and_modifiers` is not empty, add the nonlinear terms of its first node, and that
    node's interactions with the others.
    """
    if frame.is_linear:
        return {}

    def list_nonlinear_terms(nodes: Sequence[Hashable]) -> list[VariableTerm]:
        return [VariableTerm(v, b) for v in nodes for b in frame.bases[v].nonlinear_bases]

    def compute_association(node: Hashable) -> float:
        return float(np.abs(frame.build_main_columns(node).T @ center_columns(response)).sum())

    nonlinear = list_nonlinear_terms(covariates)
    if len(covariates) > MAX_INTERACTING_COVARIATES:
        covariates = sorted(covariates, key=compute_association)[-MAX_INTERACTING_COVARIATES:]
    families: list[list[list[Regressor]]] = [
        [[(term,)] for term in nonlinear],
        [[pair] for pair in combinations(map(VariableTerm, covariates), 2)],
        # Many weak terms can be jointly significant although none is by itself.
        [[(term,) for term in nonlinear if term.basis == "quadratic"]],
    ]
    if cause_and_modifiers:
        cause, *modifiers = map(VariableTerm, cause_and_modifiers)
        squares = [
            t for t in list_nonlinear_terms(cause_and_modifiers[1:]) if t.basis == "quadratic"
        ]
        families += [
            [[(term,)] for term in list_nonlinear_terms([cause.node])],
            [[(cause, term)] for term in modifiers + squares],
            [[(cause, term) for term in modifiers]],
        ]
    return assign_alphas(*families)


def list_borderline_candidates(frame: ModelFrame, cause: Hashable) -> Candidates:
    """Return the square of `cause`, tested without Bonferroni's correction, for model averaging.

    Curvature in the cause biases the effect even when it is too weak to be selected.
    """
    has_square = not frame.is_linear and frame.bases[cause].nonlinear_bases
    return assign_alphas([[(VariableTerm(cause, "quadratic"),)]]) if has_square else {}


def select_confounder_terms(
    frame: ModelFrame, exposures: Sequence[Hashable], covariates: Sequence[Hashable]
) -> list[Regressor]:
    """Return the main effects of `covariates`, and their terms that predict any of `exposures`.

    What these terms miss is a bias, whereas a needless column costs little precision. So a flexible
    basis is preferred to a more significant square, after which the rest would be too weak to show.
    The outcome's terms are ranked by p-value instead: a needless spline of the cause would multiply
    the standard error.
    """
    regressors = list_main_effects(covariates)
    for response in map(frame.build_main_columns, exposures):
        candidates = list_candidates(frame, covariates, response)
        regressors += select_regressors(
            frame, response, regressors, candidates, prefer_flexible=True
        )
    return regressors


def select_covariates(
    frame: ModelFrame, covariates: Nodes, cause: Hashable, outcomes: Sequence[Hashable]
) -> Nodes:
    """Return the `covariates` that predict `cause` or, given it, one of `outcomes`.

    All are returned if they are few, or if the unselected ones are jointly significant.
    """
    main_effects, df = list_main_effects(covariates), frame.residual_df
    max_columns = max(df / MIN_ROWS_PER_COVARIATE, min(MAX_UNSELECTED_COLUMNS, df / 2))
    column_count = frame.count_columns(main_effects)
    if frame.is_synthetic or column_count <= max_columns:
        return covariates
    regressions = [(frame.build_main_columns(cause), list[Regressor]())]
    regressions += [(frame.build_main_columns(v), list_main_effects([cause])) for v in outcomes]
    candidates = assign_alphas([[regressor] for regressor in main_effects])
    selected = [
        regressor
        for response, regressors in regressions
        for regressor in select_regressors(frame, response, regressors, candidates)
    ]
    if column_count < (1 - MAX_SELECTED_FRACTION) * df:
        unselected = [regressor for regressor in main_effects if regressor not in selected]
        selectors = [
            build_selector(frame, response, regressors + selected, [unselected])
            for response, regressors in regressions
        ]
        statistics, dfs = np.sum([each.compute_classical_tests() for each in selectors], axis=0)
        if chdtrc(dfs, statistics)[0] < FAMILYWISE_ALPHA:
            return covariates
    return tuple(node for node in covariates if (VariableTerm(node),) in selected)


def select_regressors(
    frame: ModelFrame,
    response: FloatArray,
    regressors: list[Regressor],
    candidates: Candidates,
    weights: FloatArray | None = None,
    *,
    prefer_flexible: bool = False,
) -> list[Regressor]:
    """Return the regressors among `candidates` that forward selection adds to `regressors`.

    `response` is a matrix. `weights` are the working weights of a link function. `prefer_flexible`
    is that of `TermSelector.add_best`.
    """
    if not candidates:
        return []
    max_rows = max(MAX_SELECTION_CELLS // len(candidates), MIN_SELECTION_ROWS)
    if len(frame) > max_rows:  # A systematic sample, in the order of the response.
        order = np.lexsort((*frame.build_columns(regressors[-1:]).T, *response.T))
        rows = np.sort(order[np.linspace(0, len(order) - 1, max_rows).astype(np.int64)])
        frame, response = frame.take_rows(rows), response[rows]
        weights = None if weights is None else weights[rows]
    residual_df = frame.residual_df - frame.count_columns(regressors)
    max_columns = max(MAX_SELECTED_FRACTION * residual_df, 1)
    groups = [group for group in candidates if 0 < frame.count_columns(group) <= max_columns]
    alphas = np.array([candidates[group] for group in groups])
    selector = build_selector(frame, response, regressors, groups, weights)
    indices = selector.select_forward(
        lambda _: alphas, max_columns, prefer_flexible=prefer_flexible
    )
    selected = dict.fromkeys(regressor for index in indices for regressor in groups[index])
    return [regressor for regressor in selected if regressor not in regressors]


def build_selector(
    frame: ModelFrame,
    response: FloatArray,
    regressors: Sequence[Regressor],
    groups: Sequence[Sequence[Regressor]],
    weights: FloatArray | None = None,
) -> TermSelector:
    """Return the score tests for adding each of `groups` to the regression on `regressors`."""
    return TermSelector(
        response,
        frame.build_columns(regressors),
        [frame.build_columns(group) for group in groups],
        weights,
        frame.table.design,
        is_within=frame.is_within,
    )
