"""The kinds of column, their supports, and the check that a column can have a kind."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gbnx.data.levels import (
    Levels,
    are_numbers,
    as_level,
    get_level_values,
)
from gbnx.support.errors import join_names
from gbnx.support.types import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class Support:
    """The set of values that a node can take.

    Attributes
    ----------
    lower, upper
        The bounds, which belong to the set if they are finite, unless `is_open`.
    is_integer
        Whether the set holds only integers.
    is_open
        Whether the bounds are excluded, as 0 is from a gamma distribution.
    is_ordered
        False for the levels of a categorical node.
    levels
        The levels of a binary, categorical or ordinal node. Other nodes have none.
    """

    lower: float = -np.inf
    upper: float = np.inf
    is_integer: bool = False
    is_open: bool = False
    is_ordered: bool = True
    levels: Levels = ()

    def contains(self, values: FloatArray | float) -> BoolArray:
        """Return which `values` belong to the set. NaN does not."""
        values = np.asarray(values)
        if self.levels:
            return np.isin(values, get_level_values(self.levels))
        is_inside = (self.lower < values) & (values < self.upper)
        if not self.is_open:
            is_inside |= np.isfinite(values) & ((values == self.lower) | (values == self.upper))
        return np.asarray(
            is_inside & (values == np.floor(values)) if self.is_integer else is_inside
        )

    def __str__(self) -> str:
        if self.levels:
            return f"one of {join_names(self.levels)}"
        words = ("above", "below") if self.is_open else ("of at least", "of at most")
        pairs = zip(words, (self.lower, self.upper), strict=True)
        bounds = " and ".join(f"{word} {bound:g}" for word, bound in pairs if np.isfinite(bound))
        return f"{'an integer' if self.is_integer else 'a number'} {bounds}".strip()


class Kind(NamedTuple):
    """What every layer may know of a family without importing its class.

    Attributes
    ----------
    description
        A phrase that names the model, such as "negative binomial regression".
    link
        The scale of the coefficients: "identity", "log", "sqrt", "log odds" or a family's own.
    support
        Without the levels, which depend on the column.
    parent_transform
        The transform on which the node enters its children's equations: "gaussian" (the identity),
        "log" or "sqrt".
    """

    description: str
    link: str
    support: Support = Support()
    parent_transform: str = "gaussian"


KINDS: dict[str, Kind] = {
    "gaussian": Kind("linear regression", "identity"),
    "log": Kind("linear regression on the log scale", "log", Support(0.0), "log"),
    "sqrt": Kind("linear regression on the square-root scale", "sqrt", Support(0.0), "sqrt"),
    "binary": Kind("logistic regression", "log odds"),
    "categorical": Kind("multinomial logistic regression", "log odds", Support(is_ordered=False)),
    "ordinal": Kind("ordered logistic regression", "log odds"),
    "count": Kind("negative binomial regression", "log", Support(0.0, is_integer=True)),
}
"""The kinds by name. `register_family` adds to it."""

CONTINUOUS = ("gaussian", "log", "sqrt")
"""The kinds that are normal on a transform."""

DISCRETE = ("binary", "categorical", "ordinal")
"""The kinds that have finitely many levels. A count is in neither tuple."""


def get_support(kind: str | None, levels: Levels = ()) -> Support:
    """Return the support of a node of `kind` (None is "gaussian") that has `levels`."""
    support = KINDS[kind or "gaussian"].support
    if kind not in DISCRETE:
        return support
    values = get_level_values(levels)
    return replace(support, lower=float(values.min()), upper=float(values.max()), levels=levels)


def check_kind(
    node: Hashable, kind: str, values: FloatArray, levels: Levels, ordered: bool
) -> None:
    """Raise a ValueError if a column with these `values` and `levels` cannot have `kind`."""
    unordered = len(levels) > 2 and not ordered and not are_numbers(levels)
    if unordered and kind != "categorical":
        advice = f"Leave it categorical, or give their order as kinds={{{node!r}: [first, ...]}}"
        reason = f"its levels are {join_names(levels)}. {advice}"
    elif kind == "binary" and len(levels) != 2:
        reason = f"its values are {join_names(levels)}. Make it categorical or ordinal"
    elif (support := KINDS[kind].support) != Support() and len(
        outside := values[~(support.contains(values) | np.isnan(values))]
    ):
        reason = f"it holds {outside.min():g}, not {support}. Correct it, or leave it gaussian"
    else:
        return
    raise ValueError(f"Column {node!r} cannot be {kind}, since {reason}.")


def count_distinct_values(values: FloatArray) -> IntArray:
    """Return how many different values each column has, ignoring NaN, and at least 1."""
    ordered = np.sort(values, axis=0)
    return np.asarray(1 + np.count_nonzero(ordered[1:] > ordered[:-1], axis=0))


def find_two_valued_columns(values: FloatArray) -> dict[int, Levels]:
    """Return the values of each column that has exactly two, by its index."""
    pairs: dict[int, Levels] = {}
    # The first rows rule out nearly all measurements.
    for j in np.flatnonzero(count_distinct_values(values[:32]) <= 2).tolist():
        observed = values[~np.isnan(values[:, j]), j]
        low, high = observed.min(initial=np.inf), observed.max(initial=-np.inf)
        if low < high and ((observed == low) | (observed == high)).all():
            pairs[j] = as_level(low), as_level(high)
    return pairs
