"""Validation of tables, tested through a learner."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import gbnx
from gbnx.data.degeneracy import find_dependencies
from gbnx.data.moments import compute_correlations

TRUTH = {("a", "c"), ("b", "c"), ("c", "d")}


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.assign(a=t.a + 1.7e9),
        lambda t: t * 1e-4,
        lambda t: t * 1e-5,
        lambda t: t * 1e-100,
        lambda t: t * [1e-8, 1, 1e8, 1],
        lambda t: (t * 1000).astype("int16"),
        lambda t: (t * 1000).round().astype("Int64"),
        lambda t: t.astype("Float32"),
        lambda t: t.astype("float64[pyarrow]"),
        lambda t: t.astype(object),
    ],
)
def test_units_and_types_do_not_matter(collider, change):
    table = change(collider)
    before = table.copy()
    assert set(gbnx.hill_climb(table).edges) == set(gbnx.hill_climb(collider).edges)
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.parametrize("dtype", [bool, "boolean", "uint8"])
def test_boolean_dtypes_are_read_as_0_and_1(collider, dtype):
    table = collider.assign(a=(collider.a > 0).astype(dtype))
    assert gbnx.Moments.from_table(table).mean["a"] == (collider.a > 0).mean()


def test_arrays_in_any_layout(collider):
    frozen = collider.to_numpy().copy()
    frozen.flags.writeable = False
    expected = set(gbnx.hill_climb(collider.set_axis(range(4), axis=1)).edges)
    for array in (frozen, np.asfortranarray(frozen), frozen.repeat(2, axis=1)[:, ::2]):
        assert set(gbnx.hill_climb(array).edges) == expected


@pytest.mark.parametrize(
    "names",
    [
        ["x y", "x:y", 'x"y', "x.1"],
        ["lambda", "Intercept", 0, "b-d"],
        [("a", 1), ("a", 2), frozenset("b"), 1.5],
        pd.MultiIndex.from_product([["p", "q"], [1, 2]]),
    ],
)
def test_any_hashable_label(collider, names):
    table = collider.set_axis(names, axis=1)
    rename = dict(zip("abcd", names, strict=True))
    constraints = gbnx.Constraints(tiers=[names[0], [names[1]], names[2]])
    expected = {(rename[u], rename[v]) for u, v in TRUTH}
    assert set(gbnx.hill_climb(table, constraints=constraints).edges) == expected
    averaged = gbnx.average(gbnx.bootstrap(table, gbnx.hill_climb, constraints=constraints, seed=0))
    assert list(averaged) == list(names)
    assert set(averaged.edges) == expected


@pytest.mark.parametrize(
    ("column", "advice"),
    [
        (pd.date_range("2020", periods=200), "elapsed time"),
        (pd.to_timedelta(np.arange(200), "D"), "elapsed time"),
        ([str(i) for i in range(200)], "to_numeric"),
        (np.arange(200) * 1j, "imaginary"),
        (np.full(200, 0.1), "constant"),
        (np.tile([0.1 + 0.2, 0.3], 100), "constant"),
        (np.zeros(200), "constant"),
        (np.r_[np.inf, np.arange(199)], "Correct them"),
        (np.r_[np.nan, np.arange(199)], "missing='drop'.*missing='em'"),
        (pd.array([None, *range(199)], "Int64"), "missing="),
        (np.arange(200) * 1e200, "units"),
        (np.arange(200) * 1e-200, "units"),
    ],
)
def test_an_invalid_column_is_named(collider, column, advice):
    with pytest.raises(ValueError, match=f"'odd'.*{advice}"):
        gbnx.hill_climb(collider.assign(odd=column))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame(np.eye(3), columns=["a", "b", "a"]), "named 'a'"),
        (pd.DataFrame({"a": []}), "no rows"),
        (pd.DataFrame({"a": [1.0]}), "one row"),
        (pd.DataFrame(index=range(3)), "no columns"),
        (np.arange(5), "1-D"),
        (np.zeros((3, 20_001)), "limit is 20,000"),
    ],
)
def test_an_invalid_shape_is_refused(table, message):
    with pytest.raises(ValueError, match=message):
        gbnx.hill_climb(table)


def test_a_path_is_not_a_table():
    with pytest.raises(TypeError, match="read_table"):
        gbnx.hill_climb("dental.csv")


@pytest.mark.parametrize(
    ("change", "relation"),
    [
        (lambda t: t.assign(t=t.a + t.b), r"t = a \+ b\."),
        (lambda t: t.assign(t=t.c), r"t = c\."),
        (lambda t: t.assign(b=2 * t.a), r"b = 2 a\."),
        (lambda t: t.assign(t=t.a + t.b).astype("f4"), r"t = a \+ b\."),
        (lambda t: t.assign(t=t.c + 1e-6 * np.cos(t.index)), r"t = c\."),
        (lambda t: t.assign(t=t.c).head(4), r"t = c\."),
        (lambda t: pd.get_dummies(np.tile(list("xyz"), 60)), r"z = - x - y \+ 1\."),
    ],
)
def test_the_error_states_the_linear_relation(collider, change, relation):
    with pytest.raises(ValueError, match=relation):
        gbnx.hill_climb(change(collider))


def test_a_relation_across_very_different_scales_is_detected():
    for seed in range(50):
        a, b = np.random.default_rng(seed).normal(size=(2, 200))
        table = pd.DataFrame({"start": 1e7 * a, "end": 1e7 * a + 1e3 * b, "days": 1e3 * b})
        with pytest.raises(ValueError, match=r"dependent: (?=.*start)(?=.*end)(?=.*days)"):
            gbnx.hill_climb(table)


def test_nearly_dependent_columns_pass(collider):
    G = gbnx.hill_climb(collider.assign(t=collider.c + 2e-3 * np.cos(collider.index)))
    assert G.to_undirected().has_edge("c", "t")


def test_the_set_of_columns_to_drop_is_minimal(shared):
    table = pd.read_csv(shared / "data" / "residential-building.tsv", sep="\t")
    drop = [relation.node for relation in find_dependencies(compute_correlations(table))]
    assert len(drop) == 32
    assert gbnx.hill_climb(table.drop(columns=drop)).number_of_edges() > 50


def test_decimals_from_a_database_are_numbers():
    frame = pd.DataFrame({"cost": [Decimal("1.25"), None, Decimal(3), Decimal("0.5")]})
    np.testing.assert_array_equal(gbnx.Dataset(frame).values[:, 0], [1.25, np.nan, 3, 0.5])
