"""DataFrames and Parquet files as rows of the cells that a CSV file of them would hold."""

import math
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from flowassay.errors import InputError
from flowassay.inputs.files import MAX_FILE_BYTES, opened_bytes
from flowassay.inputs.jsontext import MAX_DEPTH, well_formed

_ROWS_AT_ONCE = 20_000


def read_parquet(path: Path) -> pd.DataFrame:
    """Read a file with the index that pandas stored in it. Whole numbers stay whole beside a missing one."""
    try:
        with opened_bytes(path) as content, pq.ParquetFile(content, pre_buffer=False) as file:
            about = file.metadata
            unpacked = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
            if max(unpacked, 2 * about.num_rows * about.num_columns) > MAX_FILE_BYTES:
                raise InputError(f"{path}: unpacks to more than the limit of {MAX_FILE_BYTES // 10**6:,} MB.")
            return file.read(use_threads=False).to_pandas(use_threads=False, integer_object_nulls=True)
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{path}: this is not a readable Parquet file.") from None


def numbered_rows(frame: pd.DataFrame, path: Path) -> Iterator[tuple[int, Sequence[Any]]]:
    """Give the headings as row 0, and then the rows. An index counts as columns if it has names."""
    if frame.columns.nlevels > 1:
        raise InputError(f"{path}: the columns have {frame.columns.nlevels} levels. Give each one name.")
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    yield 0, list(map(_cell, frame.columns))
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        columns = (_cells(column) for _, column in frame.iloc[start : start + _ROWS_AT_ONCE].items())
        yield from enumerate(zip(*columns, strict=True), start + 1)


def _cells(column: pd.Series) -> list[Any]:
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = [*_cells(pd.Series(column.cat.categories)), None]
        return [levels[code] for code in column.cat.codes.tolist()]
    # As Python's float, a short one would gain digits.
    is_short = column.dtype.kind == "f" and getattr(column.dtype, "itemsize", 8) < 8
    return list(map(_cell, column.to_numpy("float32", na_value=np.nan) if is_short else column.tolist()))


def _cell(value: Any, depth: int = 0) -> Any:
    """Give a value as JSON would hold it. What JSON has no type for is text."""
    if isinstance(value, str):
        return str(value) if value.isascii() else well_formed(value)
    if isinstance(value, float | np.floating | Decimal):
        number = float(value if isinstance(value, float) else str(value))
        if isinstance(value, Decimal) and number.is_integer():
            return int(value)
        return None if math.isnan(number) else str(number) if math.isinf(number) else number
    if isinstance(value, int):
        return value
    if isinstance(value, np.integer | np.bool_):
        return value.item()
    if isinstance(value, dict | list | tuple | np.ndarray):
        if depth == MAX_DEPTH:
            raise InputError(f"A cell is nested more than {MAX_DEPTH} levels deep.")
        if isinstance(value, dict):
            return {str(key): _cell(each, depth + 1) for key, each in value.items()}
        return [_cell(each, depth + 1) for each in value]
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return None if pd.isna(value) is True else str(value)
