"""The time and memory of `learn` on tables that are untidy in every way, beside Tetrad's BOSS.

Times are CPU seconds on one thread, warm. Tetrad has its most accurate setting for such tables.
"""

import argparse
import time
import tracemalloc
import warnings
from functools import partial

import gbnx
from benchmarks import tetrad, untidy
from benchmarks.untidy_accuracy import count_errors


def measure_cpu_seconds(call, repeats=2):
    call()
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def print_bootstrap_times(nodes):
    """Print the time of `bootstrap` on each kind of table, as a multiple of the Gaussian one."""
    tables = [untidy.simulate_table(kind, "held-out", nodes=nodes)[1] for kind in untidy.KINDS]
    times = [
        measure_cpu_seconds(partial(gbnx.bootstrap, data, replicates=100, seed=0), 1)
        for data in tables
    ]
    ratios = " | ".join(f"{duration / times[0]:.1f}" for duration in times[1:])
    print(f"| {nodes} | {times[0]:.2f} s | {ratios} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, nargs="+", default=[100, 300])
    parser.add_argument("--alone", action="store_true", help="leave Tetrad out")
    options = parser.parse_args()
    warnings.simplefilter("ignore", gbnx.GbnxWarning)
    print("| Columns | Wrong links | learn, s | Peak, MB | Table, MB | Tetrad, s |")
    print("|--:" * 6 + "|")
    for nodes in options.nodes:
        truth, data = untidy.simulate_table("all", "held-out", nodes=nodes, arcs=2 * nodes)
        learn_time = measure_cpu_seconds(partial(gbnx.learn, data), 1)
        tracemalloc.start()
        wrong = count_errors(truth, gbnx.learn(data).edges(data="compelled"))[0]
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        peer = tetrad.Tetrad("BasisFunction", "ranks", 1)
        peer_time = "" if options.alone else f"{peer.measure_seconds(data):.1f}"
        size = data.size * 8 / 1e6
        print(
            f"| {nodes} | {wrong} | {learn_time:.2f} | {peak:.0f} | {size:.1f} | {peer_time} |",
            flush=True,
        )
    print(f"\n| Columns | {' | '.join(untidy.KINDS)} |\n" + "|--:" * 9 + "|")
    for nodes in 25, 100:
        print_bootstrap_times(nodes)


if __name__ == "__main__":
    main()
