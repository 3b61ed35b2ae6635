"""Exact values, interventions, unconditional samples and invalid queries."""

import json
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import gbnx

seeds = st.integers(0, 10_000)


def test_joint_distribution_equals_bnlearns(dental_model, reference):
    answer = gbnx.query(dental_model, reference["joint"]["order"])
    assert_allclose(answer.mean, reference["joint"]["mean"], atol=1e-10)
    assert_allclose(answer.covariance, reference["joint"]["covariance"], atol=1e-10)
    assert answer.error == 0
    assert answer.evidence_probability == 1


def test_conditioning_differs_from_intervening(dental_model):
    observed = gbnx.query(dental_model, "dCoGo", given={"dGoPg": 0}).mean["dCoGo"]
    intervened_answer = gbnx.query(dental_model, "dCoGo", do={"dGoPg": 0}).mean["dCoGo"]
    assert (round(observed, 1), round(intervened_answer, 1)) == (2.1, 3.7)


def test_sigma_is_a_standard_deviation(dense_reference):
    model = dense_reference.build_network([("a", "b", 2.0)], a=3.0, b=1.0)
    assert_allclose(gbnx.query(model).covariance, [[9, 18], [18, 37]])


def test_cause_given_effect(dense_reference):
    answer = gbnx.query(
        dense_reference.build_network([("x", "y", 2.0)], x=1, y=1), "x", given={"y": 1}
    )
    assert_allclose([answer.mean["x"], answer.std["x"] ** 2], [0.4, 0.2])
    assert_allclose(answer.quantile(0.9), stats.norm.ppf(0.9, 0.4, 0.2**0.5))


def test_probabilities_given_a_point(pair_model):
    above = gbnx.query(pair_model, "b", given={"a": 1}).probability({"b": (0, None)})
    assert above == pytest.approx(stats.norm.cdf(1))
    assert gbnx.query(pair_model, given={"b": 10}).probability({"a": (5, None)}) == pytest.approx(
        0.5
    )


@given(seeds, st.sampled_from([0, 0.3]))
def test_any_question_matches_dense_conditioning(dense_reference, seed, exact):
    rng, model = np.random.default_rng(seed), dense_reference.generate_network(seed, 9, exact)
    nodes, role = np.array(model), rng.choice(3, 9, p=[0.5, 0.4, 0.1])
    do = dict.fromkeys(nodes[role == 2].tolist(), 1.5)
    after = gbnx.intervene(model, do)
    row = gbnx.sample(after, 1, seed=seed).iloc[0].where(role == 1)
    mean, covariance = dense_reference.compute_conditional(after, row.to_numpy())
    targets = rng.permutation(9)[: rng.integers(1, 10)]
    answer = gbnx.query(model, nodes[targets].tolist(), given=row.dropna(), do=do)
    assert_allclose(answer.mean, mean[targets], atol=1e-7)
    assert_allclose(answer.covariance, covariance[np.ix_(targets, targets)], atol=1e-7)
    assert_allclose(answer.std**2, covariance.diagonal()[targets], atol=1e-7)


@given(seeds)
def test_answers_follow_a_change_of_units(dense_reference, seed):
    model = dense_reference.generate_network(seed)
    units = pd.Series(10 ** np.random.default_rng(seed).uniform(-12, 12, 7), list(model))
    linear_model = gbnx.query(model, given={"x0": 1, "x1": -1, "x2": (1, 2)})
    evidence = {"x0": units["x0"], "x1": -units["x1"], "x2": (units["x2"], 2 * units["x2"])}
    scaled = gbnx.query(dense_reference.rescale_network(model, units), given=evidence)
    assert_allclose(scaled.mean / units, linear_model.mean, atol=1e-9)
    assert_allclose(scaled.std / units, linear_model.std, atol=1e-9)


def test_a_large_offset_costs_no_more_than_its_rounding(dense_reference, pair_model):
    model = dense_reference.rescale_network(pair_model, {"a": 1, "b": 1}, shift=1.7e9)
    answer = gbnx.query(model, "a", given={"b": 1.7e9 + 1})
    assert_allclose([answer.mean["a"] - 1.7e9, answer.std["a"] ** 2], 0.5, atol=1e-6)


