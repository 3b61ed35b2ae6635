"""Answers that depend on an open direction, against refitting every equivalent DAG."""

import itertools
import re
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gbnx
from tests.brute_force import list_equivalent_dags


@pytest.fixture
def open_arc_model(pair_model):
    pair_model.edges["a", "b"]["compelled"] = False
    return pair_model


def refit_dag(dense_reference, model, dag):
    """Return `dag` with the parameters that give the joint distribution of `model`."""
    mean, covariance = dense_reference.compute_joint(model)
    index, other = {node: v for v, node in enumerate(model)}, dag.copy()
    for node, v in index.items():
        position = [index[u] for u in dag.pred[node]]
        slopes = np.linalg.solve(covariance[np.ix_(position, position)], covariance[position, v])
        sigma = np.sqrt(covariance[v, v] - slopes @ covariance[position, v])
        other.add_node(node, intercept=mean[v] - slopes @ mean[position], sigma=sigma)
        for u, slope in zip(dag.pred[node], slopes, strict=True):
            other.edges[u, node]["coefficient"] = slope
    return other


def mark_equivalence_class(dense_reference, seed):
    """Return a model of which a few directions are known, and all that are equivalent to it."""
    rng, model = np.random.default_rng(seed), gbnx.random_network(5, degree=2 + seed % 3, seed=seed)
    nx.set_node_attributes(model, dict(zip(model, rng.normal(size=5), strict=True)), "intercept")
    known_arcs = [arc for arc in model.edges if rng.random() < 0.15]
    dags = [H for H in list_equivalent_dags(model) if all(arc in H.edges for arc in known_arcs)]
    for arc in model.edges:
        model.edges[arc]["compelled"] = all(arc in H.edges for H in dags)
    return model, [refit_dag(dense_reference, model, H) for H in dags]


def query_moments(model, **options):
    return gbnx.query(model, **options).to_frame()


@pytest.mark.parametrize("seed", range(18))
def test_refused_exactly_where_equivalent_dags_disagree(dense_reference, seed):
    model, members = mark_equivalence_class(dense_reference, seed)
    a, b, c, d, e = np.random.default_rng(seed).permutation(list(model)).tolist()
    questions = [
        *(
            partial(gbnx.total_effect, cause=x, outcome=y)
            for x, y in itertools.permutations(model, 2)
        ),
        *(partial(query_moments, nodes=y, do={a: 2, b: -1}) for y in (c, d, e)),
        *(partial(query_moments, nodes=y, do={a: 2}, given={b: 1}) for y in (c, d, e)),
        partial(query_moments, nodes=c, do={d: 2, e: 1}, given={a: 1, b: 0}),
        partial(gbnx.counterfactual, observed={a: 1, c: 2}, do={b: 1}),
        gbnx.total_effects,
    ]
    for run_query in questions:
        answers = np.array([np.asarray(run_query(member)) for member in members])
        result_as_drawn = np.asarray(run_query(model, as_drawn=True))
        if np.ptp(answers, axis=0).max() < 1e-9:
            np.testing.assert_array_equal(run_query(model), result_as_drawn)
            continue
        with pytest.raises(gbnx.OpenDirectionError) as error_info:
            run_query(model)
        # Both answers are real, and the second is that of a DAG with the arc reversed.
        pattern = r"With '(\w+)' -> '(\w+)', as drawn, .* is (\S+); with .* it is (\S+)\. If"
        tail, head, first, second = re.search(pattern, str(error_info.value)).groups()
        assert np.isclose(result_as_drawn, float(first), rtol=1e-3).any()
        reversing = [member.has_edge(head, tail) for member in members]
        assert np.isclose(answers[reversing], float(second), rtol=1e-3).any()


@pytest.mark.parametrize("seed", range(18))
def test_an_adjustment_set_holds_in_every_equivalent_dag_or_is_refused(dense_reference, seed):
    model, members = mark_equivalence_class(dense_reference, seed)
    covariance = pd.DataFrame(dense_reference.compute_joint(model)[1], list(model), list(model))
    for x, y in itertools.permutations(model, 2):
        effects = [gbnx.total_effect(member, x, y) for member in members]
        if np.ptp(effects) > 1e-9:
            with pytest.raises(gbnx.OpenDirectionError):
                gbnx.adjustment_set(model, x, y)
        elif not model.has_edge(y, x):
            position = [x, *gbnx.adjustment_set(model, x, y)]
            slope = np.linalg.solve(
                covariance.loc[position, position], covariance.loc[position, y]
            )[0]
            assert slope == pytest.approx(effects[0], abs=1e-9)


