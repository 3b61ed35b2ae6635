"""Levels: the values of a discrete column, and the numbers that represent them in arrays.

A numeric level represents itself, so that a slope or a mean is in the user's units. Text levels are
numbered 0, 1, ... in their order. Whitespace and Unicode normalization never distinguish two
levels. Letter case does in codes, such as the genotypes "AA" and "Aa", but not in words.
"""

import math
import numbers
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gbnx.data.frames import build_label_index
from gbnx.support.encodings import build_indicators
from gbnx.support.errors import join_names
from gbnx.support.types import FloatArray, IntArray, Nodes

type Level = str | int | float | bool
type Levels = tuple[Level, ...]

MAX_LEVELS = 100
"""The maximum number of levels of one column. Its regression has one equation for each."""

MAX_CODES = 12
"""A numeric column with more distinct values than this is a measurement, not a set of codes."""

MIN_ROWS_PER_LEVEL = 5
"""If a level is rarer, another sample is likely to hold a level that this one lacks."""

_YES_WORDS = {"yes", "y", "true", "t", "+", "ja", "oui", "present", "positive", "treated", "case"}
_WORD = re.compile(r"no|ja|.*[^\W\d_]{3}.*")
_BINARY_ABBREVIATIONS = ({"n", "y"}, {"f", "t"}, {"f", "m"})
_INNER_CAPITAL = re.compile(r"[a-z][A-Z]|[A-Z]{2}[a-z]")

_NUMBER, _UNIT = r"-?\d+(?:\.\d+)?", r"(?: ?[a-z%]+)?"
_INTERVAL_PATTERNS = [
    re.compile(pattern.format(low=f"(?P<low>{_NUMBER})", high=f"(?P<high>{_NUMBER})", unit=_UNIT))
    for pattern in (
        r"{low}{unit} ?(?:\+|plus|(?:or|and) (?:more|over|above|older|higher)){unit}",
        r"(?:>=?|≥|over|above|more than) ?{low}{unit}",
        r"{high}{unit} (?:or|and) (?:less|fewer|under|below|younger|lower){unit}",
        r"(?:<=?|≤|under|below|less than|up to) ?{high}{unit}",
        r"{low}{unit} ?(?:-|–|to) ?{high}{unit}",
        r"[(\[]{low}, ?{high}[)\]]",
        r"(?={low}){high}{unit}",
    )
]


def are_numbers(levels: Levels) -> bool:
    """Return whether no level is text, so that each represents itself."""
    return not any(isinstance(level, str) for level in levels)


def get_level_values(levels: Levels) -> FloatArray:
    """Return the number that represents each level."""
    return np.array(levels if are_numbers(levels) else range(len(levels)), np.float64)


def find_level_codes(values: FloatArray, levels: Levels) -> IntArray:
    """Return the index in `levels` of each of `values`, or -1 for a value that is no level."""
    valid_values = get_level_values(levels)
    order = valid_values.argsort()
    codes = order[np.minimum(np.searchsorted(valid_values, values, sorter=order), len(levels) - 1)]
    return np.where(valid_values[codes] == values, codes, -1)


def get_valid_level_codes(values: FloatArray, levels: Levels) -> IntArray:
    """Return `find_level_codes` faster, for `values` that are known to be valid."""
    return (
        values.astype(np.int64) if isinstance(levels[0], str) else find_level_codes(values, levels)
    )


def build_named_indicators(
    node: Hashable, column: FloatArray, levels: Levels
) -> dict[Hashable, FloatArray]:
    """Return the indicator of each level, under a name such as "site[B]"."""
    rows = build_indicators(column, get_level_values(levels))
    return {f"{node}[{level}]": row for level, row in zip(levels, rows, strict=True)}


def as_level(cell: object) -> Level:
    """Return `cell` as a built-in type, which every stored format preserves."""
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if isinstance(cell, numbers.Real):
        return int(float(cell)) if float(cell).is_integer() else float(cell)
    return unicodedata.normalize("NFC", " ".join(str(cell).split()))


