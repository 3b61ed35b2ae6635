"""Random generators from users' seeds."""

import numpy as np

from gbnx.support.types import Seed


def create_rng(seed: Seed) -> np.random.Generator:
    """Return numpy's generator for `seed`, or say what a seed may be."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(
            f"seed must be a whole number of at least 0, a numpy Generator or None, not {seed!r}."
        ) from None
