import csv
import html
import io
import json
import math
import os
import re
import shlex
import shutil
import string
import subprocess
import sys
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

import gbnx
from gbnx.cli.constraints_file import read_constraints
from gbnx.cli.options import LEARNERS
from gbnx.cli.outputs import render_table
from gbnx.support.numerics import split_blocks

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
SPECIAL_NAMES = [
    "<b>x</b>",
    "</script>",
    'a"b',
    "x:y",
    "=1+1",
    "키",
    "[red]z[/]",
    "-2",
    "@a,b",
    "\x1b[2J",
]


def parse_csv(text):
    return pd.read_csv(io.BytesIO(text.encode()), engine="pyarrow")


def parse_arcs(text):
    return {(row["from"], row["to"]) for row in csv.DictReader(io.StringIO(text))}


def test_learn_then_fit_recovers_the_truth(run_command):
    learned = run_command("learn", "table.csv", "-o", "graph.graphml")
    assert parse_arcs(learned.out) == {("a", "c"), ("b", "c"), ("c", "d")}
    assert "Read 200 rows and 4 columns" in learned.err
    fitted = parse_csv(run_command("fit", "graph.graphml", "table.csv", "-o", "fitted.json").out)
    slopes = fitted.query("node == 'c' and term == 'coefficient'")["estimate"]
    assert slopes.round(3).tolist() == [1.067, 1.060]
    assert gbnx.load("fitted.json").edges["a", "c"]["coefficient"] == slopes.iloc[0]


def test_every_learner_is_offered():
    assert all(callable(getattr(gbnx, name)) for name in LEARNERS)


def test_an_average_equals_the_librarys(run_command, collider):
    options = "--learner hill-climb --score aic --replicates 20 --threshold 0.3 --seed 1 -f json"
    listed = json.loads(run_command("learn", "table.csv", *options.split()).out)

    def learn_with_aic(data):
        return gbnx.hill_climb(data, score="aic")

    G = gbnx.average(gbnx.bootstrap(collider, learn_with_aic, replicates=20, seed=1), threshold=0.3)
    assert {(arc.pop("from"), arc.pop("to")): arc for arc in listed} == dict(G.edges)


def test_the_example_constraints_are_those_of_the_analysis(run_command):
    data = gbnx.read_table(path := EXAMPLES / "malocclusion-simulated.csv")
    constraints = read_constraints(EXAMPLES / "malocclusion.toml")[0]
    assert (len(constraints.forbidden_arcs(data.columns)), len(constraints.required)) == (22 + 2, 3)
    run_command("learn", path, "-c", EXAMPLES / "malocclusion.toml", "-o", "graph.json")
    assert constraints.allows(gbnx.load("graph.json"))


def test_constraints_follow_the_columns_through_screening(run_command, collider):
    site = np.resize(["A", "A", "B", "C"], 200)
    collider.assign(id=range(200), site=site).to_csv("table.csv", index=False)
    Path("known.toml").write_text(
        'tiers = ["id", "d", "c"]\nrequired = [["id", "a"], ["site", "b"]]', encoding="utf-8-sig"
    )
    result = run_command("learn", "table.csv", "-c", "known.toml", "-o", "g.json")
    assert {("d", "c"), ("site", "b")} <= parse_arcs(result.out)
    assert "constraints on 'id' do not apply, including the required 'id' to 'a'" in result.err
    assert "site[C]" in parse_csv(run_command("fit", "g.json", "table.csv").out)["label"].tolist()


@pytest.mark.parametrize("flag", ["--do", "--given"])
def test_a_level_sets_all_indicator_nodes_of_a_stored_model(run_command, flag):
    site = np.resize(list("ABCC"), 200)
    y = np.select([site == "A", site == "B"], [10, 20]) + np.random.default_rng(0).normal(size=200)
    pd.DataFrame({"site": site, "y": y}).to_csv("sites.csv", index=False)
    old = pd.DataFrame({"site=A": site == "A", "site=B": site == "B", "y": y}).astype(float)
    G = gbnx.from_model_string("[site=A][site=B][y|site=A:site=B]")
    model = gbnx.fit(G, gbnx.Dataset(old, kinds="gaussian"))
    model.add_nodes_from(["site=A", "site=B"], level_of="site", reference="C")
    gbnx.save(model, "m.graphml")
    for condition in ("site=A", "site=B", "site=C", "site=A=1"):
        answer = parse_csv(run_command("query", "m.graphml", "y", flag, condition).out)
        assert answer["mean"][0] == pytest.approx(y[site == condition[5]].mean())
    assert "not a level" in run_command("query", "m.graphml", flag, "site=D", code=1).err
    assert "twice" in run_command("query", "m.graphml", flag, "site=A", flag, "site=B", code=1).err


