"""What the page says of simulated tables whose truth is known."""

import html
import re
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gbnx
from gbnx.cli import main
from gbnx.report.analysis import encode_columns
from gbnx.report.effect_table import find_largest_effects
from gbnx.report.threshold_models import fit_threshold_models

Z, E, F, H = np.random.default_rng(0).normal(size=(4, 400))
TABLE = pd.DataFrame({"z": Z, "x": Z + E, "y": 2 * (Z + E) - 3 * Z + F, "other": H})
FAST_OPTIONS = {"replicates": 10, "folds": 2}


def read_sections(path):
    matches = re.findall(r'(?s)<section id="(\w+)"(.*?)</section>', path.read_text("utf-8"))
    return {
        name: " ".join(html.unescape(re.sub("<[^>]*>", "", text)).split()) for name, text in matches
    }


@pytest.fixture
def render_report(tmp_path):
    def write_and_read(data, **options):
        gbnx.write_report(data, tmp_path / "r.html", **FAST_OPTIONS | options)
        return read_sections(tmp_path / "r.html")

    return write_and_read


def test_the_findings_name_the_links_their_signs_and_the_isolated_nodes(render_report):
    text = render_report(TABLE, constraints=gbnx.Constraints(tiers=["z", "x", "y"]))["summary"]
    for phrase in ("3 direct links", "x rises with z", "y falls as z rises", "found for other"):
        assert phrase in text
    assert "not settle" not in text


@pytest.mark.parametrize(
    ("signal", "phrase"),
    [
        (np.tanh(2 * Z), "y rises with z, nonlinearly"),
        (-np.tanh(2 * Z), "y falls as z rises, nonlinearly"),
        (np.cos(Z), "y rises and then falls as z rises"),
    ],
)
def test_a_spline_is_described_by_its_shape(render_report, signal, phrase):
    table = pd.DataFrame({"z": Z, "y": signal + E / 4})
    assert phrase in render_report(table, constraints=gbnx.Constraints(tiers=["z", "y"]))["summary"]


@pytest.mark.filterwarnings("ignore:The two settings")
def test_a_named_effect_heads_the_page(render_report):
    constraints = gbnx.Constraints(tiers=["z", "x", "y", "other"])
    page = render_report(TABLE, constraints=constraints, cause="x", outcome="y", contrast=(0, 2))
    assert next(iter(page)) == "answer"
    match = re.search(
        r"from 0 to 2 .* by (\S+) \(95% confidence interval (\S+) to (\S+)\)", page["answer"]
    )
    effect = gbnx.estimate_effect(TABLE, "x", "y", constraints=constraints, contrast=(0, 2), seed=0)
    numbers = list(map(float, match.groups()))
    assert numbers == pytest.approx([effect.estimate, *effect.interval], abs=0.0051)
    assert numbers[1] < 4 < numbers[2] and f"{effect.robustness_value:.1%}" in page["answer"]
    with pytest.raises(ValueError, match="both a cause and an outcome"):
        render_report(TABLE, cause="x")


