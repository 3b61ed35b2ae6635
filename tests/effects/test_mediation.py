"""Direct and indirect effects, and the robustness value, against lavaan and PySensemakr."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import gbnx

ORDER = gbnx.Constraints(tiers=[["z", "w"], "x", "m", "k", "y"])
COMPLETE = nx.DiGraph(nx.complete_graph("zwxmky").edges)


@pytest.fixture
def table():
    z, w, d, e, f, g = np.random.default_rng(7).normal(size=(6, 250))
    x = 0.5 * z - 0.3 * w + d
    m = 0.6 * x + 0.4 * z + e
    k = 0.3 * x + 0.5 * m + 0.2 * w + f
    y = 0.2 * x + 0.4 * m - 0.3 * k + 0.5 * z + 0.3 * w + g
    return pd.DataFrame({"z": z, "w": w, "x": x, "m": m, "k": k, "y": y})


@pytest.mark.parametrize("options", [{"constraints": ORDER}, {"structure": COMPLETE}])
@pytest.mark.parametrize(
    ("through", "indirect", "std_error"),
    [  # Sums of products of slopes, in lavaan 0.6.21's fit of the complete graph.
        (None, -0.0689216281993, 0.0564144825522),
        ("m", 0.0592221898521, 0.0471276069277),
        ("k", -0.2332186841987, 0.0520630053111),
    ],
)
def test_mediation_matches_lavaan(table, options, through, indirect, std_error):
    for data in table, gbnx.Moments.from_table(table):
        result = gbnx.mediation(data, "x", "y", through=through, **options)
        assert result.indirect.estimate == pytest.approx(indirect, abs=1e-9)
        assert result.total.estimate == pytest.approx(0.1878198888356, abs=1e-9)
        assert result.direct.estimate == pytest.approx(0.1878198888356 - indirect, abs=1e-9)
    # lavaan divides by the rows and not the degrees of freedom, and omits the product of errors.
    assert result.indirect.std_error == pytest.approx(std_error, rel=0.025)
    assert result.total.std_error == pytest.approx(0.0762519985094, rel=0.025)


def test_robustness_value_matches_pysensemakr(table):
    effect = gbnx.estimate_effect(table, "x", "y", constraints=ORDER)
    assert effect.robustness_value == pytest.approx(0.14412077428037992, abs=1e-9)


def test_the_interval_of_an_indirect_effect_is_that_of_a_product(table):
    rows = table[["x", "m", "y"]].head(60)
    G = nx.DiGraph(nx.complete_graph("xmy").edges)
    arcs = gbnx.fit(G, rows).edges
    a, b = (
        arcs[arc]["coefficient"] + arcs[arc]["std_error"] * draws
        for arc, draws in zip(
            ("xm", "my"), np.random.default_rng(0).standard_t(57, (2, 10**6)), strict=True
        )
    )
    result = gbnx.mediation(gbnx.Moments.from_table(rows), "x", "y", structure=G, contrast=(0, 1))
    assert result.indirect.interval == pytest.approx(np.quantile(a * b, [0.025, 0.975]), abs=0.005)


def test_natural_effects_where_cause_and_mediator_interact():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=5000)
    m = rng.random(5000) < 0.2 + 0.5 * x
    y = x + m + 2 * x * m + rng.normal(size=5000)
    frame = pd.DataFrame({"x": x, "m": np.where(m, "yes", "no"), "y": y})
    result = gbnx.mediation(frame, "x", "y", constraints=gbnx.Constraints(tiers=list("xmy")))
    assert (result.direct.estimate, result.indirect.estimate) == pytest.approx((1.4, 1.5), abs=0.1)
    assert "through 'm'" in repr(result)


def test_a_learner_finds_the_covariates(table):
    constraints = gbnx.Constraints(
        tiers=[["z", "w", "x"], "m", "y"], forbidden=[("x", "z"), ("x", "w")]
    )
    rows = table.drop(columns="k")
    result = gbnx.mediation(rows, "x", "y", through="m", constraints=constraints, seed=0)
    from_graph = gbnx.mediation(rows, "x", "y", structure=COMPLETE.subgraph(rows))
    assert result.indirect.interval == pytest.approx(from_graph.indirect.interval)
    noisy = rows.assign(noise=np.random.default_rng(0).normal(size=250))
    learned = gbnx.mediation(noisy, "x", "y", through="m", constraints=constraints, seed=0)
    assert learned.indirect.interval == pytest.approx(from_graph.indirect.interval, abs=0.01)


@pytest.mark.parametrize(("through", "indirect"), [("m", 0.5 * 1.3), ("k", 0.5 * 0.8)])
def test_mediators_in_one_tier_are_ordered_by_learner(through, indirect):
    x, d, e, f = np.random.default_rng(0).normal(size=(4, 2000))
    k = 0.8 * (m := 0.5 * x + d) + e
    table = pd.DataFrame({"x": x, "m": m, "k": k, "y": 0.5 * m + k + f})
    constraints = gbnx.Constraints(tiers=["x", ["m", "k"], "y"])
    result = gbnx.mediation(table, "x", "y", through=through, constraints=constraints, seed=0)
    assert result.indirect.estimate == pytest.approx(indirect, abs=0.08)


def test_confounded_mediator_raises(table):
    G = nx.DiGraph(["xm", "my", "xy", "um", "uy"])
    G.nodes["u"]["latent"] = True
    with pytest.raises(gbnx.NotIdentifiedError, match="'m' <- 'u' -> 'y' stays open"):
        gbnx.mediation(table, "x", "y", structure=G)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Name the mediators"),
        ({"through": "y"}, "other than 'x' and 'y'"),
        ({"through": "z", "constraints": ORDER}, "do not let 'z' come between"),
        ({"through": "z", "structure": COMPLETE}, "not let 'z' come between"),
        ({"structure": nx.DiGraph([("x", "y")])}, "no measured node between"),
    ],
)
def test_invalid_arguments_raise(table, options, message):
    with pytest.raises(ValueError, match=message):
        gbnx.mediation(table, "x", "y", **options)


@pytest.mark.filterwarnings("ignore:The data reject", "ignore:The two settings")
def test_indirect_effect_on_a_binary_outcome_is_covered():
    z, noise = np.random.default_rng(0).normal(size=(2, 1_000_000))
    true_effect = np.mean(expit(1 + noise + z - 0.6) - expit(noise + z - 0.6))
    G, covered = nx.DiGraph(["zx", "zy", "xm", "my", "xy"]), []
    for rng in map(np.random.default_rng, range(60)):
        z, x_noise, m_noise = rng.normal(size=(3, 600))
        x = 0.7 * (z + x_noise)
        y = rng.random(600) < expit(x + m_noise + 0.4 * x + z - 1)
        table = pd.DataFrame({"z": z, "x": x, "m": x + m_noise, "y": y})
        low, high = gbnx.mediation(table, "x", "y", structure=G, contrast=(0, 1)).indirect.interval
        covered.append(low < true_effect < high)
    assert np.mean(covered) > 0.85  # A linear second stage covers about 0.65.


def test_indirect_effect_under_a_log_link_scales_with_the_outcome():
    x, m_noise, y_noise = np.random.default_rng(0).normal(size=(3, 300))
    m = 0.3 * x + m_noise
    table = pd.DataFrame({"x": x, "m": m, "y": np.exp(0.6 * m + 0.2 * x + 0.3 * y_noise)})
    G = nx.DiGraph(["xm", "my", "xy"])
    original, scaled = (
        gbnx.mediation(table.assign(y=table.y * unit), "x", "y", structure=G).indirect
        for unit in (1, 1e9)
    )
    assert np.array(scaled.interval) / 1e9 == pytest.approx(original.interval)


@pytest.mark.filterwarnings("ignore::gbnx.GbnxWarning")
def test_an_almost_separated_outcome_has_a_finite_indirect_effect():
    rng = np.random.default_rng(139)
    z, x_noise, m_noise, y_noise = rng.standard_t(3, size=(4, 200))
    m = 3 * (z + x_noise) + rng.choice([0.05, 1]) * m_noise
    table = pd.DataFrame({"z": z, "x": z + x_noise, "m": m, "y": m + z + 0.3 * y_noise > 0})
    G = nx.DiGraph(["zx", "zy", "xm", "my", "xy"])
    assert np.isfinite(gbnx.mediation(table, "x", "y", structure=G).indirect.interval).all()
