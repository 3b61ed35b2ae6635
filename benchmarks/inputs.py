"""The tables that benchmarks run on. All but the shared real tables are simulated."""

import json
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

import gbnx

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
# Those of the gbnx being timed, which may be the release.
EXAMPLES = Path(gbnx.__file__).resolve().parents[1] / "examples"
FEATURES = ["dANB", "dPPPM", "dIMPA", "dCoA", "dGoPg", "dCoGo"]

CONSTRAINTS = gbnx.Constraints(
    tiers=["dT", "Treatment", "Growth", FEATURES],
    forbidden=[("dT", "Treatment")],
    required=[("dANB", "dIMPA"), ("dPPPM", "dIMPA"), ("dT", "Growth")],
)
CONSTRAINTS_IN_R = """
bl <- rbind(tiers2blacklist(list("dT", "Treatment", "Growth", names(data)[1:6])),
            c("dT", "Treatment"))
wl <- matrix(c("dANB", "dIMPA", "dPPPM", "dIMPA", "dT", "Growth"), ncol = 2, byrow = TRUE)
"""


def read_real_table(name):
    """Read a shared table, such as "dental.csv", keeping its complete, numeric columns."""
    table = pd.read_csv(SHARED / name, sep="," if name.endswith(".csv") else "\t")
    return table.select_dtypes("number").dropna(axis=1)


def as_linear_gaussian(table):
    """Return `table` with its 0/1 columns taken as numeric, as the peers and 0.1.0 take them."""
    return gbnx.Dataset(table, kinds="gaussian") if hasattr(gbnx, "Dataset") else table


def drop_collinear_columns(data):
    """Drop each column that is a linear function of earlier ones."""
    values, kept = ((data - data.mean()) / data.std()).to_numpy(), []
    for j, column in enumerate(values.T):
        residual = column - values[:, kept] @ np.linalg.lstsq(values[:, kept], column)[0]
        if residual.var() > 1e-10:
            kept.append(j)
    return data.iloc[:, kept]


def read_published_network(name):
    """Read "ecoli70", "magic-niab" or "arth150" as a fitted graph."""
    model = nx.DiGraph()
    nodes = json.loads((SHARED / "networks" / f"{name}.json").read_text())["cpds"]
    for node, cpd in nodes.items():
        intercept = cpd["coefficients"]["(Intercept)"][0]
        model.add_node(node, intercept=intercept, sigma=cpd["variance"][0] ** 0.5)
    for node, cpd in nodes.items():
        for parent in cpd["parents"]:
            model.add_edge(parent, node, coefficient=cpd["coefficients"][parent][0])
    return model


def simulate_table(model, rows, seed=0):
    """Draw rows, then standardise and shuffle the columns so that neither betrays the order."""
    data = gbnx.sample(model, rows, seed=seed)
    return ((data - data.mean()) / data.std()).sample(frac=1, axis=1, random_state=seed)


def add_missing_values(data, share=0.2):
    """Mask a `share` of the cells, at random."""
    return data.mask(np.random.default_rng(0).random(data.shape) < share)


def simulate_random_table(nodes, rows=1000, *, degree=4, seed=0, **options):
    """Simulate from a random network."""
    return simulate_table(
        gbnx.random_network(nodes, degree=degree, seed=seed, **options), rows, seed
    )
