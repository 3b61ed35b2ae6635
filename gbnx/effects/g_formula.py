"""The g-formula: back-door, front-door and mediation estimators.

Each fits a regression, predicts every row at both values of the cause, and averages.
"""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
lazy from statsmodels.genmod.families import Poisson

from gbnx.data.columns import KINDS
from gbnx.effects.double_selection import list_candidates
from gbnx.effects.effect_query import EffectQuery, OutcomeTarget
from gbnx.effects.frame_preparation import DerivedColumn
from gbnx.effects.identification_strategies import FRONT_DOOR, IdentificationStrategy
from gbnx.effects.mean_regression import LinearizedEstimate, MeanRegression, RowPredictions
from gbnx.effects.model_frame import Assignment, ModelFrame, Regressor, list_main_effects
from gbnx.regressions.likelihoods import GLMLikelihood, LogitLikelihood
from gbnx.support.errors import UndeterminedError
from gbnx.support.types import FloatArray

MIN_LOG_LINK_SKEWNESS = 1.0  # A nonnegative outcome above it is also fitted with a log link.
FRONT_DOOR_STRATA = 8  # The quantile bins of a continuous cause over which the formula sums.


def fit_outcome_regression(
    frame: ModelFrame,
    query: EffectQuery,
    target: OutcomeTarget,
    strategy: IdentificationStrategy,
    confounder_terms: list[Regressor],
) -> MeanRegression:
    """Regress `target` on `confounder_terms`, the cause, any mediators, and the selected terms."""
    cause, response = query.cause, target.build_response(frame[query.outcome])
    descendants = (*strategy.intermediate_confounders, *strategy.through)
    regressors = confounder_terms + list_main_effects((cause, *descendants))
    covariates = (*strategy.covariates, *descendants)
    modifiers = covariates
    if DerivedColumn.GROUP_MEAN in frame.kinds:
        modifiers += (DerivedColumn.GROUP_MEAN,)
    candidates = list_candidates(frame, covariates, response[:, None], (cause, *modifiers))
    # A fixed effect for each small group biases a logistic regression, but not a linear one.
    likelihood = None if target.value is None or frame.is_within else LogitLikelihood()
    fit = MeanRegression(frame, response, regressors, likelihood).add_candidates(candidates)
    fit.check_estimable((cause, *strategy.through))
    if target.value is not None or not _allows_log_link(frame, query.outcome):
        return fit
    try:
        log_fit = MeanRegression(frame, response, regressors, GLMLikelihood(Poisson()))
        log_fit = log_fit.add_candidates(candidates)
    except UndeterminedError:
        return fit
    weights = frame.weights / log_fit.working_weights
    return min(fit, log_fit, key=lambda each: _compute_bic(each, weights))


def _allows_log_link(frame: ModelFrame, outcome: Hashable) -> bool:
    """Return whether `outcome` is nonnegative, and is skewed or has a family with a log link."""
    if frame.is_linear or frame.is_within or frame[outcome].min() < 0:
        return False
    skewness = float(np.mean(frame.build_main_columns(outcome) ** 3))
    return KINDS[frame.kinds[outcome]].link == "log" or skewness > MIN_LOG_LINK_SKEWNESS


def _compute_bic(fit: MeanRegression, weights: FloatArray) -> float:
    """Return the BIC of the weighted residuals, up to a constant."""
    residual_sum = max(float(weights @ fit.residuals**2), np.finfo(float).tiny)
    return float(len(weights) * np.log(residual_sum) - np.log(len(weights)) * fit.residual_df)


@dataclass(frozen=True)
class GFormula:
    """The effects that follow from `fit`, the regression of the outcome."""

    fit: MeanRegression
    query: EffectQuery
    strategy: IdentificationStrategy

    def estimate_components(self) -> list[LinearizedEstimate]:
        """Return the total effect and, with mediators, the natural direct and indirect effects."""
        fit, strategy, (before, after) = self.fit, self.strategy, self.query.assignments
        if strategy.method == FRONT_DOOR:
            return [self._estimate_front_door()]
        difference = fit.predict_difference(before, after)
        direct = fit.average_predictions(difference)
        if not strategy.through:
            return [direct]
        if not fit.is_additive(strategy.intermediate_confounders + strategy.through):
            direct += self._shift_mediators(difference, {}, before)
        mediated = fit.predict_rows(after, averaged=strategy.intermediate_confounders)
        if strategy.intermediate_confounders:
            direct += self._shift_mediators(fit.predict_rows(after) - mediated, before, after)
        indirect = self._shift_mediators(mediated, before, after)
        # Only the indirect effect is dominated by a product, and so gets a skewed distribution.
        total = replace(direct + indirect, product_coefficient=0.0)
        return [total, replace(direct, product_coefficient=0.0), indirect]

    def _estimate_front_door(self) -> LinearizedEstimate:
        """Return the effect of shifting the mediators, with the cause at its observed value."""
        fit, cause = self.fit, self.query.cause
        values, cuts = fit.frame[cause], fit.frame.bases[cause].unique_values
        if fit.is_additive([cause]):  # The value of the cause cancels.
            cuts = cuts[:0]
        elif not fit.frame.has_levels(cause) and len(cuts) > FRONT_DOOR_STRATA:
            cuts = np.quantile(values, np.arange(1, FRONT_DOOR_STRATA) / FRONT_DOOR_STRATA)
        strata, estimates = np.searchsorted(cuts, values), []
        for mask in strata == np.unique(strata)[:, None]:
            median = float(np.quantile(values[mask], 0.5, method="inverted_cdf"))
            predictions = fit.predict_rows({cause: median})
            estimates.append(
                self._shift_mediators(predictions, *self.query.assignments, 1.0 * mask)
            )
        return sum(estimates[1:], estimates[0])

    def _shift_mediators(
        self,
        predictions: RowPredictions,
        start: Assignment,
        end: Assignment,
        mask: FloatArray | float = 1.0,
    ) -> LinearizedEstimate:
        """Return the mean change in `predictions` as the cause's descendants respond to it.

        The predictions are regressed on the cause and the covariates. This replaces a model of the
        mediators, which can therefore be of any kind and number. The outcome's link is kept, since
        a line through probabilities or exponentials is biased by their curvature.
        """
        fit, covariates, response = self.fit, self.strategy.covariates, predictions.values
        nodes = (self.query.cause, *covariates)
        regressors = [each for each in fit.regressors if all(term.node in nodes for term in each)]
        candidates = list_candidates(fit.frame, covariates, response[:, None], nodes)
        try:
            second_stage = MeanRegression(fit.frame, response, regressors, predictions.likelihood)
            second_stage = second_stage.add_candidates(candidates)
        except UndeterminedError:  # The predictions are too extreme for the link.
            second_stage = MeanRegression(fit.frame, response, regressors)
            second_stage = second_stage.add_candidates(candidates)
        difference = second_stage.predict_difference(start, end)
        return second_stage.average_predictions(difference, mask, (fit, predictions))
