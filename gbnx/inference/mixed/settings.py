"""The accuracy targets and work limits of numerical integration, for each type of call."""

import math
from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class IntegrationSettings:
    """Points are added until the error is within its tolerance, or a limit is reached.

    The defaults are for `query` and `sample`, which have one row of evidence.

    Attributes
    ----------
    sampling_tolerance, quadrature_tolerance
        Target errors, as `Distribution.error` defines them. That of the quadrature bounds the
        error of every second grid point; the whole grid is far more accurate.
    warning_error
        A larger error gives a `GbnxWarning`.
    includes_std_error
        Whether a sampler's error covers the standard deviation as well as the mean.
    max_configurations
        The number of combinations of levels that are enumerated: with no numerical integration,
        with a quadrature, and with sampling.
    max_sample_points, max_quadrature_points
        Per row and configuration.
    max_values
        The number of floats that the particles of one row may hold.
    trial_points_per_dimension, min_trial_points
        The size of an adaptation round of the sampler: per row and dimension, and over all rows.
    target_ess, max_stalled_rounds
        Adaptation stops when the effective sample size reaches this fraction of the points, or has
        failed to grow in this many rounds.
    """

    sampling_tolerance: float = 5e-3
    quadrature_tolerance: float = 1e-7
    warning_error: float = 0.05
    includes_std_error: bool = True
    max_configurations: tuple[int, int, int] = (2**18, 2**9, 2**5)
    max_sample_points: float = math.inf
    max_quadrature_points: float = 2**15
    max_values: float = 8_000_000
    trial_points_per_dimension: int = 128
    min_trial_points: int = 0
    target_ess: float = 0.7
    max_stalled_rounds: int = 3


QUERY_SETTINGS = IntegrationSettings()

TABLE_SETTINGS = IntegrationSettings(
    sampling_tolerance=0.03,
    quadrature_tolerance=1e-2,
    warning_error=0.2,
    includes_std_error=False,
    max_configurations=(2**12, 2**7, 2**5),
    max_sample_points=8192,
    max_quadrature_points=8192,
    trial_points_per_dimension=32,
    min_trial_points=1500,
    target_ess=0.5,
    max_stalled_rounds=1,
)
"""For `predict`, `impute` and `log_likelihood`, which can spend little on each of many rows."""

COUNTERFACTUAL_SETTINGS = replace(TABLE_SETTINGS, sampling_tolerance=0.01)

PROBABILITY_SETTINGS = IntegrationSettings(sampling_tolerance=3e-4)
"""For `Distribution.probability`, unless the query's own error is larger."""

EFFECT_SETTINGS = IntegrationSettings(sampling_tolerance=1e-3)
"""For each of the two means whose difference is a total effect."""

POSTERIOR_SETTINGS = IntegrationSettings(sampling_tolerance=0.02)
"""For each parameter draw of a `Posterior`."""
