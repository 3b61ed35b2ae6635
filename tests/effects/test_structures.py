from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import gbnx

TRUTH = nx.DiGraph([("a", "c"), ("b", "c"), ("c", "d")])


@pytest.mark.filterwarnings("ignore:The data reject")
def test_intervals_from_the_true_graph_cover():
    truth = nx.DiGraph()
    arcs = [("z", "x", 1.0), ("z", "y", -1.0), ("x", "m", 0.8), ("m", "y", 0.5), ("x", "y", 0.3)]
    truth.add_weighted_edges_from(arcs, weight="coefficient")
    truth.add_nodes_from(truth, intercept=0.0, sigma=1.0)
    covered = []
    for seed in range(300):
        table = gbnx.sample(truth, 40, seed=seed)
        effect = gbnx.estimate_effect(table, "x", "y", structure=truth, contrast=(0, 1))
        covered.append(effect.interval[0] < 0.7 < effect.interval[1])
    assert 0.93 <= np.mean(covered) <= 0.97


def test_rejected_graph_warns_and_does_not_bias_effect():
    votes = sm.datasets.anes96.load_pandas().data
    G = gbnx.from_model_string(
        "[age][educ|age][income|age:educ][selfLR|age:educ:income][PID|selfLR:income]"
        "[vote|PID:selfLR][TVnews|age]"
    )
    with pytest.warns(gbnx.GbnxWarning, match="The data reject the graph"):
        effect = gbnx.estimate_effect(votes, "educ", "vote", structure=G)
        extremes = gbnx.estimate_effect(votes, "selfLR", "vote", structure=G, contrast=(1, 7))
        linear = gbnx.estimate_effect(
            gbnx.Dataset(votes, kinds="gaussian"), "educ", "vote", structure=G
        )
    assert (linear.estimate, *linear.interval) == pytest.approx((0.03, 0.01, 0.05), abs=0.001)
    # The spline that is selected for age has ten knots, and so nine degrees of freedom.
    logit = smf.logit("vote ~ bs(age, 9) + educ + educ:age", votes).fit(disp=False)
    risks = [logit.predict(votes.assign(educ=years)).mean() for years in (4, 5)]
    assert effect.estimate == pytest.approx(risks[1] - risks[0], abs=0.002)
    assert np.ptp(effect.interval) == pytest.approx(0.04, abs=0.005)
    assert (effect.adjusted_for, effect.contrast) == (("age",), (4, 5))
    assert "reject" in repr(effect)
    assert extremes.estimate == pytest.approx(0.9, abs=0.03)


def fail_if_called(*args, **options):
    raise AssertionError(
        "The learner was called although the constraints determine the adjustment set."
    )


def test_complete_tiers_skip_the_learner(collider):
    constraints = gbnx.Constraints(tiers=[["a", "b"], "c", "d"])
    for data in collider, gbnx.Moments.from_table(collider):
        effect = gbnx.estimate_effect(
            data, "c", "d", structure=fail_if_called, constraints=constraints
        )
        assert (effect.adjusted_for, effect.no_path) == (("a", "b"), 0)
    with_bound_constraints = gbnx.estimate_effect(
        collider, "c", "d", structure=partial(fail_if_called, constraints=constraints)
    )
    assert with_bound_constraints.estimate == pytest.approx(effect.estimate)


def test_resampling_stops_when_graphs_agree(collider):
    calls, noise = [], np.random.default_rng(0).normal(size=(len(collider), 12))
    wide = collider.join(pd.DataFrame(noise).add_prefix("n"))
    gbnx.estimate_effect(wide, "c", "d", structure=lambda _: calls.append(1) or TRUTH, seed=0)
    assert len(calls) == 16


def test_disputed_confounder_warns():
    x, e, f = np.random.default_rng(0).normal(size=(3, 500))
    table = pd.DataFrame({"x": x, "w": x + e, "y": 2 * x + e + f})
    constraints = gbnx.Constraints(tiers=[["x", "w"], "y"])
    with pytest.warns(gbnx.GbnxWarning, match="differ on whether 'w' should be adjusted"):
        low, high = gbnx.estimate_effect(table, "x", "y", constraints=constraints, seed=0).interval
    assert low < 1 and high > 2


def test_effect_is_estimated_when_graph_lacks_the_arc(collider):
    G = nx.DiGraph([("a", "c"), ("a", "d")])
    with pytest.warns(gbnx.GbnxWarning):
        effect = gbnx.estimate_effect(collider, "c", "d", structure=G)
    assert effect.interval[0] < 1 < effect.interval[1]
    assert effect.no_path == 1 and "no causal path" in repr(effect)


