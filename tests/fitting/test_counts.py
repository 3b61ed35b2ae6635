"""Every way of fitting a count node, which stands for any family that is not normal."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit

import gbnx
from gbnx.families.registry import read_node_model

CHAIN = nx.DiGraph([("x", "visits"), ("visits", "y")])


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    visits = rng.poisson(np.exp(1 + x / 2) * rng.gamma(4, 1 / 4, 400))
    return pd.DataFrame({"x": x, "visits": visits, "y": visits / 2 + rng.normal(size=400)})


def build_dataset(frame, **options):
    return gbnx.Dataset(frame, kinds={"visits": "count"}, **options)


def test_the_summary_and_the_posterior_match_statsmodels(frame):
    alpha = sm.NegativeBinomial(frame.visits, sm.add_constant(frame.x)).fit(disp=0).params["alpha"]
    family = sm.families.NegativeBinomial(alpha=alpha)
    expected = sm.GLM(frame.visits, sm.add_constant(frame.x), family).fit()
    data = build_dataset(frame)
    for model, tolerance in (
        (gbnx.fit(CHAIN, data), 0.05),
        (gbnx.posterior(CHAIN, data, seed=0), 0.2),
    ):
        rows = gbnx.summary(model, standardised=True).query("node == 'visits'")
        assert rows.term.tolist() == ["intercept", "coefficient", "dispersion"]
        assert set(rows.scale) == {"log"} and np.isnan(rows.lower.iloc[2])
        assert rows[["lower", "upper"]][:2].to_numpy() == pytest.approx(
            expected.conf_int().to_numpy(), abs=tolerance * expected.bse.min()
        )


@pytest.mark.parametrize("method", ["ridge", "lasso"])
def test_a_penalized_fit_meets_its_optimality_condition(frame, method):
    data = build_dataset(frame)
    alpha = read_node_model(gbnx.fit(CHAIN, data), "visits").dispersion.item()
    model = read_node_model(gbnx.fit(CHAIN, data, method=method, penalty=0.2), "visits")
    mean, std = model.mean(frame.x.to_numpy()[None]), frame.x.std(ddof=0)
    gradient = np.mean((frame.visits - mean) / (1 + alpha * mean) * frame.x / std)
    slope = model.coefficients.item() * std
    assert gradient == pytest.approx(0.2 * (slope if method == "ridge" else 1), abs=1e-4)


@pytest.mark.parametrize("design", [{}, {"groups": np.arange(400) // 4}])
def test_em_removes_the_bias_of_missing_counts(frame, design):
    is_missing = np.random.default_rng(1).random(400) < expit(frame.y - 2.5)
    incomplete = build_dataset(frame.assign(visits=frame.visits.mask(is_missing)), **design)
    expected = read_node_model(gbnx.fit(CHAIN, build_dataset(frame, **design)), "visits")
    dropped, em = (
        read_node_model(gbnx.fit(CHAIN, incomplete, missing=m), "visits") for m in ("drop", "em")
    )
    assert dropped.intercepts < expected.intercepts - 4 * expected.std_errors[0]
    assert (np.abs(em.parameters - expected.parameters) < 1.5 * expected.std_errors).all()


def test_cross_validation_equals_a_loop_of_fits(frame):
    result = gbnx.cross_validate(build_dataset(frame), CHAIN, folds=[range(100)])
    model = gbnx.fit(CHAIN, build_dataset(frame[100:]))
    assert result.log_likelihood == pytest.approx(gbnx.log_likelihood(model, frame[:100]).mean())
