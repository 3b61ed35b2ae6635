"""Splitting of delimited lines into rows of cells. This module needs no pandas."""

import csv
from collections.abc import Iterable, Iterator


def parse_rows(
    lines: Iterable[str], separator: str, first_line: int = 1, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Yield the number of the line on which each row starts, and its stripped cells.

    A malformed quote raises a ValueError if `strict`. Otherwise it may end the rows early.
    """
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    line = first_line
    try:
        for row in reader:
            yield line, list(map(str.strip, row))
            line = first_line + reader.line_num
    except csv.Error:
        if strict:
            problem = "a quote is never closed, or text follows it"
            raise ValueError(f"in line {line}, {problem}") from None


def split_line(line: str, separator: str) -> list[str]:
    """Return the stripped cells of one `line`."""
    return [cell for _, row in parse_rows([line], separator) for cell in row]
