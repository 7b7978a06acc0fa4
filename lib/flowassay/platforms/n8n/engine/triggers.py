"""What starts an n8n workflow, and when."""

from datetime import date, datetime, time
from typing import Any
from zoneinfo import ZoneInfo

from cronsim import CronSim

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.inputs.jsontext import at
from flowassay.platforms.graph import Node, Workflow
from flowassay.platforms.reading import as_dict, as_list
from flowassay.platforms.schedules import is_cron
from flowassay.platforms.testing.fixtures import Test

# Of several triggers, a test starts the one that comes first here.
_KINDS = {
    "n8n-nodes-base.webhook": "request",
    "n8n-nodes-base.formTrigger": "request",
    "@n8n/n8n-nodes-langchain.chatTrigger": "request",
    "n8n-nodes-base.scheduleTrigger": "schedule",
    "n8n-nodes-base.manualTrigger": "items",
}


def kind_of(node: Node) -> str:
    """Tell whether a trigger starts on a "request", on a "schedule", or with the "items" that it is given."""
    return _KINDS.get(node.type, "items")


def chosen(workflow: Workflow, test: Test) -> Node | None:
    """Give the trigger that a test starts."""
    enabled = {node.id: node for node in workflow.triggers if not node.disabled}
    if test.trigger:
        refuse_unknown(
            test.trigger, enabled, f"The test {quote(test.name)}: there is no trigger {quote(test.trigger)}."
        )
        return enabled[test.trigger]
    order = [*_KINDS]

    def rank(node: Node) -> tuple[bool, int]:
        return not workflow.outgoing[node.id], order.index(node.type) if node.type in order else len(order)

    return min(enabled.values(), key=rank, default=None)


def zone_of(workflow: Workflow) -> str:
    zone = at(workflow.settings["export"], "settings", "timezone")
    return "UTC" if zone in (None, "", "DEFAULT") else str(zone)


def start_time(trigger: Node, zone: str, test: Test) -> datetime:
    """Give the test's `now`, or else its `today` at the schedule's first time of day, or at noon."""
    if test.now:
        return test.now if test.now.tzinfo else test.now.replace(tzinfo=ZoneInfo(zone))
    try:
        day = date.fromisoformat(test.today)
    except ValueError:
        raise InputError(f"The test {quote(test.name)}: today must be a date, such as 2027-03-15.") from None
    schedules = [CronSim(cron, datetime.min) for cron in crons(trigger) if is_cron(cron)]
    first = min((time(min(each.hours), min(each.minutes)) for each in schedules), default=time(12))
    return datetime.combine(day, first, ZoneInfo(zone))


def crons(node: Node) -> list[str]:
    """Give a Schedule Trigger's rules as five-field cron expressions. One that has no such form is given in words."""
    rules = as_list(at(node.params, "rule", "interval")) or [{}]
    return [_cron(as_dict(rule)) for rule in rules] if kind_of(node) == "schedule" else []


def _cron(rule: dict[str, Any]) -> str:
    unit = rule.get("field", "days")
    if unit == "cronExpression":
        fields = str(rule.get("expression", "")).removeprefix("=").split()
        return " ".join(fields[1:] if len(fields) == 6 and fields[0].isdigit() else fields)
    every = rule.get(f"{unit}Interval", 5 if unit == "minutes" else 1)
    minute, hour = rule.get("triggerAtMinute", 0), rule.get("triggerAtHour", 0)
    weekdays = ",".join(map(str, as_list(rule.get("triggerAtDay", [0])))) or "*"
    forms = {
        "minutes": (60, f"*/{every} * * * *"),
        "hours": (24, f"{minute} */{every} * * *"),
        "days": (1, f"{minute} {hour} * * *"),
        "weeks": (1, f"{minute} {hour} * * {weekdays}"),
        "months": (12, f"{minute} {hour} {rule.get('triggerAtDayOfMonth', 1)} */{every} *"),
    }
    period, cron = forms.get(str(unit), (0, ""))
    divides = cron and isinstance(every, int) and every > 0 and period % every == 0
    return cron if divides else f"every {every} {unit}"
