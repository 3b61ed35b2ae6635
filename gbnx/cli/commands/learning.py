"""The commands report, learn and fit, which take a table."""

import functools
import inspect
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Context, Option
lazy import pandas as pd

import gbnx
from gbnx.cli.messages import escape_controls, print_message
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
    TitleOption,
    add_table_options,
    check_finite,
    drop_unset,
)
lazy from gbnx.cli.conditions import parse_effect_options
lazy from gbnx.cli.data_loading import load_data
lazy from gbnx.cli.outputs import print_table, resolve_format
lazy from gbnx.cli.parsing import check_output_path, load_graph, normalize_name
lazy from gbnx.io.storage import LOSSLESS_SUFFIXES, SUFFIXES
lazy from gbnx.report.analysis import check_table_shape
lazy from gbnx.support.errors import format_count

ThresholdOption = Annotated[
    float | None,
    Option(min=0, max=1, metavar="X", help="Keep only the arcs stronger than this."),
]
GraphOutputOption = Annotated[
    Path | None,
    Option(
        "--output", "-o", metavar="FILE", help="Save as .json, .graphml, .dagitty, .dot or .csv."
    ),
]
ModelOutputOption = Annotated[
    Path | None,
    Option("--output", "-o", metavar="FILE", help="Save the network as .json or .graphml."),
]


def _create_count_option(minimum: int, help: str) -> Any:
    return Option(min=minimum, metavar="N", help=help)


@add_table_options
def run_report(
    context: Context,
    table: TableArgument,
    *,
    options: TableOptions,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="The page to write.")
    ] = Path("report.html"),
    graph: GraphOption = None,
    cause: Annotated[
        str | None, Option(metavar="COLUMN", help="With --outcome, put this effect at the top.")
    ] = None,
    outcome: Annotated[str | None, Option(metavar="COLUMN", help="What --cause acts on.")] = None,
    contrast: ContrastOption = None,
    outcome_level: OutcomeLevelOption = None,
    title: TitleOption = None,
    learner: LearnerOption = "learn",
    replicates: Annotated[
        int | None, _create_count_option(1, "Bootstrap resamples; 200 by default.")
    ] = None,
    threshold: ThresholdOption = None,
    folds: Annotated[
        int | None, _create_count_option(2, "Cross-validation folds; 10, or 5 if wide.")
    ] = None,
    runs: Annotated[
        int | None, _create_count_option(1, "Cross-validation repeats; 1 by default.")
    ] = None,
    show_rows: Annotated[
        bool,
        Option(
            "--show-rows",
            help="Plot individual rows and name outliers. The page then holds individual data.",
        ),
    ] = False,
    seed: SeedOption = None,
    n_jobs: JobsOption = -1,
    progress: ProgressOption = True,
) -> None:
    """Analyse a table, and write one page that works offline.

    The page has the findings, the network, What if?, equations and effects, cross-validation,
    residual checks, and the settings that reproduce it. By default it holds no individual rows.

    \b
    Examples:
      gbnx report table.csv --constraints known.toml -o report.html
      gbnx report table.csv --graph drawn.dagitty --cause dose --outcome weight
    """
    check_output_path(output, (".html", ".htm"), table, options.constraints)
    G = None if graph is None else load_graph(graph)
    cause, outcome = (name and normalize_name(name) for name in (cause, outcome))
    loaded = load_data(
        table,
        options,
        graph=G,
        required_nodes=[name for name in (cause, outcome) if name],
        check_size=check_table_shape if G is None else None,
        file=sys.stdout,
    )
    data = loaded.require_dataset("A report")
    cautions = gbnx.write_report(
        data,
        output,
        constraints=loaded.constraints,
        graph=G,
        cause=cause,
        outcome=outcome,
        **parse_effect_options(data.levels, cause, outcome, contrast, outcome_level),
        title=title or table.name,
        learner=getattr(gbnx, learner),
        n_jobs=n_jobs,
        progress=progress,
        show_rows=show_rows,
        settings={"command": shlex.join(["gbnx", *context.obj])},
        **drop_unset(replicates=replicates, threshold=threshold, folds=folds, runs=runs, seed=seed),
    )
    for message in *cautions, f"Wrote {output}.":
        print_message(message, sys.stdout)


