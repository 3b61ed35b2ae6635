import json
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import gbnx
from gbnx import Dataset, GbnxWarning
from gbnx.graphs.outlier_attribute import list_outliers, read_outlier_rules
from gbnx.model_selection.specification import select_model

ROW_COUNT = 1000


def select_attributes(edges, table, **options):
    """Return the attributes of the nodes and edges that get any, except `levels`."""
    frame, G = pd.DataFrame(table), nx.DiGraph(edges)
    G.add_nodes_from(frame)
    select_model(G, Dataset(frame, **options))
    selected = {**dict(G.nodes.items()), **dict(G.edges.items())}
    return {
        key: {a: x for a, x in attributes.items() if a != "levels"}
        for key, attributes in selected.items()
        if attributes
    }


def draw_normal(count, seed=0, row_count=ROW_COUNT):
    return np.random.default_rng(seed).normal(size=(count, row_count))


@pytest.mark.parametrize("row_count", [40, 300, 3000])
@pytest.mark.parametrize("offset", [0, 4])
def test_a_gaussian_table_gains_no_attribute(row_count, offset):
    for seed in range(3):
        truth = gbnx.random_network(20, degree=3, seed=seed)
        table = gbnx.sample(truth, row_count, seed=seed)
        assert select_attributes(truth.edges, (table - table.mean()) / table.std() + offset) == {}


@pytest.mark.parametrize("noise", ["exponential", "gumbel", "uniform", "laplace"])
def test_non_normal_noise_selects_no_transform(noise):
    a, b, c = getattr(np.random.default_rng(0), noise)(size=(3, ROW_COUNT))
    table = pd.DataFrame({"a": a, "b": a + b, "c": a + b + c})
    assert select_attributes(["ab", "bc"], (table - table.mean()) / table.std() + 4) == {}


def test_transforms_are_recovered():
    a, b, c = draw_normal(3)
    table = {"a": np.exp(a), "b": (4 + 0.7 * a + 0.7 * b) ** 2, "c": a + c}
    assert select_attributes(["ab", "ac"], table) == {"a": {"kind": "log"}, "b": {"kind": "sqrt"}}


def test_a_nonlinear_child_selects_a_transform_far_from_zero():
    a, b = draw_normal(2)
    x = np.exp(0.25 * a)
    assert select_attributes(["xy"], {"x": x, "y": a + 0.3 * b}) == {"x": {"kind": "log"}}
    assert select_attributes(["xy"], {"x": x, "y": 4 * x + 0.3 * b}) == {}


def test_a_skewed_parent_keeps_its_linear_term():
    a, b = draw_normal(2)
    table = pd.DataFrame({"x": np.exp(a), "y": 2 * np.exp(a) + 3 * b})
    assert select_attributes(["xy"], table) == {
        "x": {"kind": "log"},
        ("x", "y"): {"scale": "gaussian"},
    }
    model = gbnx.fit(nx.DiGraph(["xy"]), Dataset(table, kinds="auto"))
    assert model.edges["x", "y"]["coefficient"] == pytest.approx(np.polyfit(table.x, table.y, 1)[0])


def test_only_the_nonlinear_edge_gets_a_spline():
    a, b, c = draw_normal(3)
    table = {"a": a, "b": a + b, "y": np.abs(a) + b + c}
    assert select_attributes(["ab", "ay", "by"], table) == {("a", "y"): {"curved": True}}


def test_a_count_gets_a_spline_and_enters_its_child_on_the_best_transform():
    x, linear, noise = draw_normal(3)
    counts = np.random.default_rng(1).poisson(np.exp(1 + np.abs(x) + 0.3 * linear))
    table = {"x": x, "w": linear, "y": counts, "z": np.log1p(counts) + noise / 3 - 2}
    assert select_attributes(["xy", "wy", "yz"], table, kinds={"y": "count"}) == {
        "y": {"kind": "count"},
        ("x", "y"): {"curved": True},
        ("y", "z"): {"scale": "log"},
    }


