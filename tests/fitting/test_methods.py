import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st

import gbnx
from gbnx.fitting import penalized_least_squares
from gbnx.fitting.parent_sets import ParentSets

COLLIDER = nx.DiGraph([("a", "c"), ("b", "c"), ("c", "d")])


def simulate_regression(rows, truth, seed=0, correlation=0.5):
    """Return the graph of y on correlated predictors, and a table from it."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, len(truth))) * (1 - correlation) ** 0.5
    X += rng.normal(size=(rows, 1)) * correlation**0.5
    data = pd.DataFrame(X).assign(y=2 + X @ truth + rng.normal(size=rows))
    G = nx.empty_graph(data.columns, nx.DiGraph)
    G.add_edges_from((j, "y") for j in range(len(truth)))
    return G, data


def get_slopes(model, node="y"):
    return np.array([arc["coefficient"] for arc in model.pred[node].values()])


@given(st.integers(0, 10_000), st.sampled_from([6, 40]), st.floats(0.003, 1), st.booleans())
def test_penalized_slopes_are_optimal(seed, rows, penalty, from_moments):
    G, data = simulate_regression(rows, [1, -1, 0, 0, 0.3, 0, 0, 2], seed)
    source = gbnx.Moments.from_table(data) if from_moments else data
    correlations, std = data.corr().to_numpy(), data.std().to_numpy()
    for method in ("ridge", "lasso"):
        model = gbnx.fit(G, source, method=method, penalty=penalty)
        actual = get_slopes(model) * std[:-1] / std[-1]
        gradient = correlations[-1, :-1] - correlations[:-1, :-1] @ actual
        if method == "ridge":
            assert gradient == pytest.approx(penalty * actual, abs=1e-10)
        else:
            assert gradient[actual != 0] == pytest.approx(
                penalty * np.sign(actual[actual != 0]), abs=1e-4
            )
            assert (np.abs(gradient) <= penalty + 1e-4).all()
        center = model.nodes["y"]["intercept"] + get_slopes(model) @ data.mean()[:-1]
        assert center == pytest.approx(data["y"].mean())


def test_held_out_errors_equal_refitting_without_each_row():
    G, data = simulate_regression(10, [1, 0, -1])
    parent_set = ParentSets.from_data(data, G, "error").select(tuple(G))
    penalties = np.array([1.0, 0.1, 0.01])
    rows, expected = ((data - data.mean()) / data.std()).to_numpy(), np.zeros(3)
    for i, row in enumerate(rows):
        training = np.delete(rows, i, axis=0)
        covariance, row = np.cov(training.T, bias=True), row - training.mean(axis=0)
        for j, penalty in enumerate(penalties):
            ridge = np.linalg.solve(covariance[:3, :3] + penalty * np.eye(3), covariance[3, :3])
            expected[j] += (row[3] - row[:3] @ ridge) ** 2
    actual = penalized_least_squares._compute_cv_errors(
        parent_set, "ridge", penalties, np.random.default_rng(0)
    )
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize("method", ["ridge", "lasso"])
@pytest.mark.parametrize("reduce", [lambda data: data, gbnx.Moments.from_table])
def test_a_chosen_penalty_has_less_error_than_least_squares_with_many_weak_parents(method, reduce):
    truth, errors = np.r_[1, -1, np.zeros(18)], np.zeros(2)
    for seed in range(8):
        G, data = simulate_regression(35, truth, seed)
        for j, name in enumerate([method, "ols"]):
            errors[j] += np.sum((get_slopes(gbnx.fit(G, reduce(data), method=name)) - truth) ** 2)
    assert errors[0] < 0.7 * errors[1]


@pytest.mark.parametrize("method", ["ridge", "lasso"])
def test_a_chosen_penalty_does_not_shrink_a_near_exact_fit(method):
    G, data = simulate_regression(200, [1e6, -2e6])
    model = gbnx.fit(G, data, method=method)
    assert model.nodes["y"]["sigma"] == pytest.approx(1, abs=0.15)
    repeated = gbnx.fit(G, data, method=method, penalty={"y": model.nodes["y"]["penalty"]})
    assert get_slopes(repeated) == pytest.approx(get_slopes(model))


@pytest.mark.parametrize("method", ["ridge", "lasso"])
@pytest.mark.parametrize("reduce", [lambda data: data, gbnx.Moments.from_table])
def test_penalties_fit_what_least_squares_cannot(method, reduce):
    sigmas = []
    for seed in range(9):
        G, data = simulate_regression(25, np.r_[3, np.zeros(39)], seed)
        data[1] = data[0]
        model = gbnx.fit(G, reduce(data), method=method)
        assert get_slopes(model)[:2].sum() > 0.5
        sigmas.append(model.nodes["y"]["sigma"])
    assert 0.7 < np.median(sigmas) < 2


def test_robust_is_statsmodels_huber_and_resists_outliers():
    G, data = simulate_regression(200, [1, -2])
    data.loc[:9, "y"] += 60
    model = gbnx.fit(G, data, method="robust")
    reference = sm.RLM(data["y"].to_numpy(), sm.add_constant(data[[0, 1]].to_numpy())).fit()
    rows = gbnx.summary(model).query("node == 'y'")
    assert rows["estimate"].tolist() == pytest.approx(
        [*reference.params, reference.scale], rel=1e-4
    )
    assert rows["std_error"][:3].tolist() == pytest.approx(reference.bse, rel=1e-4)
    assert rows["estimate"].tolist() == pytest.approx([2, 1, -2, 1], abs=0.2)
    assert gbnx.fit(G, data).nodes["y"]["sigma"] > 10


def test_robust_withstands_one_gross_outlier():
    G, data = simulate_regression(200, [1, -2])
    data.loc[0, "y"] = 1e9
    model = gbnx.fit(G, data, method="robust")
    assert [*get_slopes(model), model.nodes["y"]["sigma"]] == pytest.approx([1, -2, 1], abs=0.2)


def test_robust_does_not_take_a_rare_value_for_an_outlier(collider):
    data = collider.assign(a=collider["a"] > 1, d=collider["d"].clip(lower=1))
    robust, reference = gbnx.fit(COLLIDER, data, method="robust"), gbnx.fit(COLLIDER, data)
    assert [robust.nodes[node] == reference.nodes[node] for node in "abcd"] == [1, 0, 0, 1]


def test_robust_keeps_noise_when_most_rows_lie_on_the_line():
    data = pd.DataFrame({"x": np.arange(40.0), "y": 1 + 2 * np.arange(40.0)})
    G = nx.DiGraph([("x", "y")])
    assert gbnx.fit(G, data, method="robust").nodes["y"]["sigma"] == 0
    data.loc[[5, 17, 30], "y"] += 20
    model = gbnx.fit(G, data, method="robust")
    assert get_slopes(model) == pytest.approx([2], rel=1e-5)
    assert model.nodes["y"]["sigma"] == pytest.approx((3 * 400 / 38) ** 0.5, rel=1e-3)


def test_bayes_matches_least_squares_by_default_and_obeys_a_prior(collider):
    reference = gbnx.summary(gbnx.fit(COLLIDER, collider[:12])).query("term != 'sigma'")
    bayes = gbnx.summary(gbnx.fit(COLLIDER, collider[:12], method="bayes")).loc[reference.index]
    for column in ("estimate", "lower", "upper"):
        assert (abs(bayes[column] - reference[column]) < 0.15 * reference["std_error"]).all()
    assert bayes["p_value"].isna().all()
    precise_prior = {"c": gbnx.Prior(mean={"b": 3}, precision={"b": 1e12})}
    model = gbnx.fit(COLLIDER, collider, method={"c": "bayes"}, prior=precise_prior)
    assert model.edges["b", "c"]["coefficient"] == pytest.approx(3)


def test_methods_can_differ_by_node(collider):
    mixed = gbnx.fit(COLLIDER, collider, method={"c": "lasso", "d": "bayes", "b": "robust"})
    for node, method in {"a": "ols", "b": "robust", "c": "lasso", "d": "bayes"}.items():
        assert mixed.nodes[node] == gbnx.fit(COLLIDER, collider, method=method).nodes[node]
        assert mixed.nodes[node]["method"] == method


def test_a_users_function(collider):
    def fit_ols(X, y):
        params = sm.OLS(y, sm.add_constant(X)).fit().params
        X.iloc[:] = 0
        return params["const"], params.drop("const")[::-1]

    table, expected = collider.copy(), gbnx.summary(gbnx.fit(COLLIDER, collider))["estimate"]
    actual = gbnx.summary(gbnx.fit(COLLIDER, collider, method=fit_ols))["estimate"]
    assert actual.tolist() == pytest.approx(expected.tolist())
    assert collider.equals(table)
    median = gbnx.fit(COLLIDER, collider, method={"a": lambda X, y: (y.median(), [], 7)})
    del median.nodes["a"]["parent_set"]
    assert median.nodes["a"] == {"intercept": table["a"].median(), "sigma": 7, "method": "function"}


@pytest.mark.parametrize(
    "result", [None, (0, [1]), (0, [1, np.nan]), (0, [1, 1], -1), ("x", [1, 1]), (0, {"a": 1})]
)
def test_a_bad_result_of_a_function_is_named(collider, result):
    with pytest.raises(ValueError, match="The method for 'c' must return"):
        gbnx.fit(COLLIDER, collider, method=lambda X, y: result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "huber"}, "must be one of 'ols'"),
        ({"method": {"C": "ridge"}}, "Did you mean 'c'"),
        ({"penalty": 1}, "penalty has no effect"),
        ({"method": {"c": "ridge"}, "penalty": {"d": 1}}, "no effect on 'd'"),
        ({"method": "ridge", "penalty": -1}, "at least 0"),
        ({"prior": gbnx.Prior()}, "method='bayes'"),
    ],
)
def test_bad_options_are_named(collider, options, message):
    with pytest.raises(ValueError, match=message):
        gbnx.fit(COLLIDER, collider, **options)


@pytest.mark.parametrize("method", ["robust", lambda X, y: (0, [1, 1])])
def test_some_methods_need_rows(collider, method):
    with pytest.raises(ValueError, match="needs the rows themselves"):
        gbnx.fit(COLLIDER, gbnx.Moments.from_table(collider), method=method)


@given(st.integers(0, 10_000), st.sampled_from([8, 100]), st.sampled_from([0, 1e-7, 1e-5, 1e-3]))
def test_the_lasso_converges_among_nearly_collinear_parents(seed, rows, distance):
    G, data = simulate_regression(rows, np.ones(12), seed)
    data[[1, 2]] = data[[0]].to_numpy() + distance * data[[1, 2]]
    correlations, std = data.corr().to_numpy(), data.std().to_numpy()
    for penalty in (None, 1e-2, 1e-7):
        model = gbnx.fit(G, data, method="lasso", penalty=penalty)
        actual, penalty = get_slopes(model) * std[:-1] / std[-1], model.nodes["y"]["penalty"]
        gradient = correlations[-1, :-1] - correlations[:-1, :-1] @ actual
        tolerance = 1e-10 * (1 + np.abs(actual).sum())
        assert gradient[actual != 0] == pytest.approx(
            penalty * np.sign(actual[actual != 0]), abs=tolerance
        )
        assert (np.abs(gradient) <= penalty + tolerance).all()


def test_a_slow_robust_fit_solves_hubers_equations():
    G, data = simulate_regression(200, [1, -2])
    data.loc[:44, "y"] += 1e6
    model = gbnx.fit(G, data, method={"y": "robust"})
    X = sm.add_constant(data[[0, 1]].to_numpy())
    residuals = data["y"] - X @ [model.nodes["y"]["intercept"], *get_slopes(model)]
    bounded = np.clip(residuals / model.nodes["y"]["sigma"], -1.345, 1.345)
    assert bounded @ X / 200 == pytest.approx(0, abs=1e-4)
