"""Single tests of conditional independence."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.regression.linear_model import OLS

import gbnx
from gbnx.scores.independence_tests import compute_critical_squares

BNLEARN_NAMES = {"t": "cor", "z": "zf", "mi": "mi-g"}


@pytest.mark.parametrize("test", BNLEARN_NAMES)
def test_matches_bnlearn(dental, reference, test):
    for case in reference["ci_tests"]["cases"]:
        result = gbnx.independence_test(dental, case["x"], case["y"], case["z"], test=test)
        for name, value in case[BNLEARN_NAMES[test]].items():
            assert getattr(result, name) == pytest.approx(value, rel=1e-9, abs=0)


@given(st.integers(0, 10_000), st.integers(0, 4), st.integers(8, 60))
def test_t_is_the_test_of_a_regression_slope(seed, k, rows):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, 6)) @ rng.normal(size=(6, 6))
    fitted = OLS(values[:, 0], np.c_[values[:, 1 : k + 2], np.ones(rows)]).fit()
    result = gbnx.independence_test(values, 0, 1, range(2, k + 2))
    assert result.df == fitted.df_resid
    assert result.t_value == pytest.approx(fitted.tvalues[0], rel=1e-6)
    assert result.p_value == pytest.approx(fitted.pvalues[0], rel=1e-5)


@pytest.mark.parametrize("test", BNLEARN_NAMES)
@pytest.mark.parametrize(("rows", "alpha"), [(7, 0.05), (143, 0.01), (10**7, 1e-9)])
def test_the_critical_correlation_has_p_value_alpha(test, rows, alpha):
    matrix = np.eye(4)
    matrix[0, 1] = matrix[1, 0] = compute_critical_squares(test, alpha, (rows,), 2)[0, 2] ** 0.5
    moments = gbnx.Moments.from_correlation(matrix, rows)
    result = gbnx.independence_test(moments, 0, 1, [2, 3], test=test)
    assert result.p_value == pytest.approx(alpha, rel=1e-6)


def test_units_labels_and_other_columns_do_not_matter(collider):
    expected = gbnx.independence_test(collider, "a", "b", "c").p_value
    data = collider * [1e-8, 1, 1e8, 1] + [0, 1e6, 0, 0]
    data.columns = pd.Index([0, "b b", ("c", 1), "d"], tupleize_cols=False)
    result = gbnx.independence_test(data.assign(d="text"), "b b", 0, ("c", 1))
    assert result.p_value == pytest.approx(expected, rel=1e-6)


def test_a_redundant_given_column_is_harmless(collider):
    data = collider.assign(twice=2 * collider.c)
    result = gbnx.independence_test(data, "a", "b", ["c", "twice", "d"])
    reduced = gbnx.independence_test(data, "a", "b", ["c", "d"])
    assert result.partial_correlation == pytest.approx(reduced.partial_correlation)


@pytest.mark.parametrize("test", BNLEARN_NAMES)
def test_a_copy_is_dependent(collider, test):
    assert gbnx.independence_test(collider.assign(e=collider.a), "a", "e", test=test).p_value == 0


def test_imputed_values_are_not_evidence(collider):
    collider.loc[40:, "a"] = np.nan
    assert gbnx.independence_test(collider, "a", "c", missing="drop").df == 38
    assert gbnx.independence_test(collider, "a", "c", missing="em").df <= 38
    with pytest.raises(ValueError, match="missing"):
        gbnx.independence_test(collider, "a", "c")


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("a", "a"), {}, "two different columns"),
        (("a", "b", ["a"]), {}, "neither be given"),
        (("a", "B"), {}, "Did you mean 'b'"),
        (("a", "b"), {"test": "cor"}, "'t', 'z', 'mi'"),
        (("total", "c", ["a", "b"]), {}, "'total' is an exact combination of 'a', 'b'"),
        (("a", "one"), {}, "'one' is constant"),
    ],
)
def test_invalid_arguments_are_refused(collider, arguments, options, message):
    data = collider.assign(total=collider.a + collider.b, one=1)
    with pytest.raises(ValueError, match=message):
        gbnx.independence_test(data, *arguments, **options)


def test_too_few_rows_are_refused(collider):
    with pytest.raises(ValueError, match="at least 5 rows, but there are 4"):
        gbnx.independence_test(collider[:4], "a", "b", ["c", "d"])
