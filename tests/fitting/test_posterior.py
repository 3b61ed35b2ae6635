import networkx as nx
import numpy as np
import pytest

import gbnx


def test_draws_agree_with_the_model_and_with_least_squares():
    truth = gbnx.random_network(8, degree=4, seed=2)
    data = gbnx.sample(truth, 100, seed=2) + np.arange(8)
    draws, reference = gbnx.posterior(truth, data, seed=1), gbnx.fit(truth, data)
    assert len(draws) == 4000
    for arc in truth.edges:
        column, expected = draws.coefficient[arc], reference.edges[arc]
        assert column.mean() == pytest.approx(draws.model.edges[arc]["coefficient"])
        assert abs(column.mean() - expected["coefficient"]) < 0.07 * expected["std_error"]
        assert column.std() == pytest.approx(expected["std_error"], rel=0.06)
    actual, expected = gbnx.summary(draws), gbnx.summary(reference)
    width = expected["upper"] - expected["lower"]
    for bound in ("lower", "upper"):
        assert (abs(actual[bound] - expected[bound]) < 0.05 * width).all()


def test_nodes_are_drawn_independently_and_repeatably(collider):
    G = nx.DiGraph([("a", "c"), ("b", "d")])
    draws = gbnx.posterior(G, collider, seed=1)
    assert np.corrcoef(draws.sigma.T) == pytest.approx(np.eye(4), abs=0.06)
    assert np.array_equal(gbnx.posterior(G, collider, seed=1).sigma, draws.sigma)
    assert not np.array_equal(gbnx.posterior(G, collider).sigma, draws.sigma)
    assert not G.nodes["a"]


def test_intervals_of_a_path_effect_cover_the_truth():
    truth = gbnx.random_network(nx.DiGraph([("x", "m"), ("m", "y")]), slopes=(0.8, 0.8), seed=0)
    effect, covered = np.prod([slope for *_, slope in truth.edges(data="coefficient")]), []
    for seed in range(600):
        draws = gbnx.posterior(truth, gbnx.sample(truth, 25, seed=seed), draws=1000, seed=seed)
        covered.append(0.025 < np.mean(draws.coefficient.prod(axis=1) < effect) < 0.975)
    assert 0.93 <= np.mean(covered) <= 0.97


def test_priors_by_node_and_an_improper_posterior(collider):
    G, data = nx.DiGraph([("a", "t"), ("b", "t")]), collider.eval("t = a + b")
    with pytest.raises(ValueError, match="posterior for 't' is improper"):
        gbnx.posterior(G, data)
    prior = {"t": gbnx.Prior(shape=1, rate=1)}
    draws = gbnx.posterior(G, gbnx.Moments.from_table(data), prior=prior, seed=1)
    assert np.mean(draws.sigma["t"] ** -2) == pytest.approx(1 + 197 / 2, rel=0.01)