def test_fit_keeps_the_coding_that_learn_was_given(run_command, collider):
    collider.assign(sex=np.where(collider.a > 0, "f", "m")).to_csv("t.csv", index=False)
    run_command("learn", "t.csv", "--learner", "hill_climb", "--ones", "sex=f", "-o", "g.json")
    assert "1 for 'f'" in run_command("fit", "g.json", "t.csv", "-o", "m.json").err
    assert "1 for 'm'" in run_command("fit", "g.json", "t.csv", "--ones", "sex=m").err
    run_command("learn", "t.csv", "--replicates", 3, "--ones", "sex=f", "-o", "average.json")
    assert gbnx.load("average.json").nodes["sex"]["levels"] == '["m", "f"]'
    share = parse_csv(run_command("query", "m.json", "--probability", "sex=f").out)["probability"][
        0
    ]
    assert share == pytest.approx((collider.a > 0).mean(), abs=0.03)
    assert "'a>1'" in run_command("query", "m.json", "--probability", "a=1", code=1).err


def test_a_missing_value_code_is_reported_with_its_option(run_command, collider):
    collider.assign(a=collider.a.mask(collider.index == 3, -999)).to_csv("t.csv", index=False)
    assert "--na-values -999" in run_command("fit", "[a]", "t.csv").err
    assert "1 cell is missing" in run_command("fit", "[a]", "t.csv", "--na-values", "-999").err


def test_a_repeated_missing_value_code_stops_until_an_option_resolves_it(run_command, collider):
    collider.assign(a=collider.a.mask(collider.index < 20, -999)).to_csv("t.csv", index=False)
    message = run_command("fit", "[a]", "t.csv", code=1).err
    assert "--na-values a=-999" in message and "--kinds a=gaussian." in message
    assert "20 cells are missing" in run_command("fit", "[a]", "t.csv", "--na-values", "a=-999").err
    fitted = parse_csv(run_command("fit", "[a]", "t.csv", "--kinds", "a=gaussian").out)
    assert fitted["estimate"][0] == pytest.approx((collider.a[20:].sum() - 20 * 999) / 200)


def test_zeros_as_missing_codes_are_reported_and_masked_by_column(run_command, shared):
    path = shared / "data" / "pima.tsv"
    advice = run_command("learn", path, "--learner", "hill_climb").err.split("read the file with ")[
        1
    ]
    flags = shlex.split(advice.partition(".\n")[0])
    columns = ("Glucose", "BloodPressure", "SkinThickness", "Insulin", "BMI")
    assert flags == [word for name in columns for word in ("--na-values", f"{name}=0")]
    fitted = parse_csv(run_command("fit", "[Insulin]", path, *flags, "--missing", "drop").out)
    assert fitted["estimate"][0] == pytest.approx(155.548, abs=1e-3)
    log_odds = parse_csv(run_command("fit", "[Outcome]", path, *flags).out)["estimate"][0]
    assert log_odds == pytest.approx(math.log(268 / 500))


def test_a_column_outside_the_graph_is_an_auxiliary_variable(run_command):
    x, a, noise = np.random.default_rng(0).normal(size=(3, 4000))
    y = np.where(a > 0, np.nan, x + 2 * a + 0.5 * noise)
    pd.DataFrame({"x": x, "a": a, "y": y}).to_csv("t.csv", index=False)
    run_command("fit", "[x][y|x]", "t.csv", "-o", "m.json")
    assert gbnx.load("m.json").nodes["y"]["intercept"] == pytest.approx(0, abs=0.15)


