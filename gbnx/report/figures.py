"""The report's plots, as the coordinates of inline SVG.

The browser draws them, so they take the reader's colors and fonts. Unless the report shows rows,
every mark and every axis limit comes from bins.
"""

import math
from collections.abc import Iterator
from itertools import batched, islice
from typing import Any

import numpy as np
lazy from scipy.special import ndtri

from gbnx.data.design.design import Design
from gbnx.drawing.text import shorten_label
from gbnx.families.registry import read_node_model
from gbnx.plot.correlation_map import MAX_ANNOTATED_COLUMNS, compute_correlation_map
from gbnx.report.analysis import Analysis
from gbnx.report.checks import ResidualCheck
from gbnx.report.formatting import format_fixed, replace_hyphens
from gbnx.report.privacy import MIN_ROWS, find_bins, select_groups
from gbnx.support.types import FloatArray, IntArray

_PANEL_SIZE = (200, 150)  # The width and height of the plotting area.
_MAX_PANELS = 8  # Of predictions, and of residuals.
_MAX_BINS = 15
_MAX_POINTS = 1500
_NO_POINTS = np.empty((2, 0))

type Panel = dict[str, Any]
"""The labels, the ticks and the SVG paths of a plot, as `render_panel` in parts.html takes them."""


def build_heat_map(analysis: Analysis) -> dict[str, Any]:
    """Return the marginal correlations, in cells of side 1, with a path for each rounded value."""
    correlations = compute_correlation_map(analysis.inliers.replace(design=Design()), True, "em")
    matrix = np.nan_to_num(correlations.matrix)
    tenths = matrix.round(1)
    cells = np.ndenumerate(matrix) if len(matrix) <= MAX_ANNOTATED_COLUMNS else ()
    return {
        "names": list(map(shorten_label, correlations.nodes)),
        "shades": [
            (value, "".join(f"M{j} {i}h1v1h-1z" for i, j in np.argwhere(tenths == value).tolist()))
            for value in np.unique(tenths[tenths != 0]).tolist()
        ],
        "annotations": [(i, j, format_fixed(r), abs(r) > 0.65) for (i, j), r in cells],
    }


def plot_strength_curve(analysis: Analysis) -> Panel:
    """Plot how many links each threshold keeps."""
    strengths, thresholds = analysis.strengths["strength"].to_numpy(), np.linspace(0.1, 1, 91)
    counts = np.array([np.sum((strengths > x) | (strengths == 1)) / 2 for x in thresholds])
    limits = np.array([[0, 1], [0, max(counts.max(), 4)]])
    return _build_panel(("", "threshold", "links kept"), limits, np.array([thresholds, counts]))


def plot_predictions(analysis: Analysis) -> list[Panel]:
    """Plot observed against held-out predicted values, from the best column to the worst."""
    validation = analysis.validation
    ranked = validation.summary["correlation"].dropna().sort_values(ascending=False, kind="stable")
    ranks = np.linspace(0, len(ranked) - 1, min(len(ranked), _MAX_PANELS)).round().astype(int)
    groups = None if analysis.protected_groups is None else validation.get_first_run_groups()
    panels: list[Panel] = []
    for node, correlation in ranked.iloc[ranks].items():
        # The standard deviation of a proportion adds nothing to its mean.
        has_bars = len(read_node_model(analysis.model, node).support.levels) != 2
        labels = f"{node}, r = {correlation:.2f}", "predicted", "observed"
        xy = validation.first_run(node)
        panels += _plot_scatter(analysis, labels, xy, groups, line=(0, 1), has_bars=has_bars)
    return panels


def plot_residuals(analysis: Analysis, checks: list[ResidualCheck]) -> list[Panel]:
    """Plot the residuals of the first `checks`."""
    panels = (panel for check in checks for panel in _plot_check(analysis, check))
    return list(islice(panels, _MAX_PANELS))


