"""Interventions, counterfactuals, effects and adjustment."""

import copy
import itertools
import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gbnx

seeds = st.integers(0, 10_000)


def test_intervening_leaves_the_original_and_nothing_stale(pair_model):
    pair_model.nodes["b"].update(intercept_std_error=0.1, colour="red")
    pair_model.graph["score_value"] = -1.0
    before = copy.deepcopy(pair_model)
    after = gbnx.intervene(pair_model, {"b": np.int64(2)})
    assert nx.utils.graphs_equal(pair_model, before)
    assert after.nodes["b"] == {"intercept": 2.0, "sigma": 0.0, "colour": "red"}
    assert type(after.nodes["b"]["intercept"]) is float
    assert not after.edges
    assert not after.graph


@given(seeds)
def test_effects_are_sums_over_paths(dense_reference, seed):
    model = dense_reference.generate_network(seed)
    effects = gbnx.total_effects(model)
    for cause, outcome in itertools.product(["x0", "x1"], model):
        paths = nx.all_simple_edge_paths(model, cause, outcome)
        expected = sum(math.prod(model.edges[arc]["coefficient"] for arc in p) for p in paths)
        assert gbnx.total_effect(model, cause, outcome) == pytest.approx(expected)
        assert effects.loc[cause, outcome] == pytest.approx(expected)
    low, high = (gbnx.query(model, do={"x0": value}).mean for value in (0, 1))
    assert_allclose(high - low, effects.loc["x0"], atol=1e-12)


@given(seeds)
def test_a_counterfactual_replays_the_same_noise(dense_reference, seed):
    model, do = dense_reference.generate_network(seed, exact=0.2), {"x1": 2.0, "x3": -1.0}
    actual = gbnx.sample(model, 4, seed=seed)
    replayed = gbnx.sample(gbnx.intervene(model, do), 4, seed=seed)
    assert_allclose(gbnx.counterfactual(model, actual, do=do), replayed, atol=1e-10)
    single_row = gbnx.counterfactual(model, actual.iloc[2], do=do)
    pd.testing.assert_series_equal(single_row, replayed.iloc[2])


def test_a_partly_observed_case(pair_model):
    # Given b = 4, its own noise is 2 on average.
    assert_allclose(gbnx.counterfactual(pair_model, {"b": 4}, do={"a": 1}), [1, 3])
    assert_allclose(gbnx.counterfactual(pair_model, {"a": None, "b": 4}, do={"a": 1}), [1, 3])
    assert_allclose(gbnx.counterfactual(pair_model, {}, do={"a": 1}), [1, 1])
    table = pd.DataFrame({"id": ["p", "q"], "a": [np.nan, 3], "b": [4, np.nan]}, [5, 6])
    assert_allclose(
        gbnx.counterfactual(pair_model, table, do={"a": 1}).loc[[5, 6]], [[1, 3], [1, 1]]
    )
    assert_allclose(gbnx.counterfactual(pair_model, table.loc[5], do={"a": 1}), [1, 3])


@given(seeds)
def test_adjusting_recovers_the_effect(dense_reference, seed):
    model = dense_reference.generate_network(seed, 8)
    cause, outcome = ("x1", "x0") if model.has_edge("x1", "x0") else ("x0", "x1")
    adjusted = gbnx.adjustment_set(model, cause, outcome)
    covariance = pd.DataFrame(dense_reference.compute_joint(model)[1], list(model), list(model))

    def is_unbiased(others):
        columns = [cause, *others]
        slope = np.linalg.solve(covariance.loc[columns, columns], covariance.loc[columns, outcome])
        return abs(slope[0] - gbnx.total_effect(model, cause, outcome)) < 1e-9

    assert is_unbiased(adjusted)
    assert not any(is_unbiased(adjusted - {node}) for node in adjusted)


def test_adjusting_without_an_unmeasured_node():
    G = nx.DiGraph([("u", "w"), ("w", "x"), ("u", "y"), ("x", "y")])
    assert gbnx.adjustment_set(G, "x", "y", unmeasured="u") == {"w"}
    assert gbnx.adjustment_set(G, "x", "y", unmeasured="w") == {"u"}
    with pytest.raises(ValueError, match="No adjustment"):
        gbnx.adjustment_set(G, "x", "y", unmeasured=["u", "w"])
    with pytest.raises(ValueError, match="'x' is a parent of 'y'"):
        gbnx.adjustment_set(G, "y", "x")
    with pytest.raises(ValueError, match="must differ"):
        gbnx.adjustment_set(G, "x", "x")


def test_bad_input(pair_model, sum_model):
    for call in (
        lambda: gbnx.total_effect(pair_model, "A", "b"),
        lambda: gbnx.intervene(pair_model, {"A": 1}),
        lambda: gbnx.adjustment_set(pair_model, "A", "b"),
        lambda: gbnx.counterfactual(pair_model, {"A": 1}, do={"b": 0}),
    ):
        with pytest.raises(nx.NodeNotFound, match="Did you mean 'a'"):
            call()
    with pytest.raises(ValueError, match="'a' -> 'b' has no coefficient"):
        gbnx.total_effect(nx.DiGraph([("a", "b")]), "a", "b")
    with pytest.raises(ValueError, match="impossible: 't'"):
        gbnx.counterfactual(sum_model, {"a": 1, "b": 1, "t": 3}, do={"a": 0})
