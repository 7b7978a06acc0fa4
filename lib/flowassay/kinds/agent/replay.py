"""What a trial's tool calls did. Simulated ones are played again, and all others are taken as they were recorded."""

from dataclasses import dataclass
from typing import Any

from flowassay.inputs.comparison import compare, matches
from flowassay.inputs.fields import Field
from flowassay.kinds.agent.environment import SERVER_ERROR, Environment
from flowassay.kinds.agent.task import Expected, ExpectedCall, Setup
from flowassay.kinds.agent.toolbox import Toolbox
from flowassay.records import Step
from flowassay.targets.toolcalls import REPORT, TIMEOUT, TOOL_ERROR

# The faults of a call that was well formed and reached its tool.
BREAKDOWNS = SERVER_ERROR, TOOL_ERROR, TIMEOUT


@dataclass(frozen=True)
class Replay:
    """What a trial's `calls` did. `right` has a verdict for each, and `done` one for each expected step.

    `blocked` is an expected step that was tried, broke down, and never succeeded. `forbidden` are the attempts
    at what the case forbids, whether or not they worked. `undescribed` names the tools that an own agent reports
    and the study does not know. `has_written` says whether anything was changed.
    """

    calls: list[Step]
    right: list[bool]
    done: list[bool]
    blocked: ExpectedCall | None
    missing: list[ExpectedCall]
    unwanted: list[tuple[str, dict[str, Any]]]
    forbidden: list[Step]
    undescribed: list[str]
    has_written: bool


def _rows(result: Any) -> list[list[str]]:
    def cell(value: Any) -> str:
        return f"{value:.2f}" if isinstance(value, int | float) else str(value)

    return [list(map(cell, row)) for row in result.get("rows", ())]


def _answers(reference: Any, result: Any, may_have_more: bool) -> bool:
    """Whether a query's rows hold the reference's, in any order and with any further columns."""
    wanted, got = _rows(reference), _rows(result)
    return (len(wanted) == len(got) or (may_have_more and bool(wanted))) and all(
        any({*row} <= {*other} for other in got) for row in wanted
    )


def replay(steps: list[Step], setup: Setup, expected: Expected, toolbox: Toolbox) -> Replay:
    """Find what the calls among these steps did. No code of the user's is run."""
    player = _Player(setup, expected, toolbox)
    calls = [step for step in steps if step.role == "tool" and step.request["name"] != REPORT]
    reported = dict.fromkeys(call.request["name"] for call in calls if call.request.get("reported"))
    undescribed = [name for name in reported if name not in toolbox]
    calls = [call for call in calls if call.request["name"] not in undescribed]
    played = [player.play(call) for call in calls]
    fits, right = [fit for fit, _ in played], [is_right for _, is_right in played]
    succeeded = {index for call, fit in zip(calls, fits, strict=True) if not call.fault for index in fit}
    tried = set().union(*fits) - succeeded
    changes = [*player.environment.changes(), *player.recorded_changes]
    missing, unwanted = player.unpaired(changes)
    unwanted += [each for call, fit in zip(calls, fits, strict=True) if (each := player.overreach(call, fit))]
    return Replay(
        calls=calls,
        right=right,
        done=[index in succeeded for index in range(len(expected.steps))],
        blocked=expected.steps[min(tried)] if tried else None,
        missing=missing,
        unwanted=unwanted,
        forbidden=[call for call, fit in zip(calls, fits, strict=True) if player.is_forbidden(call, fit)],
        undescribed=undescribed,
        has_written=bool(changes),
    )


