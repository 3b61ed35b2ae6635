"""Diagnostic plots of a network: edge strengths, residuals and held-out predictions."""

from collections.abc import Hashable, Iterable
from typing import cast

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
lazy from scipy.special import ndtri

from gbnx.data.columns import DISCRETE
from gbnx.data.dataset import TableLike, as_dataset
from gbnx.drawing.text import shorten_label
from gbnx.families.continuous import NormalFamily
from gbnx.families.family import Family
from gbnx.graphs.arrays import check_digraph
from gbnx.graphs.level_attribute import get_node_levels
from gbnx.plot.canvas import (
    BLUE,
    GRAY,
    RED,
    Names,
    annotate_cell,
    draw_panels,
    draw_points,
    label_axes,
    parse_numbers,
    resolve_axes,
    set_level_ticks,
)
from gbnx.plot.correlation_map import MAX_ANNOTATED_COLUMNS
from gbnx.plot.model_rows import MIN_ROWS_PER_BIN, compute_binned_means, read_node_rows
from gbnx.search.strengths import check_strengths
from gbnx.support.errors import format_count
from gbnx.support.types import FloatArray, Missing
lazy from gbnx.validation.cross_validation import CrossValidation


def strengths(
    table: pd.DataFrame, thresholds: float | Iterable[float] = 0.5, *, ax: Axes | None = None
) -> Axes:
    """Plot the cumulative distribution of the strengths, and how many links each threshold keeps.

    A threshold is robust where the curve is flat: small changes to it keep the same links.

    Parameters
    ----------
    table
        The result of `bootstrap`. Each pair of nodes counts once.
    thresholds
        One or several, to mark.
    ax
        Where to draw; a new figure by default.

    Examples
    --------
    >>> table = pd.DataFrame({"from": list("aab"), "to": list("bcc"), "strength": [1, 0.6, 0.1]})
    >>> [text.get_text() for text in strengths(table, [0.5, 0.85]).get_legend().texts]
    ['0.5 keeps 2 links', '0.85 keeps 1 link']
    """
    values = _get_pair_strengths(table)
    threshold_values = parse_numbers("thresholds", thresholds)
    if not ((threshold_values >= 0) & (threshold_values <= 1)).all():
        raise ValueError(f"thresholds must be between 0 and 1, not {threshold_values.tolist()}.")
    ax = resolve_axes(ax)
    unique_values, counts = np.unique(np.append(values, [0, 1]), return_counts=True)
    counts[[0, -1]] -= 1  # The curve spans the axis, wherever the strengths end.
    ax.ecdf(unique_values, weights=counts, color=BLUE, linewidth=2)
    for i, threshold in enumerate(threshold_values):
        link_count = int(np.sum((values > threshold) | (values == 1)))
        label = f"{threshold:g} keeps {format_count(link_count, 'link')}"
        style = ("--", ":", "-.")[i % 3]
        ax.axvline(threshold, color=(RED, "#b26a00", "#2f855a", GRAY)[i % 4], ls=style, label=label)
    if len(threshold_values):
        ax.legend(title="threshold", fontsize="small", alignment="left", framealpha=0.95)
    # Most pairs of a large network have strength 0, so the axis starts at their fraction.
    margin = 0.04 * np.mean(values > 0)
    ax.set(xlim=(-0.02, 1.02), ylim=(np.mean(values == 0) - margin - 1e-3, 1 + margin))
    label_axes(ax, "strength", "share of pairs at or below")
    return ax


def _get_pair_strengths(table: pd.DataFrame) -> FloatArray:
    """Return one strength for each pair of nodes in a table from `bootstrap`."""
    check_strengths(table)
    values = as_dataset(table, columns=["strength"]).values[:, 0]
    if not len(values) or values.min() < 0 or values.max() > 1:
        raise ValueError("The table must have at least one strength, and all from 0 to 1.")
    codes, nodes = pd.concat([table["from"], table["to"]]).factorize()
    tails, heads = codes.reshape(2, -1)
    pairs = np.minimum(tails, heads) * len(nodes) + np.maximum(tails, heads)
    return values[np.unique(pairs, return_index=True)[1]].round(12)


