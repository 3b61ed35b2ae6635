"""Updates of a fit, against statsmodels."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import gbnx
from gbnx.families.registry import assign_kinds, create_node_model
from gbnx.fitting.incremental_fits import IncrementalFit


def build_tables(kind):
    """Return the blank model of y on x, its rows, and those rows with a tenth of x redrawn."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)
    y = x + rng.logistic(size=600)
    y = y if kind == "gaussian" else np.digitize(y, [0] if kind == "binary" else [-1, 1])
    changed = np.append(rng.normal(size=60), x[60:])
    before, after = (
        gbnx.Dataset(pd.DataFrame({"x": values + 5, "y": y}), kinds={"y": kind})
        for values in (x, changed)
    )
    return (
        create_node_model(assign_kinds(nx.DiGraph([("x", "y")]), before), "y", before),
        before,
        after,
    )


def test_an_update_of_a_normal_node_is_least_squares():
    model, before, after = build_tables("gaussian")
    fit = IncrementalFit(model)
    fit.refit_model(before)
    fit.update_model(after)
    expected = sm.OLS(after.values[:, 1], sm.add_constant(after.values[:, 0])).fit()
    assert fit.model.parameters == pytest.approx(expected.params)
    assert fit.model.covariance == pytest.approx(expected.cov_params())
    assert fit.model.auxiliary == pytest.approx([expected.scale**0.5])


@pytest.mark.parametrize("kind", ["binary", "categorical", "ordinal"])
def test_newton_steps_reach_the_maximum_likelihood(kind):
    model, before, after = build_tables(kind)
    fit = IncrementalFit(model)
    fit.refit_model(before)
    for _ in range(4):
        fit.update_model(after)
    assert fit.model.parameters == pytest.approx(model.refit(after).parameters, abs=0.002)
