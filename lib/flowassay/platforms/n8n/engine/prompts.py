"""The `llm` service, as n8n's chains and agents call it, and as OpenAI's API."""

import json
import re
from contextlib import suppress
from typing import Any

from flowassay.inputs.jsontext import at, parse_json
from flowassay.platforms.reading import as_dict
from flowassay.platforms.testing.models import Model, prompt_of, text_of
from flowassay.platforms.testing.values import Unserved, WorkflowFault
from flowassay.platforms.testing.web import Request

# An agent with an output parser gives its answer by calling this tool.
_FINAL_TOOL = "format_final_json_response"
# Their instructions name every label, so only the text to judge may pick a test's reply.
_LIST_THEIR_LABELS = ("textClassifier",)
_FORMAT_INSTRUCTIONS = re.compile(
    r"(?s)You must format your output as a JSON value.*?```json\s*(\{.*?\})\s*```"
)


def chat(model: Model, messages: list[Any], tools: list[Any], caller: str) -> dict[str, Any]:
    """Give the `text` and the tool `calls` with which a model answers the messages of a `caller`, a node's type."""
    prompt = prompt_of(messages)
    offered = {
        str(at(each, "function", "name")): as_dict(at(each, "function", "parameters")) for each in tools
    }
    may_call = offered or caller == "agent"
    wanted = [call for reply in model.replies(prompt) for call in reply.tools.items()] if may_call else []
    if wanted and not any(at(each, "role") == "tool" for each in messages):
        model.ask(prompt)
        model.services.asking.takes_only(lambda each: each.tools)
        calls = [(_tool_name(name, offered), arguments) for name, arguments in wanted]
    elif offered.keys() - {_FINAL_TOOL} and not model.replies(prompt):
        raise Unserved(
            "its agent has tools, and no `ai` entry of the test says which it calls or what it replies"
        )
    elif _FINAL_TOOL in offered:
        answer = model.answer(prompt, offered[_FINAL_TOOL])
        try:
            calls = [(_FINAL_TOOL, parse_json(answer))]
        except ValueError:
            return {"text": answer, "calls": []}
    else:
        schema = None
        if instructions := _FORMAT_INSTRUCTIONS.search(prompt):
            with suppress(ValueError):
                schema, prompt = json.loads(instructions[1]), prompt.replace(instructions[0], "")
        if caller in _LIST_THEIR_LABELS:
            prompt = prompt_of([each for each in messages if at(each, "role") != "system"])
        return {"text": model.answer(prompt, schema), "calls": []}
    made = [
        {"id": f"call_{number}", "name": name, "args": given} for number, (name, given) in enumerate(calls)
    ]
    return {"text": "", "calls": made}


def openai(model: Model, request: Request) -> Any:
    body, path = as_dict(request.body), request.parts.path
    if not path.endswith(("/chat/completions", "/responses")) or body.get("tools") or body.get("stream"):
        raise Unserved(
            f"the stand-in for OpenAI only answers plain messages, not this {request.method} {path}"
        )
    given = body.get("messages", body.get("input"))
    parts = [
        body.get("instructions"),
        *([at(each, "content") for each in given] if isinstance(given, list) else [given]),
    ]
    schema = at(body, "response_format", "json_schema", "schema") or at(body, "text", "format", "schema")
    text = model.answer("\n".join(map(text_of, filter(None, parts))), schema)
    if path.endswith("/responses"):
        content = [{"type": "output_text", "text": text, "annotations": []}]
        message = {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "content": content,
        }
        return {"id": "resp_1", "object": "response", "status": "completed", "output": [message]}
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    return {"id": "chatcmpl-1", "object": "chat.completion", "model": body.get("model"), "choices": [choice]}


def _tool_name(name: str, offered: dict[str, Any]) -> str:
    """Give the tool that a test means. n8n names one after its node, with _ for all but letters and digits."""
    for each in offered:
        if re.sub(r"[\W_]", "", each).casefold() == re.sub(r"[\W_]", "", name).casefold():
            return each
    raise WorkflowFault(f"its agent has no tool {name}" + (f", only {', '.join(offered)}" if offered else ""))
