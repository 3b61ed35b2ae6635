import html
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gbnx
from gbnx.drawing.styles import format_arc_tooltip
from tests.drawing.browser import SPECIAL_NAMES

DATA = pd.read_csv(Path(__file__).parents[2] / "examples" / "malocclusion-simulated.csv")
CONSTRAINTS = gbnx.Constraints(
    tiers=["dT", "Treatment", "Growth", list(DATA)[:6]],
    forbidden=[("dGoPg", "dCoA")],
    required=[("dANB", "dIMPA"), ("dT", "Growth")],
    forbidden_links=[("dCoGo", "dPPPM")],
    max_parents=3,
)
FIND_OVERFLOW_SCRIPT = """selector => [...document.querySelectorAll(selector)]
    .filter(e => e.scrollWidth > e.clientWidth + 1
        || matchMedia("print").matches && e.scrollHeight > e.clientHeight + 1)
    .map(e => e.closest("section").id)"""
FAST_OPTIONS = {"replicates": 20, "runs": 1, "folds": 3}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    settings = {"command": "gbnx report t.csv"}
    warning_messages = gbnx.write_report(
        DATA,
        path,
        constraints=CONSTRAINTS,
        threshold=0.62,
        seed=3,
        notes=["Set aside 'id'."],
        settings=settings,
    )
    return path, warning_messages


@pytest.fixture(scope="module")
def strengths():
    return gbnx.bootstrap(DATA, constraints=CONSTRAINTS, seed=3)


@pytest.fixture
def page(open_page, report):
    return open_page(report[0])


def read_cells(page, selector):
    rows = page.locator(f"{selector} tbody tr")
    return rows.evaluate_all("rows => rows.map(row => [...row.cells].map(c => c.textContent))")


def parse_number(text):
    return float(text.replace("−", "-"))


def test_every_part_is_there_and_explained(page, report):
    assert page.locator("section:not(#summary, :has(h2):has(.explanation))").count() == 0
    order = page.locator("section").evaluate_all("all => all.map(section => section.id)")
    assert order[:2] == ["summary", "explore"]
    assert page.inner_text("#user-notes") == "Set aside 'id'."
    assert page.locator("#cautions li").all_inner_texts() == report[1]
    assert page.is_hidden("#notes li >> nth=0")
    assert "logistic regression: 'Growth', 'Treatment'" in page.text_content("#notes")
    names, values = (page.locator(tag).all_inner_texts() for tag in ("dt", "dd"))
    settings = dict(zip(names, values, strict=True))
    expected = {"seed": "3", "learner": "learn", "command": "gbnx report t.csv", "max_parents": "3"}
    assert expected.items() <= settings.items()
    assert re.match(r"gbnx \d", settings["versions"])


def test_the_tables_are_the_librarys(page, strengths):
    model = gbnx.fit(gbnx.average(strengths, threshold=0.62), DATA)
    effects = read_cells(page, "#effects")
    assert len(effects) == nx.transitive_closure_dag(model).size()
    for cause, change, outcome, total, *_ in effects[::3]:
        contrast = None if change == "+1" else tuple(map(parse_number, change.split(" → ")))
        outcome, unit = outcome.removesuffix(" is 1"), 100 if "points" in total else 1
        exact = gbnx.total_effect(model, cause, outcome, contrast=contrast, as_drawn=True)
        assert parse_number(total.removeprefix("≈").removesuffix("points")) == pytest.approx(
            unit * exact, rel=0.07 if "≈" in total else 0.006
        )
    parameters = gbnx.summary(model)
    assert page.locator("#equations h3").all_inner_texts() == parameters.equations.splitlines()
    bounds = [
        list(map(parse_number, row[2].split(" to "))) for row in read_cells(page, "#equations")
    ]
    np.testing.assert_allclose(bounds, parameters[["lower", "upper"]], atol=0.051)
    validation = gbnx.cross_validate(
        DATA, constraints=CONSTRAINTS, replicates=20, threshold=0.62, seed=3
    ).summary
    correlations = {
        name: parse_number(correlation) for name, correlation, *_ in read_cells(page, "#validation")
    }
    assert correlations == pytest.approx(validation["correlation"].to_dict(), abs=0.0051)
    listed_arcs = {
        (tail, head) for tail, head, *_, mark in read_cells(page, "#strengths") if mark == "yes"
    }
    assert listed_arcs == set(model.edges)


def test_required_arcs_are_assumed_and_not_found(page):
    assumed = {
        (tail, head) for tail, head, cell, *_ in read_cells(page, "#strengths") if cell == "assumed"
    }
    assert assumed == set(CONSTRAINTS.required)
    directions = {(tail, head): cell for tail, head, _, cell, _ in read_cells(page, "#strengths")}
    assert directions["dT", "dCoGo"] == "assumed" != directions["dANB", "dCoA"]
    notes = page.evaluate("JSON.parse(document.querySelector('#comparison script').text).lines")
    notes = [note for *_, note in notes if note.startswith("dT → Growth")]
    assert len(notes) == 2 and all("assumed" in note and "strength" not in note for note in notes)
    findings = page.inner_text("#findings")
    assert "Assumed, not found: your constraints require dANB → dIMPA and dT → Growth." in findings
    learned_count = int(re.search(r"(\d+) arcs", page.inner_text(".facts"))[1]) - 2
    assert f"{learned_count} direct links" in findings


