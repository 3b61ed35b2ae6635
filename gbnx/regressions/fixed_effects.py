"""Slopes net of group and time fixed effects, by control columns (Mundlak, 1978).

A control is the part of a column that may be correlated with the fixed effects. Beside the
controls, a column that varies within groups gets its within slope, and one that does not is
compared between groups.
"""

from functools import cached_property

import numpy as np
lazy from scipy.special import fdtrc

from gbnx.regressions.covariance import estimate_autocorrelation
from gbnx.regressions.problem import RegressionProblem
from gbnx.support.linear_algebra import (
    RANK_TOLERANCE,
    add_constant,
    center_columns,
    compute_cross_products,
    find_independent_columns,
    invert_gram,
    residualize,
    solve_least_squares,
)
from gbnx.support.types import BoolArray, FloatArray, IntArray
lazy from gbnx.data.design.centering import remove_time_effects

MIN_FIRST_STAGE_F = 10.0
"""Instruments with a smaller F statistic are weak, by the rule of Staiger and Stock (1997)."""

TREND_ALPHA = 1e-4
"""Time is controlled for if it explains the response at this level, given the columns."""

CONFOUNDING_TREND_ALPHA = 0.1
"""The level instead if a column has a trend at `TREND_ALPHA`, and the model has no lags."""

MAX_PERIOD_COLUMNS = 50
"""The most period indicators in a hat matrix, whose cost grows with their square."""


class FixedEffects:
    """The split of a problem's columns, which must be centered and linearly independent.

    Least squares on a panel with lags also gets instruments against Nickell's bias.

    Attributes
    ----------
    groups
        Each row's group, which is 0 without any.
    exogenous
        The part of the columns that is uncorrelated with the fixed effects.
    is_between
        Flags the columns that add no variation within groups.
    time_df, time_effect
        The number of time effects that are controlled for, and the part of the response that they
        explain and the columns do not.
    """

    time_df = 0
    time_effect: FloatArray | float = 0.0

    def __init__(self, problem: RegressionProblem) -> None:
        self.problem, design = problem, problem.design
        columns, weights = problem.columns, problem.unequal_weights
        self.groups = np.zeros(len(columns), np.int64) if design.groups is None else design.groups
        within = columns if design.groups is None else center_columns(columns, weights, self.groups)
        self.is_between = is_between = ~_find_nonzero_independent(within, columns)
        instruments = within[:, ~is_between] if is_between.any() else within
        # A column may vary within groups only as others do, as age does with the visit. What is
        # then constant within groups is their difference.
        slopes = solve_least_squares(instruments, within[:, is_between], weights)
        between = columns[:, is_between] - columns[:, ~is_between] @ slopes
        if design.time is not None and instruments.size:
            instruments = self._control_for_time(instruments)
            if problem.likelihood is None and design.group_count > 1 and design.lagged:
                instruments = _build_panel_instruments(instruments, self.groups, problem.weights)
        self.exogenous = within
        if instruments is not within:
            instruments = np.hstack([instruments, between])
            self.exogenous = columns - residualize(columns, instruments, weights)

    @cached_property
    def row_weights(self) -> FloatArray:
        """Each row's weight in the intercept and in each slope of least squares."""
        exog, weights = add_constant(self.exogenous), self.problem.weights
        return np.transpose(invert_gram(compute_cross_products(exog, weights)) @ exog.T * weights)

    def build_controls(self) -> FloatArray:
        """Return the linearly independent parts of the columns that are not `exogenous`."""
        columns = self.problem.columns
        controls = columns - self.exogenous
        return controls[:, _find_nonzero_independent(controls * ~self.is_between, columns)]

    def build_time_columns(self) -> tuple[FloatArray, FloatArray | float]:
        """Return the columns that `time_effect` was fitted on, and each row's further leverage.

        Past `MAX_PERIOD_COLUMNS`, periods get no indicators, and only their diagonal leverage.
        """
        time, weights = self.problem.design.time, self.problem.weights
        if time is None or not self.time_df:
            return self.exogenous[:, :0], 0.0
        periods, codes, sizes = np.unique(time, return_inverse=True, return_counts=True)
        if self.time_df >= MAX_PERIOD_COLUMNS:
            shares = weights / np.bincount(codes, weights)[codes]
            return self.exogenous[:, :0], np.where(sizes[codes] > 1, shares, 0.0)
        columns = time[:, None] if self.time_df == 1 else time[:, None] == periods[1:]
        return center_columns(columns.astype(np.float64), weights, self.groups), 0.0

    def _control_for_time(self, columns: FloatArray) -> FloatArray:
        """Return `columns` net of time, and set `time_df` and `time_effect`, if time matters.

        A model has no node for time, so needless controls would spoil its forecasts.
        """
        problem, design = self.problem, self.problem.design
        response = center_columns(problem.response[:, None], problem.weights, design.groups)
        variables = np.vstack([columns.T, response.T])
        detrended = variables.copy()
        time_df = remove_time_effects(detrended, design, self.groups, problem.weights)
        residual_df = len(columns) - len(variables) - time_df - design.group_count + 1
        before, after = (
            compute_cross_products(rows.T, problem.unequal_weights)
            for rows in (variables, detrended)
        )
        if not time_df or residual_df < 1 or not find_independent_columns(after[:-1, :-1]).all():
            return columns

        def compute_p_value(null: FloatArray, alternative: FloatArray) -> float:
            """Return the F test of time, for two combinations of the variables."""
            residual_sum = alternative @ after @ alternative + np.finfo(float).tiny
            residual_sum += RANK_TOLERANCE * (null**2 @ before.diagonal())
            gain = max(float(null @ before @ null / residual_sum) - 1, 0.0) / time_df
            # Autocorrelation can mimic a linear trend, so it lowers the effective sample size.
            rho = estimate_autocorrelation(alternative @ detrended, design).clip(0) * (time_df == 1)
            df = residual_df * (1 - rho) / (1 + rho)
            return float(fdtrc(time_df, df, gain * df))

        # These combinations are the residuals of the response, without and with the time effects.
        null, alternative = (
            np.append(-invert_gram(gram[:-1, :-1]) @ gram[:-1, -1], 1.0) for gram in (before, after)
        )
        may_confound = not design.lagged and any(
            compute_p_value(unit, unit) < TREND_ALPHA for unit in np.eye(len(variables))[:-1]
        )
        alpha = CONFOUNDING_TREND_ALPHA if may_confound else TREND_ALPHA
        if compute_p_value(null, alternative) >= alpha:
            return columns
        self.time_df, self.time_effect = time_df, alternative @ variables - alternative @ detrended
        return detrended[:-1].T


