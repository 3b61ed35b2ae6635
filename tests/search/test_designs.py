"""Learning from rows that are grouped, in time, weighted or set by experiment."""

from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from joblib import parallel_config

import gbnx
from benchmarks import designs, row_designs
from gbnx import Dataset

LEARNERS = [
    "learn",
    "exact_search",
    "order_search",
    "hill_climb",
    "mmhc",
    "pc",
    "grow_shrink",
    "iamb",
    "fast_iamb",
    "inter_iamb",
]


def get_links(arcs):
    return set(map(frozenset, arcs))


def simulate_design(name, seed, **options):
    table = designs.DESIGNS[name](np.random.default_rng(seed))
    return Dataset(table.frame, **table.options, **options), table.arcs


def compute_error_rates(name, learner, tables):
    """Return the share of unrelated pairs that are linked, and of true links that are found."""
    rates = []
    for seed in range(1000, 1000 + tables):
        data, arcs = simulate_design(name, seed)
        rates.append(designs.compute_link_rates(learner(data), data, arcs))
    return np.mean(rates, axis=0)


@pytest.mark.parametrize("name", [name for name in designs.DESIGNS if "columns" not in name])
def test_false_links_are_as_rare_as_on_independent_rows(name):
    false_rate, recall = compute_error_rates(name, gbnx.learn, 20)
    assert false_rate < 0.015  # On independent rows it is 0.005, give or take 0.004.
    assert recall > 0.9


def test_group_level_columns_are_learned_as_in_a_table_with_a_row_for_each_group():
    def generate_link_rates(simulate):
        for seed in range(1000, 1060):
            frame, options, arcs = simulate(np.random.default_rng(seed))
            data = Dataset(frame, **options)
            yield designs.compute_link_rates(gbnx.learn(data), data, arcs)

    grouped = pd.DataFrame(generate_link_rates(designs.simulate_two_levels))
    independent = pd.DataFrame(generate_link_rates(partial(designs.simulate_independent, rows=60)))
    assert grouped[0].mean() < independent[0].mean() + 2 * np.hypot(
        grouped[0].sem(), independent[0].sem()
    )
    assert grouped[1].mean() > 0.9


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("name", ["columns of the group", "trends", "weights", "experiment"])
def test_every_learner_follows_the_design(name, learner):
    false_rate, recall = compute_error_rates(name, getattr(gbnx, learner), 8)
    assert false_rate < 0.08  # The tests are made at 5%.
    assert recall > 0.9


def test_repeated_visits_give_no_links():
    linked = 0
    for seed in range(50):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(2 * rng.normal(size=(40, 5)).repeat(10, 0) + rng.normal(size=(400, 5)))
        frame["patient_id"] = np.arange(40).repeat(10)
        linked += gbnx.learn(Dataset(frame, groups="patient_id")).size() > 0
    assert linked <= 4


def test_gdp_is_not_linked_to_a_random_walk():
    frame, linked = sm.datasets.macrodata.load_pandas().data[["realgdp"]], 0
    for seed in range(100):
        walk = np.random.default_rng(seed).normal(size=len(frame)).cumsum()
        G = gbnx.learn(Dataset(frame.assign(walk=walk), time=np.arange(len(frame))))
        linked += any(u[:4] != v[:4] for u, v in G.edges)
    assert linked <= 5


def test_a_test_within_groups_is_that_of_fixed_effects():
    table = designs.simulate_groups(np.random.default_rng(0), 6, 12)
    result = gbnx.independence_test(Dataset(table.frame, groups="who"), "x0", "x2", "x1")
    fitted = smf.ols("x2 ~ x0 + x1 + C(who)", table.frame).fit()
    assert (result.df, result.t_value) == pytest.approx((fitted.df_resid, fitted.tvalues["x0"]))


def test_a_column_of_the_group_has_a_row_of_evidence_for_each():
    table = designs.simulate_two_levels(np.random.default_rng(0))
    data, means = Dataset(table.frame, groups="who"), table.frame.groupby("who").mean()
    result = gbnx.independence_test(data, "z0", "x1", "x0")
    assert result.df == 57
    assert result.p_value == pytest.approx(smf.ols("x1 ~ z0 + x0", means).fit().pvalues["z0"])

    def compute_gain(table):
        G = nx.DiGraph([("z0", "x0"), ("x0", "x1")])
        return gbnx.score(G, table) - gbnx.score(nx.restricted_view(G, [], [("z0", "x0")]), table)

    assert compute_gain(data) == pytest.approx(compute_gain(means))
    assert gbnx.learn_markov_blanket(data, "x0", alpha=0.01) == {"z0", "x1"}


