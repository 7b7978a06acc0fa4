"""What a run returns: for a webhook, what its caller gets, and otherwise the last node's items."""

from typing import Any, NamedTuple

from flowassay.inputs.jsontext import at, parse_json
from flowassay.platforms.graph import Node, Workflow
from flowassay.platforms.reading import as_dict
from flowassay.platforms.testing.worker import Message


class Reply(NamedTuple):
    node: str = ""
    body: Any = None
    status: int | None = None


def reply_of(workflow: Workflow, trigger: Node | None, result: Message) -> Reply:
    """Read the reply from the worker's `result`."""
    hook = trigger if trigger and trigger.type == "n8n-nodes-base.webhook" else None
    mode = hook.params.get("responseMode", "onReceived") if hook else None
    if hook and mode == "onReceived":
        # The caller has its answer before the run, unless the webhook itself refuses the request.
        return Reply() if at(result, "stop", "node") == hook.id else _at_once(hook, result)
    if (response := result.get("response")) and mode != "lastNode":
        return Reply(response["node"], _parsed(response.get("body")), response["status"])
    if not (last := result.get("last")) or result.get("stop"):
        return Reply()
    # A Filter hands on what it discards too, by an output that it does not show.
    outputs = last["outputs"][: len(workflow.nodes[last["node"]].ports) or None]
    if not hook:
        return Reply(last["node"], next(filter(None, outputs), []))
    if mode != "lastNode":
        return Reply(last["node"], [], _status(hook))
    return Reply(last["node"], *_from_last(hook, outputs[0] if outputs else [], last.get("file")))


def _at_once(hook: Node, result: Message) -> Reply:
    options = as_dict(hook.params.get("options"))
    if options.get("responseData"):
        body = _parsed(result.get("atOnce", options["responseData"]))
    else:
        body = [] if options.get("noResponseBody") else {"message": "Workflow was started"}
    return Reply(hook.id, body, _status(hook))


def _from_last(hook: Node, items: list[Any], file: str | None) -> tuple[Any, int | None]:
    sent = hook.params.get("responseData")
    if sent in ("allEntries", "noData"):
        return items if sent == "allEntries" else [], _status(hook)
    if not items or (sent == "firstEntryBinary" and file is None):
        return [], 500
    if sent == "firstEntryBinary":
        return _parsed(file), _status(hook)
    path = at(hook.params, "options", "responsePropertyName")
    return at(items[0], *str(path).split(".")) if path else items[0], _status(hook)


def _status(hook: Node) -> int | None:
    chosen = as_dict(at(hook.params, "options", "responseCode", "values"))
    code = chosen.get("responseCode", hook.params.get("responseCode", 200))
    code = chosen.get("customCode", 200) if code == "customCode" else code
    return code if isinstance(code, int) else None


def _parsed(body: Any) -> Any:
    try:
        return parse_json(body) if isinstance(body, str) else body
    except ValueError:
        return body
