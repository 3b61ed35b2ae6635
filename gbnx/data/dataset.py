"""The validated form of a table, which every function that needs rows works on."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from gbnx.data.column_reading import read_columns
from gbnx.data.columns import DISCRETE, KINDS, check_kind, find_two_valued_columns
from gbnx.data.design.construction import DesignedRows, apply_design
from gbnx.data.design.design import Design
from gbnx.data.design.options import DesignOptions, has_time_index, is_enabled
from gbnx.data.frames import as_frame, build_label_index, find_complete_rows, format_counts
from gbnx.data.levels import (
    Levels,
    build_named_frame,
    find_level_codes,
    recode_column,
    validate_levels,
)
from gbnx.data.matrices import check_not_matrix
from gbnx.data.missing_codes import check_frame_codes
from gbnx.support.errors import check_choice, find_indices, join_names
from gbnx.support.types import BoolArray, FloatArray, IntArray, Missing, Nodes

__all__ = ["Dataset"]

type Kinds = Literal["auto", "gaussian"] | Mapping[Hashable, str | Sequence[Any]] | None


class Dataset:
    """A table that is validated once. Every function that takes a table also takes a Dataset.

    Parameters
    ----------
    data
        A DataFrame of pandas or polars, a pyarrow table, or a 2-D array.
    kinds
        A dict from columns to "gaussian", "log", "sqrt", "count", "binary", "categorical" or
        "ordinal", or to the list of an ordinal column's levels. For other columns the graph
        decides, and then the dtype. Or "auto", for every learner and `fit` to select transforms
        and splines as `learn` does. Or "gaussian", for linear terms and normal noise everywhere.
    groups
        The column, or columns, whose labels say which rows belong together, such as a patient's.
        False declares the rows independent.
    time
        The column of numbers or dates that orders the rows, or each group's. By default a
        DatetimeIndex does, if the rows are autocorrelated. False turns that off.
    lags
        With `time`, how many earlier steps become nodes, named like ``"x[t-1]"``. The default is 1.
    weights
        The column of sampling weights.
    intervened
        A dict from a column to flags on the rows in which an intervention set it.
    missing
        "error" refuses missing values, "drop" leaves out incomplete rows, and "em" uses every
        observed value. By default each function's own `missing` decides.

    Attributes
    ----------
    nodes
        The column labels.
    values
        The cells as floats, NaN where missing. It may share memory with `data`: never write to it.
    levels
        The levels of each column of text, booleans or categories. In `values`, a numeric level
        represents itself, and others are numbered from 0.
    decisions
        A sentence for each choice that was made about the table.

    Notes
    -----
    A column that `groups`, `time` or `weights` names is not a node. Each also takes the name of a
    level of the index, or a value per row.

    A frequent value such as -999 or -1, far from the rest of its column, raises an error, since it
    is probably a code for missing values. If it is real, state the column's kind in `kinds`.

    Examples
    --------
    >>> frame = pd.DataFrame({"age": [31, 45, 52, None], "cost": [2, 50, 400, 9]})
    >>> frame["ill"] = ["no", "yes", "Yes ", "yes"]
    >>> print(Dataset(frame, kinds={"cost": "log"}, missing="drop"))
    Dataset of 3 rows and 3 columns
      gaussian: 'age'
      log: 'cost'
      binary: 'ill' ('no', 'yes')
    1 of 4 rows lack a cell, and were left out.
    """

    nodes: Nodes
    values: FloatArray
    index: pd.Index
    has_missing: bool
    levels: Mapping[Hashable, Levels] = {}
    ordered: Collection[Hashable] = ()  # The columns whose levels are ordered.
    stated_kinds: Mapping[Hashable, str] = {}  # The kinds that the user gave by column.
    mode: Literal["auto", "gaussian"] | None = None  # The `kinds` that the user gave for all.
    missing: Missing | None = None
    decisions: tuple[str, ...] = ()
    design: Design = Design()
    is_declared_independent: bool = False  # Whether the user declared the rows independent.
    is_reordered: bool = False  # Whether sorting by time changed the order of the rows.
    unlagged: Dataset | None = None  # For a graph without lags: it has the rows that lack them too.

    def __init__(
        self,
        data: Any,
        *,
        kinds: Kinds = None,
        groups: Any = None,
        time: Any = None,
        lags: int | None = None,
        weights: Any = None,
        intervened: Mapping[Hashable, Any] | None = None,
        missing: Missing | None = None,
    ) -> None:
        is_independent = groups is False or time is False
        if time is None and has_time_index(data, groups):
            time = data.index
        options, columns = None, None
        if any(map(is_enabled, arguments := (groups, time, lags, weights, intervened))):
            frame = data.to_frame(named=True) if isinstance(data, Dataset) else as_frame(data)
            options = DesignOptions(frame, *arguments)
            columns = [
                node for node in get_column_labels(frame) if node not in options.design_columns
            ]
        stated = kinds if isinstance(kinds, Mapping) else {}
        row_policy: Missing = "em" if options or not missing else missing
        table = as_dataset(data, columns=columns, missing=row_policy, discrete=stated)
        table = _apply_kinds(table, kinds)
        if not isinstance(data, Dataset):
            table.check_missing_codes()
        if options:
            table = _apply_design(table, options)
            unlagged = table.unlagged and table.unlagged.replace(missing=missing)
            table = as_dataset(table, missing=missing or "em").replace(unlagged=unlagged)
        vars(self).update(vars(table), missing=missing or table.missing)
        self.is_declared_independent = is_independent or table.is_declared_independent

    @classmethod
    def from_values(
        cls, nodes: Nodes, values: FloatArray, index: pd.Index, has_missing: bool, **attributes: Any
    ) -> Dataset:
        """Wrap `values`, with any further `attributes`, without validating them."""
        dataset = cls.__new__(cls)
        vars(dataset).update(
            nodes=nodes, values=values, index=index, has_missing=has_missing, **attributes
        )
        return dataset

    def replace(self, **changes: Any) -> Dataset:
        """Return a copy with the attributes in `changes`, which are not validated."""
        dataset = self.__new__(type(self))
        vars(dataset).update(vars(self), **{"unlagged": None, **changes})
        return dataset

    @property
    def columns(self) -> pd.Index:
        """The column labels."""
        return build_label_index(self.nodes)

    @property
    def groups(self) -> IntArray | None:
        """Each row's group, numbered from 0."""
        return self.design.groups

    @property
    def time(self) -> IntArray | None:
        """Each row's time, in steps. The rows are then sorted by group and time."""
        return self.design.time

    @property
    def weights(self) -> FloatArray | None:
        """Each row's sampling weight, scaled to a mean of 1."""
        return self.design.weights

    @property
    def intervened(self) -> Mapping[Hashable, BoolArray]:
        """For a column, flags on the rows in which an intervention set it."""
        return self.design.intervened

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def two_valued(self) -> Mapping[Hashable, Levels]:
        """The values of each column that has two. A selection of rows inherits them."""
        return {self.nodes[j]: pair for j, pair in find_two_valued_columns(self.values).items()}

    def kind_of(self, node: Hashable, on_graph: str | None = None) -> str:
        """Return a column's kind: the stated one, else that `on_graph`, else that of its dtype."""
        if self.mode == "gaussian":
            return self.stated_kinds.get(node, "gaussian")
        if (kind := self.stated_kinds.get(node, on_graph)) is not None:
            return kind
        level_count = len(self.levels.get(node) or self.two_valued.get(node, ()))
        if level_count > 2:
            return "ordinal" if node in self.ordered else "categorical"
        return "binary" if level_count == 2 else "gaussian"

    @property
    def kinds(self) -> dict[Hashable, str]:
        """Each column's kind, unless a graph says otherwise."""
        return {node: self.kind_of(node) for node in self.nodes}

    def levels_of(self, node: Hashable) -> Levels:
        """Return the levels that a column has as a discrete node."""
        if levels := self.levels.get(node) or self.two_valued.get(node):
            return levels
        column = self.values[:, self.nodes.index(node)]
        return validate_levels(node, np.unique(column[~np.isnan(column)]).tolist())

    def recoded(self, levels: Mapping[Hashable, Levels]) -> Dataset:
        """Return the same cells numbered by other `levels`. Raise if a cell is not among them."""
        changed = {
            v: levels[v] for v in self.nodes if v in levels and levels[v] != self.levels.get(v, ())
        }
        values = self.values.copy() if changed else self.values
        for node, new_levels in changed.items():
            j = self.nodes.index(node)
            values[:, j] = recode_column(node, values[:, j], self.levels.get(node, ()), new_levels)
        return self.replace(values=values, levels={**self.levels, **changed})

    def check_missing_codes(self, exempt: Collection[Hashable] = ()) -> None:
        """Raise if a numeric column of no stated kind, unless `exempt`, holds a frequent code."""
        if self.mode != "gaussian":
            checked = set(self.nodes).difference(self.stated_kinds, self.levels, exempt)
            check_frame_codes(pd.DataFrame(self.values, columns=self.columns, copy=False), checked)

    def add_decisions(self, *decisions: str) -> Dataset:
        """Return a copy with further `decisions`."""
        return self.replace(decisions=(*self.decisions, *decisions), unlagged=self.unlagged)

    def take(self, rows: IntArray) -> Dataset:
        """Return the rows at the indices `rows`."""
        changes = {"index": self.index[rows], "two_valued": self.two_valued}
        return self._replace_values(self.values[rows], design=self.design.take(rows), **changes)

    def select(self, columns: Sequence[int] | IntArray) -> Dataset:
        """Return the columns at the indices `columns`."""
        nodes = tuple(self.nodes[j] for j in columns)
        return self._replace_values(self.values[:, columns], nodes=nodes)

    def _replace_values(self, values: FloatArray, **changes: Any) -> Dataset:
        has_missing = self.has_missing and bool(np.isnan(values).any())
        return self.replace(values=values, has_missing=has_missing, **changes)

    def to_frame(self, *, named: bool = False) -> pd.DataFrame:
        """Return a copy as a DataFrame of numbers; if `named`, with text levels as categories."""
        return build_named_frame(
            self.values.copy(), self.nodes, self.levels if named else {}, self.index
        )

    def __repr__(self) -> str:
        lines = [f"Dataset of {len(self):,} rows and {len(self.nodes):,} columns"]
        for kind in KINDS:
            nodes = [node for node in self.nodes if self.kind_of(node) == kind]
            if kind in DISCRETE:
                lines += [
                    f"  {kind}: {node!r} ({join_names(self.levels_of(node))})" for node in nodes
                ]
            elif nodes:
                lines.append(f"  {kind}: {join_names(nodes, max_count=100)}")
        return "\n".join([*lines, *self.decisions])


