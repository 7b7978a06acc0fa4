"""The files of cases, on their way from the user's folder into a run."""

import mimetypes
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from flowassay.errors import InputError, quote
from flowassay.inputs.documents import MOST_BYTES, SUFFIXES, media_type_of, sources
from flowassay.inputs.files import json_in, read_bytes
from flowassay.inputs.sheets import Sheet, cell_text
from flowassay.records import Case, FilePart
from flowassay.storage.blobs import Blobs, digest_of

FILE_COLUMNS = "file", "files"
# With the formats that are refused, since a name such as scan.tiff is no plain tag either.
_PICTURE_OR_PDF = re.compile(r"\.(pdf|png|jpe?g|jfif|gif|webp|tiff?|bmp|hei[cf]|avif|svg)(?!\.?\w)", re.I)


def attach(path: str | Path, takes_any: bool = False) -> FilePart:
    """Make a part for a case's `files` from an image or a PDF, whatever its name. Sampling copies it into the run.

    With `takes_any`, as for a workflow that reads files itself, any other file is what its name says.
    """
    path = Path(path)
    content = read_bytes(path, MOST_BYTES)
    try:
        part = FilePart(digest_of(content), media_type_of(content), path.name)
    except ValueError as error:
        media_type = mimetypes.guess_type(path.name)[0] or "application/octet-stream"
        if not takes_any or media_type in SUFFIXES:
            raise InputError(f"{path}: {error}.") from None
        part = FilePart(digest_of(content), media_type, path.name)
    sources[part.digest] = path.resolve()
    return part


def take_files(sheet: Sheet, takes_any: bool) -> dict[int, list[FilePart]]:
    """Remove the `file` column from the rows and attach its files. If it names none that is taken, it is a tag."""
    folder, taken = sheet.path.parent, dict[int, list[FilePart]]()
    attached: dict[str, FilePart] = {}
    for column in FILE_COLUMNS:
        cells = sheet.cells(column)
        is_needed = any(not {"input", "messages"} & sheet.rows[number].keys() for number in cells)
        named = {number: names_in(cell, sheet, number) for number, cell in cells.items()}
        is_file = (
            (takes_any and _exists(name, folder)) or _is_document(name, folder)
            for each in named.values()
            for name in each
        )
        if not (is_needed or any(is_file)):
            continue
        for number, names in named.items():
            del sheet.rows[number][column]
            for name in names:
                if name not in attached:
                    attached[name] = _attach_named(name, folder, sheet.place(number), column, takes_any)
                taken.setdefault(number, []).append(attached[name])
    _mind_unsent(sheet, taken)
    return taken


def names_in(cell: Any, sheet: Sheet, number: int) -> list[str]:
    """A cell is one name, a JSON list, or names between semicolons, bars, commas or line ends."""
    if isinstance(cell, str) and re.fullmatch(r'\s*\[\s*(".*"\s*)?\]\s*', cell, re.S):
        cell = json_in(cell, sheet.path, number)
    elif isinstance(cell, str) and re.fullmatch(r"\s*\['.*'\]\s*", cell):  # As pandas saves a list.
        cell = re.findall("'(.*?)'", cell.replace("\\\\", "/"))
    if not isinstance(cell, list):
        text = cell_text(cell).replace("\\", "/")
        separators = r"[;|\r\n]|(?<=\.\w{3}),|(?<=\.\w{4}),"
        cell = [text] if _exists(text, sheet.path.parent) else re.split(separators, text)
    return [name for each in cell if (name := cell_text(each).replace("\\", "/"))]


def _is_document(name: str, folder: Path) -> bool:
    if _PICTURE_OR_PDF.search(name):
        return True
    try:
        return _exists(name, folder) and bool(media_type_of(read_bytes(folder / name, MOST_BYTES)))
    except (InputError, ValueError):
        return False


def _exists(name: str, folder: Path) -> bool:
    return os.path.isfile(folder / name)  # noqa: PTH113  Path.is_file raises if a text is too long for a name.


def _attach_named(name: str, folder: Path, place: str, column: str, takes_any: bool) -> FilePart:
    advice = f"If the column {quote(column)} is only a tag, give it another name."
    if re.match(r"\w{2,}://|data:", name):
        raise InputError(f"{place}: {quote(name)} is not fetched. Save it, and give its path. {advice}")
    if not _exists(name, folder):
        raise InputError(f"{place}: there is no file {folder / name}. {advice}")
    try:
        return attach(folder / name, takes_any)
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _mind_unsent(sheet: Sheet, taken: dict[int, list[FilePart]]) -> None:
    """Refuse a file's name as the input, and say which columns name files that no arm will see."""
    unsent: dict[str, str] = {}
    for number, row in sheet.rows.items():
        for column, cell in row.items() if number not in taken else ():
            name = cell.strip().replace("\\", "/") if isinstance(cell, str) and column != "id" else ""
            if (column in FILE_COLUMNS or _PICTURE_OR_PDF.search(name)) and _exists(name, sheet.path.parent):
                if column == "input":
                    raise InputError(
                        f"{sheet.place(number)}: the input would send only the name of {quote(name)}. "
                        'To send the file, put it in a column "file".'
                    )
                unsent.setdefault(column, name)
    for column, name in unsent.items():
        print(
            f"{sheet.path}: the column {quote(column)} is a tag, so no arm is sent {quote(name)}. "
            'Only PDFs and images in a column "file" are sent, and other files there only to a Dify export.',
            file=sys.stderr,
        )


def store_files(cases: Iterable[Case], blobs: Blobs) -> None:
    """Put the cases' files into the run before any call, or fail if one is neither there nor at its source."""
    for digest in dict.fromkeys(file.digest for case in cases for file in case.files):
        try:
            blobs.get(digest)
        except InputError:
            if digest not in sources:
                raise
            if digest_of(content := read_bytes(sources[digest])) != digest:
                raise InputError(f"{sources[digest]}: the file has changed since it was attached.") from None
            blobs.put(content)
        sources.setdefault(digest, blobs.folder / digest)
