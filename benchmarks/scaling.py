"""Plot time against nodes and rows, into docs/images: ``python -m benchmarks.scaling``.

Each size runs in a new process, so that its peak memory, table included, can be read.
"""

import multiprocessing
import resource
import time
from pathlib import Path

from matplotlib.figure import Figure

import gbnx
from benchmarks.inputs import simulate_random_table

PICTURE = Path(__file__).resolve().parents[1] / "docs" / "images" / "scaling.svg"
LEARNERS = ("hill_climb", "learn")
SERIES = {
    "Nodes (2,000 rows, mean degree 2)": {p: (p, 2000) for p in (10, 30, 100, 300, 1000, 5000)},
    "Rows (50 nodes, mean degree 2)": {10**k: (50, 10**k) for k in range(2, 7)},
}


def time_learners(nodes, rows):
    """Return each learner's CPU seconds, and the process's peak bytes after it."""
    data, results = simulate_random_table(nodes, rows, degree=2), {}
    for name in LEARNERS:
        learner = getattr(gbnx, name)
        learner(data.iloc[:100, :20])
        start = time.process_time()
        learner(data)
        seconds = time.process_time() - start
        results[name] = seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    return results


def main():
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for axes, (label, shapes) in zip(figure.subplots(1, 2), SERIES.items(), strict=True):
            results = [pool.apply(time_learners, shape) for shape in shapes.values()]
            for name in LEARNERS:
                axes.loglog(
                    list(shapes), [timings[name][0] for timings in results], "o-", label=name
                )
                for shape, timings in zip(shapes.values(), results, strict=True):
                    seconds, peak = timings[name]
                    print(f"{name} {shape}: {seconds:.3f} s, {peak / 1e9:.2f} GB", flush=True)
            axes.set(xlabel=label, ylabel="CPU seconds")
            axes.grid(alpha=0.3)
            axes.legend()
    figure.suptitle("Time to learn from simulated tables")
    PICTURE.parent.mkdir(exist_ok=True)
    figure.savefig(PICTURE, metadata={"Date": None})


if __name__ == "__main__":
    main()
