import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gbnx
from gbnx import Moments
from tests.brute_force import LEARNERS


def assert_describes(moments, table, rtol=1e-10):
    assert moments.rows == len(table)
    pd.testing.assert_series_equal(moments.mean, table.mean(), rtol=rtol, atol=0)
    pd.testing.assert_frame_equal(moments.covariance, table.cov(), rtol=rtol, atol=0)


@given(st.lists(st.integers(0, 300), max_size=8), st.sampled_from([0, 1e4, 1.7e9]))
def test_chunks_of_any_sizes_merge_stably(cuts, offset):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)).cumsum(1) + offset)
    bounds = [0, *sorted(cuts), 300]
    chunks = (table.iloc[i:j, :: -1 if i else 1] for i, j in itertools.pairwise(bounds))
    assert_describes(Moments.from_chunks(chunks), table, rtol=1e-6 if offset > 1e6 else 1e-10)


def test_a_tall_table_is_reduced_in_blocks():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(100_001, 3)).cumsum(1) + 5)
    assert_describes(Moments.from_table(table), table)


def test_dask_frames(collider):
    dd = pytest.importorskip("dask.dataframe")
    incomplete = collider.mask(collider > 2.5)
    moments = Moments.from_dask(dd.from_pandas(incomplete, npartitions=7), missing="drop")
    assert_describes(moments, incomplete.dropna())


def test_published_matrices(collider):
    lower = collider.corr().where(np.tri(4, dtype=bool)).iloc[::-1]
    moments = Moments.from_correlation(lower, 200, mean=collider.mean()[::-1], std=collider.std())
    assert_describes(moments, collider)
    assert_describes(Moments.from_covariance(collider.cov(), 200, mean=collider.mean()), collider)


@pytest.mark.parametrize("name", LEARNERS)
def test_every_learner_takes_moments(collider, name):
    learner = getattr(gbnx, name)
    moments = Moments(200, collider.mean(), collider.cov())
    G = learner(moments)
    assert set(G.edges) == set(learner(collider).edges)
    assert gbnx.score(G, moments) == pytest.approx(gbnx.score(G, collider), rel=1e-12)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]], "smallest eigenvalue"),
        ([[1, 0.5], [0.4, 1]], "symmetric.*0 and 1"),
        ([[1, np.nan], [np.nan, 1]], "complete"),
        ([[1, 0], [0, -1]], "diagonal entry of 1"),
        ([[1, 0]], "square"),
    ],
)
def test_an_impossible_matrix_is_refused(matrix, message):
    with pytest.raises(ValueError, match=message):
        Moments.from_covariance(np.array(matrix), 50)


def test_invalid_uses_of_moments_are_refused(collider):
    with pytest.raises(ValueError, match="from_covariance"):
        Moments.from_correlation(collider.cov(), 200)
    with pytest.raises(ValueError, match=r"Chunk 2.*'d'"):
        Moments.from_chunks([collider, collider.drop(columns="d")])
    with pytest.raises(TypeError, match="rows themselves"):
        gbnx.bootstrap(Moments.from_table(collider))


@pytest.mark.parametrize(
    "cells",
    [
        ["AB", "CD", "AB", "CD", "ab", "CD", "ab", "EF"],
        ["Red", "red", "Red", "red", "tan", "blue", "Red", "tan"],
        ["10+", "0-4", "10+", "0-4", "5-9", "0-4", "5-9", "10+"],
    ],
)
def test_chunks_with_different_levels_score_as_the_whole_table(cells):
    table = pd.DataFrame({"x": np.repeat(cells, 25)})
    table["y"] = pd.factorize(table.x)[0] + np.random.default_rng(0).normal(size=200)
    moments, G = Moments.from_chunks([table[:100], table[100:]]), nx.DiGraph([("x", "y")])
    assert gbnx.score(G, moments) == pytest.approx(gbnx.score(G, Moments.from_table(table)))


def test_chunks_name_a_level_by_its_most_frequent_spelling():
    table = pd.DataFrame({"x": ["red", "tan"] + ["Red", "tan"] * 20, "y": np.sin(np.arange(42))})
    G = gbnx.hill_climb(Moments.from_chunks([table[:2], table[2:]]))
    assert G.nodes["x"]["levels"] == '["Red", "tan"]'


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (pd.Categorical(["a", "b"], ["b", "a"], ordered=True), "order the levels of 'x'"),
        ([1, 2], "'x' holds numbers in one chunk"),
    ],
)
def test_chunks_that_disagree_on_a_column_are_refused(second, message):
    first = pd.Categorical(["a", "b"], ordered=True)
    with pytest.raises(ValueError, match=message):
        Moments.from_chunks(pd.DataFrame({"x": cells}) for cells in (first, second))


def test_levels_that_do_not_repeat_in_a_short_partition_are_no_identifiers():
    dd = pytest.importorskip("dask.dataframe")
    table = pd.DataFrame({"x": np.resize(list("abcdefgh"), 88), "y": np.sin(np.arange(88))})
    assert Moments.from_dask(dd.from_pandas(table, chunksize=80)).levels == {"x": tuple("abcdefgh")}
