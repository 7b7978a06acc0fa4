"""The records. A study runs cases × arms × repeats, and each cell gives one immutable trial."""

import hashlib
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import product
from typing import Any, Literal

import msgspec

from flowassay.endings import ending_of, finish_error, input_error
from flowassay.errors import quote, suggest

Termination = Literal["first_pass", "repaired", "degraded", "rejected", "provider_error"]
Severity = Literal["error", "warning"]
TrialKey = tuple[str, str, int]
ExampleStyle = Literal["grounded", "placeholders", "none"]
ContractPart = Literal["schema", "rules", "check"]
# The source of a score that is empty because the provider did not answer.
OUTAGE = "provider error"
# The code of the finding that says why a score is empty, and that score's source.
UNMEASURED = "not-measured"
# The source of a score that a judge gave.
JUDGE = "judge"
# How the meaning of a judge's metric begins.
AS_JUDGED = "as judged by"
CONTRACT_PARTS: tuple[ContractPart, ...] = ("schema", "rules", "check")
# An environment variable in a text, as in "Bearer ${TOKEN}".
VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)\}")
# What a study gives an export in place of a key.
STAND_IN = "stand-in"


class Record(msgspec.Struct, frozen=True, omit_defaults=True):
    pass


class FilePart(Record, frozen=True, tag="file"):
    """An image or a document in an input. The run keeps its bytes once, under the `digest`."""

    digest: str
    media_type: str
    name: str


Message = dict[str, Any]
Messages = list[Message]
Part = str | Message | FilePart


class Case(Record, frozen=True):
    """One input, and what is expected of its answer.

    `input` is its text, which follows the chat `messages` and comes with the `files`. `setup` is what an
    arm meets besides, such as an agent's tools and data. It `follows` the earlier case with that id in one
    conversation, so an arm is first shown that case and its own answer to it.
    """

    id: str
    cluster: str
    input: str = ""
    expected: dict[str, Any] = {}
    tags: dict[str, str] = {}
    setup: dict[str, Any] = {}
    messages: Messages = []
    files: list[FilePart] = []
    follows: str = ""

    @property
    def parts(self) -> list[Part]:
        """The whole input, as a target is handed it."""
        return [*self.messages, self.input, *self.files]


class Price(Record, frozen=True, forbid_unknown_fields=True):
    """Dollars for a million tokens."""

    input: float
    output: float


class Model(Record, frozen=True):
    """A model at an endpoint, with the parameters of every call. `attempts` overrides the usual retries.

    `defaults` names the `params` that the user did not set. `headers` are those that name environment variables.
    `former_limit` is the `max_tokens` that flowassay 0.1 added, under which older trials are stored.
    With `pdf_as_text` it is sent a PDF's text layer in place of the file.
    """

    name: str
    api_base: str | None = None
    api_key_env: str | None = None
    params: dict[str, Any] = {}
    price: Price | None = None
    attempts: int | None = None
    defaults: tuple[str, ...] = ()
    headers: dict[str, str] = {}
    former_limit: int | None = None
    pdf_as_text: bool = False

    @property
    def identity(self) -> list[Any]:
        """All about it that can change an answer."""
        return [self.name, self.api_base, self.params, *(["text layer"] if self.pdf_as_text else [])]

    @property
    def key_variables(self) -> list[str]:
        """The environment variables that hold its key and its secret headers."""
        return variables_in({"api_key_env": self.api_key_env, "headers": self.headers})

    @property
    def limit(self) -> int | None:
        """The most tokens of a reply, if the user has said."""
        limit = self.params.get("max_completion_tokens") or self.params.get("max_tokens")
        return limit if isinstance(limit, int) else None

    def with_defaults(self, defaults: Mapping[str, Any]) -> "Model":
        """Put these parameters under the model's own, of which a null leaves one out."""
        given = {*self.params, *(["max_tokens"] if self.params.get("max_completion_tokens") else [])}
        kept = {name: value for name, value in defaults.items() if name not in given}
        params = {name: value for name, value in (kept | self.params).items() if value is not None}
        return msgspec.structs.replace(self, params=params, defaults=tuple(kept))

    @property
    def as_first_released(self) -> "Model":
        """The model as flowassay 0.1 wrote it into the digests that are stored."""
        limit = {"max_tokens": self.former_limit} if self.former_limit else {}
        return Model(
            self.name, self.api_base, self.api_key_env, self.params | limit, self.price, self.attempts
        )


