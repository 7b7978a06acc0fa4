"""A trial's tool calls played again on a fresh environment, to find what they did and which were right."""

from dataclasses import dataclass
from typing import Any

from flowassay.kinds.agent.environment import SERVER_ERROR, Environment
from flowassay.kinds.agent.task import Expected, ExpectedCall, Setup, Toolbox
from flowassay.kinds.extraction.expected import matches
from flowassay.records import Step


@dataclass(frozen=True)
class Replay:
    """What a trial's calls did. `right` has a verdict for each call, and `done` one for each expected step.

    `blocked` is an expected step that was tried, met a server error, and never succeeded.
    """

    right: list[bool]
    done: list[bool]
    blocked: ExpectedCall | None
    missing: list[ExpectedCall]
    unwanted: list[tuple[str, dict[str, Any]]]


def _rows(result: Any) -> list[list[str]]:
    def cell(value: Any) -> str:
        return f"{value:.2f}" if isinstance(value, int | float) else str(value)

    return [list(map(cell, row)) for row in result.get("rows", ())]


def _answers(reference: Any, result: Any) -> bool:
    """Whether a query's rows hold the reference's, in any order and with any further columns."""
    wanted, got = _rows(reference), _rows(result)
    return len(wanted) == len(got) and all(any({*row} <= {*other} for other in got) for row in wanted)


def replay(steps: list[Step], setup: Setup, expected: Expected, toolbox: Toolbox) -> Replay:
    environment = Environment(setup, toolbox)

    def is_done_by(step: ExpectedCall, arguments: Any, result: Any) -> bool:
        if toolbox[step.tool].sql:
            return _answers(environment.apply(step.tool, step.arguments), result)
        return matches(step.arguments, arguments)

    calls = [step for step in steps if step.role == "tool"]
    fits: list[set[int]] = []
    right = []
    for call in calls:
        name, arguments = call.request["name"], call.request["arguments"]
        tool = environment.tools.get(name)
        if tool is None or call.fault not in (None, SERVER_ERROR):
            fits.append(set())
            right.append(False)
            continue
        result = environment.apply(name, arguments) if not tool.writes or not call.fault else None
        same_tool = {index: step for index, step in enumerate(expected.steps) if step.tool == name}
        fits.append({index for index, step in same_tool.items() if is_done_by(step, arguments, result)})
        # Looking around is no mistake, as long as the call works.
        works = not (isinstance(result, dict) and "error" in result)
        right.append(bool(fits[-1]) or (not tool.writes and works and (tool.sql or not same_tool)))
    succeeded = {index for call, fit in zip(calls, fits, strict=True) if not call.fault for index in fit}
    tried = set().union(*fits) - succeeded
    unwanted, missing = list(environment.changes()), []
    for step in (step for step in expected.steps if toolbox[step.tool].writes):
        table = toolbox[step.tool].writes
        if made := [each for each in unwanted if each[0] == table and matches(step.arguments, each[1])]:
            unwanted.remove(made[0])
        else:
            missing.append(step)
    done = [index in succeeded for index in range(len(expected.steps))]
    return Replay(right, done, expected.steps[min(tried)] if tried else None, missing, unwanted)
