"""Fixtures that would reach a workflow as something else than was meant, so that it would be blamed for them."""

from collections.abc import Iterator
from typing import Any

from flowassay.errors import InputError, quote
from flowassay.inputs.jsontext import at
from flowassay.platforms.dify.engine.inputs import files_from, is_file
from flowassay.platforms.reading import as_list
from flowassay.platforms.testing.services import Services


def malformed_fixtures(services: Services) -> Iterator[str]:
    for target, content in services.targets("knowledge").items():
        found = content.get("result", content) if isinstance(content, dict) else content
        for passage in found if isinstance(found, list) else [found]:
            if not isinstance(
                passage.get("content") if isinstance(passage, dict) else passage, str | int | float
            ):
                yield (
                    f"knowledge: the passage {quote(passage)} of {quote(target)} has no content. "
                    "Write a text, or {content: ...}, or [] for a search that finds nothing."
                )
    for service in ("http", "tool", "agent"):
        for target, content in services.targets(service).items():
            try:
                files_from(_files_in(service, content), services.folder)
            except InputError as problem:
                advice = " A JSON reply with only such keys is written as text." if service == "http" else ""
                yield f"{service}: the file for {quote(target)} cannot be used. {problem}{advice}"


def _files_in(service: str, content: Any) -> list[Any]:
    if service == "http":
        return [content] if is_file(content) else []
    return as_list(at(content, "files"))
