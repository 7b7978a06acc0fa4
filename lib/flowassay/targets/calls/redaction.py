"""Taking keys out of text: whole, encoded, cut short or masked in part."""

import base64
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar
from urllib.parse import quote

import msgspec

from flowassay.inputs.jsontext import well_formed
from flowassay.records import Record

HIDDEN = "[key]"
SHORTEST_SECRET, SHORTEST_PIN = 8, 4
# An answer is data that gets scored, so it takes a longer match to change one.
PIECE_IN_ANSWER, PIECE_IN_ERROR = 12, 6

SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL)S?(_|\d|$)", re.IGNORECASE)
_MASK = re.compile(r"[*•]+|\.{2,}|…|x{4,}|X{4,}|#{4,}")

Span = tuple[int, int]
R = TypeVar("R", bound=Record)


class Redactor:
    """Hides the keys in the variables that are `named`, and in any other that looks like a secret's."""

    def __init__(self, named: Iterable[str | None] = ()) -> None:
        self._keys: set[str] = set()
        self._short: set[str] = set()
        self._words: set[str] = set()  # The short keys that even a record loses, where they stand alone.
        self._encoded: set[str] = set()
        self._seen: set[tuple[str, str]] = set()
        for name in named:
            self.learn(name)
        self.look_around()

    def look_around(self) -> None:
        """Learn the secrets that are new in the environment. Users' code may load them at any time."""
        now = set(os.environ.copy().items())
        for name, value in now - self._seen:
            if _looks_secret(name, value):
                self.learn(name)
        self._seen = now

    def learn(self, variable: str | None) -> None:
        self.know(os.environ.get(variable or "", ""))

    def know(self, secret: str) -> None:
        key = well_formed(secret.strip())
        if len(key) >= SHORTEST_SECRET:
            self._keys.add(key)
            self._encoded |= set(_encodings(key)) - {key}
        elif key:
            self._short.add(key)

    def answer(self, text: str | None) -> str | None:
        return text and _without(well_formed(text), self._spans(text, PIECE_IN_ANSWER))

    def error(self, text: str) -> str:
        words = [*self._short, *(key[-length:] for key in self._keys for length in (4, 5))]
        alone = (
            found.span() for word in words for found in re.finditer(rf"(?<!\w){re.escape(word)}(?!\w)", text)
        )
        return _without(well_formed(text), [*self._spans(text, PIECE_IN_ERROR), *alone])

    def record(self, record: R) -> R:
        """For text that never passed through the client, such as what a tool returned."""
        if not (self._keys or self._words):
            return record
        original = line = msgspec.json.encode(record)
        for key in sorted(self._keys, key=len, reverse=True):
            if not key.isdecimal():
                line = line.replace(msgspec.json.encode(key)[1:-1], HIDDEN.encode())
            elif key.encode() in line:  # It could be part of a number, outside any string.
                line = _in_strings(line, key)
        for word in self._words:
            if msgspec.json.encode(word)[1:-1] in line:
                line = _in_strings(line, rf"(?<![^\W_])(?<!\d\.){re.escape(word)}(?![^\W_])")
        return record if line == original else msgspec.json.decode(line, type=type(record))

    def _spans(self, text: str, piece: int) -> Iterator[Span]:
        for form in self._encoded:
            yield from _pieces(text, form, len(form))
        for key in self._keys:
            yield from _pieces(text, key, min(piece, len(key)))
        for mask in _MASK.finditer(text) if self._keys else ():
            for key in self._keys:
                yield from _masked(text, key, *mask.span())


class Secrets(Redactor):
    """Hides these values alone. They are one arm's, so they must change no other arm's answers."""

    def __init__(self, values: Iterable[str]) -> None:
        super().__init__()
        for value in values:
            self.know(value)
        self._words = {each for each in self._short if len(each) >= SHORTEST_PIN and re.search(r"\d", each)}

    def look_around(self) -> None:
        return None

    def data(self, value: Any) -> Any:
        """Copy data that is never scored, with each of its texts cleaned as an error is."""
        return with_texts_cleaned(value, self.error)


def with_texts_cleaned(value: Any, clean: Callable[[str], str | None]) -> Any:
    """Copy JSON data, with each of its texts cleaned."""
    if isinstance(value, dict):
        return {key: with_texts_cleaned(each, clean) for key, each in value.items()}
    if isinstance(value, list):
        return [with_texts_cleaned(each, clean) for each in value]
    return clean(value) if isinstance(value, str) else value


def _in_strings(line: bytes, pattern: str) -> bytes:
    """Hide a pattern in the strings of a line of JSON."""

    def cleaned(string: re.Match[bytes]) -> bytes:
        return msgspec.json.encode(re.sub(pattern, HIDDEN, msgspec.json.decode(string[0])))

    return re.sub(rb'"(?:[^"\\]++|\\.)*+"', cleaned, line)


def _looks_secret(name: str, value: str) -> bool:
    """Words and paths are left alone, or SORT_KEY=customer_id would change every answer with that field."""
    mixed = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    unusual = mixed or len(value) >= 20 or (name.endswith("API_KEY") and not value.isalpha())
    is_path = value.startswith(("/", "~")) and os.path.exists(value)  # noqa: PTH110 (Path raises on a long name)
    return bool(SECRET_NAME.search(name) and len(value) >= SHORTEST_SECRET and unusual and not is_path)


def _encodings(key: str) -> list[str]:
    in_base64 = (base64.b64encode(text.encode()).decode().rstrip("=") for text in (key, f"Bearer {key}"))
    return [
        quote(key, safe=""),
        *in_base64,
        *(json.dumps(key, ensure_ascii=each)[1:-1] for each in (True, False)),
    ]


def _pieces(text: str, key: str, length: int) -> Iterator[Span]:
    # Any piece holds one of these blocks whole, so most text is passed over quickly.
    half = (length + 1) // 2
    if not any(key[at : at + half] in text for at in range(0, len(key) - half + 1, half)):
        return
    for at in range(len(key) - length + 1):
        start = -1
        while (start := text.find(key[at : at + length], start + 1)) >= 0:
            yield start, start + length


def _masked(text: str, key: str, start: int, end: int) -> Iterator[Span]:
    """The key's head and tail around a mask, as in sk-ab****wxyz."""
    lengths = range(min(len(key), PIECE_IN_ANSWER), 0, -1)
    head = next((n for n in lengths if text.endswith(key[:n], 0, start)), 0)
    tail = next((n for n in lengths if text.startswith(key[-n:], end)), 0)
    if max(head, tail) >= 4 or min(head, tail) >= 2:
        yield start - head, end + tail


def _without(text: str, spans: Iterable[Span]) -> str:
    kept: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start > position or not kept:
            kept += [text[position:start], HIDDEN]
        position = max(position, end)
    return "".join([*kept, text[position:]])
