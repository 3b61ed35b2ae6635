"""`regression` reports the estimates and errors of `fit`. Tables are simulated."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.special import expit

import gbnx

GRAPH = nx.DiGraph([("gdp", "y"), ("rate", "y")])
DESIGNS = {
    "independent": {},
    "weights": {"weights": np.random.default_rng(1).lognormal(size=300)},
    "groups": {"groups": np.arange(300) // 10},
    "three groups": {"groups": np.arange(300) // 100},
    "time": {"time": np.arange(300), "lags": 0},
}


def simulate_dataset(kind, design):
    """Return a table in which one parent is near 1e13, and the other is offset from zero."""
    rng = np.random.default_rng(0)
    gdp, rate = rng.normal(size=(2, 300)) + rng.normal(size=(2, 30)).repeat(10, axis=1)
    predictor = 0.5 * gdp + 0.4 * rate
    response = {
        "gaussian": lambda: predictor + rng.normal(size=300),
        "log": lambda: np.exp(predictor + rng.normal(size=300)),
        "count": lambda: rng.poisson(rng.gamma(2, np.exp(predictor))),
        "binary": lambda: rng.binomial(1, expit(predictor)),
    }.get(kind, lambda: rng.binomial(2, expit(predictor)))()
    frame = pd.DataFrame({"gdp": 1e13 + 1e12 * gdp, "rate": 1e6 + 0.01 * rate, "y": response})
    return gbnx.Dataset(frame, kinds={"y": kind}, **DESIGNS[design])


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("kind", ["gaussian", "log", "count", "binary", "categorical", "ordinal"])
def test_regression_equals_fit_in_any_units(kind, design):
    data = simulate_dataset(kind, design)
    summary = gbnx.summary(gbnx.fit(GRAPH, data))
    results = gbnx.regression(GRAPH, data, "y")
    for parent in ("gdp", "rate"):
        expected = summary[(summary.node == "y") & (summary.parent == parent)]
        for name, column in {
            "params": "estimate",
            "bse": "std_error",
            "pvalues": "p_value",
        }.items():
            actual = np.ravel(getattr(results, name).loc[parent])
            np.testing.assert_allclose(actual, expected[column], rtol=1e-4)
    assert "rate" in str(results.summary())


def test_robust_results_refuse_a_second_correction():
    results = gbnx.regression(GRAPH, simulate_dataset("gaussian", "groups"), "y")
    with pytest.raises(ValueError, match=r"already have a robust covariance \(CR2\)"):
        results.get_robustcov_results("HC3")


def test_terms_keep_the_order_of_the_parents_in_a_large_graph():
    names = [f"x{j}" for j in range(20)]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 20)), columns=names)
    graph = nx.empty_graph(names, nx.DiGraph)
    graph.add_edges_from((parent, "y") for parent in names[:6])
    results = gbnx.regression(graph, frame.assign(y=frame.x19 > 0), "y")
    assert results.params.index.tolist() == ["const", *names[:6]]


def test_counts_beyond_the_limit_are_refused_by_name():
    frame = pd.DataFrame({"y": np.random.default_rng(0).gamma(2, 1e13, 50).round()})
    with pytest.raises(ValueError, match=r"'y' has the count .* limit is 1e\+13"):
        gbnx.fit(nx.empty_graph(["y"], nx.DiGraph), gbnx.Dataset(frame, kinds={"y": "count"}))


def test_fit_and_regression_leave_out_the_same_outliers_under_groups():
    rng, groups = np.random.default_rng(0), np.arange(300) // 10
    x = rng.normal(size=300)
    y = x + rng.normal(size=30)[groups] + rng.normal(size=300)
    y[7] = 500
    frame = pd.DataFrame({"x": x, "y": y, "g": groups})
    data = gbnx.Dataset(frame, groups="g", kinds="auto")
    with pytest.warns(gbnx.GbnxWarning, match="'y'"):
        model = gbnx.fit(nx.DiGraph([("x", "y")]), data)
    expected = smf.ols("y ~ x + C(g)", frame.drop(7)).fit().params["x"]
    assert model.edges["x", "y"]["coefficient"] == pytest.approx(expected)
    assert gbnx.regression(model, data, "y").params["x"] == pytest.approx(expected)
