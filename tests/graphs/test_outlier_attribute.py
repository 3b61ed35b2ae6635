"""The attribute `outliers` identifies cells without holding a row's label or a cell's value."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gbnx
from gbnx.graphs.outlier_attribute import OutlierRule, list_outliers, record_outliers

pytestmark = pytest.mark.filterwarnings("ignore:.*gross outlier")
OUTLIER_ROWS = ["MRN-700007", "MRN-700011", "MRN-700042"]


def simulate_patients():
    """Return 200 rows with a high and a low outlier, and one that only its residual reveals.

    The stored files with outliers were fitted to this table, so it must not change.
    """
    age, noise, other_noise = np.random.default_rng(0).normal(size=(3, 200))
    table = pd.DataFrame(
        {"age": 50 + 10 * age, "pressure": 125 + 12 * age + noise, "bmi": 25 + other_noise / 3},
        index=[f"MRN-{700000 + i}" for i in range(200)],
    ).round(2)
    table.loc[OUTLIER_ROWS[0], "bmi"] = 47.31
    table.loc[OUTLIER_ROWS[1], "bmi"] = 2.57
    table.loc[OUTLIER_ROWS[2], ["age", "pressure"]] = 51.5, 93.17
    return table


def fit_patients(table):
    G = nx.DiGraph([("age", "pressure"), ("age", "bmi")])
    # Detection on the column alone cannot find this cell, so only its fence leaves it out.
    record_outliers(G, gbnx.Dataset(table), {1: np.array([42])})
    return gbnx.fit(G, gbnx.Dataset(table, kinds="auto"))


def find_outlier_rows(G, table):
    return sorted(outlier.row for outlier in list_outliers(G, gbnx.Dataset(table)))


def assert_no_outlier_cell(text):
    assert [cell for cell in ("MRN", "47.31", "2.57,", "2.57]", "93.17") if cell in text] == []


def test_the_attribute_holds_a_count_and_round_fences():
    table = simulate_patients()
    model = fit_patients(table)
    assert json.loads(model.nodes["bmi"]["outliers"]) == {"count": 2, "below": 10, "above": 40}
    assert find_outlier_rows(model, table) == OUTLIER_ROWS


def test_no_graph_file_strengths_or_drawing_holds_an_outlier(tmp_path):
    table = simulate_patients()
    strengths = gbnx.bootstrap(table, replicates=3, seed=0)
    assert strengths["outliers"].notna().any()
    assert_no_outlier_cell(strengths.to_csv())
    for G in gbnx.learn(table), gbnx.average(strengths), fit_patients(table):
        assert "outliers" in G.nodes["bmi"]
        for name in "model.json", "model.graphml", "model.dot":
            gbnx.save(G if name != "model.dot" else gbnx.average(strengths), tmp_path / name)
            assert_no_outlier_cell((tmp_path / name).read_text("utf-8"))


@pytest.mark.parametrize("seed", range(3))
def test_the_same_cells_are_left_out_of_a_resample(seed):
    table = simulate_patients()
    resample = table.sample(600, replace=True, random_state=seed)
    expected = sorted(label for label in resample.index if label in OUTLIER_ROWS)
    assert find_outlier_rows(fit_patients(table), resample) == expected


def test_deleting_the_attribute_keeps_the_cells():
    table = simulate_patients()
    model = fit_patients(table)
    del model.nodes["bmi"]["outliers"]
    slope = gbnx.fit(model, table).edges["age", "bmi"]["coefficient"]
    assert slope == pytest.approx(np.polyfit(table.age, table.bmi, 1)[0])


@pytest.mark.parametrize("factor", [0.001, 0.8, 1.6, 1000])
def test_fences_in_other_units_leave_out_no_inlier(factor):
    table = simulate_patients()
    rows = find_outlier_rows(fit_patients(table), table * factor)
    assert set(OUTLIER_ROWS[:2]) <= set(rows) <= set(OUTLIER_ROWS)


@given(st.lists(st.floats(-(2.0**40), 2.0**40, width=32), min_size=7, max_size=12, unique=True))
def test_a_fence_is_no_cell_and_separates_exactly(values):
    column = np.sort(values)
    rule = OutlierRule.from_json(OutlierRule.from_column(column, column[[0, -1]]).to_json())
    assert column[0] < rule.below < column[1] and column[-2] < rule.above < column[-1]
    assert np.flatnonzero(rule.match_cells(column)).tolist() == [0, len(column) - 1]


@pytest.mark.parametrize("text", ["yes", "[1]", '{"above": 3}', '{"count": 1, "above": "x"}', "7"])
def test_a_malformed_attribute_is_named(text):
    G = nx.DiGraph([("age", "bmi")])
    G.nodes["bmi"]["outliers"] = text
    with pytest.raises(ValueError, match="'outliers' of 'bmi' must be JSON"):
        gbnx.fit(G, simulate_patients())
