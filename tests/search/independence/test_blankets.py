"""Learning one Markov blanket."""

import networkx as nx
import numpy as np
import pytest

import gbnx

METHODS = ["grow_shrink", "iamb", "fast_iamb", "inter_iamb"]


def simulate_table(seed, nodes=12, rows=150):
    return gbnx.sample(gbnx.random_network(nodes, degree=3, seed=seed), rows, seed=seed)


def test_iamb_matches_bnlearn(dental, reference):
    for node, blanket in reference["markov_blankets"]["iamb"].items():
        assert gbnx.learn_markov_blanket(dental, node) == set(blanket)


@pytest.mark.parametrize("method", METHODS)
def test_an_oracle_gives_the_true_blanket(oracle, method):
    for seed in range(40):
        truth = gbnx.random_dag(10, degree=1 + seed % 4, seed=seed)
        data, compute_p_value = oracle(truth, seed)
        for node in list(truth)[:4]:
            learned = gbnx.learn_markov_blanket(data, node, method=method, test=compute_p_value)
            assert learned == set(nx.moral_graph(truth)[node])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("cap", [None, 2])
def test_the_trace_explains_the_blanket(method, cap):
    phases = set()
    for seed in range(15):
        data, steps, members = simulate_table(seed), [], set()
        learned = gbnx.learn_markov_blanket(
            data, "x0", method=method, max_conditioning=cap, trace=steps
        )
        for phase, node, given, p_value in steps:
            assert p_value == pytest.approx(gbnx.independence_test(data, "x0", node, given).p_value)
            assert (p_value > 0.05) == (phase == "shrink") == (node in members)
            assert len(given) <= (cap or 11)
            members ^= {node}
            phases.add(phase)
        assert members == learned
    assert phases >= ({"grow", "keep"} if cap else {"grow", "shrink"})


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["t", "z", "mi"])
def test_a_user_test_takes_the_same_steps(method, name):
    for seed in range(3):
        moments, compiled, user_steps = gbnx.Moments.from_table(simulate_table(seed)), [], []

        def compute_p_value(x, y, given, moments=moments):
            return gbnx.independence_test(moments, x, y, given, test=name).p_value

        gbnx.learn_markov_blanket(moments, "x1", method=method, test=name, trace=compiled)
        gbnx.learn_markov_blanket(
            moments, "x1", method=method, test=compute_p_value, trace=user_steps
        )
        assert [step[:3] for step in user_steps] == [step[:3] for step in compiled]


def test_the_methods_differ_as_described():
    def collect_traces(method):
        for seed in range(20):
            steps = []
            gbnx.learn_markov_blanket(simulate_table(seed), "x0", method=method, trace=steps)
            yield steps

    def has_regrowth(steps):
        return "shrink grow" in " ".join(step.phase for step in steps)

    assert not any(map(has_regrowth, [*collect_traces("grow_shrink"), *collect_traces("iamb")]))
    assert any(map(has_regrowth, collect_traces("inter_iamb")))
    assert any(len(steps) > 1 and steps[1].given == () for steps in collect_traces("fast_iamb"))
    for seed, steps in enumerate(collect_traces("grow_shrink")):
        data = simulate_table(seed)
        for step in (step for step in steps if step.phase == "grow"):
            association = data.corr()["x0"].abs().drop(["x0", *step.given])
            for skipped in association.index[association > association[step.node]]:
                assert gbnx.independence_test(data, "x0", skipped, step.given).p_value > 0.05


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("cap", [0, 1, 3])
def test_a_cap_loses_no_neighbour(oracle, method, cap):
    truth = gbnx.random_dag(12, degree=5, seed=cap)
    data, compute_p_value = oracle(truth)
    for node in truth:
        learned = gbnx.learn_markov_blanket(
            data, node, method=method, test=compute_p_value, max_conditioning=cap
        )
        assert learned >= set(nx.all_neighbors(truth, node))


@pytest.mark.parametrize("method", METHODS)
def test_column_order_does_not_matter(dental, method):
    for node in dental:
        learned = {
            frozenset(gbnx.learn_markov_blanket(shuffled, node, method=method))
            for shuffled in (dental.sample(frac=1, axis=1, random_state=i) for i in range(4))
        }
        assert len(learned) == 1


def test_required_neighbours_are_members_and_forbidden_arcs_are_ignored(collider):
    constraints = gbnx.Constraints(required_links=[("a", "d")], forbidden_links=[("a", "c")])
    assert gbnx.learn_markov_blanket(collider, "a", constraints=constraints) == {"b", "c", "d"}


def test_a_wide_table_gives_a_bounded_search():
    noise, steps = np.random.default_rng(0).normal(size=(8, 40)), []
    gbnx.learn_markov_blanket(noise, 0, alpha=0.5, trace=steps)
    assert max(len(step.given) for step in steps) <= 4


@pytest.mark.parametrize(
    ("node", "options", "error", "message"),
    [
        ("A", {}, ValueError, "Did you mean 'a'"),
        ("a", {"method": "gs"}, ValueError, "grow_shrink"),
        ("a", {"trace": True}, TypeError, "must be a list"),
    ],
)
def test_bad_options_are_refused(collider, node, options, error, message):
    with pytest.raises(error, match=message):
        gbnx.learn_markov_blanket(collider, node, **options)
