"""Models of simulated series, whose lags go together although no arc joins them."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gbnx

ARCS = [("a[t-1]", "delta"), ("b[t-1]", "delta")]


def series(kind):
    """Two series that move together, and a third that follows their small difference."""
    shared, attributes, noise = np.random.default_rng(0).normal(size=(3, 2000))
    a, b = 1 + shared, shared - 0.2 * attributes
    frame = pd.DataFrame({"a": a, "b": b, "delta": np.roll(a - b, 1) + 0.1 * noise})
    frame["a"] = np.exp(a) if kind == "log" else a
    return gbnx.Dataset(frame, time=np.arange(2000), kinds={"a": kind})


@pytest.fixture(scope="module", params=["gaussian", "log"])
def table(request):
    return series(request.param)


@pytest.fixture(scope="module")
def model(table):
    return gbnx.fit(nx.DiGraph(ARCS), table)


def test_the_std_is_that_of_the_table(table, model):
    expected = pytest.approx(np.hypot(0.2, 0.1), rel=0.05)
    assert gbnx.query(model, "delta").std["delta"] == expected
    assert gbnx.sample(model, 5000, seed=0).delta.std() == expected
    assert (
        gbnx.query(gbnx.posterior(model, table, draws=50, seed=0), "delta").std["delta"] == expected
    )
    assert set(model.edges) == set(ARCS)


def test_observing_a_lag_informs_the_others_but_setting_it_does_not(model):
    observed, intervened = (
        gbnx.query(model, "delta", **{argument_name: {"b[t-1]": 2}})
        for argument_name in ("given", "do")
    )
    assert observed.mean["delta"] == pytest.approx(1 - 2 * 0.04 / 1.04, abs=0.05)
    assert intervened.mean["delta"] == pytest.approx(-1, abs=0.1)
    assert gbnx.total_effect(model, "b[t-1]", "delta") == pytest.approx(-1, abs=0.05)
    after = gbnx.intervene(model, {"b[t-1]": 2})
    assert gbnx.query(after, "delta").mean["delta"] == pytest.approx(intervened.mean["delta"])
    rows = pd.DataFrame({"a[t-1]": [np.nan], "b[t-1]": [2.0]})
    assert gbnx.predict(model, rows, "delta").squeeze() == pytest.approx(
        observed.mean["delta"], abs=0.01
    )


@pytest.mark.parametrize("suffix", ["json", "graphml"])
def test_it_survives_renaming_and_storing(model, suffix, tmp_path):
    gbnx.save(nx.relabel_nodes(model, str.upper), path := tmp_path / f"model.{suffix}")
    assert gbnx.query(gbnx.load(path)).std["DELTA"] == pytest.approx(gbnx.query(model).std["delta"])
