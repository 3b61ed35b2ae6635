"""An earlier gbnx as a peer, in a process of its own. GBNX_RELEASED names its checkout."""

import os
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benchmarks.worker import Worker

# gbnx is imported before this checkout joins the path, which then supplies only the benchmarks.
_START = """
import sys, warnings, gbnx
sys.path.insert(0, root)
from benchmarks import harness
warnings.simplefilter("ignore", gbnx.GbnxWarning)
result = gbnx.__file__
"""


def get_release_directory():
    """Return the directory of the release."""
    if "GBNX_RELEASED" not in os.environ:
        raise SystemExit("Set GBNX_RELEASED to a checkout of the release to compare with.")
    return Path(os.environ["GBNX_RELEASED"]).resolve()


@cache
def get_release_worker():
    """Return the `Worker` in which ``gbnx`` is the release."""
    worker = Worker(sys.executable, os.environ | {"PYTHONPATH": str(get_release_directory())})
    package_path = worker.run(_START, root=str(Path(__file__).resolve().parents[1]))
    if Path(package_path).parents[1] != get_release_directory():
        raise SystemExit(f"GBNX_RELEASED is {get_release_directory()}, which holds no gbnx.")
    return worker


@dataclass
class ReleasePeer:
    """An expression in ``gbnx`` and ``data`` for the release to evaluate, after `setup`.

    ``ReleasePeer("gbnx.learn(data)")`` is a peer for any `BenchmarkRow`.
    """

    call: str
    setup: str = ""
    name: str = "the release"

    def evaluate_call(self, data=None):
        """Return the expression's value, which must hold none of gbnx's own classes."""
        return get_release_worker().run(f"{self.setup}\nresult = {self.call}", data=data)

    def measure_seconds(self, data=None):
        timing = f"result = harness.measure_warm_seconds(lambda: {self.call})"
        return get_release_worker().run(f"{self.setup}\n{timing}", data=data)
