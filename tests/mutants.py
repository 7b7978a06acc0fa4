"""Defects and harmless rewrites of a reference workflow."""

import copy
import json
import random
import re

from flowassay.platforms import rules
from workflows import node

REVERSED = {">": "<", "<": ">", ">=": "<=", "<=": ">="}
NEGATED = {">": "<=", "<": ">=", "==": "!=", "contains": "not_contains", "in": "not_in", "empty": "not_empty"}
NEGATED |= {negated: op for op, negated in NEGATED.items()}


def defects(reference):
    """Each mutant with the class of fault that it should be reported in."""
    text = json.dumps(reference, ensure_ascii=False)
    for share in (0.1, 0.5, 0.9, 0.999):
        yield rules.STRUCTURE, text[: int(len(text) * share)]
    for index, edge in enumerate(reference["edges"]):
        yield (
            rules.WIRING,
            reference | {"edges": reference["edges"][:index] + reference["edges"][index + 1 :]},
        )
        for useless in (node("extra_map", "map", values={"a": 1}), node("extra_llm", "llm", prompt="Think.")):
            detour = [edge | {"to": useless["id"]}, {"from": useless["id"], "to": edge["to"]}]
            others = [each for each in reference["edges"] if each is not edge]
            yield rules.OVER_DESIGN, {"nodes": [*reference["nodes"], useless], "edges": others + detour}
    for index, each in enumerate(reference["nodes"]):

        def with_params(params, index=index):
            workflow = copy.deepcopy(reference)
            workflow["nodes"][index]["params"] |= params
            return workflow

        yield rules.INVENTED, with_params({"retry_policy": "always"})
        tests = each["params"].get("rules", [])
        for at, test in enumerate(tests):
            for op in {REVERSED.get(test["op"], NEGATED[test["op"]]), NEGATED[test["op"]]}:
                yield (
                    rules.CONDITIONS,
                    with_params({"rules": [*tests[:at], test | {"op": op}, *tests[at + 1 :]]}),
                )


def renamed(reference):
    names = {
        each["id"]: f"{'zyxwvutsrqponmlkjih'[n]}_handle_{each['type']}"
        for n, each in enumerate(reference["nodes"])
    }
    workflow = json.loads(
        re.sub(r"\{\{(\w+)\.", lambda match: f"{{{{{names[match[1]]}.", json.dumps(reference))
    )
    for each in workflow["nodes"]:
        each["id"] = names[each["id"]]
    for edge in workflow["edges"]:
        edge |= {"from": names[edge["from"]], "to": names[edge["to"]]}
    return workflow


def shuffled(reference):
    return {key: random.Random(1).sample(items, len(items)) for key, items in reference.items()}


def negated(reference):
    workflow = copy.deepcopy(reference)
    for each in workflow["nodes"]:
        if each["type"] == "condition":
            each["params"]["match"] = "all" if each["params"].get("match") == "any" else "any"
            for test in each["params"]["rules"]:
                test["op"] = NEGATED[test["op"]]
    for edge in workflow["edges"]:
        if edge.get("branch") in ("true", "false"):
            edge["branch"] = "true" if edge["branch"] == "false" else "false"
    return workflow
