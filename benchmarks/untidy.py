"""Simulated tables with a known graph, and the irregularities of real tables.

>>> truth, data = simulate_table("mixed", "tuning", seed=0)

Each of the eight `KINDS` has three variants for tuning and three that are held out, and the seed
cycles through them. No nonlinearity, noise distribution or data entry error is in both splits.
Choose defaults on "tuning" alone. Nothing here calls gbnx, so a table does not change when gbnx
does.
"""

import zlib
from dataclasses import dataclass, replace
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import expit

SPLITS = ("tuning", "held-out")

NOISES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "exponential": lambda rng, n: rng.exponential(size=n),
    "uniform": lambda rng, n: rng.uniform(size=n),
    "t4": lambda rng, n: rng.standard_t(4, size=n),
    "gumbel": lambda rng, n: -rng.gumbel(size=n),
    "lognormal": lambda rng, n: rng.lognormal(sigma=0.6, size=n),
    "laplace": lambda rng, n: rng.laplace(size=n),
    "two humps": lambda rng, n: rng.normal(size=n) + rng.choice([-1.5, 1.5], size=n),
    "arcsine": lambda rng, n: rng.beta(0.5, 0.5, size=n),
    "contaminated": lambda rng, n: rng.normal(size=n) * np.where(rng.random(n) < 0.05, 4, 1),
}
SCALES = {
    "exp": lambda z: np.exp(0.8 * z),
    "mild exp": lambda z: 20 * np.exp(0.5 * z),
    "square": lambda z: np.maximum(z + 3, 0) ** 2,
    "sinh": lambda z: np.sinh(z + 0.5),
    "steep exp": lambda z: 1000 * np.exp(z),
    "shifted exp": lambda z: 5 + np.exp(0.7 * z),
    "cube": lambda z: (z + 2.5) ** 3,
    "softplus": lambda z: np.logaddexp(0, 2 * z),
    "percent": lambda z: 100 * expit(1.2 * z + 1.5),
    "ceiling": lambda z: 100 - 10 * np.exp(-0.6 * z),
}
"""Increasing transforms of a standardized column."""
NONLINEARITIES = {
    "tanh": lambda z: np.tanh(1.5 * z),
    "hinge": lambda z: np.maximum(z, 0),
    "parabola": lambda z: np.clip(z, -3, 3) ** 2,
    "sine": lambda z: np.sin(1.3 * z),
    "plateau": lambda z: np.minimum(z, 0.3),
    "soft step": lambda z: expit(4 * (z - 0.4)),
    "signed root": lambda z: np.sign(z) * np.sqrt(np.abs(z)),
    "growth": lambda z: np.exp(0.8 * np.minimum(z, 2.5)),
    "vee": lambda z: np.abs(z - 0.3),
    "bump": lambda z: np.exp(-((z + 0.3) ** 2) / 2),
}
"""Shapes of an arc, as functions of its standardised tail."""
ENTRY_ERRORS = {
    "times 10": lambda x: x * 10,
    "divided by 10": lambda x: x / 10,
    "times 100": lambda x: x * 100,
    "divided by 100": lambda x: x / 100,
    "times 1000": lambda x: x * 1000,
    "sign": lambda x: -x,
    "code 999": lambda x: 999,
}


@dataclass(frozen=True)
class Variant:
    """How to simulate a table. Each node, arc or cell draws one member of a tuple.

    `graph` is "random", "hubs", "local" or "layers". A `link` is "logit" or "probit", for levels
    with no order, or "ordered". Each level is `balance` times as common as the one before it.
    `coding` is "text" or "numbers". `points` holds the shares of the answers on a Likert scale.
    """

    graph: str = "random"
    slopes: tuple[float, float] = (0.3, 1)
    noises: tuple[str, ...] = ("normal",)
    scales: tuple[str, ...] = ()
    nonlinearities: tuple[str, ...] = ()
    entry_errors: tuple[str, ...] = ()
    errors_per_column: int = 3
    levels: tuple[int, ...] = ()
    link: str = "logit"
    balance: float = 1
    coding: str = "text"
    points: tuple[int, ...] = ()


