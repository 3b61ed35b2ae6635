"""dagitty's text format, such as ``dag { x [exposure]  {a b} -> x -> y  a <-> y }``.

The reader also accepts comments, commas between names, and unquoted non-ASCII names. The writer
emits only what dagitty accepts.
"""

import contextlib
import math
import re
from collections.abc import Iterator
from itertools import pairwise, product
from typing import Any, NamedTuple

import networkx as nx

from gbnx.io.graph_formats.mixed_graph import NODE_ROLES, UNDIRECTED, MixedGraph, build_parse_error

_GRAPH_TYPES = ("dag", "pdag", "mag", "pag", "digraph", "graph")
_RESERVED_NAMES = ("graph", "node")
_ROLE_SYNONYMS = {
    **dict.fromkeys(("u", "l", "unobserved"), "latent"),
    **dict.fromkeys(("e", "source"), "exposure"),
    **dict.fromkeys(("o", "t", "target"), "outcome"),
    "a": "adjusted",
    "s": "selected",
}
_LITERAL = re.compile(  # A quoted string, an HTML label, or a comment.
    r'("(?:\\.|[^"\\])*+"|=\s*<.*?>\s*[\],;])|/\*.*?\*/|(?://|#)[^\n]*', re.DOTALL
)
# Typographic quotes, dashes and arrows are excluded, so that they raise instead of naming a node.
_NAME_CHARACTER = r"(?:[\w.]|[^\0-\xbf\s\u2010-\u2bff])"
_TOKEN = re.compile(
    rf"""(?P<gap>(?:[\s;,]+|(?:\#|//).*|/\*(?s:.*?)\*/)*+)
    (?:(?P<mark><->|[<@]-@|@->|@--|--@|<--?|--?>|---?)
    |"(?P<quoted>(?:\\"|[^"\n])*+)"
    |(?P<name>(?:(?<!{_NAME_CHARACTER})-)?{_NAME_CHARACTER}+)
    |(?P<punctuation>[{{}}\[\]=])
    |(?P<end>\Z)
    |(?P<invalid>.))""",
    re.VERBOSE,
)


class _Token(NamedTuple):
    kind: str
    text: str
    line: int
    starts_clause: bool  # Whether a semicolon or a newline precedes it.


def read_dagitty(text: str) -> nx.DiGraph:
    """Return the DAG of `text`, with or without the enclosing ``dag { }``."""
    return _DagittyParser(text).parse_graph().to_dag()


def mask_literals(text: str) -> str:
    """Return DOT or dagitty `text` with empty strings and no comments, on the same lines."""
    return _LITERAL.sub(lambda match: '""' * bool(match[1]) + "\n" * match[0].count("\n"), text)


def has_dagitty_syntax(text: str) -> bool:
    """Return whether a ``digraph`` or ``graph`` uses edge marks or roles that DOT does not have."""
    roles = "|".join([*NODE_ROLES, *_ROLE_SYNONYMS])
    return bool(re.search(rf"<-|@-|-@|\[(?:[^][]*,)?\s*(?:{roles})\s*[],]", mask_literals(text)))


def write_dagitty(G: nx.DiGraph) -> str:
    """Return `G` as a ``dag``, or as a ``pdag`` if a direction is open."""
    graph = MixedGraph.from_digraph(G)
    for node, attributes in G.nodes(data=True):
        stored = graph.nodes.get(str(node), {})
        with contextlib.suppress(KeyError, TypeError, ValueError):
            stored["pos"] = f"{attributes['x']:f},{attributes['y']:f}"
        if "label" in stored:
            stored["label"] = stored["label"].replace("\n", " ")
    if reserved := graph.nodes.keys() & _RESERVED_NAMES:
        raise ValueError(f"dagitty does not allow the name {min(reserved)!r}. Rename that node.")
    lines = [_quote_name(name) + _format_attributes(graph.nodes[name]) for name in graph.nodes]
    lines += [
        f"{_quote_name(tail)} {mark} {_quote_name(head)}{_format_attributes(attributes)}"
        for tail, mark, head, attributes, _ in graph.edges
    ]
    is_partial = any(edge.mark == UNDIRECTED for edge in graph.edges)
    return "\n".join(["pdag {" if is_partial else "dag {", *lines, "}\n"])


def _quote_name(text: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9_.]+", text):
        return text
    if re.search(r"[\0-\x1f\x7f]|\\\Z", text):  # dagitty can escape only a double quote.
        raise ValueError(
            f"dagitty cannot store {text!r}, which has a control character or a final backslash. "
            "Save as .json."
        )
    return '"' + text.replace('"', r"\"") + '"'


def _format_attributes(attributes: dict[str, Any]) -> str:
    items = [k if v is True else f"{k}={_quote_name(str(v))}" for k, v in attributes.items()]
    return f" [{','.join(items)}]" if items else ""


def _tokenize_text(text: str) -> Iterator[_Token]:
    """Yield the tokens. A quoted one is a name, and a punctuation mark is its own kind."""
    line = 1
    for match in _TOKEN.finditer(text.rstrip()):
        kind, line = str(match.lastgroup), line + match["gap"].count("\n")
        if match["invalid"] == '"':
            raise build_parse_error(line, "a quote is never closed")
        if kind == "invalid":
            raise build_parse_error(
                line,
                f"{match[kind]!r} is unexpected. Write an edge as ->, <-, <-> or --, and put a "
                "name with other symbols in straight double quotes",
            )
        yield _Token(
            kind="name" if kind == "quoted" else match["punctuation"] or kind,
            text=match[kind].replace(r"\"", '"'),
            line=line,
            starts_clause=";" in match["gap"] or "\n" in match["gap"],
        )


