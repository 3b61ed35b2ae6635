"""The errors of `learn` beside bnlearn's and FLOP's, on Gaussian tables.

An error is a pair of nodes that the learned and the true CPDAG join or direct differently. `learn`
was tuned on networks like the "tuning" ones. The "held-out" ones come from another generator.
"""

import argparse
import math
from functools import partial

import pandas as pd

import gbnx
from benchmarks import peer_graphs, untidy
from benchmarks.true_networks import NETWORKS, format_title, simulate_case


def simulate_held_out(graph, rows, seed):
    return untidy.simulate_variant(untidy.Variant(graph), seed, rows=rows, nodes=40, arcs=80)


CASES = {
    "tuning": {format_title(network): partial(simulate_case, network) for network in NETWORKS},
    "held-out": {graph: partial(simulate_held_out, graph) for graph in ("hubs", "local", "layers")},
}


def count_errors(truth, data):
    """Return each learner's errors on one simulated table."""
    penalty = math.log(len(data))
    graphs = {
        "bnlearn `hc`": peer_graphs.run_bnlearn_hc(data)[0],
        "FLOP, 20 restarts": peer_graphs.run_flop(data, 20)[0],
        "`order_search`, FLOP's penalty": gbnx.order_search(data, arc_penalty=penalty),
        "`learn`": gbnx.learn(data),
    }
    counts = {name: gbnx.shd(truth, G) for name, G in graphs.items()}
    return counts | {"`learn` − FLOP": counts["`learn`"] - counts["FLOP, 20 restarts"]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", choices=CASES)
    parser.add_argument("--tables", type=int, default=10, help="for each line")
    options = parser.parse_args()
    groups = []
    for name, simulate in CASES[options.networks].items():
        for rows in (200, 1000):
            runs = pd.DataFrame(
                [count_errors(*simulate(rows, seed)) for seed in range(options.tables)]
            )
            if not groups:
                print("| Network | Rows |", " | ".join(runs), "|\n|---|" + "--:|" * 6)
            groups.append(runs)
            print(format_row(f"{name} | {rows:,}", runs), flush=True)
    # A seed gives the same network at both sizes, so the seeds are the independent units.
    print(format_row("**Sum** |", sum(groups)))


def format_row(head, runs):
    cells = (f"{column.mean():.1f} ± {column.sem():.1f}" for _, column in runs.items())
    return f"| {head} | {' | '.join(cells)} |"


if __name__ == "__main__":
    main()
