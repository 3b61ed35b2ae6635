"""Learning under groups, time, weights and experiments: errors, real tables and cost."""

import sys
import time
import tracemalloc
import warnings
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd

import gbnx
from benchmarks import designs
from benchmarks.inputs import SHARED

TABLES = 50
FIRST_SEED = 1000  # The constants of the design effects were set on lower seeds.

SACHS_TARGETS = {
    "akt": ["cd3_cd28+aktinhib"],
    "pkc": ["cd3_cd28+g0076", "pma"],
    "pip2": ["cd3_cd28+psitect"],
    "mek": ["cd3_cd28+u0126"],
    "pka": ["b2camp"],
}


def report_simulated():
    """Print the percentage of unrelated pairs that are linked, and of true links found."""
    print("| Design | False, `learn` | Found | False, `pc` | Found | False, design ignored |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, simulate in designs.DESIGNS.items():
        rows = []
        for seed in range(FIRST_SEED, FIRST_SEED + TABLES):
            frame, options, arcs = simulate(np.random.default_rng(seed))
            data = gbnx.Dataset(frame, **options)
            present = [node for node in data.nodes if node in frame]
            baseline = gbnx.Dataset(frame[present], groups=False, kinds="gaussian", missing="em")
            joined = {(u.removesuffix("[t-1]"), v) for u, v in arcs if u != f"{v}[t-1]"}
            rows.append(
                [
                    *designs.compute_link_rates(gbnx.learn(data), data, arcs),
                    *designs.compute_link_rates(gbnx.pc(data), data, arcs),
                    designs.compute_link_rates(gbnx.learn(baseline), baseline, joined)[0],
                ]
            )
        shares = 100 * pd.DataFrame(rows)
        cells = [
            f"{column.mean():.0f}" if k in (1, 3) else f"{column.mean():.1f} ± {column.sem():.1f}"
            for k, column in shares.items()
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def build_sachs_tables(directory=SHARED):
    """Return the consensus graph, and the logarithms under each way to treat the conditions."""
    frame = pd.read_csv(directory / "sachs-conditions.csv")
    logs, condition = np.log(frame.drop(columns="condition")), frame["condition"]
    lines = (directory / "sachs-consensus-graph.txt").read_text().splitlines()
    consensus = nx.DiGraph([line.split()[1::2] for line in lines if "-->" in line])
    targets = {node: condition.isin(names) for node, names in SACHS_TARGETS.items()}
    options = {
        "pooled": {"groups": False},
        "targets": {"groups": False, "intervened": targets},
        "groups": {"groups": condition},
        "groups and targets": {"groups": condition, "intervened": targets},
    }
    return consensus, {
        name: partial(gbnx.Dataset, logs, **dataset_options)
        for name, dataset_options in options.items()
    }


def report_sachs():
    consensus, tables = build_sachs_tables()
    print("| Design | Kinds | Links | In the consensus | Compelled | Its way | SHD | As drawn |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    for name, table in tables.items():
        for kinds in None, "gaussian":
            G = gbnx.learn(table(kinds=kinds))
            true_link_count = sum(v in nx.all_neighbors(consensus, u) for u, v in G.edges)
            compelled = [(u, v) for u, v, is_compelled in G.edges(data="compelled") if is_compelled]
            counts = G.size(), true_link_count, len(compelled), len(consensus.edges & compelled)
            distances = gbnx.shd(consensus, G), gbnx.shd(consensus, G, cpdag=False)
            print("", name, kinds or "chosen", *counts, *distances, "", sep=" | ", flush=True)


def _measure_cost(call):
    call()
    seconds = []
    for _ in range(3):
        start = time.process_time()
        call()
        seconds.append(time.process_time() - start)
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([min(seconds), peak])


def report_costs():
    """Print time and peak memory, table included, over those of the same columns with no design."""
    calls = {
        "learn": (gbnx.learn, [(2000, 20), (2000, 50), (200_000, 20)]),
        "hill_climb": (gbnx.hill_climb, [(2000, 20), (200_000, 20)]),
        "bootstrap": (partial(gbnx.bootstrap, replicates=20, seed=0), [(2000, 20)]),
        "bootstrap of hill_climb": (
            partial(gbnx.bootstrap, learner=gbnx.hill_climb, seed=0),
            [(2000, 20)],
        ),
    }
    print("| Call | Table | Seconds | Groups | Time | Weights |\n|---|---|--:|--:|--:|--:|")
    for name, (call, shapes) in calls.items():
        for rows, columns in shapes:
            rng = np.random.default_rng(0)
            frame = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
            frame.iloc[:, 1:] += 0.5 * frame.to_numpy()[:, :-1]
            half = frame.iloc[:, : columns // 2].copy()  # Lags count as columns.
            sources = [
                (frame, {}),
                (frame, {"groups": np.arange(rows) // 10}),
                (half, {"time": np.arange(rows)}),
                (frame, {"weights": rng.uniform(1, 3, rows)}),
            ]
            baseline, *others = (
                _measure_cost(
                    lambda f=call, t=table, o=dataset_options: f(
                        gbnx.Dataset(t, **o), progress=False
                    )
                )
                + np.array([0, table.size * 8])
                for table, dataset_options in sources
            )
            cells = ["{:.1f}, {:.1f}".format(*one / baseline) for one in others]
            print("", name, f"{rows:,} × {columns}", f"{baseline[0]:.3f}", *cells, "", sep=" | ")


if __name__ == "__main__":
    warnings.simplefilter("ignore", gbnx.GbnxWarning)
    reports = {"simulated": report_simulated, "sachs": report_sachs, "costs": report_costs}
    for report_name in sys.argv[1:] or reports:
        reports[report_name]()
        print()
