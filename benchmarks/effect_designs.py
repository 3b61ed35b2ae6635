"""Simulated studies of the effect of x on y, each with its true value; and true graphs."""

from typing import NamedTuple

import networkx as nx
import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import expit

import gbnx

DESIGNS = {}


class SimulatedStudy(NamedTuple):
    """`options` are for `estimate_effect`. With `through`, the truth is the indirect effect."""

    frame: pd.DataFrame
    truth: float
    options: dict
    dataset: dict | None = None

    def estimate_effect(self, seed=0):
        data = gbnx.Dataset(self.frame, **self.dataset) if self.dataset else self.frame
        options = {"contrast": (0, 1), "seed": seed, "progress": False, **self.options}
        if "through" in options:
            return gbnx.mediation(data, "x", "y", **options).indirect
        return gbnx.estimate_effect(data, "x", "y", **options)


def register_design(name):
    return lambda function: DESIGNS.setdefault(name, function)


def build_tiered_study(z, x, y, truth, **options):
    """Return a study in which the columns of `z` are known to come before x, and x before y."""
    frame = pd.DataFrame(z).add_prefix("z")
    constraints = gbnx.Constraints(tiers=[list(frame), "x", "y"])
    return SimulatedStudy(frame.assign(x=x, y=y), truth, {"constraints": constraints, **options})


def build_confounded_graph(*arcs):
    """Return a graph in which the latent u causes x and y."""
    G = nx.DiGraph([*arcs, ("u", "x"), ("u", "y")])
    G.nodes["u"]["latent"] = True
    return G


