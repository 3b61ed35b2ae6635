"""Checking a graph. dagitty is handed the independences that gbnx found, and only tests them."""

from functools import partial

import gbnx
from benchmarks.harness import BenchmarkRow
from benchmarks.inputs import simulate_table
from benchmarks.peers import RSCRIPT_SEM, RPeer

TITLE = "Checking a graph"

SETUP = """
tests <- lapply(strsplit(strsplit("{listed}", ";")[[1]], " "), function(names)
  structure(list(X = names[1], Y = names[2], Z = names[-(1:2)]), class = "dagitty.ci"))
"""


def generate_rows():
    for size in (10, 50, 500):
        G = gbnx.random_network(size, degree=4, seed=1)
        data, peers = simulate_table(G, 1000), []
        tests = gbnx.check_graph(G, data).tests
        if size <= 50:
            listed = ";".join(" ".join([t.x, t.y, *t.given]) for t in tests.itertuples())
            call = 'dagitty::localTests(data = data, tests = tests, type = "cis")'
            peers = [RPeer(call, SETUP.format(listed=listed), "dagitty", program=RSCRIPT_SEM)]
        name = f"1,000 × {size}, {len(tests):,} tests"
        yield BenchmarkRow("`check_graph`", name, partial(gbnx.check_graph, G, data), data, peers)
