"""Nodes that are neither normal nor finite, against closed forms and sums over their support."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gbnx
from gbnx.data.columns import KINDS
from gbnx.families.registry import FAMILIES

COUNTS = np.arange(400.0)


def get_count_distribution(x):
    """Return the distribution of k in the `chain`: dispersion 1/4 and log mean 1 + x / 2."""
    return stats.nbinom(4, 4 / (4 + np.exp(1 + 0.5 * x)))


@pytest.fixture
def chain():
    """x -> k -> y, in which x is standard normal, k is a count, and y is k plus noise of sd 2."""
    model = nx.DiGraph([("x", "k", {"coefficient": 0.5}), ("k", "y", {"coefficient": 1.0})])
    model.add_node("x", intercept=0.0, sigma=1.0)
    model.add_node("k", kind="count", intercept=1.0, dispersion=0.25)
    model.add_node("y", intercept=0.0, sigma=2.0)
    return model


@pytest.fixture(scope="module")
def joint():
    """A grid of x, and the joint probability of each grid point and count."""
    grid = np.linspace(-8, 8, 321)[:, None]
    return grid, stats.norm.pdf(grid) * 0.05 * get_count_distribution(grid).pmf(COUNTS)


@pytest.fixture
def waiting_time_model():
    """x -> wait -> y, in which wait has a registered family: exponential with log mean x."""

    @gbnx.register_family
    class Exponential(gbnx.Family):
        kind, link, support = "waiting_time", "log", gbnx.Support(lower=0, is_open=True)

        def get_distribution(self, linear_predictor):
            return stats.expon(scale=np.exp(linear_predictor))

        def get_glm_family(self):
            return sm.families.Gamma(sm.families.links.Log())

    model = nx.DiGraph([("x", "wait", {"coefficient": 1.0}), ("wait", "y", {"coefficient": 1.0})])
    model.add_nodes_from("xy", intercept=0.0, sigma=1.0)
    model.add_node("wait", kind="waiting_time", intercept=0.0)
    yield model
    del FAMILIES["waiting_time"], KINDS["waiting_time"]


def assert_moments(answer, node, values, weights):
    weights = weights / weights.sum()
    mean = (weights * values).sum()
    std = np.sqrt((weights * (values - mean) ** 2).sum())
    assert answer.error < 0.01
    tolerance = (2 * answer.error + 1e-6) * std
    assert_allclose(answer.to_frame().loc[node], [mean, std], rtol=0, atol=tolerance)


def test_count_given_its_parents_is_exact(chain):
    answer, expected = gbnx.query(chain, "k", given={"x": 1}), get_count_distribution(1)
    assert answer.error == 0
    assert_allclose(answer.to_frame().loc["k"], [expected.mean(), expected.std()])
    assert_array_equal(answer.quantile([0.05, 0.5, 0.99])["k"], expected.ppf([0.05, 0.5, 0.99]))
    for event, counts in [(3, [3]), ((3, 3), [3]), ((2, 4), [2, 3, 4]), ((1.5, 3.5), [2, 3])]:
        assert_allclose(answer.probability({"k": event}), expected.pmf(counts).sum())
    assert_allclose(answer.probability({"k": (100, None)}), expected.sf(99))
    for event in (2.5, -1, (0.2, 0.8), (None, -1)):
        assert answer.probability({"k": event}) == 0


def test_count_as_child_agrees_with_summation(chain, joint):
    grid, masses = joint
    answer, probabilities = gbnx.query(chain, "k"), [0.01, 0.3, 0.5, 0.9, 0.999]
    assert_moments(answer, "k", COUNTS, masses.sum(axis=0))
    expected = np.searchsorted(masses.sum(axis=0).cumsum(), probabilities)
    assert_array_equal(answer.quantile(probabilities)["k"], expected)
    assert_moments(gbnx.query(chain, "x", given={"k": 9}), "x", grid[:, 0], masses[:, 9])
    answer = gbnx.query(chain, ["x", "k"], given={"k": (2, 5)})
    assert_moments(answer, "x", grid, masses[:, 2:6])
    assert_moments(answer, "k", COUNTS[2:6], masses[:, 2:6])
    assert_allclose(answer.evidence_probability, masses[:, 2:6].sum(), rtol=2 * answer.error)


@pytest.mark.parametrize("y", [4.0, 60.0])
def test_count_as_parent_agrees_with_summation(chain, joint, y):
    grid, masses = joint[0], joint[1] * stats.norm.pdf(y, COUNTS, 2)
    answer = gbnx.query(chain, ["x", "k"], given={"y": y})
    assert_moments(answer, "x", grid, masses)
    assert_moments(answer, "k", COUNTS, masses)
    probabilities = masses.sum(axis=0) / masses.sum()
    median = np.searchsorted(probabilities.cumsum(), 0.5)
    assert answer.quantile()["k"] == median
    assert_allclose(answer.probability({"k": median}), probabilities[median], rtol=0.01)
    counts = answer.sample(3000, seed=0)["k"]
    assert (counts % 1 == 0).all()
    assert abs((counts == median).mean() - probabilities[median]) < 0.03


def test_rare_upper_tail_of_a_count(chain):
    answer = gbnx.query(chain, ["k", "y"], given={"x": 0, "k": (80, None)})
    distribution = get_count_distribution(0)
    assert_allclose(answer.evidence_probability, distribution.sf(79))
    assert answer.evidence_probability < 1e-20
    assert_moments(answer, "k", COUNTS[80:], distribution.pmf(COUNTS[80:]))
    assert answer.sample(500, seed=0)["k"].min() == 80


def test_predicate_on_a_count(chain, joint):
    answer = gbnx.query(chain, "k", given=lambda rows: rows["k"] % 2 == 1)
    assert_moments(answer, "k", COUNTS[1::2], joint[1][:, 1::2])
    assert (answer.quantile([0.1, 0.4, 0.9])["k"] % 2 == 1).all()


def test_interventions_and_effects_of_a_count(chain):
    assert gbnx.query(chain, "y", do={"k": 3}).to_frame().loc["y"].tolist() == [3, 2]
    assert gbnx.query(gbnx.intervene(chain, {"k": 3}), "k").probability({"k": 3}) == 1
    assert gbnx.total_effect(chain, "k", "y") == 1
    expected = np.exp(1.5) - np.exp(1)
    assert_allclose(gbnx.total_effect(chain, "x", "k", contrast=(0, 1)), expected)
    assert_allclose(gbnx.total_effect(chain, "x", "y", contrast=(0, 1)), expected, atol=0.007)
    with pytest.raises(ValueError, match="nonlinear"):
        gbnx.total_effect(chain, "x", "y")


def test_counterfactual_count_keeps_its_rank(chain):
    factual, counterfactual = get_count_distribution(0), get_count_distribution(1)
    ranks = factual.cdf(2) + factual.pmf(3) * (np.arange(5000) + 0.5) / 5000
    expected, case = counterfactual.ppf(ranks).mean(), {"x": 0, "k": 3, "y": 2.5}
    result = gbnx.counterfactual(chain, case, do={"x": 1})
    assert_allclose(result, [1, expected, expected - 0.5], atol=0.02)
    assert_allclose(gbnx.counterfactual(chain, case, do={"x": 0}), [0, 3, 2.5])
    without_count = gbnx.counterfactual(chain, {"x": 0}, do={"x": 1})
    assert_allclose(without_count["k"], counterfactual.mean(), atol=0.06)


def test_tables_with_a_count(chain, joint):
    table = pd.DataFrame({"x": [0, 0, np.nan, 0], "k": [3, np.nan, 3, 2.5], "y": 5.0})
    masses = get_count_distribution(0).pmf(COUNTS) * stats.norm.pdf(5, COUNTS, 2)
    without_x = joint[1][:, 3].sum() * stats.norm.pdf(5, 3, 2)
    expected = [stats.norm.pdf(0) * masses[3], stats.norm.pdf(0) * masses.sum(), without_x, 0]
    assert_allclose(np.exp(gbnx.log_likelihood(chain, table)), expected, rtol=0.02)
    mean = masses @ COUNTS / masses.sum()
    assert_allclose(gbnx.predict(chain, table[:2], "k"), mean, atol=0.05)
    assert gbnx.impute(chain, table[:3])["k"].tolist() == [3, round(mean), 3]
    quantiles = gbnx.predict(chain, table[["x"]], "k", quantiles=[0.1, 0.9])
    assert_array_equal(quantiles.iloc[0], get_count_distribution(0).ppf([0.1, 0.9]))
    assert quantiles.iloc[2, 1] == np.searchsorted(joint[1].sum(axis=0).cumsum(), 0.9)


def test_posterior_of_a_count_mean_has_the_standard_error_of_the_mean():
    data = pd.DataFrame({"k": np.random.default_rng(0).negative_binomial(4, 0.5, 400)})
    dataset = gbnx.Dataset(data, kinds={"k": "count"})
    answer = gbnx.query(gbnx.posterior(nx.DiGraph({"k": []}), dataset, draws=60, seed=0), "k")
    assert abs(answer.mean["k"] - data["k"].mean()) < data["k"].sem()
    assert 0.6 < answer.mean_draws["k"].std() / data["k"].sem() < 1.5
    assert answer.quantile(0.78)["k"] == stats.nbinom(4, 0.5).ppf(0.78)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda G: gbnx.query(G, given={"k": 2.5}), "'k' cannot be 2.5.*an integer of at least 0"),
        (lambda G: gbnx.query(G, do={"k": -1}), "In do, the value of 'k' cannot be -1"),
        (lambda G: gbnx.query(G, given={"k": (0.2, 0.8)}), "holds no value of 'k'"),
        (lambda G: gbnx.query(G, "k").probabilities("k"), "'k' is integer-valued"),
        (lambda G: gbnx.total_effect(G, "k", "y", contrast=(0, 0.5)), "cannot be 0.5"),
        (lambda G: gbnx.predict(G, pd.DataFrame({"k": [1, 1.5]}), "y"), "Row 1 has 1.5 for 'k'"),
    ],
)
def test_values_outside_the_support_are_refused(chain, call, message):
    with pytest.raises(ValueError, match=message):
        call(chain)


def test_registered_continuous_family_agrees_with_closed_forms(waiting_time_model):
    # An exponential prior and a normal likelihood give a truncated normal.
    answer, expected = (
        gbnx.query(waiting_time_model, "wait", given={"x": 0, "y": 2}),
        stats.truncnorm(-1, 99, 1),
    )
    assert_allclose(answer.to_frame().loc["wait"], [expected.mean(), expected.std()], atol=0.005)
    assert_allclose(answer.quantile([0.1, 0.9])["wait"], expected.ppf([0.1, 0.9]), atol=0.02)
    # The exponential distribution is memoryless.
    answer = gbnx.query(waiting_time_model, "wait", given={"x": 0, "wait": (50, None)})
    assert_allclose([answer.mean["wait"], answer.log_evidence_probability], [51, -50], atol=0.005)
    answer = gbnx.query(waiting_time_model, "wait")
    assert_allclose(answer.mean["wait"], np.exp(0.5))
    assert_allclose(answer.probability({"wait": (None, answer.quantile(0.9)["wait"])}), 0.9)
    # A scale family keeps its ratio to the mean.
    result = gbnx.counterfactual(
        waiting_time_model, {"x": 0, "wait": 40.0, "y": 41.0}, do={"x": np.log(2)}
    )
    assert_allclose(result[["wait", "y"]], [80, 81])
    with pytest.raises(ValueError, match="a waiting_time node is a number above 0"):
        gbnx.query(waiting_time_model, given={"wait": 0})
