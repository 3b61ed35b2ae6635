"""Bayesian regression. Both samplers keep 20,000 draws under the same prior.

MCMCpack's time is scaled to the effective sample size that gbnx reaches, so that a ratio is one of
effective draws a second. The size is the smallest over all parameters, by the same estimator.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

import gbnx
from benchmarks.harness import BenchmarkRow
from benchmarks.inputs import read_real_table
from benchmarks.peers import run_r

TITLE = "Gibbs regression"
DRAWS, BURN_IN = 20_000, 200
PRIOR = gbnx.Prior(mean=0, precision=1, shape=2, rate=1)
PRIOR_IN_R = "b0 = 0, B0 = 1, c0 = 4, d0 = 2"  # Twice the shape, and twice the rate.


def run_gibbs(data, draws=DRAWS):
    options = {"prior": PRIOR, "chains": 1, "burn_in": BURN_IN, "seed": 1}
    return gbnx.gibbs_regression(data, "y", draws=draws, **options)


def compute_min_ess(draws):
    return array_stats.ess(np.transpose(draws)[:, None, :]).min()


@dataclass
class MCMCpack:
    name: str = "MCMCpack (rescaled to equal effective draws)"

    def measure_seconds(self, data):
        peer_result = run_r(
            f"""suppressMessages(library(MCMCpack))
            job <- function() MCMCregress(y ~ ., data, burnin = {BURN_IN}, mcmc = {DRAWS},
                                          {PRIOR_IN_R})
            cpu <- function() sum(system.time(draws <<- job())[1:2])
            seconds <- cpu()
            if (seconds < 1) seconds <- min(replicate(4, cpu()))
            result <- list(seconds = seconds, draws = signif(matrix(draws, nrow(draws)), 7))""",
            data,
        )
        gbnx_ess = compute_min_ess(run_gibbs(data).values[0])
        return peer_result["seconds"] * gbnx_ess / compute_min_ess(peer_result["draws"])


def simulate_regression(rows, predictors, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, predictors))
    y = X @ rng.normal(size=predictors) + rng.normal(size=rows)
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def generate_rows():
    job = "`gibbs_regression`"
    for n, k in [(50, 1), (1000, 10), (1000, 100), (100_000, 10)]:
        data = simulate_regression(n, k)
        yield BenchmarkRow(job, f"{n:,} × {k}", partial(run_gibbs, data), data, [MCMCpack()])
    wine = read_real_table("wine-red.tsv")
    wine = wine.rename(columns={wine.columns[-1]: "y"})
    yield BenchmarkRow(job, "red wine", partial(run_gibbs, wine), wine, [MCMCpack()])
    yield BenchmarkRow(
        job, "1,000,000 × 10", partial(run_gibbs, simulate_regression(1_000_000, 10))
    )
    yield BenchmarkRow(job, "100 × 500", partial(run_gibbs, simulate_regression(100, 500)))

    for k in (1, 10, 100):
        data = simulate_regression(1000, k)
        single = partial(gbnx.gibbs_regression, data, "y", updates="single")
        yield BenchmarkRow(
            '`gibbs_regression(updates="single")`', f"1,000 × {k}, 4,000 draws", single
        )
        result = gbnx.gibbs_regression(data, "y", seed=1)
        yield BenchmarkRow("`GibbsResult.summary`", f"1,000 × {k}, 4,000 draws", result.summary)
        new = simulate_regression(100 * k, k)
        yield BenchmarkRow(
            "`GibbsResult.predict`", f"{100 * k:,} × {k}", partial(result.predict, new)
        )
