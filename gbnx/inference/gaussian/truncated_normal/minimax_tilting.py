"""Shifting a sequential sampler of a truncated normal so that its weights are most even.

This is the minimax exponential tilting of Z. I. Botev (2017), "The normal law under linear
restrictions: simulation and estimation via minimax tilting".
"""

import numpy as np

from gbnx.inference.gaussian.truncated_normal.univariate import UnivariateTruncatedNormal
from gbnx.support.numerics import TOLERANCE
from gbnx.support.types import FloatArray

MAX_TRIAL_STEPS = 500
"""The limit on Newton steps and their halvings. Only a nearly singular box takes over 100."""


def find_minimax_tilt(
    factor: FloatArray, low: FloatArray, high: FloatArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the minimax tilt for ``low < factor @ z < high``.

    `factor` is lower triangular with a unit diagonal. All arrays start with an axis of parameter
    draws, which are solved in one batch.

    Returns
    -------
    tilt, point, log_weight
        `point` has the largest importance weight, `log_weight`.

    Notes
    -----
    The tilt and the point form a saddle of the log weight. Any tilt is the best one for the point
    that the sampler reaches through its successive means, which lies inside the box. That leaves a
    concave maximization, by damped Newton steps.
    """
    inverse = np.asarray(np.linalg.inv(factor), np.float64)
    tilt, step, point, variance, log_mass = np.zeros((5, *low.shape))
    best = np.full(len(low), -np.inf)
    for _ in range(MAX_TRIAL_STEPS):
        for k in range(low.shape[1]):
            center = tilt[:, k] + np.vecdot(factor[:, k, :k], point[:, :k])
            intervals = UnivariateTruncatedNormal(low[:, k] - center, high[:, k] - center)
            mean, variance[:, k] = intervals.compute_moments()
            point[:, k], log_mass[:, k] = tilt[:, k] + mean, intervals.log_mass
        mean = point - tilt
        log_weight = (log_mass + tilt * (tilt / 2 - point)).sum(axis=1)
        gradient = np.vecmat(mean, factor) - point
        jacobian = factor.mT * (1 - variance[:, None]) + inverse * variance[:, None]
        center_step = np.linalg.solve(jacobian, gradient[:, :, None])[:, :, 0]
        point_step = np.matvec(inverse, variance * center_step)
        rounding_error = 1e-14 * (mean**2 + point**2).sum(axis=1)
        is_better = log_weight >= best - rounding_error
        is_converged = is_better & (np.vecdot(gradient, point_step) <= TOLERANCE + rounding_error)
        if is_converged.all():
            tilt[:, -1] = 0
            return tilt, point, log_weight
        # After a step that made it worse, go back half the way.
        best = np.where(is_better, log_weight, best)
        newton_step = point_step + (1 - variance) * center_step
        step = np.where(is_better[:, None], newton_step, step / 2) * ~is_converged[:, None]
        tilt += np.where(is_better[:, None], step, -step)
    raise ValueError(
        "The search for the likeliest point within the intervals did not converge: they are too "
        "remote for floating-point numbers. Widen or drop one."
    )
