"""The moments of a table, merged from chunks that may each hold only some of a column's levels."""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gbnx.data.blocks import Blocks, ExtraColumnLabel, compute_count_inflation
from gbnx.data.correlations import Scatter
from gbnx.data.dataset import TableLike, as_dataset
from gbnx.data.frames import as_frame
from gbnx.data.levels import (
    Level,
    Levels,
    get_level_values,
    infer_levels,
    match_levels,
    validate_levels,
)
from gbnx.data.samples import Sample
from gbnx.support.encodings import build_indicators, compute_interval_means
from gbnx.support.errors import check_choice, find_indices, join_names
from gbnx.support.types import FloatArray, Missing

type Label = tuple[Hashable, Level | None]
"""A node, with the level that a column indicates, or with None if the node is numeric."""


class ChunkSummary(NamedTuple):
    """The `scatter` of some rows, with an indicator for each level. `dtypes` are the nodes'."""

    labels: list[Label]
    dtypes: dict[Hashable, object]
    scatter: Scatter

    def expand_scatter(self, labels: list[Label]) -> Scatter:
        """Return the scatter of the columns `labels`. Those that the rows lack are zero."""
        if labels == self.labels:
            return self.scatter
        indices = find_indices(self.labels, labels, "a column")
        mean, products = np.zeros(len(labels)), np.zeros((len(labels), len(labels)))
        mean[indices], products[np.ix_(indices, indices)] = self.scatter.mean, self.scatter.products
        return Scatter(self.scatter.rows, mean, products)

    @property
    def discrete_nodes(self) -> set[Hashable]:
        return {node for node, level in self.labels if level is not None}


def summarize_chunk(index: int, chunk: TableLike, missing: Missing) -> ChunkSummary | None:
    """Validate and reduce `chunk`, or return None if it has no complete row.

    Only at `index` 0 is text checked for being a category: in a short last chunk, levels would look
    like identifiers.
    """
    check_choice("For chunks, missing", missing, ("error", "drop"))
    frame = as_frame(chunk)
    table = as_dataset(
        frame.dropna() if missing == "drop" else frame, discrete=frame.columns if index else ()
    )
    if not len(table):
        return None
    labels = [(node, level) for node in table.nodes for level in table.levels.get(node, [None])]
    values = table.values
    if table.levels:
        blocks = [
            build_indicators(cells, get_level_values(table.levels[v]))
            if v in table.levels
            else cells
            for v, cells in zip(table.nodes, values.T, strict=True)
        ]
        values = np.vstack(blocks).T
    dtypes = dict(zip(table.nodes, frame.dtypes.tolist(), strict=True))
    return ChunkSummary(labels, dtypes, Scatter.from_rows(values))


def merge_chunks(
    chunks: Iterable[ChunkSummary | None],
) -> tuple[Sample, dict[Hashable, Levels]]:
    """Return the sample of all the rows, and the levels of its nodes."""
    total = None
    for number, chunk in enumerate(chunks, start=1):
        if chunk is not None:
            total = chunk if total is None else _merge_pair(total, chunk, number)
    if total is None:
        raise ValueError("The table has no rows.")
    if not total.discrete_nodes:
        return Sample(total.scatter.to_correlations(tuple(total.dtypes))), {}
    return _encode_levels(total)


def _merge_pair(total: ChunkSummary, chunk: ChunkSummary, number: int) -> ChunkSummary:
    """Add `chunk`, whose `number` is for messages, to the `total` of the earlier ones."""
    if differing := total.dtypes.keys() ^ chunk.dtypes.keys():
        raise ValueError(
            f"Chunk {number} and the first chunk differ in the columns "
            f"{join_names(differing)}. Give every chunk the same columns."
        )
    if differing := total.discrete_nodes ^ chunk.discrete_nodes:
        raise ValueError(
            f"{join_names(differing)} holds numbers in one chunk and text or categories in "
            f"another, as of chunk {number}. Read every chunk with the same dtypes."
        )
    changed = [v for v in total.discrete_nodes if total.dtypes[v] != chunk.dtypes[v]]
    if ordered := [v for v in changed if getattr(total.dtypes[v], "ordered", False)]:
        raise ValueError(
            f"Chunk {number} and the first chunk order the levels of {join_names(ordered)} "
            "differently. Give every chunk the same ordered categories."
        )
    labels = list(dict.fromkeys(total.labels + chunk.labels))
    scatter = total.expand_scatter(labels).merge_with(chunk.expand_scatter(labels))
    return ChunkSummary(labels, total.dtypes | dict.fromkeys(changed), scatter)


def _encode_levels(total: ChunkSummary) -> tuple[Sample, dict[Hashable, Levels]]:
    """Convert the indicators to one number for each node, and to the blocks of a search.

    Each conversion is linear: a matrix with a column for each of ``total.labels``.
    """
    nodes, scatter = tuple(total.dtypes), total.scatter
    size, identity = len(nodes), np.eye(len(total.labels))
    numeric_maps, block_maps, indicator_maps, levels = [], [], {}, {}
    cells_by_node: dict[Hashable, dict[int, Level | None]] = {node: {} for node in nodes}
    for i, (node, level) in enumerate(total.labels):
        cells_by_node[node][i] = level
    for j, node in enumerate(nodes):
        cells = cells_by_node[node]
        numeric_map = block_map = identity[list(cells)]
        if None not in cells.values():
            cell_counts = [
                (cell, round(scatter.rows * scatter.mean[i])) for i, cell in cells.items()
            ]
            node_levels, is_ordered = infer_levels(cell_counts, total.dtypes[node])
            levels[node] = validate_levels(node, node_levels)
            codes = match_levels(cells.values(), levels[node])
            indicator_maps[j] = block_map = np.eye(len(node_levels))[:, codes] @ block_map
            numeric_map = get_level_values(levels[node]) @ block_map
            if len(block_map) > 2 and is_ordered:
                block_map = compute_interval_means(block_map @ scatter.mean)[None] @ block_map
            elif len(block_map) > 1:
                block_map = block_map[1:]
        numeric_maps.append(numeric_map)
        block_maps.append(block_map)

    def transform_scatter(maps: Iterable[FloatArray]) -> Scatter:
        matrix = np.vstack(list(maps))
        return Scatter(scatter.rows, matrix @ scatter.mean, matrix @ scatter.products @ matrix.T)

    moments = transform_scatter(numeric_maps).to_correlations(nodes)
    level_counts = np.array(list(map(len, levels.values())))
    if level_counts.max() <= 2:
        return Sample(moments), levels
    widths = np.array([len(block_map) for block_map in block_maps])
    labels = tuple(
        ExtraColumnLabel(node, i) if i else node
        for node, width in zip(nodes, widths, strict=True)
        for i in range(width)
    )
    discrete = list(indicator_maps)
    rows, shares, products = transform_scatter(indicator_maps.values())
    counts = (products + rows * np.outer(shares, shares)).round().clip(0)
    inflation, is_indicators = np.ones((size, size)), np.zeros(size, np.bool_)
    inflation[np.ix_(discrete, discrete)] = compute_count_inflation(
        counts, level_counts.cumsum() - level_counts, rows
    )
    is_indicators[discrete] = level_counts == widths[discrete] + 1
    blocks = replace(
        Blocks.from_moments(moments),
        moments=transform_scatter(block_maps).to_correlations(labels),
        start=widths.cumsum() - widths,
        width=np.tile(widths, (size, 1)),
        indicators=is_indicators,
        inflation=inflation,
    )
    return Sample(moments, encoded_blocks=blocks), levels
