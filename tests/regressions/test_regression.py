"""`fit_regression` against statsmodels and against the textbook formulas. Tables are simulated."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.linalg import fractional_matrix_power
from scipy.signal import lfilter
from scipy.special import expit
from statsmodels.miscmodels.ordinal_model import OrderedModel

from gbnx.data.design.design import Design
from gbnx.regressions.covariance import compute_covariance
from gbnx.regressions.likelihoods import GLMLikelihood, LogitLikelihood, OrderedLogitLikelihood
from gbnx.regressions.problem import RegressionProblem
from gbnx.regressions.regression import fit_regression


def fit_columns(response, columns, likelihood=None, **design):
    weights = design.get("weights", np.ones(len(response)))
    problem = RegressionProblem("y", 1.0 * response, columns, Design(**design), weights, likelihood)
    return fit_regression(problem)


def get_errors(estimate):
    return np.sqrt(estimate.covariance.diagonal())


def simulate_response(name, predictor, rng):
    """Return a response, its likelihood, and the statsmodels class that fits the same model."""
    if name in ("poisson", "negative binomial", "gamma"):
        family = {
            "poisson": sm.families.Poisson(),
            "negative binomial": sm.families.NegativeBinomial(alpha=0.5),
            "gamma": sm.families.Gamma(sm.families.links.Log()),
        }[name]
        mean = np.exp(predictor / 2)
        response = rng.gamma(2, mean) if name == "gamma" else rng.poisson(mean)
        return response, GLMLikelihood(family, name == "gamma"), lambda y, X: sm.GLM(y, X, family)
    if name == "binary":
        return rng.binomial(1, expit(predictor)), LogitLikelihood(), sm.Logit
    response = rng.binomial(2, expit(predictor))
    if name == "multinomial":
        return response, LogitLikelihood(3), sm.MNLogit
    return (
        response,
        OrderedLogitLikelihood(3),
        lambda y, X: OrderedModel(y, X[:, 1:], distr="logit"),
    )


LIKELIHOODS = ["binary", "multinomial", "ordinal", "poisson", "negative binomial", "gamma"]


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_slopes_and_errors_equal_statsmodels_in_any_units(name):
    rng = np.random.default_rng(0)
    columns, units = rng.normal(size=(400, 2)), np.array([1e13, 1e-3])
    response, likelihood, model_class = simulate_response(name, columns @ [1, -0.5], rng)
    peer = model_class(response, sm.add_constant(columns)).fit(method="newton", disp=False)
    slopes = slice(2) if name == "ordinal" else slice(1, None)
    estimate = fit_columns(response, (columns + 1e3) * units, likelihood)
    errors = get_errors(estimate)[len(estimate.intercepts) :].reshape(2, -1)
    actual = np.ravel([estimate.coefficients, errors] * units[:, None])
    assert actual == pytest.approx(np.ravel([peer.params[slopes], peer.bse[slopes]]), rel=1e-4)


def test_weights_give_hc2():
    rng = np.random.default_rng(0)
    columns, weights = rng.normal(size=(80, 2)), rng.lognormal(size=80)
    response, weights = columns[:, 0] + rng.normal(size=80), weights / weights.mean()
    peer = sm.WLS(response, sm.add_constant(columns), weights).fit(cov_type="HC2")
    estimate = fit_columns(response, columns, weights=weights)
    assert estimate.parameters == pytest.approx(peer.params)
    assert estimate.covariance == pytest.approx(peer.cov_params())


def test_groups_give_cr2_with_the_degrees_of_freedom_of_bell_and_mccaffrey():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(8), [3, 3, 4, 5, 5, 8, 12, 20])
    x = rng.normal(size=60) + rng.normal(size=8)[groups]
    y = x + rng.normal(size=60) + rng.normal(size=8)[groups]
    x_within, y_within = (
        v - (np.bincount(groups, v) / np.bincount(groups))[groups] for v in (x, y)
    )
    row_weights = x_within / (x_within @ x_within)
    annihilator = np.eye(60) - np.outer(x_within, row_weights)
    contrasts = np.zeros((8, 60))
    for group, contrast in enumerate(contrasts):
        rows = groups == group
        root = fractional_matrix_power(annihilator[np.ix_(rows, rows)], -0.5).real
        contrast[:] = row_weights[rows] @ root @ annihilator[rows]
    eigenvalues = np.linalg.eigvalsh(contrasts @ contrasts.T)

    estimate = fit_columns(y, x[:, None], groups=groups)
    assert estimate.coefficients.item() == pytest.approx(row_weights @ y)
    assert get_errors(estimate)[1] == pytest.approx(np.linalg.norm(contrasts @ y_within))
    assert estimate.robust_df == pytest.approx(eigenvalues.sum() ** 2 / (eigenvalues @ eigenvalues))


def test_three_groups_give_hc2_beside_their_indicators():
    rng, groups = np.random.default_rng(0), np.arange(3).repeat(30)
    x, noise = rng.normal(size=(2, 90)) + groups
    peer = sm.OLS(x + noise, np.column_stack([x, np.eye(3)[groups]])).fit(cov_type="HC2")
    estimate = fit_columns(x + noise, x[:, None], groups=groups)
    assert estimate.coefficients.item() == pytest.approx(peer.params[0])
    assert get_errors(estimate)[1] == pytest.approx(peer.bse[0])


def test_a_column_between_three_groups_leaves_the_within_error_unchanged():
    rng, groups = np.random.default_rng(0), np.arange(3).repeat(30)
    x, noise = rng.normal(size=(2, 90)) + groups
    columns = np.column_stack([x, np.array([0.1, 0.7, 0.3])[groups]])
    errors = [
        get_errors(fit_columns(x + noise, c, groups=groups))[1] for c in (columns, x[:, None])
    ]
    assert errors[0] == pytest.approx(errors[1])


def test_time_gives_newey_west_errors():
    noise, time = np.random.default_rng(0).normal(size=(2, 20, 2000)), np.arange(2000)
    xs, ys = lfilter([1], [1, -0.9], noise[0]), lfilter([1], [1, -0.6], noise[1])
    estimate = fit_columns(ys[0], np.empty((2000, 0)), time=time)
    lags = round(2000 / estimate.robust_df) - 1
    options = {"maxlags": lags, "use_correction": True}
    peer = sm.OLS(ys[0], np.ones(2000)).fit(cov_type="HAC", cov_kwds=options)
    assert lags > 10
    assert get_errors(estimate) == pytest.approx(peer.bse)

    errors = [
        get_errors(fit_columns(y, x[:, None], time=time))[1] for x, y in zip(xs, ys, strict=True)
    ]
    variance = (1 - 0.9**2) / (1 - 0.6**2) * (1 + 0.9 * 0.6) / (1 - 0.9 * 0.6) / 2000
    assert np.mean(errors) == pytest.approx(variance**0.5, rel=0.08)


@pytest.mark.parametrize("name", ["binary", "ordinal", "multinomial", "poisson"])
def test_errors_under_groups_match_the_sampling_distribution(name):
    rng, groups, estimates = np.random.default_rng(0), np.arange(60).repeat(6), []
    for _ in range(150):
        effects = rng.normal(size=60)[groups]
        x = effects + rng.normal(size=360)
        response, likelihood, _ = simulate_response(name, 0.6 * x - 0.8 * effects, rng)
        estimates.append(fit_columns(response, x[:, None], likelihood, groups=groups))
    sampling_sd = np.std([estimate.parameters for estimate in estimates], axis=0)
    assert np.mean([*map(get_errors, estimates)], axis=0) == pytest.approx(sampling_sd, rel=0.2)


def test_a_level_whose_counts_are_all_zero_gets_a_finite_slope():
    flag = np.arange(200) < 20
    response = np.random.default_rng(0).poisson(3.0 * ~flag)
    estimate = fit_columns(response, 1.0 * flag[:, None], GLMLikelihood(sm.families.Poisson()))
    assert estimate.separated
    assert -8 < estimate.coefficients.item() < -3


def test_a_collinear_column_gets_no_coefficient():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 50))
    estimate = fit_columns(a + noise, np.column_stack([a, b, a - b, np.full(50, 0.1)]))
    peer = sm.OLS(a + noise, sm.add_constant(np.column_stack([a, b]))).fit()
    assert estimate.is_estimable.tolist() == [True, True, False, False]
    assert estimate.parameters == pytest.approx([*peer.params, 0, 0])
    assert get_errors(estimate) == pytest.approx([*peer.bse, 0, 0])


@pytest.mark.parametrize("period_count", [20, 80])
def test_period_effects_leave_the_variance_of_a_slope_unbiased(period_count):
    rng, variances = np.random.default_rng(0), []
    groups, time = np.divmod(np.arange(5 * period_count), period_count)
    for _ in range(300):
        x, noise = rng.normal(size=(2, len(time)))
        y = x + noise + 3 * rng.normal(size=period_count)[time]
        variances.append(fit_columns(y, x[:, None], groups=groups, time=time).covariance[1, 1])
    assert np.mean(variances) == pytest.approx(1 / (4 * (period_count - 1) - 2), rel=0.1)


def test_a_panel_of_four_steps_is_instrumented_against_the_bias_of_its_lag():
    rng, slopes = np.random.default_rng(0), []
    groups, time = np.divmod(np.arange(240), 4)
    for _ in range(100):
        y = lfilter([1], [1, -0.5], rng.normal(size=(60, 35)) + rng.normal(size=(60, 1)))[:, -5:]
        lagged = {"y[t-1]": ("y", 1)}
        estimate = fit_columns(
            y[:, 1:].ravel(), y[:, :-1].reshape(-1, 1), groups=groups, time=time, lagged=lagged
        )
        slopes.append(estimate.coefficients.item())
    assert np.mean(slopes) > 0.2  # The within estimator's mean is about 0.09.


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_age_beside_the_visit_is_compared_between_groups_in_either_order(order):
    rng, (groups, visit) = np.random.default_rng(0), np.divmod(np.arange(800), 4)
    baseline, effects = rng.normal(size=(2, 200))[:, groups]
    columns = np.column_stack([50 + 10 * baseline + visit, visit])
    response = columns @ [0.1, 0.5] + effects + rng.normal(size=800)
    peer = sm.OLS(response, sm.add_constant(columns[:, order])).fit()  # The panel is balanced.
    assert fit_columns(response, columns[:, order], groups=groups).parameters == pytest.approx(
        peer.params
    )


@pytest.mark.parametrize("event_count", [1, 3])
def test_rare_events_under_groups_give_few_false_positives(event_count):
    rng, groups, rejections = np.random.default_rng(0), np.arange(400) // 4, 0
    for _ in range(60):
        response = rng.permutation(400) < event_count
        estimate = fit_columns(
            response, rng.normal(size=(400, 1)), LogitLikelihood(), groups=groups
        )
        rejections += abs(estimate.coefficients.item()) > 2 * get_errors(estimate)[1]
    assert rejections <= 6


def test_newey_west_weights_pairs_by_their_distance_in_time_across_gaps():
    rng = np.random.default_rng(0)
    time = np.sort(rng.choice(600, 300, replace=False))
    influence = lfilter([1], [1, -0.8], rng.normal(size=600))[time, None]
    matrix, df = compute_covariance(influence, Design(time=time))
    lags = round(300 / df) - 1
    kernel = np.maximum(1 - np.abs(time[:, None] - time) / (lags + 1), 0)
    assert lags > 5
    assert matrix == pytest.approx(influence.T @ kernel @ influence)
