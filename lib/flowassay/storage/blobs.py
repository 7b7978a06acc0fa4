"""Files and long texts, stored once in a run under their digest."""

import hashlib
import re
from pathlib import Path

from flowassay.errors import InputError, quote
from flowassay.storage.durable import write_atomically

BLOBS = "blobs"


def digest_of(content: bytes) -> str:
    """Give the name under which this content is stored: its SHA-256, in hexadecimal."""
    return hashlib.sha256(content).hexdigest()


class Blobs:
    """Keeps contents in a run's `blobs/` folder, one file each."""

    def __init__(self, run_folder: Path) -> None:
        self.folder = run_folder / BLOBS

    def put(self, content: bytes) -> str:
        """Store the content unless it is there, and give its digest once it is on disk."""
        digest = digest_of(content)
        path = self.folder / digest
        if not (path.is_file() and path.read_bytes() == content):
            self.folder.mkdir(exist_ok=True)
            write_atomically(path, content)
        return digest

    def get(self, digest: str) -> bytes:
        """Read the content with this digest. One that is missing or has changed is an InputError."""
        if not re.fullmatch("[0-9a-f]{64}", digest):
            raise InputError(f"{self.folder}: the run is damaged: {quote(digest)} is not a digest.")
        path = self.folder / digest
        if not path.is_file():
            raise InputError(f"{path}: the run needs this file, and it is missing.")
        content = path.read_bytes()
        if digest_of(content) != digest:
            raise InputError(f"{path}: the file is damaged: its content no longer matches its name.")
        return content
