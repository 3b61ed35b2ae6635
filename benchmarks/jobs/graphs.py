"""Scores, operators, averaging, and functions of graphs alone."""

from functools import partial

import numpy as np
import pandas as pd

import gbnx
from benchmarks.harness import BenchmarkRow
from benchmarks.inputs import simulate_table
from benchmarks.peers import RPeer

TITLE = "Scores and graphs"


def simulate_strengths(G):
    """Simulate the table that a bootstrap would give if it mostly found `G`."""
    table = pd.MultiIndex.from_product([G, G], names=["from", "to"]).to_frame(index=False)
    table = table[table["from"] != table["to"]]
    arcs = list(zip(table["from"], table["to"], strict=True))
    forward = np.array([G.has_edge(u, v) for u, v in arcs])
    backward = np.array([G.has_edge(v, u) for u, v in arcs])
    return table.assign(
        strength=0.1 + 0.8 * (forward | backward), direction=0.5 + 0.4 * forward - 0.4 * backward
    )


def generate_rows():
    for size in (10, 100, 1000):
        G, H = (gbnx.random_network(size, degree=4, seed=seed) for seed in (1, 2))
        data, text, name = simulate_table(G, 1000), gbnx.to_model_string(G), f"{size:,} nodes"
        graphs = f'text <- "{text}"; g <- model2network(text)\n'
        graphs += f'h <- model2network("{gbnx.to_model_string(H)}")\n'

        def build_row(job, call, in_r=None, data=None, setup="", graphs=graphs, name=name):
            return BenchmarkRow(
                f"`{job}`", name, call, data, [RPeer(in_r, graphs + setup)] if in_r else []
            )

        yield build_row("score", partial(gbnx.score, G, data), "score(g, data)", data)
        move = gbnx.RemoveEdge(*next(iter(G.edges)))
        yield build_row("score_change", partial(gbnx.score_change, G, move, data))
        yield build_row("legal_moves", partial(gbnx.legal_moves, G))
        yield build_row("cpdag", partial(gbnx.cpdag, G), "cpdag(g)")
        yield build_row("shd", partial(gbnx.shd, G, H), "shd(g, h)")
        yield build_row("compare", partial(gbnx.compare, G, H), "compare(g, h, arcs = TRUE)")
        yield build_row("markov_blanket", partial(gbnx.markov_blanket, G, "x1"), 'mb(g, "x1")')
        yield build_row("to_model_string", partial(gbnx.to_model_string, G), "modelstring(g)")
        yield build_row(
            "from_model_string", partial(gbnx.from_model_string, text), "model2network(text)"
        )
        yield build_row(
            "random_dag",
            partial(gbnx.random_dag, size, degree=4),
            f"random.graph(nodes(g), prob = 4 / {size - 1})",
        )
        yield build_row("random_network", partial(gbnx.random_network, size, degree=4))
        yield build_row(
            "average",
            partial(gbnx.average, simulate_strengths(G)),
            "averaged.network(s, 0.5)",
            setup="s <- custom.strength(list(g, g, h), nodes(g), cpdag = FALSE)",
        )
