"""Reading users' text and JSON files, with errors that name the file and the line."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from flowassay.errors import InputError, Malformed, quote
from flowassay.inputs.jsontext import parse_json

MAX_FILE_BYTES = 1_000_000_000
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

_LINE_END = re.compile(r"\r\n?|\n")
# No single JSON value has a line that ends one object before a line that starts another.
_JSON_LINES = re.compile(r"\s*\{.*\}[ \t]*[\r\n]\s*\{")
_encoding: ContextVar[str | None] = ContextVar("encoding", default=None)


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path}: the file is larger than the limit of {limit // 10**6:,} MB.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot read the file: {error.strerror}.") from None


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


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """Decode a file as its byte order mark says, or else as `text_encoding` does, or else as UTF-8.

    Nothing is guessed: on a short file, detectors take £ for Ł and Korean for Chinese.
    """
    content = read_bytes(path, limit)
    marked = json.detect_encoding(content)
    encoding = (_encoding.get() or marked) if marked == "utf-8" else marked
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        lines = _LINE_END.split(error.object[: error.start].decode(encoding, "replace"))
        raise InputError(
            f"{path}, line {len(lines)}, column {len(lines[-1]) + 1}: this is not "
            f"{encoding.removesuffix('-sig').upper()} text. Save the file as UTF-8. Or name a table's encoding, "
            "such as cp1252 (Western) or gb18030 (Chinese), with --encoding or the study's key encoding."
        ) from None


def read_json(path: Path) -> Any:
    """Read a JSON file. One that holds JSON Lines gives the list of its objects."""
    text = read_text(path)
    return [row for _, row in _objects_in(text, path)] if _JSON_LINES.match(text) else json_in(text, path)


def read_json_lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Read each object, with its line number."""
    return _objects_in(read_text(path), path)


def read_json_rows(path: Path) -> tuple[str, Iterable[tuple[int, Any]]]:
    """Read a JSON list or JSON Lines, whatever its name, as the word for a row and the numbered rows."""
    text = read_text(path)
    if text.lstrip().startswith("["):
        return "item", enumerate(json_in(text, path), 1)
    if path.suffix.lower() == ".json" and re.match(r"\s*\{\s*\n", text):
        raise InputError(f"{path}: expected a list of objects, or one object on each line.")
    return "line", _objects_in(text, path)


def _objects_in(text: str, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(_LINE_END.split(text), 1):
        if line.strip():
            value = json_in(line, path, number)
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
