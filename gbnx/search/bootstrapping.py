"""The bootstrap: the frequency of each link and direction over resamples of the rows."""

from functools import reduce

import networkx as nx
import numpy as np
import pandas as pd

from gbnx.data.blocks import INDICATOR_KINDS
from gbnx.data.dataset import TableLike
from gbnx.data.samples import Sample, stack_stds
from gbnx.graphs.arrays import iterate_arcs
from gbnx.graphs.constraints import Constraints
from gbnx.graphs.level_attribute import record_levels
from gbnx.model_selection.specification import select_model
from gbnx.search.attribute_columns import build_attribute_columns
from gbnx.search.averaging import average
from gbnx.search.learner import Learner, Search
from gbnx.search.recommended import learn
from gbnx.search.relearning import Relearner, Resamples
from gbnx.search.strengths import build_strengths_table
from gbnx.support.errors import check_count
from gbnx.support.parallel import map_chunks
from gbnx.support.progress import progress_bar
from gbnx.support.types import FloatArray, Missing, Seed

__all__ = ["bootstrap"]


def bootstrap(
    data: TableLike,
    learner: Learner = learn,
    *,
    constraints: Constraints | None = None,
    replicates: int = 200,
    shuffle: bool = True,
    half: bool = False,
    seed: Seed = None,
    missing: Missing = "error",
    n_jobs: int | None = 1,
    progress: bool = True,
) -> pd.DataFrame:
    """Learn a graph from each of many resamples of the rows, and count the arcs.

    Parameters
    ----------
    data
        A table. With groups in its `Dataset` they are drawn whole, and with time, blocks of it.
    learner
        A learner of gbnx, with any options bound by `functools.partial`, or your own function from
        a DataFrame to a DAG. It is passed `constraints` and `missing` if it takes them.
    constraints
        Prior knowledge. The result records it for `average`.
    replicates
        The number of resamples.
    shuffle
        Shuffle the columns in each, so that their order cannot favour a direction.
    half
        Take half of the rows without replacement, in place of all with replacement. This gives
        false links less strength, and weak true ones too.
    seed
        Makes the result repeatable, whatever `n_jobs`.
    missing
        "error", "drop", or "em", which runs afresh on each resample.
    n_jobs
        The number of threads, or of workers under `joblib.parallel_config`; -1 for all.
    progress
        Show a bar during long work.

    Returns
    -------
    DataFrame
        A row for each ordered pair of columns. ``strength`` is the share of the graphs that join
        ``from`` and ``to``, and ``direction`` the share of those that point this way, an open
        direction counting half. ``replicates`` is how many graphs that is out of: a resample in
        which either column is constant does not count. The other columns are for `average`: the
        arc's ``constraint``, ``max_parents``, and the whole table's ``correlation`` and ``rows``
        (with missing cells or a design, also ``pair_rows``, its effective sample size). On
        a mixed table, further columns hold the attributes of ``to`` and of the arc, such as
        ``kind`` and ``curved``, and the ``correlations`` of categories and splines.

    Notes
    -----
    A strength measures stability. It is not the probability that the link is real: a chance
    correlation in the table is in most of its resamples too.

    Examples
    --------
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 200))
    >>> data = pd.DataFrame({"a": a, "b": b, "c": a + b + noise})
    >>> bootstrap(data, seed=1).query("strength > 0.5 and direction > 0.5")[["from", "to"]]
      from to
    1    a  c
    3    b  c
    """
    check_count("replicates", replicates, minimum=1)
    with progress_bar("Preparing", progress=progress):
        relearner = Relearner.from_learner(data, learner, constraints, missing)
    counts = map_chunks(
        _count_arcs,
        (relearner, Resamples.from_table(relearner.table, seed, shuffle, half)),
        replicates,
        max_chunk_size=relearner.batch_size,
        n_jobs=n_jobs,
        progress=progress,
        label="Bootstrap",
    )
    arcs, usable = reduce(np.add, counts)
    full_sample = Sample(
        relearner.moments, relearner.table, None, relearner.blocks, relearner.between
    )
    return _add_attribute_columns(
        build_strengths_table(arcs, usable, full_sample, relearner.rules), relearner
    )


def _add_attribute_columns(strengths: pd.DataFrame, relearner: Relearner) -> pd.DataFrame:
    """Add the attributes that the learner would set on the averaged graph of the whole table."""
    table, learner = relearner.table, relearner.learner
    if isinstance(learner, Search) and learner.selects_terms(table):
        G = average(strengths)
        select_model(G, table)
        # The kinds orient the undirected links, and terms are selected for the final parents.
        arcs = average(strengths.assign(**build_attribute_columns(G, table.nodes))).edges
        if set(arcs) != set(G.edges):
            G = nx.empty_graph(table.nodes, nx.DiGraph)
            G.add_edges_from(arcs)
            select_model(G, table)
    elif table.levels or table.stated_kinds:
        G = nx.empty_graph(table.nodes, nx.DiGraph)
        nx.set_node_attributes(G, dict(table.stated_kinds), "kind")
    else:
        return strengths
    # A lower threshold admits other arcs, which keep the splines of the search's encoding.
    for u, v in iterate_arcs(relearner.blocks.curved, table.nodes) if relearner.blocks else ():
        if not G.has_edge(u, v) and G.nodes[u].get("kind") not in INDICATOR_KINDS:
            G.add_edge(u, v, curved=True)
    return strengths.assign(**build_attribute_columns(record_levels(G, table), table.nodes))


def _count_arcs(shared: tuple[Relearner, Resamples], numbers: range) -> FloatArray:
    """Return, for each arc, how often it was learned and how often it could have been."""
    relearner, resamples = shared
    samples, _, patterns = relearner.learn_batch(*resamples.draw_batch(numbers))
    is_varying = stack_stds(samples) > 0
    usable = is_varying[:, :, None] & is_varying[:, None, :]
    patterns &= usable
    undirected = patterns & patterns.transpose(0, 2, 1)
    return np.array([patterns.sum(axis=0) - undirected.sum(axis=0) / 2, usable.sum(axis=0)])
