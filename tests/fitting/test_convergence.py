"""Fits that do not converge say so, and name the node."""

import json
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize

import gbnx


def fit_chain_by_em(row_count, noise, select_observed):
    """Fit x -> log(y) -> z, whose slopes are 1, with y only in the rows selected by z."""
    x, first, second = np.random.default_rng(0).normal(size=(3, row_count))
    frame = pd.DataFrame({"x": x, "y": np.exp(x + first), "z": x + first + noise * second})
    data = gbnx.Dataset(frame.assign(y=frame.y.where(select_observed(frame.z))), kinds={"y": "log"})
    return gbnx.fit(nx.DiGraph([("x", "y"), ("y", "z")]), data, missing="em", seed=0)


def test_monte_carlo_em_warns_if_nearly_all_information_is_missing():
    """With y only in the top 12 rows of z, the start is biased, and each iteration moves little."""
    with pytest.warns(gbnx.GbnxWarning, match=r"EM did not converge in 252 iterations.*'[yz]'"):
        fit_chain_by_em(4000, 1, lambda z: z > z.quantile(0.997))


@pytest.mark.parametrize(("row_count", "observed_count", "noise"), [(300, 4, 0.01), (1000, 8, 0.3)])
def test_monte_carlo_em_does_not_take_a_stall_for_convergence(row_count, observed_count, noise):
    """Successive windows agree, as an iteration covers about 1% of the distance to the maximum."""
    with pytest.warns(gbnx.GbnxWarning, match=r"EM did not converge.*'[yz]'"):
        fit_chain_by_em(row_count, noise, lambda z: z.index < observed_count)


def test_monte_carlo_em_finds_a_tight_relation_in_five_complete_rows():
    """From randomly filled rows, it stalls at the slopes 2 and 0.5."""
    with pytest.warns(gbnx.GbnxWarning, match="standard errors may be far off"):
        model = fit_chain_by_em(300, 0.01, lambda z: z.index < 5)
    assert [slope for *_, slope in model.edges(data="coefficient")] == pytest.approx(
        [1, 1], abs=0.15
    )


def test_hubers_regression_warns_if_its_scale_keeps_shrinking():
    """With a third of the rows above an exact line, an iteration shrinks the scale by under 1%."""
    x = np.arange(10.0).repeat(3)
    y = x + np.tile([0.0, 0.0, 5.0], 10)
    frame = pd.DataFrame({"x": x, "y": y + 1e-4 * np.random.default_rng(0).normal(size=30)})
    with pytest.warns(gbnx.GbnxWarning, match="robust fit of 'y' did not converge"):
        model = gbnx.fit(nx.DiGraph([("x", "y")]), frame, method="robust")
    assert model.edges["x", "y"]["coefficient"] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_monte_carlo_em_converges_if_only_imputed_cells_end_a_separation(seed):
    """No row with the observed level "c" has y = 1, but some rows with a missing level have."""
    rng = np.random.default_rng(0)
    x = rng.choice(np.array(["a", "b", "c"], object), 600, p=[0.45, 0.45, 0.1])
    y = (rng.random(600) < 0.3) & (x != "c")
    x[rng.random(600) < 0.3] = None
    frame = pd.DataFrame({"x": x, "y": y})
    model = gbnx.fit(nx.DiGraph([("x", "y")]), frame, missing="em", seed=seed)
    assert model.nodes["y"]["separated"]
    assert -6 < json.loads(model.edges["x", "y"]["coefficients"])[1] < -1.5


def test_a_lasso_that_reaches_its_iteration_limit_is_an_error(collider, monkeypatch):
    """No known table makes the active-set method cycle, so the limit is lowered instead."""
    monkeypatch.setattr("gbnx.fitting.penalized_least_squares.MAX_ITERATIONS", 1)
    with pytest.raises(ValueError, match="The lasso for 'c' did not converge"):
        gbnx.fit(nx.DiGraph([("a", "c"), ("b", "c")]), collider, method="lasso", penalty=0.01)


def test_a_logistic_lasso_that_reaches_its_iteration_limit_is_an_error(collider, monkeypatch):
    limited = partial(minimize, options={"maxiter": 1})
    monkeypatch.setattr("gbnx.fitting.penalized_likelihood.minimize", limited)
    with pytest.raises(ValueError, match=r"lasso fit of 'c' did not converge at penalty=0\.01"):
        gbnx.fit(nx.DiGraph([("a", "c")]), collider.eval("c = c > 0"), method="lasso", penalty=0.01)
