"""A case's files on their way to a model: which it can take, in what form they go, and that they arrive."""

import base64
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from functools import cache, lru_cache

from flowassay.errors import quote
from flowassay.inputs.documents import PDF, SUFFIXES, Extent, extent_of, page_texts
from flowassay.prices import listed
from flowassay.records import FilePart, Message, Messages, Model
from flowassay.storage.blobs import Blobs
from flowassay.targets.calls.failures import RequestError

NOT_TAKEN = "the model did not take"
ADVICE = "Give the arm a model that takes such files or, for a PDF's text layer, pdf: text."
_NO_TEXT = "it has no text layer, as is usual for a scan, so pdf: text would send nothing"
_A_FILE = r"\b(image|vision|multi-?modal|pdf|document|file|mmproj)"
_CANNOT = r"not (\w+ )?support|n't support|unsupported|only support|missing data|no endpoints|not an? (multi|vision)"
_TAKES_NO_FILES = re.compile(rf"^(?=.*{_A_FILE})(?=.*({_CANNOT}))", re.I | re.S)


def _goes_as_text(model: Model, file: FilePart) -> bool:
    return model.pdf_as_text and file.media_type == PDF


def objection(model: Model, file: FilePart) -> str | None:
    """Say why the model cannot take this file. One that litellm does not list is left to its server."""
    if file.media_type not in SUFFIXES:
        return "a model is sent only PDFs and images"
    if _goes_as_text(model, file):
        extent = extent_of(file.digest)
        if extent and not any(extent.text_tokens):
            return _NO_TEXT
        if extent and extent.without_text:
            _warn_of_unsent_pages(file, extent)
        return None
    is_pdf = file.media_type == PDF
    instead = "Give the arm another model" + (", or pdf: text to send the text layer" if is_pdf else "")
    if is_pdf and model.name.startswith(("ollama/", "ollama_chat/")):
        return f"Ollama takes no PDFs. {instead}"
    ability, sort = ("supports_pdf_input", "PDFs") if is_pdf else ("supports_vision", "images")
    entry, own = listed(model.name), model.params.get("model_info")
    if not entry or (entry | (own if isinstance(own, dict) else {})).get(ability):
        return None
    return (
        f"litellm does not list {quote(model.name)} as taking {sort}. {instead}. "
        f"If you know that it does, add params: {{model_info: {{{ability}: true}}}}"
    )


@cache  # Once is enough, however many arms read the file.
def _warn_of_unsent_pages(file: FilePart, extent: Extent) -> None:
    empty = extent.without_text
    numbers = ", ".join(map(str, empty[:10])) + (", …" if empty[10:] else "")
    print(
        f"Warning: {quote(file.name)} has no text on {len(empty)} of its {extent.pages} pages ({numbers}), "
        "so pdf: text sends nothing of what they show.",
        file=sys.stderr,
    )


def inline(messages: Messages, model: Model, blobs: Blobs) -> dict[FilePart, bytes]:
    """Put each file in the place of its reference, and give the base64 of those that go whole."""
    encoded = {}

    def filled(part: Message) -> Message:
        if "digest" not in part:
            return part
        file = FilePart(part["digest"], part["media_type"], part["name"])
        if _goes_as_text(model, file):
            return {"type": "text", "text": _text_layer(file, blobs)}
        encoded[file] = base64.b64encode(blobs.get(file.digest))
        # An address in place of the bytes would have litellm, or the provider, fetch it.
        url = f"data:{file.media_type};base64,{encoded[file].decode()}"
        if file.media_type == PDF:
            return {"type": "file", "file": {"filename": file.name, "file_data": url}}
        detail = {"detail": part["detail"]} if "detail" in part else {}  # A workflow's node chooses one.
        return {"type": "image_url", "image_url": {"url": url, **detail}}

    for message in messages:
        if isinstance(message.get("content"), list):
            parts = [filled(part) for part in message["content"]]
            # Some text-only servers take no list of parts.
            is_text = all(part.keys() == {"type", "text"} for part in parts)
            message["content"] = "\n\n".join(part["text"] for part in parts) if is_text else parts
    return encoded


@lru_cache(64)
def _text_layer(file: FilePart, blobs: Blobs) -> str:
    try:
        texts = page_texts(blobs.get(file.digest))
        if not any(texts):
            raise ValueError(_NO_TEXT)
    except ValueError as error:
        raise RequestError("SetupError", f"{quote(file.name)}: {error}", "permanent") from None
    return "\n\n".join(
        f"[{file.name}, page {number} of {len(texts)}]\n{text or '(This page has no text layer.)'}"
        for number, text in enumerate(texts, 1)
    )


def refuse_lost(encoded: Mapping[FilePart, bytes], body: bytes) -> None:
    """Hold back a request from which litellm has dropped a file, or in which it has made one part of a text."""
    for file, content in encoded.items():
        if content + b'"' not in body:
            raise _not_taken([file], "litellm would not send it to this model")


def refusal(
    failure: RequestError, model: Model, files: Sequence[FilePart], types_taken: Collection[str]
) -> RequestError | None:
    """Tell a failure that means that the model takes no such files, which is no wrong answer and stops the arm."""
    untried = [
        each for each in files if each.media_type not in types_taken and not _goes_as_text(model, each)
    ]
    is_refusal = failure.cause == "refused" or _TAKES_NO_FILES.search(failure.message)
    return _not_taken(untried, failure.message) if untried and is_refusal else None


def _not_taken(files: Sequence[FilePart], reason: str) -> RequestError:
    names = " and ".join(quote(file.name) for file in files[:2])
    return RequestError("SetupError", f"{NOT_TAKEN} the request with {names}: {reason}", "permanent")
