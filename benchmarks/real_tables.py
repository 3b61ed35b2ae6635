"""`learn` then `fit`, with no options, on real tables, beside the release and bnlearn.

Each table's complete rows are split into five folds, and every figure is from held-out rows.

A density and a probability cannot be compared, and a density can be made as high as one likes on
tied values. So all models are scored by probabilities alone. The line is cut halfway between each
two neighbouring values that a column takes in the whole table, and a cell scores the log of the
probability of its own stretch, given its parents. The outer stretches run to infinity, so a peer
loses nothing by predicting a negative value, or 1.3 for a yes/no. No cell scores under -30.

Intervals are those of each continuous node given its parents. A simulated row is impossible if it
has a negative value in a column that has none, or a new value in one of text or of two values.
bnlearn gets the best of its settings on the same rows. The ± is the standard error over rows.
"""

import argparse
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.stats import norm

import gbnx
from benchmarks import inputs, peer_graphs, released
from benchmarks.peers import run_r
from gbnx.data.dataset import Dataset
from gbnx.families.registry import read_node_model
from gbnx.graphs.level_attribute import get_graph_levels

TUNING = ("airfoil.tsv", "auto-mpg.tsv", "hitters.txt", "pima.tsv", "sachs.tsv")
HELD_OUT = (
    "dental.csv",
    "galton.tsv",
    "penguins.csv",
    "residential-building.tsv",
    "sachs-conditions.csv",
    "wine-red.tsv",
)
FOLDS, FLOOR = 5, -30.0

_RELEASE = """
train, test = data[data.held_out == 0].iloc[:, :-1], data[data.held_out == 1].iloc[:, :-1]
model = gbnx.fit(gbnx.learn(train), train)
def normal(node):
    mean = model.nodes[node]["intercept"] + 0 * test[node]
    mean += sum(arc["coefficient"] * test[parent] for parent, arc in model.pred[node].items())
    return {"mean": mean.tolist(), "sd": model.nodes[node]["sigma"]}
"""
_BNLEARN = """
held_out <- data$held_out == 1
data$held_out <- NULL
names(data) <- paste0("x", seq_along(data))
for (j in c({factors})) data[[j]] <- factor(data[[j]])
train <- data[!held_out, ]; test <- data[held_out, ]
model <- bn.fit({search}(train), train, replace.unidentifiable = TRUE)
result <- unname(lapply(names(data), function(name) {{
  node <- model[[name]]
  if (is.factor(data[[name]]))
    return(list(p = exp(c(logLik(model, test, nodes = name, by.sample = TRUE)))))
  by <- node$parents[node$dparents]
  sd <- if (length(by)) node$sd[as.integer(interaction(test[by]))] else node$sd
  list(mean = predict(model, name, test), sd = unname(sd))
}}))
"""


def read_folds(name):
    """Return a table's complete rows, and the flags on each fold's.

    Identifiers are left out, and so are columns that others determine in some fold.
    """
    separator = "," if name.endswith(".csv") else "\t"
    table = pd.read_csv(inputs.SHARED / name, sep=separator, na_values="*").dropna()
    table = table.drop(columns="family", errors="ignore").reset_index(drop=True)
    folds = np.random.default_rng(0).permutation(len(table)) % FOLDS
    masks = [folds == fold for fold in range(FOLDS)]
    for held_out in masks:
        table = table[inputs.drop_collinear_columns(encode_levels(table)[~held_out]).columns]
    return table, masks


def encode_levels(table):
    text = table.select_dtypes(exclude="number")
    return table.assign(**{name: pd.factorize(text[name], sort=True)[0] for name in text})


def compute_cell_intervals(column, held_out):
    """Return the lower and upper ends of the stretch that each held-out cell stands for."""
    values, codes = np.unique(column, return_inverse=True)
    cuts = np.concatenate([[-np.inf], (values[1:] + values[:-1]) / 2, [np.inf]])
    return cuts[codes[held_out]], cuts[codes[held_out] + 1]


def compute_floored_log(probability):
    return np.log(np.fmax(probability, np.exp(FLOOR)))


def score_peer_predictions(nodes, numbers, held_out):
    """Return each held-out row's score, given each node's probabilities or normal distributions."""
    total = 0
    for node, name in zip(nodes, numbers, strict=True):
        node = {key: pd.to_numeric(np.ravel(value), errors="coerce") for key, value in node.items()}
        if "p" not in node:
            with np.errstate(all="ignore"):
                low, high = (compute_cell_intervals(numbers[name], held_out) - node["mean"]) / node[
                    "sd"
                ]
            node["p"] = norm.cdf(high) - norm.cdf(low)
        total += compute_floored_log(node["p"])
    return total


