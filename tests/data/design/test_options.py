import numpy as np
import pandas as pd
import pytest

from gbnx import Dataset
from gbnx.data.dataset import as_dataset


@pytest.fixture
def visits():
    return pd.DataFrame(
        {
            "who": list("aaaabbb"),
            "visit": [1, 2, 3, 5, 2, 3, 4],
            "x": [1.0, 4, 9, 25, 40, 90, 160],
            "sex": list("ffffmmm"),
            "w": [1.0, 2, 3, 4, 5, 6, 7],
        },
        index=range(10, 17),
    )


def test_lags_stay_within_groups_and_bridge_no_gap_whatever_the_order(visits):
    for frame in visits, visits.sample(frac=1, random_state=0):
        data = Dataset(frame, groups="who", time="visit", weights="w")
        assert data.nodes == ("x", "sex", "x[t-1]")
        assert data.index.tolist() == [11, 12, 15, 16]
        assert data.values[:, [0, 2]].tolist() == [[4, 1], [9, 4], [90, 40], [160, 90]]
        assert data.groups.tolist() == [0, 0, 1, 1]
        assert data.time.tolist() == [1, 2, 2, 3]
        assert data.weights == pytest.approx(np.array([2, 3, 6, 7]) / 4.5)
        assert "1 longer gap is not bridged" in str(data)


def test_a_graph_without_lags_gets_every_row(visits):
    data = Dataset(visits, groups="who", time="visit")
    assert len(as_dataset(data, columns=["x", "sex"])) == 7
    assert len(as_dataset(data, columns=["x", "x[t-1]"])) == 4


def test_the_design_follows_a_selection_of_rows(visits):
    data = Dataset(visits, groups="who", weights="w", intervened={"x": visits.visit > 3})
    subset = data.take(np.array([6, 4]))
    assert subset.groups.tolist() == [0, 0]
    assert subset.weights == pytest.approx([7 / 6, 5 / 6])
    assert subset.intervened["x"].tolist() == [True, False]


def test_options_take_index_levels_values_and_several_columns(visits):
    expected = Dataset(visits, groups="who", time="visit")
    indexed = Dataset(visits.set_index(["who", "visit"]), groups="who", time="visit")
    other_columns = visits.drop(columns=["who", "visit"])
    by_value = Dataset(other_columns, groups=visits.who[::-1], time=visits.visit.to_numpy())
    for data in indexed, by_value:
        assert (data.values == expected.values).all()
    split_groups = Dataset(visits.assign(late=visits.visit > 2), groups=["who", "late"])
    assert split_groups.groups.tolist() == [0, 0, 1, 1, 2, 3, 3]


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("who", None, "Row 12 has no group in 'who'"),
        ("who", " ", "Row 12 has no group"),
        ("visit", 2, "Rows 11 and 12 have the same time 'visit' within one group"),
        ("visit", np.nan, "Row 12 has no time"),
        ("w", -1, "Row 12 has a negative weight in 'w'"),
        ("w", np.nan, "Row 12 has no number as its weight"),
    ],
)
def test_errors_name_the_row(visits, column, cell, message):
    visits.loc[12, column] = cell
    with pytest.raises(ValueError, match=message):
        Dataset(visits, groups="who", time="visit", weights="w")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "whom"}, "Did you mean 'who'"),
        ({"lags": 1}, "lags needs the order"),
        ({"groups": "who", "time": "visit", "lags": 9}, "Lower lags"),
        ({"weights": np.ones(3)}, "Give one value for each"),
        ({"weights": np.arange(7) == 0}, "Fewer than two rows have a weight"),
        ({"weights": [1, 2]}, "must name a column, or give a value for each of the 7 rows"),
        ({"weights": pd.Series(np.ones(7))}, "The index of weights does not match"),
        ({"groups": np.zeros(7)}, "All rows are in one group"),
        ({"groups": np.arange(7), "time": "visit"}, "No group has two rows"),
        ({"intervened": {"y": np.ones(7)}}, "intervened names it"),
        ({"intervened": {"x": "visit"}}, "Row 11 has neither True nor False"),
    ],
)
def test_unusable_options_are_refused(visits, options, message):
    with pytest.raises(ValueError, match=message):
        Dataset(visits, **options)


