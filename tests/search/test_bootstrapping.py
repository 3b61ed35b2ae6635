import itertools
from dataclasses import replace
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gbnx
from tests.brute_force import (
    LEARNERS,
    draw_true_constraints,
    obeys_constraints,
    simulate_table,
    to_arc_set,
)


def index_by_arc(strengths):
    return strengths.set_index(["from", "to"])


def build_strengths(*rows):
    return pd.DataFrame(rows, columns=["from", "to", "strength", "direction"])


@pytest.mark.parametrize("shuffle", [True, False])
def test_strengths_match_bnlearn(dental, dental_constraints, reference, shuffle):
    stored = reference["boot_strength_5000" + ("" if shuffle else "_no_shuffle")]
    expected = index_by_arc(pd.DataFrame(stored["rows"]))
    actual = index_by_arc(
        gbnx.bootstrap(
            dental,
            gbnx.hill_climb,
            constraints=dental_constraints,
            replicates=5000,
            shuffle=shuffle,
            seed=1,
        )
    )
    assert list(actual.index) == list(expected.index)
    assert (actual.strength - expected.strength).abs().max() < 0.04
    assert (actual.direction - expected.direction)[expected.strength > 0.5].abs().max() < 0.04


@pytest.mark.parametrize("key", ["5000", "5000_no_shuffle", "200"])
def test_averages_match_bnlearn(reference, dental_constraints, key):
    stored = reference[f"boot_strength_{key}"]
    strengths = pd.DataFrame(stored["rows"])
    for threshold in (0.75, 0.85):
        G = gbnx.average(strengths, threshold=threshold)
        assert set(G.edges) == to_arc_set(stored["averaged"][str(threshold)]["arcs"])
    G = gbnx.average(strengths)
    assert obeys_constraints(G, dental_constraints)
    assert G.has_edge("dCoA", "dCoGo")


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("half", [False, True])
def test_the_array_path_equals_calling_the_learner(name, half):
    truth, table = simulate_table(7, 150, seed=5)
    learner = getattr(gbnx, name)
    # Otherwise a call of learn would choose scales afresh, where the array path shares one choice.
    table = gbnx.Dataset(table, kinds="gaussian")
    run = partial(gbnx.bootstrap, table, replicates=15, half=half, seed=2)
    constraints = draw_true_constraints(truth, 1)
    constraints = replace(constraints, required_links=()) if half else constraints
    expected = run(
        lambda rows, constraints: learner(rows, constraints=constraints), constraints=constraints
    )
    pd.testing.assert_frame_equal(run(learner, constraints=constraints), expected)
    pd.testing.assert_frame_equal(
        run(partial(learner, constraints=constraints), n_jobs=2), expected
    )


def test_options_are_bound_by_partial(collider):
    learner = partial(gbnx.hill_climb, score="aic", tabu=3, arc_penalty=1e4)
    assert not gbnx.bootstrap(collider, learner, replicates=5).strength.any()
    with pytest.raises(TypeError, match="tabo"):
        gbnx.bootstrap(collider, partial(gbnx.hill_climb, tabo=3))


def test_open_directions_count_half(collider):
    chain = nx.DiGraph([("a", "c"), ("c", "d")])
    actual = index_by_arc(gbnx.bootstrap(collider, lambda rows: chain, replicates=3)).iloc[:, :3]
    assert tuple(actual.loc["c", "a"]) == (1, 0.5, 3)
    assert tuple(actual.loc["a", "b"]) == (0, 0, 3)
    with pytest.raises(ValueError, match="learner's graph breaks the constraints: 'a' -> 'c'"):
        gbnx.bootstrap(collider, lambda rows: chain, constraints=gbnx.Constraints(tiers=["c", "a"]))


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_rare_indicator_is_counted_where_it_varies(collider, wrapped):
    flag = 1.0 * (collider.index < 1)
    table = collider.assign(k=flag, d=collider.d + 20 * flag, j=1.0 * (collider.index < 2))
    constraints = gbnx.Constraints(tiers=["k", "d"], forbidden_links=[("j", "d")])
    learner = partial(gbnx.hill_climb, constraints=constraints)
    actual = gbnx.bootstrap(table, (lambda rows: learner(rows)) if wrapped else learner, seed=0)
    assert index_by_arc(actual).strength["k", "d"] == 1
    assert 100 < index_by_arc(actual).replicates["k", "d"] < 150
    assert index_by_arc(actual).replicates["c", "d"] == 200


