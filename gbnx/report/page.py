"""Writing the report."""

import os
import secrets
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np

from gbnx.data.dataset import Dataset, TableLike, as_dataset, get_column_labels
from gbnx.data.design.detection import apply_table_defaults
from gbnx.drawing.interactive import build_viewer_data, load_templates, read_svg_size, render_svg
from gbnx.drawing.pictures import build_comparison_scene
from gbnx.drawing.scenes import Scene
from gbnx.drawing.text import sanitize_text
from gbnx.families.registry import apply_level_order
from gbnx.graphs.arrays import sort_topologically
from gbnx.graphs.constraints import Constraints
from gbnx.report import checks, figures, findings, tables
from gbnx.report.analysis import (
    Analysis,
    ReportOptions,
    check_table_shape,
)
from gbnx.report.explorer import build_explorer, get_tier_groups, mark_assumed
from gbnx.report.formatting import NameFormatter
from gbnx.report.privacy import (
    MIN_ROWS,
    Suppression,
    check_required_columns,
    redact_sentences,
    suppress_rare_values,
)
from gbnx.search.learner import Learner
from gbnx.search.recommended import learn
from gbnx.search.relearning import resolve_bound_options
from gbnx.support.errors import find_indices, format_count
from gbnx.support.files import write_atomically
from gbnx.support.progress import progress_bar
from gbnx.support.types import Missing

__all__ = ["write_report"]

_MAX_FULL_EFFORT_COLUMNS = 50  # A wider table gets half the default replicates and folds.


