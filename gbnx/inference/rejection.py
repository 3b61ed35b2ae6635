"""Rejection sampling that returns the requested number of samples, or fails early."""

from collections.abc import Callable

import numpy as np

from gbnx.inference.numerics import STANDARD_ERRORS
from gbnx.support.progress import progress_bar
from gbnx.support.types import BoolArray, FloatArray

PROPOSAL_BUDGET = 200_000_000
"""The number of random values that any call may propose."""

PROPOSALS_PER_SAMPLE = 1000
"""A call may exceed `PROPOSAL_BUDGET` up to this many proposals per requested sample."""

PROPOSAL_BATCH_SIZE = 1_000_000
"""The number of random values proposed at a time. Changing it changes seeded samples."""


def sample_by_rejection(
    propose: Callable[[int], tuple[FloatArray, BoolArray]],
    shape: tuple[int, int, int],
    values_per_proposal: int,
    error_message: str,
) -> tuple[FloatArray, FloatArray]:
    """Return accepted samples, and the acceptance rate under each parameter draw.

    Parameters
    ----------
    propose
        Takes a count, and returns that many proposals per parameter draw and which to accept.
    shape
        Of the samples: (variables, parameter draws, samples). Every parameter draw gets the same
        number of samples, whatever its acceptance rate.
    values_per_proposal
        The number of random values that one proposal takes.
    error_message
        For the ValueError raised if too few are accepted. ``{rate}`` is replaced by the counts.
    """
    _, draw_count, sample_count = shape
    samples, cost = np.empty(shape), values_per_proposal * draw_count
    accepted_counts, proposal_count = np.zeros(draw_count, np.int64), 0
    max_proposals = max(PROPOSAL_BUDGET // cost, PROPOSALS_PER_SAMPLE * sample_count)
    with progress_bar("Sampling", sample_count) as advance:
        while (min_accepted := int(accepted_counts.min())) < sample_count:
            # Stop if the budget would not suffice even at the upper confidence limit of the rate.
            upper_limit = min_accepted + STANDARD_ERRORS * (np.sqrt(min_accepted) + 2)
            if proposal_count > max_proposals * min(1, upper_limit / sample_count):
                rate = f"{accepted_counts.sum():,} of {proposal_count * draw_count:,}"
                raise ValueError(error_message.replace("{rate}", rate))
            remaining = sample_count - min_accepted
            required = int(1.1 * remaining * (proposal_count + 1) / (min_accepted + 1)) + 16
            values, is_accepted = propose(min(required, max(PROPOSAL_BATCH_SIZE // cost, 16)))
            indices = accepted_counts[:, None] + is_accepted.cumsum(axis=1) - 1
            draws, columns = np.nonzero(is_accepted & (indices < sample_count))
            samples[:, draws, indices[draws, columns]] = values[:, draws, columns]
            accepted_counts = indices[:, -1] + 1
            proposal_count += is_accepted.shape[1]
            advance(int(accepted_counts.min()) - min_accepted)
    return samples, accepted_counts / max(proposal_count, 1)