def test_kept_follows_the_slider_and_agrees_with_the_strength_shown(page, strengths):
    for position in range(0, int(page.get_attribute("#threshold", "max")), 3):
        page.fill("#threshold", str(position))
        threshold = float(re.search(r"[\d.]+", page.inner_text("#strengths th.kept"))[0])
        rows = read_cells(page, "#strengths")
        listed_links = {frozenset(row[:2]) for row in rows if row[-1]}
        assert listed_links == set(
            map(frozenset, gbnx.average(strengths, threshold=threshold).edges)
        )
    for strength, text in {0.795: "0.79", 0.29: "0.29", 0.999: "0.99", 1: "1.00"}.items():
        assert format_arc_tooltip(nx.DiGraph([(0, 1, {"strength": strength})]), 0, 1).endswith(text)


@pytest.mark.parametrize("paper", ["A4", "Letter"])
def test_a_printout_has_every_row_and_note_and_nothing_overlaps(page, tmp_path, paper):
    if shutil.which("pdftotext") is None:
        pytest.skip("needs pdftotext")
    page.pdf(path=tmp_path / "r.pdf", format=paper)
    command = ["pdftotext", "-layout", tmp_path / "r.pdf", "-"]
    text = re.sub(r"\s", "", subprocess.check_output(command, text=True))
    for section in ("#effects", "#strengths", "#equations", "#validation", "#residuals", "#table"):
        for row in read_cells(page, section):
            assert re.sub(r"\s", "", "".join(row)) in text
    assert "logisticregression" in text
    page.emulate_media(media="print")
    assert page.evaluate(FIND_OVERFLOW_SCRIPT, "section, .scroll") == []


def test_dark_mode_reaches_the_figures_but_not_print(page):
    def get_brightness(selector, name):
        color = page.locator(selector).first.evaluate(f"e => getComputedStyle(e).{name}")
        return np.mean(list(map(float, re.findall(r"[\d.]+", color)[:3])))

    page.emulate_media(color_scheme="dark")
    assert get_brightness("section", "backgroundColor") < 60
    assert (
        min(get_brightness(".plot text", "fill"), get_brightness(".heat > text:last-child", "fill"))
        > 150
    )
    page.emulate_media(color_scheme="dark", media="print")
    assert get_brightness("section", "backgroundColor") == 255


def test_the_single_network_is_the_learners(page):
    data = page.evaluate("JSON.parse(document.querySelector('#comparison script').textContent)")
    single = gbnx.learn(DATA, constraints=CONSTRAINTS)
    arcs = [(data["names"][tail], data["names"][head]) for tail, head, _ in data["lines"]]
    assert set(arcs[-single.size() :]) == set(single.edges)


def test_a_phone_needs_no_horizontal_scrolling(open_page, report):
    page = open_page(report[0], width=360, height=740)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator("#network svg").bounding_box()["height"] > 200


def test_a_phone_shows_which_effects_are_open(open_page, tmp_path, collider):
    names = ["systolic_blood_pressure", "glomerular_filtration", "haemoglobin_at_entry"]
    data = (collider[["a", "c", "d"]] * [1e-4, 1e4, 1]).set_axis(names, axis=1)
    gbnx.write_report(data, tmp_path / "r.html", **FAST_OPTIONS)
    page = open_page(tmp_path / "r.html", width=390, height=740)
    frame = page.locator("#effects .scroll").bounding_box()
    mark = page.locator("#effects td", has_text="open").first.bounding_box()
    assert mark["x"] + mark["width"] <= frame["x"] + frame["width"] + 1


def test_long_quoted_and_right_to_left_names_read_as_typed(open_page, tmp_path, collider):
    names = ["גובה", "الوزن", "Donaudampfschifffahrtsgesellschaftskapitänsmütze", 'it\'s "a\\b"']
    gbnx.write_report(
        collider[list("abcd")].set_axis(names, axis=1), tmp_path / "r.html", **FAST_OPTIONS
    )
    page = open_page(tmp_path / "r.html", width=360, height=740)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate(FIND_OVERFLOW_SCRIPT, "section, .scroll") == []
    assert set(page.locator("#findings .name").all_inner_texts()) == set(names)
    terms = page.locator("#equations h3", has_text=f"{names[2]} =").locator("bdi")
    assert terms.all_inner_texts() == names[:2]
    page.set_viewport_size({"width": 1280, "height": 900})
    first, second = (term.bounding_box() for term in terms.all())
    assert (round(first["y"] / 10), first["x"]) < (round(second["y"] / 10), second["x"])


