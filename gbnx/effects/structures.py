"""Identification strategies from the user's `structure`, which is a graph or a learner."""

import warnings
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

import networkx as nx
import numpy as np

from gbnx.data.dataset import Dataset, as_dataset
from gbnx.data.design.design import MIN_GROUPS_FOR_VARIANCE
from gbnx.data.moments import Data, Moments, compute_correlations
from gbnx.data.samples import Sample, stack_stds
from gbnx.effects.effect_estimator import EffectArguments, EffectEstimator
from gbnx.effects.graph_checks.independence_checks import MAX_CHECKED_NODES, check_graph
from gbnx.effects.identification import GraphIdentifier
from gbnx.effects.identification_strategies import (
    NO_PATH,
    IdentificationStrategy,
    StrategyBuilder,
    StrategyCounts,
    sample_strategies,
)
from gbnx.effects.model_frame import ModelFrame
from gbnx.effects.sample_selection import condition_on_selection
from gbnx.graphs.arrays import (
    check_digraph,
    from_matrix,
    sort_topologically,
    to_matrix,
    to_pattern_matrix,
)
from gbnx.graphs.constraints import ConstraintMatrices, Constraints, build_constraint_matrices
from gbnx.graphs.extension import extend_to_dag
from gbnx.graphs.orientations import propagate_new_directions
from gbnx.search.designs import add_design_rules
from gbnx.search.learner import Learner
from gbnx.search.recommended import MAX_EXACT_COLUMNS
from gbnx.search.relearning import Relearner, Resamples, resolve_bound_options
from gbnx.support.errors import GbnxWarning, find_indices, join_names
from gbnx.support.parallel import map_chunks
from gbnx.support.progress import progress_bar
from gbnx.support.types import BoolArray, Nodes

REPLICATE_STAGES = (16, 48)
"""The cumulative numbers of graphs to learn. A stage runs only if the earlier graphs disagree."""

EXACT_SEARCH_REPLICATES = 100
"""The number of graphs instead where the search is exact, and no slower than an estimate."""

MAX_BETWEEN_VARIANCE_FRACTION = 0.1
"""Graphs agree if their differences make up at most this fraction of the variance."""

ORIENTATION_DRAWS = 1000
"""The number of random orientations of undirected edges, over all the graphs."""


def identify_from_graph(
    arguments: EffectArguments, G: nx.DiGraph
) -> tuple[EffectEstimator, StrategyCounts]:
    """Return the estimator, and the strategies over the orientations of `G`'s undirected edges."""
    check_digraph(G)
    cause, outcome, data = arguments.cause, arguments.outcome, arguments.data
    named = (cause, outcome, *(arguments.through or ()))
    original, G = G, condition_on_selection(G, data, exempt=named)
    if G is not original and arguments.constraints is not None:
        arguments = replace(arguments, constraints=arguments.constraints.among(G))
    nodes, kinds = tuple(G), dict(G.nodes(data="kind"))
    find_indices(named, nodes, "a node of the graph")
    latent = {node for node, is_latent in G.nodes(data="latent") if is_latent}
    if unmeasured := [node for node in named if node in latent]:
        raise ValueError(f"{join_names(unmeasured)} is latent. Name nodes that were measured.")
    rules = build_constraint_matrices(arguments.constraints, nodes)
    dag, pattern = _orient_graph(G, rules)
    oriented = from_matrix(dag, nodes)
    oriented.add_nodes_from(G.nodes(data=True))
    oriented.add_edges_from(edge for edge in G.edges(data=True) if oriented.has_edge(*edge[:2]))
    if (through := arguments.through) is not None:
        through = _resolve_mediators(arguments, oriented, from_matrix(pattern & ~pattern.T, nodes))
    options = _inspect_cause(data, cause, kinds[cause])

    def identify_effect(dag: BoolArray, pattern: BoolArray) -> IdentificationStrategy:
        member = GraphIdentifier(from_matrix(dag, nodes), cause, outcome, latent)
        return (
            member.identify_mediation(through)
            if through
            else member.identify_total_effect(**options)
        )

    build_strategy = identify_effect
    if is_learned := "learner" in G.graph and not latent:
        build_strategy = StrategyBuilder(
            nodes, rules, arguments.constraints, (cause, outcome), through
        ).build_from_graph
    indices = [nodes.index(node) for node in (cause, outcome, *(through or ()))]
    counts = sample_strategies(
        dag, pattern, indices, build_strategy, ORIENTATION_DRAWS, arguments.rng
    )
    used = {*named}.union(*(s.covariates + s.through + s.intermediate_confounders for s in counts))
    if lags := _list_lag_covariates(data, nodes, used):
        counts = Counter({replace(s, covariates=s.covariates + lags): n for s, n in counts.items()})
    measured = tuple(node for node in nodes if node not in latent)
    estimator = EffectEstimator(
        arguments, (*filter(used.__contains__, nodes), *lags), measured, kinds
    )
    if not is_learned:
        estimator.cautions += _check_graph_fit(arguments, oriented)
        if not nx.has_path(oriented, cause, outcome) and NO_PATH not in {s.method for s in counts}:
            estimator.cautions.append(
                f"The graph has no causal path from {cause!r} to {outcome!r}, which makes the "
                "effect zero. The estimate is that of an arc between them, if it had one."
            )
    return estimator, counts


