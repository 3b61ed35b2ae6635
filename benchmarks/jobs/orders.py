"""The order searches and `learn`. `benchmarks.time_to_score` has the time to FLOP's score."""

import math
from functools import partial

import networkx as nx

import gbnx
from benchmarks.harness import BenchmarkRow
from benchmarks.inputs import (
    CONSTRAINTS,
    drop_collinear_columns,
    read_real_table,
    simulate_random_table,
)
from benchmarks.peers import PythonPeer

TITLE = "Order search, exact search and `learn`"


def build_flop_peer(restarts):
    call = f"flopsearch.flop(values, 2.0, restarts={restarts})"
    return PythonPeer(
        f"FLOP ({restarts} restarts)", call, "import flopsearch; values = data.values"
    )


def build_search_row(name, data, restarts, peer_restarts):
    call = partial(gbnx.order_search, data, arc_penalty=math.log(len(data)), restarts=restarts)
    peers = [] if peer_restarts is None else [build_flop_peer(peer_restarts)]
    return BenchmarkRow(f"`order_search(restarts={restarts})`", name, call, data, peers)


def build_learn_row(name, data, peer=True):
    return BenchmarkRow(
        "`learn`",
        name,
        partial(gbnx.learn, data),
        data,
        [build_flop_peer(20)] if peer else [],
    )


def generate_rows():
    yield build_search_row("degree 8, 1,000 × 50", simulate_random_table(50, degree=8), 4, 20)
    yield build_search_row("degree 8, 1,000 × 100", simulate_random_table(100, degree=8), 4, 20)
    yield build_search_row("1,000 × 500", simulate_random_table(500), 0, 0)
    yield build_search_row("2,000 × 1,000", simulate_random_table(1000, 2000), 0, None)
    yield build_search_row("wine, 1,599 × 12", read_real_table("wine-red.tsv"), 4, 20)

    dental = read_real_table("dental.csv")
    yield BenchmarkRow(
        "`exact_search`", "dental", partial(gbnx.exact_search, dental, constraints=CONSTRAINTS)
    )
    for nodes in (16, 20, 22):
        call = partial(gbnx.exact_search, simulate_random_table(nodes))
        yield BenchmarkRow("`exact_search`", f"1,000 × {nodes}", call)

    yield build_learn_row("dental, 143 × 9", dental)
    yield build_learn_row("sachs, 7,466 × 11", read_real_table("sachs.tsv"))
    yield build_learn_row("1,000 × 20", simulate_random_table(20, seed=1))
    yield build_learn_row("1,000 × 100", simulate_random_table(100, seed=1))
    yield build_learn_row("dense, 1,000 × 40", simulate_random_table(40, degree=12, seed=2))
    yield build_learn_row("hubs, 1,000 × 80", simulate_random_table(80, shape="hubs", seed=3))
    yield build_learn_row(
        "wide, 100 × 200", simulate_random_table(200, 100, degree=2, seed=4), peer=False
    )
    yield build_learn_row("tall, 100,000 × 50", simulate_random_table(50, 100_000, seed=5))
    housing = drop_collinear_columns(read_real_table("residential-building.tsv"))
    yield build_learn_row(f"residential, 372 × {housing.shape[1]}", housing, peer=False)
    yield build_learn_row(
        "2,000 × 1,000", simulate_random_table(1000, 2000, degree=2, seed=6), peer=False
    )

    for nodes in (10, 100, 1000):
        G = gbnx.random_network(nodes, seed=7)
        moments = gbnx.Moments.from_table(gbnx.sample(G, 2000, seed=7))
        order = list(nx.topological_sort(G))
        plan = partial(gbnx.MoveNode.plan, G, order, order[0], nodes - 1, moments, score="ebic")
        yield BenchmarkRow("`MoveNode.plan`", f"{nodes:,} nodes", plan)
