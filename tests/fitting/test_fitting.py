import copy
import io
import json
import re
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st

import gbnx

COLLIDER = nx.DiGraph([("a", "c"), ("b", "c"), ("c", "d")])
METHODS = ["ols", "ridge", "lasso", "robust", "bayes"]


def get_slopes(model, node):
    return {parent: arc["coefficient"] for parent, arc in model.pred[node].items()}


def build_star(data, node):
    return nx.DiGraph([(column, node) for column in data.columns.tolist() if column != node])


def solve_exactly(data, node):
    """Return the intercept, the slopes and the residual sum of squares, in rational arithmetic."""
    rows = np.c_[np.ones(len(data)), data.drop(columns=node), data[node]]
    rows = np.vectorize(Fraction, otypes=[object])(rows)
    products = rows.T @ rows
    for j in range(len(products) - 1):
        pivot = products[j] / products[j, j]
        products -= np.outer(products[:, j], pivot)
        products[j] = pivot
    return products[:, -1].astype(float)


def test_dental_parameters_are_bnlearns(dental, reference):
    model = gbnx.fit(nx.DiGraph(reference["fit"]["arcs"]), gbnx.Dataset(dental, kinds="gaussian"))
    for node, expected in reference["fit"]["nodes"].items():
        assert model.nodes[node]["intercept"] == pytest.approx(expected["intercept"], rel=1e-12)
        assert model.nodes[node]["sigma"] == pytest.approx(expected["sd"], rel=1e-12)
        assert get_slopes(model, node) == pytest.approx(dict(expected["coefficients"]), rel=1e-12)


@given(st.integers(0, 10_000), st.sampled_from([9, 60, 5000]), st.booleans())
def test_fit_is_ordinary_least_squares(seed, rows, from_moments):
    truth = gbnx.random_network(6, degree=3, seed=seed)
    data = gbnx.sample(truth, rows, seed=seed) + 3
    model = gbnx.fit(truth, gbnx.Moments.from_table(data) if from_moments else data)
    for node, fitted in model.nodes(data=True):
        arcs = model.pred[node]
        reference = sm.OLS(data[node].to_numpy(), np.c_[np.ones(rows), data[list(arcs)]]).fit()
        assert [fitted["intercept"], *get_slopes(model, node).values()] == pytest.approx(
            reference.params
        )
        errors = [fitted["intercept_std_error"], *(arc["std_error"] for arc in arcs.values())]
        assert errors == pytest.approx(reference.bse)
        assert fitted["sigma"] == pytest.approx(reference.scale**0.5)
        assert fitted["residual_df"] == reference.df_resid


def test_a_published_correlation_matrix_can_be_fitted():
    published = pd.DataFrame([[1, 0.6], [0.6, 1]], index=["x", "y"], columns=["x", "y"])
    moments = gbnx.Moments.from_correlation(published, rows=102, std=[2, 5], mean=[1, 10])
    model = gbnx.fit(nx.DiGraph([("x", "y")]), moments)
    assert model.edges["x", "y"]["coefficient"] == pytest.approx(1.5)
    assert model.edges["x", "y"]["std_error"] == pytest.approx(0.2)
    assert model.nodes["y"]["intercept"] == pytest.approx(8.5)
    assert model.graph["fitted_rows"] == 102


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("scale", "shift"),
    [(1, [1.7e9, 0, 0, 0]), (1, [0, 0, 1.7e9, 0]), (1e-5, 0), ([1e-8, 1, 1e8, 1], 0), (1e100, 0)],
)
def test_results_follow_a_change_of_units(collider, method, scale, shift):
    baseline = gbnx.fit(COLLIDER, collider, method=method)
    rescaled = gbnx.fit(COLLIDER, collider * scale + shift, method=method)
    unit = pd.Series(scale, collider.columns)
    for u, v, arc in rescaled.edges(data=True):
        for name in baseline.edges[u, v].keys() - {"parent_set"}:
            assert arc[name] * unit[u] / unit[v] == pytest.approx(
                baseline.edges[u, v][name], rel=1e-5
            )
    for node, sigma in rescaled.nodes(data="sigma"):
        assert sigma / unit[node] == pytest.approx(baseline.nodes[node]["sigma"], rel=1e-5)


def load_longley():
    return sm.datasets.longley.load_pandas().data.rename(columns={"TOTEMP": "y"})


def simulate_cubic():
    data = pd.DataFrame(np.arange(1990.0, 2021)[:, None] ** [1, 2, 3], columns=["t", "t2", "t3"])
    return data.assign(y=np.sin(data["t"] / 7) + np.random.default_rng(0).normal(size=31) / 10)


