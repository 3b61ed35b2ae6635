"""The choice of which columns to drop, where some are constant or determined by others."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from gbnx.data.correlations import Correlations, select_flagged
from gbnx.data.dataset import Dataset
from gbnx.data.degeneracy import (
    MIN_RESIDUAL_DF,
    SINGULARITY_TOLERANCE,
    Dependency,
    find_dependencies,
    is_positive_definite,
)
from gbnx.data.design.options import DesignOptions
from gbnx.data.levels import are_numbers
from gbnx.data.reduction import reduce_table
from gbnx.data.samples import Sample
from gbnx.support.linear_algebra import center_columns, orthonormalize
from gbnx.support.numerics import TOLERANCE
from gbnx.support.types import FloatArray, IntArray, Missing

type Reasons = dict[Hashable, str]
"""For each column to drop, the relation that determines it, or a role such as "constant"."""

MAX_EXCEPTIONS = 5
"""A relation holds in nearly all rows if at most this many, and about 1%, violate it."""


def drop_redundant_columns(
    table: Dataset,
    options: DesignOptions,
    missing: Missing,
    kept: Collection[Hashable],
    required: Collection[Hashable],
) -> tuple[Dataset, Dataset, Reasons]:
    """Return the remaining columns, the same under `options` and `missing`, and the reasons.

    A `kept` column is never dropped, and a `required` one only if it is constant.
    """
    group_keys = options.groups[0] if options.groups else False
    if len(options.groups) > 1:
        group_keys = pd.concat(options.groups, axis=1)
    apply_groups = partial(Dataset, groups=group_keys, missing=missing)
    apply_design = partial(
        apply_groups,
        time=False if options.time is None else options.time,
        lags=None if options.time is None else options.lags,
        weights=options.weights,
        intervened=options.intervened or None,
    )
    reasons: Reasons = {}
    is_all_kept = set(kept).issuperset(table.nodes)
    found = {} if is_all_kept else _find_redundant_columns(apply_groups(table), required)
    while True:  # Dropping a column changes the lags and the complete rows.
        reasons |= {node: reason for node, reason in found.items() if node not in kept}
        table = _drop_columns(table, reasons)
        dataset = _drop_lags(apply_design(table), reasons)
        is_checked = not (dataset.design or dataset.levels or table.has_missing)
        if is_checked or set(kept).issuperset(dataset.nodes):
            break
        found = _find_degenerate_nodes(dataset, required)
        if set(kept).issuperset(found):
            break
    return table, dataset, reasons


def _find_redundant_columns(table: Dataset, required: Collection[Hashable]) -> Reasons:
    """Return the constant columns, and those not `required` that other columns determine."""
    categories = [
        node
        for node in table.nodes
        if len(levels := table.levels.get(node, ())) > 2 and not are_numbers(levels)
    ]
    reasons = _find_functions_of_categories(table, categories, required)
    excluded = {*categories, *reasons}
    if len(table.design.group_level) >= table.design.group_count - 1:
        excluded |= table.design.group_level  # So few groups make any columns collinear.
    if not (table := _drop_columns(table, excluded)).nodes:
        return reasons
    moments = reduce_table(table)
    reasons |= _find_constants(moments)
    reasons |= _describe_relations(_choose_relations(table, moments, required))
    if (inliers := _drop_exceptional_rows(_drop_columns(table, reasons))) is not None:
        relations = _choose_relations(inliers, reduce_table(inliers), required)
        reasons |= _describe_relations(relations, ", in nearly all rows")
    return reasons


def _find_degenerate_nodes(dataset: Dataset, required: Collection[Hashable]) -> Reasons:
    """Return the constant and collinear nodes for which a learner would refuse `dataset`.

    Those include relations that hold only net of the design, or among the codes of categories. Of
    a relation, a lag is dropped first, and a `required` column never.
    """
    sample = Sample.from_rows(dataset)
    for moments in sample.get_checked_moments():
        is_lag = [node in dataset.design.lagged for node in moments.nodes]
        order = np.lexsort([is_lag, [node not in required for node in moments.nodes]])
        if relations := find_dependencies(moments.take(order[moments.std[order] > 0])):
            break
    scope = ""
    if dataset.design.is_dependent and moments is sample.moments:
        scope = ", net of the trend" if dataset.groups is None else ", within groups"
    optional = (relation for relation in relations if relation.node not in required)
    return _find_constants(sample.moments) | _describe_relations(optional, scope)


def _drop_columns(table: Dataset, nodes: Collection[Hashable]) -> Dataset:
    """Return `table` without the columns `nodes`."""
    indices = [j for j, node in enumerate(table.nodes) if node not in nodes]
    return table.select(indices) if len(indices) < len(table.nodes) else table


def _drop_lags(dataset: Dataset, nodes: Collection[Hashable]) -> Dataset:
    """Return `dataset` without the lags among `nodes`."""
    lagged = {name: pair for name, pair in dataset.design.lagged.items() if name not in nodes}
    design = replace(dataset.design, lagged=lagged)
    return _drop_columns(dataset, nodes).replace(design=design, unlagged=dataset.unlagged)


def _find_constants(moments: Correlations) -> Reasons:
    return dict.fromkeys(select_flagged(moments.nodes, moments.std == 0), "constant")


def _describe_relations(relations: Iterable[Dependency], scope: str = "") -> Reasons:
    return {node: text + scope for node, text, _ in relations}


def _find_functions_of_categories(
    table: Dataset, categories: list[Hashable], required: Collection[Hashable]
) -> Reasons:
    """Find the columns to drop, where some have one value for each level of one of `categories`.

    Those columns are dropped. But if one is `required`, or if they cross, as treatment and animal
    do within a run, the category only labels their combinations, and is dropped in their place.
    """
    reasons: Reasons = {}
    columns = dict(zip(table.nodes, table.values.T, strict=True))
    for category in categories:
        others = [v for v in columns if v != category and v not in reasons]
        determined = [v for v in others if _is_function_of(columns[v], columns[category])]
        if category in reasons or not determined:
            continue
        is_crossed = _are_crossed(columns[category], [columns[v] for v in determined])
        if category not in required and (is_crossed or any(v in required for v in determined)):
            reasons[category] = f"{category} determines {', '.join(map(str, determined))}"
        else:
            reasons |= {v: f"{category} determines {v}" for v in determined if v not in required}
    return reasons


def _is_function_of(column: FloatArray, category: FloatArray) -> bool:
    """Return whether `column` varies, but has one value for each level of the text `category`."""
    is_observed = ~np.isnan(column + category)
    codes, cells = category[is_observed].astype(np.int64), column[is_observed]
    value_by_code = np.full(codes.max(initial=0) + 1, np.nan)
    value_by_code[codes] = cells
    if (value_by_code[codes] != cells).any():
        return False
    # The relation must hold in most rows of the column, or dropping it loses information.
    min_rows = max(len(pd.unique(codes)) + MIN_RESIDUAL_DF, np.count_nonzero(~np.isnan(column)) / 2)
    return bool(len(cells) >= min_rows and np.ptp(cells) > 0)


def _are_crossed(category: FloatArray, columns: list[FloatArray]) -> bool:
    """Return whether the `columns` that have fewer values than `category` are not all nested."""
    by_level = pd.DataFrame(np.column_stack([category, *columns])).dropna().drop_duplicates()
    combinations = by_level.loc[:, by_level.nunique() < len(by_level)].drop_duplicates()
    return bool(len(combinations) > combinations.nunique().max())


def _choose_relations(
    table: Dataset, moments: Correlations, required: Collection[Hashable]
) -> list[Dependency]:
    """Return the linear relations, each solved for its least useful column if that can go.

    That is a sum, mean or difference, else the column with most missing values, else the last.
    """
    missing_counts = np.isnan(table.values).sum(axis=0)
    is_optional = [node not in required for node in table.nodes]
    derived: set[Hashable] = set()
    while True:  # Dropping a total can reveal its subtotals.
        is_derived = [node in derived for node in table.nodes]
        order = np.lexsort(np.array([missing_counts, is_derived, is_optional]))
        relations = _find_relations(table, moments, order[moments.std[order] > 0])
        computed = {n for relation in relations for n in _find_derived_column(relation, moments)}
        if computed <= derived | {relation.node for relation in relations}:
            return [relation for relation in relations if relation.node not in required]
        derived |= computed


def _find_relations(table: Dataset, moments: Correlations, order: IntArray) -> list[Dependency]:
    """Return the relations among the columns `order`, each solved for the last of its columns.

    With missing values, the EM estimate proposes relations, and each is tested on the rows that
    have all its terms.
    """
    if len(order) < 2 or not table.has_missing:
        return find_dependencies(moments.take(order))
    table, matrix = table.select(order), moments.take(order).matrix
    relations, is_active = list[Dependency](), np.ones(len(order), np.bool_)
    is_observed = ~np.isnan(table.values)
    precision = np.linalg.inv(matrix + 1e-9 * np.eye(len(order)))
    for j in np.flatnonzero(1 / precision.diagonal() < max(0.01, 20 / len(table)))[::-1]:
        for min_slope in (0.1, 0.01, 0.0):
            is_term = is_active & (np.abs(precision[j]) >= min_slope * precision[j, j])
            rows = np.flatnonzero(is_observed[:, is_term].all(axis=1))
            if is_active[j] and len(rows) >= is_term.sum() + MIN_RESIDUAL_DF:
                subset = table.select(np.flatnonzero(is_term)).take(rows)
                relations += (confirmed := find_dependencies(reduce_table(subset)))
                is_active[[table.nodes.index(relation.node) for relation in confirmed]] = False
    return relations


def _drop_exceptional_rows(table: Dataset) -> Dataset | None:
    """Return the complete rows without those that alone violate a relation, or None if none do."""
    rows = np.flatnonzero(~np.isnan(table.values).any(axis=1))
    complete_count, size = len(rows), len(table.nodes)
    if size < 2 or complete_count < max(10 * size, len(table) / 2):
        return None
    # One of these disjoint blocks has no exception, and so is singular if there is a relation.
    blocks = np.array_split(rows[: (MAX_EXCEPTIONS + 1) * 2 * size], MAX_EXCEPTIONS + 1)
    block_moments = (reduce_table(table.take(block)) for block in blocks)
    if all(
        m.std.all() and is_positive_definite(m.matrix, SINGULARITY_TOLERANCE) for m in block_moments
    ):
        return None
    for _ in range(min(complete_count // 100 + 1, MAX_EXCEPTIONS)):
        basis = orthonormalize(center_columns(table.values[rows]))
        leverage: FloatArray = np.vecdot(basis, basis) + 1 / len(rows)
        # The only exception to a relation has a leverage of 1, and the larger of two at least 1/2.
        if leverage.max() < 1 / 2 - TOLERANCE:
            break
        rows = rows[leverage < leverage.max() - 1e-6]
    return table.take(rows) if len(rows) < complete_count else None


def _find_derived_column(dependency: Dependency, moments: Correlations) -> list[Hashable]:
    """Return the column of a relation that is the others' sum, mean or difference, if any is.

    `moments` has the columns in the table's order.
    """
    weights = {**dependency.slopes, dependency.node: -1.0}
    indices = np.array([j for j, node in enumerate(moments.nodes) if node in weights])
    terms = np.array([weights[moments.nodes[j]] for j in indices])
    for i in range(len(terms) if len(terms) > 2 else 0):
        slopes = -np.delete(terms, i) / terms[i]
        if len(terms) == 3 and _are_ones(slopes):
            j = _choose_sum_or_difference(indices[i], np.delete(indices, i), moments)
            return [moments.nodes[j]]
        has_equal_weights = _are_ones(np.abs(slopes / slopes[0]))
        is_sum_or_mean = slopes.min() > 0 and (has_equal_weights or _are_ones(slopes.sum()))
        has_reversed_items = len(terms) > 3 and not _are_ones(abs(slopes[0]))
        if is_sum_or_mean or (has_equal_weights and has_reversed_items):
            return [moments.nodes[indices[i]]]
    return []


def _are_ones(values: FloatArray | np.float64) -> bool:
    """Return ``np.allclose(values, 1)``, without its overhead."""
    return bool(np.abs(values - 1).max() <= 1e-5)


def _choose_sum_or_difference(total: int, parts: IntArray, moments: Correlations) -> int:
    """Return the derived column of "total = a + b" or of "after = before + change"."""
    is_signed = np.abs(moments.mean) < 2 * moments.std
    magnitude = np.hypot(moments.mean, moments.std)
    small, large = sorted(parts.tolist(), key=magnitude.__getitem__)
    if abs(moments.mean[small]) < moments.std[small] and not (is_signed[large] or is_signed[total]):
        return small
    # Measured columns are similar in magnitude, so the one that differs most was computed.
    is_small_derived = magnitude[large] / magnitude[small] > magnitude[total] / magnitude[large]
    return small if is_small_derived and total < parts.max() else total
