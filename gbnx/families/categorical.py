"""The "categorical" kind: multinomial logistic regression."""

import numpy as np

from gbnx.families.discrete import DiscreteFamily
from gbnx.support.types import FloatArray


class CategoricalFamily(DiscreteFamily):
    """Each equation gives the log odds of one level against the first."""

    kind = "categorical"

    def compute_log_probabilities(self, parent_values: FloatArray) -> FloatArray:
        """Return the log of the softmax."""
        log_odds = self.compute_linear_predictor(parent_values)
        log_odds = log_odds + self._broadcast_intercepts(log_odds)
        log_odds = np.concatenate([np.zeros_like(log_odds[:1]), log_odds])
        log_odds -= log_odds.max(axis=0)
        return log_odds - np.log(np.exp(log_odds).sum(axis=0))
