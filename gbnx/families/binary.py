"""The "binary" kind: logistic regression."""

import numpy as np

from gbnx.families.discrete import DiscreteFamily
from gbnx.features.terms import encode_levels_checked
from gbnx.support.types import FloatArray


class BinaryFamily(DiscreteFamily):
    """The equation gives the log odds of the second level."""

    kind = "binary"

    def compute_log_probabilities(self, parent_values: FloatArray) -> FloatArray:
        """Return the log probabilities of the two levels."""
        log_odds = self.compute_linear_predictor(parent_values)[0] + self.intercepts[0]
        log_normalizer = np.log1p(np.exp(-np.abs(log_odds)))
        return np.minimum([-log_odds, log_odds], 0.0) - log_normalizer

    def log_density(self, values: FloatArray, parent_values: FloatArray) -> FloatArray:
        """Return the log probability of `values`, without that of the other level."""
        log_odds = self.compute_linear_predictor(parent_values)[0] + self.intercepts[0]
        log_odds = log_odds * (2 * encode_levels_checked(self.node, values, self.levels) - 1)
        return np.asarray(np.minimum(log_odds, 0.0) - np.log1p(np.exp(-np.abs(log_odds))))
