"""Arrays of parameters as attributes: one number under a name, or a JSON list under its plural."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gbnx.graphs.attributes import get_parameter
from gbnx.support.types import FloatArray

type Attributes = dict[str, float | int | bool | str]


def encode_parameters(name: str, values: FloatArray) -> Attributes:
    """Return the attribute that stores `values`. NaN becomes null, and a lone NaN is omitted."""
    items = [None if math.isnan(value) else value for value in values.ravel().tolist()]
    if len(items) > 1:
        return {f"{name}s": json.dumps(items)}
    return {name: items[0]} if items and items[0] is not None else {}


def read_parameters(
    attributes: Mapping[str, Any], name: str, size: int, *owner: object
) -> FloatArray:
    """Return the `size` finite numbers that the node or edge `owner` stores under `name`."""
    if size <= 1:
        return np.array([get_parameter(attributes, name, *owner) for _ in range(size)])
    if f"{name}s" not in attributes:
        get_parameter({}, f"{name}s", *owner)  # Raises the error for a graph that is not fitted.
    if not np.isfinite(values := read_optional_parameters(attributes, name, size)).all():
        raise ValueError(
            f"The {name}s of {' -> '.join(map(repr, owner))} must be a JSON list of {size} finite "
            f"numbers, not {attributes[f'{name}s']!r}. Refit the graph with fit(model, data)."
        )
    return values


def read_optional_parameters(attributes: Mapping[str, Any], name: str, size: int) -> FloatArray:
    """Return the `size` numbers under `name`, or NaN if they are absent or malformed."""
    value = attributes.get(name if size == 1 else f"{name}s")
    try:
        value = json.loads(value) if isinstance(value, str) else value
        return np.array(value, np.float64).reshape(size)
    except ValueError, TypeError:
        return np.full(size, np.nan)
