"""Loading of a command's table and constraints file, as the objects that the library takes."""

import contextlib
import re
from collections.abc import Callable, Collection, Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import networkx as nx
import pandas as pd

from gbnx.cli.constraints_file import list_constrained_names, read_constraints
from gbnx.cli.dataset_options import build_dataset_options
from gbnx.cli.messages import print_message, translate_keywords
from gbnx.cli.options import TableOptions
from gbnx.cli.parsing import normalize_name, normalize_names, split_pair
from gbnx.data.dataset import Dataset
from gbnx.data.design.lags import parse_lag, parse_lag_source
from gbnx.data.levels import fold_case
from gbnx.data.matrices import parse_matrix
from gbnx.data.moments import Moments
from gbnx.graphs.constraints import Constraints
from gbnx.graphs.level_attribute import get_graph_levels
from gbnx.io.column_roles import classify_column
from gbnx.io.screening import screen_dataset
from gbnx.io.tables.matrices import build_moments
from gbnx.io.tables.notes import PrivateNote
from gbnx.io.tables.reader import ParsedTable, read_with_notes
from gbnx.support.errors import find_indices, format_count, join_names, parse_names

EARLY_CHECK_COLUMNS = 1000
"""Above this many columns, screening is slow, so `check_size` is called before it."""


class LoadedData(NamedTuple):
    """A screened table or a matrix, its constraints, and a sentence for each decision on it."""

    data: Dataset | Moments
    constraints: Constraints | None
    decisions: tuple[str, ...]

    def require_dataset(self, purpose: str) -> Dataset:
        """Return the table with its decisions, except private notes. Raise for a matrix."""
        if isinstance(self.data, Moments):
            raise ValueError(
                f"{purpose} resamples the cases, but the file holds only their correlation or "
                "covariance matrix. Run gbnx learn without --replicates, and then gbnx fit."
            )
        public = (decision for decision in self.decisions if not isinstance(decision, PrivateNote))
        return self.data.replace(decisions=tuple(map(translate_keywords, public)))


def load_data(
    path: Path,
    options: TableOptions,
    *,
    graph: nx.DiGraph | None = None,
    required_nodes: Sequence[str] = (),
    check_size: Callable[[pd.DataFrame], object] | None = None,
    file: TextIO | None = None,
) -> LoadedData:
    """Read and screen the table at `path`, and print the decisions to `file`, by default stderr.

    Parameters
    ----------
    graph
        If given, only its columns are selected, and two-level columns are coded as it records.
    required_nodes
        Further nodes whose columns must be kept, such as a cause and an outcome.
    check_size
        Can reject a very wide table before it is screened.
    """
    constraints, stored = (
        read_constraints(options.constraints) if options.constraints else (None, {})
    )
    table = _read_table(path, options)
    matrix = parse_matrix(table.data)
    frame = (table.data if matrix is None else matrix).rename(columns=str)
    frame.index = pd.RangeIndex(1, len(frame) + 1)  # Messages count rows from 1.
    columns, drop = frame.columns.tolist(), normalize_names(options.drop)
    find_indices(drop, columns, "a column of the table")

    def get_columns(nodes: Sequence[str], description: str) -> list[str]:
        sources = [node if node in columns else parse_lag_source(node) for node in nodes]
        find_indices(sources, columns, f"a column of {description}")
        return sources

    names = list_constrained_names(constraints) if constraints else []
    constrained = get_columns(names, "the table, but the constraints name it")
    required = get_columns(_list_observed_nodes(graph, columns), f"{path}, but the graph has it")
    required += get_columns(required_nodes, str(path))
    keywords = build_dataset_options(frame, options, stored)
    data: Dataset | Moments
    if matrix is not None:
        if invalid := [key for key, value in keywords.items() if value and value != "gaussian"]:
            raise ValueError(
                f"{invalid[0]}= describes a table of cases, but {path} holds a matrix."
            )
        if options.ones:
            raise ValueError("--ones codes text, but the file holds a matrix of numbers.")
        matrix = matrix.rename(index=str, columns=str).drop(index=drop, columns=drop)
        data = build_moments(matrix, options.rows or table.sample_size)
        size = f"a matrix of {format_count(len(columns), 'column')}"
        size += f" over {format_count(data.rows, 'case')}"
        decisions = [f"Set aside on request: {join_names(drop)}."] if drop else []
        if not data.mean.any():
            decisions += ["The file has no means, so values are measured from each column's mean."]
    else:
        if options.rows is not None:
            raise ValueError(
                f"--rows is the sample size of a correlation or covariance matrix, but {path} was "
                "read as a table of cases. A matrix is square, and symmetric or one triangle."
            )
        if check_size is not None and len(columns) - len(drop) > EARLY_CHECK_COLUMNS:
            check_size(frame)
        data = _screen_table(frame, options, keywords, constrained, required, graph)
        size = f"{format_count(len(frame), 'row')} and {format_count(len(columns), 'column')}"
        decisions = list(data.decisions)
    decisions = [f"Read {size} from {path.name}.", *table.notes, *decisions]
    if constraints is not None:
        constraints = _restrict_constraints(constraints, data.columns.tolist(), graph, decisions)
    for decision in decisions:
        print_message(decision, file)
    return LoadedData(data, constraints, tuple(decisions))


