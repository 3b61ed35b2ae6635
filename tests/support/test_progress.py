import io
import sys
import time
from contextlib import contextmanager

import networkx as nx
import numpy as np
import pytest

import gbnx
from gbnx.drawing.scenes import Scene
from gbnx.support import progress
from gbnx.support.progress import progress_bar


def wait_until(condition, seconds):
    end = time.monotonic() + seconds
    while not condition() and time.monotonic() < end:
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("terminal", "delay", "is_enabled", "shown"),
    [
        (True, 0, True, True),
        (False, 0, True, False),
        (True, 60, True, False),
        (True, 0, False, False),
    ],
)
def test_the_bar_needs_long_work_and_a_terminal(monkeypatch, terminal, delay, is_enabled, shown):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "DISPLAY_DELAY_SECONDS", delay)
    monkeypatch.setenv("TERM", "xterm")
    with progress_bar("Outer", progress=is_enabled), progress_bar("Working"):
        wait_until(lambda: "Working" in screen.getvalue(), 20 if shown else 0.3)
    assert ("Working" in screen.getvalue()) == shown
    assert shown or not screen.getvalue()


def test_the_outermost_work_that_advances_is_shown(monkeypatch):
    labels = []

    @contextmanager
    def screen():
        yield lambda task: labels.append(task.label)

    monkeypatch.setattr(progress, "_select_display", lambda: screen)
    monkeypatch.setattr(progress, "DISPLAY_DELAY_SECONDS", 0)
    with progress_bar("Bootstrap", 2) as advance, progress_bar("EM"):
        wait_until(lambda: "EM" in labels, 20)
        advance(1)
        wait_until(lambda: labels[-1] == "Bootstrap", 20)
    assert "EM" in labels
    assert labels[-1] == "Bootstrap"


@pytest.mark.parametrize("is_enabled", [True, False])
@pytest.mark.parametrize(
    "call",
    [
        lambda data, **options: gbnx.pc(data, **options),
        lambda data, **options: gbnx.learn(data, **options),
        lambda data, **options: gbnx.hill_climb(data, **options),
        lambda data, **options: gbnx.fit(nx.DiGraph(["ac"]), data, **options),
        lambda data, **options: gbnx.bootstrap(data, gbnx.pc, replicates=2, **options),
        lambda data, **options: gbnx.cross_validate(data, gbnx.pc, runs=1, folds=2, **options),
    ],
)
def test_progress_false_also_hides_the_bar_of_em(monkeypatch, collider, call, is_enabled):
    opened = []
    monkeypatch.setattr(progress, "_select_display", lambda: opened.append(True))
    collider.loc[:9, "a"] = np.nan
    call(collider, missing="em", progress=is_enabled)
    assert bool(opened) == is_enabled


def test_a_notebook_shows_a_bar_without_widgets_or_warnings_and_then_clears_it():
    pytest.importorskip("ipykernel")
    from jupyter_client.manager import run_kernel

    code = """
import sys, time
sys.modules["ipywidgets"] = None
from gbnx.support import progress
progress.DISPLAY_DELAY_SECONDS = 0
with progress.progress_bar("Working", 4) as advance:
    advance(1)
    time.sleep(2)
"""
    messages = []
    with run_kernel() as kernel:
        kernel.execute_interactive(code, output_hook=messages.append, timeout=60)
    assert not {"stream", "error"} & {message["msg_type"] for message in messages}
    shown = [m["content"]["data"]["text/html"] for m in messages if "display" in m["msg_type"]]
    assert shown[-2:] == ['Working <progress value="0.250"></progress> 25%', ""]


def test_a_large_drawing_has_its_bar_before_graphviz_starts(monkeypatch):
    events = []

    @contextmanager
    def screen():
        yield lambda task: events.append(task.label)

    monkeypatch.setattr(progress, "_select_display", lambda: screen)
    monkeypatch.setattr(progress, "DISPLAY_DELAY_SECONDS", 60)
    monkeypatch.setattr(Scene, "build_dot_source", lambda _: (events.append("layout"), 0j))
    gbnx.draw(nx.path_graph(1000, nx.DiGraph))
    assert events[0] == "Drawing"
    assert "layout" in events


@pytest.mark.parametrize(
    ("call", "label"),
    [
        (lambda model, rows: gbnx.predict(model, rows), "Predicting"),
        (lambda model, rows: gbnx.log_likelihood(model, rows), "Integrating"),
        (lambda model, rows: gbnx.query(model, "a", given={"c": 1}), "Integrating"),
        (lambda model, rows: gbnx.sample(model, 5, given={"c": 1}), "Sampling"),
        (lambda model, rows: gbnx.fit(model, rows, missing="em", seed=0), "EM"),
    ],
)
def test_work_on_a_mixed_network_has_a_bar(monkeypatch, collider, call, label):
    rows = collider[["a", "c"]].assign(c=(collider["c"] > 0).astype(int))
    G = nx.DiGraph(["ac"])
    G.nodes["c"]["kind"] = "binary"
    model, labels, task = gbnx.fit(G, rows), [], progress._Task
    rows.loc[:9, "a"] = np.nan
    monkeypatch.setattr(
        progress, "_Task", lambda *arguments: labels.append(arguments[0]) or task(*arguments)
    )
    call(model, rows)
    assert label in labels