def test_a_derived_column_stays_if_the_constraints_name_it(run_command, collider):
    collider.assign(change=collider.d - collider.c).to_csv("t.csv", index=False)
    Path("known.toml").write_text('required = [["c", "change"]]')
    result = run_command("learn", "t.csv", "-c", "known.toml", "--learner", "hill_climb")
    assert ("c", "change") in parse_arcs(result.out) and "'d' was set aside" in result.err


def test_a_matrix_with_a_row_count_matches_the_raw_data(run_command, collider):
    collider.cov().to_csv("cov.csv")
    assert "--rows" in run_command("learn", "cov.csv", code=1).err
    assert (
        run_command("learn", "cov.csv", "--rows", 200).out == run_command("learn", "table.csv").out
    )
    assert (
        "d"
        not in run_command("learn", "cov.csv", "--rows", 200, "--drop", "d").out.partition("\n")[2]
    )
    of_matrix, of_cases = (
        parse_csv(run_command("fit", "[a][b][c|a:b]", *source).out).query("term == 'coefficient'")
        for source in (["cov.csv", "--rows", 200], ["table.csv"])
    )
    assert_frame_equal(of_matrix, of_cases)
    for command in (["report"], ["learn", "--replicates", 5]):
        assert "resamples the cases" in run_command(*command, "cov.csv", "--rows", 200, code=1).err


def test_a_matrix_that_states_its_row_count(run_command, shared):
    output = run_command("learn", shared / "data" / "spartina.cov.txt").err
    assert "15 columns over 45 cases" in output and "no means" in output


def test_an_intervention_across_an_open_direction_needs_a_flag(run_command):
    model = gbnx.load("model.json")
    model.edges["x", "y"]["compelled"] = False
    gbnx.save(model, "open.json")
    for command in ("query", "sample"):
        assert "--as-drawn" in run_command(command, "open.json", "--do", "x=2", code=1).err
        run_command(command, "open.json", "--do", "x=2", "--as-drawn")
    assert (
        parse_csv(run_command("query", "open.json", "y", "--do", "x=2", "--as-drawn").out)["mean"][
            0
        ]
        == 5
    )


def test_levels_and_missing_values_reach_a_query(run_command, collider):
    arm = np.where(collider.a > 0, "drug", "placebo")
    y = collider.c.mask(collider.index % 5 == 0)
    pd.DataFrame({"arm": arm, "y": y, "unused": ["1", "2", "3", "<5"] * 50}).to_csv("trial.csv")
    result = run_command("fit", "[arm][y|arm]", "trial.csv", "--ones", "arm=drug", "-o", "m.json")
    assert "1 for 'drug'" in result.err and "40 cells are missing" in result.err
    for level in ("drug", "placebo"):
        answer = parse_csv(run_command("query", "m.json", "y", "--do", f"arm={level}").out)
        assert answer["mean"][0] == pytest.approx(y[arm == level].mean(), abs=1e-3)


@pytest.mark.parametrize(
    ("options", "mean", "variance"),
    [
        ("", 0, 1),
        ("--given y=2", 0.4, 0.2),
        ("--do y=2", 0, 1),
        ("--given x>0", math.sqrt(2 / math.pi), 1 - 2 / math.pi),
        ("--given x=..0", -math.sqrt(2 / math.pi), 1 - 2 / math.pi),
        ("--given x>=-1 --given x<1", 0, 0.291125),
        ("--given x=-1..1", 0, 0.291125),
    ],
)
def test_queries_have_their_closed_forms(run_command, options, mean, variance):
    (answer,) = json.loads(
        run_command("query", "model.json", "x", *options.split(), "-f", "json").out
    )
    assert (answer["mean"], answer["std"] ** 2) == pytest.approx((mean, variance), abs=1e-6)


def test_a_probability(run_command):
    answer = parse_csv(
        run_command("query", "model.json", "--do", "x=1", "--probability", "y<4").out
    )
    assert answer["probability"][0] == pytest.approx(0.841345, abs=1e-6)


def test_draws_equal_the_librarys_in_every_format(run_command):
    expected = gbnx.sample(gbnx.load("model.json"), 7, given={"y": (3, None)}, seed=1)
    command = ("sample", "model.json", "-n", 7, "--given", "y>3", "--seed", 1)
    assert_frame_equal(parse_csv(run_command(*command).out), expected, check_exact=True)
    assert json.loads(run_command(*command, "-f", "json").out) == expected.to_dict("records")
    for name in ("draws.csv", "draws.parquet"):
        run_command(*command, "-o", name)
        assert_frame_equal(gbnx.read_table(name), expected, check_exact=True)


