"""A node's regression as the tables that the page's script looks up.

The script knows a level by its index, and nothing of contrasts, interactions or knots: each parent
adds a number by level, a slope, or a piecewise cubic, for each cell and equation. It has closed
forms for normal and logistic nodes. Any other family is a table of its distribution function.
"""

from collections.abc import Hashable, Mapping
from typing import Any, cast

import networkx as nx
import numpy as np
lazy from scipy.special import ndtr, ndtri

from gbnx.data.columns import get_support
from gbnx.data.levels import get_level_values
from gbnx.families.continuous import NormalFamily
from gbnx.families.family import Family
from gbnx.families.registry import get_kind, read_node_model
from gbnx.features.design_matrix import LevelCombinations
from gbnx.features.terms import IndicatorTerm, LinearTerm, SplineTerm, Term
from gbnx.features.transforms import IDENTITY, Transform
from gbnx.graphs.level_attribute import get_node_levels
from gbnx.report.privacy import compute_percentiles
from gbnx.support.types import FloatArray, IntArray

_PREDICTOR_GRID_SIZE = 65
_PREDICTOR_MARGIN = 4  # The grid extends this many standard deviations beyond the data.
_NORMAL_SCORES = np.linspace(-4.5, 4.5, 31)  # Each distribution is tabulated at these quantiles.


def export_regression(
    model: nx.DiGraph,
    node: Hashable,
    columns: Mapping[Hashable, FloatArray],
    groups: IntArray | None = None,
) -> dict[str, Any]:
    """Return the regression of `node`. A parent is known by its index among `columns`."""
    nodes, family = list(columns), read_node_model(model, node)
    predictor, intercepts = family.predictor, family.intercepts
    regression = _export_cells("cells", predictor.cells, nodes)
    if family.is_normal:
        normal = cast(NormalFamily, family)
        regression |= {"sigmas": normal.sigmas.tolist(), **_export_transform(normal.transform)}
        regression |= _export_cells("noiseCells", normal.noise_cells, nodes)
    elif not family.support.levels:
        regression["distribution"] = _tabulate_distribution(family, columns, groups)
    elif family.intercept_name == "cutpoint":
        regression["cutpoints"], intercepts = intercepts.tolist(), np.zeros(1)

    interactions, start, terms = predictor.compute_deviations(family.coefficients).T, 1, []
    for term, span in zip(predictor.terms, predictor.spans, strict=False):
        slopes = family.coefficients[span].T[None]  # By cell, equation and column.
        if not isinstance(term, IndicatorTerm):
            stop = start + slopes.shape[2]
            slopes, start = slopes + interactions[..., start:stop], stop
        terms.append(_export_term(model, term, slopes, nodes))
    return regression | {"intercepts": (intercepts + interactions[..., 0]).tolist(), "terms": terms}


def _export_cells(key: str, cells: LevelCombinations, nodes: list[Hashable]) -> dict[str, Any]:
    parents = [(nodes.index(term.parent), len(term.levels)) for term in cells.terms]
    return {key: parents} if parents else {}


def _export_term(
    model: nx.DiGraph, term: Term, slopes: FloatArray, nodes: list[Hashable]
) -> dict[str, Any]:
    table: dict[str, Any] = {"parent": nodes.index(term.parent)}
    support = get_support(get_kind(model, term.parent), get_node_levels(model, term.parent))
    if support.levels:
        return table | {
            "byLevel": (slopes @ term.build_columns(get_level_values(support.levels))).tolist()
        }
    assert isinstance(term, LinearTerm | SplineTerm)
    table |= _export_transform(term.transform) | ({"bounds": term.bounds} if term.bounds else {})
    if isinstance(term, LinearTerm):
        return table | {"slopes": slopes[..., 0].tolist()}
    cubics = np.einsum("dpk,cek->cepd", term.spline.c, slopes)
    return table | {"breaks": term.spline.x[:-1].tolist(), "cubics": cubics.tolist()}


def _export_transform(transform: Transform) -> dict[str, Any]:
    if transform == IDENTITY:
        return {}
    return {"transform": {"name": transform.name, **transform.to_attributes()}}


def _tabulate_distribution(
    family: Family, columns: Mapping[Hashable, FloatArray], groups: IntArray | None
) -> dict[str, Any]:
    """Tabulate a family with one linear predictor, over an even grid of that predictor.

    Each row of the table has increasing `values` and their `scores`: the standard normal quantiles
    of the distribution function. Scores are nearly linear in both the value and the predictor, so
    the script interpolates them. A continuous family adds `logSlopes`, the log of their derivative.
    """
    grid = family.intercepts[:1]
    if family.parents:
        parent_values = np.array([columns[parent] for parent in family.parents])
        for values in parent_values:  # Any observed value serves in place of a missing one.
            is_missing = np.isnan(values)
            values[is_missing] = np.resize(values[~is_missing], is_missing.sum())
        predictor = family.compute_linear_predictor(parent_values)[0] + family.intercepts[0]
        lower, upper = compute_percentiles(predictor, [0, 1], groups)
        margin = _PREDICTOR_MARGIN * (float(f"{predictor.std():.2g}") or 1.0)
        grid = np.linspace(lower - margin, upper + margin, _PREDICTOR_GRID_SIZE)

    support = family.support
    with np.errstate(all="ignore"):  # Rows or values that overflow are dropped below.
        values = family.get_distribution(grid[:, None]).ppf(ndtr(_NORMAL_SCORES))
        if support.is_integer:  # With the next integer, even a degenerate row has two values.
            values = np.hstack([values, values[:, -1:] + 1])
        distribution = family.get_distribution(grid[:, None])
        below, above = distribution.cdf(values), distribution.sf(values)
        scores = np.where(below < above, ndtri(below), -ndtri(above))
        table = {"values": values, "scores": scores.clip(*2 * _NORMAL_SCORES[[0, -1]]).round(4)}
        if not support.is_integer:
            log_normal_density = -(scores**2 + np.log(2 * np.pi)) / 2
            table["logSlopes"] = (distribution.logpdf(values) - log_normal_density).round(3)
    is_valid = np.isfinite(list(table.values())).all(axis=0)
    is_valid[:, 1:] &= np.diff(values) > 0
    rows = [
        {"predictor": float(grid[i])}
        | {key: x[i, is_valid[i]].tolist() for key, x in table.items()}
        for i in np.flatnonzero(is_valid.sum(axis=1) >= 2)
    ]
    bounds = {"lower": support.lower, "upper": support.upper}
    finite_bounds = {name: bound for name, bound in bounds.items() if np.isfinite(bound)}
    return {"rows": rows, "isInteger": support.is_integer, **finite_bounds}