def test_half_samples_find_less_in_noise():
    table = np.random.default_rng(0).normal(size=(1000, 20))
    full, half = (
        gbnx.bootstrap(table, gbnx.hill_climb, half=half, seed=0).strength.sum() / 2
        for half in (False, True)
    )
    assert half < 4 < 8 < full


def test_wide_noise_averages_to_almost_nothing():
    table = np.random.default_rng(0).normal(size=(20, 30))
    assert len(gbnx.average(gbnx.bootstrap(table, replicates=20, seed=0)).edges) <= 2


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("threshold", [None, 0])
@pytest.mark.parametrize("missing_share", [0, 0.1])
def test_a_stored_table_gives_the_same_average(collider, tmp_path, form, threshold, missing_share):
    constraints = gbnx.Constraints(tiers=["a", ["c", "d"]], required=[("a", "b")], max_parents=1)
    data = gbnx.Dataset(
        collider.mask(np.random.default_rng(0).random(collider.shape) < missing_share), missing="em"
    )
    strengths = gbnx.bootstrap(
        data, gbnx.hill_climb, constraints=constraints, replicates=20, seed=0
    )
    assert not strengths.attrs
    getattr(strengths, f"to_{form}")(tmp_path / "s")
    G = gbnx.average(getattr(pd, f"read_{form}")(tmp_path / "s"), threshold=threshold)
    assert obeys_constraints(G, constraints)
    assert (G.graph["rows"], G.graph["replicates"]) == (200, 20)
    assert nx.utils.graphs_equal(
        G, gbnx.average(strengths, threshold=threshold, constraints=constraints)
    )


def simulate_proxies(seed):
    """Five measurements of one quantity, and an outcome of that quantity."""
    a, *noise = np.random.default_rng(seed).normal(size=(7, 300))
    return pd.DataFrame({f"x{i}": a + 0.1 * noise[i] for i in range(5)} | {"y": a + noise[5]})


def test_a_dependence_that_is_shared_among_links_is_kept():
    isolated_count = 0
    for seed in range(8):
        data = simulate_proxies(seed)
        strengths = gbnx.bootstrap(data, replicates=100, seed=seed)
        G = gbnx.average(strengths)
        conditional_mean = gbnx.query(gbnx.fit(G, data), "y", given={"x0": 2}).mean["y"]
        assert conditional_mean == pytest.approx(
            np.polyval(np.polyfit(data.x0, data.y, 1), 2), abs=0.05
        )
        assert G.degree["y"] == 1
        isolated_count += gbnx.average(strengths, threshold=0.5).degree["y"] == 0
    assert isolated_count >= 2


def test_a_table_without_every_correlation_is_cut_at_a_half():
    strengths = gbnx.bootstrap(simulate_proxies(0), replicates=50, seed=0)
    expected = set(gbnx.average(strengths, threshold=0.5).edges)
    for part in (strengths.iloc[:, :4], strengths.query("strength > 0.3")):
        G = gbnx.average(part)
        assert set(G.edges) == expected
        assert G.graph["threshold"] == 0.5


@pytest.mark.parametrize("seed", range(10))
def test_added_links_obey_the_constraints(seed):
    truth, table = simulate_table(7, 40, seed=seed)
    constraints = draw_true_constraints(truth, seed)
    strengths = gbnx.bootstrap(table, constraints=constraints, replicates=20, seed=seed)
    G = gbnx.average(strengths)
    assert obeys_constraints(G, constraints)
    for u, v, direction in gbnx.average(strengths, threshold=0.5).edges(data="direction"):
        assert G.has_edge(u, v) or (direction <= 0.6 and G.has_edge(v, u))


def test_a_small_direction_majority_makes_no_collider():
    chain = build_strengths(("a", "b", 1, 0.58), ("c", "b", 1, 0.55), ("a", "c", 0, 0))
    chain = chain.assign(correlation=[0.5, 0.5, 0.25], rows=300)
    assert gbnx.average(chain, threshold=0.5).in_degree("b") == 2
    assert set(gbnx.average(chain).edges) == {("a", "b"), ("b", "c")}


