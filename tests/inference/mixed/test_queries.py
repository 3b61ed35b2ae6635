import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from scipy.special import expit, log_expit, logsumexp
from statsmodels.discrete.discrete_model import Logit

import gbnx

NORMAL = ("gaussian", 0.0, 1.0)


@pytest.mark.parametrize(
    ("given", "do"),
    [
        ({}, {}),
        ({"cost": 6.0}, {}),
        ({"ill": 1, "grade": "HIGH "}, {}),
        ({"wave": 2.0, "site": "b"}, {}),
        ({"visits": 0.0, "age": 70}, {}),
        ({"visits": 3.0, "ill": 0}, {"treated": "yes"}),
        ({"level": 2.0}, {"site": "C", "dose": 2.0}),
    ],
)
def test_every_node_agrees_with_brute_force(clinic, brute_force, given, do):
    reference = brute_force(clinic, given, do)
    reference.assert_answer(gbnx.query(clinic, given=given, do=do))
    for node in clinic:  # Alone, each takes another route.
        reference.assert_answer(gbnx.query(clinic, node, given=given, do=do))


def test_intervals_and_sets_agree_with_brute_force(clinic, brute_force):
    given = {"site": {"A", "c"}, "grade": ("mid", None), "dose": (1, 3), "visits": (None, 2)}
    answer, reference = (
        gbnx.query(clinic, given=given | {"ill": 1}),
        brute_force(clinic, {"ill": 1}),
    )
    d = reference.rows
    is_satisfied = (
        (d["site"] != 1) & (d["grade"] > 0) & (abs(d["dose"] - 2) <= 1) & (d["visits"] <= 2)
    )
    reference.assert_mean(
        answer.evidence_probability, is_satisfied, answer.error * answer.evidence_probability
    )
    reference.condition_on(is_satisfied)
    reference.assert_answer(answer)
    event = answer.probability({"cost": (6, None), "treated": "yes", "visits": (0, 0.5)})
    reference.assert_mean(event, (d["cost"] > 6) & (d["treated"] == 1) & (d["visits"] <= 0.5), 1e-3)
    for node in ("cost", "level", "dose", "wave"):
        reference.assert_mean(0.9, d[node] <= answer.quantile(0.9)[node], answer.error)
    means, covariance = answer.mean, answer.covariance
    for u, v in itertools.combinations(["age", "dose", "level", "ill", "visits", "cost"], 2):
        tolerance = 2 * answer.error * answer.std[u] * answer.std[v]
        reference.assert_mean(covariance[u][v], (d[u] - means[u]) * (d[v] - means[v]), tolerance)


def test_levels_times_a_linear_part_on_logs_are_exact(build_network):
    arcs = [("t", "x", 1.0), ("x", "y", 0.5), ("x", "w", 2.0)]
    model = build_network(
        arcs, t=("binary", -1.0), x=("log", 0.2, 0.6), y=("log", 0, 0.3), w=("log", 1, 0.5)
    )
    answer = gbnx.query(model, ["t", "x", "w"], given={"y": 2.0})
    prior = np.array([0.2, 1.2])
    fractions = expit([1, -1]) * stats.norm.pdf(np.log(2), prior / 2, np.hypot(0.3, 0.3))
    fractions /= fractions.sum()
    center, variance = prior + (np.log(2) - prior / 2), 0.18
    x, w = (
        fractions @ np.exp(center + variance / 2),
        fractions @ np.exp(1.125 + 2 * center + 2 * variance),
    )
    assert answer.error == 0 and str(answer).endswith("Exact")
    assert_allclose(answer.mean, [fractions[1], x, w], 1e-12)
    product = fractions @ np.exp(1.125 + 3 * center + 4.5 * variance)
    assert_allclose(answer.covariance["x"]["w"], product - x * w, 1e-9)
    below = (
        fractions @ stats.norm.cdf(np.log([[answer.quantile(0.01)["x"]], [3]]), center, 0.18**0.5).T
    )
    assert_allclose(below, [0.01, answer.probability({"x": (None, 3)})], 1e-8)


