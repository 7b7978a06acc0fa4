"""What an n8n node's type, version and parameters say about its inputs, outputs and fields."""

import math
import re
from typing import Any

from flowassay.inputs.jsontext import at
from flowassay.platforms.graph import Node
from flowassay.platforms.reading import as_list

MOST_OUTPUTS = 500
NODE_SETTINGS = (
    "disabled", "onError", "continueOnFail", "retryOnFail", "maxTries", "waitBetweenTries",
    "alwaysOutputData", "executeOnce", "notesInFlow", "typeVersion",
)  # fmt: skip
_AI_PACKAGE = "@n8n/n8n-nodes-langchain."
_OTHER_TRIGGERS = ("webhook", "cron", "interval", "emailReadImap", "start")
_SUB_NODE = re.compile(
    r"(lm|embeddings|textSplitter|outputParser|retriever|reranker|tool|document)[A-Z]|memory(?!Manager|ChatRetriever)"
)
_VARYING_OUTPUTS = ("webhook", "respondToWebhook", "evaluation", "sentimentAnalysis", "guardrails")
_WEBHOOK_FIELDS = ("body", "query", "headers", "params", "webhookUrl", "executionMode", "jwtPayload")
_FIXED_OUTPUTS = {
    "if": ("true", "false"),
    "dynamicCredentialCheck": ("ready", "not ready"),
    "compareDatasets": ("in A only", "same", "different", "in B only"),
}


def short_type(node: Node) -> str:
    return node.type.rpartition(".")[2]


def is_expression(value: Any) -> bool:
    return isinstance(value, str) and value.startswith("=")


def plain(value: Any) -> Any:
    """Give an expression that has nothing to evaluate as the text that it stands for."""
    return value[1:] if is_expression(value) and "{{" not in value else value


def is_placeholder(value: Any) -> bool:
    """Tell whether a template's author left this text to be replaced, as with <YOUR_ID>."""
    return bool(re.match(r"[<\[]|(?i:your[_ -])|[A-Z]+(_[A-Z]+)+\b", str(value)))


def is_number(value: Any) -> bool:
    """Tell whether a value is a number, or text that n8n converts to one."""
    try:
        return not isinstance(value, bool) and math.isfinite(float(value))
    except (TypeError, ValueError, OverflowError):
        return False


def is_trigger(kind: str) -> bool:
    return kind.lower().endswith("trigger") or kind.removeprefix("n8n-nodes-base.") in _OTHER_TRIGGERS


def is_sub_node(node: Node) -> bool:
    return node.type.startswith(_AI_PACKAGE) and bool(_SUB_NODE.match(short_type(node)))


def output_names(node: Node) -> tuple[str, ...] | None:
    """Name the outputs by position. None where a run, or a list that we do not follow, decides how many."""
    kind, params = short_type(node), node.params
    if kind in _VARYING_OUTPUTS or node.type == f"{_AI_PACKAGE}code":
        return None
    if kind == "splitInBatches":
        return ("done", "loop") if node.version >= 3 else ("loop", "done") if node.version >= 2 else ("loop",)
    if kind == "textClassifier":
        extra = 1 if at(params, "options", "fallback") == "other" else 0
        count = len(as_list(at(params, "categories", "categories"))) + extra
    elif kind != "switch":
        return _FIXED_OUTPUTS.get(kind, ("",))
    elif node.version < 2:
        count = 4
    elif params.get("mode") == "expression":
        count = params.get("numberOutputs" if node.version >= 3 else "outputsAmount", 4)
    else:
        rules = as_list(at(params, "rules", "values" if node.version >= 3 else "rules"))
        count = max(1, len(rules)) + (1 if at(params, "options", "fallbackOutput") == "extra" else 0)
    return tuple(map(str, range(count))) if isinstance(count, int) and 0 < count <= MOST_OUTPUTS else None


def input_count(node: Node) -> int | None:
    kind = short_type(node)
    if kind in ("merge", "compareDatasets"):
        count = node.params.get("numberInputs", 2)
        return count if isinstance(count, int) and 0 < count <= MOST_OUTPUTS else None
    return 1 if node.spec and node.type != f"{_AI_PACKAGE}code" else None


def joins_inputs(node: Node) -> bool:
    return (input_count(node) or 1) > 1


def needed_sub_nodes(node: Node) -> list[str]:
    if node.type.startswith(f"{_AI_PACKAGE}vectorStore"):
        return ["ai_embedding", "ai_document"] if node.params.get("mode") == "insert" else ["ai_embedding"]
    return node.spec.needs if node.spec else []


def item_fields(node: Node) -> dict[str, str] | None:
    """Give the fields of each item, where they are known: a Webhook's, and Edit Fields' when it keeps no others."""
    params = node.params
    if node.type == "n8n-nodes-base.webhook":
        return dict.fromkeys(_WEBHOOK_FIELDS, "any")
    keeps_others = params.get("includeOtherFields") or params.get("mode") == "raw"
    if node.type != "n8n-nodes-base.set" or node.version < 3.3 or keeps_others:
        return None
    fields = {}
    for each in as_list(at(params, "assignments", "assignments")):
        name, kind = str(at(each, "name")), str(at(each, "type"))
        if "{{" in name:
            return None
        first = re.split(r"[.\[]", name.removeprefix("="))[0]
        exact = first == name and not at(params, "options", "ignoreConversionErrors")
        is_plain = kind in ("string", "number", "boolean", "array", "object")
        fields[first] = kind if exact and is_plain else "any"
    return fields