def test_an_added_link_is_removed_when_later_ones_make_it_redundant():
    # The proxy is the best single predictor of y, but adds nothing to a and b.
    a, b, e, f = np.random.default_rng(0).normal(size=(4, 500))
    r = pd.DataFrame({"a": a, "b": b, "proxy": a + b + e / 2, "y": a + b + f / 2}).corr()
    certain_rows = [("a", "proxy", 1, 1), ("b", "proxy", 1, 1), ("a", "b", 0, 0)]
    table = build_strengths(*certain_rows, *((u, "y", 0.4, 1) for u in ("a", "b", "proxy")))
    table["correlation"] = [r.at[u, v] for u, v in zip(table["from"], table["to"], strict=True)]
    assert set(gbnx.average(table.assign(rows=500)).pred["y"]) == {"a", "b"}


def test_a_single_column_keeps_its_node(collider):
    G = gbnx.average(gbnx.bootstrap(collider[["a"]], replicates=2))
    assert (list(G), G.size()) == (["a"], 0)


@given(st.integers(0, 10_000), st.sampled_from([0, 0.5, 1]))
def test_any_table_averages_to_a_dag_within_the_constraints(seed, threshold):
    rng = np.random.default_rng(seed)
    G = gbnx.random_dag(6, degree=3, seed=seed)
    rows = [(*pair, *rng.integers(0, 5, 2) / 4) for pair in itertools.combinations(G, 2)]
    constraints = draw_true_constraints(G, seed)
    assert obeys_constraints(
        gbnx.average(build_strengths(*rows), threshold=threshold, constraints=constraints),
        constraints,
    )


def test_the_weakest_arc_of_a_cycle_is_reversed_or_dropped():
    strong = ("a", "b", 1.0, 1.0), ("b", "c", 0.9, 1.0)
    G = gbnx.average(build_strengths(*strong, ("c", "a", 0.8, 0.7)))
    assert G.edges["a", "c"] == {
        "strength": 0.8,
        "direction": pytest.approx(0.3),
        "compelled": False,
    }
    assert G.graph["reversed"] == "a -> c"
    G = gbnx.average(build_strengths(*strong, ("c", "a", 0.8, 1.0)))
    assert (len(G.edges), G.graph["left_out"]) == (2, "c -> a")


def test_open_links_make_no_collider():
    G = gbnx.average(build_strengths(("a", "c", 1, 0.5), ("b", "d", 1, 0.5), ("d", "c", 1, 0.5)))
    assert len(G.edges) == 3
    assert not list(nx.dag.v_structures(G))
    assert not any(compelled for *_, compelled in G.edges(data="compelled"))


def test_a_threshold_is_strict_and_tolerates_rounding():
    strengths = build_strengths(("a", "b", 0.8500000000000001, 1), ("b", "c", 1, 1))
    assert list(gbnx.average(strengths, threshold=0.85).edges) == [("b", "c")]
    assert list(gbnx.average(strengths, threshold=1).edges) == [("b", "c")]
    with pytest.raises(ValueError, match="between 0 and 1"):
        gbnx.average(strengths, threshold=85)
    with pytest.raises(TypeError, match="threshold must be a number"):
        gbnx.average(strengths, threshold="0.5")
    with pytest.raises(ValueError, match="'a' -> 'b'"):
        gbnx.average(build_strengths(("a", "b", 85, 1)))


def test_terms_are_selected_for_the_averaged_directions():
    rng = np.random.default_rng(0)
    site = rng.integers(0, 3, 900)
    y = np.array([0, 1, 0.3])[site] + rng.normal(size=900) * np.array([0.6, 1, 0.6])[site]
    for names in ["y", "site"], ["site", "y"]:
        table = pd.DataFrame({"y": y, "site": np.array(list("ABC"))[site]})[names]
        G = gbnx.average(gbnx.bootstrap(table, replicates=10, seed=0))
        assert G.edges["site", "y"].get("sigma_by_level")