type TableLike = Dataset | pd.DataFrame | np.ndarray


def get_column_labels(data: TableLike) -> Nodes:
    """Return the column labels of a table, without validating its cells."""
    if isinstance(data, Dataset):
        return data.nodes
    return tuple(as_frame(data).columns.to_numpy(object).tolist())


def as_dataset(
    data: TableLike,
    *,
    columns: Iterable[Hashable] | None = None,
    missing: Missing = "error",
    discrete: Collection[Hashable] = (),
) -> Dataset:
    """Return the `columns` of `data` (all by default), validating them unless it is a Dataset.

    With ``missing="drop"`` incomplete rows are left out. With ``missing="em"``, here or in the
    Dataset, missing values stay NaN. Any text in the `discrete` columns is taken for levels. If
    `discrete` maps a column to its levels, spellings that those distinguish are not merged.
    """
    check_choice("missing", missing, get_args(Missing.__value__))
    if isinstance(data, Dataset):
        dataset = _select_nodes(data, data.nodes if columns is None else tuple(columns))
    else:
        check_not_matrix(frame := as_frame(data))
        nodes = available = get_column_labels(frame)
        if columns is not None and (nodes := tuple(columns)) != available:
            frame = frame.take(find_indices(nodes, available, "a column of the table"), axis=1)
        dataset = convert_frame(frame, nodes, discrete)
    if missing == "error":
        missing = dataset.missing or missing
    if not dataset.has_missing or missing == "em":
        return dataset
    rows = find_complete_rows(dataset.nodes, dataset.values, missing)
    return dataset.take(rows).add_decisions(
        f"{len(dataset) - len(rows):,} of {len(dataset):,} rows lack a cell, and were left out."
    )


