"""Fitting networks."""

from dataclasses import dataclass
from functools import partial

import networkx as nx
import numpy as np
from statsmodels.regression.linear_model import OLS

import gbnx
from benchmarks.harness import BenchmarkRow, measure_cpu_seconds
from benchmarks.inputs import (
    CONSTRAINTS,
    add_missing_values,
    read_published_network,
    read_real_table,
    simulate_table,
)
from benchmarks.peers import PythonPeer, RPeer

TITLE = "Fitting"


@dataclass
class BareStatsmodels:
    """One OLS call per node, on arrays made ready beforehand, with its standard errors."""

    G: nx.DiGraph
    name: str = "bare statsmodels"

    def measure_seconds(self, data):
        ready = [
            (data[node].to_numpy(float), np.c_[np.ones(len(data)), data[list(self.G.pred[node])]])
            for node in self.G
        ]
        return measure_cpu_seconds(lambda: [OLS(y, X).fit(method="qr").bse for y, X in ready])


def build_r_peer(G, data, call="bn.fit(dag, data)"):
    column_numbers = {node: j + 1 for j, node in enumerate(data)}
    ends = ",\n".join(f"{column_numbers[u]}, {column_numbers[v]}" for u, v in G.edges)
    setup = f"""dag <- empty.graph(names(data))
    arcs(dag, check.cycles = FALSE) <- matrix(names(data)[c({ends})], ncol = 2, byrow = TRUE)"""
    return RPeer(call, setup)


def build_pybnesian_peer(G):
    return PythonPeer(
        "PyBNesian",
        "pybnesian.GaussianNetwork(nodes, arcs).fit(data)",
        f"import pybnesian; nodes, arcs = {list(G)}, {list(G.edges)}",
    )


def simulate_case(nodes, rows, **options):
    G = gbnx.random_network(nodes, **{"degree": 4, "seed": 0} | options)
    return G, simulate_table(G, rows)


def generate_rows():
    dental, wine, arth = (
        read_real_table("dental.csv"),
        read_real_table("wine-red.tsv"),
        read_published_network("arth150"),
    )
    small = ("dental", gbnx.hill_climb(dental, constraints=CONSTRAINTS), dental)
    nx.set_node_attributes(small[1], "gaussian", "kind")  # As the peers take its 0/1 columns.
    large = ("100 nodes, 1,000 rows", *simulate_case(100, 1000))
    larger = ("1,000 nodes, 1,000 rows", *simulate_case(1000, 1000))
    others = [
        ("20 nodes, 100,000 rows", *simulate_case(20, 100_000)),
        ("100 nodes, degree 30", *simulate_case(100, 1000, degree=30, slopes=(0.05, 0.2))),
        ("200 nodes, hubs, 50 rows", *simulate_case(200, 50, shape="hubs")),
        ("arth150, 1,000 rows", arth, simulate_table(arth, 1000)),
        ("red wine", gbnx.hill_climb(wine), wine),
    ]
    for name, G, data in (small, large, larger, *others):
        peers = [BareStatsmodels(G), build_r_peer(G, data), build_pybnesian_peer(G)]
        yield BenchmarkRow("`fit`", name, partial(gbnx.fit, G, data), data, peers)

    for name, G, data in (small, large, larger):
        yield BenchmarkRow(
            "`fit` on `Moments`", name, partial(gbnx.fit, G, gbnx.Moments.from_table(data))
        )
        for method in ("ridge", "lasso", "robust", "bayes"):
            yield BenchmarkRow(
                f'`fit(method="{method}")`', name, partial(gbnx.fit, G, data, method=method)
            )
        yield BenchmarkRow("`posterior`, 4,000 draws", name, partial(gbnx.posterior, G, data))
        yield BenchmarkRow("`summary`", name, partial(gbnx.summary, gbnx.fit(G, data)))

    for name, G, data in (small, large, others[0]):
        node = max(G, key=G.in_degree)
        formula = f"{node} ~ {' + '.join(G.pred[node])}"
        lm = RPeer(f"summary(lm({formula}, data))", name="R's lm")
        yield BenchmarkRow(
            "`regression`", name, partial(gbnx.regression, G, data, node), data, [lm]
        )

    for name, G, data in (small, ("20 nodes, 1,000 rows", *simulate_case(20, 1000)), large):
        incomplete = add_missing_values(data, 0.1)
        call = partial(gbnx.fit, G, incomplete, missing="em")
        peer = build_r_peer(G, data, 'bn.fit(dag, data, method = "hard-em-g")')
        peers = [peer] if len(G) <= 20 else []
        yield BenchmarkRow('`fit(missing="em")`', f"{name}, 10% missing", call, incomplete, peers)
