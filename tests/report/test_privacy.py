"""What a recipient can learn about single rows from the source of a page, on simulated patients."""

import html
import json
import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gbnx
from gbnx.cli import main
from gbnx.report.privacy import assign_bins, compute_percentiles, suppress_rare_values

FAST_OPTIONS = {"replicates": 8, "folds": 2, "progress": False}
RARE_ROW, OLDEST_ROW, OUTLIER_ROW = "MRN-700003", "MRN-700005", "MRN-700007"


def simulate_patients():
    """Return 240 rows with one rare diagnosis, one age of 97 and one gross outlier."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(4, 240))
    table = pd.DataFrame(index=[f"MRN-{700000 + i}" for i in range(240)])
    table["age"] = (55 + 9 * noise[0]).round()
    table["diagnosis"] = rng.choice(["asthma", "diabetes", "none"], 240)
    table["bmi"] = 24 + 5 * (table.diagnosis == "diabetes") + 2 * noise[0] + 2 * noise[1]
    table["pressure"] = 70 + 2 * table.bmi + 5 * noise[2]
    table["glucose"] = 0.05 * table.pressure + 0.3 * noise[3]
    table.loc[RARE_ROW, ["diagnosis", "bmi"]] = "Fabry disease", 38.73
    table.loc[OLDEST_ROW, "age"] = 97
    table.loc[OUTLIER_ROW, "glucose"] = 47.31
    return table.round(2)


TABLE = simulate_patients()


def write_page(directory, data=TABLE, **options):
    warning_messages = gbnx.write_report(data, directory / "r.html", **FAST_OPTIONS | options)
    return (directory / "r.html").read_text("utf-8"), warning_messages


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """The source of the page and the returned cautions, by the value of `show_rows`."""
    directory = tmp_path_factory.mktemp("pages")
    return {flag: write_page(directory, show_rows=flag) for flag in (False, True)}


def read_text(source):
    """Return the text and the embedded JSON of a page, without its code and its coordinates."""
    without_code = re.sub(r"(?s)<(script|style)>.*?</\1>", "", source)
    return html.unescape(re.sub("<[^>]*>", " ", without_code))


def read_explorer_data(source):
    return json.loads(re.search(r'(?s)<script id="networks"[^>]*>(.*?)</script>', source)[1])


def read_plotted_values(source):
    """Return, by column, the y value of each dot in the cross-validation plots, in their order."""
    section = re.search(r'(?s)<section id="validation">.*?</section>', source)[0]
    values = {}
    for name, svg in re.findall(r"(?s)<b>(\w+), r = .*?(<svg.*?</svg>)", section):
        ticks = re.findall(r'<text x="-4" y="(\S+)"[^>]*>(.*?)<', svg.replace("−", "-"))
        to_value = np.polyfit(*np.array(ticks, float).T, 1)
        paths = (re.findall(r"M\S+ (\S+?)h0", d) for d in re.findall(r' d="(.*?)"', svg))
        values[name] = np.polyval(to_value, np.array(max(paths, key=len), float))
    return values


def count_rebuilt_rows(source):
    """Join the dots across plots by their order, and count the rows that one of them matches."""
    values = read_plotted_values(source)
    names = ["age", "bmi", "pressure"]
    count = min(len(values[name]) for name in names)
    rebuilt = np.column_stack([values[name][:count] for name in names])
    distances = np.abs(TABLE[names].to_numpy()[:, None] - rebuilt) / TABLE[names].std().to_numpy()
    return int((distances.max(axis=2).min(axis=1) < 0.01).sum())


def test_rows_can_be_rebuilt_only_if_the_page_shows_them(pages):
    assert count_rebuilt_rows(pages[True][0]) >= 235
    assert count_rebuilt_rows(pages[False][0]) == 0
    dot_counts = [path.count("h0") for path in re.findall(r' d="(.*?)"', pages[False][0])]
    assert 0 < max(dot_counts) <= len(TABLE) / 5


@pytest.mark.parametrize("cell", [OUTLIER_ROW, "47.31", "Fabry", "38.73", "97"])
def test_a_single_cell_is_named_only_if_the_page_shows_rows(pages, cell):
    pattern = rf"(?<![\d.]){re.escape(cell)}(\.0+)?(?![\d.])"
    assert re.search(pattern, read_text(pages[True][0]))
    # The integers of the embedded JSON are indices and percentages; its columns are tested below.
    source = pages[False][0]
    if cell == "97":
        source = re.sub(r'(?s)<script[^>]*json">.*?</script>', "", source)
    assert not re.search(pattern, read_text(source))


def test_the_page_says_whether_it_holds_individual_data(pages):
    assert "holds individual data" in read_text(pages[True][0])
    assert "holds individual data" not in read_text(pages[False][0])
    assert re.search(r"merged with others in ' diagnosis", read_text(pages[False][0]))


def test_the_caller_is_still_told_the_row_of_an_outlier(pages):
    assert f"47.31 in 'glucose' (row '{OUTLIER_ROW}')" in " ".join(pages[False][1])


def test_no_embedded_limit_comes_from_the_extremes(pages):
    data = read_explorer_data(pages[False][0])
    for j, column in enumerate(data["columns"]):
        if "range" not in column:
            continue
        cells = np.sort(TABLE[column["name"]])
        rounding = TABLE.drop(OUTLIER_ROW)[column["name"]].std() / 4
        assert cells[3] - rounding < column["range"][0] < column["range"][1] < cells[-4] + rounding
        for arc, bins in data["relations"].items():
            if arc.split()[0] == str(j):
                assert cells[2] < bins[0][0] and bins[-1][0] < cells[-3]


def predict_bmi_by_diagnosis(source):
    """Return the embedded equation's BMI for each diagnosis, in a graph with that one parent."""
    data = read_explorer_data(source)
    regression = data["regressions"][data["networks"][0]["regressions"][1]]
    means = regression["intercepts"][0][0] + np.array(regression["terms"][0]["byLevel"][0][0])
    return dict(zip(data["columns"][0]["levels"], means, strict=True))


