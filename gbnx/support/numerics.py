"""The numerical settings that all algorithms share."""

ROUNDING_TOLERANCE = 1e-12
"""A difference this small, relative to the terms that made it, is rounding error."""

TOLERANCE = 1e-8
"""The relative difference at which two computed values are equal, or an iteration has converged.

It is about the square root of the machine epsilon, as in R's `all.equal` and `glm`.
"""

MAX_ITERATIONS = 100
"""The cap on an iteration that normally converges in a few steps."""

BLOCK_CELLS = 1 << 16
"""A block of this many floats stays in the processor's cache."""


def split_blocks(
    count: int, width: int = 1, min_size: int = 1, *, cells: int = BLOCK_CELLS
) -> list[slice]:
    """Return slices that cover `count` items of `width` cells each, about `cells` at a time.

    A block has at least `min_size` items, so that its overhead stays small.
    """
    size = max(cells // max(width, 1), min_size)
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
