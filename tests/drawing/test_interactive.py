import itertools

import networkx as nx
import pytest

import gbnx
from tests.drawing.browser import SPECIAL_NAMES


@pytest.fixture
def model():
    G = nx.DiGraph()
    G.add_nodes_from("abcd", intercept=1.0, sigma=0.5)
    G.add_edges_from(["ab", "bc", "cd"], coefficient=2.0, strength=0.75)
    return G


@pytest.fixture
def open_in_browser(open_page, tmp_path):
    def open_drawing(drawing):
        drawing.save(tmp_path / "drawing.html")
        return open_page(tmp_path / "drawing.html")

    return open_drawing


def get_highlighted(page):
    return page.locator(".node.near text").all_text_contents()


def test_clicking_or_picking_a_node_highlights_its_neighbors(open_in_browser, model):
    page = open_in_browser(gbnx.draw(model))
    page.click(".n1")
    assert get_highlighted(page) == ["a", "b", "c"]
    assert page.locator(".edge.near").count() == 2
    assert page.locator(".n3 text").evaluate("text => getComputedStyle(text).fillOpacity") != "1"
    page.select_option("select", label="d")
    assert get_highlighted(page) == ["c", "d"]
    page.mouse.click(5, 400)
    assert not get_highlighted(page)
    assert page.input_value("select") == ""


def test_hovering_shows_an_equation_or_an_arc(open_in_browser, model):
    page = open_in_browser(gbnx.draw(model))
    page.hover(".n2")
    assert page.inner_text(".tip") == "c = 1 + 2 b + noise (sd 0.5)"
    page.hover(".l0")
    assert page.inner_text(".tip") == "a → b\ncoefficient 2\nstrength 0.75"
    page.mouse.move(5, 400)
    assert page.is_hidden(".tip")


def test_pan_zoom_and_fit(open_in_browser, model):
    page = open_in_browser(gbnx.draw(model))
    initial_box = page.locator(".n0 path").bounding_box()
    page.mouse.move(100, 400)
    page.mouse.down()
    page.mouse.move(220, 450, steps=3)
    page.mouse.up()
    moved = page.locator(".n0 path").bounding_box()
    assert (moved["x"] - initial_box["x"], moved["y"] - initial_box["y"]) == pytest.approx(
        (120, 50), abs=1
    )
    page.get_by_label("Zoom in").click()
    zoomed = page.locator(".n0 path").bounding_box()
    assert zoomed["width"] == pytest.approx(1.5 * initial_box["width"], rel=0.01)
    page.get_by_label("Show all").click()
    assert page.locator(".n0 path").bounding_box() == pytest.approx(initial_box)
    page.hover(".n0")
    page.mouse.wheel(0, -100)
    page.wait_for_selector("svg.zoomed")


def test_a_node_is_found_and_legible_among_500(open_in_browser):
    G = gbnx.random_network(500, degree=3, seed=1)
    page = open_in_browser(gbnx.draw(G))
    hub = max(G, key=G.degree)
    page.select_option("select", label=hub)
    assert set(get_highlighted(page)) == {hub, *nx.all_neighbors(G, hub)}
    box = page.locator(".chosen text").bounding_box()
    assert box["height"] > 10
    assert abs(box["x"] - 640) < 50


def test_a_comparison_highlights_in_both_panels(open_in_browser, model):
    page = open_in_browser(gbnx.draw_comparison(model, nx.DiGraph(["ab", "cd"])))
    page.select_option("select", label="a")
    assert get_highlighted(page) == ["a", "b", "a", "b"]


def test_special_characters_stay_text(open_in_browser):
    G = nx.DiGraph()
    G.add_nodes_from(SPECIAL_NAMES, intercept=0.0, sigma=1.0)
    G.add_edges_from(itertools.pairwise(SPECIAL_NAMES), coefficient=1.0)
    page = open_in_browser(gbnx.draw(G, title="</title><b>t</b>"))
    names = list(map(str, SPECIAL_NAMES))
    assert page.title() == "</title><b>t</b>"
    assert page.locator(".node:not(.mark) text").all_text_contents() == names
    assert sorted(page.locator("option").all_text_contents()[1:]) == sorted(names)
    page.click(".n1")
    assert page.inner_text(".tip").startswith("</script> = 0 + 1 <b>x</b>")
    assert page.locator("b, img").count() == 0


def test_a_static_image_shows_only_where_the_frame_is_removed(open_page, tmp_path, model):
    cell = gbnx.draw(model)._repr_html_()
    (tmp_path / "notebook.html").write_text(f"<!DOCTYPE html>{cell}", encoding="utf-8")
    page = open_page(tmp_path / "notebook.html")
    assert not page.is_visible("img")
    page.evaluate("document.querySelectorAll('iframe').forEach(tag => tag.remove())")
    assert page.is_visible("img")
    assert page.evaluate("document.images[0].naturalWidth") > 50


def test_two_drawings_work_side_by_side_in_a_notebook(open_page, tmp_path, model):
    cells = gbnx.draw(model)._repr_html_() + gbnx.draw(nx.DiGraph(['"&']))._repr_html_()
    (tmp_path / "notebook.html").write_text(f"<!DOCTYPE html>{cells}", encoding="utf-8")
    first, second = open_page(tmp_path / "notebook.html").main_frame.child_frames
    second.select_option("select", label="&")
    assert (get_highlighted(first), get_highlighted(second)) == ([], ['"', "&"])