def write_report(
    data: TableLike,
    path: str | os.PathLike[str],
    *,
    constraints: Constraints | None = None,
    graph: nx.DiGraph | None = None,
    cause: Hashable = None,
    outcome: Hashable = None,
    contrast: tuple[Any, Any] | None = None,
    outcome_level: Any = None,
    title: str | None = None,
    notes: Iterable[str] = (),
    show_rows: bool = False,
    learner: Learner = learn,
    replicates: int | None = None,
    threshold: float | None = None,
    folds: int | None = None,
    runs: int | None = 1,
    missing: Missing = "em",
    seed: int | None = 0,
    n_jobs: int | None = 1,
    progress: bool = True,
    settings: Mapping[str, Any] | None = None,
) -> list[str]:
    """Analyse a table, and write one interactive page that needs no other file and no network.

    Parameters
    ----------
    data
        A table of 2 to 300 columns, at least 10 rows, and at most 20 million cells. The design of
        a `Dataset` is obeyed, and its decisions are on the page.
    path
        The HTML file to write.
    constraints
        Prior knowledge, which every network on the page obeys. Its tiers color the nodes.
    graph
        Your own DAG. The page then tests it, compares it with the learned network, and takes its
        equations and answers from it, with the transforms and splines `learner`
        would select. Columns that are no nodes are left out.
    cause, outcome, contrast, outcome_level
        As in `estimate_effect`, whose answer then heads the page. By default, the nodes that
        `graph` marks as its `exposure` and `outcome`.
    title
        The heading of the page.
    notes
        More sentences for the top of the page.
    show_rows
        By default no figure rests on under five rows: plots are binned, extremes give way to
        rounded percentiles, and rarer levels are merged before the analysis. With ten groups or
        more, groups are counted instead of rows. If True, the page plots single rows, names
        outliers, keeps every level, and says that it holds individual data.
    learner, replicates
        As in `bootstrap`. By default there are 200 replicates, or 100 beyond 50 columns.
    threshold
        As in `average`. The equations, effects and checks are those of this network.
    folds, runs
        As in `cross_validate`. By default there are 10 folds, or 5 beyond 50 columns.
    missing
        "em", "drop" or "error".
    seed
        For the resamples and the folds. With None a seed is drawn. The page states it either way.
    n_jobs, progress
        As in `bootstrap`. Up to 14 columns and 10,000 rows, one worker is quickest, and is used.
    settings
        More names and values to list among those that reproduce the report. Of a path, the page
        shows the file's name only.

    Returns
    -------
    list of str
        The cautions about the model and the effect. Unlike the page, they name outliers by row.

    Examples
    --------
    >>> import numpy as np, pandas as pd, tempfile
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 300))
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     write_report(pd.DataFrame({"x": x, "y": x + noise}), f"{directory}/report.html")
    []
    """
    data, dataset = _read_dataset(data, graph, missing)
    # Dropping incomplete rows may have left too few.
    row_count, column_count = check_table_shape(dataset)
    if Path(path).is_dir() or not Path(path).parent.is_dir():
        raise ValueError(f"Cannot write {str(path)!r}. Name a file in a directory that exists.")
    is_wide = column_count > _MAX_FULL_EFFORT_COLUMNS
    options = ReportOptions(
        learner,
        (100 if is_wide else 200) if replicates is None else replicates,
        threshold,
        (5 if is_wide else 10) if folds is None else folds,
        1 if runs is None else runs,
        missing,
        secrets.randbelow(2**32) if seed is None else seed,
        show_rows,
    )
    if options.folds > row_count:
        raise ValueError(f"{row_count:,} rows cannot make {options.folds:,} folds. Ask for fewer.")
    question = _complete_question(
        graph, cause=cause, outcome=outcome, contrast=contrast, outcome_level=outcome_level
    )
    constraints = resolve_bound_options(learner, constraints, missing)[0]

    suppression = Suppression(dataset)
    if not show_rows:
        ordered = dataset if graph is None else apply_level_order(graph, dataset)
        suppression = suppress_rare_values(ordered, options.selects_model(dataset))
        required = [] if graph is None else list(graph)
        required += [question["cause"], question["outcome"]] if question else []
        check_required_columns(required, dataset, suppression.dataset)
    if suppression.notes:
        data = dataset = suppression.dataset
        if graph is not None:  # The table now has the order of the levels, less the rare ones.
            graph = graph.copy()
            for node_attributes in graph.nodes.values():
                node_attributes.pop("levels", None)
    if constraints is not None and (graph is not None or len(dataset.nodes) < column_count):
        constraints = constraints.among(dataset.nodes)
    analysis = Analysis(data, dataset, constraints, graph, question, options, n_jobs, progress)

    with progress_bar("Writing", progress=progress):
        context, cautions = _build_context(analysis, suppression)
        page = (
            load_templates("gbnx.report")
            .get_template("report.html")
            .render(
                context,
                title=sanitize_text("Bayesian network" if title is None else title),
                user_notes=[notes] if isinstance(notes, str) else list(notes),
                settings=tables.list_settings(analysis, settings or {}),
            )
        )
        write_atomically(path, page)
    return cautions


def _read_dataset(
    data: TableLike, graph: nx.DiGraph | None, missing: Missing
) -> tuple[TableLike, Dataset]:
    """Return `data` with its default design, and the columns that become nodes, in their order."""
    if graph is None:
        check_table_shape(data)
        data = apply_table_defaults(data)
        return data, as_dataset(data, missing=missing)
    observed = [node for node in sort_topologically(graph) if not graph.nodes[node].get("latent")]
    data = apply_table_defaults(data, graph.subgraph(observed))
    labels = get_column_labels(data)
    indices = sorted(find_indices(observed, labels, "a column of the table"))
    return data, as_dataset(data, columns=[labels[j] for j in indices], missing=missing)


def _complete_question(graph: nx.DiGraph | None, **arguments: Any) -> dict[str, Any] | None:
    """Return the `arguments` of an effect, with any exposure and outcome that `graph` marks."""
    question = dict(arguments)
    for name, role in {"cause": "exposure", "outcome": "outcome"}.items():
        marked = [] if graph is None else [v for v, has_role in graph.nodes(data=role) if has_role]
        if question[name] is None and len(marked) == 1:
            question[name] = marked[0]
    if question["cause"] is not None and question["outcome"] is not None:
        return question
    if any(argument is not None for argument in arguments.values()):
        raise ValueError("An effect needs both a cause and an outcome. Name the two columns.")
    return None


