"""The matrix of a correlation heat map, and the order of its columns."""

from collections.abc import Hashable

import numpy as np
lazy from scipy.cluster.hierarchy import leaves_list, linkage

from gbnx.data.correlations import Correlations
from gbnx.data.dataset import Dataset, as_dataset
from gbnx.data.levels import build_named_indicators
from gbnx.data.moments import Data, Moments, compute_correlations
from gbnx.support.types import FloatArray, Missing

MAX_ANNOTATED_COLUMNS = 14
"""Up to this size, each cell of a heat map shows its value."""


def compute_correlation_map(data: Data, cluster: bool, missing: Missing) -> Correlations:
    """Return the correlations, with a column per level; ordered by clustering if `cluster`."""
    if not isinstance(data, Moments):  # Only "em" leaves missing values in a Dataset.
        data, missing = _expand_categories(as_dataset(data, missing=missing)), "em"
    correlations = compute_correlations(data, missing=missing)
    if not cluster or (size := len(correlations.nodes)) <= 2:
        return correlations
    distances = np.maximum(1 - np.abs(correlations.matrix[np.triu_indices(size, 1)]), 0)
    tree = linkage(distances, "average", optimal_ordering=size <= 300)
    return correlations.take(leaves_list(tree))


def _expand_categories(table: Dataset) -> Dataset:
    """Return the table with a 0/1 column for each level of a categorical one."""
    if "categorical" not in table.kinds.values():
        return table
    parts: list[tuple[Hashable, FloatArray]] = []
    for node, column in zip(table.nodes, table.values.T, strict=True):
        if table.kind_of(node) == "categorical":
            parts += build_named_indicators(node, column, table.levels_of(node)).items()
        else:
            parts.append((node, column))
    names, columns = zip(*parts, strict=True)
    return Dataset.from_values(names, np.column_stack(columns), table.index, table.has_missing)
