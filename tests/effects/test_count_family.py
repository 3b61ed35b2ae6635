"""Effects and graph checks with counts as covariate, cause, mediator and outcome."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import gbnx

pytestmark = pytest.mark.filterwarnings("ignore:The two settings")

TRIANGLE = nx.DiGraph([("z", "x"), ("z", "y"), ("x", "y")])


def as_counts(table, **options):
    return gbnx.Dataset(table, kinds=dict.fromkeys(table, "count"), **options)


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    z = rng.poisson(2, 1500)
    x = rng.poisson(np.exp(0.2 + 0.2 * z))
    return pd.DataFrame({"z": z, "x": x, "y": rng.poisson(np.exp(0.2 * x + 0.15 * z))})


def test_count_outcome_matches_poisson_standardization(counts):
    effect = gbnx.estimate_effect(as_counts(counts), "x", "y", structure=TRIANGLE, contrast=(1, 3))
    fit = smf.glm("y ~ x + z", counts, family=sm.families.Poisson()).fit()
    expected = np.mean(fit.predict(counts.assign(x=3)) - fit.predict(counts.assign(x=1)))
    assert effect.estimate == pytest.approx(expected)
    assert effect.by_level is None


def test_missing_counts_are_imputed(counts):
    counts = counts.head(400)
    incomplete = counts.mask(np.random.default_rng(1).random(counts.shape) < 0.1)
    complete, imputed = (
        gbnx.estimate_effect(
            as_counts(table, missing="em"), "x", "y", structure=TRIANGLE, contrast=(1, 3), seed=0
        )
        for table in (counts, incomplete)
    )
    assert imputed.rows == 400
    assert imputed.estimate == pytest.approx(complete.estimate, abs=1.5 * complete.std_error)


def test_count_mediator_gives_natural_effects():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=4000)
    m = rng.poisson(1 + 2 * x)
    table = pd.DataFrame({"x": x, "m": m, "y": x + 0.5 * m + rng.normal(size=4000)})
    data = gbnx.Dataset(table, kinds={"m": "count"})
    result = gbnx.mediation(data, "x", "y", constraints=gbnx.Constraints(tiers=list("xmy")))
    assert (result.direct.estimate, result.indirect.estimate) == pytest.approx((1, 1), abs=0.1)


def test_check_graph_rejects_only_the_false_graph_of_counts(counts):
    sibling = np.random.default_rng(1).poisson(np.exp(0.4 * counts.z))
    data = as_counts(counts.assign(w=sibling))
    G = nx.DiGraph([*TRIANGLE.edges, ("z", "w")])
    assert not gbnx.check_graph(G, data).rejected
    G.remove_edge("x", "y")
    assert [set(arc) for arc in gbnx.check_graph(G, data).mends] == [{"x", "y"}]
