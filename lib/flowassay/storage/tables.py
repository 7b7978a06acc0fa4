"""Tables derived from a run, kept as Parquet for as long as the run and the code stay the same."""

import json
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from flowassay.records import digest
from flowassay.storage.durable import write_atomically
from flowassay.storage.store import DERIVED

# Lists the columns of Python objects, which are kept as JSON: Parquet has no mixed types or lone surrogates.
_AS_JSON = "flowassay:json"
_ROWS_CHECKED = 10_000
_UNUSABLE = OSError, ValueError, TypeError, pa.ArrowException


def file_states(folder: Path) -> dict[str, tuple[int, int]]:
    """Give the size and time of change of each of a run's files, without reading any."""
    states = {}
    for path in folder.glob("*"):
        with suppress(FileNotFoundError):
            if path.suffix in (".json", ".jsonl", ".gz"):
                status = path.stat()
                states[path.name] = status.st_size, status.st_mtime_ns
    return states


class TableCache:
    """Keeps the tables of the run whose files are in these `states`. `context` is all else that they depend on."""

    def __init__(
        self, run: Path, states: dict[str, tuple[int, int]], context: object, may_store: bool
    ) -> None:
        self._run, self._states, self.may_store = run, states, may_store
        self.version = digest([states, context])
        self._folder = run / DERIVED / f"tables-{self.version}"
        self._held: dict[str, bytes] = {}

    def _path(self, name: str) -> Path:
        return self._folder / f"{name if re.fullmatch('[a-z_]{1,80}', name) else digest(name)}.parquet"

    def hold(self, name: str) -> bool:
        """Keep a stored table's file in memory, so that `get` finds it later, and tell whether there was one."""
        with suppress(OSError):
            self._held[name] = self._path(name).read_bytes()
        return name in self._held

    def get(self, name: str, build: Callable[[], pd.DataFrame]) -> pd.DataFrame:
        """Read the table, or else build it and try to store it. A run may be read-only, and a table damaged."""
        path = self._path(name)
        with suppress(*_UNUSABLE):
            return read_table(self._held.pop(name, path))
        table = build()
        if self.may_store and file_states(self._run) == self._states:
            with suppress(*_UNUSABLE):
                self._store(path, table)
        return table

    def _store(self, path: Path, table: pd.DataFrame) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        for other in set(self._folder.parent.glob("tables-*")) - {self._folder}:
            shutil.rmtree(other, ignore_errors=True)
        content = _encoded(table)
        # A table that Parquet would change is built each time. Any rows show that, unless they hold Python objects.
        is_typed = len(table) > _ROWS_CHECKED and not (table.dtypes == "object").any()
        tried = table[:_ROWS_CHECKED] if is_typed else table
        again = read_table(_encoded(tried) if is_typed else content)
        if again.equals(tried) and again.dtypes.equals(tried.dtypes):
            write_atomically(path, content)


def _encoded(table: pd.DataFrame) -> bytes:
    names = [name for name, column in table.items() if column.dtype == object and column.notna().any()]
    table = table.assign(**{name: table[name].map(json.dumps) for name in names})
    table.attrs[_AS_JSON] = names
    return table.to_parquet(compression="zstd", write_page_checksum=True)


def read_table(source: Path | bytes) -> pd.DataFrame:
    """Read a Parquet file in this thread. pandas' reader leaves work in others, which can abort Python's exit."""
    content = pa.BufferReader(source) if isinstance(source, bytes) else source
    with pq.ParquetFile(content, page_checksum_verification=True, pre_buffer=False) as file:
        table = file.read(use_threads=False).to_pandas(use_threads=False)
        attrs = json.loads(file.schema_arrow.metadata.get(b"PANDAS_ATTRS", "{}"))
    table.attrs = {}
    for name in attrs.get(_AS_JSON, ()):
        table[name] = pd.Series(list(map(json.loads, table[name])), table.index, object)
    return table
