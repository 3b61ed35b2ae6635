"""Queries on healthcare and sangiovese, beside bnlearn's likelihood weighting at equal error.

Both packages fit the published arcs to the same rows as a conditional Gaussian network, so they
answer the same question. bnlearn's standard error is measured by repeating its query, and its time
is scaled to the number of draws at which three standard errors are 0.5% of a standard deviation.
That is where gbnx stops sampling. The last rows model the costs of healthcare as square roots,
which makes gbnx integrate numerically. bnlearn has no such model.
"""

import networkx as nx
import pandas as pd

import gbnx
from benchmarks.harness import format_duration, time_call
from benchmarks.inputs import SHARED
from benchmarks.peers import run_r

ERROR, DRAWS, REPEATS = 0.005, 20_000, 40

QUESTIONS = {
    "healthcare": [
        ("T", {"A": "old"}),
        ("D", {"T": 3000.0}),
        ("I", {"C": "severe", "T": 4500.0}),
        ("O", {"T": (3000.0, 5000.0)}),
    ],
    "sangiovese": [
        ("GrapeW", {"Treatment": "T1b"}),
        ("SproutN", {"GrapeW": 0.5, "Brix": 0.05}),
        ("BunchN", {"GrapeW": -0.5, "Acid": 0.1, "pH": 0.02, "Anthoc": 0.3, "Polyph": 0.2}),
        ("Brix", {"GrapeW": (0.8, 3.0)}),
    ],
}


def fit_conditional_gaussian(name, kind="gaussian"):
    data = pd.read_csv(SHARED / f"networks/{name}.csv", index_col=0, keep_default_na=False)
    G = nx.DiGraph(pd.read_csv(SHARED / f"networks/{name}-arcs.csv").to_numpy().tolist())
    numeric_columns = set(data.select_dtypes("number"))
    for tail, head in G.edges:
        if (
            tail not in numeric_columns
        ):  # This gives a discrete child its full table of probabilities.
            G.edges[tail, head].update(slopes_by_level=True, sigma_by_level=head in numeric_columns)
    nx.set_node_attributes(G, {v: kind for v in numeric_columns if data[v].min() >= 0}, "kind")
    return gbnx.fit(G, data)


def run_likelihood_weighting(name, node, given):
    """Return bnlearn's mean, its standard error at `DRAWS`, and the seconds for those."""
    values = {k: f"c{v}" if isinstance(v, tuple) else repr(v) for k, v in given.items()}
    evidence = ", ".join(f"{k} = {v}" for k, v in values.items())
    return run_r(f"""
        data <- read.csv("{SHARED}/networks/{name}.csv", row.names = 1, stringsAsFactors = TRUE)
        for (v in names(data)) if (is.integer(data[[v]])) data[[v]] <- as.numeric(data[[v]])
        dag <- empty.graph(names(data))
        links <- read.csv("{SHARED}/networks/{name}-arcs.csv", colClasses = "character")
        arcs(dag) <- as.matrix(links)
        fitted <- bn.fit(dag, data, replace.unidentifiable = TRUE)
        given <- list({evidence})
        ask <- function() {{
          rows <- cpdist(fitted, nodes = "{node}", evidence = given, method = "lw", n = {DRAWS})
          weighted.mean(rows[[1]], attr(rows, "weights"))
        }}
        set.seed(1); ask(); start <- sum(proc.time()[1:2])
        means <- replicate({REPEATS}, ask())
        result <- c(mean(means), sd(means), (sum(proc.time()[1:2]) - start) / {REPEATS})""")


def print_row(label, model, node, given, peer=None):
    def run_query():
        answer = gbnx.query(model, node, given=given)
        return answer.mean[node], answer.std[node], answer.error

    (mean, std, error), (seconds, peak) = run_query(), time_call(run_query)
    cells = [label, f"{node} given {', '.join(given)}", f"{mean:.4g}", f"{error:.1g}"]
    cells += [format_duration(seconds), f"{peak / 1e6:.1f} MB", "", "", ""]
    if peer:
        peer_seconds = peer[2] * (3 * peer[1] / std / ERROR) ** 2
        peer_answer = f"{peer[0]:.4g} ± {peer[1] / REPEATS**0.5:.2g}"
        cells[-3:] = peer_answer, format_duration(peer_seconds), f"{peer_seconds / seconds:,.0f}"
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    print("| Network | Mean of | gbnx | `error` | Time | Memory | bnlearn | Time | Times faster |")
    print("|---|---|--:|--:|--:|--:|--:|--:|--:|")
    for name, questions in QUESTIONS.items():
        model = fit_conditional_gaussian(name)
        for node, given in questions:
            print_row(name, model, node, given, run_likelihood_weighting(name, node, given))
    model = fit_conditional_gaussian("healthcare", "sqrt")
    for node, given in QUESTIONS["healthcare"]:
        print_row("healthcare, roots", model, node, given)


if __name__ == "__main__":
    main()
