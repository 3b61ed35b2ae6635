"""The draws of a Bayesian regression, with their summaries, predictions and plots."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
lazy from arviz_stats.base import array_stats
lazy from matplotlib import pyplot
lazy from matplotlib.figure import Figure

from gbnx.data.dataset import Dataset, as_dataset
from gbnx.data.frames import as_frame, build_label_index
from gbnx.fitting.summaries import compute_tail_probability, make_unique_label, summarize_draws
from gbnx.support.errors import find_indices, format_count, join_names, parse_names
from gbnx.support.numerics import split_blocks
from gbnx.support.seeds import create_rng
from gbnx.support.types import FloatArray, Nodes, Seed

_MAX_PANELS = 24
_STATISTICS = ["mean", "std", "lower", "upper"]


@dataclass(frozen=True, repr=False, eq=False)
class GibbsResult:
    """What `gibbs_regression` returns. Its tables have a row per draw, indexed by chain and draw.

    Attributes
    ----------
    predictors
        The labels of the columns of X.
    values
        The draws, by chain, draw and parameter: the intercept, the coefficients, the precision.

    Examples
    --------
    >>> import gbnx
    >>> data = pd.DataFrame({"x": [0, 1, 2, 3, 4, 5], "y": [1.1, 2.9, 5.2, 6.8, 9.1, 10.9]})
    >>> result = gbnx.gibbs_regression(data, "y", seed=1)
    >>> result
    <GibbsResult: 4 chains of 1,000 draws, predictors ['x']>
    >>> result.trace.columns.tolist()
    ['intercept', 'x', 'sigma', 'precision']
    >>> result.predict(pd.DataFrame({"x": [10]}))["mean"].round().tolist()
    [21.0]
    """

    predictors: Nodes
    values: FloatArray

    def __repr__(self) -> str:
        chains, draws, _ = self.values.shape
        return (
            f"<GibbsResult: {format_count(chains, 'chain')} of {draws:,} draws, "
            f"predictors [{join_names(self.predictors)}]>"
        )

    @property
    def intercept(self) -> pd.Series:
        """The draws of the intercept."""
        return pd.Series(self._flat_values[:, 0], self._index, name="intercept", copy=True)

    @property
    def coefficients(self) -> pd.DataFrame:
        """The draws of the slopes, a column per predictor."""
        return pd.DataFrame(
            self._flat_values[:, 1:-1], self._index, build_label_index(self.predictors), copy=True
        )

    @property
    def sigma(self) -> pd.Series:
        """The draws of the noise's standard deviation."""
        return pd.Series(self._flat_values[:, -1] ** -0.5, self._index, name="sigma")

    @property
    def trace(self) -> pd.DataFrame:
        """All draws: "intercept", each predictor, "sigma" and "precision", which is 1/sigma².

        If a predictor has one of those three names, it keeps it, and the other gets parentheses.
        """
        draws = self._insert_sigma().reshape(len(self._flat_values), -1)
        return pd.DataFrame(draws, self._index, self._labels, copy=False)

    @property
    def arrays(self) -> dict[str, FloatArray]:
        """The draws as ArviZ takes them: arrays by chain and draw, and then by predictor."""
        draws = self._insert_sigma()
        return {
            "intercept": draws[..., 0],
            "coefficients": draws[..., 1:-2],
            "sigma": draws[..., -2],
            "precision": draws[..., -1],
        }

    def summary(self, *, level: float = 0.95) -> pd.DataFrame:
        """Return a row per parameter, with its posterior and convergence diagnostics.

        The columns are `mean`, `std`, the equal-tailed credible interval `lower` to `upper`,
        `ess` (the bulk effective sample size) and `r_hat` (rank-normalized and split; NaN for one
        chain). Look for an `ess` above 400 and an `r_hat` below 1.01.
        """
        draws = np.ascontiguousarray(np.moveaxis(self._insert_sigma(), 2, 0))
        pooled = draws.reshape(len(draws), -1)
        statistics = pooled.mean(axis=1), *summarize_draws(pooled, compute_tail_probability(level))
        table = pd.DataFrame(np.transpose(statistics), self._labels, _STATISTICS)
        return table.assign(ess=array_stats.ess(draws), r_hat=array_stats.rhat(draws))

    def predict(
        self, X: Any, *, level: float = 0.95, noise: bool = True, seed: Seed = 0
    ) -> pd.DataFrame:
        """Return the posterior prediction of y for each row of `X`.

        The columns are `mean`, `std`, `lower` and `upper`. With `noise` they describe a new
        observation, and without it the regression line.
        """
        tail, draws = compute_tail_probability(level), self._flat_values
        rows, index = self._align_predictors(X)
        # One set of noise serves every row, so that intervals change smoothly from row to row.
        offsets = draws[:, 0] + (self._draw_noise(1, seed)[0] if noise else 0.0)
        statistics = np.empty((3, len(rows)))
        for block in split_blocks(len(rows), len(draws)):
            statistics[:, block] = summarize_draws(rows[block] @ draws[:, 1:-1].T + offsets, tail)
        mean = draws[:, 0].mean() + rows @ draws[:, 1:-1].mean(axis=0)
        return pd.DataFrame(np.vstack([mean, statistics]).T, index, _STATISTICS)

    def sample(self, X: Any, *, noise: bool = True, seed: Seed = None) -> pd.DataFrame:
        """Draw from the posterior prediction: a row per draw, and a column per row of `X`."""
        rows, index = self._align_predictors(X)
        simulated = rows @ self._flat_values[:, 1:-1].T + self._flat_values[:, 0]
        if noise:
            simulated += self._draw_noise(len(rows), seed)
        return pd.DataFrame(simulated.T, self._index, index, copy=False)

    def plot(self, parameters: object = None) -> Figure:
        """Draw each chain's trace beside its density, for the columns of `trace` that are named.

        By default these are the intercept, the coefficients and sigma.
        """
        names = self._labels.tolist()
        selected = names[:-1] if parameters is None else parse_names(parameters, names)
        indices = find_indices(selected, names, "a column of the trace")
        if not 0 < len(indices) <= _MAX_PANELS:
            raise ValueError(
                f"A figure holds 1 to {_MAX_PANELS} parameters, not {len(indices)}. Name those to "
                "show."
            )
        draws = self._insert_sigma()
        figure, panels = pyplot.subplots(
            len(indices),
            2,
            figsize=(8, 0.7 + 1.5 * len(indices)),
            width_ratios=(4, 1),
            sharey="row",
            squeeze=False,
            layout="constrained",
        )
        for (trace, density), j in zip(panels, indices, strict=True):
            for chain_index, chain in enumerate(draws[..., j]):
                trace.plot(chain, linewidth=0.5, alpha=0.75, label=f"chain {chain_index}")
                if len(chain) >= 10:
                    grid, height, _ = array_stats.kde(chain)
                    density.plot(height, grid, color=trace.lines[-1].get_color(), linewidth=1.2)
            trace.set_ylabel(str(names[j]), parse_math=False)
            trace.margins(x=0.01)
            density.set(xlim=(0, None), xticks=[])
            for panel in (trace, density):
                panel.spines[["top", "right"]].set_visible(False)
        panels[-1, 0].set_xlabel("draw")
        panels[-1, 1].set_xlabel("density")
        figure.align_ylabels()
        if len(draws) > 1:
            entries = panels[0, 0].get_legend_handles_labels()
            legend = figure.legend(*entries, loc="outside upper center", ncols=6, frameon=False)
            for line in legend.get_lines():
                line.set_linewidth(2)
        return figure

    @property
    def _flat_values(self) -> FloatArray:
        return self.values.reshape(-1, self.values.shape[2])

    @cached_property
    def _index(self) -> pd.MultiIndex:
        chains, draws, _ = self.values.shape
        return pd.MultiIndex.from_product([range(chains), range(draws)], names=["chain", "draw"])

    def _insert_sigma(self) -> FloatArray:
        """Return a copy of `values`, with sigma before the precision."""
        return np.insert(self.values, -1, self.values[..., -1] ** -0.5, axis=2)

    @property
    def _labels(self) -> pd.Index:
        intercept_name, *noise_names = (
            make_unique_label(name, self.predictors) for name in ("intercept", "sigma", "precision")
        )
        return build_label_index([intercept_name, *self.predictors, *noise_names])

    def _align_predictors(self, X: Any) -> tuple[FloatArray, pd.Index]:
        """Match a table to the predictors by label, and anything else by position."""
        frame = as_predictors(X)
        if isinstance(frame, pd.DataFrame) and not hasattr(X, "columns"):
            if frame.shape[1] != len(self.predictors):
                raise ValueError(
                    f"X needs a column for each of [{join_names(self.predictors)}], but it has "
                    f"{frame.shape[1]}. Pass a DataFrame or a 2-D array."
                )
            frame = frame.set_axis(build_label_index(self.predictors), axis=1)
        table = as_dataset(frame, columns=self.predictors, missing="em")
        if table.has_missing:
            incomplete = [self.predictors[j] for j in np.flatnonzero(np.isnan(table.values).any(0))]
            raise ValueError(
                f"X has missing cells in {join_names(incomplete)}. Drop those rows, or fit a "
                "network and use gbnx.predict, which conditions on the observed cells."
            )
        return table.values, table.index

    def _draw_noise(self, row_count: int, seed: Seed) -> FloatArray:
        normals = create_rng(seed).standard_normal((row_count, len(self._flat_values)))
        return normals / np.sqrt(self._flat_values[:, -1])


def as_predictors(X: Any, like: object = None) -> pd.DataFrame | Dataset:
    """Return `X` as a table. If it has no index, it takes that of `like`."""
    if isinstance(X, pd.Series):
        return X.to_frame("x" if X.name is None else X.name)
    if isinstance(X, Dataset):
        return X
    if hasattr(X, "columns"):
        return as_frame(X)
    values = np.asanyarray(X)
    frame = pd.DataFrame({"x": values}) if values.ndim == 1 else as_frame(values)
    if isinstance(like, pd.Series | pd.DataFrame) and len(like) == len(frame):
        frame.index = like.index
    return frame
