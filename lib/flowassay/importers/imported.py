"""What every reader returns, and how it makes its cases, trials and notes."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flowassay.importers.outages import ended_in_error, error_step
from flowassay.inputs.jsontext import at
from flowassay.inputs.sheets import cell_text, column_key
from flowassay.records import Case, Record, Source, Step, Trial, TrialKey, digest

MOST_NAMED = 12
LONGEST_TAG = 80

Recorded = dict[str, float | None]


@dataclass(frozen=True)
class Frame:
    """A DataFrame to import, with the name that stands for a file's."""

    table: Any
    name: str


class Imported(Record, frozen=True):
    """One file's results, with `notes` on how it was read. With a `kind`, outputs are scored by it.

    A log's ids are unique only within its `task`, and `suffix` tells its arm from an earlier one of that name.
    `higher_is_better` has the directions that the file gives, `measures` each heading's field and factor,
    and `file` a digest of the file. The trials have no fingerprints yet.
    """

    source: Source
    cases: list[Case]
    trials: Sequence[Trial]
    notes: list[str] = []
    kind: str | None = None
    settings: dict[str, Any] = {}
    title: str = ""
    task: str = ""
    suffix: str = ""
    higher_is_better: dict[str, bool] = {}
    measures: dict[str, tuple[str, float]] = {}
    file: str = ""

    @property
    def is_log(self) -> bool:
        """Whether a tool chose the ids of cases and the names of arms, so that they may change to fit a run."""
        return self.source.format not in ("table", "chat2workflow")


def make_case(id: str, cluster: str, text: str, label: str, tags: dict[str, str]) -> Case:
    """Make a case that keeps the label which its results were graded against."""
    return Case(id, cluster or id, text, {"label": label} if label else {}, tags)


def make_trial(key: TrialKey, recorded: Recorded, output: str | None = None, **step: Any) -> Trial:
    """Make the trial of one answer. The keywords are its step's, such as `seconds` and `finish_reason`."""
    if ended_in_error(step.get("finish_reason")):
        return error_trial(key, "")
    return Trial(*key, "", "imported", [Step("imported", **step)], output or None, None, recorded)


def error_trial(key: TrialKey, text: str) -> Trial:
    """Make the trial of a call that ended in an error with this text."""
    return Trial(*key, "", "imported", [error_step(text)], None, "provider_error")


def text_at(value: Any, *keys: str) -> str:
    """Give the text that lies under these nested keys, or "" if one is absent."""
    return cell_text(at(value, *keys))


def tags_of(metadata: Mapping[str, Any] | None) -> dict[str, str]:
    """Take a log's short metadata as tags."""
    plain = {key: value for key, value in (metadata or {}).items() if isinstance(value, str | int)}
    texts = {column_key(key): cell_text(value) for key, value in plain.items() if not key.startswith("_")}
    return {tag: text for tag, text in texts.items() if 0 < len(text) <= LONGEST_TAG}


def file_stamp(path: Path) -> str:
    """Digest a file, so that a run knows it again."""
    with path.open("rb") as file:
        return digest(hashlib.file_digest(file, "sha256").hexdigest())


def listed(heading: str, items: Iterable[str]) -> list[str]:
    """Give one sentence that names the items, or none if there are none."""
    names = list(items)
    more = f", and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return [f"{heading}: {', '.join(names[:MOST_NAMED])}{more}."] if names else []


def counted(heading: str, count: int) -> list[str]:
    """Give one sentence with the count, or none if it is zero."""
    return [f"{heading}: {count:,}."] if count else []