def test_a_tight_fit_keeps_its_digits(dense_reference):
    model = dense_reference.build_network([("a", "b", 1.0)], a=1.0, b=1e-9)
    model.add_node("c", intercept=0.0, sigma=1e-9)
    model.add_edge("a", "c", coefficient=1.0)
    actual = gbnx.query(model, ["a", "c"], given={"b": 1}).covariance
    assert_allclose(actual, [[1e-18, 1e-18], [1e-18, 2e-18]], rtol=1e-6)


def test_nodes_without_noise(sum_model):
    answer = gbnx.query(sum_model, given={"a": 0.1, "t": 0.3})
    assert_allclose(answer.mean, [0.1, 0.2, 0.3, 0.3])
    assert answer.std.tolist() == [0, 0, 0, 1]
    assert answer.probability({"b": (0, 1)}) == 1
    assert answer.probability({"b": (1, 2), "y": (0, 1)}) == 0
    assert_allclose(answer.quantile(0.1)["b"], 0.2)
    assert gbnx.query(sum_model, "y", given={"a": 0.1, "b": 0.2, "t": 0.3}).mean["y"] == 0.3


def test_conflicting_evidence_is_refused_even_if_it_is_irrelevant_to_the_query(
    sum_model, pair_model
):
    with pytest.raises(ValueError, match="impossible: 't'"):
        gbnx.query(sum_model, "y", given={"a": 1, "b": 1, "t": 2.001})
    with pytest.raises(ValueError, match="impossible: 'a'"):
        gbnx.sample(gbnx.intervene(pair_model, {"a": 1}), 5, given={"a": 2})


def test_the_rounding_of_an_exact_fit_is_not_evidence(sum_model):
    sum_model.add_node("c", intercept=0.0, sigma=1.0)
    sum_model.add_edge("c", "t", coefficient=3e-17)
    answer = gbnx.query(sum_model, "c", given={"a": 0.1, "b": 0.2, "t": 0.3})
    assert (answer.mean["c"], answer.std["c"]) == (0, 1)


def test_draws_have_the_moments_of_the_query(dense_reference):
    model = dense_reference.generate_network(3, exact=0.2)
    question = {"given": {"x1": 2.0, "x4": (0, 1), "x6": (None, -2)}, "do": {"x2": -1}}
    for arguments in ({}, question):
        answer = gbnx.query(model, **arguments)
        rows = gbnx.sample(model, 200_000, seed=1, **arguments)
        scale = answer.std.to_numpy() + 1e-9
        assert_allclose((rows.mean() - answer.mean) / scale, 0, atol=0.01)
        assert_allclose((rows.cov() - answer.covariance) / np.outer(scale, scale), 0, atol=0.015)
    assert set(rows["x1"]) == {2}
    assert set(rows["x2"]) == {-1}


@pytest.mark.parametrize("evidence", [None, {"x1": 1, "x7": 0, "x2": (0, 1), "x3": (1, None)}])
def test_draws_survive_storage_and_any_order_of_arcs(dense_reference, evidence):
    model = dense_reference.generate_network(5, 30)
    backwards = nx.create_empty_copy(model)
    backwards.add_edges_from(reversed(list(model.edges(data=True))))
    expected = gbnx.sample(model, 50, given=evidence, seed=1)
    for copy in (
        backwards,
        nx.parse_graphml("\n".join(nx.generate_graphml(model))),
        nx.parse_gml(nx.generate_gml(model)),
        nx.node_link_graph(json.loads(json.dumps(nx.node_link_data(model)))),
    ):
        assert gbnx.sample(copy, 50, given=evidence, seed=1).equals(expected)
    assert not gbnx.sample(model, 50, given=evidence, seed=2).equals(expected)


@pytest.mark.parametrize(
    "evidence", [None, {"a": (0, 1)}, {"a": (0, 1), "b": (0, 1)}, lambda d: d["a"] > 0]
)
@pytest.mark.parametrize("n", [0, 1])
def test_very_few_draws(pair_model, evidence, n):
    assert gbnx.sample(pair_model, n, given=evidence).shape == (n, 2)


def test_any_label_works(dense_reference):
    names = [0, ("a", 1), "x y", 2.5, frozenset("k"), "mean", -1]
    linear_model = dense_reference.generate_network(1)
    model = nx.relabel_nodes(linear_model, dict(zip(linear_model, names, strict=True)))
    answer = gbnx.query(model, ("a", 1), given={0: 1, 2.5: (0, None)}, do={-1: 0})
    expected = gbnx.query(linear_model, "x1", given={"x0": 1, "x3": (0, None)}, do={"x6": 0})
    assert answer.mean.to_dict() == {("a", 1): expected.mean["x1"]}
    assert list(gbnx.sample(model, 2)) == names
    assert "x y" in repr(gbnx.query(model))


