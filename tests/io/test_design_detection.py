import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import gbnx
from benchmarks import designs
from gbnx import Dataset, GbnxWarning
from gbnx.io.design_detection import DetectedDesign, detect_design


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def visits(rng):
    return designs.simulate_groups(rng).frame.rename(columns={"who": "patient_id"})


@pytest.fixture
def dated_frame(rng):
    frame = designs.simulate_series(rng).frame.drop(columns="t")
    return frame.set_axis(pd.date_range("2020-01-01", periods=len(frame)))


def learn_without_warning(data):
    with warnings.catch_warnings(action="error", category=GbnxWarning):
        return gbnx.hill_climb(data)


def test_a_number_that_other_columns_rise_with_is_no_identifier(rng):
    school, noise = rng.integers(0, 18, 1000), rng.normal(size=(2, 1000))
    years = pd.DataFrame({"school": school, "pay": school / 5 + noise[0], "age": noise[1] - school})
    assert detect_design(years).groups is None
    assert detect_design(years.assign(school=rng.permutation(18)[school])).groups == "school"


def test_a_repeating_identifier_is_groups_only_if_its_rows_are_alike(visits, rng):
    detected = detect_design(visits.sample(frac=1, random_state=0))
    assert (detected.groups, detected.time, detected.design_columns) == (
        "patient_id",
        None,
        ("patient_id",),
    )
    assert "were taken as groups" in detected.decisions[0]
    assert (
        detect_design(visits.assign(patient_id=rng.permutation(visits.patient_id))).groups is None
    )
    assert detect_design(visits, groups=False).groups is False
    assert detect_design(visits, keep=["patient_id"]).groups is None


def test_a_few_categories_stay_a_node(rng):
    frame = designs.simulate_groups(rng, 3, 100).frame
    assert detect_design(frame.assign(who=frame.who.map(dict(enumerate("abc"))))).groups is None


def test_a_date_is_time_only_if_the_rows_depend_on_their_past(dated_frame, rng):
    frame = dated_frame.reset_index(drop=True).assign(day=dated_frame.index.strftime("%d/%m/%Y"))
    assert detect_design(frame.sample(frac=1, random_state=0)).time == "day"
    assert detect_design(frame.assign(day=rng.permutation(frame.day))).time is None


def test_a_panel_has_groups_and_time():
    detected = detect_design(sm.datasets.grunfeld.load_pandas().data)
    assert (detected.groups, detected.time) == ("firm", "year")


def test_a_year_and_a_quarter_are_one_time():
    frame = sm.datasets.macrodata.load_pandas().data
    detected = detect_design(frame)
    assert detected.design_columns == ("year", "quarter")
    assert Dataset(frame, time=detected.time, lags=0).time.tolist() == list(range(203))
    with pytest.warns(GbnxWarning, match="resembles the one above"):
        gbnx.hill_climb(frame)


def test_a_measured_duration_is_no_time(rng):
    frame = designs.simulate_independent(rng).frame.rename(columns={"x1": "time"})
    assert detect_design(frame.assign(x2=frame.x2 + frame.time).sort_values("time")).time is None


def test_dates_in_the_index_are_time_if_the_rows_are_dependent(dated_frame, rng):
    assert ("x1[t-1]", "x2") in learn_without_warning(dated_frame[::-1]).edges
    assert "x0[t-1]" in Dataset(dated_frame).nodes
    assert Dataset(dated_frame, time=False).time is None
    assert Dataset(dated_frame.set_axis(rng.permutation(dated_frame.index))).time is None
    G = gbnx.learn(dated_frame)
    assert gbnx.score(G, dated_frame) == pytest.approx(
        gbnx.score(G, Dataset(dated_frame, time=dated_frame.index))
    )


def test_clear_dependence_gets_a_warning_with_the_option(visits, dated_frame):
    with pytest.warns(GbnxWarning, match=r"Dataset\(data, groups='patient_id'\)") as caught:
        gbnx.learn(visits.sample(frac=1, random_state=0))
    assert caught[0].filename == __file__
    unnamed = dated_frame.reset_index(drop=True)
    with pytest.warns(GbnxWarning, match=r"Dataset\(data, time=...\)"):
        gbnx.pc(unnamed)
    assert "resembles the one above" in detect_design(unnamed).cautions[0]
    learn_without_warning(Dataset(unnamed, groups=False))


@pytest.mark.parametrize("keys", [["x1"], ["site"], ["site", "x1"], ["age", "site", "x0"], []])
def test_a_table_that_is_merely_sorted_is_no_series(keys, rng):
    frame = designs.apply_chain(rng.normal(size=(1000, 5)), 2.0)[0]
    frame["site"], frame["age"] = rng.integers(4, size=1000), rng.integers(20, 40, size=1000)
    frame["x3"] += 3 * (frame.site % 2) + frame.age + np.exp(frame.x1 / 2)
    frame["x4"] += frame.x3
    frame = frame.sort_values(keys) if keys else frame
    learn_without_warning(frame)
    assert detect_design(frame) == DetectedDesign()


def test_the_economic_columns_of_the_building_table_are_groups(shared):
    frame = pd.read_table(shared / "data" / "residential-building.tsv")
    detected = detect_design(frame)
    assert detected.groups.nunique() == 67
    data = Dataset(frame.drop(columns="V-7"), groups=detected.groups)  # It is end less start.
    assert len(data.design.group_level) >= 95
    assert gbnx.learn(data).size() < 300


@pytest.mark.parametrize("seed", range(5))
def test_sorting_by_a_nonlinear_cause_or_by_a_total_gets_no_warning(seed):
    x, *noise = np.random.default_rng(seed).normal(size=(4, 300))
    curves = np.column_stack([x, x**2 + 0.5 * noise[0], np.sin(2 * x) + 0.3 * noise[1]])
    learn_without_warning(curves[np.argsort(x)])
    learn_without_warning(np.column_stack(noise)[np.argsort(noise[0] + noise[1])])
