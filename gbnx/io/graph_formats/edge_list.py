"""Edge lists: a table with a row for each arc, and columns such as `from` and `to`."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import networkx as nx

from gbnx.io.graph_formats.mixed_graph import (
    DIRECTED,
    EDGE_FLAG_KEYS,
    EDGE_PROPORTION_KEYS,
    UNDIRECTED,
    MixedGraph,
    build_parse_error,
)
from gbnx.io.tables.column_names import clean_name, escape_name
from gbnx.io.tables.rows import parse_rows, split_line
lazy from gbnx.io.tables.reader import read_table

_ENDPOINT_COLUMNS = (
    ("from", "to"),
    ("parent", "child"),
    ("source", "target"),
    ("cause", "effect"),
    ("tail", "head"),
)
_MARK_PATTERN = re.compile(r"[<o@-]-[>o@-]|->|<-|--|(?i:undirected)")
_COMPARISON_STATUSES = {"reoriented", "missing", "extra"}  # In the table of `gbnx compare`.
_HEADER = re.compile(r'(?:(?:#.*|"?sep=.*|[ \t,;]*)\n)*+(.*)')


def detect_separator(text: str) -> str | None:
    """Return the separator under which the header names both endpoint columns, if any."""
    header = _HEADER.findall(text[:100_000])[0]
    return next((s for s in ",\t;| " if _find_endpoint_columns(split_line(header, s))), None)


def read_edge_list(text: str, separator: str) -> nx.DiGraph:
    """Return the DAG of a table in text, for which `detect_separator` returned `separator`."""
    text = re.sub(r"(?m)(?<! ) +$", "", text) if separator == " " else text
    start = next(_HEADER.finditer(text)).start(1)
    lines, first_line = io.StringIO(text[start:]), text.count("\n", 0, start) + 1
    (_, names), *rows = parse_rows(lines, separator, first_line, strict=True)
    for line, cells in rows:
        if separator == " " and len(cells) == len(names) + 1 and cells[0].isdecimal():
            del cells[0]  # R and pandas print row numbers, with no name above them.
        if any(cells[len(names) :]):
            raise build_parse_error(
                line,
                f"there are {len(cells)} cells under {len(names)} column names. Put a name that "
                f"holds {separator!r} in double quotes",
            )
    return _build_dag(
        (line, dict(zip(names, map(clean_name, cells), strict=False)))
        for line, cells in rows
        if any(cells)
    )


def read_records(records: Iterable[Mapping[str, Any]]) -> nx.DiGraph:
    """Return the DAG of rows that are dicts, as in the JSON that the commands print."""
    return _build_dag((None, record) for record in records)


def read_edge_workbook(path: Path) -> nx.DiGraph:
    """Return the DAG of the first table in a workbook."""
    table = read_table(path).convert_dtypes()  # A name such as 1 must not become 1.0.
    return read_records(table.astype(object).where(table.notna(), None).to_dict("records"))


def write_edge_list(G: nx.DiGraph, separator: str) -> str:
    """Return a row for each arc, and one with an empty `to` for each node that has no arc."""
    MixedGraph.from_digraph(G)  # Raises for a graph that could not be read back.
    for name in map(str, G):
        if clean_name(escape_name(name)) != name or re.search("[\0\r]", name):
            raise ValueError(
                f"{name!r} would not round-trip through a table, where names lose their padding, "
                "decomposed accents and some control characters. Save as .json."
            )
    columns = [k for k in (*EDGE_FLAG_KEYS, *EDGE_PROPORTION_KEYS) if nx.get_edge_attributes(G, k)]
    rows = [
        [escape_name(str(u)), escape_name(str(v)), *map(arc.get, columns)]
        for u, v, arc in G.edges(data=True)
    ]
    rows += [[escape_name(str(node)), "", *[""] * len(columns)] for node in nx.isolates(G)]
    # A spreadsheet might split a name at these, and the csv module would not quote them.
    needs_quotes = any(re.search("[,;|\t ]", str(node)) for node in G)
    quoting: Any = csv.QUOTE_NONNUMERIC if needs_quotes else csv.QUOTE_MINIMAL
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerows([["from", "to", *columns], *rows])
    return text.getvalue()


def _find_endpoint_columns(names: Iterable[str]) -> tuple[str, str] | None:
    present = set(map(str.lower, names))
    return next((pair for pair in _ENDPOINT_COLUMNS if present.issuperset(pair)), None)


def _build_dag(records: Iterable[tuple[int | None, Mapping[str, Any]]]) -> nx.DiGraph:
    """Return the DAG of `records`, each of which is a line number and the cells by column."""
    graph = MixedGraph()
    for line, record in records:
        row = {key.strip().lower(): "" if v is None else str(v) for key, v in record.items()}
        if (ends := _find_endpoint_columns(row)) is None:
            raise build_parse_error(
                line, "an end of the arc is missing. Give each row a 'from' and a 'to' cell"
            )
        if row.get("status") in _COMPARISON_STATUSES:
            raise ValueError("it is a comparison of two graphs. Load one of them")
        tail, head = map(row.pop, ends)
        row = {key: cell.strip() for key, cell in row.items()}
        if tail and head:
            mark = next(filter(_MARK_PATTERN.fullmatch, row.values()), DIRECTED)
            graph.add_edge(tail, UNDIRECTED if mark.isalpha() else mark, head, row, line)
        elif tail or head:
            graph.add_node(tail or head)

    # Two opposite arcs are how bnlearn and `cpdag` write an open direction.
    arcs = {(edge.tail, edge.head) for edge in graph.edges if edge.mark == DIRECTED}
    for edge in graph.edges:
        if edge.mark == DIRECTED and (edge.head, edge.tail) in arcs:
            if "strength" in edge.attributes and "compelled" not in edge.attributes:
                raise ValueError(
                    "it holds a bootstrap's strengths for both directions of an edge, not a single "
                    "graph. Pass that table to gbnx.average, and save the result"
                )
            edge.attributes.setdefault("compelled", False)
    return graph.to_dag()
