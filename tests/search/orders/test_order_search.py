import math
import pickle
import signal
import threading
import warnings

import joblib
import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gbnx
from gbnx.scores.gaussian import SCORES
from gbnx.search.learner import prepare_search
from gbnx.search.objectives import Objective
from gbnx.search.orders.node_reinsertion import CAPACITY
from gbnx.search.orders.search_state import OrderSearchState
from tests.brute_force import (
    build_named_score,
    draw_true_constraints,
    obeys_constraints,
    simulate_table,
)


@given(st.integers(1, 7), st.integers(0, 10_000), st.sampled_from([None, "bic", "bge"]))
def test_obeys_constraints_and_never_beats_exact_search(size, seed, score):
    _, table = simulate_table(size, 80, seed)
    constraints = draw_true_constraints(gbnx.random_dag(size, degree=3, seed=seed + 1), seed)
    G = gbnx.order_search(table, constraints=constraints, score=score)
    best = gbnx.exact_search(table, constraints=constraints, score=score)
    assert obeys_constraints(G, constraints)
    assert G.graph["score_value"] <= best.graph["score_value"] + 1e-6


@pytest.mark.parametrize("score", SCORES)
@pytest.mark.parametrize("constrained", [False, True])
def test_mostly_reaches_the_optimum(score, constrained):
    reached = 0
    for seed in range(10):
        _, table = simulate_table(9, 200, seed, degree=3)
        constraints = (
            draw_true_constraints(gbnx.random_dag(9, seed=seed + 1), seed) if constrained else None
        )
        learned, best = (
            learner(table, constraints=constraints, score=score).graph["score_value"]
            for learner in (gbnx.order_search, gbnx.exact_search)
        )
        reached += learned > best - (0.1 if score == "loglik" else 1e-2)
    assert reached >= 7


def test_dental_optimum(dental, dental_constraints):
    for constraints, value in ((dental_constraints, -2607.850), (None, -2590.445)):
        G = gbnx.order_search(dental, constraints=constraints, score="bic", restarts=20)
        assert round(G.graph["score_value"], 3) == value


def test_recovers_a_dense_network_on_which_hill_climbing_fails():
    truth, table = simulate_table(50, 5000, 0, degree=8)
    assert gbnx.shd(truth, gbnx.order_search(table)) <= 3
    assert gbnx.shd(truth, gbnx.hill_climb(table)) > 100


@given(st.integers(0, 10_000), st.sampled_from(SCORES), st.booleans())
def test_the_search_state_has_exact_scores_and_locally_optimal_parents(seed, score, has_missing):
    _, table = simulate_table(7, 60, seed)
    rng = np.random.default_rng(seed)
    table = table.mask(rng.random(table.shape) < 0.1 * has_missing)
    objective = Objective.from_sample(*prepare_search(table, None, "em"), score, None)
    search = OrderSearchState(objective)
    search.initialize_order()
    search.sweep_nodes(rng, 50.0, 500.0)
    value, order, _ = search.solution
    assert value == pytest.approx(objective.score.score_dag(search.solution.dag))
    assert not np.tril(search.solution.dag[np.ix_(order, order)]).any()
    for before, after in zip(*np.triu_indices(7, 1), strict=True):
        dag = search.solution.dag
        dag[order[before], order[after]] ^= True
        assert objective.score.score_dag(dag) <= value + 1e-6


def test_cache_eviction_does_not_change_the_result():
    objective = Objective.from_sample(
        *prepare_search(simulate_table(20, 100, 0)[1], None, "error"), None, None
    )
    large_cache, small_cache = OrderSearchState(objective), OrderSearchState(objective)
    small_cache._cache.counters[CAPACITY] = 128
    for search in (large_cache, small_cache):
        search.initialize_order()
        for seed in range(10):
            search.sweep_nodes(np.random.default_rng(seed), 5.0, 50.0)
    assert small_cache.operation_count > large_cache.operation_count
    assert (small_cache.solution.dag == large_cache.solution.dag).all()


