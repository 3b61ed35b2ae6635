"""The minimum cell size of a report counts groups, so that no figure describes one patient."""

import json
import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gbnx
from gbnx.report.privacy import (
    assign_bins,
    compute_percentiles,
    find_bins,
    remove_sparse_interactions,
    suppress_rare_values,
)

PATIENTS = np.arange(40).repeat(6)


def simulate_visits(groups=PATIENTS):
    """Return a table whose `weight` is constant within `groups`, and is 131 in group 3."""
    rng = np.random.default_rng(0)
    weight = np.where(groups == 3, 131, rng.normal(75, 9, groups.max() + 1).round(2)[groups])
    dose, noise = rng.normal(size=(2, len(groups)))
    pressure = weight + 3 * dose + noise
    return pd.DataFrame({"patient": groups, "weight": weight, "dose": dose, "pressure": pressure})


def write_page(directory, table, **options):
    """Return the source of the page, the data of its script, and the cautions."""
    path, dataset = directory / "report.html", gbnx.Dataset(table, groups="patient")
    cautions = gbnx.write_report(dataset, path, replicates=8, folds=2, progress=False, **options)
    source = path.read_text("utf-8")
    script_data = re.search(r'(?s)<script id="networks"[^>]*>(.*?)</script>', source)[1]
    return source, json.loads(script_data), cautions


def test_the_level_of_one_patient_is_merged(tmp_path):
    diagnosis = np.where(PATIENTS == 3, "Fabry", np.where(PATIENTS % 2, "flu", "cold"))
    table = simulate_visits().assign(diagnosis=diagnosis)
    source, _, cautions = write_page(tmp_path, table)
    assert "Fabry" not in source and "under 5 groups were merged" in cautions[0]
    assert "Fabry" in write_page(tmp_path, table, show_rows=True)[0]


def test_no_bin_or_percentile_describes_the_heaviest_patient(tmp_path):
    table = simulate_visits().replace({"weight": {131: 105}})
    table.loc[PATIENTS == 3, "pressure"] -= 26
    graph = nx.DiGraph([("weight", "pressure"), ("dose", "pressure")])
    _, script_data, _ = write_page(tmp_path, table, graph=graph)
    heaviest = table.groupby("patient").weight.first().nlargest(5)
    assert script_data["columns"][0]["range"][1] == round(heaviest.min())
    assert max(row[0] for row in script_data["relations"]["0 2"]) <= heaviest.mean() + 0.05


@pytest.mark.parametrize(
    "rare_cells", [["b"] * 5, list("bcdef")], ids=["one level", "pooled levels"]
)
def test_levels_that_vary_within_one_patient_are_merged(rare_cells):
    drug = rare_cells + ["a", "a", "z"] * 78 + ["a"]
    dataset = gbnx.Dataset(simulate_visits().assign(drug=drug), groups="patient")
    assert suppress_rare_values(dataset, False).dataset.levels["drug"] == ("a", "z")


def test_an_interaction_with_a_cell_of_one_patient_is_removed():
    table = simulate_visits().assign(sex=PATIENTS % 2, smoker=(PATIENTS % 4 == 0) | (PATIENTS == 1))
    for groups, is_kept in (False, True), ("patient", False):
        graph = nx.DiGraph()
        graph.add_edges_from([("sex", "dose"), ("smoker", "dose")], slopes_by_level=True)
        remove_sparse_interactions(graph, gbnx.Dataset(table, groups=groups))
        assert ("slopes_by_level" in graph.edges["sex", "dose"]) == is_kept


@pytest.mark.parametrize(("group_count", "has_weight"), [(3, False), (11, True)])
def test_a_few_large_groups_are_reportable(tmp_path, group_count, has_weight):
    table = simulate_visits(np.arange(group_count).repeat(30))
    _, script_data, cautions = write_page(tmp_path, table)
    names = [column["name"] for column in script_data["columns"]]
    assert names == ["weight"] * has_weight + ["dose", "pressure"]
    assert any("constant within groups" in caution for caution in cautions) != has_weight
    assert script_data["relations"] and all(script_data["relations"].values())


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 14)), max_size=80), st.integers(1, 15))
def test_every_bin_and_percentile_has_five_groups(pairs, bin_count):
    values, groups = np.array(sorted(pairs + [(i, i) for i in range(10)])).T
    bins = assign_bins(values.astype(float), bin_count, groups)
    assert pd.Series(groups).groupby(bins).nunique().min() >= 5
    lower, upper = compute_percentiles(values.astype(float), [0, 1], groups)
    assert len(set(groups[values <= lower])) >= 5
    assert len(set(groups[values >= upper])) >= 5


@pytest.mark.parametrize("max_bins", [None, 2, 15])
@pytest.mark.parametrize("missing_share", [0, 0.5, 0.9, 0.99, 1])
@pytest.mark.parametrize("groups", [None, PATIENTS], ids=["rows", "groups"])
def test_every_plotted_bin_has_five_units_with_both_values(max_bins, missing_share, groups):
    rng = np.random.default_rng(0)
    x = rng.poisson(4, 40)[PATIENTS].astype(float)
    y = np.where(rng.random(len(x)) < missing_share, np.nan, x)
    x[::11] = np.nan
    units = np.arange(len(x)) if groups is None else groups
    bins = find_bins(x, y, max_bins, groups)
    assert bins or missing_share > 0.5
    for rows in bins:
        assert len(set(units[rows])) >= 5
        assert not np.isnan(x[rows] + y[rows]).any()
