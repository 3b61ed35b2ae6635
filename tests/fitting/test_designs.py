"""Fitting under groups, time, weights and interventions. All but Grunfeld's data are simulated."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import gbnx

XY = nx.DiGraph([("x", "y")])


def fit_slope(data, G=XY, tail="x"):
    actual = gbnx.fit(G, data).edges[tail, "y"]
    return [actual["coefficient"], actual["std_error"]]


def simulate_visits(group_count=60, group_size=6, seed=0):
    rng = np.random.default_rng(seed)
    g = np.arange(group_count).repeat(group_size)
    group_effect, z = rng.normal(size=(2, group_count))[:, g]
    x = group_effect + z + rng.normal(size=len(g))
    y = x + 2 * group_effect + z + rng.normal(size=len(g))
    return pd.DataFrame({"g": g, "x": x, "z": z, "y": y})


def fit_cr2(y, X, groups):
    """Return least squares and its CR2 errors, from Bell and McCaffrey's definition."""
    y, X = np.asarray(y), np.asarray(X)
    row_weights = np.linalg.pinv(X)
    residuals, variance = y - X @ row_weights @ y, 0
    for rows in pd.Series(y).groupby(np.asarray(groups)).indices.values():
        eigenvalues, axes = np.linalg.eigh(np.eye(len(rows)) - X[rows] @ row_weights[:, rows])
        adjusted = axes @ (residuals[rows] @ axes / np.sqrt(eigenvalues))
        variance += (row_weights[:, rows] @ adjusted) ** 2
    return row_weights @ y, np.sqrt(variance)


def test_grunfeld_has_the_slope_within_firms_and_cr2_errors():
    frame = sm.datasets.grunfeld.load_pandas().data.drop(columns="year")
    G = nx.DiGraph([("capital", "invest"), ("value", "invest")])
    data = gbnx.Dataset(frame, groups="firm")
    actual = gbnx.fit(G, data).edges["capital", "invest"]
    demeaned = frame.drop(columns="firm") - frame.groupby("firm").transform("mean")
    slopes, errors = fit_cr2(demeaned.invest, demeaned[["capital", "value"]], frame.firm)
    assert actual["coefficient"] == pytest.approx(0.31, abs=0.001)
    assert actual["std_error"] == pytest.approx(errors[0])
    results = gbnx.regression(G, data, "invest")
    assert results.params["capital"] == pytest.approx(slopes[0])
    assert results.bse["capital"] == pytest.approx(errors[0])


@pytest.mark.parametrize("factor", [1, 1e6])
def test_weights_agree_with_statsmodels_at_any_scale(factor):
    frame, w = simulate_visits()[["x", "y"]], np.random.default_rng(1).lognormal(size=360)
    reference = sm.WLS(frame.y, sm.add_constant(frame.x), w).fit(cov_type="HC2")
    assert fit_slope(gbnx.Dataset(frame, weights=w * factor)) == pytest.approx(
        [reference.params["x"], reference.bse["x"]]
    )


def test_time_gives_the_hac_errors_of_statsmodels():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["x", "y"])
    data = gbnx.Dataset(frame.ewm(alpha=0.3).mean(), time=np.arange(400))
    reference = gbnx.regression(XY, data, "y")
    assert reference.cov_type == "HAC"
    assert fit_slope(data) == pytest.approx([reference.params["x"], reference.bse["x"]])


def test_short_panels_have_no_bias_in_the_slope_on_a_lag():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(2000, 26)) + rng.normal(size=(2000, 1))
    for t in range(1, 26):
        y[:, t] += 0.5 * y[:, t - 1]
    g, t = np.indices((2000, 6)).reshape(2, -1)
    data = gbnx.Dataset(pd.DataFrame({"y": y[:, 20:].ravel()}), groups=g, time=t)
    assert fit_slope(data, nx.DiGraph([("y[t-1]", "y")]), "y[t-1]")[0] == pytest.approx(
        0.5, abs=0.06
    )


def test_intervened_rows_are_excluded_from_the_targets_equation():
    rng = np.random.default_rng(0)
    x, noise, set_values = rng.normal(size=(3, 20_000))
    flags = np.arange(20_000) < 10_000
    frame = pd.DataFrame({"x": x, "y": np.where(flags, set_values, x + noise)})
    data = gbnx.Dataset(frame, intervened={"y": flags})
    assert fit_slope(data) == pytest.approx(fit_slope(frame[~flags]))
    assert fit_slope(data)[0] == pytest.approx(1, abs=0.03)
    draws = gbnx.posterior(XY, data, seed=1).coefficient["x", "y"]
    assert [draws.mean(), draws.std()] == pytest.approx(fit_slope(data), rel=0.05)


def test_a_column_that_is_constant_within_groups_is_a_parent_or_a_child():
    frame = simulate_visits(600)
    data = gbnx.Dataset(frame, groups="g")
    model = gbnx.fit(nx.DiGraph([("x", "y"), ("z", "y"), ("z", "x")]), data)
    assert model.edges["x", "y"]["coefficient"] == pytest.approx(1, abs=0.05)
    assert model.edges["z", "y"]["coefficient"] == pytest.approx(1, abs=0.25)
    assert model.edges["z", "y"]["std_error"] == pytest.approx(2.04 / 600**0.5, rel=0.2)
    assert model.nodes["y"]["sigma"] == pytest.approx(5**0.5, rel=0.1)  # That of a new group.
    means = frame.groupby("g").mean()
    G = nx.DiGraph([("x", "z")])
    assert gbnx.fit(G, data).edges["x", "z"] == pytest.approx(gbnx.fit(G, means).edges["x", "z"])


