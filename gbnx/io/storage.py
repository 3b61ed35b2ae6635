"""`save` and `load`, which select the graph format by the suffix and by the content."""

import json
import os
import re
import warnings
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import ParseError

import networkx as nx

from gbnx.graphs.model_strings import from_model_string
from gbnx.support.disclosure import MIN_AGGREGATE_ROWS
from gbnx.support.errors import GbnxWarning, join_names
from gbnx.support.files import LEGACY_ENCODING, detect_encoding, write_atomically
lazy from gbnx.io.graph_formats.dagitty import has_dagitty_syntax, read_dagitty, write_dagitty
lazy from gbnx.io.graph_formats.dot import read_dot, write_dot
lazy from gbnx.io.graph_formats.edge_list import (
    detect_separator,
    read_edge_list,
    read_edge_workbook,
    read_records,
    write_edge_list,
)
lazy from gbnx.io.graph_formats.graphml import read_graphml, write_graphml
lazy from gbnx.io.graph_formats.node_link import read_node_link, write_node_link
lazy from gbnx.io.graph_formats.pgmpy import read_pgmpy
lazy from gbnx.io.graph_formats.tetrad import read_tetrad

__all__ = ["load", "save"]

LOSSLESS_SUFFIXES = (".graphml", ".json")
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
SUFFIXES = (*LOSSLESS_SUFFIXES, ".dagitty", ".dot", ".gv", *_SEPARATORS)


_XML = re.compile(rb"[^!-~]*<[?!a-zA-Z]")
_JSON = re.compile(rb'[^!-~]*(?:(?:\[\s*)?\{\s*(?:\}|"[^"]*"\s*:)|\[\s*\]\s*$)')
_COMMENTS = r"(?:\s+|(?:#|//).*|/\*(?s:.*?)\*/)*+"
_DOT = re.compile(rf"{_COMMENTS}(?:strict\s+)?(?:digraph\b|graph\b[^{{>]*\{{)", re.IGNORECASE)
_DAGITTY = re.compile(r"\b(?:p?dag|mag|pag)\b.*\s*\{|->|<-|--|@-@", re.IGNORECASE)

# For each format that is recognized but not read: a pattern in its first bytes, and a remedy.
_UNSUPPORTED_FORMATS = {
    "Tetrad's JSON": (rb'"edgesSet"\s*:|"nodeVariableType"\s*:', "In Tetrad, save it as text"),
    "Tetrad's knowledge file": (
        rb"(?m)^\W*/knowledge\s*$",
        "It lists constraints, not a graph: state them in Constraints",
    ),
    "GML": (
        rb"(?m)^\s*graph\s*\[\s*(?:\w+\s+(?:\"[^\"]*\"|[-\w.]+)\s+)*node\s*\[",
        "Convert it with gbnx.save(networkx.read_gml(path), 'graph.json'), or export GraphML",
    ),
    "GEXF": (rb"<gexf\b", "Export GraphML"),
    "Pajek's format": (rb"(?im)^\*vertices\s+\d", "Export GraphML"),
    "a discrete network (BIF, XMLBIF, XDSL or Hugin)": (
        rb"(?m)<(?:BIF|smile)\b|^network\s[^{]*\{[^}]*\}\s*variable\b|^net\s*\{[^}]*\}\s*node\b",
        "Export its arcs as a table with the columns 'from' and 'to'",
    ),
}


def save(G: nx.DiGraph, path: str | os.PathLike[str]) -> None:
    """Write a graph, fitted or not. A failure leaves an existing file unchanged.

    Parameters
    ----------
    G
        Its labels may be strings, numbers, or tuples of those. Attributes may be strings, numbers
        or booleans. Anything else is refused, since it would not round-trip.
    path
        Its suffix sets the format. ``.json`` and ``.graphml`` hold everything. ``.dagitty``,
        ``.dot`` or ``.gv``, and the edge lists ``.csv`` and ``.tsv`` hold the structure of a DAG,
        with its labels as text.

    Warns
    -----
    GbnxWarning
        If the format leaves out a model's parameters, or which nodes are latent or of another kind.
        Also if the file has a coefficient for a level with under five rows, which reveals them.

    Examples
    --------
    >>> import tempfile
    >>> G = nx.DiGraph([(("x", 1), 2, {"coefficient": 0.1})])
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     save(G, f"{directory}/model.graphml")
    ...     list(load(f"{directory}/model.graphml").edges(data=True))
    [(('x', 1), 2, {'coefficient': 0.1})]
    """
    if (suffix := Path(path).suffix.lower()) not in SUFFIXES:
        raise ValueError(
            f"Cannot tell the format of {str(path)!r}. End it in .graphml or .json, or for the "
            f"structure alone in {', '.join(SUFFIXES[len(LOSSLESS_SUFFIXES) :])}."
        )
    content = _serialize_graph(G, suffix)
    if suffix in LOSSLESS_SUFFIXES:
        for parent, (levels, children) in _find_rare_levels(G).items():
            warnings.warn(
                f"The file reveals individual values of {join_names(children)}: it has a "
                f"coefficient for each level of {parent!r}, and under {MIN_AGGREGATE_ROWS} rows "
                f"have {join_names(levels)}. Before you share it, merge such levels with others in "
                "the table, as with pandas' Series.replace, and learn and fit again.",
                GbnxWarning,
                stacklevel=2,
            )
    elif omissions := _list_omissions(G, suffix):
        warnings.warn(
            f"A {suffix} file does not hold {' or '.join(omissions)}. To keep everything, save "
            "as .json or .graphml.",
            GbnxWarning,
            stacklevel=2,
        )
    write_atomically(path, content)