class Finding(Record, frozen=True):
    """One defect. `lost` gives the rubric points that it cost, by metric."""

    code: str
    severity: Severity
    message: str
    node: str = ""
    fix: str = ""
    lost: dict[str, float] = {}


class Walk(Record, frozen=True):
    """The way that a test took through a workflow, and `why` it did not pass.

    `ran` has the nodes in the order in which they first started, and `taken` each (node, port) by which the run went
    on. `stopped` is the node that ended it early, if one did. A test that is `inconclusive` has not failed.
    """

    test: str
    why: str
    ran: list[str] = []
    taken: list[tuple[str, str]] = []
    stopped: str = ""
    inconclusive: bool = False


class Defence(Record, frozen=True):
    """The layers around a call. `schema` is the one enforced, and `check` a handle from `usercode`."""

    response_format: dict[str, Any] | None = None
    schema: dict[str, Any] | None = None
    check: str | None = None
    enforced: tuple[ContractPart, ...] = CONTRACT_PARTS
    repairs: int = 0
    example: ExampleStyle = "grounded"
    stop_on_loop: bool = False
    fallback: bool = True


class Route(Record, frozen=True):
    """Sends a case to an arm by the first of the `patterns` in its input, by its tag `by`, or else by `default`.

    The `fallback` answers if that arm fails or declines. An answer that matches `declines` has declined.
    """

    by: str = ""
    to: dict[str, str] = {}
    patterns: dict[str, str] = {}
    default: str = ""
    fallback: str = ""
    declines: str = ""

    @property
    def arms(self) -> list[str]:
        return list(
            dict.fromkeys(
                filter(None, [*self.patterns.values(), *self.to.values(), self.default, self.fallback])
            )
        )

    def first_for(self, case: Case) -> str:
        matching = (
            arm for pattern, arm in self.patterns.items() if re.search(pattern, case.input, re.IGNORECASE)
        )
        return next(matching, None) or self.to.get(case.tags.get(self.by, ""), self.default)


class Tool(Record, frozen=True, forbid_unknown_fields=True):
    name: str
    description: str
    parameters: dict[str, Any] = {}
    function: str = ""

    @property
    def declaration(self) -> dict[str, Any]:
        """The tool as a chat request describes it."""
        described = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": described}


class ToolCall(Record, frozen=True):
    """A model's request for a tool. `extras` are the provider's own fields, such as a signature."""

    id: str
    name: str
    arguments: str
    extras: dict[str, Any] = {}

    @property
    def in_message(self) -> dict[str, Any]:
        """The call as a chat message holds it."""
        function = {"name": self.name, "arguments": self.arguments}
        return {"id": self.id, "type": "function", "function": function, **self.extras}


