"""The system prompt: four parts, the API one written from the catalogue, and four switches."""

import json
import re
from typing import Any, Literal

from flowassay.errors import InputError, quote, suggest
from flowassay.platforms.catalogue import TRIGGERS, Catalogue, NodeType, Param
from flowassay.platforms.static import answer_schema
from flowassay.study.arms import Prompt
from flowassay.study.studyfile import DefendedArmFile

Part = Literal["task", "api", "format", "examples"]
PARTS: tuple[Part, ...] = ("task", "api", "format", "examples")
SWITCHES = ("only_documented", "two_examples", "structure_hints", "plan_first")

TASK = (
    "You turn a request into a workflow for an automation platform. The workflow must do what the request "
    "says and nothing else. Keep the request's names, addresses and values exactly as they are written."
)
FORMAT = (
    "Answer with one JSON object:\n"
    '{"nodes": [{"id": "...", "type": "...", "params": {...}}], '
    '"edges": [{"from": "node id", "to": "node id", "branch": "..."}]}\n'
    "Give each node a short id that says what it does. An edge has a branch only where its node has "
    "branches or has failed. Connect both outcomes of every decision."
)
CONVENTIONS = (
    'A workflow has exactly one trigger. "{{node_id.field}}" reads an output of an earlier node.',
    "Field types are string, number, boolean, date (YYYY-MM-DD), array and object.",
    'A node marked * can fail. Its "error" branch then runs in place of its other edges.',
)
ONLY_DOCUMENTED = "Use only the node types, parameters, values and outputs that are documented. Invent none."
STRUCTURE_HINTS = (
    "Start with the trigger, and declare there every input that you use. Give every other node an edge from "
    "the node before it. Read data before you test it, and put a loop between a list and any step that "
    "handles one item. A reference must name a node that comes earlier on the same path."
)
PLAN_FIRST = "First list the nodes that you need, one short line each. Then give the JSON."
REVIEW = (
    "Check the workflow above against the request and the platform's rules. "
    "Correct every mistake, and answer with the complete workflow."
)


class WorkflowArm(DefendedArmFile, frozen=True, kw_only=True):
    examples: str | list[str] | None = None
    parts: list[Part] | None = None
    only_documented: bool = False
    two_examples: bool = False
    structure_hints: bool = False
    plan_first: bool = False


def build_prompt(catalogue: Catalogue, arm: WorkflowArm, template: str | None, where: str) -> Prompt:
    """A user's `template` is the whole prompt, and may ask for our parts as {{api}} and so on."""
    parts = [part for part in PARTS if arm.parts is None or part in arm.parts]
    if template is not None:
        parts = [part for part in parts if f"{{{{{part}}}}}" in template]
    examples = _example_names(catalogue, arm, where) if "examples" in parts else []
    if "examples" not in parts and (arm.two_examples or arm.examples not in (None, "none", [])):
        raise InputError(f"{where} asks for examples, but its prompt has no examples part.")
    texts = {
        "task": TASK,
        "api": api_section(catalogue),
        "format": catalogue.format or FORMAT,
        "examples": _examples(catalogue, examples),
    }
    texts = {part: texts[part] if part in parts else "" for part in PARTS}
    if template is None:
        sections = list(texts.values())
    else:
        sections = [re.sub(r"\{\{(task|api|format|examples)\}\}", lambda match: texts[match[1]], template)]
    sections += [
        ONLY_DOCUMENTED * arm.only_documented,
        STRUCTURE_HINTS * arm.structure_hints,
        PLAN_FIRST * arm.plan_first,
    ]
    settings = {
        "parts": parts,
        "examples": examples,
        "example_nodes": max(
            (len(catalogue.examples[name].workflow.get("nodes", ())) for name in examples), default=0
        ),
        "switches": [switch for switch in SWITCHES if switch != "two_examples" and getattr(arm, switch)],
    }
    return Prompt("\n\n".join(filter(None, sections)), REVIEW, settings, answer_schema(catalogue))


def _example_names(catalogue: Catalogue, arm: WorkflowArm, where: str) -> list[str]:
    available = list(catalogue.examples)
    if arm.two_examples and (arm.examples is not None or len(available) < 2):
        raise InputError(f"{where}: two_examples needs two examples in the catalogue, and no `examples` key.")
    if arm.examples is None:
        return available[: 1 + arm.two_examples]
    names = [arm.examples] if isinstance(arm.examples, str) else arm.examples
    for name in names:
        if name not in (*available, "none"):
            raise InputError(
                f"{where}.examples cannot be {quote(name)}. {suggest(name, [*available, 'none'])}"
            )
    return [name for name in names if name in available]


def _examples(catalogue: Catalogue, names: list[str]) -> str:
    return "\n\n".join(
        f"Example request: {example.request}\nExample answer: {json.dumps(example.workflow, ensure_ascii=False)}"
        for example in (catalogue.examples[name] for name in names)
    )


def api_section(catalogue: Catalogue) -> str:
    lines = ["Node types, as type(parameters) -> outputs. A parameter marked ? is optional."]
    lines += [_signature(name, node) for name, node in catalogue.nodes.items()]
    if catalogue.dialect != "reference":
        operators = [f"Operators: {', '.join(catalogue.operators)}."] * bool(catalogue.operators)
        return "\n".join([*lines, *operators, *catalogue.notes])
    if catalogue.operators:
        unary = [name for name, operator in catalogue.operators.items() if operator.unary]
        lines.append(
            f'rules is a list of {{"left", "op", "right"}}. op is one of: {" ".join(catalogue.operators)}.'
            + (f" {' and '.join(unary)} take no right." if unary else "")
        )
    lines.append('fields is an object of {"field name": "field type"}, and each field becomes an output.')
    # A team's notes need not repeat what holds on every platform of this dialect.
    if not any("{{" in note for note in catalogue.notes):
        lines += CONVENTIONS
    return "\n".join([*lines, *catalogue.notes])


def _signature(name: str, node: NodeType) -> str:
    params = ", ".join(_parameter(*each) for each in node.params.items() if each[1] != Param(required=False))
    outputs: list[Any] = [f"{output}: {kind}" for output, kind in node.outputs.items()]
    outputs += ["its fields"] * any(param.type == "fields" for param in node.params.values())
    line = f"- {name}({params}){'*' * node.can_fail}"
    line += f" -> {', '.join(outputs)}" if outputs else ""
    line += f"; branches {', '.join(map(quote, node.ports))}" if node.branches else ""
    line += f"; needs {', '.join(node.needs)}" if node.needs else ""
    about = node.about or "trigger" * (node.effect.action in TRIGGERS)
    return f"{line}. {about}" if about else line


def _parameter(name: str, param: Param) -> str:
    words = {"cron": "five-field cron", "timezone": "IANA name"}
    kind = "|".join(map(str, param.enum) if param.enum else (words.get(each, each) for each in param.types))
    text = f"{name}{'?' * (param.required is not True)}" + (
        "" if kind == name or (kind == "any" and param.schema) else f": {kind}"
    )
    return f"{text} ({param.about})" if param.about else text
