"""Reading users' text, JSON and YAML files, with errors that name the file and the line."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import yaml

from flowassay.errors import InputError, Malformed, quote
from flowassay.jsontext import MAX_DEPTH, parse_json

MAX_FILE_BYTES = 1_000_000_000
MAX_YAML_BYTES = 10_000_000
MAX_YAML_VALUES = 500_000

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


class _Loader(yaml.CSafeLoader):
    """Dates stay text, and so does whatever else JSON has no type for."""


for _tag in ("timestamp", "binary", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda _, node: str(node.value))


def read_yaml(path: Path) -> Any:
    return yaml_in(read_text(path, MAX_YAML_BYTES), path)


def yaml_in(text: str, path: Path | str) -> Any:
    if len(text) > MAX_YAML_BYTES:
        raise InputError(f"{path}: the YAML is more than {MAX_YAML_BYTES // 10**6} MB long.")
    try:
        _limit_nesting(text, path)
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            raise InputError(f"{path}: the file is empty.")
        _vet(root, path)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        last = len(text.splitlines())
        line = f", line {min(error.problem_mark.line + 1, last)}" if error.problem_mark else ""
        if "nesting depth" in str(error.problem):
            raise InputError(f"{path}: nested more than {MAX_DEPTH} levels deep.") from None
        raise Malformed(f"{path}{line}: invalid YAML: {error.problem}.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise Malformed(f"{path}: invalid YAML: {str(error).splitlines()[0]}.") from None


def _limit_nesting(text: str, path: Path | str) -> None:
    """libyaml builds its tree by recursion in C, where too deep a file would crash the process."""
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise InputError(f"{path}: nested more than {MAX_DEPTH} levels deep.")


def _vet(root: yaml.Node, path: Path | str) -> None:
    """Refuse alias bombs and repeated keys, and keep keys such as `4.10` or `no` as they are typed."""
    level, values = [root], 0
    for _ in range(MAX_DEPTH):
        below: list[yaml.Node] = []
        for node in level:
            if isinstance(node, yaml.SequenceNode):
                below += node.value
            elif isinstance(node, yaml.MappingNode):
                seen = set()
                for key, value in node.value:
                    place = f"{path}, line {key.start_mark.line + 1}"
                    if not isinstance(key, yaml.ScalarNode):
                        raise InputError(f"{place}: put quotes around text that starts with {{ or [.")
                    if key.value in seen:
                        raise InputError(f"{place}: the key {quote(key.value)} appears twice.")
                    seen.add(key.value)
                    if key.value != "<<":
                        key.tag = "tag:yaml.org,2002:str"
                    below.append(value)
            if values + len(below) > MAX_YAML_VALUES:
                raise InputError(f"{path}: expands to more than {MAX_YAML_VALUES:,} values.")
        if not below:
            return
        level, values = below, values + len(below)
    raise InputError(f"{path}: nested more than {MAX_DEPTH} levels deep.")