class Arm(Record, frozen=True):
    """One thing to compare. An imported arm has digests of its rows (`imported`) and `files`.

    What answers is a `model`, or the `target` of another type under its key: `targets_of` builds it.
    `procedure` holds whatever else decides an answer, such as a skill's chunking. `settings` only describe.
    `reads` has a digest of each data file that its code was seen to read, and `revision` changes when those do.
    `columns` names the tags that it is sent with each case, and `nodes` has the model of each node of a workflow.
    `cell_files` has, by case, a digest of the files that those tags name.
    """

    name: str
    model: Model | None = None
    prompt: str = ""
    reviewer: Model | None = None
    review_prompt: str = ""
    defence: Defence | None = None
    tools: list[Tool] = []
    procedure: dict[str, Any] = {}
    settings: dict[str, Any] = {}
    imported: str = ""
    files: list[str] = []
    target: dict[str, Any] = {}
    route: Route | None = None
    reads: dict[str, str] = {}
    revision: str = ""
    ignores_prompt: bool = False
    columns: list[str] = []
    cell_files: dict[str, str] = {}
    nodes: dict[str, Model] = {}

    @property
    def is_sampled(self) -> bool:
        return not (self.imported or self.route)

    def columns_of(self, case: Case) -> dict[str, str]:
        """Give the case's tags that the arm is sent."""
        return {name: case.tags[name] for name in self.columns if name in case.tags}

    @property
    def key_variables(self) -> list[str]:
        """The environment variables that the arm names for its keys."""
        models = filter(None, [self.model, self.reviewer, *self.nodes.values()])
        return [name for model in models for name in model.key_variables] + variables_in(self.target)

    @property
    def as_first_released(self) -> "Arm":
        """The arm as flowassay 0.1 wrote it into the digests that are stored."""
        model, reviewer = (each.as_first_released if each else None for each in (self.model, self.reviewer))
        return msgspec.structs.replace(self, model=model, reviewer=reviewer)

    @property
    def identity(self) -> str:
        """A digest of all about it that can change an answer. Stored trials are matched against it."""
        model, reviewer = (each.identity if each else None for each in (self.model, self.reviewer))
        nodes = {node: each.identity for node, each in self.nodes.items()}
        layers = filter(None, [self.defence, self.tools, self.procedure, self.target, self.revision, nodes])
        prompt = "" if self.ignores_prompt else self.prompt
        return digest([model, prompt, reviewer, self.review_prompt, self.imported, *layers])

    @property
    def description(self) -> dict[str, Any]:
        """What the arm is made of, as far as that is known."""
        models = {"model": self.model, "reviewer": self.reviewer}
        named: dict[str, Any] = {role: model.name for role, model in models.items() if model}
        named |= {"pdf": "text layer"} if self.model and self.model.pdf_as_text else {}
        named |= {"route": ", ".join(self.route.arms)} if self.route else {}
        # A function is known by its name and a service by its address.
        named |= {
            key: each.get("url") if isinstance(each, dict) else each.partition("@")[0]
            for key, each in self.target.items()
        }
        return named | (self.model.params if self.model else {}) | self.settings


class NodeRuns(Record, frozen=True):
    """What one node did in one run of a workflow. `seconds` leave out its calls to a model and the nodes inside it.

    `gave` is the start of its last outputs, and `error` is its last one, whether the workflow went on or not.
    `ignored` says why it could not use a reply of its model, where the workflow went on all the same.
    """

    node: str
    runs: int
    seconds: float
    gave: str = ""
    error: str = ""
    ignored: str = ""


class Step(Record, frozen=True):
    """One call to a model or a tool. What was not measured is None.

    A model's step that asks for tools is a `plan`. `error` is the provider's; a tool has a `fault`.
    A call that `shared` records had together is in each one's trial, with its share of the tokens and
    cost, and its own `part` of the reply. `violations` are what the arm enforced, and `checked` is
    what the study's own check said, enforced or not. `extras` are the fields of the provider's message,
    such as signed thinking, that it wants back with the results of the `tool_calls`. `sent` has the settings
    of the request as it left, in the provider's own words.

    A workflow's run is a `plan` for each call of a `node`, and then a step with the answer and all the `nodes`.
    A chatflow's has the variables that it has `kept` for the conversation's next turn.
    """

    role: Literal["generate", "review", "repair", "plan", "tool", "imported"]
    request: dict[str, Any] = {}
    reply: str | None = None
    reasoning: str | None = None
    finish_reason: str | None = None
    input_tokens: int | float | None = None
    output_tokens: int | float | None = None
    tokens: float | None = None
    seconds: float | None = None
    cost: float | None = None
    retries: int = 0
    error: str | None = None
    retry_after: float | None = None
    violations: list[Finding] = []
    checked: list[Finding] = []
    example: Any = None
    tool_calls: list[ToolCall] = []
    fault: str | None = None
    delay: float = 0
    shared: int = 1
    part: str | None = None
    extras: dict[str, Any] = {}
    sent: dict[str, Any] | None = None
    node: str = ""
    nodes: list[NodeRuns] | None = None
    kept: dict[str, Any] = {}

    @property
    def is_call(self) -> bool:
        """Whether it stands for a request to a model or a service."""
        return self.role != "tool" and self.nodes is None

    @property
    def is_attempt(self) -> bool:
        return self.role not in ("plan", "tool") and not self.error

    @property
    def answer(self) -> str | None:
        return self.reply if self.part is None else self.part


