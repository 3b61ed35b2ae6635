import os
import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gbnx
from benchmarks import designs
from tests.brute_force import (
    draw_true_constraints,
    obeys_constraints,
    read_pattern,
    simulate_table,
    to_arc_set,
)

seeds = st.integers(0, 10_000)


def climb_by_operators(G, table, constraints, name, tabu):
    """Hill climbing with a tabu list, from the public operators alone."""
    moments = gbnx.Moments.from_table(table, missing="em")
    visited, best, total, best_total, non_improving_moves = [], set(G.edges), 0, 0, 0
    while True:
        visited.append(set(G.edges))
        best_move, gain = None, -np.inf
        for move in gbnx.legal_moves(G, constraints):
            move.edit(H := G.copy())
            change = gbnx.score_change(G, move, moments, name)
            if change > gain + 1e-8 and not (tabu and set(H.edges) in visited[-tabu:]):
                best_move, gain = move, change
        if best_move is None or (gain < 1e-8 and non_improving_moves == tabu):
            return best
        non_improving_moves += gain < 1e-8
        best_move.apply(G)
        if (total := total + gain) > best_total + 1e-8:
            best, best_total, non_improving_moves = set(G.edges), total, 0


@settings(max_examples=40)
@given(
    seeds, st.sampled_from(["bic", "aic", "ebic", "bge"]), st.sampled_from([0, 5]), st.booleans()
)
def test_the_compiled_loop_is_the_search_of_the_operators(seed, name, tabu, has_missing):
    _, table = simulate_table(6, 100, seed, degree=3)
    table = table.mask(np.random.default_rng(seed).random(table.shape) < 0.1 * has_missing)
    start = gbnx.random_dag(6, seed=seed + 1)
    constraints = draw_true_constraints(start, seed)
    G = gbnx.hill_climb(
        table, constraints=constraints, score=name, start=start, tabu=tabu, missing="em"
    )
    assert set(G.edges) == climb_by_operators(start.copy(), table, constraints, name, tabu)


@pytest.mark.parametrize(("entry", "tabu"), [("hc", 0), ("tabu", 10)])
def test_graphs_match_bnlearn(dental, dental_constraints, reference, entry, tabu):
    for case, constraints, class_key in (
        ("constrained", dental_constraints, "cpdag_with_constraints"),
        ("unconstrained", None, "cpdag"),
    ):
        stored = reference[entry][case]
        G = gbnx.hill_climb(dental, constraints=constraints, tabu=tabu)
        assert set(G.edges) == to_arc_set(stored["arcs"])
        assert G.graph["score_value"] == pytest.approx(stored["scores"]["bic-g"], abs=1e-9)
        for u, v, compelled in G.edges(data="compelled"):
            assert compelled is ((v, u) not in read_pattern(stored[class_key]))


def test_column_orders_match_bnlearn(dental, dental_constraints, reference):
    stored = reference["hc_column_orders"]
    for case, constraints in (("constrained", dental_constraints), ("unconstrained", None)):
        for order, result in zip(stored["orders"], stored[case]["result"], strict=True):
            G = gbnx.hill_climb(dental.iloc[:, order], constraints=constraints)
            assert set(G.edges) == to_arc_set(stored[case]["dags"][result])


def test_rounding_breaks_no_tie(dental):
    rng, expected = np.random.default_rng(0), set(gbnx.hill_climb(dental).edges)
    for _ in range(30):
        assert set(gbnx.hill_climb(dental * 10 ** rng.uniform(-3, 3, 9)).edges) == expected


def test_restarts_reach_the_optimum(dental, dental_constraints):
    G = gbnx.hill_climb(dental, constraints=dental_constraints, restarts=100)
    assert G.graph["score_value"] == pytest.approx(-2607.850, abs=1e-3)


@given(seeds, st.sampled_from(["empty", "full", "random"]))
def test_every_start_ends_at_a_legal_optimum(seed, start):
    truth, table = simulate_table(6, 100, seed)
    constraints = draw_true_constraints(truth, seed)
    G = gbnx.hill_climb(table, constraints=constraints, start=start, restarts=2, seed=seed)
    assert obeys_constraints(G, constraints)
    assert G.graph["score_value"] == pytest.approx(gbnx.score(G, table))
    assert all(
        gbnx.score_change(G, move, table) < 1e-7 for move in gbnx.legal_moves(G, constraints)
    )


