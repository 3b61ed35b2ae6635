"""Compiled code must work wherever Python does, and leave other people's alone."""

import gc
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np

import gbnx
from gbnx.support import compiling, progress

CPDAG = "import gbnx; print(gbnx.cpdag(gbnx.random_dag(60, seed=0)).size())"


def run_python(code, **environment):
    process = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process


def test_a_function_without_a_module_compiles_beside_ours():
    exec("def double(x): return 2 * x", namespace := {})
    assert namespace["double"].__module__ is None
    assert numba.njit(namespace["double"])(2) == 4


def test_a_damaged_cache_is_written_again(tmp_path):
    expected = run_python(CPDAG, NUMBA_CACHE_DIR=str(tmp_path)).stdout
    for index in tmp_path.rglob("*.nbi"):
        index.write_bytes(index.read_bytes()[:20])
    assert run_python(CPDAG, NUMBA_CACHE_DIR=str(tmp_path)).stdout == expected
    assert run_python(CPDAG, NUMBA_CACHE_DIR=str(tmp_path)).stderr == ""


def test_a_full_disk_costs_only_the_cache(monkeypatch):
    def raise_disk_full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "replace", raise_disk_full)
    assert compiling.kernel(lambda x: x + 1)(1) == 2


def test_the_learners_run_uncompiled_to_the_same_graphs():
    code = """if True:
        import gbnx
        table = gbnx.sample(gbnx.random_network(7, seed=0), 200, seed=0)
        for learner in (gbnx.learn, gbnx.order_search, gbnx.hill_climb, gbnx.mmhc, gbnx.iamb):
            print(sorted(learner(table).edges))
    """
    assert run_python(code, NUMBA_DISABLE_JIT="1").stdout == run_python(code).stdout


def test_small_graphs_do_not_trigger_compilation(tmp_path):
    code = CPDAG.replace("60", "20")
    process = run_python(code, NUMBA_CACHE_DIR=str(tmp_path))
    assert not process.stderr
    assert not list(tmp_path.rglob("*.nbc"))
    assert (
        process.stdout == run_python("import gbnx; gbnx.cpdag(gbnx.random_dag(60));" + code).stdout
    )


def test_many_small_calls_trigger_compilation():
    kernel = compiling.kernel(lambda x: x)
    implementations = [compiling.select_implementation(kernel, 5) for _ in range(300)]
    assert implementations[0] is kernel.py_func
    assert implementations[-1] is kernel


def test_a_step_is_translated_once_for_all_callers_and_literals(monkeypatch):
    translated, original = [], compiling.compiler.compile_extra

    def record_call(*arguments, **options):
        translated.append(options.get("func") or arguments[2])
        return original(*arguments, **options)

    monkeypatch.setattr(compiling.compiler, "compile_extra", record_call)
    double = compiling.step(lambda x: 2 * x)
    outer = compiling.non_allocating_step(lambda x: double(x) + double(1))
    assert numba.njit(lambda x: outer(x) + double(2))(5) == 16
    assert translated.count(double) == 1
    assert double("a") == "aa"


class Square(NamedTuple):
    side: float


class Strips(NamedTuple):
    areas: np.ndarray


def test_a_polymorphic_step_follows_its_first_argument_compiled_or_not():
    area = compiling.polymorphic(lambda shape: shape.side**2)
    area.register(Strips, lambda shape: shape.areas[0] + shape.areas[1])
    for call in (area, numba.njit(lambda shape: area(shape))):
        assert (call(Square(3.0)), call(Strips(np.array([1.0, 4.0])))) == (9, 5)


def test_an_edit_elsewhere_replaces_a_cached_kernel_and_keeps_other_types(tmp_path, monkeypatch):
    def return_argument(x):
        return x

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    compiling.kernel(return_argument)(1.0)
    for edit in "abc":
        monkeypatch.setattr(compiling, "_hash_module", lambda _, edit=edit: edit)
        (kernel := compiling.kernel(return_argument))(1)
        assert not kernel.stats.cache_hits
    assert len(list(tmp_path.rglob("*.nbc"))) == 2


def test_a_changed_constant_or_compile_option_compiles_again(tmp_path):
    package = shutil.copytree(
        Path(gbnx.__file__).parent, tmp_path / "gbnx", ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "support" / "constant.py").write_text("OFFSET = 1\n")
    (package / "support" / "probe.py").write_text(
        "from gbnx.support.compiling import kernel, step\n"
        "from gbnx.support.constant import OFFSET\n"
        "add_offset = step(lambda x: x + OFFSET)\n"
        "@kernel\n"
        "def run(x): return add_offset(x)\n"
    )
    code = f"""if True:
        import sys; sys.path.insert(0, {str(tmp_path)!r})
        from gbnx.support.probe import run
        print(run(1), len(run.stats.cache_hits))
    """
    assert [run_python(code).stdout for _ in range(2)] == ["2 0\n", "2 1\n"]
    (package / "support" / "constant.py").write_text("OFFSET = 10\n")
    assert run_python(code).stdout == "11 0\n"
    options = package / "support" / "compiling.py"
    options.write_text(options.read_text("utf-8").replace('"numpy"', '"python"'), "utf-8")
    assert run_python(code).stdout == "11 0\n"


def test_compiling_shows_in_the_bar_and_leaves_garbage_collection_on():
    states = []

    def record_state(x):
        states.append(([task.label for task in progress._interruptions], gc.isenabled()))

    def call_probe(x):
        return record_state(x)

    call_probe.__module__ = "gbnx.job"
    numba.extending.overload(record_state)(lambda x: record_state(x) or (lambda x: x))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(numba.njit(call_probe), 1).result() == 1
    (label,), collecting = states[0]
    assert label.startswith("Compiling")
    assert not collecting
    assert gc.isenabled()
    assert not progress._interruptions