def residuals(
    model: nx.DiGraph,
    data: TableLike,
    nodes: Names = None,
    *,
    against: Hashable | None = None,
    missing: Missing = "error",
    ax: Axes | None = None,
) -> Axes | Figure:
    """Plot residuals against fitted values. A trend or unequal variance shows misfit.

    The red line joins the mean residuals of quantile bins. Residuals are on a node's log or
    square-root scale, if it has one, and are otherwise the value less its mean. A node with more
    than two levels has none, so use `edge`.

    Parameters
    ----------
    model
        A fitted network.
    data
        The rows whose residuals are plotted.
    nodes
        One node, which gives an Axes; or a list, which gives a Figure. By default, every node
        that has a parent and residuals.
    against
        A column to put in place of the fitted values.
    missing
        With "drop" or "em", each panel shows the rows that have its node and all the parents.
    ax
        Where to draw one node.

    Examples
    --------
    >>> import gbnx
    >>> data = pd.DataFrame({"x": [0, 1, 2, 3, 4], "y": [1.1, 2.9, 5.2, 6.8, 9.1]})
    >>> residuals(gbnx.fit(nx.DiGraph([("x", "y")]), data), data, "y").get_xlabel()
    'fitted value'
    """

    def draw_panel(node: Hashable, ax: Axes) -> None:
        others = [] if against is None else [against]
        family, table = read_node_rows(model, data, node, missing, *others)
        if len(family.support.levels) > 2:
            raise ValueError(f"{node!r} is {family.kind}, and has no residuals. Use plot.edge.")
        values, parent_count = table.values.T, len(family.parents)
        x, y = family.compute_residuals(values[parent_count], values[:parent_count])
        x_label, levels = "fitted value", table.levels.get(against, ())
        if against is not None:
            x, x_label = values[table.nodes.index(against)], shorten_label(against)
        draw_points(ax, x, y, levels)
        ax.axhline(0, color=GRAY, linewidth=0.8)
        if not levels and len(x) >= 3 * MIN_ROWS_PER_BIN:
            ax.plot(*compute_binned_means(x, y), color=RED, linewidth=1.5)
        label_axes(ax, x_label, "residual", _format_title(family))

    check_digraph(model)
    eligible = [
        node
        for node, kind in model.nodes(data="kind")
        if kind not in DISCRETE or len(get_node_levels(model, node)) == 2
    ]
    default = [node for node in eligible if model.pred[node]] or eligible
    return draw_panels(draw_panel, nodes, list(model), default, ax)


def qq(
    model: nx.DiGraph,
    data: TableLike,
    nodes: Names = None,
    *,
    missing: Missing = "error",
    ax: Axes | None = None,
) -> Axes | Figure:
    """Plot sorted residuals against normal quantiles. Gaussian noise follows the line.

    The line has the slope of the node's `sigma`; if that differs by level, each residual is divided
    by its own. Other numeric families, such as counts, get randomized quantile residuals. The
    arguments are those of `residuals`, and by default every node without levels is plotted.

    Examples
    --------
    >>> import gbnx
    >>> data = pd.DataFrame({"x": [0, 1, 2, 3, 4], "y": [1.1, 2.9, 5.2, 6.8, 9.1]})
    >>> [ax.get_title() for ax in qq(gbnx.fit(nx.DiGraph([("x", "y")]), data), data).axes]
    ['x', 'y']
    """

    def draw_panel(node: Hashable, ax: Axes) -> None:
        family, table = read_node_rows(model, data, node, missing)
        if family.support.levels:
            raise ValueError(f"{node!r} is discrete, and has no normal noise. Use plot.edge.")
        values = table.values.T
        if family.is_normal:
            label, y = "residual", family.compute_residuals(values[-1], values[:-1])[1]
            if np.ndim(sigma := cast(NormalFamily, family).compute_sigma(values[:-1])):
                y, sigma = y / sigma, 1.0
        else:
            label, sigma, rng = "quantile residual", 1.0, np.random.default_rng(0)
            y = family.compute_quantile_residuals(values[-1], values[:-1], rng)
        x = ndtri((np.arange(len(y)) + 0.5) / len(y))
        # Thin evenly along the axis, which keeps every point of the tails.
        indices = np.unique(x.searchsorted(np.linspace(x[0], x[-1], 400)))
        ax.plot(x[indices], np.sort(y)[indices], "o", color=BLUE, ms=3.5, mew=0, alpha=0.7)
        ax.plot(x[[0, -1]], sigma * x[[0, -1]], color=RED, linewidth=1.2)
        label_axes(ax, "normal quantile", label, _format_title(family))

    check_digraph(model)
    default = [node for node, kind in model.nodes(data="kind") if kind not in DISCRETE]
    return draw_panels(draw_panel, nodes, list(model), default, ax)


