"""Preparation of a model frame: outliers, time and group covariates, and imputation."""

from collections.abc import Hashable
from enum import Enum

import numpy as np
from scipy.special import chdtrc

from gbnx.data.dataset import Dataset
from gbnx.data.design.design import MIN_ROWS_PER_PARAMETER, find_group_constants
from gbnx.data.levels import MAX_LEVELS
from gbnx.data.outliers import find_gross_outliers
from gbnx.effects.model_frame import ModelFrame
from gbnx.regressions.score_tests import TermSelector
from gbnx.support.errors import join_names
from gbnx.support.linear_algebra import compute_cross_products
from gbnx.support.types import IntArray, Nodes
lazy from gbnx.fitting.imputation import impute_tables

OUTLIER_ASSOCIATION_ALPHA = 0.1
"""Outlying outcomes are kept if they are associated with the cause at this level."""

MAX_TIME_R_SQUARED = 1 - 1e-6
"""A cause that time explains this well, such as a rounded age, itself stands for the time."""


class DerivedColumn(Enum):
    """Labels of derived columns, which cannot collide with the user's."""

    TIME = "the time"
    LINEAR_PREDICTOR = "a node's linear predictor"
    GROUP_MEAN = "the group mean of the cause"

    def __repr__(self) -> str:
        return self.value


def drop_outlier_rows(
    table: Dataset, nodes: Nodes, endpoints: tuple[Hashable, Hashable] | None = None
) -> tuple[Dataset, list[str]]:
    """Return `table` without the rows that have a gross outlier in `nodes`, and any caution.

    `endpoints` are a cause and an outcome. Outlying outcomes that are associated with the cause are
    kept, since a rare and large harm is part of the effect.
    """
    outliers = {table.nodes[j]: rows for j, rows in find_gross_outliers(table).items()}
    outliers = {node: rows for node, rows in outliers.items() if node in nodes}
    if endpoints and _is_associated(table, endpoints[0], outliers.get(endpoints[1])):
        del outliers[endpoints[1]]
    if not outliers:
        return table, []
    rows = np.unique(np.concatenate(list(outliers.values())))
    caution = (
        f"Left out for a gross outlier in {join_names(outliers)}: "
        f"row{'s' * (len(rows) > 1)} {join_names(table.index[rows].tolist())}. Correct such cells, "
        "or keep them with Dataset(data, kinds='gaussian')."
    )
    return table.take(np.setdiff1d(np.arange(len(table)), rows)), [caution]


def _is_associated(table: Dataset, cause: Hashable, rows: IntArray | None) -> bool:
    """Return whether the mean of `cause` in two or more `rows` differs from its overall mean."""
    observed = np.flatnonzero(~np.isnan(table.values[:, table.nodes.index(cause)]))
    if rows is None or (is_selected := np.isin(observed, rows)).sum() < 2:
        return False
    columns = ModelFrame(table.take(observed), table.kinds).build_main_columns(cause)
    selector = TermSelector(is_selected.astype(np.float64), columns[:, :0], [columns])
    statistic, df = selector.compute_classical_tests()
    return bool(chdtrc(df, statistic).item() < OUTLIER_ASSOCIATION_ALPHA)


def prepare_frames(
    frame: ModelFrame, cause: Hashable, outcome: Hashable, rng: np.random.Generator, progress: bool
) -> list[ModelFrame]:
    """Add the derived columns to `frame`, and return it, or its imputations if it needs any."""
    frame = add_time_covariate(frame, cause)
    if not frame.table.has_missing:
        return [_add_group_mean(frame, cause)]
    tables = impute_tables(
        frame.table, frame.kinds, rng, cause=cause, outcome=outcome, progress=progress
    )
    return [_add_group_mean(frame.fill_missing(table), cause) for table in tables]


def add_time_covariate(frame: ModelFrame, cause: Hashable) -> ModelFrame:
    """Add any time as a column, since a shared trend confounds, unless `cause` is linear in it.

    Periods that many rows share are its levels. Otherwise it is numeric, and enters as a trend.
    """
    if frame.table.time is None:
        return frame
    observed = frame.take_rows(np.flatnonzero(~np.isnan(frame[cause])))
    columns = np.column_stack([np.asarray(observed.table.time), observed[cause]])
    gram = compute_cross_products(observed.center_columns(columns))
    if gram[0, 1] ** 2 >= MAX_TIME_R_SQUARED * gram[0, 0] * gram[1, 1]:
        return frame
    periods, codes = np.unique(columns[:, 0], return_inverse=True)
    is_panel = len(periods) <= min(len(observed) / MIN_ROWS_PER_PARAMETER, MAX_LEVELS)
    kind = "categorical" if is_panel and not find_group_constants(columns, codes)[1] else "gaussian"
    return frame.add_column(DerivedColumn.TIME, frame.table.time, kind)


def get_time_covariates(frame: ModelFrame) -> Nodes:
    """Return the label of the column from `add_time_covariate`, if `frame` has one."""
    return (DerivedColumn.TIME,) if DerivedColumn.TIME in frame.kinds else ()


def _add_group_mean(frame: ModelFrame, cause: Hashable) -> ModelFrame:
    """Add the treated fraction of each group, as a candidate effect modifier.

    Without it, a regression within groups gives the most weight to the evenly split ones.
    """
    if not frame.is_within or not frame.has_levels(cause):
        return frame
    means = (frame[cause] - frame.center_columns(frame[cause][:, None])[:, 0]).round(9)
    return frame.add_column(DerivedColumn.GROUP_MEAN, means) if np.ptp(means) else frame
