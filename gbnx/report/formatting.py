"""Names and numbers as the page writes them."""

import math
import re
import unicodedata
from collections.abc import Hashable, Iterable

from markupsafe import Markup, escape

from gbnx.data.dataset import Dataset
from gbnx.drawing.text import sanitize_text
from gbnx.support.errors import join_names

_MAX_LINKED_NODES = 10  # A sentence that names more columns is not repeated under each of them.
_ESCAPE = r"\\(?:[\\'nrt]|x[0-9a-f]{2}|u[0-9a-f]{4}|U00[0-9a-f]{6})"
_STRING_REPR = re.compile(rf"""(?<!\w)('(?:[^'\\]|{_ESCAPE})*'|"(?:[^"\\]|{_ESCAPE})*")(?!\w)""")


class NameFormatter:
    """Escapes text that holds the names of a table's columns and levels."""

    def __init__(self, dataset: Dataset) -> None:
        self._index_by_node = {node: j for j, node in enumerate(dataset.nodes)}
        self._index_by_name = {str(node): j for j, node in enumerate(dataset.nodes)}
        labels = [*dataset.nodes, *(x for levels in dataset.levels.values() for x in levels)]
        names = sorted(filter(_is_right_to_left, map(sanitize_text, labels)), key=len, reverse=True)
        self._right_to_left = re.compile(f"({'|'.join(map(re.escape, names)) or '(?!)'})")

    def format_text(self, text: object) -> Markup:
        """Escape `text`, isolating right-to-left names so that they cannot reorder the rest."""
        parts = self._right_to_left.split(sanitize_text(text))
        return Markup().join(
            Markup("<bdi>{}</bdi>").format(part) if i % 2 else escape(part)
            for i, part in enumerate(parts)
        )

    def format_sentence(self, sentence: str, keep_quotes: bool = True) -> Markup:
        """Escape a sentence whose names stand as `repr` writes them, and show those as typed."""
        template = Markup("'<bdi>{}</bdi>'" if keep_quotes else '<bdi class="name">{}</bdi>')
        return Markup().join(
            template.format(sanitize_text(_parse_repr(part))) if i % 2 else self.format_text(part)
            for i, part in enumerate(_STRING_REPR.split(sentence))
        )

    def format_indices(self, nodes: Iterable[Hashable]) -> str:
        """Return the column indices of `nodes`, as the script reads them."""
        return " ".join(str(self._index_by_node[node]) for node in nodes)

    def find_indices(self, sentence: str) -> str:
        """Return the indices of the columns that `sentence` quotes, unless there are many."""
        names = dict.fromkeys(map(_parse_repr, _STRING_REPR.findall(sentence)))
        indices = [str(self._index_by_name[name]) for name in names if name in self._index_by_name]
        return " ".join(indices) if len(indices) <= _MAX_LINKED_NODES else ""


def _parse_repr(literal: str) -> str:
    return literal[1:-1].encode("latin-1", "backslashreplace").decode("unicode_escape")


def _is_right_to_left(name: str) -> bool:
    return any(unicodedata.bidirectional(letter) in ("R", "AL", "AN") for letter in name)


def quote_names(*names: Hashable, max_count: int = 6) -> str:
    """Quote names of any type for `NameFormatter.format_sentence`."""
    return join_names(map(str, names), max_count)


def join_phrases(phrases: Iterable[str], max_count: int = 3) -> str:
    """Return "a, b and c", with a count in place of the phrases beyond `max_count`."""
    phrases = list(phrases)
    if len(phrases) > max_count:
        phrases[max_count:] = [f"{len(phrases) - max_count:,} more"]
    return " and ".join(filter(None, [", ".join(phrases[:-1]), *phrases[-1:]]))


def format_significant(value: float, scale: float = math.nan, digits: int = 3) -> str:
    """Write `value` to `digits` significant digits of `scale`, or else of the value itself."""
    if not math.isfinite(value):
        return ""
    decimals = digits - 1 - math.floor(math.log10(scale if scale > 0 else abs(value) or 1))
    if decimals > 7 or abs(value) >= 1e12:
        return replace_hyphens(f"{value:.{digits}e}")
    return format_fixed(round(value, decimals), max(decimals, 0))


def format_fixed(value: float, decimals: int = 2) -> str:
    """Write `value` with a fixed number of `decimals`, and NaN as an empty string."""
    return "" if math.isnan(value) else replace_hyphens(f"{value:z.{decimals}f}")


def format_value(value: object) -> str:
    """Write a level as it is, and a float without trailing zeros."""
    return replace_hyphens(f"{value:z.12g}") if isinstance(value, float) else str(value)


def replace_hyphens(number_text: str) -> str:
    """Return a formatted number with a true minus sign."""
    return number_text.replace("-", "−")
