"""Simulated tables whose rows are not independent draws, with their true arcs."""

from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

import gbnx


class SimulatedTable(NamedTuple):
    """A table, the options of its `Dataset`, and the arcs that made it."""

    frame: pd.DataFrame
    options: dict[str, Any]
    arcs: set[tuple[str, str]]


def build_column_names(columns: int) -> list[str]:
    return [f"x{j}" for j in range(columns)]


def apply_chain(noise: np.ndarray, slope: float = 0.4) -> tuple[pd.DataFrame, set[tuple[str, str]]]:
    """Make x0 -> x1 -> x2 of the first three columns of `noise`, and leave the rest unrelated."""
    values = noise.reshape(-1, noise.shape[-1]).copy()
    for j in (1, 2):
        values[:, j] += slope * values[:, j - 1]
    return pd.DataFrame(values, columns=build_column_names(values.shape[1])), {
        ("x0", "x1"),
        ("x1", "x2"),
    }


def apply_autoregression(
    noise: np.ndarray, autocorrelation: float, warm_up: int = 30
) -> np.ndarray:
    """Turn `noise`, whose last but one axis is time, into autoregressions, less a warm-up."""
    series = noise.copy()
    for t in range(1, noise.shape[-2]):
        series[..., t, :] += autocorrelation * series[..., t - 1, :]
    return series[..., warm_up:, :]


def simulate_independent(rng: np.random.Generator, rows: int = 400) -> SimulatedTable:
    frame, arcs = apply_chain(rng.normal(size=(rows, 6)))
    return SimulatedTable(frame, {}, arcs)


def simulate_groups(
    rng: np.random.Generator, groups: int = 40, size: int = 10, autocorrelation: float = 0.0
) -> SimulatedTable:
    """The groups' levels are 80% of the variance, and related to each other."""
    frame, arcs = apply_chain(
        apply_autoregression(rng.normal(size=(groups, size + 30, 6)), autocorrelation)
    )
    levels = rng.normal(size=(groups, 6)) + rng.normal(size=(groups, 1))
    frame += np.sqrt(2) * levels.repeat(size, axis=0)
    return SimulatedTable(frame.assign(who=np.arange(groups).repeat(size)), {"groups": "who"}, arcs)


def simulate_two_levels(
    rng: np.random.Generator, groups: int = 60, size: int = 8
) -> SimulatedTable:
    """Two columns are constant within groups, and one of them starts the chain."""
    constants = rng.normal(size=(groups, 2)).repeat(size, axis=0)
    noise = rng.normal(size=(groups * size, 4)) + rng.normal(size=(groups, 4)).repeat(size, axis=0)
    noise[:, 0] += constants[:, 0]
    frame, arcs = apply_chain(noise, 0.7)
    frame = frame.assign(z0=constants[:, 0], z1=constants[:, 1], who=np.arange(groups).repeat(size))
    return SimulatedTable(frame, {"groups": "who"}, arcs | {("z0", "x0")})


def simulate_series(
    rng: np.random.Generator,
    length: int = 200,
    autocorrelation: float = 0.7,
    trend: float = 0.0,
    groups: int = 1,
    lags: int = 1,
    measurement_noise: float = 0.0,
) -> SimulatedTable:
    """x0 causes x1 at once, and x1 causes x2 a step later. The last three get measurement noise."""
    noise = rng.normal(size=(groups, length + 30, 6))
    noise[..., 1] += 0.4 * noise[..., 0]
    values = noise.copy()
    for t in range(1, length + 30):
        values[:, t] += autocorrelation * values[:, t - 1]
        values[:, t, 1] += 0.4 * autocorrelation * values[:, t - 1, 0]
        values[:, t, 2] += 0.4 * values[:, t - 1, 1] * bool(lags)
    values = (
        values[:, 30:] + trend * np.arange(length)[:, None] + 2 * rng.normal(size=(groups, 1, 6))
    )
    values[..., 3:] += measurement_noise * rng.normal(size=(groups, length, 3))
    frame = pd.DataFrame(values.reshape(-1, 6), columns=build_column_names(6))
    frame["t"], options = np.tile(np.arange(length), groups), {"time": "t", "lags": lags}
    if groups > 1:
        frame["who"], options["groups"] = np.arange(groups).repeat(length), "who"
    arcs = {("x0", "x1")}
    if lags:
        arcs |= {("x1[t-1]", "x2")} | {
            (f"{x}[t-1]", x) for x in build_column_names(6) if autocorrelation
        }
    return SimulatedTable(frame, options, arcs)