def integrate_normal(function):
    """Return the mean of a function of one standard normal variable."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    return float(weights @ function(nodes) / weights.sum())


def simulate_linear(rng, row_count, candidate_count, confounder_count, slope, effect):
    z = rng.normal(size=(row_count, candidate_count))
    confounding = slope * z[:, :confounder_count].sum(axis=1)
    x = confounding + rng.normal(size=row_count)
    return build_tiered_study(z, x, effect * x + confounding + rng.normal(size=row_count), effect)


@register_design("Small effect, 300 rows")
def simulate_small_effect(rng):
    return simulate_linear(rng, 300, 5, 3, 0.5, 0.08)


@register_design("12 weak confounders, 500 rows")
def simulate_weak_confounders(rng):
    return simulate_linear(rng, 500, 12, 12, 0.12, 0.3)


@register_design("40 weak confounders, 300 rows")
def simulate_many_weak_confounders(rng):
    return simulate_linear(rng, 300, 40, 40, 0.08, 0.3)


@register_design("4 confounders among 100, 200 rows")
def simulate_sparse_confounders(rng):
    return simulate_linear(rng, 200, 100, 4, 0.6, 0.3)


@register_design("4 confounders among 300, 200 rows")
def simulate_wide_table(rng):
    return simulate_linear(rng, 200, 300, 4, 0.6, 0.3)


@register_design("Binary cause and outcome, 600 rows")
def simulate_binary_outcome(rng):
    z = rng.normal(size=(600, 4))
    predictor = z.sum(axis=1) / 2
    x = 1 * (rng.random(600) < expit(0.8 * predictor))
    y = 1 * (rng.random(600) < expit(-1 + 0.7 * x + predictor))
    return build_tiered_study(z, x, y, integrate_normal(lambda e: expit(-0.3 + e) - expit(-1 + e)))


@register_design("Dose and a binary outcome, 400 rows")
def simulate_dose_response(rng):
    z = rng.normal(size=(400, 4))
    predictor = z.sum(axis=1) / 2
    x = 0.6 * predictor + rng.normal(size=400)
    y = 1 * (rng.random(400) < expit(-1.5 + 0.8 * x + predictor))
    return build_tiered_study(
        z, x, y, integrate_normal(lambda e: expit(-0.7 + e) - expit(-1.5 + e))
    )


@register_design("Nonlinear confounding, 1,000 rows")
def simulate_nonlinear_confounding(rng):
    z = rng.normal(size=(1000, 5))
    nonlinear_sum = (
        0.6 * z[:, 0] ** 2 + np.sin(2 * z[:, 1]) + np.abs(z[:, 2]) + 0.5 * z[:, 3] * z[:, 4]
    )
    x = 0.7 * nonlinear_sum - 1 + rng.normal(size=1000)
    return build_tiered_study(z, x, 0.3 * x + nonlinear_sum + rng.normal(size=1000), 0.3)


@register_design("Nonlinear confounding of a binary cause, 500 rows")
def simulate_nonlinear_propensity(rng):
    z = rng.normal(size=(500, 3))
    x = 1 * (rng.random(500) < expit(0.6 * z[:, 0] ** 2 - 0.6 + 0.5 * z[:, 1]))
    return build_tiered_study(
        z, x, 0.5 * x + z[:, 0] ** 2 + np.exp(z[:, 1] / 2) + rng.normal(size=500), 0.5
    )


@register_design("Effect and noise differ among rows, 600 rows")
def simulate_effect_modification(rng):
    z = rng.normal(size=(600, 3))
    x = 1 * (rng.random(600) < expit(z[:, 0] - 1.2))
    y = x * (1 + z[:, 0]) + z.sum(axis=1) + (1 + x) * rng.normal(size=600)
    return build_tiered_study(z, x, y, 1.0)


@register_design("Lognormal outcome, 1,000 rows")
def simulate_lognormal_outcome(rng):
    z = rng.normal(size=(1000, 4))
    predictor = z.sum(axis=1) / 2
    x = 1 * (rng.random(1000) < expit(0.7 * predictor - 0.7))
    y = np.exp(0.4 * x + 0.5 * predictor + 0.6 * rng.normal(size=1000))
    return build_tiered_study(z, x, y, np.expm1(0.4) * np.exp((0.5**2 + 0.6**2) / 2))


@register_design("A fifth of the cells missing, 300 rows")
def simulate_missing_values(rng):
    study = simulate_linear(rng, 300, 3, 3, 0.5, 0.3)
    is_missing = rng.random(study.frame.shape) < expit(study.frame[["z0"]].to_numpy() - 1.3)
    is_missing[:, 0] = False
    return SimulatedStudy(study.frame.mask(is_missing), 0.3, {**study.options, "missing": "em"})


@register_design("12 groups, 6 treated, 240 rows")
def simulate_few_groups(rng):
    group = np.repeat(np.arange(12), 20)
    z, x = rng.normal(size=(240, 2)), 1 * (group < 6)
    y = 0.5 * x + z.sum(axis=1) + rng.normal(size=12)[group] + rng.normal(size=240)
    return build_tiered_study(z, x, y, 0.5)._replace(dataset={"groups": group})


@register_design("60 groups whose levels confound, 300 rows")
def simulate_fixed_effects(rng):
    group = np.repeat(np.arange(60), 5)
    z, group_effect = rng.normal(size=(300, 2)), rng.normal(size=60)[group]
    x = group_effect + z[:, 0] + rng.normal(size=300)
    y = (0.5 + 0.3 * rng.normal(size=60)[group]) * x + group_effect + z[:, 0] + rng.normal(size=300)
    return build_tiered_study(z, x, y, 0.5)._replace(dataset={"groups": group})


@register_design("The effect differs among 60 groups, 1,200 rows")
def simulate_random_slopes(rng):
    group = np.repeat(np.arange(60), 20)
    z, group_effect = rng.normal(size=(1200, 1)), rng.normal(size=60)[group]
    x = 1 * (rng.random(1200) < expit(group_effect - 1))
    y = x * (1 + group_effect) + group_effect + rng.normal(size=1200)
    return build_tiered_study(z, x, y, 1.0)._replace(dataset={"groups": group})


@register_design("100 people before and after, half of them treated")
def simulate_two_periods(rng):
    person, visit = np.divmod(np.arange(200), 2)
    x, group_effect = visit * (person % 2), 2 * (person % 2) + rng.normal(size=100)[person]
    y = x + group_effect + visit / 2 + rng.normal(size=200)
    return build_tiered_study(np.empty((200, 0)), x, y, 1.0)._replace(
        dataset={"groups": person, "time": visit}
    )


@register_design("A confounder of 30 numbered sites, 600 rows")
def simulate_coded_confounder(rng):
    site = rng.integers(30, size=600)
    group_effect = rng.normal(size=30)[site]
    x = group_effect + rng.normal(size=600)
    return build_tiered_study(site[:, None], x, 0.3 * x + group_effect + rng.normal(size=600), 0.3)


@register_design("A rare and large harm, 1,000 rows")
def simulate_rare_harm(rng):
    z = rng.normal(size=(1000, 2))
    x = 1 * (rng.random(1000) < expit(0.7 * z[:, 0]))
    harm = (rng.random(1000) < 0.02 * x) * rng.normal(30, 3, 1000)
    return build_tiered_study(z, x, z[:, 0] + harm + rng.normal(size=1000), 0.6)


@register_design("Weak curvature in the cause, 300 rows")
def simulate_weak_curvature(rng):
    z = rng.normal(size=(300, 2))
    x = 0.5 * z[:, 0] + rng.normal(size=300)
    return build_tiered_study(z, x, 0.3 * x + 0.1 * x**2 + z[:, 0] + rng.normal(size=300), 0.4)


@register_design("A series that is switched once, 120 steps")
def simulate_interrupted_series(rng):
    x = np.repeat([0, 1], 60)
    frame = pd.DataFrame({"x": x, "y": x + rng.normal(size=120)})
    return SimulatedStudy(
        frame, 1.0, {"structure": nx.DiGraph([("x", "y")])}, {"time": np.arange(120)}
    )


@register_design("Sampling weights, 500 rows")
def simulate_sampling_weights(rng):
    stratum = rng.random(500) < 0.5  # A fifth of the population, and not a column.
    z = rng.normal(size=(500, 2))
    x = z[:, 0] + rng.normal(size=500)
    y = (0.3 + stratum) * x + z[:, 0] + rng.normal(size=500)
    return build_tiered_study(z, x, y, 0.5)._replace(
        dataset={"weights": np.where(stratum, 1.0, 4.0)}
    )


@register_design("Series with autocorrelation and a trend, 300 steps")
def simulate_trending_series(rng):
    x, noise = lfilter([1], [1, -0.7], rng.normal(size=(2, 300)))
    trend = np.linspace(-2, 2, 300)
    frame = pd.DataFrame({"x": x + trend, "y": 0.3 * (x + trend) + trend + noise})
    options = {"structure": nx.DiGraph([("x", "y")])}
    return SimulatedStudy(frame, 0.3, options, {"time": np.arange(300)})


def simulate_instrumented(rng, row_count, slopes):
    z, (u, e, f) = rng.normal(size=(row_count, len(slopes))), rng.normal(size=(3, row_count))
    x = z @ slopes + u + e
    frame = pd.DataFrame(z).add_prefix("z")
    G = build_confounded_graph(("x", "y"), *((name, "x") for name in frame))
    return SimulatedStudy(frame.assign(x=x, y=0.5 * x + u + f), 0.5, {"structure": G})


@register_design("An instrument, 500 rows")
def simulate_one_instrument(rng):
    return simulate_instrumented(rng, 500, [0.6])


@register_design("A weak instrument (F about 4), 500 rows")
def simulate_weak_instrument(rng):
    return simulate_instrumented(rng, 500, [0.11])


@register_design("Three instruments, 500 rows")
def simulate_three_instruments(rng):
    return simulate_instrumented(rng, 500, [0.3, 0.2, 0.1])


@register_design("A front door, all binary, 800 rows")
def simulate_front_door(rng):
    u = rng.normal(size=800)
    x = 1 * (rng.random(800) < expit(u))
    m = 1 * (rng.random(800) < 0.2 + 0.5 * x)
    y = 1 * (rng.random(800) < expit(1.5 * m + u - 1))
    truth = 0.5 * integrate_normal(lambda e: expit(0.5 + e) - expit(e - 1))
    G = build_confounded_graph(("x", "m"), ("m", "y"))
    return SimulatedStudy(pd.DataFrame({"x": x, "m": m, "y": y}), truth, {"structure": G})


@register_design("An indirect effect, 150 rows")
def simulate_mediation(rng):
    z, d, e, f = rng.normal(size=(4, 150))
    x = 0.5 * z + d
    m = 0.3 * x + 0.5 * z + e
    frame = pd.DataFrame({"z": z, "x": x, "m": m, "y": 0.2 * x + 0.3 * m + z + f})
    return SimulatedStudy(
        frame, 0.09, {"through": "m", "constraints": gbnx.Constraints(tiers=list(frame))}
    )


@register_design("An indirect effect on a binary outcome, 600 rows")
def simulate_binary_mediation(rng):
    x = rng.integers(2, size=600)
    m = 0.8 * x + rng.normal(size=600)
    frame = pd.DataFrame({"x": x, "m": m, "y": 1 * (rng.random(600) < expit(0.5 * x + m - 1))})
    truth = integrate_normal(lambda e: expit(0.3 + e) - expit(e - 0.5))
    return SimulatedStudy(
        frame, truth, {"through": "m", "constraints": gbnx.Constraints(tiers=list(frame))}
    )


def build_fork(z, a, b):
    """Return a table in which the columns of `z` are the causes of a and b, and its graph."""
    frame = pd.DataFrame(z).add_prefix("z")
    return nx.DiGraph((u, v) for u in frame for v in "ab"), frame.assign(a=a, b=b)


def make_fork_simulator(draw_child, draw_causes=lambda rng: rng.normal(size=(1000, 2))):
    """Return a simulation of two children of two causes, each drawn by ``child(rng, z0, z1)``."""
    return lambda rng: build_fork(
        z := draw_causes(rng), draw_child(rng, *z.T), draw_child(rng, *z.T)
    )


def build_empty_graph(values):
    return nx.empty_graph(range(values.shape[1]), nx.DiGraph), pd.DataFrame(values)


def simulate_outlier(rng):
    G, frame = make_fork_simulator(lambda rng, z, w: rng.normal(z + w))(rng)
    frame.loc[3, "z0"] = 99
    return G, frame


TRUE_GRAPHS = {
    "Nonlinear": make_fork_simulator(lambda rng, z, w: rng.normal(z + 0.4 * z**2 + np.tanh(2 * w))),
    "Interactions": make_fork_simulator(lambda rng, z, w: rng.normal(z + w + 0.5 * z * w)),
    "Unequal variances": make_fork_simulator(lambda rng, z, w: rng.normal(z + w, np.exp(z / 2))),
    "Skewed values": make_fork_simulator(lambda rng, z, w: rng.lognormal(0.5 * (z + w), 0.6)),
    "Counts": make_fork_simulator(lambda rng, z, w: rng.poisson(np.exp(0.5 * (z + w)))),
    "Binary": make_fork_simulator(lambda rng, z, w: rng.binomial(1, expit(1.5 * (z + w) - 2))),
    "Ratings": make_fork_simulator(lambda rng, z, w: rng.normal(4 + z + w).round().clip(1, 5)),
    "Numbered sites": make_fork_simulator(
        lambda rng, z, w: rng.normal(np.array([0, 2, -1, 1, 2, 0])[z] + w),
        lambda rng: rng.integers(6, size=(1000, 2)),
    ),
    "An outlier": simulate_outlier,
    "Eight rare flags, 300 rows": lambda rng: build_empty_graph(rng.binomial(1, 0.03, (300, 8))),
}
"""Simulations of a graph and a table that obeys it, by default of 1,000 rows."""
