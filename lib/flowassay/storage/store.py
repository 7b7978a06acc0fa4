"""The run folder: a manifest, a snapshot of the study, and append-only trials, ratings and scores."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from itertools import compress, count
from pathlib import Path
from typing import NamedTuple

import filelock
import msgspec
from msgspec.structs import replace

from flowassay.errors import InputError
from flowassay.records import (
    RaterScore,
    Record,
    Study,
    Trial,
    TrialKey,
    digest,
    fingerprint_after,
    fingerprints,
    now,
)
from flowassay.storage import format1
from flowassay.storage.durable import (
    Append,
    appending,
    read_lines,
    read_record,
    write_atomically,
    write_lines,
)
from flowassay.storage.scores import SCORES, ScoreLog, read_score_log, subject_of
from flowassay.storage.snapshots import Snapshot, snapshot_of, study_in
from flowassay.storage.trials import TrialFiles, Trials
from flowassay.work.progress import progress

FORMAT = 2
MANIFEST, SNAPSHOT, LOCK = "manifest.json", "study.json", ".lock"
LEDGER, RATINGS, REVIEWS, DERIVED = "ledger.jsonl", "ratings.jsonl", "reviews.jsonl", "derived"


class Manifest(Record, frozen=True):
    format: int
    created: str = ""
    packages: dict[str, str] = {}


class Rating(Record, frozen=True):
    """A person's score for the trial with this fingerprint. A later one replaces an earlier one."""

    fingerprint: str
    score: RaterScore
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
class StoredRun:
    """A run with its transcripts. `trials` has one trial for each answered cell of the study as it now stands."""

    folder: Path
    manifest: Manifest
    study: Study
    trials: Sequence[Trial]
    superseded: int
    retried: Sequence[Trial]
    ratings: list[Rating]

    def only(self, wanted: Iterable[bool]) -> Trials:
        """Give the trials that are marked as wanted, without reading the others."""
        return Trials(self.trials.__getitem__, array("q", compress(count(), wanted)))

    @cached_property
    def subjects(self) -> dict[TrialKey, str]:
        """The digest under which each trial's scores are kept. A trial lost to an outage has none."""
        cases = {case.id: digest(case) for case in self.study.cases}
        return {trial.key: subject_of(cases[trial.case], trial) for trial in self.trials if not trial.failed}


def is_run(folder: Path) -> bool:
    return (folder / MANIFEST).is_file()


def read_snapshot(folder: Path) -> Study:
    """Read the study as it was last run."""
    _read_manifest(folder)
    return study_in(read_record(folder / SNAPSHOT, Snapshot))


def _read_manifest(folder: Path) -> Manifest:
    if not is_run(folder):
        raise InputError(f"{folder}: this is not a run. Make one with `flowassay run` or `flowassay import`.")
    manifest = read_record(folder / MANIFEST, Manifest)
    if manifest.format not in (1, FORMAT):
        raise InputError(
            f"{folder / MANIFEST}: the run has format {manifest.format}, and this flowassay reads "
            f"formats 1 and {FORMAT}. Upgrade flowassay."
        )
    return manifest


class Places(NamedTuple):
    """Where a run's stored trials are. The `current` ones are in the order of the arms, cases and repeats."""

    current: Sequence[int]
    retried: Sequence[int]
    superseded: Sequence[int]


def open_run(folder: Path, study: Study | None = None) -> StoredRun:
    """Read a run as its snapshot describes it, or as it would stand under another version of the `study`."""
    _read_manifest(folder)
    study = study or read_snapshot(folder)
    files = TrialFiles(folder)
    return run_at(folder, study, files, places_in(files, study))


def run_at(folder: Path, study: Study, files: TrialFiles, places: Places) -> StoredRun:
    """Give the run whose trials are at these places. Each is read when it is asked for."""
    trials, retried = Trials(files.at, places.current), Trials(files.at, places.retried)
    ratings = list(read_lines(folder / RATINGS, Rating))
    return StoredRun(folder, _read_manifest(folder), study, trials, len(places.superseded), retried, ratings)


