"""How soon `order_search` reaches FLOP's mean score: ``python -m benchmarks.time_to_score``.

Both use twice BIC's penalty, on 1,000 simulated rows. Restarts are added until the mean score over
the tables is at least FLOP's. Times are CPU seconds per table, from the table to the graph.
"""

import math
import time

import networkx as nx
import numpy as np

import gbnx
from benchmarks import peer_graphs
from benchmarks.true_networks import format_title, simulate_case

ROWS = 1000
PENALTY = math.log(ROWS)
RACES = (((50, 8), 20, 10), ((100, 8), 20, 10), ((500, 4), 0, 2), ((1000, 4), 0, 1))
"""The network, FLOP's restarts, and the number of tables."""


def run_flop(data, restarts):
    """Return the score of FLOP's graph, and its seconds."""
    pattern, seconds = peer_graphs.run_flop(data, restarts, recompute=True)
    # Maximum cardinality search directs the open links without a cycle or a new collider.
    links, G = pattern.to_undirected(reciprocal=True), nx.DiGraph(pattern)
    in_degrees = dict.fromkeys(links, 0)
    while in_degrees:
        del in_degrees[node := max(in_degrees, key=in_degrees.get)]
        for other in in_degrees.keys() & links[node]:
            G.remove_edge(other, node)
            in_degrees[other] += 1
    return gbnx.score(G, data, arc_penalty=PENALTY), seconds


def run_order_search(data, restarts):
    """Return the score of `order_search`'s graph, and its CPU seconds."""
    start = time.process_time()
    G = gbnx.order_search(data, score="bic", arc_penalty=PENALTY, restarts=restarts)
    return G.graph["score_value"], time.process_time() - start


def main():
    run_order_search(simulate_case((20, 2), ROWS, 0)[1], 1)
    print("| Network | Tables | FLOP | Restarts | `order_search` | Lead | Times faster |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for network, peer_restarts, count in RACES:
        tables = [simulate_case(network, ROWS, seed)[1] for seed in range(count)]
        target, peer_seconds = np.mean([run_flop(data, peer_restarts) for data in tables], axis=0)
        for restarts in (0, 1, 2, 4, 8, 16):
            score, gbnx_seconds = np.mean(
                [run_order_search(data, restarts) for data in tables], axis=0
            )
            if score >= target - 1e-6:
                break
        print(
            f"| {format_title(network)} | {count} | {peer_seconds:.2f} s | {restarts} "
            f"| {gbnx_seconds:.3f} s | {score - target:+.2f} | {peer_seconds / gbnx_seconds:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
