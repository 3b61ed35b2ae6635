import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gbnx
from gbnx.data.dataset import as_dataset
from gbnx.data.reduction import reduce_table
from gbnx.data.samples import reduce_rows
from gbnx.graphs.arrays import from_matrix
from gbnx.graphs.constraints import build_constraint_matrices
from gbnx.search.learner import build_search
from tests.brute_force import draw_true_constraints, obeys_constraints, simulate_table

LEARNERS = [gbnx.learn, gbnx.order_search, gbnx.exact_search]


@pytest.mark.parametrize("shape", [(20, 10), (20, 30), (50, 100), (200, 50), (1000, 200)])
def test_almost_no_arcs_in_noise(shape):
    tables = [pd.DataFrame(np.random.default_rng(seed).normal(size=shape)) for seed in range(4)]
    assert np.mean([len(gbnx.learn(table).edges) for table in tables]) <= 1


def test_finds_the_strong_dental_links(dental, dental_constraints, reference):
    strengths = pd.DataFrame(reference["boot_strength_5000"]["rows"])
    strong = strengths[strengths["strength"] > 0.95]
    links = gbnx.learn(dental, constraints=dental_constraints).to_undirected()
    assert len(strong) > 10
    assert all(links.has_edge(u, v) for u, v in zip(strong["from"], strong["to"], strict=True))


def test_makes_fewer_errors_than_the_best_scoring_graph_and_hill_climbing():
    errors = np.zeros(3)
    for seed in range(12):
        truth, table = simulate_table(40, 150, seed, degree=6)
        learners = (gbnx.learn, gbnx.order_search, gbnx.hill_climb)
        errors += [gbnx.shd(truth, learner(table)) for learner in learners]
    assert errors[0] < errors[1] < errors[2] / 2


@pytest.mark.parametrize(
    ("learner", "size"), [*((learner, 10) for learner in LEARNERS), (gbnx.learn, 25)]
)
@settings(max_examples=8)
@given(seed=st.integers(0, 10_000))
def test_one_graph_for_any_column_order_and_units(learner, size, seed):
    _, table = simulate_table(size, 100, seed)
    rng = np.random.default_rng(seed)
    transformed = (table * 10 ** rng.uniform(-6, 6, size)).iloc[:, rng.permutation(size)]
    assert set(learner(table).edges(data="compelled")) == set(
        learner(transformed).edges(data="compelled")
    )


def test_one_graph_for_any_n_jobs():
    _, table = simulate_table(25, 60, 0, degree=6)
    assert list(gbnx.learn(table).edges) == list(gbnx.learn(table, n_jobs=2).edges)


@settings(max_examples=25)
@given(st.integers(0, 10_000))
def test_obeys_constraints_beyond_exact_search(seed):
    _, table = simulate_table(18, 100, seed)
    constraints = draw_true_constraints(gbnx.random_dag(18, degree=5, seed=seed + 1), seed)
    assert obeys_constraints(gbnx.learn(table, constraints=constraints), constraints)


@pytest.mark.parametrize("size", [5, 20])
@pytest.mark.parametrize("missing_share", [0, 0.1])
def test_the_recorded_score_can_be_recomputed(size, missing_share):
    _, table = simulate_table(size, 200, 0)
    table = table.mask(np.random.default_rng(0).random(table.shape) < missing_share)
    G = gbnx.learn(table, missing="em")
    recomputed = gbnx.score(
        G, table, G.graph["score"], arc_penalty=G.graph["arc_penalty"], missing="em"
    )
    assert G.graph["score_value"] == pytest.approx(recomputed)
    assert {type(value) for value in G.graph.values()} <= {str, int, float}


def test_keeps_one_of_two_parents_that_the_consensus_cannot_distinguish():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(100, 20)))
    for copy in range(1, 5):
        table[copy] = table[0] + 1e-3 * table[copy]
    table[5] += 2 * table[0]
    assert nx.has_path(gbnx.learn(table).to_undirected(), 0, 5)


@pytest.mark.parametrize(
    ("learner", "size"), [*((learner, 8) for learner in LEARNERS), (gbnx.learn, 18)]
)
@pytest.mark.parametrize("distinct", [1, 2, 3, 6, 40])
def test_degenerate_resamples(learner, size, distinct):
    _, frame = simulate_table(size, 60, distinct)
    frame.loc[:39, "x0"] = 1.0
    frame.loc[:39, "x1"] = frame["x2"]
    frame.loc[:39, "x3"] = frame["x4"] + frame["x5"]
    constraints = gbnx.Constraints(
        required=[("x1", "x6"), ("x2", "x6")], required_links=[("x1", "x2")]
    )
    table = as_dataset(frame)
    row_indices = np.arange(60)[None] % distinct
    (sample,) = reduce_rows(table, row_indices, reduce_table(table).distinct_rows)
    structure = build_search(learner).find_structure(
        sample, build_constraint_matrices(constraints, table.nodes)
    )
    G = from_matrix(structure.dag, table.nodes)
    assert obeys_constraints(G, constraints)
    assert G.degree("x0") == 0
    assert max(count for _, count in G.in_degree) <= max(distinct // 2, 2)
