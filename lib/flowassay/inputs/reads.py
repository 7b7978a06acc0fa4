"""Noticing which data files the user's code reads, such as a prompt, so that an edit to one is noticed too."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

_WRITING = os.O_WRONLY | os.O_RDWR


@dataclass
class Opened:
    """The files that some code has opened, by their absolute paths."""

    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)

    def data_in(self, folder: Path) -> set[Path]:
        """List the data files under the folder that were only read. One that is also written is a log or a cache."""
        paths = map(Path, self.read - self.written)
        inside = (
            path.relative_to(folder) for path in map(Path.resolve, paths) if path.is_relative_to(folder)
        )
        return {
            path
            for path in inside
            # A hidden file, such as .env, may hold keys, and a new key changes no answer.
            if path.suffix not in (".py", ".pyc")
            and not any(part.startswith(".") or part.endswith("-packages") for part in path.parts)
        }


_current: ContextVar[Opened | None] = ContextVar("opened", default=None)


@contextmanager
def noting(opened: Opened) -> Iterator[None]:
    """Add to `opened` what is opened in this context."""
    _listen()
    token = _current.set(opened)
    try:
        yield
    finally:
        _current.reset(token)


@cache
def _listen() -> None:
    def hear(event: str, details: tuple[Any, ...]) -> None:
        if event in ("open", "os.rename") and (opened := _current.get()) is not None:
            path, is_written = (details[0], details[2] & _WRITING) if event == "open" else (details[1], True)
            if not isinstance(path, int):
                (opened.written if is_written else opened.read).add(os.path.abspath(os.fsdecode(path)))  # noqa: PTH100

    sys.addaudithook(hear)
