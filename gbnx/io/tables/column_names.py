"""Column and node names in delimited text: escaping on output, and normalization on input."""

import unicodedata

from gbnx.io.tables.numerals import is_numeral


def escape_name(name: str) -> str:
    """Prefix an apostrophe to a `name` that a spreadsheet would parse as a formula or a number."""
    unescaped = name.lstrip("'")
    needs_escape = unescaped.lstrip().startswith(tuple("=+-@")) or is_numeral(unescaped)
    return f"'{name}" if needs_escape else name


def clean_name(cell: str) -> str:
    """Strip `cell`, normalize it to NFC, and reverse `escape_name`."""
    name = unicodedata.normalize("NFC", cell.strip())
    return name[1:] if name[:1] == "'" and escape_name(name[1:]) == name else name