def _find_nonzero_independent(parts: FloatArray, columns: FloatArray) -> BoolArray:
    """Flag the independent `parts` of `columns` that are more than their rounding error."""
    gram = compute_cross_products(parts)
    is_nonzero = gram.diagonal() > RANK_TOLERANCE * np.vecdot(columns.T, columns.T)
    return find_independent_columns(gram * np.outer(is_nonzero, is_nonzero))


def _build_panel_instruments(
    within: FloatArray, groups: IntArray, weights: FloatArray
) -> FloatArray:
    """Return backward-demeaned instruments for forward orthogonal deviations.

    A group's mean includes each row's future, which depends on the row's noise if there are lags.
    The past does not. If it is a weak instrument, as for a random walk, `within` is returned.
    """
    sizes = np.bincount(groups)
    first_rows = (sizes.cumsum() - sizes)[groups]
    past_count = (np.arange(len(groups)) - first_rows)[:, None]
    future_count = sizes[groups, None] - 1 - past_count

    def sum_past(values: FloatArray) -> FloatArray:
        totals = values.cumsum(axis=0) - values
        return np.asarray(totals - totals[first_rows])

    innovations = within - sum_past(within) / np.maximum(past_count, 1)
    innovations *= (past_count > 0) * weights[:, None] / (future_count + 1)
    instruments = (innovations * future_count - sum_past(innovations)) / weights[:, None]
    explained = compute_cross_products(within - residualize(within, instruments, weights), weights)
    r_squared = np.linalg.eigvals(invert_gram(compute_cross_products(within, weights)) @ explained)
    is_strong = r_squared.real.min() * (len(groups) - len(sizes)) > MIN_FIRST_STAGE_F
    return instruments if is_strong else within