@pytest.mark.parametrize(("table", "digits"), [(load_longley, 12), (simulate_cubic, 9)])
def test_ill_conditioned_fits_are_accurate(table, digits):
    data = table()
    G = nx.empty_graph(data.columns, nx.DiGraph)
    G.add_edges_from(build_star(data, "y").edges)
    model = gbnx.fit(G, data)
    expected = solve_exactly(data, "y")[:-1]
    actual = [model.nodes["y"]["intercept"], *get_slopes(model, "y").values()]
    np.testing.assert_allclose(actual, expected, rtol=10.0**-digits)
    np.testing.assert_allclose(gbnx.regression(G, data, "y").params, expected, rtol=10.0**-digits)


def test_a_near_exact_fit_has_an_accurate_sigma(collider):
    data = collider[["a", "b"]].assign(y=collider.eval("a + b + 1e-7 * (c - a - b)"))
    expected = (solve_exactly(data, "y")[-1] / 197) ** 0.5
    assert gbnx.fit(build_star(data, "y"), data).nodes["y"]["sigma"] / expected == pytest.approx(
        1, 1e-8
    )


@pytest.mark.parametrize("reduce", [lambda data: data, gbnx.Moments.from_table])
@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_a_determined_child_has_no_noise(collider, reduce, offset):
    data = collider[["a", "b"]].assign(a=collider["a"] + offset).eval("t = a + b")
    model = gbnx.fit(build_star(data, "t"), reduce(data))
    assert model.nodes["t"]["sigma"] == 0
    assert get_slopes(model, "t") == pytest.approx({"a": 1, "b": 1})


@pytest.mark.parametrize("reduce", [lambda data: data, gbnx.Moments.from_table])
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_collinear_parents_are_named(collider, reduce, dtype):
    data = collider[["a", "b", "d"]].eval("t = a + b").astype(dtype)
    with pytest.raises(ValueError, match=r"parents of 'd'.*dependent: t = a \+ b\."):
        gbnx.fit(build_star(data, "d"), reduce(data))
    separate = nx.DiGraph([("a", "d"), ("b", "d"), ("a", "t")])
    assert gbnx.fit(separate, reduce(data)).nodes["d"]["sigma"] > 0


def test_collinearity_that_cholesky_misses_is_detected():
    for seed in range(20):
        a, b, y = np.random.default_rng(seed).normal(size=(3, 200))
        data = pd.DataFrame({"start": 1e7 * a, "end": 1e7 * a + 1e3 * b, "span": 1e3 * b, "y": y})
        with pytest.raises(ValueError, match="dependent"):
            gbnx.fit(build_star(data, "y"), data)


def test_nearly_collinear_parents_are_fitted(collider):
    data = collider[["c", "d"]].assign(t=collider["c"] + 1e-6 * collider["a"])
    expected = solve_exactly(data, "d")[1:-1]
    assert list(get_slopes(gbnx.fit(build_star(data, "d"), data), "d").values()) == pytest.approx(
        expected
    )


@pytest.mark.parametrize("method", METHODS)
def test_a_constant_column_is_named(collider, method):
    for constant in (0.1, 0.0, np.where(collider["a"] > 0, 0.1 + 0.2, 0.3)):
        with pytest.raises(ValueError, match="'b' is constant"):
            gbnx.fit(COLLIDER, collider.assign(b=constant), method=method)


def test_bad_input_is_named(collider):
    with pytest.raises(ValueError, match="cycle: 'a' -> 'b' -> 'a'"):
        gbnx.fit(nx.DiGraph([("a", "b"), ("b", "a")]), collider)
    with pytest.raises(ValueError, match="Did you mean 'a'"):
        gbnx.fit(nx.DiGraph([("A", "b")]), collider)
    with pytest.raises(TypeError, match="DiGraph"):
        gbnx.fit(collider, COLLIDER)
    with pytest.raises(ValueError, match="no nodes"):
        gbnx.fit(nx.DiGraph(), collider)
    with pytest.raises(ValueError, match="'c' on 2 parents needs more than 3"):
        gbnx.fit(COLLIDER, collider[:3])
    with pytest.raises(ValueError, match="at least two rows"):
        gbnx.fit(COLLIDER, collider[:0])
    with pytest.raises(ValueError, match="'a' are beyond"):
        gbnx.fit(COLLIDER, collider * [1e200, 1, 1, 1])
    with pytest.raises(ValueError, match="More than one column is named 'a'"):
        gbnx.fit(COLLIDER, pd.concat([collider, collider["a"]], axis=1))


def test_columns_outside_the_graph_are_ignored(collider):
    extended = collider.assign(note="text", empty=np.nan)
    assert nx.utils.graphs_equal(gbnx.fit(COLLIDER, extended), gbnx.fit(COLLIDER, collider))


