"""A validated query: the two values of the cause to compare, and the responses to average."""

import math
import numbers
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.special import ndtri

from gbnx.data.levels import are_numbers, encode_cells, find_level_codes, get_level_values
from gbnx.effects.model_frame import ModelFrame
from gbnx.support.errors import join_names
from gbnx.support.types import FloatArray

MAX_GRID_VALUES = 20
"""The default contrast of a cause with at most this many distinct values uses two of them."""


class OutcomeTarget(NamedTuple):
    """A response: the outcome itself, or the indicator of the `level` that is coded as `value`.

    The effect on the response is multiplied by `multiplier`.
    """

    value: float | None = None
    level: Any = None
    multiplier: float = 1.0

    def build_response(self, outcome_values: FloatArray) -> FloatArray:
        """Return the response for each of `outcome_values`."""
        return outcome_values if self.value is None else 1.0 * (outcome_values == self.value)


class EffectQuery:
    """Validates `contrast` and `outcome_level`, or chooses their defaults from `frame`.

    Attributes
    ----------
    contrast_values, assignments
        The numeric codes of `contrast`, and the cause at each of them.
    target, level_targets
        The reported response, and one for each level of an outcome that has more than two.
    """

    def __init__(
        self,
        frame: ModelFrame,
        cause: Hashable,
        outcome: Hashable,
        contrast: Any,
        outcome_level: Any,
    ) -> None:
        for node in (cause, outcome):
            if len(np.unique(_get_observed(frame, node))) < 2:
                raise ValueError(f"{node!r} does not vary, so there is no effect to estimate.")
        error = ValueError(f"contrast must be two different values of {cause!r}, not {contrast!r}.")
        if contrast is not None and (isinstance(contrast, str) or np.shape(contrast) != (2,)):
            raise error
        if frame.has_levels(cause) or not are_numbers(frame.table.levels.get(cause, ())):
            values, levels = _encode_levels(frame, cause, contrast), frame.table.levels_of(cause)
            contrast = [levels[code] for code in find_level_codes(values, levels)]
        else:
            contrast = _choose_default_contrast(frame, cause) if contrast is None else contrast
            if not all(isinstance(x, numbers.Real) and math.isfinite(x) for x in contrast):
                raise error
            values = np.array(contrast, np.float64)
        if values[0] == values[1]:
            raise error
        self.cause, self.outcome = cause, outcome
        self.contrast, self.contrast_values = tuple(contrast), tuple(values.tolist())
        self.assignments = {cause: self.contrast_values[0]}, {cause: self.contrast_values[1]}
        self.target, observed = _select_target(frame, outcome, outcome_level)
        self.level_targets = observed if len(observed) > 2 else []


def _get_observed(frame: ModelFrame, node: Hashable) -> FloatArray:
    return frame[node][~np.isnan(frame[node])]


def _encode_levels(frame: ModelFrame, cause: Hashable, contrast: Any) -> FloatArray:
    """Return the codes of the levels in `contrast`; by default, of the first two observed ones."""
    levels, observed = frame.table.levels_of(cause), _get_observed(frame, cause)
    values = get_level_values(levels)
    values = values[np.isin(values, observed)][:2]
    values = values if contrast is None else encode_cells(cause, contrast, levels)
    for value, code in zip(values, find_level_codes(values, levels), strict=True):
        if (count := np.count_nonzero(observed == value)) < 2:
            raise ValueError(
                f"{cause!r} is {levels[code]!r} in {'only one' if count else 'none'} of the rows "
                "used, which is too few to compare. Name other levels as the contrast."
            )
    return values


def _choose_default_contrast(frame: ModelFrame, cause: Hashable) -> tuple[float, float]:
    """Return a unit step within the central 90%, from 0 or the median; or else the quartiles."""
    observed = _get_observed(frame, cause)
    unique_values, probabilities = np.unique(observed), (0.05, 0.25, 0.5, 0.75, 0.95)
    if frame.is_synthetic:
        quantiles = observed.mean() + observed.std() * ndtri(probabilities)
    else:
        quantiles = np.quantile(observed, probabilities, method="inverted_cdf")
    low, lower_quartile, median, upper_quartile, high = quantiles.tolist()
    max_grid_values = 0 if frame.is_synthetic else min(MAX_GRID_VALUES, len(observed) / 2)
    is_grid = len(unique_values) <= max_grid_values
    for start in (0, math.floor(median), math.floor(median) - 1):
        step = start, start + 1
        if low <= start <= high - 1 and (not is_grid or np.isin(step, unique_values).all()):
            return step
    if lower_quartile == upper_quartile:  # Compare the mode with the median of the other values.
        other = float(np.quantile(observed[observed != median], 0.5, method="inverted_cdf"))
        return min(median, other), max(median, other)
    if is_grid:
        return lower_quartile, upper_quartile
    decimals = 1 - math.floor(math.log10(upper_quartile - lower_quartile))
    return (
        max(round(lower_quartile, decimals), float(unique_values[0])),
        min(round(upper_quartile, decimals), float(unique_values[-1])),
    )


def _select_target(
    frame: ModelFrame, outcome: Hashable, outcome_level: Any
) -> tuple[OutcomeTarget, list[OutcomeTarget]]:
    """Return the reported target, and that of each observed level."""
    if not frame.has_levels(outcome):
        if outcome_level is not None:
            kind = frame.kinds[outcome]
            raise ValueError(f"{outcome!r} is {kind} and has no levels. Omit outcome_level.")
        return OutcomeTarget(), []
    levels = frame.table.levels_of(outcome)
    values = get_level_values(levels).tolist()
    targets = {v: OutcomeTarget(v, level) for v, level in zip(values, levels, strict=True)}
    observed = [target for value, target in targets.items() if value in frame[outcome]]
    if outcome_level is not None:
        target = targets[encode_cells(outcome, [outcome_level], levels).item()]
        if target not in observed:
            raise ValueError(
                f"{outcome!r} is never {outcome_level!r} in the rows used. Choose outcome_level "
                f"from {join_names(target.level for target in observed)}."
            )
        return target, observed
    if len(values) == 2 and values != [0, 1]:  # The mean of a numeric outcome with two values.
        return OutcomeTarget(values[1], None, values[1] - values[0]), observed
    has_mean = len(values) > 2 and frame.is_numeric(outcome)
    return OutcomeTarget() if has_mean else observed[-1], observed
