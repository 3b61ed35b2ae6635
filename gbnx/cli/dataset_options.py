"""Conversion of the options and the [data] table to the keywords of `Dataset`."""

from typing import Any

import pandas as pd

from gbnx.cli.options import TableOptions, drop_unset
from gbnx.cli.parsing import normalize_name, normalize_names, split_list, split_pair
from gbnx.data.column_reading import read_column
from gbnx.data.levels import encode_cells
from gbnx.support.errors import find_indices


def build_dataset_options(
    frame: pd.DataFrame, options: TableOptions, stored: dict[str, Any]
) -> dict[str, Any]:
    """Return the keywords, plus `conditions`. `options` override the `stored` [data] table."""
    for name in ("groups", "time"):
        if getattr(options, name) and getattr(options, f"no_{name}"):
            raise ValueError(f"--{name} and --no-{name} contradict each other. Give one.")
    keywords = stored | drop_unset(
        kinds=_parse_kinds(frame, options.kinds or [], stored.get("kinds")),
        groups=False if options.no_groups else normalize_names(options.groups) or None,
        time=False if options.no_time else options.time and normalize_name(options.time),
        lags=0 if options.no_time and options.lags is None else options.lags,
        weights=options.weights and normalize_name(options.weights),
        conditions=options.conditions and normalize_name(options.conditions),
    )
    if ("conditions" in keywords) != ("intervened" in keywords):
        raise ValueError(
            "An experiment needs both a column of conditions (--conditions), and a table "
            '[data.intervened] in the constraints file, with lines such as forced = ["dose"].'
        )
    if "conditions" in keywords:
        keywords["intervened"] = _build_intervention_masks(
            frame, keywords["conditions"], keywords["intervened"]
        )
    return keywords


def _parse_kinds(frame: pd.DataFrame, texts: list[str], stored: Any) -> Any:
    """Return the argument `kinds`, from the `texts` of --kinds and the `stored` [data] value."""
    if len(texts) == 1 and texts[0] in ("auto", "gaussian"):
        return texts[0]
    kinds = dict(stored) if isinstance(stored, dict) else {}
    for text in texts:
        usage = "COLUMN=KIND or COLUMN=FIRST,SECOND,..., or once as auto or gaussian"
        column, kind = split_pair("--kinds", text, frame.columns, usage)
        order: Any = split_list(kind)
        if len(order) > 1 and column in frame and frame[column].dtype.kind in "iuf":
            order = pd.to_numeric(order).tolist()
        kinds[column] = order if len(order) > 1 else kind
    return kinds or None


def _build_intervention_masks(
    frame: pd.DataFrame, column: str, targets_by_condition: dict[str, Any]
) -> dict[str, pd.Series]:
    """Return, for each node, a mask of the rows whose condition in `column` intervenes on it."""
    find_indices([column], frame.columns.tolist(), "a column, but conditions names it")
    cells = read_column(column, frame[column].astype("category"), discrete=True)
    if (is_missing := pd.isna(cells.values)).any():
        raise ValueError(
            f"Data row {is_missing.argmax() + 1} has no condition in {column!r}. Fill it in, "
            "or drop the row."
        )
    masks: dict[str, pd.Series] = {}
    for condition, nodes in targets_by_condition.items():
        (code,) = encode_cells(column, [condition], cells.levels or ())
        rows = pd.Series(cells.values == code, frame.index)
        for node in map(str, nodes if isinstance(nodes, list) else [nodes]):
            masks[node] = rows | masks.get(node, False)
    return masks
