import numpy as np
import pytest

import gbnx
from gbnx.data.gaussianity import is_linear_gaussian
from gbnx.data.preprocessing import standardize_rows


def simulate_chain(row_count=1000, seed=0):
    return np.random.default_rng(seed).normal(size=(row_count, 4)).cumsum(axis=1)


@pytest.mark.parametrize("row_count", [10, 100, 20_000])
@pytest.mark.parametrize("missing_share", [0, 0.1])
def test_gaussian_tables_pass(row_count, missing_share):
    for seed in range(10):
        values = simulate_chain(row_count, seed)
        values[5:][np.random.default_rng(seed).random(values[5:].shape) < missing_share] = np.nan
        assert is_linear_gaussian(gbnx.Dataset(values, missing="em"))


def test_one_outlier_in_a_tall_table_fails():
    values = simulate_chain(100_000)
    values[12_345, 0] = 10
    assert not is_linear_gaussian(gbnx.Dataset(values))


def test_a_weak_parabola_fails():
    values = simulate_chain()
    values[:, 3] += 0.25 * values[:, 0] ** 2
    assert not is_linear_gaussian(gbnx.Dataset(values))


@pytest.mark.parametrize(("noise", "expected"), [("normal", True), ("laplace", False)])
def test_a_random_walk_is_judged_by_its_innovations(noise, expected):
    walks = getattr(np.random.default_rng(0), noise)(size=(1000, 3)).cumsum(axis=0)
    assert is_linear_gaussian(gbnx.Dataset(walks, time=np.arange(1000))) == expected


def test_standardization_makes_missing_values_and_constants_zero():
    values = np.array([[1, np.nan, 3], [0.1, 0.1, 0.1], [np.nan] * 3])
    assert standardize_rows(values).tolist() == [[-1, 0, 1], [0, 0, 0], [0, 0, 0]]
