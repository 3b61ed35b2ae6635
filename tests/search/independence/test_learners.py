"""The learners where the right answer is known: from an oracle, bnlearn or a simulation."""

from functools import partial
from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gbnx
from gbnx.search.learner import build_search

BY_TESTS = [gbnx.grow_shrink, gbnx.iamb, gbnx.fast_iamb, gbnx.inter_iamb, gbnx.pc]
LEARNERS = [*BY_TESTS, gbnx.mmhc]


def get_pattern(G):
    """Return the arcs of `G`, with both directions for those that are not compelled."""
    return {*G.edges, *((v, u) for u, v, compelled in G.edges(data="compelled") if not compelled)}


def get_links(arcs):
    return {frozenset(arc) for arc in arcs}


def true_constraints(truth, rng):
    def draw_subset(pairs):
        return [pair for pair in pairs if rng.random() < 0.12]

    order = list(nx.topological_sort(truth))
    return gbnx.Constraints(
        tiers=[order[:2], order[-2:]] if rng.random() < 0.3 else [],
        forbidden=draw_subset(sorted(nx.non_edges(truth))),
        required=draw_subset(truth.edges),
        forbidden_links=draw_subset(
            sorted(map(tuple, map(sorted, nx.non_edges(truth.to_undirected()))))
        ),
        required_links=draw_subset(truth.edges),
        max_parents=max(count for _, count in truth.in_degree) if rng.random() < 0.5 else None,
    )


def test_an_oracle_gives_the_true_class_of_500_dags(oracle):
    for seed in range(500):
        rng = np.random.default_rng(seed)
        truth = gbnx.random_dag(
            4 + seed % 4 + 4 * (seed % 25 == 0), degree=rng.uniform(1, 4), seed=rng
        )
        data, compute_p_value = oracle(truth, seed)
        for constraints in (None, true_constraints(truth, rng)):
            expected = set(gbnx.cpdag(truth, constraints=constraints).edges)
            for learner in BY_TESTS:
                G = learner(data, constraints=constraints, test=compute_p_value)
                assert get_pattern(G) == expected, (seed, learner.__name__, constraints)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("shape", ["even", "hubs"])
def test_the_exact_covariance_gives_the_true_class(learner, shape):
    for seed in range(10):
        truth = gbnx.random_network(25, degree=2.5, shape=shape, seed=seed)
        moments = gbnx.Moments(10**13, None, gbnx.query(truth, list(truth)).covariance)
        G = learner(moments)
        if learner is gbnx.mmhc:  # A local search can miss directions.
            assert get_links(G.edges) == get_links(truth.edges)
        else:
            assert get_pattern(G) == set(gbnx.cpdag(truth).edges)
            assert gbnx.shd(G, truth) == 0


@pytest.mark.parametrize(
    ("learner", "name"),
    [(gbnx.iamb, "iamb"), (gbnx.inter_iamb, "inter.iamb"), (gbnx.pc, "pc.stable")],
)
def test_skeletons_match_bnlearn(dental, dental_constraints, reference, learner, name):
    for case, constraints in (("constrained", dental_constraints), ("unconstrained", None)):
        stored = reference[name][case]
        G = learner(dental, constraints=constraints)
        assert get_links(G.edges) == get_links(stored["directed"] + stored["undirected"])


def test_mmhc_scores_as_well_as_bnlearn_on_its_links(dental, dental_constraints, reference):
    for case, constraints in (("constrained", dental_constraints), ("unconstrained", None)):
        stored, G = reference["mmhc"][case], gbnx.mmhc(dental, constraints=constraints)
        assert get_links(G.edges) <= get_links(stored["mmpc_skeleton"])
        assert G.graph["score_value"] == pytest.approx(gbnx.score(G, dental))
        assert G.graph["score_value"] >= stored["scores"]["bic-g"] - 1e-6


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_user_test_gives_the_graph_of_the_compiled_one(learner):
    for seed in range(3):
        data = gbnx.sample(gbnx.random_network(9, degree=3, seed=seed), 200, seed=seed)
        moments = gbnx.Moments.from_table(data)

        def compute_p_value(x, y, given, moments=moments):
            return gbnx.independence_test(moments, x, y, given, test="z").p_value

        assert get_pattern(learner(moments, test=compute_p_value)) == get_pattern(
            learner(data, test="z")
        )


@pytest.mark.parametrize("learner", LEARNERS)
def test_column_order_and_units_do_not_matter(dental, dental_constraints, learner):
    rng = np.random.default_rng(0)
    for constraints in (None, dental_constraints):
        expected = set(learner(dental, constraints=constraints).edges(data="compelled"))
        for _ in range(10):
            data = dental.iloc[:, rng.permutation(9)] * 10 ** rng.uniform(-8, 8, 9)
            assert set(learner(data, constraints=constraints).edges(data="compelled")) == expected


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_result_is_ready_to_use(collider, learner, tmp_path):
    collider.columns = pd.Index([0, "b b", ("c", 1), "d"], tupleize_cols=False)
    before = collider.copy()
    G = learner(collider)
    assert get_pattern(G) == {(0, ("c", 1)), ("b b", ("c", 1)), (("c", 1), "d")}
    assert list(G) == list(collider) and collider.equals(before)
    assert G.graph["learner"] == learner.__name__
    assert {type(value) for value in G.graph.values()} <= {str, int, float, bool}
    assert gbnx.fit(G, collider).edges[0, ("c", 1)]["coefficient"] == pytest.approx(1.067, abs=1e-3)


