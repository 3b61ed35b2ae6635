"""The errors that each penalty of an arc leads to: ``python -m benchmarks.penalty``.

The seeds are not those of the accuracy comparison. Up to 14 columns the search is exact.
"""

from math import log

import pandas as pd

import gbnx
from benchmarks.true_networks import PUBLISHED, simulate_case

PENALTIES = {
    "BIC": lambda n, p: log(n) / 2,
    "2 BIC": lambda n, p: log(n),
    "BIC + ½ log p": lambda n, p: log(n) / 2 + log(p) / 2,
    "BIC + log(p/2)": lambda n, p: log(n) / 2 + log(p / 2),
    "BIC + log p": lambda n, p: log(n) / 2 + log(p),
    "BIC + 2 log p": lambda n, p: log(n) / 2 + 2 * log(p),
}
ROWS = (50, 200, 1000, 10_000, 100_000)
GROUPS = {
    "6 to 12 nodes": ([(6, 2), (9, 1), (9, 3), (12, 2), (12, 4)], range(100, 108)),
    "30 to 107 nodes": ([*PUBLISHED, (30, 2), (30, 6), (60, 4)], range(100, 102)),
    "noise": ([(10, 0), (30, 0), (100, 0)], range(100, 103)),
}
"""The networks, and the seeds for each."""


def count_errors(network, rows, seed):
    """Return the structural Hamming distance at each penalty, and that of `learn`."""
    truth, data = simulate_case(network, rows, seed)
    moments, columns = gbnx.Moments.from_table(data), len(truth)
    distances = {}
    for name, penalty in PENALTIES.items():
        if columns <= 14:
            distances[name] = gbnx.exact_search(moments, arc_penalty=penalty(rows, columns))
        else:
            distances[name] = gbnx.order_search(
                moments, arc_penalty=penalty(rows, columns), restarts=0
            )
    distances["`learn`"] = gbnx.learn(moments)
    return {name: gbnx.shd(truth, G) for name, G in distances.items()}


def main():
    print("| Networks | Rows |", " | ".join(PENALTIES), "| `learn` |\n|---|" + "--:|" * 8)
    for group, (networks, seeds) in GROUPS.items():
        for rows in ROWS:
            runs = [count_errors(network, rows, seed) for network in networks for seed in seeds]
            means = " | ".join(f"{mean:.1f}" for mean in pd.DataFrame(runs).mean())
            print(f"| {group} | {rows:,} | {means} |", flush=True)


if __name__ == "__main__":
    main()
