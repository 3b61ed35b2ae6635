"""What if?, the slider and a node's own view, in a browser, on simulated tables."""

import re
import shutil
import subprocess

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gbnx
from gbnx.families.registry import read_node_model
from gbnx.fitting.equations import format_equation
from gbnx.report import page as writer
from gbnx.report.alternative_orientations import find_alternatives
from tests.report.what_if import ask_what_if

FAST_OPTIONS = {"replicates": 10, "runs": 1, "folds": 2, "progress": False}
NAMES = [
    "גיל (שנים)",
    "الوزن",
    'a"b\\c & <b>x</b>=#%',
    "Donaudampfschifffahrtsgesellschaftskapitän" * 2,
]
FIND_WRAPPED_NUMBERS_SCRIPT = """[...document.querySelectorAll("#node-rows td")].filter((cell) => {
    const range = new Range();
    range.selectNodeContents(cell);
    return /^[−\\d.]+$/.test(cell.textContent) && range.getClientRects().length > 1;
}).map((cell) => cell.textContent)"""


def write_page(directory, data, **options):
    """Write a report, and return its path and the analysis behind it."""
    analyses, build_explorer = [], writer.build_explorer
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer, "build_explorer", lambda a: analyses.append(a) or build_explorer(a))
        gbnx.write_report(data, directory / "r.html", **FAST_OPTIONS | options)
    return directory / "r.html", analyses[0]


@pytest.fixture(scope="module")
def mixed_report(tmp_path_factory):
    rng = np.random.default_rng(0)
    region, noise = rng.choice(3, 400), rng.normal(size=(3, 400))
    data = pd.DataFrame({"region": np.array(["east", "north", "south"])[region], "dose": noise[0]})
    data["score"] = 150 + 11 * region + 4 * data["dose"] + 3 * noise[1]
    data["cost"] = np.exp(0.08 * (data["score"] - 150) + 0.5 * noise[2])
    data["well"] = np.where(2 * data["dose"] + rng.logistic(size=400) > 0, "yes", "no")
    tiers = [["region", "dose"], "score", ["cost", "well"]]
    constraints = gbnx.Constraints(tiers=tiers, required=[("dose", "well")])
    table = gbnx.Dataset(data, kinds={"cost": "log"})
    return write_page(tmp_path_factory.mktemp("mixed"), table, constraints=constraints)


@pytest.fixture(scope="module")
def chain_report(tmp_path_factory):
    """A chain, all of whose directions are open, with awkward names and a weak last link."""
    noise = np.random.default_rng(1).normal(size=(300, 4))
    data = pd.DataFrame(noise.cumsum(axis=1), columns=NAMES)
    data[NAMES[3]] = 0.1 * data[NAMES[2]] + noise[:, 3]
    table = gbnx.Dataset(data, kinds="gaussian")
    return write_page(tmp_path_factory.mktemp("chain"), table, threshold=0.5)


def wait_for_answers(page):
    page.wait_for_selector("#query[aria-busy=false]")


def add_setting(page, name, mode, baseline, scenario):
    page.select_option("#add", label=name)
    row = page.locator("#settings-list > div").last
    row.locator("> select").select_option(mode)
    for box, value in zip(
        row.locator("label > :not(small)").all(), (baseline, scenario), strict=True
    ):
        (box.fill if box.evaluate("box => box.type") == "text" else box.select_option)(value)
    wait_for_answers(page)
    return row


def read_answer(page, node, filter_selector=""):
    """Return the leading text of each cell in the rows of the column at `node`."""
    rows = page.locator(f'#answers tr[data-answer="{node}"]{filter_selector}')
    return rows.evaluate_all(
        "rows => rows.map(r => [...r.cells].map(c => c.firstChild.textContent))"
    )


def parse_numbers(cells):
    return [float(re.sub("[%≈]|points", "", text).replace("−", "-")) for text in cells[1:]]


def test_levels_are_set_by_name_and_compared(open_page, mixed_report):
    page, model = open_page(mixed_report[0]), mixed_report[1].model
    add_setting(page, "region", "do", "east", "south")
    add_setting(page, "dose", "given", "", "1")
    first = gbnx.query(model, do={"region": "east"})
    second = gbnx.query(model, do={"region": "south"}, given={"dose": 1})
    means = first.mean["score"], second.mean["score"]
    assert parse_numbers(read_answer(page, 2)[0]) == pytest.approx(
        [*means, means[1] - means[0]], abs=0.1
    )
    _, _, yes = read_answer(page, 4)
    percentages = [100 * answer.probabilities("well")["yes"] for answer in (first, second)]
    assert yes[0] == "yes" and yes[1].endswith("%")
    assert parse_numbers(yes) == pytest.approx(
        [*percentages, percentages[1] - percentages[0]], abs=0.3
    )
    assert [row[2] for row in read_answer(page, 0)[1:]] == ["0%", "0%", "100%"]
    bounds = page.inner_text('#answers tr[data-answer="3"] small >> nth=0').split(" to ")
    assert list(map(float, bounds)) == pytest.approx(
        first.quantile([0.025, 0.975])["cost"], rel=0.06
    )
    assert "right to within" in page.inner_text("#source") and page.is_hidden("#doubt")


