"""The file of trials, in which the long parts of requests are references to blobs."""

import math
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, lru_cache
from itertools import accumulate
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from flowassay.records import Trial
from flowassay.storage.blobs import Blobs
from flowassay.storage.durable import appending, read_lines

TRIALS, PACKED_TRIALS = "trials.jsonl", "trials.jsonl.gz"
_REFERENCE = "flowassay:blob"
# In bytes. An arm's prompt, tools and schema recur in every trial. Other text may not, so it must fill a disk block.
_LONG_IF_RECURRING, _LONG = 256, 4096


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

    def changed(key: str, value: Any) -> Any:
        is_chat = key == "messages" and isinstance(value, list)
        return [change(key, message) for message in value] if is_chat else change(key, value)

    if not any(step.request for step in trial.steps):
        return trial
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


def stored_trials(folder: Path, size: float = math.inf, containing: bytes = b"") -> Iterator[Trial]:
    """Read every trial whole, in the order in which they were added. The options are those of `read_lines`."""
    blobs = Blobs(folder)
    value_of = cache(lambda digest: msgspec.json.decode(blobs.get(digest)))

    def whole(_: str, value: Any) -> Any:
        return value_of(value[_REFERENCE]) if _is_reference(value) else value

    for name, limit in ((PACKED_TRIALS, math.inf), (TRIALS, size)):
        for trial in read_lines(folder / name, Trial, limit, containing):
            yield _with_parts(trial, whole)
