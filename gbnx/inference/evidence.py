"""Parsing and validating the arguments that name nodes, such as ``given`` and ``do``."""

import math
import numbers
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
import pandas as pd

from gbnx.data.levels import are_numbers, encode_cells, get_level_values
from gbnx.families.network import Network
from gbnx.support.errors import find_indices, join_names, parse_names
from gbnx.support.types import BoolArray, FloatArray, IntArray, Nodes

type Values = Mapping[Any, Any] | pd.Series
type Predicate = Callable[[pd.DataFrame], Any]
type Given = Values | Predicate | Sequence[Values | Predicate] | None
type Regions = dict[int, Region]

IN_GRAPH = "a node of the graph"
IN_QUERY = "among the nodes of this query"


class Region(NamedTuple):
    """A set of values: a closed interval, or the numbers that represent some `levels`.

    The interval of an integer-valued node has integer or infinite ends.
    """

    low: float = -math.inf
    high: float = math.inf
    levels: frozenset[float] | None = None

    @property
    def is_empty(self) -> bool:
        """Whether the set has no member."""
        return self.low > self.high if self.levels is None else not self.levels

    def contains(self, values: FloatArray) -> BoolArray:
        """Return which `values` belong to the set."""
        if self.levels is None:
            return (self.low <= values) & (values <= self.high)
        return np.isin(values, list(self.levels))

    def intersect(self, other: Region) -> Region:
        """Return the intersection with another region of the same node."""
        levels = None if self.levels is None else self.levels.intersection(other.levels or ())
        return Region(max(self.low, other.low), min(self.high, other.high), levels)


class Evidence(NamedTuple):
    """The parsed argument ``given``. Nodes are indices, in increasing order."""

    observed: IntArray
    values: FloatArray
    regions: Regions
    predicates: tuple[Predicate, ...] = ()


def parse_nodes(names: object, nodes: Nodes) -> IntArray:
    """Return the distinct indices of one name or several, or of all `nodes` for None."""
    if names is None:
        return np.arange(len(nodes))
    if not (indices := find_indices(parse_names(names, nodes), nodes, IN_GRAPH)):
        raise ValueError("Name at least one node, or pass None for all of them.")
    return np.array(list(dict.fromkeys(indices)), np.int64)


def parse_quantile_levels(q: float | Iterable[float]) -> FloatArray:
    """Return the probabilities of one quantile or several, as an array."""
    levels = np.array(list(q) if isinstance(q, Iterable) else [q])
    if levels.dtype.kind != "f" or levels.ndim > 1 or not ((levels > 0) & (levels < 1)).all():
        raise ValueError(f"Quantile levels must lie strictly between 0 and 1, not {q!r}.")
    return levels.astype(float)


def expand_indicators(argument: Any, G: nx.DiGraph) -> Any:
    """Replace each level in a dict by the 0/1 nodes, such as "site=B", that version 0.1 made."""
    if not isinstance(argument, Mapping):
        return argument
    expanded: dict[Hashable, Any] = {}
    for name, value in argument.items():
        sources = () if name in G else G.nodes(data="level_of")
        if indicators := [node for node, source in sources if source == name]:
            levels = [str(node).removeprefix(f"{name}=") for node in indicators]
            (code,) = encode_cells(
                name, [value], (*levels, G.nodes[indicators[0]].get("reference"))
            )
            expanded |= {node: float(i == code) for i, node in enumerate(indicators)}
        else:
            expanded[name] = value
    return expanded


def parse_do(do: Values | None, G: nx.DiGraph, network: Network) -> tuple[IntArray, FloatArray]:
    """Return the indices of the intervened nodes, and their values."""
    items = _index_items({} if do is None else expand_indicators(do, G), "do", network.nodes)
    values = [parse_value(value, network.nodes[v], network, "do") for v, value in items.items()]
    return np.array(list(items), np.int64), np.array(values, np.float64)


def parse_given(given: Given, G: nx.DiGraph, network: Network, intervened: IntArray) -> Evidence:
    """Sort `given` into its types of evidence. `intervened` are the nodes in ``do``."""
    nodes = network.nodes
    parts = [] if given is None else given if isinstance(given, list | tuple) else [given]
    items: dict[int, Any] = {}
    for part in parts:
        new_items = (
            {} if callable(part) else _index_items(expand_indicators(part, G), "given", nodes)
        )
        if repeated := new_items.keys() & items.keys():
            raise ValueError(f"{nodes[min(repeated)]!r} is in given twice. State it once.")
        items |= new_items
    if conflicts := [nodes[v] for v in intervened.tolist() if v in items]:
        raise ValueError(
            f"Both given and do name {join_names(conflicts)}. A node is either observed or set: "
            "choose one."
        )
    points, regions = {}, {}
    for v, value in sorted(items.items()):
        if isinstance(value, float) and math.isfinite(value) and nodes[v] not in network.kinds:
            points[v] = value  # The usual case, which thousands of nodes may have.
        elif not _is_collection(value):
            points[v] = parse_value(value, nodes[v], network, "given")
        elif (region := _parse_region(value, nodes[v], network)).is_empty:
            raise ValueError(
                f"The evidence is impossible: {value!r} holds no "
                f"{'value' if region.levels is None else 'level'} of {nodes[v]!r}, which is "
                f"{network.supports[nodes[v]]}."
            )
        elif region != Region(network.supports[nodes[v]].lower, network.supports[nodes[v]].upper):
            regions[v] = region
    observed, values = np.array(list(points), np.int64), np.array(list(points.values()), np.float64)
    return Evidence(observed, values, regions, tuple(filter(callable, parts)))


