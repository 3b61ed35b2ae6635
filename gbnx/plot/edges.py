"""The partial dependence plot of one arc of a fitted network."""

from collections.abc import Hashable
from typing import cast

import networkx as nx
import numpy as np
from matplotlib.axes import Axes

from gbnx.data.dataset import TableLike
from gbnx.data.levels import find_level_codes, get_level_values
from gbnx.drawing.text import shorten_label
from gbnx.families.discrete import DiscreteFamily
from gbnx.graphs.arrays import check_digraph
from gbnx.graphs.level_attribute import get_node_levels
from gbnx.plot.canvas import (
    RED,
    draw_points,
    get_text_style,
    label_axes,
    resolve_axes,
    set_level_ticks,
)
from gbnx.plot.model_rows import compute_binned_means, read_node_rows
from gbnx.support.errors import join_names
from gbnx.support.types import FloatArray, Missing

GRID_SIZE = 100
MAX_AVERAGED_ROWS = 500  # The rows over which the other parents are averaged.


def edge(
    model: nx.DiGraph,
    data: TableLike,
    parent: Hashable,
    node: Hashable,
    *,
    missing: Missing = "error",
    ax: Axes | None = None,
) -> Axes:
    """Plot how `node` depends on `parent`, in the units of the data: a line, a curve or steps.

    The line is the fitted mean, averaged over the other parents' values in `data`. Each point is
    the line plus a row's residual. A discrete node has a line for each level's probability, and
    its points are the means of quantile bins.

    Parameters
    ----------
    model, data, missing, ax
        As in `residuals`.
    parent, node
        The two ends of an arc.

    Examples
    --------
    >>> import gbnx, pandas as pd
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 200))
    >>> data = pd.DataFrame({"x": x, "y": x**2 + noise})
    >>> model = gbnx.fit(nx.DiGraph([("x", "y", {"curved": True})]), data)
    >>> edge(model, data, "x", "y").get_ylabel()
    'y'
    """
    check_digraph(model)
    if not model.has_edge(parent, node):
        hint = (
            f" Its parents are {join_names(model.pred[node]) or 'none'}." if node in model else ""
        )
        raise ValueError(f"The graph has no arc from {parent!r} to {node!r}.{hint}")
    family, table = read_node_rows(model, data, node, missing)
    values, child_levels = table.values.T, family.support.levels

    def predict_means(parent_values: FloatArray) -> FloatArray:
        """Return a row of means, or a row of probabilities for each level."""
        if child_levels:
            return cast(DiscreteFamily, family).compute_probabilities(parent_values)
        return family.mean(parent_values)[None]

    parent_values, observed, index = values[:-1], values[-1], family.parents.index(parent)
    x, levels = parent_values[index], get_node_levels(model, parent)
    grid = np.sort(get_level_values(levels)) if levels else np.linspace(x.min(), x.max(), GRID_SIZE)
    sample = parent_values[:, np.random.default_rng(0).permutation(len(x))[:MAX_AVERAGED_ROWS]]
    grid_values = np.repeat(sample[:, None], len(grid), axis=1)
    grid_values[index] = grid[:, None]
    curves = predict_means(grid_values).mean(axis=-1)
    if child_levels:
        observed = find_level_codes(observed, child_levels) == np.arange(len(child_levels))[:, None]
    partial_residuals = observed - predict_means(parent_values)
    partial_residuals += [np.interp(x, grid, curve) for curve in curves]

    ax, y_label = resolve_axes(ax), shorten_label(node)
    style = {"marker": "_", "ms": 26, "mew": 2, "ls": ""} if levels else {"linewidth": 2}
    if names := list(map(shorten_label, child_levels)):
        lines = ax.plot(grid, curves[len(names) == 2 :].T, **style)
        for line, y in zip(lines, partial_residuals[-len(lines) :], strict=True):
            means = compute_binned_means(x, y, grid if levels else None)
            ax.plot(*means, "o", color=line.get_color(), ms=4, alpha=0.7)
        y_label = f"probability of {y_label}" + f" = {names[1]}" * (len(names) == 2)
        if len(names) > 2:
            for text, name in zip(ax.legend(lines, names, frameon=False).texts, names, strict=True):
                text.set(**get_text_style(name))
    else:
        draw_points(ax, x, partial_residuals[0], levels)
        ax.plot(grid, curves[0], color=RED, **style)
    set_level_ticks(ax.xaxis, levels)
    if levels:
        ax.margins(x=0.15)
    label_axes(ax, shorten_label(parent), y_label)
    return ax
