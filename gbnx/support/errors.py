"""Errors and warnings, and the checks that give every message the same form."""

import difflib
import numbers
import warnings
from collections.abc import Collection, Hashable, Iterable, Sequence

import networkx as nx


class GbnxWarning(UserWarning):
    """A result was returned, but there is a reason to doubt it."""


class UnknownNodeError(nx.NodeNotFound, ValueError):
    """A name is neither a node of the graph nor a column of the table."""


class UndeterminedError(ValueError):
    """The rows do not determine the parameters of a regression."""


def warn_not_converged(what: str, rounds: int) -> None:
    """Say that an iteration has reached its cap, where its last value is still of use."""
    message = f"{what} had not converged after {rounds:,} rounds, and may be inexact."
    warnings.warn(message, GbnxWarning, stacklevel=3)


def join_names(names: Iterable[Hashable], max_count: int = 10) -> str:
    """Quote `names` for a message, cutting a long list short."""
    quoted = [repr(name) for name in names]
    suffix = f" and {len(quoted) - max_count} more" if len(quoted) > max_count else ""
    return ", ".join(quoted[:max_count]) + suffix


def format_count(count: int, noun: str) -> str:
    """Return `count` with its `noun`, such as "1 link" or "2 links"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def find_indices(names: Iterable[Hashable], known: Sequence[Hashable], where: str) -> list[int]:
    """Return where each name stands in `known`, or suggest the nearest for an unknown one.

    `where` ends the sentence "'x' is not ...", as in "a node of the graph".
    """
    index = {name: i for i, name in enumerate(known)}
    try:
        return [index[name] for name in names]
    except KeyError as error:
        (name,) = error.args
    spellings = {str(candidate).casefold(): candidate for candidate in known}
    close_matches = difflib.get_close_matches(str(name).casefold(), spellings, n=1)
    hint = f"Choose from {join_names(known)}." if len(known) else "There are none."
    hint = f"Did you mean {spellings[close_matches[0]]!r}?" if close_matches else hint
    raise UnknownNodeError(f"{name!r} is not {where}. {hint}")


def parse_names(names: object, known: Collection[Hashable]) -> list[Hashable]:
    """Read an argument that is one name or several. A tuple that is itself in `known` is one."""
    if isinstance(names, str | bytes) or not isinstance(names, Iterable):
        return [names]
    if isinstance(names, tuple | frozenset) and names in known:
        return [names]
    return list(names)


def check_choice(option: str, value: object, choices: Collection[str]) -> None:
    """Refuse a `value` that is not one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{option} must be one of {join_names(choices)}, not {value!r}.")


def check_trace(trace: object) -> None:
    """Refuse a `trace` that steps cannot be appended to."""
    if trace is not None and not isinstance(trace, list):
        raise TypeError("trace must be a list, which the steps are appended to: trace=steps.")


def check_count(option: str, value: object, minimum: int = 0) -> None:
    """Refuse a `value` that is not a whole number of at least `minimum`."""
    if not isinstance(value, int | numbers.Integral) or int(value) < minimum:
        raise ValueError(f"{option} must be a whole number of at least {minimum}, not {value!r}.")
