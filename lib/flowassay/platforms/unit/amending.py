"""Adding keys to the tests of a file, in YAML or JSON, and leaving every other character of it as it is."""

import json
import stat
import tempfile
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from flowassay.errors import InputError
from flowassay.inputs.files import read_bytes, read_text
from flowassay.inputs.yamlfiles import yaml_text
from flowassay.platforms.unit.testfile import content_of
from flowassay.storage.durable import write_atomically


@dataclass
class _Span:
    """Where a value stands in the text. `parts` are a list's items, or a mapping's keys and values in turn."""

    event: Any
    end: int
    parts: list["_Span"] = field(default_factory=list)

    def by_key(self) -> dict[str, "_Span"]:
        keys = (getattr(each.event, "value", "") for each in self.parts[::2])
        return dict(zip(keys, self.parts[1::2], strict=True))


def amend(path: Path, content: dict[str, Any], additions: dict[int, dict[str, Any]]) -> None:
    """Add keys to the tests with these numbers, if the file then holds its earlier `content` and just those."""
    try:
        text = read_bytes(path).decode()
    except UnicodeDecodeError:
        text = read_text(path)
    with suppress(yaml.YAMLError, LookupError, ValueError):
        events = yaml.parse(text.replace("\t", " "), yaml.BaseLoader)  # JSON may be indented with tabs.
        root = _span(next(each for each in events if isinstance(each, yaml.NodeEvent)), events)
        tests = root.by_key()["tests"].parts
        edits = [edit for number, keys in additions.items() for edit in _edits(text, tests[number], keys)]
        for start, end, new in sorted(edits, key=lambda edit: edit[0])[::-1]:
            text = text[:start] + new + text[end:]
    wanted = [test | additions.get(number, {}) for number, test in enumerate(content["tests"])]
    if not _holds(text, path.suffix, content | {"tests": wanted}):
        raise InputError(
            f"{path}: the expectations cannot be added without changing something else, so the file is as it was. "
            "Run the tests, and copy what they print."
        )
    mode = stat.S_IMODE(path.stat().st_mode)
    write_atomically(path.resolve(), text.encode())
    path.chmod(mode)


def _span(event: Any, events: Iterator[Any]) -> _Span:
    span = _Span(event, event.end_mark.index)
    if isinstance(event, yaml.CollectionStartEvent):
        for inner in events:
            if isinstance(inner, yaml.CollectionEndEvent):
                break
            span.parts.append(_span(inner, events))
        # A block ends where the next thing starts, which is after the comments that belong to that.
        span.end = inner.end_mark.index if event.flow_style or not span.parts else span.parts[-1].end
    return span


def _edits(text: str, test: _Span, keys: dict[str, Any]) -> Iterator[tuple[int, int, str]]:
    """Give each stretch of the text to replace, and with what. A key that the test has already is empty."""
    present, end = test.by_key(), test.parts[-1].end
    for key in keys.keys() & present.keys():
        empty = present[key]
        start = empty.event.start_mark.index
        # Empty brackets may still hold comments.
        inside = text[empty.event.end_mark.index : empty.end - 1]
        comments = f" {inside}" if "#" in inside else ""
        yield start, empty.end, " " * (start == empty.end) + _inline(keys[key]) + comments
    new = {key: value for key, value in keys.items() if key not in present}
    if test.event.flow_style:
        yield end, end, "".join(f", {_inline(key)}: {_inline(value)}" for key, value in new.items())
    elif new:
        block = textwrap.indent(yaml_text(new), " " * test.parts[0].event.start_mark.column)
        after = text.find("\n", end - 1) + 1
        block = block if after else f"\n{block}"
        yield after or len(text), after or len(text), block.replace("\n", "\r\n") if "\r\n" in text else block


def _inline(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _holds(text: str, suffix: str, content: Any) -> bool:
    with tempfile.TemporaryDirectory() as folder, suppress(InputError):
        (trial := Path(folder, f"tests{suffix}")).write_bytes(text.encode())
        return bool(content_of(trial) == content)
    return False