def predictions(
    validation: CrossValidation, targets: Names = None, *, ax: Axes | None = None
) -> Axes | Figure:
    """Plot observed values against their held-out predictions. Perfect ones lie on the line.

    The points are those of the first run, and the correlation in the title is the mean of all runs.
    A binary target's prediction is a probability. One with more levels gets a table of counts.

    Parameters
    ----------
    validation
        The result of `cross_validate`.
    targets
        One target, which gives an Axes; or a list, which gives a Figure. All by default.
    ax
        Where to draw one target.

    Examples
    --------
    >>> import gbnx
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 200))
    >>> data = pd.DataFrame({"x": x, "y": 9 * x + noise})
    >>> predictions(gbnx.cross_validate(data, gbnx.hill_climb, seed=1), "y").get_title()
    'y, r = 0.99'
    """
    if not hasattr(validation, "predictions"):
        raise TypeError(f"Expected the result of cross_validate, not {type(validation).__name__}.")
    all_targets = validation.summary.index.tolist()

    def draw_panel(target: Hashable, ax: Axes) -> None:
        # Each held-out row lists every target in turn.
        index = all_targets.index(target)
        rows = validation.predictions.iloc[index :: len(all_targets)]
        metrics = validation.summary.iloc[index]
        rows = rows[(rows["run"] == 0) & rows["observed"].notna()]
        if "observed_level" in rows and rows["observed_level"].nunique() > 2:
            _draw_confusion_matrix(rows, ax)
            score = f"{metrics['accuracy']:.0%} right"
        else:
            predicted, correlation = rows["predicted"].to_numpy(), metrics["correlation"]
            draw_points(ax, predicted, rows["observed"].to_numpy())
            limits = [predicted.min(), predicted.max()]
            ax.plot(limits, limits, color=RED, linewidth=1.2)
            score = "not predicted" if np.isnan(correlation) else f"r = {correlation:.2f}"
        label_axes(ax, "predicted", "observed", f"{shorten_label(target)}, {score}")

    return draw_panels(draw_panel, targets, all_targets, all_targets, ax)


def _draw_confusion_matrix(rows: pd.DataFrame, ax: Axes) -> None:
    """Draw the counts of each observed level against each predicted level."""
    observed = rows.sort_values("observed")["observed_level"]
    levels = pd.unique(pd.concat([observed, rows["predicted_level"]]))
    counts = pd.crosstab(rows["observed_level"], rows["predicted_level"])
    cells = counts.reindex(index=levels, columns=levels, fill_value=0).to_numpy()
    ax.imshow(cells, cmap="Blues", origin="lower", aspect="auto", vmin=0)
    for i, j in np.argwhere(cells) if len(levels) <= MAX_ANNOTATED_COLUMNS else ():
        annotate_cell(ax, j, i, f"{cells[i, j]:,}", cells[i, j] > cells.max() / 2)
    for axis in (ax.xaxis, ax.yaxis):
        set_level_ticks(axis, tuple(map(str, levels)))


def _format_title(family: Family) -> str:
    """Return the node's name, and the transform on which its residuals are, if any."""
    is_transformed = family.is_normal and family.link != "identity"
    return shorten_label(family.node) + f", {family.link} scale" * is_transformed