@pytest.mark.parametrize("learner", LEARNERS)
def test_constraints_overrule_the_data(collider, learner):
    def learn_graph(columns, **constraints):
        return get_pattern(
            learner(collider[list(columns)], constraints=gbnx.Constraints(**constraints))
        )

    assert learn_graph("ab", required=[("a", "b")]) == {("a", "b")}
    assert learn_graph("ab", required_links=[("a", "b")]) == {("a", "b"), ("b", "a")}
    assert learn_graph("ac", forbidden=[("a", "c")]) == {("c", "a")}
    assert learn_graph("ac", forbidden_links=[("a", "c")]) == set()
    assert learn_graph("abcd", max_parents=0) == set()
    assert len(get_links(learn_graph("abcd", max_parents=1))) == 3


@pytest.mark.parametrize("learner", BY_TESTS)
def test_a_forbidden_link_makes_no_collider_but_tests_still_can(oracle, learner):
    constraints = gbnx.Constraints(forbidden_links=[("x", "y")])
    for order in permutations("xyz"):
        data, compute_p_value = oracle(nx.DiGraph(combinations(order, 2)))
        G = learner(data, constraints=constraints, test=compute_p_value)
        assert get_pattern(G) == {("x", "z"), ("z", "x"), ("y", "z"), ("z", "y")}
        assert G.in_degree("z") < 2
    data, compute_p_value = oracle(nx.DiGraph(["xz", "yz"]))
    assert get_pattern(learner(data, constraints=constraints, test=compute_p_value)) == {
        ("x", "z"),
        ("y", "z"),
    }


@pytest.mark.parametrize("learner", BY_TESTS)
def test_a_link_with_conflicting_colliders_is_undirected(learner):
    truth = gbnx.random_network(nx.DiGraph(["ab", "hb", "hc", "dc"]), slopes=(0.7, 1), seed=0)
    G = learner(gbnx.sample(truth, 5000, seed=0).drop(columns="h"), alpha=0.001)
    assert get_links(G.edges) == get_links(["ab", "bc", "cd"])
    assert {("b", "c"), ("c", "b")} <= get_pattern(G)


@pytest.mark.parametrize("learner", BY_TESTS)
def test_a_cycle_of_links_gets_the_collider_that_no_test_rejects(learner):
    # Given d, the two paths between b and c cancel, so their collider is not significant.
    truth = nx.DiGraph()
    slopes = {"at": 0.5, "tb": 0.5, "tc": 0.5, "sc": 0.8, "bd": 1, "cd": 0.3}
    truth.add_edges_from((*arc, {"coefficient": slope}) for arc, slope in slopes.items())
    truth.add_nodes_from(truth, intercept=0, sigma=1)
    moments = gbnx.Moments(500, None, gbnx.query(truth, list(truth)).covariance)
    assert gbnx.shd(learner(moments), truth) == 0


@pytest.mark.parametrize("learner", BY_TESTS)
@pytest.mark.parametrize("cap", [0, 1, 2])
def test_a_cap_is_kept_and_loses_no_link(oracle, learner, cap):
    truth = gbnx.random_dag(10, degree=4, seed=cap)
    data, p_value = oracle(truth)
    sizes = set()

    def compute_p_value(x, y, given):
        assert x != y and not {x, y} & set(given) and len(set(given)) == len(given)
        sizes.add(len(given))
        return p_value(x, y, given)

    assert get_links(learner(data, test=compute_p_value, max_conditioning=cap).edges) > get_links(
        truth.edges
    )
    assert max(sizes) == cap


@pytest.mark.parametrize("learner", LEARNERS)
def test_bootstrap_takes_the_fast_path_to_the_same_result(collider, learner):
    tuned = partial(learner, alpha=0.2, test="mi")
    assert build_search(tuned).alpha == 0.2
    fast = gbnx.bootstrap(collider, tuned, replicates=20, seed=1)
    slow = gbnx.bootstrap(collider, lambda data: tuned(data), replicates=20, seed=1)
    pd.testing.assert_frame_equal(fast, slow)
    pair = gbnx.bootstrap(collider[["c", "d"]], learner, replicates=5, seed=1)
    assert pair.strength.tolist() == [1, 1] and pair.direction.tolist() == [0.5, 0.5]


@pytest.mark.parametrize("learner", LEARNERS)
def test_cross_validation_predicts(collider, learner):
    summary = gbnx.cross_validate(collider, learner, folds=5, runs=1, seed=1).summary
    assert summary.loc["c", "correlation"] > 0.85


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_wide_table_has_few_false_links(learner):
    noise = np.random.default_rng(0).normal(size=(300, 300))
    assert learner(noise).number_of_edges() < 90  # Of the pairs, 2,242 pass a test at 0.05.


@pytest.mark.parametrize("learner", BY_TESTS)
def test_imputed_values_are_not_evidence(learner):
    rng, actual = np.random.default_rng(0), 0
    for _ in range(20):
        noise = rng.normal(size=(400, 3))
        noise[30:, 0] = np.nan
        actual += learner(noise, missing="em").degree(0)
    assert actual <= 6  # Of 40 tests at 0.05. Counting all 400 rows would pass more than half.