@pytest.mark.parametrize("method", METHODS)
def test_any_label_works(method):
    names = ["x y", "x:y", 'x"y', "x.1", "lambda", "Intercept", 0, "b-d", "const", (1, 2), "키"]
    values = np.random.default_rng(0).normal(size=(80, len(names) + 1))
    values[:, -1] += values[:, :-1] @ np.arange(len(names))
    data = pd.DataFrame(values, columns=pd.Index([*names, "(Intercept)"], tupleize_cols=False))
    model = gbnx.fit(build_star(data, "(Intercept)"), data, method=method)
    expected = {name: j for j, name in enumerate(names)}
    assert get_slopes(model, "(Intercept)") == pytest.approx(expected, abs=0.5)
    assert gbnx.summary(model).query("term == 'coefficient'")["parent"].tolist() == names


@pytest.mark.parametrize("method", METHODS)
def test_a_fitted_graph_round_trips_through_networkx_formats(collider, method):
    model = gbnx.fit(COLLIDER, collider, method=method)
    attributes = [model.graph, *model.nodes.values(), *model.edges.values()]
    assert {type(value) for mapping in attributes for value in mapping.values()} <= {
        float,
        int,
        str,
    }
    for restored in (
        nx.read_graphml(io.StringIO("\n".join(nx.generate_graphml(model)))),
        nx.parse_gml(nx.generate_gml(model)),
        nx.node_link_graph(json.loads(json.dumps(nx.node_link_data(model)))),
    ):
        pd.testing.assert_frame_equal(gbnx.summary(restored), gbnx.summary(model))
        assert gbnx.sample(restored, 5, seed=1).equals(gbnx.sample(model, 5, seed=1))


def test_a_refit_keeps_other_attributes_and_no_stale_ones(collider):
    G = COLLIDER.copy()
    G.edges["a", "c"].update(compelled=True, strength=0.9)
    G.graph["learner"] = "by hand"
    before, table = copy.deepcopy(G), collider.copy()
    ridge = gbnx.fit(gbnx.fit(G, collider), collider, method="ridge")
    assert set(ridge.edges["a", "c"]) == {"compelled", "strength", "coefficient", "parent_set"}
    assert set(ridge.nodes["c"]) == {"intercept", "sigma", "method", "penalty", "parent_set"}
    assert nx.utils.graphs_equal(gbnx.fit(ridge, collider), gbnx.fit(G, collider))
    assert ridge.graph["learner"] == "by hand"
    assert nx.utils.graphs_equal(G, before)
    assert collider.equals(table)


@pytest.mark.filterwarnings("ignore::gbnx.GbnxWarning")
@pytest.mark.parametrize("method", [*METHODS, "posterior"])
def test_no_attribute_holds_a_row_label_or_a_cell_value(collider, method):
    data = collider.assign(b=np.exp(collider.b), d=collider.d + collider.c**2)
    data.loc[7, "a"] = 473.1234
    table = gbnx.Dataset(data.rename("MRN-{}".format), kinds="auto")
    if method == "posterior":
        model = gbnx.posterior(COLLIDER, table, draws=50).model
    else:
        model = gbnx.fit(COLLIDER, table, method=method)
    text = json.dumps(nx.node_link_data(model))
    assert "outliers" in text and "knots" in text and "MRN" not in text
    stored = np.array(re.findall(r"-?\d+\.\d+(?:e[-+]?\d+)?", text), float)
    assert not np.isclose(stored[:, None], data.to_numpy().ravel(), rtol=1e-9, atol=0).any()


def test_threads_agree(collider):
    def fit_by(method):
        return gbnx.fit(COLLIDER, collider, method=method)

    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(fit_by, METHODS * 3))
    assert all(map(nx.utils.graphs_equal, models, map(fit_by, METHODS * 3), strict=False))


def test_regression_is_what_statsmodels_would_give(collider):
    actual = gbnx.regression(COLLIDER, collider, "c")
    reference = sm.OLS(collider["c"], sm.add_constant(collider[["a", "b"]])).fit()
    for name in ("params", "bse", "pvalues", "resid", "HC3_se"):
        pd.testing.assert_series_equal(getattr(actual, name), getattr(reference, name))
    for name in ("rsquared_adj", "fvalue", "bic", "condition_number"):
        assert getattr(actual, name) == pytest.approx(getattr(reference, name))
    assert actual.get_influence().cooks_distance[0] == pytest.approx(
        reference.get_influence().cooks_distance[0]
    )
    assert actual.t_test("a = b").pvalue == pytest.approx(reference.t_test("a = b").pvalue)
    assert str(actual.summary().tables[1]) == str(reference.summary().tables[1])
    assert gbnx.regression(COLLIDER, collider, "a").params.tolist() == pytest.approx(
        [collider["a"].mean()]
    )


