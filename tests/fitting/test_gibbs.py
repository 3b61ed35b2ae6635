import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from scipy import stats

import gbnx
from gbnx import Prior, gibbs_regression

TUTORIAL = Prior(mean=0, precision=1, shape=2, rate=1)
_rng = np.random.default_rng(0)
U, NOISE = _rng.uniform(0, 4, 50), _rng.normal(size=50)
Y = -1 + 2 * U + NOISE


def integrate_posterior(X, y, mean, precision, shape, rate):
    """Return the means and sds of the coefficients and log precision, from the rows, on a grid."""
    design = np.c_[np.ones(len(y)), X]
    mean, precision = (np.broadcast_to(value, design.shape[1]) for value in (mean, precision))
    log_precisions = np.linspace(-30, 25, 5501)
    tau = np.exp(log_precisions)
    information = tau[:, None, None] * (design.T @ design) + np.diag(precision)
    linear_term = tau[:, None] * (design.T @ y) + precision * mean
    center = np.linalg.solve(information, linear_term[..., None])[..., 0]
    misfit = tau * ((y - center @ design.T) ** 2).sum(axis=1) + (center - mean) ** 2 @ precision
    log_density = (
        (shape + len(y) / 2) * log_precisions
        - rate * tau
        - (misfit + np.linalg.slogdet(information)[1]) / 2
    )
    weight = np.exp(log_density - log_density.max())
    weight /= weight.sum()
    values = np.c_[center, log_precisions]
    within = np.c_[np.linalg.inv(information).diagonal(axis1=1, axis2=2), 0 * log_precisions]
    posterior_mean = weight @ values
    return posterior_mean, np.sqrt(weight @ ((values - posterior_mean) ** 2 + within))


def assert_moments_match(result, mean, std, tolerance=0.03):
    draws = np.c_[result.intercept, result.coefficients, -2 * np.log(result.sigma)]
    assert (draws.mean(axis=0) - mean) / std == pytest.approx(0, abs=tolerance)
    assert draws.std(axis=0) / std == pytest.approx(1, abs=tolerance)


@pytest.mark.parametrize("updates", ["block", "single"])
def test_the_default_posterior_is_the_closed_form(collider, updates):
    data = collider[:12]
    result = gibbs_regression(data[["a", "b"]], data["c"], updates=updates, thin=10, seed=1)
    reference = sm.OLS(data["c"], sm.add_constant(data[["a", "b"]])).fit()
    for draws, name in zip(result.trace.to_numpy().T, reference.params.index, strict=False):
        exact = stats.t(9, reference.params[name], reference.bse[name])
        assert stats.kstest(draws, exact.cdf).pvalue > 0.001
    assert stats.kstest(reference.ssr / result.sigma**2, stats.chi2(9).cdf).pvalue > 0.001
    expected = np.linalg.inv(reference.cov_params() * 9 / 7)
    actual = np.cov(np.c_[result.intercept, result.coefficients].T)
    assert actual @ expected == pytest.approx(np.eye(3), abs=0.12)


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (U, Y),
        (U + 10, Y),
        (U, Y * 1000),
        (U, Y * 1e-3),
        (U, Y * 1e8),
        (U * 1e-8, Y),
        (np.c_[U, U], Y),
        (U, 2 * U),
        (np.c_[U, U**2, NOISE][:3], Y[:3]),
    ],
)
def test_proper_priors_match_quadrature(x, y):
    scale = max(y.std() / 1e4, 1)  # Keeps the precision on the grid.
    result = gibbs_regression(x, y, prior=TUTORIAL, draws=10_000, seed=1)
    mean, std = integrate_posterior(x, y / scale, 0, scale**2, 2, scale**-2)
    mean[:-1], std[:-1], mean[-1] = (
        mean[:-1] * scale,
        std[:-1] * scale,
        mean[-1] - 2 * np.log(scale),
    )
    assert_moments_match(result, mean, std)


