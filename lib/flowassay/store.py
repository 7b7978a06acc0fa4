"""The run folder: a manifest, a snapshot of the study, and append-only trials."""

import gzip
import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import filelock
import msgspec

from flowassay.errors import InputError
from flowassay.files import read_bytes
from flowassay.records import Record, Score, Study, Trial, TrialKey, fingerprints, now

FORMAT = 1
MANIFEST, SNAPSHOT, TRIALS, RATINGS, LOCK = (
    "manifest.json",
    "study.json",
    "trials.jsonl",
    "ratings.jsonl",
    ".lock",
)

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
    for trial in _stored_trials(folder):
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


def save_study(folder: Path, study: Study) -> None:
    write_atomically(folder / SNAPSHOT, _pretty(study))
    if not is_run(folder):
        packages = {name: version(name) for name in ("flowassay", "litellm", "jsonschema", "networkx")}
        write_atomically(folder / MANIFEST, _pretty(Manifest(FORMAT, now(), packages)))


@contextmanager
def appending(path: Path) -> Iterator[Callable[[Iterable[Record]], None]]:
    """A function that adds records to the file, and returns once they are on disk."""
    with path.open("a+b") as file:
        end = file.seek(0, os.SEEK_END)
        if end:
            file.seek(end - 1)
            if file.read(1) != b"\n":
                file.seek(0)
                whole, _, tail = file.read().rpartition(b"\n")
                if _is_torn(tail):
                    file.truncate(len(whole) + bool(whole))
                else:
                    file.write(b"\n")

        def append(records: Iterable[Record]) -> None:
            file.writelines(msgspec.json.encode(record) + b"\n" for record in records)
            file.flush()
            os.fsync(file.fileno())

        yield append


@contextmanager
def appending_shared(path: Path) -> Iterator[Callable[[Iterable[Record]], None]]:
    """`appending`, for a file that several processes add to."""
    with filelock.FileLock(f"{path}.lock"), appending(path) as append:
        yield append


def pack(source: Path, folder: Path) -> None:
    """Copy a run with its trials compressed, to commit or send. It opens like any other run."""
    run = open_run(source)
    if (folder / TRIALS).exists():
        raise InputError(f"{folder}: this is a working run, and packing would overwrite it.")
    with locked(folder):
        write_atomically(folder / SNAPSHOT, _pretty(run.study))
        write_atomically(folder / MANIFEST, _pretty(run.manifest))
        trials = msgspec.json.Encoder().encode_lines(list(_stored_trials(source)))
        write_atomically(folder / f"{TRIALS}.gz", gzip.compress(trials, mtime=0))
        if run.ratings:
            write_atomically(folder / RATINGS, msgspec.json.Encoder().encode_lines(run.ratings))
    (folder / LOCK).unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    part = path.with_name(f"{path.name}.{os.getpid()}.part")
    part.write_bytes(content)
    part.replace(path)


def _pretty(record: Record) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n"


def read_record(path: Path, shape: type[T]) -> T:
    return _decode(read_bytes(path), shape, path)


def _decode(content: bytes, shape: type[T], where: object) -> T:
    try:
        return msgspec.json.decode(content, type=shape)
    except ValueError as error:
        raise InputError(f"{where}: the file is damaged here: {error}.") from None


def _stored_trials(folder: Path) -> Iterator[Trial]:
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
                if line.strip() and (line.endswith(b"\n") or not _is_torn(line)):
                    yield _decode(line, shape, f"{path}, line {number}")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: the file is damaged here: {error}.") from None
