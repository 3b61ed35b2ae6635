"""The answer to a query, in the user's units and level names."""

import math
from collections.abc import Callable, Hashable, Iterable

import numpy as np
import pandas as pd

from gbnx.data.frames import build_label_index
from gbnx.data.levels import build_named_frame
from gbnx.families.network import Network
from gbnx.inference.engine import Engine
from gbnx.inference.evidence import (
    IN_QUERY,
    Values,
    make_no_levels_error,
    parse_event,
    parse_quantile_levels,
)
from gbnx.inference.forecasts import is_unordered, lacks_mean, make_no_quantiles_error
from gbnx.inference.numerics import log_mean_exp
from gbnx.support.errors import check_count, find_indices, join_names
from gbnx.support.seeds import create_rng
from gbnx.support.types import FloatArray, Nodes, Seed

__all__ = ["Distribution"]

MAX_SAMPLE_VALUES = 10**10
"""The number of values that one call may sample: 80 GB."""


class Distribution:
    """The answer to a `query`: the joint distribution of the nodes asked about.

    Attributes
    ----------
    nodes
        The nodes, in the order asked for.
    """

    def __init__(self, engine: Engine):
        self._engine, self._network = engine, engine.network
        self.nodes = tuple(engine.network.nodes[v] for v in engine.targets.tolist())
        self._lacks_mean = np.array([lacks_mean(self._network, v) for v in self.nodes], np.bool_)

    @property
    def _labels(self) -> pd.Index:
        """A new index of the nodes, so that renaming one result leaves the others alone."""
        return build_label_index(self.nodes)

    def _mask_undefined(self, statistics: FloatArray, name: str) -> FloatArray:
        """Return `statistics`, of which the last axis runs over the nodes, NaN if undefined."""
        if self._lacks_mean.all():
            raise ValueError(
                f"The levels of {join_names(self.nodes)} are names, which have no {name}. Use "
                f"probabilities({self.nodes[0]!r})."
            )
        return np.where(self._lacks_mean, np.nan, statistics)

    @property
    def mean(self) -> pd.Series:
        """The mean of each node.

        For two named levels, as for 0 and 1, it is the probability of the second. For more, NaN.
        """
        return pd.Series(self._mask_undefined(self._engine.mean, "mean"), self._labels, name="mean")

    @property
    def std(self) -> pd.Series:
        """The standard deviation of each node."""
        std = self._mask_undefined(self._engine.std, "standard deviation")
        return pd.Series(std, self._labels, name="std")

    @property
    def covariance(self) -> pd.DataFrame:
        """The covariance matrix, which is computed on demand."""
        matrix = self._mask_undefined(self._engine.compute_covariance(), "covariance")
        matrix[self._lacks_mean] = np.nan
        return pd.DataFrame(matrix, self._labels, self._labels, copy=False)

    @property
    def mean_draws(self) -> pd.DataFrame:
        """The means under each draw of a `Posterior`, whose quantiles are credible intervals."""
        means = self._mask_undefined(self._engine.mean_draws, "mean")
        return pd.DataFrame(means, columns=self._labels)

    def probabilities(self, node: Hashable) -> pd.Series:
        """Return the probability of each level of a binary, categorical or ordinal node."""
        (index,) = find_indices([node], self.nodes, IN_QUERY)
        if node not in self._network.discrete:
            raise make_no_levels_error(node, self._network)
        levels = pd.Index(self._network.levels[node], name=node)
        return pd.Series(
            self._engine.compute_level_probabilities(index), levels, name="probability"
        )

    @property
    def evidence_probability(self) -> float:
        """The probability of the rest of the evidence, given its exact values; 1 if none."""
        return math.exp(self.log_evidence_probability)

    @property
    def log_evidence_probability(self) -> float:
        """The natural logarithm of `evidence_probability`, which does not underflow."""
        return log_mean_exp(self._engine.log_evidence)

    @property
    def error(self) -> float:
        """The numerical error, as three standard errors; 0 for an answer in closed form.

        It is the largest of the relative error of `evidence_probability` and the errors of the
        moments in standard deviations. It says nothing of how well the model fits.
        """
        return self._engine.error

    def probability(self, box: Values) -> float:
        """Return the probability that every node in `box` lies within its ``(low, high)``.

        None is an open end, and the ends belong to the interval. A discrete node can also be given
        one level or a set of them, and a count one value.
        """
        event = parse_event(box, self.nodes, self._network)
        return math.exp(self._engine.compute_log_probability(event))

    def quantile(self, q: float | Iterable[float] = 0.5) -> pd.Series | pd.DataFrame:
        """Return each node's quantile: a Series for one level, or a row for each of several.

        That of a binary or ordinal node is one of its levels, and that of a count an integer. A
        categorical node has none: NaN.
        """
        levels, network = parse_quantile_levels(q), self._network
        unordered = [is_unordered(network, v) for v in self.nodes]
        if all(unordered):
            raise make_no_quantiles_error(self.nodes)
        values = np.where(unordered, np.nan, self._engine.compute_quantiles(levels))
        ordered = {v: network.levels[v] for v in network.discrete if not is_unordered(network, v)}
        table = build_named_frame(values, self.nodes, ordered, pd.Index(levels))
        return table if isinstance(q, Iterable) else table.iloc[0]

    def sample(self, n: int, *, seed: Seed = None) -> pd.DataFrame:
        """Return `n` independent rows. The same `seed` gives the same rows."""
        return sample_rows(
            self._engine.sample, self._engine.draw_count, self._network, self.nodes, n, seed
        )

    def to_frame(self) -> pd.DataFrame:
        """Return a row per node, with its mean and standard deviation."""
        moments = np.where(self._lacks_mean, np.nan, [self._engine.mean, self._engine.std])
        return pd.DataFrame(moments.T, self._labels, ["mean", "std"])

    def __repr__(self) -> str:
        moments = self.to_frame().dropna()
        lines = [moments.to_string(float_format="{:.6g}".format, max_rows=60)] * bool(len(moments))
        for node in [node for node in self.nodes if node in self._network.discrete][:60]:
            probabilities = self.probabilities(node).items()
            lines.append(
                f"{node}: " + ", ".join(f"{level} {p:.4g}" for level, p in probabilities if p)
            )
        if (log_evidence := self.log_evidence_probability) < 0:
            formatted = (
                f"{math.exp(log_evidence):.4g}"
                if log_evidence > -700
                else f"exp({log_evidence:.6g})"
            )
            lines.append(f"Probability of the evidence: {formatted}")
        if self._engine.draw_count > 1:
            lines.append(f"Averaged over {self._engine.draw_count:,} draws of the parameters")
        lines.append(f"Numerical error: {self.error:.1g}" if self.error else "Exact")
        return "\n".join(lines)


def sample_rows(
    sampler: Callable[[np.random.Generator, int], FloatArray],
    draw_count: int,
    network: Network,
    nodes: Nodes,
    n: int,
    seed: Seed,
) -> pd.DataFrame:
    """Return `n` rows of `nodes`, with the level names that they have in `network`.

    `sampler` takes a count, and returns that many samples under each of `draw_count` draws.
    """
    check_count("n", n)
    rng, count = create_rng(seed), -(-int(n) // draw_count)
    try:
        if int(n) * len(nodes) > MAX_SAMPLE_VALUES:
            raise MemoryError
        values = sampler(rng, count).reshape(len(nodes), draw_count * count)
    except MemoryError:
        raise ValueError(
            f"{n:,} rows of {len(nodes):,} nodes need {8 * int(n) * len(nodes) // 10**9:,} GB of "
            "memory, which is too much. Draw fewer rows at a time, or use query, which needs none."
        ) from None
    if draw_count > 1:
        values = values.take(rng.permutation(draw_count * count)[:n], axis=1)
    return network.to_frame(values.T, nodes)
