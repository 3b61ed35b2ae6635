import copy
import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pygraphviz
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.image import imread

import gbnx
from tests.drawing.browser import SPECIAL_NAMES


def find_elements(drawing, kind):
    """Return the groups of the SVG that are nodes or edges of the network."""
    groups = ElementTree.fromstring(drawing.to_svg()).iterfind(".//{*}g")
    return [g for g in groups if g.get("class").startswith(kind) and "mark" not in g.get("class")]


def read_text(element):
    """Graphviz keeps runs of spaces by writing them as unbreakable ones."""
    return "".join(text.text for text in element.iterfind("{*}text")).replace("\xa0", " ")


def read_arcs(drawing):
    """Read the picture as a person would: each line runs from the box it starts at."""
    boxes = [(read_text(node), *get_corners(node)) for node in find_elements(drawing, "node")]

    def find_nearest_node(point):
        distances = [np.hypot(*(np.clip(point, low, high) - point)) for _, low, high in boxes]
        assert min(distances) < 8
        return boxes[np.argmin(distances)][0]

    drawn_arcs = []
    for edge in find_elements(drawing, "edge"):
        path, head = edge.find("{*}path"), edge.find("{*}polygon")
        curve = parse_points(path.get("d"))
        tip = curve[-1] if head is None else parse_points(head.get("points"))[1]
        style = path.attrib | {"head": None if head is None else head.get("fill")}
        drawn_arcs.append(
            (
                find_nearest_node(curve[0]),
                find_nearest_node(tip),
                style | {"label": read_text(edge)},
            )
        )
    return drawn_arcs


def parse_points(text):
    return np.array(text.translate(str.maketrans("MC,", "   ")).split(), float).reshape(-1, 2)


def get_corners(node):
    outline = parse_points(node.find("{*}path").get("d"))
    return outline.min(axis=0), outline.max(axis=0)


def test_special_characters_stay_text_and_keep_their_arcs():
    names = [*SPECIAL_NAMES, "<x>", "x", "node", "graph", r"\N", "n0_0", 'q\\"', "a -> b;"]
    G = nx.DiGraph(itertools.pairwise(names))
    drawing = gbnx.draw(G, title="<i>&amp;\\", groups={"</svg>\\": [0]})
    assert {arc[:2] for arc in read_arcs(drawing)} == {(str(u), str(v)) for u, v in G.edges}
    texts = [text.text for text in ElementTree.fromstring(drawing.to_svg()).iterfind(".//{*}text")]
    assert sorted(texts) == sorted([*map(str, names), "<i>&amp;\\", "</svg>\\"])


@given(st.text(st.characters(categories=["L", "N", "P", "S"], max_codepoint=0x24F), max_size=30))
def test_any_printable_name_is_shown_as_it_is(name):
    (node,) = find_elements(gbnx.draw(nx.empty_graph([name], nx.DiGraph)), "node")
    assert read_text(node) == name


def test_control_characters_long_names_and_names_that_print_alike():
    G = nx.DiGraph([("a\x00b\x1b\ud800", "x" * 50_000), (1, "1")])
    names = [read_text(node) for node in find_elements(gbnx.draw(G), "node")]
    assert names[0].strip() == "a b"
    assert len(names[1]) < 200
    assert names[2:] == ["1", "1"]


@pytest.mark.parametrize(("nodes", "degree"), [(1, 0), (12, 4), (40, 2), (60, 3), (200, 3)])
def test_every_arc_joins_its_nodes_and_no_boxes_overlap(nodes, degree):
    G = gbnx.random_dag(nodes, degree=degree, seed=nodes)
    drawing = gbnx.draw(G)
    assert sorted(arc[:2] for arc in read_arcs(drawing)) == sorted(G.edges)
    boxes = [get_corners(node) for node in find_elements(drawing, "node")]
    assert len(boxes) == nodes
    for (low, high), (other_low, other_high) in itertools.combinations(boxes, 2):
        assert (high < other_low).any() or (other_high < low).any()