@given(st.integers(0, 10_000), st.integers(0, 4), st.sampled_from(["block", "single"]))
def test_random_priors_match_quadrature(seed, predictors, updates):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(0.3, size=(20, predictors)), rng.normal(1, 2, size=20)
    precision = 10 ** rng.uniform(-2, 2, predictors + 1) * (rng.random(predictors + 1) < 0.7)
    mean, (shape, rate) = rng.normal(size=predictors + 1) * (precision > 0), rng.uniform(0, 3, 2)
    prior = Prior(mean, [value or None for value in precision], shape, rate)
    result = gibbs_regression(X, y, prior=prior, draws=5000, updates=updates, seed=seed)
    assert_moments_match(
        result, *integrate_posterior(X, y, mean, precision, shape, rate), tolerance=0.06
    )


@pytest.mark.parametrize("intercept", [28, 29, 30, 31, 100])
def test_a_prior_in_conflict_with_the_data_gives_each_mode_its_weight(intercept):
    x, y = U - 2, intercept + 0.01 * NOISE
    result = gibbs_regression(x, y, prior=Prior(precision=1), draws=20_000, seed=1)
    assert_moments_match(result, *integrate_posterior(x, y, 0, 1, 0, 0), tolerance=0.1)


def test_a_vague_prior_on_more_predictors_than_rows_keeps_the_long_tail_of_sigma():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(6, 9)), rng.normal(size=6)
    result = gibbs_regression(X, y, prior=Prior(0, 1e-3, 0.001, 0.001), draws=20_000, seed=1)
    assert_moments_match(result, *integrate_posterior(X, y, 0, 1e-3, 0.001, 0.001))


@pytest.mark.parametrize("updates", ["block", "single"])
def test_simulation_based_calibration(updates):
    rng, ranks = np.random.default_rng(1), []
    options = {"prior": TUTORIAL, "draws": 19, "chains": 1, "thin": 20, "updates": updates}
    for _ in range(500):
        truth, X = np.append(rng.normal(size=3), rng.gamma(2)), rng.normal(0.5, size=(8, 2))
        y = truth[0] + X @ truth[1:3] + rng.normal(size=8) / truth[3] ** 0.5
        ranks.append((gibbs_regression(X, y, **options, seed=rng).values[0] < truth).sum(axis=0))
    for column in np.transpose(ranks):
        assert stats.chisquare(np.bincount(column, minlength=20)).pvalue > 0.001


def test_single_updates_are_the_textbook_scheme():
    options = {"draws": 100, "chains": 1, "burn_in": 0, "start": (0, 0, 2), "updates": "single"}
    result = gibbs_regression(U, Y, prior=TUTORIAL, **options, seed=3)
    (rng,) = np.random.default_rng(3).spawn(1)
    normals, gammas = rng.standard_normal((100, 2)), rng.standard_gamma(2 + 25, 100)
    intercept, slope, tau = 0, 0, 2
    for (first, second), gamma, actual in zip(normals, gammas, result.values[0], strict=True):
        precision = 1 + 50 * tau
        intercept = tau * np.sum(Y - slope * U) / precision + first / precision**0.5
        precision = 1 + tau * U @ U
        slope = tau * (Y - intercept) @ U / precision + second / precision**0.5
        tau = gamma / (1 + np.sum((Y - intercept - slope * U) ** 2) / 2)
        assert actual == pytest.approx([intercept, slope, tau])


@pytest.mark.parametrize(
    ("shift", "scale", "noise"),
    [(10, 1, 1), (100, 1, 1), (1.7e9, 1, 1), (0, 1e8, 1), (0, 1e-8, 1), (0, 1, 0.01), (0, 1, 1e-9)],
)
def test_the_default_matches_least_squares_in_any_units(shift, scale, noise):
    reference = stats.linregress(U, NOISE)
    actual = gibbs_regression(U + shift, scale * (2 * U + noise * NOISE), seed=1).summary()
    assert (actual.loc["x", "mean"] / scale - 2) / noise == pytest.approx(reference.slope, abs=0.01)
    assert actual.loc["x", "std"] / scale / noise == pytest.approx(reference.stderr, rel=0.06)
    assert actual.loc["sigma", "mean"] / scale / noise == pytest.approx(NOISE.std(), rel=0.06)
    assert actual["ess"].min() > 3000
    assert actual["r_hat"].max() < 1.01


