"""Reading users' text and JSON files, with errors that name the file and the line."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from flowassay.errors import InputError, Malformed, quote
from flowassay.jsontext import parse_json

MAX_FILE_BYTES = 1_000_000_000

_encoding: ContextVar[str | None] = ContextVar("encoding", default=None)


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path}: the file is larger than the limit of {limit // 10**6:,} MB.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot read the file: {error.strerror}.") from None


@contextmanager
def text_encoding(name: str | None) -> Iterator[None]:
    """Decode users' text files with this encoding inside the block. None changes nothing."""
    if name is not None:
        try:
            "a".encode(name)
        except (LookupError, ValueError):
            raise InputError(
                f"There is no encoding {quote(name)}. Name one such as utf-8, cp1252, gb18030 or shift_jis."
            ) from None
    token = _encoding.set(name or _encoding.get())
    try:
        yield
    finally:
        _encoding.reset(token)


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    from bs4.dammit import UnicodeDammit

    if name := _encoding.get():
        try:
            return read_bytes(path, limit).decode(name).removeprefix("\ufeff")
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            raise InputError(f"{path}, line {line}: this is not {name} text.") from None
    return UnicodeDammit(read_bytes(path, limit), user_encodings=["utf-8"]).unicode_markup or ""


def read_json(path: Path) -> Any:
    return json_in(read_text(path), path)


def read_json_lines(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object with its line number."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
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
