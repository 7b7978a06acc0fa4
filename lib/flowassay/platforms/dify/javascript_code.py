"""A Dify code node's JavaScript. Dify calls main with one object of all inputs, and does not await it."""

import re
from collections.abc import Iterator

from flowassay.platforms import javascript
from flowassay.platforms.dify.main_function import (
    MOST_RETURNS,
    Returned,
    Write,
    built_up,
    no_main,
    not_given,
    results_fit,
)
from flowassay.platforms.graph import Script
from flowassay.platforms.javascript import Place, Syntax, parts, string_value, text, unwrapped
from flowassay.platforms.rules import Findings, error, error_if

_BY_FORM = {
    "string": "string", "template_string": "string", "number": "number", "true": "boolean", "false": "boolean",
    "null": "null", "array": "array", "object": "object",
}  # fmt: skip
_BY_FUNCTION = {"JSON.stringify": "string", "String": "string", "Number": "number", "Boolean": "boolean"}
_MEMBERS = ("member_expression", "subscript_expression")
_NAMES = ("identifier", "shorthand_property_identifier", "shorthand_property_identifier_pattern")
_MAY_CHANGE = ("unary_expression", "update_expression", "call_expression")
_DECLARATIONS = ("lexical_declaration", "variable_declaration")
_LOOPS = ("for_statement", "for_in_statement", "while_statement", "do_statement")
_ON_ANY_OBJECT = ("hasOwnProperty", "toString", "toLocaleString", "valueOf", "constructor")
_SETS_MAIN = re.compile(r"\bmain\s*=")


def check_javascript(node: str, script: Script) -> Findings:
    if fault := javascript.syntax_fault(script.text):
        yield error("script-syntax", node, f"The code does not parse: {fault}.")
        return
    root = javascript.parse(script.text)
    if root.has_error:  # The grammar lacks something that QuickJS knows.
        return
    mains = list(_definitions_of_main(root))
    if not mains and not _SETS_MAIN.search(script.text):
        if "main" not in javascript.bound_names(list(javascript.places(root))):
            yield no_main(node, "main(inputs)")
    elif mains and mains[-1].type in javascript.FUNCTIONS and (body := mains[-1].child_by_field_name("body")):
        places = list(javascript.places(body))
        yield from _arguments(node, mains[-1], places, script)
        if mains[-1].children[0].type != "async":
            yield from results_fit(node, _returns(body, places), script)
        elif script.outputs:
            message = "main is async, and Dify does not wait for it, so no output is returned."
            yield error("script-outputs", node, message, "Remove async and await.")


def _definitions_of_main(root: Syntax) -> Iterator[Syntax]:
    for statement in map(unwrapped, parts(root)):
        for each in parts(statement) if statement.type in _DECLARATIONS else [statement]:
            name = each.child_by_field_name("name") or each.child_by_field_name("left")
            if text(name) == "main":
                yield unwrapped(
                    each.child_by_field_name("value") or each.child_by_field_name("right") or each
                )


def _arguments(node: str, main: Syntax, body: list[Place], script: Script) -> Findings:
    """JavaScript leaves an argument that is not given undefined, which fails only where it is used."""
    single = main.child_by_field_name("parameter")
    parameters = [single] if single else parts(main.child_by_field_name("parameters"))
    if not parameters:
        return
    first, *others = parameters
    first = first.child_by_field_name("left") or first
    used = _surely_used(body)
    undefined = [name for name in map(text, others) if name in script.inputs or (name,) in used]
    is_whole = first.type == "identifier"
    members = _members_read(text(first), body) if is_whole else []
    patterns = _patterns_for(text(first), body) if is_whole else [first]
    is_an_input = text(first) in script.inputs and not (patterns or text(first) in _changed(body))
    if undefined or (is_an_input and not script.inputs.keys() & set(members)):
        fails = any((name,) in used for name in undefined)
        fails |= any((text(first), name) in used for name in members if name not in script.inputs)
        message = "main takes its inputs one by one, and Dify passes them all in one object."
        fix = f"Write main({{{', '.join(script.inputs)}}})."
        yield error_if(fails, "script-inputs", node, message, fix)
        return
    taken: dict[str, tuple[str, ...]] = {name: (text(first), name) for name in members}
    for pattern in patterns:
        taken |= _destructured(pattern)
    for name, path in taken.items():
        if name not in script.inputs:
            yield not_given(node, name, script, fails=path in used)


def _destructured(pattern: Syntax) -> dict[str, tuple[str, ...]]:
    """Give the keys that a pattern takes with no default, and the name that each gets."""
    taken: dict[str, tuple[str, ...]] = {}
    for each in parts(pattern) if pattern.type == "object_pattern" else ():
        value = each.child_by_field_name("value") or each
        if value.type in ("identifier", "shorthand_property_identifier_pattern") and (key := _key(each)):
            taken[key] = (text(value),)
    return taken


def _members_read(name: str, body: list[Place]) -> list[str]:
    """List the members that are read from an argument, unless the code may have changed it."""
    if name in _changed(body):
        return []
    members = (steps[0] for _, start, steps in javascript.chains(body) if start == name and steps)
    return [each.name for each in members if each.name and each.name not in _ON_ANY_OBJECT]


