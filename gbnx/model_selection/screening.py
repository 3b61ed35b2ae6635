"""A fast screen that exempts clearly linear nodes from the robust tests."""

from collections.abc import Hashable

import numpy as np

from gbnx.data.design.design import compute_effective_sample_size
from gbnx.data.gaussianity import build_polynomials
from gbnx.data.tails import MIN_Z_SCORE
from gbnx.model_selection.selection_data import SelectionData
from gbnx.support.linear_algebra import RANK_TOLERANCE, center_columns, residualize

_SCREEN_FRACTION = 0.4  # Of each later test's threshold, so that the screen seldom misses a node.


def screen_nodes(data: SelectionData) -> tuple[set[Hashable], set[Hashable]]:
    """Return the nodes that may be nonlinear, and those that may have outliers.

    A node may be nonlinear if a parent's square and cube predict its residuals, if those grow with
    its mean, or if it or a parent is not "gaussian".
    """
    G, dataset = data.G, data.dataset
    if dataset.intervened:
        return set(G), set(G)
    polynomials, is_observed = build_polynomials(dataset.values.T), ~np.isnan(dataset.values.T)
    threshold = _SCREEN_FRACTION * data.compute_penalty(len(dataset), 2)
    if dataset.weights is not None:  # The screen ignores weights, and so may see less.
        threshold *= compute_effective_sample_size(dataset.weights) / len(dataset)
    nonlinear, outlying = set(), set()
    for node, parents in G.pred.items():
        indices = [data.index[v] for v in (*parents, node)]
        rows = is_observed[indices].all(axis=0) if dataset.has_missing else slice(None)
        family = polynomials[:, indices][..., rows]
        count = family.shape[-1]
        if count <= len(indices) or any(data.get_kind(v) != "gaussian" for v in (*parents, node)):
            nonlinear.add(node)
            outlying.add(node)
            continue
        columns = center_columns(family[0].T.astype(np.float64))
        residuals = residualize(columns[:, -1], columns[:, :-1])
        fitted, squares = columns[:, -1] - residuals, residuals * residuals
        variance = squares.sum() / count + RANK_TOLERANCE
        scores = family[1:, :-1] @ residuals.astype(np.float32)
        is_curved = np.vecdot(scores.T, scores.T).max(initial=0) > threshold * variance * count
        if is_curved or (squares @ fitted) ** 2 > threshold * variance**2 * (fitted @ fitted):
            nonlinear.add(node)
        if squares.max() > (MIN_Z_SCORE - 1) ** 2 * variance:  # An outlier inflates the variance.
            outlying.add(node)
    return nonlinear, outlying
