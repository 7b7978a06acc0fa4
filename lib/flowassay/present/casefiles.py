"""The cases' files in a report's folder: a picture of each, which flowassay draws, and a copy to open."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from flowassay.errors import InputError
from flowassay.inputs.documents import PDF, SUFFIXES, media_type_of, preview
from flowassay.records import Case
from flowassay.storage.blobs import BLOBS, Blobs

FOLDER = "files"
MOST_BYTES_COPIED = 200_000_000
PAGES_OF_A_FILE, PAGES_OF_A_REPORT = 12, 300


@dataclass(frozen=True)
class FileView:
    """The addresses of a file's `preview` and of the `whole` of it, where the report has them."""

    note: str = ""
    preview: str = ""
    whole: str = ""


def write_files(cases: Sequence[Case], run: Path, folder: Path) -> dict[str, FileView]:
    """Write each distinct file once, under a name and a suffix that only its content decides."""
    files = {file.digest: file for case in cases for file in case.files}
    pdfs = sum(file.media_type == PDF for file in files.values())
    most_pages = max(1, min(PAGES_OF_A_FILE, PAGES_OF_A_REPORT // max(pdfs, 1)))
    views, room = {}, MOST_BYTES_COPIED
    for digest in files:
        try:
            content = Blobs(run).get(digest)
            suffix, (picture, pages) = SUFFIXES[media_type_of(content)], preview(content, most_pages)
        except (InputError, ValueError):
            views[digest] = FileView("The run has no copy of it that can be shown.")
            continue
        notes = [f"Shown: {most_pages} of {pages:,} pages."] if pages > most_pages else []
        shown, whole = f"{FOLDER}/{digest[:20]}-preview.webp", f"{FOLDER}/{digest[:20]}{suffix}"
        (folder / FOLDER).mkdir(exist_ok=True)
        (folder / shown).write_bytes(picture)
        if len(content) <= room:
            room -= (folder / whole).write_bytes(content)
        else:
            whole = ""
            notes.append(f"The whole file is in the run, as {BLOBS}/{digest}.")
        views[digest] = FileView(" ".join(notes), shown, whole)
    return views