def test_a_test_in_time_is_that_of_a_regression_on_lags_and_trend():
    frame = designs.simulate_series(np.random.default_rng(0), autocorrelation=0.3).frame
    result = gbnx.independence_test(Dataset(frame, time="t"), "x0", "x1")
    frame = frame.assign(a=frame.x0.shift(), b=frame.x1.shift())
    assert result.t_value == pytest.approx(
        smf.ols("x1 ~ x0 + a + b + t", frame).fit().tvalues["x0"]
    )


def test_weights_count_by_their_effective_number_whatever_their_scale():
    frame = designs.simulate_weights(np.random.default_rng(0)).frame
    small_weights, large_weights = (
        Dataset(frame.assign(w=frame.w * k), weights="w") for k in (1e-200, 1e200)
    )
    result = gbnx.independence_test(small_weights, "x3", "x4")
    covariance = np.cov(frame.x3, frame.x4, aweights=frame.w)
    assert result.partial_correlation == pytest.approx(
        covariance[0, 1] / np.sqrt(covariance.diagonal().prod())
    )
    assert result.df == round(frame.w.sum() ** 2 / (frame.w**2).sum()) - 2
    G = gbnx.learn(small_weights)
    assert list(G.edges) == list(gbnx.learn(large_weights).edges)
    assert gbnx.score(G, small_weights) == pytest.approx(gbnx.score(G, large_weights))


def test_em_takes_a_weight_as_it_takes_repeated_rows():
    rng = np.random.default_rng(0)
    frame = designs.add_missing_values(rng, designs.simulate_independent(rng), 0.2).frame
    counts = rng.integers(1, 5, len(frame))
    weighted = gbnx.independence_test(Dataset(frame, weights=counts, missing="em"), "x0", "x1")
    repeated = gbnx.independence_test(
        frame.loc[frame.index.repeat(counts), :"x1"], "x0", "x1", missing="em"
    )
    assert weighted.partial_correlation == pytest.approx(repeated.partial_correlation, abs=2e-3)


@pytest.mark.parametrize("learner", LEARNERS)
def test_an_experiment_orients_links(learner):
    a, e, f, forced = np.random.default_rng(0).normal(size=(4, 1000))
    was_set = np.arange(1000) < 500
    b = np.where(was_set, forced, a + e)
    frame = pd.DataFrame({"c": b + f, "b": b, "a": a})
    G = getattr(gbnx, learner)(Dataset(frame, intervened={"b": was_set}))
    assert sorted(G.edges(data="compelled")) == [("a", "b", True), ("b", "c", True)]


def test_two_intervened_rows_orient_nothing():
    a, e = np.random.default_rng(0).normal(size=(2, 500))
    data = Dataset(pd.DataFrame({"a": a, "b": a / 2 + e}), intervened={"a": np.arange(500) < 2})
    assert [compelled for *_, compelled in gbnx.learn(data).edges(data="compelled")] == [False]


def test_a_node_is_scored_without_the_rows_in_which_it_was_set():
    table = designs.simulate_experiment(np.random.default_rng(0))
    G, retained = nx.DiGraph(table.arcs), ~table.options["intervened"]["x1"]
    scores = gbnx.score(G, Dataset(table.frame, **table.options), by_node=True)
    assert scores["x1"] == pytest.approx(gbnx.score(G, table.frame[retained], by_node=True)["x1"])
    assert scores["x2"] == pytest.approx(gbnx.score(G, table.frame, by_node=True)["x2"])


def test_order_search_reaches_the_exact_score_of_an_experiment():
    data, _ = simulate_design("experiment", 3)
    best = gbnx.exact_search(data, score="bic")
    result = gbnx.order_search(data, score="bic", restarts=5, seed=0)
    assert result.graph["score_value"] == pytest.approx(gbnx.score(best, data))


def test_a_randomised_column_has_no_parents():
    table = designs.simulate_independent(np.random.default_rng(0))
    G = gbnx.pc(Dataset(table.frame, intervened={"x0": np.ones(400, bool)}), alpha=0.01)
    assert sorted(G.edges(data="compelled")) == [("x0", "x1", True), ("x1", "x2", True)]