def test_no_coefficient_belongs_to_a_rare_level(tmp_path):
    graph = nx.DiGraph([("diagnosis", "bmi")])
    dataset = gbnx.Dataset(TABLE[list(graph)], kinds={"bmi": "gaussian"})
    unprotected, _ = write_page(tmp_path, dataset, graph=graph, show_rows=True)
    assert predict_bmi_by_diagnosis(unprotected)["Fabry disease"] == pytest.approx(38.73)
    # The row joins the largest level, so subtracting the levels from a total cannot isolate it.
    merged = TABLE.diagnosis.replace("Fabry disease", TABLE.diagnosis.mode()[0])
    protected, _ = write_page(tmp_path, dataset, graph=graph)
    expected = TABLE.bmi.groupby(merged).mean().to_dict()
    assert predict_bmi_by_diagnosis(protected) == pytest.approx(expected)


def test_the_command_prints_no_directory_date_level_or_extreme(tmp_path, capsys):
    (directory := tmp_path / "ward 7 confidential").mkdir()
    days = pd.to_timedelta(np.random.default_rng(1).permutation(240), "D")
    table = TABLE.assign(admitted=pd.Timestamp("2019-03-17") + days)
    table.to_csv(directory / "patients.csv", index=False)
    arguments = [str(directory / "patients.csv"), f"--output={directory / 'r.html'}"]
    arguments += ["--keep", "admitted", "--cause", "age", "--outcome", "bmi"]
    with pytest.raises(SystemExit, match="0"):
        main(["report", *arguments, "--contrast", "50,120", "--replicates", "8", "--folds", "2"])
    text = read_text(
        re.sub(r'(?s)<script[^>]*json">.*?</script>', "", (directory / "r.html").read_text("utf-8"))
    )
    assert "gbnx report patients.csv --output=r.html" in text and "extrapolation" in text
    leaks = ["confidential", tmp_path.name, "2019-03-17", "Fabry", "47.31", "data row", " 97"]
    assert [leak for leak in leaks if leak in text] == []
    assert "47.31 in 'glucose' (data row 8)" in capsys.readouterr().out


def count_levels(cells, **options):
    """Return the rows of each level of `cells` after suppression, or None if it is set aside."""
    frame = pd.DataFrame({"level": cells, "x": np.arange(len(cells)) ** 0.5})
    dataset = suppress_rare_values(gbnx.Dataset(frame, **options), False).dataset
    if "level" not in dataset.nodes:
        return None
    return dataset.to_frame(named=True)["level"].value_counts().to_dict()


