"""The table of a fitted network's parameters, with standard errors and confidence intervals."""

import html
import os
from collections.abc import Hashable, Mapping
from itertools import zip_longest
from typing import Any, ClassVar

import networkx as nx
import numpy as np
import pandas as pd
lazy from scipy.special import chdtri, stdtr, stdtrit

from gbnx.data.columns import CONTINUOUS
from gbnx.families.network import Network
from gbnx.families.parameter_draws import Posterior
from gbnx.families.registry import is_linear_gaussian, read_node_model
from gbnx.fitting import table_export
from gbnx.fitting.equations import format_equation, format_term_label, list_terms
from gbnx.fitting.standardization import compute_standardizing_factors
from gbnx.graphs.arrays import sort_topologically
from gbnx.support.files import write_atomically
from gbnx.support.types import FloatArray, Nodes

__all__ = ["Summary", "format_equation", "summary"]

_MAX_PRINTED_EQUATIONS = 30
_ROW_FIELDS = [
    "node",
    "term",
    "parent",
    "label",
    "level",
    "scale",
    "estimate",
    "std_error",
    "df",
    "method",
]
_NUMBER_COLUMNS = ("estimate", "std_error", "lower", "upper", "p_value")


class Summary(pd.DataFrame):
    """The table that `summary` returns. Anything derived from it is a plain DataFrame.

    Attributes
    ----------
    equations
        The network as text, a line per node with parents first. It is printed above the table.
    """

    _metadata: ClassVar[list[str]] = ["equations"]
    equations: str = ""

    def __deepcopy__(self, memo: object = None) -> Summary:
        copied = Summary(self.copy())
        copied.equations = self.equations
        return copied

    def formatted(self) -> pd.DataFrame:
        """Return the cells as text, with no more digits than each interval supports.

        What does not apply is blank, and a small p-value is "<0.001".
        """
        return table_export.format_cells(self)

    def to_latex(self, buf: Any = None, **options: Any) -> Any:
        """Return the `formatted` table for LaTeX's booktabs, or write it to `buf`.

        Names stay text. The `options` are those of pandas, such as `caption` and `columns`.
        """
        text = self.formatted()[options.pop("columns", None) or self._list_exported_columns()]
        defaults = {
            "index": False,
            "header": [name.replace("_", " ") for name in text],
            "column_format": "l" * options.get("index", False) + table_export.get_alignment(text),
        }
        latex = table_export.escape_latex(text).to_latex(**defaults | options | {"escape": False})
        return _write_text(latex, buf)

    def to_markdown(self, buf: Any = None, *, columns: list[str] | None = None) -> Any:
        """Return the `formatted` table, or some of its `columns`, in Markdown, or write it."""
        return _write_text(
            table_export.format_markdown(
                self.formatted()[columns or self._list_exported_columns()]
            ),
            buf,
        )

    def _list_exported_columns(self) -> list[str]:
        """Return the columns, except the empty ones and those that `label` repeats."""
        repeated = ("term", "parent") if "label" in self else ()
        return [name for name in self if name not in repeated and self[name].notna().any()]

    def _list_printed_equations(self) -> list[str]:
        lines = self.equations.splitlines()
        if len(lines) > _MAX_PRINTED_EQUATIONS:
            lines[_MAX_PRINTED_EQUATIONS:] = [
                f"... and {len(lines) - _MAX_PRINTED_EQUATIONS:,} more in .equations"
            ]
        return lines

    def _repr_html_(self) -> str | None:
        if (table := super()._repr_html_()) is None:
            return None
        text = html.escape("\n".join(self._list_printed_equations()))
        return f"<pre>{text}</pre>\n{table}"

    def __repr__(self) -> str:
        # pandas would hide the middle columns, which hold the estimates.
        table = (
            pd.DataFrame(self)
            .replace({None: ""})
            .to_string(
                float_format="{:.4g}".format, na_rep="", max_rows=pd.get_option("display.max_rows")
            )
        )
        return "\n".join([*self._list_printed_equations(), "", table])


def _write_text(text: str, buf: Any) -> str | None:
    if buf is None:
        return text
    if isinstance(buf, str | os.PathLike):
        write_atomically(buf, text)
    else:
        buf.write(text)
    return None