def _plot_check(analysis: Analysis, check: ResidualCheck) -> Iterator[Panel]:
    """Yield the residuals against a nonlinear column; or the fitted values, and a Q-Q plot."""
    order = check.residuals.argsort()[: np.count_nonzero(~np.isnan(check.residuals))]
    if len(order) < 2 * MIN_ROWS:
        return
    family, groups = read_node_model(analysis.model, check.node), analysis.protected_groups
    is_transformed = family.is_normal and family.link != "identity"
    title = str(check.node) + f", {family.link} scale" * is_transformed
    y_label = "residual" if family.is_normal else "quantile residual"
    if check.nonlinear_in:
        xy = np.array([analysis.columns[check.nonlinear_in[0]], check.residuals])
        yield from _plot_scatter(analysis, (title, str(check.nonlinear_in[0]), y_label), xy, groups)
        return
    if family.parents:
        xy = np.array([check.fitted, check.residuals])
        yield from _plot_scatter(analysis, (title, "fitted value", y_label), xy, groups)
    xy = np.array([ndtri((np.arange(len(order)) + 0.5) / len(order)), check.residuals[order]])
    yield from _plot_scatter(
        analysis,
        (title, "normal quantile", y_label),
        xy,
        select_groups(groups, order),
        line=(xy[1].mean(), xy[1].std()),
        has_bars=False,
        max_bins=2 * _MAX_BINS,
    )


def _plot_scatter(
    analysis: Analysis,
    labels: tuple[str, str, str],
    xy: FloatArray,
    groups: IntArray | None,
    line: tuple[float, float] | None = None,
    has_bars: bool = True,
    max_bins: int = _MAX_BINS,
) -> list[Panel]:
    """Return one binned plot of the two rows of `xy`, or none if they are too short for a bin.

    `line` is an intercept and a slope. By default the line joins the means of the bins.
    """
    if not (bins := find_bins(xy[0], xy[1], max_bins, groups)):
        return []
    means = np.column_stack([xy[:, rows].mean(axis=1) for rows in bins])
    deviations = np.column_stack([(0, has_bars * xy[1, rows].std(ddof=1)) for rows in bins])
    bars = np.stack([means - deviations, means + deviations], axis=2).reshape(2, -1)
    points = xy[:, np.isfinite(xy).all(axis=0)]
    point_count = min(points.shape[1], _MAX_POINTS) if analysis.options.show_rows else 0
    points = points[:, np.linspace(0, points.shape[1] - 1, point_count).astype(np.int64)]
    ends = np.sort(np.append(means[0], points[0]))[[0, -1]]
    curve = means if line is None else np.array([ends, line[0] + line[1] * ends])
    return [_build_panel(labels, np.hstack([curve, bars, points]), curve, means, bars, points)]


def _build_panel(
    labels: tuple[str, str, str],
    extent: FloatArray,
    line: FloatArray,
    means: FloatArray = _NO_POINTS,
    bars: FloatArray = _NO_POINTS,
    points: FloatArray = _NO_POINTS,
) -> Panel:
    """Lay out a plot whose axes span `extent`. Each array has a row of x and a row of y.

    `bars` has the two ends of each bar in turn.
    """
    origin, span = extent.min(axis=1), np.ptp(extent, axis=1)
    span = np.where(span > 0, span, np.abs(origin) + 1)
    origin, span, (width, height) = origin - 0.04 * span, 1.08 * span, _PANEL_SIZE

    def format_points(xy: FloatArray) -> list[str]:
        pixels = (xy.T - origin) / span * [width, -height] + [0, height]
        return [f"{x:g} {y:g}" for x, y in pixels.round(1).tolist()]

    x_ticks, y_ticks = map(_select_ticks, origin, span, strict=True)
    return dict(zip(("title", "x_label", "y_label"), labels, strict=True)) | {
        "x_ticks": [(round(share * width, 1), label) for share, label in x_ticks],
        "y_ticks": [(round((1 - share) * height, 1), label) for share, label in y_ticks],
        "line": "M" + "L".join(format_points(line)),
        "bin_means": "".join(f"M{point}h0" for point in format_points(means)),
        "bin_bars": "".join(
            f"M{a}L{b}" for a, b in batched(format_points(bars), 2, strict=True) if a != b
        ),
        "row_points": "".join(f"M{point}h0" for point in format_points(points)),
    }


def _select_ticks(origin: float, span: float) -> list[tuple[float, str]]:
    """Return the positions, as shares of the `span`, and the labels of two to five round values."""
    power = 10.0 ** math.floor(math.log10(span / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= span / 5)
    multiples = range(math.ceil(origin / step), math.floor((origin + span) / step) + 1)
    values = [k * step for k in multiples]
    digits = next(
        (d for d in range(5, 16) if len({f"{x:.{d}g}" for x in values}) == len(values)), 16
    )
    return [((x - origin) / span, replace_hyphens(f"{x:.{digits}g}")) for x in values]
