"""Detection of a correlation or covariance matrix that was passed as a table of observations."""

import numpy as np
import pandas as pd

from gbnx.support.types import FloatArray

_SUMMARY_ROWS = {"mean": "mean", "m": "mean", "sd": "sd", "std": "sd", "stddev": "sd", "n": "n"}


def parse_matrix(frame: pd.DataFrame) -> pd.DataFrame | None:
    """Return `frame` with labeled rows if it is a correlation or covariance matrix, or else None.

    Such a matrix has a positive diagonal. Its rows have the names of its columns, or else it is
    symmetric or triangular. Rows labeled mean, sd and n may follow.
    """
    if not -1 <= len(frame) - frame.shape[1] <= 3 or min(frame.shape) < 2:
        return None
    if frame.dtypes.iloc[0].kind == "O":
        frame = frame.iloc[:, 1:].set_axis(pd.Index(frame.iloc[:, 0].tolist()))
    names, size = frame.columns.tolist(), frame.shape[1]
    summary_labels = [_SUMMARY_ROWS.get(str(label).lower()) for label in frame.index[size:]]
    is_numeric = all(dtype.kind in "iuf" for dtype in frame.dtypes)
    if not (2 <= size <= len(frame) and is_numeric) or None in summary_labels:
        return None
    values = frame.to_numpy(np.float64, na_value=np.nan, copy=True)
    row_labels = frame.index[:size]
    is_labeled = set(row_labels) == set(names) and not isinstance(frame.index, pd.RangeIndex)
    if is_labeled:
        values[:size] = values[row_labels.get_indexer(frame.columns)]
    square = values[:size]
    if is_labeled and np.isnan(square.diagonal()).all() and not (np.abs(square) > 1).any():
        np.fill_diagonal(square, 1)  # Journals print dashes on the diagonal.
    square[:] = np.where(np.isnan(square), square.T, square)
    if not ((square.diagonal() > 0).all() and (is_labeled or _resembles_covariance(square))):
        return None
    index = pd.Index([*names, *summary_labels], tupleize_cols=False)
    return pd.DataFrame(values, index, frame.columns)


def _resembles_covariance(square: FloatArray) -> bool:
    """Return whether an unlabeled matrix is symmetric, and implies nontrivial correlations."""
    std = np.sqrt(square.diagonal())
    with np.errstate(all="ignore"):
        correlations = square / std / std[:, None]
        is_symmetric = (np.abs(correlations - correlations.T) < 1e-6).all()
    magnitudes = np.abs(correlations)
    # Zeros and ones, equal numbers, or four cells can be symmetric by accident.
    is_nontrivial = ((magnitudes > 0) & (magnitudes < 0.99)).any()
    is_nontrivial &= len(square) > 2 or (std == 1).all()
    return bool(is_symmetric and (magnitudes < 1.001).all() and is_nontrivial)


def check_not_matrix(frame: pd.DataFrame) -> None:
    """Raise if `frame` is a correlation or covariance matrix, whose rows are not observations."""
    if parse_matrix(frame) is not None:
        raise ValueError(
            "This table is a correlation or covariance matrix, so its rows are not cases. Pass "
            "gbnx.read_moments(path, rows=) or gbnx.Moments.from_covariance(matrix, rows), where "
            "rows is the sample size."
        )
