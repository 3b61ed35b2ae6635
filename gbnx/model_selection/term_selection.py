"""Forward selection of a node's terms: transforms, splines, interactions and unequal variances."""

from collections.abc import Hashable, Iterable
from itertools import combinations
from typing import Any

import numpy as np

from gbnx.data.columns import CONTINUOUS, KINDS
from gbnx.graphs.level_attribute import get_node_levels
from gbnx.model_selection.selection_data import MIN_ROWS_PER_CELL, MIN_ROWS_PER_COLUMN
from gbnx.model_selection.trial_equation import TrialEquation, TrialFit
from gbnx.support.types import FloatArray, IntArray, Nodes

MAX_INTERACTION_COLUMNS = 200

_TAIL_SHARE = 0.1  # The share of a column at each end, in which every cell needs a row.

type EdgeAttributes = dict[Hashable, dict[str, Any]]
"""The attributes of the edge from each parent."""


def select_terms(equation: TrialEquation, stated: EdgeAttributes) -> None:
    """Give the edges their `stated` attributes, and each term whose statistic exceeds the penalty.

    The order is: the parents' transforms, splines, slopes by level, and sigmas by level. If `fit`
    could not estimate the result, the terms stay linear.
    """
    edges, data = equation.edges, equation.data
    _restore_edges(equation, stated)
    if not (edges and equation.has_enough_rows):
        return
    parents = [
        p for p in edges if equation.is_numeric(p) and not {"scale", "curved"} & edges[p].keys()
    ]
    # The strongest come first, so that the order of the columns cannot matter.
    response = equation.build_columns(equation.node, data.get_default_transform(equation.node))[0]
    parents.sort(key=lambda parent: -abs(equation.build_term(parent)[0] @ response))
    _select_transforms(equation, parents)
    while _add_best(equation, "curved", _list_splines(equation), equation.fit()):
        pass
    # With splines, the default transform may suffice.
    _select_transforms(equation, [parent for parent in parents if "scale" in edges[parent]])
    while _add_best(equation, "slopes_by_level", _list_interactions(equation), equation.fit()):
        pass
    if not equation.is_estimable():
        _restore_edges(equation, stated)
        for parent in () if equation.is_estimable() else parents:  # As with x beside log x.
            if data.get_default_transform(parent) != "gaussian":
                edges[parent]["scale"] = "gaussian"
    while data.get_kind(equation.node) in CONTINUOUS and _add_sigmas_by_level(equation):
        pass


def _restore_edges(equation: TrialEquation, stated: EdgeAttributes) -> None:
    for parent, edge in equation.edges.items():
        edge.clear()
        edge.update(stated[parent])


def _has_log_link(equation: TrialEquation) -> bool:
    return KINDS[equation.data.get_kind(equation.node)].link == "log"


def _select_transforms(equation: TrialEquation, parents: Iterable[Hashable]) -> None:
    """Give each nonnegative one of `parents`, in turn, the transform with the lowest BIC."""
    data, rows = equation.data, equation.effective_rows
    for parent in parents:
        default = data.get_default_transform(parent)
        # Under a log link, the exponential of a longer tail would have no mean.
        if KINDS[data.get_kind(parent)].support.lower < 0 or (
            default == "log" and _has_log_link(equation)
        ):
            continue
        others = [equation.build_term(other) for other in equation.edges if other != parent]
        criteria = {}
        for scale in CONTINUOUS:
            fit = equation.fit_terms([*others, equation.build_term(parent, scale=scale)])
            criteria[scale] = rows * fit.deviance + np.log(rows) * (scale != default)
        equation.edges[parent].pop("scale", None)
        if (best := min(criteria, key=criteria.__getitem__)) != default:
            equation.edges[parent]["scale"] = best


def _add_best(
    equation: TrialEquation, flag: str, candidates: dict[Nodes, FloatArray], fit: TrialFit
) -> bool:
    """Set `flag` on the edges of the best of `candidates`. Return whether any was significant."""
    index = equation.select_term(fit, list(candidates.values()))
    for parent in () if index is None else list(candidates)[index]:
        equation.edges[parent][flag] = True
    return index is not None


def _list_splines(equation: TrialEquation) -> dict[Nodes, FloatArray]:
    return {
        (parent,): equation.build_term(parent, curved=True)
        for parent, edge in equation.edges.items()
        if equation.is_numeric(parent) and "curved" not in edge
    }


def _list_interactions(equation: TrialEquation) -> dict[Nodes, FloatArray]:
    numeric = filter(equation.is_numeric, equation.edges)
    width = 1 + sum(len(equation.build_term(parent)) for parent in numeric)
    return {
        parents: equation.build_cell_terms(parents, slopes=True)
        for parents in _list_splits(equation, "slopes_by_level", width)
        if _covers_spline_tails(equation, equation.encode_cells(parents))
    }


def _add_sigmas_by_level(equation: TrialEquation) -> bool:
    """Let sigma differ by more discrete parents, if Levene's test exceeds the penalty."""
    if not (splits := _list_splits(equation, "sigma_by_level", 1)) or equation.fit().is_exact:
        return False
    sizes, flagged = np.abs(equation.fit().residuals), equation.get_flagged("sigma_by_level")
    cells = equation.encode_cells(flagged)
    sizes /= (np.bincount(cells, sizes) / np.bincount(cells))[cells] + 1e-9
    fit = equation.fit_least_squares(sizes, [equation.build_cell_terms(flagged)])
    candidates = {parents: equation.build_cell_terms(parents) for parents in splits}
    return _add_best(equation, "sigma_by_level", candidates, fit)


def _list_splits(equation: TrialEquation, flag: str, width: int) -> list[Nodes]:
    """Return the sets of parents to try, whose every cell has rows for `width` parameters."""
    flagged, data, splits = equation.get_flagged(flag), equation.data, []
    free = [p for p, edge in equation.edges.items() if data.has_levels(p) and flag not in edge]
    for added in [*combinations(free, 1), *combinations(() if flagged else free, 2)]:
        parents = (*flagged, *added)
        counts = np.bincount(equation.encode_cells(parents))
        cell_count = np.prod([len(get_node_levels(data.G, parent)) for parent in parents])
        if (
            counts.min() >= max(MIN_ROWS_PER_CELL, MIN_ROWS_PER_COLUMN * width)
            and cell_count * width <= MAX_INTERACTION_COLUMNS
            and len(counts) > 1
        ):
            splits.append(parents)
    return splits


def _covers_spline_tails(equation: TrialEquation, cells: IntArray) -> bool:
    """Return whether each of `cells` has rows at both ends of every spline under a log link.

    A cell's spline is extrapolated where it has no rows, and the exponential magnifies that.
    """
    splines = equation.get_flagged("curved") if _has_log_link(equation) else ()
    columns = [sign * equation.values[parent] for parent in splines for sign in (1, -1)]
    tails = [column <= np.quantile(column, _TAIL_SHARE) for column in columns]
    return all(len(np.unique(cells[tail])) > cells.max() for tail in tails)