def test_a_parent_beside_its_logarithm_enters_linearly():
    a, noise = draw_normal(2)
    table = pd.DataFrame({"x": np.exp(a), "log_x": a, "y": a + np.exp(a) / 4 + noise})
    data = Dataset(table, kinds={"x": "log"})
    select_model(G := nx.DiGraph([("log_x", "y", {"curved": False}), ("x", "y")]), data)
    assert gbnx.fit(G, data).edges["x", "y"]["coefficient"] == pytest.approx(0.25, abs=0.08)


def test_no_spline_absorbs_another_parent():
    rng = np.random.default_rng(0)
    x = rng.integers(-3, 4, ROW_COUNT) * 1.5
    table = pd.DataFrame({"x": x, "square": x**2 - 5, "y": 2 * np.sin(x) + rng.normal(size=len(x))})
    data = Dataset(table, kinds={"x": "gaussian", "square": "gaussian"})
    select_model(G := nx.DiGraph([("x", "y"), ("square", "y")]), data)
    assert np.isfinite(gbnx.fit(G, data).edges["square", "y"]["std_error"])


def test_two_codings_of_the_same_levels_stay_numeric():
    rng = np.random.default_rng(0)
    codes = rng.integers(5, size=ROW_COUNT)
    y = np.array([0, 3, -1, 2, 0])[codes] + rng.normal(size=ROW_COUNT)
    table = {"a": codes, "b": np.array([3, 0, 4, 1, 2])[codes], "y": y}
    assert select_attributes(["ay"], table)["a"] == {"kind": "categorical"}
    model = gbnx.fit(nx.DiGraph(["ay", "by"]), Dataset(pd.DataFrame(table), kinds="auto"))
    assert "levels" not in model.nodes["a"]


def test_a_linear_logit_gets_no_spline():
    a, b = draw_normal(2, row_count=3000)
    ill = np.random.default_rng(1).random(3000) < expit(2.5 * a + b**2 - 2)
    selected = select_attributes(["ay", "by"], {"a": a, "b": b, "y": ill})
    assert selected == {"y": {"kind": "binary"}, ("b", "y"): {"curved": True}}


@pytest.mark.parametrize("slopes", [False, True])
@pytest.mark.parametrize("sigmas", [False, True])
def test_slopes_and_sigmas_by_level_are_recovered(slopes, sigmas):
    x, noise, g, h = draw_normal(4)
    y = (g > 0) + 2 * (h > 0) + x * (1 + slopes * (g > 0)) + noise * (1 + sigmas * (h > 0))
    expected = {"g": {"kind": "binary"}, "h": {"kind": "binary"}}
    expected |= {("g", "y"): {"slopes_by_level": True}} if slopes else {}
    expected |= {("h", "y"): {"sigma_by_level": True}} if sigmas else {}
    assert (
        select_attributes(["xy", "gy", "hy"], {"x": x, "g": g > 0, "h": h > 0, "y": y}) == expected
    )


def test_a_pure_interaction_of_two_binary_parents():
    g, h, noise = draw_normal(3)
    selected = select_attributes(["gy", "hy"], {"g": g > 0, "h": h > 0, "y": (g * h > 0) + noise})
    assert selected["g", "y"] == selected["h", "y"] == {"slopes_by_level": True}


def test_separated_levels_select_no_terms():
    site, group = np.random.default_rng(0).integers(3, size=(2, ROW_COUNT))
    table = {"g": np.array([*"abc"])[site], "h": np.array([*"uvw"])[np.where(site, site, group)]}
    assert ("g", "h") not in select_attributes(["gh"], table)


def simulate_mixed_table(row_count=ROW_COUNT):
    a, b, c, d = draw_normal(4, row_count=row_count)
    site = np.random.default_rng(1).integers(3, size=row_count)
    y = np.array([0, 2, 1])[site] + np.tanh(2 * a) + c * (0.5 + (site == 1) / 2)
    table = pd.DataFrame({"a": np.exp(a), "b": 9 + a + b, "s": site + 1.0, "y": y, "z": y + d})
    table.loc[7, "b"] *= 10
    return ["ab", "ay", "sy", "yz"], table


