"""Reading users' text and JSON files, with errors that name the file and the line."""

import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain
from pathlib import Path
from typing import IO, Any

from flowassay.errors import InputError, Malformed, quote
from flowassay.inputs.jsontext import parse_json

MAX_FILE_BYTES = 1_000_000_000
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

_LINE_END = re.compile(r"\r\n?|\n")
# No single JSON value has a line that ends one object before a line that starts another.
_JSON_LINES = re.compile(r"\s*\{.*\}[ \t]*[\r\n]\s*\{")
_encoding: ContextVar[str | None] = ContextVar("encoding", default=None)


@contextmanager
def opened_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> Iterator[IO[bytes]]:
    """Open a file so that it can be read more than once, even if it is a pipe."""
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path}: the file is larger than the limit of {limit // 10**6:,} MB.")
        with path.open("rb") as file:
            yield file if file.seekable() else io.BytesIO(file.read())
    except OSError as error:
        raise InputError(f"{path}: cannot read the file: {error.strerror or error}.") from None


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    with opened_bytes(path, limit) as file:
        return file.read()


def in_the_way(path: Path) -> Path | None:
    """Find what stops a new file from being made at `path`: whatever is there, or a file in place of a folder."""
    nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
    return nearest if nearest == path or not nearest.is_dir() else None


def refuse_existing(path: Path) -> None:
    if taken := in_the_way(path):
        raise InputError(f"{taken}: the file exists, and may hold someone's work. Choose another name.")


@contextmanager
def text_encoding(name: str | None, where: str = "--encoding") -> Iterator[None]:
    """Decode users' text files with this encoding inside the block. None changes nothing."""
    if name is not None:
        try:
            "a".encode(name)
        except (LookupError, ValueError):
            raise InputError(
                f"{where}: there is no encoding {quote(name)}. Name one such as utf-8, cp1252, gb18030 or shift_jis."
            ) from None
    token = _encoding.set(name or _encoding.get())
    try:
        yield
    finally:
        _encoding.reset(token)


@contextmanager
def opened_text(path: Path, limit: int = MAX_FILE_BYTES) -> Iterator[IO[str]]:
    """Decode a file as its byte order mark says, or else as `text_encoding` does, or else as UTF-8.

    Nothing is guessed: on a short file, detectors take £ for Ł and Korean for Chinese.
    """
    with opened_bytes(path, limit) as file:
        marked = json.detect_encoding(file.read(4))
        encoding = (_encoding.get() or marked) if marked == "utf-8" else marked
        file.seek(0)
        with io.TextIOWrapper(file, encoding, newline="") as text:
            try:
                yield text
            except UnicodeError:
                file.seek(0)
                raise _undecodable(path, file.read(), encoding) from None


def _undecodable(path: Path, content: bytes, encoding: str) -> InputError:
    before = ""
    try:
        content.decode(encoding)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, "replace")
    lines = _LINE_END.split(before)
    return InputError(
        f"{path}, line {len(lines)}, column {len(lines[-1]) + 1}: this is not "
        f"{encoding.removesuffix('-sig').upper()} text. Save the file as UTF-8. Or name a table's encoding, "
        "such as cp1252 (Western) or gb18030 (Chinese), with --encoding or the study's key encoding."
    )


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """Read all of a file, decoded as in `opened_text`."""
    with opened_text(path, limit) as file:
        return file.read()


def read_json(path: Path) -> Any:
    """Read a JSON file. One that holds JSON Lines gives the list of its objects."""
    text = read_text(path)
    if _JSON_LINES.match(text):
        return [row for _, row in _objects_in(_LINE_END.split(text), path)]
    return json_in(text, path)


def read_json_lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Read each object, with its line number."""
    return _objects_in(_lines_of(path), path)


def read_json_rows(path: Path) -> tuple[str, Iterable[tuple[int, Any]]]:
    """Read a JSON list or JSON Lines, whatever its name, as the word for a row and the numbered rows."""
    lines = _lines_of(path)
    opening = ""
    while not opening.strip() and (line := next(lines, "")):
        opening += line
    if opening.lstrip().startswith("["):
        return "item", enumerate(json_in("".join([opening, *lines]), path), 1)
    if path.suffix.lower() == ".json" and re.match(r"\s*\{\s*\n", opening):
        raise InputError(f"{path}: expected a list of objects, or one object on each line.")
    return "line", _objects_in(chain(io.StringIO(opening, newline=""), lines), path)


def _lines_of(path: Path) -> Iterator[str]:
    with opened_text(path) as file:
        yield from file


def _objects_in(lines: Iterable[str], path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            value = json_in(line.rstrip("\r\n"), path, number)
            if not isinstance(value, dict):
                raise InputError(f"{path}, line {number}: expected one JSON object on each line.")
            yield number, value


def json_in(text: str, path: Path, line: int | None = None) -> Any:
    try:
        return parse_json(text, not_a_number=None)
    except json.JSONDecodeError as error:
        place = f"line {line or error.lineno}, column {error.colno}"
        raise Malformed(f"{path}, {place}: invalid JSON: {error.msg}.") from None
    except ValueError as error:
        raise InputError(f"{path}{f', line {line}' if line else ''}: invalid JSON: {error}.") from None