def test_a_learned_open_arc_is_refused_and_resolved_by_constraints():
    x, noise = np.random.default_rng(0).normal(size=(2, 2000))
    data = pd.DataFrame({"x": x, "y": x + noise})
    G = gbnx.learn(data)
    for model in (gbnx.fit(G, data), gbnx.posterior(G, data, draws=200, seed=0)):
        with pytest.raises(gbnx.OpenDirectionError, match=r"mean of 'y'.*Constraints.*as_drawn"):
            gbnx.query(model, "y", do={"x": 2})
        with pytest.raises(gbnx.OpenDirectionError, match="effect of 'x' on 'y'"):
            gbnx.total_effect(model, "x", "y")
        assert gbnx.query(model, "y", given={"x": 2}).mean["y"] == pytest.approx(2, abs=0.15)
    constrained = gbnx.fit(gbnx.learn(data, constraints=gbnx.Constraints(tiers=["x", "y"])), data)
    assert gbnx.query(constrained, "y", do={"x": 2}).mean["y"] == pytest.approx(2, abs=0.15)


def test_every_way_to_intervene_is_guarded(open_arc_model):
    for call in (partial(gbnx.sample, n=5), gbnx.query, gbnx.intervene):
        with pytest.raises(gbnx.OpenDirectionError, match=r"'b' is 2; with 'b' -> 'a' it is 0\."):
            call(open_arc_model, do={"a": 2})
        call(open_arc_model, do={"a": 2}, as_drawn=True)
        call(open_arc_model, do={"a": 2, "b": 1})
    with pytest.raises(gbnx.OpenDirectionError, match=r"deviation of 'b' is 1; .* is 1\.414"):
        gbnx.query(open_arc_model, do={"a": 0})
    assert gbnx.counterfactual(open_arc_model, {"a": 1, "b": 3}, do={"a": 1}).tolist() == [1, 3]
    assert gbnx.adjustment_set(open_arc_model, "a", "b", as_drawn=True) == set()


def test_intervals_and_predicates(open_arc_model):
    open_arc_model.add_node("c", intercept=0.0, sigma=1.0)
    open_arc_model.add_edge("a", "c", coefficient=1.0)
    for given in ({"b": (1, None)}, lambda d: d["b"] > 1):
        with pytest.raises(gbnx.OpenDirectionError, match="probability of the evidence"):
            gbnx.query(open_arc_model, "c", do={"a": 2}, given=given)
    answer = gbnx.query(open_arc_model, "c", do={"a": 0}, given=lambda d: d.iloc[:, -1] > 0)
    assert answer.mean["c"] == pytest.approx(np.sqrt(2 / np.pi), abs=0.01)


def test_an_intervention_elsewhere_leaves_an_arc_open(open_arc_model):
    open_arc_model.add_node("c", intercept=0.0, sigma=1.0)
    with pytest.raises(gbnx.OpenDirectionError):
        gbnx.total_effect(gbnx.intervene(open_arc_model, {"c": 1}), "a", "b")
    assert gbnx.total_effect(gbnx.intervene(open_arc_model, {"c": 1}, as_drawn=True), "a", "b") == 1


def test_an_arc_without_noise_or_without_a_slope(open_arc_model):
    open_arc_model.nodes["b"]["sigma"] = 0.0
    with pytest.raises(gbnx.OpenDirectionError, match=r"is 1; .* is 0\."):
        gbnx.total_effect(open_arc_model, "a", "b")
    open_arc_model.nodes["b"]["sigma"], open_arc_model.edges["a", "b"]["coefficient"] = 1.0, 0.0
    assert gbnx.total_effect(open_arc_model, "a", "b") == 0


def test_the_marks_of_an_average_need_not_be_a_class(dense_reference):
    arcs = [("a", "c", 1.0), ("b", "c", 1.0), ("c", "d", 1.0), ("d", "e", 1.0), ("c", "e", 1.0)]
    model = dense_reference.build_network(arcs, **dict.fromkeys("abcde", 1.0))
    nx.set_edge_attributes(model, {("a", "c"): False, ("c", "e"): False}, "compelled")
    with pytest.raises(gbnx.OpenDirectionError, match="With 'a' -> 'c'"):
        gbnx.total_effect(model, "a", "e")
    assert gbnx.total_effect(model, "c", "e") == 2  # Its reverse would close a cycle.


def test_too_many_alternatives_is_an_error(dense_reference):
    def compute_effect(nodes):
        arcs = [(u, v, 0.0) for u, v in itertools.combinations(nodes, 2)]
        model = dense_reference.build_network(arcs, **dict.fromkeys(nodes, 1.0))
        nx.set_edge_attributes(model, False, "compelled")
        return gbnx.total_effect(model, "a", "e")

    assert compute_effect("abcde") == 0
    with pytest.raises(gbnx.OpenDirectionError, match="but there are more"):
        compute_effect("abcdefghijk")  # The cause has 2**10 possible parent sets.


def test_a_graph_of_coefficients_alone():
    G = nx.DiGraph([("a", "b", {"coefficient": 2.0, "compelled": False})])
    with pytest.raises(gbnx.OpenDirectionError, match="not known without each node's sigma"):
        gbnx.total_effect(G, "a", "b")
    with pytest.raises(gbnx.OpenDirectionError, match=r"set is empty; .* the effect is zero"):
        gbnx.adjustment_set(G, "a", "b")
    assert gbnx.total_effect(G, "a", "b", as_drawn=True) == 2
