"""Reduction of a table of independent rows to its correlations."""

from gbnx.data.correlations import Correlations, Scatter, count_distinct_rows
from gbnx.data.dataset import Dataset
lazy from gbnx.data.em import estimate_correlations


def reduce_table(table: Dataset, *, resample: bool = False) -> Correlations:
    """Return the correlations of `table`, by EM if it has missing values.

    In a `resample`, a column may have no observed value.
    """
    if table.has_missing:
        return estimate_correlations(table, resample=resample)
    return Scatter.from_rows(table.values).to_correlations(
        table.nodes, count_distinct_rows(table.values)
    )
