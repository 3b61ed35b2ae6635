from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

import gbnx
from gbnx.data.matrices import parse_matrix

pytestmark = pytest.mark.filterwarnings("error")

DATA = pd.DataFrame(np.random.default_rng(0).normal(size=(50, 4)).cumsum(1), columns=list("abcd"))
LAYOUTS = {
    "labeled": lambda m: m.to_csv(),
    "unlabeled": lambda m: m.to_csv(index=False),
    "named labels": lambda m: m.to_csv(index_label="variable"),
    "rows in another order": lambda m: m[::-1].to_csv(),
    "decimal commas": lambda m: m.to_csv(sep=";", decimal=","),
    "lower": lambda m: m.where(np.tri(4, dtype=bool)).to_csv(),
    "upper": lambda m: m.where(np.tri(4, dtype=bool).T).to_csv(index=False),
    "ragged": lambda m: "\n".join(
        line.rstrip(",") for line in m.where(np.tri(4, dtype=bool)).to_csv().splitlines()
    ),
}


@pytest.mark.parametrize("matrix", [DATA.cov(), DATA.corr()], ids=["covariance", "correlation"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_saved_matrix_gives_its_moments(tmp_path, matrix, layout):
    (path := tmp_path / "matrix.csv").write_text(LAYOUTS[layout](matrix))
    assert_frame_equal(gbnx.read_moments(path, rows=50).covariance, matrix)
    with pytest.raises(ValueError, match="rows="):
        gbnx.read_moments(path)


def test_rows_of_means_sds_and_counts_are_used(tmp_path):
    extra = DATA.agg(["mean", "std", "count"]).set_axis(["Mean", "SD", "N"])
    pd.concat([DATA.corr(), extra]).to_csv(path := tmp_path / "matrix.csv")
    moments = gbnx.read_moments(path)
    assert moments.rows == 50
    assert_frame_equal(moments.covariance, DATA.cov())
    assert_series_equal(moments.mean, DATA.mean())


@pytest.mark.parametrize("separator", [" ", "\t", ","])
def test_tetrad_covariance_layout(tmp_path, separator):
    text = "120\nx NA z\n4\n1 9\n-.5 2 1.0\n".replace(" ", separator)
    (path := tmp_path / "cov.txt").write_text(text)
    moments = gbnx.read_moments(path)
    assert moments.rows == 120 and list(moments.columns) == ["x", "NA", "z"]
    np.testing.assert_allclose(moments.covariance, [[4, 1, -0.5], [1, 9, 2], [-0.5, 2, 1]])


def test_spartina(shared):
    moments = gbnx.read_moments(Path(shared, "data", "spartina.cov.txt"))
    assert moments.rows == 45 and moments.correlation.loc["PH", "BUF"] == pytest.approx(-0.95)


def test_square_data_tables_are_not_matrices():
    for size in range(2, 5):
        assert parse_matrix(DATA.abs().iloc[:size, :size]) is None
        assert parse_matrix(pd.DataFrame(DATA.abs().to_numpy()[:size, :size])) is None


@pytest.mark.parametrize("learner", [gbnx.hill_climb, gbnx.bootstrap, gbnx.Dataset])
def test_the_rows_of_a_matrix_are_never_taken_for_cases(learner):
    for frame in (DATA.corr(), DATA.cov().reset_index(), DATA.cov().reset_index(drop=True)):
        with pytest.raises(ValueError, match="its rows are not cases"):
            learner(frame)


def test_a_matrix_in_an_array_is_not_taken_for_cases():
    with pytest.raises(ValueError, match="its rows are not cases"):
        gbnx.Dataset(np.cov(np.random.default_rng(0).normal(size=(5, 50))))
