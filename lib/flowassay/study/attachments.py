"""The files of cases, on their way from the user's folder into a run."""

import mimetypes
from collections.abc import Iterable
from pathlib import Path

from flowassay.errors import InputError
from flowassay.inputs.files import read_bytes
from flowassay.records import Case, FilePart
from flowassay.storage.blobs import Blobs, digest_of

# Where each digest was read. A study holds no path, so that it means the same on every machine.
_sources: dict[str, Path] = {}


def attach(path: str | Path) -> FilePart:
    """Make a part for a case's `files` from an image or a document. Sampling copies it into the run."""
    path = Path(path)
    media_type = mimetypes.guess_type(path.name)[0]
    if not media_type:
        raise InputError(f"{path}: the name does not say what kind of file this is, as .png or .pdf would.")
    part = FilePart(digest_of(read_bytes(path)), media_type, path.name)
    _sources[part.digest] = path.resolve()
    return part


def store_files(cases: Iterable[Case], blobs: Blobs) -> None:
    """Put the cases' files into the run before any call, or fail if one is neither there nor at its source."""
    for digest in dict.fromkeys(file.digest for case in cases for file in case.files):
        try:
            blobs.get(digest)
        except InputError:
            if digest not in _sources:
                raise
            if digest_of(content := read_bytes(_sources[digest])) != digest:
                raise InputError(f"{_sources[digest]}: the file has changed since it was attached.") from None
            blobs.put(content)
