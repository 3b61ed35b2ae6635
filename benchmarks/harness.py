"""Timing one job beside its peers."""

import sys
import time
import tracemalloc
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd
from numba.core.event import install_recorder

HEADER = "| Job | Input | gbnx | Peak memory | Peers | Times faster |\n|---|---|--:|--:|---|--:|"


@dataclass
class BenchmarkRow:
    """A public `call` to time, and the `peers` that do the same job on `data`.

    A peer has a `name` and ``measure_seconds(data)``. `measure` replaces `time_call`, as for a
    whole process. A `slow` row takes ten seconds or more.
    """

    job: str
    input: str
    call: Callable[[], object]
    data: pd.DataFrame | None = None
    peers: Sequence = ()
    measure: Callable[[Callable], tuple[float, float | None]] | None = None
    slow: bool = False


def measure_cpu_seconds(call, rounds=5, length=0.1):
    """Return the best CPU time of up to `rounds` of `length` seconds, as peers are timed."""
    best, start_time = float("inf"), time.process_time()
    for _ in range(rounds):
        start, calls = time.process_time(), 0
        while time.process_time() - start < length:
            call()
            calls += 1
        best = min(best, (time.process_time() - start) / calls)
        if time.process_time() - start_time > 1:
            break
    return best


def time_call(call):
    """Return warm CPU seconds, and the most bytes that the call holds beyond its input."""
    start = time.process_time()
    call()
    first = time.process_time() - start
    seconds = first if first > 20 else measure_cpu_seconds(call)
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


def measure_warm_seconds(call):
    """Return warm CPU seconds cheaply: a long call that loads and compiles nothing is made once."""
    modules, start = len(sys.modules), time.process_time()
    with install_recorder("numba:compiler_lock") as compiler:
        call()
    first = time.process_time() - start
    if first > 0.1 and len(sys.modules) == modules and not compiler.buffer:
        return first
    first = measure_cpu_seconds(call, 1, 0.02)
    return first if first > 0.1 else min(first, measure_cpu_seconds(call, 2, 0.02))


def format_duration(seconds):
    """Write a time with three significant digits."""
    value, unit = (seconds * 1000, "ms") if seconds < 0.9995 else (seconds, "s")
    return f"{float(f'{value:.3g}'):g} {unit}"


def measure_row(row):
    """Return the row of the Markdown table."""
    seconds, peak = (row.measure or time_call)(row.call)
    peers = [(peer.name, peer.measure_seconds(row.data)) for peer in row.peers]
    ratios = [peer_seconds / seconds for _, peer_seconds in peers]
    cells = [
        row.job,
        row.input,
        format_duration(seconds),
        "" if peak is None else f"{peak / 1e6:,.1f} MB",
        ", ".join(f"{name} {format_duration(peer_seconds)}" for name, peer_seconds in peers),
        ", ".join(f"{ratio:,.{int(ratio < 10)}f}" for ratio in ratios),
    ]
    return f"| {' | '.join(cells)} |"
