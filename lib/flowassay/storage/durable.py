"""Files that stay whole when their writer is killed: lines that are only added, and atomic replacement."""

import gzip
import math
import mmap
import os
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from io import FileIO
from itertools import islice
from pathlib import Path
from typing import TypeVar

import msgspec

from flowassay.errors import InputError
from flowassay.inputs.files import read_bytes
from flowassay.records import Record

SYNC_SECONDS = 1

T = TypeVar("T")
Append = Callable[[Iterable[Record]], None]


@contextmanager
def appending(path: Path, in_background: bool = False) -> Iterator[Append]:
    """Give a function that adds all of some records to the file or none, and returns once they are on disk.

    With `in_background` it returns once the system has them, which outlasts the process but not a power cut.
    They reach the disk within a second, and a slow disk holds up no request.
    """
    with path.open("a+b", buffering=0) as file, _synced(file, path) if in_background else nullcontext():
        with _naming(path):
            _mend_tail(file)
        sound = True

        def append(records: Iterable[Record]) -> None:
            nonlocal sound
            with _naming(path):
                if not sound:
                    _mend_tail(file)
                start, sound = file.seek(0, os.SEEK_END), False
                try:
                    for content in _encoded(records):
                        lines = memoryview(content)
                        while lines:
                            lines = lines[file.write(lines) :]
                except BaseException:
                    # Half a line with another after it would be damage that no reader could tell from loss.
                    file.truncate(start)
                    raise
                sound = True
                if not in_background:
                    os.fsync(file.fileno())

        yield append


def _encoded(records: Iterable[Record]) -> Iterator[bytes]:
    """Give the records as lines, some hundreds at a time."""
    unwritten, encoder = iter(records), msgspec.json.Encoder()
    while lines := encoder.encode_lines(islice(unwritten, 500)):
        yield lines


def _mend_tail(file: FileIO) -> None:
    """End the file with a whole line."""
    if not file.seek(0, os.SEEK_END):
        return
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        start = content.rfind(b"\n") + 1
        tail = content[start:]
    if tail and _is_torn(tail):
        file.truncate(start)
    elif tail:
        file.write(b"\n")


@contextmanager
def _synced(file: FileIO, path: Path) -> Iterator[None]:
    done = threading.Event()

    def sync_now_and_then() -> None:
        while not done.wait(SYNC_SECONDS):
            os.fsync(file.fileno())
        os.fsync(file.fileno())

    with ThreadPoolExecutor(1) as thread:
        syncing = thread.submit(sync_now_and_then)
        try:
            yield
        finally:
            done.set()
    with _naming(path):
        syncing.result()


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """Name the file in a failed write's error."""
    try:
        yield
    except OSError as error:
        error.filename = str(path)
        raise


def write_atomically(path: Path, content: bytes) -> None:
    """Replace the file, so that a reader finds all of the old content or all of the new."""
    part = path.with_name(f"{path.name}.{os.getpid()}-{threading.get_ident()}.part")
    try:
        with _naming(path), part.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)


def write_lines(path: Path, records: Iterable[Record]) -> None:
    """Replace the file with these records, compressed if its name says so. With none, remove it."""
    if content := msgspec.json.Encoder().encode_lines(records):
        write_atomically(path, gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)
    else:
        path.unlink(missing_ok=True)


def read_record(path: Path, shape: type[T]) -> T:
    """Read a file of one record."""
    try:
        return msgspec.json.decode(read_bytes(path), type=shape)
    except ValueError as error:
        raise _damaged(path, error) from None


def _damaged(where: object, error: Exception) -> InputError:
    return InputError(f"{where}: the file is damaged here: {error}.")


def _is_torn(line: bytes) -> bool:
    """Whether a writer died in the middle of this last line."""
    try:
        msgspec.json.decode(line)
    except ValueError:
        return True
    return False


def read_lines(path: Path, shape: type[T]) -> Iterator[T]:
    """Read a file's records. One that is not there has none."""
    if path.exists():
        with unpacking(path), gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            yield from (record for _, record in placed_records(file, path, shape))


@contextmanager
def unpacking(path: Path) -> Iterator[None]:
    """Name the file if it turns out to be compressed and damaged."""
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise _damaged(path, error) from None


def placed_records(
    lines: Iterable[bytes], path: Path, shape: type[T], size: float = math.inf
) -> Iterator[tuple[int, T]]:
    """Give the records that the file had when it was of this `size`, each after the offset of its line."""
    decode, start = msgspec.json.Decoder(shape).decode, 0
    for number, line in enumerate(lines, 1):
        if start + len(line) > size + len(b"\n") or (not line.endswith(b"\n") and _is_torn(line)):
            return  # A writer may be adding the rest, which is no line of its own.
        if not line.isspace():
            try:
                record = decode(line)
            except ValueError as error:
                raise _damaged(f"{path}, line {number}", error) from None
            yield start, record
        start += len(line)
