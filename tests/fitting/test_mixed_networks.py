"""Methods, posteriors, EM and lenient refits on simulated tables of mixed kinds."""

from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.special import expit, logsumexp
from statsmodels.tools.numdiff import approx_hess

import gbnx
from gbnx.families.registry import read_node_model
from gbnx.fitting.methods import FitOptions
from gbnx.fitting.refitting import refit_network
from gbnx.graphs.arrays import to_matrix

CHAIN = nx.DiGraph([("site", "x"), ("x", "ill"), ("x", "cost"), ("site", "cost"), ("x", "grade")])
KINDS = {"cost": "log", "grade": "ordinal"}


def simulate_chain(n=400, seed=0):
    rng = np.random.default_rng(seed)
    site = rng.choice(3, n, p=[0.5, 0.3, 0.2])
    x = np.array([0.0, 2.0, -1.0])[site] + rng.normal(size=n)
    columns = {
        "site": np.array(["A", "B", "C"], object)[site],
        "x": x,
        "ill": rng.binomial(1, expit(x - 1)),
        "cost": np.exp(x / 2 + (site == 1) + rng.normal(size=n) / 2),
        "grade": np.digitize(x + rng.logistic(size=n), [0, 1]),
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize("method", ["ridge", "lasso", "robust", "bayes"])
def test_with_many_rows_every_method_is_near_maximum_likelihood(method):
    data = gbnx.Dataset(simulate_chain(), kinds=KINDS)
    reference, other = gbnx.fit(CHAIN, data), gbnx.fit(CHAIN, data, method=method)
    for node in CHAIN:
        expected, actual = read_node_model(reference, node), read_node_model(other, node)
        assert (np.abs(actual.parameters - expected.parameters) < expected.std_errors).all()
        assert actual.method == method or actual.method == "logistic" != method
    assert other.nodes["ill"]["method"] == ("logistic" if method == "robust" else method)


@pytest.mark.parametrize("method", ["ridge", "lasso"])
def test_penalized_logistic_regression_is_that_of_statsmodels(method):
    data = simulate_chain().assign(noise=np.random.default_rng(1).normal(size=400))
    X = sm.add_constant((parents := data[["x", "noise"]]) / parents.std(ddof=0))
    expected = sm.GLM(data.ill, X, sm.families.Binomial()).fit_regularized(
        alpha=np.array([0, 0.05, 0.05]), L1_wt=float(method == "lasso"), cnvrg_tol=1e-10
    )
    G = nx.DiGraph([("x", "ill"), ("noise", "ill")])
    actual = read_node_model(gbnx.fit(G, data, method=method, penalty=0.05), "ill")
    assert actual.parameters * [1, *parents.std(ddof=0)] == pytest.approx(expected.params, abs=2e-4)
    assert (actual.parameters[2] == 0) == (method == "lasso")


def test_a_function_fits_the_terms_of_a_log_node_but_no_discrete_node():
    def fit_zero_slopes(X, y):
        assert list(X) == ["site[B]", "site[C]", "x"]
        return y.mean(), [0, 0, 0]

    data = gbnx.Dataset(frame := simulate_chain(), kinds=KINDS)
    actual = gbnx.fit(CHAIN, data, method={"cost": fit_zero_slopes}).nodes["cost"]
    assert actual["intercept"] == pytest.approx(np.log(frame.cost).mean())
    with pytest.raises(ValueError, match="'ill' is binary"):
        gbnx.fit(CHAIN, data, method={"ill": fit_zero_slopes})


@pytest.mark.parametrize("prior", [gbnx.Prior(), gbnx.Prior(mean=-1, precision=4)])
def test_the_logistic_posterior_is_that_of_quadrature(prior):
    data = simulate_chain(40)
    draws = gbnx.posterior(CHAIN.subgraph(["x", "ill"]), data, prior={"ill": prior}, seed=0)
    a, b = np.meshgrid(np.linspace(-8, 4, 200), np.linspace(-2, 7, 200))
    odds = a[..., None] + b[..., None] * data.x.to_numpy()
    log_densities = (odds * data.ill.to_numpy() - np.logaddexp(0, odds)).sum(axis=-1)
    log_densities -= (prior.precision or 0) * ((a + 1) ** 2 + (b + 1) ** 2) / 2
    weights = np.exp(log_densities - logsumexp(log_densities))
    mean = np.sum(weights * b)
    slopes, sd = (
        draws.network.families["ill"].coefficients,
        np.sum(weights * (b - mean) ** 2) ** 0.5,
    )
    assert slopes.mean() == pytest.approx(mean, abs=0.1 * sd)
    assert slopes.std() == pytest.approx(sd, rel=0.1)


def test_the_posterior_by_level_is_that_of_each_level_alone():
    data, G = simulate_chain(100), nx.DiGraph([("x", "cost")])
    G.add_edge("site", "cost", slopes_by_level=True, sigma_by_level=True)
    draws = gbnx.posterior(G, gbnx.Dataset(data, kinds=KINDS), seed=0).network.families["cost"]
    rows = data[data.site == "C"]
    level_fit, parents = (
        sm.OLS(np.log(rows.cost), sm.add_constant(rows.x)).fit(),
        np.array([[[0.0]], [[2]]]),
    )
    error = level_fit.bse["const"]
    limits = np.quantile(draws.compute_location(parents), [0.025, 0.975])
    assert limits == pytest.approx(level_fit.conf_int().loc["const"], abs=0.2 * error)
    median = (level_fit.ssr / stats.chi2(level_fit.df_resid).median()) ** 0.5
    assert np.median(draws.compute_sigma(parents)) == pytest.approx(median, rel=0.02)


def maximize_likelihood(compute_log_likelihood, start):
    optimum = optimize.minimize(lambda p: -compute_log_likelihood(p), start).x
    return optimum, np.sqrt(np.linalg.inv(-approx_hess(optimum, compute_log_likelihood)).diagonal())


def test_em_sums_over_a_missing_level():
    data = simulate_chain(600)[["site", "x"]]
    is_missing = np.random.default_rng(1).random(600) < expit(data.x - 1)
    codes = np.where(is_missing, -1, data.site.map({"A": 0, "B": 1, "C": 2}))
    possible = is_missing.to_numpy()[:, None] | (codes[:, None] == np.arange(3))

    def compute_log_likelihood(p):
        odds, means = np.append(0, p[:2]), p[2] + np.append(0, p[3:5])
        joint = odds - logsumexp(odds) + stats.norm.logpdf(data[["x"]], means, np.exp(p[5]))
        return logsumexp(joint, axis=1, b=possible).sum()

    optimum, errors = maximize_likelihood(compute_log_likelihood, np.zeros(6))
    incomplete = data.assign(site=data.site.mask(is_missing))
    G = gbnx.fit(CHAIN.subgraph(data), incomplete, missing="em")
    models = [read_node_model(G, node) for node in data]
    actual = np.concatenate([model.parameters for model in models])
    assert np.abs((actual - optimum[:5]) / errors[:5]).max() < 0.2
    assert np.concatenate([m.std_errors for m in models]) == pytest.approx(errors[:5], rel=0.08)
    with pytest.raises(ValueError, match="biased sample"):
        gbnx.regression(CHAIN.subgraph(data), incomplete, "site", missing="em")


def test_em_integrates_over_a_missing_log_node():
    rng, n = np.random.default_rng(2), 600
    z = rng.normal(size=n)
    ill, y = rng.binomial(1, expit(z)), 2 * z + rng.normal(size=n) / 2
    is_missing = rng.random(n) < expit(y - 1)
    grid = np.where(is_missing[:, None], np.linspace(-5, 5, 101), z[:, None])

    def compute_log_likelihood(p):
        odds = p[2] + p[3] * grid
        log_densities = -(((grid - p[0]) / np.exp(p[1])) ** 2) / 2 - p[1] + ill[:, None] * odds
        log_densities -= (
            np.logaddexp(0, odds) + ((y[:, None] - p[4] - p[5] * grid) / np.exp(p[6])) ** 2 / 2
        )
        return np.sum(logsumexp(log_densities, axis=1) - p[6])

    optimum, errors = maximize_likelihood(compute_log_likelihood, [0, 0, 0, 1, 0, 2, -0.7])
    frame = pd.DataFrame({"dose": np.where(is_missing, np.nan, np.exp(z)), "ill": ill, "y": y})
    data, indices = gbnx.Dataset(frame, kinds={"dose": "log"}), [0, 2, 3, 4, 5]
    G = gbnx.fit(nx.DiGraph([("dose", "ill"), ("dose", "y")]), data, missing="em")
    models = [read_node_model(G, node) for node in frame]
    actual = np.concatenate([model.parameters for model in models])
    assert np.abs((actual - optimum[indices]) / errors[indices]).max() < 0.3
    assert np.concatenate([m.std_errors for m in models]) == pytest.approx(errors[indices], rel=0.1)


@pytest.mark.parametrize("node", ["x", "ill"])
def test_a_text_column_outside_the_graph_may_explain_missingness(node):
    data = simulate_chain(2000)[["site", node]].astype({node: float})
    is_missing = (data.site == "B") & (np.random.default_rng(1).random(2000) < 0.8)
    G = nx.empty_graph([node], nx.DiGraph)
    G = gbnx.fit(G, data.assign(**{node: data[node].mask(is_missing)}), missing="em")
    actual, truth = read_node_model(G, node).mean(np.empty((0, 1)))[0], data[node].mean()
    assert abs(actual - truth) < abs(data[node][~is_missing].mean() - truth) / 4


def test_em_obeys_weights_and_interventions():
    rng, n = np.random.default_rng(3), 3000
    x, was_set = rng.normal(size=n), np.arange(n) % 5 == 0
    y = np.where(was_set, 3 * rng.normal(size=n), x + rng.normal(size=n))
    probability = np.where(y > 0, 0.9, 0.3)
    frame = pd.DataFrame({"x": x, "y": y, "w": 1 / probability, "forced": was_set})
    frame = frame[rng.random(n) < probability]
    is_missing = rng.random(len(frame)) < 0.7 * (frame.y > 1) * ~frame.forced

    def fit_slope(rows):
        data = gbnx.Dataset(rows[["x", "y", "w"]], weights="w", intervened={"y": rows.forced})
        return gbnx.fit(nx.DiGraph([("x", "y")]), data, missing="em").edges["x", "y"]

    full, em = fit_slope(frame), fit_slope(frame.assign(x=frame.x.mask(is_missing)))
    assert em["coefficient"] == pytest.approx(full["coefficient"], abs=1.5 * full["std_error"])
    assert (
        full["coefficient"] - fit_slope(frame[~is_missing])["coefficient"] > 3 * full["std_error"]
    )
    assert 0.95 < em["std_error"] / full["std_error"] < 1.4


@given(st.integers(0, 10**6), st.sampled_from([12, 25, 80]))
def test_any_form_on_a_small_table_is_finite_or_refused_by_name(seed, rows):
    rng, frame = np.random.default_rng(seed), simulate_chain(rows, seed)
    order = rng.permutation(list(frame)).tolist()
    G = nx.DiGraph([arc for arc in combinations(order, 2) if rng.random() < 0.6])
    G.add_nodes_from(order)
    for tail, _, arc in G.edges(data=True):
        flags = ["curved"] if tail in ("x", "cost") else ["slopes_by_level", "sigma_by_level"]
        arc.update({flag: True for flag in flags if rng.random() < 0.3})
    try:
        G = gbnx.fit(G, table := gbnx.Dataset(frame, kinds=KINDS))
    except ValueError as error:
        assert any(repr(node) in str(error) for node in G) and "converge" not in str(error)
        return
    for node in G:
        model = read_node_model(G, node)
        cells = table.to_frame()[[*model.parents, node]].to_numpy().T
        assert np.isfinite([model.mean(cells[:-1]), model.log_density(cells[-1], cells[:-1])]).all()


def test_with_missing_values_other_methods_are_refused():
    data = simulate_chain().assign(x=lambda d: d.x.mask(d.index < 40))
    with pytest.raises(ValueError, match="cannot have another method"):
        gbnx.fit(CHAIN, data, method="ridge", missing="em")
    with pytest.raises(ValueError, match="posterior needs complete cells for 'x'"):
        gbnx.posterior(CHAIN, data, missing="em")


@pytest.mark.parametrize("missing_count", [0, 40])
def test_a_refit_is_the_fit(missing_count):
    table = gbnx.Dataset(
        simulate_chain().assign(x=lambda d: d.x.mask(d.index < missing_count)), kinds=KINDS
    )
    G = CHAIN.copy()
    G.edges["x", "cost"]["curved"] = True
    G = gbnx.fit(G, table, missing="em")
    network = refit_network(table, to_matrix(G.edges, table.nodes), FitOptions(table.nodes), G)
    for v, node in enumerate(table.nodes):
        actual, expected = network.get_node_model(v), read_node_model(G, node)
        values = gbnx.Dataset(simulate_chain(seed=1)).to_frame()
        means = [item.mean(values[list(item.parents)].to_numpy().T) for item in (actual, expected)]
        assert means[0] == pytest.approx(means[1], rel=0.1 if missing_count else 1e-6, abs=1e-9)


@pytest.mark.parametrize("method", ["ols", "ridge", "bayes"])
@pytest.mark.parametrize("dropped_rows", ["site == 'A'", "grade == 1", "ill == 1", "index > 5"])
def test_a_fold_that_lacks_a_level_still_scores_every_row(dropped_rows, method):
    table = gbnx.Dataset(frame := simulate_chain(100), kinds=KINDS)
    fold = table.take(np.flatnonzero(~frame.eval(dropped_rows)))
    network = refit_network(
        fold, to_matrix(CHAIN.edges, table.nodes), FitOptions(table.nodes, method)
    )
    for node, model in network.families.items():
        cells = table.to_frame()[[*model.parents, node]].to_numpy().T
        assert np.isfinite(model.log_density(cells[-1], cells[:-1])).all()