@pytest.mark.parametrize(
    ("cells", "kinds", "expected"),
    [
        ("a" * 9 + "b" * 5 + "cc", None, {"a": 11, "b": 5}),
        ("a" * 9 + "b" * 5 + "cccdd", None, {"a": 9, "b": 5, "(other)": 5}),
        ("a" * 9 + "b" * 5 + "cc", {"level": list("abc")}, {"a": 9, "b": 7}),
        ([1] * 2 + [2] * 6 + [3] * 9 + [7] * 5, {"level": "ordinal"}, {2: 8, 3: 9, 7: 5}),
        ("a" * 9 + "b" * 5, None, {"a": 9, "b": 5}),
        ("a" * 9 + "b" * 4, None, None),
        ("aaabbbcccddd", None, None),
        ([0.0] * 20 + [1.5, 2.5, 9.0], None, None),
    ],
)
def test_rare_levels_are_merged_or_their_column_is_set_aside(cells, kinds, expected):
    assert count_levels(list(cells), kinds=kinds) == expected


def test_a_few_observed_cells_within_a_level_are_taken_as_missing():
    frame = pd.DataFrame({"site": list("ab") * 10, "x": np.arange(20.0)})
    frame.loc[(frame.site == "b") & (frame.x > 4), "x"] = np.nan
    protected = suppress_rare_values(gbnx.Dataset(frame), False).dataset.to_frame()
    assert protected.x.dropna().tolist() == frame.x[frame.site == "a"].tolist()


def test_a_rare_event_is_set_aside_unless_the_user_asks_about_it(tmp_path):
    table = TABLE[["age", "bmi"]].assign(died=np.arange(240) < 3)
    constraints = gbnx.Constraints(tiers=["age", "bmi", "died"])
    source, warning_messages = write_page(tmp_path, table, constraints=constraints)
    assert "under 5 rows: 'died'" in warning_messages[0] and "2 columns" in read_text(source)
    for options in {"cause": "age", "outcome": "died"}, {"graph": nx.DiGraph([("age", "died")])}:
        with pytest.raises(ValueError, match=r"'died' rests on under 5 rows.*show_rows"):
            write_page(tmp_path, table, **options)


def test_a_stated_interaction_with_a_sparse_cell_is_not_fitted(tmp_path):
    sex, smoker = np.arange(240) % 2, (np.arange(240) % 4 == 0) | (np.arange(240) == 1)
    table = TABLE[["bmi"]].assign(sex=sex, smoker=smoker)
    graph = nx.DiGraph()
    graph.add_edges_from([("sex", "bmi"), ("smoker", "bmi")], slopes_by_level=True)
    for show_rows in True, False:
        source, _ = write_page(tmp_path, table, graph=graph, show_rows=show_rows)
        assert ("(an interaction)" in source) == show_rows


@given(st.lists(st.integers(0, 12), min_size=5, max_size=80), st.integers(1, 15))
def test_every_bin_has_five_rows_and_ties_share_one(cells, bin_count):
    values = np.sort(cells).astype(float)
    bins = assign_bins(values, bin_count)
    assert np.bincount(bins).min() >= 5 and bins.max() < bin_count
    assert not np.diff(bins)[np.diff(values) == 0].any()


def test_percentiles_ignore_four_extremes_and_stay_positive():
    column = np.exp(np.random.default_rng(0).normal(3, 2, size=200))
    lower, upper = compute_percentiles(column, [0, 1])
    assert lower == pytest.approx(np.sort(column)[4], rel=0.35)
    column[np.argsort(column)[-4:]] *= 10
    assert compute_percentiles(column, [0, 1]) == [lower, upper]


@pytest.mark.filterwarnings("ignore:.*gross outlier")
def test_a_fitted_graph_brings_no_rare_level_onto_the_page(tmp_path):
    table = TABLE[["diagnosis", "bmi"]]
    model = gbnx.fit(nx.DiGraph([("diagnosis", "bmi")]), table)
    assert "Fabry" in str(model.edges(data=True))
    assert "Fabry" not in write_page(tmp_path, table, graph=model)[0]
    assert "Fabry" in model.nodes["diagnosis"]["levels"]  # The input is not mutated.


def test_a_rare_level_is_merged_in_its_lags_too(tmp_path):
    dataset = gbnx.Dataset(TABLE[["diagnosis", "bmi"]], time=np.arange(240))
    source, _ = write_page(tmp_path, dataset)
    assert "diagnosis[t-1]" in source and "Fabry" not in source


def test_a_screened_relation_with_one_exception_does_not_break_the_folds(tmp_path):
    education, experience = np.random.default_rng(0).integers(5, 30, size=(2, 240))
    age = education + experience + 6 + (np.arange(240) == 17)
    table = TABLE[["bmi"]].assign(education=education, experience=experience, age=age)
    assert "Cross-validation" in write_page(tmp_path, gbnx.screen_dataset(table))[0]
