"""The files of a run, kept in memory, in the roles that graphon gives to a server's storage."""

import mimetypes
from base64 import b64decode
from collections.abc import Mapping
from typing import Any

from graphon.file.enums import FileTransferMethod
from graphon.file.file_factory import standardize_file_type
from graphon.file.models import File

FILE = "__file__"  # The parent sends a file as {FILE: its name, "mime_type": ..., "base64": ... or null}.
# By the end of their media types, the downloads that Python's own table cannot name.
_EXTENSIONS = {
    "markdown": ".md",
    "webp": ".webp",
    "wordprocessingml.document": ".docx",
    "spreadsheetml.sheet": ".xlsx",
}


class Files:
    multimodal_send_format = "base64"

    def __init__(self) -> None:
        self.files: dict[str, File] = {}
        self.contents: dict[str, bytes | None] = {}

    def add(self, name: str, mime_type: str, content: bytes | None, method: FileTransferMethod) -> File:
        """Keep a file. One that is made up has no content."""
        key, extension = f"file-{len(self.files) + 1}", f".{name.rpartition('.')[2].lower()}"
        self.contents[key] = content
        self.files[key] = File(
            file_id=key,
            file_type=standardize_file_type(extension=extension, mime_type=mime_type),
            transfer_method=method,
            reference=key,
            filename=name,
            extension=extension,
            mime_type=mime_type,
            size=1000 if content is None else len(content),
        )
        return self.files[key]

    def revived(self, value: Any, method: FileTransferMethod = FileTransferMethod.LOCAL_FILE) -> Any:
        """Give a value from the parent, with graphon's files in place of their descriptions."""
        if isinstance(value, list):
            return [self.revived(each, method) for each in value]
        if isinstance(value, dict) and FILE in value:
            content = None if value["base64"] is None else b64decode(value["base64"])
            return self.add(value[FILE], value["mime_type"], content, method)
        return value

    def load_file_bytes(self, *, file: File) -> bytes:
        return self.contents[file.related_id] or b""

    def resolve_file_url(self, *, file: File, for_external: bool = True) -> str:
        return f"https://dify.example/files/{file.related_id}{file.extension}"

    def create_file_by_raw(self, *, file_binary: bytes, mimetype: str, filename: str | None = None) -> File:
        kind = mimetype.partition(";")[0]
        newer = next((each for end, each in _EXTENSIONS.items() if kind.endswith(end)), ".bin")
        name = filename or f"download{mimetypes.guess_extension(kind) or newer}"
        return self.add(name, mimetype, file_binary, FileTransferMethod.TOOL_FILE)

    def build_from_mapping(self, *, mapping: Mapping[str, Any]) -> File:
        return self.files[mapping["tool_file_id"]]
