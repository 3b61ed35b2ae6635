"""The commands draw and compare, which take graphs and no data."""

from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option
lazy import pandas as pd

import gbnx
from gbnx.cli.messages import print_message
from gbnx.cli.options import (
    GRAPH_HELP,
    ConstraintsOption,
    FormatOption,
    GraphArgument,
    TitleOption,
    create_repeatable_option,
)
lazy from gbnx.cli.constraints_file import read_constraints
lazy from gbnx.cli.outputs import print_table
lazy from gbnx.cli.parsing import check_output_path, load_graph, parse_node_groups, split_pair
lazy from gbnx.drawing.pictures import IMAGE_SUFFIXES
lazy from gbnx.support.errors import format_count


def run_draw(
    graph: GraphArgument,
    output: Annotated[
        Path,
        Option("--output", "-o", metavar="FILE", help="An .svg, .png, .pdf, .html or .dot file."),
    ] = Path("network.svg"),
    title: TitleOption = None,
    group: Annotated[
        list[str] | None,
        create_repeatable_option("NAME=A,B,...", "Draw these nodes in one colour."),
    ] = None,
    coefficients: Annotated[
        bool, Option("--coefficients", help="Label the arcs of a fitted model.")
    ] = False,
    standardised: Annotated[
        bool, Option("--standardised", help="Label them in standard deviations.")
    ] = False,
    intervals: Annotated[bool, Option("--intervals", help="Add 95% intervals.")] = False,
    label: Annotated[
        list[str] | None, create_repeatable_option("NODE=TEXT", "Show this for the node.")
    ] = None,
    direction: Annotated[str, Option(metavar="WAY", help="down, right, up or left.")] = "down",
    arrows: Annotated[bool, Option(help="Show the directions.")] = True,
) -> None:
    """Draw a graph. An .html picture is interactive.

    \b
    Example:
      gbnx draw model.json -o network.html --group design=dose,age
    """
    check_output_path(output, IMAGE_SUFFIXES, graph)
    G = load_graph(graph)
    gbnx.draw(
        G,
        title=title,
        groups=parse_node_groups(group),
        coefficients=coefficients,
        standardised=standardised,
        intervals=intervals,
        labels=dict(split_pair("--label", text, G, "NODE=TEXT") for text in label or ()),
        direction=direction,
        arrows=arrows,
    ).save(output)
    print_message(f"Wrote {output}.")


def run_compare(
    first: Annotated[str, Argument(metavar="FIRST", help=GRAPH_HELP)],
    second: Annotated[str, Argument(metavar="SECOND", help="Another, with the same nodes.")],
    cpdag: Annotated[
        bool, Option("--cpdag", help="Ignore the directions that data cannot identify.")
    ] = False,
    constraints: ConstraintsOption = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Draw the two side by side.")
    ] = None,
    format: FormatOption = None,
) -> None:
    """List the arcs that two graphs share, and those that differ.

    Each arc is the same in both, reoriented (listed as SECOND has it), missing from SECOND, or
    extra in it. With --cpdag, constraints count as knowledge of directions.

    \b
    Example:
      gbnx compare averaged.json single.json -o comparison.svg
    """
    if constraints and not cpdag:
        raise BadParameter("--constraints applies only with --cpdag.")
    graphs = [load_graph(first), load_graph(second)]
    if cpdag:
        rules = None if constraints is None else read_constraints(constraints)[0].among(graphs[0])
        graphs = [gbnx.cpdag(G, constraints=rules) for G in graphs]
    difference = gbnx.compare(*graphs)
    if output is not None:
        check_output_path(output, IMAGE_SUFFIXES, first, second, constraints)
        gbnx.draw_comparison(*graphs, titles=(first, second)).save(output)
    arcs_by_status = {
        status: getattr(difference, status) for status in ("same", "reoriented", "missing", "extra")
    }
    distance = difference.hamming + len(difference.reoriented)
    counts = ", ".join(f"{len(arcs)} {status}" for status, arcs in arcs_by_status.items())
    print_message(f"The graphs differ in {format_count(distance, 'arc')}: {counts}.")
    rows = [(u, v, status) for status, arcs in arcs_by_status.items() for u, v in arcs]
    print_table(pd.DataFrame(rows, columns=["from", "to", "status"]), format)
