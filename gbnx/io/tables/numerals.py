"""The syntax of a number in a cell, with either decimal mark. This module needs no pandas."""

import re
from collections.abc import Iterable

GROUP_SEPARATORS = " \u00a0\u202f'\u2019"
"""The thousands separators other than the point and the comma."""


def _build_pattern(decimal: str, thousands: str) -> str:
    integer = rf"(\d+|[1-9]\d{{0,2}}([{thousands}{GROUP_SEPARATORS}]\d{{3}})+)"
    number = rf"({integer}([{decimal}]\d*)?|[{decimal}]\d+)(e[-+−]?\d+)?"
    return rf"(?i)^[-+−]?({number}|inf|infinity)$".replace(r"\d", "[0-9]")


NUMERALS = {".": _build_pattern(".", ","), ",": _build_pattern(",", ".")}
"""For each decimal mark, the regular expression of a number."""

_match_point, _match_comma = (re.compile(pattern).match for pattern in NUMERALS.values())


def is_numeral(cell: str) -> bool:
    """Return whether `cell` is a number under either decimal mark."""
    return bool(_match_point(cell) or _match_comma(cell))


def infer_decimal_mark(cells: Iterable[str]) -> str | None:
    """Return the decimal mark of the first cell that is a number under exactly one mark."""
    for cell in cells:
        if not cell.isdigit() and bool(_match_point(cell)) != bool(_match_comma(cell)):
            return "." if _match_point(cell) else ","
    return None
