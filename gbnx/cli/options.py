"""The arguments and options that several commands share."""

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, Option

LEARNERS = (
    "learn",
    "hill_climb",
    "order_search",
    "exact_search",
    "grow_shrink",
    "iamb",
    "fast_iamb",
    "inter_iamb",
    "pc",
    "mmhc",
)


TableFormat = Literal["table", "csv", "json"]


def check_finite(value: float | None) -> float | None:
    """Reject nan and inf, which parse as floats and can pass a range check."""
    if value is not None and not math.isfinite(value):
        raise BadParameter(f"{value} is not a finite number.")
    return value


def _parse_learner(name: str) -> str:
    if (normalized := name.replace("-", "_")) not in LEARNERS:
        raise BadParameter(f"{name!r} is not one of {', '.join(LEARNERS)}.")
    return normalized


TableArgument = Annotated[
    Path, Argument(metavar="TABLE", help="A file with a row per case, or a correlation matrix.")
]
GRAPH_HELP = "A JSON, GraphML, dagitty, DOT, Tetrad or from/to file, or a string like '[a][b|a]'."
GraphArgument = Annotated[str, Argument(metavar="GRAPH", help=GRAPH_HELP)]
GraphOption = Annotated[
    str | None,
    Option("--graph", "-g", metavar="GRAPH", help=f"{GRAPH_HELP} By default it is learned."),
]
ContrastOption = Annotated[
    str | None, Option(metavar="FROM,TO", help="The two values or levels of the cause.")
]
OutcomeLevelOption = Annotated[
    str | None, Option(metavar="LEVEL", help="The level whose probability is the outcome.")
]
ModelArgument = Annotated[Path, Argument(metavar="MODEL", help="A file written by gbnx fit.")]
ConstraintsOption = Annotated[
    Path | None,
    Option(
        "--constraints",
        "-c",
        metavar="FILE",
        help="Prior knowledge in TOML: tiers, forbidden, required, forbidden_links, "
        "required_links, max_parents; and a [data] table of kinds, groups, time and the like.",
    ),
]
LearnerOption = Annotated[
    str, Option(callback=_parse_learner, metavar="NAME", help=f"One of {', '.join(LEARNERS)}.")
]
FormatOption = Annotated[
    TableFormat | None,
    Option("--format", "-f", help="By default a table in a terminal, and CSV in a pipe."),
]
SeedOption = Annotated[
    int | None, Option(min=0, metavar="N", help="Makes the random draws reproducible.")
]
JobsOption = Annotated[
    int, Option(metavar="N", help="Threads to use; -1 for all. The result is the same.")
]
ProgressOption = Annotated[bool, Option(help="Show a progress bar.")]
LevelOption = Annotated[
    float, Option(callback=check_finite, metavar="X", help="The confidence level of the intervals.")
]
TitleOption = Annotated[str | None, Option(metavar="TEXT", help="A heading.")]


def drop_unset(**options: Any) -> dict[str, Any]:
    """Return the `options` that are not None, so that the others keep the library's defaults."""
    return {name: value for name, value in options.items() if value is not None}


def create_repeatable_option(metavar: str, help: str) -> Any:
    """Declare an option that can be given several times."""
    return Option(metavar=metavar, help=f"{help} Can be repeated.")


@dataclass(frozen=True, kw_only=True)
class TableOptions:
    """How to read and screen a table, and its constraints.

    Each field is an option of the commands that take a table.
    """

    constraints: ConstraintsOption = None
    kinds: Annotated[
        list[str] | None,
        create_repeatable_option(
            "COLUMN=KIND",
            "gaussian, log, sqrt, count, binary, categorical, ordinal, a registered kind, or the "
            "levels in order, as pain=none,mild,severe. Or auto or gaussian, for all columns.",
        ),
    ] = None
    groups: Annotated[
        list[str] | None, create_repeatable_option("COLUMN", "Identifies clusters of rows.")
    ] = None
    no_groups: Annotated[bool, Option("--no-groups", help="Do not detect groups.")] = False
    time: Annotated[str | None, Option(metavar="COLUMN", help="Orders the rows in time.")] = None
    no_time: Annotated[bool, Option("--no-time", help="Do not detect a time column.")] = False
    lags: Annotated[
        int | None,
        Option(min=0, metavar="N", help="The number of lags as nodes; 1 by default."),
    ] = None
    weights: Annotated[str | None, Option(metavar="COLUMN", help="Sampling weights.")] = None
    conditions: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The conditions that [data.intervened] describes."),
    ] = None
    keep: Annotated[
        list[str] | None,
        create_repeatable_option(
            "COLUMN", "Never set this aside: text becomes a category, and a date days."
        ),
    ] = None
    drop: Annotated[
        list[str] | None, create_repeatable_option("COLUMN", "Set this column aside.")
    ] = None
    ones: Annotated[
        list[str] | None,
        create_repeatable_option("COLUMN=LEVEL", "Code this of a column's two levels as 1."),
    ] = None
    missing: Annotated[
        Literal["em", "drop", "error"],
        Option(help="Use every observed cell, drop incomplete rows, or refuse them."),
    ] = "em"
    na_values: Annotated[
        list[str] | None,
        create_repeatable_option(
            "[COLUMN=]MARKER", "An additional missing-value marker, as -999 or insulin=0."
        ),
    ] = None
    na_as_level: Annotated[
        list[str] | None,
        create_repeatable_option("COLUMN", "Read NA in this column as a level, not as missing."),
    ] = None
    rows: Annotated[
        int | None,
        Option(min=2, metavar="N", help="The sample size of a correlation or covariance matrix."),
    ] = None
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None
    header_line: Annotated[
        int | None, Option(min=0, metavar="N", help="The line of the column names; 0 for none.")
    ] = None
    separator: Annotated[
        str | None, Option(metavar="CHAR", help="The character between cells, or 'tab'.")
    ] = None
    decimal: Annotated[str | None, Option(metavar=".|,", help="The decimal mark.")] = None
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="If not Unicode or Windows-1252, as in cp949.")
    ] = None


def add_table_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the fields of `TableOptions` to `command`, which receives them as `options`."""
    command_parameters = inspect.signature(command).parameters
    table_parameters = inspect.signature(TableOptions).parameters

    @functools.wraps(command)
    def call_with_options(**arguments: Any) -> None:
        options = TableOptions(**{name: arguments.pop(name) for name in table_parameters})
        command(options=options, **arguments)

    parameters = [value for name, value in command_parameters.items() if name != "options"]
    call_with_options.__signature__ = inspect.Signature([*parameters, *table_parameters.values()])  # type: ignore[attr-defined]
    return call_with_options
