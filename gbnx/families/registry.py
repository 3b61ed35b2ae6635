"""The families by name: registering one, and finding the class that models a node."""

from collections.abc import Hashable

import networkx as nx

from gbnx.data.columns import CONTINUOUS, DISCRETE, KINDS, Kind, Support, check_kind
from gbnx.data.dataset import Dataset
from gbnx.data.levels import are_numbers, match_levels
from gbnx.families.binary import BinaryFamily
from gbnx.families.categorical import CategoricalFamily
from gbnx.families.continuous import NormalFamily
from gbnx.families.count import CountFamily
from gbnx.families.family import Family
from gbnx.families.ordinal import OrdinalFamily
from gbnx.features.terms import is_linear_arc
from gbnx.graphs.attributes import FORM_EDGE_ATTRIBUTES, PARENT_SET
from gbnx.graphs.level_attribute import format_levels, get_node_levels
from gbnx.support.errors import check_choice

__all__ = ["register_family"]

FAMILIES: dict[str, type[Family]] = {
    **dict.fromkeys(CONTINUOUS, NormalFamily),
    "binary": BinaryFamily,
    "categorical": CategoricalFamily,
    "ordinal": OrdinalFamily,
    "count": CountFamily,
}
"""The class of each kind. `data.columns.KINDS` has the same keys."""

_BUILT_IN_KINDS = tuple(FAMILIES)


def register_family[T: type[Family]](family: T) -> T:
    """Make a subclass of `Family` available under its `kind`, and return it.

    The kind can then be used wherever a built-in one can. Registering it again replaces it. A
    process that loads a model with that kind must register it too.

    Examples
    --------
    >>> import gbnx, numpy as np, pandas as pd, scipy.stats, statsmodels.api as sm
    >>> @gbnx.register_family
    ... class Exponential(gbnx.Family):
    ...     kind, link, support = "exponential", "log", gbnx.Support(lower=0, is_open=True)
    ...
    ...     def get_distribution(self, linear_predictor):
    ...         return scipy.stats.expon(scale=np.exp(linear_predictor))
    ...
    ...     def get_glm_family(self):
    ...         return sm.families.Gamma(sm.families.links.Log())
    >>> data = gbnx.Dataset(pd.DataFrame({"wait": [1, 2, 6]}), kinds={"wait": "exponential"})
    >>> model = gbnx.fit(nx.DiGraph({"wait": []}), data)
    >>> print(f"{np.exp(model.nodes['wait']['intercept']):.1f}")
    3.0
    """
    if not (isinstance(family, type) and issubclass(family, Family)):
        raise TypeError(f"family must be a subclass of gbnx.Family, not {family!r}.")
    name = family.__name__
    # On the class, an attribute that it does not set is the inherited property.
    kind, link, support = (
        default if isinstance(value := getattr(family, key), property) else value
        for key, default in {"kind": "", "link": "identity", "support": Support()}.items()
    )
    if not (isinstance(kind, str) and kind) or kind in (*_BUILT_IN_KINDS, "auto"):
        raise ValueError(f"{name}.kind must be a name that gbnx does not use, not {kind!r}.")
    if not isinstance(support, Support) or support.levels or not support.is_ordered:
        raise ValueError(f"{name}.support must be a gbnx.Support without levels, not {support!r}.")
    check_choice(f"{name}.parent_transform", family.parent_transform, CONTINUOUS)
    for method in ("get_distribution", "get_glm_family"):
        if getattr(family, method) is getattr(Family, method):
            raise TypeError(f"{name} must define the method {method}.")
    description = family.description or f"{kind} regression"
    KINDS[kind] = Kind(description, str(link), support, family.parent_transform)
    FAMILIES[kind] = family
    return family


def get_kind(G: nx.DiGraph, node: Hashable) -> str:
    """Return the validated attribute `kind`. A node without one is Gaussian."""
    kind = G.nodes[node].get("kind", "gaussian")
    check_choice(f"The attribute 'kind' of {node!r}", kind, FAMILIES)
    return str(kind)


def create_node_model(G: nx.DiGraph, node: Hashable, table: Dataset) -> Family:
    """Return the unfitted model that `G` specifies for `node`."""
    return FAMILIES[get_kind(G, node)].create_unfitted(G, node, table)


def specifies_linear_gaussian(G: nx.DiGraph, node: Hashable) -> bool:
    """Return whether a fit would make `node` normal, and linear in its parents."""
    return get_kind(G, node) == "gaussian" and all(
        is_linear_arc(G, parent, node) for parent in G.pred[node]
    )


def is_linear_gaussian(G: nx.DiGraph, node: Hashable) -> bool:
    """Return whether the equation that `G` stores for `node` is linear, with normal noise."""
    attributes = G.nodes[node]
    if "fixed" in attributes:  # An intervention made it a constant, whatever its kind.
        return True
    if PARENT_SET not in attributes:  # It was written by hand.
        return specifies_linear_gaussian(G, node)
    return get_kind(G, node) == "gaussian" and not any("term" in e for e in G.pred[node].values())


def read_node_model(G: nx.DiGraph, node: Hashable) -> Family:
    """Return the model of `node` in the fitted graph `G`."""
    kind = "gaussian" if "fixed" in G.nodes[node] else get_kind(G, node)
    return FAMILIES[kind].from_graph(G, node)


def assign_kinds(G: nx.DiGraph, table: Dataset) -> nx.DiGraph:
    """Return a copy of `G` with the `kind` and `levels` that each node has in a fit to `table`.

    The user's `kinds` take precedence over the graph's attributes, and those over the dtype.
    """
    model = G.copy()
    if table.mode == "gaussian":
        for edge in model.edges.values():
            for name in FORM_EDGE_ATTRIBUTES:
                edge.pop(name, None)
    index = {node: j for j, node in enumerate(table.nodes)}
    for node, attributes in model.nodes.items():
        if not (
            attributes or node in table.levels or node in table.two_valued or table.stated_kinds
        ):
            continue
        is_overridden = table.mode == "gaussian" or node in table.stated_kinds
        graph_kind = get_kind(G, node) if "kind" in attributes and not is_overridden else None
        kind = table.kind_of(node, graph_kind)
        levels = table.levels_of(node) if kind in DISCRETE else table.levels.get(node, ())
        check_kind(node, kind, table.values[:, index[node]], levels, node in table.ordered)
        attributes.pop("levels", None)
        if levels:
            attributes["levels"] = format_levels(levels)
        is_stated = "kind" in attributes or node in table.stated_kinds
        if kind != "gaussian" or is_stated or levels or node in table.two_valued:
            attributes["kind"] = kind
    return model


def apply_level_order(G: nx.DiGraph, table: Dataset) -> Dataset:
    """Return `table` with the text levels of each ordinal node in the order that `G` gives them."""
    for node, levels in table.levels.items():
        attributes = G.nodes.get(node, {})
        is_stated = node in table.stated_kinds or node in table.ordered or table.mode == "gaussian"
        has_order = attributes.get("kind") == "ordinal" and "levels" in attributes
        if has_order and not (is_stated or are_numbers(levels)):
            order = get_node_levels(G, node)
            table.recoded({node: order})  # Raises an error for a level that the graph lacks.
            observed = sorted(set(match_levels(levels, order)))
            table = table.recoded({node: tuple(order[i] for i in observed)})
            table = table.replace(ordered={*table.ordered, node})
    return table
