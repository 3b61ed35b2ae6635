"""Imports run one way: between packages, and between files."""

import ast
from pathlib import Path

import networkx as nx
import pytest

import gbnx

LAYERS = [
    *("support", "data", "graphs", "io", "features", "regressions", "families", "model_selection"),
    *("scores", "search", "fitting", "inference", "effects", "validation", "drawing", "plot"),
    *("report", "cli"),
]


@pytest.fixture(scope="module")
def import_graph():
    """An edge from each module of a subpackage to each that it imports, lazily or not."""
    root = Path(gbnx.__file__).parent
    paths = {
        ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in root.glob("*/**/*.py")
    }
    graph = nx.DiGraph()
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                names = [f"{node.module}.{alias.name}" for alias in node.names]
                names = [name if name in paths else node.module for name in names]
            else:
                names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            graph.add_edges_from((module, name) for name in names if name in paths)
    assert graph.has_edge("gbnx.data.dataset", "gbnx.support.errors")
    return graph


def test_no_package_imports_a_later_layer(import_graph):
    def get_rank(module):
        return LAYERS.index(module.split(".")[1])

    assert [edge for edge in import_graph.edges if get_rank(edge[0]) < get_rank(edge[1])] == []


def test_no_files_import_each_other(import_graph):
    components = nx.strongly_connected_components(import_graph)
    assert [sorted(component) for component in components if len(component) > 1] == []