def simulate_weights(rng: np.random.Generator, rows: int = 800) -> SimulatedTable:
    """Rows in which x3 and x4 agree are drawn five times as often, which unweighted is a link."""
    frame, arcs = apply_chain(rng.normal(size=(4 * rows, 6)))
    frame["w"] = np.where(frame.x3 * frame.x4 > 0, 1.0, 5.0)
    frame = frame[rng.random(len(frame)) < 1 / frame.w].head(rows)
    return SimulatedTable(frame, {"weights": "w"}, arcs)


def simulate_experiment(rng: np.random.Generator, rows: int = 400) -> SimulatedTable:
    """In half of the rows, x1 and x3 are both set high."""
    values, forced = rng.normal(size=(rows, 6)), np.arange(rows) % 2 == 0
    values[:, 1] += np.where(forced, 2.0, 0.5 * values[:, 0])
    values[:, 2] += 0.5 * values[:, 1]
    values[:, 3] += 2.0 * forced
    options = {"intervened": {"x1": forced, "x3": forced}}
    return SimulatedTable(
        pd.DataFrame(values, columns=build_column_names(6)), options, {("x0", "x1"), ("x1", "x2")}
    )


def add_missing_values(
    rng: np.random.Generator, table: SimulatedTable, share: float = 0.15
) -> SimulatedTable:
    frame = table.frame.copy()
    cells = [name for name in frame if name.startswith("x")]
    frame[cells] = frame[cells].mask(rng.random(frame[cells].shape) < share)
    return SimulatedTable(frame, {**table.options, "missing": "em"}, table.arcs)


def add_weights(rng: np.random.Generator, table: SimulatedTable) -> SimulatedTable:
    frame = table.frame.assign(w=rng.lognormal(0, 0.6, len(table.frame)))
    return SimulatedTable(frame, {**table.options, "weights": "w"}, table.arcs)


DESIGNS = {
    "independent rows": simulate_independent,
    "40 groups of 10": simulate_groups,
    "3 groups of 130": lambda rng: simulate_groups(rng, 3, 130),
    "300 pairs": lambda rng: simulate_groups(rng, 300, 2),
    "groups that drift": lambda rng: simulate_groups(rng, 60, 20, autocorrelation=0.9),
    "columns of the group": simulate_two_levels,
    "columns of 8 groups": lambda rng: simulate_two_levels(rng, 8, 50),
    "autoregressions": simulate_series,
    "autoregressions, no lags": lambda rng: simulate_series(rng, lags=0),
    "trends": lambda rng: simulate_series(rng, autocorrelation=0.0, trend=0.05),
    "random walks": lambda rng: simulate_series(rng, autocorrelation=1.0, trend=0.3),
    "random walks, no lags": lambda rng: simulate_series(rng, autocorrelation=1.0, lags=0),
    "400 series of 5": lambda rng: simulate_series(rng, 5, 0.5, 0.3, groups=400),
    "400 series of 4, no memory": lambda rng: simulate_series(rng, 4, 0.0, groups=400),
    "40 series of 12": lambda rng: simulate_series(rng, 12, 0.7, groups=40),
    "weights": simulate_weights,
    "groups and weights": lambda rng: add_weights(rng, simulate_groups(rng, 80, 8)),
    "experiment": simulate_experiment,
    "groups with missing values": lambda rng: add_missing_values(rng, simulate_groups(rng, 300, 3)),
    "time with missing values": lambda rng: add_missing_values(rng, simulate_series(rng, 300)),
    "weights with missing values": lambda rng: add_missing_values(rng, simulate_weights(rng)),
}


def compute_link_rates(
    G: nx.DiGraph, data: gbnx.Dataset, arcs: set[tuple[str, str]]
) -> tuple[float, float]:
    """Return the share of unrelated pairs that `G` links, and of the true links that it has."""
    true_links, learned_links = set(map(frozenset, arcs)), set(map(frozenset, G.edges))
    lags = len(data.design.lagged)
    present = len(data.nodes) - lags
    unrelated = present * (present - 1) / 2 + present * lags - len(true_links)
    return len(learned_links - true_links) / unrelated, len(learned_links & true_links) / len(
        true_links
    )
