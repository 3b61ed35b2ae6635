"""Matplotlib plots of tables, strengths, fits and queries.

A plot of one panel takes `ax` and returns its Axes; a plot of several returns its Figure. Either
way, ``result.figure.savefig(path)`` writes it.
"""

# The report uses `correlation_map`, but not matplotlib.
lazy from gbnx.plot.diagnostics import predictions, qq, residuals, strengths
lazy from gbnx.plot.distribution_plots import box, scatter
lazy from gbnx.plot.edges import edge
lazy from gbnx.plot.overview import correlations, pairs

__all__ = [
    "box",
    "correlations",
    "edge",
    "pairs",
    "predictions",
    "qq",
    "residuals",
    "scatter",
    "strengths",
]
