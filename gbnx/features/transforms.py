"""The transforms under which a continuous node is normal, or a parent enters an equation."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
lazy from scipy.special import ndtr

from gbnx.features.bases import compute_smoothed_quantiles, estimate_range
from gbnx.support.types import FloatArray

_MAX_LOG = 700.0  # Its exponential is still finite.


@dataclass(frozen=True)
class Transform:
    """The identity transform, and the base class of the others. Transforms compare by value."""

    name: ClassVar[str] = "gaussian"
    lower_bound: ClassVar[float] = -np.inf

    @classmethod
    def from_column(cls, column: FloatArray) -> Self:
        """Return the transform for `column`, which may have missing values."""
        return cls()

    @classmethod
    def from_attributes(cls, attributes: Mapping[str, Any]) -> Self:
        """Return the transform that was `stored` among `attributes`."""
        return cls(*(float(attributes.get(*item)) for item in cls().to_attributes().items()))

    def to_attributes(self) -> dict[str, float]:
        """Return the fields, as attributes of a node."""
        return {f"{self.name}_{field}": value for field, value in vars(self).items()}

    def check_domain(self, node: Hashable, values: FloatArray) -> None:
        """Raise an error if any of the `values` of `node` is outside the domain."""
        if self.lower_bound > -np.inf and np.count_nonzero(values < self.lower_bound):
            raise ValueError(
                f"{node!r} is modelled on the {self.name} scale, so it cannot be "
                f"{np.nanmin(values):g}. Correct the value, or make the column gaussian."
            )

    def forward(self, values: FloatArray) -> FloatArray:
        """Return the transformed `values`."""
        return values

    def inverse(self, transformed: FloatArray) -> FloatArray:
        """Return the user's units. Values below the image of `lowest` become `lowest`."""
        return transformed

    def compute_log_jacobian(self, values: FloatArray) -> FloatArray:
        """Return the log of the derivative of `forward`."""
        return np.zeros(np.shape(values))

    def compute_mean(self, location: FloatArray, std: FloatArray | float) -> FloatArray:
        """Return the mean of the `inverse` of a normal variable."""
        return location

    def compute_variance(self, location: FloatArray, std: FloatArray) -> FloatArray:
        """Return the variance of the `inverse` of a normal variable."""
        return std**2

    @property
    def has_zeros(self) -> bool:
        """Whether the `inverse` of a normal variable can be `lowest` itself."""
        return bool(self.inverse(np.array(-_MAX_LOG)) == self.lower_bound)

    def format_label(self, name: object) -> str:
        """Return how a column called `name` is written once transformed."""
        return str(name)


@dataclass(frozen=True)
class LogTransform(Transform):
    """``log(x + shift)``. The shift is 0 unless the column has zeros.

    Without a shift, a zero in later data stands for a value below `floor`, which is about half
    the smallest observed value.
    """

    name = "log"
    lower_bound = 0.0

    shift: float = 0.0
    floor: float = 1e-300

    @classmethod
    def from_column(cls, column: FloatArray) -> Self:
        """Shift by a low quantile of the positive values, so that counts get ``log(x + 1)``.

        The more zeros, the higher the quantile: a tiny shift would make outliers of them all.
        """
        positive, zero_count = column[column > 0], np.count_nonzero(column == 0)
        if not len(positive):
            return cls(1.0, 1.0)
        if not zero_count:
            return cls(0.0, float(np.exp(estimate_range(np.log(positive))[0]) / 2))
        shift = compute_smoothed_quantiles(
            positive, [zero_count / (zero_count + len(positive)) / 2]
        ).item()
        return cls(shift, shift)

    def forward(self, values: FloatArray) -> FloatArray:
        """Return the logs."""
        if self.shift:
            return np.log(values + self.shift)
        has_zeros = np.count_nonzero(values == 0)
        return np.log(np.where(values, values, self.floor) if has_zeros else values)

    def inverse(self, transformed: FloatArray) -> FloatArray:
        """Return the nonnegative values."""
        return np.maximum(np.exp(np.minimum(transformed, _MAX_LOG)) - self.shift, 0.0)

    def compute_log_jacobian(self, values: FloatArray) -> FloatArray:
        """Return the log of ``1 / (x + shift)``."""
        return -self.forward(values)

    def compute_mean(self, location: FloatArray, std: FloatArray | float) -> FloatArray:
        """Return the lognormal mean, less the shift, of the part above zero."""
        uncensored_mean = np.exp(np.minimum(location + std**2 / 2, _MAX_LOG))
        if not self.shift:
            return uncensored_mean
        z_score = _standardize_distance(location - np.log(self.shift), std)
        return np.maximum(uncensored_mean * ndtr(z_score + std) - self.shift * ndtr(z_score), 0.0)

    def compute_variance(self, location: FloatArray, std: FloatArray) -> FloatArray:
        """Return the variance that goes with `mean`."""
        mean = self.compute_mean(location, std)
        if not self.shift:
            return mean**2 * np.expm1(std**2)
        z_score = _standardize_distance(location - np.log(self.shift), std)
        first, second = (
            np.exp(k * location + (k * std) ** 2 / 2) * ndtr(z_score + k * std) for k in (1, 2)
        )
        squares = second - 2 * self.shift * first + self.shift**2 * ndtr(z_score)
        return np.maximum(squares - mean**2, 0.0)

    def format_label(self, name: object) -> str:
        """Return "log(x)", or a label such as "log(x + 1)"."""
        return f"log({name} + {self.shift:g})" if self.shift else f"log({name})"


@dataclass(frozen=True)
class SqrtTransform(Transform):
    """The square root."""

    name = "sqrt"
    lower_bound = 0.0

    def forward(self, values: FloatArray) -> FloatArray:
        """Return the roots."""
        return np.sqrt(values)

    def inverse(self, transformed: FloatArray) -> FloatArray:
        """Return the nonnegative values."""
        return np.maximum(transformed, 0.0) ** 2

    def compute_log_jacobian(self, values: FloatArray) -> FloatArray:
        """Return the log of ``1 / (2 sqrt(x))``, which is infinite at zero."""
        with np.errstate(divide="ignore"):
            return -np.log(4 * values) / 2

    def compute_mean(self, location: FloatArray, std: FloatArray | float) -> FloatArray:
        """Return the second moment of the part above zero."""
        z_score = _standardize_distance(location, std)
        density = np.exp(-(z_score**2) / 2) / np.sqrt(2 * np.pi)
        return np.maximum((location**2 + std**2) * ndtr(z_score) + location * std * density, 0)

    def compute_variance(self, location: FloatArray, std: FloatArray) -> FloatArray:
        """Return the fourth moment of the part above zero, less the square of `mean`."""
        z_score, square, variance = _standardize_distance(location, std), location**2, std**2
        density = np.exp(-(z_score**2) / 2) / np.sqrt(2 * np.pi)
        fourth = (square**2 + 6 * square * variance + 3 * variance**2) * ndtr(z_score)
        fourth += location * std * (square + 5 * variance) * density
        return np.maximum(fourth - self.compute_mean(location, std) ** 2, 0.0)

    def format_label(self, name: object) -> str:
        """Return "sqrt(x)"."""
        return f"sqrt({name})"


TRANSFORMS: dict[str, type[Transform]] = {
    scale.name: scale for scale in (Transform, LogTransform, SqrtTransform)
}
IDENTITY = Transform()


def _standardize_distance(distance: FloatArray, std: FloatArray | float) -> FloatArray:
    return distance / np.maximum(std, 1e-100)
