"""Noticing which data files the user's code reads, such as a prompt, so that an edit to one is noticed too."""

import ast
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

_WRITING = os.O_WRONLY | os.O_RDWR
_FILE_NAME = re.compile(r"[\w./-]{1,200}\.[a-z]\w{1,10}")
# Libraries open these in C, where Python does not see it.
_OPENED_UNSEEN = re.compile(r"\.(parquet|feather|arrow|duckdb|db|faiss|index|h5|onnx|gguf|safetensors)$")


@dataclass(eq=False)
class Opened:
    """The files that some code has opened and the folders that it has `listed`, by their absolute paths.

    Those that may be read or written `unseen` come with the time of their last change when they were first met.
    """

    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    listed: set[str] = field(default_factory=set)
    unseen: dict[str, int | None] = field(default_factory=dict)

    def add(self, other: "Opened") -> None:
        self.read |= other.read
        self.written |= other.written
        self.listed |= other.listed
        self.unseen |= other.unseen

    def add_named(self, source: bytes, folders: list[Path]) -> None:
        """Add the files that the code spells out, if they are of a type that is opened unseen, or are not there yet."""
        with suppress(SyntaxError, ValueError):
            texts = (node.value for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant))
            for name in (text for text in texts if isinstance(text, str) and _FILE_NAME.fullmatch(text)):
                for path in (_absolute(folder / name) for folder in folders):
                    if _OPENED_UNSEEN.search(name) or not Path(path).exists():
                        self.unseen.setdefault(path, _changed_at(path))

    def outputs_near(self, folder: Path) -> set[str]:
        """Name the files that were written, from the folder. Those are logs or caches, even if they are read too."""
        changed = {path for path, moment in self.unseen.items() if _changed_at(path) != moment}
        return {name for path in self.written | changed if (name := _data_name(path, folder))}

    def data_near(self, folder: Path) -> set[str]:
        """Name the data files that were only read. Files that were found by listing stand with their like, as *.md."""
        paths = {*self.read, *self.unseen}
        for path in map(Path, self.read - self.written):
            paths |= {str(path.with_name(f"*{path.suffix}"))} if str(path.parent) in self.listed else set()
        return {name for path in paths if (name := _data_name(path, folder))} - self.outputs_near(folder)


def _data_name(path: str, folder: Path) -> str | None:
    """Name a file from the folder, if it lies in or beside that, and is no code, library or hidden file."""
    top = folder.parent if folder.parent.parent != folder.parent else folder
    inside = next((each for each in (Path(path), Path(path).resolve()) if each.is_relative_to(top)), None)
    if not inside or inside.suffix in (".py", ".pyc"):
        return None
    # A hidden file, such as .env, may hold keys, and a new key changes no answer.
    name = Path(os.path.relpath(inside, folder))
    is_hidden = any(
        (part.startswith(".") and part != "..") or part.endswith("-packages") for part in name.parts
    )
    return None if is_hidden else name.as_posix()


def _absolute(path: Any) -> str:
    return os.path.abspath(os.fsdecode(path))  # noqa: PTH100 (resolve would follow links)


def _changed_at(path: str) -> int | None:
    try:
        return Path(path).stat().st_mtime_ns
    except OSError:
        return None


_current: ContextVar[Opened | None] = ContextVar("opened", default=None)
_at_work: list[Opened] = []


@contextmanager
def noting(opened: Opened) -> Iterator[None]:
    """Add to `opened` what is opened in this context, or meanwhile in a pool's thread, which has no context."""
    _listen()
    token = _current.set(opened)
    _at_work.append(opened)
    try:
        yield
    finally:
        _at_work.remove(opened)
        _current.reset(token)


@cache
def _listen() -> None:
    def hear(event: str, details: tuple[Any, ...]) -> None:
        if event not in ("open", "os.rename", "os.listdir", "os.scandir", "sqlite3.connect") or not _at_work:
            return
        path = details[event == "os.rename"]
        if isinstance(path, int) or ("dir" in event and "importlib" in sys._getframe(1).f_code.co_filename):
            return
        in_a_pool = threading.current_thread() is not threading.main_thread()
        for opened in [current] if (current := _current.get()) else _at_work.copy() if in_a_pool else ():
            _note(opened, event, _absolute(path or "."), details)

    sys.addaudithook(hear)


def _note(opened: Opened, event: str, path: str, details: tuple[Any, ...]) -> None:
    if event == "sqlite3.connect":
        path = _absolute(re.sub(r"^file:|\?.*", "", os.fsdecode(details[0])))
        opened.unseen.setdefault(path, _changed_at(path))
    elif event in ("os.listdir", "os.scandir"):
        opened.listed.add(path)
    elif event == "os.rename" or details[2] & _WRITING:
        opened.written.add(path)
    else:
        opened.read.add(path)
