"""Interval evidence, against quadrature and brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import integrate, special, stats

import gbnx

GRID = np.linspace(-25, 25, 50_001)


def build_factor_model(dense_reference, slopes):
    """Return nodes of unit variance that share the cause f."""
    sigmas = {f"x{i}": float(np.sqrt(1 - slope**2)) for i, slope in enumerate(slopes)}
    return dense_reference.build_network(
        zip("f" * len(slopes), sigmas, slopes, strict=True), f=1.0, **sigmas
    )


def compute_factor_mass(slopes, bounds):
    """Return the probability that f is at each point of the grid and the nodes are in bounds."""
    mass = stats.norm.pdf(GRID) * (GRID[1] - GRID[0])
    for slope, ends in zip(slopes, bounds, strict=True):
        low, high = ((end - slope * GRID) / np.sqrt(1 - slope**2) for end in ends)
        mass *= special.ndtr(np.minimum(high, -low)) - special.ndtr(np.minimum(low, -high))
    return mass


def check_against_the_factor(dense_reference, slopes, bounds):
    evidence = {f"x{i}": ends for i, ends in enumerate(bounds)}
    answer = gbnx.query(build_factor_model(dense_reference, slopes), ["f", "x0"], given=evidence)
    mass = compute_factor_mass(slopes, bounds)
    mean = GRID @ mass / mass.sum()
    std = np.sqrt((GRID - mean) ** 2 @ mass / mass.sum())
    assert answer.error < 1e-3
    assert answer.evidence_probability / mass.sum() == pytest.approx(1, abs=3 * answer.error + 1e-8)
    assert answer.mean["f"] == pytest.approx(mean, abs=1e-3 * std)
    assert answer.std["f"] == pytest.approx(std, rel=1e-3)
    truncated = answer.mean["x0"]
    above = compute_factor_mass(slopes, [(truncated, bounds[0][1]), *bounds[1:]]).sum() / mass.sum()
    assert answer.probability({"x0": (truncated, None)}) == pytest.approx(above, rel=1e-3)


@pytest.mark.parametrize(("count", "low"), [(5, 5), (10, 4.5), (3, 9), (2, 6)])
def test_several_rare_intervals(dense_reference, count, low):
    check_against_the_factor(dense_reference, [0.5**0.5] * count, [(low, np.inf)] * count)


@pytest.mark.parametrize(
    ("slopes", "bounds"),
    [
        ([0.7, -0.7] * 5, [(1, np.inf)] * 10),
        ([0.9, -0.6] * 5, [(1, 2)] * 10),
        ([0.999, 0.999, -0.999], [(2, 3), (2.5, np.inf), (-2.6, 0)]),
        ([0.99999, 0.99999], [(0, np.inf), (-np.inf, 0.5)]),
    ],
)
def test_two_sided_and_negatively_correlated_intervals(dense_reference, slopes, bounds):
    check_against_the_factor(dense_reference, slopes, bounds)


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.integers(1, 10))
def test_random_boxes(dense_reference, seed, count):
    rng = np.random.default_rng(seed)
    low, width = rng.uniform(-2, 3, count), rng.choice([0.01, 1, 3, np.inf], count)
    slopes = rng.uniform(-0.95, 0.95, count)
    check_against_the_factor(dense_reference, slopes, list(zip(low, low + width, strict=True)))


@pytest.mark.parametrize(("low", "rounded"), [(4.75, 0.575), (7, 0.554)])
def test_one_rare_interval(pair_model, low, rounded):
    answer = gbnx.query(pair_model, given={"a": (low, None)})
    truncated = stats.truncnorm(low, np.inf)
    expected = integrate.quad(lambda a: truncated.pdf(a) * special.ndtr(a - low), low, low + 9)[0]
    assert round(expected, 3) == rounded
    assert answer.probability({"b": (low, None)}) == pytest.approx(expected, rel=1e-8)
    assert answer.evidence_probability / stats.norm.sf(low) == pytest.approx(1, rel=1e-12)
    assert answer.error == 0
    assert_allclose(answer.mean, truncated.mean())
    assert_allclose(answer.covariance, truncated.var() + np.diag([0, 1]))
    levels = [1e-6, 0.3, 0.999]
    quantiles = answer.quantile(levels)
    assert_allclose(quantiles["a"], truncated.ppf(levels), rtol=1e-10)
    for level, b in quantiles["b"].items():
        below = integrate.quad(lambda a, b=b: truncated.pdf(a) * special.ndtr(b - a), low, low + 9)[
            0
        ]
        assert below == pytest.approx(level, rel=1e-6)
    assert stats.kstest(answer.sample(20_000, seed=1)["a"], truncated.cdf).pvalue > 0.001


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("low", "width"),
    [(1, 1e-5), (1, 1e-11), (-0.05, 0.1), (0, 0.3), (5.9, 0.21), (9, 9), (39, 1e-4), (1000, 0.05)],
)
def test_narrow_and_far_intervals(pair_model, low, width, side):
    ends = sorted([side * low, side * (low + width)])
    width = ends[1] - ends[0]

    def compute_moment(power):
        def evaluate_integrand(t):
            return t**power * np.exp(-t * width * (low + t * width / 2))

        return integrate.quad(evaluate_integrand, 0, 1, epsabs=0, epsrel=1e-12)[0]

    mass, first, second = map(compute_moment, range(3))
    answer = gbnx.query(pair_model, "a", given={"a": ends})
    log_mass = stats.norm.logpdf(low) + np.log(mass * width)
    assert answer.log_evidence_probability == pytest.approx(log_mass, abs=1e-8)
    assert_allclose(answer.mean, side * (low + width * first / mass), rtol=1e-12, atol=1e-15)
    assert_allclose(answer.std, width * np.sqrt(second / mass - (first / mass) ** 2), rtol=1e-8)
    draws = answer.sample(5000, seed=1)["a"]
    assert draws.between(*ends).all()
    assert abs((draws - answer.mean["a"]).mean()) < 0.06 * answer.std["a"]
    assert ends[0] < answer.quantile(0.5)["a"] < ends[1]


def test_a_thousand_standard_deviations_out(pair_model):
    answer = gbnx.query(pair_model, given={"a": (1000, None), "b": (None, 1000)})
    assert answer.std["a"] == pytest.approx(1e-3, rel=2e-3)
    assert answer.mean["b"] == pytest.approx(1000 - (2 / np.pi) ** 0.5, abs=1e-3)
    assert "exp(-500009)" in repr(answer)
    assert answer.sample(100, seed=0)["a"].between(1000, 1000.02).all()


def test_draws_from_a_rare_box_are_exact_and_independent(dense_reference):
    slopes, bounds = [0.8, 0.7, -0.3, 0.6] * 2, [(3, np.inf), (2, 4)] * 4
    evidence = {f"x{i}": ends for i, ends in enumerate(bounds)}
    rows = gbnx.sample(build_factor_model(dense_reference, slopes), 50_000, given=evidence, seed=1)
    mass = compute_factor_mass(slopes, bounds)
    assert mass.sum() < 1e-12
    cumulative = (mass.cumsum() - mass / 2) / mass.sum()
    assert stats.kstest(rows["f"], lambda f: np.interp(f, GRID, cumulative)).pvalue > 0.001
    assert rows["x0"].nunique() == 50_000
    assert abs(rows["f"].autocorr()) < 0.02
    assert all(rows[node].between(*ends).all() for node, ends in evidence.items())


@settings(max_examples=20)
@given(st.integers(0, 10_000), st.sampled_from([0, 0.4]))
def test_any_network_matches_rejection(dense_reference, seed, exact):
    model = dense_reference.generate_network(seed, 6, exact)
    rows = gbnx.sample(model, 200_000, seed=seed)
    evidence = {}
    for node in ["x0", "x1", "x2", "x3"]:
        if rows[node].std() > 1e-9:
            evidence[node] = tuple(rows[node].quantile([0.05, 0.7]))
            rows = rows[rows[node].between(*evidence[node])]
    answer = gbnx.query(model, given=evidence)
    scale = answer.std + 1e-9
    assert answer.evidence_probability == pytest.approx(len(rows) / 200_000, rel=0.02)
    for actual in (rows, answer.sample(40_000, seed=seed)):
        assert_allclose((actual.mean() - answer.mean) / scale, 0, atol=0.03)
        assert_allclose((actual.std() - answer.std) / scale, 0, atol=0.03)


def test_quantiles_in_a_box(dense_reference):
    slopes, bounds = [0.8, 0.5, -0.6], [(2, np.inf), (1, 3), (0, 1)]
    evidence = {f"x{i}": ends for i, ends in enumerate(bounds)}
    actual = gbnx.query(build_factor_model(dense_reference, slopes), "f", given=evidence).quantile(
        [0.025, 0.9]
    )
    mass = compute_factor_mass(slopes, bounds)
    cumulative = (mass.cumsum() - mass / 2) / mass.sum()
    assert_allclose(np.interp(actual["f"], GRID, cumulative), actual.index, rtol=1e-3)


def test_events_on_a_bounded_node(pair_model):
    answer = gbnx.query(pair_model, given={"a": (0, None), "b": (None, None)})
    assert answer.probability({"a": (None, 1)}) == pytest.approx(2 * special.ndtr(1) - 1)
    assert answer.probability({"b": (0, None)}) == pytest.approx(0.75, rel=1e-9)
    assert answer.probability({"a": (None, 0)}) == answer.probability({"a": (-2, -1)}) == 0
    assert answer.probability({"a": (-1, None)}) == answer.probability({}) == 1


def test_intervals_on_nodes_that_determine_each_other(sum_model):
    answer = gbnx.query(sum_model, given={"a": (0, None), "b": (0, None), "t": (None, 1)})
    triangle = integrate.quad(lambda a: stats.norm.pdf(a) * (special.ndtr(1 - a) - 0.5), 0, 1)[0]
    assert answer.evidence_probability == pytest.approx(triangle, rel=1e-6)
    rows = answer.sample(1000, seed=0)
    assert_allclose(rows["a"] + rows["b"], rows["t"], atol=1e-12)


@pytest.mark.parametrize(
    "evidence",
    [
        {"a": (1, None), "b": (1, None), "t": (None, 1)},
        {"a": 1, "b": (1, None), "t": (None, 1)},
        {"a": 1, "b": 1, "t": (None, 1)},
    ],
)
def test_impossible_intervals(sum_model, evidence):
    with pytest.raises(ValueError, match=r"impossible.*'t'"):
        gbnx.sample(sum_model, 10, given=evidence)


@pytest.mark.parametrize("ends", [(0, 1e-20), (1e200, None)])
def test_intervals_beyond_floating_point_are_refused(pair_model, ends):
    pair_model.nodes["a"]["intercept"] = 5.0
    with pytest.raises(ValueError, match="floating-point"):
        gbnx.query(pair_model, given={"a": ends, "b": (0, 1)})


def test_an_event_that_only_touches_the_evidence(pair_model):
    answer = gbnx.query(pair_model, given={"a": (0, None), "b": (0, None)})
    assert answer.probability({"a": (None, 0)}) == 0


def test_too_many_intervals():
    model = gbnx.random_network(101, seed=0)
    with pytest.raises(ValueError, match="at most 100 nodes"):
        gbnx.query(model, given=dict.fromkeys(model, (0, 1)))


@pytest.mark.parametrize(("low", "interval_width"), [(0, 1e-4), (5, 0.01)])
def test_a_thin_corner_between_nodes_that_determine_each_other(sum_model, low, interval_width):
    corner = {"a": (low, None), "b": (low, None), "t": (None, 2 * low + interval_width)}
    answer = gbnx.query(sum_model, given=corner)

    def compute_density(a):
        return stats.norm.pdf(a) * (special.ndtr(-low) - special.ndtr(a - 2 * low - interval_width))

    mass = integrate.quad(compute_density, low, low + interval_width, epsabs=0)[0]
    assert answer.evidence_probability / mass == pytest.approx(1, rel=1e-6)
    rows = answer.sample(20_000, seed=0)
    assert_allclose((rows.mean() - answer.mean) / answer.std, 0, atol=0.03)
