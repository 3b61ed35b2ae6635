"""Wrong links on untidy tables, for `learn`, the release and Tetrad's BOSS.

A wrong link is a missing or an extra one, whatever its direction; ± is a standard error. Tetrad is
told which columns are categories, and gets for each kind the setting that did best on these very
tables. The release takes only numbers, so it gets text as codes.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

import gbnx
from benchmarks import peer_graphs, released, tetrad, untidy
from benchmarks.inputs import SHARED

NETWORKS = ("healthcare", "sangiovese")
COUNTS = ["wrong", "reversed", "compelled"]


def load_published(name):
    """Return a shared conditional Gaussian network's graph, and its table of 1,000 rows."""
    data = pd.read_csv(SHARED / "networks" / f"{name}.csv", index_col=0).reset_index(drop=True)
    truth = nx.empty_graph(data, nx.DiGraph)
    truth.add_edges_from(pd.read_csv(SHARED / "networks" / f"{name}-arcs.csv").to_numpy())
    return truth, data


def count_errors(truth, arcs):
    """Return the `COUNTS` for `arcs`, each a tail, a head, and whether it is compelled."""
    wrong_links = {frozenset((u, v)) for u, v, _ in arcs} ^ set(map(frozenset, truth.edges))
    compelled = [(u, v) for u, v, is_compelled in arcs if is_compelled]
    return len(wrong_links), sum(truth.has_edge(v, u) for u, v in compelled), len(compelled)


def run_learn(truth, data):
    return {"": gbnx.learn(data).edges(data="compelled")}


def run_release(truth, data):
    text = data.select_dtypes(exclude="number")
    coded = data.assign(**{name: pd.factorize(text[name], sort=True)[0] for name in text})
    peer = released.ReleasePeer("list(gbnx.learn(data).edges(data='compelled'))")
    job = f"{released.get_release_directory()} {peer.call} {list(data)}"
    return {"": peer_graphs.compute_cached(job, coded, partial(peer.evaluate_call, coded))}


def run_tetrad(truth, data):
    data = data.astype({node: str for node, levels in truth.nodes(data="levels") if levels})
    arcs_by_setting = {}
    for peer in tetrad.SETTINGS:
        G = peer_graphs.build_graph(
            peer_graphs.compute_cached(peer.name, data, partial(peer.run_search, data))["arcs"],
            data,
        )
        arcs_by_setting[peer.setting] = [(u, v, not G.has_edge(v, u)) for u, v in G.edges]
    return arcs_by_setting


LEARNERS = {"learn": run_learn, "release": run_release, "tetrad": run_tetrad}


def select_best_setting(learner, cases):
    """Return the learner's best setting on the `cases`, and its counts there, a row per case."""
    counts = {}
    for truth, data in cases:
        for setting, arcs in LEARNERS[learner](truth, data).items():
            counts.setdefault(setting, []).append(count_errors(truth, arcs))
    setting = min(counts, key=lambda candidate: np.sum(counts[candidate], axis=0).tolist())
    return setting, pd.DataFrame(counts[setting], columns=COUNTS)


def print_table(title, groups, learners, total=True):
    """Print a line for each group of cases and, with `total`, their sum."""
    print(f"\n| {title} | {' | '.join(learners)} | Best setting |")
    print("|---|" + "--:|" * len(learners) + "---|")
    runs = {learner: [] for learner in learners}
    for name, cases in groups:
        settings, counts = zip(
            *(select_best_setting(learner, cases) for learner in learners), strict=True
        )
        for learner, learner_counts in zip(learners, counts, strict=True):
            runs[learner].append(learner_counts)
        _print_row(
            name,
            [_format_wrong_links([learner_counts]) for learner_counts in counts],
            "".join(settings),
        )
    if total:
        _print_row("**Sum**", map(_format_wrong_links, runs.values()))
    _print_row("Compelled arcs reversed", map(_format_reversed_arcs, runs.values()))


def _format_wrong_links(groups):
    mean = sum(counts.wrong.mean() for counts in groups)
    error = np.sqrt(sum(counts.wrong.sem() ** 2 for counts in groups))
    return f"{mean:g}" if np.isnan(error) else f"{mean:.1f} ± {error:.1f}"


def _format_reversed_arcs(groups):
    sums = pd.concat(groups).sum()
    return f"{sums.reversed} of {sums.compelled} ({sums.reversed / max(sums.compelled, 1):.1%})"


def _print_row(head, cells, note=""):
    print(f"| {head} | {' | '.join(cells)} | {note} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("split", choices=[*untidy.SPLITS, "published"], help=f"published: {', '.join(NETWORKS)}")
    add("--rows", type=int, nargs="+", default=[1000, 200, 5000])
    add("--tables", type=int, help="per kind; by default 6 at 1,000 rows, and otherwise 3")
    add("--nodes", type=int, default=25)
    add("--arcs", type=int, help="by default 1.4 a node")
    add("--kinds", nargs="+", choices=untidy.KINDS, default=untidy.KINDS)
    add("--learners", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    add(
        "--cache",
        type=Path,
        default=peer_graphs.CACHE,
        help="for peers' graphs; or GBNX_PEER_CACHE",
    )
    options = parser.parse_args()
    peer_graphs.CACHE = options.cache
    warnings.simplefilter("ignore", gbnx.GbnxWarning)

    if options.split == "published":
        groups = ((name, [load_published(name)]) for name in NETWORKS)
        print_table("Network", groups, options.learners, total=False)
        return
    for rows in options.rows:
        seeds = range(options.tables or (6 if rows == 1000 else 3))
        table = partial(untidy.simulate_table, rows=rows, nodes=options.nodes, arcs=options.arcs)
        groups = (
            (kind, [table(kind, options.split, seed) for seed in seeds]) for kind in options.kinds
        )
        print_table(f"{rows:,} rows, {len(seeds)} tables a kind", groups, options.learners)


if __name__ == "__main__":
    main()
