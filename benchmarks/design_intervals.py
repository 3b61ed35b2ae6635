"""Coverage of `summary`'s 95% intervals under each design, on simulated tables, and `fit`'s cost.

python -m benchmarks.design_intervals [tables]
"""

import sys
import time
import tracemalloc
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
from scipy import signal, special, stats

import gbnx


def simulate_groups(rng, count, size, parent="x", binary=False):
    """Unequal groups, each with its own level and slope. The level confounds x."""
    g = np.arange(count).repeat(rng.integers(size // 2 + 1, 3 * size // 2 + 1, count))
    level, z, tilt = rng.normal(size=(3, count))[:, g]
    x = level + rng.normal(size=len(g))
    if binary:  # Only the null has a slope that is the same within and over groups.
        return {"x": x, "y": rng.random(len(g)) < special.expit(level)}, {"groups": g}, "x", 0
    x = z if parent == "z" else x
    y = x + level + rng.normal(size=len(g)) + (count >= 5) * 0.3 * tilt * (x - level)
    return {"x": x, "y": y}, {"groups": g}, "x", 1


def simulate_missing_parent(rng, simulate):
    """The parent is missing at random: in about a third of the rows, mostly where y is high."""
    columns, options, parent, truth = simulate(rng)
    is_missing = rng.logistic(size=len(columns["y"])) < 2.5 * stats.zscore(columns["y"]) - 1
    columns["x"] = np.where(is_missing, np.nan, columns["x"])
    return columns, options | {"missing": "em"}, parent, truth


def simulate_series(rng, rows, autocorrelation, lagged=False):
    x, noise = signal.lfilter([1], [1, -autocorrelation], rng.normal(size=(2, rows + 50)))[:, 50:]
    if lagged:
        return {"y": noise}, {"time": np.arange(rows)}, "y[t-1]", autocorrelation
    return {"x": x, "y": x + noise}, {"time": np.arange(rows)}, "x", 1


def simulate_panel(rng, count, length):
    shocks = rng.normal(size=(count, length + 20)) + rng.normal(size=(count, 1))
    g, t = np.indices((count, length)).reshape(2, -1)
    y = signal.lfilter([1], [1, -0.5], shocks)[:, 20:].ravel()
    return {"y": y}, {"groups": g, "time": t}, "y[t-1]", 0.5


def simulate_weights(rng, rows, binary=False):
    x, noise = rng.normal(size=(2, rows))
    y = rng.random(rows) < special.expit(x) if binary else x + noise * (1 + np.abs(x)) / 2
    return {"x": x, "y": y}, {"weights": rng.lognormal(0, 0.8, rows)}, "x", 1


def simulate_experiment(rng, rows):
    x, noise = rng.normal(size=(2, rows))
    flags = rng.random(rows) < 0.5
    return {"x": x, "y": x * ~flags + noise}, {"intervened": {"y": flags}}, "x", 1


DESIGNS = {
    "50 groups of 6": partial(simulate_groups, count=50, size=6),
    "6 groups of 30": partial(simulate_groups, count=6, size=30),
    "3 groups of 40, one slope": partial(simulate_groups, count=3, size=40),
    "30 groups, parent constant in each": partial(simulate_groups, count=30, size=6, parent="z"),
    "8 groups, parent constant in each": partial(simulate_groups, count=8, size=20, parent="z"),
    "50 groups, yes/no, no effect": partial(simulate_groups, count=50, size=6, binary=True),
    "6 groups, yes/no, no effect": partial(simulate_groups, count=6, size=40, binary=True),
    "300 steps, autocorrelation 0.7": partial(simulate_series, rows=300, autocorrelation=0.7),
    "300 steps, slope on the lag": partial(
        simulate_series, rows=300, autocorrelation=0.7, lagged=True
    ),
    "200 groups of 6 steps, slope on the lag": partial(simulate_panel, count=200, length=6),
    "300 weighted rows": partial(simulate_weights, rows=300),
    "300 weighted rows, yes/no": partial(simulate_weights, rows=300, binary=True),
    "200 rows, half of them set": partial(simulate_experiment, rows=200),
}
MISSING_VALUE_DESIGNS = "50 groups of 6", "300 steps, autocorrelation 0.7"


def check_coverage(rng, simulate):
    columns, options, parent, truth = simulate(rng)
    data = gbnx.Dataset(pd.DataFrame(columns), **options)
    model = gbnx.fit(nx.DiGraph([(parent, "y")]), data, progress=False)
    arc, df = model.edges[parent, "y"], model.nodes["y"].get("residual_df", np.inf)
    return abs(arc["coefficient"] - truth) < stats.t.ppf(0.975, df) * arc["std_error"]


def measure_cost(call):
    times = []
    for _ in range(10):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([min(times), peak])


def main(tables=1000):
    rng = np.random.default_rng(0)
    for rows in 1000, 20_000:
        frame = pd.DataFrame(rng.normal(size=(rows, 20)))
        G = nx.DiGraph((j - k, j) for j in range(20) for k in (1, 2) if j >= k)
        baseline = measure_cost(partial(gbnx.fit, G, gbnx.Dataset(frame)))
        row_indices = np.arange(rows)
        for name, value in {
            "groups": row_indices // 10,
            "time": row_indices,
            "weights": 1 + row_indices % 5,
        }.items():
            ratios = (
                measure_cost(partial(gbnx.fit, G, gbnx.Dataset(frame, **{name: value}))) / baseline
            )
            print(f"| {rows:,} × 20, {name} | {ratios[0]:.1f} | {ratios[1]:.1f} |", flush=True)
    for name, simulate in DESIGNS.items():
        rng = np.random.default_rng(1)
        share = np.mean([check_coverage(rng, simulate) for _ in range(tables)])
        print(f"| {name} | {share:.1%} |", flush=True)
    for name in MISSING_VALUE_DESIGNS:  # Imputation takes a hundred times as long.
        rng, simulate = (
            np.random.default_rng(1),
            partial(simulate_missing_parent, simulate=DESIGNS[name]),
        )
        share = np.mean([check_coverage(rng, simulate) for _ in range(tables // 4)])
        print(f"| {name}, with missing values | {share:.1%} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
