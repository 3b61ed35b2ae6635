"""Cross-validation: how well a learner or a fixed graph predicts held-out rows."""

import warnings
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import networkx as nx
import numpy as np

from gbnx.data.correlations import select_flagged
from gbnx.data.dataset import Dataset, TableLike
from gbnx.data.design.detection import apply_table_defaults
from gbnx.data.outliers import find_gross_outliers
from gbnx.families.registry import apply_level_order
from gbnx.fitting.methods import FitOptions, Method, Penalties, Priors
from gbnx.graphs.constraints import Constraints
from gbnx.graphs.outlier_attribute import find_recorded_outliers
from gbnx.regressions.auxiliary import add_auxiliary_columns
from gbnx.search.learner import Learner
from gbnx.search.recommended import learn
from gbnx.search.relearning import Relearner
from gbnx.support.errors import (
    GbnxWarning,
    check_choice,
    check_count,
    find_indices,
    join_names,
    parse_names,
)
from gbnx.support.parallel import map_chunks
from gbnx.support.progress import progress_bar
from gbnx.support.seeds import create_rng
from gbnx.support.types import IntArray, Missing, Seed
from gbnx.validation.folds import Split, plan_folds
from gbnx.validation.holdout import (
    FoldLearner,
    FoldValidator,
    flag_intervened_cells,
    needs_selection,
)
from gbnx.validation.metrics import CrossValidation

__all__ = ["CrossValidation", "cross_validate"]


def cross_validate(
    data: TableLike,
    learner: Learner | nx.DiGraph = learn,
    *,
    constraints: Constraints | None = None,
    targets: Hashable | Iterable[Hashable] | None = None,
    folds: int | Iterable[Any] = 10,
    runs: int = 1,
    replicates: int | None = None,
    threshold: float | None = None,
    method: Method = "ols",
    penalty: Penalties = None,
    prior: Priors = None,
    predictors: str = "all",
    seed: Seed = None,
    missing: Missing = "error",
    n_jobs: int | None = 1,
    progress: bool = True,
) -> CrossValidation:
    """Hold out each fold of rows in turn, learn and fit on the rest, and predict the fold.

    Parameters
    ----------
    data
        A table.
    learner
        A learner, as in `bootstrap`, to run afresh in each fold; or a DAG, which is only refitted.
        A DAG learned from these same rows has seen the folds, so its scores are optimistic.
    constraints
        Prior knowledge.
    targets
        The columns to predict; all but lags by default. They share one pass.
    folds
        The number of random folds; or a label per row, such as a patient or a site, to hold out one
        label at a time; or a list of folds, each a list of row numbers or a ``(train, test)``
        tuple; or a list of such lists of row numbers, one per run. A number of folds obeys
        a `Dataset`: they take whole groups, or go forwards in time.
    runs
        The number of times to draw random folds. Forward validation has only one run.
    replicates, threshold
        With `replicates`, validate the averaged network: each fold runs `bootstrap` with so many
        resamples of its training rows, and then `average` at the `threshold`.
    method, penalty, prior
        The estimator, as in `fit`.
    predictors
        Predict a target from "all" the other observed columns, or from its "parents".
    seed
        Makes the result repeatable, whatever `n_jobs`.
    missing
        "error", "drop", or "em", which sees the training rows only.
    n_jobs, progress
        As in `bootstrap`.

    Examples
    --------
    >>> import pandas as pd
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 500))
    >>> data = pd.DataFrame({"x": x, "y": 2 * x + noise})
    >>> cross_validate(data, targets="y", seed=1).summary[["correlation", "rmse"]].round(1)
            correlation  rmse
    target
    y               0.9   0.9
    """
    check_choice("predictors", predictors, ("all", "parents"))
    if replicates is not None:
        check_count("replicates", replicates, minimum=1)
        if isinstance(learner, nx.Graph):
            raise ValueError("A fixed graph has nothing to average. Leave replicates out.")
    elif threshold is not None:
        raise ValueError("A threshold applies to the averaged network. Give replicates too.")
    graph = learner if isinstance(learner, nx.Graph) else nx.DiGraph()  # For levels and outliers.
    data = apply_table_defaults(data, learner if isinstance(learner, nx.Graph) else None)
    with progress_bar("Preparing", progress=progress):
        if isinstance(learner, nx.Graph):
            relearner = Relearner.from_graph(data, learner, constraints, missing)
            relearner = replace(relearner, table=apply_level_order(learner, relearner.table))
        else:
            relearner = Relearner.from_learner(data, learner, constraints, missing)
    table, rng = relearner.table, create_rng(seed)
    is_unscored = flag_intervened_cells(table)
    if targets is None:
        varying = select_flagged(table.nodes, ~is_unscored.all(axis=0))
        targets = [node for node in varying if node not in table.design.lagged]
    names = tuple(dict.fromkeys(parse_names(targets, table.nodes)))
    if not names:
        raise ValueError("targets is empty. Name a column, or leave it out to predict them all.")
    target_indices = np.array(find_indices(names, table.nodes, "one of the variables"), np.int64)

    if isinstance(data, Dataset) and data.unlagged is not None and not table.design.lagged:
        data = data.unlagged
    splits = plan_folds(folds, runs, data, table, rng)
    outliers = find_gross_outliers(table) | find_recorded_outliers(graph, table)
    if outliers:
        splits = _drop_outlier_rows(splits, table, outliers)
    for column, rows in outliers.items():
        is_unscored[rows, column] = True
    fit_table = add_auxiliary_columns(data, table.nodes, "em") if table.has_missing else table
    validator = FoldValidator(
        fold_learner=FoldLearner(
            learner, relearner, replicates, threshold, needs_selection(learner, relearner)
        ),
        fit_table=apply_level_order(graph, fit_table),
        fit_options=FitOptions(table.nodes, method, penalty, prior),
        splits=[split for split in splits if len(split.test)],
        targets=target_indices,
        is_unscored=is_unscored[:, target_indices],
        predictors=predictors,
        seed=int(rng.integers(2**62)),
    )
    chunks = map_chunks(
        FoldValidator.validate_folds,
        validator,
        len(validator.splits),
        max_chunk_size=1 if replicates else min(relearner.batch_size, 10),
        n_jobs=n_jobs,
        progress=progress,
        label="Cross-validation",
    )
    observed = np.where(validator.is_unscored, np.nan, table.values[:, target_indices])
    return CrossValidation(table, names, observed, [fold for chunk in chunks for fold in chunk])


def _drop_outlier_rows(
    splits: list[Split], table: Dataset, outliers: dict[int, IntArray]
) -> list[Split]:
    """Test no row with a gross outlier, since one such row would dominate every metric."""
    rows = np.unique(np.concatenate(list(outliers.values())))
    warnings.warn(
        f"Rows with a gross outlier in {join_names(table.nodes[j] for j in outliers)} are not "
        f"scored: {join_names(table.index[rows].tolist())}. Correct them, or if they are right, "
        'pass Dataset(data, kinds="gaussian").',
        GbnxWarning,
        stacklevel=3,
    )
    return [split._replace(test=np.setdiff1d(split.test, rows)) for split in splits]
