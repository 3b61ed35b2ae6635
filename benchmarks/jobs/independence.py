"""Independence tests, Markov blankets, and the learners built on them, all at alpha = 0.05."""

from functools import partial

import gbnx
from benchmarks.harness import BenchmarkRow
from benchmarks.independence_accuracy import BNLEARN_NAMES
from benchmarks.inputs import read_real_table, simulate_random_table
from benchmarks.peers import PythonPeer, RPeer

TITLE = "Independence tests and their learners"

BLANKET_LEARNERS = ("grow_shrink", "iamb", "fast_iamb", "inter_iamb")
PYBNESIAN = {
    "pc": "pybnesian.PC().estimate(pybnesian.LinearCorrelation(data))",
    "mmhc": "pybnesian.MMHC().estimate("
    "pybnesian.LinearCorrelation(data), pybnesian.ArcOperatorSet(), pybnesian.BIC(data))",
}


def build_pybnesian_peer(call):
    return PythonPeer("PyBNesian", call, "import pybnesian")


def build_learner_row(name, label, data, *, peers=("bnlearn", "PyBNesian")):
    available_peers = {"bnlearn": RPeer(f"suppressWarnings({BNLEARN_NAMES[name]}(data))")}
    if name in PYBNESIAN:
        available_peers["PyBNesian"] = build_pybnesian_peer(PYBNESIAN[name])
    call = partial(getattr(gbnx, name), data, alpha=0.05)
    return BenchmarkRow(
        f"`{name}`", label, call, data, [available_peers[p] for p in peers if p in available_peers]
    )


def build_test_row(label, data, k):
    x, y, *given = data.columns[: k + 2]
    call = partial(gbnx.independence_test, data, x, y, given)
    peers = [
        RPeer(f"ci.test(v[1], v[2], v[3:{k + 2}], data = data)", "v <- names(data)"),
        build_pybnesian_peer(f"pybnesian.LinearCorrelation(data).pvalue({x!r}, {y!r}, {given!r})"),
    ]
    return BenchmarkRow("`independence_test`", f"{label}, {k} given", call, data, peers)


def build_blanket_row(label, data):
    call = partial(gbnx.learn_markov_blanket, data, data.columns[0], alpha=0.05)
    peer = RPeer('learn.mb(data, names(data)[1], "iamb")')
    return BenchmarkRow("`learn_markov_blanket`", label, call, data, [peer])


def generate_rows():
    dental, table_50, table_100 = (
        read_real_table("dental.csv"),
        simulate_random_table(50),
        simulate_random_table(100),
    )
    table_1000, tall = simulate_random_table(1000), simulate_random_table(12, 100_000)

    yield build_test_row("dental, 143 × 9", dental, 3)
    yield build_test_row("10,000 × 12", tall[:10_000], 10)
    yield build_test_row("100,000 × 12", tall, 10)
    yield build_blanket_row("dental, 143 × 9", dental)
    yield build_blanket_row("1,000 × 100", table_100)
    yield build_blanket_row("1,000 × 1,000", table_1000)

    for name in BNLEARN_NAMES:
        yield build_learner_row(name, "dental, 143 × 9", dental)
    for name in BLANKET_LEARNERS:
        yield build_learner_row(name, "1,000 × 50", table_50)
    yield build_learner_row("pc", "1,000 × 100", table_100, peers=["PyBNesian"])
    yield build_learner_row("mmhc", "1,000 × 100", table_100)
    for name in BNLEARN_NAMES:
        yield build_learner_row(name, "1,000 × 1,000", table_1000, peers=())

    for label, data in {
        "red wine, 1,599 × 12": read_real_table("wine-red.tsv"),
        "dense, 1,000 × 20": simulate_random_table(20, degree=8),
        "hubs, 1,000 × 30": simulate_random_table(30, shape="hubs"),
        "wide, 50 × 100": simulate_random_table(100, 50, degree=2),
        "tall, 100,000 × 12": tall,
    }.items():
        yield build_learner_row("iamb", label, data)
        yield build_learner_row("pc", label, data, peers=["PyBNesian"])

    call = partial(gbnx.bootstrap, dental, gbnx.grow_shrink, replicates=200, seed=1)
    peer = RPeer('suppressWarnings(boot.strength(data, R = 200, algorithm = "gs"))')
    yield BenchmarkRow(
        "`bootstrap` of `grow_shrink`", "dental, 200 replicates", call, dental, [peer]
    )
