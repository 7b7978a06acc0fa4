"""The results of tau-bench and tau2-bench (github.com/sierra-research), with their tool calls."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from flowassay.errors import InputError
from flowassay.importers.imported import Imported
from flowassay.importers.outages import error_step
from flowassay.inputs.files import read_json
from flowassay.inputs.jsontext import parse_json
from flowassay.inputs.sheets import cell_text
from flowassay.inputs.validation import convert
from flowassay.kinds.agent.kind import Thresholds
from flowassay.records import Case, Source, Step, Study, ToolCall, Trial, TrialKey

CREDIT = "The tasks, and the judgement of each trial, are tau-bench's (Sierra)."
_CRASHES = ("unexpected_error", "context_window_exceeded")


class _Function(msgspec.Struct):
    name: str
    arguments: str = ""


class _Call(msgspec.Struct):
    """tau-bench nests the `function`. tau2 has its name and arguments here."""

    function: _Function | None = None
    id: str | None = None
    name: str = ""
    arguments: Any = None

    @property
    def made(self) -> ToolCall:
        function = self.function or _Function(self.name, cell_text(self.arguments))
        return ToolCall(self.id or "call", function.name, function.arguments)


class _Usage(msgspec.Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0


class _Message(msgspec.Struct):
    role: str
    content: str | None = None
    tool_calls: list[_Call] | None = None
    tool_messages: "list[_Message] | None" = None
    requestor: str = "assistant"
    error: bool | None = None
    cost: float | None = None
    usage: _Usage | None = None


class _Task(msgspec.Struct):
    instruction: str = ""


class _Info(msgspec.Struct):
    task: _Task | None = None
    error: str | None = None


class _Result(msgspec.Struct):
    task_id: int | str
    reward: float
    info: _Info
    traj: list[_Message]
    trial: int = 0


class _Reward(msgspec.Struct):
    reward: float


class _Simulation(msgspec.Struct):
    task_id: int | str
    trial: int | None = None
    termination_reason: str = ""
    reward_info: _Reward | None = None
    messages: list[_Message] | None = None
    info: dict[str, Any] | None = None


class _Scenario(msgspec.Struct):
    instructions: str | dict[str, Any] = ""


class _Tau2Task(msgspec.Struct):
    id: int | str
    user_scenario: _Scenario | None = None

    @property
    def text(self) -> str:
        given = self.user_scenario.instructions if self.user_scenario else ""
        if isinstance(given, str):
            return given
        return "\n".join(f"{name}: {cell_text(value)}" for name, value in given.items() if value)


class _Part(msgspec.Struct):
    llm: str | None = None
    domain_name: str = ""


class _Setup(msgspec.Struct):
    agent_info: _Part = msgspec.field(default_factory=_Part)
    environment_info: _Part = msgspec.field(default_factory=_Part)


class _Tau2(msgspec.Struct):
    info: _Setup
    tasks: list[_Tau2Task] = []
    simulations: list[_Simulation] = []


def files_in(folder: Path) -> list[Path]:
    """A tau2 folder's `results.json`, or the result files and tau2 folders in a folder."""
    if (folder / "results.json").is_file() and (folder / "simulations").is_dir():
        return [folder / "results.json"]
    if files := sorted([*folder.glob("*.json"), *folder.glob("*/results.json")]):
        return files
    raise InputError(f"{folder}: there are no result files in this folder.")