@pytest.mark.parametrize("kind", ["binary", "ordinal", "categorical"])
def test_discrete_nodes_are_adjusted_for_groups_and_keep_their_rates(kind):
    frame, rng = simulate_visits(400), np.random.default_rng(1)
    level = frame.groupby("g").x.transform("mean")
    frame["y"] = rng.binomial(1 if kind == "binary" else 2, expit(level - 1))
    model = gbnx.fit(XY, gbnx.Dataset(frame, groups="g", kinds={"y": kind}))
    rates = gbnx.predict(model, frame[["x"]], "y", probabilities=True)
    assert rates.mean().tolist() == pytest.approx(np.bincount(frame.y) / len(frame), abs=0.002)
    assert rates.std().max() < 0.06


def test_other_estimators_obey_groups_or_raise():
    frame = simulate_visits()
    data = gbnx.Dataset(frame, groups="g")
    draws = gbnx.posterior(XY, data, seed=1).coefficient["x", "y"]
    assert [draws.mean(), draws.std()] == pytest.approx(fit_slope(data), rel=0.08)
    with pytest.raises(ValueError, match="no account of groups"):
        gbnx.fit(XY, data, method="ridge")
    with pytest.raises(ValueError, match="independent draws"):
        gbnx.gibbs_regression(data, "y")
    with pytest.raises(ValueError, match="too few groups"):
        gbnx.fit(
            nx.DiGraph([("z", "y")]),
            gbnx.Dataset(simulate_visits(2, 30), groups="g", kinds="gaussian"),
        )


def test_with_three_groups_the_rows_give_the_error_of_a_within_slope():
    frame = simulate_visits(3, 100)
    X = pd.get_dummies(frame.g, dtype=float).assign(x=frame.x)
    reference = sm.OLS(frame.y, X).fit(cov_type="HC2")
    actual = fit_slope(gbnx.Dataset(frame, groups="g"))
    assert actual == pytest.approx([reference.params["x"], reference.bse["x"]])


@pytest.mark.parametrize("lags", [0, 1])
def test_a_shared_trend_does_not_reverse_a_slope(lags):
    rng, t = np.random.default_rng(0), np.arange(200)
    x = 0.05 * t + rng.normal(size=200)
    y = 0.5 * x - 0.1 * t + rng.normal(size=200)
    data = gbnx.Dataset(pd.DataFrame({"t": t, "x": x, "y": y}), time="t", lags=lags)
    reference = sm.OLS(y, sm.add_constant(np.column_stack([x, t]))).fit(cov_type="HC2")
    slope, error = fit_slope(data)
    assert slope == pytest.approx(reference.params[1])
    assert error == pytest.approx(reference.bse[1], rel=0.02)
    assert gbnx.regression(XY, data, "y").params["x"] == pytest.approx(slope)


def test_a_weak_trend_is_removed_if_the_parent_has_a_strong_one():
    rng, t = np.random.default_rng(0), np.arange(200)
    x = 0.02 * t + rng.normal(size=200)
    y = 0.5 * x + 0.005 * t + rng.normal(size=200)
    reference = sm.OLS(y, sm.add_constant(np.column_stack([x, t]))).fit()
    assert 1e-4 < reference.pvalues[2] < 0.05
    data = gbnx.Dataset(pd.DataFrame({"x": x, "y": y}), time=t, lags=0)
    assert fit_slope(data)[0] == pytest.approx(reference.params[1])


def test_a_value_recorded_once_applies_to_its_whole_group():
    frame, G = simulate_visits(), nx.DiGraph([("x", "y"), ("z", "y")])
    sparse = frame.assign(z=frame.z.where(frame.index % 6 == 0))
    data = gbnx.Dataset(sparse, groups="g")
    assert "Empty cells of 'z' took" in repr(data) and sparse.z.isna().sum() == 300
    assert fit_slope(data, G, "z") == pytest.approx(
        fit_slope(gbnx.Dataset(frame, groups="g"), G, "z")
    )
    assert not gbnx.Dataset(sparse, groups="g", time=frame.index % 6).has_missing


def test_slopes_are_adjusted_for_period_fixed_effects():
    rng = np.random.default_rng(0)
    g, t = np.divmod(np.arange(400), 10)
    shock = 3 * rng.normal(size=10)[t]
    x = shock + rng.normal(size=400)
    y = 0.5 * x - 2 * shock + rng.normal(size=40)[g] + rng.normal(size=400)
    frame = pd.DataFrame({"g": g, "t": t, "x": x, "y": y})
    design = np.column_stack([x, np.eye(40)[g], np.eye(10)[t, 1:]])
    reference = sm.OLS(y, design).fit(cov_type="cluster", cov_kwds={"groups": g})
    slope, error = fit_slope(gbnx.Dataset(frame, groups="g", time="t", lags=0))
    assert slope == pytest.approx(reference.params[0])
    assert error == pytest.approx(
        reference.bse[0], rel=0.1
    )  # statsmodels also counts its indicators.


def test_regression_refuses_separation_under_groups_too():
    x = np.random.default_rng(0).normal(size=120)
    data = gbnx.Dataset(pd.DataFrame({"x": x, "ill": x > 0}), groups=np.arange(120) // 10)
    with pytest.raises(ValueError, match="separate its levels"):
        gbnx.regression(nx.DiGraph([("x", "ill")]), data, "ill")
