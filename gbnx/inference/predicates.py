"""The distribution of some nodes given predicates on the samples, by rejection sampling."""

import math
from functools import cached_property

import numpy as np
import pandas as pd

from gbnx.inference.engine import MAX_SAMPLES, Engine
from gbnx.inference.evidence import Evidence, Predicate, Regions
from gbnx.inference.numerics import STANDARD_ERRORS, average_rows
from gbnx.inference.rejection import PROPOSAL_BUDGET, sample_by_rejection
from gbnx.support.types import BoolArray, FloatArray, IntArray

PILOT_SAMPLES = 1000
"""The size of the sample that estimates the acceptance rate, and the least that an answer uses."""

_LOW_ACCEPTANCE_MESSAGE = (
    "The condition is too rare to sample by rejection: {rate} draws met it. State as much of it as "
    "you can as intervals, which may be as rare as you like. A bound on a sum or a difference is "
    "an interval of an added node with sigma 0."
)


class RejectionEngine(Engine):
    """The samples of a `proposal` that satisfy the predicates of `evidence`.

    The targets of the proposal are the first nodes of its network. The predicates see them all.
    """

    def __init__(self, proposal: Engine, targets: IntArray, evidence: Evidence):
        super().__init__(proposal.network, targets, evidence, proposal.draw_count)
        self._proposal = proposal

    def _sample_accepted(
        self, rng: np.random.Generator, count: int
    ) -> tuple[FloatArray, FloatArray]:
        """Return `count` samples and the acceptance rate, under each draw."""
        columns = self.network.nodes[: len(self._proposal.targets)]

        def propose(proposal_count: int) -> tuple[FloatArray, BoolArray]:
            values = self._proposal.sample(rng, proposal_count)
            targets = values[self.targets]  # A copy, in case a predicate writes to the table.
            table = self.network.to_frame(values.reshape(len(values), -1).T, columns)
            results = [_evaluate_predicate(test, table) for test in self.evidence.predicates]
            return targets, np.all(results, axis=0).reshape(values.shape[1:])

        shape = len(self.targets), self.draw_count, count
        return sample_by_rejection(propose, shape, len(columns), _LOW_ACCEPTANCE_MESSAGE)

    def sample(self, rng: np.random.Generator, count: int) -> FloatArray:
        return self._sample_accepted(rng, count)[0]

    @cached_property
    def _estimate(self) -> tuple[FloatArray, FloatArray]:
        """The samples behind the answer, as many as an eighth of the budget allows, and rates."""
        rng, pilot_count = np.random.default_rng(0), math.ceil(PILOT_SAMPLES / self.draw_count)
        values, rates = self._sample_accepted(rng, pilot_count)
        max_count = rates.min() * PROPOSAL_BUDGET / 8 / len(self._proposal.targets)
        count = int(min(max_count, MAX_SAMPLES) / self.draw_count)
        return self._sample_accepted(rng, count) if count > pilot_count else (values, rates)

    @cached_property
    def log_evidence(self) -> FloatArray:
        return self._proposal.log_evidence + np.log(self._estimate[1])

    @cached_property
    def mean_draws(self) -> FloatArray:
        return average_rows(self._estimate[0].T)

    @cached_property
    def variance_draws(self) -> FloatArray:
        return ((self._estimate[0].T - self.mean_draws) ** 2).mean(axis=0)

    @cached_property
    def integration_error(self) -> float:
        sampling_error = STANDARD_ERRORS / math.sqrt(self._estimate[0][0].size)
        return math.hypot(self._proposal.integration_error, sampling_error)

    def compute_within_covariance(self) -> FloatArray:
        centered = (self._estimate[0].T - self.mean_draws).reshape(-1, len(self.targets))
        return centered.T @ centered / len(centered)

    def compute_log_probabilities(self, regions: Regions) -> FloatArray:
        samples = zip(self.targets.tolist(), self._estimate[0], strict=True)
        is_inside = [regions[v].contains(values) for v, values in samples if v in regions]
        with np.errstate(divide="ignore"):
            return np.log(np.all(is_inside, axis=0).mean(axis=1))

    def compute_quantiles(self, probabilities: FloatArray) -> FloatArray:
        return np.quantile(self._estimate[0], probabilities, axis=(1, 2), method="inverted_cdf")


def _evaluate_predicate(predicate: Predicate, table: pd.DataFrame) -> BoolArray:
    is_satisfied = np.asarray(predicate(table))
    if is_satisfied.dtype != np.bool_ or is_satisfied.shape != (len(table),):
        raise ValueError(
            "A condition must return True or False for each row of the table of draws, as "
            f"lambda d: d['x'] > d['y'] does, not {is_satisfied.dtype} values of shape "
            f"{is_satisfied.shape}."
        )
    return is_satisfied