def read(source: Path, study: Study | None) -> Imported:
    """A run that crashed is a provider error, though tau-bench scores it 0."""
    if study:
        raise InputError("tau-bench brings its own cases, so it takes no --study.")
    data = read_json(source)
    name, task, inputs = source.name, "", {}
    if isinstance(data, dict):
        results = convert(data, _Tau2, source)
        if not results.simulations:
            files = sorted(source.parent.glob("simulations/*.json"))
            results.simulations = [convert(read_json(file), _Simulation, file) for file in files]
        if name == "results.json":
            name = source.resolve().parent.name
        arm, task = (
            results.info.agent_info.llm or name.removesuffix(".json"),
            results.info.environment_info.domain_name,
        )
        inputs = {str(each.id): each.text for each in results.tasks}
        trials = [_simulated(each, arm) for each in results.simulations]
    else:
        played = convert(data, list[_Result], source)
        inputs = {str(each.task_id): each.info.task.instruction for each in played if each.info.task}
        trials = [_played(each, source.stem) for each in played]
    if not trials:
        raise InputError(f"{source}: there are no results in this file.")
    (case, _, repeat), uses = Counter(trial.key for trial in trials).most_common(1)[0]
    if uses > 1:
        raise InputError(f"{source}: task {case} has trial {repeat - 1} twice.")
    notes = []
    if unscored := sum(trial.recorded["completed"] is None and not trial.termination for trial in trials):
        notes.append(f"Simulations with no reward are not scored: {unscored:,}.")
    return Imported(
        Source("tau-bench", name, CREDIT),
        [Case(case, case, inputs.get(case, "")) for case in dict.fromkeys(trial.case for trial in trials)],
        trials,
        "agent",
        {"thresholds": msgspec.to_builtins(Thresholds())},
        notes=notes,
        is_log=True,
        task=task,
    )


def _played(result: _Result, arm: str) -> Trial:
    error = None if result.traj else result.info.error
    return _trial((str(result.task_id), arm, result.trial + 1), result.traj, result.reward, error)


def _simulated(simulation: _Simulation, arm: str) -> Trial:
    """tau2 scores an agent that ran out of steps or made too many errors, and that score stands."""
    reason, error = simulation.termination_reason, None
    reward = simulation.reward_info.reward if simulation.reward_info else None
    if reason == "infrastructure_error" or (reward is None and reason in _CRASHES):
        reward, error = None, f"{reason} {cell_text((simulation.info or {}).get('error'))}"
    key = str(simulation.task_id), arm, (simulation.trial or 0) + 1
    return _trial(key, simulation.messages or [], reward, error)


def _trial(key: TrialKey, messages: list[_Message], reward: float | None, error: str | None) -> Trial:
    steps = list(_steps(messages)) if error is None else [error_step(error)]
    return Trial(
        *key,
        "",
        "imported",
        steps,
        next((step.reply for step in reversed(steps) if step.role == "plan" and step.reply), None),
        None if error is None else "provider_error",
        {"completed": None if reward is None else float(abs(reward - 1) <= 1e-6)},
    )


def _steps(messages: list[_Message]) -> Iterator[Step]:
    """Results follow their calls in order. Ids cannot pair them, as the files reuse ids."""
    said: list[dict[str, Any]] = []
    waiting: list[ToolCall] = []
    for message in (each for outer in messages for each in outer.tool_messages or [outer]):
        if message.role == "user" and not message.tool_calls:
            said = [{"role": "user", "content": message.content}]
        elif message.role == "assistant":
            waiting = [call.made for call in message.tool_calls or ()]
            # tau2's opening line is fixed, and costs nothing.
            usage = message.usage or (_Usage() if message.cost == 0 else None)
            yield Step(
                "plan",
                {"messages": said},
                message.content,
                tokens=usage.prompt_tokens + usage.completion_tokens if usage else None,
                # tau2 writes 0 for a price that it does not know.
                cost=message.cost or None if message.usage else message.cost,
                tool_calls=list(waiting),
            )
            said = []
        elif message.role == "tool" and message.requestor == "assistant" and waiting:
            call = waiting.pop(0)
            arguments: Any = call.arguments
            with contextlib.suppress(ValueError):
                arguments = parse_json(arguments)
            fault = "error" if message.error or (message.content or "").startswith("Error") else None
            yield Step("tool", {"name": call.name, "arguments": arguments}, message.content, fault=fault)
