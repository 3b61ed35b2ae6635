"""Checking a graph: against networkx, regressions, dagitty, lavaan and simulations."""

import itertools
import json
import os
import subprocess

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import gbnx
from benchmarks.effect_designs import TRUE_GRAPHS

ANES = (
    "[age][educ|age][income|age:educ][selfLR|age:educ:income][PID|selfLR:income]"
    "[vote|PID:selfLR][TVnews|age]"
)


def simulate_table(size, rows, seed):
    truth = gbnx.random_network(size, degree=3, seed=seed)
    return truth, gbnx.sample(truth, rows, seed=seed)


@given(st.integers(0, 10_000), st.integers(0, 3))
def test_each_separable_pair_is_tested_once_given_a_minimal_separator(seed, latent_count):
    G, table = simulate_table(9, 60, seed)
    latent = list(G)[:latent_count]
    G.add_nodes_from(latent, latent=True)
    tests = gbnx.check_graph(G, gbnx.Dataset(table.drop(columns=latent), kinds="gaussian")).tests
    measured = set(G) - set(latent)
    separable = {
        frozenset((x, y))
        for x, y in itertools.combinations(measured, 2)
        if nx.find_minimal_d_separator(G, x, y, restricted=measured - {x, y}) is not None
    }
    assert len(tests) == len(separable)
    for test in tests.itertuples():
        assert frozenset((test.x, test.y)) in separable
        assert nx.is_minimal_d_separator(G, test.x, test.y, set(test.given), restricted=measured)
        single_test = gbnx.independence_test(table, test.x, test.y, test.given, test="z")
        assert (test.p_value, test.correlation) == pytest.approx(
            (single_test.p_value, single_test.partial_correlation)
        )


def test_adjusted_p_values_match_holm():
    G, table = simulate_table(8, 200, 0)
    G.remove_edges_from(list(G.edges)[:2])
    tests = gbnx.check_graph(G, table).tests
    assert tests.p_value.is_monotonic_increasing
    expected = sm.stats.multipletests(tests.p_value, method="holm")[1]
    np.testing.assert_allclose(tests.adjusted_p_value, expected)


@pytest.mark.skipif("GBNX_RSCRIPT_SEM" not in os.environ, reason="needs R's dagitty and lavaan")
def test_dagitty_and_lavaan_agree(tmp_path):
    G, table = simulate_table(7, 150, 3)
    G.remove_edge(*next(iter(G.edges)))
    table.to_csv(tmp_path / "data.csv", index=False)
    model = [f"{v} ~ {u}" for u, v in G.edges] + [f"{v} ~~ {v}" for v in G]
    arcs = " ".join([*G, *(f"{u} -> {v}" for u, v in G.edges)])
    code = f"""
        d <- read.csv("data.csv")
        fit <- lavaan::lavaan("{"; ".join(model)}", d, fixed.x = FALSE)
        tests <- dagitty::localTests("dag {{ {arcs} }}", d, type = "cis", abbreviate.names = FALSE)
        figures <- lavaan::fitMeasures(fit, c("chisq", "df", "pvalue", "cfi", "rmsea", "srmr"))
        found <- list(as.numeric(figures), rownames(tests), tests$p.value)
        cat(jsonlite::toJSON(found, digits = NA))
    """
    (tmp_path / "script").write_text(code)
    command = [os.environ["GBNX_RSCRIPT_SEM"], "script"]
    figures, names, p_values = json.loads(subprocess.check_output(command, cwd=tmp_path))
    check = gbnx.check_graph(G, table)
    actual = [check.chi_square, check.df, check.p_value, check.cfi, check.rmsea, check.srmr]
    assert actual == pytest.approx(figures, abs=1e-6)
    dagitty_p_values = {}
    for name, p_value in zip(names, p_values, strict=True):
        x, y, *rest = name.replace("_||_", " ").replace("|", " ").replace(",", " ").split()
        dagitty_p_values[frozenset((x, y)), frozenset(rest)] = p_value
    for test in check.tests.itertuples():
        key = frozenset((test.x, test.y)), frozenset(test.given)
        assert test.p_value == pytest.approx(dagitty_p_values[key], abs=1e-9)


def test_a_drawn_graph_of_the_election_study_is_rejected():
    check = gbnx.check_graph(gbnx.from_model_string(ANES), sm.datasets.anes96.load_pandas().data)
    assert (round(check.chi_square, 1), check.df, check.rejected) == (33.7, 10, True)
    assert check.mends == (("educ", "PID"),)


def simulate_mixed_table(rows, seed):
    """Simulate x -> site -> {y, ill}, with y -> z, and noise that differs by site."""
    rng = np.random.default_rng(seed)
    x, e, f = rng.normal(size=(3, rows))
    site = (np.outer(x, [-1.5, 0, 1.5]) + rng.gumbel(size=(rows, 3))).argmax(axis=1)
    y = np.array([0, 3, 1])[site] + np.array([0.5, 1, 2])[site] * e
    ill = rng.random(rows) < special.expit(np.array([-1.5, 1, 0])[site])
    return pd.DataFrame(
        {"x": x, "site": np.array(list("ABC"))[site], "y": y, "ill": ill, "z": y + f}
    )


