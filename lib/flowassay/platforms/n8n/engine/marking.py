"""The rubric's questions, answered for n8n's nodes."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from itertools import product, takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim

from flowassay.errors import quote
from flowassay.inputs.jsontext import at
from flowassay.platforms.graph import Node
from flowassay.platforms.n8n.engine import triggers
from flowassay.platforms.n8n.nodes import is_sub_node, short_type
from flowassay.platforms.reading import as_list
from flowassay.platforms.reference.style import is_vague
from flowassay.platforms.rules import Findings, error, warning
from flowassay.platforms.schedules import is_cron, time_zones
from flowassay.platforms.testing.marking import Conditions, Marking, NearMiss
from flowassay.platforms.testing.values import as_text

_ONLY_ROUTE = ("noOp", "if", "switch", "filter", "merge", "splitInBatches", "wait")
# The names that the editor gives, where they are not the type's own.
_DEFAULT_NAMES = ("editfields", "basicllmchain", "aiagent", "jirasoftware", "codeinjavascript")
_NEAR_OPERATIONS = [("gt", "gte"), ("lt", "lte"), ("after", "afterOrEquals"), ("before", "beforeOrEquals")]
_NEAR_OPERATIONS += [
    ("equals", "notEquals"),
    ("contains", "notContains"),
    ("empty", "notEmpty"),
    ("true", "false"),
]
_CONDITIONS = Conditions(("operator", "operation"), "combinator", _NEAR_OPERATIONS)
_YEAR = 2028


class N8nMarking(Marking):
    def size(self) -> int:
        return sum(short_type(node) != "noOp" and not is_sub_node(node) for node in self.nodes)

    def decides(self) -> bool:
        return any(short_type(node) in ("if", "switch", "textClassifier") for node in self.nodes)

    def writes_records(self) -> bool:
        return any(at(node.params, "columns", "mappingMode") for node in self.nodes)

    def emptiness(self) -> Findings:
        steps = [node for node in self.nodes if not node.disabled and node.id not in self.workflow.starts]
        if all(short_type(node) in _ONLY_ROUTE for node in steps):
            yield error("no-result", "", "No node writes, sends or returns anything.")

    def style(self) -> Findings:
        for node in self.nodes:
            plain = re.sub(r"[\W\d_]", "", node.id).casefold()
            is_default = plain in (short_type(node).casefold(), *_DEFAULT_NAMES)
            has_one_role = is_sub_node(node) or node.id in self.workflow.starts or short_type(node) == "noOp"
            if (is_default or is_vague(node.id)) and not has_one_role:
                yield warning(
                    "vague-name", node.id, f"The name {quote(node.id)} does not say what the node does."
                )
            sources = [self.workflow.nodes[name] for name in self.workflow.sources(node.id)]
            is_shaped = all(short_type(source) in ("set", "code") for source in sources)
            if at(node.params, "columns", "mappingMode") == "autoMapInputData" and not is_shaped:
                message = f"{quote(node.id)} writes its input whole."
                yield warning("implicit-mapping", node.id, message, "Name each field that is written.")

    def near_misses(self) -> Iterator[NearMiss]:
        for node in self.nodes:
            if short_type(node) in ("if", "filter"):
                for change, conditions in _CONDITIONS.changes(node.params.get("conditions")):
                    yield NearMiss(node.id, change, self.workflow.with_param(node, "conditions", conditions))
            export = self.workflow.settings["export"]
            if short_type(node) == "if" and (outputs := as_list(at(export, "connections", node.id, "main"))):
                true, false, *rest = outputs + [[]] * (2 - len(outputs))
                connections = export["connections"] | {node.id: {"main": [false, true, *rest]}}
                settings = self.workflow.settings | {"export": export | {"connections": connections}}
                yield NearMiss(node.id, "swaps its two branches", replace(self.workflow, settings=settings))

    def start(self, trigger: Node) -> tuple[str, str]:
        if crons := triggers.crons(trigger):
            return " and ".join(crons), triggers.zone_of(self.workflow)
        if short_type(trigger) == "webhook":
            methods = trigger.params.get("httpMethod", "GET")
            method = "POST" if "POST" in as_list(methods) else as_text(methods)
            return f"webhook {method}", as_text(trigger.params.get("path"))
        return short_type(trigger).removesuffix("Trigger"), as_text(trigger.params.get("formTitle"))

    def starts_as(self, trigger: Node, reference: Marking) -> bool:
        wanted = reference.workflow.triggers[0]
        if trigger.disabled or super().starts_as(trigger, reference):
            return not trigger.disabled
        if not (triggers.crons(trigger) and triggers.crons(wanted)):
            return False
        ours = [cron for node in self.workflow.triggers if not node.disabled for cron in triggers.crons(node)]
        firings = _firings(ours, triggers.zone_of(self.workflow))
        return bool(firings) and firings == _firings(
            triggers.crons(wanted), triggers.zone_of(reference.workflow)
        )


def _firings(crons: list[str], zone: str) -> set[datetime]:
    """Give every instant of one leap year at which these rules fire, or none if one is not valid."""
    if zone not in time_zones() or not all(map(is_cron, crons)):
        return set()
    firings = set()
    for cron in crons:
        times = CronSim(cron, datetime(_YEAR, 1, 1))
        days = CronSim(f"0 0 {cron.split(maxsplit=2)[2]}", datetime(_YEAR - 1, 12, 29))
        within = takewhile(lambda day: day < datetime(_YEAR + 1, 1, 3), days)
        for day, hour, minute in product(within, times.hours, times.minutes):
            firings.add(day.replace(hour=hour, minute=minute, tzinfo=ZoneInfo(zone)).astimezone(UTC))
    return {each for each in firings if each.year == _YEAR}
