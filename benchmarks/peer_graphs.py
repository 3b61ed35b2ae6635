"""The graphs that peers find. They are slow to get, so they are kept in GBNX_PEER_CACHE."""

import hashlib
import json
import os
import tempfile
from pathlib import Path

import networkx as nx
import pandas as pd

from benchmarks.peers import run_python, run_r

CACHE = Path(os.environ.get("GBNX_PEER_CACHE", Path(tempfile.gettempdir(), "gbnx-peer-graphs")))

_FLOP = """
import flopsearch
start = time.process_time()
found = flopsearch.flop(data.to_numpy(), 2.0, restarts={restarts})
seconds = time.process_time() - start
arcs = [[int(u), int(v)] for u, v in zip(*found.nonzero())]
result = dict(seconds=seconds, arcs=arcs + [[v, u] for u, v in arcs if found[u, v] == 2])
"""
_HC = """
seconds <- sum(system.time(found <- hc(data))[1:2])
result <- list(seconds = seconds, arcs = unname(which(amat(found) == 1, arr.ind = TRUE)) - 1)
"""


def run_flop(data, restarts, recompute=False):
    """Return FLOP's CPDAG at twice BIC's penalty, as its authors advise, and its CPU seconds."""
    return _learn_peer_graph(run_python, _FLOP.format(restarts=restarts), data, recompute)


def run_bnlearn_hc(data):
    """Return the DAG of bnlearn's ``hc``, and its CPU seconds."""
    return _learn_peer_graph(run_r, _HC, data)


def compute_cached(job, data, compute, recompute=False):
    """Return ``compute()``, stored as JSON under the text `job` and the table's contents."""
    contents = pd.util.hash_pandas_object(_round_floats(data), index=False).to_numpy().tobytes()
    path = CACHE / f"{hashlib.sha256(job.encode() + contents).hexdigest()}.json"
    if recompute or not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        temporary_path = path.with_suffix(f".{os.getpid()}")
        temporary_path.write_text(json.dumps(compute()))
        temporary_path.replace(path)
    return json.loads(path.read_text())


def build_graph(arcs, data):
    """Return the graph on the columns of `data` whose `arcs` are given by position."""
    G = nx.empty_graph(data.columns, nx.DiGraph)
    G.add_edges_from((data.columns[u], data.columns[v]) for u, v in arcs)
    return G


def _round_floats(data):
    return data.astype(dict.fromkeys(data.select_dtypes("float"), "float32"))


def _learn_peer_graph(run, code, data, recompute=False):
    result = compute_cached(code, data, lambda: run(code, data), recompute)
    return build_graph(result["arcs"], data), result["seconds"]
