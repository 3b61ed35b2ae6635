"""The simulated tables hold what their truth says, and wrong links are counted rightly."""

import os
import sys

import networkx as nx
import numpy as np
import pytest
import statsmodels.api as sm

from benchmarks import untidy
from benchmarks.untidy_accuracy import count_errors
from benchmarks.worker import Worker, WorkerError


@pytest.mark.parametrize("split", untidy.SPLITS)
@pytest.mark.parametrize("kind", untidy.KINDS)
def test_a_table_matches_its_truth(kind, split):
    for seed in range(3):
        truth, data = untidy.simulate_table(kind, split, seed, rows=300)
        assert nx.is_directed_acyclic_graph(truth) and truth.number_of_edges() == 35
        assert set(truth) == set(data) and data.shape == (300, 25)
        assert np.isfinite(data.select_dtypes("number")).all(axis=None)
        assert all(data[node].nunique() == k for node, k in truth.nodes(data="levels") if k)
        assert data.equals(untidy.simulate_table(kind, split, seed, rows=300)[1])
        assert truth.edges == untidy.simulate_table(kind, split, seed, rows=50)[0].edges


@pytest.mark.parametrize("seed", range(3))
def test_only_parents_matter_among_earlier_columns(seed):
    truth, data = untidy.simulate_table("noise", seed=seed, rows=5000, nodes=10)
    order = list(nx.topological_sort(truth))
    for i, node in enumerate(order[1:], 1):
        t = sm.OLS(data[node], sm.add_constant(data[order[:i]])).fit().tvalues.drop("const")
        assert set(t.index[t.abs() > 5]) == set(truth.pred[node])


@pytest.mark.parametrize("feature", ["noises", "scales", "nonlinearities", "entry_errors"])
def test_the_splits_share_no_shape(feature):
    tuning, held_out = (
        {
            name
            for kind in untidy.KINDS
            for variant in untidy.get_variants(kind, split)
            for name in getattr(variant, feature)
        }
        for split in untidy.SPLITS
    )
    assert tuning and held_out and tuning & held_out <= {"normal"}


def test_wrong_links_and_reversals_are_counted():
    truth = nx.DiGraph(["ab", "bc", "cd", "de"])
    learned_arcs = [("b", "a", True), ("b", "c", True), ("d", "c", False), ("a", "e", False)]
    assert count_errors(truth, learned_arcs) == (2, 1, 2)


def test_a_worker_keeps_its_names_past_an_error():
    worker = Worker(sys.executable, os.environ)
    worker.run("print('noise'); y = x + 1", x=1)
    with pytest.raises(WorkerError, match="ZeroDivisionError"):
        worker.run("1 / 0")
    assert worker.run("result = y") == 2
    worker.close()