def load(path: str | os.PathLike[str]) -> nx.DiGraph:
    """Read a graph, detecting the format from the content of the file.

    That may be GraphML (also yEd's), node-link JSON, dagitty text, DOT, an edge list, Tetrad's
    text, pgmpy's Gaussian JSON, or a model string. An undirected edge becomes an arc
    with ``compelled=False``, and a bidirected one a common cause with ``latent=True``.

    Nothing in the file is ever run as code. A file in a newer version of the format is refused.

    Examples
    --------
    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     save(nx.DiGraph([("x", "y")]), f"{directory}/graph.json")
    ...     list(load(f"{directory}/graph.json").edges)
    [('x', 'y')]
    """
    content = Path(path).read_bytes()
    try:
        return _parse_content(content, Path(path))
    except (ValueError, ParseError, nx.NetworkXError, RecursionError) as error:
        reason = str(error).rstrip(".")
    except (LookupError, TypeError, AttributeError) as error:  # networkx does not validate input.
        reason = f"a part is missing or has the wrong form ({error})"
    raise ValueError(
        f"Cannot load {str(path)!r} as a network: {reason}{'.' * (reason[-1:] != '?')}"
    )


def _serialize_graph(G: nx.DiGraph, suffix: str) -> str | bytes:
    match suffix:
        case ".json":
            return write_node_link(G)
        case ".graphml":
            return write_graphml(G)
        case ".dagitty":
            return write_dagitty(G)
        case ".dot" | ".gv":
            return write_dot(G)
    return write_edge_list(G, _SEPARATORS[suffix])


def _list_omissions(G: nx.DiGraph, suffix: str) -> list[str]:
    """Describe the attributes of `G` that affect results and that a lossy format omits."""
    omissions = []
    items = [*G.nodes.values(), *G.edges.values()]
    if any(item.keys() & {"intercept", "sigma", "coefficient", "parent_set"} for item in items):
        omissions.append("the model's parameters")
    if suffix in _SEPARATORS:
        if latent := [node for node, is_latent in G.nodes(data="latent") if is_latent]:
            omissions.append(f"which nodes are latent ({join_names(latent)})")
        if nodes := [node for node, kind in G.nodes(data="kind") if kind not in (None, "gaussian")]:
            omissions.append(f"the kind of {join_names(nodes)}")
    return omissions


def _find_rare_levels(G: nx.DiGraph) -> dict[Hashable, tuple[list[Hashable], list[Hashable]]]:
    """Return, by parent, its levels under `MIN_AGGREGATE_ROWS` rows, and the affected children."""
    rare_levels: dict[Hashable, tuple[list[Hashable], list[Hashable]]] = {}
    for parent, child, text in G.edges(data="term"):
        with suppress(ValueError, TypeError, KeyError):  # Only a term of indicators has counts.
            term = json.loads(text)
            pairs = zip(term["levels"], term["counts"], strict=True)
            if term_levels := [level for level, count in pairs if 0 < count < MIN_AGGREGATE_ROWS]:
                levels, children = rare_levels.setdefault(parent, ([], []))
                levels += [level for level in term_levels if level not in levels]
                children.append(child)
    return rare_levels


def _parse_content(content: bytes, path: Path) -> nx.DiGraph:
    prefix = content[:4096].replace(b"\0", b"")  # Makes ASCII visible in UTF-16 too.
    for name, (pattern, remedy) in _UNSUPPORTED_FORMATS.items():
        if b"gbnx_format" not in prefix and re.search(pattern, prefix):
            raise ValueError(f"it is {name}, which gbnx does not read. {remedy}")
    if _XML.match(prefix):
        return read_graphml(content)
    has_json_suffix = path.suffix.lower() == ".json"
    if _JSON.match(prefix) or (has_json_suffix and prefix.lstrip()[:1] in (b"{", b"[")):
        if not isinstance(stored := json.loads(content), dict):
            return read_records(stored)
        return read_pgmpy(stored) if "arcs" in stored else read_node_link(stored)
    if content.startswith(b"PK\x03\x04"):
        return read_edge_workbook(path)
    try:
        text = content.decode(encoding := detect_encoding(content))
    except UnicodeError:
        raise ValueError("it is not UTF-8 text. Save it as UTF-8") from None
    G = parse_graph_text(re.sub(r"\r\n?", "\n", text.rstrip("\x1a")))
    if encoding == LEGACY_ENCODING and not content.isascii():
        warnings.warn(
            f"{path.name} is not Unicode, and was read as {encoding}. If names are garbled, save "
            "it as UTF-8.",
            GbnxWarning,
            stacklevel=3,
        )
    return G


def parse_graph_text(text: str) -> nx.DiGraph:
    """Return the DAG of Tetrad's text, DOT, a model string, an edge list or dagitty text."""
    if re.search(r"(?m)^[ \t]*Graph Nodes:", text[:4096]):
        return read_tetrad(text)
    if _DOT.match(text):
        return read_dagitty(text) if has_dagitty_syntax(text) else read_dot(text)
    if text.lstrip().startswith("["):
        return from_model_string(text)
    if separator := detect_separator(text):
        return read_edge_list(text, separator)
    if _DAGITTY.search(text):
        return read_dagitty(text)
    raise ValueError(
        "it is not GraphML, JSON, dagitty text, DOT, Tetrad's graph text or a model string. If it "
        "is a table of arcs, name two columns 'from' and 'to' in line 1"
    )