def places_in(files: TrialFiles, study: Study) -> Places:
    """Read every stored trial, to find those that count for this study."""
    wanted = fingerprints(study)
    cases = {case.id: index for index, case in enumerate(study.cases)}
    arms = {arm.name: index * len(cases) for index, arm in enumerate(study.arms)}
    former = {arm.name: arm.as_first_released.identity for arm in study.arms}
    follows = {case.id: case.follows for case in study.cases if case.follows}

    def rank(case: str, trial: Trial) -> int:
        """One number for a cell, which takes a quarter of the memory that its key would."""
        return ((arms[trial.arm] + cases[case]) << 64) + trial.repeat

    current: dict[int, int] = {}
    superseded, retried = array("q"), array("q")
    for place, trial in progress(files.placed(), "Opening the run", "trials"):
        beyond = trial.origin == "sampled" and trial.repeat > study.repeats
        fingerprint = wanted.get((trial.case, trial.arm))
        if fingerprint and trial.case in follows and trial.origin == "sampled":
            held = current.get(rank(follows[trial.case], trial)) if follows[trial.case] in cases else None
            before = None if held is None else files.at(held)
            fingerprint = fingerprint_after(fingerprint, before) if before and not before.failed else None
        elif fingerprint and fingerprint != trial.fingerprint and _is_whole_and_older(trial):
            fingerprint = fingerprint.partition("-")[0] + "-" + former[trial.arm]
        if beyond or fingerprint != trial.fingerprint:
            superseded.append(place)
        elif (earlier := current.setdefault(rank(trial.case, trial), place)) != place and files.at(
            earlier
        ).failed:
            retried.append(earlier)
            current[rank(trial.case, trial)] = place
    return Places(array("q", map(current.__getitem__, sorted(current))), retried, superseded)


def _is_whole_and_older(trial: Trial) -> bool:
    """Whether the trial was made under flowassay's former limit on tokens, and stayed within it."""
    return all(step.sent is None and step.finish_reason != "length" for step in trial.steps)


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


def migrate(folder: Path) -> None:
    """Bring a run of format 1 to this format. The caller holds the lock.

    The manifest decides which file of scores is read, so a kill at any point leaves the same run.
    """
    manifest = _read_manifest(folder)
    if manifest.format == 1:
        write_lines(folder / SCORES, read_scores(folder).lines)
        write_atomically(folder / MANIFEST, _pretty(replace(manifest, format=FORMAT)))
    for name in (format1.SCORES, format1.GRADES):
        if (folder / name).exists():
            (folder / name).unlink()


def read_scores(folder: Path) -> ScoreLog:
    """Read the scores that are stored with a run, of either format."""
    if _read_manifest(folder).format == 1 and (folder / format1.SCORES).exists():
        return ScoreLog(format1.score_lines(folder, read_snapshot(folder)))
    return read_score_log(folder / SCORES)


def save_study(folder: Path, study: Study, manifest: Manifest | None = None) -> None:
    """Write the snapshot, and the `manifest` of the run that this is a copy of, or else a first one."""
    if is_run(folder):
        migrate(folder)
    snapshot, content = folder / SNAPSHOT, _pretty(snapshot_of(study))
    if not snapshot.exists() or snapshot.read_bytes() != content:
        write_atomically(snapshot, content)
    if manifest:
        write_atomically(folder / MANIFEST, _pretty(replace(manifest, format=FORMAT)))
    elif not is_run(folder):
        packages = {name: version(name) for name in ("flowassay", "litellm", "jsonschema-rs", "networkx")}
        write_atomically(folder / MANIFEST, _pretty(Manifest(FORMAT, now(), packages)))


@contextmanager
def appending_shared(path: Path, in_background: bool = False) -> Iterator[Append]:
    """Do as `appending` does, for a file that several processes add to in turn."""
    with filelock.FileLock(f"{path}.lock"), appending(path, in_background) as append:
        yield append


def _pretty(record: Record) -> bytes:
    return msgspec.json.format(msgspec.json.encode(record), indent=1) + b"\n"
