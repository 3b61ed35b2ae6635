"""The conversion of a user's table or moments to the `Sample` that scores and learners take."""

from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from gbnx.data.dataset import as_dataset
from gbnx.data.design.detection import apply_table_defaults
from gbnx.data.moments import Data, Moments, select_sample
from gbnx.data.samples import Sample
from gbnx.regressions.auxiliary import add_auxiliary_columns
from gbnx.support.types import Missing


def as_sample(data: Data, missing: Missing, columns: Iterable[Hashable] | None = None) -> Sample:
    """Validate the `columns` of `data` (all by default), and return the sample of all its rows.

    Other columns take part in EM as auxiliary variables if they predict missingness.
    """
    if isinstance(data, Moments):
        return select_sample(data, columns)
    if columns is None:
        return Sample.from_rows(as_dataset(apply_table_defaults(data), missing=missing))
    nodes = tuple(columns)
    data = apply_table_defaults(data, nodes if isinstance(columns, Iterator) else columns)
    sample = Sample.from_rows(add_auxiliary_columns(data, nodes, missing))
    return sample if sample.nodes == nodes else sample.select(np.arange(len(nodes)))
