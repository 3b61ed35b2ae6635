"""The table and the graph that model selection works on, and the settings of its tests."""

from collections.abc import Hashable

import networkx as nx
import numpy as np

from gbnx.data.columns import DISCRETE, KINDS
from gbnx.data.dataset import Dataset
from gbnx.data.levels import MAX_CODES, are_numbers
from gbnx.data.preprocessing import standardize_rows, subsample_rows
from gbnx.features.terms import LinearTerm, SplineTerm, TransformedTerm
from gbnx.features.transforms import TRANSFORMS
from gbnx.support.types import FloatArray, IntArray

MAX_ROWS = 5000
"""A taller table is subsampled to about this many rows, which can detect `MIN_GAIN_PER_ROW`."""

MIN_GAIN_PER_ROW = 0.005
"""A term must lower the deviance by this per row: about that share of the residual variance."""

MIN_ROWS_PER_COLUMN = 5
"""A regression gets no further term if that would leave it fewer rows per column."""

MIN_ROWS_PER_CELL = 10
"""The fewest rows in a combination of levels that gets its own slopes or sigma."""


class SelectionData:
    """The graph `G`, whose attributes are being selected, and its table.

    Attributes
    ----------
    full_dataset, dataset
        All the rows, and the subsample of about `MAX_ROWS`.
    columns, index
        By node, its values in the subsample, and its column index.
    lags
        The lags of each node that has some.
    """

    def __init__(self, G: nx.DiGraph, dataset: Dataset) -> None:
        self.G, self.full_dataset, self.dataset = G, dataset, subsample_rows(dataset, MAX_ROWS)
        self.columns = dict(zip(dataset.nodes, self.dataset.values.T, strict=True))
        self.index = {node: j for j, node in enumerate(dataset.nodes)}
        self._multiplicity_penalty = max(2 * np.log(max(G.number_of_edges(), 1)), 4.0)
        self._terms: dict[tuple[Hashable, str, bool], TransformedTerm] = {}
        self.lags: dict[Hashable, list[Hashable]] = {}
        for lag, (node, _) in dataset.design.lagged.items():
            if lag in G and node in G:
                self.lags.setdefault(node, []).append(lag)

    def compute_penalty(self, rows: float, df: IntArray | int) -> FloatArray:
        """Return the extended BIC's penalty for `df` more parameters, on the chi-squared scale."""
        return np.maximum(df * np.log(rows) + self._multiplicity_penalty, MIN_GAIN_PER_ROW * rows)

    def get_kind(self, node: Hashable) -> str:
        """Return the present kind of `node`."""
        return str(self.G.nodes[node].get("kind", "gaussian"))

    def has_levels(self, node: Hashable) -> bool:
        """Return whether `node` enters as indicators, unless its edge says otherwise."""
        kind, levels = self.get_kind(node), self.dataset.levels.get(node, ())
        return kind in DISCRETE and not (kind == "ordinal" and are_numbers(levels))

    def get_default_transform(self, node: Hashable) -> str:
        """Return the transform on which `node` enters, unless its edge says otherwise."""
        return KINDS[self.get_kind(node)].parent_transform

    def get_term(self, node: Hashable, scale: str, curved: bool = False) -> TransformedTerm:
        """Return the linear term or the spline of `node` on the transform `scale`."""
        if (key := (node, scale, curved)) not in self._terms:
            transform = TRANSFORMS[scale].from_column(self.full_dataset.values[:, self.index[node]])
            values = self.columns[node][~np.isnan(self.columns[node])]
            self._terms[key] = (
                SplineTerm.from_values(node, transform, values)
                if curved
                else LinearTerm(node, transform)
            )
        return self._terms[key]

    def select_rows(self, node: Hashable) -> Dataset:
        """Return the complete rows of the parents and then `node`, in which it was not set."""
        parents = self.G.pred[node]
        rows = self.dataset.select([self.index[column] for column in (*parents, node)])
        is_excluded = np.isnan(rows.values).any(axis=1) | rows.intervened.get(node, False)
        if rows.weights is not None:
            is_excluded |= rows.weights == 0
        indices = np.flatnonzero(~is_excluded)
        if not (rows.design or all(self.get_kind(parent) in DISCRETE for parent in parents)):
            indices = indices[_find_distinct_rows(rows.values[indices])]
        return rows if len(indices) == len(rows) else rows.take(indices)


def _find_distinct_rows(values: FloatArray) -> IntArray | slice:
    """Return one of each row if the same measurements were copied into many, and else all rows.

    Yearly figures beside each sale are an example. Rounding alone makes far more distinct rows than
    the last column has values.
    """
    if not MAX_CODES < (value_count := len(np.unique(values[:, -1]))) < len(values) / 2:
        return slice(None)
    # Irrational weights give distinct rows distinct sums, which sort much faster than rows.
    weighted = standardize_rows(values.T) * np.exp(np.linspace(0, 1, values.shape[1]))[:, None]
    indices = np.unique(weighted.sum(axis=0), return_index=True)[1]
    return indices if len(indices) < 1.5 * value_count else slice(None)
