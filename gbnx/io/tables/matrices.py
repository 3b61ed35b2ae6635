"""Conversion of a correlation or covariance matrix, as read from a file, to `Moments`."""

import numpy as np
import pandas as pd

from gbnx.data.matrices import parse_matrix
lazy from gbnx.data.moments import Moments


def build_moments(frame: pd.DataFrame, rows: int | None) -> Moments:
    """Return the moments of the matrix `frame`. The sample size `rows` defaults to its row n."""
    if (matrix := parse_matrix(frame)) is None:
        raise ValueError(
            "The table is not a correlation or covariance matrix: square, symmetric or one "
            "triangle, with a positive diagonal. For a table of cases, use read_table."
        )
    square, extra = matrix.iloc[: matrix.shape[1]], dict(matrix.iloc[matrix.shape[1] :].iterrows())
    if rows is None and "n" in extra and extra["n"].nunique() == 1:
        rows = int(extra["n"].max())
    if rows is None:
        raise ValueError(
            "The file holds a correlation or covariance matrix, but not one sample size. Pass the "
            "number of observations as rows=."
        )
    if "sd" in extra and (np.diag(square) == 1).all():
        return Moments.from_correlation(square, rows, mean=extra.get("mean"), std=extra["sd"])
    return Moments.from_covariance(square, rows, mean=extra.get("mean"))
