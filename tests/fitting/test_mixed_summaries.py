"""Summaries, drawings and plots of a simulated mixed table, against statsmodels."""

import json
import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from matplotlib.figure import Figure

import gbnx
from gbnx import plot


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    site, (x, e, f) = rng.integers(3, size=400), rng.normal(size=(3, 400))
    ill = (x + rng.logistic(size=400) > 0).astype(int)
    cost = np.exp(0.5 * site + 0.3 * x + 0.2 * e)
    sites = np.array(list("ABC"))[site]
    return pd.DataFrame({"site": sites, "x": x, "ill": ill, "cost": cost, "u": x**2 + 0.3 * f})


@pytest.fixture(scope="module")
def model(frame):
    G = nx.DiGraph([("site", "cost"), ("x", "cost"), ("x", "ill"), ("x", "u", {"curved": True})])
    return gbnx.fit(G, gbnx.Dataset(frame, kinds={"cost": "log"}))


def test_odds_ratios_levels_and_scales_are_those_of_statsmodels(model, frame):
    table = gbnx.summary(model).set_index(["node", "label"]).sort_index()
    logit, ols = (
        smf.logit("ill ~ x", frame).fit(disp=0),
        smf.ols("np.log(cost) ~ site + x", frame).fit(),
    )
    odds = np.ravel(table.loc[("ill", "x"), ["odds_ratio", "odds_lower", "odds_upper"]])
    assert odds == pytest.approx(np.exp([logit.params["x"], *logit.conf_int().loc["x"]]), rel=1e-5)
    row = table.loc["cost", "site[B]"].squeeze()
    assert [row.lower, row.upper] == pytest.approx(ols.conf_int().loc["site[T.B]"].tolist())
    assert row.scale == "log" and np.isnan(row.odds_ratio)
    equations = gbnx.summary(model).equations
    assert "log(cost) = " in equations and "curve(x)" in equations


def test_standardised_slopes_are_those_of_standardised_columns(model, frame):
    pair_summary = gbnx.summary(gbnx.fit(nx.DiGraph([("x", "cost")]), frame), standardised=True)
    assert pair_summary["standardised"].dropna().item() == pytest.approx(
        frame.x.corr(frame.cost), abs=2e-3
    )
    row = gbnx.summary(model, standardised=True).query("node == 'cost' and parent == 'x'").iloc[0]
    expected = row.estimate * frame.x.std() / np.log(frame.cost).std()
    assert row.standardised == pytest.approx(expected, rel=0.05)


def test_an_exported_table_has_no_nan_no_zero_p_and_no_markup(model):
    table = gbnx.summary(nx.relabel_nodes(model, {"x": r"a_b|\input{x}%"}))
    latex, markdown = table.to_latex(caption="Fit"), table.to_markdown()
    assert not re.search("nan|None", latex + markdown, re.IGNORECASE)
    assert r"a\_b\textbar{}\textbackslash{}input\{x\}\%" in latex and r"\caption{Fit}" in latex
    assert len({len(re.findall(r"(?<!\\)\|", line)) for line in markdown.splitlines()}) == 1
    assert markdown.startswith("| node | label | level | scale | estimate |")
    p_values = set(table.formatted()["p_value"])
    assert "<0.001" in p_values and not {"0.00", "0.000"} & p_values


def test_a_posterior_labels_the_draws_of_each_single_number(frame):
    G = nx.DiGraph([("x", "cost"), ("site", "cost"), ("x", "ill")])
    draws = gbnx.posterior(G, frame, draws=500, seed=0)
    for arc in ("x", "cost"), ("x", "ill"):
        assert draws.coefficient[arc].mean() == pytest.approx(draws.model.edges[arc]["coefficient"])
    assert draws.sigma["cost"].mean() == pytest.approx(draws.model.nodes["cost"]["sigma"])
    assert draws.intercept["ill"].mean() == pytest.approx(draws.model.nodes["ill"]["intercept"])
    assert draws.coefficient["site", "cost"].isna().all()


def test_a_drawing_has_one_arc_for_a_category_and_reads_back(model, tmp_path):
    drawing = gbnx.draw(model, intervals=True, labels={"cost": "<b>\\N &amp;"}, direction="right")
    svg, text = drawing.to_svg(), gbnx.summary(model).formatted().query("node == 'ill'").iloc[1]
    assert svg.count('class="edge l') == 4
    assert f"OR {text.odds_ratio} ({text.odds_lower} to {text.odds_upper})" in svg
    expected_texts = ("A / B / C", "log scale", "C vs A: ", ">curve<", r"&lt;b&gt;\N &amp;amp;")
    assert all(fragment in svg for fragment in expected_texts)
    drawing.save(tmp_path / "g.dot")
    assert set(gbnx.load(tmp_path / "g.dot").edges) == set(model.edges)


def test_latent_and_lagged_nodes_have_distinct_styles():
    G = nx.DiGraph([("U", "x"), ("x[t-1]", "x")])
    G.nodes["U"]["latent"] = True
    svg = gbnx.draw(G).to_svg()
    assert svg.count("<ellipse") == 1 and svg.count("stroke-dasharray") == 2


def test_plots_follow_the_kind_of_the_node(model, frame):
    def create_axes():
        return Figure().add_subplot()

    x, y = plot.edge(model, frame, "x", "u", ax=create_axes()).lines[1].get_data()
    low, *inner, high = json.loads(model.edges["x", "u"]["term"])["knots"]
    spline = f"cr(x, knots={inner}, lower_bound={low}, upper_bound={high})"
    assert y == pytest.approx(
        smf.ols(f"u ~ 0 + {spline}", frame).fit().predict(pd.DataFrame({"x": x})).to_numpy()
    )
    x, risk = plot.edge(model, frame, "x", "ill", ax=create_axes()).lines[0].get_data()
    logit = smf.logit("ill ~ x", frame).fit(disp=0)
    assert risk == pytest.approx(logit.predict(pd.DataFrame({"x": x})).to_numpy(), abs=1e-5)
    errors = plot.residuals(model, frame, "cost", ax=create_axes()).lines[0].get_ydata()
    assert errors == pytest.approx(smf.ols("np.log(cost) ~ site + x", frame).fit().resid.to_numpy())
    ticks = plot.box(frame, "cost", "site", ax=create_axes()).get_xticklabels()
    assert [tick.get_text() for tick in ticks] == list("ABC")
    for plot_function, node in ((plot.residuals, "site"), (plot.qq, "ill")):
        with pytest.raises(ValueError, match=r"plot\.edge"):
            plot_function(model, frame, node, ax=create_axes())


def test_held_out_levels_are_counted(frame):
    validation = gbnx.cross_validate(frame, nx.DiGraph([("cost", "site")]), targets="site", seed=1)
    ax = plot.predictions(validation, "site", ax=Figure().add_subplot())
    assert ax.images[0].get_array().sum(axis=1).tolist() == frame.groupby("site").size().tolist()
