"""Conditioning a linear Gaussian network on observed values, without a covariance matrix.

Every node is a linear function of independent standard normal noise terms, one per node, with
weights called its *loadings*. Observing a node restricts the noise to a hyperplane, so conditioning
is a projection, computed by QR. That squares no condition number, allows a sigma of 0, and uses
only the nodes that are relevant to the query. Tables go first to `precision.py`.
"""

import numpy as np

from gbnx.families.network import Network
from gbnx.inference.numerics import LOG_SQRT_TWO_PI, sum_squares
from gbnx.support.numerics import ROUNDING_TOLERANCE, split_blocks
from gbnx.support.types import BoolArray, FloatArray, IntArray

LOADINGS_BATCH_CELLS = 4_000_000
"""The number of loadings computed at a time. Each batch takes one pass over the graph."""


class GaussianConditional:
    """The distribution of the `targets`, given `values` of the shape (`observed` nodes, rows).

    Evidence that cannot affect the targets is dropped, unless its `density` is required. Methods
    take the indices that nodes have in the full network.

    Attributes
    ----------
    network
        The relevant nodes, without the arcs into the observed ones.
    indices
        Maps the index of a relevant node in the full network to its index in `network`.
    basis
        The directions of the noise that the evidence fixes: (parameter draws, nodes, directions).
    log_density
        Of the values: (parameter draws, rows).
    """

    def __init__(
        self,
        network: Network,
        observed: IntArray,
        values: FloatArray,
        targets: IntArray,
        *,
        density: bool = False,
    ):
        is_observed, is_target = network.build_mask(observed), network.build_mask(targets)
        is_start = np.where(is_observed, density | network.is_deterministic, is_target)
        is_relevant = find_relevant_nodes(network, is_observed, is_start)
        is_parent = network.build_mask(network.parent[is_relevant[network.child]])
        is_kept = is_relevant | is_target | is_parent
        self.indices, subnetwork = np.cumsum(is_kept) - 1, network.select_subnetwork(is_kept)
        observed, values = self.indices[observed[is_kept[observed]]], values[is_kept[observed]]
        self.network = subnetwork.fix_nodes(observed, np.zeros(len(observed)))
        self._inputs = np.repeat(self.network.intercept[:, :, None], values.shape[1], axis=2)
        self._inputs[observed] = values[:, None]

        # The residual std of a deterministic node counts as zero relative to its prior std.
        self._reference_std = np.zeros(subnetwork.sigma.shape)
        if subnetwork.is_deterministic[subnetwork.child].any():
            self._reference_std = network.reference_std[is_kept] * (subnetwork.sigma == 0)
        order = subnetwork.order
        self._condition(subnetwork, order[(is_relevant & is_observed)[is_kept][order]])

    def _condition(self, subnetwork: Network, evidence: IntArray) -> None:
        """Condition on the residual of each node in `evidence` from its equation."""
        loadings = np.zeros((*subnetwork.sigma.shape, len(evidence)))
        for i, parents, slopes in subnetwork.iterate_parent_sets(evidence):
            loadings[parents, :, i] = slopes
        self.network.back_substitute(loadings)
        loadings *= self.network.sigma[:, :, None]
        loadings[evidence, :, np.arange(len(evidence))] = subnetwork.sigma[evidence]
        is_involved = loadings.any(axis=(1, 2)) | subnetwork.build_mask(evidence)
        loadings = loadings[is_involved].swapaxes(0, 1)
        basis, r_factor, independent = _factorize_independent_columns(
            loadings, self._compute_zero_tolerance(loadings, evidence)
        )
        self.basis = np.zeros((subnetwork.draw_count, len(subnetwork.nodes), len(independent)))
        self.basis[:, is_involved] = basis

        prior_means = self.network.forward_substitute(self._inputs.copy())
        residuals = subnetwork.compute_residuals(evidence[independent], prior_means).swapaxes(0, 1)
        innovation_std = np.abs(r_factor.diagonal(0, 1, 2))[:, :, None]
        r_factor /= innovation_std.mT  # So that pivoting does not depend on the units.
        scores = np.linalg.solve(r_factor.mT, residuals / innovation_std)
        self._inputs += self.network.sigma[:, :, None] * (self.basis @ scores).swapaxes(0, 1)
        self._means = self.network.forward_substitute(self._inputs.copy())

        determined = np.delete(evidence, independent)
        conflicts = subnetwork.find_contradictions(determined, self._means)
        self._conflicting = determined[conflicts.any(axis=(1, 2))]
        log_densities = -(scores**2) / 2 - np.log(innovation_std) - LOG_SQRT_TWO_PI
        self.log_density = np.where(conflicts.any(axis=0), -np.inf, log_densities.sum(axis=1))

    def _compute_zero_tolerance(self, loadings: FloatArray, nodes: IntArray) -> FloatArray:
        """Return the std below which what evidence leaves of `loadings` is rounding error."""
        prior_std = np.sqrt(sum_squares(loadings))
        return ROUNDING_TOLERANCE * np.maximum(prior_std, self._reference_std[nodes].T)

    def check_conflicts(self, subject: str) -> None:
        """Refuse a value that the model and the other values rule out."""
        if len(self._conflicting):
            raise ValueError(
                f"{subject} is impossible: {self.network.nodes[self._conflicting[0]]!r} has no "
                "noise, and the model and the other values fix it at something else. Correct its "
                "value or leave it out."
            )

    def get_means(self, nodes: IntArray) -> FloatArray:
        """Return the conditional means: (rows, parameter draws, `nodes`)."""
        return self._means[self.indices[nodes]].T

    def compute_loadings(self, nodes: IntArray) -> FloatArray:
        """Return the loadings of `nodes` on the free noise: (parameter draws, noises, nodes)."""
        weights = self.network.back_substitute(self.network.build_impulses(self.indices[nodes]))
        weights *= self.network.sigma[:, :, None]
        loadings = weights.swapaxes(0, 1)
        zero_tolerance = self._compute_zero_tolerance(loadings, self.indices[nodes])
        project_out(self.basis, loadings)
        draw, node = np.nonzero(np.sqrt(sum_squares(loadings)) <= zero_tolerance)
        loadings[draw, :, node] = 0
        return loadings

    def split_nodes(self, nodes: IntArray) -> list[IntArray]:
        """Split `nodes` into batches whose loadings fit in `LOADINGS_BATCH_CELLS`."""
        size = self.network.sigma.size
        batches = split_blocks(max(len(nodes), 1), size, cells=LOADINGS_BATCH_CELLS)
        return [nodes[batch] for batch in batches]

    def propagate_noise(self, noise: FloatArray, nodes: IntArray) -> FloatArray:
        """Return the values of `nodes` for free `noise`, (noises, draws, cases), overwriting it."""
        values = self.network.propagate_noise(noise, self._inputs)
        has_all_nodes = np.array_equal(self.indices[nodes], np.arange(len(values)))
        return values if has_all_nodes else values[self.indices[nodes]]


