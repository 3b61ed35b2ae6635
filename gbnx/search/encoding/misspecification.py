"""Penalty factors for the false evidence that an approximate encoding produces.

A node whose encoding is only nearly right does not fully separate its neighbors. The evidence for a
link between them then grows with the row count, as true evidence does.
"""

import math

import numpy as np
from scipy.sparse.csgraph import shortest_path

from gbnx.data.blocks import Blocks
from gbnx.scores.block_kernels import RIDGE
from gbnx.search.encoding.settings import EncodingSettings
from gbnx.support.linear_algebra import invert_gram
from gbnx.support.types import BoolArray, FloatArray


def compute_misfit_inflation(dag: BoolArray, misfit: float) -> FloatArray:
    """Return ``1 + misfit`` for the pairs within two steps in `dag`, and less for distant ones.

    Distant pairs keep nearly all their evidence, so a weak link between them is still found.
    """
    distances = shortest_path(dag.astype(np.float64, order="C"), directed=False, unweighted=True)
    return np.asarray(1 + misfit * EncodingSettings.misfit_decay ** np.maximum(distances - 2, 0))


def compute_rounding_inflation(blocks: Blocks, is_ordinal: BoolArray) -> FloatArray:
    """Return each pair's penalty factor for the ordinal nodes between them.

    An ordinal node measures a latent variable with rounding error. By the errors-in-variables
    formula, that leaves a partial correlation between its neighbors, which is added to the
    threshold for a link.
    """
    moments, size = blocks.moments, len(blocks.start)
    if not is_ordinal.any() or moments.rows < 3 * size:
        return np.ones((size, size))
    precision = invert_gram(
        moments.matrix[np.ix_(blocks.start, blocks.start)] + RIDGE * np.eye(size)
    )
    partials = -precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
    np.fill_diagonal(partials, 0.0)
    threshold = math.sqrt((math.log(moments.rows) + 2 * math.log(size)) / moments.rows)
    links = partials * (np.abs(partials) > threshold)
    assert blocks.features is not None
    # The variance of normal scores falls short of 1 by the latent variance within the levels.
    rounding_variances = [
        1 - np.nanvar(blocks.features.values[:, c]) if is_rounded else 0.0
        for c, is_rounded in zip(blocks.start, is_ordinal, strict=True)
    ]
    error_shares = np.minimum(rounding_variances * precision.diagonal(), 0.5)
    bias = (links * (error_shares / (1 - error_shares))) @ links
    return np.asarray((1 + np.abs(bias) * (bias * partials > 0) / threshold) ** 2)
