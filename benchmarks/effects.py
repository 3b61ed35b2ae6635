"""The bias, coverage, width and speed of `estimate_effect`, and the level of `check_graph`."""

import argparse
import math
import re
import warnings
import zlib
from functools import partial

import networkx as nx
import numpy as np
import statsmodels.api as sm

import gbnx
from benchmarks import untidy
from benchmarks.effect_designs import DESIGNS, TRUE_GRAPHS
from benchmarks.harness import measure_warm_seconds
from benchmarks.released import ReleasePeer

UNTIDY_KINDS = ("gaussian", "skewed", "typos", "noise", "mixed", "curved", "all")


def compute_regression_width(study):
    """Return the width of the interval of a regression on all columns, where that applies.

    It is least squares, or for a binary outcome the mean risk difference by logistic regression.
    """
    row_count, column_count = study.frame.shape
    if study.dataset or set(study.options) != {"constraints"} or column_count >= row_count:
        return math.nan
    y, design = study.frame["y"], sm.add_constant(study.frame.drop(columns="y"))
    if y.nunique() > 2:
        return np.ptp(sm.OLS(y, design).fit().conf_int().loc["x"])
    fit, gradient = sm.Logit(y, design).fit(disp=False), 0
    for x, sign in ((0, -1), (1, 1)):
        risk = fit.predict(design.assign(x=x))
        gradient += sign * risk * (1 - risk) @ design.assign(x=x) / row_count
    return 2 * 1.96 * math.sqrt(gradient @ fit.cov_params() @ gradient)


def report_designs(trial_count, pattern):
    print("| Design | Bias in standard errors | Coverage | Width against regression |")
    print("|---|--:|--:|--:|")
    for name, simulate in DESIGNS.items():
        if not re.search(pattern, name):
            continue
        records = []
        for seed in range(trial_count):
            study = simulate(np.random.default_rng([zlib.crc32(name.encode()), seed]))
            effect = study.estimate_effect(seed)
            low, high = effect.interval
            error, covers = effect.estimate - study.truth, low <= study.truth <= high
            if effect.ruled_out is not None:
                covers &= not effect.ruled_out[0] < study.truth < effect.ruled_out[1]
            records.append(
                (error, effect.std_error, covers, (high - low) / compute_regression_width(study))
            )
        errors, std_errors, covered, widths = np.transpose(records)
        # A ratio has no mean, and so the bias of an instrument is that of its median.
        bias = np.median(errors) if effect.method == "instrument" else errors.mean()
        width = "" if np.isnan(widths).any() else f"{widths.mean():.2f}"
        cells = name, f"{bias / np.median(std_errors):.2f}", f"{covered.mean():.1%}", width
        print(f"| {' | '.join(cells)} |", flush=True)


def report_graph_checks(trial_count, pattern):
    print("| Table | True graph rejected |")
    print("|---|--:|")
    large_tables = {
        f"25 nodes: {kind}": partial(untidy.simulate_table, kind, "held-out")
        for kind in UNTIDY_KINDS
    }
    for name in filter(partial(re.search, pattern), TRUE_GRAPHS | large_tables):
        rejected = []
        for seed in range(trial_count):
            rng = np.random.default_rng([zlib.crc32(name.encode()), seed])
            G, frame = large_tables[name](seed) if name in large_tables else TRUE_GRAPHS[name](rng)
            check = gbnx.check_graph(nx.DiGraph(nx.to_dict_of_lists(G)), frame, progress=False)
            rejected.append(check.rejected)
        print(f"| {name} | {np.mean(rejected):.1%} |", flush=True)


def simulate_random_query(node_count, row_count, seed):
    """Return a random network, a table from it, and two nodes of which one causes the other."""
    truth = gbnx.random_network(node_count, degree=3, seed=seed)
    pairs = [(u, v) for u in truth for v in truth if u != v and nx.has_path(truth, u, v)]
    endpoints = pairs[np.random.default_rng(seed).integers(len(pairs))]
    return truth, gbnx.sample(truth, row_count, seed=seed), endpoints


