"""From the estimates under each strategy to the reported `Effect`s and their cautions."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from gbnx.effects.effect_estimator import EffectEstimator
from gbnx.effects.effect_query import OutcomeTarget
from gbnx.effects.identification_strategies import (
    BACK_DOOR,
    NO_PATH,
    IdentificationStrategy,
    StrategyCounts,
)
from gbnx.effects.instruments import InstrumentedEffect
from gbnx.effects.results import Effect
from gbnx.effects.sensitivity import check_overlap, compute_robustness_value
from gbnx.effects.t_mixture import TMixture, mix_distributions
from gbnx.fitting.methods import DEFAULT_DRAWS
from gbnx.support.digits import round_estimate
from gbnx.support.errors import join_names


def build_effects(estimator: EffectEstimator, counts: StrategyCounts, level: float) -> list[Effect]:
    """Return the total effect, followed in a mediation by the direct and indirect ones."""
    query, tail = estimator.query, (1 - level) / 2
    is_mediation = estimator.arguments.through is not None
    estimable = {strategy: n for strategy, n in counts.items() if strategy.method != NO_PATH}
    with_path = {strategy: n for strategy, n in counts.items() if strategy.has_path}
    reverse_count = sum(n for strategy, n in counts.items() if strategy.has_reverse_path)
    strategy = max(estimable or counts, key=counts.__getitem__)
    modal = estimator.get_estimate(strategy)

    cautions = estimator.cautions + _check_agreement(estimator, estimable)
    robustness_value, ruled_out = math.nan, None
    if isinstance(instrumented := modal.distributions[query.target][0], InstrumentedEffect):
        cautions += instrumented.list_cautions(query.cause, strategy.through)
        ruled_out = instrumented.find_rejected_range(tail) if len(counts) == 1 else None
    if estimable:
        cautions += check_overlap(modal.frame, query, list(modal.confounder_terms))
    if modal.regression and strategy.method == BACK_DOOR and not is_mediation:
        robustness_value = compute_robustness_value(modal.regression, query)

    def summarize_target(
        target: OutcomeTarget, component: int
    ) -> tuple[TMixture, tuple[float, float], float]:
        """Return the distribution over the graphs, its confidence interval and its p-value."""
        parts = [estimator.get_estimate(s).distributions[target][component] for s in counts]
        mixture = mix_distributions(parts, counts.values())
        # Weak instruments have no usable distribution, so the union of the intervals is taken.
        is_instrumented = any(isinstance(part, InstrumentedEffect) for part in parts)
        parts = parts if is_instrumented else [mixture]
        limits = np.ravel([part.compute_interval(tail) for part in parts])
        if target.value is not None and not is_instrumented:  # A risk changes by at most 1.
            limits = limits.clip(-abs(target.multiplier), abs(target.multiplier))
        interval = float(limits.min()), float(limits.max())
        return mixture, interval, max(part.p_value for part in parts)

    effects = []
    for component in range(3 if is_mediation else 1):
        mixture, interval, p_value = summarize_target(query.target, component)
        summaries = [summarize_target(target, component) for target in query.level_targets]
        by_level = pd.DataFrame(
            [(summary[0].estimate, *summary[1]) for summary in summaries],
            pd.Index([target.level for target in query.level_targets], name=query.outcome),
            ["estimate", "low", "high"],
        )
        if_path = (
            estimator.mix_strategies(with_path, component) if with_path else TMixture(math.nan)
        )
        effect = Effect(
            query.cause,
            query.outcome,
            query.contrast,
            mixture.estimate,
            interval,
            level,
            no_path=1 - sum(with_path.values()) / counts.total(),
            reverse_path=reverse_count / counts.total(),
            draws=pd.Series(
                mixture.draw_samples(DEFAULT_DRAWS, estimator.arguments.rng), name="effect"
            ),
            method=strategy.method,
            adjusted_for=modal.covariates,
            through=strategy.through or max((s.through for s in counts), key=len),
            ruled_out=ruled_out,
            std_error=mixture.std_error,
            p_value=p_value,
            robustness_value=robustness_value,
            estimate_if_path=if_path.estimate,
            outcome_level=query.target.level,
            by_level=by_level if summaries else None,
            rows=modal.frame.row_count,
        )
        if effect.direction_open and not component:
            cautions.append(_describe_open_direction(effect, if_path.compute_interval(tail)))
        effects.append(replace(effect, cautions=tuple(cautions)))
    return effects


def _check_agreement(
    estimator: EffectEstimator, counts: Mapping[IdentificationStrategy, int]
) -> list[str]:
    """Name the disputed covariates if most of the variance lies between the strategies."""
    total = sum(counts.values())
    node_counts = Counter(node for s, n in counts.items() for node in s.covariates * n)
    disputed = [node for node, count in node_counts.items() if count < total]
    if not disputed:
        return []
    overall = estimator.mix_strategies(counts)
    if overall.between_variance_fraction < 0.5:
        return []

    def compute_between_variance(node: Hashable) -> float:
        adjusted = estimator.mix_strategies(
            {s: n for s, n in counts.items() if node in s.covariates}
        )
        odds = node_counts[node] / (total - node_counts[node])
        return odds * (adjusted.estimate - overall.estimate) ** 2

    names = join_names(sorted(disputed, key=compute_between_variance, reverse=True)[:3])
    return [
        f"The graphs differ on whether {names} should be adjusted for, which widens the "
        f"interval. Constraints can say what comes before {estimator.query.cause!r}."
    ]


def _describe_open_direction(effect: Effect, interval: tuple[float, float]) -> str:
    return (
        f"The data cannot tell the direction: {effect.outcome} drives {effect.cause} in "
        f"{effect.reverse_path:.0%} of the graphs. If {effect.cause} is the cause, the effect is "
        f"{round_estimate(effect.estimate_if_path, *interval)[0]}; if not, 0. The estimate mixes "
        "the two; constraints can settle it."
    )
