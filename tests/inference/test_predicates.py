"""Conditions that are functions of the draws."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import gbnx


def test_a_predicate_matches_an_interval_on_the_difference(dense_reference):
    model = dense_reference.generate_network(4)
    others = {"x2": (0, None), "x3": 1.0}
    sampled = gbnx.query(
        model, ["x0", "x5"], given=[others, lambda d: d["x0"] > d["x1"]], do={"x4": 1}
    )
    model.add_node("gap", intercept=0.0, sigma=0.0)
    model.add_weighted_edges_from([("x0", "gap", 1), ("x1", "gap", -1)], weight="coefficient")
    exact = gbnx.query(model, ["x0", "x5"], given=others | {"gap": (0, None)}, do={"x4": 1})
    assert 0 < sampled.error < 0.02
    assert sampled.evidence_probability == pytest.approx(exact.evidence_probability, sampled.error)
    assert_allclose((sampled.mean - exact.mean) / exact.std, 0, atol=sampled.error)
    assert_allclose(sampled.std, exact.std, rtol=sampled.error)
    assert_allclose(sampled.covariance, exact.covariance, atol=0.02 * exact.std.max() ** 2)
    assert_allclose(sampled.quantile(0.3), exact.quantile(0.3), atol=0.02 * exact.std.max())
    event = {"x5": (exact.mean["x5"], None)}
    assert sampled.probability(event) == pytest.approx(exact.probability(event), abs=0.005)


def test_all_samples_are_returned_and_answers_repeat(pair_model):
    def is_selected(draws):
        return draws["b"] > draws["a"] + 2.5

    rows = gbnx.sample(pair_model, 5000, given=is_selected, seed=1)
    assert len(rows) == 5000
    assert is_selected(rows).all()
    first, second = (gbnx.query(pair_model, given=lambda d: d["a"] > d["b"]).mean for _ in range(2))
    assert first.equals(second)


def test_a_rare_predicate_is_refused(pair_model):
    with pytest.raises(ValueError, match=r"too rare.*0 of"):
        gbnx.query(pair_model, given=lambda d: d["a"] > 7)
    with pytest.raises(ValueError, match="too rare"):
        gbnx.sample(pair_model, 1000, given=lambda d: d["a"] > 7)


@pytest.mark.parametrize("condition", [lambda d: d["a"], lambda d: True, lambda d: d > np.pi])
def test_a_predicate_must_return_a_boolean_per_row(pair_model, condition):
    with pytest.raises(ValueError, match="True or False for each row"):
        gbnx.sample(pair_model, 5, given=condition)