def test_a_large_sample_is_complete_and_ordered(run_command):
    printed = parse_csv(run_command("sample", "model.json", "-n", 120_000, "--seed", 1).out)
    assert_frame_equal(printed, gbnx.sample(gbnx.load("model.json"), 120_000, seed=1))


@pytest.mark.parametrize("format", ["csv", "json"])
def test_draws_are_written_in_chunks_without_pyarrow(run_command, monkeypatch, format):
    monkeypatch.setattr("gbnx.cli.outputs.split_blocks", partial(split_blocks, cells=10))
    monkeypatch.setattr("gbnx.cli.outputs.importlib.util.find_spec", lambda *_: None)
    expected = gbnx.sample(gbnx.load("model.json"), 100, seed=1)
    run_command("sample", "model.json", "--seed", 1, "-o", f"draws.{format}")
    text = Path(f"draws.{format}").read_text()
    written = parse_csv(text) if format == "csv" else pd.DataFrame(json.loads(text))
    assert_frame_equal(written, expected, check_exact=True)
    assert max(map(len, render_table(expected, format))) < len(text) / 10


def test_non_string_labels_are_accepted_as_arguments(run_command):
    gbnx.save(nx.relabel_nodes(gbnx.load("model.json"), {"x": 0, "y": 1}), "numbered.json")
    assert parse_csv(run_command("query", "numbered.json", 1, "--do", "0=2").out)["mean"][0] == 5


def test_compare_and_draw(run_command):
    graphs = "[a][b|a][c|b][d]", "[b][a|b][c|b][d|a]"
    result = run_command("compare", *graphs, "-o", "both.svg")
    assert result.out == "from,to,status\nb,c,same\nb,a,reoriented\na,d,extra\n"
    assert "differ in 2 arcs" in result.err and "<svg" in Path("both.svg").read_text()
    assert "differ in 1 arc:" in run_command("compare", *graphs, "--cpdag").err
    run_command("draw", "model.json", "--title", "Trial", "--group", "design=x", "--coefficients")
    assert all(f">{t}</text>" in Path("network.svg").read_text() for t in ("Trial", "design", "y"))


def test_a_terminal_gets_a_table(run_command, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert (
        run_command("query", "model.json").out
        == "node mean   std\n   x    0     1\n   y    1 2.236\n"
    )
    assert "d = " in run_command("fit", "[c][d|c]", "table.csv").out


def test_special_names_are_escaped(run_command):
    values = np.random.default_rng(0).normal(size=(100, len(SPECIAL_NAMES))).cumsum(axis=1)
    pd.DataFrame(values, columns=SPECIAL_NAMES).to_csv("table.csv", index=False)
    run_command("learn", "table.csv", "--learner", "hill_climb", "-o", "g.json")
    printed = run_command("fit", "g.json", "table.csv", "-o", "m.json", "-f", "table").out
    assert (
        all(name in printed for name in [*SPECIAL_NAMES[:-1], r"\x1b[2J"]) and "\x1b" not in printed
    )
    cells = {row[0] for row in csv.reader(io.StringIO(run_command("query", "m.json").out))}
    assert {"'=1+1", "'-2", "'@a,b", 'a"b', "키"} <= cells
    answers = json.loads(
        run_command("query", "m.json", "--do", "=1+1=3", "--as-drawn", "-f", "json").out
    )
    assert {answer["node"]: answer["mean"] for answer in answers}["=1+1"] == 3
    run_command("sample", "m.json", "-o", "draws.csv")
    assert list(gbnx.read_table("draws.csv")) == SPECIAL_NAMES


names = st.text("ab1.'\"=-+@,;|# 키<", min_size=1, max_size=6).filter(lambda s: s == s.strip())


@given(st.lists(names, min_size=1, max_size=4, unique=True))
def test_csv_output_round_trips_and_has_no_formula(tmp_path_factory, names):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(3, len(names))), columns=names)
    text = "".join(render_table(data, "csv"))
    assert not any(cell[0] in "=+-@" for cell in next(csv.reader(io.StringIO(text))))
    (path := tmp_path_factory.getbasetemp() / "own.csv").write_text(text, encoding="utf-8")
    assert_frame_equal(gbnx.read_table(path), data, check_exact=True)


