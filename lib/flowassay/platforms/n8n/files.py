"""The files that an n8n node's items carry, and the nodes that ask for one that is not there."""

import re
from collections.abc import Iterator

from flowassay.errors import quote, suggest
from flowassay.inputs.jsontext import at
from flowassay.platforms.graph import Node, Workflow
from flowassay.platforms.n8n.descriptions import Property, Scope
from flowassay.platforms.n8n.nodes import is_expression, is_sub_node, short_type
from flowassay.platforms.n8n.reads import feeding_node
from flowassay.platforms.reading import as_list
from flowassay.platforms.rules import Findings, error

# The label under which every node asks for a file's field.
_NAMES_A_FILE = re.compile(r"Input (Binary Field|Data Field Name)(\(s\))?")
_WITHOUT_FILES = ("manualTrigger", "scheduleTrigger", "postgres", "mySql", "chainLlm", "summarize")
_ANY = ""


def file_findings(workflow: Workflow, node: Node, properties: list[Property]) -> Findings:
    """Report each file that a node needs, and that the items before it are sure to lack."""
    if is_sub_node(node) or at(workflow.settings, "export", "settings", "binaryMode") == "combined":
        return
    source = feeding_node(workflow, node)
    carried = _carried(workflow, source) if source else None
    if source is None or carried is None:
        return
    for name in dict.fromkeys(_needed(node, properties)):
        if not carried or name not in (*carried, _ANY):
            wanted = f"the file {quote(name)}" if name else "a file"
            message = f"It needs {wanted}, which the items of {quote(source.id)} do not carry."
            fix = suggest(name, carried) if carried else "Connect it to the node that gives the file."
            yield error("refused-setting", node.id, message, fix)


def _needed(node: Node, properties: list[Property]) -> Iterator[str]:
    params, kind = node.params, short_type(node)
    asking = [each for each in properties if _NAMES_A_FILE.fullmatch(each.get("displayName", ""))]
    names = []
    if asking:
        scope = Scope(node.version, False, {}).filled(properties, params)
        names += [params.get(each["name"], each.get("default")) for each in asking if scope.shows(each)]
    if kind == "gmail" and node.version >= 2:
        attachments = as_list(at(params, "options", "attachmentsUi", "attachmentsBinary"))
        names += [at(each, "property") or "data" for each in attachments]
    elif (
        kind == "httpRequest"
        and params.get("sendBody")
        and params.get("contentType") == "multipart-form-data"
    ):
        parts = as_list(at(params, "bodyParameters", "parameters"))
        names += [
            at(each, "inputDataFieldName") for each in parts if at(each, "parameterType") == "formBinaryData"
        ]
    elif kind == "respondToWebhook" and params.get("respondWith") == "binary":
        yield _ANY
    for listed in names:
        if isinstance(listed, str) and not is_expression(listed):
            yield from filter(None, map(str.strip, listed.split(",")))


def _carried(workflow: Workflow, node: Node) -> set[str] | None:
    """Give the fields in which a node's items may have a file, or None if that is not known."""
    added: set[str] = set()
    for _ in workflow.nodes:
        own, keeps = _effect_on_files(node)
        if (
            node.disabled
            or any(not isinstance(name, str) or is_expression(name) for name in own)
            or keeps is None
        ):
            return None
        added.update(map(str, own))
        if not keeps:
            return added
        if (before := feeding_node(workflow, node)) is None:
            return None
        node = before
    return None


def _effect_on_files(node: Node) -> tuple[list[object], bool | None]:
    """Give the fields in which a node puts a file, and whether it may keep those that it was given."""
    kind, params = short_type(node), node.params
    if not node.spec:
        return [], None
    if kind in _WITHOUT_FILES:
        return [], False
    if kind == "convertToFile":
        return [params.get("binaryPropertyName", "data")], False
    if kind == "httpRequest" and node.version >= 3:
        response = at(params, "options", "response", "response")
        is_file = at(response, "responseFormat") not in ("json", "text")
        return [at(response, "outputPropertyName") or "data"] if is_file else [], True
    if kind == "set" and node.version >= 3.4 and "binary" not in str(params.get("assignments")):
        return [], bool(params.get("includeOtherFields"))
    if kind == "aggregate":
        return [], None if at(params, "options", "includeBinaries") else False
    if kind == "code" and not re.search(r"binary|\$\(|\$items|\$node|_\(", str(params)):
        return [], True
    return [], None
