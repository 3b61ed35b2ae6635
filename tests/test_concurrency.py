"""The library as it is met in the wild: from many threads, cold, and where it cannot write."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gbnx

CODE = "import gbnx; print(gbnx.cpdag(gbnx.random_dag(60, seed=1)).edges)"


def run_analysis(seed):
    data = gbnx.sample(gbnx.random_network(8 + 3 * seed, seed=seed), 300, seed=seed)
    strengths = gbnx.bootstrap(data, gbnx.hill_climb, replicates=20, seed=1, n_jobs=2)
    model = gbnx.fit(gbnx.learn(data), data)
    return [
        strengths.to_csv(),
        list(gbnx.pc(data).edges),
        gbnx.summary(model).equations,
        repr(gbnx.query(model, given={"x0": (1, None), "x1": (0, 2)})),
        repr(gbnx.cross_validate(data, model, seed=1)),
        gbnx.draw(model).to_svg(),
    ]


def test_threads_give_the_serial_results():
    seeds = [0, 1, 2, 3, 4, 5] * 2
    with ThreadPoolExecutor(6) as pool:
        concurrent_results = list(pool.map(run_analysis, seeds))
    assert concurrent_results == [run_analysis(seed) for seed in seeds[:6]] * 2


def test_two_processes_may_fill_one_cache(tmp_path):
    def start_process():
        return subprocess.Popen(
            [sys.executable, "-c", CODE],
            env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    first, second = (process.communicate() for process in [start_process(), start_process()])
    assert first[0] == second[0] == f"{gbnx.cpdag(gbnx.random_dag(60, seed=1)).edges}\n"
    assert start_process().communicate() == (first[0], "")


def test_an_installation_with_nowhere_to_write(tmp_path):
    # A file at the path of each cache directory blocks writes, even by the superuser.
    source, ignored = Path(gbnx.__file__).parent, shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(source, tmp_path / "gbnx", ignore=ignored)
    for module in list(package.rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    home = str(package / "__pycache__")
    env = os.environ | {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    process = subprocess.run(
        [sys.executable, "-c", CODE], cwd=tmp_path, env=env, capture_output=True
    )
    assert process.returncode == 0
    assert b"x1" in process.stdout
    assert b"compiling" in process.stderr