def test_a_proper_prior_far_from_zero():
    # Nearly flat at this scale, the prior must leave the slope at least squares.
    result = gibbs_regression(U + 1.7e9, Y, prior=Prior(precision=[1e-24, 1e-6]), seed=1)
    assert result.coefficients["x"].mean() == pytest.approx(stats.linregress(U, Y).slope, abs=0.01)
    # An intercept held near 0 forces a line through the origin, which here is level.
    result = gibbs_regression(U + 1.7e9, Y, prior=TUTORIAL, seed=1)
    assert [result.intercept.mean(), result.intercept.std()] == pytest.approx([0, 1], abs=0.05)
    assert result.coefficients["x"].mean() * 1.7e9 == pytest.approx(Y.mean(), abs=0.06)


def test_diagnostics_expose_slow_single_updates():
    actual = gibbs_regression(U + 100, Y, updates="single", seed=1).summary().loc["x"]
    assert actual["ess"] < 50
    assert actual["r_hat"] > 1.2


@pytest.mark.parametrize("updates", ["block", "single"])
def test_burn_in_and_thinning_select_from_one_chain(updates):
    options = {"prior": TUTORIAL, "chains": 2, "updates": updates, "seed": 1}
    full_chain = gibbs_regression(U, Y, draws=100_000, burn_in=0, **options).values
    for burn_in, thin, draws in [(40_000, 3, 20_000), (0, 50_000, 2), (7, 1, 99_993)]:
        subchain = gibbs_regression(U, Y, draws=draws, burn_in=burn_in, thin=thin, **options).values
        np.testing.assert_allclose(subchain, full_chain[:, burn_in + thin - 1 :: thin], atol=1e-12)
    assert not np.allclose(full_chain[0], full_chain[1])


def test_every_form_of_input_gives_the_same_draws():
    table = pd.DataFrame({"x": U, "y": Y}, index=np.arange(50)[::-1])
    expected = gibbs_regression(U, Y, seed=1).trace
    for X, y in [
        (U.tolist(), Y.tolist()),
        (table["x"], table["y"]),
        (table[["x"]], table[["y"]]),
        (table["x"], table["y"].rename("x")),
        (U, table["y"]),
        (table[["x"]], Y),
        (table, "y"),
    ]:
        pd.testing.assert_frame_equal(gibbs_regression(X, y, seed=1).trace, expected)
    actual = gibbs_regression(gbnx.Moments.from_table(table), "y", seed=1).trace
    assert actual.mean().tolist() == pytest.approx(expected.mean().tolist(), abs=0.02)


def test_predictors_never_collide_with_other_parameters(collider):
    X = collider[["a", "b", "d"]].set_axis(["intercept", "sigma", 0], axis=1)
    result = gibbs_regression(X, collider["c"], seed=1)
    names = ["(intercept)", "intercept", "sigma", 0, "(sigma)", "precision"]
    assert result.trace.columns.tolist() == result.summary().index.tolist() == names
    assert result.coefficients.columns.tolist() == ["intercept", "sigma", 0]
    assert result.trace["(sigma)"].equals(result.sigma)
    assert result.arrays["coefficients"].shape == (4, 1000, 3)
    assert result.arrays["sigma"][2, 5] == result.sigma[2, 5]