MIXED = [("x", "site"), ("site", "y"), ("site", "ill"), ("y", "z")]


@pytest.mark.parametrize("shape", [(6, 100), (30, 100), "mixed"])
def test_type_one_error_matches_alpha(shape):
    def simulate_case(seed):
        return (
            (nx.DiGraph(MIXED), simulate_mixed_table(400, seed))
            if shape == "mixed"
            else simulate_table(*shape, seed)
        )

    assert (
        0.015
        <= np.mean([gbnx.check_graph(*simulate_case(seed)).rejected for seed in range(300)])
        <= 0.085
    )


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("name", TRUE_GRAPHS)
def test_level_and_power_on_non_gaussian_tables(name):
    cases = [TRUE_GRAPHS[name](np.random.default_rng(seed)) for seed in range(40)]
    assert sum(gbnx.check_graph(G, table).rejected for G, table in cases) <= 6
    for G, table in cases[:3]:
        if arcs := list(G.edges)[:1]:
            G.remove_edges_from(arcs)
            assert gbnx.check_graph(G, table).rejected


def test_outlier_does_not_mask_missing_arc():
    x, e = np.random.default_rng(0).normal(size=(2, 300))
    table = pd.DataFrame({"x": x, "y": 0.4 * x + e})
    table.loc[7, "x"] = 9999
    with pytest.warns(gbnx.GbnxWarning, match="outlier in 'x': row 7"):
        assert gbnx.check_graph(nx.empty_graph("xy", nx.DiGraph), table).rejected


def test_nonlinearity_is_not_reported_as_missing_arc():
    z, d, e, f = np.random.default_rng(0).normal(size=(4, 500))
    table = pd.DataFrame({"z": z, "a": z**2 + d, "b": z**2 + e, "c": 0.3 * z + f})
    G = nx.DiGraph([("z", "a"), ("z", "b")])
    assert "assumes straight lines" in repr(gbnx.check_graph(G, table))
    G.add_node("c")
    assert [set(arc) for arc in gbnx.check_graph(G, table).mends] == [{"z", "c"}]


def test_mixed_graph_gets_suggested_arc_and_no_fit_indices():
    G = nx.DiGraph(MIXED)
    G.remove_edge("site", "ill")
    constraints = gbnx.Constraints(tiers=["x", "site", ["y", "ill", "z"]])
    check = gbnx.check_graph(G, simulate_mixed_table(600, 0), constraints=constraints)
    assert (check.mends, check.chi_square) == ((("site", "ill"),), None)
    assert "χ²" not in repr(check)


def test_latent_cause_explains_dependence():
    u, a, b, c = np.random.default_rng(0).normal(size=(4, 500))
    table = pd.DataFrame({"x": u + a, "y": u + b, "z": u + b + c})
    G = nx.DiGraph([("u", "x"), ("u", "y"), ("y", "z")])
    G.nodes["u"]["latent"] = True
    check = gbnx.check_graph(G, table)
    assert (check.rejected, check.cfi, check.tests.given.tolist()) == (False, None, [("y",)])
    G.remove_edge("u", "x")
    assert gbnx.check_graph(G, table).rejected


def test_complete_graph_implies_no_independence(collider):
    check = gbnx.check_graph(nx.DiGraph(itertools.combinations("abcd", 2)), collider)
    assert (len(check.tests), check.rejected, check.df) == (0, False, 0)


def test_a_category_is_tested_as_in_analysis_of_variance():
    table = simulate_mixed_table(300, 1).assign(w=np.random.default_rng(0).normal(size=300))
    indicators = pd.get_dummies(table.site, dtype=float)
    full = sm.OLS(table.w, indicators.assign(x=table.x)).fit()
    expected = full.compare_f_test(sm.OLS(table.w, sm.add_constant(table.x)).fit())[1]
    result = gbnx.independence_test(table, "site", "w", "x")
    assert (result.df, result.p_value) == (2, pytest.approx(expected, rel=1e-3))


@pytest.mark.parametrize(
    "learner", ["pc", "grow_shrink", "iamb", "fast_iamb", "inter_iamb", "mmhc"]
)
def test_the_test_based_learners_take_a_category_as_one_node(learner):
    table = simulate_mixed_table(1000, 2)
    G = getattr(gbnx, learner)(table, alpha=0.005)
    assert set(map(frozenset, G.edges)) == set(map(frozenset, MIXED))
    assert gbnx.learn_markov_blanket(table, "site", alpha=0.005, trace=[]) == {"x", "y", "ill"}