def test_a_gaussian_part_keeps_its_closed_form(build_network):
    model = build_network(
        [("t", "x", 2), ("x", "y", 1), ("y", "u", 1)],
        t=("binary", 0),
        x=NORMAL,
        y=NORMAL,
        u=("binary", 0),
    )
    answer = gbnx.query(model, ["t", "x"], given={"t": 1, "y": (3, None)})
    linear_model = gbnx.query(
        build_network([("x", "y", 1)], x=("gaussian", 2, 1), y=NORMAL), "x", given={"y": (3, None)}
    )
    assert answer.error == 0 and answer.mean["x"] == linear_model.mean["x"]
    assert answer.probabilities("t").tolist() == [0, 1]
    assert (answer.probability({"t": 1}), answer.probability({"t": 0})) == (1, 0)


@pytest.mark.parametrize("low", [-1.0, 3.0, 40.0])
def test_one_dimension_agrees_with_quadrature(build_network, low):
    model = build_network([("x", "ill", -1.5)], x=NORMAL, ill=("binary", 2.0))
    answer = gbnx.query(model, "x", given={"x": (low, None), "ill": 1})

    def log_joint(x):
        return stats.norm.logpdf(x) + log_expit(2 - 1.5 * x)

    def compute_moment(k, start=low, end=low + 12):
        return integrate.quad(lambda x: x**k * np.exp(log_joint(x) - log_joint(low)), start, end)[0]

    assert answer.error < 1e-6
    assert_allclose(answer.mean["x"], compute_moment(1) / compute_moment(0), 1e-8)
    assert_allclose(
        compute_moment(0, low, answer.quantile(0.3)["x"]) / compute_moment(0), 0.3, 1e-4
    )
    ill = integrate.quad(lambda x: np.exp(log_joint(x)), -12, 12)[0]
    assert_allclose(
        answer.log_evidence_probability, np.log(compute_moment(0) / ill) + log_joint(low), 1e-7
    )
    samples = answer.sample(20_000, seed=1)["x"]
    assert samples.min() >= low and samples.is_unique
    assert abs(samples.mean() - answer.mean["x"]) < 4 * answer.std["x"] / 20_000**0.5


@pytest.mark.parametrize("noise", [0.3, 0.01])
def test_both_roots_of_a_spline_are_found(noise):
    rng = np.random.default_rng(0)
    x = rng.normal(0.3, 1, 2000)
    G = nx.DiGraph([("x", "y", {"curved": True})])
    model = gbnx.fit(G, pd.DataFrame({"x": x, "y": x**2}))
    model.nodes["y"]["sigma"] = noise
    grid = pd.DataFrame({"x": np.linspace(-6, 6, 60_001), "y": 2.0})
    weights = np.exp(gbnx.log_likelihood(model, grid))
    expected = np.average(grid["x"], weights=weights)
    assert_allclose(gbnx.query(model, "x", given={"y": 2}).mean["x"], expected, atol=1e-6)
    assert_allclose(gbnx.predict(model, grid[:1], "x")["x"], expected, atol=1e-3)


def build_two_causes(build_network, children, seed):
    """Two normal causes of many binary nodes, and their exact log likelihood on a grid."""
    slopes = np.random.default_rng(seed).uniform(0.3, 2, (children, 2)) * [1, (-1) ** seed]
    arcs = [(u, f"c{i}", b) for i, row in enumerate(slopes) for u, b in zip("ab", row, strict=True)]
    model = build_network(
        arcs, a=NORMAL, b=NORMAL, **{f"c{i}": ("binary", -12.0) for i in range(children)}
    )
    grid = np.stack(np.meshgrid(*[np.linspace(-14, 14, 225)] * 2)).reshape(2, -1)
    return model, grid, log_expit(slopes @ grid - 12).sum(axis=0) - (grid**2).sum(axis=0) / 2


def test_the_stated_error_holds_under_many_rare_descendants(build_network):
    ratios = []
    for seed in range(24):
        model, grid, logs = build_two_causes(build_network, 1 + seed, seed)
        answer = gbnx.query(model, ["a", "b"], given={c: 1 for c in model if c not in "ab"})
        weights = np.exp(logs - logsumexp(logs))
        std = np.sqrt((grid - (grid @ weights)[:, None]) ** 2 @ weights)
        deviation = np.abs([answer.mean - grid @ weights, answer.std - std]) / std
        assert 0 < answer.error <= 0.005
        ratios.append(deviation.max() / answer.error)
    assert np.mean(np.array(ratios) > 1) < 0.1 and max(ratios) < 1.7
    assert np.median(ratios) > 0.1