def test_the_command_reports_on_the_users_graph(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("t.csv", index=False)
    graph = "dag { x [exposure] y [outcome] z -> x -> y }"
    with pytest.raises(SystemExit, match="0"):
        main(["report", "t.csv", "--graph", graph, "--replicates", "10", "--folds", "2"])
    page = read_sections(tmp_path / "report.html")
    assert "The data reject your graph" in page["summary"] and "Adding z → y" in page["summary"]
    assert re.search(r"learned from the data adds (z – y|y – z)", page["summary"])
    assert "fails" in page["check"] and "Setting x" in page["answer"]
    assert (
        gbnx.summary(gbnx.fit(nx.DiGraph(["zx", "xy"]), TABLE)).equations.split("\n")[2]
        in page["equations"]
    )


def test_an_effect_that_a_latent_node_confounds_is_not_given(render_report):
    G = nx.DiGraph(["ux", "uy", "xy"])
    G.nodes["u"]["latent"] = True
    page = render_report(TABLE, graph=G, cause="x", outcome="y")
    assert "cannot be estimated" in page["answer"] and "unmeasured nodes" in page["summary"]


def test_transforms_and_outliers_are_stated(render_report):
    frame = TABLE.assign(cost=np.exp(Z + H), other=np.where(np.arange(400) == 7, 9000, F + H))
    text = render_report(frame)["summary"]
    assert "log scale: 'cost'" in text and "1 value of 'other'" in text
    assert "skewed" not in text


def test_an_outlier_does_not_distort_the_users_graph(render_report):
    frame = TABLE.assign(x=np.where(np.arange(400) == 7, 9000, TABLE.x))
    page = render_report(frame, graph=nx.DiGraph(["zx", "xy", "zy"]), cause="x", outcome="y")
    assert "1 value of 'x'" in page["summary"] and "outlier" not in page["answer"]
    slope = re.search(r"y = .*?(\S+) x ", page["equations"])[1]
    assert float(slope) == pytest.approx(2, abs=0.15)


def test_a_truncated_table_of_strengths_has_every_drawn_arc(render_report):
    data = np.random.default_rng(0).normal(size=(100, 45))
    graph = nx.DiGraph([(j, j + 1) for j in range(44)])  # Most resamples lack these links.
    page = render_report(data, graph=graph, learner=partial(gbnx.hill_climb, score="aic"))
    shown_count, link_count = map(
        int, re.search(r"first (\d+) of (\d+)", page["strengths"]).groups()
    )
    assert 500 < shown_count < link_count and shown_count <= 500 + graph.size()


def test_a_missing_common_cause_is_suspected(render_report):
    noise = np.random.default_rng(1).normal(size=(4000, 7))
    assert "common cause is missing" in render_report(noise[:, 1:] + noise[:, :1])["summary"]
    assert (
        "common cause is missing"
        not in render_report(noise + noise[:, :1] * np.arange(7))["summary"]
    )


def test_an_effect_beyond_the_whole_range_of_its_outcome_comes_last():
    table = gbnx.Dataset(pd.DataFrame({"z": Z, "x": Z + E / 50, "y": E + F / 9}))
    model = gbnx.fit(nx.DiGraph(["zx", "xy", "zy"]), table)
    effects, _ = find_largest_effects(model, encode_columns(model, table), 9)
    assert [e[:2] for e in effects if e.is_extrapolated] == [effects[-1][:2]] == [("x", "y")]


@pytest.mark.parametrize(
    ("design", "phrase"),
    [
        ({"groups": np.arange(400) // 8}, "form 50 groups"),
        ({"time": np.arange(400)}, "the step before are nodes, such as 'z[t-1]'"),
        ({"weights": 1 + np.arange(400) % 3}, "weight"),
        ({"intervened": {"x": np.arange(400) < 99}}, "'x' was set from outside in 99 of"),
    ],
)
def test_each_design_is_stated(render_report, design, phrase):
    text = render_report(gbnx.Dataset(TABLE, **design))["summary"]
    assert (
        phrase in text.partition("on the table and the model")[0]
    )  # It is not in the collapsed notes.


@pytest.fixture(scope="module")
def mixed_dataset():
    site = np.array(["a", "b", "c"])[np.digitize(Z + H, [-0.6, 0.6])]
    return gbnx.Dataset(
        TABLE.assign(site=site, other=np.exp(np.tanh(2 * E) + (site == "b") + F / 3))
    )


def test_every_stop_is_the_fit_of_its_average(mixed_dataset):
    strengths = gbnx.bootstrap(mixed_dataset, replicates=20, seed=0)
    # Each link gets a strength of its own, so that the stops differ whatever the resamples found.
    pairs = zip(strengths["from"], strengths["to"], strict=True)
    link_numbers = pd.Series(map(frozenset, pairs)).factorize()[0]
    strengths["strength"] *= 1 - link_numbers / (2 * link_numbers.max())
    models = fit_threshold_models(
        gbnx.fit(gbnx.average(strengths), mixed_dataset), strengths, mixed_dataset, None, False
    )
    assert len({id(model) for model in models.values()}) > 2
    for threshold, model in list(models.items())[::2]:
        expected = gbnx.fit(gbnx.average(strengths, threshold=threshold), mixed_dataset)
        assert set(model.edges(data="compelled")) == set(expected.edges(data="compelled"))
        assert gbnx.summary(model).equations == gbnx.summary(expected).equations


def test_nonlinear_effects_are_those_of_query(mixed_dataset):
    G = nx.DiGraph([("z", "site"), ("site", "other"), ("z", "x"), ("x", "y")])
    G.add_edge("x", "other", curved=True)
    G.add_node("other", kind="log")
    G.edges["x", "y"]["compelled"] = False
    model = gbnx.fit(G, mixed_dataset)
    effects, count = find_largest_effects(model, encode_columns(model, mixed_dataset), 99)
    assert count == len(effects) == 7
    for effect in effects:
        assert effect.is_simulated == (effect.outcome in ("site", "other"))
        assert effect.is_open or effect.outcome != "y"
        low, high = (
            gbnx.query(model, effect.outcome, do={effect.cause: x}, as_drawn=True)
            for x in effect.contrast or (0, 1)
        )
        if effect.level is None:
            change = float(np.squeeze(high.mean - low.mean))
        else:
            change = (high.probabilities("site") - low.probabilities("site"))[effect.level]
        assert effect.estimate == pytest.approx(change, rel=0.03, abs=0.003)