def _build_context(
    analysis: Analysis, suppression: Suppression
) -> tuple[dict[str, Any], list[str]]:
    """Return the variables of the template, and the cautions for the caller.

    Templates read only this package's own types, so other packages can rename their attributes.
    """
    dataset, model, options = analysis.dataset, analysis.model, analysis.options

    def protect_sentences(sentences: Iterable[str]) -> list[str]:
        if options.show_rows:
            return list(sentences)
        return redact_sentences(sentences, suppression.levels)

    residual_checks = checks.check_residuals(model, analysis.inliers)
    serious, minor = checks.describe_departures(residual_checks, options.selects_model(dataset))
    table_cautions, table_notes = findings.split_decisions(dataset.decisions)
    model_cautions = [*suppression.notes, *analysis.fit_warnings, *serious]
    answer = findings.describe_effect(analysis)
    caller_cautions = [
        *(answer["cautions"] if answer else ()),
        *findings.describe_outliers(analysis, name_rows=True),
        *model_cautions,
    ]
    scene, explorer_data = build_explorer(analysis)
    holdout_unit = "rows" if dataset.time is None else "later rows"
    return {
        "analysis": analysis,
        "formatter": NameFormatter(dataset),
        "format_count": format_count,
        "min_rows": MIN_ROWS,
        "protected_unit": "rows" if analysis.protected_groups is None else "groups",
        "row_count": len(dataset),
        "column_count": len(dataset.nodes),
        "missing_count": int(np.isnan(dataset.values).sum()),
        "holdout_unit": holdout_unit if dataset.groups is None else "whole groups",
        "omitted_arcs": analysis.averaged_graph.graph.get("left_out"),
        "answer": answer and answer | {"cautions": protect_sentences(answer["cautions"])},
        "findings": findings.list_findings(analysis),
        "cautions": [
            *protect_sentences(table_cautions),
            *findings.describe_outliers(analysis, name_rows=options.show_rows),
            *protect_sentences(model_cautions),
        ],
        "notes": [*protect_sentences(table_notes), *findings.describe_model(model), *minor],
        "fit_indices": findings.describe_fit_indices(analysis),
        "network": _render_scene(scene),
        "explorer_data": explorer_data,
        "comparison": _render_comparison(analysis),
        "heat_map": figures.build_heat_map(analysis),
        "strength_curve": figures.plot_strength_curve(analysis),
        "prediction_plots": figures.plot_predictions(analysis),
        "residual_plots": figures.plot_residuals(analysis, residual_checks),
        "columns": tables.tabulate_columns(analysis),
        "links": tables.tabulate_links(analysis),
        "tests": tables.tabulate_tests(analysis),
        "equations": tables.tabulate_equations(analysis),
        "effects": tables.tabulate_effects(analysis),
        "accuracy": tables.tabulate_accuracy(analysis),
        "residuals": tables.tabulate_residuals(residual_checks),
    }, caller_cautions


def _render_comparison(analysis: Analysis) -> dict[str, Any] | None:
    """Draw the user's graph beside the average, or the average beside the single network."""
    if analysis.user_graph is not None:
        graphs, titles = (analysis.user_graph, analysis.averaged_graph), ("your graph", "learned")
    elif analysis.single_graph is not None:
        graphs, titles = (analysis.averaged_graph, analysis.single_graph), ("averaged", "single")
    else:
        return None
    scene = build_comparison_scene(*graphs, titles, None, get_tier_groups(analysis))
    nodes, required = list(dict.fromkeys([*graphs[0], *graphs[1]])), analysis.required_arcs
    edges = [
        mark_assumed(edge) if (nodes[edge.tail], nodes[edge.head]) in required else edge
        for edge in scene.edges
    ]
    return _render_scene(replace(scene, edges=edges))


def _render_scene(scene: Scene) -> dict[str, Any]:
    svg = render_svg(scene.build_dot_source())
    width, height = read_svg_size(svg)
    return {"svg": svg, "data": build_viewer_data(scene), "width": width, "ratio": width / height}