def test_far_tails_of_several_nodes(build_network):
    arcs = [("a", "b", 1.0), ("b", "c", 1.0), ("a", "d", 1.0)]
    linear = build_network(arcs, a=NORMAL, b=NORMAL, c=NORMAL, d=NORMAL)
    model = build_network(
        [*arcs, ("a", "t", 1e-12), ("b", "t", 1e-12)],
        a=NORMAL,
        b=NORMAL,
        c=NORMAL,
        d=NORMAL,
        t=("binary", 0),
    )
    given = {"c": (30, None), "d": (None, -10)}
    exact = gbnx.query(linear, given=given)
    answer = gbnx.query(model, list(linear), given=given | {"t": 1})
    assert exact.log_evidence_probability < -250 and answer.error <= 0.005
    assert (abs(answer.mean - exact.mean) <= 1.5 * answer.error * exact.std).all()
    assert (
        abs(answer.log_evidence_probability - exact.log_evidence_probability) <= 1.5 * answer.error
    )
    rows = answer.sample(4000, seed=0)
    assert rows["a"].is_unique and rows["c"].min() >= 30
    assert (abs(rows.mean() - exact.mean) < 4 * exact.std / 4000**0.5).all()
    assert_allclose(rows.std(), exact.std, 0.1)


@pytest.mark.parametrize("length", [10, 40])
def test_a_hidden_chain_agrees_with_the_forward_algorithm(build_network, length):
    arcs = [(f"h{i}", f"h{i + 1}", 3.0) for i in range(length - 1)]
    arcs += [(f"h{i}", f"y{i}", 2.0) for i in range(length)]
    nodes = {f"h{i}": ("binary", -4.0) for i in range(length)}
    model = build_network(arcs, **nodes, **{f"y{i}": NORMAL for i in range(length)})
    observed = np.random.default_rng(0).normal(2.3, 1, length)
    step, state_probabilities = expit([[4, -4], [1, -1]]), np.array([1.0, 0.0])
    for y in observed:
        state_probabilities = state_probabilities @ step * stats.norm.pdf(y, [0, 2])
    answer = gbnx.query(model, f"h{length - 1}", given={f"y{i}": y for i, y in enumerate(observed)})
    assert (answer.error == 0) == (length == 10) and answer.error < 0.02
    assert_allclose(
        answer.mean, state_probabilities[1] / state_probabilities.sum(), 1e-10, answer.error / 2
    )
    assert abs(answer.sample(2000, seed=0).mean() - answer.mean).max() < 0.04


def test_samples_have_the_distribution_and_the_names(clinic, brute_force):
    for given in (None, {"cost": 9.0, "ill": 1}):
        rows, reference = (
            gbnx.sample(clinic, 20_000, given=given, seed=1),
            brute_force(clinic, given),
        )
        assert rows["grade"].cat.ordered and set(rows["site"]) == {"A", "B", "C"}
        assert (rows["dose"] > 0).all() and (rows["visits"] == 0).any() and rows["age"].is_unique
        for values, truth in [
            (rows["site"] == "C", reference.rows["site"] == 2),
            (rows["level"] * rows["dose"], reference.rows["level"] * reference.rows["dose"]),
            (rows["wave"], reference.rows["wave"]),
            (rows["visits"], reference.rows["visits"]),
        ]:
            reference.assert_mean(values.mean(), truth, 4 * values.sem())
        assert rows.equals(gbnx.sample(clinic, 20_000, given=given, seed=1))
    assert gbnx.sample(clinic, 0).shape == gbnx.sample(clinic, 0, given={"ill": 1}).shape == (0, 10)


def test_answers_repeat_and_survive_storage(clinic, tmp_path):
    gbnx.save(clinic, tmp_path / "model.json")
    first, second = (
        gbnx.query(m, given={"ill": 1}) for m in (clinic, gbnx.load(tmp_path / "model.json"))
    )
    assert first.error > 0 and first.to_frame().equals(second.to_frame())


def test_a_function_sees_levels_by_name(clinic):
    sampled = gbnx.query(clinic, ["treated", "level"], given=lambda d: d["site"] != "A")
    exact = gbnx.query(clinic, ["treated", "level"], given={"site": ["B", "C"]})
    assert exact.error == 0
    assert_allclose(
        sampled.probabilities("treated"), exact.probabilities("treated"), atol=sampled.error
    )
    assert_allclose(sampled.evidence_probability, exact.evidence_probability, sampled.error)
    assert_allclose(
        sampled.probability({"treated": "no"}), 1 - exact.mean["treated"], atol=sampled.error
    )