def test_report_states_its_decisions_in_the_terminal_and_on_the_page(run_command, collider):
    skewed = np.exp(collider.d / 2 + np.random.default_rng(1).normal(size=200) / 2)
    untidy_table = collider.assign(id=range(200), sex=["f", "m"] * 100, skewed=skewed)
    untidy_table.assign(total=collider.a + collider.b).to_csv("messy.csv", sep=";", decimal=",")
    output = run_command("report", "messy.csv", "--replicates", 5, "--folds", 2).out
    page = html.unescape(re.sub("</?bdi>", "", Path("report.html").read_text(encoding="utf-8")))
    for decision in ("'id' was set aside", "1 for 'm'", "total = a + b", "unnamed first column"):
        assert decision in output and decision in page
    assert "log scale: 'skewed'" in page and "gbnx report messy.csv" in page


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("learn absent.csv", 1, "absent.csv: No such file"),
        ("learn .", 1, "directory"),
        ("learn dirty.csv", 1, "'<5' in data row 2. Correct these cells"),
        ("learn dirty.csv", 1, "--na-values, or leave the column out with --drop 'a'"),
        ("learn missing.csv --missing error", 1, "--missing 'drop'"),
        ("learn table.csv --drop A", 1, "Did you mean 'a'"),
        ("learn table.csv --ones a", 1, "COLUMN=LEVEL"),
        ("learn table.csv --encoding klingon", 1, "Check --encoding"),
        ("learn table.csv --separator ;;", 1, "one character"),
        ("learn table.csv --learner best", 2, "not one of"),
        ("learn table.csv --learner pc --score bic", 2, "does not apply"),
        ("learn table.csv --threshold 0.9", 2, "needs --replicates"),
        ("learn table.csv -o graph.txt", 1, "must end in .graphml or .json"),
        ("report table.csv -o absent/report.html", 1, "does not exist"),
        ("report table.csv --folds 1", 2, "--folds"),
        ("fit model.json table.csv", 1, "'x' is not a column"),
        ("fit table.csv model.json", 1, "Cannot load 'table.csv'"),
        ("fit [a|b][b|a] table.csv", 1, "cycle"),
        ("fit [a] table.csv --method best", 1, "method"),
        ("query [a][b|a]", 1, "Run gbnx fit first"),
        ("query model.json z", 1, "'z' is not a node"),
        ("query model.json --given x", 1, "like x=1"),
        ("query model.json --given x=1,5", 1, "must be a number"),
        ("query model.json --given x=nan", 1, "must be a number such as 1.5, not 'nan'"),
        ("query model.json --do x=inf", 1, "must be a number"),
        ("query model.json --probability x>nan", 1, "must be a number"),
        ("sample model.json --given x=0..nan", 1, "must be a number"),
        ("query model.json --given x=0...5", 1, "must be a number"),
        ("sample model.json --seed -1", 2, "--seed"),
        ("report table.csv --threshold nan", 2, "--threshold"),
        ("fit [a] table.csv --method ridge --penalty inf", 2, "not a finite number"),
        ("learn table.csv --rows 50", 1, "table of cases"),
        ("learn table.csv --na-values A=0", 1, "Did you mean 'a'"),
        ("query model.json --given x=1 --given x=2", 1, "twice"),
        ("query model.json --given x=2..1", 1, "'x'"),
        ("query model.json --do x>1", 1, "'x'"),
        ("sample model.json -n 99999999999", 1, "limit"),
        ("draw model.json --group x", 1, "NAME=A,B"),
        ("compare model.json [a]", 1, "same nodes"),
        ("lern", 2, "No such command"),
    ],
)
def test_invalid_input_gives_a_message_and_an_exit_code(run_command, command, code, message):
    Path("dirty.csv").write_text("a,b\n1,2\n<5,3\n4,1\n")
    Path("missing.csv").write_text("a,b\n1,2\n,3\n4,1\n")
    result = run_command(*command.split(), code=code)
    assert message in result.err and not result.out


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        ("required = [[a, b]]", "not valid TOML"),
        ('require = [["a", "b"]]', "Did you mean 'required'"),
        ('required = ["a", "b"]', "list of pairs"),
        ('required = [{from = "a", to = "b"}]', "column name in quotes"),
        ('tiers = "a"', "must be a list"),
        ('max_parents = "2"', "whole number"),
        ('forbidden = [["A", "b"]]', "Did you mean 'a'"),
        ('tiers = ["b", "a"]\nrequired = [["a", "b"]]', "also forbidden"),
    ],
)
def test_invalid_constraints_file(run_command, toml, message):
    Path("known.toml").write_text(toml)
    assert message in run_command("learn", "table.csv", "-c", "known.toml", code=1).err


