"""Check that gbnx and MCMCpack draw from the same posterior, under proper priors.

Run with ``python -m benchmarks.gibbs_agreement``. Each line gives the largest difference, in Monte
Carlo standard errors, over every parameter's mean and its 2.5% and 97.5% quantiles.
"""

import sys

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

import gbnx
from benchmarks.inputs import read_real_table
from benchmarks.jobs.gibbs import PRIOR, simulate_regression
from benchmarks.peers import run_r

DRAWS = 50_000
LIMIT = 4.0  # With a few hundred comparisons, chance alone seldom passes this.


def generate_cases():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 4, 50)
    line = pd.DataFrame({"x": x, "y": -1 + 2 * x + rng.normal(size=50)})
    yield "line", line, PRIOR, ("block", "single")
    yield "line, x + 10", line.assign(x=x + 10), PRIOR, ("block",)
    yield "line, y * 1000", line.eval("y = y * 1000"), PRIOR, ("block", "single")
    yield "line, y / 1000", line.eval("y = y / 1000"), PRIOR, ("block", "single")
    varied = gbnx.Prior([1, -1, 0, 2], [0.1, 25, 1, 100], shape=3, rate=0.5)
    yield "a prior per coefficient", simulate_regression(30, 3), varied, ("block", "single")
    yield "more predictors than rows", simulate_regression(10, 15), PRIOR, ("block", "single")
    yield (
        "dental, dANB",
        read_real_table("dental.csv").rename(columns={"dANB": "y"}),
        PRIOR,
        ("block",),
    )


def run_mcmcpack(data, prior):
    """Return MCMCpack's draws of the intercept, the coefficients and the precision."""
    mean, precision = (
        ", ".join(map(str, np.broadcast_to(values, data.shape[1])))
        for values in (prior.mean, prior.precision)
    )
    code = f"""draws <- MCMCpack::MCMCregress(y ~ ., data, mcmc = {DRAWS}, b0 = c({mean}),
        B0 = diag(c({precision})), c0 = {2 * prior.shape}, d0 = {2 * prior.rate}, beta.start = 0)
    result <- matrix(draws, nrow(draws))"""
    draws = np.array(run_r(code, data))
    return np.c_[draws[:, :-1], 1 / draws[:, -1]]


def summarize_draws(draws):
    """Return the means and tail quantiles, and their Monte Carlo errors."""
    chain = draws.T[:, None, :]
    tails = (0.025, 0.975)
    errors = [array_stats.mcse(chain, method="quantile", prob=tail) for tail in tails]
    values = np.vstack([draws.mean(axis=0), np.quantile(draws, tails, axis=0)])
    return values, np.vstack([array_stats.mcse(chain, method="mean"), *errors])


def main():
    max_difference = 0.0
    for name, data, prior, schemes in generate_cases():
        peer_statistics, peer_errors = summarize_draws(run_mcmcpack(data, prior))
        for updates in schemes:
            result = gbnx.gibbs_regression(
                data, "y", prior=prior, draws=5 * DRAWS, chains=1, updates=updates, seed=1
            )
            gbnx_statistics, errors = summarize_draws(result.values[0])
            z_score = np.max(
                np.abs(gbnx_statistics - peer_statistics) / np.hypot(errors, peer_errors)
            )
            print(f"{name:28}{updates:8}{z_score:5.1f}", flush=True)
            max_difference = max(max_difference, z_score)
    print("They agree." if max_difference < LIMIT else "They differ.")
    return int(not max_difference < LIMIT)


if __name__ == "__main__":
    sys.exit(main())
