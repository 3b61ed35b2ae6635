"""Instrumental-variable estimation, with a confidence set that is robust to weak instruments.

The confidence set inverts Moreira's (2003) conditional likelihood-ratio test, in Kleibergen's
(2005) form for robust errors. With one instrument, that is the test of Anderson and Rubin (1949),
and the estimate is the ratio of two slopes.

An effect is parameterized as the tangent of an angle, so that a finite grid reaches infinity.
"""

import math
from collections.abc import Hashable, Sequence

import numpy as np
from scipy.special import chdtrc, chdtri, fdtrc
lazy from scipy.optimize import brentq, minimize_scalar

from gbnx.effects.double_selection import (
    list_candidates,
    select_confounder_terms,
    select_regressors,
)
from gbnx.effects.effect_query import EffectQuery, OutcomeTarget
from gbnx.effects.identification_strategies import IdentificationStrategy
from gbnx.effects.mean_regression import MeanRegression
from gbnx.effects.model_frame import ModelFrame, list_main_effects
from gbnx.effects.t_mixture import QUADRATURE_PROBABILITIES, TMixture
from gbnx.fitting.rubins_rules import pool_estimates
from gbnx.regressions.fixed_effects import MIN_FIRST_STAGE_F
from gbnx.support.errors import join_names
from gbnx.support.numerics import ROUNDING_TOLERANCE
from gbnx.support.types import FloatArray

OVERIDENTIFICATION_ALPHA = 0.01  # The level at which instruments are reported to disagree.

_ANGLE_GRID = np.linspace(-math.pi / 2, math.pi / 2, 721)


def _fit_reduced_form(
    frame: ModelFrame, query: EffectQuery, target: OutcomeTarget, strategy: IdentificationStrategy
) -> tuple[FloatArray, FloatArray, float]:
    """Regress `target` and the cause on the instruments. Return the slopes, covariance and df."""
    responses = np.column_stack([target.build_response(frame[query.outcome]), frame[query.cause]])
    instruments, covariates = list_main_effects(strategy.through), strategy.covariates
    terms = select_confounder_terms(frame, strategy.through, covariates)
    candidates = list_candidates(frame, covariates, responses)
    terms += select_regressors(frame, responses, terms + instruments, candidates)
    fits = [MeanRegression(frame, response, terms + instruments) for response in responses.T]
    fits[0].check_estimable(strategy.through[:1])
    count = int(fits[0].is_estimable[-frame.count_columns(instruments) :].sum())
    gradients = np.eye(len(fits[0].coefficients))[-count:]
    errors = [fit.compute_influence(gradient) for fit in fits for gradient in gradients]
    influences, dfs = zip(*errors, strict=True)
    covariance, max_df = frame.compute_covariance(np.column_stack(influences))
    return np.ravel([fit.coefficients[-count:] for fit in fits]), covariance, min(max_df, *dfs)


