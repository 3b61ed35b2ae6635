import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import CancelledError

import pytest

import gbnx
from gbnx.support.files import write_atomically
from gbnx.support.parallel import map_chunks, run_cancelable
from gbnx.support.progress import progress_bar


def run_python(code, **environment):
    return subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    )


def test_import_loads_nothing_heavy():
    loaded = run_python("import gbnx, sys; print(*sys.modules)").stdout.split()
    assert not {"numpy", "pandas", "networkx", "numba"} & set(loaded)


@pytest.mark.parametrize("name", gbnx.__all__)
def test_public_names_load_and_are_documented(name):
    assert getattr(gbnx, name).__doc__


def test_compilation_is_announced_once_and_then_cached(tmp_path):
    code = "import gbnx; gbnx.cpdag(gbnx.random_dag(60))"
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)).stderr.count("compiling") == 1
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)).stderr == ""


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(_):
        raise OSError(28, "No space left on device")

    write_atomically(path := tmp_path / "model", "old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match=r"No space.*model"):
        write_atomically(path, "new")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("n_jobs", [1, 2, -1, None])
def test_chunks_cover_everything_in_order(n_jobs):
    chunks = map_chunks(
        lambda step, chunk: [step * i for i in chunk],
        3,
        101,
        max_chunk_size=7,
        n_jobs=n_jobs,
        progress=False,
        label="",
    )
    assert [value for chunk in chunks for value in chunk] == list(range(0, 303, 3))


def test_ctrl_c_reaches_long_work():
    def run_task(stop):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        for _ in range(1000):
            if stop[0]:
                return was_stopped.set()
            was_stopped.wait(0.01)

    was_stopped = threading.Event()
    with pytest.raises(KeyboardInterrupt):
        run_cancelable(run_task, is_long=True)
    assert was_stopped.wait(10)


@pytest.mark.parametrize("n_jobs", [0, "2", 1.5])
def test_a_bad_number_of_workers_is_named(n_jobs):
    with pytest.raises(ValueError, match="n_jobs must be"):
        list(map_chunks(max, 0, 4, max_chunk_size=1, n_jobs=n_jobs, progress=False, label=""))


def test_ctrl_c_ends_the_work_of_threads():
    def run_task(_, chunk):
        try:
            with progress_bar("Searching") as advance:
                if chunk[0] == 0:
                    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                for _ in range(1000):
                    threading.Event().wait(0.01)
                    advance(1)
        except CancelledError:
            was_stopped.set()

    was_stopped = threading.Event()
    with pytest.raises(KeyboardInterrupt):
        list(map_chunks(run_task, None, 2, max_chunk_size=1, n_jobs=2, progress=False, label=""))
    assert was_stopped.wait(10)