def test_many_isolated_nodes_do_not_overlap():
    G = nx.empty_graph(map(str, range(600)), nx.DiGraph)
    G.add_edge("0", "1")
    drawing = gbnx.draw(G)
    low, high = np.array([get_corners(node) for node in find_elements(drawing, "node")]).swapaxes(
        0, 1
    )
    intersects = ((low[:, None] < high) & (high[:, None] > low)).all(axis=2)
    np.testing.assert_array_equal(intersects, np.eye(600))
    assert len(find_elements(drawing, "edge")) == 1


def test_a_title_may_be_the_number_zero():
    assert ">0</text>" in gbnx.draw(nx.DiGraph(["ab"]), title=0).to_svg()


def test_empty_graphs_cycles_loops_and_rich_attributes():
    assert not find_elements(gbnx.draw(nx.DiGraph()), "node")
    G = nx.DiGraph([("a", "b"), ("b", "c"), ("c", "a"), ("a", "a")])
    G.add_node("a", table={"x": np.ones(3)}, label="ignored")
    assert sorted(arc[:2] for arc in read_arcs(gbnx.draw(G))) == sorted(G.edges)


def test_open_directions_have_no_head_or_when_fitted_a_hollow_one():
    G = nx.DiGraph([("a", "b"), ("b", "a"), ("b", "c"), ("c", "d", {"compelled": False})])
    G.add_edge("d", "e", compelled=False, coefficient=2.0)
    heads = {tail: style["head"] for tail, _, style in read_arcs(gbnx.draw(G))}
    assert heads == {"a": None, "b": "#66737f", "c": None, "d": "none"}
    assert "direction open" in gbnx.draw(G).to_svg()
    assert {style["head"] for *_, style in read_arcs(gbnx.draw(G, arrows=False))} == {None}


def test_width_follows_strength_from_the_graph_or_a_table():
    G = nx.DiGraph([("a", "b", {"strength": 0.9}), ("b", "c", {"strength": 0.3})])
    before = copy.deepcopy(G)
    table = pd.DataFrame({"from": ["b", "b"], "to": ["a", "c"], "strength": [0.3, 0.9]})
    graph_widths, table_widths = (
        [float(style["stroke-width"]) for *_, style in read_arcs(gbnx.draw(G, strengths=strengths))]
        for strengths in (None, table)
    )
    assert graph_widths[0] > 2 * graph_widths[1]
    assert table_widths == graph_widths[::-1]
    assert nx.utils.graphs_equal(G, before)


def test_coefficients_label_the_corresponding_arcs():
    G = nx.DiGraph([("a", "c", {"coefficient": 2.0}), ("b", "c", {"coefficient": -0.12345})])
    labels = {tail: style["label"] for tail, _, style in read_arcs(gbnx.draw(G, coefficients=True))}
    assert labels == {"a": "2", "b": "−0.123"}


def test_groups_share_a_color():
    drawing = gbnx.draw(nx.path_graph("abcd", nx.DiGraph), groups={"one": ["a", "c"], "two": "b"})
    a, b, c, d = (node.find("{*}path").get("fill") for node in find_elements(drawing, "node"))
    assert a == c
    assert len({a, b, d}) == 3


def test_comparison_keeps_positions_and_tells_differences_apart_without_color():
    G = nx.DiGraph([("a", "b"), ("b", "c"), ("c", "d"), ("d", "e", {"compelled": False})])
    H = nx.DiGraph([("e", "d", {"compelled": False}), ("a", "b"), ("c", "b"), ("a", "f")])
    drawing = gbnx.draw_comparison(G, H, titles=("old", "new"))
    lows = np.array([get_corners(node)[0] for node in find_elements(drawing, "node")])
    shifts = lows[6:] - lows[:6]
    np.testing.assert_allclose(shifts - [shifts[0, 0], 0], 0, atol=0.11)
    assert shifts[0, 0] > np.ptp(lows[:6, 0])

    arc_styles = {(tail, head): style for tail, head, style in read_arcs(drawing)}
    assert arc_styles.keys() == {*G.edges, *H.edges}
    assert arc_styles["c", "d"]["stroke"] == "#1565c0"
    assert arc_styles["a", "f"]["stroke"] == "#d32f2f"
    assert arc_styles["b", "c"]["stroke"] == arc_styles["c", "b"]["stroke"] == "#b26a00"
    assert arc_styles["d", "e"]["stroke"] == arc_styles["a", "b"]["stroke"]
    styles = {
        (edge[0].get("stroke"), edge[0].get("stroke-dasharray"), len(edge.findall("{*}path")))
        for edge in find_elements(drawing, "edge")
    }
    assert len(styles) == len({pattern[1:] for pattern in styles}) == 4
    assert all(f">only in {name}<" in drawing.to_svg() for name in ("old", "new"))