def summary(
    model: nx.DiGraph | Posterior, *, level: float = 0.95, standardised: bool = False
) -> Summary:
    """Return a row for each parameter of a fitted network, with its uncertainty.

    Parameters
    ----------
    model
        A fitted graph, or a `Posterior`, whose intervals are quantiles of its draws.
    level
        The coverage of the intervals.
    standardised
        Add the column `standardised`: each coefficient in sds of the node, and a slope per sd of
        the parent. The sds are those that the network implies, on each node's scale.

    Returns
    -------
    Summary
        A DataFrame with the columns `node`, `term` ("intercept", "coefficient" or "sigma"),
        `parent`, `estimate`, `std_error`, `lower`, `upper` and `p_value`. Its attribute
        `equations` is the same network as text. What an estimator does not provide is NaN.

        Unless the network is linear and Gaussian, a `term` can also be a "cutpoint", an
        "interaction" or a "dispersion", and there are more columns. `label` names the term, as
        "log(x)", "site[B]" or "x[at 2.5]", which is a curve's height above its first knot. `scale`
        is that of the estimate, such as "identity", "log", "sqrt" or "log odds". Log odds are of
        the node's `level` against its first, or for an ordinal node of any higher level, and their
        coefficients have an `odds_ratio`, from `odds_lower` to `odds_upper`.

    Notes
    -----
    Intervals and p-values take the graph as given. If it was learned from the same rows, they are
    too optimistic; `estimate_effect` accounts for the search.

    Examples
    --------
    >>> import gbnx
    >>> data = pd.DataFrame({"x": [0, 1, 2, 3, 4], "y": [1.1, 2.9, 5.2, 6.8, 9.1]})
    >>> table = summary(gbnx.fit(nx.DiGraph([("x", "y")]), data))
    >>> print(table.equations)
    x = 2 + noise (sd 1.581)
    y = 1.04 + 1.99 x + noise (sd 0.1889)
    >>> table.query("term == 'coefficient'").round(3)
      node         term parent  estimate  std_error  lower  upper  p_value
    3    y  coefficient      x      1.99       0.06    1.8   2.18      0.0
    """
    tail = compute_tail_probability(level)
    graph = model.model if isinstance(model, Posterior) else model
    network, order = Network.from_model(model), sort_topologically(graph)
    rows = [row for node in order for row in _list_parameters(graph, node)]
    table = pd.DataFrame(rows, columns=_ROW_FIELDS, dtype=object).astype({"term": str})
    estimate, error, df = table[["estimate", "std_error", "df"]].to_numpy(np.float64).T
    if isinstance(model, Posterior):
        uncertainty = _compute_credible_intervals(network, graph, order, tail)
    else:
        is_sigma, methods = (table["term"] == "sigma").to_numpy(), table["method"].to_numpy()
        uncertainty = compute_confidence_intervals(estimate, error, df, is_sigma, methods, tail)
    numbers = dict(zip(_NUMBER_COLUMNS, (estimate, *uncertainty), strict=True))
    is_coefficient = (table["term"] == "coefficient").to_numpy()
    if (is_log_odds := (table["scale"] == "log odds").to_numpy()).any():
        log_odds = np.where(is_log_odds & is_coefficient, [estimate, *uncertainty[1:3]], np.nan)
        with np.errstate(over="ignore"):
            numbers["odds_ratio"], numbers["odds_lower"], numbers["odds_upper"] = np.exp(log_odds)
    if standardised:
        factors = {arc: iter(v) for arc, v in compute_standardizing_factors(graph).items()}
        numbers["standardised"] = estimate * [
            next(factors[parent, node]) if term == "coefficient" else np.nan
            for node, term, parent, *_ in rows
        ]
    result = Summary(table.loc[:, : "scale" if network.families else "parent"].assign(**numbers))
    result.equations = "\n".join(format_equation(graph, node) for node in order)
    return result


