"""The log of scores. Each is kept under its scorer's version and its subject: the trial, and the case as graded."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from flowassay.records import Attempt, Finding, Judge, Record, Trial, Walk, digest
from flowassay.storage.durable import read_lines

SCORES = "scores.jsonl"
# The scorer whose grades take the place of the kind's own. No function or judge can have this name.
ENGINE = "(engine)"


class Grade(Record, frozen=True):
    """What a scorer made of one trial: values and reasons by metric, or else the `error` that stopped it.

    A judge's `basis` is a digest of what it was shown.
    """

    metrics: dict[str, float | None] = {}
    reasons: dict[str, str] = {}
    findings: list[Finding] = []
    attempts: list[Attempt] = []
    wrong: dict[str, str] = {}
    walks: list[Walk] = []
    error: str = ""
    basis: str = ""


class Scored(Record, frozen=True, tag="scored"):
    scorer: str
    version: str
    subject: str
    grade: Grade


class Applied(Record, frozen=True, tag="applied"):
    """Says which version of a scorer counts from here on. `packed` marks one that came with a packed copy."""

    scorer: str
    version: str
    higher_is_better: bool = True
    packed: bool = False
    is_judge: bool = False

    @classmethod
    def of_judge(cls, name: str, judge: Judge) -> "Applied":
        return cls(name, judge.version, not judge.lower_is_better, is_judge=True)


class ScoreLog:
    """Holds the lines of a log. A later line replaces an earlier one."""

    def __init__(self, lines: Iterable[Applied | Scored]) -> None:
        self.lines = list(lines)

    @property
    def applied(self) -> dict[str, Applied]:
        return {line.scorer: line for line in self.lines if isinstance(line, Applied)}

    def grades(self, scorer: str, version: str) -> dict[str, Grade]:
        """Give the grades of this version of a scorer, by subject."""
        return {
            line.subject: line.grade
            for line in self.lines
            if isinstance(line, Scored) and (line.scorer, line.version) == (scorer, version)
        }


def read_score_log(path: Path) -> ScoreLog:
    """Read a log. One that is not there is empty."""
    shape: Any = Applied | Scored
    return ScoreLog(read_lines(path, shape))


def subject_of(case_digest: str, trial: Trial) -> str:
    """Digest all that a scorer is shown."""
    return digest([case_digest, trial])