_GRAPHS = (
    Variant(),
    Variant(graph="hubs"),
    Variant(graph="local"),
    Variant(graph="layers"),
    Variant(graph="hubs", slopes=(0.3, 0.8)),
    Variant(slopes=(0.2, 1.2)),
)
# Six of each: the first three are for tuning.
_FEATURES = {
    "gaussian": [{}] * 6,
    "skewed": [
        {"scales": ("exp",)},
        {"scales": ("mild exp", "square")},
        {"scales": ("exp", "sinh", "square")},
        {"scales": ("steep exp", "cube")},
        {"scales": ("softplus", "percent")},
        {"scales": ("shifted exp", "ceiling", "cube")},
    ],
    "typos": [
        {"entry_errors": ("times 10",)},
        {"entry_errors": ("times 10", "divided by 10")},
        {"entry_errors": ("times 10",), "errors_per_column": 2},
        {"entry_errors": ("times 100", "divided by 100")},
        {"entry_errors": ("sign", "code 999"), "errors_per_column": 4},
        {"entry_errors": ("times 1000", "times 100", "divided by 100"), "errors_per_column": 2},
    ],
    "noise": [
        {"noises": ("exponential", "uniform", "t4")},
        {"noises": ("exponential", "gumbel")},
        {"noises": ("t4", "uniform")},
        {"noises": ("lognormal", "arcsine", "laplace")},
        {"noises": ("two humps", "contaminated")},
        {"noises": ("lognormal", "laplace")},
    ],
    "mixed": [
        {"levels": (2, 3, 4)},
        {"levels": (2, 3), "link": "ordered", "balance": 0.6},
        {"levels": (2, 3, 4), "balance": 0.7, "coding": "numbers"},
        {"levels": (2, 3, 4), "link": "probit", "balance": 0.5},
        {"levels": (2, 4, 5), "link": "probit", "balance": 0.85, "coding": "numbers"},
        {"levels": (2, 2, 3, 4), "link": "ordered", "balance": 0.4},
    ],
    "likert": [
        {"points": (10, 20, 40, 20, 10)},
        {"points": (20, 20, 20, 20, 20)},
        {"points": (5, 15, 25, 35, 20)},
        {"points": (35, 30, 20, 10, 5)},
        {"points": (4, 8, 14, 22, 24, 18, 10)},
        {"points": (15, 30, 35, 20)},
    ],
    "curved": [
        {"nonlinearities": ("tanh", "hinge", "parabola")},
        {"nonlinearities": ("tanh", "sine", "parabola")},
        {"nonlinearities": ("hinge", "sine", "parabola")},
        {"nonlinearities": ("plateau", "growth", "vee")},
        {"nonlinearities": ("soft step", "plateau", "bump")},
        {"nonlinearities": ("signed root", "growth", "vee", "bump")},
    ],
}
_COMBINED_KINDS = ("skewed", "typos", "noise", "mixed", "curved")
_FEATURES["all"] = [
    {name: value for kind in _COMBINED_KINDS for name, value in _FEATURES[kind][i].items()}
    for i in range(6)
]
KINDS = tuple(_FEATURES)


def get_variants(kind, split):
    """Return the three variants of one kind of table in one split."""
    start = 3 * SPLITS.index(split)
    return [replace(_GRAPHS[i], **_FEATURES[kind][i]) for i in range(start, start + 3)]


def simulate_table(kind, split="tuning", seed=0, *, rows=1000, nodes=25, arcs=None):
    """Return a true graph and a table simulated from it, with 1.4 arcs a node by default."""
    entropy = [zlib.crc32(f"{kind} {split}".encode()), seed]
    return simulate_variant(
        get_variants(kind, split)[seed % 3], entropy, rows=rows, nodes=nodes, arcs=arcs
    )


def simulate_variant(variant, seed=0, *, rows=1000, nodes=25, arcs=None):
    """Return a true graph and a table. The graph and its slopes do not depend on `rows`.

    A node records its `levels` (0 for a number), `scale` and `error_rows`, and an arc its
    `nonlinearity`. Neither the names nor the order of the columns reveal the causal order.
    """
    structure_rng, data_rng = np.random.default_rng(seed).spawn(2)
    G = _draw_graph(
        variant.graph, nodes, round(1.4 * nodes) if arcs is None else arcs, structure_rng
    )
    nx.set_node_attributes(G, 0, "levels")
    for node in _draw_subset(G, 1 / 3 if variant.levels else 0, structure_rng):
        G.nodes[node]["levels"] = int(structure_rng.choice(variant.levels))
    numbers = [node for node in G if not G.nodes[node]["levels"]]
    for arc in _draw_subset(
        G.out_edges(numbers), 0.4 if variant.nonlinearities else 0, structure_rng
    ):
        G.edges[arc]["nonlinearity"] = str(structure_rng.choice(variant.nonlinearities))

    values = {}
    for node in G:
        terms = [
            _draw_term(G, parent, node, values[parent], variant, structure_rng)
            for parent in G.pred[node]
        ]
        if levels := G.nodes[node]["levels"]:
            values[node] = _draw_levels(terms, levels, rows, variant, structure_rng, data_rng)
        else:
            noise = _standardize_column(
                NOISES[structure_rng.choice(variant.noises)](data_rng, rows)
            )
            # Standardising each node keeps correlations from growing along the causal order.
            values[node] = _standardize_column(
                sum(terms) + np.sqrt(structure_rng.uniform(0.5, 2)) * noise
            )

    columns = _record_columns(G, values, numbers, variant, structure_rng, data_rng)
    names = {node: f"x{label}" for node, label in enumerate(structure_rng.permutation(nodes))}
    data = pd.DataFrame({names[node]: columns[node] for node in structure_rng.permutation(nodes)})
    return nx.relabel_nodes(G, names), data