def test_a_dataset_in_time_order_takes_weights_but_no_groups(visits):
    data = Dataset(visits, groups="who", time="visit", lags=0)
    assert Dataset(data, weights="w").weights == pytest.approx(visits.w.to_numpy() / 4)
    with pytest.raises(ValueError, match="already in time order"):
        Dataset(data, groups="sex")


def compute_steps(times):
    frame = pd.DataFrame({"t": times, "x": np.arange(len(times)) ** 2})
    return Dataset(frame[::-1], time="t", lags=0).time.tolist()


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%d %b %Y", "%B %d, %Y", "%Y%m%d", "%d-%b-%y"],
)
def test_common_date_formats_are_parsed(form):
    days = pd.to_datetime(["2023-12-30", "2023-12-31", "2024-01-01", "2024-01-02", "2024-02-01"])
    assert compute_steps(days.strftime(form)) == [0, 1, 2, 3, 33]


@pytest.mark.parametrize(
    "times",
    [
        ["2023Q3", "2023Q4", "2024Q1", "2024Q3"],
        ["Q3 2023", "Q4 2023", "Q1 2024", "Q3 2024"],
        ["Nov 2023", "Dec 2023", "Jan 2024", "Mar 2024"],
        ["2023-12-31", "2024-01-31", "2024-02-29", "2024-04-30"],
        ["2023-W51", "2023-W52", "2024-W01", "2024-W03"],
        [202311, 202312, 202401, 202403],
        ["visit 8", "visit 9", "visit 10", "visit 12"],
        ["9:30", "10:00", "10:30", "11:30"],
        [0.1, 0.2, 0.3, 0.5],
        [0, 29, 62, 121],
        pd.PeriodIndex(["2001", "2002", "2003", "2005"], freq="Y"),
        pd.Categorical(list("dcbe"), list("dcbae"), ordered=True),
    ],
)
def test_steps_follow_the_calendar(times):
    assert compute_steps(times) == [0, 1, 2, 4]


def test_a_weekend_is_no_gap_among_working_days():
    assert compute_steps(pd.bdate_range("2024-01-01", periods=12)) == list(range(12))


def test_day_and_month_are_never_guessed():
    with pytest.raises(ValueError, match="could have the day or the month first"):
        compute_steps(["01/01/2024", "01/02/2024", "01/03/2024"])
    with pytest.raises(ValueError, match="Row 1 has 'soon' as its time 't'"):
        compute_steps(["2024-01-01", "soon", "2024-01-03"])


def test_columns_of_arrow_serve_as_values_per_row(visits):
    pa = pytest.importorskip("pyarrow")
    options = {"groups": visits.who, "weights": visits.w}
    table = pa.table({"x": visits.x.to_numpy()})
    data = Dataset(table, **{key: pa.array(cells.tolist()) for key, cells in options.items()})
    assert data.groups.tolist() == [0, 0, 0, 0, 1, 1, 1]
    assert data.weights == pytest.approx(visits.w.to_numpy() / 4)


def test_a_dominant_weight_is_named():
    frame = pd.DataFrame({"x": np.arange(50.0), "w": np.r_[np.ones(49), 9999]})
    with pytest.raises(ValueError, match="Row 49 has so large a weight"):
        Dataset(frame, weights="w")


def test_a_column_that_gives_the_design_is_said_to_be_set_aside(visits):
    with pytest.raises(ValueError, match=r"'who' is not a column .* design are set aside"):
        as_dataset(Dataset(visits, groups="who"), columns=["who", "x"])


@pytest.mark.parametrize("row_count", [200, 6000])
def test_only_lags_that_are_collinear_in_the_whole_table_are_left_out(row_count):
    time = np.arange(row_count)
    frame = pd.DataFrame(
        {"age": 30 + time / 12, "late": 1.0 * (time % 7 == 0) * (time > 0.9 * row_count)}
    )
    frame["change"] = np.random.default_rng(0).normal(size=row_count)
    frame["total"] = frame.change.cumsum()
    lags = Dataset(frame, time=time, kinds="gaussian").nodes[4:]
    assert lags == ("late[t-1]", "change[t-1]")
