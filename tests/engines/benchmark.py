"""The n8n benchmark's cases, and defects to seed in their references."""

import copy
import json
import random
from functools import cache
from pathlib import Path

import msgspec
from building import N8N

from flowassay.platforms.testing import fixtures
from flowassay.platforms.testing.suite import Suite

FOLDER = Path(__file__).parents[2] / "data/studies/n8n"


@cache
def cases():
    return [json.loads(line) for line in (FOLDER / "cases.jsonl").read_text("utf-8").splitlines()]


def suite_of(case):
    tests = msgspec.convert(case["tests"], list[fixtures.Test])
    return Suite(tests, case.get("fixtures", {}), N8N.catalogue, N8N.engine)


def graph(export):
    return N8N.check(export).workflow


def is_caught(case, workflow):
    """Whether the tests, or the comparison of triggers, fail a workflow. The static checks get no say."""
    ours, reference = N8N.marking(workflow), N8N.marking(graph(case["reference"]))
    starts_right = any(ours.starts_as(trigger, reference) for trigger in workflow.triggers)
    return not starts_right or any(result.failed for result in suite_of(case).run(workflow))


def sampled_mutants(count):
    every = [(case, *mutant) for case in cases() for mutant in mutants(case["reference"])]
    chosen = sorted(random.Random(0).sample(range(len(every)), min(count, len(every))))
    return [every[index] for index in chosen], len(every)


def mutants(reference):
    """Each change in words, with the changed workflow's graph. Wording that a request leaves free is not changed."""
    for each in N8N.marking(graph(reference)).near_misses():
        yield f"{each.node} {each.change}", each.workflow
    kinds = {node["name"]: node["type"].rpartition(".")[2] for node in reference["nodes"]}
    for source, outputs in reference["connections"].items():
        for output, targets in enumerate(outputs.get("main", [])):
            for index, target in enumerate(targets):
                if kinds[target["node"]] != "noOp":
                    path = "connections", source, "main", output, index
                    yield (
                        f"{source} loses its edge {output} to {target['node']}",
                        changed(reference, path, None),
                    )
    for index, node in enumerate(reference["nodes"]):
        for path, value in damage(node):
            words = f"{node['name']} {'loses' if value is None else 'has another'} {'.'.join(map(str, path))}"
            yield words, changed(reference, ("nodes", index, *path), value)
    if reference["settings"].get("timezone", "UTC") != "UTC":
        yield "the time zone is lost", changed(reference, ("settings", "timezone"), None)


def damage(node):
    """Each place in a node, with what to put there. None removes it."""
    for setting in sorted(node.keys() & {"onError", "alwaysOutputData"}):
        yield (setting,), None
    for path, value in places(node["parameters"], ("parameters",)):
        name, within = path[-1], set(map(str, path))
        if name in ("url", "path", "formTitle"):
            yield path, f"{value}x"
        elif name == "sendTo":
            yield path, "somebody@else.example"
        elif name in ("method", "httpMethod"):
            yield path, "PUT" if value != "PUT" else "POST"
        elif name == "triggerAtHour":
            yield path, (value + 1) % 24
        elif name == "operation" and value in ("upsert", "appendOrUpdate"):
            yield path, "update"
        elif name == "value" and within & {"channelId", "user", "sheetName", "table", "project", "priority"}:
            yield path, "5" if "priority" in within else "99"
        elif path[:3] == ("parameters", "columns", "value") or (
            name == "value" and "bodyParameters" in within
        ):
            yield path, "={{ $json.no_such_field }}"
        elif name == "rightValue" and type(value) in (int, float):
            yield path, value * 10 + 10
        elif name in ("text", "inputText") and "langchain" in node["type"]:
            yield path, "Do your best."
        elif name in ("column", "lookupColumn"):
            yield path[:-1], None


def places(value, path):
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from places(each, (*path, key))
    else:
        yield path, value


def changed(reference, path, value):
    place = export = copy.deepcopy(reference)
    for key in path[:-1]:
        place = place[key]
    if value is None:
        del place[path[-1]]
    else:
        place[path[-1]] = value
    return graph(export)