def test_learned_structure_covers_true_effect(collider):
    run = partial(gbnx.estimate_effect, collider, replicates=40, seed=0)
    effect = run("a", "d")
    assert effect.interval[0] < 1 < effect.interval[1]
    assert effect.no_path < 0.1
    assert not effect.direction_open
    assert run("d", "a").no_path > 0.9
    assert run("a", "d", n_jobs=2) == effect
    assert run("a", "d", contrast=(3, 1)).interval == pytest.approx(
        -2 * np.array(effect.interval[::-1])
    )


@pytest.mark.parametrize("given", ["learn", "hill_climb", "pc", "graph"])
def test_undirected_edge_mixes_both_orientations(collider, given):
    two_columns = collider[["c", "d"]]
    structure = gbnx.hill_climb(two_columns) if given == "graph" else getattr(gbnx, given)
    for cause, outcome in (("c", "d"), ("d", "c")):
        with pytest.warns(gbnx.GbnxWarning, match="cannot tell the direction"):
            effect = gbnx.estimate_effect(two_columns, cause, outcome, structure=structure, seed=0)
        slope = np.polyfit(two_columns[cause], two_columns[outcome], 1)[0]
        assert effect.no_path == pytest.approx(0.5, abs=0.06)
        assert effect.interval[0] == 0 < slope < effect.interval[1]
        assert effect.estimate_if_path == pytest.approx(slope, abs=0.02)
        assert "cannot tell" in repr(effect)
    constraints = gbnx.Constraints(
        required=list(structure.edges) if given == "graph" else [("c", "d")]
    )
    assert (
        gbnx.estimate_effect(
            two_columns, "c", "d", structure=structure, constraints=constraints
        ).no_path
        == 0
    )


def test_orientations_stay_in_equivalence_class():
    chain = gbnx.random_network(nx.path_graph("xyz", nx.DiGraph), slopes=(1, 1), seed=0)
    table = gbnx.sample(chain, 2000, seed=0)
    with pytest.warns(gbnx.GbnxWarning):
        effect = gbnx.estimate_effect(table, "x", "z", structure=gbnx.learn(table), seed=0)
    assert effect.estimate_if_path == pytest.approx(gbnx.total_effect(chain, "x", "z"), abs=0.1)


def test_effect_of_unlearned_weak_arc_is_estimated():
    truth = gbnx.random_network(nx.DiGraph([("x", "y")]), slopes=(0.02, 0.02), seed=0)
    table = gbnx.sample(truth, 5000, seed=3)
    run = partial(gbnx.estimate_effect, table, structure=partial(gbnx.hill_climb, arc_penalty=50))
    constraints = gbnx.Constraints(tiers=["x", "y"])
    effect = run("x", "y", constraints=constraints, seed=0)
    assert effect.estimate == pytest.approx(np.polyfit(table.x, table.y, 1)[0])
    assert effect.interval[0] < gbnx.total_effect(truth, "x", "y") < effect.interval[1]
    unconstrained = run("x", "y", seed=0)
    assert (unconstrained.no_path, unconstrained.estimate) == (1, pytest.approx(effect.estimate))
    assert run("y", "x", constraints=constraints, replicates=20).interval == (0, 0)


def test_uncompelled_arc_into_collider_stays_undirected(collider):
    G = nx.DiGraph(TRUTH)
    G.edges["b", "c"]["compelled"] = 0  # As GML gives it back.
    for constraints in (None, gbnx.Constraints(tiers=["a", "d"])):
        with pytest.warns(gbnx.GbnxWarning):
            effect = gbnx.estimate_effect(collider, "b", "c", structure=G, constraints=constraints)
        assert effect.no_path == pytest.approx(0.5, abs=0.1)


def test_a_cpdag_is_a_structure(collider):
    chain = nx.DiGraph([("a", "c"), ("c", "d")])
    run = partial(gbnx.estimate_effect, collider, "c", "d", seed=0)
    constraints = gbnx.Constraints(tiers=["a", "c"])
    assert run(structure=gbnx.cpdag(chain), constraints=constraints) == run(structure=chain)


