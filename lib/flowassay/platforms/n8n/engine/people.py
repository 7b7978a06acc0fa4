"""What people and callers send to a workflow: a webhook's request, a form that is filled in, an approver's answer."""

import json
import re
from typing import Any

from flowassay.errors import quote
from flowassay.inputs.jsontext import at, parse_json
from flowassay.platforms.reading import as_dict, as_list
from flowassay.platforms.testing.fixtures import Test
from flowassay.platforms.testing.models import plain
from flowassay.platforms.testing.values import Unserved, WorkflowFault, as_text

Visit = dict[str, Any]

_NO = re.compile(r"(?i)^\W*(no|false)\b|reject|declin|den[yi]|refus|disappr|not appr|驳回|拒绝|否|不")
_YES = re.compile(r"(?i)^\W*(yes|true|ok)\b|approv|accept|grant|agree|allow|confirm|同意|批准|通过|是")
_CHOOSERS = ("dropdown", "radio", "checkbox")
_NOT_ASKED = ("html", "hiddenField")


def request(kind: str, parameters: dict[str, Any], fields: Any, test: Test) -> Visit:
    """Give the request that brings a test's input to a trigger of this type."""
    headers = {name.lower(): value for name, value in test.headers.items()}
    sent = {
        "method": "POST",
        "contentType": "application/json",
        "query": _texts(as_dict(test.query)),
        "headers": headers,
    }
    if kind.endswith(".formTrigger"):
        return sent | form(fields, test.input)
    sent["headers"] = {"content-type": "application/json"} | headers
    if kind.endswith(".chatTrigger"):
        return sent | {"body": {"action": "sendMessage", "sessionId": "test"} | test.input}
    methods = parameters.get("httpMethod", "GET")
    method = methods if isinstance(methods, str) else "POST" if "POST" in methods else methods[0]
    names = re.findall(r":(\w+)", str(parameters.get("path")))
    sent |= {
        "method": method,
        "params": _texts({name: (test.input | as_dict(test.query)).get(name) for name in names}),
    }
    if method in ("GET", "HEAD"):
        return sent | {"body": {}, "query": _texts(test.input | as_dict(test.query))}
    return sent | {"body": test.input}


def form(fields: Any, values: dict[str, Any]) -> Visit:
    """Fill in a form as a browser lets one. A field takes the value that has its name or its label."""
    given, entered = {plain(name): value for name, value in values.items()}, {}
    for number, field in enumerate(_fields(fields)):
        names = [plain(as_text(field.get(key))) for key in ("fieldName", "fieldLabel")]
        usual = field.get("defaultValue", field.get("fieldValue"))
        entered[f"field-{number}"] = _entry(
            field, next((given[name] for name in names if name in given), usual)
        )
    return _submitted(entered)


def decision(parameters: dict[str, Any], fields: Any, approves: bool, comment: str) -> Visit | None:
    """Answer a request for approval. One who refuses, and is offered no way to say so, never answers."""
    kind = parameters.get("responseType", "approval")
    if kind == "approval":
        can_refuse = at(parameters, "approvalOptions", "values", "approvalType") == "double"
        clicked = {"method": "GET", "body": {}, "query": {"approved": as_text(approves)}}
        return clicked if approves or can_refuse else None
    if kind == "freeText":
        return _submitted({"field-0": comment})
    entered = {}
    for number, field in enumerate(_fields(fields)):
        options = _options(field)
        if field.get("fieldType", "text") in ("text", "textarea"):
            entered[f"field-{number}"] = comment
        elif any(_meaning(option) is not None for option in options):
            entered[f"field-{number}"] = _entry(field, approves)
        elif field.get("requiredField") and field.get("fieldType") not in _NOT_ASKED:
            raise Unserved(f"a test cannot say what an approver enters in {quote(field.get('fieldLabel'))}")
    return _submitted(entered)


def _entry(field: dict[str, Any], value: Any) -> str:
    label, kind = quote(field.get("fieldLabel", field.get("fieldName"))), field.get("fieldType", "text")
    if kind == "file" and (value is not None or field.get("requiredField")):
        raise Unserved(f"a test cannot upload a file to {label}")
    if kind in _CHOOSERS:
        picked = _picked(field, value, label)
        is_list = kind != "dropdown" or field.get("multiselect")
        text, is_blank = json.dumps(picked) if is_list else "".join(picked), not picked
    else:
        text = as_text(value)
        is_blank = not text
    if is_blank and field.get("requiredField") and kind not in _NOT_ASKED:
        raise WorkflowFault(f"the form cannot be sent without {label}, which is required")
    patterns = {
        "number": r"-?\d*\.?\d+([eE][+-]?\d+)?",
        "date": r"\d{4}-\d\d-\d\d",
        "email": r"[^@\s]+@[^@\s]+",
    }
    if text and not re.fullmatch(patterns.get(kind, "(?s).*"), text):
        raise WorkflowFault(f"{quote(value)} cannot be entered in {label}, which is of type {kind}")
    return text


def _picked(field: dict[str, Any], value: Any, label: str) -> list[str]:
    options = _options(field)
    if isinstance(value, bool):
        if field.get("fieldType") == "checkbox" and len(options) == 1:
            return options if value else []
        wanted = [option for option in options if _meaning(option) is value][:1] or [as_text(value)]
    else:
        wanted = [as_text(each) for each in (value if isinstance(value, list) else [value]) if as_text(each)]
    if unknown := [each for each in wanted if each not in options]:
        raise WorkflowFault(f"{label} has no option {quote(unknown[0])}")
    return wanted


def _meaning(option: str) -> bool | None:
    return False if _NO.search(option) else True if _YES.search(option) else None


def _options(field: dict[str, Any]) -> list[str]:
    given = field.get("fieldOptions")
    listed = as_list(given.get("values") if isinstance(given, dict) else given)
    return [as_text(each.get("option") if isinstance(each, dict) else each) for each in listed]


def _fields(fields: Any) -> list[dict[str, Any]]:
    try:
        return [as_dict(each) for each in as_list(parse_json(fields) if isinstance(fields, str) else fields)]
    except ValueError:
        raise WorkflowFault("the fields of its form are not valid JSON") from None


def _submitted(entered: dict[str, str]) -> Visit:
    return {"method": "POST", "contentType": "multipart/form-data", "body": {"data": entered, "files": {}}}


def _texts(values: dict[str, Any]) -> dict[str, str]:
    return {name: as_text(value) for name, value in values.items()}
