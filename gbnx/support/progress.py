"""A progress bar that appears only on long work, in a terminal or a notebook.

Bars nest. The outermost starts a thread that draws, so a bar appears during one long compiled call
too, and it shows the outermost work that has measurably advanced. A bar that is switched off hides
all those inside it. Work on other threads or in worker processes shows none; there, a bar is where
canceled work stops.
"""

import contextvars
import html
import multiprocessing
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import takewhile

lazy from IPython.display import display
lazy from rich.console import Console
lazy from rich.progress import Progress, TaskID

DISPLAY_DELAY_SECONDS = 1.5
"""Seconds of work before a bar appears."""

_REFRESH_SECONDS = 0.2

is_awaited = contextvars.ContextVar[Callable[[], bool] | None]("is_awaited", default=None)
"""On a worker thread, tells whether the caller still waits for the result."""


def check_canceled() -> None:
    """End the work of this thread if its caller has stopped waiting."""
    if (awaited := is_awaited.get()) and not awaited():
        raise CancelledError


@dataclass(eq=False)
class _Task:
    label: str
    total: float | None
    is_enabled: bool
    done: float = 0.0

    def advance(self, amount: float) -> None:
        check_canceled()
        self.done += amount


type _Update = Callable[[_Task], None]
type _Display = Callable[[], AbstractContextManager[_Update]]

_running: list[_Task] = []  # On the main thread, from the outermost in.
_interruptions: list[_Task] = []  # On any thread.


@contextmanager
def progress_bar(
    label: str, total: float | None = None, progress: bool = True, *, immediately: bool = False
) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with each amount of work done, out of `total` if that is known.

    Long work that holds the GIL keeps the bar from being drawn, so it asks for one `immediately`.
    """
    task = _Task(label, total, progress)
    if threading.current_thread() is not threading.main_thread():
        check_canceled()
        yield task.advance
        return
    _running.append(task)
    try:
        open_display = _select_display() if progress and len(_running) == 1 else None
        with _run_display_thread(open_display, immediately) if open_display else nullcontext():
            yield task.advance
    finally:
        if task in _running:  # Also forget any task inside it that a generator has left open.
            del _running[_running.index(task) :]


@contextmanager
def show_blocking_task(label: str) -> Iterator[None]:
    """Show `label` in place of the running bar, for work on any thread that holds up the rest."""
    _interruptions.append(task := _Task(label, None, True))
    try:
        with progress_bar(label):
            yield
    finally:
        _interruptions.remove(task)


def _select_display() -> _Display | None:
    if multiprocessing.parent_process() is not None:
        return None
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        return _open_notebook_display
    return _open_terminal_display if hasattr(sys.stderr, "isatty") and sys.stderr.isatty() else None


@contextmanager
def _run_display_thread(open_display: _Display, at_once: bool) -> Iterator[None]:
    finished, visible = threading.Event(), threading.Event()

    def refresh_display() -> None:
        if finished.wait(0 if at_once else DISPLAY_DELAY_SECONDS):
            return
        with open_display() as update_bar:
            while tasks := list(takewhile(lambda task: task.is_enabled, _running.copy())):
                advanced = (task for task in tasks if task.total and task.done)
                update_bar([*_interruptions, *advanced, tasks[-1]][0])
                if finished.wait(_REFRESH_SECONDS):
                    return
                visible.set()

    # The context tells a notebook which cell is running.
    thread = threading.Thread(
        target=contextvars.copy_context().run, args=[refresh_display], daemon=True
    )
    try:
        thread.start()
        if at_once:
            visible.wait(DISPLAY_DELAY_SECONDS)
        yield
    finally:
        finished.set()
        if thread.is_alive():
            thread.join()


@contextmanager
def _open_terminal_display() -> Iterator[_Update]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, redirect_stdout=False) as bar:
        rows: dict[_Task, TaskID] = {}

        def update_bar(task: _Task) -> None:
            if task not in rows:
                if rows:
                    bar.remove_task(rows.popitem()[1])
                rows[task] = bar.add_task(task.label, total=task.total)
            bar.update(rows[task], completed=task.done)

        yield update_bar


@contextmanager
def _open_notebook_display() -> Iterator[_Update]:
    """Use the browser's own bar, which needs no widgets."""
    blank = {"text/plain": "", "text/html": ""}
    output = display(blank, raw=True, display_id=True)

    def update_bar(task: _Task) -> None:
        share = min(task.done / task.total, 1) if task.total else None
        value, percentage = (
            ("", "") if share is None else (f' value="{share:.3f}"', f" {share:.0%}")
        )
        bar = f"{html.escape(task.label)} <progress{value}></progress>{percentage}"
        output.update({"text/plain": task.label + percentage, "text/html": bar}, raw=True)

    try:
        yield update_bar
    finally:
        output.update(blank, raw=True)
