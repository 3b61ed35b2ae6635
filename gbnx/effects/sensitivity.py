"""Diagnostics of an adjusted estimate: overlap, and sensitivity to an unmeasured confounder."""

import math

import numpy as np

from gbnx.effects.effect_query import EffectQuery
from gbnx.effects.mean_regression import MeanRegression
from gbnx.effects.model_frame import ModelFrame, Regressor
from gbnx.features.bases import MAX_KNOT_VALUES
from gbnx.regressions.likelihoods import LogitLikelihood

MAX_UNSUPPORTED_FRACTION = 0.15
"""Overlap is reported as poor if a contrast value is unsupported in more of the rows."""

MIN_RELATIVE_PROPENSITY = 0.1
"""A level is unsupported in a row whose propensity is below this fraction of its frequency."""

MIN_TAIL_PROBABILITY = 0.001
"""A continuous value is unsupported in a row if it requires a residual further into a tail."""


def compute_robustness_value(fit: MeanRegression, query: EffectQuery) -> float:
    """Return Cinelli and Hazlett's (2020) robustness value, for least squares on the same terms."""
    frame = fit.frame
    fit = MeanRegression(frame, fit.response, fit.regressors) if fit.likelihood else fit
    gradient = frame.weights @ fit.predict_difference(*query.assignments).jacobian
    explained_sum = (gradient @ fit.coefficients) ** 2 / (gradient @ fit.inverse_gram @ gradient)
    residual_sum = frame.weights @ fit.residuals**2
    # This is (sqrt(f^4 + 4 f^2) - f^2) / 2 for the partial f^2, without the cancellation.
    return 2 / (1 + math.sqrt(1 + 4 * residual_sum / explained_sum)) if explained_sum else 0.0


def check_overlap(frame: ModelFrame, query: EffectQuery, regressors: list[Regressor]) -> list[str]:
    """Return a caution if the contrast extrapolates, overall or given the `regressors`."""
    if frame.is_synthetic:
        return []
    cause, values = query.cause, frame[query.cause]
    for value in query.contrast_values:
        if not values.min() <= value <= values.max():
            return [
                f"{cause!r} ranges from {values.min():.4g} to {values.max():.4g}, so the effect of "
                f"setting it to {value:g} is an extrapolation."
            ]
    if not regressors:
        return []
    unique_values, contrast = frame.bases[cause].unique_values, np.array(query.contrast_values)
    is_discrete = len(unique_values) <= MAX_KNOT_VALUES and np.isin(contrast, unique_values).all()
    if frame.has_levels(cause) or is_discrete:
        likelihood = None if frame.is_within else LogitLikelihood()
        indicators = 1.0 * (values == contrast[:, None])
        propensities = indicators - [
            MeanRegression(frame, indicator, regressors, likelihood).residuals
            for indicator in indicators
        ]
        is_unsupported = MIN_RELATIVE_PROPENSITY * indicators.mean(axis=1) > propensities.T
    else:
        residuals = MeanRegression(frame, values, regressors).residuals
        low, high = np.quantile(residuals, [MIN_TAIL_PROBABILITY, 1 - MIN_TAIL_PROBABILITY])
        required_residuals = contrast - (values - residuals)[:, None]
        is_unsupported = (required_residuals < low) | (required_residuals > high)
    fraction = np.average(is_unsupported.any(axis=1), weights=frame.weights)
    if fraction <= MAX_UNSUPPORTED_FRACTION:
        return []
    return [
        f"The two settings of {cause!r} hardly overlap: for {fraction:.0%} of the rows, one of "
        "them is seldom or never observed with similar covariates. There the estimate depends on "
        "the form of the regression."
    ]
