"""The base class of the kinds with levels, which are fitted by logistic regression."""

from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np

from gbnx.data.columns import Support, get_support
from gbnx.data.levels import Levels, get_level_values
from gbnx.families.family import Family
from gbnx.families.parameter_attributes import Attributes
from gbnx.features.terms import Term, encode_levels_checked
from gbnx.graphs.level_attribute import format_levels, get_node_levels
from gbnx.regressions.likelihoods import Likelihood, LogitLikelihood
from gbnx.support.types import FloatArray


@dataclass(frozen=True, eq=False, kw_only=True)
class DiscreteFamily(Family):
    """A node with finitely many `levels`."""

    default_method = "logistic"

    levels: Levels

    @property
    def shape(self) -> tuple[int, int]:
        """An equation for each level but the first."""
        return len(self.levels) - 1, len(self.levels) - 1

    @property
    def support(self) -> Support:
        """The levels."""
        return get_support(self.kind, self.levels)

    @property
    def equation_levels(self) -> list[Any]:
        """All levels but the first, with which they are compared."""
        return list(self.levels[1:])

    def format_equation(self, index: int, terms: list[str]) -> str:
        """Return the log odds of one level against the first."""
        left = f"log odds of {self.node} ({self.levels[index + 1]} against {self.levels[0]})"
        return f"{left} = {self._join_terms(index, terms)}"

    def compute_link_variance(self, parent_values: FloatArray) -> FloatArray | float:
        """Return the variance of the standard logistic distribution."""
        return np.pi**2 / 3

    @abstractmethod
    def compute_log_probabilities(self, parent_values: FloatArray) -> FloatArray:
        """Return the log probability of each level, of the shape (levels, ..., rows)."""

    def compute_probabilities(self, parent_values: FloatArray) -> FloatArray:
        """Return the probability of each level, of the shape (levels, ..., rows)."""
        return np.exp(self.compute_log_probabilities(parent_values))

    def mean(self, parent_values: FloatArray) -> FloatArray:
        """Return the mean of the numbers that stand for the levels: for 0 and 1, the risk."""
        return np.tensordot(
            get_level_values(self.levels), self.compute_probabilities(parent_values), 1
        )

    def variance(self, parent_values: FloatArray) -> FloatArray:
        """Return the variance of the numbers that stand for the levels."""
        deviations = np.subtract.outer(get_level_values(self.levels), self.mean(parent_values))
        return np.asarray(np.sum(self.compute_probabilities(parent_values) * deviations**2, axis=0))

    def cdf(self, values: FloatArray, parent_values: FloatArray) -> FloatArray:
        """Return the total probability of the levels whose numbers are at most `values`."""
        pairs = zip(
            get_level_values(self.levels), self.compute_probabilities(parent_values), strict=True
        )
        return np.minimum(sum(mass * (level <= values) for level, mass in pairs), 1.0)

    def survival(self, values: FloatArray, parent_values: FloatArray) -> FloatArray:
        """Return the total probability of the levels whose numbers exceed `values`."""
        pairs = zip(
            get_level_values(self.levels), self.compute_probabilities(parent_values), strict=True
        )
        return np.minimum(sum(mass * (level > values) for level, mass in pairs), 1.0)

    def inverse_survival(
        self, probability: FloatArray | float, parent_values: FloatArray
    ) -> FloatArray:
        """Return the first level that is exceeded with at most `probability`."""
        return self.quantile(1 - probability, parent_values)

    def log_density(self, values: FloatArray, parent_values: FloatArray) -> FloatArray:
        """Return the log probability of `values`, or raise a ValueError for an unknown level."""
        codes, log_masses = (
            encode_levels_checked(self.node, values, self.levels),
            self.compute_log_probabilities(parent_values),
        )
        shape = np.broadcast_shapes(codes.shape, log_masses.shape[1:])
        log_masses = np.broadcast_to(np.moveaxis(log_masses, 0, -1), (*shape, len(log_masses)))
        return np.take_along_axis(log_masses, np.broadcast_to(codes, shape)[..., None], -1)[..., 0]

    def quantile(self, probability: FloatArray | float, parent_values: FloatArray) -> FloatArray:
        """Return the first level at which the cumulative probability reaches `probability`."""
        return self._find_level(probability, self.compute_probabilities(parent_values))

    def sample(self, parent_values: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Return a level for each row."""
        probabilities = self.compute_probabilities(parent_values)
        return self._find_level(rng.random(probabilities.shape[1:]), probabilities)

    def _find_level(self, probability: FloatArray | float, probabilities: FloatArray) -> FloatArray:
        codes = sum(cumulative < probability for cumulative in probabilities[:-1].cumsum(axis=0))
        return get_level_values(self.levels)[codes]

    def _broadcast_intercepts(self, values: FloatArray) -> FloatArray:
        """Return the intercepts, shaped to be added to `values` of the shape (any, ..., rows)."""
        padding = (1,) * (values.ndim - self.intercepts.ndim)
        return self.intercepts.reshape(len(self.intercepts), *padding, *self.intercepts.shape[1:])

    def to_attributes(self) -> tuple[Attributes, list[Attributes]]:
        """Add the levels."""
        attributes, edges = super().to_attributes()
        return attributes | {"levels": format_levels(self.levels)}, edges

    @classmethod
    def _get_fields(
        cls, G: nx.DiGraph, node: Hashable, terms: tuple[Term, ...], column: FloatArray | None
    ) -> dict[str, Any]:
        return {"levels": get_node_levels(G, node)}

    def get_likelihood(self) -> Likelihood:
        """Return the binary or multinomial logit."""
        return LogitLikelihood(len(self.levels))

    def _encode_response(self, values: FloatArray) -> FloatArray:
        return encode_levels_checked(self.node, values, self.levels).astype(np.float64)
