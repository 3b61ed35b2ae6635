"""The constraints file: prior knowledge, and a [data] table that describes the columns and rows."""

import tomllib
from dataclasses import fields
from pathlib import Path
from typing import Any

from gbnx.cli.parsing import normalize_name
from gbnx.graphs.constraints import EDGE_LIST_FIELDS, Constraints
from gbnx.support.errors import find_indices

_DATA_KEYS = {  # Each key's types, and an example.
    "kinds": ((str, dict), '{cost = "log", pain = ["none", "mild", "severe"]}'),
    "groups": ((str, list, bool), '"patient"'),
    "time": ((str, bool), '"visit"'),
    "lags": ((int,), "2"),
    "weights": ((str,), '"weight"'),
    "conditions": ((str,), '"arm"'),
    "intervened": ((dict,), '{forced = ["dose"]}'),
}


def read_constraints(path: Path) -> tuple[Constraints, dict[str, Any]]:
    """Read a TOML file whose keys are the arguments of `Constraints`, and its [data] table."""
    try:
        stored = tomllib.loads(path.read_text("utf-8-sig"))
        keys = [field.name for field in fields(Constraints)]
        find_indices(stored, [*keys, "data"], "a kind of constraint")
        data = _parse_data_table(stored.pop("data", {}), keys)
        max_parents = stored.pop("max_parents", None)
        names = {key: _parse_names(key, value) for key, value in stored.items()}
        return Constraints(max_parents=max_parents, **names), data
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}.") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


def _parse_data_table(table: object, constraint_keys: list[str]) -> dict[str, Any]:
    """Validate the keys and types of the [data] `table`, and return it with normalized names."""
    if not isinstance(table, dict):
        raise ValueError("data must be a table, under the heading [data].")
    if misplaced := [key for key in table if key in constraint_keys]:
        raise ValueError(f"{misplaced[0]} is under [data]. Move it above that heading.")
    find_indices(table, list(_DATA_KEYS), "a key of [data]")
    for key, value in table.items():
        types, example = _DATA_KEYS[key]
        if type(value) not in types or value is True or value == []:
            raise ValueError(f"In [data], write {key} like {key} = {example}, not as {value!r}.")
    return dict(_normalize_strings(table))


def _normalize_strings(value: Any) -> Any:
    if isinstance(value, dict):
        return {normalize_name(key): _normalize_strings(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_normalize_strings, value))
    return normalize_name(value) if isinstance(value, str) else value


def _parse_names(key: str, value: object) -> list[Any]:
    """Return `value` with normalized names. Raise unless it is a list of names or of lists."""

    def parse_name(item: object) -> str:
        if not isinstance(item, str | int):
            raise ValueError(f"{key} holds {item!r} where a column name in quotes should be.")
        return normalize_name(str(item))

    if not isinstance(value, list):
        raise ValueError(f'{key} must be a list, as in {key} = [["a", "b"]].')
    return [
        list(map(parse_name, item)) if isinstance(item, list) else parse_name(item)
        for item in value
    ]


def list_constrained_names(constraints: Constraints) -> list[Any]:
    """Return the distinct node names that occur in `constraints`."""
    tiers = [tier if isinstance(tier, list) else [tier] for tier in constraints.tiers]
    groups = [*tiers, *(pair for kind in EDGE_LIST_FIELDS for pair in getattr(constraints, kind))]
    return list(dict.fromkeys(name for group in groups for name in group))
