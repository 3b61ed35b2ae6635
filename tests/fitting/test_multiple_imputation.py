"""Missing values under groups and time. The expected result is the fit to the full table."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.special import expit

import gbnx

XY = nx.DiGraph([("x", "y")])


def fit_slope(frame, missing="error", G=XY, **design):
    actual = gbnx.fit(G, gbnx.Dataset(frame, **design), missing=missing).edges["x", "y"]
    return actual["coefficient"], actual["std_error"]


def simulate_visits(group_count, group_size):
    """The level of a group raises both x and y, and `effect` is a child of y."""
    rng, g = np.random.default_rng(0), np.arange(group_count).repeat(group_size)
    group_effect, group_noise = rng.normal(size=(2, group_count))[:, g]
    x, noise, other = rng.normal(size=(3, len(g)))
    y = x + 2 * group_effect + group_noise + noise
    return pd.DataFrame({"g": g, "x": x + group_effect, "y": y, "effect": y + other})


@pytest.mark.parametrize(
    ("group_count", "group_size", "incomplete_node", "cause"),
    [(2000, 2, "x", "y"), (4, 900, "x", "y"), (600, 6, "y", "effect")],
)
def test_values_missing_at_random_preserve_the_slope_within_groups(
    group_count, group_size, incomplete_node, cause
):
    frame = simulate_visits(group_count, group_size)
    expected, full_data_error = fit_slope(frame, groups="g")
    frame[incomplete_node] = frame[incomplete_node].where(frame[cause] < frame[cause].median())
    actual, error = fit_slope(frame, "em", groups="g")
    assert fit_slope(frame, "drop", groups="g")[0] < expected - 0.08
    assert actual == pytest.approx(expected, abs=0.06)
    assert full_data_error < error < 0.07


def test_values_missing_completely_at_random_give_the_complete_case_fit():
    frame = simulate_visits(60, 6)
    frame.loc[::7, "x"] = frame.loc[::11, "y"] = frame.loc[::11, "effect"] = np.nan
    frame.loc[::5, ["x", "y", "effect"]] = np.nan  # Whole visits that were missed.
    assert fit_slope(frame, "em", groups="g") == pytest.approx(
        fit_slope(frame.dropna(), groups="g")
    )


def test_dropout_after_a_high_value_causes_no_trend():
    rng = np.random.default_rng(0)
    g, visit = np.indices((1000, 5))
    y = rng.normal(size=(1000, 1)) + rng.normal(size=(1000, 5))
    y[:, 1:][(y[:, :-1] > 1).cumsum(axis=1) > 0] = np.nan
    frame = pd.DataFrame({"g": g.ravel(), "x": visit.ravel(), "y": y.ravel()})
    assert fit_slope(frame, "drop", groups="g")[0] > 0.08
    assert fit_slope(frame, "em", groups="g")[0] == pytest.approx(0, abs=0.035)


def test_a_series_with_a_trend():
    rng, t = np.random.default_rng(0), np.arange(3000)
    x, noise = lfilter([1], [1, -0.5], rng.normal(size=(2, 3000)))
    frame = pd.DataFrame({"t": t, "x": x + t / 2000, "y": x + noise - t / 3000})
    expected = fit_slope(frame, time="t", lags=0)[0]
    frame["x"] = frame.x.where(frame.y < 0)
    assert fit_slope(frame, "drop", time="t", lags=0)[0] < expected - 0.2
    assert fit_slope(frame, "em", time="t", lags=0)[0] == pytest.approx(expected, abs=0.05)


def test_a_parent_with_levels():
    frame = simulate_visits(400, 8)
    frame["y"] += 2 * (frame.x > 0) - frame.x
    frame["x"] = np.where(frame.x > 0, "yes", "no")
    expected = fit_slope(frame, groups="g")[0]
    frame["x"] = frame.x.mask(np.random.default_rng(1).random(3200) < expit(2 * frame.y - 3))
    assert fit_slope(frame, "drop", groups="g")[0] < expected - 0.15
    assert fit_slope(frame, "em", groups="g")[0] == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("kind", ["ordinal", "categorical", "log"])
def test_other_kinds_of_node_keep_their_distribution(kind):
    frame = simulate_visits(150, 6)
    frame["y"] = np.exp(frame.y / 3) if kind == "log" else np.digitize(frame.y, [-1, 1])
    incomplete = frame.assign(
        y=frame.y.mask(np.random.default_rng(1).random(900) < expit(frame.effect))
    )
    means = {}
    for missing in "drop", "em":
        model = gbnx.fit(
            XY, gbnx.Dataset(incomplete, groups="g", kinds={"y": kind}), missing=missing
        )
        means[missing] = gbnx.sample(model, 20_000, seed=0).y.astype(float).mean()
    assert abs(means["em"] - frame.y.mean()) < abs(means["drop"] - frame.y.mean()) / 3


def test_posterior_matches_the_pooled_fit_and_regression_raises():
    frame = simulate_visits(300, 6)
    data = gbnx.Dataset(frame.assign(x=frame.x.where(frame.y < 0)), groups="g", missing="em")
    arc = gbnx.fit(XY, data).edges["x", "y"]
    draws = gbnx.posterior(XY, data, seed=0).coefficient["x", "y"]
    assert draws.mean() == pytest.approx(arc["coefficient"], abs=0.01)
    assert draws.std() == pytest.approx(arc["std_error"], rel=0.2)
    with pytest.raises(ValueError, match="biased sample"):
        gbnx.regression(XY, data, "y")
