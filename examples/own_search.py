"""A search of your own, from the operators: simulated annealing, on a simulated table."""

import math
import random

import networkx as nx

import gbnx


def run_annealing(data, constraints=None, steps=3000):
    """Try random moves, and take a harmful one less and less often."""
    rng = random.Random(0)
    moments = gbnx.Moments.from_table(data)
    G = nx.empty_graph(data.columns, nx.DiGraph)
    G.add_edges_from(constraints.required if constraints else [])
    moves = gbnx.legal_moves(G, constraints)
    for step in range(steps):
        temperature = 20 * 0.005 ** (step / steps)
        move = rng.choice(moves)
        if gbnx.score_change(G, move, moments) > temperature * math.log(rng.random()):
            move.apply(G)
            moves = gbnx.legal_moves(G, constraints)
    return G


if __name__ == "__main__":
    truth = gbnx.random_network(8, degree=3, seed=2)
    table = gbnx.sample(truth, 500, seed=2)
    for search in (run_annealing, gbnx.hill_climb):
        learned = search(table)
        bic, errors = gbnx.score(learned, table), gbnx.shd(truth, learned)
        print(f"{search.__name__}: BIC {bic:.1f}, {errors} errors")
