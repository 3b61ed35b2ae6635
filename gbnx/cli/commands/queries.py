"""The commands query and sample, which take a fitted model."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option
lazy import networkx as nx
lazy import pandas as pd

import gbnx
from gbnx.cli.messages import print_message
from gbnx.cli.options import (
    FormatOption,
    ModelArgument,
    SeedOption,
    create_repeatable_option,
)
lazy from gbnx.cli.conditions import parse_conditions
lazy from gbnx.cli.outputs import print_table, render_table
lazy from gbnx.cli.parsing import check_output_path, load_graph
lazy from gbnx.data.columns import DISCRETE
lazy from gbnx.io.tables.binary_formats import require_pyarrow
lazy from gbnx.support.files import write_atomically

MAX_CELLS = 100_000_000
"""The maximum size of one sample: about 2 GB of CSV."""

MIN_REPORTED_ERROR = 1e-4  # A smaller error does not affect four significant digits.

GivenOption = Annotated[
    list[str] | None,
    create_repeatable_option(
        "CONDITION", "What is observed: x=1, 'x<1', x=0..1, site=A or site=A,B."
    ),
]
DoOption = Annotated[
    list[str] | None, create_repeatable_option("NODE=VALUE", "What is set by intervention.")
]
AsDrawnOption = Annotated[
    bool,
    Option("--as-drawn", help="Answer --do even where it rests on a direction that is open."),
]


def run_query(
    model: ModelArgument,
    nodes: Annotated[
        list[str] | None, Argument(metavar="[NODE]...", help="By default, all the nodes.")
    ] = None,
    given: GivenOption = None,
    do: DoOption = None,
    as_drawn: AsDrawnOption = False,
    probability: Annotated[
        list[str] | None,
        create_repeatable_option(
            "CONDITION", "Give the probability that this holds, in place of the means."
        ),
    ] = None,
    format: FormatOption = None,
) -> None:
    """Compute means, standard deviations and probabilities, given evidence or interventions.

    --given selects the cases in which something is seen. --do sets a value from outside, which
    changes the node's descendants alone, and is only as right as the directions of the arcs.

    \b
    Examples:
      gbnx query model.json weight --given 'dose<0.5'
      gbnx query model.json --do dose=1 --probability 'weight>70'
    """
    if nodes and probability:
        raise BadParameter("Give either nodes or --probability, which names its own.")
    G = load_graph(model)
    event = parse_conditions("--probability", probability, G)
    distribution = gbnx.query(
        G,
        nodes or list(event) or None,
        given=parse_conditions("--given", given, G),
        do=parse_conditions("--do", do, G),
        as_drawn=as_drawn,
    )
    if probability:
        rows = [
            {"event": " and ".join(probability), "probability": distribution.probability(event)}
        ]
    else:
        rows = _tabulate_distribution(distribution, G)
    if distribution.error > MIN_REPORTED_ERROR:
        print_message(f"The numerical error is about {distribution.error:.1g} standard deviations.")
    print_table(pd.DataFrame(rows, dtype=object), format)


def _tabulate_distribution(distribution: gbnx.Distribution, G: nx.DiGraph) -> list[dict[str, Any]]:
    """Return a row for each node; for one with over two levels, a row for each level."""
    rows = []
    for node, mean, std in distribution.to_frame().itertuples():
        row = {"node": node, "mean": mean, "std": std}
        if G.nodes[node].get("kind") in DISCRETE:
            probabilities = list(distribution.probabilities(node).items())
            reported = probabilities[1:] if len(probabilities) == 2 else probabilities
            rows += [
                row | {"level": level, "probability": probability}
                for level, probability in reported
            ]
        else:
            rows.append(row)
    return rows


def run_sample(
    model: ModelArgument,
    rows: Annotated[int, Option("--rows", "-n", min=1, metavar="N", help="The size.")] = 100,
    given: GivenOption = None,
    do: DoOption = None,
    as_drawn: AsDrawnOption = False,
    seed: SeedOption = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write to a .csv, .json or .parquet file."),
    ] = None,
    format: FormatOption = None,
) -> None:
    """Simulate rows from a fitted model.

    \b
    Example:
      gbnx sample model.json -n 10000 --do dose=1 --seed 1 -o simulated.csv
    """
    if output and format:
        raise BadParameter("The suffix of --output sets the format, so leave out --format.")
    check_output_path(output, (".csv", ".json", ".parquet"), model)
    if output and output.suffix.lower() == ".parquet":
        require_pyarrow("Writing Parquet")
    G = load_graph(model)
    if rows * len(G) > MAX_CELLS:
        raise ValueError(
            f"{rows:,} rows of {len(G):,} nodes are more than the limit of {MAX_CELLS:,} cells. "
            "Draw them in several runs, each with its own --seed."
        )
    evidence, interventions = parse_conditions("--given", given, G), parse_conditions("--do", do, G)
    draws = gbnx.sample(G, rows, given=evidence, do=interventions, as_drawn=as_drawn, seed=seed)
    if output is None:
        print_table(draws, format)
    elif (suffix := output.suffix.lower()) == ".parquet":
        write_atomically(output, draws.to_parquet(index=False))
    else:
        write_atomically(output, render_table(draws, "csv" if suffix == ".csv" else "json"))