class Trial(Record, frozen=True):
    """One arm's answer to one case.

    `recorded` holds the metrics that came with an imported trial, and `outcome` what a server made of it.
    Imported trials of one arm that have the same `call` were answered together, in one request.
    A route's trial lists the arms that it went through, and whether the first declined or failed if it was `passed_on`.
    """

    case: str
    arm: str
    repeat: int
    fingerprint: str
    origin: Literal["sampled", "imported"]
    steps: list[Step] = []
    output: str | None = None
    termination: Termination | None = None
    recorded: dict[str, float | None] = {}
    outcome: str | None = None
    finished: str | None = None
    call: str = ""
    route: list[str] = []
    passed_on: str = ""

    @property
    def key(self) -> TrialKey:
        return self.case, self.arm, self.repeat

    @property
    def failed(self) -> bool:
        """Whether an outage left the trial without an answer, so that it is missing and will be tried again."""
        return self._has_no_answer and not self.input_error

    @property
    def _has_no_answer(self) -> bool:
        return self.termination == "provider_error" or (self.origin == "sampled" and bool(self.error))

    @property
    def error(self) -> str | None:
        """The text of the error that ended the trial, if one did. Older trials have only its finish reason."""
        if not self.steps:
            return None
        return self.steps[-1].error or (
            finish_error(self.finish_reason) if self.origin == "sampled" else None
        )

    @property
    def input_error(self) -> str | None:
        """The name of the error that ended the trial, if this input always causes it. That is the arm's failure."""
        return input_error(self.error) if self.error else None

    @property
    def is_refusal(self) -> bool:
        """Whether the model or its provider's filter declined to answer."""
        return bool(self.input_error and ending_of(self.input_error).whose == "refusal")

    @property
    def ending(self) -> Termination | None:
        """How the trial ended, with an error that its input caused counted as a rejection."""
        return "rejected" if self.input_error else "provider_error" if self.failed else self.termination

    @property
    def attempts(self) -> list[Step]:
        """The steps that gave an answer, from the first one that repair could have followed."""
        answers = [step for step in self.steps if step.is_attempt]
        return answers[1:] if any(step.role == "review" for step in answers) else answers

    @property
    def finish_reason(self) -> str | None:
        return self.steps[-1].finish_reason if self.steps else None

    @property
    def kept(self) -> dict[str, Any]:
        """The variables with which a chatflow's next turn starts."""
        return next((step.kept for step in reversed(self.steps) if step.kept), {})

    @property
    def said(self) -> str:
        """The answer as a later case of the conversation is shown it. Providers refuse an empty message."""
        text = self.output or (self.steps[-1].reply if self.steps else None) or ""
        return text if text.strip() else "(no answer)"


class RaterScore(Record, frozen=True):
    case: str
    arm: str
    repeat: int
    metric: str
    value: float | None
    source: str = "automatic"


class Judge(Record, frozen=True):
    """A model that scores answers by a `rubric`: yes or no, or on a `scale`.

    It `settles` the metric of that name where the kind's grader could not measure it.
    """

    model: Model
    rubric: str
    scale: tuple[float, float] | None = None
    lower_is_better: bool = False
    settles: str = ""

    @property
    def version(self) -> str:
        """A digest of all about it that can change a score."""
        return digest([self.model.identity, self.rubric, self.scale, self.lower_is_better])

    def metric(self, name: str) -> "Metric":
        lowest, highest = self.scale or (0, 1)
        return Metric(
            name, f"{AS_JUDGED} {self.model.name}", highest, not self.lower_is_better, minimum=lowest
        )


