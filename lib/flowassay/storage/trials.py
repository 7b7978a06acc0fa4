"""The file of trials, in which the long parts of requests are references to blobs."""

import gc
import gzip
import io
import math
import os
import weakref
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from itertools import accumulate
from pathlib import Path
from typing import IO, Any

import msgspec
from msgspec.structs import replace

from flowassay.errors import InputError
from flowassay.records import Trial
from flowassay.storage.blobs import Blobs
from flowassay.storage.durable import appending, placed_records, unpacking

TRIALS, PACKED_TRIALS = "trials.jsonl", "trials.jsonl.gz"
_REFERENCE = "flowassay:blob"
# In bytes. An arm's prompt, tools and schema recur in every trial. Other text may not, so it must fill a disk block.
_LONG_IF_RECURRING, _LONG = 256, 4096
# A larger file of trials stays on the disk, and its lines are fetched from there.
MOST_BYTES_HELD = 50_000_000
_decode = msgspec.json.Decoder(Trial).decode


@contextmanager
def uncollected() -> Iterator[None]:
    """Pause the search for cycles. Trials have none, and it takes most of the time of reading many at once."""
    with ExitStack() as stack:
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        yield


class Trials(Sequence[Trial]):
    """Trials that are made from their `places` each time that they are asked for, so that none is held."""

    def __init__(self, make: Callable[[int], Trial], places: Sequence[int]) -> None:
        self._make, self.places = make, places

    @classmethod
    def joined(cls, parts: Sequence[Sequence[Trial]]) -> "Trials":
        starts = [0, *accumulate(map(len, parts))]

        def make(place: int) -> Trial:
            part = bisect(starts, place) - 1
            return parts[part][place - starts[part]]

        return cls(make, range(starts[-1]))

    def mapped(self, change: Callable[[Trial], Trial]) -> "Trials":
        return Trials(lambda place: change(self._make(place)), self.places)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Trials(self._make, self.places[index])
        return self._make(self.places[index])

    def __iter__(self) -> Iterator[Trial]:
        return map(self._make, self.places)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


def _with_parts(trial: Trial, change: Callable[[str, Any], Any]) -> Trial:
    """Apply `change` to each message of each request, and to the request's other values, with their keys."""
    for step in trial.steps:
        if step.request:
            break
    else:
        return trial

    def changed(key: str, value: Any) -> Any:
        is_chat = key == "messages" and isinstance(value, list)
        return [change(key, message) for message in value] if is_chat else change(key, value)

    steps = [
        replace(step, request={key: changed(key, value) for key, value in step.request.items()})
        for step in trial.steps
    ]
    return replace(trial, steps=steps)


def _is_reference(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {_REFERENCE} and isinstance(value[_REFERENCE], str)


def with_references(trial: Trial, put: Callable[[bytes], str]) -> Trial:
    """Give the trial as it is stored, with the long parts of its requests handed to `put`."""

    def stored(key: str, value: Any) -> Any:
        content = msgspec.json.encode(value)
        recurs = key in ("tools", "response_format") or content.startswith(b'{"role":"system"')
        # A value that only looks like a reference is stored too, so that none is mistaken for one.
        if len(content) >= (_LONG_IF_RECURRING if recurs else _LONG) or _is_reference(value):
            return {_REFERENCE: put(content)}
        return value

    return _with_parts(trial, stored)


@contextmanager
def appending_trials(
    folder: Path, in_background: bool = False
) -> Iterator[Callable[[Iterable[Trial]], None]]:
    """Give a function that adds trials to the run, as `appending` does. A blob is on disk before its trial."""
    put = lru_cache(64)(Blobs(folder).put)
    with appending(folder / TRIALS, in_background) as append:
        yield lambda trials: append(with_references(trial, put) for trial in trials)


class TrialFiles:
    """A run's trials as they were when its file had this `size`, whatever happens to the folder later.

    A trial's place is the offset of its line, with the packed file before the working one.
    """

    def __init__(self, folder: Path, size: float = math.inf) -> None:
        self._folder, self._size = folder, size
        self._values: dict[str, Any] = {}
        self._file: IO[bytes] | None = None
        self._packed = self._held = b""
        if (path := folder / PACKED_TRIALS).exists():
            with unpacking(path):
                self._packed = gzip.decompress(path.read_bytes())
        if (path := folder / TRIALS).exists():
            if path.stat().st_size <= MOST_BYTES_HELD:
                self._held = path.read_bytes()
            else:
                self._file = path.open("rb")
                weakref.finalize(self, self._file.close)

    def placed(self) -> Iterator[tuple[int, Trial]]:
        """Read every trial whole, after its place, in the order in which they were added. This can be done once."""
        for place, trial in placed_records(io.BytesIO(self._packed), self._folder / PACKED_TRIALS, Trial):
            yield place, self._whole(trial)
        lines = self._file or io.BytesIO(self._held)
        for place, trial in placed_records(lines, self._folder / TRIALS, Trial, self._size):
            yield len(self._packed) + place, self._whole(trial)

    def at(self, place: int) -> Trial:
        """Read the trial at this place."""
        try:
            return self._whole(_decode(self._line(place)))
        except ValueError:
            raise InputError(
                f"{self._folder}: the run was replaced after it was loaded. Load it again."
            ) from None

    def _line(self, place: int) -> bytes:
        content, start = self._packed, place
        if place >= len(content):
            content, start = self._held, place - len(content)
            if self._file:
                length = 1024
                while (
                    b"\n" not in (content := os.pread(self._file.fileno(), length, start))
                    and len(content) == length
                ):
                    length *= 8
                start = 0
        end = content.find(b"\n", start)
        return content[start : end if end >= 0 else None]

    def _whole(self, trial: Trial) -> Trial:
        return _with_parts(trial, self._value)

    def _value(self, _: str, value: Any) -> Any:
        if not _is_reference(value):
            return value
        if (digest := value[_REFERENCE]) not in self._values:
            self._values[digest] = msgspec.json.decode(Blobs(self._folder).get(digest))
        return self._values[digest]


def stored_trials(folder: Path) -> Iterator[Trial]:
    """Read every trial whole, in the order in which they were added."""
    return (trial for _, trial in TrialFiles(folder).placed())
