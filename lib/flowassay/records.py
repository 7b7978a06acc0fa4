"""The records. A study runs cases × arms × repeats, and each cell gives one immutable trial."""

import hashlib
from typing import Any, Literal

import msgspec

Termination = Literal["first_pass", "repaired", "degraded", "rejected", "provider_error"]
Severity = Literal["error", "warning"]
TrialKey = tuple[str, str, int]


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class Case(Record, frozen=True):
    id: str
    cluster: str
    input: str = ""
    expected: dict[str, Any] = {}
    tags: dict[str, str] = {}


class Price(Record, frozen=True, forbid_unknown_fields=True):
    """Dollars for a million tokens."""

    input: float
    output: float


class Model(Record, frozen=True):
    """A model at an endpoint, with the parameters of every call."""

    name: str
    api_base: str | None = None
    api_key_env: str | None = None
    params: dict[str, Any] = {}
    price: Price | None = None


class Arm(Record, frozen=True):
    """One thing to compare. An imported arm has `imported`, a digest of its rows, and no model."""

    name: str
    model: Model | None = None
    prompt: str = ""
    reviewer: Model | None = None
    review_prompt: str = ""
    settings: dict[str, Any] = {}
    imported: str = ""

    @property
    def description(self) -> dict[str, Any]:
        """What the arm is made of, as far as that is known."""
        models = {"model": self.model, "reviewer": self.reviewer}
        named = {role: model.name for role, model in models.items() if model}
        return named | (self.model.params if self.model else {}) | self.settings


class Step(Record, frozen=True):
    """One call. What was not measured is None."""

    role: Literal["generate", "review", "imported"]
    request: dict[str, Any] = {}
    reply: str | None = None
    reasoning: str | None = None
    finish_reason: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    tokens: float | None = None
    seconds: float | None = None
    cost: float | None = None
    retries: int = 0
    error: str | None = None


class Trial(Record, frozen=True):
    """`recorded` holds the metrics that came with an imported trial."""

    case: str
    arm: str
    repeat: int
    fingerprint: str
    origin: Literal["sampled", "imported"]
    steps: list[Step] = []
    output: str | None = None
    termination: Termination | None = None
    recorded: dict[str, float | None] = {}
    finished: str | None = None

    @property
    def key(self) -> TrialKey:
        return self.case, self.arm, self.repeat

    @property
    def failed(self) -> bool:
        return self.termination == "provider_error"

    @property
    def finish_reason(self) -> str | None:
        return self.steps[-1].finish_reason if self.steps else None


class Finding(Record, frozen=True):
    """One defect. `lost` gives the rubric points that it cost, by metric."""

    code: str
    severity: Severity
    message: str
    node: str = ""
    fix: str = ""
    lost: dict[str, float] = {}


class Score(Record, frozen=True):
    case: str
    arm: str
    repeat: int
    metric: str
    value: float | None
    source: str = "automatic"


class Source(Record, frozen=True):
    """Where imported trials came from."""

    format: str
    name: str
    credit: str = ""


class Study(Record, frozen=True):
    """A study with every file read in, so that a run needs nothing outside its folder."""

    name: str
    kind: str | None
    cases: list[Case]
    arms: list[Arm]
    repeats: int
    about: str = ""
    subset: str = ""
    concurrency: int = 8
    timeout: float = 600
    compare: list[tuple[str, str]] = []
    metric: str | None = None
    lower_is_better: list[str] = []
    settings: dict[str, Any] = {}
    sources: list[Source] = []


def digest(value: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:20]


def fingerprints(study: Study) -> dict[tuple[str, str], str]:
    """For each case and arm, a digest of all that can change the answer.

    Stored trials are matched against it, so changing how it is computed changes the run format.
    """

    def asked(model: Model | None) -> object:
        return model and [model.name, model.api_base, model.params]

    arms = {
        arm.name: digest([asked(arm.model), arm.prompt, asked(arm.reviewer), arm.review_prompt, arm.imported])
        for arm in study.arms
    }
    inputs = {case.id: digest(case.input) for case in study.cases}
    return {(case, arm): f"{inputs[case]}-{arms[arm]}" for case in inputs for arm in arms}