def _orient_graph(G: nx.DiGraph, rules: ConstraintMatrices) -> tuple[BoolArray, BoolArray]:
    """Return the adjacency matrices of a DAG for `G`, and of its partially directed pattern."""
    nodes = tuple(G)
    arcs, marked = to_matrix(G.edges, nodes), to_pattern_matrix(G, nodes)
    directed = arcs & ~arcs.T  # Opposite arcs are an undirected edge.
    sort_topologically(from_matrix(directed, nodes))
    pattern = propagate_new_directions(marked, marked & (rules.allowed | directed))
    dag = extend_to_dag(pattern) if (arcs & arcs.T).any() else arcs
    rules.check_dag(dag, nodes)
    return dag, pattern


def _resolve_mediators(
    arguments: EffectArguments, G: nx.DiGraph, compelled: nx.DiGraph
) -> Sequence[Hashable]:
    """Validate `through` against the `compelled` arcs; if it is empty, return all path nodes."""
    cause, outcome, through = arguments.cause, arguments.outcome, arguments.through or ()
    outside = nx.ancestors(compelled, cause) | nx.descendants(compelled, outcome)
    if invalid := [node for node in through if node in outside]:
        raise ValueError(
            f"The graph does not let {join_names(invalid)} come between {cause!r} and {outcome!r}. "
            "Change structure= or through=."
        )
    between = nx.descendants(G, cause) & nx.ancestors(G, outcome)
    measured = [node for node, latent in G.nodes(data="latent") if node in between and not latent]
    if not (through := through or measured):
        raise ValueError(
            f"The graph has no measured node between {cause!r} and {outcome!r}, and so no mediator."
        )
    return through


def _inspect_cause(data: Data, cause: Hashable, graph_kind: str | None) -> dict[str, bool]:
    """Return the options of `GraphIdentifier.identify_total_effect` that depend on `data`."""
    if isinstance(data, Moments):
        return {}
    table = as_dataset(data, columns=[cause], missing="em")
    frame = ModelFrame(table, {cause: table.kind_of(cause, graph_kind)})
    return {
        "allow_instrument": frame.is_numeric(cause) or len(table.levels_of(cause)) <= 2,
        "has_experiment": bool(np.any(table.intervened.get(cause, False))),
    }


def _list_lag_covariates(data: Data, nodes: Nodes, used: set[Hashable]) -> Nodes:
    """Return the lags of the `used` columns of a time series, unless `nodes` has lags itself.

    Without them, independent series with unit roots give a spurious regression.
    """
    if not isinstance(data, Dataset) or data.design.group_count >= MIN_GROUPS_FOR_VARIANCE:
        return ()
    if any(node in data.design.lagged for node in nodes):
        return ()
    lags = data.design.lagged.items()
    return tuple(name for name, (node, _) in lags if node in used and name in data.nodes)


def _check_graph_fit(arguments: EffectArguments, G: nx.DiGraph) -> list[str]:
    """Return a caution if `check_graph` rejects `G`."""
    if len(G) > MAX_CHECKED_NODES:
        return []
    with warnings.catch_warnings():  # The estimate reports the outliers that concern it.
        warnings.filterwarnings("ignore", "Left out for a gross outlier", GbnxWarning)
        check = check_graph(
            G,
            arguments.data,
            constraints=arguments.constraints,
            # Missing values in a column that the estimate does not use are no error.
            missing="em" if arguments.missing == "error" else arguments.missing,
            progress=arguments.progress,
        )
    advice = "The estimate rests on the graph; check_graph has the tests."
    return [f"{check.verdict()} {advice}"] if check.rejected else []


