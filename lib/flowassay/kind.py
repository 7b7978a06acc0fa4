"""What a kind of study supplies. `kinds.py` holds the table of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from flowassay.records import Case, Finding, Record, Trial
from flowassay.studyfile import StudyFile


@dataclass(frozen=True)
class Metric:
    """Values lie between 0 and `top`; without a `top` they are unbounded. `yes_no` is found from the data."""

    name: str
    about: str = ""
    top: float | None = 1
    higher_is_better: bool = True
    group: str = "main"
    yes_no: bool = False


@dataclass(frozen=True)
class Rule:
    """What a finding's code means, its class of fault, and the layer of checking that finds it."""

    fault: str
    layer: str
    about: str


class Assessment(Record, frozen=True):
    metrics: dict[str, float | None]
    findings: list[Finding]


class Scorer(Protocol):
    def contract(self, output: str | None, finish_reason: str | None) -> list[Finding]:
        """The defects that can be seen without the case, so that feedback never leaks an answer."""

    def assess(self, case: Case, trial: Trial) -> Assessment: ...

    def check_case(self, case: Case, where: str) -> None:
        """Raise InputError if the case cannot be graded as it is written."""

    def blind_spots(self, case: Case) -> list[str]:
        """Wrong answers that the case would let pass."""

    def total(self, parts: Mapping[str, float | None]) -> float | None:
        """The overall score for these values of the rubric's parts."""

    def schema(self) -> dict[str, Any]:
        """The JSON Schema of an answer."""


@dataclass(frozen=True)
class Prompt:
    """An arm's system prompt, its request to a reviewer, and the settings that describe them."""

    system: str
    review: str
    settings: dict[str, Any]


@dataclass(frozen=True)
class Kind:
    """The first of `metrics` is the headline. `faults` describes the classes of fault, gravest first."""

    study_file: type[StudyFile]
    repeats: int
    params: Mapping[str, Any]
    expected_keys: tuple[str, ...]
    metrics: tuple[Metric, ...]
    faults: Mapping[str, str]
    layers: tuple[str, ...]
    rules: Mapping[str, Rule]
    settings: Callable[[Any, Path], dict[str, Any]]
    prompt: Callable[[Mapping[str, Any], Any, str | None, str], Prompt]
    scorer: Callable[[Mapping[str, Any]], Scorer]