@add_table_options
def run_learn(
    table: TableArgument,
    *,
    options: TableOptions,
    output: GraphOutputOption = None,
    format: FormatOption = None,
    learner: LearnerOption = "learn",
    score: Annotated[
        str | None, Option(metavar="NAME", help="For a search: bic, ebic, aic or bge.")
    ] = None,
    restarts: Annotated[
        int | None, _create_count_option(0, "For a search: random restarts.")
    ] = None,
    alpha: Annotated[
        float | None,
        Option(
            callback=check_finite,
            metavar="X",
            help="For a learner that tests: the level of the tests.",
        ),
    ] = None,
    replicates: Annotated[
        int | None, _create_count_option(1, "Average the graphs of this many bootstrap resamples.")
    ] = None,
    threshold: ThresholdOption = None,
    seed: SeedOption = None,
    n_jobs: JobsOption = -1,
    progress: ProgressOption = True,
) -> None:
    """Learn a graph from a table, and list its arcs.

    An arc is not compelled if the data and the constraints leave its direction open.

    \b
    Examples:
      gbnx learn table.csv --constraints known.toml -o graph.json
      gbnx learn table.csv --replicates 200 --threshold 0.85 --seed 1
    """
    if threshold is not None and replicates is None:
        raise BadParameter("--threshold applies to an average, so it needs --replicates.")
    function = getattr(gbnx, learner)
    learner_options = drop_unset(score=score, restarts=restarts, alpha=alpha)
    accepted = inspect.signature(function).parameters
    if unsupported := [name for name in learner_options if name not in accepted]:
        example = "pc" if unsupported[0] == "alpha" else "hill_climb"
        raise BadParameter(
            f"--{unsupported[0]} does not apply to the learner {learner!r}. Choose another, as in "
            f"--learner {example}."
        )
    check_output_path(output, SUFFIXES, table, options.constraints)
    loaded = load_data(table, options)
    search = functools.partial(function, constraints=loaded.constraints, **learner_options)
    run_options = drop_unset(seed=seed, n_jobs=n_jobs, progress=progress)
    columns = ["compelled"]
    if replicates is None:
        G = search(loaded.data, **{k: v for k, v in run_options.items() if k in accepted})
    else:
        data = loaded.require_dataset("An average")
        strengths = gbnx.bootstrap(data, search, replicates=replicates, **run_options)
        G = gbnx.average(strengths, threshold=threshold)
        columns += ["strength", "direction"]
    if output is not None:
        gbnx.save(G, output)
    print_message(
        f"Learned {format_count(len(G.edges), 'arc')} among {format_count(len(G), 'node')}."
    )
    arcs = [(u, v, *map(arc.get, columns)) for u, v, arc in G.edges(data=True)]
    print_table(pd.DataFrame(arcs, columns=["from", "to", *columns]), format)


@add_table_options
def run_fit(
    graph: GraphArgument,
    table: TableArgument,
    *,
    options: TableOptions,
    output: ModelOutputOption = None,
    format: FormatOption = None,
    method: Annotated[
        str, Option(metavar="NAME", help="ols, ridge, lasso, robust or bayes.")
    ] = "ols",
    penalty: Annotated[
        float | None,
        Option(
            min=0,
            callback=check_finite,
            metavar="X",
            help="For ridge and lasso; by default cross-validated.",
        ),
    ] = None,
    level: LevelOption = 0.95,
    standardised: Annotated[
        bool, Option("--standardised", help="Add the coefficients in standard deviations.")
    ] = False,
    paper: Annotated[
        Path | None, Option(metavar="FILE", help="Write the table, rounded, as .tex or .md.")
    ] = None,
    seed: SeedOption = None,
    progress: ProgressOption = True,
) -> None:
    """Estimate a graph's equations, and list their parameters.

    Columns of the table that are not in the graph serve only as auxiliary variables for
    missing values.

    \b
    Examples:
      gbnx fit graph.json table.csv -o model.json
      gbnx fit '[dose][weight|dose]' table.csv --method robust
    """
    check_output_path(output, LOSSLESS_SUFFIXES, graph, table, options.constraints)
    check_output_path(paper, (".tex", ".md"), graph, table, options.constraints)
    G = load_graph(graph)
    loaded = load_data(table, options, graph=G)
    model = gbnx.fit(
        G,
        loaded.data,
        method=method,
        progress=progress,
        **drop_unset(penalty=penalty, seed=seed),
    )
    parameters = gbnx.summary(model, level=level, standardised=standardised)
    if paper is not None:
        (parameters.to_latex if paper.suffix.lower() == ".tex" else parameters.to_markdown)(paper)
    if output is not None:
        gbnx.save(model, output)
    if resolve_format(format) == "table":
        print(*map(escape_controls, parameters.equations.split("\n")), "", sep="\n")
        print_table(parameters.formatted(), format)
    else:
        print_table(parameters, format)