def test_auxiliary_column_corrects_missing_at_random():
    x, e, f = np.random.default_rng(0).normal(size=(3, 4000))
    table = pd.DataFrame({"x": x, "y": x + e, "z": x + e + 0.3 * f})
    table["y"] = table.y.mask(table.z > 0.5)
    chain = nx.path_graph("xyz", nx.DiGraph)
    effect = gbnx.estimate_effect(table, "x", "y", structure=chain, missing="em", seed=0)
    assert effect.interval[0] < 1 < effect.interval[1]
    test = gbnx.independence_test(table, "x", "y", missing="em")
    assert test.partial_correlation == pytest.approx(0.5**0.5, abs=0.02)


def test_interval_covers_with_two_treated_rows():
    constraints, covered = gbnx.Constraints(tiers=["k", "y"]), []
    for seed in range(100):
        flag = 1.0 * (np.arange(100) < 2)
        table = pd.DataFrame(
            {"k": flag, "y": 3 * flag + np.random.default_rng(seed).normal(size=100)}
        )
        low, high = gbnx.estimate_effect(
            table,
            "k",
            "y",
            structure=gbnx.hill_climb,
            constraints=constraints,
            replicates=200,
            seed=0,
        ).interval
        covered.append(low < 3 < high)
    assert np.mean(covered) >= 0.9


def test_reverse_path_gives_zero_effect(collider):
    effect = gbnx.estimate_effect(gbnx.Moments.from_table(collider), "d", "a", structure=TRUTH)
    assert (effect.estimate, effect.interval, effect.no_path) == (0, (0, 0), 1)


def test_missing_values_widen_the_interval():
    collider = gbnx.sample(gbnx.random_network(TRUTH, slopes=(1, 1), seed=0), 2000, seed=0)
    incomplete = collider.mask(np.random.default_rng(0).random(collider.shape) < 0.3)
    for structure in (TRUTH, gbnx.learn):
        run = partial(gbnx.estimate_effect, structure=structure, missing="em", seed=0)
        constraints = gbnx.Constraints(tiers=[["a", "b"], "c", "d"], forbidden=[("a", "d")])
        full, imputed = (
            run(t, "a", "d", constraints=constraints).interval for t in (collider, incomplete)
        )
        assert np.ptp(imputed) > 1.1 * np.ptp(full)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ("aa", {}, "both the cause and the outcome"),
        ("aD", {}, "Did you mean 'd'"),
        ("ad", {"level": 95}, "level"),
        ("ad", {"contrast": (1, 1)}, "two different values"),
        ("ad", {"contrast": ("low", "high")}, "two different values"),
        ("ad", {"contrast": 3}, "two different values"),
        ("ad", {"outcome_level": 1}, "has no levels"),
    ],
)
def test_invalid_arguments_raise(collider, arguments, options, message):
    with pytest.raises(ValueError, match=message):
        gbnx.estimate_effect(collider, *arguments, **options)


def test_datetime_index_preserves_categorical_kinds():
    rng = np.random.default_rng(0)
    site = rng.integers(1, 4, 400)
    x = 2.0 * (site == 2) + rng.normal(size=400)
    y = 4.0 * (site == 2) + x + rng.normal(size=400)
    data = pd.DataFrame(
        {"site": pd.Categorical(site), "x": x, "y": y, "walk": rng.normal(size=400).cumsum()},
        pd.date_range("2020-01-01", periods=400),
    )
    G = nx.DiGraph([("site", "x"), ("site", "y"), ("x", "y")])
    detected, explicit = (
        gbnx.estimate_effect(table, "site", "y", structure=G, contrast=(1, 3), seed=0)
        for table in (data, gbnx.Dataset(data[list(G)], time=data.index))
    )
    assert detected.estimate == pytest.approx(explicit.estimate)
    with pytest.raises(ValueError, match="is not a level of 'site'"):
        gbnx.estimate_effect(data, "site", "y", structure=G, contrast=(1, 2.5))


@pytest.mark.filterwarnings("ignore::gbnx.GbnxWarning")
def test_log_term_accepts_negative_imputed_values():
    rng = np.random.default_rng(0)
    z, e, f = rng.normal(size=(3, 400))
    table = pd.DataFrame({"z": np.exp(z), "x": z + e, "y": 3 * z + e + f})
    table[["z", "y"]] = table[["z", "y"]].mask(rng.random((400, 2)) < [0.01, 0.1])
    constraints = gbnx.Constraints(tiers=["z", "x", "y"])
    for seed in range(4):
        effect = gbnx.estimate_effect(
            table, "x", "y", constraints=constraints, missing="em", seed=seed
        )
        assert effect.estimate == pytest.approx(1, abs=0.2)