@pytest.mark.parametrize("row_count", [ROW_COUNT, 25_000])
def test_neither_order_nor_units_matter(row_count):
    edges, table = simulate_mixed_table(row_count)
    permuted = table.sample(frac=1, random_state=0).iloc[:, ::-1] * [1e-7, 3, 0.1, 1e6, 40]
    for selected in select_attributes(edges, table), select_attributes(edges[::-1], permuted):
        assert json.loads(selected.pop("b")["outliers"])["count"] == 1
        assert selected == {
            "a": {"kind": "log"},
            "s": {"kind": "categorical"},
            ("a", "y"): {"curved": True},
            ("s", "y"): {"sigma_by_level": True},
        }


def test_stated_kinds_and_graph_attributes_are_kept():
    edges, table = simulate_mixed_table()
    assert select_attributes(edges, table, kinds="gaussian") == {}
    selected = select_attributes(edges, table, kinds={"a": "sqrt", "s": "gaussian"})
    assert selected["a"] == {"kind": "sqrt"} and selected["s"] == {"kind": "gaussian"}
    G = nx.DiGraph(edges)
    G.nodes["a"]["kind"], G.edges["a", "y"]["curved"] = "gaussian", False
    select_model(G, Dataset(table))
    assert G.nodes["a"] == {"kind": "gaussian"} and G.edges["a", "y"] == {"curved": False}


@pytest.mark.parametrize(("other_mean", "kind"), [(0, None), (10, "sqrt")])
def test_a_column_that_reaches_zero_among_signed_ones_may_be_signed(other_mean, kind):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(other_mean, 1, (120, 3)), columns=list("abc"))
    table["change"] = np.abs(rng.normal(size=120))
    select_model(G := nx.empty_graph(table.columns, nx.DiGraph), Dataset(table))
    assert G.nodes["change"].get("kind") == kind


def test_a_simulated_column_stays_nonnegative_unless_its_equation_is_exact():
    rng, G = np.random.default_rng(0), nx.DiGraph([("x", "y"), ("x", "z"), ("x", "exact")])
    x, noise = rng.uniform(10, 20, 1000), rng.uniform(-0.4, 0.4, (3, 1000))
    table = pd.DataFrame({"x": x, "y": x - 9.4 + noise[0], "z": 20.6 - x + noise[1]})
    table["exact"] = x - 9.9 + noise[2] / 100
    assert (gbnx.sample(gbnx.fit(G, table), 5000, seed=0)[["y", "z"]] < 0).mean().sum() > 0.03
    model = gbnx.fit(G, Dataset(table, kinds="auto"))
    assert (gbnx.sample(model, 5000, seed=0)[["y", "z"]] >= 0).all(axis=None)
    assert model.edges["x", "exact"]["coefficient"] == pytest.approx(1, abs=0.001)


def test_a_column_and_its_lag_share_a_transform():
    steps = np.random.default_rng(0).normal(0.01, 0.03, 400)
    data = Dataset(pd.DataFrame({"x": np.exp(steps.cumsum())}), time=np.arange(400), kinds="auto")
    model = gbnx.fit(nx.DiGraph([("x[t-1]", "x")]), data)
    assert dict(model.nodes(data="kind")) == {"x[t-1]": "log", "x": "log"}
    assert model.edges["x[t-1]", "x"]["coefficient"] == pytest.approx(1, abs=0.05)


def test_a_mean_per_value_stays_between_its_neighbours():
    rng = np.random.default_rng(0)
    x = rng.choice([0, 3.9, 4, 4.05], 2000)
    table = pd.DataFrame({"x": x, "y": (x == 4) + rng.normal(0, 0.1, 2000)})
    model = gbnx.fit(nx.DiGraph([("x", "y", {"curved": True})]), table)
    means = gbnx.predict(model, pd.DataFrame({"x": [2, 3.95, 4, 6]}), "y")
    assert np.ravel(means) == pytest.approx([0, 0.5, 1, 0], abs=0.03)