class _DagittyParser:
    """A recursive-descent parser, with one method for each rule of the grammar."""

    def __init__(self, text: str) -> None:
        self.tokens, self.position = list(_tokenize_text(text)), 0
        self.graph, self.graph_type = MixedGraph(), ""

    @property
    def next_token(self) -> _Token:
        return self.tokens[self.position]

    def is_next(self, *kinds: str) -> bool:
        """Return whether the next tokens are of these `kinds`."""
        upcoming = self.tokens[self.position : self.position + len(kinds)]
        return tuple(token.kind for token in upcoming) == kinds

    def consume_token(self, kind: str, expected: str) -> _Token:
        """Return the next token and advance. Unless it is of `kind`, raise about `expected`."""
        if (token := self.next_token).kind != kind:
            actual = "the end of the text" if token.kind == "end" else repr(token.text)
            raise build_parse_error(token.line, f"expected {expected}, but found {actual}")
        self.position += 1
        return token

    def parse_graph(self) -> MixedGraph:
        self.position += self.next_token.text == "strict"
        has_header = self.is_next("name", "{") or self.is_next("name", "name", "{")
        if has_header and self.next_token.text.lower() in _GRAPH_TYPES:
            self.graph_type = self.consume_token("name", "the type").text.lower()
            self.position += self.is_next("name")
            self.parse_operand()
        else:
            self.position = 0
            self.parse_statements(is_unenclosed=True)
        self.consume_token("end", "the end of the graph")
        return self.graph

    def parse_statements(self, is_unenclosed: bool = False) -> list[str]:
        """Parse up to a closing brace or the end, and return the nodes that occur.

        If `is_unenclosed` by ``dag { }``, an isolated word beside another is an error, since it is
        probably part of an unquoted name.
        """
        names = []
        while not (self.is_next("}") or self.is_next("end")):
            if self.is_next("name", "="):  # A graph option, such as the bounding box.
                self.parse_option()
            elif self.is_next("name", "[") and self.next_token.text == "graph":
                self.position += 1
                self.parse_attributes()
            else:
                start, word = self.position, self.next_token
                names += self.parse_chain()
                has_neighbor = any(
                    first.kind == second.kind == "name" and not second.starts_clause
                    for first, second in pairwise([self.tokens[start - 1], word, self.next_token])
                )
                if is_unenclosed and self.position == start + 1 and has_neighbor:
                    problem = "has no edge. Put a name of several words in double quotes"
                    raise build_parse_error(word.line, f"{word.text!r} {problem}")
        return list(dict.fromkeys(names))

    def parse_chain(self) -> list[str]:
        """Parse operands joined by edge marks, and their attributes. Return the nodes."""
        operands, marks = [self.parse_operand()], []
        while self.is_next("mark"):
            marks.append(self.consume_token("mark", "an edge"))
            operands.append(self.parse_operand())
        line, attributes = self.next_token.line, self.parse_attributes()
        for (tails, heads), mark in zip(pairwise(operands), marks, strict=True):
            if mark.text == UNDIRECTED and self.graph_type in ("mag", "pag"):
                problem = f"-- in a {self.graph_type} denotes selection, which no DAG edge does"
                raise build_parse_error(mark.line, problem)
            for tail, head in product(tails, heads):
                self.graph.add_edge(tail, mark.text, head, attributes, mark.line)
        for name in () if marks else operands[0]:
            self.graph.add_node(name, {_ROLE_SYNONYMS.get(k, k): v for k, v in attributes.items()})
            if "pos" in attributes:
                self.graph.nodes[name] |= _parse_position(attributes["pos"], line)
        return [name for operand in operands for name in operand]

    def parse_operand(self) -> list[str]:
        """Parse one node, or statements in braces. Return the nodes."""
        if self.is_next("{"):
            opening, names = self.consume_token("{", "'{'"), self.parse_statements()
            self.consume_token("}", f"the '}}' for the '{{' of line {opening.line}")
            return names
        if not (token := self.consume_token("name", "a node")).text:
            raise build_parse_error(token.line, "a name is empty")
        self.graph.add_node(token.text)
        return [token.text]

    def parse_attributes(self) -> dict[str, str]:
        options = []
        while self.is_next("["):
            opening = self.consume_token("[", "'['")
            while self.is_next("name"):
                options.append(self.parse_option())
            self.consume_token("]", f"the ']' for the '[' of line {opening.line}")
        return dict(options)

    def parse_option(self) -> tuple[str, str]:
        """Parse ``key=value``, or a bare key, whose value is "true"."""
        key = self.consume_token("name", "an attribute").text.lower()
        if not self.is_next("="):
            return key, "true"
        self.position += 1
        return key, self.consume_token("name", f"the value of {key!r}").text


def _parse_position(text: str, line: int) -> dict[str, float]:
    with contextlib.suppress(ValueError):
        x, y = map(float, text.split(","))
        if math.isfinite(x + y):
            return {"x": x, "y": y}
    raise build_parse_error(line, f'the position {text!r} is not two numbers, as in pos="0.5,1"')