def test_regression_far_from_zero(collider):
    baseline = gbnx.regression(COLLIDER, collider, "c")
    shifted = gbnx.regression(COLLIDER, collider.assign(a=collider["a"] + 1.7e9), "c")
    for name in ("params", "bse", "HC1_se"):
        np.testing.assert_allclose(
            getattr(shifted, name)[1:], getattr(baseline, name)[1:], rtol=1e-5
        )
    assert shifted.rsquared == pytest.approx(baseline.rsquared)


def test_regression_labels_the_intercept_differently_from_any_parent(collider):
    names = {"a": "const", "b": 0, "c": ("c", 1)}
    results = gbnx.regression(
        nx.relabel_nodes(COLLIDER, names), collider.rename(columns=names), ("c", 1)
    )
    assert results.params.index.tolist() == ["(const)", "const", 0]
    assert results.params["const"] == pytest.approx(1.067, abs=1e-3)
    assert "(const)" in str(results.summary())
    with pytest.raises(ValueError, match="Did you mean 'c'"):
        gbnx.regression(COLLIDER, collider, "C")
    with pytest.raises(TypeError, match="rows themselves"):
        gbnx.regression(COLLIDER, gbnx.Moments.from_table(collider), "c")


def test_regression_results_match_statsmodels_in_other_units(collider):
    baseline = gbnx.regression(COLLIDER, collider, "c")
    assert type(baseline.model) is sm.OLS
    actual = gbnx.regression(COLLIDER, collider * [1e9, 1e-9, 3, 1], "c")
    unit, groups = 3 / np.array([1, 1e9, 1e-9]), np.arange(200) // 4
    for name in ("params", "bse", "HC0_se", "HC3_se"):
        np.testing.assert_allclose(getattr(actual, name), getattr(baseline, name) * unit)
    for name in ("rsquared_adj", "fvalue", "df_resid", "pvalues"):
        np.testing.assert_allclose(getattr(actual, name), getattr(baseline, name))
    pd.testing.assert_series_equal(actual.resid, 3 * baseline.resid)
    for options in ({"cov_type": "HC3"}, {"cov_type": "cluster", "groups": groups}):
        robust = [item.get_robustcov_results(**options).bse for item in (actual, baseline)]
        np.testing.assert_allclose(robust[0], robust[1] * unit)
    distances = [item.get_influence().cooks_distance[0] for item in (actual, baseline)]
    np.testing.assert_allclose(*distances)
    assert "R-squared" in str(actual.summary())


def test_regression_with_missing_values_is_the_complete_case_fit():
    covered = []
    for seed in range(200):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.normal(size=(200, 4)), columns=list("abcd"))
        data = data.mask(rng.random(data.shape) < 0.3)
        actual = gbnx.regression(COLLIDER, data, "c", missing="em")
        covered += list(abs(actual.params / actual.HC3_se) < 2)
    assert 0.93 < np.mean(covered) < 0.98
    reference = sm.OLS(data["c"], sm.add_constant(data[["a", "b"]]), missing="drop").fit()
    for name in ("rsquared", "rsquared_adj", "nobs", "fvalue", "llf"):
        assert getattr(actual, name) == pytest.approx(getattr(reference, name))


@pytest.mark.parametrize("missing", ["drop", "em"])
def test_a_dataset_supplies_the_missing_option(collider, missing):
    incomplete = collider.mask(np.random.default_rng(0).random(collider.shape) < 0.1)
    data = gbnx.Dataset(incomplete, missing=missing)
    for run in (
        lambda table, **options: gbnx.summary(gbnx.fit(COLLIDER, table, **options))["estimate"],
        lambda table, **options: gbnx.regression(COLLIDER, table, "c", **options).params,
        lambda table, **options: gbnx.gibbs_regression(table, "c", seed=1, **options).values,
    ):
        np.testing.assert_allclose(run(data), run(incomplete, missing=missing))


def test_gibbs_takes_a_dataset_of_predictors(collider):
    X = collider[["a", "b"]]
    actual, reference = (
        gbnx.gibbs_regression(x, collider["c"], seed=1) for x in (gbnx.Dataset(X), X)
    )
    assert actual.predict(gbnx.Dataset(collider[["b", "a"]])).equals(reference.predict(X))


def test_levels_are_written_on_the_model(collider):
    data = gbnx.Dataset(collider.assign(a=collider["a"] > 0)).replace(levels={"a": ("no", "yes")})
    assert gbnx.fit(COLLIDER, data).nodes["a"]["levels"] == '["no", "yes"]'
