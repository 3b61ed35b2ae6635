"""Effects in graphs with unmeasured causes."""

import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st

import gbnx
from benchmarks.effect_designs import build_confounded_graph

pytestmark = pytest.mark.filterwarnings("ignore:The data reject")


def simulate_table(strength=0.6, rows=600):
    z, u, e, f = np.random.default_rng(0).normal(size=(4, rows))
    x = strength * z + u + e
    return pd.DataFrame({"z": z, "x": x, "y": 0.5 * x + u + f})


INSTRUMENT = build_confounded_graph(("z", "x"), ("x", "y"))


def test_instrument_interval_inverts_anderson_rubin_test():
    table = simulate_table()
    effect = gbnx.estimate_effect(gbnx.Moments.from_table(table), "x", "y", structure=INSTRUMENT)
    assert (effect.method, effect.through) == ("instrument", ("z",))
    assert effect.estimate == pytest.approx(table.z.cov(table.y) / table.z.cov(table.x))
    for end in effect.interval:
        test = smf.ols("left ~ z", table.assign(left=table.y - end * table.x)).fit()
        assert test.pvalues["z"] == pytest.approx(0.05)
    assert math.isnan(effect.robustness_value)


def test_irrelevant_instrument_gives_unbounded_interval():
    with pytest.warns(gbnx.GbnxWarning, match="'z' is weak"):
        effect = gbnx.estimate_effect(simulate_table(0), "x", "y", structure=INSTRUMENT)
    assert effect.interval == (-math.inf, math.inf)
    assert "-inf to inf" in repr(effect)


@pytest.mark.filterwarnings("ignore:As an instrument")
def test_weak_instrument_reports_rejected_range():
    table = simulate_table(0.05).eval("y = y + 0.3 * z")
    effect = gbnx.estimate_effect(gbnx.Moments.from_table(table), "x", "y", structure=INSTRUMENT)
    assert effect.interval == (-math.inf, math.inf)
    assert effect.ruled_out[0] < 0 < effect.ruled_out[1] and "but not" in repr(effect)
    for end in effect.ruled_out:
        test = smf.ols("left ~ z", table.assign(left=table.y - end * table.x)).fit()
        assert test.pvalues["z"] == pytest.approx(0.05)


def test_an_effect_that_is_not_identified_names_the_open_path():
    G = build_confounded_graph(("z", "x"), ("z", "y"), ("x", "y"))
    with pytest.raises(gbnx.NotIdentifiedError, match="'x' <- 'u' -> 'y' stays open"):
        gbnx.estimate_effect(simulate_table(), "x", "y", structure=G)
    with pytest.raises(ValueError, match="without some of 'u'"):
        gbnx.adjustment_set(G, "x", "y")
    with pytest.raises(ValueError, match="'u' is latent"):
        gbnx.estimate_effect(simulate_table(), "u", "y", structure=G)


def test_constant_node_is_conditioned_on():
    G = nx.DiGraph([("sex", "z"), ("sex", "y"), ("z", "x"), ("x", "y")])
    women = simulate_table().assign(sex="female")
    constraints = gbnx.Constraints(tiers=["sex", "z", "x", "y"])
    effect = gbnx.estimate_effect(women, "x", "y", structure=G, constraints=constraints)
    assert effect.estimate == pytest.approx(smf.ols("y ~ x", women).fit().params["x"])
    assert gbnx.check_graph(G, women).tests.given.tolist() == [("x",)]


@pytest.mark.parametrize("has_column", [False, True])
def test_selection_on_a_collider_is_a_confounder(has_column):
    x, y, e = np.random.default_rng(0).normal(size=(3, 2000))
    patients = pd.DataFrame({"x": x, "y": y, **({"s": 1} if has_column else {})})[x + y + e > 0]
    G = nx.DiGraph([("x", "s"), ("y", "s")])
    G.nodes["s"]["selected"] = not has_column
    assert patients.x.corr(patients.y) < -0.2 and not gbnx.check_graph(G, patients).rejected
    G.add_edge("x", "y")
    with pytest.raises(gbnx.NotIdentifiedError, match="'x' <- 'selection on s' -> 'y'"):
        gbnx.estimate_effect(patients, "x", "y", structure=G)


def test_intervention_on_cause_identifies_effect():
    u, e, f = np.random.default_rng(0).normal(size=(3, 2000))
    x = np.where(is_intervened := np.arange(2000) < 800, e, u + e)
    data = gbnx.Dataset(pd.DataFrame({"x": x, "y": x + 2 * u + f}), intervened={"x": is_intervened})
    effect = gbnx.estimate_effect(data, "x", "y", structure=build_confounded_graph(("x", "y")))
    assert (effect.estimate, effect.rows) == (pytest.approx(1, abs=0.2), 800)


@pytest.mark.parametrize(
    ("arcs", "method", "adjusted", "through"),
    [
        ("ux uz zy xy", "back door", "z", ""),
        ("ux uz vz vy xy", "back door", "", ""),
        ("ux uy wz wy zx xy", "instrument", "w", "z"),
        ("ux uy xm my", "front door", "", "m"),
        ("ux uy xm my xk ky wx wm wy", "front door", "w", "km"),
    ],
)
def test_identification_method_is_reported(arcs, method, adjusted, through):
    effect, truth = estimate_from_population(nx.DiGraph(map(tuple, arcs.split())), "uv", "x", "y")
    assert (effect.method, effect.adjusted_for) == (method, tuple(adjusted))
    assert set(effect.through) == set(through)
    assert effect.estimate == pytest.approx(truth)


def estimate_from_population(G, latent, cause, outcome):
    """Return the estimate from the exact covariance of the measured nodes, and the truth."""
    nodes = list(G)
    slopes = nx.to_numpy_array(G) * np.random.default_rng(0).uniform(0.3, 1, (len(G), len(G)))
    total_effects = pd.DataFrame(np.linalg.inv(np.eye(len(G)) - slopes), nodes, nodes)
    nx.set_node_attributes(G, dict.fromkeys(latent, True), "latent")
    measured = total_effects.drop(columns=list(latent), errors="ignore")
    moments = gbnx.Moments.from_covariance(measured.T @ measured, 10**6)
    effect = gbnx.estimate_effect(moments, cause, outcome, structure=G, contrast=(0, 1))
    return effect, total_effects.loc[cause, outcome]


@given(st.integers(0, 10**6))
def test_identified_effects_match_population_value(seed):
    G = gbnx.random_network(8, degree=3, seed=seed)
    order = list(nx.topological_sort(G))
    cause, outcome = order[3], order[-1]
    latent = [order[0], order[seed % 2 * 3 + 2]]
    try:
        effect, truth = estimate_from_population(G, latent, cause, outcome)
    except gbnx.NotIdentifiedError:
        with pytest.raises(ValueError, match="No adjustment"):
            gbnx.adjustment_set(G, cause, outcome)
    else:
        assert effect.estimate == pytest.approx(truth, abs=1e-6)


def test_front_door_sums_over_a_continuous_cause_that_modifies_the_mediator():
    u, d, e, f = np.random.default_rng(0).normal(size=(4, 4000))
    x = 1 + u + d
    m = 0.5 * x + e
    table = pd.DataFrame({"x": x, "m": m, "y": m * (1 + d + u) + u + f})
    G = build_confounded_graph(("x", "m"), ("m", "y"))
    effect = gbnx.estimate_effect(table, "x", "y", structure=G, contrast=(0, 1))
    assert (effect.method, effect.estimate) == ("front door", pytest.approx(0.5, abs=0.05))
