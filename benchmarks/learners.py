"""The errors and time of each learner at its defaults: ``python -m benchmarks.learners``."""

import time
import warnings

import numpy as np

import gbnx
from benchmarks.true_networks import format_title, simulate_case

LEARNERS = (
    "learn exact_search order_search hill_climb mmhc pc grow_shrink iamb fast_iamb inter_iamb"
)
CASES = (((12, 3), 200), ("ecoli70", 200), ("arth150", 1000), ((50, 8), 1000), ((200, 2), 100))
SEEDS = range(5)


def measure_learner(learner, network, rows):
    """Return the mean errors and CPU time of `learner` on one kind of table."""
    results = []
    for seed in SEEDS:
        truth, data = simulate_case(network, rows, seed)
        if learner is gbnx.exact_search and len(truth) > 24:
            return "–"
        start = time.process_time()
        G = learner(data)
        results.append((time.process_time() - start, gbnx.shd(truth, G)))
    seconds, errors = np.mean(results, axis=0)
    return f"{errors:.0f} ({seconds * 1000:,.0f} ms)"


def main():
    warnings.simplefilter("ignore", gbnx.GbnxWarning)
    heads = [f"{format_title(network)}; {rows:,} rows" for network, rows in CASES]
    print("| Learner |", " | ".join(heads), "|\n|---|" + "--:|" * len(CASES))
    for name in LEARNERS.split():
        learner = getattr(gbnx, name)
        for nodes in (10, 16):  # Load the compiled code first.
            learner(simulate_case((nodes, 3), 200, 0)[1])
        print(
            f"| `{name}` |",
            " | ".join(measure_learner(learner, *benchmark_case) for benchmark_case in CASES),
            "|",
            flush=True,
        )


if __name__ == "__main__":
    main()