def fold_case(cell: object) -> str:
    """Return the case-folded text of `cell`. Levels such as "AA" and "Aa" share it."""
    return str(as_level(cell)).casefold()


def validate_levels(node: Hashable, cells: Sequence[object]) -> Levels:
    """Return `cells` as levels, all text if any is. Raise if they repeat or are too many."""
    if len(cells) > MAX_LEVELS:
        raise ValueError(
            f"Column {node!r} has {len(cells):,} levels, and the limit is {MAX_LEVELS}. Merge the "
            "rare ones, name it as the groups of a Dataset, or drop it."
        )
    levels = tuple(map(as_level, cells))
    if len(set(map(str, levels))) < len(levels):
        raise ValueError(f"The levels of {node!r} repeat: {join_names(levels)}. Name each once.")
    return levels if are_numbers(levels) else tuple(map(str, levels))


def merge_spellings(counts: Mapping[str, int], stated_levels: Levels = ()) -> list[str]:
    """Return the levels of a column with these `counts`: each word's most frequent spelling.

    Nothing is merged if letter case is significant: in `stated_levels`, or because some spellings
    that differ only in case are codes rather than words.

    Examples
    --------
    >>> merge_spellings({"Yes": 5, "yes": 1, "no": 4})
    ['Yes', 'no']
    >>> merge_spellings({"AA": 5, "Aa": 1, "aa": 4})
    ['AA', 'Aa', 'aa']
    """
    variants = defaultdict(list)
    for spelling in counts:
        variants[spelling.casefold()].append(spelling)
    if has_case_variants(stated_levels) or not _are_word_variants(variants):
        return list(counts)
    return [max(word, key=lambda text: (counts[text], text)) for word in variants.values()]


def has_case_variants(levels: Levels) -> bool:
    """Return whether two of `levels` differ only in letter case."""
    return len(set(map(fold_case, levels))) < len(levels)


def _are_word_variants(variants: Mapping[str, Collection[str]]) -> bool:
    """Return whether, for each case-folded key with several spellings, those spell one word."""
    if len(variants) == 1:  # Letter case is all that varies.
        return variants.keys() <= (_YES_WORDS | {"no", "false"}) - {"t", "y"}
    return variants.keys() in _BINARY_ABBREVIATIONS or all(
        _WORD.fullmatch(key) and not any(map(_INNER_CAPITAL.search, spellings))
        for key, spellings in variants.items()
        if len(spellings) > 1
    )


def infer_levels(
    cell_counts: Iterable[tuple[object, int]], dtype: object, stated_levels: Levels = ()
) -> tuple[Levels, bool]:
    """Return the levels of a column with these distinct cells, and whether they are ordered.

    Text that denotes intervals, such as "0", "1" and "2+", is ordered. Otherwise a categorical
    `dtype` gives the order. Other levels are sorted, but of two, "yes" is the second.
    """
    counts, level_by_text = Counter[str](), {}
    for cell, count in cell_counts:
        level = as_level(cell)
        level_by_text[str(level)] = level
        counts[str(level)] += count
    del counts[""]  # Blank cells are missing.
    levels = tuple(level_by_text[text] for text in merge_spellings(counts, stated_levels))
    if not getattr(dtype, "ordered", False) and (intervals := sort_intervals(levels)):
        return intervals, True
    if isinstance(dtype, pd.CategoricalDtype):
        observed = [cell for cell in dtype.categories if str(as_level(cell)) in counts]
        order = dict.fromkeys(match_levels(observed, levels))
        return tuple(levels[i] for i in order), bool(dtype.ordered)

    def get_sort_key(level: Level) -> tuple[bool, str, str]:
        return len(levels) == 2 and fold_case(level) in _YES_WORDS, fold_case(level), str(level)

    return tuple(sorted(levels, key=None if are_numbers(levels) else get_sort_key)), False


