"""The default average beside one `learn`: ``python -m benchmarks.averaging [CACHE_DIRECTORY]``.

Real tables are judged on held-out rows, and simulated ones on their false and missed links.
"""

import sys
import warnings
from itertools import chain

import joblib
import numpy as np
import pandas as pd

import gbnx
from benchmarks.inputs import SHARED
from benchmarks.true_networks import format_title, simulate_case

FOLDS = 5
REPLICATES = {
    "airfoil.tsv": 100,
    "auto-mpg.tsv": 100,
    "dental.csv": 100,
    "galton.tsv": 100,
    "penguins.csv": 100,
    "pima.tsv": 100,
    "wine-red.tsv": 100,
    "sachs.tsv": 100,
    "sachs-conditions.csv": 100,
    "hitters.txt": 30,
    "residential-building.tsv": 20,
}
SIMULATED = [
    *(((12, degree), rows, range(5)) for degree in (0, 2, 4) for rows in (50, 500)),
    ((20, 3), 100, range(2)),
    ("ecoli70", 100, range(1)),
    ("magic-niab", 300, range(1)),
    # These played no part in choosing the rule.
    ((8, 3), 200, range(10, 20)),
    ((14, 1), 2000, range(10, 15)),
    ((30, 0), 20, range(10, 13)),
    ((30, 5), 300, range(10, 12)),
]
"""Networks, rows and seeds."""


def compute_real_losses(name, threshold, replicates):
    """Return each held-out row's log loss and squared error: of `learn` if no `replicates`.

    The error is that of each column predicted from the rest, as a share of its variance.
    """
    data = gbnx.screen_dataset(gbnx.read_table(SHARED / name), missing="drop")
    options = {"replicates": replicates, "threshold": threshold}
    result = gbnx.cross_validate(data, folds=FOLDS, seed=0, progress=False, **options)
    cells = result.predictions
    cells = cells[cells.target.isin(result.summary.rmse.dropna().index)]
    stds = cells.groupby("target")["observed"].transform("std")
    errors = (cells.observed - cells.predicted) / stds
    density = np.concatenate([fold.log_density for fold in result._folds])
    rows = np.concatenate([fold.split.test for fold in result._folds])
    squares = (errors**2).groupby(cells.row, sort=False).mean()
    return pd.DataFrame(
        {"log loss": -density, "squared error": squares.to_numpy()},
        rows if data.groups is None else data.groups[rows],
    )


def format_loss_differences(losses, single):
    """Yield the mean and standard error of each difference. A group counts as one draw."""
    for _, difference in (losses - single).items():
        totals = (difference - difference.mean()).groupby(level=0).sum()
        error = totals.std() * len(totals) ** 0.5 / len(difference)
        yield f"{difference.mean():+z.4f} ± {error:.4f}"


def learn_simulated_case(network, rows, seed):
    """Return the true graph, its table, and the graph and strengths from that."""
    truth, data = simulate_case(network, rows, seed)
    strengths = gbnx.bootstrap(
        data, replicates=50 if len(truth) < 15 else 20, seed=seed, progress=False
    )
    return truth, data, gbnx.learn(data, progress=False), strengths


def build_candidate_graphs(single, strengths):
    return single, gbnx.average(strengths, threshold=0.5), gbnx.average(strengths)


def count_wrong_links(G, truth):
    learned_links, true_links = ({frozenset(arc) for arc in H.edges} for H in (G, truth))
    return len(learned_links - true_links), len(true_links - learned_links)


def main(cache=None):
    warnings.simplefilter("ignore", gbnx.GbnxWarning)
    cached = joblib.Memory(cache, verbose=0).cache
    print("| Table | Log loss: 0.5 | default | Squared error: 0.5 | default |")
    print("|---|" + "--:|" * 4)
    for name, replicates in REPLICATES.items():
        single = cached(compute_real_losses)(name, None, None)
        both = [
            format_loss_differences(
                cached(compute_real_losses)(name, threshold, replicates), single
            )
            for threshold in (0.5, None)
        ]
        print(f"| {name} | {' | '.join(chain(*zip(*both, strict=True)))} |", flush=True)

    print("\n| Network | Rows | Tables | False / missed links: `learn` | 0.5 | default |")
    print("|---|" + "--:|" * 5)
    for network, rows, seeds in SIMULATED:
        counts = []
        for seed in seeds:
            truth, _, *learned = cached(learn_simulated_case)(network, rows, seed)
            counts.append([count_wrong_links(G, truth) for G in build_candidate_graphs(*learned)])
        cells = ("{:.1f} / {:.1f}".format(*mean_counts) for mean_counts in np.mean(counts, axis=0))
        print(
            f"| {format_title(network)} | {rows} | {len(seeds)} | {' | '.join(cells)} |", flush=True
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
