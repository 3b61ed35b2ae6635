import numpy as np
import pandas as pd
import pytest

from gbnx import Dataset
from gbnx.data.codes import detect_coded_kinds


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    site, mood, noise = rng.integers(0, 4, 800), *rng.normal(size=(2, 800))
    columns = {
        "site": site + 1,
        "rating": 1 + np.digitize(mood + rng.normal(size=800), [-1.8, -0.7, 0.7, 1.8]),
        "children": rng.poisson(0.9, 800),
        "year": rng.integers(2001, 2005, 800),
        "dose": rng.choice([1, 2, 5, 20], 800),
    }
    effects = np.array([0, 2, -1, 1])[site] + columns["children"] + np.log(columns["dose"])
    return pd.DataFrame(columns | {"y": effects + mood + noise})


def test_categories_and_ratings_are_distinguished_from_counts_years_and_doses(table):
    expected = {"site": "categorical", "rating": "ordinal"}
    assert detect_coded_kinds(Dataset(table)) == expected
    assert detect_coded_kinds(Dataset(0.37 * table.iloc[::-1, ::-1])) == expected


def test_stated_kinds_take_precedence(table):
    assert detect_coded_kinds(Dataset(table, kinds={"site": "gaussian"})) == {"rating": "ordinal"}
    assert detect_coded_kinds(Dataset(table, kinds="gaussian")) == {}


def test_the_origin_of_a_car_is_categorical(shared):
    cars = pd.read_csv(shared / "data" / "auto-mpg.tsv", sep="\t")
    assert detect_coded_kinds(Dataset(cars)) == {"origin": "categorical"}


@pytest.mark.parametrize(
    ("means", "expected"),
    [([0, 0, 0, 3], None), ([3, 3, 0, 0], None), ([0, 3, 0, 3], "categorical")],
)
def test_only_means_that_are_not_monotonic_make_a_category(means, expected):
    rng = np.random.default_rng(0)
    year = rng.integers(4, size=400)
    frame = pd.DataFrame({"year": 2000 + year, "y": np.take(means, year) + rng.normal(size=400)})
    assert detect_coded_kinds(Dataset(frame)).get("year") == expected


def test_a_category_is_detected_from_heavy_tailed_columns():
    rng, kinds = np.random.default_rng(0), []
    for _ in range(100):
        site = 1 + rng.choice(5, 400, p=[0.45, 0.3, 0.15, 0.07, 0.03])
        costs = rng.lognormal(0.8 * (site[:, None] == 2), 1.2, (400, 3))
        kinds.append(detect_coded_kinds(Dataset(np.column_stack([site, costs]))).get(0))
    assert kinds.count("categorical") >= 70
