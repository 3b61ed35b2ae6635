"""Selecting the engine of a query: closed forms where they apply, and otherwise particles."""

import numpy as np

from gbnx.families.network import Network
from gbnx.inference.engine import Engine
from gbnx.inference.evidence import Evidence
from gbnx.inference.gaussian.conditioning import find_relevant_nodes
from gbnx.inference.gaussian.engine import GaussianEngine
from gbnx.inference.mixed.settings import EFFECT_SETTINGS, QUERY_SETTINGS, IntegrationSettings
from gbnx.inference.predicates import RejectionEngine
from gbnx.support.types import IntArray
lazy from gbnx.inference.mixed.engine import MixedEngine


def select_engine(
    network: Network,
    targets: IntArray,
    evidence: Evidence,
    settings: IntegrationSettings = QUERY_SETTINGS,
    *,
    column_count: int | None = None,
) -> Engine:
    """Return the distribution of `targets`. Predicates see `column_count` nodes, or all."""
    if evidence.predicates:
        columns = np.arange(column_count or len(network.nodes))
        proposal = select_engine(network, columns, evidence._replace(predicates=()))
        return RejectionEngine(proposal, targets, evidence)
    if not network.is_mixed:
        return GaussianEngine(network, targets, evidence)

    # Only the relevant nodes decide which engine answers the query.
    is_observed = network.build_mask(evidence.observed)
    is_queried = network.build_mask([*targets.tolist(), *evidence.regions])
    is_start = np.where(is_observed, network.is_deterministic, is_queried)
    is_relevant = find_relevant_nodes(network, is_observed, is_start)
    is_other_family = np.array([node in network.families for node in network.nodes])
    has_level_sets = any(region.levels for region in evidence.regions.values())
    if has_level_sets or (is_relevant & is_other_family).any():
        return MixedEngine(network, targets, evidence, is_relevant, settings)
    # Of the other nodes, at most the observed values matter.
    values = np.zeros(len(network.nodes))
    values[evidence.observed] = evidence.values
    linear = network.fix_nodes(np.flatnonzero(is_other_family), values[is_other_family])
    return GaussianEngine(linear, targets, evidence)


def query_intervention(network: Network, cause: int, value: float, outcome: int) -> Engine:
    """Return the distribution of `outcome` when `cause` is set to `value`, for a total effect."""
    evidence = Evidence(np.array([cause]), np.array([value]), {})
    intervened = network.fix_nodes(evidence.observed, evidence.values)
    return select_engine(intervened, np.array([outcome]), evidence, EFFECT_SETTINGS)