def _list_parameters(G: nx.DiGraph, node: Hashable) -> list[tuple[Any, ...]]:
    """Return the `_ROW_FIELDS` of each parameter of `node`."""
    attributes = G.nodes[node]
    df, method = get_degrees_of_freedom(attributes), attributes.get("method")
    rows: list[tuple[Any, ...]]
    if is_linear_gaussian(G, node):
        scale, intercept_error = "identity", attributes.get("intercept_std_error")
        rows = [
            ("intercept", None, "intercept", None, attributes["intercept"], intercept_error),
            *(
                ("coefficient", parent, parent, None, arc["coefficient"], arc.get("std_error"))
                for parent, arc in G.pred[node].items()
            ),
            ("sigma", None, "sigma", None, attributes["sigma"], None),
        ]
    else:
        model = read_node_model(G, node)
        scale, estimates = model.link, np.append(model.parameters, model.auxiliary)
        errors = () if model.std_errors is None else model.std_errors
        rows = [
            (*term, *numbers)
            for term, *numbers in zip_longest(list_terms(model), estimates, errors)
        ]
    sigma_df = np.nan if "sigmas" in attributes else df  # `df` is that of all levels together.
    return [
        (
            *(node, term, parent, format_term_label(G, parent, label), level, scale),
            *(estimate, error, sigma_df if term == "sigma" else df, method),
        )
        for term, parent, label, level, estimate, error in rows
    ]


def get_degrees_of_freedom(attributes: Mapping[str, Any]) -> float:
    """Return the degrees of freedom of the t distribution of a node's estimates.

    Maximum likelihood estimates are taken as normal, unless the node's `attributes` say otherwise.
    """
    is_least_squares = attributes.get("kind", "gaussian") in CONTINUOUS
    return float(attributes.get("residual_df", np.nan if is_least_squares else np.inf))


def compute_tail_probability(level: float) -> float:
    """Return the probability on each side of an interval of coverage `level`."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, as 0.95 does, not {level!r}.")
    return (1 - level) / 2


def summarize_draws(draws: FloatArray, tail: float) -> FloatArray:
    """Return the sd of each row of `draws`, and the limits that leave out `tail` on each side."""
    # Sorting is vectorized, and saves more time in np.quantile's selection than it takes.
    lower, upper = np.quantile(np.sort(draws), [tail, 1 - tail], axis=1, overwrite_input=True)
    return np.array([draws.std(axis=1), lower, upper])


def make_unique_label(name: str, existing_labels: Nodes) -> str:
    """Return `name`, in as many parentheses as make it differ from `existing_labels`."""
    while name in existing_labels:
        name = f"({name})"
    return name


def compute_confidence_intervals(
    estimate: FloatArray,
    error: FloatArray,
    df: FloatArray,
    is_sigma: Any,
    methods: Any,
    tail: float,
) -> tuple[FloatArray, ...]:
    """Return the standard errors, the two confidence limits, and the p-values.

    An intercept or a coefficient has Student's t, and a least-squares sd has chi-squared.
    """
    is_bayes = methods == "bayes"
    distinct, inverse = np.unique(df, return_inverse=True)  # Quantiles are slow to compute.
    with np.errstate(all="ignore"):
        # A posterior sd exceeds the scale of its t distribution.
        scale = np.where(is_bayes, error * np.sqrt(np.where(df > 2, 1 - 2 / df, np.nan)), error)
        margin = scale * stdtrit(distinct, 1 - tail)[inverse]
        lower, upper = estimate - margin, estimate + margin
        p_value = 2 * stdtr(df, -np.abs(estimate / error))
        is_chi_squared = is_sigma & (methods == "ols")
        for limit, probability in ((lower, tail), (upper, 1 - tail)):
            ratio = np.sqrt(distinct / chdtri(distinct, probability))[inverse]
            limit[is_chi_squared] = (estimate * ratio)[is_chi_squared]
    return error, lower, upper, np.where(is_bayes | (error == 0), np.nan, p_value)


def _compute_credible_intervals(
    network: Network, graph: nx.DiGraph, order: list[Hashable], tail: float
) -> tuple[FloatArray, ...]:
    """Return credible intervals from posterior draws, or NaN for a parameter without any."""
    blocks, index = [np.empty((3, 0))], {node: v for v, node in enumerate(network.nodes)}
    for node in order:
        model = network.get_node_model(index[node])
        slopes = model.coefficients
        if node not in network.families:  # The network has its own order of the parents.
            slopes = slopes[[model.parents.index(parent) for parent in graph.pred[node]]]
        parts = model.intercepts, slopes, model.auxiliary
        draws = np.vstack([part.reshape(-1, network.draw_count) for part in parts])
        blocks.append(np.where(np.ptp(draws, axis=1) > 0, summarize_draws(draws, tail), np.nan))
    error, lower, upper = np.hstack(blocks)
    return error, lower, upper, np.full(len(error), np.nan)
