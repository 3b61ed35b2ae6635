"""Total, direct and indirect causal effects, with confidence intervals."""

import warnings
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Any

import networkx as nx
import pandas as pd

from gbnx.data.dataset import as_dataset, get_column_labels
from gbnx.data.design.detection import apply_table_defaults
from gbnx.data.moments import Data, Moments
from gbnx.effects.effect_estimator import EffectArguments
from gbnx.effects.effect_summary import build_effects
from gbnx.effects.results import Effect, Mediation
from gbnx.effects.structures import identify_from_graph, identify_from_learner
from gbnx.fitting.summaries import compute_tail_probability
from gbnx.graphs.constraints import Constraints
from gbnx.search.learner import Learner
from gbnx.search.recommended import learn
from gbnx.support.errors import GbnxWarning, check_count, parse_names
from gbnx.support.progress import progress_bar
from gbnx.support.seeds import create_rng
from gbnx.support.types import Missing, Seed

__all__ = ["estimate_effect", "mediation"]


def estimate_effect(
    data: Data,
    cause: Hashable,
    outcome: Hashable,
    *,
    structure: Learner | nx.DiGraph = learn,
    constraints: Constraints | None = None,
    contrast: tuple[Any, Any] | None = None,
    outcome_level: Any = None,
    level: float = 0.95,
    replicates: int | None = None,
    seed: Seed = None,
    missing: Missing = "error",
    n_jobs: int | None = 1,
    progress: bool = True,
) -> Effect:
    """Estimate the average causal effect of `cause` on `outcome`, with a confidence interval.

    The structure gives the adjustment set, and a regression gives the estimate. This assumes no
    unmeasured confounder of two measured variables, beyond a graph's ``latent=True`` nodes.

    Parameters
    ----------
    data
        A table; or its `Moments`, if `structure` is a graph or the constraints settle the order.
    cause, outcome
        Two columns, of any kind.
    structure
        A learner, which is run on resamples unless the constraints put every column before or
        after the cause. Or a DAG, which is taken as true but for the directions marked
        ``compelled=False`` or by opposite arcs.
    constraints
        Prior knowledge.
    contrast
        The two values or levels of `cause` to compare: from the first to the second. By default,
        the first two levels; or one unit, from 0 or near the median; or, where the column does not
        take such values, its quartiles.
    outcome_level
        The level of `outcome` whose probability is asked about. By default the last, unless the
        levels are numbers.
    level
        The confidence level.
    replicates
        How many graphs to learn. By default 16, and more if their estimates differ.
    seed, n_jobs, progress
        As in `bootstrap`.
    missing
        "error"; "drop"; or "em", which uses every observed cell, here by multiple imputation.

    Raises
    ------
    NotIdentifiedError
        If a latent node confounds the effect, and there is no instrument or front door.

    Warns
    -----
    GbnxWarning
        With each of `Effect.cautions`: an open direction, a graph that the data reject, poor
        overlap, a weak instrument, or rows dropped for gross outliers.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> age, e, f = np.random.default_rng(0).normal(size=(3, 500))
    >>> data = pd.DataFrame({"age": age, "x": age + e, "y": 2 * (age + e) + age**2 + f})
    >>> effect = estimate_effect(data, "x", "y", constraints=Constraints(tiers=["age", "x", "y"]))
    >>> low, high = effect.interval
    >>> 1.8 < low < 2 < high < 2.2, effect.adjusted_for
    (True, ('age',))
    """
    options = contrast, outcome_level, replicates, create_rng(seed), missing, n_jobs, progress
    arguments = EffectArguments(data, cause, outcome, None, constraints, *options)
    return _estimate_effects(arguments, structure, level)[0]


def mediation(
    data: Data,
    cause: Hashable,
    outcome: Hashable,
    *,
    through: Hashable | Iterable[Hashable] | None = None,
    structure: Learner | nx.DiGraph = learn,
    constraints: Constraints | None = None,
    contrast: tuple[Any, Any] | None = None,
    outcome_level: Any = None,
    level: float = 0.95,
    replicates: int | None = None,
    seed: Seed = None,
    missing: Missing = "error",
    n_jobs: int | None = 1,
    progress: bool = True,
) -> Mediation:
    """Split the effect of `cause` on `outcome` into the part that passes `through`, and the rest.

    These are the natural indirect and direct effects. They also assume no unmeasured
    confounder of a mediator and the outcome, which randomising the cause does not ensure.

    Parameters
    ----------
    through
        One or more mediators, of any kind. By default, all that a graph or the constraints put
        between the two.
    data, cause, outcome, structure, constraints, contrast, outcome_level, level, replicates
        As in `estimate_effect`.
    seed, missing, n_jobs, progress
        As in `estimate_effect`.

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> x, e, f = np.random.default_rng(0).normal(size=(3, 2000))
    >>> data = pd.DataFrame({"x": x, "m": 2 * x + e, "y": x + 1.5 * (2 * x + e) + f})
    >>> parts = mediation(data, "x", "y", constraints=Constraints(tiers=["x", "m", "y"]))
    >>> round(parts.direct.estimate), round(parts.indirect.estimate), parts.through
    (1, 3, ('m',))
    """
    columns = tuple(data.columns) if isinstance(data, Moments) else get_column_labels(data)
    mediators = [] if through is None else list(dict.fromkeys(parse_names(through, columns)))
    if (through is not None and not mediators) or {cause, outcome} & set(mediators):
        raise ValueError(f"through must name columns other than {cause!r} and {outcome!r}.")
    options = contrast, outcome_level, replicates, create_rng(seed), missing, n_jobs, progress
    arguments = EffectArguments(data, cause, outcome, mediators, constraints, *options)
    total, direct, indirect = _estimate_effects(arguments, structure, level)
    return Mediation(direct, indirect, total)


def _estimate_effects(
    arguments: EffectArguments, structure: Learner | nx.DiGraph, level: float
) -> list[Effect]:
    """Return the total effect and any direct and indirect ones, and warn with their cautions."""
    if arguments.replicates is not None:
        check_count("replicates", arguments.replicates, minimum=2)
    if arguments.cause == arguments.outcome:
        raise ValueError(
            f"{arguments.cause!r} is both the cause and the outcome. Name two columns."
        )
    compute_tail_probability(level)
    with progress_bar("Estimating", progress=arguments.progress):
        if isinstance(structure, nx.Graph):
            measured = [node for node, latent in structure.nodes(data="latent") if not latent]
            # A time series gets one lag, which is adjusted for.
            data = apply_table_defaults(arguments.data, structure.subgraph(measured), min_lags=1)
            if isinstance(data, pd.DataFrame) and set(measured) <= set(data):
                # Text is slow to read, so it is read once, unless imputation needs other columns.
                table = as_dataset(data, columns=measured, missing="em")
                data = data if table.has_missing else table
            estimator, counts = identify_from_graph(replace(arguments, data=data), structure)
        else:
            data = apply_table_defaults(arguments.data)
            estimator, counts = identify_from_learner(replace(arguments, data=data), structure)
        effects = build_effects(estimator, counts, level)
    for caution in effects[0].cautions:
        warnings.warn(caution, GbnxWarning, stacklevel=3)
    return effects