def report_random_networks(trial_count, pattern):
    print("| Rows × nodes | True graph | Learner | One learned graph taken as true |")
    print("|---|--:|--:|--:|")
    for row_count, node_count in ((100, 6), (200, 10), (1000, 10)):
        if not re.search(pattern, name := f"{row_count:,} × {node_count}"):
            continue
        covered = []
        for seed in range(row_count, row_count + trial_count):
            truth, data, endpoints = simulate_random_query(node_count, row_count, seed)
            one_graph = nx.empty_graph(data, nx.DiGraph)
            one_graph.add_edges_from(gbnx.learn(data).edges)
            effect = gbnx.total_effect(truth, *endpoints)
            intervals = [
                gbnx.estimate_effect(
                    data, *endpoints, structure=G, contrast=(0, 1), seed=seed
                ).interval
                for G in (truth, gbnx.learn, one_graph)
            ]
            covered.append([low <= effect <= high for low, high in intervals])
        coverages = " | ".join(f"{coverage:.1%}" for coverage in np.mean(covered, axis=0))
        print(f"| {name} | {coverages} |", flush=True)


def generate_timed_queries(kind, node_count):
    """Yield three tables, each with a cause and an outcome, and tiers that put all in order."""
    for seed in range(3):
        truth, data = untidy.simulate_table(kind, "held-out", seed, nodes=node_count)
        pairs = [(u, v) for u in truth for v in truth if u != v and nx.has_path(truth, u, v)]
        endpoints = pairs[np.random.default_rng(seed).integers(len(pairs))]
        yield data, endpoints, gbnx.Constraints(tiers=list(nx.topological_sort(truth)))


def time_effect(data, endpoints, **options):
    return measure_warm_seconds(
        partial(gbnx.estimate_effect, data, *endpoints, seed=1, progress=False, **options)
    )


def time_released_effect(data, endpoints):
    """Return the release's time for 1,000 resamples, by the line through those for 4 and 24."""
    call = "gbnx.estimate_effect(data, *{}, replicates={}, seed=1, progress=False)"
    short_seconds, long_seconds = (
        ReleasePeer(call.format(endpoints, count)).measure_seconds(data) for count in (4, 24)
    )
    return short_seconds + (long_seconds - short_seconds) * 996 / 20


def report_speed(_, pattern):
    print(
        "| Rows × columns | Release (scaled) | Now | Ratio | Least ratio | With tiers "
        "| Mixed | Skewed | Curved |"
    )
    print("|---" + "|--:" * 8 + "|")
    for node_count in (25, 50, 100):
        if not re.search(pattern, name := f"1,000 × {node_count}"):
            continue
        times = np.array(
            [
                (
                    time_released_effect(*query),
                    time_effect(*query),
                    time_effect(*query, constraints=constraints),
                )
                for *query, constraints in generate_timed_queries("gaussian", node_count)
            ]
        )
        released_seconds, current_seconds, tiered_seconds = times.mean(axis=0)
        cells = [
            name,
            f"{released_seconds:.0f} s",
            f"{current_seconds:.2f} s",
            f"{released_seconds / current_seconds:.0f}",
        ]
        cells += [f"{min(times[:, 0] / times[:, 1]):.0f}", f"{tiered_seconds:.3f} s"]
        for kind in ("mixed", "skewed", "curved"):
            seconds = np.mean(
                [time_effect(*query) for *query, _ in generate_timed_queries(kind, node_count)]
            )
            cells.append(f"{seconds:.2f} s ({seconds / current_seconds:.1f} ×)")
        print(f"| {' | '.join(cells)} |", flush=True)


def main():
    reports = {
        "designs": report_designs,
        "checks": report_graph_checks,
        "networks": report_random_networks,
        "speed": report_speed,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=reports)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("-k", default="", help="a pattern that the rows' names must match")
    options = parser.parse_args()
    warnings.simplefilter("ignore", gbnx.GbnxWarning)
    reports[options.table](options.trials, options.k)


if __name__ == "__main__":
    main()