def sort_intervals(cells: Iterable[Any]) -> Levels | None:
    """Sort distinct levels that denote disjoint numeric intervals, or return None if they do not.

    Plain numerals alone are not intervals, and neither is a measurement with a censored value.

    Examples
    --------
    >>> sort_intervals(["3+", "0", "2", "1"])
    ('0', '1', '2', '3+')
    >>> sort_intervals(["10-19", "under 5", "5-9"])
    ('under 5', '5-9', '10-19')
    """
    bounds = {}
    for cell in cells:
        if (interval := _parse_interval(cell)) is None:
            return None
        bounds[cell] = interval
    point_count = sum(low == high for low, high in bounds.values())
    limits = [limit for interval in sorted(bounds.values()) for limit in interval]
    is_disjoint = len(set(bounds.values())) == len(bounds) and limits == sorted(limits)
    if is_disjoint and point_count < len(bounds) and point_count <= MAX_CODES:
        return tuple(sorted(bounds, key=bounds.__getitem__))
    return None


def _parse_interval(cell: object) -> tuple[float, float] | None:
    """Return the bounds of a text such as "3", "3+", "<5" or "$10,000-$19,999"."""
    text = fold_case(cell)
    if not text.startswith(("(", "[")):
        text = re.sub(r"[$€£¥]|(?<=\d),(?=\d{3})", "", text)
    for pattern in _INTERVAL_PATTERNS:
        if match := pattern.fullmatch(text):
            bounds = match.groupdict()
            return float(bounds.get("low", -math.inf)), float(bounds.get("high", math.inf))
    return None


def match_levels(cells: Iterable[object], levels: Levels) -> list[int]:
    """Return the index in `levels` of each of `cells`, or -1 for a cell that matches none.

    A cell matches the level that is spelled like it, or else the only one that differs from it in
    letter case.
    """
    keys = list(map(fold_case, levels))
    key_counts = Counter(keys)
    by_key = {key: index for index, key in enumerate(keys) if key_counts[key] == 1}
    by_spelling = {str(level): index for index, level in enumerate(levels)}
    spellings = (str(as_level(cell)) for cell in cells)
    return [by_spelling.get(text, by_key.get(text.casefold(), -1)) for text in spellings]


def encode_cells(node: Hashable, cells: Iterable[object], levels: Levels) -> FloatArray:
    """Return the number that represents each of `cells`. Raise if one is not a level of `node`.

    Two levels also match 0 and 1, or False and True, unless they are other numbers.
    """
    cells, values = list(cells), get_level_values(levels)
    aliases = {"0": 0, "1": 1, "false": 0, "true": 1} if values.tolist() == [0, 1] else {}
    codes = [
        code if code >= 0 else aliases.get(fold_case(cell), -1)
        for cell, code in zip(cells, match_levels(cells, levels), strict=True)
    ]
    if unknown := [as_level(cell) for cell, code in zip(cells, codes, strict=True) if code < 0]:
        verb = "is not a level" if len(unknown) == 1 else "are not levels"
        raise ValueError(
            f"{join_names(unknown)} {verb} of {node!r}, whose levels are "
            f"{join_names(levels, max_count=30)}. Use one of those, or mark it as missing."
        )
    return values[np.array(codes, np.int64)]


def recode_column(node: Hashable, values: FloatArray, old: Levels, new: Levels) -> FloatArray:
    """Renumber `values` from the `old` levels, if any, to the `new`. Raise if one is not there."""
    is_observed = ~np.isnan(values)
    distinct, inverse = np.unique(values[is_observed], return_inverse=True)
    cells = [old[i] for i in find_level_codes(distinct, old)] if old else distinct.tolist()
    recoded = np.full(len(values), np.nan)
    recoded[is_observed] = encode_cells(node, cells, new)[inverse]
    return recoded


def build_named_frame(
    values: FloatArray,
    nodes: Nodes,
    levels: Mapping[Hashable, Levels],
    index: pd.Index | None = None,
) -> pd.DataFrame:
    """Return a DataFrame of `values`, with a categorical column wherever the levels are text."""
    frame = pd.DataFrame(values, index, build_label_index(nodes), copy=False)
    for j, node in enumerate(nodes):
        if not are_numbers(node_levels := levels.get(node, ())):
            codes = find_level_codes(values[:, j], node_levels)
            frame.isetitem(j, pd.Categorical.from_codes(codes, node_levels))
    return frame
