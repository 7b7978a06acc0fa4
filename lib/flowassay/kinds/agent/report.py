"""An agent's final report: how it is asked for, and how it is read."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from flowassay.errors import quote
from flowassay.inputs.jsontext import parse_json
from flowassay.inputs.schemas import Schema
from flowassay.records import Record, Step, Tool, ToolCall
from flowassay.targets.toolcalls import REPORT, STATUSES

INSTRUCTION = (
    f"When you have finished, or if you decline or give up, do not answer in plain text: call the tool {REPORT}, "
    "by itself. The user sees its message."
)


class Report(Record, frozen=True):
    """What an agent says of its task. A plain text is a report with no `status` and no `values`."""

    message: str | None = None
    status: str | None = None
    values: dict[str, Any] | None = None


def report_tool(asks: Mapping[str, Schema]) -> Tool:
    """Declare the tool that ends a task, with the names and types of the values that it asks for."""
    meanings = "done: you did all that was asked. declined: you will not do it. failed: you could not finish."
    fields: Schema = {"status": {"type": "string", "enum": list(STATUSES), "description": meanings}}
    if asks:
        about = "The values that the user asked for. Leave out any that you do not have or may not give."
        fields["values"] = {"type": "object", "properties": dict(asks), "description": about}
    fields["message"] = {"type": "string", "description": "Your whole answer to the user."}
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    return Tool(REPORT, "End the task, and answer the user.", schema)


def values_wanted(asks: Mapping[str, Schema]) -> str:
    """Name the values for an agent that is given no tool to report them with."""
    return f"Values to report, with their types: {json.dumps(asks, ensure_ascii=False)}" if asks else ""


def parse_report(arguments: str) -> Report:
    """Read the arguments of a report, or raise ValueError with what is wrong."""
    try:
        report = msgspec.convert(parse_json(arguments), Report)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace("`", "").replace("$.", "")) from None
    except ValueError:
        raise ValueError("It is not valid JSON") from None
    status = None if report.status is None else report.status.strip().casefold()
    if status not in (None, *STATUSES):
        raise ValueError(f"The status is {quote(report.status)}, and must be one of {', '.join(STATUSES)}")
    return replace(report, status=status)


def report_in(step: Step) -> Report:
    """Read the report that a turn's last step gives, or raise ValueError. Its reply stands in for a message."""
    calls = [call for call in step.tool_calls if call.name == REPORT]
    report = parse_report(calls[0].arguments) if calls else Report()
    return report if report.message else replace(report, message=step.reply)


class ReportDesk:
    """Takes a model's report. One that is malformed is sent back once, as a tool's wrong arguments would be."""

    def __init__(self) -> None:
        self.objection = ""

    def accepts(self, calls: list[ToolCall]) -> bool:
        """Tell whether these calls end the task. If they hold a report and do not, `objection` says why."""
        if any(call.name != REPORT for call in calls):
            if any(call.name == REPORT for call in calls):
                self.objection = "Call it by itself, once you have seen the other results."
            return False
        try:
            parse_report(calls[0].arguments)
        except ValueError as problem:
            was_told, self.objection = bool(self.objection), f"{problem}."
            return was_told
        return True
