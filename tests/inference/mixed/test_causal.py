import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import gbnx

NORMAL = ("gaussian", 0.0, 1.0)


def test_an_intervened_graph_answers_as_do_does(clinic, clinic_rows, tmp_path):
    do = {"site": "b", "dose": 2.0, "ill": 1}
    gbnx.save(gbnx.intervene(clinic, do), tmp_path / "after.graphml")
    after = gbnx.load(tmp_path / "after.graphml")
    first, second = gbnx.query(after), gbnx.query(clinic, do=do)
    assert_allclose(first.to_frame(), second.to_frame(), 1e-9)
    assert first.probabilities("site").tolist() == [0, 1, 0] and first.mean["dose"] == 2
    assert (
        set(gbnx.sample(after, 5)["site"])
        == set(gbnx.predict(after, clinic_rows[["age"]])["site"])
        == {"B"}
    )
    deterministic_answer = gbnx.query(after, "level", given={"site": {"A", "B"}})
    assert deterministic_answer.evidence_probability == pytest.approx(1, abs=1e-14)
    for site in ("A", {"A", "C"}):
        with pytest.raises(ValueError, match="impossible"):
            gbnx.query(after, "level", given={"site": site})
    assert_allclose(gbnx.query(gbnx.fit(after, clinic_rows), "ill").mean, clinic_rows["ill"].mean())


def test_effects_agree_with_brute_force(clinic, brute_force):
    for cause, contrast in [("site", ("A", "C")), ("dose", (0.5, 2)), ("treated", ("no", "yes"))]:
        low, high = (brute_force(clinic, do={cause: value}).rows for value in contrast)
        for outcome in ("level", "ill", "cost", "visits", "age"):
            actual = gbnx.total_effect(clinic, cause, outcome, contrast=contrast)
            error = np.hypot(low[outcome].std(), high[outcome].std()) / len(low[outcome]) ** 0.5
            assert abs(actual - (high[outcome].mean() - low[outcome].mean())) < 4 * error
    per_unit = gbnx.total_effect(clinic, "treated", "level")
    assert per_unit == gbnx.total_effect(clinic, "treated", "level", contrast=("no", "yes"))


def test_an_effect_that_is_nonlinear_needs_a_contrast(clinic):
    with pytest.raises(ValueError, match=r"contrast=.*'A', 'B', 'C'"):
        gbnx.total_effect(clinic, "site", "level")
    with pytest.raises(ValueError, match="is nonlinear"):
        gbnx.total_effect(clinic, "level", "ill")
    with pytest.raises(ValueError, match="'grade' are names"):
        gbnx.total_effect(clinic, "treated", "grade")
    with pytest.raises(ValueError, match="two values or levels"):
        gbnx.total_effect(clinic, "site", "level", contrast="AB")
    with pytest.warns(gbnx.GbnxWarning, match="'age', 'dose'"):
        table = gbnx.total_effects(clinic, contrasts={"site": ("A", "B")})
    assert table.at["site", "cost"] == gbnx.total_effect(
        clinic, "site", "cost", contrast=("A", "B")
    )
    assert np.isnan(table.at["dose", "cost"]) and table.at["cost", "dose"] == 0


def test_linear_paths_have_an_effect_per_unit():
    rng = np.random.default_rng(0)
    group, x = rng.random(3000) < 0.25, rng.normal(size=3000)
    rows = pd.DataFrame(
        {"g": group, "x": x, "y": np.where(group, 5, 1) * x + rng.normal(size=3000)}
    )
    model = gbnx.fit(nx.DiGraph([("x", "y"), ("g", "y", {"slopes_by_level": True})]), rows)
    slopes = [np.polyfit(x[group == g], rows["y"][group == g], 1)[0] for g in (0, 1)]
    assert_allclose(
        gbnx.total_effect(model, "x", "y"), np.interp(group.mean(), [0, 1], slopes), 1e-6
    )


def test_one_site_against_another():
    rng = np.random.default_rng(0)
    site = rng.integers(3, size=900)
    x, y = np.array([[0, 2, 4], [0, 3, 5]])[:, site] + rng.normal(size=(2, 900))
    rows = pd.DataFrame({"site": np.array(list("ABC"))[site], "x": x, "y": y})
    model = gbnx.fit(nx.DiGraph([("site", "x"), ("site", "y")]), rows)
    effect = gbnx.total_effect(model, "site", "y", contrast=("A", "B"))
    assert (
        effect == pytest.approx(y[site == 1].mean() - y[site == 0].mean())
        and abs(effect - 3) < 0.25
    )