def test_what_a_setting_cannot_reach_does_not_move(open_page, mixed_report):
    page = open_page(mixed_report[0])
    add_setting(page, "cost", "do", "1", "5")
    assert read_answer(page, 2)[0][3] == "0"


def test_a_value_is_parsed_or_gets_a_message(open_page, mixed_report):
    page = open_page(mixed_report[0])
    row = add_setting(page, "dose", "do", "−1", "0,5")
    box, message = row.locator(".scenario input"), row.locator(".scenario .message")
    assert read_answer(page, 1)[0][1:3] == ["−1", "0.5"] and not message.inner_text()
    box.hover()
    page.mouse.wheel(0, 120)
    assert box.input_value() == "0,5"
    row.locator(".baseline input").fill("")
    for typed, phrase in (("abc", "Type a number"), ("", "Give a value"), ("1,000", "two ways")):
        box.fill(typed)
        assert phrase in message.inner_text() and page.is_hidden("#answers")
    box.fill("1000000")
    wait_for_answers(page)
    assert "Far outside the data" in message.inner_text()
    assert "outside the data" in page.inner_text('#answers tr[data-answer="2"]')
    page.click("#clear")
    assert "cannot be negative" in add_setting(page, "cost", "given", "1", "-1").inner_text()
    page.click("#clear")
    add_setting(page, "score", "given", "150", "1e9")
    assert "too unlikely" in page.inner_text("#source") and page.is_hidden("#answers")


def test_an_outlier_does_not_widen_the_plausible_range(open_page, tmp_path, collider):
    gbnx.write_report(collider.replace(collider.a[7], 5000), tmp_path / "r.html", **FAST_OPTIONS)
    assert (
        "Far outside"
        in add_setting(open_page(tmp_path / "r.html"), "a", "given", "0", "50").inner_text()
    )


def test_a_german_reader_gets_the_question_that_was_sent(open_page, chromium, chain_report):
    page = open_page(chain_report[0])
    page.fill("#threshold", "0")
    add_setting(page, NAMES[2], "do", "1.125", "0,5")
    page.select_option("#node-picker", label=NAMES[0])
    page.wait_for_url(re.compile("node="))
    page.click("nav a >> nth=-1")
    page.wait_for_url(re.compile("do="))
    german = chromium.new_page(locale="de-DE")
    german.goto(page.url)
    wait_for_answers(german)
    for part in ("#answers", "#kept", "#node-view"):
        assert german.inner_text(part) == page.inner_text(part)
    german.fill(".scenario input", "1.000")
    assert "Type 1000 or" in german.inner_text(".scenario .message")
    german.fill(".scenario input", "1.000,5")
    wait_for_answers(german)
    assert read_answer(german, 2)[0][2] == "1000.5"
    german.evaluate("location.hash = 'given=absent&scenario=1'")
    german.wait_for_selector("#unknown:has-text('absent')")
    german.close()


def test_an_open_direction_shows_both_answers(open_page, chain_report, tmp_path):
    path, analysis = write_page(
        tmp_path, chain_report[1].dataset
    )  # A named threshold may draw a collider.
    page = open_page(path)
    add_setting(page, NAMES[0], "do", "0", "2")
    slope = np.polyfit(*analysis.dataset.values[:, :2].T, 1)[0]
    estimates = sorted(parse_numbers(row)[2] for row in read_answer(page, 1))
    assert estimates == pytest.approx([0, 2 * slope], abs=0.006)
    assert "do not settle" in page.inner_text("#doubt")
    page.select_option("#settings-list > div > select", "given")
    wait_for_answers(page)
    assert len(read_answer(page, 1)) == 1 and page.is_hidden("#doubt")