def _select_nodes(dataset: Dataset, nodes: Nodes) -> Dataset:
    """Return the columns `nodes`. If none is a lag, they also have the rows that lack lags."""
    if (unlagged := dataset.unlagged) is not None:
        dataset = unlagged if set(nodes).issubset(unlagged.nodes) else dataset.replace()
    if nodes == dataset.nodes:
        return dataset
    note = ", once those that give its design are set aside" if dataset.design else ""
    return dataset.select(find_indices(nodes, dataset.nodes, f"a column of the table{note}"))


def convert_frame(
    frame: pd.DataFrame, nodes: Nodes, discrete: Collection[Hashable] = ()
) -> Dataset:
    """Convert `frame` to floats, whether or not its rows are observations."""
    values, levels, ordered = read_columns(frame, nodes, discrete)
    has_missing = not np.isfinite(values).all()
    if has_missing and (is_infinite := np.isinf(values)).any():
        raise ValueError(
            f"The table has infinite values: {format_counts(nodes, is_infinite)}. Correct them, "
            "or mark them as missing."
        )
    return Dataset.from_values(
        nodes, values, frame.index, has_missing, levels=levels, ordered=ordered
    )


def _apply_kinds(dataset: Dataset, kinds: Kinds) -> Dataset:
    """Return `dataset` with the user's `kinds`. Raise if a column cannot have its kind."""
    if kinds is None:
        return dataset
    if not isinstance(kinds, Mapping):
        check_choice("Unless it is a dict by column, kinds", kinds, ("auto", "gaussian"))
        for node in dataset.levels if kinds == "gaussian" else ():
            check_kind(node, "gaussian", np.empty(0), dataset.levels[node], node in dataset.ordered)
        return dataset.replace(mode=kinds)
    stated = dict(dataset.stated_kinds)
    indices = find_indices(kinds, dataset.nodes, "a column of the table, but kinds names it")
    for j, (node, kind) in zip(indices, kinds.items(), strict=True):
        if not isinstance(kind, str) and isinstance(kind, Iterable):
            order = validate_levels(node, list(kind))
            codes = find_level_codes(dataset.recoded({node: order}).values[:, j], order)
            observed = tuple(order[i] for i in np.unique(codes[codes >= 0]))
            dataset = dataset.recoded({node: observed}).replace(ordered={*dataset.ordered, node})
            kind = "ordinal"
        check_choice(f"The kind of {node!r}", kind, KINDS)
        if kind in DISCRETE:
            dataset = dataset.replace(levels={**dataset.levels, node: dataset.levels_of(node)})
        levels = dataset.levels.get(node, ())
        check_kind(node, kind, dataset.values[:, j], levels, node in dataset.ordered)
        stated[node] = kind
    return dataset.replace(stated_kinds=stated)


def _apply_design(dataset: Dataset, options: DesignOptions) -> Dataset:
    """Return `dataset`, which has the rows of ``options.frame``, with the design of `options`."""

    def build_dataset(table: DesignedRows) -> Dataset:
        def extend_to_lags(by_node: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
            lags = table.design.lagged.items()
            return dict(by_node) | {
                lag: by_node[node] for lag, (node, _) in lags if node in by_node
            }

        return dataset._replace_values(
            table.values,
            nodes=table.nodes,
            index=dataset.index[table.rows],
            design=table.design,
            decisions=(*dataset.decisions, *table.decisions),
            is_reordered=dataset.is_reordered or bool((np.diff(table.rows) < 0).any()),
            levels=extend_to_lags(dataset.levels),
            stated_kinds=extend_to_lags(dataset.stated_kinds),
            two_valued=extend_to_lags(dataset.two_valued),
            ordered=set(extend_to_lags(dict.fromkeys(dataset.ordered))),
        )

    table, unlagged = apply_design(options, dataset.nodes, dataset.values, dataset.design)
    return build_dataset(table).replace(unlagged=unlagged and build_dataset(unlagged))