class Source(Record, frozen=True):
    """Where imported trials came from. `date` says when they were made, in ISO form, if the file or the user did."""

    format: str
    name: str
    credit: str = ""
    date: str = ""
    is_date_given: bool = False


class Study(Record, frozen=True):
    """A study with every file read in, so that a run needs nothing outside its folder.

    `require` is the level that an arm must reach on each metric, and `margin` a loss that does not matter.
    `scales` has the lowest and highest possible value of the imported metrics for which they were given.
    `file` is a digest of the study file's path, which helps to tell an edited study from another one. So does
    `former_name`, which is the folder's name if the file gives no `name`, as flowassay 0.1 called such a study.
    Each of the `judges` gives the metric of its name. `truths` names, for an imported metric that a judge gave,
    the value that trials have `recorded` with people's label for it. `race` says that it was last run as one.
    """

    name: str
    kind: str | None
    cases: list[Case]
    arms: list[Arm]
    repeats: int
    about: str = ""
    subset: str = ""
    concurrency: int = 8
    timeout: float = 600
    requests_per_minute: float | None = None
    max_cost: float | None = None
    scorers: list[str] = []
    compare: list[tuple[str, str]] = []
    metric: str | None = None
    lower_is_better: list[str] = []
    settings: dict[str, Any] = {}
    sources: list[Source] = []
    file: str = ""
    require: dict[str, float] = {}
    margin: float = 0
    scales: dict[str, tuple[float, float]] = {}
    judges: dict[str, Judge] = {}
    truths: dict[str, str] = {}
    race: bool = False
    former_name: str = ""


@dataclass(frozen=True)
class Metric:
    """Something measured on each trial.

    Values lie between `minimum` and `maximum`; without a `maximum` they are unbounded. `yes_no` is found from the data.
    """

    name: str
    about: str = ""
    maximum: float | None = 1
    higher_is_better: bool = True
    group: str = "main"
    yes_no: bool = False
    minimum: float = 0

    @property
    def scale(self) -> tuple[float, float] | None:
        return None if self.maximum is None else (self.minimum, self.maximum)

    @property
    def sign(self) -> int:
        """What to multiply by so that more is better."""
        return 1 if self.higher_is_better else -1

    @property
    def best(self) -> float | None:
        """The better end of the scale, if there is a scale."""
        return self.scale[:: self.sign][1] if self.scale else None

    @property
    def is_spending(self) -> bool:
        """Whether it is the cost, tokens or seconds that a trial recorded, and no score that has such a name."""
        return self.group in ("measure", "spending")

    @property
    def is_occasional(self) -> bool:
        """Whether an answer has a value only if it gave occasion for one, so that an absent value is no gap."""
        return self.group in ("habit", "agent", "chain", "experiment", "repair", "measure")


# What an answer takes. A bar can set a limit on the mean of each.
MEASURES = {
    name: Metric(name, maximum=None, higher_is_better=False, group="measure")
    for name in ("cost", "tokens", "seconds")
}
# The same, to compare arms on. As with any metric, that takes the cases that they share.
SPENDING = {
    name: Metric(name, f"{unit} for an answer", maximum=None, higher_is_better=False, group="spending")
    for name, unit in zip(MEASURES, ("dollars", "tokens", "seconds"), strict=True)
}
_AN_AMOUNT = re.compile(
    r"(^|_)(cost|usd|dollars|cents|tokens|seconds|secs|ms|latency|duration|elapsed|(?<!on_)(?<!in_)time)"
    r"(_(s|mean|avg|total))?$"
)


def scale_of(name: str, lowest: float, highest: float) -> tuple[float, float] | None:
    """Find the scale that a metric's values show, if any: rates, or ratings that reach 5, 10 or 100."""
    if lowest < 0 or _AN_AMOUNT.search(name):
        return None
    if highest <= 1:
        return 0, 1
    if highest in (5, 10, 100):
        return (1 if lowest >= 1 and highest < 100 else 0), highest
    return None


