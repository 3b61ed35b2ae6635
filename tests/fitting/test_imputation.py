"""The imputer, against closed forms and against the table before its values were removed."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import gbnx
from gbnx.families.registry import read_node_model
from gbnx.fitting.imputation import impute_tables
from gbnx.fitting.imputer import Imputer
from gbnx.fitting.rubins_rules import pool_estimates


def impute_frames(frame, count=20, **options):
    table = gbnx.Dataset(frame, missing="em", **options)
    rng = np.random.default_rng(0)
    tables = impute_tables(table, table.kinds, rng, cause="x", outcome="y", count=count)
    return [completed.to_frame() for completed in tables]


def test_the_chain_draws_a_count_from_its_exact_conditional():
    rng = np.random.default_rng(0)
    visits = rng.negative_binomial(3, 0.4, 500)
    frame = pd.DataFrame({"visits": visits, "y": visits + 2 * rng.normal(size=500)})
    G = gbnx.fit(nx.DiGraph([("visits", "y")]), gbnx.Dataset(frame, kinds={"visits": "count"}))
    parent, child = models = [read_node_model(G, node) for node in frame]
    frame.loc[0] = np.nan, 9.0
    imputer = Imputer(gbnx.Dataset(frame, missing="em"), models, rng, chain_count=4000)
    for _ in range(10):
        imputer.sweep(models)
    grid = np.arange(60.0)
    joint = parent.log_density(grid, np.empty((0, 60))) + child.log_density(
        9 + 0 * grid, grid[None]
    )
    expected = np.exp(joint) / np.exp(joint).sum()
    actual = np.bincount(imputer.cells[0, :, 0].astype(int), minlength=60) / 4000
    assert np.abs((actual - expected).cumsum()).max() < stats.kstwo(4000).isf(0.001)


@pytest.mark.parametrize("term", ["z * z", "x * z"])
def test_imputing_a_covariate_preserves_a_nonlinear_term(term):
    rng = np.random.default_rng(0)
    z, x, noise = rng.normal(size=(3, 1500))
    frame = pd.DataFrame({"z": z, "x": x + z / 2})
    frame["y"] = frame.eval(f"x + z + {term}") + noise
    incomplete = frame.assign(z=frame.z.mask(rng.random(1500) < expit(frame.y - 2)))

    def fit_slopes(rows):
        design = np.column_stack([np.ones(len(rows)), rows.x, rows.z, rows.eval(term)])
        return np.linalg.lstsq(design, rows.y)[0]

    actual = np.mean([fit_slopes(rows) for rows in impute_frames(incomplete)], axis=0)
    assert actual == pytest.approx(fit_slopes(frame), abs=0.1)


def test_imputations_of_an_outcome_carry_the_uncertainty_of_its_regression():
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    frame = pd.DataFrame({"x": x, "y": x + noise})
    frame.loc[80:, "y"] = np.nan
    fits = [
        stats.linregress(rows.x, rows.y) for rows in impute_frames(frame, 400, kinds="gaussian")
    ]
    slopes, errors = np.array([[fit.slope, fit.stderr] for fit in fits]).T
    (slope,), ((variance,),), _ = pool_estimates(slopes[:, None], errors[:, None, None] ** 2, 398)
    expected = stats.linregress(frame.dropna().x, frame.dropna().y)
    assert slope == pytest.approx(expected.slope, abs=0.2 * expected.stderr)
    assert variance**0.5 == pytest.approx(expected.stderr, rel=0.1)


def test_imputations_keep_observed_cells_supports_and_group_constants():
    rng, groups = np.random.default_rng(0), np.arange(240) // 4
    z = rng.normal(size=240)
    columns = {
        "age": rng.normal(size=60)[groups],
        "site": rng.choice(list("ABC"), 240),
        "grade": 1.5 * np.digitize(z, [-1, 0, 1]),
        "visits": rng.poisson(np.exp(1.5 + z / 2)),
        "x": z + rng.logistic(size=240) > 0,
        "y": z + rng.normal(size=240),
    }
    frame = pd.DataFrame(columns).astype({"x": float}).mask(rng.random((240, 6)) < 0.1)
    frame.loc[:7, "age"] = np.nan
    options = {"groups": groups, "kinds": {"visits": "count"}}
    observed = gbnx.Dataset(frame, missing="em", **options).to_frame()
    for completed in impute_frames(frame, 3, **options):
        assert completed.where(observed.notna()).equals(observed)
        assert completed.notna().all(axis=None)
        assert (completed.groupby(groups).age.nunique() == 1).all()
        assert (completed.visits % 1 == 0).all() and (completed.visits >= 0).all()
        for node in "site", "grade", "x":
            assert set(completed[node]) == set(observed[node].dropna())


def test_a_total_is_imputed_from_its_parts():
    a, b, noise = np.random.default_rng(0).normal(size=(3, 100))
    frame = pd.DataFrame({"a": a, "b": b, "total": a + b, "x": a + noise, "y": b - noise**3})
    incomplete = frame.assign(total=frame.total.mask(frame.index < 20))
    for completed in impute_frames(incomplete, 3):
        assert completed.total.to_numpy() == pytest.approx(a + b, abs=0.01)


def test_rubins_rules_on_a_worked_example():
    estimate, covariance, df = pool_estimates(
        np.array([[1.0], [2], [3]]), np.full((3, 1, 1), 2.0), np.inf
    )
    assert [estimate.item(), covariance.item()] == pytest.approx([2, 2 + 4 / 3])
    assert df == pytest.approx((3 - 1) * (1 + 2 / (4 / 3)) ** 2)


def test_a_wide_table_is_imputed_from_the_columns_that_predict_it():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(120, 40))).add_prefix("z")
    frame["x"] = frame.z30 + 0.1 * rng.normal(size=120)
    frame["y"] = frame.x + frame.z7 + 0.1 * rng.normal(size=120)
    incomplete = frame.assign(x=frame.x.mask(frame.index < 30), y=frame.y.mask(frame.index >= 90))
    for completed in impute_frames(incomplete, 4):
        assert (completed - frame).abs().max(axis=None) < 0.7


def test_a_group_level_cause_counts_once_towards_a_covariate():
    """Counted in each of its 8 rows, it would pull their imputed values towards itself."""
    rng, groups = np.random.default_rng(0), np.arange(200).repeat(8)
    z = rng.normal(size=1600)
    x = (np.bincount(groups, z) / 8 + 0.5 * rng.normal(size=200))[groups]
    frame = pd.DataFrame({"z": z, "x": x, "y": x + rng.normal(size=1600)})
    is_missing = rng.random(1600) < 0.3
    tables = impute_frames(frame.assign(z=frame.z.mask(is_missing)), 8, groups=groups)
    slopes = [stats.linregress(rows.x[is_missing], rows.z[is_missing]).slope for rows in tables]
    assert np.mean(slopes) == pytest.approx(stats.linregress(x, z).slope, abs=0.2)


def test_a_missing_value_that_an_intervention_set_is_an_error(collider):
    was_set = collider.index < 20
    frame = collider.assign(c=collider.c.mask(collider.index == 3))
    data = gbnx.Dataset(frame, intervened={"c": was_set})
    with pytest.raises(ValueError, match="'c' is missing in rows where it was set from outside: 3"):
        gbnx.fit(nx.DiGraph([("a", "c"), ("c", "d")]), data, missing="em")
