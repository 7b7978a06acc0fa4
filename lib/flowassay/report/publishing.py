"""A report's folder: knowing which files in it are ours, and replacing those alone."""

import hashlib
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import filelock
import msgspec
from msgspec.structs import replace

from flowassay.errors import InputError
from flowassay.inputs.files import in_the_way
from flowassay.records import Record
from flowassay.storage.durable import write_atomically

RECEIPT, LOCK = ".flowassay-report.json", ".flowassay-report.lock"
PAGE = "index.html"
# What the index needs of the run, to compare it with others.
EXTRACT = ".flowassay-extract"
FOLDERS = ("tables", "figures", "executed")
# Only this file, which lies beside an index, shows the link. So a report that is taken away has no dead one.
INDEX_STYLE = "flowassay-index.css"
_WAY_BACK_GOES_HERE = b"<!-- the way to the index -->"
_WAY_BACK = (
    f'<link rel="stylesheet" href="../{INDEX_STYLE}">'
    '<a class="all-reports" style="display:none" href="../index.html">← All reports</a>'
).encode()
_BUILDING = ".building-"


class Receipt(Record, frozen=True):
    """What a report was made from, the files that are its own, and what the index of reports says of it.

    `digests` are of those files' contents. Reports of flowassay 0.1 have none.
    """

    inputs: str = ""
    files: list[str] = []
    name: str = ""
    verdict: list[str] = []
    warnings: list[str] = []
    origin: str = ""
    digests: list[str] = []
    decision: str = ""


def read_receipt(out: Path) -> Receipt:
    """Read a report's receipt, which is empty if there is none."""
    try:
        return msgspec.json.decode((out / RECEIPT).read_bytes(), type=Receipt)
    except (OSError, ValueError):
        return Receipt()


def content_digest(content: bytes) -> str:
    """Digest a file's content, apart from the line endings, which git may change, and the way back to an index."""
    plain = content.replace(b"\r\n", b"\n").replace(_WAY_BACK, _WAY_BACK_GOES_HERE)
    return hashlib.sha256(plain).hexdigest()[:20]


def lead_back(page: Path) -> None:
    """Give a report's page a link to the index in the folder above. Its digest stays as it is."""
    if _WAY_BACK_GOES_HERE in (content := page.read_bytes()):
        write_atomically(page, content.replace(_WAY_BACK_GOES_HERE, _WAY_BACK, 1))


def is_ours(out: Path, name: str, receipt: Receipt) -> bool:
    """Tell whether the file is there as a report wrote it."""
    path = out / name
    if name not in receipt.files or path.is_symlink() or not path.is_file():
        return False
    if receipt.digests:
        return content_digest(path.read_bytes()) in receipt.digests
    return name != PAGE or b'<p class="note">Made with flowassay' in path.read_bytes()


def refuse_others_files(out: Path, names: Iterable[str]) -> None:
    """Refuse a folder in which one of these names, or one of its last report's, is someone else's file."""
    receipt = read_receipt(out)
    # A first report does not move in with someone's tables, whatever they are called.
    first = [] if receipt.files else [path for folder in FOLDERS for path in out.glob(f"{folder}/[!.]*")]
    for name in [*names, *receipt.files, *(path.relative_to(out).as_posix() for path in first)]:
        if (path := in_the_way(out / name)) and not is_ours(out, name, receipt):
            raise InputError(
                f"{path}: flowassay did not write this, or it has been edited since. "
                "Move it, or choose another folder."
            )


@contextmanager
def building_in(out: Path) -> Iterator[Path]:
    """Make a folder to build a report in. Its lock tells it from those of killed reports."""
    out.mkdir(parents=True, exist_ok=True)
    with _exiting_on_sigterm(), ExitStack() as stack:
        with filelock.FileLock(out / LOCK):
            folder = Path(tempfile.mkdtemp(prefix=_BUILDING, dir=out)).resolve()
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            stack.enter_context(filelock.FileLock(folder / LOCK))
        yield folder


def remove_abandoned(out: Path) -> None:
    """Remove the folders in which killed reports were being built."""
    for folder in out.glob(_BUILDING + "?" * 8):
        with suppress(filelock.Timeout, OSError), filelock.FileLock(out / LOCK):
            names = {path.name for path in folder.iterdir()}
            if not folder.is_symlink() and (
                LOCK in names or names <= {*FOLDERS, "trials", "files", PAGE, RECEIPT}
            ):
                with filelock.FileLock(folder / LOCK, blocking=False):
                    shutil.rmtree(folder)


@contextmanager
def _exiting_on_sigterm() -> Iterator[None]:
    """Let `finally` blocks run before SIGTERM ends the process, unless the program has its own use for the signal."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM):
        yield
        return
    received = []

    def unwind(number: int, _: object) -> None:
        received.append(number)
        sys.exit(128 + number)

    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if received:
            signal.raise_signal(signal.SIGTERM)


def publish(building: Path, out: Path, receipt: Receipt) -> None:
    """Move a report into place, and remove the files of the last one that it lacks."""
    paths = [path for path in building.rglob("*") if path.is_file() and path.name != LOCK]
    made = sorted(path.relative_to(building).as_posix() for path in paths)

    def record(content: Receipt) -> None:
        (building / RECEIPT).write_bytes(msgspec.json.encode(content))
        (building / RECEIPT).replace(out / RECEIPT)

    with filelock.FileLock(out / LOCK):
        refuse_others_files(out, made)
        claimed = set(read_receipt(out).files)
        there = {path.relative_to(out).as_posix() for path in [*out.glob("*"), *out.glob("*/*")]}
        old = sorted(claimed & there)
        receipt = replace(receipt, files=made, digests=_digests(building, made))
        # Until the last file has moved, both reports' files are ours, so a kill leaves none that looks foreign.
        record(replace(receipt, inputs="", files=old + made, digests=_digests(out, old) + receipt.digests))
        for name in made:
            (out / name).parent.mkdir(exist_ok=True)
            shutil.move(building / name, out / name)
        for name in set(old) - set(made):
            (out / name).unlink()
        record(receipt)


def _digests(folder: Path, names: list[str]) -> list[str]:
    return [content_digest((folder / name).read_bytes()) for name in names]
