"""Hill climbing, and the bootstrap around it."""

import time
from functools import partial

import gbnx
from benchmarks.harness import BenchmarkRow
from benchmarks.inputs import CONSTRAINTS, CONSTRAINTS_IN_R, read_real_table, simulate_random_table
from benchmarks.peers import PythonPeer, RPeer

TITLE = "Hill climbing and the bootstrap"

BNLEARN = RPeer("hc(data)")
PYBNESIAN = PythonPeer(
    "PyBNesian",
    "pybnesian.hc(data, pybnesian.GaussianNetworkType(), score='bic', operators=['arcs'])",
    "import pybnesian",
)


class OneThread:
    """The same call with ``n_jobs=1``, as a peer on the wall clock."""

    name = "one thread"

    def __init__(self, call):
        self.call = call

    def measure_seconds(self, data):
        return measure_wall_time(partial(self.call, n_jobs=1))[0]


def measure_wall_time(call):
    """Return the best elapsed time of three calls."""
    times = []
    for _ in range(3):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times), None


def build_hill_climb_row(name, data, peers=(BNLEARN, PYBNESIAN)):
    return BenchmarkRow(
        "`hill_climb`", name, partial(gbnx.hill_climb, data, score="bic"), data, peers
    )


def generate_rows():
    dental = read_real_table("dental.csv")
    yield build_hill_climb_row("dental, 143 × 9", dental)
    yield BenchmarkRow(
        "`hill_climb`",
        "dental, with constraints",
        partial(gbnx.hill_climb, dental, constraints=CONSTRAINTS),
        dental,
        [RPeer("hc(data, whitelist = wl, blacklist = bl)", CONSTRAINTS_IN_R)],
    )
    for nodes in (50, 100, 200):
        yield build_hill_climb_row(f"1,000 × {nodes}", simulate_random_table(nodes, seed=nodes))
    yield build_hill_climb_row("100,000 × 20", simulate_random_table(20, 100_000, seed=1))
    yield build_hill_climb_row("sachs, 7,466 × 11", read_real_table("sachs.tsv"))
    yield build_hill_climb_row("wine, 1,599 × 12", read_real_table("wine-red.tsv"))
    yield build_hill_climb_row("dense, 1,000 × 40", simulate_random_table(40, degree=12, seed=2))
    yield build_hill_climb_row("hubs, 1,000 × 80", simulate_random_table(80, shape="hubs", seed=3))
    yield build_hill_climb_row("wide, 100 × 120", simulate_random_table(120, 100, degree=2, seed=4))
    yield build_hill_climb_row(
        "10,000 × 1,000", simulate_random_table(1000, 10_000, seed=5), peers=()
    )
    table_50 = simulate_random_table(50, seed=6)
    tabu = partial(gbnx.hill_climb, table_50, tabu=10)
    yield BenchmarkRow("`hill_climb(tabu=10)`", "1,000 × 50", tabu, table_50, [RPeer("tabu(data)")])

    def build_bootstrap_call(data, **options):
        return partial(gbnx.bootstrap, data, gbnx.hill_climb, seed=1, progress=False, **options)

    constraint_arguments = 'algorithm = "hc", algorithm.args = list(whitelist = wl, blacklist = bl)'
    peer = RPeer(f"boot.strength(data, R = 200, {constraint_arguments})", CONSTRAINTS_IN_R)
    yield BenchmarkRow(
        "`bootstrap` of `hill_climb`, 200",
        "dental",
        build_bootstrap_call(dental, constraints=CONSTRAINTS),
        dental,
        [peer],
    )
    table_100 = simulate_random_table(100, seed=7)
    peer = RPeer('boot.strength(data, R = 4, algorithm = "hc")', name="bnlearn (4, × 50)", times=50)
    yield BenchmarkRow(
        "`bootstrap` of `hill_climb`, 200",
        "1,000 × 100",
        build_bootstrap_call(table_100),
        table_100,
        [peer],
    )
    yield BenchmarkRow(
        "`bootstrap` of `hill_climb`, 200, two threads",
        "1,000 × 100",
        build_bootstrap_call(table_100, n_jobs=2),
        peers=[OneThread(build_bootstrap_call(table_100))],
        measure=measure_wall_time,
    )
    tall = simulate_random_table(20, 100_000, seed=1)
    peer = RPeer(
        'boot.strength(data, R = 1, algorithm = "hc")', name="bnlearn (1, × 200)", times=200
    )
    yield BenchmarkRow(
        "`bootstrap` of `hill_climb`, 200", "100,000 × 20", build_bootstrap_call(tall), tall, [peer]
    )
