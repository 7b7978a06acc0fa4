"""An n8n node's parameters against the properties in its description."""

import re
from collections import defaultdict
from typing import Any

from flowassay.errors import quote, suggest
from flowassay.inputs.jsontext import at
from flowassay.platforms.graph import Node, type_of_value
from flowassay.platforms.n8n.descriptions import Property, Scope, as_received
from flowassay.platforms.n8n.nodes import (
    NODE_SETTINGS,
    is_expression,
    is_number,
    is_placeholder,
    plain,
    short_type,
)
from flowassay.platforms.reading import as_dict, as_list
from flowassay.platforms.rules import Findings, error, error_if, warning

_LOCATORS = ("resourceLocator", "workflowSelector", "agentSelector")
_DEMANDED = ("string", "options", "multiOptions", "dateTime", *_LOCATORS)
_DECORATIONS = ("notice", "callout", "button", "curlImport")
# n8n adds these to a description when it loads the node.
_ADDED = ("requestOptions", "pollTimes")
_ADDED_TO_TOOLS = ("descriptionType", "toolDescription")
_FIELD_TYPES = ("string", "number", "boolean", "array", "object", "binary")
_MAPPER_KEYS = ("mappingMode", "value", "matchingColumns", "schema")
_MAPPING_MODES = ("defineBelow", "autoMapInputData")


def parameter_findings(node: Node, properties: list[Property], is_tool: bool) -> Findings:
    """Report the parameters that are invented, ignored, missing or of the wrong shape."""
    passed_over = {*NODE_SETTINGS, *_ADDED, *(_ADDED_TO_TOOLS if is_tool else ())}
    passed_over -= {each["name"] for each in properties}
    given = {name: value for name, value in node.params.items() if name not in passed_over}
    scope = Scope(node.version, is_tool, {}).filled(properties, given)
    # Everything else hangs on these two, so a wrong one is the only thing worth saying.
    for name in ("resource", "operation"):
        shown = [each for each in properties if each["name"] == name and scope.shows(each)]
        if name in given and shown and (faults := list(_best_fit(node, name, given[name], shown, scope))):
            yield from faults
            return
    yield from _group(node, "", given, properties, scope, demands=True)


def _group(
    node: Node, prefix: str, given: dict[str, Any], properties: list[Property], scope: Scope, demands: bool
) -> Findings:
    named, shown = defaultdict(list), defaultdict(list)
    for each in properties:
        named[each["name"]].append(each)
        if scope.shows(each):
            shown[each["name"]].append(each)
    for name, value in given.items():
        if name in shown:
            yield from _best_fit(node, prefix + name, value, shown[name], scope)
        elif _is_blank(value):
            continue
        elif name not in named:
            message = f"{_kind(node)} has no parameter {quote(prefix + name)}, so n8n ignores it."
            yield error("unknown-parameter", node.id, message, _instead(name, prefix, shown))
        elif all(value != each.get("default") for each in named[name]):
            yield from _hidden(node, prefix + name, named[name], given, scope, _instead(name, prefix, shown))
    kept = scope.holding({name: value for name, value in scope.values.items() if name in shown})
    for name, variants in shown.items() if demands else ():
        if any(
            _is_lacking(each, given.get(name, each.get("default"))) and kept.shows(each) for each in variants
        ):
            message = f"{short_type(node)} needs the parameter {quote(prefix + name)}."
            # A published template leaves the choice from a list to whoever imports it.
            is_left_open = at(given, name, "mode") == "list"
            yield error_if(not is_left_open, "missing-parameter", node.id, message, "Fill it in.")


def _kind(node: Node) -> str:
    return f"{short_type(node)} {node.version:g}"


def _is_blank(value: Any) -> bool:
    if isinstance(value, dict):
        return _is_blank(value.get("value")) if "__rl" in value else all(map(_is_blank, value.values()))
    return value in (None, "", [])


def _is_lacking(described: Property, value: Any) -> bool:
    if not described.get("required") or described.get("type") not in _DEMANDED or _is_many(described):
        return False
    is_locator = described["type"] in _LOCATORS and isinstance(value, dict)
    return (value.get("value") if is_locator else value) in (None, "", [])


def _is_many(described: Property) -> bool:
    return bool(at(described, "typeOptions", "multipleValues"))


def _instead(name: str, prefix: str, shown: dict[str, list[Property]]) -> str:
    """Say where a parameter belongs, or which of those that are shown was meant."""
    for holder, (described, *_) in shown.items():
        if described.get("type") == "collection" and any(
            each["name"] == name for each in described["options"]
        ):
            return f"It belongs in {quote(prefix + holder)}."
    return suggest(name, (each for each in shown if shown[each][0].get("type") not in _DECORATIONS))


