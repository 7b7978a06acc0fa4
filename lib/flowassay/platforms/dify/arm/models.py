"""What an export's nodes ask of their models: their parameters, their requests, and how often."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from typing import Any

import msgspec

from flowassay.inputs.jsontext import at, parse_json, strings_in
from flowassay.inputs.schemas import response_format
from flowassay.platforms.dify.engine.export import Data, Export
from flowassay.platforms.graph import Workflow
from flowassay.platforms.reading import as_dict, as_list
from flowassay.platforms.testing.engine import ModelAnswer, ModelCall
from flowassay.prices import ADDED_TOKENS, token_range
from flowassay.records import FilePart, Message, Step, Tool
from flowassay.targets.target import Request, Stage, Toolkit

# The parameters that mean the same to any provider, with their types. Nothing else in an export reaches litellm.
_PORTABLE: dict[str, Any] = {
    "max_tokens": int,
    "seed": int,
    "top_k": int,
    "reasoning_effort": str,
    "stop": list,
}
_PORTABLE |= dict.fromkeys(("temperature", "top_p", "presence_penalty", "frequency_penalty"), int | float)
_LIMITS = (
    "max_new_tokens",
    "max_tokens_to_sample",
    "max_output_tokens",
    "max_completion_tokens",
    "num_predict",
)
_SPELLINGS = dict.fromkeys(_LIMITS, "max_tokens") | {"p": "top_p", "k": "top_k"}
_MOST_WAYS = 64
# The least that the engine's instructions and examples for a classifier come to.
_CLASSIFIERS_TOKENS = 350


@dataclass(frozen=True)
class Settings:
    """A node's `parameters` in litellm's words, the `schema` that they hold, and the names of those `unsent`."""

    parameters: Data
    schema: Data | None
    unsent: list[str]


def settings_of(node: Data) -> Settings:
    given = as_dict(at(node, "model", "completion_params"))
    given = {str(name): value for name, value in given.items() if value not in (None, "", [])}
    form, written = given.pop("response_format", "text"), given.pop("json_schema", None)
    schema = _schema_in(written) if form == "json_schema" else None
    parameters, unsent = {}, []
    if form in ("json_object", "JSON", "application/json"):
        parameters["response_format"] = {"type": "json_object"}
    elif form != "text" and not schema:
        unsent.append("response_format")
    for name, value in given.items():
        known = _SPELLINGS.get(name, name)
        if isinstance(value, _PORTABLE.get(known, ())) and (known != "max_tokens" or value > 0):
            parameters[known] = value
        else:
            unsent.append(name)
    return Settings(parameters, schema, unsent)


def _schema_in(written: Any) -> Data | None:
    """Dify keeps it as text, with or without the name that OpenAI wants around it."""
    with suppress(ValueError):
        given = as_dict(parse_json(written) if isinstance(written, str) else written)
        return as_dict(given.get("schema")) or given
    return None


def request_for(call: ModelCall, settings: Settings, files: Mapping[str, FilePart]) -> Request:
    """Write a node's request. A case's `files`, given by their base64, become references again."""

    def part(each: Message) -> Message:
        url = at(each, "image_url", "url") or at(each, "file", "file_data") or ""
        if not (file := files.get(url.rpartition(",")[2])):
            return each
        detail = at(each, "image_url", "detail")
        return dict(msgspec.to_builtins(file)) | ({"detail": detail} if detail else {})

    messages = [
        each | {"content": list(map(part, each["content"]))} if isinstance(each["content"], list) else each
        for each in call.messages
    ]
    tools = [msgspec.convert(each["function"], Tool) for each in call.tools or ()]
    schema = call.schema or settings.schema
    return Request(
        messages,
        tools=Toolkit(tools, _read_by_the_node) if tools else None,
        response_format=response_format(schema)[0] if schema else None,
    )


def _read_by_the_node(name: str, arguments: Any) -> Step:
    raise AssertionError("A node takes the arguments of a call as its result, so no tool is run.")


def answer_from(step: Step, is_free_text: bool) -> ModelAnswer:
    """Dify's plugins put a model's reasoning before its text, and later nodes get it unless the node removes it."""
    thinking = f"<think>\n{step.reasoning}\n</think>" if step.reasoning and is_free_text else ""
    calls = [{"function": {"name": each.name, "arguments": each.arguments}} for each in step.tool_calls]
    return ModelAnswer(thinking + (step.reply or ""), calls, step.error or "")


def ways_through(workflow: Workflow, names: Sequence[str]) -> list[set[str]]:
    """List the sets of these nodes that can run together. Of too many, give only what all share and what any has."""
    if not (routes := workflow.routes):
        return [set(), set(names)]
    # A loop's nodes are on every way, as they may run no time at all.
    running = {
        name: routes.everything if workflow.nodes[name].parent else routes.running.get(name, 0)
        for name in names
    }
    ways: list[tuple[int, set[str]]] = [(routes.everything, set())]
    for name, runs in running.items():
        split = (((own & runs, way | {name}), (own & ~runs, way)) for own, way in ways)
        ways = [each for pair in split for each in pair if each[0]]
        if len(ways) > _MOST_WAYS:
            return [{name for name in names if running[name] == routes.everything}, set(names)]
    return [way for _, way in ways]


def stage_of(
    name: str,
    workflow: Workflow,
    export: Export,
    text: tuple[str, str],
    given: Mapping[tuple[str, str], tuple[float, float]],
    fixtures: str,
    ways: Sequence[set[str]],
) -> Stage:
    """Bound a node's calls.

    `text` is the node and the variable that hold the case's text, and `given` bounds the tokens of other variables.
    """
    node = export.nodes[name]
    around = [export.nodes[each] for each in workflow.loops_around(name)]
    is_iterated = any(each["type"] == "iteration" for each in around)
    retries = (
        _count(at(node, "retry_config", "max_retries")) if at(node, "retry_config", "retry_enabled") else 0
    )
    prompt = node.get("prompt_template")
    own = [
        at(each, "jinja2_text" if at(each, "edition_type") == "jinja2" else "text")
        for each in as_list(prompt)
    ]
    own += [at(prompt, "text"), node.get("instruction")]
    described = [node.get(key) for key in ("classes", "parameters", "structured_output")]
    reads = [
        (each.node, each.field) for each in workflow.nodes[name].references if each.if_missing != "ignored"
    ]
    inputs = reads.count(text) or int(text[0] == "sys" and bool(node.get("memory")))
    known = [given[each] for each in reads if each != text and each in given]
    values = len(reads) - reads.count(text) - len(known)
    known.append(token_range("".join(strings_in(own))))
    fewest, most = sum(low for low, _ in known), sum(high for _, high in known)
    # A classifier's and an extractor's own prompts are the engine's.
    most += token_range(str(described) + (fixtures if values else ""))[1]
    fewest += _CLASSIFIERS_TOKENS if node["type"] == "question-classifier" else 0
    most += ADDED_TOKENS if node["type"] != "llm" else 0
    passes = prod(_count(each.get("loop_count")) for each in around)
    most_calls = None if is_iterated else passes * (1 + retries)
    return Stage(
        int(not around), most_calls, fewest, most, inputs, values, tuple(name in way for way in ways)
    )


def _count(value: Any) -> int:
    return max(value, 0) if isinstance(value, int) else 1
