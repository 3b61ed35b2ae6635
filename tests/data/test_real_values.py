"""Values that resemble missing-value codes, but are real or are stated to be."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gbnx


def draw_column(values, row_count):
    return pd.DataFrame({"x": np.random.default_rng(0).choice(values, row_count)})


@pytest.mark.parametrize("row_count", [60, 300, 20_000])
@pytest.mark.parametrize(
    "values", [[9, 19, 29, 49, 99], [-1, 0, 0.3, 0.5, 1], [88, 89, 90, 91, 99]]
)
def test_a_value_in_scale_with_a_discrete_column_is_real(values, row_count):
    assert set(gbnx.Dataset(draw_column(values, row_count)).values[:, 0]) == set(values)


@pytest.mark.parametrize("row_count", [300, 20_000])
@pytest.mark.parametrize("scale", [[0, 1], range(1, 6), range(11), np.arange(1, 5.5, 0.5)])
@pytest.mark.parametrize("code", [99, -9, -999])
def test_a_code_beside_a_rating_scale_is_an_error(scale, code, row_count):
    with pytest.raises(ValueError, match=f"holds {code} in"):
        gbnx.Dataset(draw_column([*scale, code], row_count))


@pytest.fixture
def table():
    x, y, z = np.random.default_rng(0).normal(size=(3, 200))
    x[::10] = -99
    return pd.DataFrame({"x": x, "y": x / 10 + y, "z": x / 10 + y + z})


CALLS = {
    "fit": gbnx.fit,
    "regression": lambda G, table: gbnx.regression(G, table, "y"),
    "predict": lambda G, table: gbnx.predict(G, table, "y"),
    "log_likelihood": gbnx.log_likelihood,
    "cross_validate": lambda G, table: gbnx.cross_validate(table, G, folds=2, progress=False),
    "check_graph": gbnx.check_graph,
    "estimate_effect": lambda G, table: gbnx.estimate_effect(table, "x", "y", structure=G),
}


@pytest.mark.filterwarnings("ignore::gbnx.GbnxWarning")
@pytest.mark.parametrize("call", CALLS)
def test_a_node_whose_kind_the_graph_stores_is_not_checked(table, call):
    dataset = gbnx.Dataset(table, kinds={"x": "gaussian"})
    model = gbnx.fit(nx.DiGraph([("x", "y"), ("y", "z")]), dataset)
    assert nx.get_node_attributes(model, "kind") == {"x": "gaussian"}
    assert CALLS[call](model, table) is not None


@pytest.mark.parametrize("learner", [gbnx.learn, gbnx.hill_climb])
def test_a_learner_stores_a_stated_gaussian_kind(table, learner):
    G = learner(gbnx.Dataset(table, kinds={"x": "gaussian"}))
    assert G.nodes["x"]["kind"] == "gaussian"


def test_a_node_without_a_kind_is_still_checked(table):
    (G := nx.DiGraph([("x", "y")])).nodes["y"]["kind"] = "gaussian"
    with pytest.raises(ValueError, match="holds -99"):
        gbnx.fit(G, table)


def test_a_stored_kind_applies_to_a_time_series(table):
    (G := nx.DiGraph([("x[t-1]", "x")])).nodes["x"]["kind"] = "gaussian"
    model = gbnx.fit(G, table.set_axis(pd.date_range("2020", periods=len(table))))
    slope = np.polyfit(table.x[:-1], table.x[1:], 1)[0]
    assert model.edges["x[t-1]", "x"]["coefficient"] == pytest.approx(slope)