def _hidden(
    node: Node, place: str, variants: list[Property], given: dict[str, Any], scope: Scope, instead: str
) -> Findings:
    """Report a parameter that other values hide. Where the author chose those values, it is only left over."""

    def chosen(gate: str) -> bool:
        return gate.lstrip("/").partition(".")[0] in (node.params if gate.startswith("/") else given)

    def distance(each: Property) -> tuple[bool, int]:
        obstacles = list(scope.obstacles(each))
        return "@version" in obstacles, len(obstacles)

    nearest = min(variants, key=distance)
    gates = list(scope.obstacles(nearest))
    if "@version" in gates:
        message = f"{_kind(node)} ignores {quote(place)}, which belongs to another version."
        fix = instead
    else:
        gate = gates[0].lstrip("/")
        message = f"{_kind(node)} ignores {quote(place)}, because of the value of {quote(gate)}."
        wanted = [
            each for each in as_list(at(nearest, "displayOptions", "show", gates[0])) if not at(each, "_cnd")
        ]
        fix = f"Set {gate} to {' or '.join(map(quote, wanted))}, or remove it." if wanted else "Remove it."
        if gate in ("resource", "operation"):
            fix = instead
    # A switch or a choice that is ignored changes less than content that is lost.
    is_content = nearest.get("type") not in ("boolean", "options", *_DECORATIONS)
    is_lost = (is_content or nearest["name"] == "operation") and not any(map(chosen, gates))
    yield error_if(is_lost, "ignored-parameter", node.id, message, fix)


def _best_fit(node: Node, place: str, value: Any, variants: list[Property], scope: Scope) -> Findings:
    """Several properties of one name are shown where an expression decides between them."""
    yield from min((list(_value(node, place, value, each, scope)) for each in variants), key=len)


def _value(node: Node, place: str, value: Any, described: Property, scope: Scope) -> Findings:
    kind = described.get("type")
    if kind == "options":
        value = plain(as_received(described, value))
    if value in (None, "") or is_expression(value) or value == described.get("default"):
        return
    if kind == "fixedCollection":
        yield from _fixed_collection(node, place, value, described, scope)
    elif not (_is_many(described) or kind == "multiOptions"):
        yield from _single(node, place, value, described, scope)
    elif isinstance(value, list):
        for number, each in enumerate(value):
            if not is_expression(each):
                yield from _single(node, f"{place}[{number}]", each, described, scope)
    elif value != {}:
        # Nodes mostly ask whether the list includes something, which a text answers too.
        harmful = not (kind == "multiOptions" and value in _choices(described))
        yield from _misshapen(node, place, value, "a list", harmful)


def _misshapen(node: Node, place: str, value: Any, wanted: str, harmful: bool = True) -> Findings:
    message = f"{place} must be {wanted}, and is the {type_of_value(value)} {quote(value)}."
    yield error_if(harmful, "parameter-type", node.id, message)


def _single(node: Node, place: str, value: Any, described: Property, scope: Scope) -> Findings:
    kind = described.get("type")
    if kind in ("options", "multiOptions"):
        yield from _choice(node, place, value, described)
    elif kind in _LOCATORS:
        yield from _locator(node, place, value, described)
    elif kind == "boolean" and not isinstance(value, bool):
        yield from _misshapen(node, place, value, "true or false")
    elif kind == "number":
        yield from _number(node, place, value, as_dict(described.get("typeOptions")))
    elif kind in ("string", "dateTime", "color") and isinstance(value, dict | list):
        # Many nodes that split a text at its commas take a list as it is.
        yield from _misshapen(node, place, value, "text", isinstance(value, dict))
    elif kind in ("collection", "filter", "resourceMapper", "assignmentCollection") and value != []:
        if not isinstance(value, dict):
            yield from _misshapen(node, place, value, "an object")
        elif kind == "collection":
            inner = scope.inside(described["options"], value, defaults=False)
            yield from _group(node, f"{place}.", value, described["options"], inner, demands=False)
        elif kind == "resourceMapper":
            yield from _mapper(node, place, value)
        elif kind == "assignmentCollection":
            yield from _assignments(node, place, value)


def _choices(described: Property) -> list[Any]:
    return [each.get("value") for each in as_list(described.get("options"))]


def _choice(node: Node, place: str, value: Any, described: Property) -> Findings:
    choices, settings = list(map(str, _choices(described))), as_dict(described.get("typeOptions"))
    is_open = described.get("allowArbitraryValues") or settings.keys() & {"loadOptionsMethod", "loadOptions"}
    if isinstance(value, dict | list):
        yield from _misshapen(node, place, value, "one value")
    elif choices and not is_open and str(value) not in choices:
        # These are passed on as they are, and the other side may well know them.
        tolerated = (
            described["name"] in ("model", "modelName")
            or (described["name"] == "method" and str(value).upper() in choices)
            or (short_type(node), place, value) == ("code", "language", "python")
        )
        message = f"In {_kind(node)}, {place} cannot be {quote(value)}."
        yield error_if(not tolerated, "unknown-enum-value", node.id, message, suggest(value, choices))