def test_the_answer_prints_as_a_table(pair_model):
    lines = repr(gbnx.query(pair_model, "a", given={"a": (0, None)})).splitlines()
    assert lines[1].split() == ["a", "0.797885", "0.60281"]
    assert lines[2:] == ["Probability of the evidence: 0.5", "Exact"]
    assert "Numerical error" in repr(gbnx.query(pair_model, given={"a": (0, 1), "b": (0, 1)}))


def test_threads_agree(dense_reference):
    model, evidence = (
        dense_reference.generate_network(2),
        {"x0": (1, None), "x1": (0, 1), "x2": (None, 0)},
    )
    with ThreadPoolExecutor(4) as pool:
        means = list(pool.map(lambda _: gbnx.query(model, given=evidence).mean, range(4)))
    assert all(mean.equals(means[0]) for mean in means)


@pytest.mark.parametrize("observed", [5, 4999])
def test_a_large_network_needs_no_covariance_matrix(observed):
    model = gbnx.random_network(5000, degree=4, seed=0)
    evidence = gbnx.sample(model, 1, seed=0).iloc[0, -observed:]
    tracemalloc.start()
    answer = gbnx.query(model, "x0", given=evidence)
    assert 0 < answer.std["x0"] <= gbnx.query(model, "x0").std["x0"] + 1e-12
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


def test_a_point_query_loads_no_heavy_library():
    script = (
        "import gbnx, sys; m = gbnx.random_network(5, seed=0);"
        "repr(gbnx.query(m, given={'x0': 1})); gbnx.sample(m, 5);"
        "assert not {'scipy', 'numba', 'statsmodels'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"nodes": "A"}, "Did you mean 'a'"),
        ({"nodes": []}, "at least one node"),
        ({"given": {"B": 1}}, "Did you mean 'b'"),
        ({"do": {"B": 1}}, "Did you mean 'b'"),
        ({"given": {"a": (1, 0)}}, "of 'a' is empty"),
        ({"given": {"a": (1, 1)}}, "of 'a' is empty"),
        ({"given": {"a": (np.inf, None)}}, "of 'a' is empty"),
        ({"given": {"a": (0, np.nan)}}, "'a' must be a number"),
        ({"given": {"a": (0, 1, 2)}}, "'a' must be a .low, high. pair"),
        ({"given": {"a": np.nan}}, "'a' must be a finite number"),
        ({"given": {"a": "1"}}, "'a' must be a finite number"),
        ({"given": [{"a": 1}, {"a": 2}]}, "'a' is in given twice"),
        ({"do": {"a": (0, 1)}}, "'a' must be a finite number"),
        ({"given": {"a": 1}, "do": {"a": 1}}, "Both given and do name 'a'"),
    ],
)
def test_bad_questions_name_their_cause(pair_model, arguments, message):
    with pytest.raises(ValueError, match=message):
        gbnx.query(pair_model, **arguments)


def test_bad_models_and_arguments(pair_model):
    with pytest.raises(ValueError, match="not fitted"):
        gbnx.query(nx.DiGraph([("a", "b")]))
    with pytest.raises(TypeError, match="given must be a dict"):
        gbnx.query(pair_model, given="a > 1")
    with pytest.raises(ValueError, match="n must be a whole number"):
        gbnx.sample(pair_model, -1)
    with pytest.raises(ValueError, match="between 0 and 1"):
        gbnx.query(pair_model).quantile([0.5, 95])
    with pytest.raises(ValueError, match="'b' is not among the nodes of this query"):
        gbnx.query(pair_model, "a").probability({"b": (0, 1)})
    with pytest.raises(ValueError, match="of 'a' is empty"):
        gbnx.query(pair_model).probability({"a": (1, 0)})
    pair_model.add_edge("b", "a", coefficient=1.0)
    with pytest.raises(ValueError, match="cycle"):
        gbnx.sample(pair_model, 1)


def test_an_empty_network_has_an_empty_answer():
    assert gbnx.query(nx.DiGraph()).to_frame().shape == (0, 2)


def test_results_do_not_share_their_labels(pair_model):
    answer = gbnx.query(pair_model)
    answer.mean.index.name = "node"
    assert answer.std.index.name is None
