"""The count family, against statsmodels' own negative binomial and Poisson models."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import gbnx
from gbnx.families.registry import read_node_model

GRAPH = nx.DiGraph([("x", "y")])


def simulate_counts(dispersion=0.5, intercept=1.0, row_count=600):
    rng = np.random.default_rng(0)
    x = rng.normal(size=row_count)
    frailty = rng.gamma(1 / dispersion, dispersion, row_count)
    return pd.DataFrame({"x": x, "y": rng.poisson(np.exp(intercept + 0.6 * x) * frailty)})


def fit_counts(table, **options):
    return gbnx.fit(GRAPH, gbnx.Dataset(table, kinds={"y": "count"}, **options))


@pytest.mark.parametrize(("dispersion", "intercept"), [(0.5, 1), (5, -1), (0.01, 12)])
def test_estimates_are_those_of_statsmodels(dispersion, intercept):
    table = simulate_counts(dispersion, intercept)
    reference = sm.NegativeBinomial(table.y, sm.add_constant(table.x))
    expected = reference.fit([intercept, 0.6, dispersion], method="newton", disp=False)
    model = read_node_model(fit_counts(table), "y")
    assert [*model.parameters, *model.dispersion] == pytest.approx(expected.params, rel=1e-4)
    assert model.std_errors == pytest.approx(expected.bse[:2], rel=0.05)
    log_density = model.log_density(table.y.to_numpy(float), table.x.to_numpy()[None])
    assert log_density.sum() == pytest.approx(expected.llf)


def test_counts_without_overdispersion_are_poisson():
    table = simulate_counts()
    table["y"] = np.random.default_rng(1).binomial(12, np.exp(-2 + 0.4 * table.x))
    expected = sm.Poisson(table.y, sm.add_constant(table.x)).fit(disp=False)
    fitted = fit_counts(table)
    model, parent_values = read_node_model(fitted, "y"), table.x.to_numpy()[None]
    assert fitted.nodes["y"]["dispersion"] == 0
    assert model.parameters == pytest.approx(expected.params)
    assert model.std_errors == pytest.approx(expected.bse)
    poisson = stats.poisson(expected.predict())
    assert model.log_density(3.0, parent_values) == pytest.approx(poisson.logpmf(3))
    assert model.survival(25.0, parent_values) == pytest.approx(poisson.sf(25), rel=1e-3, abs=0)
    assert model.quantile(0.9, parent_values) == pytest.approx(poisson.ppf(0.9))


def test_integer_weights_give_the_estimates_of_repeated_rows():
    table = simulate_counts()
    weights = np.random.default_rng(1).integers(1, 4, len(table))
    weighted = read_node_model(fit_counts(table, weights=weights), "y")
    repeated = read_node_model(fit_counts(table.iloc[table.index.repeat(weights)]), "y")
    assert weighted.parameters == pytest.approx(repeated.parameters, rel=1e-5)
    assert weighted.dispersion == pytest.approx(repeated.dispersion, rel=1e-4)


def test_the_slope_is_net_of_a_group_effect_that_confounds_it():
    rng, groups = np.random.default_rng(0), np.arange(1200) // 30
    effects = rng.normal(size=40)[groups]
    x = effects + rng.normal(size=1200)
    table = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(1 + 0.3 * x + 0.5 * effects))})
    assert fit_counts(table).edges["x", "y"]["coefficient"] > 0.45
    edge = fit_counts(table, groups=groups).edges["x", "y"]
    assert abs(edge["coefficient"] - 0.3) < 2.5 * edge["std_error"] < 0.1


def test_a_level_with_only_zeros_gets_a_finite_rate_ratio():
    table = simulate_counts().assign(x=np.arange(600) < 20)
    table.loc[table.x, "y"] = 0
    fitted = fit_counts(table)
    assert fitted.nodes["y"]["separated"]
    assert -8 < fitted.edges["x", "y"]["coefficient"] < -2


@pytest.mark.parametrize("value", [-1, 2.5])
def test_a_value_that_is_no_count_is_named(value):
    table = simulate_counts().astype(float)
    table.loc[3, "y"] = value
    with pytest.raises(
        ValueError, match=f"'y' cannot be count, since it holds {value}, not an int"
    ):
        fit_counts(table)


def test_a_refit_as_another_kind_removes_the_dispersion():
    table = simulate_counts()
    refitted = gbnx.fit(fit_counts(table), gbnx.Dataset(table, kinds={"y": "sqrt"}))
    assert "dispersion" not in refitted.nodes["y"]
