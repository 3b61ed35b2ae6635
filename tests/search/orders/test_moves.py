import networkx as nx
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gbnx
from gbnx import Constraints, MoveNode
from tests.brute_force import simulate_table


@given(st.integers(0, 10_000), st.integers(0, 5), st.integers(0, 5))
def test_a_planned_move_fits_its_order_and_can_be_undone(seed, source, target):
    _, table = simulate_table(6, 100, seed)
    G = gbnx.random_dag(6, seed=seed + 1)
    arcs, order, before = set(G.edges), list(nx.topological_sort(G)), gbnx.score(G, table)
    move = MoveNode.plan(G, order, order[source], target, table)
    change = gbnx.score_change(G, move, table)
    assert move.is_legal(G)
    move.apply(G)
    moved = move.reorder(order)
    assert moved[target] == order[source]
    assert all(moved.index(u) < moved.index(v) for u, v in G.edges)
    assert gbnx.score(G, table) == pytest.approx(before + change)
    move.inverse.apply(G)
    assert (set(G.edges), move.inverse.reorder(moved)) == (arcs, order)


def test_legality():
    G = nx.DiGraph([("a", "b"), ("b", "c")])
    reversal = MoveNode("b", 1, 0, (("a", "b"),), (("b", "a"),))
    assert reversal.is_legal(G, Constraints(required_links=[("a", "b")]))
    assert not reversal.is_legal(G, Constraints(tiers=["a", "b"]))
    assert not reversal.is_legal(G, Constraints(required=[("a", "b")]))
    assert not MoveNode("c", 2, 2, (), (("a", "c"),)).is_legal(G, Constraints(max_parents=1))
    assert not MoveNode("c", 2, 2, (), (("a", "b"),)).is_legal(G)
    assert not reversal.inverse.is_legal(G)
    with pytest.raises(ValueError, match="cycle"):
        MoveNode("c", 2, 0, (), (("c", "a"),)).apply(G)
    assert list(G.edges) == [("a", "b"), ("b", "c")]


def test_a_legal_move_leaves_no_violation_of_the_constraints():
    G, constraints = nx.DiGraph([("a", "b"), ("b", "c")]), Constraints(forbidden=[("b", "c")])
    assert not MoveNode("b", 1, 0, (("a", "b"),), (("b", "a"),)).is_legal(G, constraints)
    assert MoveNode("c", 2, 1, (("b", "c"),), ()).is_legal(G, constraints)


def test_a_move_of_an_unknown_node_is_refused():
    G, move = nx.DiGraph([("a", "b")]), MoveNode("B", 1, 0, (), ())
    for method in (move.is_legal, move.apply):
        with pytest.raises(ValueError, match="Did you mean 'b'"):
            method(G)


def test_arcs_may_be_lists_as_from_json(collider):
    G, move = nx.DiGraph([("a", "c")]), MoveNode("c", 1, 0, [["a", "c"]], [["c", "a"]])
    assert gbnx.score_change(G, move, collider) == pytest.approx(0, abs=0.1)
    move.apply(G)
    assert list(G.edges) == [("c", "a")]


def test_apply_removes_stale_attributes(collider):
    model = gbnx.fit(gbnx.learn(collider), collider)
    MoveNode("d", 3, 3, (("c", "d"),), ()).apply(model)
    assert "sigma" in model.nodes["c"]
    assert "sigma" not in model.nodes["d"]
    assert "score_value" not in model.graph


@pytest.mark.parametrize(
    ("order", "node", "target", "message"),
    [
        ("ac", "a", 1, "each node"),
        ("cab", "a", 1, "not causal"),
        ("abc", "A", 1, "Did you mean 'a'"),
        ("abc", "a", 3, "from 0 to 2"),
        ("abc", "a", 2, "required"),
    ],
)
def test_impossible_plans_are_refused(collider, order, node, target, message):
    G, constraints = nx.DiGraph([("a", "c"), ("b", "c")]), Constraints(required=[("a", "c")])
    with pytest.raises(ValueError, match=message):
        MoveNode.plan(G, list(order), node, target, collider, constraints=constraints)