def test_a_rare_flag_given_as_an_interval_is_one():
    rng = np.random.default_rng(0)
    t = (rng.random(4000) < 0.05) * 1
    model = gbnx.fit(
        nx.DiGraph([("t", "y")]), pd.DataFrame({"t": t, "y": 3 * t + rng.normal(size=4000)})
    )
    answer = gbnx.query(model, given={"t": (0.5, None)})
    assert answer.mean["t"] == 1 and abs(answer.mean["y"] - 3) < 0.2 and answer.error == 0
    assert_allclose(answer.evidence_probability, t.mean(), 1e-6)


def test_risks_follow_the_logistic_curve():
    rng = np.random.default_rng(0)
    dose = rng.normal(size=1000)
    rows = pd.DataFrame({"dose": dose, "ill": (rng.random(1000) < expit(-2 + 1.5 * dose)) * 1})
    model = gbnx.fit(nx.DiGraph([("dose", "ill")]), rows)
    risks = [gbnx.query(model, "ill", given={"dose": x}).mean["ill"] for x in (-2, 0, 3)]
    peer = Logit(rows["ill"], np.vander(dose, 2)).fit(disp=False)
    peer = peer.get_prediction(np.vander([-2, 0, 3], 2))
    assert_allclose(risks, peer.predicted, 1e-6)
    assert (np.abs(np.subtract(risks, [0.007, 0.12, 0.92])) < 2 * peer.se).all()
    assert_allclose(gbnx.predict(model, pd.DataFrame({"dose": [-2, 0, 3]}), "ill")["ill"], risks)


def test_named_levels_have_no_mean_or_quantiles(clinic):
    answer = gbnx.query(clinic, ["site", "grade", "treated", "age"])
    assert answer.mean.isna().tolist() == [True, True, False, False]
    assert answer.quantile(0.99)["grade"] == "high" and pd.isna(answer.quantile()["site"])
    assert "site: A 0.4" in str(answer) or "site: A 0.5" in str(answer)
    marginal = gbnx.query(clinic, "site")
    for run_query in (lambda: marginal.mean, lambda: marginal.std, marginal.quantile):
        with pytest.raises(ValueError, match=r"'site'.*probabilities"):
            run_query()
    with pytest.raises(ValueError, match="'age' is continuous"):
        answer.probabilities("age")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"given": {"site": "D"}}, "'D' is not a level of 'site', whose levels are 'A', 'B', 'C'"),
        ({"given": {"site": {"A", "D"}}}, "'D' is not a level"),
        ({"given": {"site": set()}}, "holds no level"),
        ({"given": {"site": ("A", None)}}, "no range"),
        ({"given": {"ill": 0.4}}, "0.4 is not a level of 'ill'"),
        ({"given": {"ill": (2, None)}}, "holds no level"),
        ({"given": {"dose": -1}}, "a number of at least 0"),
        ({"given": {"dose": (None, -1)}}, "a number of at least 0"),
        ({"given": {"age": "old"}}, "must be a finite number"),
        ({"do": {"site": {"A", "B"}}}, "one of its levels"),
        ({"do": {"site": None}}, "one of its levels"),
        ({"do": {"cost": -3}}, "a number of at least 0"),
    ],
)
def test_bad_values_are_named(clinic, options, message):
    with pytest.raises(ValueError, match=message):
        gbnx.query(clinic, **options)


def test_a_tail_too_long_for_a_mean_names_its_node(build_network):
    model = build_network(
        [("a", "b", 1.0), ("b", "c", 3.0)],
        a=("sqrt", 1, 0.3),
        b=("sqrt", 0, 0.3),
        c=("log", 0, 0.1),
    )
    model.edges["a", "b"]["scale"] = model.edges["b", "c"]["scale"] = "gaussian"
    with pytest.raises(ValueError, match="gives 'c' so long a tail"):
        gbnx.query(model)


def test_a_variance_that_overflows_is_not_zero(build_network):
    assert gbnx.query(build_network([], x=("log", 0.0, 40.0))).std["x"] == np.inf
