"""Priors for a Bayesian linear regression."""

import math
import numbers
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gbnx.support.errors import find_indices, join_names
from gbnx.support.types import FloatArray, Nodes

__all__ = ["Prior"]

type PerCoefficient = float | Sequence[float | None] | Mapping[Hashable, float] | None


@dataclass(frozen=True)
class Prior:
    """Independent normal priors on the coefficients, and a gamma prior on the noise's precision.

    ``Prior()`` is p(coefficients, σ²) ∝ 1/σ². It is free of units, and its posterior is centered on
    least squares. Any other prior is in the units of the data.

    Parameters
    ----------
    mean, precision
        Of the normal priors; a precision is 1/variance. Each is one of: a number, for the intercept
        and every coefficient; a sequence, with the intercept first; a mapping or Series by
        predictor. A mean that is None or left out is 0, and such a precision makes the prior flat.
    shape, rate
        Of the gamma prior on 1/σ², whose mean is ``shape / rate``. Both are 0 in the limit that
        has no scale of its own.

    Examples
    --------
    >>> standard_normal = Prior(mean=0, precision=1, shape=2, rate=1)
    >>> flat_intercept = Prior(precision=[None, 1, 1])
    >>> one_known_slope = Prior(mean={"dose": 2.0}, precision={"dose": 25})
    >>> Prior(precision=0)
    Traceback (most recent call last):
    ValueError: The prior's precision must be positive and finite, or None for a flat prior, not 0.
    """

    mean: PerCoefficient = None
    precision: PerCoefficient = None
    shape: float = 0.0
    rate: float = 0.0

    def __post_init__(self) -> None:
        for name, value in (("shape", self.shape), ("rate", self.rate)):
            if not (is_finite(value) and value >= 0):
                raise ValueError(
                    f"The prior's {name} must be finite and at least 0, not {value!r}."
                )
        for location, mean in _list_entries(self.mean):
            if mean is not None and not is_finite(mean):
                raise ValueError(
                    f"The prior's mean{location} must be a finite number, not {mean!r}."
                )
        for location, precision in _list_entries(self.precision):
            if precision is not None and not (is_finite(precision) and precision > 0):
                raise ValueError(
                    f"The prior's precision{location} must be positive and finite, or None for a "
                    f"flat prior, not {precision!r}."
                )

    def get_normal_parameters(
        self, node: Hashable, parents: Nodes
    ) -> tuple[FloatArray, FloatArray]:
        """Return the means and precisions, intercept first. A flat prior has precision 0."""
        mean = _expand_option("mean", self.mean, node, parents)
        precision = _expand_option("precision", self.precision, node, parents)
        is_ignored = (mean != 0) & (precision == 0)
        if is_ignored.any() and not (is_finite(self.mean) and precision.any()):
            names = [("intercept", *parents)[j] for j in np.flatnonzero(is_ignored)]
            raise ValueError(
                f"The prior has a mean but no precision for {join_names(names)}, so the mean would "
                "be ignored. Give a precision too."
            )
        return mean, precision


def is_finite(value: object) -> bool:
    """Return whether `value` is one finite real number."""
    return isinstance(value, numbers.Real) and math.isfinite(value)


def _list_entries(option_value: PerCoefficient) -> list[tuple[str, float | None]]:
    """List the values of an option, each with the phrase that locates it in a message."""
    if isinstance(option_value, Mapping | pd.Series):
        return [(f" for {name!r}", value) for name, value in option_value.items()]
    if isinstance(option_value, Sequence | np.ndarray) and not isinstance(option_value, str):
        return [(f" at position {j}", value) for j, value in enumerate(option_value)]
    return [("", option_value)]


def _expand_option(
    option: str, option_value: PerCoefficient, node: Hashable, parents: Nodes
) -> FloatArray:
    values = np.zeros(len(parents) + 1)
    entries = [0.0 if value is None else value for _, value in _list_entries(option_value)]
    if isinstance(option_value, Mapping | pd.Series):
        location = f"a predictor of {node!r} (in a network, give each node its own Prior)"
        values[1:][find_indices(option_value.keys(), parents, location)] = entries
    elif option_value is None or is_finite(option_value) or len(entries) == len(values):
        values[:] = entries
    else:
        raise ValueError(
            f"The prior's {option} has {len(entries)} values, but {node!r} needs {len(values)}: "
            f"the intercept's, then one for each of [{join_names(parents)}]."
        )
    return values
