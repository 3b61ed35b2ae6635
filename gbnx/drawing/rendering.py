"""Running Graphviz in this process, through the library that pygraphviz bundles."""

import functools
from collections.abc import Iterator
from contextlib import closing, contextmanager

import pygraphviz

from gbnx.support.graphviz_calls import LOCK, capture_stderr

_PNG_ATTRIBUTES = {"dpi": "160", "size": "25"}  # A larger picture is shrunk to 25 inches.


@contextmanager
def parse_dot(source: str) -> Iterator[pygraphviz.AGraph]:
    """Yield the graph that the DOT `source` describes, while holding the Graphviz lock."""
    with LOCK:
        _load_fonts()
        with closing(pygraphviz.AGraph(string=source)) as graph:
            yield graph


def render_dot(source: str, format: str) -> bytes:
    """Render a DOT `source` whose nodes and edges all have positions."""
    with parse_dot(source) as graph:
        graph.graph_attr.update(_PNG_ATTRIBUTES if format == "png" else {"dpi": "72"})
        graph.has_layout = True
        return graph.draw(format=format)


@functools.cache
def _load_fonts() -> None:
    """Lay out a first label with stderr captured.

    The fontconfig bundled with pygraphviz is older than that of most systems. It prints warnings
    when it first reads their configuration, but still finds the fonts.
    """
    with capture_stderr(), closing(pygraphviz.AGraph(string="graph {a}")) as graph:
        graph.layout("dot")
