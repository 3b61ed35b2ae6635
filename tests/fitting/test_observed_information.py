import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.tools.numdiff import approx_hess3

import gbnx
from gbnx.fitting.observed_information import compute_observed_information

PAIR = gbnx.random_network(nx.DiGraph([("x", "y")]), slopes=(1, 1), seed=1)
NETWORK = gbnx.random_network(5, degree=3, seed=1)


def mask_at_random(data, rng):
    return data.mask(rng.random(data.shape) < 0.2)


def mask_large_parent_rows(data, rng):
    return data.assign(y=data["y"].mask(data["x"] > 0))


def mask_large_child_rows(data, rng):
    return data.assign(x=data["x"].mask(data["y"] > 0))


@given(st.integers(0, 10_000), st.integers(1, 3))
def test_the_information_is_the_hessian_of_the_likelihood(seed, size):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((8, size)) < 0.3, np.nan, rng.normal(size=(8, size)))
    root = np.tril(rng.normal(size=(size, size)), -1) + np.eye(size)

    def compute_negative_log_likelihood(errors):
        change = np.zeros((size, size))
        change[np.triu_indices(size)] = errors[size:]
        covariance, total = root @ (np.eye(size) + change + change.T) @ root.T, 0.0
        for row in values - root @ errors[:size]:
            is_observed = ~np.isnan(row)
            block = covariance[np.ix_(is_observed, is_observed)]
            total += np.linalg.slogdet(block)[1] + row[is_observed] @ np.linalg.solve(
                block, row[is_observed]
            )
        return total / 2

    actual = compute_observed_information(values, root)
    assert actual == pytest.approx(
        approx_hess3(np.zeros(len(actual)), compute_negative_log_likelihood), abs=1e-3, rel=1e-3
    )


@pytest.mark.parametrize("other_count", [0, 25])
def test_rows_without_the_node_add_nothing(other_count):
    data = mask_large_parent_rows(gbnx.sample(PAIR, 300, seed=1) + np.array([0, 5]), None)
    others = np.random.default_rng(0).normal(size=(300, other_count))
    data = data.join(pd.DataFrame(others).add_prefix("other")[data.y.notna()])
    G = nx.compose(PAIR, nx.empty_graph(data.columns, nx.DiGraph))
    em, dropped = (gbnx.fit(G, data, missing=missing) for missing in ("em", "drop"))
    for name in ("coefficient", "std_error"):
        assert em.edges["x", "y"][name] == pytest.approx(dropped.edges["x", "y"][name], rel=0.01)
    for name in ("intercept", "intercept_std_error", "sigma", "residual_df"):
        assert em.nodes["y"][name] == pytest.approx(dropped.nodes["y"][name], rel=0.01)
    assert em.nodes["x"]["intercept"] == pytest.approx(data["x"].mean())
    assert nx.utils.graphs_equal(dropped, gbnx.fit(G, data.dropna()))


@pytest.mark.parametrize(
    ("truth", "mask_values"),
    [(NETWORK, mask_at_random), (PAIR, mask_large_parent_rows), (PAIR, mask_large_child_rows)],
)
def test_intervals_cover_the_truth(truth, mask_values):
    covered = []
    for seed in range(300):
        rng = np.random.default_rng(seed)
        model = gbnx.fit(truth, mask_values(gbnx.sample(truth, 150, seed=rng), rng), missing="em")
        for u, v, edge in model.edges(data=True):
            error = (edge["coefficient"] - truth.edges[u, v]["coefficient"]) / edge["std_error"]
            covered.append(abs(error) < stats.t.ppf(0.975, model.nodes[v]["residual_df"]))
    assert 0.92 < np.mean(covered) < 0.98


def test_many_parents_need_no_complete_rows():
    truth = gbnx.random_network(nx.DiGraph([(j, "y") for j in range(24)]), seed=1)
    data = mask_at_random(gbnx.sample(truth, 1500, seed=1), np.random.default_rng(2))
    assert len(data.dropna()) < 10
    model = gbnx.fit(truth, data, missing="em")
    errors = [
        (edge["coefficient"] - truth.edges[u, v]["coefficient"]) / edge["std_error"]
        for u, v, edge in model.edges(data=True)
    ]
    assert 0.6 < np.std(errors) < 1.4