@pytest.mark.parametrize("rare", [True, False])
def test_extreme_values_that_form_a_level_are_not_outliers(rare):
    rng = np.random.default_rng(0)
    x, site = rng.normal(size=300), rng.choice(["A", "B"], 300)
    y = x + rng.normal(0, 0.1, 300)
    y[:2], site[:2] = (4.5, 4.6), "C" if rare else "A"
    G = nx.DiGraph([("x", "y")])
    G.add_node("site")
    select_model(G, Dataset(pd.DataFrame({"x": x, "y": y, "site": site})))
    assert ("outliers" in G.nodes["y"]) != rare


@pytest.mark.parametrize(("std", "has_interaction"), [(1.0, True), (0.2, False)])
def test_a_level_gets_no_separate_spline_where_it_has_no_rows(std, has_interaction):
    rng, group = np.random.default_rng(0), np.arange(2000) % 2
    x = rng.normal(size=2000) * np.where(group, std, 1)
    y = np.exp(np.tanh(2 * x) + 2 * group * x + rng.normal(0, 0.3, 2000))
    G = nx.DiGraph([("x", "y", {"curved": True}), ("g", "y")])
    select_model(G, Dataset(pd.DataFrame({"x": x, "g": group, "y": y}), kinds={"y": "log"}))
    assert G.edges["g", "y"].get("slopes_by_level", False) == has_interaction


def test_the_log_of_a_sqrt_parent_has_a_floor():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 0.8, 500)
    table = pd.DataFrame({"x": x, "y": rng.lognormal(0, 0.2, 500) / x})
    G = nx.DiGraph([("x", "y", {"scale": "log"})])
    model = gbnx.fit(G, Dataset(table, kinds={"x": "sqrt", "y": "log"}))
    assert model.edges["x", "y"]["coefficient"] == pytest.approx(-1, abs=0.03)
    floor = json.loads(model.edges["x", "y"]["term"])["ends"][0]
    assert floor == pytest.approx(x.min() / 2, rel=0.5)
    assert gbnx.sample(model, 200_000, seed=0).y.max() < 2.5 / floor


def test_missing_values_do_not_change_the_selection():
    edges, table = simulate_mixed_table()
    is_missing = np.random.default_rng(0).random(table.shape) < 0.1
    is_missing[7] = False
    assert select_attributes(edges, table.mask(is_missing)) == select_attributes(edges, table)


