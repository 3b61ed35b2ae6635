"""Level names on models whose nodes are all Gaussian."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gbnx


@pytest.fixture
def rows():
    sex = np.resize(["f", "m", "m"], 90)
    return pd.DataFrame({"sex": sex, "y": 3 * (sex == "f") + np.random.default_rng(0).random(90)})


@pytest.fixture(params=["gaussian", "moments", "version 1"])
def model(request, rows, tmp_path):
    G, data = gbnx.from_model_string("[sex][y|sex]"), gbnx.Dataset(rows, kinds="gaussian")
    if request.param != "version 1":
        return gbnx.fit(G, gbnx.Moments.from_table(data) if request.param == "moments" else data)
    means = rows.groupby("sex")["y"].mean()
    G.add_node("sex", intercept=1 / 3, sigma=0.5, level_0="m", level_1="f", method="ols")
    G.add_node("y", intercept=means["m"], sigma=0.3, method="ols")
    G.edges["sex", "y"]["coefficient"], G.graph["gbnx_format"] = means["f"] - means["m"], 1
    (tmp_path / "old.json").write_text(json.dumps(nx.node_link_data(G)))
    return gbnx.load(tmp_path / "old.json")


def test_every_question_takes_a_level_by_name(model, rows):
    f, m = rows.groupby("sex")["y"].mean()
    assert gbnx.query(model, "y", given={"sex": "F"}).mean["y"] == pytest.approx(f)
    assert gbnx.query(gbnx.intervene(model, {"sex": "m"})).mean["y"] == pytest.approx(m)
    assert gbnx.total_effect(model, "sex", "y", contrast=("m", "f")) == pytest.approx(f - m)
    changed = gbnx.counterfactual(model, {"sex": "f", "y": 0}, do={"sex": "m"})
    assert changed["y"] == pytest.approx(m - f)
    assert gbnx.predict(model, rows[:2], "y")["y"].tolist() == pytest.approx([f, m])
    assert gbnx.predict(model, rows[:1], "y")["y"].tolist() == pytest.approx([f])


def test_such_a_level_has_no_probability(model):
    answer = gbnx.query(model)
    for run_query in (
        lambda: answer.probability({"sex": "f"}),
        lambda: answer.probabilities("sex"),
    ):
        with pytest.raises(ValueError, match="treats 'sex' as a number"):
            run_query()


def test_a_level_sets_all_the_indicators_of_its_column():
    model = nx.DiGraph()
    model.add_weighted_edges_from([("site=A", "y", 10), ("site=B", "y", 20)], "coefficient")
    model.add_nodes_from(list(model), intercept=0.25, sigma=0.5)
    model.add_nodes_from(["site=A", "site=B"], level_of="site", reference="C")
    for level, mean in {"A": 10.25, "B": 20.25, "C": 0.25}.items():
        for argument_name in ("given", "do"):
            assert gbnx.query(model, "y", **{argument_name: {"site": level}}).mean[
                "y"
            ] == pytest.approx(mean)
    assert gbnx.counterfactual(model, {"site": "A", "y": 11}, do={"site": "B"})["y"] == 21
    with pytest.raises(ValueError, match="'D' is not a level of 'site'"):
        gbnx.intervene(model, {"site": "D"})