def test_heavier_penguins_have_deeper_bills(shared):
    rows = pd.read_csv(shared / "data/penguins.csv").dropna()
    G = gbnx.from_model_string(
        "[species][sex][year][body_mass_g|species:sex][bill_depth_mm|species:sex:year:body_mass_g]"
    )
    model = gbnx.fit(G, rows[list(G)])
    effect = gbnx.total_effect(model, "body_mass_g", "bill_depth_mm", contrast=(4000, 5000))
    assert effect == pytest.approx(0.71, abs=0.01)


def test_a_risk_difference_is_below_one():
    from statsmodels.datasets import anes96

    G = gbnx.from_model_string(
        "[age][educ|age][income|age:educ][selfLR|age:educ:income][PID|selfLR:income][vote|PID:selfLR]"
    )
    model = gbnx.fit(G, anes96.load_pandas().data[list(G)])
    low, high = (gbnx.query(model, "vote", do={"selfLR": x}).mean["vote"] for x in (1, 7))
    assert 0 < low < high < 1 and abs(high - low - 0.9) < 0.06
    assert gbnx.total_effect(model, "selfLR", "vote", contrast=(1, 7)) == pytest.approx(high - low)


def test_a_case_keeps_its_noise_on_each_scale(build_network):
    arcs = [("t", "x", 1.0), ("x", "y", 2.0), ("t", "u", 1.0)]
    model = build_network(arcs, t=("binary", 0), x=("log", 0, 1), y=NORMAL, u=("binary", -1.0))
    result = gbnx.counterfactual(model, {"t": 0, "x": 3, "y": 1, "u": 0}, do={"t": 1})
    assert_allclose(result, [1, 3 * np.e, 3, (0.5 - expit(-1)) / expit(1)])
    assert result.attrs["error"] == 0
    assert gbnx.counterfactual(model, {"t": 0, "u": 1}, do={"t": 1})["u"] == 1
    partial_answer = gbnx.counterfactual(model, {"t": 0, "y": 1}, do={"t": 1})
    assert_allclose(partial_answer[["x", "y"]], [np.exp(1 + 0.4 + 0.1), 3])


def test_counterfactuals_average_to_the_intervention(clinic):
    rows, nodes = gbnx.sample(clinic, 4000, seed=0), ["dose", "level", "wave", "ill", "cost"]
    expected = gbnx.query(clinic, nodes, do={"site": "C"})
    for table in (rows, rows[:100].drop(columns=["level", "treated"])):
        result = gbnx.counterfactual(clinic, table, do={"site": "C"})
        assert (
            abs(result[nodes].mean() - expected.mean) < 4 * expected.std / len(table) ** 0.5
        ).all()
    unchanged_rows = rows[rows["site"] == "C"]
    pd.testing.assert_frame_equal(
        gbnx.counterfactual(clinic, unchanged_rows, do={"site": "C"}), unchanged_rows
    )


def test_a_category_has_no_counterfactual(clinic_rows):
    model = gbnx.fit(nx.DiGraph([("age", "site")]), clinic_rows)
    with pytest.raises(ValueError, match="reaches 'site'"):
        gbnx.counterfactual(model, clinic_rows, do={"age": 30})


def test_open_directions_are_refused(build_network):
    arcs = [("t", "x", 2.0), ("x", "y", 1.0), ("w", "y", 1.0)]
    model = build_network(arcs, t=("binary", 0.0), x=NORMAL, w=NORMAL, y=("log", 0.0, 1.0))
    model.edges["t", "x"]["compelled"] = False
    with pytest.raises(gbnx.OpenDirectionError, match=r"'t' -> 'x', as drawn.* is 2;.* about 1\."):
        gbnx.query(model, "x", do={"t": 1})
    with pytest.raises(gbnx.OpenDirectionError, match=r"is 0\.5;.* about 0\.982"):
        gbnx.query(model, "t", do={"x": 3})
    for call in (
        lambda **k: gbnx.sample(model, 5, do={"t": 1}, **k),
        lambda **k: gbnx.intervene(model, {"x": 1}, **k),
        lambda **k: gbnx.counterfactual(model, {"t": 0}, do={"t": 1}, **k),
        lambda **k: gbnx.total_effect(model, "t", "y", **k),
        lambda **k: gbnx.total_effect(model, "x", "t", **k),
        lambda **k: gbnx.total_effects(model, contrasts={"x": (0, 1), "w": (0, 1)}, **k),
    ):
        with pytest.raises(gbnx.OpenDirectionError):
            call()
        call(as_drawn=True)
    # These are the same either way.
    gbnx.query(model, "y", do={"x": 1})
    gbnx.query(model, "y", do={"t": 1}, given={"x": 0})
    gbnx.total_effect(model, "x", "y", contrast=(0, 1))