@pytest.mark.parametrize("updates", ["block", "single"])
def test_posteriors_and_regression_have_the_same_standard_errors(updates):
    data = mask_large_parent_rows(gbnx.sample(PAIR, 200, seed=1), None) + 0.5
    expected = gbnx.regression(PAIR, data, "y", missing="em")
    edge = gbnx.fit(PAIR, data, missing="em").edges["x", "y"]
    assert expected.bse["x"] == pytest.approx(edge["std_error"], rel=0.01)  # Its df differ by 2.
    trace = gbnx.gibbs_regression(data, "y", missing="em", updates=updates, seed=1).trace
    assert trace.mean().tolist()[:2] == pytest.approx(expected.params.tolist(), abs=0.02)
    assert trace.std().tolist()[:2] == pytest.approx(expected.bse.tolist(), rel=0.06)
    draws = gbnx.posterior(PAIR, data, missing="em", seed=1)
    assert draws.coefficient["x", "y"].std() == pytest.approx(expected.bse["x"], rel=0.06)


@pytest.mark.parametrize("method", ["ols", "ridge", "lasso", "robust", "bayes"])
@pytest.mark.parametrize("missing", ["drop", "em"])
def test_every_method_accepts_missing_values(method, missing):
    data = mask_at_random(gbnx.sample(NETWORK, 3000, seed=1), np.random.default_rng(2))
    actual = gbnx.summary(gbnx.fit(NETWORK, data, method=method, missing=missing))["estimate"]
    expected = gbnx.summary(gbnx.fit(NETWORK, gbnx.sample(NETWORK, 3000, seed=1)))["estimate"]
    assert actual.tolist() == pytest.approx(expected.tolist(), abs=0.15)


def test_a_tight_fit_in_a_table_with_no_complete_rows():
    truth = gbnx.random_network(30, seed=1)
    truth.add_node("tight", intercept=0.0, sigma=0.01)
    truth.add_edge("x0", "tight", coefficient=1.0)
    data = mask_at_random(gbnx.sample(truth, 500, seed=1), np.random.default_rng(2))
    model = gbnx.fit(truth, data, missing="em")
    assert model.nodes["tight"]["sigma"] == pytest.approx(0.01, rel=0.1)


def test_exact_relations_are_detected_despite_missing_values(collider):
    data = mask_at_random(collider.eval("t = a + b"), np.random.default_rng(2))
    total = gbnx.fit(nx.DiGraph([("a", "t"), ("b", "t")]), data, missing="em")
    assert total.nodes["t"]["sigma"] == 0
    with pytest.raises(ValueError, match=r"dependent: t = a \+ b"):
        gbnx.fit(nx.DiGraph([("a", "d"), ("b", "d"), ("t", "d")]), data, missing="em")


def test_moments_record_the_missing_values():
    complete = gbnx.sample(PAIR, 2000, seed=1)
    moments = gbnx.Moments.from_table(
        mask_at_random(complete, np.random.default_rng(2)), missing="em"
    )
    errors = [gbnx.fit(PAIR, data).edges["x", "y"]["std_error"] for data in (moments, complete)]
    assert 1.1 < errors[0] / errors[1] < 1.6


def test_what_was_never_observed_is_named():
    data = gbnx.sample(PAIR, 100, seed=1)
    with pytest.raises(ValueError, match="missing='drop'"):
        gbnx.fit(PAIR, mask_at_random(data, np.random.default_rng(0)))
    with pytest.raises(ValueError, match="no observed value in 'x'"):
        gbnx.fit(PAIR, data.assign(x=np.nan), missing="em")
    disjoint = pd.DataFrame({"x": data["x"][:50], "y": data["y"][50:]})
    for method in ("ols", "ridge", "robust", "bayes"):
        with pytest.raises(ValueError, match="'y'"):
            gbnx.fit(PAIR, disjoint, method=method, missing="em")
