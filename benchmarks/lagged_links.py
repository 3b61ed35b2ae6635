"""Lagged links beside tigramite's PCMCI+, on simulated vector autoregressions of 500 steps."""

import functools
import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import gbnx
from benchmarks import peers

LENGTH = 500
STUDIES = [(10, 2, 10), (50, 1, 3)]  # Series, lags and tables.
ALPHAS = 0.01, 0.001
CACHE = Path(os.environ.get("GBNX_PEER_CACHE", tempfile.gettempdir()))

_PCMCI = """
import numpy as np
from tigramite.data_processing import DataFrame
from tigramite.independence_tests.parcorr import ParCorr
from tigramite.pcmci import PCMCI
start = time.process_time()
search = PCMCI(DataFrame(data.to_numpy()), ParCorr(), verbosity=0)
graph = search.run_pcmciplus(tau_max={lags}, pc_alpha={alpha})["graph"]
result = [time.process_time() - start, np.argwhere(graph != "").tolist()]
"""


def simulate_series(size, lags, seed):
    """Return series that each follow their own past, and their links as (tail, head, lag).

    There are as many lagged links between series as series, and half as many within a step.
    """
    rng = np.random.default_rng([size, seed])
    while True:
        slopes = np.zeros((lags + 1, size, size))
        slopes[1] = np.diag(rng.uniform(0.2, 0.9, size))
        for k in range(size + size // 2):
            tail, head = rng.choice(size, 2, replace=False)
            lag = rng.integers(1, lags + 1) if k < size else 0
            tail, head = (tail, head) if lag else sorted((tail, head))
            slopes[lag, head, tail] = rng.choice([-1, 1]) * rng.uniform(0.15, 0.5)
        std = np.linalg.inv(np.eye(size) - slopes[0])
        companion = np.eye(size * lags, k=-size)
        companion[:size] = std @ np.hstack(slopes[1:])
        if np.abs(np.linalg.eigvals(companion)).max() < 0.97:
            break
    values = rng.normal(size=(LENGTH + 100, size)) * rng.uniform(0.7, 1.4, size) @ std.T
    for t in range(lags, len(values)):
        values[t] += companion[:size] @ values[t - lags : t][::-1].ravel()
    links = {(tail, head, lag) for lag, head, tail in np.argwhere(slopes).tolist()}
    return pd.DataFrame(values[100:]).add_prefix("x"), links


def learn_gbnx_links(frame, lags):
    start = time.process_time()
    data = gbnx.Dataset(frame, time=frame.index, lags=lags)
    G = gbnx.learn(data, progress=False)
    seconds = time.process_time() - start
    ends = ((*data.design.lagged.get(tail, (tail, 0)), head) for tail, head in G.edges)
    return seconds, [(int(tail[1:]), int(head[1:]), lag) for tail, lag, head in ends]


def learn_pcmci_links(frame, lags, alpha):
    stored = CACHE / f"pcmci-{pd.util.hash_pandas_object(frame).sum()}-{lags}-{alpha}.json"
    if not stored.exists():
        learned_links = peers.run_python(_PCMCI.format(lags=lags, alpha=alpha), frame)
        stored.write_text(json.dumps(learned_links))
    return json.loads(stored.read_text())


def count_errors(learned_links, true_links):
    """Count the wrong lagged links, and the wrong links within a step, whatever their direction."""
    wrong = {
        (u, v, k) if k else (min(u, v), max(u, v), 0) for u, v, k in learned_links
    } ^ true_links
    lagged = sum(lag > 0 for *_, lag in wrong)
    return lagged, len(wrong) - lagged


def main():
    methods = {"`learn`": learn_gbnx_links}
    methods |= {f"PCMCI+ at {a}": functools.partial(learn_pcmci_links, alpha=a) for a in ALPHAS}
    learn_gbnx_links(simulate_series(10, 2, 0)[0], 2)  # Loads the compiled code.
    print("| Series | Lags | Tables | Method | Wrong lagged links | Wrong in a step | Seconds |")
    print("|--:|--:|--:|---|--:|--:|--:|")
    for size, lags, count in STUDIES:
        tables = [simulate_series(size, lags, seed) for seed in range(count)]
        for name, method in methods.items():
            runs = [(*method(frame, lags), true_links) for frame, true_links in tables]
            wrong = pd.DataFrame(
                [count_errors(learned_links, true_links) for _, learned_links, true_links in runs]
            )
            cells = " | ".join(f"{wrong[k].mean():.1f} ± {wrong[k].sem():.1f}" for k in wrong)
            seconds = np.mean([run[0] for run in runs])
            print(f"| {size} | {lags} | {count} | {name} | {cells} | {seconds:.2f} |", flush=True)


if __name__ == "__main__":
    main()
