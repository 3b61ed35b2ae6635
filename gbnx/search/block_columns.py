"""The columns of a mixed table's strengths that record the correlations of blocks."""

import json
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from gbnx.data.blocks import Blocks
from gbnx.scores.block_kernels import RIDGE
from gbnx.support.types import FloatArray, IntArray

BLOCK_COLUMNS = ("from_columns", "to_columns", "correlations")
_JSON_DIGITS = 8  # The rounding error must stay well below `RIDGE`.


def build_block_columns(blocks: Blocks, tails: IntArray, heads: IntArray) -> dict[str, Any]:
    """Return each pair's `correlation`, and `BLOCK_COLUMNS` if any block has several columns.

    Each block is first whitened, so that only pairs need recording. For a categorical node,
    `correlation` is the largest canonical correlation.
    """
    max_width, node_widths = blocks.width.max(axis=0), blocks.width.diagonal()
    if max_width.max() == 1:
        return {"correlation": blocks.moments.matrix[tails, heads]}
    whitened = blocks.moments.matrix + RIDGE * np.eye(max_width.sum())
    slices = _build_slices(max_width)
    for block_slice in slices:
        inverse = np.linalg.inv(np.linalg.cholesky(whitened[block_slice, block_slice]))
        whitened[block_slice] = inverse @ whitened[block_slice]
        whitened[:, block_slice] = whitened[:, block_slice] @ inverse.T
    pair_correlations = whitened[np.ix_(blocks.start, blocks.start)]
    texts = np.full(pair_correlations.shape, None)
    for u, v in np.argwhere(np.triu(np.outer(max_width, max_width) > 1, 1)).tolist():
        cells = whitened[slices[u], slices[v]]
        texts[u, v] = json.dumps(cells.round(_JSON_DIGITS).tolist(), separators=(",", ":"))
        if node_widths[u] * node_widths[v] > 1:
            pair_correlations[u, v] = pair_correlations[v, u] = np.linalg.norm(
                cells[: node_widths[u], : node_widths[v]], 2
            )
    return {
        "correlation": pair_correlations[tails, heads],
        "from_columns": blocks.width[heads, tails],
        "to_columns": node_widths[heads],
        "correlations": texts[tails, heads],
    }


def read_block_columns(
    table: pd.DataFrame, tails: IntArray, heads: IntArray, pair_correlations: FloatArray
) -> tuple[FloatArray, IntArray]:
    """Return the correlation matrix and the block widths that `build_block_columns` recorded."""
    width = np.ones(pair_correlations.shape, np.int64)
    try:
        width[heads, tails], width[heads, heads] = table["from_columns"], table["to_columns"]
        max_width = width.max(axis=0)
        start = max_width.cumsum() - max_width
        matrix = np.eye(max_width.sum())
        matrix[np.ix_(start, start)] = pair_correlations
        slices, texts = _build_slices(max_width), table["correlations"].to_numpy(object)
        for row in np.flatnonzero(pd.notna(texts)).tolist():
            u, v = tails[row], heads[row]
            # A selection of the nodes may need fewer columns.
            cells = np.array(json.loads(texts[row]), np.float64)[: max_width[u], : max_width[v]]
            matrix[slices[u], slices[v]], matrix[slices[v], slices[u]] = cells, cells.T
    except ValueError, TypeError, IndexError:
        raise ValueError(
            f"The columns {', '.join(BLOCK_COLUMNS)} of the strengths are not as bootstrap wrote "
            "them. Run it again, or pass a threshold."
        ) from None
    return matrix, width


def _build_slices(widths: IntArray) -> list[slice]:
    """Return the columns of each of consecutive blocks."""
    return [slice(*bounds) for bounds in pairwise([0, *widths.cumsum().tolist()])]
