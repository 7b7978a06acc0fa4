"""The files that tests hand to a workflow. A case keeps each one's digest, and its content is read when it is run."""

import base64
import os
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from flowassay.errors import InputError
from flowassay.inputs.documents import MOST_BYTES, sources
from flowassay.inputs.files import read_bytes
from flowassay.storage.blobs import digest_of


def named_files(value: Any) -> Iterator[str]:
    """List the names that are given as {"file": name}, at any depth."""
    if name := _name_in(value):
        yield name
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from named_files(each)


def _name_in(value: Any) -> str:
    is_named = isinstance(value, dict) and value.keys() == {"file"} and isinstance(value["file"], str)
    return value["file"] if is_named else ""


def noted(
    expected: dict[str, Any], names: Iterable[str], path_of: Callable[[str], Path | None]
) -> dict[str, Any]:
    """Add to what a case expects the digests of those files that exist."""
    digests = {}
    for name in dict.fromkeys(names):
        if (path := path_of(name)) and os.path.isfile(path):  # noqa: PTH113  Path.is_file raises on a long name.
            digests[name] = digest_of(read_bytes(path, MOST_BYTES))
            sources[digests[name]] = path.resolve()
    return expected | {"test_files": digests} if digests else expected


def with_content(values: dict[str, Any], digests: dict[str, str]) -> dict[str, Any]:
    """Put each file's content beside its name. The engine makes up a file that has none."""

    def filled(value: Any) -> Any:
        if (name := _name_in(value)) in digests:
            return value | {"base64": _content(digests[name], name)}
        if isinstance(value, dict):
            return with_content(value, digests)
        return list(map(filled, value)) if isinstance(value, list) else value

    return {key: filled(value) for key, value in values.items()} if digests else values


@lru_cache(64)
def _content(digest: str, name: str) -> str:
    if digest not in sources or digest_of(content := read_bytes(sources[digest])) != digest:
        raise InputError(f"cannot find the test's file {name} as it was when the cases were read.")
    return base64.b64encode(content).decode()