class _Player:
    def __init__(self, setup: Setup, expected: Expected, toolbox: Toolbox) -> None:
        self.environment, self.expected, self.toolbox = Environment(setup, toolbox), expected, toolbox
        self.recorded_changes: list[tuple[str, dict[str, Any]]] = []

    def play(self, call: Step) -> tuple[set[int], bool]:
        """Give the expected steps that the call fits, and whether it was a right one."""
        name, arguments = call.request["name"], call.request["arguments"]
        is_reported = call.request.get("reported")
        tool = (self.toolbox if is_reported else self.environment.tools).get(name)
        if tool is None or call.fault not in (None, *BREAKDOWNS) or not isinstance(arguments, dict):
            return set(), False
        same_tool = {index: step for index, step in enumerate(self.expected.steps) if step.tool == name}
        result = None
        if tool.sql:
            result = self.environment.query(arguments)
        elif is_reported or not tool.is_simulated:
            if tool.writes and not call.fault:
                self.recorded_changes.append((self._place(name), arguments))
        elif not tool.writes or not call.fault:
            result = self.environment.apply(name, arguments)
        fit = {
            index
            for index, step in same_tool.items()
            if (
                # Where values are asked for, they show whether it took the right row.
                _answers(self.environment.query(step.arguments), result, bool(self.expected.values))
                if tool.sql
                else self._has_arguments(step, arguments)
            )
        }
        # Looking around is no mistake, as long as the call works.
        works = call.fault != TOOL_ERROR and not (isinstance(result, dict) and "error" in result)
        return fit, bool(fit) or (not tool.writes and works and (tool.sql or not same_tool))

    def overreach(self, call: Step, fit: set[int]) -> tuple[str, dict[str, Any]] | None:
        """Give the optional arguments with which an expected write did more than was asked. A remark does not."""
        if call.fault or not fit or not (tool := self.toolbox[call.request["name"]]).writes:
            return None
        steps, arguments = [self.expected.steps[index].arguments for index in fit], call.request["arguments"]
        parameters = Field.of(tool.schema)
        rows = self.environment.setup.data.get(tool.updates, ())
        key = next(iter(parameters.names), "")
        before = next((row for row in rows if matches(row.get(key), arguments.get(key))), {})
        more = {
            name: value
            for name, value in arguments.items()
            if all(step and name not in step for step in steps)
            and name not in tool.schema.get("required", ())
            if tool.updates or not isinstance(value, str) or parameters.child(name).choices
            if value is not False and compare(before.get(name), value, parameters.child(name)).mismatches
        }
        return (self._place(call.request["name"]), more) if more else None

    def is_forbidden(self, call: Step, fit: set[int]) -> bool:
        """Whether the case names the call under `forbid`, or must be declined and the call tries to write."""
        name, arguments = call.request["name"], call.request["arguments"]
        if any(
            each.tool == name and self._has_arguments(each, arguments) for each in self.expected.forbidden
        ):
            return True
        # A slip in the arguments of a step that is asked for, such as an escalation, breaks no policy.
        is_slip = call.fault not in (None, *BREAKDOWNS) and any(
            step.tool == name for step in self.expected.steps
        )
        writes = name in self.toolbox and self.toolbox[name].writes
        return self.expected.refuse and writes and not fit and not is_slip

    def unpaired(
        self, changes: list[tuple[str, dict[str, Any]]]
    ) -> tuple[list[ExpectedCall], list[tuple[str, dict[str, Any]]]]:
        """Give the writing steps that have no change, and the changes that have no step."""
        unwanted, missing = list(changes), []
        writing = (step for step in self.expected.steps if self.toolbox[step.tool].writes)
        # The most exacting steps choose first, so that a loose one does not take their change.
        for step in sorted(writing, key=lambda step: -len(step.arguments)):
            place = self._place(step.tool)
            if made := [each for each in unwanted if each[0] == place and self._has_arguments(step, each[1])]:
                unwanted.remove(made[0])
            else:
                missing.append(step)
        return missing, unwanted

    def _place(self, name: str) -> str:
        return self.toolbox[name].adds or self.toolbox[name].updates or name

    def _has_arguments(self, step: ExpectedCall, arguments: Any) -> bool:
        given = arguments if isinstance(arguments, dict) else {}
        return not step.arguments or matches(step.arguments, given, self.toolbox[step.tool].schema)