def _read_table(path: Path, options: TableOptions) -> ParsedTable:
    na_values: dict[Any, list[str]] = {}
    for text in options.na_values or ():
        pair = re.fullmatch("(.*[^<>])=(.*)", text)  # "<=5" is a marker, not a pair.
        column, marker = (normalize_name(pair[1]), pair[2]) if pair else (None, text)
        na_values.setdefault(column, []).append(marker)
    try:
        return read_with_notes(
            path,
            sheet=options.sheet,
            header_line=options.header_line,
            separator="\t" if options.separator in ("tab", r"\t") else options.separator,
            decimal=options.decimal,
            encoding=options.encoding,
            na_values=na_values,
            na_as_level=options.na_as_level or (),
        )
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _screen_table(
    frame: pd.DataFrame,
    options: TableOptions,
    keywords: dict[str, Any],
    constrained: list[str],
    required: list[str],
    graph: nx.DiGraph | None,
) -> Dataset:
    """Call `screen_dataset` with `keywords`, so that it keeps the `required` columns."""
    usage = "COLUMN=LEVEL, such as sex=female"
    ones: dict[Hashable, str] = dict(
        split_pair("--ones", text, frame.columns, usage) for text in options.ones or ()
    )
    keep = list(dict.fromkeys([*normalize_names(options.keep), *required]))
    design_values = (keywords.get(key) or () for key in ("groups", "time", "weights"))
    design_columns = [name for value in design_values for name in parse_names(value, frame.columns)]
    if conflicts := [name for name in design_columns if name in required]:
        raise ValueError(
            f"{join_names(conflicts)} cannot both be a node and describe the rows. Choose one."
        )
    if (conditions := keywords.pop("conditions", None)) and conditions not in design_columns + keep:
        frame = frame.drop(columns=conditions)
    if graph is not None:
        uses_em = options.missing == "em" and bool(frame[required].isna().any(axis=None))
        keywords["columns"] = [name for name in frame if uses_em and _is_auxiliary(frame[name])]
        keywords["skip_code_check"] = [
            v for v in nx.get_node_attributes(graph, "kind") if v in frame
        ]
        ones = _get_recorded_ones(graph, frame) | ones
        keywords.setdefault("lags", max((parse_lag(v) for v in graph if v not in frame), default=0))
    return screen_dataset(
        frame,
        keep=keep,
        named=[name for name in constrained if name in frame],
        drop=normalize_names(options.drop),
        ones=ones,
        missing=options.missing,
        **keywords,
    )


def _list_observed_nodes(G: nx.DiGraph | None, columns: Collection[str]) -> list[str]:
    """Return the nodes that need a column: not latent ones, nor selection nodes that lack one."""
    return [
        node
        for node, attributes in (() if G is None else G.nodes(data=True))
        if not attributes.get("latent") and (node in columns or not attributes.get("selected"))
    ]


def _is_auxiliary(column: pd.Series) -> bool:
    """Return whether EM can use `column` as an auxiliary variable for missing values."""
    with contextlib.suppress(ValueError):  # An invalid column outside the graph is no error.
        return classify_column(column.name, column) in ("number", "two levels", "category")
    return False


def _get_recorded_ones(G: nx.DiGraph, table: pd.DataFrame) -> dict[Hashable, str]:
    """Return the level that `G` codes as 1, for each two-level column of `table` that has it."""
    return {
        node: str(levels[1])
        for node, levels in get_graph_levels(G).items()
        if len(levels) == 2 and node in table and isinstance(levels[1], str)
        if set(map(fold_case, table[node].dropna().unique())) == set(map(fold_case, levels))
    }


def _restrict_constraints(
    constraints: Constraints, nodes: list[str], graph: nx.DiGraph | None, decisions: list[str]
) -> Constraints:
    """Return `constraints` without the columns that are not `nodes`, and add a decision on them."""
    absent = [name for name in list_constrained_names(constraints) if name not in nodes]
    if absent and graph is None:
        required = [*constraints.required, *constraints.required_links]
        dropped = [f"{u!r} to {v!r}" for u, v in required if u in absent or v in absent]
        detail = f", including the required {'; '.join(dropped)}" if dropped else ""
        lag_hint = ", or for a lag, --time and --lags" if any(map(parse_lag, absent)) else ""
        decisions.append(
            f"The constraints on {join_names(absent)} do not apply{detail}, as a column that was "
            f"set aside is not in the network. To include one, pass --keep{lag_hint}."
        )
    return constraints.among(nodes if graph is None else _list_observed_nodes(graph, nodes))
