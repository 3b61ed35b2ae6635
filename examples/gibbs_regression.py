"""Bayesian linear regression by Gibbs sampling, on simulated data with a known answer."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib import pyplot

import gbnx

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--output", type=Path, default=Path("gibbs-output"), help="folder to write to")
out = parser.parse_args().output
out.mkdir(parents=True, exist_ok=True)

print("The data are simulated: 50 points with intercept -1, slope 2 and precision 1.")
rng = np.random.default_rng(0)
x = rng.uniform(0, 4, 50)
y = -1 + 2 * x + rng.normal(size=50)

# The textbook sampler draws the intercept, the slope and the precision in turn.
prior = gbnx.Prior(mean=0, precision=1, shape=2, rate=1)
textbook = gbnx.gibbs_regression(
    x, y, prior=prior, updates="single", start=(0, 0, 2), draws=1000, chains=1, burn_in=0, seed=1
)
print("\nOne coefficient at a time, from (0, 0, 2):", textbook.trace.head(), sep="\n")
print("", textbook.summary().round(3), sep="\n")
textbook.trace.to_csv(out / "gibbs-trace.csv")
textbook.plot(["intercept", "x", "precision"]).savefig(out / "gibbs-trace.png", dpi=120)

# Block updates reach the same posterior, with nearly independent draws.
block = gbnx.gibbs_regression(x, y, prior=prior, seed=1)
print("\nBlock updates, four chains:", block.summary().round(3), sep="\n")

grid = np.linspace(0, 4, 60)
line, new = block.predict(grid, noise=False), block.predict(grid)
figure, axes = pyplot.subplots(figsize=(6.4, 4), layout="constrained")
axes.fill_between(grid, new["lower"], new["upper"], fc="C0", alpha=0.15, label="95% for a new y")
axes.fill_between(grid, line["lower"], line["upper"], fc="C0", alpha=0.4, label="95% for the line")
axes.plot(grid, line["mean"], label="posterior mean")
axes.plot(grid, -1 + 2 * grid, "--", label="true line")
axes.scatter(x, y, s=14, color="black", label="simulated data", zorder=3)
axes.set(xlabel="x", ylabel="y")
axes.legend(frameon=False)
figure.savefig(out / "gibbs-data.png", dpi=120)
print(f"\nWrote the trace and two pictures to {out}.")
