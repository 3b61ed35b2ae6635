"""SPSS, Stata and SAS files: value labels, declared missing values and dates."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from pandas.testing import assert_frame_equal

import gbnx

pytestmark = pytest.mark.filterwarnings("error::gbnx.GbnxWarning")

WRITERS = {
    "sav": pyreadstat.write_sav,
    "zsav": lambda *args, **options: pyreadstat.write_sav(*args, compress=True, **options),
    "dta": pyreadstat.write_dta,
    "por": pyreadstat.write_por,
    "xpt8": pyreadstat.write_xport,
    "xpt5": lambda *args, **options: pyreadstat.write_xport(
        *args, file_format_version=5, **options
    ),
    "dta114": lambda data, path: data.to_stata(path, write_index=False, version=114),
    "feather": pd.DataFrame.to_feather,
}
LABELED_FORMATS = ["sav", "zsav", "dta"]


@pytest.fixture
def round_trip(tmp_path):
    def round_trip(file_format, columns, na_values=(), **options):
        WRITERS[file_format](pd.DataFrame(columns), path := str(tmp_path / "table"), **options)
        return gbnx.read_table(path, na_values=na_values)

    return round_trip


@pytest.mark.parametrize("file_format", WRITERS)
def test_numbers_text_and_dates_round_trip(round_trip, file_format):
    dates = pd.to_datetime(["2024-01-31", None, "1950-06-01"] * 9)
    data = pd.DataFrame({"X": [0, 1.5, np.nan] * 9, "SEX": ["f", None, "m"] * 9, "DAY": dates})
    assert_frame_equal(round_trip(file_format, data), data, check_exact=True)


@pytest.mark.parametrize(
    ("file_format", "display_format", "expected"),
    [
        ("dta", "%tdDD/NN/CCYY", "1960-01-03"),
        ("dta", "%tm", "1960-03-01"),
        ("dta", "%tq", "1960-07-01"),
        ("xpt5", "DATE9.", "1960-01-03"),
        ("xpt8", "MMDDYYS10.", "1960-01-03"),
        ("xpt8", "DATETIME16.", "1960-01-01 00:00:02"),
    ],
)
def test_display_format_marks_a_date(round_trip, file_format, display_format, expected):
    data = round_trip(file_format, {"t": [2, np.nan]}, variable_format={"t": display_format})
    assert data["t"].tolist() == [pd.Timestamp(expected), pd.NaT]


@pytest.mark.parametrize("file_format", LABELED_FORMATS)
@pytest.mark.parametrize("levels", [("Placebo", "Drug"), ("Yes", "No")])
def test_code_order_determines_the_sign_of_an_effect(round_trip, file_format, levels):
    arm = np.resize([1, 0], 200)
    y = 2 * arm + np.random.default_rng(0).normal(size=200)
    labels = {"arm": dict(enumerate(levels))}
    data = round_trip(file_format, {"arm": arm, "y": y}, variable_value_labels=labels)
    model = gbnx.fit(gbnx.from_model_string("[arm][y|arm]"), gbnx.screen_dataset(data))
    expected = y[arm == 1].mean() - y[arm == 0].mean()
    assert model.edges["arm", "y"]["coefficient"] == pytest.approx(expected)


@pytest.mark.parametrize(("measure", "kind"), [("ordinal", "ordinal"), ("nominal", "categorical")])
def test_spss_measure_and_declared_missing_values(round_trip, measure, kind):
    data = round_trip(
        "sav",
        {"pain": [3, 1, 2, 9] * 10, "y": np.random.default_rng(0).normal(size=40)},
        variable_value_labels={"pain": {3: "severe", 1: "none", 2: "mild", 9: "refused"}},
        missing_ranges={"pain": [9]},
        variable_measure={"pain": measure},
    )
    dataset = gbnx.screen_dataset(data)
    assert (dataset.levels["pain"], dataset.kind_of("pain")) == (("none", "mild", "severe"), kind)
    assert data["pain"].isna().sum() == 10


@pytest.mark.parametrize("file_format", LABELED_FORMATS)
@pytest.mark.parametrize(
    "labels", [{1: "Never", 99: "Always"}, {99: "Refused"}, {1: "Low", 2: "Low", 99: "High"}]
)
def test_partial_or_duplicate_labels_keep_the_codes(round_trip, file_format, labels):
    with pytest.warns(gbnx.GbnxWarning, match=r"'99 = \w+'.*na_values=\{'x': 99\}"):
        data = round_trip(file_format, {"x": [1, 2, 99]}, variable_value_labels={"x": labels})
    assert data["x"].tolist() == [1, 2, 99]


@pytest.mark.parametrize("file_format", LABELED_FORMATS)
@pytest.mark.parametrize("na_values", [99, {None: "refused"}, {"age": 99, "sex": "99"}])
def test_na_values_match_a_code_or_its_label(round_trip, file_format, na_values):
    labels = {"age": {99: "Refused"}, "sex": {1: "m", 2: "f", 99: "Refused"}}
    columns = {"age": [31, 45, 99], "sex": [99, 2, 1]}
    data = round_trip(file_format, columns, na_values, variable_value_labels=labels)
    expected = {"age": [31, 45, np.nan], "sex": pd.Categorical([None, "f", "m"], ["m", "f"])}
    assert_frame_equal(data, pd.DataFrame(expected))


def test_stata_extended_missing_values_in_an_integer_column(round_trip):
    data = round_trip(
        "dta",
        {"x": pd.Series([1, 2, "a"], dtype=object), "n": pd.array([1, None, 3], "Int32")},
        missing_user_values={"x": ["a"]},
        variable_value_labels={"x": {1: "b", 2: "a", "a": "Refused"}},
    )
    expected = {"x": pd.Categorical(["b", "a", None], ["b", "a"]), "n": [1, np.nan, 3]}
    assert_frame_equal(data, pd.DataFrame(expected))


def test_numeric_labels_replace_their_codes(round_trip):
    labels = {"dose": {1: "10", 2: "2.5", 3: "50"}}  # As Stata's `encode` writes them.
    data = round_trip("dta", {"dose": [1, 2, 3]}, variable_value_labels=labels)
    assert data["dose"].tolist() == [10, 2.5, 50]


@pytest.mark.parametrize("version", [114, 117, 118])
def test_stata_text_and_narrow_numbers_are_read_alike_in_every_version(tmp_path, version):
    numbers = pd.DataFrame({"n": np.int8([1, 100]), "x": np.float32([0.5, np.nan])})
    for data in numbers, numbers.assign(town=["Zürich", "Köln"]):
        data.to_stata(path := tmp_path / "table.dta", write_index=False, version=version)
        assert_frame_equal(gbnx.read_table(path), data.astype({"n": "int64", "x": "float64"}))
