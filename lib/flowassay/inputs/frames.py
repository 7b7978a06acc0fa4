"""DataFrames and Parquet files as rows of the cells that a CSV file of them would hold."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from flowassay.errors import InputError
from flowassay.inputs.files import MAX_FILE_BYTES, opened_bytes
from flowassay.inputs.jsontext import MAX_DEPTH, well_formed

_ROWS_AT_ONCE = 20_000
_UNREADABLE = pa.ArrowException, OSError, ValueError, KeyError, TypeError
_NO_DATA = re.compile(r"\.|_[^=]*$")
_OTHER_TABLES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl")
# How Spark and DuckDB name the folder of a missing value.
_NULL_PARTITIONS = ("__HIVE_DEFAULT_PARTITION__", "NULL")


def read_parquet(path: Path) -> pd.DataFrame:
    """Read a file with the index that pandas stored in it."""
    with _opened(path) as file:
        _refuse_too_large(path, _unpacked_size(file))
        return _as_frame(file.read(use_threads=False))


def dataset_files(folder: Path) -> list[Path]:
    """List the files of a Parquet dataset. As in Spark, a name that starts with "_" or "." holds no rows."""
    if any((folder / log).exists() for log in ("_delta_log", ".hoodie")):
        raise InputError(
            f"{folder}: a Delta or Hudi table keeps the files of deleted rows. Write it out as plain Parquet."
        )
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not any(map(_NO_DATA.match, path.relative_to(folder).parts))
    ]
    if other := next((path for path in files if path.suffix.lower() in _OTHER_TABLES), None):
        raise InputError(f"{other}: a folder is read as one Parquet table. Name other files one by one.")
    if not files:
        raise InputError(f"{folder}: there are no Parquet files in this folder.")
    size = 0
    for path in files:
        with _opened(path) as file:
            size += _unpacked_size(file)
        _refuse_too_large(folder, size)
    return files


def read_part(path: Path, folder: Path) -> pd.DataFrame:
    """Read a dataset's file, with a column for each folder such as arm=old. Those stay text, so 007 is not 7."""
    frame = read_parquet(path)
    for name, _, value in (
        each.partition("=") for each in path.relative_to(folder).parent.parts if "=" in each
    ):
        if unquote(name) not in frame.columns:
            frame[unquote(name)] = None if value in _NULL_PARTITIONS else unquote(value)
    return frame


def frame_of(table: Any, name: str) -> pd.DataFrame:
    """Convert a pandas Series, or a table that speaks Arrow, as those of Polars and DuckDB do."""
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, pd.Series):
        return table.to_frame("score" if table.name is None else table.name)
    try:
        return _as_frame(pa.table(table))
    except _UNREADABLE as error:
        raise InputError(f"{name}: this {type(table).__name__} cannot be read as a table: {error}") from None


def _as_frame(table: pa.Table) -> pd.DataFrame:
    """Whole numbers stay whole beside a missing one."""
    return table.to_pandas(use_threads=False, integer_object_nulls=True)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        with opened_bytes(path) as content, pq.ParquetFile(content, pre_buffer=False) as file:
            yield file
    except _UNREADABLE:
        raise InputError(f"{path}: this is not a readable Parquet file.") from None


def _unpacked_size(file: pq.ParquetFile) -> int:
    about = file.metadata
    unpacked = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
    return int(max(unpacked, 2 * about.num_rows * about.num_columns))


def _refuse_too_large(path: Path, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{path}: unpacks to more than the limit of {MAX_FILE_BYTES // 10**6:,} MB.")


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
