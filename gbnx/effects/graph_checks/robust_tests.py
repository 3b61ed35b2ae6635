"""A test of conditional independence that assumes neither linearity nor constant variance.

Two nonlinear effects of one cause stay correlated given a linear term in it. So the test uses the
regression of an effect: double selection of nonlinear terms, and the robust score test.
"""

from collections.abc import Hashable, Mapping

import numpy as np

from gbnx.data.dataset import as_dataset
from gbnx.data.degeneracy import MIN_RESIDUAL_DF
from gbnx.data.samples import Sample
from gbnx.effects.double_selection import build_selector, select_confounder_terms
from gbnx.effects.frame_preparation import DerivedColumn, add_time_covariate, get_time_covariates
from gbnx.effects.model_frame import ModelFrame, list_main_effects, varies_within_groups
from gbnx.support.linear_algebra import solve_least_squares
from gbnx.support.types import Nodes


def compute_robust_p_value(
    sample: Sample, kinds: Mapping[Hashable, str], first: int, second: int, given: Nodes
) -> float:
    """Test two columns on the rows that are complete in them and `given`; NaN if too few."""
    x, y = sample.nodes[first], sample.nodes[second]
    table = sample.select_for_test(first, second).table
    assert table is not None
    table = as_dataset(table, columns=(x, y, *given), missing="em")
    table = table.take(np.flatnonzero(~np.isnan(table.values).any(axis=1)))
    if len(table) < len(table.nodes) + MIN_RESIDUAL_DF:
        return np.nan
    frame = add_time_covariate(ModelFrame(table, kinds, varies_within_groups(table, (x, y))), x)
    given += get_time_covariates(frame)
    if frame.residual_df - frame.count_columns(list_main_effects((x, y, *given))) < MIN_RESIDUAL_DF:
        return np.nan
    # A probability or a bounded rating is a nonlinear function of one linear predictor.
    columns = frame.center_columns(frame.build_main_columns(*given))
    for node in (x, y) if len(given) > 1 else ():
        predictor = columns @ solve_least_squares(columns, frame[node] - frame[node].mean())
        label = DerivedColumn.LINEAR_PREDICTOR, node
        frame = frame.add_column(label, predictor)
        given += (label,)
    regressors, candidate = select_confounder_terms(frame, (x, y), given), list_main_effects([x])
    selector = build_selector(
        frame, frame.build_main_columns(y), regressors, [candidate], table.weights
    )
    return selector.compute_score_tests()[0].p_value