def _number(node: Node, place: str, value: Any, limits: dict[str, Any]) -> Findings:
    if not is_number(value):
        yield from _misshapen(node, place, value, "a number")
    elif float(value) < limits.get("minValue", float(value)):
        yield from _misshapen(node, place, value, f"at least {limits['minValue']}", harmful=False)
    elif float(value) > limits.get("maxValue", float(value)):
        yield from _misshapen(node, place, value, f"at most {limits['maxValue']}", harmful=False)


def _locator(node: Node, place: str, value: Any, described: Property) -> Findings:
    modes = {each["name"]: each for each in as_list(described.get("modes"))}
    if not (isinstance(value, dict) and {"mode", "value"} <= value.keys()):
        # Most nodes take a bare id as well. Those that do not are in throws.py.
        wanted = 'like {"__rl": true, "mode": "id", "value": "..."}'
        yield from _misshapen(node, place, value, wanted, isinstance(value, dict | list))
    elif modes and str(value["mode"]) not in modes:
        message = f"In {_kind(node)}, {place} has no mode {quote(value['mode'])}."
        yield warning("unknown-enum-value", node.id, message, suggest(value["mode"], modes))
    elif modes and value["value"] and not is_expression(value["value"]):
        for validation in as_list(modes[value["mode"]].get("validation")):
            if not _matches(at(validation, "properties", "regex"), str(value["value"])):
                message = (
                    f"{place} is {quote(value['value'])}, which n8n refuses in the mode {value['mode']}."
                )
                fix = "Correct the value, or choose another mode."
                yield error_if(not is_placeholder(value["value"]), "parameter-type", node.id, message, fix)


def _matches(pattern: Any, text: str) -> bool:
    try:
        return not isinstance(pattern, str) or bool(re.search(f"^{pattern}$", text[:2000]))
    except re.error:  # JavaScript's syntax, which Python lacks.
        return True


def _fixed_collection(node: Node, place: str, value: Any, described: Property, scope: Scope) -> Findings:
    groups = {each["name"]: as_list(each.get("values")) for each in as_list(described.get("options"))}
    if not isinstance(value, dict):
        if value != []:
            yield from _misshapen(
                node, place, value, f"an object with the key {' or '.join(map(quote, groups))}"
            )
        return
    for name, content in value.items():
        inner = f"{place}.{name}"
        if _is_blank(content) and content != [{}]:
            continue
        if name not in groups:
            message = f"{_kind(node)} has no parameter {quote(inner)}, so n8n ignores it."
            yield error("unknown-parameter", node.id, message, suggest(name, groups))
        elif _is_many(described) and not isinstance(content, list):
            yield from _misshapen(node, inner, content, "a list")
        else:
            many = _is_many(described)
            entries = {f"{inner}[{n}]": each for n, each in enumerate(content)} if many else {inner: content}
            for path, entry in entries.items():
                if isinstance(entry, dict):
                    within = scope.inside(groups[name], entry, defaults=True)
                    yield from _group(node, f"{path}.", entry, groups[name], within, demands=True)
                else:
                    yield from _misshapen(node, path, entry, "an object")


def _mapper(node: Node, place: str, value: dict[str, Any]) -> Findings:
    mode, fields = value.get("mappingMode"), value.get("value")
    if value and value.keys().isdisjoint(_MAPPER_KEYS):
        yield from _misshapen(node, place, value, 'like {"mappingMode": "defineBelow", "value": {...}}')
    elif mode not in (None, "nothing", *_MAPPING_MODES) and not is_expression(mode):
        message = f"{place}.mappingMode cannot be {quote(mode)}."
        yield error("unknown-enum-value", node.id, message, suggest(mode, _MAPPING_MODES))
    elif fields and not (isinstance(fields, dict) or is_expression(fields)):
        yield from _misshapen(node, f"{place}.value", fields, "an object with a value for each column")


def _assignments(node: Node, place: str, value: dict[str, Any]) -> Findings:
    entries = value.get("assignments")
    if value and not isinstance(entries, list):
        yield from _misshapen(node, place, value, 'like {"assignments": [{"name", "type", "value"}]}')
    for number, entry in enumerate(as_list(entries)):
        path = f"{place}.assignments[{number}]"
        if not {"name", "value"} <= as_dict(entry).keys():
            yield from _misshapen(node, path, entry, "an object with a name and a value")
        elif entry.get("type", "string") not in _FIELD_TYPES:
            message = f"{path}.type cannot be {quote(entry['type'])}."
            yield warning("unknown-enum-value", node.id, message, suggest(entry["type"], _FIELD_TYPES))
