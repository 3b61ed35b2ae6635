"""Prediction and densities for the rows of an array, in a network of any families.

`values` has a column per node. NaN is a missing value, and a level is the number that represents
it. Inputs are not validated.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
lazy from scipy.special import ndtri

from gbnx.families.network import Network
from gbnx.inference.forecasts import Forecast
from gbnx.inference.gaussian.precision import PrecisionSolver
from gbnx.inference.gaussian.rows import (
    compute_gaussian_log_densities,
    predict_from_all,
    predict_from_parents,
    solve_patterns,
)
from gbnx.support.types import BoolArray, FloatArray, IntArray
lazy from gbnx.inference.mixed.tables import compute_mixed_log_densities, predict_mixed


def predict_rows(
    network: Network,
    values: FloatArray,
    targets: IntArray,
    predictors: str = "all",
    quantiles: Sequence[float] | FloatArray = (),
) -> Forecast:
    """Return the distribution of each target, from "all" other values or from its "parents"."""
    quantile_levels = np.array(quantiles, np.float64)
    if network.is_mixed:
        return predict_mixed(network, values, targets, predictors, quantile_levels)
    if predictors == "all":
        mean, variance = predict_from_all(PrecisionSolver(network), values, targets)
    else:
        mean, variance = predict_from_parents(network, values, targets)
    std, scores = np.sqrt(variance), ndtri(quantile_levels) if len(quantiles) else quantile_levels
    quantile_values = mean + scores[:, None, None] * std
    return Forecast(mean, std, np.zeros(mean.shape), quantile_levels, quantile_values, {})


def compute_log_densities(network: Network, values: FloatArray) -> FloatArray:
    """Return the log density of the observed values of each row, in the user's units."""
    if network.is_mixed:
        return compute_mixed_log_densities(network, values)[0]
    return compute_gaussian_log_densities(network, values)


def check_rows_possible(network: Network, values: FloatArray, index: pd.Index) -> None:
    """Refuse a row in which a node without noise contradicts its equation."""
    if np.isnan(values[:, network.is_deterministic]).all():
        return
    is_impossible = compute_log_densities(network, values) == -np.inf
    if is_impossible.any() and not network.is_mixed:  # The closed form can name the node.
        row = is_impossible.argmax()
        _, conditional = next(solve_patterns(network, values[row, None]))
        conditional.check_conflicts(f"Row {index.tolist()[row]!r}")
    check_rows_answered(is_impossible[:, None], index)


def check_rows_answered(is_unanswered: BoolArray, index: pd.Index) -> None:
    """Refuse the first row that has a cell in `is_unanswered`: its evidence has probability 0."""
    if is_unanswered.any():
        raise ValueError(
            f"Row {index.tolist()[is_unanswered.any(axis=1).argmax()]!r} is impossible: the model "
            "gives its observed cells no probability. Correct them, or mark one as missing."
        )
