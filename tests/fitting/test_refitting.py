import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gbnx
from gbnx.data.dataset import as_dataset
from gbnx.data.moments import compute_correlations
from gbnx.families.network import Network
from gbnx.fitting.least_squares import fit_from_moments
from gbnx.fitting.methods import FitOptions
from gbnx.fitting.refitting import refit_network
from gbnx.graphs.arrays import to_matrix

METHODS = ["ols", {}, "ridge", "lasso", "robust", "bayes", lambda X, y: (y.mean(), 0 * X.mean())]


def refit_with(table, dag, method, seed, prior=None):
    return refit_network(table, dag, FitOptions(table.nodes, method, prior=prior, seed=seed))


def assert_same_network(actual, model):
    expected = Network.from_model(model)
    for name in ("edge_offsets", "parent", "coefficient", "intercept", "sigma"):
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), atol=1e-8)
    index = {actual.nodes[v]: i for i, v in enumerate(actual.order)}
    assert all(index[u] < index[v] for u, v in model.edges)


@given(st.integers(0, 10_000), st.integers(1, 9), st.floats(0, 8))
def test_fit_from_moments_equals_fit(seed, nodes, degree):
    truth = gbnx.random_network(nodes, degree=degree, seed=seed)
    data = gbnx.sample(truth, 30, seed=seed) + 1
    actual = fit_from_moments(compute_correlations(data), to_matrix(truth.edges, tuple(truth)))
    assert_same_network(actual, gbnx.fit(truth, data))


@pytest.mark.parametrize("method", METHODS)
def test_refit_network_equals_fit(method):
    truth = gbnx.random_network(6, degree=3, seed=1)
    data = gbnx.sample(truth, 50, seed=1)
    actual = refit_with(as_dataset(data), to_matrix(truth.edges, tuple(truth)), method, 5)
    assert_same_network(actual, gbnx.fit(truth, data, method=method, seed=5))


@pytest.mark.parametrize("method", METHODS[:-1])
@pytest.mark.parametrize("constant", [0.1, np.nan])
def test_constant_and_collinear_columns_of_a_resample_are_no_error(collider, method, constant):
    data = collider[["a"]].assign(flat=constant, copy=2 * collider["a"], b=collider["b"])
    data = data.assign(c=collider["c"], total=data["a"] + data["b"])
    arcs = [(u, "c") for u in data.columns[:4]] + [("a", "flat"), ("a", "total"), ("b", "total")]
    table = as_dataset(data, missing="em")
    actual = refit_with(table, to_matrix(arcs, table.nodes), method, 0)
    a, constant_slope, copy, b = actual.coefficient[
        actual.edge_offsets[4] : actual.edge_offsets[5], 0
    ]
    assert [a + 2 * copy, b] == pytest.approx([1.067, 1.06], abs=0.06)
    assert constant_slope == actual.coefficient[0] == actual.sigma[1] == 0
    assert copy == 0 or method in ("ridge", "lasso")
    assert actual.coefficient[-2:, 0] == pytest.approx([1, 1], abs=1e-3)
    assert actual.sigma[5] < 1e-3


def test_a_prior_follows_the_parents_that_remain(collider):
    table = as_dataset(collider.assign(a=0.0))
    dag = to_matrix([("a", "c"), ("b", "c")], table.nodes)
    prior = {"c": gbnx.Prior(mean=[None, 5, 7], precision=[None, 1e12, 1e12])}
    actual = refit_with(table, dag, "bayes", 0, prior=prior)
    assert actual.coefficient[:, 0] == pytest.approx([0, 7])


@pytest.mark.parametrize("method", METHODS)
def test_more_parents_than_rows(method):
    table = as_dataset(np.random.default_rng(0).normal(size=(4, 7)))
    actual = refit_with(table, np.triu(np.ones((7, 7), bool), 1), method, 0)
    assert np.isfinite([*actual.coefficient, *actual.intercept, *actual.sigma]).all()


def test_collinearity_that_cholesky_misses_is_detected():
    for seed in range(50):
        a, b, y = np.random.default_rng(seed).normal(size=(3, 200))
        sample = compute_correlations(pd.DataFrame(np.c_[1e7 * a, 1e7 * a + 1e3 * b, 1e3 * b, y]))
        actual = fit_from_moments(sample, to_matrix([(0, 3), (1, 3), (2, 3)], sample.nodes))
        assert (actual.coefficient[:, 0] != 0).tolist() == [True, True, False]


def test_a_cycle_is_named(collider):
    sample = compute_correlations(collider)
    with pytest.raises(ValueError, match="cycle"):
        fit_from_moments(sample, to_matrix(nx.cycle_graph("abc", nx.DiGraph).edges, sample.nodes))
