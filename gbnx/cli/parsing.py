"""Parsing and validation of argument values: graphs, names, lists, pairs and output paths."""

import csv
import os
import re
import unicodedata
from collections.abc import Collection, Iterable
from pathlib import Path

import networkx as nx

import gbnx
lazy from gbnx.io.storage import parse_graph_text

_INLINE_GRAPH = re.compile(r"\s*(\[.*\]|(p?dag|digraph)\s*\{.*\})\s*", re.DOTALL)


def normalize_name(text: str) -> str:
    """Strip `text` and normalize it to NFC, as `read_table` does with column names."""
    return unicodedata.normalize("NFC", text.strip())


def normalize_names(texts: Iterable[str] | None) -> list[str]:
    """Return the normalized values of a repeatable option, which is None if absent."""
    return list(map(normalize_name, texts or ()))


def load_graph(source: str | Path) -> nx.DiGraph:
    """Return the graph of a file, a model string or dagitty text, with string labels."""
    if _INLINE_GRAPH.fullmatch(str(source)):
        return parse_graph_text(str(source))
    G = gbnx.load(source)
    if all(isinstance(node, str) for node in G):
        return G
    if len(relabeled := nx.relabel_nodes(G, str)) < len(G):
        raise ValueError(f"Two nodes of {source} are equal as text. Rename one in Python.")
    return relabeled


def parse_node_groups(texts: Iterable[str] | None) -> dict[str, list[str]]:
    """Parse the values of ``--group``, each of the form ``name=a,b``."""
    groups: dict[str, list[str]] = {}
    for text in texts or ():
        name, nodes = split_pair("--group", text, (), "NAME=A,B, such as design=dose,age")
        groups.setdefault(name, []).extend(split_list(nodes))
    return groups


def split_list(text: str) -> list[str]:
    """Parse ``a,b``. An item that contains a comma must be in double quotes."""
    return normalize_names(next(csv.reader(text.splitlines() or [""])) or [""])


def split_pair(flag: str, text: str, names: Collection[str], usage: str) -> tuple[str, str]:
    """Parse ``name=value``. Either may contain "=", so the longest match in `names` is used."""
    if "=" not in (text := normalize_name(text)):
        raise ValueError(f"Write {flag} as {usage}, not {text!r}.")
    matches = (name for name in names if text.startswith(f"{name}="))
    name = max(matches, key=len, default=text.partition("=")[0])
    return normalize_name(name), normalize_name(text[len(name) + 1 :])


def check_output_path(
    path: Path | None, suffixes: Collection[str], *inputs: Path | str | None
) -> None:
    """Raise if `path` is one of `inputs`, lacks one of `suffixes`, or cannot be written."""
    if path is None:
        return
    for source in inputs:
        if source and os.path.exists(source) and path.exists() and path.samefile(source):
            raise ValueError(f"{path} is an input of this command. Write to another file.")
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"The name {str(path)!r} must end in {' or '.join(suffixes)}.")
    if path.is_dir():
        raise ValueError(f"{path} is a directory. Name a file.")
    if not path.parent.is_dir():
        raise ValueError(f"The directory {path.parent} does not exist. Create it first.")
    if not os.access(path.parent, os.W_OK):
        raise ValueError(f"The directory {path.parent} is read-only. Write somewhere else.")
