"""Reading tables, storing networks, and each command as a whole process."""

import sys
import tempfile
from functools import cache, partial
from pathlib import Path

import networkx as nx
import pyarrow as pa
import pyarrow.csv

import gbnx
from benchmarks.harness import BenchmarkRow
from benchmarks.inputs import EXAMPLES, SHARED, simulate_random_table
from benchmarks.peers import PythonPeer, RPeer
from benchmarks.processes import measure_process, run_process

TITLE = "Files and commands"


def generate_rows():
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        yield from _generate_read_rows(directory)
        yield from _generate_storage_rows(directory)
        yield from _generate_command_rows(directory)


@cache
def _simulate_table(rows, columns):
    return simulate_random_table(columns, rows).round(4)


def _generate_read_rows(directory):
    def build_reader_peers(path, r_call, pandas_call):
        peers = [PythonPeer("pandas", f"pd.{pandas_call.format(repr(str(path)))}")]
        return [*peers, RPeer(r_call.format(repr(str(path))), name="R")] if r_call else peers

    as_csv = ("read.csv({})", "read_csv({})")
    dental = SHARED / "dental.csv"
    yield BenchmarkRow(
        "`read_table`",
        "dental",
        partial(gbnx.read_table, dental),
        peers=build_reader_peers(dental, *as_csv),
    )
    for label, shape in {
        "10,000 × 100": (10_000, 100),
        "100,000 × 100": (100_000, 100),
        "tall, 1,000,000 × 5": (1_000_000, 5),
        "wide, 200 × 5,000": (200, 5_000),
    }.items():
        path = directory / "table.csv"
        pa.csv.write_csv(pa.table(_simulate_table(*shape)), path)
        peers = build_reader_peers(path, *as_csv)
        yield BenchmarkRow(
            "`read_table`", f"CSV, {label}", partial(gbnx.read_table, path), peers=peers
        )

    data = _simulate_table(10_000, 100)
    data.to_csv(path := directory / "european.csv", index=False, sep=";", decimal=",")
    peers = build_reader_peers(path, "read.csv2({})", "read_csv({}, sep=';', decimal=',')")
    yield BenchmarkRow(
        "`read_table`", "decimal commas, 10,000 × 100", partial(gbnx.read_table, path), peers=peers
    )
    data.to_parquet(path := directory / "table.parquet")
    yield BenchmarkRow("`read_table`", "Parquet, 10,000 × 100", partial(gbnx.read_table, path))
    data[:1000].to_excel(path := directory / "table.xlsx", index=False)
    yield BenchmarkRow("`read_table`", "xlsx, 1,000 × 100", partial(gbnx.read_table, path))

    for name in ("hitters.txt", "residential-building.tsv"):
        yield BenchmarkRow(
            "`screen`", Path(name).stem, partial(gbnx.screen, gbnx.read_table(SHARED / name))
        )
    for shape in (10_000, 100), (100_000, 100):
        yield BenchmarkRow(
            "`screen`", "{:,} × {}".format(*shape), partial(gbnx.screen, _simulate_table(*shape))
        )


def _generate_storage_rows(directory):
    for nodes in 10, 1_000, 10_000:
        model = gbnx.random_network(nodes, degree=4, seed=0)
        for suffix in "json", "graphml":
            gbnx.save(model, path := directory / f"stored.{suffix}")
            label = f"{suffix}, {nodes:,} nodes"
            yield BenchmarkRow("`save`", label, partial(gbnx.save, model, path))
            yield BenchmarkRow("`load`", label, partial(gbnx.load, path))


def _generate_command_rows(directory):
    def build_command_row(label, *arguments, slow=False):
        call = partial(run_process, [sys.executable, "-m", "gbnx", *arguments], directory)
        return BenchmarkRow(
            f"`gbnx {arguments[0]}`", label, call, measure=measure_process, slow=slow
        )

    yield build_command_row("", "--help")
    dental, constraint_options = SHARED / "dental.csv", ("-c", EXAMPLES / "malocclusion.toml")
    _simulate_table(10_000, 100).to_csv(large := directory / "large.csv", index=False)
    for label, table, constraints in (
        ("dental", dental, constraint_options),
        ("10,000 × 100", large, ()),
    ):
        data = gbnx.read_table(table)
        drawn = nx.empty_graph(data, nx.DiGraph)  # No direction is open, so --do has an answer.
        drawn.add_edges_from(gbnx.hill_climb(data).edges)
        gbnx.save(gbnx.fit(drawn, data), directory / "model.json")
        first, last = data.columns[[0, -1]]
        yield build_command_row(label, "learn", table, *constraints, "-o", "graph.json")
        yield build_command_row(label, "fit", "model.json", table, "-o", "refitted.json")
        yield build_command_row(
            label, "query", "model.json", "--given", f"{first}<0", "--do", f"{last}=1"
        )
        yield build_command_row(f"{label}, 100,000 draws", "sample", "model.json", "-n", 100_000)
        yield build_command_row(label, "draw", "model.json")
        yield build_command_row(label, "compare", "model.json", "model.json", "--cpdag")
    yield build_command_row("10,000 × 100", "report", large, "--seed", 1, slow=True)