def _factorize_independent_columns(
    matrices: FloatArray, zero_tolerance: FloatArray
) -> tuple[FloatArray, FloatArray, IntArray]:
    """Return Q and R of the columns that earlier ones do not determine, and their indices."""
    columns = np.flatnonzero((np.sqrt(sum_squares(matrices)) > zero_tolerance).all(axis=0))
    while True:
        q_factor, r_factor = np.linalg.qr(matrices[:, :, columns])
        is_dependent = (np.abs(r_factor.diagonal(0, 1, 2)) <= zero_tolerance[:, columns]).any(
            axis=0
        )
        if not is_dependent.any():
            return q_factor, r_factor, columns
        columns = np.delete(columns, is_dependent.argmax())  # The later columns are invalid.


def project_out(
    basis: FloatArray, vectors: FloatArray, remainder: FloatArray | None = None
) -> FloatArray:
    """Subtract from `vectors`, in place, their projections on `basis`, and return the coordinates.

    The coordinates along the first directions become `remainder`, if given, rather than 0.
    """
    coordinates = basis.mT @ vectors
    if remainder is not None:
        coordinates[:, : remainder.shape[1]] -= remainder
    if basis.size:  # For one direction, broadcasting is faster than a matrix product.
        vectors -= basis * coordinates if basis.shape[2] == 1 else basis @ coordinates
    return coordinates


def find_relevant_nodes(network: Network, is_observed: BoolArray, is_start: BoolArray) -> BoolArray:
    """Return the mask of the nodes that unobserved nodes connect to those in `is_start`.

    A connection runs from a node to its unobserved parents, and back to a child that is observed or
    has an observed descendant.
    """
    parent, child = network.parent, network.child
    is_upward = ~is_observed[parent]
    is_downward = is_upward & network.find_reachable(is_observed, child, parent)[child]
    return network.find_reachable(
        is_start,
        np.concatenate([child[is_upward], parent[is_downward]]),
        np.concatenate([parent[is_upward], child[is_downward]]),
    )


def find_descendants(network: Network, nodes: IntArray | list[int]) -> BoolArray:
    """Return the mask of `nodes` and of their descendants."""
    return network.find_reachable(network.build_mask(nodes), network.parent, network.child)