def test_duplicated_rows_select_no_spline():
    x, y = draw_normal(2, row_count=40).repeat(50, axis=1)
    table = {"x": x, "y": x + y + 0.1 * draw_normal(1, seed=1, row_count=2000)[0]}
    assert select_attributes(["xy"], table) == {("x", "y"): {"curved": True}}
    assert select_attributes(["xy"], table, groups=np.arange(2000) // 50) == {}
    assert select_attributes(["xy"], {"x": x, "y": x + y}) == {}


@pytest.mark.parametrize("row_count", [3, 8, 14, 25, 60])
def test_small_and_degenerate_tables_raise_nothing(row_count):
    a, b = draw_normal(2, row_count=row_count)
    table = {"a": np.exp(a), "b": 2 * np.exp(a), "c": 0 * a, "d": a > 0, "e": np.maximum(b, 0)}
    selected = select_attributes(["ab", "ad", "bd", "ce", "de", "be"], table)
    assert "c" not in selected and not any(
        attributes.get("curved") for attributes in selected.values()
    )


def test_an_outlying_row_adds_no_edge_and_is_named():
    table = pd.DataFrame(
        draw_normal(8, row_count=500).T, [f"case {i}" for i in range(500)], list("abcdefgh")
    )
    table.loc["case 41"] = 30
    with pytest.warns(GbnxWarning, match="8 gross outliers .* 30 in row 'case 41' of 'a'"):
        G = gbnx.learn(table)
    assert not G.edges
    assert list_outliers(G, Dataset(table)) == [(column, "case 41", 30) for column in table]


def test_independent_lognormal_columns_have_few_edges():
    G = gbnx.learn(np.exp(draw_normal(50, row_count=200).T))
    assert len(G.edges) <= 2
    assert not read_outlier_rules(G)
    assert {kind for _, kind in G.nodes(data="kind")} == {"log"}


def test_outliers_leave_only_the_regressions_that_hold_them(tmp_path):
    a, b, c = draw_normal(3)
    clean = pd.DataFrame({"a": 9 + a, "b": 9 + a + b, "c": 9 + a + b + c})
    table = clean.copy()
    table.loc[[3, 4], "a"] *= 10
    table.loc[5, "c"] *= 10
    with pytest.warns(GbnxWarning, match="3 gross outliers"):
        fitted = gbnx.fit(nx.DiGraph(["ab", "bc"]), Dataset(table, kinds="auto"))
    nx.write_graphml(fitted, tmp_path / "model.graphml")
    shuffled = table.sample(frac=1, random_state=0, ignore_index=True)
    for model in fitted, gbnx.fit(nx.read_graphml(tmp_path / "model.graphml"), shuffled):
        for parent, node, outlier_rows in ("a", "b", [3, 4]), ("b", "c", [5]):
            expected = sm.OLS(
                clean[node].drop(outlier_rows), sm.add_constant(clean[parent].drop(outlier_rows))
            ).fit()
            edge = model.edges[parent, node]
            assert edge["coefficient"] == pytest.approx(expected.params[parent])
            assert edge["std_error"] == pytest.approx(expected.bse[parent])
    assert gbnx.regression(fitted, table, "b").nobs == ROW_COUNT - 2
    assert not read_outlier_rules(gbnx.fit(fitted, clean))
    with pytest.warns(
        GbnxWarning, match="3 gross outliers"
    ):  # In group units, they are selected anew.
        assert gbnx.fit(fitted, table / 7).edges["a", "b"]["coefficient"] == pytest.approx(
            1, abs=0.1
        )
    released = gbnx.fit(fitted, Dataset(table, kinds="gaussian")).edges["a", "b"]["coefficient"]
    assert released == pytest.approx(np.polyfit(table.a, table.b, 1)[0])


def test_an_outlier_is_detected_from_its_residual():
    a, b = draw_normal(2)
    table = pd.DataFrame({"a": a, "b": 5 + a + 0.2 * b})
    table.loc[row := table.a.abs().idxmin(), "b"] /= 10
    fence = json.loads(select_attributes(["ab"], table)["b"]["outliers"])["below"]
    assert table.index[table.b < fence].tolist() == [row]


def test_textbook_learners_choose_only_if_asked():
    a, b = draw_normal(2)
    table = pd.DataFrame({"a": np.exp(a), "b": np.exp(a + b)})
    for learner in gbnx.hill_climb, gbnx.pc:
        assert dict(learner(table).nodes(data="kind")) == {"a": None, "b": None}
        G = learner(Dataset(table, kinds="auto"))
        assert dict(G.nodes(data="kind")) == {"a": "log", "b": "log"}


def test_heavier_penguins_of_a_species_have_deeper_bills(shared):
    table = pd.read_csv(shared / "data" / "penguins.csv").dropna()
    model = gbnx.fit(gbnx.learn(table), table)
    light, heavy = (
        gbnx.query(model, "bill_depth_mm", given={"species": "Gentoo", "body_mass_g": mass})
        for mass in (4000, 5000)
    )
    assert 0.43 < heavy.mean["bill_depth_mm"] - light.mean["bill_depth_mm"] < 1.8


@pytest.mark.parametrize("name", ["sachs.tsv", "hitters.txt", "airfoil.tsv", "wine-red.tsv"])
def test_simulated_nonnegative_columns_are_rarely_negative(name, shared):
    table = pd.read_csv(shared / "data" / name, sep="\t", na_values="*").dropna()
    with warnings.catch_warnings(action="ignore", category=GbnxWarning):
        model = gbnx.fit(gbnx.learn(table), table)
    draws = gbnx.sample(model, 5000, seed=0)[table.select_dtypes("number").columns]
    assert (draws < 0).any(axis=1).mean() < 0.03


def test_a_column_that_its_logarithm_determines_usually_gets_that_transform():
    tables = 6 + 0.25 * np.random.default_rng(0).standard_t(8, (30, 128))
    selected = [select_attributes(["ly"], {"l": logs, "y": np.exp(logs)}) for logs in tables]
    assert np.mean([attributes.get("y") == {"kind": "log"} for attributes in selected]) >= 0.8
