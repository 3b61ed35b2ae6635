"""The loop that alternates between estimating a network and imputing its missing cells.

Each sweep fits every node to the completed rows, and then draws the missing cells. If it draws them
at the estimates, that is Monte Carlo EM (Wei and Tanner, 1990). If it first draws the parameters
from their posterior, that is data augmentation (Tanner and Wong, 1987), whose completed tables are
proper multiple imputations.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, override

import numpy as np

from gbnx.data.dataset import Dataset
from gbnx.families.family import Family
from gbnx.fitting.imputer import Imputer
from gbnx.fitting.incremental_fits import IncrementalFit
from gbnx.fitting.random_intercepts import draw_group_terms
from gbnx.support.linear_algebra import center_columns
from gbnx.support.types import FloatArray

BATCH_SWEEPS = 10
"""Data augmentation renews a sandwich or GLM covariance once in so many sweeps."""

MAX_MONTE_CARLO_ERROR = 0.2
"""A chain is long enough if its Monte Carlo error is at most this share of each standard error."""

MAX_IMPUTATIONS = 480
"""Until then, the number of sweeps that it keeps doubles, up to this."""

OVERRELAXATION = -0.7
"""The correlation of a draw of parameters with the last, given the completed table (Adler, 1981).

It offsets the autocorrelation that the imputed cells carry. It preserves a normal distribution, so
it applies only to least squares on independent rows.
"""


class Sweep(NamedTuple):
    """The `cells` of the imputer, and the analysis model's `fit` to the table with them."""

    cells: FloatArray
    fit: Family


class EMChain:
    """Monte Carlo EM for `models`, whose missing cells `imputer` holds."""

    def __init__(self, imputer: Imputer, models: Sequence[Family]) -> None:
        self.imputer, self.fits = imputer, [IncrementalFit(model) for model in models]

    def run_batch(self, sweep_count: int) -> Iterator[list[Family]]:
        """Yield each sweep's fits, while `imputer` holds their rows."""
        for index in range(sweep_count):
            for fit in self.fits:
                if self.imputer.has_imputed_rows(fit.model):
                    is_full = index == 0 and self._needs_full_fits(fit.model)
                    estimate = fit.refit_model if is_full else fit.update_model
                    estimate(*self._build_rows(fit.model))
                elif fit.model.covariance is None:
                    fit.refit_model(*self._build_rows(fit.model))
            yield (models := [fit.model for fit in self.fits])
            self.imputer.sweep(self._draw_models(models))

    def _needs_full_fits(self, model: Family) -> bool:
        """Return whether a batch must start with a fit in full, to renew what updates do not."""
        return True

    def _build_rows(self, model: Family) -> tuple[Dataset, FloatArray | None]:
        """Return the completed rows of `model`, and their weights."""
        return self.imputer.stack_chains(model)

    def _draw_models(self, models: list[Family]) -> list[Family]:
        """Return the models from which to impute, given their fits."""
        return models


class AugmentationChain(EMChain):
    """Data augmentation, under the table's design. ``models[target]`` is the analysis model."""

    def __init__(self, imputer: Imputer, models: Sequence[Family], target: int = -1) -> None:
        super().__init__(imputer, models)
        self.target, self._last_draws = target, dict[Hashable, FloatArray]()

    def collect_sweeps(
        self, count: int, max_count: int = MAX_IMPUTATIONS
    ) -> tuple[list[Sweep], float]:
        """Return the sweeps after a burn-in of a quarter as many, and their effective sample size.

        Their `count` doubles until the fixed-width rule holds (Jones and others, 2006).
        """
        sweeps = list[Sweep]()
        while True:
            while remaining := count + count // 4 - len(sweeps):
                for models in self.run_batch(min(BATCH_SWEEPS, remaining)):
                    sweeps.append(Sweep(self.imputer.cells.copy(), models[self.target]))
            kept = sweeps[-count:]
            error, effective_size = _estimate_monte_carlo_error([sweep.fit for sweep in kept])
            if error <= MAX_MONTE_CARLO_ERROR or (count := 2 * count) > max_count:
                return kept, effective_size

    @override
    def _needs_full_fits(self, model: Family) -> bool:
        # Only the parameters and their covariance are read, and least squares updates renew both.
        return bool(self.imputer.table.design) or not model.is_normal

    @override
    def _build_rows(self, model: Family) -> tuple[Dataset, FloatArray | None]:
        if not self.imputer.table.design:
            return super()._build_rows(model)
        columns = self.imputer.get_columns(model)
        rows = self.imputer.build_table().select(columns)
        if model is not self.fits[self.target].model:  # It only predicts, so lags instrument none.
            rows = rows.replace(design=replace(rows.design, lagged={}))
        is_used = self.imputer.in_likelihood[columns[-1]]
        return rows if is_used.all() else rows.take(np.flatnonzero(is_used)), None

    @override
    def _draw_models(self, models: list[Family]) -> list[Family]:
        draws = [self._draw_parameters(model) for model in models]
        is_dependent = self.imputer.table.design.is_dependent
        return draw_group_terms(self.imputer, draws) if is_dependent else draws

    def _draw_parameters(self, model: Family) -> Family:
        """Draw the parameters from their large-sample posterior."""
        imputer, design, axes = self.imputer, self.imputer.table.design, model.factor_covariance()
        step = axes @ imputer.rng.standard_normal(axes.shape[1])
        if model.is_normal:
            row_count = imputer.in_likelihood[imputer.column_index[model.node]].sum()
            count = design.group_count if model.node in design.group_level else row_count
            residual_df = max(count - len(step), 1)
            ratio = (residual_df / imputer.rng.chisquare(residual_df)) ** 0.5
            model, step = model.with_auxiliary(model.auxiliary * ratio), step * ratio
        if model.is_normal and not design and model.node in self._last_draws:
            last_step = self._last_draws[model.node] - model.parameters
            step = OVERRELAXATION * last_step + (1 - OVERRELAXATION**2) ** 0.5 * step
        self._last_draws[model.node] = model.constrain_parameters(model.parameters + step)
        return model.with_parameters(self._last_draws[model.node])


def _estimate_monte_carlo_error(fits: Sequence[Family]) -> tuple[float, float]:
    """Return the largest error of a mean parameter, in standard errors, and the smallest ESS.

    Each parameter's chain is taken as a first-order autoregression.
    """
    centered = center_columns(np.array([fit.parameters - fits[0].parameters for fit in fits]))
    between = np.mean(centered**2, axis=0) + np.finfo(float).tiny
    within = np.array([fit.covariance for fit in fits]).mean(axis=0).diagonal()
    rho = (np.vecdot(centered[1:].T, centered[:-1].T) / len(fits) / between).clip(0)
    effective_sizes = np.maximum(len(fits) * (1 - rho) / (1 + rho), 2.0)
    errors = np.sqrt(between / (within + between) / effective_sizes)
    return float(errors.max(initial=0.0, where=within > 0)), float(effective_sizes.min())


def average_models(models: Sequence[Family]) -> Family:
    """Return the mean of the fits that agree with the last on whether a prior was needed."""
    last = models[-1]
    models = [model for model in models if model.separated == last.separated]
    mean = last.with_parameters(np.mean([model.parameters for model in models], axis=0))
    mean = mean.with_auxiliary(np.mean([model.auxiliary for model in models], axis=0))
    return replace(mean, covariance=np.array([model.covariance for model in models]).mean(axis=0))
