"""What a kind of study supplies. `table.py` holds the table of them."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flowassay.defence.contracts import Contract
from flowassay.defence.runner import Runner
from flowassay.inputs.sheets import Sheet
from flowassay.records import Arm, Attempt, Case, Finding, Metric, Record, Rule, Study, Trial, Walk
from flowassay.study.arms import NO_MODEL
from flowassay.study.studyfile import StudyFile

MOST_TRAPS = 3


class Assessment(Record, frozen=True):
    """A trial's scores and findings. `wrong` has, for each field that is not as expected, the label that was given.

    `walks` has the way of each of a workflow's tests that did not pass.
    """

    metrics: dict[str, float | None]
    findings: list[Finding]
    attempts: list[Attempt] = []
    wrong: dict[str, str] = {}
    walks: list[Walk] = []


class Scorer(ABC):
    @abstractmethod
    def assess(self, case: Case, trial: Trial) -> Assessment: ...

    @abstractmethod
    def check_case(self, case: Case, where: str) -> None:
        """Raise InputError if the case cannot be graded as it is written."""

    @abstractmethod
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of an answer."""

    def expected_answer(self, case: Case) -> str | None:
        """Write out an answer that the case expects, if it has one. A dry run goes by its length."""
        return None

    def on_engine(self, cases: Sequence[Case]) -> "Scorer | None":
        """Give the scorer that runs these cases' answers, if that needs an installed engine."""
        return None

    def require(self) -> None:
        """Raise InputError if the scorer's engine cannot be used."""
        return None

    def untested(self, cases: Sequence[Case]) -> int:
        """Count the cases on which no test can show what an answer does, so that only its form is measured."""
        return 0

    def remarks(self, was_run: bool) -> list[str]:
        """Give what a reader of any decision must be told about these scores, with an engine's grades or without."""
        return []

    def blind_spots(self, case: Case) -> list[str]:
        """Wrong answers that the case would let pass."""
        return []

    def traps(self, case: Case) -> list[str]:
        """Why the case would fail a right answer."""
        return []

    def trap_warnings(self, cases: Sequence[Case]) -> list[str]:
        """Word the commonest `traps` of these cases, each once."""
        ids = defaultdict(list)
        for case in cases:
            for trap in self.traps(case):
                ids[trap].append(case.id)
        return [
            f"Warning: right answers may fail on {len(ids[trap]):,} of {len(cases):,} cases, "
            f"such as {ids[trap][0]}. {trap}"
            for trap in sorted(ids, key=lambda trap: -len(ids[trap]))[:MOST_TRAPS]
        ]

    def drawings(
        self, output: str | None, findings: Sequence[Finding], walks: Sequence[Walk] = ()
    ) -> list[str]:
        """Draw the answer as SVG, if it is something to draw: once for each of the `walks`, or else once."""
        return []

    def total(self, parts: Mapping[str, float | None]) -> float | None:
        """The overall score for these values of the rubric's parts."""
        return None


@dataclass(frozen=True)
class Kind:
    """A kind of study.

    The first of `metrics` is the headline. `faults` describes the classes of fault, gravest first.
    `succeeding` ends the sentence "0 of 180 ...", about the first metric.
    `contract` is the study's whole one, which an imported answer is held to. Of what
    `take_expected` takes, the `setup_keys` go to the case's setup. `no_target` is the error for an arm with none.
    A user's scorer may take the place of the `replaceable` metrics, and only imported arms have the
    `recorded` ones. `own_cases` reads the cases of a study that names something other than a table for them,
    and gives None for any other study. `why_unmeasured` ends the sentence "No fault was found in those, but ...".
    """

    study_file: type[StudyFile]
    repeats: int
    succeeding: str
    metrics: tuple[Metric, ...]
    faults: Mapping[str, str]
    layers: tuple[str, ...]
    rules: Mapping[str, Rule]
    settings: Callable[[Any, Path], dict[str, Any]]
    take_expected: Callable[[Mapping[str, Any], Sheet], dict[int, dict[str, Any]]]
    arm: Callable[[Mapping[str, Any], str, Any, Any, Path], Arm]
    runner: Callable[[Study, Arm], Runner]
    contract: Callable[[Mapping[str, Any]], Contract] | None
    scorer: Callable[[Mapping[str, Any]], Scorer]
    setup_keys: tuple[str, ...] = ()
    no_target: str = NO_MODEL
    replaceable: tuple[str, ...] = ()
    recorded: tuple[str, ...] = ()
    why_unmeasured: str = "they could not be passed either"
    how_to_measure: str = ""
    own_cases: Callable[[Mapping[str, Any], Path], list[Case] | None] = lambda settings, path: None
