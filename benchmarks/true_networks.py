"""Simulated tables whose true graph is known."""

import gbnx
from benchmarks.inputs import read_published_network, simulate_table

PUBLISHED = ("ecoli70", "magic-niab", "arth150")
NETWORKS = (*PUBLISHED, (50, 4), (50, 8), (100, 4), (100, 8))
"""Published networks by name, and random ones by their nodes and mean degree."""


def simulate_case(network, rows, seed):
    """Return a true graph, and a table simulated from it."""
    if network in PUBLISHED:
        truth = read_published_network(network)
    else:
        truth = gbnx.random_network(network[0], degree=network[1], seed=seed)
    return truth, simulate_table(truth, rows, seed + 10_000)


def format_title(network):
    return network if network in PUBLISHED else "{} nodes, degree {}".format(*network)
