"""Answers that carry the uncertainty of the parameters."""

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import gbnx


@pytest.fixture
def posterior_and_graphs(dense_reference):
    """A posterior of 40 made-up draws, and the graph of each."""
    rng, model = np.random.default_rng(0), dense_reference.generate_network(2, 5)
    intercept, sigma = rng.normal(0, 0.3, (40, 5)), rng.uniform(0.8, 1.4, (40, 5))
    coefficient = rng.normal(0.5, 0.2, (40, model.number_of_edges()))
    graphs = [model.copy() for _ in range(40)]
    for i, G in enumerate(graphs):
        nx.set_node_attributes(G, dict(zip(model, intercept[i], strict=True)), "intercept")
        nx.set_node_attributes(G, dict(zip(model, sigma[i], strict=True)), "sigma")
        slopes = dict(zip(model.in_edges, coefficient[i], strict=True))
        nx.set_edge_attributes(G, slopes, "coefficient")
    return gbnx.Posterior(model, intercept, sigma, coefficient), graphs


@pytest.mark.parametrize(
    "evidence",
    [{}, {"x1": 2}, {"x1": (2, None)}, {"x1": (2, None), "x2": (0, 1), "x3": 1}],
)
def test_the_answer_is_an_equal_mixture(posterior_and_graphs, evidence):
    posterior, graphs = posterior_and_graphs
    answer, *parts = (gbnx.query(G, given=evidence, do={"x4": 1}) for G in [posterior, *graphs])
    means = np.array([part.mean for part in parts])
    covariance = np.mean([part.covariance for part in parts], axis=0) + np.cov(means.T, ddof=0)
    assert_allclose(answer.mean_draws, means, atol=0.01)
    assert_allclose(answer.mean, means.mean(axis=0), atol=1e-3)
    assert_allclose(answer.covariance, covariance, atol=1e-3)
    assert_allclose(answer.std**2, covariance.diagonal(), atol=1e-3)
    assert answer.std["x4"] == 0
    expected = np.mean([part.evidence_probability for part in parts])
    assert answer.evidence_probability == pytest.approx(expected, rel=1e-3)
    event = {"x0": (None, answer.quantile(0.2)["x0"])}
    assert np.mean([part.probability(event) for part in parts]) == pytest.approx(0.2, abs=2e-3)
    rows = answer.sample(100_001, seed=0)
    assert len(rows) == 100_001
    assert_allclose(rows.cov(), covariance, atol=0.02 * covariance.max())
    assert answer.error > 0
    assert "40 draws" in repr(answer)


def test_a_predicate_weights_the_draws_as_an_interval_does(posterior_and_graphs):
    posterior, _ = posterior_and_graphs
    sampled = gbnx.query(posterior, given=lambda d: d["x1"] > 1)
    exact = gbnx.query(posterior, given={"x1": (1, None)})
    assert_allclose(sampled.mean, exact.mean, atol=0.015)
    assert sampled.evidence_probability == pytest.approx(exact.evidence_probability, rel=0.01)


def test_effects_under_each_draw(posterior_and_graphs):
    posterior, graphs = posterior_and_graphs
    cause, *_, outcome = nx.dag_longest_path(posterior.model)
    expected = [gbnx.total_effect(G, cause, outcome) for G in graphs]
    assert_allclose(gbnx.total_effect(posterior, cause, outcome), expected)


def test_a_posterior_gives_the_prediction_interval_of_least_squares(collider):
    data = collider[["a", "c"]].head(10)
    posterior = gbnx.posterior(nx.DiGraph([("a", "c")]), data, draws=20_000, seed=0)
    line, a = stats.linregress(data["a"], data["c"]), data["a"]
    scale = line.stderr * np.sqrt(a.var(ddof=0) * 11 + (6 - a.mean()) ** 2)
    expected = stats.t.ppf([0.025, 0.975], 8, line.intercept + 6 * line.slope, scale)
    actual = gbnx.query(posterior, "c", given={"a": 6}).quantile([0.025, 0.975])
    assert_allclose(actual["c"], expected, atol=0.08 * scale)