def parse_event(box: Values, nodes: Nodes, network: Network) -> Regions:
    """Return the regions of an event, by index in `nodes`. They may be empty."""
    items = _index_items(box, "The event", nodes, IN_QUERY)
    return {index: _parse_region(value, nodes[index], network) for index, value in items.items()}


def parse_value(value: Any, node: Hashable, network: Network, parameter: str) -> float:
    """Return the number for one value or level of `node`, passed in the argument `parameter`."""
    subject, levels = f"In {parameter}, the value of {node!r}", network.levels.get(node, ())
    if levels and (node in network.discrete or isinstance(value, str)):
        if not pd.api.types.is_scalar(value) or pd.isna(value):
            raise ValueError(
                f"{subject} must be one of its levels, {join_names(levels)}, not {value!r}."
            )
        return float(encode_cells(node, [value], levels)[0])
    number = _parse_number(value, subject)
    if node in network.kinds and not network.supports[node].contains(number):
        raise ValueError(
            f"{subject} cannot be {number:.12g}, since a {network.kinds[node]} node is "
            f"{network.supports[node]}."
        )
    return number


def make_no_levels_error(node: Hashable, network: Network) -> ValueError:
    """Return the error for the probabilities of the levels of a numeric node."""
    if network.supports[node].is_integer:
        return ValueError(
            f"{node!r} is integer-valued, and has no list of levels. Use "
            f"probability({{{node!r}: value}}), or a (low, high) pair."
        )
    if node in network.levels:
        return ValueError(
            f"The model treats {node!r} as a number, so its levels have no probability. Fit it as "
            "a binary or ordinal node, or ask for its mean."
        )
    return ValueError(
        f"{node!r} is continuous, and has no levels. Use probability({{{node!r}: (low, high)}}), "
        "or fit it as binary, categorical or ordinal."
    )


def _parse_region(argument: Any, node: Hashable, network: Network) -> Region:
    """Return the part of the support of `node` that `argument` names.

    An integer-valued node may also be given one value, or a pair of equal ends.
    """
    support = network.supports[node]
    if node in network.discrete:
        return Region(levels=frozenset(_parse_level_set(argument, node, network).tolist()))
    if node in network.levels and not _is_collection(argument):
        raise make_no_levels_error(node, network)
    if support.is_integer and not _is_collection(argument):
        argument = (_parse_number(argument, f"The value of {node!r}"),) * 2
    interval = _parse_interval(argument, node, allow_point=support.is_integer)
    if support.is_integer:
        interval = Region(np.ceil(interval.low), np.floor(interval.high))
    return interval.intersect(Region(support.lower, support.upper))


def _parse_level_set(argument: Any, node: Hashable, network: Network) -> FloatArray:
    """Return the numbers for a level, a set or list of them, or a (low, high) range."""
    levels = network.levels[node]
    members = list(argument) if _is_collection(argument) else [argument]
    has_open_end = any(member is None for member in members)
    is_range = _is_pair(argument) and (isinstance(argument, tuple) or has_open_end)
    if is_range and (network.supports[node].is_ordered or are_numbers(levels)):
        ends = [
            encode_cells(node, [end], levels)[0] if isinstance(end, str) else end for end in members
        ]
        values = get_level_values(levels)
        return values[_parse_interval(ends, node, allow_point=True).contains(values)]
    if has_open_end:
        raise ValueError(
            f"{argument!r} is no range of the levels of {node!r}. A range is a (low, high) pair of "
            f"levels that have an order. Name a set of them instead, from {join_names(levels)}."
        )
    return encode_cells(node, members, levels)


def _parse_interval(pair: Any, node: Hashable, *, allow_point: bool) -> Region:
    if not _is_pair(pair):
        raise ValueError(
            f"The interval of {node!r} must be a (low, high) pair, with None for an open end, "
            f"not {pair!r}."
        )
    low, high = (
        default if end is None else _parse_number(end, f"Each end for {node!r}", is_end=True)
        for end, default in zip(pair, (-math.inf, math.inf), strict=True)
    )
    if low > high or (low == high and not (allow_point and math.isfinite(low))):
        raise ValueError(
            f"The interval ({low:g}, {high:g}) of {node!r} is empty. Put the lower end first; "
            "evidence of one exact value is a plain number."
        )
    return Region(low, high)


def _parse_number(value: Any, subject: str, *, is_end: bool = False) -> float:
    """Return `value` as a float. Only the end of an interval may be infinite."""
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
    if isinstance(value, numbers.Real) and (math.isfinite(value) or (is_end and math.isinf(value))):
        return float(value)
    if is_end:
        raise ValueError(f"{subject} must be a number, not {value!r}. An open end is None.")
    is_missing = pd.api.types.is_scalar(value) and pd.isna(value)
    hint = " Leave out a node whose value is not known." if is_missing else ""
    raise ValueError(f"{subject} must be a finite number, not {value!r}.{hint}")


def _index_items(
    values: Any, parameter: str, nodes: Nodes, scope: str = IN_GRAPH
) -> dict[int, Any]:
    """Return the items of the argument `parameter`, keyed by the index of their node."""
    if not isinstance(values, Mapping | pd.Series):
        raise TypeError(f"{parameter} must be a dict by node, not a {type(values).__name__}.")
    by_node = dict(values.items())
    return dict(zip(find_indices(by_node, nodes, scope), by_node.values(), strict=True))


def _is_collection(value: Any) -> bool:
    return isinstance(value, tuple | list | AbstractSet) or (
        isinstance(value, np.ndarray) and value.ndim > 0
    )


def _is_pair(value: Any) -> bool:
    return _is_collection(value) and len(value) == 2 and not isinstance(value, AbstractSet)
