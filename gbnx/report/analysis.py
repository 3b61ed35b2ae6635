"""Everything that a report estimates."""

import inspect
import threading
import warnings
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import networkx as nx
import numpy as np

import gbnx
from gbnx.data.dataset import Dataset, TableLike
from gbnx.data.frames import as_frame
from gbnx.data.outliers import mask_outliers
from gbnx.families.registry import apply_level_order
from gbnx.fitting.network_fit import fit
from gbnx.graphs.arrays import from_matrix, iterate_arcs
from gbnx.graphs.constraints import Constraints
from gbnx.graphs.level_attribute import get_node_levels
from gbnx.graphs.outlier_attribute import find_recorded_outliers
from gbnx.model_selection.specification import select_model
from gbnx.report.privacy import get_protected_groups, remove_sparse_interactions
from gbnx.report.threshold_models import MAX_NARROW_COLUMNS, fit_threshold_models
from gbnx.search.averaging import average, check_threshold
from gbnx.search.bootstrapping import bootstrap
from gbnx.search.learner import Learner, build_search
from gbnx.search.recommended import MAX_EXACT_COLUMNS
from gbnx.search.relearning import Relearner
from gbnx.support.errors import GbnxWarning, check_count
from gbnx.support.types import FloatArray, Missing
from gbnx.validation.cross_validation import CrossValidation, cross_validate

MAX_COLUMNS, MAX_TABLE_CELLS, MIN_TABLE_ROWS = 300, 20_000_000, 10

_MAX_SERIAL_ROWS = 10_000  # Threads only slow down the searches of a table that is also narrow.
_REFIT_ROWS_PER_COLUMN = 100  # From here on, folds keep the arcs: selection bias is negligible.
_FOLD_REPLICATES = 20  # A quarter of this for a wide table.
_WARNINGS_LOCK = threading.Lock()  # The filters of warnings are global.


@dataclass(frozen=True)
class ReportOptions:
    """The arguments of `write_report` that decide its numbers."""

    learner: Learner
    replicates: int
    threshold: float | None
    folds: int
    runs: int
    missing: Missing
    seed: int
    show_rows: bool

    def __post_init__(self) -> None:
        for name, minimum in (("replicates", 1), ("folds", 2), ("runs", 1), ("seed", 0)):
            check_count(name, getattr(self, name), minimum)
        if self.threshold is not None:
            check_threshold(self.threshold)
        if not isinstance(self.show_rows, bool | np.bool_):
            raise TypeError(f"show_rows must be True or False, not {self.show_rows!r}.")

    def selects_model(self, dataset: Dataset) -> bool:
        """Return whether transforms, splines and outliers are selected from the data."""
        search = build_search(self.learner)
        return search.selects_terms(dataset) if search else dataset.mode == "auto"


class Analysis:
    """The estimates that a page shows, from `dataset`, which has the nodes' columns of `data`.

    `question` has the arguments of `estimate_effect`, if the user asks for an effect.

    Attributes
    ----------
    model
        The fitted network that answers the page's questions: `user_graph`, unless there is none or
        it has latent nodes, and otherwise `averaged_graph`. The page calls it `model_name`.
    models
        The fitted average at each threshold, densest first; or the user's graph alone.
    averaged_graph
        The average at the report's threshold.
    single_graph
        The learner's DAG of all rows, if the page shows it.
    fold_replicates
        How many resamples each fold averaged, or None if the folds refitted the model's arcs.
    effect
        The answer to the user's question, or why there is none.
    fit_warnings
        The messages of the warnings from fitting `model`, but for the one that names outliers.
    inliers, columns
        The table without the outliers of `model`, and its columns as `model` numbers their levels.
    protected_groups
        Each row's group, if the minimum cell size counts groups instead of rows.
    required_arcs
        The required arcs, and the required links in both directions.
    """

    def __init__(
        self,
        data: TableLike,
        dataset: Dataset,
        constraints: Constraints | None,
        graph: nx.DiGraph | None,
        question: dict[str, Any] | None,
        options: ReportOptions,
        n_jobs: int | None,
        progress: bool,
    ) -> None:
        self.options, self.constraints, self.user_graph = options, constraints, graph
        learner, column_count = options.learner, len(dataset.nodes)
        if column_count <= MAX_EXACT_COLUMNS and len(dataset) <= _MAX_SERIAL_ROWS:
            n_jobs = 1
        common: dict[str, Any] = {"missing": options.missing, "progress": progress}
        search: dict[str, Any] = common | {
            "constraints": constraints,
            "seed": options.seed,
            "n_jobs": n_jobs,
        }
        with _capture_warnings():  # An effect holds its cautions, and those of resamples are noise.
            # The question comes first, so that a mistake in it is soon refused.
            structure = learner if graph is None else graph
            self.effect = _estimate_effect(data, structure, question | search) if question else None
            self.graph_check = (
                None
                if graph is None
                else gbnx.check_graph(graph, data, constraints=constraints, **common)
            )
            self.strengths = bootstrap(dataset, learner, replicates=options.replicates, **search)
        self.averaged_graph = average(self.strengths, threshold=options.threshold)
        with _capture_warnings() as captured:
            if graph is not None and len(graph) == column_count:  # A latent node cannot be fitted.
                self.model = fit(_specify_user_model(graph, dataset, options), data, **common)
            else:
                self.model = self.averaged_graph = fit(self.averaged_graph, dataset, **common)
        messages = (str(warning.message) for warning in captured if warning.category is GbnxWarning)
        self.fit_warnings = [
            text for text in dict.fromkeys(messages) if "gross outlier" not in text
        ]
        self.is_user_model = self.model is not self.averaged_graph
        self.model_name = "your graph" if self.is_user_model else "the averaged network"
        with _capture_warnings():
            self.models = (
                {options.threshold: self.model}
                if self.is_user_model
                else fit_threshold_models(
                    self.model, self.strengths, dataset, options.threshold, progress
                )
            )
            self.validation, self.fold_replicates = self._cross_validate(dataset, progress)
            self.single_graph = (
                _learn_single_graph(dataset, learner, constraints)
                if graph is None and column_count <= MAX_NARROW_COLUMNS
                else None
            )
        self.dataset = dataset = apply_level_order(self.model, dataset)
        self.inliers = mask_outliers(dataset, find_recorded_outliers(self.model, dataset))
        self.columns = encode_columns(self.model, self.inliers)
        self.protected_groups = None if options.show_rows else get_protected_groups(dataset)
        rules = constraints or Constraints()
        self.required_arcs = {*rules.required, *rules.required_links}
        self.required_arcs |= {(v, u) for u, v in rules.required_links}

    def _cross_validate(
        self, dataset: Dataset, progress: bool
    ) -> tuple[CrossValidation, int | None]:
        """Return the cross-validation of `model`, and `fold_replicates`."""
        options, column_count = self.options, len(dataset.nodes)
        validate = partial(
            cross_validate,
            dataset,
            folds=options.folds,
            runs=options.runs,
            missing=options.missing,
            seed=options.seed,
            n_jobs=1,
            progress=progress,
        )
        if self.is_user_model or len(dataset) >= _REFIT_ROWS_PER_COLUMN * column_count:
            return validate(self.model), None
        count = _FOLD_REPLICATES // (1 if column_count <= MAX_NARROW_COLUMNS else 4)
        count = min(count, options.replicates)
        validation = validate(
            options.learner,
            constraints=self.constraints,
            replicates=count,
            threshold=options.threshold,
        )
        return validation, count