class InstrumentedEffect(TMixture):
    """The effect on `target`, from the reduced forms of the imputed `frames`.

    As a distribution it is the Wald approximation, whose standard error assumes strong instruments.
    Its interval and p-value do not.
    """

    def __init__(
        self,
        frames: Sequence[ModelFrame],
        query: EffectQuery,
        target: OutcomeTarget,
        strategy: IdentificationStrategy,
    ) -> None:
        reduced_forms = [_fit_reduced_form(frame, query, target, strategy) for frame in frames]
        slopes, covariances, dfs = map(np.array, zip(*reduced_forms, strict=True))
        slopes, covariance, df = pool_estimates(slopes, covariances, dfs.mean())
        # A ridge at the level of rounding error keeps the covariance of an exact fit invertible.
        covariance = covariance + np.diag(1e-14 * (covariance.diagonal() + slopes**2))
        self._count = count = len(slopes) // 2  # Of the instruments' columns.
        scales = np.repeat(np.sqrt(covariance.diagonal()[[0, count]]), count)
        self._slopes, self._covariance = slopes / scales, covariance / np.outer(scales, scales)
        before, after = query.contrast_values
        # The effect at a ratio of 1 between the standardized slopes.
        self._unit = target.multiplier * (after - before) * scales[0] / scales[count]
        self._angle, self._minimum = self._minimize_statistic()

        ratio, first_stage = math.tan(self._angle), self._slopes[count:]
        contrast = np.kron([1, -ratio], np.eye(count))
        variance = contrast @ self._covariance @ contrast.T
        information = first_stage @ np.linalg.solve(variance, first_stage)
        super().__init__(self._unit * ratio, abs(self._unit) / math.sqrt(information), df)

    @property
    def p_value(self) -> float:
        """The p-value of no effect."""
        return self._compute_p_values(0.0).item()

    def compute_interval(self, tail: float) -> tuple[float, float]:
        """Return the convex hull of the confidence set of level ``1 - 2 * tail``."""
        limits = self._find_confidence_limits(tail)
        return limits[0], limits[-1]

    def find_rejected_range(self, tail: float) -> tuple[float, float] | None:
        """Return the widest range of rejected effects inside the interval, if there is one."""
        limits = self._find_confidence_limits(tail)
        ranges = zip(limits[1:-1:2], limits[2::2], strict=True)
        return max(ranges, key=lambda bounds: bounds[1] - bounds[0], default=None)

    def list_cautions(self, cause: Hashable, instruments: Sequence[Hashable]) -> list[str]:
        """Report weak instruments, and a rejection of the overidentifying restrictions."""
        cautions, names, count = [], join_names(instruments), self._count
        first_stage_f = self._compute_statistics(math.pi / 2)[0].item() / count
        if first_stage_f < MIN_FIRST_STAGE_F:
            cautions.append(
                f"As an instrument for {cause!r}, {names} is weak (F = {first_stage_f:.2g}). The "
                "interval allows for that; the estimate and its standard error do not."
            )
        if count > 1 and (p := chdtrc(count - 1, self._minimum)) < OVERIDENTIFICATION_ALPHA:
            cautions.append(
                f"The instruments {names} give different effects (p = {p:.1g}). One may affect the "
                "outcome by another path, or the effect may differ among the rows."
            )
        return cautions

    def _minimize_statistic(self) -> tuple[float, float]:
        """Return the angle that minimizes the Anderson-Rubin statistic, and that minimum."""
        if self._count == 1:
            return math.atan(self._slopes[0] / self._slopes[1]), 0.0
        start = _ANGLE_GRID[self._compute_statistics(_ANGLE_GRID)[0].argmin()]
        step = _ANGLE_GRID[1] - _ANGLE_GRID[0]
        result = minimize_scalar(
            lambda offset: self._compute_statistics(start + offset)[0].item(),
            bounds=(-step, step),
            options={"xatol": ROUNDING_TOLERANCE},
        )
        return math.atan(math.tan(start + result.x)), float(result.fun)

    def _compute_statistics(self, angles: FloatArray | float) -> tuple[FloatArray, FloatArray]:
        """Return the Anderson-Rubin statistic and the conditioning statistic at each angle."""
        cos, sin, identity = np.cos(angles), np.sin(angles), np.eye(self._count)

        def compute_wald(
            direction: list[FloatArray], vector: FloatArray, matrix: FloatArray
        ) -> FloatArray:
            contrasts = np.kron(np.column_stack(direction)[:, None], identity)
            values = (contrasts @ vector)[..., None]
            return (values.mT @ np.linalg.solve(contrasts @ matrix @ contrasts.mT, values))[:, 0, 0]

        slopes, covariance = self._slopes, self._covariance
        precision = np.asarray(np.linalg.inv(covariance), np.float64)
        return (
            compute_wald([cos, -sin], slopes, covariance),
            compute_wald([sin, cos], precision @ slopes, precision),
        )

    def _compute_p_values(self, angles: FloatArray | float) -> FloatArray:
        """Return the p-value of the conditional likelihood-ratio test at each angle."""
        statistics, conditioning = self._compute_statistics(angles)
        likelihood_ratio = np.maximum(statistics - self._minimum, 0.0)[:, None]
        chi_squares = chdtri(self._count - 1, QUADRATURE_PROBABILITIES) if self._count > 1 else 0.0
        total = likelihood_ratio + conditioning[:, None] + np.finfo(float).tiny
        thresholds = np.maximum(likelihood_ratio * (1 - chi_squares / total), 0.0)
        return np.asarray(fdtrc(1, self.df, thresholds).mean(axis=1))

    def _find_confidence_limits(self, tail: float) -> list[float]:
        """Return the sorted endpoints of the intervals that make up the confidence set."""
        angles = np.sort(np.append(_ANGLE_GRID, self._angle))
        accepted = self._compute_p_values(angles) > 2 * tail
        crossings = np.flatnonzero(accepted[:-1] != accepted[1:])
        roots = [
            brentq(
                lambda angle: self._compute_p_values(angle).item() - 2 * tail, *angles[i : i + 2]
            )
            for i in crossings
        ]
        limits = [self._unit * math.tan(root) for root in roots]
        if accepted[0]:  # Both ends of the grid are the same, infinite effect.
            limits += [-math.inf, math.inf]
        return sorted(limits)
