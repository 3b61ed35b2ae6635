"""Binary table formats, which store names and types: Parquet, Feather, SPSS, Stata and SAS."""

import importlib.util
import io
import re

import pandas as pd
lazy from pyarrow.parquet import ParquetFile

from gbnx.data.correlations import check_width
from gbnx.io.tables.missing_markers import NaValues, mask_markers, resolve_markers
lazy from gbnx.io.tables.statistical_packages import apply_metadata, read_codes

# Regular expressions that match at the start of a file.
_SIGNATURES = {
    "Parquet": rb"PAR1\x15",
    "Feather": rb"ARROW1\0",
    "Stata": rb"<stata_dta>|[\x68-\x73][\1\2]\x01\0",
    "SPSS": rb"\$FL[23]",
    "SPSS portable": rb"(?s).{40}ASCII SPSS PORT FILE|.{456,480}SPSSPORT",
    "SAS transport": rb"HEADER RECORD\*{7}",
    "SAS": rb"\0{12}\xc2\xea\x81\x60",
}
_UNSUPPORTED_SIGNATURES = {
    "R data": rb"X\n\0\0|RDX[23]\n",
    "a Python pickle": rb"\x80[\2-\5]",
    "a NumPy array": rb"\x93NUMPY",
    "HDF5": rb"\x89HDF",
    "MATLAB data": rb"MATLAB (5\.0|7\.3) MAT",
    "an SQLite database": rb"SQLite format 3\0",
    "a PDF document": rb"%PDF-",
}


def require_pyarrow(purpose: str) -> None:
    """Raise a ValueError with installation instructions, unless pyarrow is installed."""
    if importlib.util.find_spec("pyarrow") is None:
        raise ValueError(f"{purpose} needs pyarrow. Run: pip install 'gbnx[formats]'")


def detect_binary_format(content: bytes) -> str | None:
    """Return the name of the binary format of `content`, if any. Raise for an unsupported one."""
    for name, signature in _UNSUPPORTED_SIGNATURES.items():
        if re.match(signature, content):
            raise ValueError(
                f"The file is {name}, which gbnx does not read. Save the table as CSV."
            )
    return next((name for name in _SIGNATURES if re.match(_SIGNATURES[name], content)), None)


def read_binary(
    content: bytes, file_format: str, encoding: str | None, na_values: NaValues, max_cells: int
) -> tuple[pd.DataFrame, list[str]]:
    """Return the table of `content`, which is in `file_format`, and any warnings."""
    if is_arrow := file_format in ("Parquet", "Feather"):
        require_pyarrow(f"Reading {file_format}")
    try:
        if is_arrow:
            data = _read_arrow(io.BytesIO(content), file_format, max_cells)
        else:
            data, metadata = read_codes(content, file_format, encoding)
    except Exception as error:  # Each library raises different types for a corrupt file.
        raise ValueError(f"The file cannot be read as {file_format}: {error}") from None
    check_width(data.shape[1])
    markers = resolve_markers(na_values, data.columns.tolist())
    for name in filter(markers.get, markers):
        data[name] = mask_markers(data[name], markers[name])
    return (data, []) if is_arrow else apply_metadata(data, metadata, markers)


def _read_arrow(file: io.BytesIO, file_format: str, max_cells: int) -> pd.DataFrame:
    """Return a Feather or Parquet table, with its decimals as floats."""
    if file_format == "Feather":
        data = pd.read_feather(file)
    else:
        parquet = ParquetFile(file)
        if (cell_count := parquet.metadata.num_rows * parquet.metadata.num_columns) > max_cells:
            raise ValueError(f"it has {cell_count:,} cells, and the limit is {max_cells:,}.")
        data = parquet.read().to_pandas()
    for name in data.columns[data.dtypes == "object"]:
        if pd.api.types.infer_dtype(data[name]) == "decimal":
            data[name] = data[name].astype(float)
    return data
