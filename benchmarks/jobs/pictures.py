"""Drawings and plots, each as far as its file, and the report."""

import io
import tempfile
from functools import partial
from pathlib import Path

import matplotlib
import networkx as nx
from matplotlib import pyplot

import gbnx
from benchmarks.harness import BenchmarkRow
from benchmarks.inputs import read_published_network, read_real_table, simulate_random_table
from benchmarks.peers import RPeer

TITLE = "Pictures and the report"


def generate_rows():
    matplotlib.use("Agg")
    with tempfile.TemporaryDirectory() as name:
        yield from _generate_drawing_rows(Path(name))
        yield from _generate_plot_rows()
        yield from _generate_report_rows(Path(name))


def _generate_drawing_rows(directory):
    def build_save_call(suffix, draw, *graphs):
        return lambda: draw(*graphs).save(directory / f"picture.{suffix}")

    graphs = {f"{n:,} nodes": gbnx.random_network(n, degree=3, seed=0) for n in (10, 100, 1000)}
    for name, G in graphs.items():
        yield BenchmarkRow("`draw`, HTML", name, build_save_call("html", gbnx.draw, G))
        other = nx.DiGraph(list(G.edges)[5:])
        yield BenchmarkRow(
            "`draw_comparison`, SVG", name, build_save_call("svg", gbnx.draw_comparison, G, other)
        )
    yield BenchmarkRow(
        "`draw`, PNG", "10 nodes", build_save_call("png", gbnx.draw, graphs["10 nodes"])
    )
    for name, G in {
        "arth150": read_published_network("arth150"),
        "dense, 50 nodes of degree 20": gbnx.random_dag(50, degree=20, seed=0),
        "a hub with 500 children": nx.DiGraph((0, child) for child in range(1, 501)),
    }.items():
        yield BenchmarkRow("`draw`, SVG", name, build_save_call("svg", gbnx.draw, G))


def _generate_plot_rows():
    def build_row(name, label, *arguments, data=None, in_r=None):
        def render_plot():
            figure = getattr(gbnx.plot, name)(*arguments).figure
            figure.savefig(io.BytesIO(), format="png")
            pyplot.close(figure)

        peers = [RPeer(f'png("plot.png", 550, 400); {in_r}; dev.off()', name="R")] if in_r else []
        return BenchmarkRow(f"`plot.{name}`, PNG", label, render_plot, data, peers)

    for width in (10, 100, 1000):
        data = simulate_random_table(width)
        heat_map = "heatmap(cor(data), symm = TRUE)"
        yield build_row("correlations", f"1,000 × {width:,}", data, data=data, in_r=heat_map)
        strengths = gbnx.bootstrap(data, gbnx.hill_climb, replicates=2, seed=0, progress=False)
        yield build_row("strengths", f"{width:,} nodes", strengths)
    for length in (200, 10_000, 100_000):
        data, label = simulate_random_table(4, length, degree=3), f"{length:,} rows"
        model = gbnx.fit(nx.DiGraph([("x0", "x1")]), data)
        yield build_row("pairs", f"{length:,} × 4", data, data=data, in_r="pairs(data)")
        line = "plot(x1 ~ x0, data); abline(lm(x1 ~ x0, data))"
        yield build_row("scatter", label, data, "x0", "x1", data=data, in_r=line)
        yield build_row(
            "box", label, data, "x1", "x0", data=data, in_r="boxplot(x1 ~ x0 > 0, data)"
        )
        yield build_row("residuals", label, model, data, "x1")
        yield build_row("qq", label, model, data, "x1")
        yield build_row("predictions", label, gbnx.cross_validate(data, model, seed=0), "x1")


def _generate_report_rows(directory):
    write = partial(
        gbnx.write_report, read_real_table("sachs.tsv"), directory / "report.html", progress=False
    )
    yield BenchmarkRow("`write_report`", "sachs, 7,466 × 11", write)