def score_release(table, held_out):
    numbers = encode_levels(table)
    data = numbers.assign(held_out=held_out.astype(int))
    peer = released.ReleasePeer("[normal(node) for node in train]", _RELEASE)
    nodes = peer_graphs.compute_cached(
        f"{released.get_release_directory()} {_RELEASE}", data, partial(peer.evaluate_call, data)
    )
    return {"": score_peer_predictions(nodes, numbers, held_out)}


def score_bnlearn(table, held_out):
    """Return the scores of all-Gaussian networks, and of conditional Gaussian ones."""
    numbers = encode_levels(table)
    data = numbers.assign(held_out=held_out.astype(int))
    discrete = (table.nunique() == 2) | ~table.columns.isin(table.select_dtypes("number").columns)
    forms = {"Gaussian": ""}
    if discrete.any():
        forms["conditional Gaussian"] = ", ".join(map(str, np.flatnonzero(discrete) + 1))
    scores = {}
    for form, factors in forms.items():
        for search in ("hc", "tabu") if table.shape[1] < 50 else ("hc",):
            code = _BNLEARN.format(factors=factors, search=search)
            nodes = peer_graphs.compute_cached(code, data, partial(run_r, code, data))
            scores[f"{search}, {form}"] = score_peer_predictions(nodes, numbers, held_out)
    return scores


def score_gbnx(table, held_out):
    """Return the held-out rows' scores, which cells their intervals cover, and simulated rows."""
    train = table[~held_out]
    model = gbnx.fit(gbnx.learn(train), train)
    values = Dataset(table).recoded(levels := get_graph_levels(model)).to_frame()
    lowest = {v: 0 if kind in ("log", "sqrt") else -np.inf for v, kind in model.nodes(data="kind")}
    score, covered = 0, []
    for name in table:
        node = read_node_model(model, name)
        cells, parent_values = (
            values[name][held_out].to_numpy(),
            values[held_out][list(node.parents)],
        )
        # A negative value gets the least score in its own node, and counts as 0 for its children.
        parent_values = np.maximum(
            parent_values.to_numpy(), [lowest[parent] for parent in node.parents]
        ).T
        if name in levels:
            score += compute_floored_log(np.exp(node.log_density(cells, parent_values)))
        elif not np.any(node.compute_sigma(parent_values)):  # An exact product of other columns.
            score += compute_floored_log(1.0 * np.isclose(node.mean(parent_values), cells))
        else:
            low, high = (
                node.cdf(end, parent_values)
                for end in compute_cell_intervals(values[name], held_out)
            )
            score += compute_floored_log(high - low)
            covered += [
                (node.quantile(0.025, parent_values) <= cells)
                & (cells <= node.quantile(0.975, parent_values))
            ]
    return score, np.ravel(covered), gbnx.sample(model, 2000, seed=0)


def flag_impossible_rows(rows, table):
    """Flag rows with a negative value, or a new value in a column of text or of two values."""
    flags = np.zeros(len(rows), bool)
    for name, column in table.items():
        if column.nunique() == 2 or not pd.api.types.is_numeric_dtype(column):
            flags |= ~rows[name].isin(column.unique())
        elif column.min() >= 0:
            flags |= rows[name] < 0
    return flags


def report_table(name):
    table, masks = read_folds(name)
    runs = zip(*(score_gbnx(table, mask) for mask in masks), strict=True)
    scores, covered, simulated = map(list, runs)
    gbnx_scores = np.concatenate(scores)
    cells = [name, "tuning" if name in TUNING else "held out", f"{gbnx_scores.mean():.2f}"]
    for peer in (score_release, score_bnlearn):
        folds = [peer(table, mask) for mask in masks]
        gains = {
            key: gbnx_scores - np.concatenate([fold[key] for fold in folds]) for key in folds[0]
        }
        setting, gain = min(gains.items(), key=lambda item: item[1].mean())
        cells.append(f"{gain.mean():+.2f} ± {gain.std() / len(gain) ** 0.5:.2f}")
    impossible_share = flag_impossible_rows(pd.concat(simulated, ignore_index=True), table).mean()
    cells += [setting, f"{np.concatenate(covered).mean():.1%}", f"{impossible_share:.1%}"]
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=[*TUNING, *HELD_OUT], help="in shared/data")
    names = parser.parse_args().tables
    warnings.simplefilter("ignore", gbnx.GbnxWarning)
    print(
        "| Table | Use | Log score per row | Above the release | Above bnlearn | Its best setting "
        "| 95% intervals cover | Impossible rows |\n|---|---|--:|--:|--:|---|--:|--:|"
    )
    for name in names:
        report_table(name)


if __name__ == "__main__":
    main()
