"""Whole processes: start-up, compilation, and the malocclusion analysis from end to end."""

import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import BenchmarkRow
from benchmarks.inputs import CONSTRAINTS_IN_R, EXAMPLES, SHARED
from benchmarks.peers import RSCRIPT
from benchmarks.processes import ProcessPeer, measure_process, run_process

TITLE = "Start-up and the whole analysis"

DENTAL = SHARED / "dental.csv"

# Steps 2 to 7 of the tutorial, without pictures.
IN_PYTHON = f"""
import gbnx
data = gbnx.read_table({str(DENTAL)!r})
features = list(data.columns[:6])
known = gbnx.Constraints(
    tiers=["dT", "Treatment", "Growth", features],
    forbidden=[("dT", "Treatment")],
    required=[("dANB", "dIMPA"), ("dPPPM", "dIMPA"), ("dT", "Growth")],
)
single = gbnx.hill_climb(data, constraints=known)
strengths = gbnx.bootstrap(data, gbnx.hill_climb, constraints=known, replicates=200, seed=1)
averaged = gbnx.average(strengths, threshold=0.5)
model = gbnx.fit(gbnx.average(strengths, threshold=0.85), data)
targets = [*features, "Growth"]
gbnx.cross_validate(data, gbnx.hill_climb, constraints=known, targets=targets, runs=10).summary
gbnx.query(model, ["dCoGo", "dPPPM"], given={{"Treatment": (None, 0.5)}}).sample(10_000)
gbnx.query(model, ["dANB", "Treatment"], given={{"dGoPg": (-0.1, 0.1)}}).sample(10_000)
"""
IN_R = f"""
library(bnlearn)
data <- read.csv({str(DENTAL)!r}, colClasses = "numeric")
{CONSTRAINTS_IN_R}
known <- list(whitelist = wl, blacklist = bl)
single <- hc(data, whitelist = wl, blacklist = bl)
strengths <- boot.strength(data, R = 200, algorithm = "hc", algorithm.args = known)
averaged <- averaged.network(strengths)
model <- bn.fit(cextend(averaged.network(strengths, threshold = 0.85)), data)
for (target in names(data)[c(1:6, 8)])
  bn.cv(data, "hc", algorithm.args = known, runs = 10, loss = "cor",
        loss.args = list(target = target, predict = "PREDICT"))
a <- cpdist(model, nodes = c("dCoGo", "dPPPM"), Treatment < 0.5, n = 10^4)
b <- cpdist(model, nodes = c("dANB", "Treatment"), abs(dGoPg) < 0.1, n = 10^6)
"""


def run_without_cache(command, directory):
    """Run with nothing compiled yet."""
    return run_process(command, directory, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=directory))


def generate_rows():
    with tempfile.TemporaryDirectory() as directory:

        def build_row(job, name, *arguments, first=False, peers=()):
            command = [sys.executable, *arguments]
            if first:
                call = partial(run_without_cache, command, directory)
                return BenchmarkRow(job, name, call, measure=lambda c: c(), slow=True)
            return BenchmarkRow(
                job,
                name,
                partial(run_process, command, directory),
                measure=measure_process,
                peers=peers,
            )

        # The tutorial that bnlearn's users follow predicts by sampling; "exact" is its faster way.
        in_r = []
        for predict in ("bayes-lw", "exact"):
            Path(directory, f"{predict}.R").write_text(IN_R.replace("PREDICT", predict))
            in_r.append(ProcessPeer(f"bnlearn ({predict})", [RSCRIPT, f"{predict}.R"], directory))

        yield build_row("`import gbnx`", "with Python's start", "-c", "import gbnx")
        yield build_row("Steps 2 to 7", "dental", "-c", IN_PYTHON, peers=in_r)
        example = EXAMPLES / "malocclusion.py", DENTAL
        yield build_row("`malocclusion.py`", "dental", *example)
        yield build_row("`malocclusion.py`", "first run", *example, first=True)
        report = "-m", "gbnx", "report", DENTAL, "-c", EXAMPLES / "malocclusion.toml"
        yield build_row("`gbnx report`", "dental, beside steps 2 to 7 in R", *report, peers=in_r)
        yield build_row("`gbnx report`", "first run", *report, first=True)
