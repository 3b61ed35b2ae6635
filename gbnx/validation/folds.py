"""Which rows each fold of a cross-validation holds out."""

import warnings
from collections.abc import Iterable
from itertools import compress
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from gbnx.data.correlations import select_flagged
from gbnx.data.dataset import Dataset, TableLike, as_dataset
from gbnx.data.design.design import MIN_GROUPS_FOR_VARIANCE
from gbnx.data.frames import as_frame
from gbnx.support.errors import GbnxWarning, check_count, join_names
from gbnx.support.types import IntArray


class Split(NamedTuple):
    """One fold of one run: its `test` rows, and its `training` rows unless those are the rest."""

    run: int
    fold: int
    test: IntArray
    training: IntArray | None = None

    def get_training_rows(self, row_count: int) -> IntArray:
        """Return the indices of the training rows, in a table of `row_count` rows."""
        return (
            np.delete(np.arange(row_count), self.test) if self.training is None else self.training
        )


def plan_folds(
    folds: int | Iterable[Any], runs: int, data: TableLike, table: Dataset, rng: np.random.Generator
) -> list[Split]:
    """Return the split of each run and fold, with indices into `table`.

    The user's own `folds` refer to the rows of `data`, of which `table` may lack incomplete ones.
    """
    check_count("runs", runs, minimum=1)
    if pd.api.types.is_list_like(folds):
        test_rows = _locate_folds(folds, data, table)
        if runs not in (1, len(test_rows)):
            raise ValueError(
                f"runs={runs}, but the folds given make {len(test_rows)}. Leave it out."
            )
    else:
        check_count("folds", folds, minimum=2)
        if (fold_count := cast(int, folds)) > len(table):
            raise ValueError(
                f"{len(table)} rows cannot make {folds} folds. Ask for at most {len(table)}."
            )
        if table.time is not None and table.design.group_count < MIN_GROUPS_FOR_VARIANCE:
            return _drop_untrainable_splits(_plan_forward_folds(table.time, fold_count), table)
        test_rows = [_draw_folds(table, fold_count, rng) for _ in range(runs)]
    splits = []
    for run, run_folds in enumerate(test_rows):
        if not any(map(len, run_folds)):
            raise ValueError(f"The folds of run {run} hold no usable row.")
        for fold, rows in enumerate(run_folds):
            if len(table) - len(rows) < 3:
                raise ValueError(f"Fold {fold} of run {run} leaves under 3 rows to learn from.")
            splits.append(Split(run, fold, np.sort(rows)))
    return _drop_untrainable_splits(splits, table)


def _draw_folds(table: Dataset, fold_count: int, rng: np.random.Generator) -> list[IntArray]:
    """Deal the rows, or whole groups, into folds at random."""
    if (group_count := table.design.group_count) == 1:
        return np.array_split(rng.permutation(len(table)), fold_count)
    folds = np.array_split(rng.permutation(group_count), min(fold_count, group_count))
    return [np.flatnonzero(np.isin(np.asarray(table.groups), groups)) for groups in folds]


def _plan_forward_folds(time: IntArray, fold_count: int) -> list[Split]:
    """Split the later half of the times into periods, each predicted from all earlier rows."""
    times = np.unique(time)
    test_times = times[len(times) // 2 :]
    if np.count_nonzero(time < test_times[0]) < 3:
        raise ValueError("The first half of the times leaves under 3 rows to learn from.")
    return [
        Split(0, fold, np.flatnonzero(np.isin(time, period)), np.flatnonzero(time < period[0]))
        for fold, period in enumerate(np.array_split(test_times, min(fold_count, len(test_times))))
    ]


def _drop_untrainable_splits(splits: list[Split], table: Dataset) -> list[Split]:
    """Drop the time splits that end before some series starts, unless all of them do."""
    if table.time is None or not table.has_missing:
        return splits
    is_observed = ~np.isnan(table.values)
    is_empty = np.array(
        [is_observed[split.get_training_rows(len(table))].sum(axis=0) < 2 for split in splits]
    )
    is_dropped = is_empty.any(axis=1)
    if is_dropped.all() or not is_dropped.any():
        return splits
    warnings.warn(
        f"{is_dropped.sum()} of {len(splits)} folds are not scored, since their training rows have "
        f"under two values of {join_names(select_flagged(table.nodes, is_empty.any(axis=0)))}.",
        GbnxWarning,
        stacklevel=4,
    )
    return list(compress(splits, ~is_dropped))


def _locate_folds(folds: Any, data: TableLike, table: Dataset) -> list[list[IntArray]]:
    """Return the rows of `table` in each run and fold of the user's `folds`."""
    if isinstance(folds, pd.Series):
        folds = _align_labels(folds, data)
    elif table.is_reordered:
        raise ValueError(
            "The rows have been put in time order, so positions in folds are ambiguous. Give a "
            "label for each row as a Series with the table's index, or sort the table first."
        )
    runs = _parse_runs(list(folds), len(data))
    if len(table) == len(data):
        return runs
    is_used = ~np.isnan(as_dataset(data, columns=table.nodes, missing="em").values).any(axis=1)
    new_indices = is_used.cumsum() - 1
    return [[new_indices[fold[is_used[fold]]] for fold in run] for run in runs]


def _align_labels(folds: pd.Series, data: TableLike) -> pd.Series:
    """Return the labels of the rows of `data`. A Dataset may have dropped incomplete ones."""
    index = data.index if isinstance(data, Dataset) else as_frame(data).index
    if isinstance(data, Dataset):
        folds = folds[folds.index.isin(index)]
        if data.time is not None and folds.index.is_unique and len(folds) == len(index):
            folds = folds.reindex(index)  # Its rows have been sorted.
    if not folds.index.equals(index):
        raise ValueError("folds and the table have different indexes. Align them, or pass a list.")
    return folds


def _check_split(train: Any, test: Any, row_count: int) -> Any:
    """Return `test`, after checking a split in the form that scikit-learn yields."""
    if not np.array_equal(np.sort(np.r_[train, test]), np.arange(row_count)):
        raise ValueError(
            "In a (train, test) split, the training rows must be all the others. For a run of two "
            "folds, write a list in place of the tuple."
        )
    return test


def _parse_runs(folds: list[Any], row_count: int) -> list[list[IntArray]]:
    if not any(map(pd.api.types.is_list_like, folds)):
        codes, names = pd.factorize(pd.Series(folds))
        if len(codes) != row_count or (codes < 0).any():
            raise ValueError(f"As labels, folds needs one for each of the {row_count} rows.")
        return [[np.flatnonzero(codes == code) for code in range(len(names))]]
    if all(isinstance(split, tuple) and list(map(np.ndim, split)) == [1, 1] for split in folds):
        folds = [_check_split(train, test, row_count) for train, test in folds]
    is_nested = any(pd.api.types.is_list_like(item) for fold in folds for item in list(fold)[:1])
    runs = [[np.asarray(list(fold)) for fold in run] for run in (folds if is_nested else [folds])]
    for run_index, run in enumerate(runs):
        for fold in filter(len, run):
            if (
                fold.ndim != 1
                or fold.dtype.kind not in "iu"
                or fold.min() < 0
                or fold.max() >= row_count
            ):
                raise ValueError(
                    f"A fold must list row numbers from 0 to {row_count - 1}, not {fold}."
                )
        run[:] = [fold.astype(np.int64) for fold in run]
        if (counts := np.bincount(np.concatenate(run), minlength=1)).max() > 1:
            raise ValueError(
                f"Row {counts.argmax()} is held out twice in run {run_index}. Give each fold's "
                "test rows only, and put folds that overlap in separate runs."
            )
    return runs
