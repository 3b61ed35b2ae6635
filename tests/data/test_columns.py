"""Kinds and levels, as a Dataset reads them."""

import hypothesis
import hypothesis.strategies as st
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gbnx
from gbnx import Dataset


@pytest.fixture
def frame():
    return pd.DataFrame(
        {
            "age": np.arange(12) * 1.5,
            "sex": [1, 2] * 6,
            "ill": ["Yes", "no", "no", " yes"] + ["yes", "no"] * 4,
            "flag": [True, False, False] * 4,
            "site": ["b", "A", "c"] * 4,
            "size": pd.Categorical(["S", "L", "M"] * 4, ["XS", "S", "M", "L"], ordered=True),
            "code": [10, 30, 20] * 4,
        }
    )


def test_the_dtype_decides_by_default(frame):
    data = Dataset(frame)
    kinds = "gaussian binary binary binary categorical ordinal gaussian"
    assert list(data.kinds.values()) == kinds.split()
    assert data.levels == {
        "ill": ("no", "yes"),
        "flag": (False, True),
        "site": ("A", "b", "c"),
        "size": ("S", "M", "L"),
    }
    assert data.values[0].tolist() == [0, 1, 1, 1, 1, 0, 10]
    assert data.levels_of("sex") == (1, 2)


def test_kind_precedence_is_user_then_graph_then_dtype(frame):
    data = Dataset(frame, kinds={"code": "categorical", "site": ["c", "a", "d", "B"]})
    assert data.kind_of("code", "log") == "categorical"
    assert data.kind_of("age", "log") == "log"
    assert (data.kinds["site"], data.levels["site"]) == ("ordinal", ("c", "a", "B"))
    assert data.to_frame().site[:3].tolist() == [2, 1, 0]
    linear = Dataset(frame.drop(columns="site"), kinds="gaussian")
    assert {linear.kind_of(node, "log") for node in linear.nodes} == {"gaussian"}


def test_a_selection_of_rows_keeps_the_kinds(frame):
    data = Dataset(frame)
    assert data.take(np.array([0, 4])).kinds == data.kinds


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        ("gaussian", "'site' cannot be gaussian"),
        ({"site": "ordinal"}, "give their order"),
        ({"code": "binary"}, "10, 20, 30"),
        ({"site": ["a", "b"]}, "'c' is not a level of 'site'"),
        ({"Age": "log"}, "Did you mean 'age'"),
        ({"age": "normal"}, "kind of 'age' must be one of"),
        ("linear", "'auto', 'gaussian'"),
    ],
)
def test_an_impossible_kind_is_refused(frame, kinds, message):
    with pytest.raises(ValueError, match=message):
        Dataset(frame, kinds=kinds)


def test_a_negative_value_has_no_logarithm(frame):
    with pytest.raises(ValueError, match="'age' cannot be log, since it holds -1"):
        Dataset(frame.assign(age=frame.age - 1), kinds={"age": "log"})


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([f"P{i}" for i in range(300)], "identifier"),
        ([f"P{i % 101}" for i in range(300)], "limit is 100"),
        (["1.5", "2", "oops"] * 100, "numerals as text, but for 'oops'"),
        ([[1]] * 300, "neither numbers nor text"),
    ],
)
def test_text_that_is_no_category_is_refused(cells, message):
    with pytest.raises(ValueError, match=f"'odd'.*{message}"):
        Dataset(pd.DataFrame({"odd": cells}))


@hypothesis.given(st.lists(st.sampled_from(["red", "Red ", "tan", " TAN", "", None]), min_size=1))
def test_levels_survive_case_padding_and_row_order(cells):
    cells = [*cells, "red", "tan"]
    data = Dataset(pd.DataFrame({"x": cells}))
    read = [None if pd.isna(x) else x.lower() for x in data.to_frame(named=True).x]
    assert read == [(cell or "").strip().lower() or None for cell in cells]
    assert Dataset(pd.DataFrame({"x": cells[::-1]})).levels == data.levels


def test_cells_are_renumbered_by_the_levels_of_a_model(frame):
    data = Dataset(frame.iloc[[2, 0]]).recoded({"site": ("a", "b", "c"), "flag": ("no", "yes")})
    assert data.to_frame()[["site", "flag"]].to_numpy().tolist() == [[2, 0], [1, 1]]
    with pytest.raises(ValueError, match="2 is not a level of 'sex'"):
        Dataset(frame).recoded({"sex": (0, 1)})


def test_an_accent_is_one_level_however_it_is_stored():
    data = Dataset(pd.DataFrame({"town": ["Orl\u00e9ans", "Orle\u0301ans", "Nice"] * 2}))
    assert data.levels == {"town": ("Nice", "Orl\u00e9ans")}
    assert data.values[:3, 0].tolist() == [1, 1, 0]


@pytest.mark.parametrize("read", [Dataset, gbnx.screen_dataset])
@pytest.mark.parametrize(
    "levels",
    [("AA", "Aa", "aa"), ("AB", "ab"), ("T", "t"), ("AB", "ab", "CD"), ("AABB", "AaBb", "other")],
)
def test_codes_that_differ_in_letter_case_are_distinct(read, levels):
    codes = np.arange(300) % len(levels)
    y = 10 * codes + np.random.default_rng(0).normal(size=300)
    data = read(pd.DataFrame({"gene": np.array(levels)[codes], "y": y}))
    assert data.levels["gene"] == levels
    model = gbnx.fit(nx.DiGraph([("gene", "y")]), data)
    for code, level in enumerate(levels):  # One row alone must still match its own level.
        prediction = gbnx.predict(model, pd.DataFrame({"gene": [level]}), "y")
        assert np.ravel(prediction)[0] == pytest.approx(10 * code, abs=0.3)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["Yes", "yes ", "yes", "No", "NO", "No"], ("No", "yes")),
        (["F", "f", "F", "m", "M", "M"], ("F", "M")),
        (["New York", "new york", "New York", "Ohio", "Utah"], ("New York", "Ohio", "Utah")),
    ],
)
def test_words_that_differ_in_letter_case_are_merged(cells, expected):
    assert Dataset(pd.DataFrame({"x": cells * 3})).levels["x"] == expected


@pytest.mark.parametrize("read", [Dataset, gbnx.screen_dataset])
def test_stated_levels_are_taken_as_typed(read):
    order = ["low", "Low", "LOW", "high"]
    data = read(pd.DataFrame({"x": order[::-1] * 5}), kinds={"x": order})
    assert data.levels["x"] == tuple(order)
    assert data.values[:4, 0].tolist() == [3, 2, 1, 0]


@pytest.mark.parametrize("read", [Dataset, gbnx.screen_dataset])
@pytest.mark.parametrize(
    "levels",
    [
        ("0", "1", "2", "3+"),
        ("<1", "1", "2", ">2"),
        ("1", "2", "3 or more"),
        ("under 5", "5-9", "10-19", "20+"),
        ("$0-$9,999", "$10,000-$49,999", "$100,000 and over"),
        ("(-5,0]", "(0,5]", "(5,100]"),
    ],
)
def test_numerals_with_open_ends_or_ranges_are_ordinal(read, levels):
    data = read(pd.DataFrame({"x": levels[::-1] * 20}))
    assert (data.kinds["x"], data.levels["x"]) == ("ordinal", levels)
