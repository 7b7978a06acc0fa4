"""The run folder: a manifest, a snapshot of the study, and append-only trials."""

import gzip
import mmap
import os
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from importlib.metadata import version
from io import FileIO
from pathlib import Path
from typing import TypeVar

import filelock
import msgspec

from flowassay.errors import InputError
from flowassay.inputs.files import read_bytes
from flowassay.records import Record, Score, Study, Trial, TrialKey, fingerprints, now

FORMAT = 1
MANIFEST, SNAPSHOT, TRIALS, RATINGS, LOCK = (
    "manifest.json",
    "study.json",
    "trials.jsonl",
    "ratings.jsonl",
    ".lock",
)
LEDGER, REVIEWS, USER_SCORES = "ledger.jsonl", "reviews.jsonl", "user-scores.json"
SYNC_SECONDS = 1

T = TypeVar("T")


class Manifest(Record, frozen=True):
    format: int
    created: str = ""
    packages: dict[str, str] = {}


class Rating(Record, frozen=True):
    """A person's score for the trial with this fingerprint. A later one replaces an earlier one."""

    fingerprint: str
    score: Score
    arbitrated: bool = False

    @property
    def key(self) -> TrialKey:
        return self.score.case, self.score.arm, self.score.repeat


class Review(Record, frozen=True):
    """A person's account of why the trial with this fingerprint failed."""

    case: str
    arm: str
    repeat: int
    fingerprint: str
    reviewer: str
    cause: str
    tool: str = ""
    fix: str = ""
    minutes: float | None = None

    @property
    def key(self) -> TrialKey:
        return self.case, self.arm, self.repeat


@dataclass(frozen=True)
class Run:
    """`trials` has one trial for each answered cell of the study as it now stands."""

    folder: Path
    manifest: Manifest
    study: Study
    trials: list[Trial]
    superseded: int
    retried: list[Trial]
    ratings: list[Rating]