def identify_from_learner(
    arguments: EffectArguments, learner: Learner
) -> tuple[EffectEstimator, StrategyCounts]:
    """Return the estimator, and the strategy of the constraints or those of bootstrap graphs."""
    constraints, missing = resolve_bound_options(learner, arguments.constraints, arguments.missing)
    data = _drop_lags_of_two_periods(arguments.data, constraints or Constraints())
    arguments = replace(arguments, data=data, missing=missing)
    endpoints, progress = (arguments.cause, arguments.outcome), arguments.progress
    if isinstance(data, Moments):
        rules = build_constraint_matrices(constraints, nodes := compute_correlations(data).nodes)
    else:
        table = as_dataset(data, missing="em")
        rules = build_constraint_matrices(constraints, nodes := table.nodes)
        rules = add_design_rules(rules, Sample.from_rows(table)) if table.design else rules
    builder = StrategyBuilder(nodes, rules, constraints, endpoints, arguments.through)
    if (strategy := builder.build_without_graph()) is not None:
        used = endpoints if strategy.method == NO_PATH else builder.usable_nodes
        return EffectEstimator(arguments, used, nodes, {}), Counter([strategy])
    if isinstance(data, Moments):
        raise TypeError(
            "A learner resamples the rows. With Moments, give a graph as structure, or tiers that "
            "put each column before or after the cause, and any mediators."
        )
    estimator = EffectEstimator(arguments, builder.usable_nodes, nodes, {})
    with progress_bar("Preparing", progress=progress):
        relearner = Relearner.from_learner(data, learner, constraints, missing)
    resamples = Resamples.from_table(relearner.table, arguments.rng)
    stages = (EXACT_SEARCH_REPLICATES,) if len(nodes) <= MAX_EXACT_COLUMNS else REPLICATE_STAGES
    stages = stages if arguments.replicates is None else (arguments.replicates,)
    draw_count = -(-ORIENTATION_DRAWS // max(stages[-1], EXACT_SEARCH_REPLICATES))

    counts: StrategyCounts = Counter()
    for start, stop in zip((0, *stages), stages, strict=False):
        for chunk_counts in map_chunks(
            _learn_strategies,
            (relearner, resamples, builder, start, draw_count),
            stop - start,
            max_chunk_size=min(relearner.batch_size, REPLICATE_STAGES[0]),
            n_jobs=arguments.n_jobs,
            progress=progress,
            label="Effect",
        ):
            counts += chunk_counts
        with progress_bar("Estimating", len(counts), progress) as advance:
            for strategy in counts:
                estimator.get_estimate(strategy)
                advance(1)
        if len({strategy.method for strategy in counts}) == 1 and (
            estimator.mix_strategies(counts).between_variance_fraction
            <= MAX_BETWEEN_VARIANCE_FRACTION
        ):
            break
    if not counts:
        raise ValueError(
            f"{join_names(endpoints)} vary together in no resample. Increase replicates."
        )
    return estimator, counts


def _drop_lags_of_two_periods(data: Data, constraints: Constraints) -> Data:
    """Return `data` without lags if they leave one row per group, and `constraints` name none."""
    if not isinstance(data, Dataset) or data.unlagged is None:
        return data
    names_lags = constraints.among(data.nodes) != constraints.among(data.unlagged.nodes)
    return data if names_lags or data.design.group_count < len(data) else data.unlagged


def _learn_strategies(
    context: tuple[Relearner, Resamples, StrategyBuilder, int, int], chunk: range
) -> StrategyCounts:
    """Count the strategies of the resamples in `chunk` in which the cause and the outcome vary."""
    relearner, resamples, builder, offset, draw_count = context
    indices = range(offset + chunk.start, offset + chunk.stop)
    samples, dags, patterns = relearner.learn_batch(*resamples.draw_batch(indices))
    counts: StrategyCounts = Counter()
    for index, std, dag, pattern in zip(indices, stack_stds(samples), dags, patterns, strict=True):
        if std[builder.cause] and std[builder.outcome]:
            rng = np.random.default_rng([resamples.entropy, index])
            counts += sample_strategies(
                dag, pattern, builder.query_indices, builder.build_from_graph, draw_count, rng
            )
    return counts
