"""Running the peers, each in a process of its own, on one thread.

GBNX_RSCRIPT names an Rscript that has bnlearn, MCMCpack and jsonlite, and GBNX_PEER_PYTHON a Python
that has pybnesian, flopsearch and pandas. The peer's code sees the table as ``data``.
"""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

RSCRIPT = os.environ.get("GBNX_RSCRIPT", "Rscript")
RSCRIPT_SEM = os.environ.get("GBNX_RSCRIPT_SEM", RSCRIPT)
PEER_PYTHON = os.environ.get("GBNX_PEER_PYTHON", sys.executable)

_R_PROGRAM = """
if (requireNamespace("bnlearn", quietly = TRUE)) suppressMessages(library(bnlearn))
if (file.exists("data.csv"))
  data <- read.csv("data.csv", check.names = FALSE, colClasses = "numeric")
{code}
jsonlite::write_json(result, "result.json", digits = NA, auto_unbox = TRUE)
"""
_PYTHON_PROGRAM = """
import json, os, time, pandas as pd
if os.path.exists("data.csv"):
    data = pd.read_csv("data.csv", dtype=float)
{code}
with open("result.json", "w") as file:
    json.dump(result, file)
"""
# Both report the best of up to five rounds, each long enough for the clock.
_R_TIMING = """
{setup}
job <- function() {{ {call} }}
cpu <- function() sum(proc.time()[1:2])
result <- Inf; begun <- cpu()
for (round in 1:5) {{
  start <- cpu(); calls <- 0
  repeat {{ job(); calls <- calls + 1; if (cpu() - start > 0.1) break }}
  result <- min(result, (cpu() - start) / calls)
  if (cpu() - begun > 1) break
}}
"""
_PYTHON_TIMING = """
{setup}
result, begun = float("inf"), time.process_time()
for _ in range(5):
    start, calls = time.process_time(), 0
    while time.process_time() - start < 0.1:
        {call}
        calls += 1
    result = min(result, (time.process_time() - start) / calls)
    if time.process_time() - begun > 1:
        break
"""


def _run_program(program, template, code, data, timeout):
    with tempfile.TemporaryDirectory() as directory:
        if data is not None:
            data.astype(float).to_csv(Path(directory, "data.csv"), index=False)
        Path(directory, "script").write_text(template.format(code=code))
        process = subprocess.run(
            [program, "script"], cwd=directory, capture_output=True, text=True, timeout=timeout
        )
        if process.returncode:
            raise RuntimeError(f"{program} failed:\n{process.stderr[-2000:]}")
        return json.loads(Path(directory, "result.json").read_text())


def run_r(code, data=None, timeout=None, program=RSCRIPT):
    """Run R code that sets ``result``, and return that."""
    return _run_program(program, _R_PROGRAM, code, data, timeout)


def run_python(code, data=None, timeout=None):
    """Run Python code that sets ``result`` in the peers' environment, and return that."""
    return _run_program(PEER_PYTHON, _PYTHON_PROGRAM, code, data, timeout)


@dataclass
class RPeer:
    """An R expression to time, after `setup`. Its time is multiplied by `times`.

    `times` stands in for repeating identical work, such as bootstrap replicates, for minutes.
    """

    call: str
    setup: str = ""
    name: str = "bnlearn"
    times: float = 1
    program: str = RSCRIPT

    def measure_seconds(self, data):
        code = _R_TIMING.format(setup=self.setup, call=self.call)
        return self.times * run_r(code, data, program=self.program)


@dataclass
class PythonPeer:
    """A Python statement to time in the peers' environment, after `setup`."""

    name: str
    call: str
    setup: str = ""

    def measure_seconds(self, data):
        return run_python(_PYTHON_TIMING.format(setup=self.setup, call=self.call), data)