def test_lags_have_no_parents():
    data, _ = simulate_design("autoregressions", 0)
    for learner in gbnx.learn, gbnx.pc:
        assert not any(head in data.design.lagged for _, head in learner(data).edges)
    with pytest.raises(ValueError, match="is an earlier value"):
        gbnx.learn(data, constraints=gbnx.Constraints(required=[("x0", "x1[t-1]")]))


def test_tiers_can_make_a_column_of_the_group_an_effect():
    data, _ = simulate_design("columns of the group", 0)
    G = gbnx.learn(data, constraints=gbnx.Constraints(tiers=["x0", "z0"]))
    assert G.has_edge("x0", "z0")


def simulate_all_designs(seed):
    """Visits with weights, missing values, group- and row-level categories, and interventions."""
    rng = np.random.default_rng(seed)
    groups, size = 120, 8
    shape = groups, size
    arm, forced = rng.integers(3, size=(groups, 1)), rng.random(shape) < 0.3

    def draw_noise():
        return rng.normal(size=shape) + rng.normal(size=(groups, 1))

    a = draw_noise() + np.array([0, 3, 1])[arm]
    b = np.where(forced, rng.normal(size=shape), a + draw_noise())
    c = draw_noise() + np.c_[np.zeros(groups), b[:, :-1]]
    mood = np.array(["low", "odd", "up"])[np.digitize(c + draw_noise(), [0, 2.5])]
    columns = {
        "a": a,
        "b": b,
        "c": c,
        "d": draw_noise(),
        "mood": mood,
        "w": rng.uniform(1, 3, shape),
    }
    columns |= {"arm": np.array(list("pqr"))[arm], "who": np.arange(groups)[:, None]}
    columns |= {"t": np.arange(size), "forced": forced}
    frame = pd.DataFrame({k: np.broadcast_to(v, shape).ravel() for k, v in columns.items()})
    frame["d"] = frame.d.mask(rng.random(len(frame)) < 0.1)
    options = {"groups": "who", "time": "t", "weights": "w", "intervened": {"b": "forced"}}
    return frame, options | {"missing": "em"}


@pytest.mark.parametrize("learner", ["learn", "hill_climb", "pc"])
def test_all_designs_at_once_on_a_mixed_table_in_any_order(learner):
    frame, options = simulate_all_designs(0)
    learner = partial(gbnx.pc, alpha=0.01) if learner == "pc" else getattr(gbnx, learner)
    G = learner(Dataset(frame, **options))
    true = get_links([("arm", "a"), ("a", "b"), ("b[t-1]", "c"), ("c", "mood")])
    assert true <= get_links(G.edges)
    assert len(get_links(G.edges) - true) <= 2
    assert set(learner(Dataset(frame.sample(frac=1, random_state=0), **options)).edges) == set(
        G.edges
    )


@pytest.mark.parametrize(
    "name",
    [
        "40 groups of 10",
        "3 groups of 130",
        "columns of the group",
        "trends",
        "40 series of 12",
        "weights",
        "experiment",
    ],
)
def test_the_averaged_network_follows_the_design(name):
    def learn_averaged(data):
        return gbnx.average(gbnx.bootstrap(data, replicates=20, seed=0))

    false_rate, recall = compute_error_rates(name, learn_averaged, 4)
    assert false_rate < 0.05
    assert recall == 1


def test_sachs_is_near_the_consensus_within_its_conditions(shared):
    consensus, tables = row_designs.build_sachs_tables(shared / "data")
    for design in "groups", "groups and targets":
        assert gbnx.shd(consensus, gbnx.learn(tables[design]())) <= 14


def test_moments_cannot_hold_a_design():
    with pytest.raises(ValueError, match="Pass the Dataset itself"):
        gbnx.Moments.from_table(simulate_design("weights", 0)[0])


def test_a_user_score_gets_rows_net_of_their_group():
    data, arcs = simulate_design("40 groups of 10", 0)

    @gbnx.FromRows
    def user_learner(rows):
        r = rows.corr()
        return lambda node, parents: sum(r.at[node, u] ** 2 - 0.08 for u in parents)

    assert get_links(gbnx.hill_climb(data, score=user_learner).edges) == get_links(arcs)


