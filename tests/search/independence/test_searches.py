"""The learners on input that works against them."""

import _thread
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gbnx
from gbnx.data.correlations import Scatter
from gbnx.data.samples import Sample
from gbnx.graphs.constraints import build_constraint_matrices
from gbnx.search.independence.searches import IndependenceSettings
from gbnx.search.learner import build_search

LEARNERS = [gbnx.grow_shrink, gbnx.iamb, gbnx.fast_iamb, gbnx.inter_iamb, gbnx.pc, gbnx.mmhc]


def build_factor_moments(columns):
    """Return moments in which no set of columns separates any pair."""
    return gbnx.Moments.from_correlation(0.5 + 0.5 * np.eye(columns), rows=10**7)


@settings(max_examples=300)
@given(st.integers(0, 10**6), st.sampled_from(LEARNERS), st.sampled_from([1, 3, 8, 20]))
def test_any_p_values_give_a_dag_within_the_constraints(seed, learner, power):
    rng = np.random.default_rng(seed)
    possible = gbnx.random_dag(range(7), degree=2, seed=rng)
    arcs = list(possible.edges)
    constraints = gbnx.Constraints(
        required=arcs[::3],
        required_links=arcs[1::3],
        forbidden=[
            arc for arc in sorted(nx.non_edges(possible)) if rng.random() < 0.2 * (seed % 4)
        ],
        max_parents=max(count for _, count in possible.in_degree) + seed % 3 - (seed % 3 == 1),
    )

    def compute_p_value(*question):
        return (zlib.crc32(repr((seed, question)).encode()) / 2**32) ** (power * 4)

    G = learner(rng.normal(size=(40, 7)), constraints=constraints, test=compute_p_value)
    assert nx.is_directed_acyclic_graph(G) and constraints.allows(G)
    equivalence_class, forbidden = (
        gbnx.cpdag(G, constraints=constraints),
        set(constraints.forbidden_arcs(G)),
    )
    for u, v, compelled in G.edges(data="compelled"):
        assert not (compelled and equivalence_class.has_edge(v, u))
        assert compelled or (v, u) not in forbidden


@pytest.mark.parametrize("learner", LEARNERS)
def test_forbidden_arcs_that_force_a_cycle_cost_one_link(learner):
    constraints = gbnx.Constraints(forbidden=[(1, 0), (2, 1), (0, 2)])
    G = learner(build_factor_moments(3), constraints=constraints)
    assert constraints.allows(G) and G.number_of_edges() == 2


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(("rows", "columns"), [(3, 1), (3, 5), (4, 4), (6, 12), (20, 30)])
def test_few_rows_give_a_graph_that_can_be_fitted(learner, rows, columns):
    noise = np.random.default_rng(0).normal(size=(rows, columns))
    model = gbnx.fit(learner(noise, alpha=0.4), noise)
    assert all(sigma > 1e-6 for _, sigma in model.nodes(data="sigma"))


@pytest.mark.parametrize("learner", LEARNERS)
def test_too_few_rows_for_any_test_are_refused(collider, learner):
    with pytest.raises(ValueError, match="at least 4 rows, but the table has 3"):
        learner(collider[:3], test="z")


@pytest.mark.parametrize("learner", LEARNERS)
def test_constant_and_dependent_columns_do_not_stop_a_resample(collider, learner):
    data = collider.assign(one=1.0, copy=collider.d, total=collider.a + collider.b)
    nodes = tuple(data)
    sample = Scatter.from_rows(data.to_numpy()).to_correlations(nodes)
    dag = (
        build_search(learner)
        .find_structure(Sample(sample), build_constraint_matrices(None, nodes))
        .dag
    )
    assert nx.is_directed_acyclic_graph(nx.DiGraph(dag))
    assert dag.any() and not (dag | dag.T)[nodes.index("one")].any()


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_rare_indicator_keeps_its_strength(collider, learner):
    flag = np.arange(200) < 1
    data = collider.assign(flag=flag, d=collider.d + 20 * flag)
    strengths = gbnx.bootstrap(data, learner, replicates=30, seed=1).set_index(["from", "to"])
    assert strengths.strength["flag", "d"] > 0.9


@pytest.mark.parametrize("learner", LEARNERS[:5])
def test_a_hub_is_found_without_trying_all_its_subsets(learner):
    truth = gbnx.random_network(nx.star_graph(70, nx.DiGraph), slopes=(0.3, 0.5), seed=0)
    G = learner(gbnx.Moments(10**6, None, gbnx.query(truth, list(truth)).covariance))
    assert gbnx.shd(G, truth) == 0 and not G.graph["exhaustive"]


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_dense_graph_is_learned_if_small_or_capped(learner):
    G = learner(build_factor_moments(10))
    assert G.number_of_edges() == 45 and G.graph["exhaustive"]
    assert learner(build_factor_moments(30), max_conditioning=2).number_of_edges() == 435


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_search_that_exhausts_its_test_budget_is_refused(learner, monkeypatch):
    monkeypatch.setattr(IndependenceSettings, "max_tests", 0)  # The default takes half a minute.
    with pytest.raises(ValueError, match=r"too dense.*max_conditioning"):
        learner(build_factor_moments(30))


def test_too_many_triples_are_refused_before_they_are_listed():
    with pytest.raises(ValueError, match="too dense"):
        gbnx.pc(build_factor_moments(500), max_conditioning=0)


@pytest.mark.parametrize("learner", [gbnx.iamb, gbnx.pc, gbnx.mmhc])
def test_ctrl_c_stops_a_search_that_would_take_many_minutes(learner):
    learner(build_factor_moments(4))
    dense_moments = build_factor_moments(500)
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        learner(dense_moments, max_conditioning=20)


def test_threads_do_not_disturb_each_other():
    tables = [gbnx.sample(gbnx.random_network(30, seed=i), 300, seed=i) for i in range(4)]
    jobs = [(learner, data) for learner in LEARNERS for data in tables]

    def learn_arcs(job):
        return list(job[0](job[1]).edges(data=True))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(learn_arcs, jobs)) == list(map(learn_arcs, jobs))


def test_a_user_test_is_called_once_per_argument_set():
    data, calls = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 5))), []
    G = gbnx.iamb(data, test=lambda x, y, given: calls.append((x, y, given)) or 0.0)
    assert len(calls) == len({(frozenset(pair), frozenset(given)) for *pair, given in calls})
    assert set(map(frozenset, G.edges)) == set(map(frozenset, combinations(range(5), 2)))


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 5}, "between 0 and 1"),
        ({"alpha": float("nan")}, "between 0 and 1"),
        ({"test": "cor"}, "'t', 'z', 'mi'"),
        ({"max_conditioning": -1}, "whole number"),
        ({"test": lambda x, y, given: float("nan")}, "returned nan. Return a p-value"),
        ({"test": lambda x, y, given: None}, "returned None"),
    ],
)
def test_bad_options_are_refused(collider, learner, options, message):
    with pytest.raises(ValueError, match=message):
        learner(collider, **options)
