"""Estimation of one query under each identification strategy."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gbnx.data.dataset import as_dataset
from gbnx.data.degeneracy import check_varying
from gbnx.data.moments import Data, Moments, compute_correlations
from gbnx.effects.double_selection import (
    list_borderline_candidates,
    select_confounder_terms,
    select_covariates,
)
from gbnx.effects.effect_query import EffectQuery, OutcomeTarget
from gbnx.effects.frame_preparation import drop_outlier_rows, get_time_covariates, prepare_frames
from gbnx.effects.g_formula import GFormula, fit_outcome_regression
from gbnx.effects.identification_strategies import (
    BACK_DOOR,
    INSTRUMENT,
    NO_PATH,
    IdentificationStrategy,
)
from gbnx.effects.instruments import InstrumentedEffect
from gbnx.effects.mean_regression import MeanRegression
from gbnx.effects.model_frame import ModelFrame, Regressor, varies_within_groups
from gbnx.effects.t_mixture import TMixture, mix_distributions, pool_imputations
from gbnx.graphs.constraints import Constraints
from gbnx.regressions.auxiliary import add_auxiliary_columns
from gbnx.support.errors import join_names
from gbnx.support.types import Missing, Nodes


@dataclass(frozen=True)
class EffectArguments:
    """The arguments of a public call. `through` is None for a total effect."""

    data: Data
    cause: Hashable
    outcome: Hashable
    through: Sequence[Hashable] | None
    constraints: Constraints | None
    contrast: Any
    outcome_level: Any
    replicates: int | None
    rng: np.random.Generator
    missing: Missing
    n_jobs: int | None
    progress: bool


class EffectEstimate(NamedTuple):
    """The result of one strategy, which was adjusted for `covariates`.

    Attributes
    ----------
    distributions
        For each target, the total effect, followed in a mediation by the direct and indirect ones.
    frame, confounder_terms, regression
        Those of the first imputation and the reported target, for the diagnostics.
    """

    distributions: Mapping[OutcomeTarget, Sequence[TMixture]]
    frame: ModelFrame
    covariates: Nodes = ()
    confounder_terms: Sequence[Regressor] = ()
    regression: MeanRegression | None = None


class EffectEstimator:
    """Reads the columns `nodes`, and estimates the query on them, once for each strategy.

    The `auxiliary` columns are read only if there are values to impute.
    """

    def __init__(
        self,
        arguments: EffectArguments,
        nodes: Nodes,
        auxiliary: Nodes,
        graph_kinds: Mapping[Hashable, Any],
    ) -> None:
        data, endpoints = arguments.data, (arguments.cause, arguments.outcome)
        self.arguments, self.cautions = arguments, list[str]()
        if isinstance(data, Moments):
            check_varying(moments := compute_correlations(data, columns=nodes))
            self.frame = ModelFrame.from_moments(moments)
        else:
            table = as_dataset(data, columns=nodes, missing=arguments.missing)
            if table.has_missing:
                table = add_auxiliary_columns(data, dict.fromkeys((*nodes, *auxiliary)), "em")
            table, self.cautions = drop_outlier_rows(table, nodes, endpoints)
            kinds = {node: table.kind_of(node, graph_kinds.get(node)) for node in table.nodes}
            self.frame = ModelFrame(table, kinds)
        self.query = EffectQuery(
            self.frame, *endpoints, arguments.contrast, arguments.outcome_level
        )
        self._frames: dict[Hashable, list[ModelFrame]] = {}
        self._estimates: dict[IdentificationStrategy, EffectEstimate] = {}

    def get_estimate(self, strategy: IdentificationStrategy) -> EffectEstimate:
        """Return the estimate under `strategy`, computing it on first use."""
        if (strategy := replace(strategy, has_path=False)) not in self._estimates:
            self._estimates[strategy] = self._compute_estimate(strategy)
        return self._estimates[strategy]

    def mix_strategies(
        self, counts: Mapping[IdentificationStrategy, int], component: int = 0
    ) -> TMixture:
        """Return the distribution of one `component` of the reported effect, over the graphs."""
        parts = [self.get_estimate(s).distributions[self.query.target][component] for s in counts]
        return mix_distributions(parts, counts.values())

    def _get_frames(self, strategy: IdentificationStrategy) -> list[ModelFrame]:
        """Return the rows that `strategy` can use: one frame, or one for each imputation."""
        table, cause, outcome = self.frame.table, self.query.cause, self.query.outcome
        if self.frame.is_synthetic:
            return [self.frame]
        # An intervention on a causal path blocks the effect in that row.
        on_path = {*strategy.path_nodes, outcome}
        if strategy.method != BACK_DOOR:
            on_path.add(cause)
        blocking = tuple(node for node in table.intervened if node in on_path)
        is_within = varies_within_groups(table, (cause, outcome, *strategy.through))
        if (key := (blocking, strategy.is_experiment, is_within)) not in self._frames:
            mask = table.intervened[cause] if strategy.is_experiment else np.full(len(table), True)
            rows = np.flatnonzero(np.all([mask, *(~table.intervened[v] for v in blocking)], axis=0))
            if len(rows) < 3:
                raise ValueError(
                    f"Too few rows ({len(rows)}) show the effect of {cause!r} on {outcome!r}, "
                    "without those that have an intervention on "
                    f"{join_names(blocking) or 'nothing'}."
                )
            frame = ModelFrame(table.take(rows), self.frame.kinds, is_within)
            rng, progress = self.arguments.rng, self.arguments.progress
            self._frames[key] = prepare_frames(frame, cause, outcome, rng, progress)
        return self._frames[key]

    def _compute_estimate(self, strategy: IdentificationStrategy) -> EffectEstimate:
        query = self.query
        targets = dict.fromkeys([query.target, *query.level_targets])
        if strategy.method == NO_PATH:
            return EffectEstimate(dict.fromkeys(targets, (TMixture(),) * 3), self.frame)
        frames, covariates = self._get_frames(strategy), strategy.covariates
        if strategy.selects_covariates:
            outcomes = (*strategy.through, query.outcome)
            covariates = select_covariates(frames[0], covariates, query.cause, outcomes)
        strategy = replace(strategy, covariates=covariates + get_time_covariates(frames[0]))
        if strategy.method == INSTRUMENT:
            ratios = {t: [InstrumentedEffect(frames, query, t, strategy)] for t in targets}
            return EffectEstimate(ratios, frames[0], covariates)

        terms = [select_confounder_terms(f, [query.cause], strategy.covariates) for f in frames]
        distributions, regression = {}, None
        for target in targets:
            fits = [
                fit_outcome_regression(frame, query, target, strategy, frame_terms)
                for frame, frame_terms in zip(frames, terms, strict=True)
            ]
            components = self._estimate_components(fits, strategy)
            distributions[target] = [c.transform_linearly(target.multiplier) for c in components]
            regression = regression or fits[0]
        if query.level_targets:
            distributions |= _constrain_sum_to_zero(
                {t: distributions[t] for t in query.level_targets}
            )
        return EffectEstimate(distributions, frames[0], covariates, terms[0], regression)

    def _estimate_components(
        self, fits: list[MeanRegression], strategy: IdentificationStrategy
    ) -> list[TMixture]:
        """Return the total, direct and indirect effects, from the `fits` to the imputed frames."""

        def pool_fits(fits: list[MeanRegression]) -> list[TMixture]:
            estimates = [GFormula(fit, self.query, strategy).estimate_components() for fit in fits]
            frames = [fit.frame for fit in fits]
            return [pool_imputations(frames, part) for part in zip(*estimates, strict=True)]

        if strategy.through:
            return pool_fits(fits)
        (total,), cause = pool_fits(fits), self.query.cause
        extended = [
            fit.add_candidates(list_borderline_candidates(fit.frame, cause)) for fit in fits
        ]
        if extended != fits:  # Average the models with and without the term.
            total = mix_distributions([total, *pool_fits(extended)], [1, 1])
        return [total, total, TMixture()]


def _constrain_sum_to_zero(
    by_level: dict[OutcomeTarget, list[TMixture]],
) -> dict[OutcomeTarget, list[TMixture]]:
    """Shift the risk differences of the outcome's levels so that they sum to zero.

    Each level has a separate regression. Each shift is proportional to the level's variance.
    """
    sums = np.sum([[each.estimate for each in parts] for parts in by_level.values()], axis=0)
    variances = (
        np.array([parts[0].std_error ** 2 for parts in by_level.values()]) + np.finfo(float).tiny
    )
    shifts = -np.outer(variances / variances.sum(), sums)
    return {
        target: [each.transform_linearly(1, shifts[i, j]) for j, each in enumerate(parts)]
        for i, (target, parts) in enumerate(by_level.items())
    }