def _draw_graph(family, nodes, arcs, rng):
    """Return a DAG on 0, 1, ... in causal order. The family sets the odds of each pair."""
    pairs = np.array(list(combinations(range(nodes), 2)))
    tail, head = pairs.T
    popularity = 1 / (1 + rng.permutation(nodes))
    odds = {
        "random": np.ones(len(pairs)),
        "hubs": (popularity[tail] * popularity[head]) ** 0.8,
        "local": 1 / (head - tail) ** 2,
        "layers": np.where(4 * head // nodes - 4 * tail // nodes == 1, 1, 0.01),
    }[family]
    G = nx.empty_graph(nodes, nx.DiGraph)
    G.add_edges_from(rng.choice(pairs, arcs, replace=False, p=odds / odds.sum()).tolist())
    return G


def _draw_term(G, parent, child, x, variant, rng):
    """Return what a parent with the values `x` adds to its child."""
    slope = rng.choice([-1, 1]) * rng.uniform(*variant.slopes)
    if levels := G.nodes[parent]["levels"]:
        effects = np.arange(levels) if variant.link == "ordered" else rng.permutation(levels)
        return slope * _standardize_column(effects[x])
    if nonlinearity := G.edges[parent, child].get("nonlinearity"):
        return slope * _standardize_column(NONLINEARITIES[nonlinearity](x))
    return slope * x


def _draw_levels(terms, levels, rows, variant, structure_rng, data_rng):
    """Draw a discrete node, whose levels come out in about the variant's shares."""
    shares = variant.balance ** np.arange(levels)
    shares = shares / shares.sum()
    if variant.link == "ordered":
        return _discretize_column(sum(terms) + 0.6 * data_rng.logistic(size=rows), shares)
    # The level of highest utility is taken: with Gumbel noise, that is the multinomial logit.
    utility = (data_rng.gumbel if variant.link == "logit" else data_rng.normal)(size=(rows, levels))
    for term in terms:
        utility += np.outer(term, _standardize_column(structure_rng.permutation(levels)))
    for _ in range(50):
        counts = np.bincount(utility.argmax(axis=1), minlength=levels)
        utility += 0.5 * np.log((shares * rows + 1) / (counts + 1))
    return utility.argmax(axis=1)


def _record_columns(G, values, numbers, variant, structure_rng, data_rng):
    """Return the recorded columns: coded, transformed, discretized, and with entry errors."""
    columns = {}
    for node, x in values.items():
        if levels := G.nodes[node]["levels"]:
            codes = np.arange(levels) + (levels > 2)
            labels = structure_rng.permutation(list("abcdefghij"[:levels]))
            columns[node] = (codes if variant.coding == "numbers" else labels)[x]
        else:
            columns[node] = structure_rng.uniform(3, 8) + x
    for node in _draw_subset(numbers, 0.6 if variant.scales else 0, structure_rng):
        G.nodes[node]["scale"] = scale = str(structure_rng.choice(variant.scales))
        columns[node] = SCALES[scale](values[node])
    for node in _draw_subset(numbers, 0.7 if variant.points else 0, structure_rng):
        columns[node] = 1 + _discretize_column(values[node], variant.points)
    for node in _draw_subset(numbers, 0.5 if variant.entry_errors else 0, structure_rng):
        error_rows = data_rng.choice(len(values[node]), variant.errors_per_column, replace=False)
        G.nodes[node]["error_rows"] = error_rows.tolist()
        for row in error_rows:
            columns[node][row] = ENTRY_ERRORS[data_rng.choice(variant.entry_errors)](
                columns[node][row]
            )
    return columns


def _draw_subset(items, share, rng):
    items = list(items)
    return [items[i] for i in rng.permutation(len(items))[: round(share * len(items))]]


def _discretize_column(x, shares):
    return np.searchsorted(np.quantile(x, np.cumsum(shares)[:-1] / np.sum(shares)), x)


def _standardize_column(x):
    return (x - x.mean()) / (x.std() or 1)