def test_constraints_must_be_utf_8(run_command):
    Path("known.toml").write_text('tiers = ["größe"]', encoding="cp1252")
    assert "Save it as UTF-8" in run_command("learn", "table.csv", "-c", "known.toml", code=1).err


def test_an_input_is_never_overwritten(run_command):
    os.link("table.csv", "alias.html")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for command in (
        "report table.csv -o table.csv",
        "report table.csv -o alias.html",
        "fit model.json table.csv -o ./model.json",
        "sample model.json -o model.json",
    ):
        assert "is an input" in run_command(*command.split(), code=1).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_help_loads_no_numerical_library():
    command = [sys.executable, "-X", "importtime", "-m", "gbnx", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "report" in process.stdout
    assert not {"numpy", "networkx", "rich"} & set(process.stderr.split())


def test_a_pipe_that_closes_early_in_an_ascii_locale(run_command):
    gbnx.save(nx.relabel_nodes(gbnx.load("model.json"), {"x": "키"}), "korean.json")
    with subprocess.Popen(
        [sys.executable, "-m", "gbnx", "sample", "korean.json", "-n", "100000"],
        env=os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        assert process.stdout.readline().decode() == "키,y\n"
        process.stdout.close()
        assert b"Error" not in process.stderr.read()


def test_the_steps_of_the_manual_run(run_command):
    page = (EXAMPLES.parent / "docs" / "command-line.md").read_text(encoding="utf-8")
    shutil.copytree(EXAMPLES, "examples")
    steps = page.split("```sh\n")[2].partition("```")[0].splitlines()
    variables = dict(line.split("=") for line in steps[:2])
    for line in steps[2:]:
        run_command(*shlex.split(string.Template(line).substitute(variables))[1:])
    assert gbnx.read_table("draws.csv")["dGoPg"].between(-0.1, 0.1).sum() == 10_000
    Path("known.toml").write_text(page.split("```toml\n")[1].partition("```")[0])
    assert read_constraints(Path("known.toml"))[0].max_parents == 3


def test_an_outlier_is_named_by_its_row_counted_from_one(run_command, collider):
    collider.loc[0, "a"] = 900
    collider.to_csv("outlier.csv", index=False)
    assert "900 in row 1 of 'a'" in run_command("learn", "outlier.csv").err


def test_report_holds_no_directory_and_no_cell_from_a_reader_note(run_command, collider, tmp_path):
    (directory := tmp_path / "dr-jones").mkdir()
    collider.assign(lab=[*range(199), "0.0731?"]).to_csv(directory / "t.csv", index=False)
    (directory / "k.toml").write_text("max_parents = 2")
    paths = directory / "t.csv", f"--constraints={directory}/k.toml", f"-o{directory}/r.html"
    arguments = "report", *paths, "--drop", "lab", "--replicates", 5, "--folds", 2
    assert "0.0731" in run_command(*arguments).out
    page = (directory / "r.html").read_text(encoding="utf-8")
    assert "gbnx report t.csv" in page
    assert "dr-jones" not in page and "0.0731?" not in page and "'lab' was read as" not in page


@pytest.mark.parametrize(("flags", "expected"), [([], False), (["--show-rows"], True)])
def test_show_rows_is_passed_to_the_report(run_command, monkeypatch, flags, expected):
    calls = []
    monkeypatch.setattr(gbnx, "write_report", lambda *_, **options: calls.append(options) or [])
    run_command("report", "table.csv", *flags)
    assert calls[0]["show_rows"] is expected
