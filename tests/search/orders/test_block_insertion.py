import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gbnx
from tests.brute_force import draw_true_constraints, obeys_constraints


def simulate_sum_score(items, rows, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, items))).add_prefix("x")
    return table.assign(y=table.sum(axis=1) + 0.3 * rng.normal(size=rows))


@pytest.mark.parametrize("learner", [gbnx.learn, gbnx.order_search])
@pytest.mark.parametrize(("items", "rows"), [(20, 100), (50, 200)])
def test_many_weak_parents_are_found_together(learner, items, rows):
    assert learner(simulate_sum_score(items, rows, seed=2)).in_degree("y") == items


def test_the_result_is_the_optimum_and_can_be_replayed():
    table = simulate_sum_score(20, 100, seed=2)
    G = gbnx.order_search(table, trace=(steps := []))
    assert G.graph["score_value"] == pytest.approx(gbnx.exact_search(table).graph["score_value"])
    replayed = nx.empty_graph(table, nx.DiGraph)
    for move, _ in steps:
        move.apply(replayed)
    assert set(replayed.edges) == set(G.edges)


@settings(max_examples=25)
@given(st.integers(0, 10_000))
def test_block_insertion_obeys_constraints(seed):
    table = simulate_sum_score(16, 70, seed)
    constraints = draw_true_constraints(gbnx.random_dag(table.columns, seed=seed), seed)
    constraints = gbnx.Constraints(
        **vars(constraints) | {"forbidden": None, "forbidden_links": None}
    )
    assert obeys_constraints(
        gbnx.order_search(table, constraints=constraints, restarts=0), constraints
    )