def test_a_users_score_finds_what_the_same_built_in_one_does():
    _, table = simulate_table(6, 200, 3)
    constraints = gbnx.Constraints(required_links=[("x0", "x1")], max_parents=2)
    user_score = build_named_score(table)
    G = gbnx.order_search(table, constraints=constraints, score=user_score)
    best = gbnx.exact_search(table, constraints=constraints, score="bic")
    assert obeys_constraints(G, constraints)
    assert G.graph["score_value"] == pytest.approx(best.graph["score_value"])


def test_a_users_score_may_reject_parents(collider):
    bic = build_named_score(collider)
    G = gbnx.order_search(collider, score=lambda v, us: -math.inf if "a" in us else bic(v, us))
    assert G.out_degree("a") == 0 < G.in_degree("a")


def test_a_users_score_may_reject_the_empty_parent_set_without_a_warning(collider):
    bic = build_named_score(collider)

    def require_parent(node, parents):
        return -math.inf if node == "a" and not parents else bic(node, parents)

    with warnings.catch_warnings(action="error"):
        assert gbnx.order_search(collider, score=require_parent).in_degree("a") > 0


def prefer_earlier_parents(node, parents):
    return sum(1.0 if parent < node else -1.0 for parent in parents)


def test_a_users_score_can_be_pickled_for_worker_processes(collider):
    sample, rules = prepare_search(collider, None, "error")
    objective = Objective.from_sample(sample, rules, prefer_earlier_parents, None)
    assert pickle.loads(pickle.dumps(objective)).score(2, np.array([0, 1])) == 2.0


def test_restarts_help_and_do_not_depend_on_n_jobs():
    _, table = simulate_table(40, 100, 3, degree=8)
    single_run = gbnx.order_search(table, score="aic", restarts=0)
    serial = gbnx.order_search(table, score="aic", restarts=9)
    with joblib.parallel_config(backend="threading"):
        shared = gbnx.order_search(table, score="aic", restarts=9, n_jobs=3)
    assert serial.graph["score_value"] > single_run.graph["score_value"]
    assert list(serial.edges) == list(shared.edges)


def test_seconds_end_a_search_that_has_no_other_limit(collider):
    assert set(gbnx.order_search(collider, seconds=0.05).edges) == set(gbnx.learn(collider).edges)
    assert nx.is_directed_acyclic_graph(gbnx.order_search(collider, seconds=1e-9))


def test_ctrl_c_reaches_the_other_threads(collider):
    bic, workers, first_call = build_named_score(collider), set(), threading.Lock()

    def interrupt_from_worker(node, parents):
        if threading.current_thread() is not threading.main_thread():
            workers.add(threading.current_thread())
            if first_call.acquire(blocking=False):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return bic(node, parents)

    with pytest.raises(KeyboardInterrupt):
        gbnx.order_search(collider, score=interrupt_from_worker, seconds=3600, n_jobs=2)
    for worker in list(workers):
        worker.join(60)
    assert workers and not any(worker.is_alive() for worker in workers)


def test_the_trace_replays_to_the_result():
    _, table = simulate_table(10, 100, 2, degree=5)
    steps = []
    G = gbnx.order_search(table, score="bic", trace=steps)
    H = nx.empty_graph(table, nx.DiGraph)
    moments = gbnx.Moments.from_table(table)
    for move, change in steps:
        assert gbnx.score_change(H, move, moments) == pytest.approx(change, abs=1e-6)
        move.apply(H)
    assert set(H.edges) == set(G.edges)
    assert {type(move) for move, _ in steps} == {gbnx.AddEdge, gbnx.MoveNode}


@pytest.mark.parametrize(
    "option", [{"restarts": -1}, {"seconds": 0}, {"score": "bde"}, {"arc_penalty": -1.0}]
)
def test_bad_options_are_named(collider, option):
    with pytest.raises(ValueError, match=next(iter(option))):
        gbnx.order_search(collider, **option)
