"""Plots of the answer to a query, or of any table of rows."""

from collections.abc import Hashable, Iterable
from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from gbnx.data.columns import KINDS
from gbnx.data.dataset import Dataset, TableLike, as_dataset
from gbnx.data.levels import find_level_codes
from gbnx.drawing.text import shorten_label
from gbnx.plot.canvas import (
    BLUE,
    RED,
    draw_points,
    get_text_style,
    label_axes,
    parse_numbers,
    resolve_axes,
    set_level_ticks,
)
from gbnx.support.linear_algebra import center_columns, solve_least_squares
from gbnx.support.types import Missing, Seed
lazy from gbnx.inference.answers import Distribution

type Rows = Distribution | TableLike

QUERY_DRAW_COUNT = 5_000
MAX_BOX_GROUPS = 8  # A column with more values than this is binned.


def scatter(
    rows: Rows,
    x: Hashable,
    y: Hashable,
    *,
    seed: Seed = None,
    missing: Missing = "error",
    ax: Axes | None = None,
) -> Axes:
    """Plot `y` against `x`, with the least-squares line unless a column is categorical.

    Parameters
    ----------
    rows
        A table, or the result of `query`, from which 5,000 rows are drawn.
    x, y
        Two of its columns.
    seed
        For the rows drawn from a query.
    missing
        With "drop" or "em", rows that lack either column are left out.
    ax
        Where to draw; a new figure by default.

    Examples
    --------
    >>> rows = pd.DataFrame({"x": [0, 1, 2], "y": [1, 3, 5]})
    >>> scatter(rows, "x", "y").get_legend().texts[0].get_text()
    'slope 2'
    """
    table = _read_pair(rows, x, y, seed, missing)
    (x_values, y_values), ax = table.values.T, resolve_axes(ax)
    draw_points(ax, x_values, y_values, table.levels.get(x, ()), table.levels.get(y, ()))
    if np.ptp(x_values) and _is_ordered(table, x) and _is_ordered(table, y):
        centered = center_columns(table.values)
        (slope,) = solve_least_squares(centered[:, :1], centered[:, 1])
        limits = np.array([x_values.min(), x_values.max()])
        line = y_values.mean() + slope * (limits - x_values.mean())
        ax.plot(limits, line, color=RED, linewidth=1.8, label=f"slope {slope:.3g}")
        ax.legend(loc="upper left" if slope > 0 else "upper right", frameon=False)
    label_axes(ax, shorten_label(x), shorten_label(y))
    return ax


def box(
    rows: Rows,
    y: Hashable,
    by: Hashable,
    *,
    cut: float | Iterable[float] | None = None,
    seed: Seed = None,
    missing: Missing = "error",
    ax: Axes | None = None,
) -> Axes:
    """Draw a box plot of `y` for each group of `by`.

    Parameters
    ----------
    y, by
        Two columns of `rows`.
    cut
        Where to divide `by`. By default a column of levels, or of at most 8 values, has a group for
        each, and any other is divided at its median.
    rows, seed, missing, ax
        As in `scatter`.

    Examples
    --------
    >>> rows = pd.DataFrame({"dose": [0.1, 0.2, 0.8, 0.9], "effect": [1, 2, 4, 6]})
    >>> [label.get_text() for label in box(rows, "effect", "dose", cut=0.5).get_xticklabels()]
    ['< 0.5', '≥ 0.5']
    """
    table = _read_pair(rows, by, y, seed, missing)
    (grouping, values), level_labels = table.values.T, table.levels.get(by, ())
    if not _is_ordered(table, y):
        raise ValueError(f"The levels of {y!r} have no order, and so no box. Pass it as by.")
    if cut is not None and not _is_ordered(table, by):
        raise ValueError(f"The levels of {by!r} have no order to cut. Omit cut.")
    if cut is None and level_labels:
        groups, names = (
            find_level_codes(grouping, level_labels),
            list(map(shorten_label, level_labels)),
        )
    elif cut is None and len(levels := np.unique(grouping)) <= MAX_BOX_GROUPS:
        groups, names = levels.searchsorted(grouping), [f"{level:.12g}" for level in levels]
    else:
        cut = np.median(grouping) if cut is None else cut
        cuts = np.unique(parse_numbers("cut", cut))
        if not len(cuts) or not np.isfinite(cuts).all():
            raise ValueError(f"cut must be a finite number, or a list of them, not {cut!r}.")
        groups = cuts.searchsorted(grouping, side="right")
        inner_labels = [f"{low:g} to {high:g}" for low, high in pairwise(cuts)]
        names = [f"< {cuts[0]:g}", *inner_labels, f"≥ {cuts[-1]:g}"]
    ax = resolve_axes(ax)
    occupied, line_style = np.unique(groups), {"color": BLUE}
    ax.boxplot(
        [values[groups == group] for group in occupied],
        positions=occupied,
        widths=0.5,
        patch_artist=True,
        manage_ticks=False,
        boxprops={"facecolor": "#cfe3f7", "edgecolor": BLUE},
        whiskerprops=line_style,
        capprops=line_style,
        medianprops={"color": RED, "linewidth": 1.8, "solid_capstyle": "butt"},
        flierprops={"markersize": 3, "alpha": 0.4, "markeredgecolor": BLUE},
    )
    ax.set_xlim(-0.5, len(names) - 0.5)
    ax.set_xticks(range(len(names)), names, **get_text_style(*names))
    set_level_ticks(ax.yaxis, table.levels.get(y, ()))
    label_axes(ax, shorten_label(by), shorten_label(y))
    return ax


def _is_ordered(table: Dataset, node: Hashable) -> bool:
    return KINDS[table.kind_of(node)].support.is_ordered


def _read_pair(rows: Rows, x: Hashable, y: Hashable, seed: Seed, missing: Missing) -> Dataset:
    """Return the rows that are complete in `x` and `y`."""
    if not isinstance(rows, pd.DataFrame | np.ndarray | Dataset) and hasattr(rows, "probability"):
        rows = rows.sample(QUERY_DRAW_COUNT, seed=seed)
    table = as_dataset(rows, columns=[x, y], missing="drop" if missing == "em" else missing)
    if not len(table.values):
        raise ValueError("The table has no rows.")
    return table