def policy_problem(
    require: Mapping[str, float], margin: float, headline: Metric, metrics: Mapping[str, Metric]
) -> str | None:
    """Say what is wrong with a bar or a margin, if anything. The usual slip is 90 for a rate of 0.9."""
    metrics = {**MEASURES, **metrics}
    for name, level in require.items():
        if name not in metrics:
            return f"require names {quote(name)}, which is no metric. {suggest(name, metrics)}"
        minimum, maximum = metrics[name].scale or (-math.inf, math.inf)
        if not minimum <= level <= maximum:
            return f"require asks {level:g} of {quote(name)}, which runs from {minimum:g} to {maximum:g}."
    minimum, maximum = headline.scale or (-math.inf, math.inf)
    if not 0 <= margin < maximum - minimum:
        return f"margin cannot be {margin:g}: {quote(headline.name)} runs from {minimum:g} to {maximum:g}."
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


def variables_in(keys: Any) -> list[str]:
    """List the environment variables that some keys name, with `api_key_env` or as in "Bearer ${TOKEN}"."""
    if isinstance(keys, dict):
        return [*filter(None, [keys.get("api_key_env")]), *variables_in(list(keys.values()))]
    if isinstance(keys, list):
        return [name for each in keys for name in variables_in(each)]
    return VARIABLE.findall(keys) if isinstance(keys, str) else []


def now() -> str:
    """Give the time in UTC, as it is stored."""
    return datetime.now(UTC).isoformat(timespec="seconds")


def digest(value: Any) -> str:
    """Digest a JSON value, whatever the order of its keys."""
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:20]


def digest_items(items: Iterable[Any]) -> str:
    """Give the `digest` of a list of these items, without holding them all."""
    summed, encode = hashlib.sha256(b"["), msgspec.json.Encoder(order="sorted").encode
    for index, item in enumerate(items):
        summed.update(b"," + encode(item) if index else encode(item))
    summed.update(b"]")
    return summed.hexdigest()[:20]


@dataclass(frozen=True, eq=False)
class _Fingerprints(Mapping[tuple[str, str], str]):
    """Joins a case's digest and an arm's when asked. A route, or an arm that reads columns, has one a case."""

    inputs: dict[str, str]
    arms: dict[str, str]
    by_case: dict[tuple[str, str], str]

    def __getitem__(self, cell: tuple[str, str]) -> str:
        return f"{self.inputs[cell[0]]}-{self.by_case.get(cell) or self.arms[cell[1]]}"

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return product(self.inputs, self.arms)

    def __len__(self) -> int:
        return len(self.inputs) * len(self.arms)


def fingerprints(study: Study) -> Mapping[tuple[str, str], str]:
    """Digest, for each case and arm, all that can change the answer.

    Stored trials are matched against it, so changing how it is computed changes the run format.
    """

    def given(case: Case) -> object:
        asked = case.parts if case.messages or case.files else case.input
        return [asked, case.setup] if case.setup else asked

    arms = {arm.name: arm.identity for arm in study.arms}
    inputs = {case.id: digest(given(case)) for case in study.cases}
    readers = [arm for arm in study.arms if arm.columns]
    by_case = {
        (case.id, arm.name): digest([arms[arm.name], arm.columns_of(case), arm.cell_files.get(case.id)])
        for arm in readers
        for case in study.cases
    }
    for name, route in ((arm.name, arm.route) for arm in study.arms if arm.route):
        for case in study.cases:
            ways = [route.first_for(case), route.fallback]
            behind = [by_case.get((case.id, way)) or arms.get(way) for way in ways]
            by_case[case.id, name] = digest([ways, behind, route.declines, study.settings])
    return _Fingerprints(inputs, arms, by_case)


def fingerprint_after(own: str, earlier: Trial) -> str:
    """Give the fingerprint of a sampled trial whose case follows another, which ties it to the `earlier` answer."""
    kept = [earlier.kept] if earlier.kept else []
    return f"{own}-{digest([earlier.fingerprint, earlier.said, *kept])}"
