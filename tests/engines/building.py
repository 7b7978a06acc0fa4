"""Short ways to write an n8n workflow, and to run it."""

import msgspec

from exports import n8n, step
from flowassay.platforms.catalogue import bundled
from flowassay.platforms.table import platform_for
from flowassay.platforms.testing import fixtures as shapes
from flowassay.platforms.testing.suite import Suite

N8N = platform_for(bundled("n8n"))


def flow(nodes, *paths, zone="UTC"):
    """Without paths, the nodes follow one another. The manual trigger "go" is there unless another is."""
    has_trigger = nodes[0]["type"].endswith(("Trigger", "webhook"))
    names = ["go"] * (not has_trigger) + [each["name"] for each in nodes]
    workflow = n8n(nodes, *(path.replace(" > ", " ") for path in paths or [" > ".join(names)]))
    workflow["nodes"] = workflow["nodes"][has_trigger:]
    workflow["settings"]["timezone"] = zone
    return workflow


def run(workflow, fixtures=None, complete=False, **test):
    tests = [msgspec.convert({"name": "test", **test}, shapes.Test)]
    suite = Suite(tests, fixtures or {}, N8N.catalogue, N8N.engine, complete)
    return next(suite.run(N8N.check(workflow).workflow))


def located(value, mode="name"):
    return {"__rl": True, "mode": mode, "value": value}


def mapped(values, *matching):
    schema = [{"id": name, "displayName": name} for name in values]
    return {"mappingMode": "defineBelow", "value": values, "matchingColumns": [*matching], "schema": schema}


def code(script, name="code", **more):
    return step(name, "code", 2, jsCode=script, **more)


def fields(name, **values):
    listed = [{"name": key, "type": "string", "value": value} for key, value in values.items()]
    return step(name, "set", 3.4, assignments={"assignments": listed})


def when(name, expression):
    test = {"leftValue": f"={{{{ {expression} }}}}", "operator": {"type": "boolean", "operation": "true"}}
    return step(name, "if", 2.2, conditions={"combinator": "and", "conditions": [test]})


def slack(name, channel, text):
    return step(name, "slack", 2.3, select="channel", channelId=located(channel), text=text)


def sql(name, query, settings=None):
    return step(name, "postgres", 2.6, settings, operation="executeQuery", query=query)


def sheet(name, operation, **parameters):
    place = {"documentId": located("book", "id"), "sheetName": located("Stock")}
    return step(name, "googleSheets", 4.7, operation=operation, **place, **parameters)


def form_field(label, kind="text", options=(), **more):
    choices = {"fieldOptions": {"values": [{"option": each} for each in options]}} if options else {}
    return {"fieldLabel": label, "fieldType": kind, **choices, **more}


MODEL = step("model", ".lmChatAnthropic", 1.3)
