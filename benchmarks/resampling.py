"""`bootstrap` and `cross_validate` with the default learner: time and results beside the release.

The release searches each resample as fully as the whole table, and gbnx more briefly. Both get the
same resamples. The Monte Carlo error is that of a difference between two runs of as many.
"""

import time

import networkx as nx
import numpy as np

import gbnx
from benchmarks.inputs import read_published_network, simulate_table
from benchmarks.released import ReleasePeer

REPLICATES = 100


def generate_networks():
    """Yield networks that played no part in choosing the brief search's settings."""
    yield "degree 3", gbnx.random_network(25, degree=3, seed=201), 300
    yield "hubs", gbnx.random_network(50, degree=4, shape="hubs", seed=202), 1000
    yield "magic-niab", read_published_network("magic-niab"), 600
    yield "degree 4", gbnx.random_network(100, degree=4, seed=203), 1000


def time_both_versions(call, data):
    """Return the value and CPU seconds of `call` in gbnx, and then in the release."""
    code = f"(start := time.process_time(), {call}, time.process_time() - start)[1:]"
    warm = "import time; gbnx.cross_validate(data.iloc[:, :16], folds=2)"
    exec(warm, names := {"gbnx": gbnx, "data": data, "time": time})
    return eval(code, names), ReleasePeer(code, warm).evaluate_call(data)


def main():
    print(
        "| Network | `bootstrap`, times faster | Strengths: RMS difference | Monte Carlo error "
        "| Mean change, true links | False links a resample | `cross_validate`, times faster "
        "| Held-out log-likelihood |\n|---" + "|--:" * 7 + "|"
    )
    for name, truth, rows in generate_networks():
        data = simulate_table(truth, rows)
        call = f"gbnx.bootstrap(data, replicates={REPLICATES}, seed=1).strength.to_numpy()"
        (new, current_seconds), (old, release_seconds) = time_both_versions(call, data)
        links = nx.to_numpy_array(truth.to_undirected(), list(data), weight=None) > 0
        true, mean = links[~np.eye(len(links), dtype=bool)], (new + old) / 2
        is_frequent = np.maximum(new, old) > 0.1
        cells = [
            f"{name}, {rows:,} × {len(truth)}",
            f"{release_seconds / current_seconds:.1f}",
            f"{np.sqrt(np.mean((new - old)[is_frequent] ** 2)):.3f}",
            f"{np.sqrt(np.mean(2 * mean[is_frequent] * (1 - mean[is_frequent]) / REPLICATES)):.3f}",
            f"{np.mean((new - old)[true]):+.3f}",
            f"{old[~true].sum() / 2:.1f} to {new[~true].sum() / 2:.1f}",
        ]
        (new, current_seconds), (old, release_seconds) = time_both_versions(
            "gbnx.cross_validate(data, seed=1).log_likelihood", data
        )
        print(
            "|",
            " | ".join(
                [*cells, f"{release_seconds / current_seconds:.1f}", f"{old:.2f} to {new:.2f}"]
            ),
            "|",
        )


if __name__ == "__main__":
    main()