def is_run(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def read_snapshot(folder: Path) -> Study:
    _read_manifest(folder)
    return read_record(folder / SNAPSHOT, Study)


def _read_manifest(folder: Path) -> Manifest:
    if not is_run(folder):
        raise InputError(f"{folder}: this is not a run. Make one with `flowassay run` or `flowassay import`.")
    manifest = read_record(folder / MANIFEST, Manifest)
    if manifest.format != FORMAT:
        raise InputError(
            f"{folder / MANIFEST}: the run has format {manifest.format}, and this flowassay reads "
            f"format {FORMAT}. Upgrade flowassay."
        )
    return manifest


def open_run(folder: Path, study: Study | None = None) -> Run:
    """The run as its snapshot describes it, or as it would stand under another version of the `study`."""
    manifest = _read_manifest(folder)
    study = study or read_snapshot(folder)
    wanted = fingerprints(study)
    current: dict[TrialKey, Trial] = {}
    superseded, retried = 0, []
    for trial in stored_trials(folder):
        beyond = trial.origin == "sampled" and trial.repeat > study.repeats
        if beyond or wanted.get((trial.case, trial.arm)) != trial.fingerprint:
            superseded += 1
        elif (earlier := current.setdefault(trial.key, trial)) is not trial and earlier.failed:
            retried.append(earlier)
            current[trial.key] = trial
    cases = {case.id: index for index, case in enumerate(study.cases)}
    arms = {arm.name: index for index, arm in enumerate(study.arms)}
    trials = sorted(current.values(), key=lambda trial: (arms[trial.arm], cases[trial.case], trial.repeat))
    return Run(
        folder, manifest, study, trials, superseded, retried, list(read_lines(folder / RATINGS, Rating))
    )


@contextmanager
def locked(folder: Path, marker: str = MANIFEST) -> Iterator[None]:
    """Be the folder's only writer. It must be new, empty, or already ours, which its `marker` file shows."""
    ours = (LOCK, SNAPSHOT, marker, ".DS_Store") if (folder / LOCK).exists() else (".DS_Store",)
    if folder.is_file() or (
        not (folder / marker).exists() and any(not each.name.startswith(ours) for each in folder.glob("*"))
    ):
        raise InputError(f"{folder}: this holds other files. Choose a new or empty folder.")
    if (folder / marker).exists():
        read_record(folder / marker, Manifest)  # Other programs use these names too.
    folder.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / LOCK, blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{folder}: another process is writing to this folder.") from None
    try:
        yield
    finally:
        lock.release()


def save_study(folder: Path, study: Study, manifest: Manifest | None = None) -> None:
    """Write the snapshot, and the `manifest` of the run that this is a copy of, or else a first one."""
    snapshot, content = folder / SNAPSHOT, _pretty(study)
    if not snapshot.exists() or snapshot.read_bytes() != content:
        write_atomically(snapshot, content)
    if manifest:
        write_atomically(folder / MANIFEST, _pretty(manifest))
    elif not is_run(folder):
        packages = {name: version(name) for name in ("flowassay", "litellm", "jsonschema", "networkx")}
        write_atomically(folder / MANIFEST, _pretty(Manifest(FORMAT, now(), packages)))


@contextmanager
def appending(path: Path, in_background: bool = False) -> Iterator[Callable[[Iterable[Record]], None]]:
    """A function that adds all of some records to the file or none, and returns once they are on disk.

    With `in_background` it returns once the system has them, which outlasts the process but not a power cut.
    They reach the disk within a second, and a slow disk holds up no request.
    """
    with path.open("a+b", buffering=0) as file, _synced(file, path) if in_background else nullcontext():
        with _naming(path):
            _mend_tail(file)
        sound = True

        def append(records: Iterable[Record]) -> None:
            nonlocal sound
            with _naming(path):
                if not sound:
                    _mend_tail(file)
                start, sound = file.seek(0, os.SEEK_END), False
                try:
                    for record in records:
                        line = memoryview(msgspec.json.encode(record) + b"\n")
                        while line:
                            line = line[file.write(line) :]
                except BaseException:
                    # Half a line with another after it would be damage that no reader could tell from loss.
                    file.truncate(start)
                    raise
                sound = True
                if not in_background:
                    os.fsync(file.fileno())

        yield append


def _mend_tail(file: FileIO) -> None:
    """End the file with a whole line."""
    if not file.seek(0, os.SEEK_END):
        return
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        start = content.rfind(b"\n") + 1
        tail = content[start:]
    if tail and _is_torn(tail):
        file.truncate(start)
    elif tail:
        file.write(b"\n")


@contextmanager
def _synced(file: FileIO, path: Path) -> Iterator[None]:
    done = threading.Event()

    def sync_now_and_then() -> None:
        while not done.wait(SYNC_SECONDS):
            os.fsync(file.fileno())
        os.fsync(file.fileno())

    with ThreadPoolExecutor(1) as thread:
        syncing = thread.submit(sync_now_and_then)
        try:
            yield
        finally:
            done.set()
    with _naming(path):
        syncing.result()


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    """A failed write does not say which file it was."""
    try:
        yield
    except OSError as error:
        error.filename = str(path)
        raise


@contextmanager
def appending_shared(path: Path) -> Iterator[Callable[[Iterable[Record]], None]]:
    """`appending`, for a file that several processes add to."""
    with filelock.FileLock(f"{path}.lock"), appending(path) as append:
        yield append


def write_atomically(path: Path, content: bytes) -> None:
    part = path.with_name(f"{path.name}.{os.getpid()}.part")
    try:
        with _naming(path), part.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)


def _pretty(record: Record) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n"


def read_record(path: Path, shape: type[T]) -> T:
    return _decode(read_bytes(path), shape, path)


def _decode(content: bytes, shape: type[T], where: object) -> T:
    try:
        return msgspec.json.decode(content, type=shape)
    except ValueError as error:
        raise InputError(f"{where}: the file is damaged here: {error}.") from None


def stored_trials(folder: Path) -> Iterator[Trial]:
    yield from read_lines(folder / f"{TRIALS}.gz", Trial)
    yield from read_lines(folder / TRIALS, Trial)


def _is_torn(line: bytes) -> bool:
    """Whether a writer died in the middle of this last line."""
    try:
        msgspec.json.decode(line)
    except ValueError:
        return True
    return False


def read_lines(path: Path, shape: type[T]) -> Iterator[T]:
    if not path.exists():
        return
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.endswith(b"\n") and _is_torn(line):
                    return  # A writer may be adding the rest, which is no line of its own.
                if not line.isspace():
                    yield _decode(line, shape, f"{path}, line {number}")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the file is damaged here: {error}.") from None
