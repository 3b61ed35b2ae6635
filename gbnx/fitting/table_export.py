"""A table of estimates as text for a paper: rounded, and in LaTeX or Markdown."""

import math
import re

import pandas as pd

from gbnx.support.digits import round_estimate, round_ratio

_INTERVAL_COLUMNS = (("estimate", "lower", "upper"), ("odds_ratio", "odds_lower", "odds_upper"))
_NUMERIC_COLUMNS = {
    *_INTERVAL_COLUMNS[0],
    *_INTERVAL_COLUMNS[1],
    "std_error",
    "p_value",
    "standardised",
}
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        character: f"{{{character}}}" for character in "[]*"
    }  # After \\, these would be its arguments.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)
_MARKDOWN_SPECIALS = re.compile(r"[\\`*_\[\]|>&$~]|<(?!\d)")


def format_cells(table: pd.DataFrame) -> pd.DataFrame:
    """Return every cell as text, which is empty where the cell does not apply."""
    rows = []
    for row in table.to_dict("records"):
        text = {name: "" if _is_missing(cell) else str(cell) for name, cell in row.items()}
        for names, format_interval in zip(
            _INTERVAL_COLUMNS, (round_estimate, round_ratio), strict=True
        ):
            if names[0] in row:
                text |= zip(names, format_interval(*(row[name] for name in names)), strict=True)
        error = row["std_error"]
        text["std_error"] = round_estimate(error, 0, 2 * error)[0]
        p_value = row["p_value"]
        text["p_value"] = "<0.001" if p_value < 0.001 else f"{p_value:.{2 + (p_value < 0.1)}f}"
        if "standardised" in row:
            text["standardised"] = f"{row['standardised']:z.2f}"
        rows.append({name: "" if _is_missing(row[name]) else text[name] for name in row})
    return pd.DataFrame(rows, table.index, table.columns)


def escape_latex(text: pd.DataFrame) -> pd.DataFrame:
    """Return the result of `format_cells` with the special characters of LaTeX escaped."""
    cells = text.map(lambda cell: " ".join(cell.split()).translate(_LATEX_ESCAPES))
    for name in _NUMERIC_COLUMNS.intersection(cells.columns):
        cells[name] = [re.sub("^-", "$-$", cell) for cell in cells[name]]
    return cells


def get_alignment(text: pd.DataFrame) -> str:
    """Return "l" for each column of names, and "r" for each of numbers."""
    return "".join("r" if name in _NUMERIC_COLUMNS else "l" for name in text.columns)


def format_markdown(text: pd.DataFrame) -> str:
    """Return the result of `format_cells` as a pipe table."""
    rules = [":--" if side == "l" else "--:" for side in get_alignment(text)]
    cells = text.map(lambda cell: _MARKDOWN_SPECIALS.sub(r"\\\g<0>", " ".join(cell.split())))
    rows = [[str(name).replace("_", " ") for name in text], rules, *cells.to_numpy().tolist()]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _is_missing(cell: object) -> bool:
    return cell is None or (isinstance(cell, float) and math.isnan(cell))