def test_awkward_names_stay_text(open_page, tmp_path):
    data = gbnx.sample(gbnx.random_network(len(SPECIAL_NAMES), degree=2, seed=0), 200, seed=0)
    data.iloc[:, 0] = np.exp(data.iloc[:, 0])
    data.columns = pd.Index(SPECIAL_NAMES, tupleize_cols=False)
    text = "</title></script><u>x</u>"
    constraints = gbnx.Constraints(tiers=SPECIAL_NAMES[:2], required=[SPECIAL_NAMES[:2]])
    options = {"title": text, "notes": [text], "settings": {text: text}, "constraints": constraints}
    gbnx.write_report(data, tmp_path / "r.html", **options, **FAST_OPTIONS)
    page, names = open_page(tmp_path / "r.html"), list(map(str, SPECIAL_NAMES))
    assert page.title() == page.inner_text("h1") == page.inner_text("#user-notes li") == text
    assert "'<b>x</b>'" in page.text_content("#summary")
    assert [row[0] for row in read_cells(page, "#table")] == names
    assert set(page.locator("#network .node text").all_text_contents()) >= set(names)
    assert page.locator("u, img, td b, li b").count() == 0
    assert set(page.locator(".heat text").all_text_contents()) >= {n for n in names if len(n) < 27}


def test_missing_values_extreme_units_and_open_directions(open_page, tmp_path, collider):
    data = collider[["a", "c", "d"]] * [1e-8, 1e8, 1] + [0, 0, 1.7e9]
    data = data.mask(np.random.default_rng(0).random(data.shape) < 0.1)
    before = data.copy()
    gbnx.write_report(data, tmp_path / "r.html", **FAST_OPTIONS)
    pd.testing.assert_frame_equal(data, before)
    page = open_page(tmp_path / "r.html")
    assert f"{data.isna().sum().sum()} missing values" in page.inner_text(".facts")
    assert "do not settle which is cause and which is effect" in page.inner_text("#findings")
    assert {row[-1] for row in read_cells(page, "#effects")} == {"open"}


def test_the_stated_seed_gives_the_same_page_on_any_thread(tmp_path, collider):
    def write_page(name, **options):
        gbnx.write_report(collider[["a", "c"]], tmp_path / name, **FAST_OPTIONS, **options)
        return (tmp_path / name).read_text(encoding="utf-8")

    first = write_page("first.html", seed=None)
    seed = int(re.search(r"<dt>seed</dt><dd>(\d+)", first)[1])
    with ThreadPoolExecutor(2) as pool:
        repeats = list(pool.map(partial(write_page, seed=seed, n_jobs=2), ["a.html", "b.html"]))
    assert repeats == [first, first]


def test_a_wide_table_with_no_arcs_and_a_custom_learner(open_page, tmp_path):
    def learn_empty_graph(data):
        return nx.empty_graph(list(data), nx.DiGraph)

    data = np.random.default_rng(0).normal(size=(11, 14))
    data[0, 0] = np.nan
    gbnx.write_report(
        data, tmp_path / "r.html", learner=learn_empty_graph, missing="drop", **FAST_OPTIONS
    )
    page = open_page(tmp_path / "r.html")
    assert "0 arcs" in page.inner_text(".facts")
    assert "1 of 11 rows lack a cell" in page.text_content("#notes")


def test_constraints_bound_to_the_learner_count(tmp_path, collider):
    constraints = gbnx.Constraints(required=[("b", "a")])
    learner = partial(gbnx.hill_climb, constraints=constraints, score="aic")
    gbnx.write_report(collider[["a", "b"]], tmp_path / "r.html", learner=learner, **FAST_OPTIONS)
    text = html.unescape((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert "hill_climb(score='aic')" in text
    assert "<dd>b → a</dd>" in text


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (np.zeros((20, 301)), {}, "at most 300"),
        (np.broadcast_to(0.0, (1_000_001, 20)), {}, "at most 20,000,000"),
        (DATA[["dT"]], {}, "at least 2 columns"),
        (DATA[:9], {}, "10 rows"),
        (DATA.assign(name="x"), {}, "'name' is constant"),
        (DATA, {"threshold": 85}, "between 0 and 1"),
        (DATA, {"replicates": 0}, "replicates must be"),
        (DATA, {"folds": 500}, "folds"),
        (DATA, {"constraints": gbnx.Constraints(tiers=["dt", "Growth"])}, "Did you mean 'dT'"),
    ],
)
def test_a_refusal_is_explained_and_leaves_the_old_page(tmp_path, data, options, message):
    (tmp_path / "r.html").write_text("old")
    with pytest.raises(ValueError, match=message):
        gbnx.write_report(data, tmp_path / "r.html", **options)
    assert (tmp_path / "r.html").read_text() == "old"


def test_a_missing_directory_is_refused_before_the_work(tmp_path):
    with pytest.raises(ValueError, match="directory that exists"):
        gbnx.write_report(DATA, tmp_path / "absent" / "r.html", learner=pytest.fail)
