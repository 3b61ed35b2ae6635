"""The commands on mixed tables and on designs, and check and effect. All tables are simulated."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy.stats import poisson

import gbnx

PAIN = ["none", "mild", "severe"]


def parse_json(result):
    return json.loads(result.out)


@pytest.fixture
def sites(run_command):
    rng = np.random.default_rng(0)
    site, pain = rng.integers(3, size=(2, 300))
    y = np.array([0, 3, 5])[site] + rng.normal(size=300)
    frame = pd.DataFrame({"site": np.array(["A", "B", "<C"])[site], "y": y, "score": pain + 1})
    frame["pain"] = rng.permutation(np.array(PAIN)[pain])
    frame.to_csv("sites.csv", index=False)
    kinds = "--kinds", "pain=none,mild,severe", "--kinds", "score=ordinal"
    run_command("fit", "[site][y|site][pain][score]", "sites.csv", *kinds, "-o", "m.json")
    return frame


def test_levels_are_parsed_and_printed_by_name(run_command, sites):
    for condition, expected in (("site=b", ["B"]), ("site=<C", ["<C"]), ("site=A,B", ["A", "B"])):
        (answer,) = parse_json(
            run_command("query", "m.json", "y", "--given", condition, "-f", "json")
        )
        assert answer["mean"] == pytest.approx(sites.y[sites.site.isin(expected)].mean(), abs=1e-5)
    probabilities = {
        r["level"]: r["probability"]
        for r in parse_json(run_command("query", "m.json", "site", "-fjson"))
    }
    assert probabilities == pytest.approx(
        sites.site.value_counts(normalize=True).to_dict(), abs=1e-5
    )
    draws = parse_json(
        run_command("sample", "m.json", "--do", "site=B", "--given", "pain>none", "-fjson")
    )
    assert {(r["site"], r["pain"]) for r in draws} == {("B", "mild"), ("B", "severe")}
    assert "not a level of 'site'" in run_command("query", "m.json", "--do", "site=D", code=1).err
    assert "one value or level" in run_command("query", "m.json", "--do", "site=A,B", code=1).err
    assert "no order" in run_command("query", "m.json", "--given", "site>A", code=1).err


@pytest.mark.parametrize(
    ("condition", "expected"),
    [("score>2", [3]), ("score>=2", [2, 3]), ("score<1.5", [1]), ("score=1..2", [1, 2])],
)
def test_strict_and_inclusive_comparisons_of_levels(run_command, sites, condition, expected):
    (answer,) = parse_json(run_command("query", "m.json", "--probability", condition, "-fjson"))
    assert answer["probability"] == pytest.approx(sites.score.isin(expected).mean(), abs=1e-4)


def test_two_bounds_on_ordered_levels_are_intersected(run_command, sites):
    bounds = "--probability", "pain>none", "--probability", "pain<severe"
    (answer,) = parse_json(run_command("query", "m.json", *bounds, "-fjson"))
    assert answer["probability"] == pytest.approx((sites.pain == "mild").mean(), abs=1e-4)
    assert "not a level" in run_command("query", "m.json", "--given", "pain>1", code=1).err


@pytest.mark.parametrize("second", ["pain>none", "pain=mild,severe"])
def test_a_list_of_levels_is_intersected_with_a_range_or_a_list(run_command, sites, second):
    conditions = "--probability", "pain=NONE,severe", "--probability", second
    (answer,) = parse_json(run_command("query", "m.json", *conditions, "-fjson"))
    assert answer["probability"] == pytest.approx((sites.pain == "severe").mean(), abs=1e-4)


@pytest.mark.parametrize(("condition", "expected"), [("x<inf", 1), ("x=0..Inf", 0.5)])
def test_a_bound_may_be_infinite(run_command, condition, expected):
    (answer,) = parse_json(run_command("query", "model.json", "--probability", condition, "-fjson"))
    assert answer["probability"] == pytest.approx(expected)


def test_a_gaussian_node_is_not_compared_with_the_name_of_a_level(run_command):
    pd.DataFrame({"arm": ["control", "drug"] * 10}).to_csv("arms.csv", index=False)
    run_command("fit", "[arm]", "arms.csv", "--kinds", "gaussian", "-o", "m.json")
    error = run_command("query", "m.json", "--probability", "arm>control", code=1).err
    assert "must be a number" in error


def test_a_level_of_a_format_1_model_is_parsed_by_name(run_command):
    stored = json.loads(Path("model.json").read_text())
    stored["graph"]["gbnx_format"] = 1
    stored["nodes"][0] |= {"level_0": "f", "level_1": "m", "method": "ols"}
    Path("old.json").write_text(json.dumps(stored))
    assert (
        parse_json(run_command("query", "old.json", "y", "--given", "x=m", "-fjson"))[0]["mean"]
        == 3
    )


def test_drawing_an_unfitted_graph_loads_neither_pandas_nor_numba(run_command):
    command = [sys.executable, "-X", "importtime", "-m", "gbnx", "draw", "[a][b|a]"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not {"pandas", "numba"} & set(process.stderr.split())


def test_a_repeating_identifier_gives_groups_unless_turned_off(run_command):
    rng = np.random.default_rng(0)
    values = 2 * rng.normal(size=(40, 5)).repeat(10, axis=0) + rng.normal(size=(400, 5))
    frame = pd.DataFrame(values, columns=list("abcde")).assign(patient_id=np.arange(400) // 10)
    frame.to_csv("visits.csv", index=False)
    result = run_command("learn", "visits.csv", "-fjson")
    assert (
        not parse_json(result)
        and "taken as groups. To turn that off, pass --no-groups" in result.err
    )
    assert parse_json(run_command("learn", "visits.csv", "--no-groups", "-fjson"))
    assert "40 groups of 10 by 'patient_id'" in run_command("fit", "[a][b|a]", "visits.csv").err
    assert gbnx.screen_dataset(frame).design.group_count == 40
    unrelated = frame[["patient_id"]].assign(a=rng.normal(size=400))
    assert gbnx.screen_dataset(unrelated).groups is None


def test_dates_give_the_time_and_fit_rebuilds_the_lags(run_command):
    walks = np.random.default_rng(0).normal(size=(300, 2)).cumsum(axis=0)
    frame = pd.DataFrame(walks, columns=["x", "y"], index=pd.date_range("2020-01-01", periods=300))
    frame.rename_axis("date").to_csv("series.csv")
    result = run_command("learn", "series.csv", "-o", "g.json")
    assert "--no-time" in result.err
    assert set(gbnx.load("g.json").edges) == {("x[t-1]", "x"), ("y[t-1]", "y")}
    run_command("fit", "g.json", "series.csv", "-o", "m.json")
    slope = np.polyfit(walks[:-1, 0], walks[1:, 0], 1)[0]
    assert gbnx.load("m.json").edges["x[t-1]", "x"]["coefficient"] == pytest.approx(slope)
    assert "[t-1]" not in run_command("learn", "series.csv", "--no-time").out


def test_the_data_table_gives_weights_and_interventions(run_command):
    rng = np.random.default_rng(0)
    a, noise, assigned = rng.normal(size=(3, 400))
    arm = np.resize(["free", "Forced"], 400)
    frame = pd.DataFrame({"a": a, "b": np.where(arm == "free", a + noise, assigned), "arm": arm})
    (frame := frame.assign(w=rng.uniform(1, 3, 400))).to_csv("trial.csv", index=False)
    Path("k.toml").write_text(
        '[data]\nweights = "w"\nconditions = "arm"\n[data.intervened]\nforced = ["b"]'
    )
    run_command("fit", "[a][b|a]", "trial.csv", "-c", "k.toml", "-o", "m.json")
    free = frame[arm == "free"]
    expected = smf.wls("b ~ a", free, weights=free.w).fit().params["a"]
    assert gbnx.load("m.json").edges["a", "b"]["coefficient"] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ('[data]\ngroup = "a"', "Did you mean 'groups'"),
        ('[data]\nlags = "2"', "lags = 2"),
        ("[data]\ngroups = []", "write groups like"),
        ('[data]\ntiers = ["a"]', "Move it above"),
        ('[data]\nconditions = "a"', "[data.intervened]"),
        ('[data]\nkinds = {a = "logg"}', "'log'"),
        ('[data]\ntime = "when"', "'when' is not a column"),
    ],
)
def test_invalid_data_table(run_command, toml, message):
    Path("k.toml").write_text(toml)
    assert message in run_command("learn", "table.csv", "-c", "k.toml", code=1).err


def test_check_lists_the_tests_and_suggests_an_arc(run_command, collider):
    result = run_command("check", "dag { a -> c -> d  b }", "table.csv", "-fjson")
    assert "reject the graph" in result.err and "b -> c" in result.err
    assert {parse_json(result)[0]["x"], parse_json(result)[0]["y"]} == {"b", "c"}
    assert "do not reject" in run_command("check", "[a][b][c|a:b][d|c]", "table.csv", "-ftable").out


def test_markdown_table_and_labeled_drawing(run_command, sites):
    run_command("fit", "m.json", "sites.csv", "--standardised", "--paper", "t.md")
    assert "standardised |" in Path("t.md").read_text()
    run_command("draw", "m.json", "--intervals", "--label", "y=Yield (t)", "--direction", "right")
    assert all(text in Path("network.svg").read_text() for text in ("Yield (t)", "B vs &lt;C: "))


def test_effect_takes_its_question_from_a_dagitty_graph(run_command, collider):
    graph = "dag { c [exposure] d [outcome] U [latent]  U -> a -> c -> d  b -> c }"
    (result,) = parse_json(
        run_command("effect", "table.csv", "-g", graph, "--contrast", "0,2", "-fjson")
    )
    assert (result["cause"], result["outcome"]) == ("c", "d")
    formula = " + ".join(["d ~ c", *filter(None, result["adjusted_for"].split(", "))])
    assert result["estimate"] == pytest.approx(2 * smf.ols(formula, collider).fit().params["c"])
    assert "one exposure" in run_command("effect", "table.csv", code=2).err


def test_effect_compares_levels_and_splits_by_a_mediator(run_command, sites):
    arguments = "effect", "sites.csv", "site", "y", "-g", "[site][y|site]", "--contrast", "a,B"
    means = sites.groupby("site").y.mean()
    assert parse_json(run_command(*arguments, "-fjson"))[0]["estimate"] == pytest.approx(
        means["B"] - means["A"]
    )
    assert "Setting site from A to B" in run_command(*arguments, "-ftable").out
    graph = "[a][b][c|a:b][d|c:a]"
    direct, indirect, total = parse_json(
        run_command(
            "effect", "table.csv", "a", "d", "-g", graph, "--through", "c", "--seed", 1, "-fjson"
        )
    )
    assert direct["lower"] < 0 < direct["upper"] and indirect["through"] == "c"
    assert direct["estimate"] + indirect["estimate"] == pytest.approx(total["estimate"])


@pytest.mark.parametrize(
    ("condition", "values"),
    [
        ("n=2", [2]),
        ("n<2", [0, 1]),
        ("n<=2", [0, 1, 2]),
        ("n=1..3", [1, 2, 3]),
        ("n>2", range(3, 99)),
    ],
)
@pytest.mark.parametrize("option", ["--kinds n=count", "-c k.toml"])
def test_conditions_on_a_count_match_its_distribution(run_command, option, condition, values):
    pd.DataFrame({"n": np.resize([1, 2, 3], 90)}).to_csv("n.csv", index=False)  # Underdispersed.
    Path("k.toml").write_text('[data]\nkinds = {n = "count"}')
    run_command("fit", "[n]", "n.csv", *option.split(), "-o", "m.json")
    (answer,) = parse_json(run_command("query", "m.json", "--probability", condition, "-fjson"))
    assert answer["probability"] == pytest.approx(poisson.pmf(values, 2).sum(), abs=5e-3)