@pytest.mark.parametrize(
    "links",
    [
        [("a", "b", {"compelled": False})],
        [("b", "a", {"compelled": False})],
        [("a", "b"), ("b", "a")],
    ],
)
def test_a_link_that_is_open_in_one_graph_is_not_marked_as_reversed(links):
    drawing = gbnx.draw_comparison(nx.DiGraph(links), nx.DiGraph(["ab"]))
    arc_styles = [(style["stroke"], style["head"]) for *_, style in read_arcs(drawing)]
    assert arc_styles == [("#7b1fa2", None), ("#7b1fa2", "#7b1fa2")]
    assert ">directed in only one<" in drawing.to_svg()


def test_files_are_written_without_warnings_with_no_system_graphviz(tmp_path):
    script = """
import gbnx, networkx as nx
drawing = gbnx.draw(nx.DiGraph([("first", "second")]))
for suffix in ("svg", "PNG", "pdf", "dot", "html"):
    drawing.save(f"picture.{suffix}")
"""
    environment = os.environ | {"PATH": "", "PYTHONPATH": os.path.dirname(gbnx.__path__[0])}
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True
    )
    assert (process.returncode, process.stderr) == (0, b"")
    assert ">second</text>" in (tmp_path / "picture.svg").read_text()
    assert imread(tmp_path / "picture.PNG", "png")[..., :3].min() < 0.3
    assert (tmp_path / "picture.pdf").read_bytes().startswith(b"%PDF")
    graph = pygraphviz.AGraph(tmp_path / "picture.dot")
    assert [node.attr["label"] for node in graph.edges()[0]] == ["first", "second"]


def test_a_large_png_has_a_bounded_size(tmp_path):
    gbnx.draw(gbnx.random_dag(400, degree=1, seed=0)).save(tmp_path / "large.png")
    assert 3000 < max(imread(tmp_path / "large.png").shape) < 4200


def test_threads_get_the_pictures_that_one_thread_gets():
    graphs = [gbnx.random_dag(nodes, degree=2, seed=nodes) for nodes in (8, 20, 50, 60) * 2]
    with ThreadPoolExecutor(4) as pool:
        threaded = list(pool.map(lambda G: gbnx.draw(G).to_svg(), graphs))
    assert threaded == [gbnx.draw(G).to_svg() for G in graphs]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda G: gbnx.draw(G, groups={"g": ["dt"]}), "Did you mean 'dT'"),
        (lambda G: gbnx.draw(G, groups={"g": "dT", "h": "dT"}), "'dT' is in more than one"),
        (lambda G: gbnx.draw(G, groups=["dT"]), "must map each group"),
        (lambda G: gbnx.draw(G, coefficients=True), "'dT' -> 'y' has no coefficient"),
        (lambda G: gbnx.draw(G).save("picture.jpg"), "'.svg', '.png'"),
        (lambda G: gbnx.draw(G.to_undirected()), "DiGraph"),
        (lambda G: gbnx.draw(nx.DiGraph([(1, 2, {"strength": 7})])), "from 0 to 1"),
        (lambda G: gbnx.draw(nx.empty_graph(3001, nx.DiGraph)), "at most 3,000"),
        (lambda G: gbnx.draw_comparison(G, G, titles="ab"), "two names"),
    ],
)
def test_invalid_arguments_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(nx.DiGraph([("dT", "y")]))
