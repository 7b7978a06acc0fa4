"""What a kind of study supplies. `kinds.py` holds the table of them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowassay.errors import quote, suggest
from flowassay.records import Arm, Case, Finding, Record, Study, Trial
from flowassay.sheets import Sheet
from flowassay.studyfile import StudyFile

if TYPE_CHECKING:
    from flowassay.contracts import Contract
    from flowassay.runner import Runner


@dataclass(frozen=True)
class Metric:
    """Something measured on each trial.

    Values lie between `bottom` and `top`; without a `top` they are unbounded. `yes_no` is found from the data.
    """

    name: str
    about: str = ""
    top: float | None = 1
    higher_is_better: bool = True
    group: str = "main"
    yes_no: bool = False
    bottom: float = 0

    @property
    def scale(self) -> tuple[float, float] | None:
        return None if self.top is None else (self.bottom, self.top)

    @property
    def sign(self) -> int:
        """What to multiply by so that more is better."""
        return 1 if self.higher_is_better else -1

    @property
    def is_occasional(self) -> bool:
        """Whether an answer has a value only if it gave occasion for one, so that an absent value is no gap."""
        return self.group in ("habit", "agent", "chain", "experiment", "repair")


def scale_of(lowest: float, highest: float) -> tuple[float, float] | None:
    """The scale that a metric's values show: rates, or ratings that reach 5, 10 or 100. None if they show none."""
    if lowest < 0:
        return None
    if highest <= 1:
        return 0, 1
    if highest in (5, 10, 100):
        return (1 if lowest >= 1 and highest < 100 else 0), highest
    return None


def policy_problem(
    require: Mapping[str, float], margin: float, headline: Metric, metrics: Mapping[str, Metric]
) -> str | None:
    """What is wrong with a bar or a margin, if anything. The usual slip is 90 for a rate of 0.9."""
    for name, level in require.items():
        if name not in metrics:
            return f"require names {quote(name)}, which is no metric. {suggest(name, metrics)}"
        bottom, top = metrics[name].scale or (-math.inf, math.inf)
        if not bottom <= level <= top:
            return f"require asks {level:g} of {quote(name)}, which runs from {bottom:g} to {top:g}."
    bottom, top = headline.scale or (-math.inf, math.inf)
    if not 0 <= margin < top - bottom:
        return f"margin cannot be {margin:g}: {quote(headline.name)} runs from {bottom:g} to {top:g}."
    return None


@dataclass(frozen=True)
class Rule:
    """What a finding's code means, its class of fault, and the layer of checking that finds it.

    `adjusts` means that trimming or adjusting the answer can cure it, with no new content.
    """

    fault: str
    layer: str
    about: str
    adjusts: bool = False


class Attempt(Record, frozen=True):
    """One answer within a trial. `codes` are its violations; `correct` is None if nothing was expected."""

    compliant: bool
    correct: bool | None
    codes: list[str]
    value: Any = None


class Assessment(Record, frozen=True):
    """`wrong` has, for each field that is not as expected, the label that was given."""

    metrics: dict[str, float | None]
    findings: list[Finding]
    attempts: list[Attempt] = []
    wrong: dict[str, str] = {}


class Scorer(ABC):
    @abstractmethod
    def assess(self, case: Case, trial: Trial) -> Assessment: ...

    @abstractmethod
    def check_case(self, case: Case, where: str) -> None:
        """Raise InputError if the case cannot be graded as it is written."""

    @abstractmethod
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of an answer."""

    def blind_spots(self, case: Case) -> list[str]:
        """Wrong answers that the case would let pass."""
        return []

    def draw(self, output: str | None, findings: Sequence[Finding]) -> str | None:
        """The answer as SVG, if it is something to draw."""
        return None

    def total(self, parts: Mapping[str, float | None]) -> float | None:
        """The overall score for these values of the rubric's parts."""
        return None


@dataclass(frozen=True)
class Prompt:
    """An arm's system prompt, its request to a reviewer, settings that describe them, and its answer's schema."""

    system: str
    review: str
    settings: dict[str, Any]
    schema: dict[str, Any]


@dataclass(frozen=True)
class Kind:
    """The first of `metrics` is the headline. `faults` describes the classes of fault, gravest first.

    `succeeding` ends the sentence "0 of 180 ...", about the first metric.
    `contract` is the study's whole one, which an imported answer is held to. Of what
    `take_expected` takes, the `setup_keys` go to the case's setup.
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
    runner: Callable[[Study, Arm], "Runner"]
    contract: Callable[[Mapping[str, Any]], "Contract"] | None
    scorer: Callable[[Mapping[str, Any]], Scorer]
    setup_keys: tuple[str, ...] = ()
