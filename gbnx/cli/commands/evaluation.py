"""The commands check and effect, which evaluate a graph or an effect on a table."""

import sys
import warnings
from collections.abc import Hashable
from typing import Annotated, Any

from typer import Argument, BadParameter, Option
lazy import networkx as nx
lazy import pandas as pd

import gbnx
from gbnx.cli.messages import print_message
from gbnx.cli.options import (
    ContrastOption,
    FormatOption,
    GraphArgument,
    GraphOption,
    JobsOption,
    LearnerOption,
    LevelOption,
    OutcomeLevelOption,
    ProgressOption,
    SeedOption,
    TableArgument,
    TableOptions,
    add_table_options,
    check_finite,
    create_repeatable_option,
    drop_unset,
)
lazy from gbnx.cli.conditions import parse_effect_options
lazy from gbnx.cli.data_loading import load_data
lazy from gbnx.cli.outputs import print_table, resolve_format
lazy from gbnx.cli.parsing import load_graph, normalize_name, normalize_names


@add_table_options
def run_check(
    graph: GraphArgument,
    table: TableArgument,
    *,
    options: TableOptions,
    alpha: Annotated[
        float,
        Option(callback=check_finite, metavar="X", help="The significance level of the check."),
    ] = 0.05,
    format: FormatOption = None,
    progress: ProgressOption = True,
) -> None:
    """Test a graph against a table.

    Each independence that the graph implies is tested, and the most significant come first. If the
    data reject the graph, the arcs that would improve it most are named.

    \b
    Example:
      gbnx check 'dag { age -> dose -> weight }' table.csv
    """
    G = load_graph(graph)
    loaded = load_data(table, options, graph=G)
    result = gbnx.check_graph(
        G, loaded.data, alpha=alpha, constraints=loaded.constraints, progress=progress
    )
    is_terminal = resolve_format(format) == "table"
    for line in repr(result).split("\n"):
        if is_terminal or not line.startswith(" "):  # The tests are indented.
            print_message(line, sys.stdout if is_terminal else sys.stderr)
    if not is_terminal:
        given = [", ".join(map(str, nodes)) for nodes in result.tests["given"]]
        print_table(result.tests.assign(given=given), format)


@add_table_options
def run_effect(
    table: TableArgument,
    cause: Annotated[
        str | None, Argument(metavar="[CAUSE]", help="By default the graph's exposure.")
    ] = None,
    outcome: Annotated[
        str | None, Argument(metavar="[OUTCOME]", help="By default the graph's outcome.")
    ] = None,
    *,
    options: TableOptions,
    graph: GraphOption = None,
    contrast: ContrastOption = None,
    outcome_level: OutcomeLevelOption = None,
    mediation: Annotated[
        bool, Option("--mediation", help="Split the effect into its direct and indirect parts.")
    ] = False,
    through: Annotated[
        list[str] | None,
        create_repeatable_option("COLUMN", "A mediator, which implies --mediation."),
    ] = None,
    learner: LearnerOption = "learn",
    level: LevelOption = 0.95,
    replicates: Annotated[
        int | None, Option(min=1, metavar="N", help="Bootstrap resamples.")
    ] = None,
    seed: SeedOption = None,
    format: FormatOption = None,
    n_jobs: JobsOption = -1,
    progress: ProgressOption = True,
) -> None:
    """Estimate how much setting a cause changes an outcome.

    The graph, or else the constraints and the data, say what to adjust for.

    \b
    Examples:
      gbnx effect table.csv dose weight --constraints known.toml --contrast 0,10
      gbnx effect table.csv --graph drawn.dagitty --through appetite
    """
    G = None if graph is None else load_graph(graph)
    cause = normalize_name(cause) if cause else _get_role_node(G, "exposure")
    outcome = normalize_name(outcome) if outcome else _get_role_node(G, "outcome")
    mediators = normalize_names(through)
    required_nodes = [cause, outcome, *mediators]
    loaded = load_data(table, options, graph=G, required_nodes=required_nodes)
    levels = getattr(loaded.data, "levels", {})
    keywords = parse_effect_options(levels, cause, outcome, contrast, outcome_level)
    keywords |= drop_unset(through=mediators or None, replicates=replicates, seed=seed)
    estimate: Any = gbnx.mediation if mediation or mediators else gbnx.estimate_effect
    with warnings.catch_warnings(record=True) as caught:
        result = estimate(
            loaded.data,
            cause,
            outcome,
            structure=getattr(gbnx, learner) if G is None else G,
            constraints=loaded.constraints,
            level=level,
            n_jobs=n_jobs,
            progress=progress,
            **keywords,
        )
    text = repr(result) if resolve_format(format) == "table" else ""
    for warning in caught:
        if str(warning.message) not in text:
            print_message(f"Warning: {warning.message}")
    if text:
        for line in text.split("\n"):
            print_message(line, sys.stdout)
    else:
        parts = {"total": result} if isinstance(result, gbnx.Effect) else vars(result)
        print_table(pd.DataFrame([_build_effect_row(*part) for part in parts.items()]), format)


def _get_role_node(G: nx.DiGraph | None, role: str) -> Any:
    """Return the only node of `G` that has the attribute `role`, or raise a usage error."""
    nodes = [] if G is None else [node for node, has_role in G.nodes(data=role) if has_role]
    if len(nodes) != 1:
        raise BadParameter(
            f"Name the cause and the outcome after the table, or give a --graph with one {role}."
        )
    return nodes[0]


def _build_effect_row(part: str, effect: gbnx.Effect) -> dict[str, Hashable]:
    return {
        "effect": part,
        "cause": effect.cause,
        **dict(zip(("from", "to"), effect.contrast, strict=True)),
        "outcome": effect.outcome,
        "outcome_level": effect.outcome_level,
        "estimate": effect.estimate,
        "std_error": effect.std_error,
        **dict(zip(("lower", "upper"), effect.interval, strict=True)),
        "p_value": effect.p_value,
        "method": effect.method,
        "adjusted_for": ", ".join(map(str, effect.adjusted_for)),
        "through": ", ".join(map(str, effect.through)),
        "robustness_value": effect.robustness_value,
    }
