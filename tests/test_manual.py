"""The examples, and the Python in the README and the manual, all run."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import gbnx
from gbnx.cli import main

ROOT = Path(__file__).resolve().parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.fixture
def run_example(monkeypatch, capsys):
    def run_script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(f"examples/{name}", run_name="__main__")
        return capsys.readouterr().out

    return run_script


def run_page(page):
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        code = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(code, str(page), "exec"), namespace)
    return namespace


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_a_page_runs(page):
    assert "gbnx" in run_page(page)


@pytest.mark.skipif(
    "GBNX_DOWHY_PYTHON" not in os.environ, reason="needs GBNX_DOWHY_PYTHON, a Python with DoWhy"
)
def test_dowhy_reproduces_an_intervention_from_the_graphml_file():
    page = ROOT / "docs" / "ecosystem.md"
    expected = run_page(page)["exact"]
    (code,) = re.findall(r"^```py\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    command = [os.environ["GBNX_DOWHY_PYTHON"], "-I", "-c", code]
    assert float(subprocess.check_output(command)) == pytest.approx(expected, abs=0.1)


def test_the_tutorial_on_a_drawn_graph_prints_what_it_shows(capsys):
    page = ROOT / "docs" / "own-graph.md"
    run_page(page)["data"].to_csv("vote.csv", index=False)
    text, printed = page.read_text("utf-8"), capsys.readouterr().out.splitlines()
    expected_output = "".join(re.findall(r"^```text\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    assert set(expected_output.splitlines()) - set(printed) == {"  ..."}

    for command in re.findall(r"^gbnx ((?:check|effect) .*)", text, re.MULTILINE):
        with pytest.raises(SystemExit, match="0"):
            main([*shlex.split(command), "--format", "table"])
    answers = " ".join(capsys.readouterr().out.split())
    assert "Adding educ -> PID" in answers
    assert "by 0.079 (95% interval 0.018 to 0.140)" in answers


def test_the_readme_finds_the_network_that_simulated_its_table():
    model = run_page(ROOT / "README.md")["model"]
    truth = gbnx.from_model_string(
        "[clinic][age][bmi|clinic][treated|age:bmi][pressure|age:bmi:treated]"
        "[admitted|pressure][cost|admitted:clinic]"
    )
    assert set(model.edges) == set(truth.edges)
    assert model.nodes["cost"]["kind"] == "log"
    assert model.edges["age", "pressure"]["curved"]
    assert model.edges["treated", "pressure"]["coefficient"] == pytest.approx(-8, abs=1)


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^::: gbnx\.(\w+)", (ROOT / "docs" / "api.md").read_text("utf-8"), re.M)
    assert sorted(listed) == sorted(gbnx.__all__)


def test_the_analysis_on_simulated_rows(run_example):
    assert "simulated" in run_example("malocclusion.py")
    written = {path.name for path in Path("malocclusion-output").iterdir()}
    assert written == {"single.html", "compare.svg", "model.svg"}


def test_the_analysis_gives_the_published_figures(run_example, shared):
    printed = run_example("malocclusion.py", shared / "data" / "dental.csv")
    assert "simulated" not in printed
    assert "19 arcs, BIC -2613.833" in printed
    assert "dANB = -1.56 + 1.174 Growth + 1.856 Treatment + noise (sd 1.416)" in printed
    assert "in 0% of its draws, and the treated have a mean dANB of 0.77" in printed


def test_a_search_from_the_operators(run_example):
    annealed, climbed = map(float, re.findall(r"BIC (\S+),", run_example("own_search.py")))
    assert annealed >= climbed - 1
