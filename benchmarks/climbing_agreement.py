"""Check that ``hill_climb(score="bic")`` gives the graph of bnlearn's ``hc``, arc for arc."""

import networkx as nx
import numpy as np

import gbnx
from benchmarks.inputs import (
    SHARED,
    drop_collinear_columns,
    read_published_network,
    read_real_table,
    simulate_random_table,
    simulate_table,
)
from benchmarks.peers import run_r


def generate_tables():
    for path in [SHARED / "dental.csv", *sorted(SHARED.glob("*.tsv")), SHARED / "hitters.txt"]:
        yield path.name, drop_collinear_columns(read_real_table(path.name))
    for name in ("ecoli70", "magic-niab", "arth150"):
        yield name, simulate_table(read_published_network(name), 1000)
    for seed in range(100):
        rng = np.random.default_rng(seed)
        nodes, rows, degree = rng.integers(5, 41), rng.choice([100, 300, 1000]), rng.integers(1, 7)
        yield f"random {seed}", simulate_random_table(nodes, rows, degree=degree, seed=seed)


def main():
    match_count = total = 0
    for name, data in generate_tables():
        gbnx_graph, bnlearn_graph = (
            gbnx.hill_climb(data, score="bic"),
            nx.empty_graph(data, nx.DiGraph),
        )
        bnlearn_graph.add_edges_from(map(tuple, run_r("result <- arcs(hc(data))", data)))
        total += 1
        if set(gbnx_graph.edges) == set(bnlearn_graph.edges):
            match_count += 1
        else:
            score_difference = gbnx.score(gbnx_graph, data) - gbnx.score(bnlearn_graph, data)
            distance = gbnx.shd(gbnx_graph, bnlearn_graph)
            print(f"{name}: SHD {distance}, and gbnx's BIC is ahead by {score_difference:.3g}")
    print(f"{match_count} of {total} graphs are the same.")


if __name__ == "__main__":
    main()
