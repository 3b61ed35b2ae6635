"""Auxiliary variables: columns outside a model that predict which of its values are missing.

EM is valid if missingness depends only on the columns that it uses. So where y is missing whenever
some column is large, that column must take part, even if it is not a node. Columns are chosen by
how well they predict missingness, never by how well they fit the nodes, which would bias the
standard errors.
"""

from collections.abc import Hashable, Iterable
from contextlib import suppress

import numpy as np
lazy from scipy.special import chdtrc, chdtri

from gbnx.data.dataset import Dataset, TableLike, as_dataset, get_column_labels
from gbnx.data.degeneracy import MIN_RESIDUAL_DF
from gbnx.data.frames import as_frame
from gbnx.data.levels import build_named_indicators
from gbnx.data.preprocessing import standardize_rows
from gbnx.regressions.score_tests import TermSelector
from gbnx.support.linear_algebra import residualize
from gbnx.support.numerics import TOLERANCE
from gbnx.support.types import FloatArray, IntArray, Missing, Nodes

ALPHA = 0.1
"""The level, with Bonferroni's correction, at which a column must predict missingness.

It is liberal, since omitting such a column causes bias, and an extra one only costs time.
"""

MAX_AUXILIARY_COLUMNS = 20


def add_auxiliary_columns(
    data: TableLike, columns: Iterable[Hashable], missing: Missing
) -> Dataset:
    """Return the validated `columns` of `data`, followed by their auxiliary variables."""
    table = as_dataset(data, columns=columns, missing=missing)
    if not table.has_missing:
        return table
    if isinstance(data, Dataset) and data.unlagged is not None and not table.design.lagged:
        data = data.unlagged
    names, candidates = _collect_candidates(data, table.nodes)
    selected = select_missingness_predictors(table.values, candidates) if names else []
    if not selected:
        return table
    return table.replace(
        nodes=(*table.nodes, *(names[j] for j in selected)),
        values=np.column_stack([table.values, candidates[:, selected]]),
    )


def _collect_candidates(data: TableLike, nodes: Nodes) -> tuple[Nodes, FloatArray]:
    """Return the columns but `nodes`, dates, constants and row numbers. Text gives indicators."""
    source = data if isinstance(data, Dataset) else as_frame(data)
    candidates, excluded = dict[Hashable, FloatArray](), set(nodes)
    for j, name in enumerate(get_column_labels(source)):
        if name in excluded:
            continue
        with suppress(ValueError):  # The column is not numeric, or not finite.
            cells = source.select([j]) if isinstance(source, Dataset) else source.iloc[:, [j]]
            column = as_dataset(cells, missing="em")
            values = column.values[:, 0]
            spacings = np.diff(np.sort(values[~np.isnan(values)]))
            if len(levels := column.levels.get(name, ())) > 2:
                candidates |= build_named_indicators(name, values, levels)
            elif 1e-100 < spacings.sum() < 1e100 and (spacings != 1).any():
                candidates[name] = values
    return tuple(candidates), np.array(list(candidates.values())).T


def select_missingness_predictors(
    values: FloatArray, candidates: FloatArray, margin: float = 0.0
) -> list[int]:
    """Return the indices of the `candidates` that predict which of `values` are missing.

    They are added one at a time, while the chi-squared statistic against all the indicators of
    missingness exceeds its critical value by `margin`.
    """
    is_missing, z = np.isnan(values), standardize_rows(candidates.T)  # Missing values get the mean.
    is_incomplete = is_missing.any(axis=0)
    # A square detects missingness in both tails of a column.
    terms = dict(enumerate(np.stack([z, z * z - ~np.isnan(candidates.T)], axis=-1)))
    indicators, controls = 1.0 * is_missing[:, is_incomplete], values[:, ~is_incomplete]

    def get_alpha(dfs: IntArray) -> FloatArray:
        return np.asarray(chdtrc(dfs, chdtri(dfs, ALPHA / len(z)) + margin))

    selected: list[int] = []
    while terms and len(selected) < MAX_AUXILIARY_COLUMNS:
        best = TermSelector(indicators, controls, list(terms.values())).add_best(get_alpha)
        if best is None:
            break
        term = terms.pop(j := list(terms)[best])
        if _is_estimable(candidates[:, j], values, MIN_RESIDUAL_DF + 2 * len(selected)):
            selected.append(j)
            values, controls = np.c_[values, candidates[:, j]], np.c_[controls, term]
    return selected


def _is_estimable(column: FloatArray, values: FloatArray, min_rows: int) -> bool:
    """Return whether `column` shares `min_rows` with each of `values`, and is not collinear."""
    is_observed = ~np.isnan(values) & ~np.isnan(column)[:, None]
    if is_observed.sum(axis=0).min() < min_rows:
        return False
    has_complete_rows = is_observed.all(axis=1).sum() > values.shape[1] + MIN_RESIDUAL_DF
    for others in [values] if has_complete_rows else np.hsplit(values, values.shape[1]):
        rows = np.c_[column, others]
        z = standardize_rows(rows[~np.isnan(rows).any(axis=1)].T).T
        if np.mean(residualize(z[:, 0], z[:, 1:]) ** 2) < TOLERANCE:
            return False
    return True
