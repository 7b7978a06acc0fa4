"""The results of tau-bench and tau2-bench (github.com/sierra-research), with their tool calls."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from flowassay.importers.imported import Imported, counted, error_trial, text_at
from flowassay.inputs.dates import latest
from flowassay.inputs.files import read_json
from flowassay.inputs.jsontext import parse_json
from flowassay.inputs.sheets import cell_text
from flowassay.inputs.validation import convert
from flowassay.kinds.agent.kind import Thresholds
from flowassay.records import Case, Source, Step, ToolCall, Trial, TrialKey

CREDIT = "The tasks, and the judgement of each trial, are tau-bench's (Sierra)."
_CRASHES = ("unexpected_error", "context_window_exceeded")


class _Usage(msgspec.Struct):
    prompt_tokens: int = 0
    completion_tokens: int = 0


class _Message(msgspec.Struct):
    role: str
    content: str | None = None
    tool_calls: list[dict[str, Any]] | None = None
    tool_messages: "list[_Message] | None" = None
    requestor: str = "assistant"
    error: bool | None = None
    cost: float | None = None
    usage: _Usage | None = None


class _Result(msgspec.Struct):
    task_id: int | str
    reward: float
    info: dict[str, Any]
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


class _Tau2(msgspec.Struct):
    info: dict[str, Any]
    tasks: list[dict[str, Any]] = []
    simulations: list[_Simulation] = []


def files_in(folder: Path) -> list[Path]:
    """List a tau2 folder's `results.json`, or the result files and tau2 folders in a folder."""
    if (folder / "results.json").is_file() and (folder / "simulations").is_dir():
        return [folder / "results.json"]
    return sorted([*folder.glob("*.json"), *folder.glob("*/results.json")])


def read(source: Path) -> Imported:
    """Read a result file. A run that crashed is a provider error, though tau-bench scores it 0."""
    data, name, task, date = read_json(source), source.name, "", ""
    if isinstance(data, dict):
        results = convert(data, _Tau2, source)
        files = sorted(source.parent.glob("simulations/*.json"))
        simulations = results.simulations or [convert(read_json(file), _Simulation, file) for file in files]
        if name == "results.json":
            name = source.resolve().parent.name
        arm = text_at(results.info, "agent_info", "llm") or name.removesuffix(".json")
        task = text_at(results.info, "environment_info", "domain_name")
        date = latest([text_at(data, "timestamp")])
        inputs = {text_at(each, "id"): _instructions(each.get("user_scenario")) for each in results.tasks}
        trials = [_simulated(each, arm) for each in simulations]
    else:
        played = convert(data, list[_Result], source)
        tasks = {str(each.task_id): each.info["task"] for each in played if each.info.get("task")}
        inputs = {case: _instructions(given, "instruction") for case, given in tasks.items()}
        trials = [_played(each, source.stem) for each in played]
    cases = [Case(case, case, inputs.get(case, "")) for case in dict.fromkeys(trial.case for trial in trials)]
    unscored = sum(trial.recorded["completed"] is None and not trial.termination for trial in trials)
    notes = counted("Simulations with no reward are not scored", unscored)
    settings = {"thresholds": msgspec.to_builtins(Thresholds())}
    return Imported(
        Source("tau-bench", name, CREDIT, date), cases, trials, notes, "agent", settings, task=task
    )


def _instructions(holder: Any, key: str = "instructions") -> str:
    given = holder.get(key) if isinstance(holder, dict) else None
    if isinstance(given, dict):
        return "\n".join(f"{name}: {cell_text(value)}" for name, value in given.items() if value)
    return str(given or "")


def _call(call: dict[str, Any]) -> ToolCall:
    """Read a tool call. tau-bench nests its name and arguments in `function`, and tau2 does not."""
    function = call.get("function") or call
    return ToolCall(text_at(call, "id") or "call", text_at(function, "name"), text_at(function, "arguments"))


def _played(result: _Result, arm: str) -> Trial:
    error = None if result.traj else text_at(result.info, "error") or None
    return _trial((str(result.task_id), arm, result.trial + 1), result.traj, result.reward, error)


def _simulated(simulation: _Simulation, arm: str) -> Trial:
    """Read a simulation. The score of an agent that ran out of steps or made too many errors stands."""
    reason, error = simulation.termination_reason, None
    reward = simulation.reward_info.reward if simulation.reward_info else None
    if reason == "infrastructure_error" or (reward is None and reason in _CRASHES):
        reward, error = None, f"{reason} {text_at(simulation.info, 'error')}"
    key = str(simulation.task_id), arm, (simulation.trial or 0) + 1
    return _trial(key, simulation.messages or [], reward, error)


def _trial(key: TrialKey, messages: list[_Message], reward: float | None, error: str | None) -> Trial:
    recorded = {"completed": None if reward is None else float(abs(reward - 1) <= 1e-6)}
    if error is not None:
        return msgspec.structs.replace(error_trial(key, error), recorded=recorded)
    steps = list(_steps(messages))
    output = next((step.reply for step in reversed(steps) if step.role == "plan" and step.reply), None)
    return Trial(*key, "", "imported", steps, output, recorded=recorded)


def _steps(messages: list[_Message]) -> Iterator[Step]:
    """Make steps of the messages. Results pair with their calls by order, as the files reuse ids."""
    said: list[dict[str, Any]] = []
    waiting: list[ToolCall] = []
    for message in (each for outer in messages for each in outer.tool_messages or [outer]):
        if message.role == "user" and not message.tool_calls:
            said = [{"role": "user", "content": message.content}]
        elif message.role == "assistant":
            waiting = [_call(call) for call in message.tool_calls or ()]
            # tau2's opening line is fixed, and costs nothing.
            usage = message.usage or (_Usage() if message.cost == 0 else None)
            tokens = usage.prompt_tokens + usage.completion_tokens if usage else None
            # tau2 writes 0 for a price that it does not know.
            cost = message.cost or None if message.usage else message.cost
            request = {"messages": said}
            yield Step("plan", request, message.content, tokens=tokens, cost=cost, tool_calls=list(waiting))
            said = []
        elif message.role == "tool" and message.requestor == "assistant" and waiting:
            call = waiting.pop(0)
            arguments: Any = call.arguments
            with contextlib.suppress(ValueError):
                arguments = parse_json(arguments)
            fault = "error" if message.error or (message.content or "").startswith("Error") else None
            yield Step("tool", {"name": call.name, "arguments": arguments}, message.content, fault=fault)