def _specify_user_model(G: nx.DiGraph, dataset: Dataset, options: ReportOptions) -> nx.DiGraph:
    """Return a copy of `G` in the order of the columns, with the terms that the page fits."""
    model = nx.compose(nx.empty_graph(dataset.nodes, nx.DiGraph), G)
    if options.selects_model(dataset):  # Otherwise one outlier would distort its equations.
        select_model(model, dataset)
    if not options.show_rows:
        remove_sparse_interactions(model, dataset)
    return model


def encode_columns(model: nx.DiGraph, dataset: Dataset) -> dict[Hashable, FloatArray]:
    """Return the columns of `dataset` by node, with levels numbered as `model` numbers them."""
    levels = {node: levels for node in dataset.nodes if (levels := get_node_levels(model, node))}
    return dict(zip(dataset.nodes, dataset.recoded(levels).values.T.copy(), strict=True))


def check_table_shape(data: TableLike) -> tuple[int, int]:
    """Return the numbers of rows and columns, or refuse a table beyond the limits of a report."""
    row_count, column_count = (data.values if isinstance(data, Dataset) else as_frame(data)).shape
    if column_count > MAX_COLUMNS:
        raise ValueError(
            f"The table has {column_count:,} columns, and a report holds at most {MAX_COLUMNS}. "
            "Select the columns that matter, or use learn and fit, which take far more."
        )
    if (cell_count := row_count * column_count) > MAX_TABLE_CELLS:
        raise ValueError(
            f"The table has {cell_count:,} cells, and a report takes at most {MAX_TABLE_CELLS:,}. "
            "Give it a random sample of the rows, or use learn and fit, which take far more."
        )
    if column_count < 2 or row_count < MIN_TABLE_ROWS:
        raise ValueError(
            f"A report needs at least 2 columns and {MIN_TABLE_ROWS} rows, but the table has "
            f"{column_count} and {row_count}."
        )
    return row_count, column_count


@contextmanager
def _capture_warnings() -> Iterator[list[warnings.WarningMessage]]:
    """Collect each `GbnxWarning`, and pass other warnings on."""
    with _WARNINGS_LOCK, warnings.catch_warnings(record=True) as captured:
        warnings.simplefilter("always", GbnxWarning)
        yield captured
    for warning in captured:
        if not issubclass(category := warning.category, GbnxWarning):
            warnings.warn_explicit(warning.message, category, warning.filename, warning.lineno)


def _estimate_effect(
    data: TableLike, structure: Learner | nx.DiGraph, arguments: dict[str, Any]
) -> gbnx.Effect | str:
    """Return the effect, or the reason why it is not identified."""
    try:
        return gbnx.estimate_effect(data, structure=structure, **arguments)
    except gbnx.NotIdentifiedError as error:
        return str(error)


def _learn_single_graph(
    dataset: Dataset, learner: Learner, constraints: Constraints | None
) -> nx.DiGraph:
    """Return the DAG that `learner` finds in the whole table."""
    if build_search(learner):
        quiet = {"progress": False} if "progress" in inspect.signature(learner).parameters else {}
        return learner(dataset, constraints=constraints, missing="em", **quiet)
    all_indices = (np.arange(size)[None] for size in dataset.values.shape)
    _, (dag,), (pattern,) = Relearner.from_learner(dataset, learner, constraints, "em").learn_batch(
        *all_indices
    )
    G = from_matrix(dag, dataset.nodes)
    open_arcs = iterate_arcs(dag & pattern.T, dataset.nodes)
    nx.set_edge_attributes(G, dict.fromkeys(open_arcs, False), "compelled")
    return G