def _patterns_for(name: str, body: list[Place]) -> list[Syntax]:
    """List the patterns that take an argument apart, unless the code may have changed it."""
    declared = (each.syntax for each in body if each.syntax.type == "variable_declarator")
    names = [each.children[0] for each in declared if text(each.child_by_field_name("value")) == name]
    return [] if name in _changed(body) else [each for each in names if each.type == "object_pattern"]


def _changed(body: list[Place]) -> set[str]:
    """Collect the names that are declared again or tested with typeof, or that anything is written to."""
    writes = (each.syntax for each in body if each.syntax.type.endswith("assignment_expression"))
    return javascript.bound_names(body) | {text(javascript.chain(each.children[0])[0]) for each in writes}


def _surely_used(body: list[Place]) -> set[tuple[str | None, ...]]:
    """Collect each `a` and `a.b` that every run calls or reads a member of."""
    own = [each.syntax for each in body if not each.in_function]
    ends = [each.end_byte for each in own if each.type == "return_statement"]
    ends += [(each.child_by_field_name("body") or each).start_byte for each in own if each.type in _LOOPS]
    end, changed, used = min(ends, default=body[0].syntax.end_byte), _changed(body), set()
    chains = list(javascript.chains(body))
    handed_on = {name for _, name, steps in chains if not steps}  # What gets an object may add members to it.
    for place, name, steps in chains:
        may_not_fail = place.conditional or place.caught or place.in_function or name in changed
        if not may_not_fail and place.syntax.start_byte < end and "?." not in text(place.syntax):
            path = (name, *(each.name for each in steps[: 1 if name in handed_on else 2]))
            used |= {path[:length] for length in range(1, len(path))}
    return used


def _returns(body: Syntax, places: list[Place]) -> list[tuple[int, Returned]]:
    if body.type != "statement_block":
        return [(body.start_point[0] + 1, _written_out(body))]
    returns = [
        each.syntax for each in places if each.syntax.type == "return_statement" and not each.in_function
    ]
    found = []
    for each in returns:
        value = unwrapped(parts(each)[0]) if parts(each) else None
        # Following a variable takes a walk through all of main.
        is_followed = value and value.type == "identifier" and len(returns) <= MOST_RETURNS
        returned = _variable(value, places) if value and is_followed else _written_out(value)
        found.append((each.start_point[0] + 1, returned))
    return found


def _written_out(value: Syntax | None) -> Returned:
    if value is None or unwrapped(value).type != "object":
        return Returned(_type(value))
    items = [(_key(each), each.child_by_field_name("value") or each) for each in parts(unwrapped(value))]
    complete = all(key and each.type != "method_definition" for key, each in items)
    # A spread may replace any value.
    keys = {key: _type(each) if complete else "any" for key, each in items if key and _is_in_json(each)}
    return Returned("object", keys, complete)


def _is_in_json(value: Syntax | None) -> bool:
    return value is not None and value.type not in ("undefined", *javascript.FUNCTIONS)


def _key(item: Syntax) -> str | None:
    """Give the key of an item in an object or a pattern, if it is written out."""
    key = item.child_by_field_name("key") or item
    return text(key) if "property_identifier" in key.type else string_value(key)


def _type(value: Syntax | None) -> str:
    if value is None:
        return "null"
    value = unwrapped(value)
    return _BY_FORM.get(value.type) or _BY_FUNCTION.get(text(value.child_by_field_name("function")), "any")


def _variable(returned: Syntax, body: list[Place]) -> Returned:
    """Follow an object that is filled key by key. Any other use of it may change it in ways that we cannot see."""
    name, starts, writes = text(returned), [], []
    parents = {each.syntax: each.parent for each in body}
    is_declared = False
    for syntax, parent, _, _, in_function in body:
        if syntax.type not in _NAMES or text(syntax) != name or not parent:
            continue
        is_first, outer = parent.children[0] == syntax, parents[parent]
        if is_first and parent.type in ("variable_declarator", "assignment_expression") and not in_function:
            is_declared |= parent.type == "variable_declarator"
            if value := parent.child_by_field_name("value") or parent.child_by_field_name("right"):
                starts.append(_written_out(value))
        elif is_first and parent.type in _MEMBERS and outer and (key := javascript.chain(parent)[1][0].name):
            if outer.type.endswith("assignment_expression") and outer.children[0] == parent:
                is_top = parents.get(parents[outer] or outer) == body[0].syntax
                value = outer.child_by_field_name("right") if outer.type == "assignment_expression" else outer
                is_certain = is_top and outer.end_byte <= returned.start_byte and _is_in_json(value)
                writes.append(Write(key, _type(value), is_certain))
            elif outer.type.endswith("pattern") or outer.type in _MAY_CHANGE:
                return Returned("any")
        elif parent.type != "return_statement" or in_function:
            return Returned("any")
    return built_up(starts, writes) if is_declared else Returned("any")
