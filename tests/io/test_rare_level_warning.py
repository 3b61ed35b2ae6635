"""`save` warns if a stored coefficient describes a few rows."""

import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gbnx


def fit_model(rare_count):
    diagnosis = ["Fabry"] * rare_count + ["cold", "flu"] * 30
    hemoglobin = np.random.default_rng(0).normal(13, 1, len(diagnosis))
    table = pd.DataFrame({"diagnosis": diagnosis, "hemoglobin": hemoglobin})
    return gbnx.fit(nx.DiGraph([("diagnosis", "hemoglobin")]), table)


@pytest.mark.parametrize("suffix", [".json", ".graphml"])
@pytest.mark.parametrize("rare_count", [1, 4])
def test_a_rare_level_is_named_and_kept(tmp_path, suffix, rare_count):
    model, path = fit_model(rare_count), tmp_path / f"model{suffix}"
    with pytest.warns(gbnx.GbnxWarning, match="'hemoglobin'.*'diagnosis'.*have 'Fabry'.*merge"):
        gbnx.save(model, path)
    assert dict(gbnx.load(path).edges) == dict(model.edges)


def test_other_graphs_are_saved_without_a_warning(tmp_path):
    terms = ["short", 3, "[1]", '{"levels": ["a", "b"], "counts": [0, 9]}']
    graphs = [fit_model(5), *(nx.DiGraph([("x", "y", {"term": term})]) for term in terms)]
    with warnings.catch_warnings(action="error"):
        for graph in graphs:
            gbnx.save(graph, tmp_path / "graph.json")
