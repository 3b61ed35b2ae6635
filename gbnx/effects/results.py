"""What `estimate_effect` and `mediation` return, and its text form."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from gbnx.support.digits import format_estimate, round_estimate
from gbnx.support.errors import join_names

__all__ = ["Effect", "Mediation", "NotIdentifiedError"]

MIN_DIRECTION_FRACTION = 0.1
"""The direction is open if at least this fraction of the graphs has a path in each direction."""


class NotIdentifiedError(ValueError):
    """A latent node confounds the effect, with no back door, instrument or front door."""


@dataclass(frozen=True)
class Effect:
    """The result of `estimate_effect`.

    Attributes
    ----------
    contrast
        The two values of the cause that are compared, from the first to the second.
    estimate
        The change in the mean of the outcome, or in the probability of `outcome_level`, averaged
        over the rows.
    interval
        The confidence interval, of coverage `level`. That of a weak instrument can be unbounded.
    ruled_out
        Where an unbounded interval is two rays, the rejected range between them; else None.
    std_error, p_value
        The estimate's standard error, and the p-value of no effect.
    method
        "back door", "instrument", "front door", or "no causal path" where the effect is zero by
        assumption.
    adjusted_for
        The columns adjusted for; where graphs differ, those of the most frequent adjustment set.
    through
        The instruments, or the mediators of a front door or of a `Mediation`.
    robustness_value
        The share of the remaining variance of both cause and outcome that a hidden confounder must
        explain to bring the estimate to zero (Cinelli and Hazlett, 2020). NaN unless the method is
        "back door".
    outcome_level
        For an outcome with levels, the one whose probability `estimate` is about; else None.
    by_level
        For an outcome with more than two levels, the ``estimate``, ``low`` and ``high`` of the
        change in each one's probability; else None.
    no_path
        The fraction of the graphs with no causal path from the cause to the outcome. Unless they
        have one the other way, the effect is estimated in those too.
    reverse_path
        The fraction with a causal path from the outcome to the cause.
    estimate_if_path
        The estimate in the graphs in which the cause has a path to the outcome, if any.
    rows
        The number of rows used.
    cautions
        A sentence for each reason to doubt the result. Each was also a `GbnxWarning`.
    draws
        Draws from the distribution of the estimate, over the graphs.
    """

    cause: Hashable
    outcome: Hashable
    contrast: tuple[Any, Any]
    estimate: float
    interval: tuple[float, float]
    level: float
    no_path: float
    reverse_path: float
    draws: pd.Series = field(compare=False)
    method: str = "back door"
    adjusted_for: tuple[Hashable, ...] = ()
    through: tuple[Hashable, ...] = ()
    std_error: float = field(default=math.nan, compare=False)
    p_value: float = field(default=math.nan, compare=False)
    robustness_value: float = field(default=math.nan, compare=False)
    estimate_if_path: float = field(default=math.nan, compare=False)
    outcome_level: Any = None
    by_level: pd.DataFrame | None = field(default=None, compare=False)
    rows: int = 0
    cautions: tuple[str, ...] = ()
    ruled_out: tuple[float, float] | None = None

    @property
    def direction_open(self) -> bool:
        """Whether the data leave it open which of the two causes the other."""
        return min(1 - self.no_path, self.reverse_path) >= MIN_DIRECTION_FRACTION

    def __repr__(self) -> str:
        lines = [f"{_format_query(self)} by {_format_estimate(self)}."]
        if self.by_level is not None:
            lines += [
                f"  {self.outcome} = {level}: {format_estimate(*row)}"
                for level, *row in self.by_level.itertuples()
            ]
        lines.append(_format_method(self))
        if self.robustness_value >= 0:
            lines.append(
                f"To explain it away, a hidden confounder must explain {self.robustness_value:.1%} "
                "of the remaining variance of both."
            )
        return "\n".join([*lines, *self.cautions])


@dataclass(frozen=True)
class Mediation:
    """The result of `mediation`: three `Effect`s, of which the first two add up to the third.

    Attributes
    ----------
    direct
        The effect of the cause, with the mediators as they would be at its first value.
    indirect
        The effect of the change in the mediators, with the cause at its second value.
    total
        Both together.
    """

    direct: Effect
    indirect: Effect
    total: Effect

    @property
    def through(self) -> tuple[Hashable, ...]:
        """The mediators."""
        return self.indirect.through

    def __repr__(self) -> str:
        mediators = join_names(self.through) or "the mediators"
        lines = [
            f"{_format_query(self.total)} by {_format_estimate(self.total)}:",
            f"  {_format_estimate(self.indirect)} through {mediators},",
            f"  {_format_estimate(self.direct)} directly.",
            _format_method(self.total),
        ]
        return "\n".join([*lines, *self.total.cautions])


def _format_query(effect: Effect) -> str:
    before, after = (f"{x:.10g}" if isinstance(x, float) else x for x in effect.contrast)
    quantity = f"the mean of {effect.outcome}"
    if effect.outcome_level is not None:
        quantity = f"the probability of {effect.outcome} = {effect.outcome_level}"
    return f"Setting {effect.cause} from {before} to {after} changes {quantity}"


def _format_estimate(effect: Effect) -> str:
    estimate, low, high = round_estimate(effect.estimate, *effect.interval)
    if effect.ruled_out is not None:
        high += ", but not {} to {}".format(*round_estimate(effect.estimate, *effect.ruled_out)[1:])
    return f"{estimate} ({100 * effect.level:g}% interval {low} to {high})"


def _format_method(effect: Effect) -> str:
    if effect.method == "no causal path":
        return "The graph or the constraints allow no causal path."
    method = effect.method
    if method != "back door":
        method += f" {join_names(effect.through)}"
    adjusted = join_names(effect.adjusted_for, max_count=20) or "nothing"
    return f"Method: {method}, adjusted for {adjusted}, on {effect.rows:,} rows."
