"""Latency: compilation, a command's imports, and a response to Ctrl-C.

python -m benchmarks.latency [compiling] [commands] [interrupts]
"""

import contextlib
import signal
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import networkx as nx
import numpy as np

import gbnx
from benchmarks import untidy
from benchmarks.inputs import SHARED
from benchmarks.processes import run_process
from benchmarks.released import get_release_directory
from gbnx.support import progress

# The events of a kernel's parts lie within its own, so only the outermost count.
_TIMED = """
import atexit, pathlib, sys, time
from numba.core import event
from gbnx.cli import main

class Clock(event.Listener):
    starts, seconds = [], []
    def on_start(self, _):
        self.starts.append(time.thread_time())
    def on_end(self, ended):
        spent = time.thread_time() - self.starts.pop()
        if not self.starts:
            self.seconds.append(f"{ended.data['dispatcher'].py_func.__name__} {spent}")

event.register("numba:compile", Clock())
atexit.register(lambda: pathlib.Path("kernels").write_text("\\n".join(Clock.seconds)))
main(sys.argv[1:])
"""

_COMMANDS = (
    "--help",
    "query model.json v1 --do v0=1",
    "sample model.json -n 5",
    "draw model.json -o model.svg",
    "compare model.json model.json",
    "fit model.json table.csv -o again.json",
    "check model.json table.csv",
)
_INTERRUPT_AFTER_SECONDS = 2.5  # CPU seconds, after which a call is interrupted.


def _list_versions():
    return {"now": Path(gbnx.__file__).parents[1], "release": get_release_directory()}


def time_compilation():
    """Print the CPU seconds of each kernel in a first report, with both versions run at once."""

    def time_first_report(source):
        with tempfile.TemporaryDirectory() as directory:
            report = "report", SHARED / "hitters.txt", "--replicates", 20, "--runs", 1
            command = sys.executable, "-c", _TIMED, *report
            run_process(command, directory, PYTHONPATH=str(source), NUMBA_CACHE_DIR=directory)
            lines = Path(directory, "kernels").read_text().splitlines()
        return [(name, float(seconds)) for name, seconds in map(str.split, lines)]

    with ThreadPoolExecutor() as pool:
        results = pool.map(time_first_report, _list_versions().values())
    for version, kernels in zip(_list_versions(), results, strict=True):
        entry = ", ".join(f"`{name}` {seconds:.1f}" for name, seconds in kernels)
        print(f"| {version} | {sum(seconds for _, seconds in kernels):.1f} s | {entry} |")


def time_commands():
    """Print the CPU seconds and peak memory of small commands, the better of two runs."""
    with tempfile.TemporaryDirectory() as directory:
        model = gbnx.random_network(6, seed=0)
        model = nx.relabel_nodes(model, {node: f"v{i}" for i, node in enumerate(model)})
        gbnx.sample(model, 200, seed=0).to_csv(Path(directory, "table.csv"), index=False)
        save = f"import gbnx, networkx as nx; G = nx.DiGraph({list(model.edges)}); "
        save += "gbnx.save(gbnx.fit(G, gbnx.read_table('table.csv')), 'model.json')"
        run_process(
            [sys.executable, "-c", save], directory, PYTHONPATH=str(get_release_directory())
        )
        for command_line in _COMMANDS:
            command, cells = [sys.executable, "-m", "gbnx", *command_line.split()], []
            for source in _list_versions().values():
                try:
                    seconds, peak = min(
                        run_process(command, directory, PYTHONPATH=str(source)) for _ in "12"
                    )
                    cells.append(f"{seconds:.2f} s, {peak / 1e6:.0f} MB")
                except RuntimeError:
                    cells.append("cannot run")
            print(f"| `{command_line.split()[0]}` | {' | '.join(cells)} |")


def _monitor_call(call):
    """Return a call's CPU seconds, and its longest intervals with no bar and no signal check."""
    ticks = [(time.process_time(), True)]

    def record_tick(*_):
        ticks.append((time.process_time(), bool(progress._running)))
        if ticks[-1][0] - ticks[0][0] > _INTERRUPT_AFTER_SECONDS:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise KeyboardInterrupt

    signal.signal(signal.SIGALRM, record_tick)
    signal.setitimer(signal.ITIMER_REAL, 0.02, 0.02)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            call()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    times, has_bar = map(np.array, zip(*ticks, (time.process_time(), True), strict=True))
    time.sleep(1)  # Any thread that still works now spends CPU time.
    final_interval = time.process_time() - times[-1]
    return times[-1] - times[0], np.diff(times[has_bar]).max(), np.diff(times).max(), final_interval


def _build_long_calls():
    """Return calls by name. Each is long if `is_large`, and otherwise only loads its kernels."""
    G, mixed = untidy.simulate_table("mixed", rows=20_000, nodes=60)
    G = nx.DiGraph(G.edges)
    mixed = mixed[list(G)]
    small_table, rng = mixed[:300], np.random.default_rng(0)
    incomplete = mixed.mask(rng.random(mixed.shape) < 0.2)
    model = gbnx.fit(G, mixed[:2000])
    order = list(nx.topological_sort(G))
    given = mixed.iloc[0][order[-25:]].to_dict()
    wide = gbnx.random_network(1000, seed=0)
    rows = gbnx.sample(wide, 3000, seed=0)
    incomplete_table = rows.mask(rng.random(rows.shape) < 0.2)
    part = wide.subgraph(list(wide)[:60])
    calls = {
        "`learn`, mixed": lambda is_large: gbnx.learn(mixed if is_large else small_table),
        "`fit` by EM, mixed": lambda is_large: (
            is_large and gbnx.fit(G, incomplete, missing="em", seed=0)
        ),
        "`query`, sampled": lambda is_large: (
            is_large and gbnx.query(model, order[:20], given=given)
        ),
        "`sample` given values": lambda is_large: (
            is_large and gbnx.sample(model, 200_000, given=given)
        ),
        "`predict` with missing values, mixed": lambda is_large: (
            is_large and gbnx.predict(model, incomplete)
        ),
        "`predict` with missing values, Gaussian": lambda is_large: (
            is_large and gbnx.predict(wide, incomplete_table)
        ),
        "`check_graph`, Gaussian": lambda is_large: gbnx.check_graph(
            wide if is_large else part, rows
        ),
        "`estimate_effect`, mixed": lambda is_large: (
            is_large and gbnx.estimate_effect(mixed, *numbers)
        ),
        "`bootstrap`, mixed, 2 threads": lambda is_large: gbnx.bootstrap(
            mixed[: 2000 if is_large else 300], replicates=2000 if is_large else 2, n_jobs=2
        ),
    }
    numbers = [node for node in order if mixed[node].nunique() > 100][:2]
    return calls


def time_interrupts():
    """Print each long call's progress latency and interrupt latency."""
    warnings.simplefilter("ignore", gbnx.GbnxWarning)
    for name, call in _build_long_calls().items():
        call(False)
        seconds = _monitor_call(lambda call=call: call(True))
        print(f"| {name} | {' | '.join(f'{entry:.2f}' for entry in seconds)} |")


if __name__ == "__main__":
    jobs = {"compiling": time_compilation, "commands": time_commands, "interrupts": time_interrupts}
    for job_name in sys.argv[1:] or jobs:
        jobs[job_name]()
