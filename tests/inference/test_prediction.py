"""Predictions, imputed values and densities, against conditioning row by row."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import gbnx
from gbnx.families.network import Network
from gbnx.inference.rows import compute_log_densities, predict_rows

networks = given(st.integers(0, 10_000), st.sampled_from([0, 0.3]), st.sampled_from([0, 0.2, 0.6]))


def mask_values(model, fraction, seed, rows=6):
    data = gbnx.sample(model, 2 * rows, seed=seed)
    is_missing = np.random.default_rng(seed).random((rows, len(model))) < fraction
    return data.mask(np.vstack([is_missing, is_missing[[0, 0, 1]], is_missing[3:] * False]))


@pytest.mark.parametrize("predictors", ["all", "parents"])
@settings(max_examples=30)
@networks
def test_predictions(dense_reference, predictors, seed, exact, fraction):
    model = dense_reference.generate_network(seed, 6, exact)
    data = mask_values(model, fraction, seed)
    means, stds = gbnx.predict(model, data, ["x4", "x0", "x2"], predictors=predictors, std=True)
    for target in means:
        unused = [target, *(nx.descendants(model, target) if predictors == "parents" else [])]
        v = list(model).index(target)
        for i, row in enumerate(data.assign(**dict.fromkeys(unused, np.nan)).to_numpy()):
            mean, covariance = dense_reference.compute_conditional(model, row)
            assert means[target][i] == pytest.approx(mean[v], abs=1e-7)
            assert stds[target][i] ** 2 == pytest.approx(covariance[v, v], abs=1e-7)


@networks
def test_imputation(dense_reference, seed, exact, fraction):
    model = dense_reference.generate_network(seed, 6, exact)
    data = mask_values(model, fraction, seed)
    filled = gbnx.impute(model, data)
    assert_allclose(
        filled,
        [dense_reference.compute_conditional(model, r)[0] for r in data.to_numpy()],
        atol=1e-7,
    )
    assert filled.mask(data.isna()).equals(data)


@networks
def test_densities(dense_reference, seed, exact, fraction):
    model = dense_reference.generate_network(seed, 6, exact)
    data = mask_values(model, fraction, seed)
    order = [list(model).index(node) for node in nx.topological_sort(model)]
    if exact:  # Which of several tied nodes carries the density is a matter of convention.
        data[[node for node, sigma in model.nodes(data="sigma") if sigma == 0][1:]] = np.nan
    for row, actual in zip(data.to_numpy(), gbnx.log_likelihood(model, data), strict=True):
        expected, earlier = 0.0, np.full(6, np.nan)
        for v in (v for v in order if not np.isnan(row[v])):
            mean, covariance = dense_reference.compute_conditional(model, earlier)
            if covariance[v, v] > 1e-9:
                expected += stats.norm.logpdf(row[v], mean[v], np.sqrt(covariance[v, v]))
            earlier[v] = row[v]
        assert actual == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("fraction", [0, 0.1, 0.95])
def test_a_large_network(dense_reference, fraction):
    model = dense_reference.generate_network(0, 250)
    data = mask_values(model, fraction, 0).head(3)
    mean, covariance = dense_reference.compute_joint(model)
    filled, scores = gbnx.impute(model, data), gbnx.log_likelihood(model, data)
    predicted = gbnx.predict(model, data, ["x0", "x1"])["x0"]
    for i, row in enumerate(data.to_numpy(copy=True)):
        observed = ~np.isnan(row)
        normal = stats.multivariate_normal(mean[observed], covariance[np.ix_(observed, observed)])
        assert scores[i] == pytest.approx(normal.logpdf(row[observed]))
        assert_allclose(
            filled.iloc[i], dense_reference.compute_conditional(model, row)[0], atol=1e-7
        )
        row[0] = np.nan
        assert predicted[i] == pytest.approx(dense_reference.compute_conditional(model, row)[0][0])


def test_a_large_network_imputes_a_table_with_complete_rows(dense_reference):
    model = dense_reference.generate_network(0, 250)
    data = gbnx.sample(model, 3, seed=0)
    data.iloc[0, 0] = np.nan
    expected = [dense_reference.compute_conditional(model, row)[0] for row in data.to_numpy()]
    assert_allclose(gbnx.impute(model, data), expected, atol=1e-7)


@pytest.mark.parametrize("predictors", ["all", "parents"])
def test_a_missing_link_in_a_chain(dense_reference, predictors):
    model = dense_reference.build_network([("a", "b", 2.0), ("b", "c", 3.0)], a=1, b=1, c=1)
    for data in (pd.DataFrame({"a": [1], "b": [None]}), pd.DataFrame({"a": [1], "id": ["k"]})):
        mean, std = gbnx.predict(model, data, "c", predictors=predictors, std=True)
        assert_allclose([mean["c"][0], std["c"][0] ** 2], [6, 10])


def test_density_of_one_row_of_a_chain(dense_reference):
    model = dense_reference.build_network(
        zip("abcd", "bcde", [2] * 4, strict=True), **dict.fromkeys("abcde", 3)
    )
    row = pd.DataFrame([[1, 0, 2, 5, 7]], ["new"], list("abcde"))
    expected = stats.norm.logpdf([1, -2, 2, 1, -3], scale=3).sum()
    assert gbnx.log_likelihood(model, row)["new"] == pytest.approx(expected)


@pytest.mark.parametrize("sigma", [1e-3, 1e-6, 1e-9, 1e-15])
def test_tight_fits_lose_no_digits(sum_model, sigma):
    sum_model.nodes["t"]["sigma"] = sigma
    data = pd.DataFrame({"a": [np.nan, 5], "b": 1.0, "t": np.nan, "y": 4.0})
    variance = 2 + sigma**2
    assert_allclose(gbnx.predict(sum_model, data, "a")["a"], 3 / variance, rtol=1e-8)
    assert_allclose(gbnx.impute(sum_model, data)["a"], [3 / variance, 5], rtol=1e-8)
    expected = stats.norm.logpdf(1) + stats.norm.logpdf(3, scale=variance**0.5)
    assert gbnx.log_likelihood(sum_model, data)[0] == pytest.approx(expected, rel=1e-9)
    expected = stats.norm.logpdf([5, 1]).sum() + stats.norm.logpdf(-2, 0, (1 + sigma**2) ** 0.5)
    assert gbnx.log_likelihood(sum_model, data)[1] == pytest.approx(expected, rel=1e-9)


def test_results_follow_a_change_of_units(dense_reference):
    model = dense_reference.generate_network(1)
    data, units = mask_values(model, 0.3, 1), pd.Series(10.0 ** np.arange(-12, 13, 4), list(model))
    scaled = dense_reference.rescale_network(model, units)
    for function in (gbnx.predict, gbnx.impute):
        assert_allclose(function(scaled, data * units) / units, function(model, data), atol=1e-10)


def test_imputing_keeps_the_shape_of_the_table(sum_model):
    columns = {"id": ["p", "q"], "y": pd.array([3, None], "Int64"), "a": [True, False]}
    data = pd.DataFrame(columns, index=[7, 7])
    before = data.copy()
    assert gbnx.impute(sum_model, data).equals(data.assign(y=[3.0, 0.0]))
    assert data.equals(before)


def test_arrays_and_empty_tables(pair_model):
    numbered = nx.relabel_nodes(pair_model, {"a": 0, "b": 1})
    assert_allclose(gbnx.predict(numbered, np.array([[9.0, 2.0]]), 0), [[1]])
    for function in (gbnx.predict, gbnx.impute, gbnx.log_likelihood):
        assert len(function(pair_model, pd.DataFrame({"a": []}))) == 0


def test_rows_that_contradict_a_node_without_noise(sum_model):
    data = pd.DataFrame({"a": 0.1, "b": 0.2, "t": [0.3, 0.4], "y": np.nan}, ["good", "bad"])
    assert_allclose(
        gbnx.log_likelihood(sum_model, data), [stats.norm.logpdf([0.1, 0.2]).sum(), -np.inf]
    )
    assert_allclose(gbnx.predict(sum_model, data, "t"), 0.3)
    for call in (lambda: gbnx.impute(sum_model, data), lambda: gbnx.predict(sum_model, data, "y")):
        with pytest.raises(ValueError, match="Row 'bad' is impossible: 't'"):
            call()


def test_a_column_that_was_constant_in_training_does_not_stop_prediction(pair_model):
    pair_model.add_node("flag", intercept=0.0, sigma=0.0)
    equations, values = Network.from_model(pair_model), np.array([[1.0, 4, 0], [1, 4, 1]])
    assert_allclose(predict_rows(equations, values, np.arange(3)).mean, [[2, 1, 0]] * 2)
    assert np.isfinite(compute_log_densities(equations, values)).tolist() == [True, False]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"A ": [1.0], "b": [1.0]}, "Did you mean 'a'"),
        ({"z": [1.0]}, "No column of the table is a node"),
        ({"a": [np.inf]}, "infinite"),
        ({"a": ["1"]}, "'a' holds numerals as text"),
    ],
)
def test_bad_tables(pair_model, data, message):
    with pytest.raises(ValueError, match=message):
        gbnx.predict(pair_model, pd.DataFrame(data), "b")


@pytest.mark.parametrize("columns", [["a", "b"], ["other", "b", "a"], ["b"]])
def test_a_dataset_is_taken_as_it_is(pair_model, columns, monkeypatch):
    frame = pd.DataFrame({"a": [1, np.nan], "b": [np.nan, 4], "other": 0.5}, ["p", "q"])[columns]
    calls = gbnx.predict, gbnx.impute, gbnx.log_likelihood
    calls += (lambda model, data: gbnx.counterfactual(model, data, do={"a": 0}),)
    expected, dataset = [call(pair_model, frame) for call in calls], gbnx.Dataset(frame)
    monkeypatch.setattr(pd.DataFrame, "to_numpy", None)  # Nothing may be read from a frame.
    for call, reference in zip(calls, expected, strict=True):
        assert call(pair_model, dataset).equals(reference)


def test_a_graph_without_lags_answers_for_every_row_of_a_table_in_time():
    model = gbnx.random_network(nx.DiGraph([("x", "y")]), seed=0)
    frame = mask_values(model, 0.3, 0)
    series = gbnx.Dataset(frame, time=range(len(frame)))
    for run_query in gbnx.predict, gbnx.impute, gbnx.log_likelihood:
        assert run_query(model, series).equals(run_query(model, frame))
    changed = [gbnx.counterfactual(model, rows, do={"x": 1}) for rows in (series, frame)]
    assert changed[0].equals(changed[1])


@pytest.mark.parametrize(
    "levels",
    [
        pd.interval_range(0, 3),
        pd.to_datetime(["2020-01-01", "2021-01-01", "2022-01-01"]),
        pd.Index(["a ", "b  c", "d"]),
    ],
)
def test_a_missing_value_is_filled_with_a_category_of_its_column(levels):
    codes = np.arange(90) % 3
    noise = np.random.default_rng(0).normal(size=90)
    frame = pd.DataFrame({"k": pd.Categorical.from_codes(codes, levels), "y": 20 * codes + noise})
    model = gbnx.fit(nx.DiGraph([("k", "y")]), frame)
    filled = gbnx.impute(model, frame.assign(k=frame.k.mask(frame.index < 9)))
    pd.testing.assert_frame_equal(filled, frame)
