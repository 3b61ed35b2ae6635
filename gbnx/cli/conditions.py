"""Parsing of the conditions of --given, --do and --probability, and of an effect's contrast."""

import contextlib
import math
import re
from collections.abc import Hashable, Iterable, Mapping
from itertools import compress
from typing import Any

import networkx as nx
import numpy as np
from typer import BadParameter

from gbnx.cli.options import drop_unset
from gbnx.cli.parsing import normalize_name, split_list
from gbnx.data.columns import DISCRETE, KINDS
from gbnx.data.levels import Level, Levels, are_numbers, encode_cells, fold_case, get_level_values
from gbnx.graphs.level_attribute import get_node_levels
from gbnx.support.errors import join_names

_OPERATOR = re.compile(r"\s*(<=?|>=?|==?)\s*")


def parse_conditions(
    flag: str, texts: Iterable[str] | None, model: nx.DiGraph
) -> dict[Hashable, Any]:
    """Return each node's value, level, set of levels or ``(low, high)``, as `query` takes them.

    Several intervals, or several sets, of one node are intersected.
    """
    conditions: dict[Hashable, Any] = {}
    for text in texts or ():
        node, condition = _parse_condition(flag, text, model)
        previous = conditions.get(node, condition)
        if flag == "--do" and isinstance(condition, tuple | set):
            raise ValueError(f"--do sets {node!r} to one value or level. Did you mean --given?")
        is_exact = flag == "--probability" and isinstance(condition, float)
        if is_exact and not (get_node_levels(model, node) or _is_integer_valued(model, node)):
            raise ValueError(
                f"An exact value has no probability. Give --probability an interval, such as "
                f"'{node}>{condition:g}' or '{node}={condition:g}..{condition + 1:g}'."
            )
        if isinstance(condition, tuple) and isinstance(previous, tuple):
            condition = max(condition[0], previous[0]), min(condition[1], previous[1])
        elif isinstance(condition, set) and isinstance(previous, set):
            condition &= previous
        elif previous != condition:
            raise ValueError(f"{flag} names {node!r} twice. Give it one value.")
        conditions[node] = condition
    return conditions


def _parse_condition(flag: str, text: str, model: nx.DiGraph) -> tuple[Hashable, Any]:
    """Split `text` at the last operator that follows a node, since names can contain operators."""
    splits = [
        (text[:i] if text[:i] in model else normalize_name(text[:i]), match[1], text[match.end() :])
        for i in range(len(text), 0, -1)
        if (match := _OPERATOR.match(text, i))
    ]
    if not splits:
        raise ValueError(f"Write {flag} like x=1, 'x<1' or x=0..1, not {text!r}.")
    for node, relation, value in splits:
        column = model.nodes[node].get("level_of") if node in model else None
        if column and (relation, value.strip()) == ("=", "1"):  # Format version 1: site=B=1.
            return column, node.removeprefix(f"{column}=")
        if node in model:
            return node, _parse_operand(model, node, relation, normalize_name(value))
    return splits[-1][0], normalize_name(splits[-1][2])  # The library resolves or rejects the name.


def _parse_operand(model: nx.DiGraph, node: str, relation: str, text: str) -> Any:
    """Return the value, or the interval of values, of `node` that stand in `relation` to `text`."""
    levels, is_equality = get_node_levels(model, node), relation[0] == "="
    if is_equality and _is_level_name(text, levels):
        return text
    if model.nodes[node].get("kind") in DISCRETE:
        return _select_levels(model, node, relation, text)
    if is_equality and ".." not in text:
        if isinstance(value := _parse_value(text, levels), str):
            choices = f", or one of {join_names(levels)}" if levels else ""
            raise ValueError(
                f"The value of {node!r} must be a number such as 1.5{choices}, not {text!r}."
            )
        return value
    low, high = _parse_interval(node, relation, text, ())
    if "=" not in relation and _is_integer_valued(model, node):  # `query` includes the bounds.
        return float(np.floor(low)) + 0.5, float(np.ceil(high)) - 0.5
    return low, high


def _select_levels(model: nx.DiGraph, node: str, relation: str, text: str) -> Level | set[Level]:
    """Return one level, or the set of levels that a list, a range or a comparison selects."""
    levels = get_node_levels(model, node)
    values = get_level_values(levels)
    if relation[0] == "=" and ".." not in text:
        items = [_parse_value(item, levels) for item in split_list(text)]
        selected = set(compress(levels, np.isin(values, encode_cells(node, items, levels))))
        return selected.pop() if len(items) == 1 else selected
    if model.nodes[node]["kind"] == "categorical" and not are_numbers(levels):
        raise ValueError(
            f"The levels of {node!r} have no order. List those that you mean, as in "
            f"'{node}={levels[0]},{levels[1]}'."
        )
    low, high = _parse_interval(node, relation, text, levels)
    is_below = np.less_equal if "=" in relation else np.less
    return set(compress(levels, is_below(low, values) & is_below(values, high)))


def _parse_interval(node: str, relation: str, text: str, levels: Levels) -> tuple[float, float]:
    """Return the bounds of a comparison, or of ``low..high``. A bound may name one of `levels`."""
    if relation[0] != "=":
        bound = _parse_bound(node, text, levels)
        return (-math.inf, bound) if relation[0] == "<" else (bound, math.inf)
    # 0...5 could end at 5 or at 0.5, so it is not split, and is refused as no number.
    low, _, high = (text, "", "") if "..." in text else text.partition("..")
    return (
        _parse_bound(node, low, levels) if low else -math.inf,
        _parse_bound(node, high, levels) if high else math.inf,
    )


def _parse_bound(node: str, text: str, levels: Levels) -> float:
    """Return the number that `text` is, or that represents the level that it names."""
    value = _parse_value(text, levels, allow_infinite=True)
    # Beyond two, the numbers that represent named levels would mean nothing to the user.
    if isinstance(value, float) and (len(levels) <= 2 or are_numbers(levels)):
        return value
    if not levels:
        raise ValueError(f"The value of {node!r} must be a number such as 1.5, not {text!r}.")
    return float(encode_cells(node, [value], levels)[0])


def _parse_value(text: str, levels: Levels, allow_infinite: bool = False) -> str | float:
    """Return `text` as a number, unless it is none or is the name of one of `levels`."""
    with contextlib.suppress(ValueError):
        value = float(text)
        is_number = math.isfinite(value) or (allow_infinite and math.isinf(value))
        if is_number and not _is_level_name(text, levels):
            return value
    return text


def _is_level_name(text: str, levels: Levels) -> bool:
    return not are_numbers(levels) and fold_case(text) in map(fold_case, levels)


def _is_integer_valued(model: nx.DiGraph, node: Hashable) -> bool:
    kind = model.nodes[node].get("kind")
    return kind in KINDS and KINDS[kind].support.is_integer


def parse_effect_options(
    levels: Mapping[Any, Any], cause: Any, outcome: Any, contrast: str | None, level: str | None
) -> dict[str, Any]:
    """Return the keywords for --contrast and --outcome-level, given the columns' `levels`."""
    if contrast is not None and len(split_list(contrast)) != 2:
        raise BadParameter(f"Write --contrast as FROM,TO, such as 0,1, not {contrast!r}.")
    return drop_unset(
        contrast=contrast
        and tuple(_parse_value(item, levels.get(cause, ())) for item in split_list(contrast)),
        outcome_level=level and _parse_value(level, levels.get(outcome, ())),
    )
