"""The "ordinal" kind: ordered logistic regression, with proportional odds."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from gbnx.families.discrete import DiscreteFamily
from gbnx.regressions.likelihoods import OrderedLogitLikelihood
from gbnx.support.types import FloatArray


@dataclass(frozen=True, eq=False, kw_only=True)
class OrdinalFamily(DiscreteFamily):
    """The level counts the cutpoints that lie below the linear predictor plus logistic noise."""

    kind = "ordinal"
    intercept_name = "cutpoint"

    def __post_init__(self) -> None:
        if (np.diff(self.intercepts, axis=0) < 0).any():
            raise ValueError(f"The cutpoints of {self.node!r} must increase.")

    @property
    def shape(self) -> tuple[int, int]:
        """A cutpoint between each two levels, and one equation."""
        return len(self.levels) - 1, 1

    @property
    def cutpoints(self) -> FloatArray:
        """The intercepts, by their usual name."""
        return self.intercepts

    @property
    def equation_levels(self) -> list[Any]:
        """None, since one equation serves all levels."""
        return [None]

    @property
    def intercept_labels(self) -> list[str]:
        """The two levels that each cutpoint separates, such as "mild|severe"."""
        return [f"{lower}|{upper}" for lower, upper in pairwise(self.levels)]

    def format_equation(self, index: int, terms: list[str]) -> str:
        """Return the cumulative log odds."""
        cutpoints = ", ".join(f"{cutpoint:.4g}" for cutpoint in self.intercepts)
        right = " ".join([*terms, f"- cutpoint ({cutpoints})"]).removeprefix("+ ")
        return f"log odds of {self.node} above a level = {right}"

    def constrain_parameters(self, values: FloatArray) -> FloatArray:
        """Sort the cutpoints."""
        count = len(self.levels) - 1
        return np.concatenate([np.sort(values[:count], axis=0), values[count:]])

    def get_likelihood(self) -> OrderedLogitLikelihood:
        """Return the proportional-odds likelihood."""
        return OrderedLogitLikelihood(len(self.levels))

    def compute_log_probabilities(self, parent_values: FloatArray) -> FloatArray:
        """Return the logs of the differences between the cumulative probabilities."""
        predictor = self.compute_linear_predictor(parent_values)
        cutpoints = self._broadcast_intercepts(predictor)
        bounds = cutpoints - predictor
        # F(b) - F(a) = F(b) (1 - F(a)) (1 - exp(a - b)), in which nothing cancels.
        log_masses = np.zeros((len(self.levels), *bounds.shape[1:]))
        log_masses[:-1] = log_cdf = -np.logaddexp(0.0, -bounds)
        log_masses[1:] += log_cdf - bounds
        with np.errstate(divide="ignore"):
            log_masses[1:-1] += np.log(-np.expm1(-np.diff(cutpoints, axis=0)))
        return log_masses
