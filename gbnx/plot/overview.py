"""Overview plots of a table: a correlation heat map and a scatterplot matrix."""

from collections.abc import Hashable, Iterable

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
lazy from matplotlib import pyplot

from gbnx.data.dataset import TableLike, as_dataset, get_column_labels
from gbnx.data.moments import Data
from gbnx.drawing.text import shorten_label
from gbnx.plot.canvas import (
    BLUE,
    annotate_cell,
    draw_points,
    get_text_style,
    label_axes,
    resolve_axes,
    set_level_ticks,
)
from gbnx.plot.correlation_map import MAX_ANNOTATED_COLUMNS, compute_correlation_map
from gbnx.support.errors import parse_names
from gbnx.support.types import Missing

MAX_PAIRS_COLUMNS = 15
MAX_TICK_LABELS = 120


def correlations(
    data: Data, *, cluster: bool = True, missing: Missing = "error", ax: Axes | None = None
) -> Axes:
    """Draw a heat map of the correlations between the columns, with numbers if they fit.

    A categorical column has a row for each level, and an ordinal one counts its levels.

    Parameters
    ----------
    data
        A table, or its `Moments`.
    cluster
        Put columns that are strongly correlated, with either sign, next to each other.
    missing
        "error", "drop" or "em".
    ax
        Where to draw; a new figure by default.

    Examples
    --------
    >>> import pandas as pd
    >>> data = pd.DataFrame({"x": [1, 2, 3, 4], "y": [1, 3, 2, 4]})
    >>> [text.get_text() for text in correlations(data).texts]
    ['1.00', '0.80', '0.80', '1.00']
    """
    sample = compute_correlation_map(data, cluster, missing)
    size = len(sample.nodes)
    inches = min(2.5 + 0.33 * size, 7 + 0.04 * size, 12)
    ax = resolve_axes(ax, (inches + 1, inches))
    matrix = sample.matrix.copy()
    matrix[sample.std == 0] = matrix[:, sample.std == 0] = np.nan
    annotated = size <= MAX_ANNOTATED_COLUMNS
    cells = ax.pcolormesh(matrix, vmin=-1, vmax=1, cmap="RdBu_r", rasterized=not annotated)
    ax.set(aspect="equal", xlim=(0, size), ylim=(size, 0), frame_on=False)
    colorbar = ax.figure.colorbar(
        cells, shrink=0.6, ticks=[-1, -0.5, 0, 0.5, 1], label="correlation"
    )
    colorbar.ax.set_frame_on(False)
    if annotated:
        cells.set(edgecolor="white", linewidth=0.5)
        for i, j in np.argwhere(~np.isnan(matrix)):
            annotate_cell(ax, j + 0.5, i + 0.5, f"{matrix[i, j]:z.2f}", abs(matrix[i, j]) > 0.55)
    tick_indices = np.arange(0, size, -(-size // MAX_TICK_LABELS))
    names = [shorten_label(sample.nodes[j]) for j in tick_indices]
    text_style = get_text_style(*names)
    text_style["fontsize"] = min(9, 44 * inches / len(names))
    ax.set_xticks(
        tick_indices + 0.5,
        names,
        rotation=45 if size <= 30 else 90,
        rotation_mode="anchor",
        ha="right",
        va="center",
        **text_style,
    )
    ax.set_yticks(tick_indices + 0.5, names, rotation=0, **text_style)
    ax.tick_params(length=0, pad=5)
    return ax


def pairs(
    data: TableLike, columns: Iterable[Hashable] | None = None, *, missing: Missing = "error"
) -> Figure:
    """Plot each pair of `columns` (all by default, and at most 15), and a histogram of each.

    With ``missing="em"``, each panel shows the rows that have its columns.

    Examples
    --------
    >>> import pandas as pd
    >>> data = pd.DataFrame({"x": [1, 2, 3, 4], "y": [1, 3, 2, 4]})
    >>> "y" in [ax.get_ylabel() for ax in pairs(data).axes]
    True
    """
    requested = None if columns is None else parse_names(columns, get_column_labels(data))
    table = as_dataset(data, columns=requested, missing=missing)
    if not 2 <= (size := len(table.nodes)) <= MAX_PAIRS_COLUMNS:
        raise ValueError(
            f"A pairs plot holds from 2 to {MAX_PAIRS_COLUMNS} columns, not {size}. Pass columns=."
        )

    values, levels = table.values.T, [table.levels.get(node, ()) for node in table.nodes]
    inches = size * min(2.2, max(9 / size, 1.2))
    figure = pyplot.figure(figsize=(inches, inches), layout="tight")
    grid, axes = figure.add_gridspec(size, size), dict[tuple[int, int], Axes]()
    for i, j in np.transpose(np.tril_indices(size)).tolist():
        ax = axes[i, j] = figure.add_subplot(
            grid[i, j], sharex=axes.get((j, j)), sharey=axes.get((i, 0)) if j < i else None
        )
        x_label, y_label = shorten_label(table.nodes[j]), shorten_label(table.nodes[i])
        label_axes(ax, x_label * (i == size - 1), y_label * (j == 0))
        ax.tick_params(labelbottom=i == size - 1, labelleft=j == 0)
        if j < i:
            draw_points(ax, values[j], values[i], levels[j], levels[i])
        else:
            observed = values[i, ~np.isnan(values[i])]
            ax.hist(observed, bins=15, histtype="stepfilled", color=BLUE, alpha=0.75)
            set_level_ticks(ax.xaxis, levels[i])
            ax.yaxis.set_visible(False)
            ax.spines["left"].set_visible(False)
    return figure
