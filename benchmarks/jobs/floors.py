"""What the libraries cost before gbnx does anything: the bounds on its smallest jobs."""

import io
import tempfile
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from matplotlib.figure import Figure
from statsmodels.regression.linear_model import OLS

import gbnx
from benchmarks.harness import BenchmarkRow
from benchmarks.inputs import read_real_table, simulate_random_table

TITLE = "Floors set by the libraries"


def draw_empty_plot():
    figure = Figure(figsize=(5.5, 4), layout="constrained")
    figure.subplots()
    figure.savefig(io.BytesIO(), format="png")


def generate_rows():
    dental = read_real_table("dental.csv")
    values, columns = dental.to_numpy(float), list(dental)
    yield BenchmarkRow(
        "pandas: a table's types and values, and one back",
        "dental",
        lambda: (dental.dtypes, dental.to_numpy(float), pd.DataFrame(values, columns=columns)),
    )
    yield BenchmarkRow(
        "pandas: pick five columns", "dental", partial(dental.take, range(5), axis=1)
    )
    small = np.random.default_rng(0).normal(size=(3, 3))
    yield BenchmarkRow(
        "statsmodels: one OLS fit",
        "3 × 2",
        lambda: OLS(small[:, 0], small[:, 1:], hasconst=False).fit(),
    )
    for size in (10, 100, 500):
        G = gbnx.random_network(size, degree=4, seed=0)
        yield BenchmarkRow("networkx: copy a fitted graph", f"{size} nodes", G.copy)
        order = partial(nx.is_directed_acyclic_graph, G)
        yield BenchmarkRow("networkx: check that it has no cycle", f"{size} nodes", order)
    yield BenchmarkRow("matplotlib: empty axes as a PNG", "", draw_empty_plot)
    with tempfile.TemporaryDirectory() as directory:
        data, path = simulate_random_table(100, 10_000).round(4), Path(directory, "table.csv")
        data.to_csv(path, index=False)
        as_text = pa.csv.ConvertOptions(column_types=dict.fromkeys(data, pa.string()))

        def split_and_cast():
            cells = pa.csv.read_csv(path, pa.csv.ReadOptions(use_threads=False), None, as_text)
            return [column.cast(pa.float64()) for column in cells.columns]

        yield BenchmarkRow(
            "Arrow: split a CSV file into text, and cast it", "10,000 × 100", split_and_cast
        )