def test_a_large_climb_ends_at_an_optimum():
    _, table = simulate_table(70, 800, seed=0, degree=4)
    G, moments = gbnx.hill_climb(table), gbnx.Moments.from_table(table)
    assert nx.is_directed_acyclic_graph(G)
    assert max(gbnx.score_change(G, move, moments) for move in gbnx.legal_moves(G)) < 1e-7


@given(seeds)
def test_the_trace_leads_to_the_result(seed):
    _, table = simulate_table(8, 100, seed, degree=4)
    result = gbnx.hill_climb(table, restarts=5, tabu=3, trace=(steps := []))
    G = nx.empty_graph(table, nx.DiGraph)
    for move, change in steps:
        assert change == pytest.approx(gbnx.score_change(G, move, table), abs=1e-8)
        move.apply(G)
    assert set(G.edges) == set(result.edges)


@pytest.mark.parametrize("tabu", [0, 10])
def test_a_users_score_runs_the_same_search(tabu):
    truth, table = simulate_table(7, 100, seed=3, degree=3)
    constraints = draw_true_constraints(truth, 3)

    def score_bic(node, parents):
        family = nx.empty_graph([node], nx.DiGraph)
        family.add_edges_from((parent, node) for parent in parents)
        return gbnx.score(family, table, by_node=True)[node]

    user_result, built_in = (
        gbnx.hill_climb(table, constraints=constraints, score=score, tabu=tabu, restarts=2)
        for score in (score_bic, "bic")
    )
    assert set(user_result.edges) == set(built_in.edges)
    assert user_result.graph["score_value"] == pytest.approx(built_in.graph["score_value"])


def test_wide_noise_has_few_arcs():
    table = np.random.default_rng(0).normal(size=(20, 30))
    G, baseline = gbnx.hill_climb(table), gbnx.hill_climb(table, score="bic")
    assert (G.graph["score"], baseline.graph["score"]) == ("ebic", "bic")
    assert len(G.edges) <= 3 < 40 < len(baseline.edges)
    recorded = gbnx.score(G, table, G.graph["score"], arc_penalty=G.graph["arc_penalty"])
    assert recorded == pytest.approx(G.graph["score_value"])


@pytest.mark.parametrize(("rows", "nodes"), [(30, 60), (100, 40)])
def test_a_wide_table_gives_mostly_true_links(rows, nodes):
    true = false = 0
    for seed in range(3):
        truth = gbnx.random_network(nodes, slopes=(0.5, 1), seed=seed)
        actual = gbnx.compare(truth, gbnx.hill_climb(gbnx.sample(truth, rows, seed=seed)))
        true, false = true + len(actual.same + actual.reoriented), false + len(actual.extra)
    assert true > 3 * 20 and false < true / 3


@pytest.mark.parametrize("start", ["empty", "full"])
def test_repeated_rows_are_never_fitted_exactly(start):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(50, 40))[rng.integers(0, 50, 50)])
    G = gbnx.hill_climb(table, score="bic", start=start)
    assert max(dict(G.in_degree).values()) <= len(table.drop_duplicates()) // 2
    assert np.isfinite(G.graph["score_value"])


def test_tiny_tables():
    assert list(gbnx.hill_climb(np.array([[1.0], [2.0]]), restarts=2)) == [0]
    assert not gbnx.hill_climb(np.array([[1.0, 5.0], [2.0, 3.0]]), tabu=2).edges


def test_a_bad_start(collider):
    constraints = gbnx.Constraints(tiers=["a", "b"])
    for start, message in (
        (nx.DiGraph([("b", "a")]), "'b' -> 'a' is forbidden"),
        (nx.DiGraph([("a", "z")]), "'z' is not a column"),
        ("none", "'empty', 'full'"),
    ):
        with pytest.raises(ValueError, match=message):
            gbnx.hill_climb(collider, constraints=constraints, start=start)


def test_a_start_graph_is_not_imposed_on_the_group_means():
    frame, options, arcs = designs.simulate_two_levels(np.random.default_rng(0))
    data = gbnx.Dataset(frame, **options)
    start = nx.complete_graph([v for v in data.nodes if v not in data.design.group_level])
    G = gbnx.hill_climb(data, start=nx.DiGraph(list(start.edges)))
    assert set(map(frozenset, arcs)) <= set(map(frozenset, G.edges))


def test_the_hash_seed_does_not_matter():
    code = (
        "import gbnx; table = gbnx.sample(gbnx.random_network(8, seed=0), 200, seed=0);"
        "print(gbnx.hill_climb(table).edges, gbnx.learn(table).edges, gbnx.pc(table).edges)"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": s}
        )
        for s in "123"
    }
    assert len(outputs) == 1