def test_resamples_take_whole_groups_and_a_user_learner_keeps_the_design():
    table, resamples = designs.simulate_groups(np.random.default_rng(0)), []
    owner = dict(zip(table.frame.x5, table.frame.who, strict=True))

    def user_learner(rows):
        resamples.append(rows.x5.map(owner).value_counts())
        return gbnx.learn(rows)

    data = Dataset(table.frame, groups="who")
    strengths = gbnx.bootstrap(data, user_learner, replicates=8, seed=0)
    assert all((counts % 10 == 0).all() and len(counts) < 40 for counts in resamples)
    assert get_links(gbnx.average(strengths).edges) == get_links(table.arcs)


def test_workers_change_nothing():
    data, _ = simulate_design("autoregressions", 0)
    run = partial(gbnx.bootstrap, data, gbnx.hill_climb, replicates=12, seed=0, half=True)
    distributed = pytest.importorskip("dask.distributed")
    expected = run()
    with distributed.Client(processes=False, dashboard_address=None), parallel_config("dask"):
        pd.testing.assert_frame_equal(run(n_jobs=2), expected)


@pytest.mark.parametrize("name", ["columns of the group", "random walks", "experiment"])
def test_a_true_graph_passes_its_check_and_a_false_one_fails(name):
    rejected = []
    for seed in range(10):
        data, arcs = simulate_design(name, seed)
        (G := nx.DiGraph(arcs)).add_nodes_from(data.nodes)
        rejected.append(gbnx.check_graph(G, data).rejected)
    assert sum(rejected) <= 2
    G.remove_edge("x0", "x1")
    assert gbnx.check_graph(G, data).rejected


@pytest.mark.parametrize("seed", range(5))
def test_a_risk_that_saturates_in_some_groups_is_not_linked_to_its_sibling(seed):
    rng = np.random.default_rng(seed)
    x = 2.5 * rng.normal(size=150).repeat(12) + 2 * rng.normal(size=1800)
    frame = pd.DataFrame({"x": x, "sibling": x + rng.normal(size=1800)})
    frame["ill"] = rng.logistic(size=1800) < x
    frame["extreme"] = rng.logistic(size=1800) < x**2 / 4 - 2
    G = gbnx.learn(Dataset(frame, groups=np.arange(1800) // 12))
    assert set(map(frozenset, G.edges)) == {frozenset(("x", v)) for v in frame.columns[1:]}


def simulate_unrelated_series(seed, shape, autocorrelation, **options):
    """Return a Dataset of autoregressions, of `shape` (groups, steps, columns)."""
    groups, length, columns = shape
    noise = np.random.default_rng(seed).normal(size=(groups, length + 30, columns))
    values = designs.apply_autoregression(noise, autocorrelation).reshape(-1, columns)
    who, time = np.divmod(np.arange(len(values)), length)
    frame = pd.DataFrame(values).add_prefix("x")
    return Dataset(frame, groups=groups > 1 and who, time=time, kinds="gaussian", **options)


@pytest.mark.parametrize(
    ("shape", "autocorrelation", "lags"),
    [((1, 60, 20), 0.9, 0), ((1, 60, 20), 0.9, 1), ((200, 4, 6), 0.5, 1), ((100, 6, 6), 1.0, 1)],
)
def test_wide_series_and_short_panels_get_few_false_links(shape, autocorrelation, lags):
    rates = []
    for seed in range(10):
        data = simulate_unrelated_series(seed, shape, autocorrelation, lags=lags)
        arcs = gbnx.learn(data).edges
        false_count = sum(tail != f"{head}[t-1]" for tail, head in arcs)
        rates.append(false_count / (shape[2] * (shape[2] - 1) * (0.5 + lags)))
    assert np.mean(rates) < 0.015


def test_a_column_named_like_a_lag_stays_a_node_without_lags():
    x, other, noise = np.random.default_rng(0).normal(size=(3, 200))
    frame = pd.DataFrame({"x": x, "x[t-1]": other, "y": other + noise})
    G = gbnx.learn(Dataset(frame, time=np.arange(200), lags=0))
    assert get_links(G.edges) == get_links([("x[t-1]", "y")])


@pytest.mark.parametrize("max_parents", [1, 2])
def test_group_level_links_respect_the_parent_limit(max_parents):
    for seed in range(5):
        data, _ = simulate_design("columns of 8 groups", seed)
        G = gbnx.hill_climb(data, constraints=gbnx.Constraints(max_parents=max_parents))
        assert nx.is_directed_acyclic_graph(G)
        assert max(degree for _, degree in G.in_degree) <= max_parents
