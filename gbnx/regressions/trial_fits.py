"""A fast logistic regression for model selection. Its estimates are never reported."""

from typing import NamedTuple

import numpy as np

from gbnx.regressions.likelihoods import PRIOR_SD, ScoreResiduals
from gbnx.support.linear_algebra import add_constant, compute_logit_information
from gbnx.support.numerics import MAX_ITERATIONS
from gbnx.support.types import FloatArray

MAX_TRIAL_LEVELS = 4
"""Rarer levels are pooled, since the cost of a step grows with the square of their number."""

_TOLERANCE = 0.01  # Of the Newton decrement, in units of deviance.


class TrialFit(NamedTuple):
    """The weighted deviance, the `scores` for a score test, and the log odds for a warm start."""

    deviance: float
    scores: ScoreResiduals
    log_odds: FloatArray


def fit_trial_logit(
    response: FloatArray, columns: FloatArray, weights: FloatArray, start: FloatArray | None = None
) -> TrialFit:
    """Fit a multinomial logit of `response`, which holds any codes, on standardized `columns`.

    The prior of `PRIOR_SD` keeps separated levels finite. `start` is the `log_odds` of a similar
    fit to the same rows.
    """
    _, codes, counts = np.unique(response, return_inverse=True, return_counts=True)
    ranks = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), MAX_TRIAL_LEVELS - 1)[codes]
    observed = ranks == np.arange(1, max(int(ranks.max()), 1) + 1)[:, None]
    exog, ridge = add_constant(columns).T, PRIOR_SD**-2
    slopes = np.zeros((len(observed), len(exog)))
    log_odds = np.zeros(observed.shape) if start is None else start
    for step_index in range(MAX_ITERATIONS + 1):
        odds = np.exp(log_odds)
        total = 1 + odds.sum(axis=0)
        probabilities = odds / total
        residuals = working = observed - probabilities
        if not step_index:  # No slopes give `start`, so this step is reweighted least squares.
            working = working + probabilities * (log_odds - (probabilities * log_odds).sum(axis=0))
        gradient = (working * weights @ exog.T - ridge * slopes).ravel()
        information = compute_logit_information(exog, probabilities, weights)
        step = np.linalg.solve(information + ridge * np.eye(slopes.size), gradient)
        if step_index == MAX_ITERATIONS or (step_index and step @ gradient < _TOLERANCE):
            break
        slopes += step.reshape(slopes.shape)
        log_odds = (slopes @ exog).clip(-30, 30)
    deviance = 2 * float(weights @ (np.log(total) - np.sum(observed * log_odds, axis=0)))
    variances = np.sum(probabilities * (1 - probabilities), axis=0)
    return TrialFit(deviance, ScoreResiduals(residuals.T, residuals.T, variances), log_odds)
