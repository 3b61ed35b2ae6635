"""Every total effect of the page's model, each as one number that says what it compares."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple, cast

import networkx as nx
import numpy as np
lazy from scipy.linalg import solve_triangular

from gbnx.data.levels import are_numbers, find_level_codes
from gbnx.drawing.styles import is_open
from gbnx.families.discrete import DiscreteFamily
from gbnx.families.family import Family
from gbnx.families.registry import is_linear_gaussian, read_node_model
from gbnx.graphs.arrays import sort_topologically, to_matrix
from gbnx.inference.open_directions import (
    OpenDirectionError,
    is_valid_adjustment,
    iter_alternative_parents,
)
from gbnx.report.privacy import select_contrast
from gbnx.support.types import BoolArray, FloatArray, IntArray

_SIMULATED_CELLS = 1_000_000  # Shared among all pairs of a cause and a node that it changes.
_SAMPLE_SIZE_RANGE = (256, 16_384)


class EffectRow(NamedTuple):
    """The change in the mean of `outcome`, or in the probability of its `level`.

    It is per unit of `cause` if `contrast` is None. `standardized` is in standard deviations of the
    outcome, and then per standard deviation of the cause. One that `is_extrapolated` exceeds the
    outcome's whole range, as when a cause is set far from what its parents predict.
    """

    cause: Hashable
    outcome: Hashable
    contrast: tuple[object, object] | None
    level: object
    estimate: float
    standardized: float
    is_simulated: bool
    is_open: bool
    is_extrapolated: bool


def find_largest_effects(
    model: nx.DiGraph,
    columns: Mapping[Hashable, FloatArray],
    max_count: int,
    groups: IntArray | None = None,
) -> tuple[list[EffectRow], int]:
    """Return the `max_count` largest effects, the doubtful last, and the number of all effects."""
    nodes = tuple(sort_topologically(model))
    values = np.array([columns[node] for node in nodes])
    ranges = np.nanmax(values, axis=1) - np.nanmin(values, axis=1)
    stds = np.nanstd(values, axis=1, ddof=1)
    families = [read_node_model(model, node) for node in nodes]
    is_linear = np.array([is_linear_gaussian(model, node) for node in nodes])
    coefficients = nx.to_numpy_array(model, nodes, weight="coefficient") * is_linear
    open_arcs = to_matrix((arc for arc in model.edges if is_open(model, *arc)), nodes)
    # In these matrices, the entry (u, v) is about the directed paths from u to v.
    slopes = solve_triangular(-coefficients, np.eye(len(nodes)), unit_diagonal=True)
    has_path = np.isfinite(nx.floyd_warshall_numpy(model, nodes, weight=None))
    has_open_path = has_path @ open_arcs @ has_path
    is_nonlinear = has_path @ (to_matrix(model.edges, nodes) & ~is_linear) @ has_path
    contrasts = np.array(
        [
            _select_values(family, column, groups)
            for family, column in zip(families, values, strict=True)
        ]
    )
    simulated = _simulate_effects(families, has_path, is_nonlinear, contrasts, stds)

    effects = []
    for u, v in np.argwhere(np.triu(has_path, 1)).tolist():
        first, second = contrasts[u].tolist()
        linear_effect = slopes[u, v] * (second - first), None, stds[v]
        estimate, level, std = simulated.get((u, v), linear_effect)
        flags = bool(is_nonlinear[u, v]), bool(has_open_path[u, v]), bool(abs(estimate) > ranges[v])
        contrast: tuple[object, object] | None = first, second
        standardized = estimate / std
        if levels := families[u].support.levels:
            codes = find_level_codes(contrasts[u], levels)
            contrast = levels[codes[0]], levels[codes[1]]
        elif not is_nonlinear[u, v]:
            estimate, standardized, contrast = slopes[u, v], slopes[u, v] * stds[u] / std, None
        effects.append(
            EffectRow(nodes[u], nodes[v], contrast, level, estimate, standardized, *flags)
        )
    effects.sort(key=lambda effect: (effect.is_extrapolated, -abs(effect.standardized)))
    largest = [
        effect._replace(is_open=effect.is_open or _depends_on_orientation(model, *effect[:2]))
        for effect in effects[:max_count]
    ]
    largest.sort(key=lambda effect: (effect.is_extrapolated, effect.is_open))
    return largest, len(effects)


def _depends_on_orientation(model: nx.DiGraph, cause: Hashable, outcome: Hashable) -> bool:
    """Return whether reversing an open arc of `cause` would change the effect."""
    try:
        alternatives = iter_alternative_parents(model, [cause], [outcome])
        return any(
            not is_valid_adjustment(model, cause, outcome, sets[cause]) for _, sets in alternatives
        )
    except OpenDirectionError:  # There are too many orientations to check.
        return True


def _select_values(family: Family, column: FloatArray, groups: IntArray | None) -> list[float]:
    """Return two values of a cause: its quartiles, or its two most frequent levels."""
    observed, support = column[~np.isnan(column)], family.support
    if not support.levels:
        return select_contrast(column, groups)
    quartiles = np.quantile(observed, [0.25, 0.75], method="nearest")
    if support.is_ordered and quartiles[0] < quartiles[1]:
        return list(quartiles)
    values, counts = np.unique(observed, return_counts=True)
    return sorted(values[np.argsort(-counts, kind="stable")[:2]])


def _simulate_effects(
    families: list[Family],
    has_path: BoolArray,
    is_nonlinear: BoolArray,
    contrasts: FloatArray,
    stds: FloatArray,
) -> dict[tuple[int, int], tuple[float, object, float]]:
    """Return each nonlinear effect, the level that it is about, and the std of that outcome.

    `families` are in topological order. Both values of every cause share one stratified sample of
    the noise, so most of it cancels.
    """
    if not is_nonlinear.any():
        return {}
    index, rng = {family.node: v for v, family in enumerate(families)}, np.random.default_rng(0)
    is_simulated = has_path & is_nonlinear.any(axis=1, keepdims=True)
    size = int(np.clip(_SIMULATED_CELLS // is_simulated.sum(), *_SAMPLE_SIZE_RANGE))
    # For each node, its rows under no intervention (None), and under both values of each cause.
    samples: list[dict[int | None, FloatArray]] = []
    effects = {}
    for v, family in enumerate(families):
        causes = [None, *np.flatnonzero(is_simulated[:v, v]).tolist()]
        parents = [samples[index[parent]] for parent in family.parents]
        parent_values = np.reshape(
            [[rows.get(u, rows[None]) for u in causes] for rows in parents],
            (len(parents), len(causes), 2, size),
        )
        values = family.quantile((rng.permutation(size) + 0.5) / size, parent_values)
        samples.append(dict(zip(causes, values, strict=True)))
        samples[v][v] = np.repeat(contrasts[v, :, None], size, axis=1)
        levels: Sequence[object] = family.support.levels
        is_ordinal = family.support.is_ordered and len(levels) > 2
        if levels and not (is_ordinal and are_numbers(family.support.levels)):
            first = int(len(levels) == 2)  # Of two levels, the first adds nothing.
            probabilities = cast(DiscreteFamily, family).compute_probabilities(parent_values)
            levels, means = levels[first:], probabilities[first:].mean(axis=-1)
            outcome_stds = np.sqrt(means[:, 0, 0] * (1 - means[:, 0, 0]))
        else:
            means = family.mean(parent_values).mean(axis=-1)[None]
            levels, outcome_stds = [None], stds[[v]]
        for u, changes in zip(causes, (means[..., 1] - means[..., 0]).T, strict=True):
            if u is not None and is_nonlinear[u, v]:
                k = np.abs(changes).argmax()
                effects[u, v] = float(changes[k]), levels[k], float(outcome_stds[k]) or 0.5
    return effects
