"""Telling when a node went on without its model's reply, which graphon does with no error."""

import json
from typing import Any

from graphon.model_runtime.entities.message_entities import AssistantPromptMessage
from graphon.utils.json_in_md_parser import parse_and_check_json_markdown


def ignored(node: Any, reply: AssistantPromptMessage, outputs: Any) -> str:
    """Say what a node that succeeded could not use of the reply, and what it did instead. It is empty if nothing."""
    if node.node_type == "question-classifier":
        return _by_classifier(node, reply, outputs)
    if node.node_type == "parameter-extractor" and not outputs["__is_success"]:
        return _by_extractor(node, reply)
    return ""


def _by_classifier(node: Any, reply: AssistantPromptMessage, outputs: Any) -> str:
    given = parse_and_check_json_markdown(node._strip_think_tags(reply.content), [])
    if lacking := [key for key in ("category_id", "category_name") if key not in given]:
        fault = f"it has no {lacking[0]}"
    elif given["category_id"] != outputs["class_id"]:
        is_text = isinstance(given["category_id"], str)
        chosen = json.dumps(given["category_id"], ensure_ascii=False)[:80]
        fault = f"its category_id {chosen} is {'none of the classes' if is_text else 'not a text'}"
    else:
        return ""
    return f'{fault}, so Dify took the first class, "{outputs["class_name"]}"'


def _by_extractor(node: Any, reply: AssistantPromptMessage) -> str:
    """Dify also reports a failure if an optional parameter is left out or one is added, which loses nothing."""
    given = (
        node._extract_json_from_tool_call(reply.tool_calls[0])
        if reply.tool_calls
        else node._extract_complete_json_response(reply.content)
    )
    if given is None:
        return "it has no JSON object, so Dify went on with empty values"
    wanted = [each for each in node.node_data.parameters if each.required or given.get(each.name) is not None]
    if lacking := [each.name for each in wanted if given.get(each.name) is None]:
        return f"it has no {', '.join(lacking)}, so Dify went on with an empty value"
    try:
        data = node.node_data.model_copy(update={"parameters": wanted})
        node._validate_result(data, {each.name: given[each.name] for each in wanted})
    except ValueError as error:
        return f"{str(error).rstrip('.')}. Dify set __is_success to 0 and went on"
    return ""