def test_predictions_match_the_closed_form(collider):
    data, new = collider[:15], collider[15:18] * 3
    result = gibbs_regression(data[["a", "b"]], data["c"], draws=20_000, seed=1)
    reference = sm.OLS(data["c"], sm.add_constant(data[["a", "b"]])).fit()
    expected = reference.get_prediction(sm.add_constant(new[["a", "b"]])).summary_frame(0.1)
    for noise, kind in ((True, "obs"), (False, "mean")):
        actual = result.predict(new.iloc[:, ::-1], level=0.9, noise=noise, seed=1)
        bounds = expected[["mean", f"{kind}_ci_lower", f"{kind}_ci_upper"]]
        np.testing.assert_allclose(actual[["mean", "lower", "upper"]], bounds, atol=0.06)
        assert actual.index.equals(new.index)
    draws = result.sample(new[["a", "b"]].to_numpy(), noise=False)
    np.testing.assert_allclose(draws.quantile(0.05), actual["lower"])
    assert result.predict(new[:0]).empty
    with pytest.raises(ValueError, match="missing cells in 'b'"):
        result.predict(new.assign(b=np.nan))
    with pytest.raises(ValueError, match="a column for each of"):
        result.predict([1.0, 2.0])


def test_the_plot_shows_each_chain():
    result = gibbs_regression(pd.Series(U, name="$ a_ $"), Y, chains=2, draws=50, seed=1)
    figure = result.plot()
    figure.canvas.draw()
    assert [panel.get_ylabel() for panel in figure.axes[::2]] == ["intercept", "$ a_ $", "sigma"]
    assert figure.axes[4].lines[1].get_ydata().tolist() == result.sigma[1].tolist()
    assert len(result.plot("precision").axes) == 2
    pyplot.close("all")


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        (pd.DataFrame({"u": U, "v": 2 * U}), Y, {}, "improper.*dependent: v = 2 u"),
        (U, 1 + 2 * U, {}, "improper.*fit it exactly"),
        (U, 1 + 2 * U, {"prior": Prior(precision=1)}, "improper.*fit it exactly"),
        (U[:2], Y[:2], {}, "improper: 2 complete rows"),
        (U, Y[:49], {}, "X has 50 rows but y has 49"),
        (pd.Series(U), pd.Series(Y)[::-1], {}, "indexes of X and y differ"),
        (U, np.c_[Y, Y], {}, "one column"),
        (U, np.resize(list("abc"), 50), {}, "'y' is categorical"),
        (sm.add_constant(pd.Series(U)), Y, {}, "'const' is constant"),
        (U * np.nan, Y, {"missing": "em"}, "no observed value in 'x'"),
        (U, np.r_[np.nan, Y[1:]], {}, "1 in 'y'"),
        (pd.DataFrame({"x": U, "y": Y}), "Y", {}, "Did you mean 'y'"),
        (U, Y, {"prior": Prior(precision=[1])}, "has 1 values, but 'y' needs 2"),
        (U, Y, {"prior": Prior(precision={"X": 1})}, "Did you mean 'x'"),
        (U, Y, {"prior": Prior(mean=3)}, "mean but no precision"),
        (U, Y, {"start": (0, 0)}, "3 numbers"),
        (U, Y, {"start": (0, 0, 0)}, "the precision, positive"),
        (U, Y, {"draws": 0}, "draws must be"),
        (U, Y, {"updates": "all"}, "updates must be"),
    ],
)
def test_bad_input_is_named(X, y, options, message):
    with pytest.raises(ValueError, match=message):
        gibbs_regression(X, y, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"precision": -1}, "precision must be positive"),
        ({"precision": [1, 0]}, "precision at position 1"),
        ({"precision": {"dose": np.inf}}, "precision for 'dose'"),
        ({"mean": "0"}, "mean must be"),
        ({"shape": -1}, "shape"),
        ({"rate": np.nan}, "rate"),
    ],
)
def test_a_bad_prior_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        Prior(**options)


def test_the_example_runs(tmp_path, monkeypatch, capsys):
    example = Path(__file__).parents[2] / "examples" / "gibbs_regression.py"
    monkeypatch.setattr(sys, "argv", [str(example), "--output", str(tmp_path)])
    runpy.run_path(str(example), run_name="__main__")
    pyplot.close("all")
    assert "simulated" in capsys.readouterr().out
    trace = pd.read_csv(tmp_path / "gibbs-trace.csv")
    assert len(trace) == 1000
    assert trace["x"].mean() == pytest.approx(2, abs=0.3)
    assert {path.name for path in tmp_path.glob("*.png")} == {"gibbs-data.png", "gibbs-trace.png"}