@pytest.mark.parametrize("seed", range(12))
def test_alternatives_are_equivalent_networks_with_other_parents(seed):
    G = nx.DiGraph(list(gbnx.random_network(9, degree=2 + seed % 3, seed=seed).edges))
    if seed % 2:  # With no collider, every link is open.
        chordal, order = nx.complete_to_chordal_graph(G.to_undirected())[0], []
        while remaining := [v for v in chordal if v not in order]:
            order.append(max(remaining, key=lambda v: sum(u in order for u in chordal[v])))
        G = nx.DiGraph([sorted(link, key=order.index) for link in chordal.edges])
    pattern = gbnx.cpdag(G)
    nx.set_edge_attributes(G, {(u, v): not pattern.has_edge(v, u) for u, v in G.edges}, "compelled")
    alternatives = list(find_alternatives(G))
    for cause, _, parents in alternatives:
        other = nx.DiGraph([(u, v) for v in G for u in parents.get(v, G.pred[v])])
        assert set(gbnx.cpdag(other).edges) == set(pattern.edges)
        assert set(other.pred[cause]) != set(G.pred[cause])
    assert {alternative.cause for alternative in alternatives} == {
        u for u, v in pattern.edges if pattern.has_edge(v, u)
    }


@pytest.mark.parametrize("seed", range(6))
def test_find_alternatives_any_marks_are_acyclic_and_reverse_only_open_arcs(seed):
    G, rng = gbnx.random_network(10, degree=5, seed=seed), np.random.default_rng(seed)
    nx.set_edge_attributes(G, {arc: rng.random() < 0.3 for arc in G.edges}, "compelled")
    alternatives = list(find_alternatives(G))
    assert alternatives
    for cause, cause_arcs, parents in alternatives:
        other = nx.DiGraph([(u, v) for v in G for u in parents.get(v, G.pred[v])])
        reversed_arcs = [(u, v) for u, v in G.edges if not other.has_edge(u, v)]
        assert nx.is_directed_acyclic_graph(other) and other.size() == G.size()
        assert all(other.has_edge(v, u) and not G[u][v]["compelled"] for u, v in reversed_arcs)
        assert cause_arcs and set(cause_arcs) == {arc for arc in reversed_arcs if cause in arc}


def test_arcs_answers_and_kept_follow_the_slider(open_page, chain_report):
    page, sizes = open_page(chain_report[0]), set()
    add_setting(page, NAMES[3], "given", "", "2")
    for position, (threshold, model) in enumerate(chain_report[1].models.items()):
        page.fill("#threshold", str(position))
        wait_for_answers(page)
        plotted_values = page.evaluate(
            """viewer.lines
                .filter((_, k) => getComputedStyle(viewer.edgeElements[k]).display != "none")
                .map(([tail, head]) => [viewer.names[tail], viewer.names[head]])"""
        )
        assert sorted(map(tuple, plotted_values)) == sorted(model.edges)
        means = page.evaluate("whatIf.answers[1].map(({ means }) => means[0])")
        np.testing.assert_allclose(means, gbnx.query(model, given={NAMES[3]: 2}).mean[NAMES])
        assert page.text_content("th.kept") == f"Kept at threshold {threshold:g}"
        assert sum(map(bool, page.locator("[data-link] .kept").all_text_contents())) == model.size()
        sizes.add(model.size())
    assert len(sizes) > 1


def test_a_node_is_read_by_mouse_and_keyboard(open_page, mixed_report):
    page, model = open_page(mixed_report[0]), mixed_report[1].model
    page.click("#network .node.n2")
    assert page.inner_text("#node-equation") == format_equation(model, "score")
    for side, nodes in (("parents", model.pred), ("children", model.succ)):
        assert set(page.locator(f"#{side} a").all_inner_texts()) == set(nodes["score"])
        assert page.locator(f"#{side} svg").count() == len(nodes["score"])
    rows = page.locator('tr[data-nodes~="2"]').all_text_contents()
    assert rows and page.locator("#node-rows tbody tr").all_text_contents() == rows
    means = mixed_report[1].dataset.to_frame().groupby("region")["score"].mean()
    plotted = page.evaluate("page.relations['0 2'].map((row) => row[1])")
    assert plotted == pytest.approx(means, abs=0.051)

    page.locator("#parents a", has_text="dose").press("Enter")
    assert page.evaluate("document.activeElement.textContent") == "dose"
    card = page.locator("#children figure", has_text="well").inner_text()
    assert "assumed" in card and "strength" not in card
    page.locator("#node-picker").press("w")
    assert page.inner_text("#node-equation") == format_equation(model, "well")
    page.locator("#add").press("ArrowDown")
    page.locator("#add").press("ArrowDown")
    page.locator("#add").press("Enter")
    assert page.locator("#settings-list b").all_inner_texts() == ["dose"]


