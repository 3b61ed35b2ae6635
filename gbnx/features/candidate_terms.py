"""The bases in which a variable can enter a regression whose terms are selected from the data."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from gbnx.data.levels import MAX_LEVELS
from gbnx.features.bases import (
    MAX_KNOT_VALUES,
    build_nonlinear_basis,
    select_knots,
)
from gbnx.support.encodings import build_indicators
from gbnx.support.types import FloatArray

type Basis = Literal["main", "quadratic", "log", "spline", "fine spline", "threshold", "saturated"]
"""The main effect is the standardized variable, or indicators of its levels. The others add to it.

"threshold" indicates values above the minimum, which separates no exposure from a little.
"saturated" gives each distinct value its own mean, as numeric codes of categories require.
"""

FINE_KNOT_COUNT = 10
"""The knots of "fine spline" are at Chebyshev points of the ranks, so they crowd the tails."""

MIN_FINE_SPLINE_ROWS = 400
MIN_ROWS_PER_VALUE = 7  # For the basis "saturated", and at the minimum for "threshold".


@dataclass(frozen=True, eq=False)
class VariableBases:
    """The bases of one variable, with the centers, scales and knots of its `sample`."""

    sample: FloatArray
    has_levels: bool

    @cached_property
    def unique_values(self) -> FloatArray:
        """The distinct values of `sample`, in increasing order."""
        return np.unique(self.sample)

    @cached_property
    def nonlinear_bases(self) -> list[Basis]:
        """The bases besides "main" that `sample` can support."""
        values, row_count = self.unique_values, len(self.sample)
        if self.has_levels or len(values) < 3:
            return []
        is_continuous = len(values) > MAX_KNOT_VALUES
        max_values = min(MAX_LEVELS, max(row_count / MIN_ROWS_PER_VALUE, MAX_KNOT_VALUES))
        is_supported: dict[Basis, bool] = {
            "quadratic": True,
            "log": is_continuous and values[0] > 0,
            "spline": is_continuous,
            "fine spline": is_continuous and row_count >= MIN_FINE_SPLINE_ROWS,
            "threshold": is_continuous and np.sum(self.sample == values[0]) >= MIN_ROWS_PER_VALUE,
            "saturated": 3 < len(values) <= max_values,
        }
        return [basis for basis in is_supported if is_supported[basis]]

    @cached_property
    def _knots(self) -> dict[Basis, FloatArray]:
        quantiles = (1 + np.polynomial.chebyshev.chebpts2(FINE_KNOT_COUNT)) / 2
        fine_knots = select_knots(self.sample, quantiles.tolist())
        return {"spline": select_knots(self.sample), "fine spline": fine_knots}

    def build_columns(self, basis: Basis, values: FloatArray) -> FloatArray:
        """Return the columns of `basis` at `values`, with a row per column."""
        unique_values = self.unique_values
        match basis:
            case "main" if self.has_levels:
                return build_indicators(values, unique_values[1:])
            case "main":
                std = self.sample.std() if len(unique_values) > 1 else math.inf
                return np.asarray((values[None] - self.sample.mean()) / std)
            case "quadratic":
                return self.build_columns("main", values) ** 2
            case "log":  # A contrast or an imputed value may be negative.
                floor = unique_values[unique_values > 0][0] / 2
                return np.asarray(np.log(np.maximum(values[None], floor) / unique_values[-1]))
            case "spline" | "fine spline":
                return build_nonlinear_basis(values, self._knots[basis])
            case "threshold":
                return np.asarray(1.0 * (values[None] > unique_values[0]))
            case "saturated":  # Indicators of the inner values, interpolated linearly between them.
                ranks = np.arange(len(unique_values))
                distances = np.interp(values, unique_values, ranks) - ranks[1:-1, None]
                return np.asarray(np.maximum(1 - np.abs(distances), 0))
