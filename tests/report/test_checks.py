import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gbnx
from gbnx.report.checks import check_residuals, describe_departures

X, NOISE, OTHER = np.random.default_rng(0).normal(size=(3, 500))


def check_response(y, arcs=("xy",), x=X):
    G = nx.empty_graph("xy", nx.DiGraph)
    G.add_edges_from(arcs)
    dataset = gbnx.Dataset(pd.DataFrame({"x": x, "y": y}, dtype=float), kinds="gaussian")
    checks = check_residuals(gbnx.fit(G, dataset, missing="em"), dataset)
    return next(check for check in checks if check.node == "y")


@pytest.mark.parametrize("row_count", [12, 30, 150, 3000])
def test_gaussian_networks_have_few_false_positives(row_count):
    false_positives = 0
    for seed in range(25):
        truth = gbnx.random_network(8, degree=2, seed=seed)
        data = gbnx.sample(truth, row_count, seed=seed)
        false_positives += any(
            describe_departures(check_residuals(gbnx.fit(truth, data), gbnx.Dataset(data)))
        )
    assert false_positives <= 1


@pytest.mark.parametrize(
    ("y", "shape"),
    [
        (X + np.exp(NOISE), "skewed"),
        (X + np.r_[NOISE[:250], -NOISE[:250]] ** 3, "heavy-tailed"),
        (X + 5 * np.sign(NOISE) + OTHER, "flat or bimodal"),
        (X + NOISE > 0, "two-valued"),
    ],
)
def test_noise_far_from_gaussian_is_named(y, shape):
    check = check_response(y)
    assert check.shape == shape
    assert "'y'" in describe_departures([check])[shape != "two-valued"][0]


def test_a_skewed_column_with_gaussian_noise_passes():
    assert not any(describe_departures([check_response(np.exp(X) + NOISE, x=np.exp(X))]))


@pytest.mark.parametrize("scale", [1e-8, 1, 1e8])
@pytest.mark.parametrize(
    ("y", "arcs"),
    [(X + X**2 + NOISE, ["xy"]), (X**2 + NOISE, []), (np.tanh(2 * X) + NOISE / 5, ["xy"])],
)
def test_nonlinearity_is_found_with_or_without_an_arc_in_any_units(y, arcs, scale):
    check = check_response(y * scale, arcs, x=(X + 1e6) / scale)
    assert check.nonlinear_in == ("x",)
    assert "misses a nonlinear relation in 'y' against 'x'" in describe_departures([check])[0][0]


def test_nonlinearity_is_found_despite_missing_values():
    x = np.where(np.arange(500) % 5, X, np.nan)
    assert check_response(np.where(OTHER < 1, X**2 + NOISE, np.nan), x=x).nonlinear_in == ("x",)


def test_an_outlier_or_heteroscedasticity_is_not_nonlinearity():
    assert not check_response(X + NOISE + 40 * (X.max() == X)).nonlinear_in
    assert not check_response(X + NOISE * np.exp(X)).nonlinear_in


def test_the_statistics_are_those_of_scipy():
    y = X + np.exp(NOISE)
    residuals = y - np.polyval(np.polyfit(X, y, 1), X)
    check = check_response(y)
    assert (check.skewness, check.kurtosis) == pytest.approx(
        (stats.skew(residuals), stats.kurtosis(residuals))
    )
    assert check.r_squared == pytest.approx(1 - residuals.var() / y.var())


def test_what_the_model_handles_raises_no_caution():
    frame = pd.DataFrame({"x": X, "y": np.exp(np.tanh(2 * X) + NOISE / 2), "z": X + OTHER > 0})
    dataset, G = gbnx.Dataset(frame, kinds="auto"), nx.DiGraph(["xy", "xz"])
    assert describe_departures(check_residuals(gbnx.fit(G, dataset), dataset)) == ([], [])
    gaussian_dataset = gbnx.Dataset(frame, kinds="gaussian")
    assert all(
        describe_departures(check_residuals(gbnx.fit(G, gaussian_dataset), gaussian_dataset))
    )


def test_a_count_is_checked_by_its_quantile_residuals():
    rng = np.random.default_rng(1)
    counts = {"y": rng.poisson(np.exp(X - 1)), "z": rng.poisson(np.exp(2 - X**2))}
    dataset = gbnx.Dataset(pd.DataFrame({"x": X, **counts}), kinds=dict.fromkeys("yz", "count"))
    model = gbnx.fit(nx.DiGraph(["xy", "xz"]), dataset)
    checks = {check.node: check for check in check_residuals(model, dataset)}
    assert stats.skew(counts["y"]) > 2 and not (checks["y"].shape or checks["y"].nonlinear_in)
    assert checks["z"].nonlinear_in[0] == "x"
