import networkx as nx
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gbnx
from gbnx import Constraints
from tests.brute_force import (
    LEARNERS,
    draw_true_constraints,
    obeys_constraints,
    simulate_table,
    to_arc_set,
)


def test_tiers_forbid_what_bnlearn_forbids(reference):
    stored = reference["constraints"]
    forbidden = Constraints(tiers=stored["tiers"]).forbidden_arcs(reference["data"]["columns"])
    assert set(forbidden) == to_arc_set(stored["tiers_blacklist"])


def test_arcs_can_be_a_dataframe():
    frame = pd.DataFrame({"to": ["b"], "from": ["a"]})
    assert Constraints(required=frame) == Constraints(required=[["a", "b"]], tiers=None)
    assert len({Constraints(tiers=[["a", "b"], "c"]) for _ in range(2)}) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"required": [("a", "b")], "forbidden": [("a", "b")]}, "'a' -> 'b' is required, but"),
        ({"required": [("a", "b")], "tiers": ["b", "c", "a"]}, "'a' -> 'b' is required, but"),
        ({"required_links": [("a", "b")], "forbidden_links": [("b", "a")]}, "link between"),
        ({"required": [("a", "b"), ("b", "c"), ("c", "a")]}, "'a' -> 'b' -> 'c' -> 'a'"),
        ({"required": [("a", "b"), ("b", "a")]}, "required_links"),
        ({"required": [("a", "a")]}, "'a' to itself"),
        ({"required": [("a", "c"), ("b", "c")], "max_parents": 1}, "parents of 'c'"),
        ({"required_links": [("a", "b"), ("b", "c"), ("c", "a")], "max_parents": 1}, "max_parents"),
        ({"required": ("ab", "cd")}, "list of pairs"),
        ({"tiers": ["a", ["b", "a"]]}, "'a' is in more than one tier"),
        ({"tiers": [("a", "c"), ("b", "a")]}, "'a' is in more than one tier"),
        ({"max_parents": -1}, "max_parents"),
        ({"forbidden": [("A", "b")]}, "'A' is not.*Did you mean 'a'"),
        ({"tiers": ["a", "zzz"]}, "'zzz' is not"),
    ],
)
def test_invalid_constraints_raise_before_the_search(collider, options, message):
    with pytest.raises(ValueError, match=message):
        gbnx.hill_climb(collider, constraints=Constraints(**options))


@pytest.mark.parametrize("name", LEARNERS)
def test_forbidden_and_required_edges_are_applied(collider, name):
    def learn_edges(columns, **options):
        G = getattr(gbnx, name)(collider[columns], constraints=Constraints(**options))
        return list(G.edges(data="compelled"))

    assert learn_edges(["a", "b"], required=[("a", "b")]) == [("a", "b", True)]
    assert [
        compelled for *_, compelled in learn_edges(["a", "b"], required_links=[("a", "b")])
    ] == [False]
    assert learn_edges(["c", "d"], forbidden=[("c", "d")]) == [("d", "c", True)]
    assert learn_edges(["c", "d"], forbidden_links=[("c", "d")]) == []


@pytest.mark.parametrize("name", LEARNERS)
@given(st.integers(0, 10_000))
def test_every_learner_obeys_constraints_that_the_data_contradict(name, seed):
    _, table = simulate_table(6, 80, seed)
    constraints = draw_true_constraints(gbnx.random_dag(6, degree=3, seed=seed + 1), seed)
    assert obeys_constraints(getattr(gbnx, name)(table, constraints=constraints), constraints)


@given(st.integers(0, 10_000))
def test_allows_agrees_with_brute_force(seed):
    G = gbnx.random_dag(4, seed=seed)
    constraints = draw_true_constraints(G, seed)
    H = gbnx.random_dag(4, seed=seed + 1)
    assert constraints.allows(G)
    assert constraints.allows(H) == obeys_constraints(H, constraints)
    assert constraints.among(list(G)[:3]).allows(nx.DiGraph(G.subgraph(list(G)[:3])))
