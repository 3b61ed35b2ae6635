import numpy as np
import pandas as pd
import pytest

from gbnx import Dataset
from gbnx.data.outliers import find_gross_outliers, mask_outliers

CLEAN_DISTRIBUTIONS = {
    "normal": lambda rng, size: rng.normal(size=size),
    "lognormal": lambda rng, size: rng.lognormal(size=size),
    "very skewed": lambda rng, size: rng.lognormal(sigma=2.5, size=size),
    "heavy tails": lambda rng, size: rng.standard_t(4, size),
    "small counts": lambda rng, size: rng.poisson(0.2, size),
    "mostly zero": lambda rng, size: rng.lognormal(size=size) * (rng.random(size) < 0.1),
    "rare flags": lambda rng, size: 1.0 * (rng.random(size) < 0.01),
}


def list_outliers(table, **options):
    return {j: rows.tolist() for j, rows in find_gross_outliers(Dataset(table, **options)).items()}


@pytest.mark.parametrize("rows", [30, 200, 2000])
@pytest.mark.parametrize("name", CLEAN_DISTRIBUTIONS)
def test_heavy_tails_are_not_outliers(name, rows):
    assert len(list_outliers(CLEAN_DISTRIBUTIONS[name](np.random.default_rng(0), (rows, 300)))) <= 3


@pytest.mark.parametrize(
    "corrupt", [lambda x: 10 * x, lambda x: x / 100, lambda x: -x, lambda x: 999]
)
@pytest.mark.parametrize("rows", [100, 1000])
def test_entry_errors_are_detected(corrupt, rows):
    values = np.random.default_rng(1).normal(170, 8, size=(rows, 3))
    values[[3, 40, 77], 1] = corrupt(values[[3, 40, 77], 1])
    assert list_outliers(values) == {1: [3, 40, 77]}
    assert list_outliers(values[::-1] * 1e-9) == {1: [rows - 78, rows - 41, rows - 4]}
    assert list_outliers(values, kinds="gaussian") == {}


def test_entry_errors_are_detected_in_incomplete_ordinal_and_skewed_columns():
    rng = np.random.default_rng(2)
    values = np.column_stack(
        [rng.normal(size=500), rng.integers(1, 6, 500), rng.lognormal(size=500)]
    )
    values[100:200, 0], values[5] = np.nan, [30, 44, -1.5]
    assert list_outliers(values) == {0: [5], 1: [5], 2: [5]}
    table = Dataset(values)
    assert np.isnan(mask_outliers(table, find_gross_outliers(table)).values[5]).all()
    assert values[5, 0] == 30


def test_the_rows_of_a_rare_level_are_not_outliers():
    rare = np.arange(500) < 5
    y = np.random.default_rng(3).normal(size=500) + 40 * rare
    assert list_outliers(pd.DataFrame({"y": y})) == {0: [0, 1, 2, 3, 4]}
    assert list_outliers(pd.DataFrame({"y": y, "ill": rare})) == {}


def test_a_rare_negative_step_of_a_short_scale_is_no_outlier():
    assert list_outliers(pd.DataFrame({"change": np.repeat([-1, 0, 1], [2, 400, 30])})) == {}
