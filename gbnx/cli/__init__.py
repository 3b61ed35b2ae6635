"""The ``gbnx`` command.

To keep ``--help`` fast, pandas and networkx are imported only when a command runs.
"""

import atexit
import gc
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Annotated
lazy from importlib.metadata import version

import typer

from gbnx.cli.commands import evaluation, graphs, learning, queries
from gbnx.cli.messages import describe_error, print_message

app = typer.Typer(
    name="gbnx",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command("report")(learning.run_report)
app.command("learn")(learning.run_learn)
app.command("fit")(learning.run_fit)
app.command("check")(evaluation.run_check)
app.command("effect")(evaluation.run_effect)
app.command("query")(queries.run_query)
app.command("sample")(queries.run_sample)
app.command("draw")(graphs.run_draw)
app.command("compare")(graphs.run_compare)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"gbnx {version('gbnx')}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Learn, fit, query and draw Bayesian networks.

    \b
    The whole analysis, as one page:
      gbnx report table.csv
    Or step by step:
      gbnx learn table.csv -o graph.json
      gbnx fit graph.json table.csv -o model.json
      gbnx query model.json y --do x=1
    With a graph of your own:
      gbnx check drawn.dagitty table.csv
      gbnx effect table.csv x y --graph drawn.dagitty

    The exit code is 0 on success, 1 if a file or a value cannot be used, and 2 for a usage
    error.
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command in `arguments`, and exit. Invalid input gives a message, not a traceback."""
    if arguments is None:  # In a dedicated process, garbage collection only slows the imports.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    arguments = sys.argv[1:] if arguments is None else list(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        encoding = None if sys.stdout.isatty() else "utf-8"  # Files and pipes ignore the locale.
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: print_message(f"Warning: {message}")
        try:
            app(arguments, prog_name="gbnx", obj=arguments)
        except (ValueError, OSError, MemoryError) as error:
            print_message(f"Error: {describe_error(error)}")
            sys.exit(1)
