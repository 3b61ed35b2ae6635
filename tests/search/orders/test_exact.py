import functools
import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gbnx
from gbnx.scores.gaussian import SCORES
from tests.brute_force import (
    build_named_score,
    draw_true_constraints,
    obeys_constraints,
    simulate_table,
)


@functools.cache
def enumerate_dags(size):
    """Return every DAG on `size` nodes, as a tuple of each node's parents."""
    G_exact = set()
    for order in itertools.permutations(range(size)):
        choices = [
            [c for k in range(size) for c in itertools.combinations(sorted(order[:i]), k)]
            for i in np.argsort(order)
        ]
        G_exact.update(itertools.product(*choices))
    return sorted(G_exact)


def find_optimum_by_enumeration(table, constraints, score, missing="error"):
    names = list(table)
    local = build_named_score(table, score, missing)
    family = functools.cache(lambda v, parents: local(names[v], [names[u] for u in parents]))
    scored = [
        (sum(map(family, range(len(dag)), dag, strict=False)), dag)
        for dag in enumerate_dags(len(names))
    ]
    for value, dag in sorted(scored, reverse=True):
        arcs = {(names[u], names[v]) for v, parents in enumerate(dag) for u in parents}
        if arcs.issuperset(constraints.required) and arcs.isdisjoint(constraints.forbidden):
            G = nx.empty_graph(names, nx.DiGraph)
            G.add_edges_from(arcs)
            if obeys_constraints(G, constraints):
                return value


def test_the_brute_force_sees_every_dag():
    assert [len(enumerate_dags(size)) for size in range(1, 6)] == [1, 3, 25, 543, 29281]


@settings(max_examples=60)
@given(st.integers(1, 5), st.integers(0, 10_000), st.sampled_from(SCORES), st.booleans())
def test_equals_brute_force(size, seed, score, constrained):
    _, table = simulate_table(size, 60, seed)
    constraints = draw_true_constraints(gbnx.random_dag(size, degree=3, seed=seed + 1), seed)
    constraints = constraints if constrained else gbnx.Constraints()
    G = gbnx.exact_search(table, constraints=constraints, score=score)
    assert obeys_constraints(G, constraints)
    assert gbnx.score(G, table, score) == pytest.approx(G.graph["score_value"])
    assert G.graph["score_value"] == pytest.approx(
        find_optimum_by_enumeration(table, constraints, score), abs=1e-6
    )


@pytest.mark.parametrize("seed", range(5))
def test_equals_brute_force_with_missing_cells(seed):
    _, table = simulate_table(4, 80, seed)
    table = table.mask(np.random.default_rng(seed).random(table.shape) < 0.25)
    G = gbnx.exact_search(table, score="bic", missing="em")
    best = find_optimum_by_enumeration(table, gbnx.Constraints(), "bic", "em")
    assert G.graph["score_value"] == pytest.approx(best, abs=1e-6)


def test_dental_optimum(dental, dental_constraints):
    for constraints, value, arcs in ((dental_constraints, -2607.850, 21), (None, -2590.445, 16)):
        G = gbnx.exact_search(dental, constraints=constraints, score="bic")
        assert (round(G.graph["score_value"], 3), len(G.edges)) == (value, arcs)


def test_a_users_score_that_greedy_steps_cannot_climb(collider):
    def score_node(node, parents):
        return 5.0 if (node, set(parents)) == ("a", {"b", "c", "d"}) else -len(parents)

    G = gbnx.exact_search(collider, score=score_node)
    assert set(G.edges) == {("b", "a"), ("c", "a"), ("d", "a")}
    assert (G.graph["score"], G.graph["score_value"]) == ("custom", 5.0)


@pytest.mark.parametrize(("columns", "score"), [(25, None), (17, lambda node, parents: 0.0)])
def test_refuses_a_wide_table(columns, score):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(100, columns)))
    with pytest.raises(ValueError, match=f"at most {columns - 1} columns.*order_search"):
        gbnx.exact_search(table, score=score)
