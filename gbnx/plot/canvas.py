"""Shared parts of the plots: axes, colors, scatter points, and labels rendered as literal text."""

import functools
import math
import numbers
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
lazy from matplotlib import pyplot

from gbnx.data.levels import Levels, get_level_values
from gbnx.drawing.text import shorten_label
from gbnx.support.errors import find_indices, parse_names
from gbnx.support.types import FloatArray

BLUE, RED, GRAY = "#2b6cb0", "#c53030", "#66737f"
MAX_PANELS = 36
MAX_POINTS = 20_000  # More would only overlap.

type Names = Hashable | Iterable[Hashable] | None


def resolve_axes(ax: Axes | None, size: tuple[float, float] = (5.5, 4)) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    return pyplot.subplots(figsize=size, layout="constrained")[1] if ax is None else ax


def draw_panels(
    draw_panel: Callable[[Hashable, Axes], None],
    requested: Names,
    valid: list[Hashable],
    default: list[Hashable],
    ax: Axes | None,
) -> Axes | Figure:
    """Return the axes for one `requested` name; or a figure, for a list or for the `default`."""
    names = default if requested is None else parse_names(requested, valid)
    find_indices(names, valid, "a node that can be plotted")
    if len(names) == 1 and (ax is not None or names[0] is requested):
        ax = resolve_axes(ax)
        draw_panel(names[0], ax)
        return ax
    if ax is not None:
        raise ValueError(f"One ax cannot hold {len(names)} panels. Name one node, or leave ax out.")
    if not 0 < len(names) <= MAX_PANELS:
        raise ValueError(
            f"A figure holds from 1 to {MAX_PANELS} panels, not {len(names)}. Name those to plot."
        )

    column_count = math.ceil(math.sqrt(len(names)))
    row_count = math.ceil(len(names) / column_count)
    figure = pyplot.figure(figsize=(3.1 * column_count, 2.6 * row_count), layout="constrained")
    for i, name in enumerate(names, 1):
        draw_panel(name, figure.add_subplot(row_count, column_count, i))
    return figure


def draw_points(
    ax: Axes, x: FloatArray, y: FloatArray, x_levels: Levels = (), y_levels: Levels = ()
) -> None:
    """Draw at most `MAX_POINTS` points, with a size and opacity that fall with their number.

    A column with levels is jittered, and its axis is marked with them.
    """
    indices = np.linspace(0, len(x) - 1, min(len(x), MAX_POINTS)).round().astype(int)
    points, rng = [x[indices], y[indices]], np.random.default_rng(0)
    for values, levels, axis in zip(
        points, (x_levels, y_levels), (ax.xaxis, ax.yaxis), strict=True
    ):
        if len(levels) > 1:
            half_width = 0.18 * np.diff(np.sort(get_level_values(levels))).min()
            values += rng.uniform(-half_width, half_width, len(values))
        set_level_ticks(axis, levels)
    density = max(len(indices) / 150, 1) ** 0.25
    style = {"ms": 1 + 3 / density, "alpha": 0.65 / density, "rasterized": len(indices) > 250}
    ax.plot(*points, "o", color=BLUE, mew=0, **style)


def annotate_cell(ax: Axes, x: float, y: float, text: str, is_dark: bool) -> None:
    """Write `text` on a cell of a heat map."""
    ax.text(x, y, text, color="white" if is_dark else "#262626", size=8, ha="center", va="center")


def label_axes(ax: Axes, x: str, y: str, title: str = "") -> None:
    """Label `ax` with text that may contain column names, and hide its top and right spines."""
    ax.set_xlabel(x, **get_text_style(x))
    ax.set_ylabel(y, **get_text_style(y))
    if title:  # Otherwise the user's axes keep theirs.
        ax.set_title(title, fontsize="medium", **get_text_style(title))
    ax.spines[["top", "right"]].set_visible(False)


def set_level_ticks(axis: Axis, levels: Levels) -> None:
    """Mark the axis with the `levels` of its column, if that has any."""
    if names := list(map(shorten_label, levels)):
        is_crowded = axis.axis_name == "x" and sum(map(len, names)) > 24  # type: ignore[attr-defined]
        text_style = get_text_style(*names)
        if is_crowded:
            text_style |= {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
        axis.set_ticks(get_level_values(levels), names, **text_style)


def parse_numbers(option: str, argument: float | Iterable[float]) -> FloatArray:
    """Return `argument`, one number or several, as an array. `option` is its name."""
    values = parse_names(argument, ())
    if not all(isinstance(value, numbers.Real) for value in values):
        raise TypeError(f"{option} must be a number, or a list of them, not {argument!r}.")
    return np.array(values, float)


def get_text_style(*texts: str) -> dict[str, Any]:
    """Return text properties that disable TeX, and add fallback fonts for glyphs in `texts`."""
    default_font = font_manager.findfont(font_manager.FontProperties())
    missing_codes = {ord(c) for text in texts for c in text if not c.isascii()}
    missing_codes -= _read_code_points(default_font)
    families = list(matplotlib.rcParams["font.family"])
    for font in _list_fallback_fonts() if missing_codes else ():
        if missing_codes and not missing_codes.isdisjoint(_read_code_points(font.fname)):
            families.append(font.name)
            missing_codes -= _read_code_points(font.fname)
    return {"parse_math": False, "usetex": False, "fontfamily": families}


def _list_fallback_fonts() -> list[font_manager.FontEntry]:
    """Return the installed regular fonts, the sans-serif ones first."""
    fonts = [
        font
        for font in font_manager.fontManager.ttflist
        if (font.style, font.weight) == ("normal", 400) and "Last Resort" not in font.name
    ]
    return sorted(fonts, key=lambda font: ("Sans" not in font.name, font.name))


@functools.lru_cache(maxsize=16)
def _read_code_points(path: str) -> frozenset[int]:
    try:
        return frozenset(FT2Font(path).get_charmap())
    except OSError:  # Matplotlib's font cache may list a deleted file.
        return frozenset()
