import numpy as np
import pandas as pd
import pytest

import gbnx


@pytest.fixture
def runs():
    """Ten runs of six rows: each of five animals under each of two treatments."""
    run = np.repeat(np.arange(10), 6)
    columns = {
        "run": np.array(list("abcdefghij"))[run],
        "treatment": np.array(["control", "drug"])[run % 2],
        "animal": np.array(list("pqrst"))[run // 2],
        "y": 3 * (run % 2) + np.random.default_rng(0).normal(size=60),
    }
    return pd.DataFrame(columns)


@pytest.mark.parametrize("named", [(), "treatment"])
def test_a_category_that_determines_crossed_columns_is_dropped(runs, named):
    dataset = gbnx.screen_dataset(runs, named=named)
    assert dataset.nodes == ("treatment", "animal", "y")
    assert any("run determines treatment, animal" in text for text in dataset.decisions)


def test_a_category_that_determines_a_required_column_is_dropped(runs):
    dataset = gbnx.screen_dataset(runs.drop(columns="animal"), named="treatment")
    assert dataset.nodes == ("treatment", "y")


def test_a_required_category_is_kept(runs):
    assert gbnx.screen_dataset(runs, keep="run").nodes == ("run", "y")


@pytest.mark.parametrize("step", [1, -1])
def test_the_finest_of_nested_categories_is_kept(runs, step):
    nested = runs.drop(columns="treatment").assign(is_old=runs.animal < "r")
    assert set(gbnx.screen_dataset(nested.iloc[:, ::step]).nodes) == {"run", "y"}


def test_a_second_coding_of_the_category_does_not_hide_that_columns_cross(runs):
    dataset = gbnx.screen_dataset(runs.assign(code=runs.run.str.upper()))
    assert dataset.nodes == ("treatment", "animal", "y")
