import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gbnx
from gbnx import AddEdge, RemoveEdge, ReverseEdge
from tests.brute_force import (
    draw_true_constraints,
    list_equivalent_dags,
    obeys_constraints,
    simulate_table,
)

SCORES = ["bic", "aic", "loglik", "ebic", "bge"]


def test_scores_match_bnlearn(dental, reference):
    for learner in ("hc", "tabu", "mmhc"):
        for case in ("constrained", "unconstrained"):
            stored = reference[learner][case]
            G = nx.DiGraph(stored["arcs"])
            for name, value in stored["scores"].items():
                assert gbnx.score(G, dental, name.removesuffix("-g")) == pytest.approx(
                    value, abs=1e-9
                )
            for name, values in stored.get("scores_by_node", {}).items():
                actual = gbnx.score(G, dental, name.removesuffix("-g"), by_node=True)
                assert actual.to_dict() == pytest.approx(values, abs=1e-9)
    for text, values in reference["score_equivalence"]["scores"].items():
        for name, value in values.items():
            actual = gbnx.score(gbnx.from_model_string(text), dental, name.removesuffix("-g"))
            assert actual == pytest.approx(value, abs=1e-9)


def test_the_log_likelihood_is_that_of_least_squares(collider):
    design = np.c_[np.ones(200), collider[["a", "b"]]]
    variance = np.linalg.lstsq(design, collider.c)[1][0] / 197
    actual = gbnx.score(nx.DiGraph([("a", "c"), ("b", "c")]), collider, "loglik", by_node=True)
    assert actual["c"] == pytest.approx(-100 * np.log(2 * np.pi * variance) - 197 / 2)


@given(st.integers(0, 1000), st.sampled_from(SCORES))
def test_equivalent_dags_score_the_same(seed, name):
    G, table = simulate_table(5, 40, seed, degree=2)
    assert np.ptp([gbnx.score(H, table, name) for H in list_equivalent_dags(G)]) < 1e-9


def test_an_exact_fit_has_no_score(collider):
    assert gbnx.score(nx.DiGraph([("a", "t")]), collider.assign(t=2 * collider.a)) == -np.inf


def test_bad_scores(collider):
    G = nx.DiGraph([("a", "c")])
    with pytest.raises(ValueError, match="'bic', 'aic'"):
        gbnx.score(G, collider, "BIC-g")
    with pytest.raises(ValueError, match="score of 'a'"):
        gbnx.score(G, collider, lambda node, parents: np.nan)


@given(st.integers(0, 1000))
def test_legal_moves_match_enumeration(seed):
    G = gbnx.random_dag(5, degree=2.5, seed=seed)
    constraints, expected = draw_true_constraints(G, seed), []
    for kind in (AddEdge, RemoveEdge, ReverseEdge):
        for move in (kind(u, v) for u in G for v in G):
            is_valid = G.has_edge(move.tail, move.head) != (kind is AddEdge)
            if is_valid:
                move.edit(H := G.copy())
                is_valid = obeys_constraints(H, constraints)
            assert move.is_legal(G, constraints) == is_valid
            expected += [move] * is_valid
    assert gbnx.legal_moves(G, constraints) == expected


@given(st.integers(0, 1000), st.sampled_from(SCORES))
def test_a_move_changes_the_score_by_score_change_and_is_invertible(seed, name):
    G, table = simulate_table(4, 30, seed)
    before, edges = gbnx.score(G, table, name), set(G.edges)
    for move in gbnx.legal_moves(G):
        change = gbnx.score_change(G, move, table, name)
        move.apply(G)
        assert gbnx.score(G, table, name) - before == pytest.approx(change, abs=1e-9)
        move.inverse.apply(G)
        assert set(G.edges) == edges


def test_a_move_removes_stale_attributes(collider):
    model = gbnx.fit(
        gbnx.hill_climb(collider, constraints=gbnx.Constraints(tiers=["a", "b", "c"])), collider
    )
    ReverseEdge("c", "d").apply(model)
    assert model.nodes["c"] == model.nodes["d"] == {}
    assert all(not attributes for *_, attributes in model.edges(data=True))
    assert "sigma" in model.nodes["a"]
    assert "score_value" not in model.graph
    with pytest.raises(ValueError, match="fit"):
        gbnx.sample(model, 1)


def test_an_illegal_move_changes_nothing():
    G = nx.DiGraph([("a", "b"), ("b", "c"), ("a", "c")])
    for move in (ReverseEdge("a", "c"), AddEdge("c", "a"), RemoveEdge("c", "a"), AddEdge("a", "z")):
        with pytest.raises(ValueError, match=r"not legal|'z' is not a node"):
            move.apply(G)
    assert set(G.edges) == {("a", "b"), ("b", "c"), ("a", "c")}
