"""Work that reaches a cap says so, and a request past a limit is refused at once."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gbnx


def test_an_integral_at_its_limit_on_work_warns(dense_reference):
    # Three exact sums leave a tiny triangle, on which few integration points fall.
    slopes = {"s": (1, 1), "t": (1, -2), "u": (-2, 1)}
    arcs = [(u, v, b) for v, pair in slopes.items() for u, b in zip("ab", pair, strict=True)]
    model = dense_reference.build_network(arcs, a=1.0, b=1.0, s=0.0, t=0.0, u=0.0)
    given = dict.fromkeys("ab", (-0.5, 0.5)) | dict.fromkeys("stu", (-1e-4, None))
    with pytest.warns(gbnx.GbnxWarning, match="accurate only to"):
        answer = gbnx.query(model, given=given)
    assert answer.error > 1e-3


@pytest.mark.parametrize("sigma", [1e-4, 1e-5, 1e-9])
def test_rare_intervals_around_a_nearly_exact_sum_give_draws(sum_model, sigma):
    given = {"a": (-3.4, -2.5), "b": (-0.5, None), "t": (4, 4.25)}
    exact = gbnx.query(sum_model, given=given)
    sum_model.nodes["t"]["sigma"] = sigma
    answer = gbnx.query(sum_model, given=given)
    assert answer.log_evidence_probability == pytest.approx(
        exact.log_evidence_probability, abs=1e-3
    )
    assert_allclose((answer.sample(10_000, seed=0).mean() - exact.mean) / exact.std, 0, atol=0.04)


def test_extreme_quantiles_are_found(pair_model):
    levels = [1e-12, 0.5, 1 - 1e-9]
    quantiles = gbnx.query(pair_model, "a", given={"a": (1, None)}).quantile(levels)
    assert_allclose(
        quantiles["a"], stats.norm.isf((1 - np.array(levels)) * stats.norm.sf(1)), 1e-10
    )


def test_rejection_fails_with_its_acceptance_count(pair_model):
    with pytest.raises(ValueError, match=r"too rare.* 0 of [\d,]+ draws"):
        gbnx.sample(pair_model, 10, given=lambda d: d["a"] > 50)


@pytest.mark.parametrize("given", [None, {"a": (0, 1)}, lambda d: d["a"] > 0])
def test_more_rows_than_memory_holds(pair_model, given):
    with pytest.raises(ValueError, match="16,000 GB"):
        gbnx.sample(pair_model, 10**12, given=given)


@pytest.mark.parametrize("unknown", [np.nan, None, pd.NA])
@pytest.mark.parametrize("option", ["given", "do"])
def test_a_missing_value_is_no_evidence(pair_model, option, unknown):
    with pytest.raises(ValueError, match=r"value of 'a' must be a finite number.*Leave out"):
        gbnx.query(pair_model, **{option: {"a": unknown}})
