"""A test's input as a Dify server takes it: the start node's variables, files, and a chat's messages."""

import base64
import mimetypes
from pathlib import Path, PurePath
from typing import Any

from flowassay.errors import InputError, quote
from flowassay.inputs.documents import MOST_BYTES
from flowassay.inputs.files import read_bytes
from flowassay.platforms.dify.engine.export import Data
from flowassay.platforms.reading import as_dict, as_list
from flowassay.platforms.testing.fixtures import Test
from flowassay.platforms.testing.values import WorkflowFault, as_text

FILE = "__file__"
FILE_TYPES = ("file", "file-list")

_MEDIA_TYPES = mimetypes.MimeTypes()  # Python's own table, which is the same on every machine.
_NEWER_TYPES = {
    ".md": "text/markdown",
    ".webp": "image/webp",
    ".docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    ".xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
}
_DOCUMENTS = (
    "txt markdown md mdx pdf html htm xlsx xls vtt properties doc docx csv eml msg ppt pptx xml epub odt"
)
_TEXTS = ("text-input", "paragraph", "select", "url")
_SWITCHES = {
    "true": True,
    "1": True,
    "yes": True,
    "on": True,
    "false": False,
    "0": False,
    "no": False,
    "off": False,
}


def is_file(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and isinstance(value.get("file"), str)
        and value.keys() <= {"file", "text", "base64"}
    )


def is_made_up(value: Any) -> bool:
    """Tell whether a value for the worker holds a file that has no content."""
    files = value if isinstance(value, list) else [value]
    return any(FILE in as_dict(each) and each["base64"] is None for each in files)


def file_from(value: Any, folder: Path | None) -> Data:
    """Describe a file for the worker. It is a name, or {file: name} with perhaps its `text` or `base64`.

    A name is looked for in `folder`. Without a folder, or with a null `text`, the file's content is made up.
    """
    given = value if is_file(value) else {"file": value}
    name, content = PurePath(given["file"]), given.get("base64")
    if given.get("text") is not None:
        content = base64.b64encode(as_text(given["text"]).encode()).decode()
    elif content is None and folder and "text" not in given:
        content = base64.b64encode(read_bytes(folder / name, MOST_BYTES)).decode()
    elif content is not None:
        try:
            base64.b64decode(content)
        except (ValueError, TypeError):
            raise InputError(f"The content of the file {quote(name.name)} is not in base64.") from None
    known = _MEDIA_TYPES.types_map[1] | _MEDIA_TYPES.types_map[0] | _NEWER_TYPES
    media_type = known.get(name.suffix.lower(), "application/octet-stream")
    return {FILE: name.name, "mime_type": media_type, "base64": content}


def files_from(value: Any, folder: Path | None) -> list[Data]:
    listed = value if isinstance(value, list) else [value]
    if not all(isinstance(each, str) or is_file(each) for each in listed):
        raise InputError(f"A file is a name, or {{file: name}}, and not {quote(value)}.")
    return [file_from(each, folder) for each in listed]


def declared_inputs(start: Data) -> dict[str, Data]:
    return {str(as_dict(each).get("variable")): as_dict(each) for each in as_list(start.get("variables"))}


def system_input(test: Test, start: Data, name: str) -> Any:
    """Give the input's `sys.NAME`, which may be called NAME unless the start node has such a variable."""
    return test.input.get(f"sys.{name}", None if name in declared_inputs(start) else test.input.get(name))


def messages(test: Test, start: Data) -> list[str]:
    given = test.query or system_input(test, start, "query")
    return (
        [] if given is None else [as_text(each) for each in (given if isinstance(given, list) else [given])]
    )


def start_inputs(test: Test, start: Data, folder: Path | None) -> Data:
    """Give the start node's variables, or raise WorkflowFault where a server would refuse the request."""
    inputs = {}
    for name, declared in declared_inputs(start).items():
        value: Any = test.input.get(name)
        is_for_files = declared.get("type") in FILE_TYPES
        if value == "" and is_for_files:  # As a form without an upload sends it.
            value = None
        if value is None and declared.get("required"):
            raise WorkflowFault(f"its input {name} is required, and the test gives none")
        if value is None and not is_for_files:
            value = declared.get("default")
            value = None if value == "" and declared.get("type") not in ("text-input", "paragraph") else value
        try:
            inputs[name] = None if value is None else _accepted(value, declared, folder)
        except ValueError as problem:
            shown = f"the file {value['file']}" if is_file(value) else quote(value)
            raise WorkflowFault(f"its input {name} must {problem}, and is {shown}") from None
    return inputs


def _accepted(value: Any, declared: Data, folder: Path | None) -> Any:
    kind, longest = declared.get("type"), declared.get("max_length")
    longest = longest if isinstance(longest, int) and longest else float("inf")
    if kind in _TEXTS:
        if not isinstance(value, str):
            raise ValueError("be text")
        if kind == "select" and value not in as_list(declared.get("options")):
            raise ValueError(f"be one of {quote(declared.get('options'), 200)}")
        if kind != "select" and len(value) > longest:
            raise ValueError(f"have at most {longest} characters")
        return value.replace("\0", "")
    if kind == "number":
        return _number(value)
    if kind == "checkbox":
        return _SWITCHES.get(as_text(value).strip().lower(), value)
    if kind == "file":
        return _allowed_file(value, declared, folder)
    if kind == "file-list":
        listed = [value] if isinstance(value, str) and folder else value
        if not isinstance(listed, list) or len(listed) > longest:
            raise ValueError(
                "be a list of files" if not isinstance(listed, list) else f"have at most {longest} files"
            )
        return [_allowed_file(each, declared, folder) for each in listed]
    return value


def _number(value: Any) -> float | None:
    if isinstance(value, int | float):
        return value
    try:
        return (float(value) if "." in value else int(value)) if value.strip() else None
    except (ValueError, AttributeError):
        raise ValueError("be a number") from None


def _allowed_file(value: Any, declared: Data, folder: Path | None) -> Data:
    # Without a folder no file can be named, so text is text.
    if not (is_file(value) or (folder and isinstance(value, str))):
        raise ValueError("be a file")
    file = file_from(value, folder)
    extension, medium = PurePath(file[FILE]).suffix.lower()[1:], file["mime_type"].partition("/")[0]
    kind = "document" if extension in _DOCUMENTS.split() or medium == "text" else medium
    kinds = as_list(declared.get("allowed_file_types"))
    extensions = [str(each).lower().lstrip(".") for each in as_list(declared.get("allowed_file_extensions"))]
    is_custom = "custom" in kinds and (not extensions or extension in extensions)
    if kinds and kind not in kinds and not is_custom:
        raise ValueError(
            f"be a file of the type {' or '.join(extensions if kinds == ['custom'] else map(str, kinds))}"
        )
    return file
