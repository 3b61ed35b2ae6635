"""Print the structural Hamming distance of each independence-based learner, beside bnlearn's.

Run it as ``python -m benchmarks.independence_accuracy``. The rows are simulated from the three
shared networks. bnlearn takes minutes for each sample of arth150, so ``--cache`` keeps its graphs.
"""

import argparse
import hashlib
import json
from pathlib import Path
from statistics import mean

import networkx as nx

import gbnx
from benchmarks.inputs import read_published_network, simulate_table
from benchmarks.peers import run_r

NETWORKS = ("ecoli70", "magic-niab", "arth150")
BNLEARN_NAMES = {
    "grow_shrink": "gs",
    "iamb": "iamb",
    "fast_iamb": "fast.iamb",
    "inter_iamb": "inter.iamb",
    "pc": "pc.stable",
    "mmhc": "mmhc",
}


def learn_bnlearn_graph(name, data, cache):
    """Return bnlearn's graph, in which an open link is two opposite arcs."""
    digest = hashlib.sha256(data.head().round(6).to_csv().encode()).hexdigest()[:16]
    stored = cache and cache / f"{name}-{digest}.json"
    if stored and stored.exists():
        arcs = json.loads(stored.read_text())
    else:
        arcs = run_r(f"result <- arcs(suppressWarnings({name}(data)))", data)
        if stored:
            stored.write_text(json.dumps(arcs))
    G = nx.empty_graph(data.columns, nx.DiGraph)
    G.add_edges_from(arcs)
    return G


def compute_marked_distance(truth, G):
    """Return the distance of the pattern that the `compelled` marks of `G` draw."""
    pattern = G.copy()
    pattern.add_edges_from((v, u) for u, v, compelled in G.edges(data="compelled") if not compelled)
    return gbnx.shd(gbnx.cpdag(truth), pattern, cpdag=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=3, help="per network")
    parser.add_argument("--cache", type=Path, help="a directory for bnlearn's graphs")
    options = parser.parse_args()
    if options.cache:
        options.cache.mkdir(parents=True, exist_ok=True)

    print("| Network | Learner | bnlearn | gbnx | gbnx, `alpha=0.05` | The same, by its marks |")
    print("|---|---|--:|--:|--:|--:|")
    for network in NETWORKS:
        truth = read_published_network(network)
        tables = [simulate_table(truth, 1000, seed) for seed in range(options.samples)]
        for name, bnlearn_name in BNLEARN_NAMES.items():
            learner, distances = getattr(gbnx, name), []
            for data in tables:
                bnlearn_graph, gbnx_graph = (
                    learn_bnlearn_graph(bnlearn_name, data, options.cache),
                    learner(data, alpha=0.05),
                )
                baseline = [gbnx.shd(truth, G) for G in (bnlearn_graph, learner(data), gbnx_graph)]
                distances.append([*baseline, compute_marked_distance(truth, gbnx_graph)])
            means = " | ".join(f"{mean(column):.1f}" for column in zip(*distances, strict=True))
            print(f"| {network} | `{name}` | {means} |", flush=True)


if __name__ == "__main__":
    main()
