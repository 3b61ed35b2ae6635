import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gbnx
from gbnx.regressions.auxiliary import add_auxiliary_columns

G = nx.DiGraph([("x", "y")])


def simulate_table(rows=4000, seed=0):
    """Return a table in which y on x has intercept 0, slope 1 and noise variance 4.25."""
    x, a, e = np.random.default_rng(seed).normal(size=(3, rows))
    return pd.DataFrame({"a": a, "x": x, "y": np.where(a > 0, np.nan, x + 2 * a + 0.5 * e)})


@pytest.mark.parametrize("method", ["ols", "ridge", "lasso", "bayes"])
def test_a_predictor_of_missingness_is_an_auxiliary_variable(method):
    model = gbnx.fit(G, simulate_table(), missing="em", method=method)
    assert list(model) == ["x", "y"]
    estimates = [model.nodes["y"]["intercept"], model.edges["x", "y"]["coefficient"]]
    assert [*estimates, model.nodes["y"]["sigma"]] == pytest.approx([0, 1, 4.25**0.5], abs=0.12)


def test_posterior_score_and_cross_validation_use_auxiliary_variables():
    data = gbnx.Dataset(simulate_table(), missing="em")
    assert gbnx.posterior(G, data, seed=1).model.nodes["y"]["intercept"] == pytest.approx(
        0, abs=0.12
    )
    assert gbnx.score(G, data) == pytest.approx(gbnx.score(G, gbnx.Moments.from_table(data)))
    for method in ("ols", "ridge"):
        predicted = gbnx.cross_validate(data, G, targets="y", method=method, seed=1).predictions
        assert predicted["predicted"].mean() == pytest.approx(0, abs=0.15)
    with pytest.raises(ValueError, match=r"biased sample.*intercept at -1\.[56].* at -?0\.0"):
        gbnx.regression(G, data, "y")


@pytest.mark.parametrize("others", [0, 20])
def test_intervals_cover_the_truth(others):
    wide, errors = nx.compose(G, nx.empty_graph(others, nx.DiGraph)), []
    for seed in range(150):
        noise = pd.DataFrame(np.random.default_rng([seed, 1]).normal(size=(400, others)))
        y = gbnx.fit(wide, simulate_table(400, seed).join(noise), missing="em").nodes["y"]
        errors.append(y["intercept"] / y["intercept_std_error"])
    assert abs(np.mean(errors)) < 0.3
    assert 0.8 < np.std(errors) < 1.2


def test_missingness_in_both_tails_is_detected():
    x, a, e = np.random.default_rng(0).normal(size=(3, 4000))
    data = pd.DataFrame({"a": a, "x": x, "y": np.where(abs(a) > 1, np.nan, x + 2 * a + 0.5 * e)})
    assert gbnx.fit(G, data, missing="em").nodes["y"]["sigma"] == pytest.approx(2.06, abs=0.1)


def test_columns_that_cannot_be_modelled_change_nothing():
    data = simulate_table(500).sort_values("a", ignore_index=True)
    extended = data.assign(
        id=range(500),
        name=[f"case {i}" for i in range(500)],
        date=pd.date_range("2020-01-01", periods=500),
        constant=3.0,
        empty=np.nan,
        infinite=np.inf,
        huge=data["a"] * 1e200,
        lacking=data["y"].isna(),
        x_again=data["x"],
        y_again=data["y"],
        a_again=data["a"],
        seldom=data["a"][245:255],
    )
    expected, actual = (gbnx.fit(G, table, missing="em") for table in (data, extended))
    assert actual.nodes["y"] == pytest.approx(expected.nodes["y"])


def test_unrelated_columns_are_not_selected():
    noise = pd.DataFrame(np.random.default_rng(1).normal(size=(500, 200)))
    table = add_auxiliary_columns(simulate_table(500).join(noise), ["x", "y"], "em")
    assert table.nodes[:3] == ("x", "y", "a")
    assert len(table.nodes) <= 4
