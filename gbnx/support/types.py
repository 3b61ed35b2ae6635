"""Names for the types that recur in signatures."""

from collections.abc import Hashable
from typing import Literal

import numpy as np
from numpy.typing import NDArray

type FloatArray = NDArray[np.float64]
type IntArray = NDArray[np.int64]
type BoolArray = NDArray[np.bool_]

type Nodes = tuple[Hashable, ...]
type Arc = tuple[Hashable, Hashable]
type Seed = int | np.random.Generator | None
type Missing = Literal["error", "drop", "em"]