def test_awkward_names_read_as_typed_on_a_touch_screen(chromium, chain_report):
    page = chromium.new_page(viewport={"width": 360, "height": 740}, has_touch=True)
    page.goto(chain_report[0].as_uri())
    for name in NAMES:
        add_setting(page, name, "given", "0", "1")
    assert sorted(page.locator("#answers a").all_inner_texts()) == sorted(NAMES)
    for node, name in enumerate(NAMES):
        page.tap(f"#network .node.n{node}")
        assert page.inner_text("#node-name") == name
        assert page.inner_text("#node-equation") == format_equation(chain_report[1].model, name)
        if node < 2:  # The name stays at the left of its equation.
            left = page.locator("#node-equation bdi").first.bounding_box()["x"]
            assert left - page.locator("#node-equation").bounding_box()["x"] < 15
        parts = page.locator("#query :is(input, select, button, td):visible, #node figure")
        assert parts.evaluate_all("all => all.every(x => x.getBoundingClientRect().right <= 360)")
        assert page.evaluate(FIND_WRAPPED_NUMBERS_SCRIPT) == []
    page.close()


def test_print_loses_no_answer(open_page, mixed_report, tmp_path):
    if shutil.which("pdftotext") is None:
        pytest.skip("needs pdftotext on the PATH")
    page = open_page(mixed_report[0])
    add_setting(page, "dose", "do", "-0.375", "0.625")
    page.add_style_tag(content="#answers td { height: 150px }")  # As long as a large network's.
    page.pdf(path=tmp_path / "r.pdf", format="A4")
    text = subprocess.check_output(["pdftotext", tmp_path / "r.pdf", "-"], encoding="utf-8")
    cells = [cell for node in range(5) for row in read_answer(page, node) for cell in row]
    assert len(cells) > 30 and [cell for cell in cells if cell not in text] == []


def test_dark_mode_keeps_the_controls_legible(open_page, mixed_report):
    page = open_page(mixed_report[0])
    page.emulate_media(color_scheme="dark")
    add_setting(page, "dose", "do", "0", "1")
    for part in ("#network", "#network select", ".scenario input", "#settings-list > div"):
        style = "x => [getComputedStyle(x).color, getComputedStyle(x).backgroundColor]"
        foreground, background = (
            np.mean(list(map(int, re.findall(r"\d+", color)[:3])))
            for color in page.locator(part).evaluate(style)
        )
        assert foreground > 180 and background < 70, part


def test_firefox_gives_the_same_answers(open_page, mixed_report, tmp_path):
    if (program := shutil.which("firefox-esr") or shutil.which("firefox")) is None:
        pytest.skip("needs firefox on the PATH")
    page = open_page(mixed_report[0])
    add_setting(page, "well", "given", "no", "yes")
    page.select_option("#node-picker", label="score")
    page.wait_for_url(re.compile("node="))
    parts = '["answers", "node-view"].map((id) => getById(id).textContent).join()'
    # Playwright cannot drive this Firefox, so the page itself prints what it shows.
    dump_script = f"""<script>const watch = setInterval(() => {{
        if (getById("query").ariaBusy !== "false") return;
        clearInterval(watch);
        dump("\\nSHOWN " + encodeURIComponent({parts}) + "\\n");
    }}, 50)</script>"""
    (tmp_path / "r.html").write_text(mixed_report[0].read_text("utf-8") + dump_script, "utf-8")
    (tmp_path / "user.js").write_text('user_pref("browser.dom.window.dump.enabled", true);')
    url = f"{(tmp_path / 'r.html').as_uri()}#{page.url.partition('#')[2]}"
    command = ["timeout", "120", program, "--headless", "--offline", "--profile", tmp_path, url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as firefox:
        line = next((line for line in firefox.stdout if line.startswith("SHOWN")), "")
        firefox.terminate()
    assert line.split()[1:] == [page.evaluate(f"encodeURIComponent({parts})")]


def test_a_count_is_answered_as_query_does_and_refuses_other_values(chromium, tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=400)})
    data["visits"] = rng.negative_binomial(2, 2 / (2 + np.exp(0.7 * data["x"])))
    data["y"] = data["visits"] + rng.normal(size=400)
    dataset = gbnx.Dataset(data, kinds={"visits": "count", "x": "gaussian", "y": "gaussian"})
    path, analysis = write_page(tmp_path, dataset, graph=nx.path_graph(list(data), nx.DiGraph))
    answer = ask_what_if(chromium, path, do={"x": 1})["visits"]
    expected = read_node_model(analysis.model, "visits").mean(np.ones((1, 1))).item()
    assert answer["mean"] == pytest.approx(expected, abs=answer["error"])
    for settings, message in (
        ({"visits": 1.5}, "holds integers"),
        ({"visits": -1}, "cannot be negative"),
        ({"x": 50}, "too far outside the data"),
    ):
        with pytest.raises(ValueError, match=message):
            ask_what_if(chromium, path, given=settings)
