"""Timing each row beside the release, with no other peer: ``python -m benchmarks --released``.

Both processes build the same rows in step, each with its own gbnx, and take turns to time them.
"""

import importlib
import re
import warnings

import gbnx
from benchmarks.harness import format_duration, measure_warm_seconds
from benchmarks.processes import measure_process
from benchmarks.released import get_release_worker
from benchmarks.worker import WorkerError

MARGIN = 1.2
"""A row whose time grew by more than this factor is timed twice more, to rule out noise."""


def generate_topic_rows(topic):
    return importlib.import_module(f"benchmarks.jobs.{topic}").generate_rows()


def time_row(row):
    """Time a row as cheaply as will do."""
    if row.measure is measure_process:
        first = row.call()[0]
        return min([first, *(row.call()[0] for _ in range(int(0.3 / first)))])
    return row.measure(row.call)[0] if row.measure else measure_warm_seconds(row.call)


def time_both_versions(row):
    """Return the best seconds of this checkout and of the release, whose ``row`` is the same."""
    current_seconds = release_seconds = float("inf")
    for attempt in range(3):
        release_seconds = min(
            release_seconds, get_release_worker().run("result = slowdowns.time_row(row)")
        )
        current_seconds = min(current_seconds, time_row(row))
        # A process that compiled would flatter the other side, so a large gain is checked too.
        if current_seconds <= MARGIN * release_seconds and (
            attempt or not row.measure or release_seconds <= MARGIN * current_seconds
        ):
            break
    return current_seconds, release_seconds


def compare_with_release(topics, pattern, slow):
    """Print the table. Return 1 if a row is slower by more than the `MARGIN`, and otherwise 0."""
    warnings.simplefilter("ignore", gbnx.GbnxWarning)
    get_release_worker().run("from benchmarks import slowdowns")
    print("| Job | Input | Now | The release | Now / release |\n|---|---|--:|--:|--:|")
    ratios, skipped = {}, []
    for topic in topics:
        get_release_worker().run("rows = slowdowns.generate_topic_rows(topic)", topic=topic)
        for row in generate_topic_rows(topic):
            name = f"{row.job} {row.input}"
            is_selected = re.search(pattern, name)
            try:
                get_release_worker().run("row = next(rows)")
                if is_selected and row.slow and not slow:
                    skipped.append(f"{name}: needs --slow")
                elif is_selected:
                    current_seconds, release_seconds = time_both_versions(row)
                    ratios[name] = current_seconds / release_seconds
                    cells = (
                        row.job,
                        row.input,
                        format_duration(current_seconds),
                        format_duration(release_seconds),
                    )
                    print(f"| {' | '.join(cells)} | {ratios[name]:.2f} |", flush=True)
            except WorkerError as error:
                if is_selected:
                    skipped.append(f"{name}: the release gave {str(error).splitlines()[-1]}")
    slower = [f"{name}: {ratio:.2f}" for name, ratio in ratios.items() if ratio > MARGIN]
    print(f"\n{len(slower)} of {len(ratios)} rows take over {MARGIN} times as long.")
    print(*slower, *(f"Not compared: {reason}" for reason in skipped), sep="\n")
    return int(bool(slower))
