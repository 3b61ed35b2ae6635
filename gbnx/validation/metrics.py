"""The metrics of a cross-validation, pooled over the folds of each run."""

from collections.abc import Hashable
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from gbnx.data.columns import Support
from gbnx.data.dataset import Dataset
from gbnx.data.frames import build_label_index
from gbnx.data.levels import are_numbers, find_level_codes
from gbnx.support.errors import join_names
from gbnx.support.types import BoolArray, FloatArray, IntArray, Nodes
from gbnx.validation.folds import Split


class FoldResult(NamedTuple):
    """The predictions for the test rows of one `split`.

    Attributes
    ----------
    deterministic
        The nodes that had no noise in the training rows.
    discrete
        By a target's index, its support and the probabilities by row and level.
    """

    split: Split
    training_mean: FloatArray
    deterministic: Nodes
    predicted: FloatArray
    log_density: FloatArray
    discrete: dict[int, tuple[Support, FloatArray]]


class CrossValidation:
    """The result of `cross_validate`.

    Attributes
    ----------
    summary : DataFrame
        A row per target: the mean over runs of ``correlation``, ``r_squared``, ``rmse`` and
        ``error_rate``, and the standard deviation over runs of each, as ``correlation_std`` and so
        on. R² is the share of squared error saved, against predicting the training mean. The
        correlation is NaN for a target that nothing predicts. The error rate cuts predictions at
        0.5, and is NaN unless the target is 0/1 or binary. Discrete targets add ``log_loss``, the
        mean of minus the log probability of the observed level, and ``accuracy``.
    by_run : DataFrame
        The metrics for each run and target, with the predictions of its folds pooled.
    """

    def __init__(
        self, table: Dataset, targets: Nodes, observed: FloatArray, folds: list[FoldResult]
    ) -> None:
        """Pool `folds`. `observed` has a column per target, and NaN where a cell is not scored."""
        self._index, self._groups, self._observed = table.index, table.groups, observed
        self._weights = np.ones(len(table)) if table.weights is None else table.weights
        self._targets, self._folds = build_label_index(targets, "target"), folds
        self._runs = [list(run) for _, run in groupby(folds, lambda fold: fold.split.run)]
        self._discrete = set.intersection(*(set(fold.discrete) for fold in folds))
        by_run = [self._compute_metrics(run) for run in self._runs]
        self._metrics = {name: np.array([run[name] for run in by_run]) for name in by_run[0]}
        # A training mean moves against its held-out rows, so a correlation below 0 is an artifact.
        self._metrics["correlation"][:, self._metrics["correlation"].mean(axis=0) <= 0] = np.nan
        means = {name: values.mean(axis=0) for name, values in self._metrics.items()}
        stds = {
            f"{name}_std": values.std(axis=0, ddof=1) if len(values) > 1 else np.nan
            for name, values in self._metrics.items()
        }
        self.summary = pd.DataFrame(means | stds, self._targets)

    @cached_property
    def by_run(self) -> pd.DataFrame:
        runs, targets = np.indices((len(self._runs), len(self._targets))).reshape(2, -1)
        metrics = {name: values.ravel() for name, values in self._metrics.items()}
        return pd.DataFrame({"run": runs, "target": self._targets.take(targets), **metrics})

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """Every prediction: ``run``, ``fold``, ``row``, ``target``, ``observed``, ``predicted``.

        Discrete targets add ``observed_level``, the most probable ``predicted_level``, and the
        ``probability`` of the observed one.
        """
        target_count, rows = len(self._targets), _list_rows(self._folds)
        cell_counts = [fold.predicted.size for fold in self._folds]
        columns = {
            "run": np.repeat([fold.split.run for fold in self._folds], cell_counts),
            "fold": np.repeat([fold.split.fold for fold in self._folds], cell_counts),
            "row": self._index.to_flat_index().take(rows.repeat(target_count)),
            "target": self._targets.take(np.tile(np.arange(target_count), len(rows))),
            "observed": self._observed[rows].ravel(),
            "predicted": np.concatenate([fold.predicted for fold in self._folds]).ravel(),
        }
        if self._discrete:
            cells = np.full((3, len(rows), target_count), None)
            for index in self._discrete:
                cells[..., index] = self._compare_levels(self._folds, index)
            observed, predicted, probability = cells.reshape(3, -1)
            columns |= {"observed_level": observed, "predicted_level": predicted}
            columns["probability"] = probability.astype(np.float64)
        return pd.DataFrame(columns)

    def first_run(self, target: Hashable) -> FloatArray:
        """Return two rows: the first run's predictions of `target`, and its observed values."""
        index, run = self._targets.tolist().index(target), self._runs[0]
        predicted = np.concatenate([fold.predicted[:, index] for fold in run])
        return np.array([predicted, self._observed[_list_rows(run), index]])

    def get_first_run_groups(self) -> IntArray | None:
        """Return the group of each prediction of `first_run`, or None if there are no groups."""
        return None if self._groups is None else self._groups[_list_rows(self._runs[0])]

    @property
    def log_likelihood(self) -> float:
        """The mean log density of a held-out row, over all its columns. Higher is better."""
        return float(self.log_likelihood_by_run.mean())

    @property
    def log_likelihood_by_run(self) -> pd.Series:
        """`log_likelihood` in each run."""
        for fold in self._folds:
            if fold.deterministic:
                raise ValueError(
                    f"The held-out log-likelihood is undefined: {join_names(fold.deterministic)} "
                    "is constant, or fitted exactly, in the training rows of fold "
                    f"{fold.split.fold} of run {fold.split.run}. Drop that column, or stratify the "
                    "folds by it."
                )
        means = []
        for run in self._runs:
            density = np.concatenate([fold.log_density for fold in run])
            is_scored, weights = ~np.isnan(density), self._weights[_list_rows(run)]
            means.append(np.average(density[is_scored], weights=weights[is_scored]))
        return pd.Series(means, name="log_likelihood").rename_axis("run")

    def _compare_levels(self, folds: list[FoldResult], index: int) -> np.ndarray:
        """Return a target's observed levels, its most probable ones, and the former's probability.

        The first and the last are None where the cell is not scored.
        """
        blocks = []
        for fold in folds:
            support, probabilities = fold.discrete[index]
            values = self._observed[fold.split.test, index]
            levels = np.array(support.levels, object)
            codes = find_level_codes(values, support.levels)
            probability = probabilities[np.arange(len(codes)), codes]
            blocks.append(np.array([levels[codes], levels[probabilities.argmax(1)], probability]))
            blocks[-1][::2, np.isnan(values)] = None
        return np.hstack(blocks)

    def _compute_metrics(self, run: list[FoldResult]) -> dict[str, FloatArray]:
        """Return each metric by target, from the cells that are scored."""
        observed, weights = self._observed[_list_rows(run)], self._weights[_list_rows(run)]
        predicted = np.concatenate([fold.predicted for fold in run])
        if not (is_varying := _flag_varying_columns(observed)).all():
            raise ValueError(
                f"The correlation is undefined: {join_names(self._targets[~is_varying])} does not "
                f"vary in the folds of run {run[0].split.run}. Hold out more rows, or leave it out "
                "of targets."
            )
        is_scored = ~np.isnan(observed + predicted)
        cell_shares = is_scored * (weights[:, None] / (weights @ is_scored))
        is_constant = ~_flag_varying_columns(predicted)
        observed, predicted = (np.where(is_scored, values, 0.0) for values in (observed, predicted))

        def compute_mean(values: np.ndarray) -> FloatArray:
            return np.asarray(np.einsum("ij,ij->j", cell_shares, values))

        x, y = observed - compute_mean(observed), predicted - compute_mean(predicted)
        std = np.sqrt(compute_mean(x * x)) * np.sqrt(compute_mean(y * y))
        std[is_constant] = np.inf  # A constant explains nothing.
        is_binary = ((observed == 0) | (observed == 1)).all(axis=0)
        baseline = np.repeat([f.training_mean for f in run], [len(f.predicted) for f in run], 0)
        mean_squared_error = compute_mean((observed - predicted) ** 2)
        metrics = {
            "correlation": compute_mean(x * y) / std,
            "r_squared": 1 - mean_squared_error / compute_mean((observed - baseline) ** 2),
            "rmse": np.sqrt(mean_squared_error),
            "error_rate": np.where(is_binary, compute_mean((predicted > 0.5) != observed), np.nan),
        }
        log_loss, accuracy = np.full((2, len(self._targets)), np.nan)
        for index in self._discrete:
            levels, modes, probability = self._compare_levels(run, index)[:, is_scored[:, index]]
            shares = cell_shares[is_scored[:, index], index]
            # The floor keeps the log loss finite where a probability underflows.
            log_loss[index] = -shares @ np.log(probability.astype(float).clip(np.finfo(float).eps))
            accuracy[index] = shares @ (levels == modes)
            support = run[0].discrete[index][0]
            if len(support.levels) == 2:
                metrics["error_rate"][index] = 1 - accuracy[index]
            elif not (support.is_ordered and are_numbers(support.levels)):
                for values in metrics.values():
                    values[index] = np.nan
        return metrics | ({"log_loss": log_loss, "accuracy": accuracy} if self._discrete else {})

    def __repr__(self) -> str:
        text = self.summary.dropna(axis=1, how="all").to_string(
            float_format="{:.3g}".format,
            formatters=dict.fromkeys(("r_squared", "r_squared_std"), "{:z.3f}".format),
            na_rep="",
        )
        return f"Cross-validation, {len(self._runs)} × {len(self._runs[0])} folds\n{text}"


def _list_rows(folds: list[FoldResult]) -> IntArray:
    """Return the test rows of `folds`, in the order of their predictions."""
    return np.concatenate([fold.split.test for fold in folds])


def _flag_varying_columns(values: FloatArray) -> BoolArray:
    """Flag the columns that have two different values, other than NaN."""
    return np.asarray(np.fmax.reduce(values) > np.fmin.reduce(values))
