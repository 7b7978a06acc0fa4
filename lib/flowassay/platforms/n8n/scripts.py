"""The code in an n8n node: what it reads, and what n8n refuses in it or in what it returns."""

import ast
import textwrap
import warnings
from collections import Counter

from flowassay.errors import quote
from flowassay.platforms import javascript
from flowassay.platforms.graph import IfMissing, Node, Reference
from flowassay.platforms.javascript import Place, Step, Syntax, parts, text
from flowassay.platforms.n8n.nodes import is_expression, short_type
from flowassay.platforms.n8n.variables import INPUT, ITEM_KEYS, VARIABLES, misused_names, references
from flowassay.platforms.rules import STRUCTURE, Findings, error, error_if, rule, warning

MAX_SCRIPT = 200_000
SCRIPT_PARAMS = ("jsCode", "functionCode", "pythonCode", "code")
_SCRIPT_OF = {
    "code": "jsCode",
    "toolCode": "jsCode",
    "function": "functionCode",
    "functionItem": "functionCode",
}
# What the Code node's runner offers beside n8n's variables.
_GIVEN = (
    "require", "module", "global", "console", "helpers", "Buffer", "FormData", "atob", "btoa", "setTimeout",
    "setInterval", "setImmediate", "clearTimeout", "clearInterval", "clearImmediate", "TextDecoder", "TextEncoder",
    "TextDecoderStream", "TextEncoderStream", "$getWorkflowStaticData",
)  # fmt: skip
_ALLOWED_MODULES = (
    "crypto",
    "moment",
)  # On n8n's cloud. A server of one's own allows none until it is told to.
_BRING_NAMES = (
    "formal_parameters", "arrow_function", "assignment_pattern", "array_pattern", "object_pattern", "pair_pattern",
    "rest_pattern", "for_in_statement", "catch_clause",
)  # fmt: skip
_ONLY_FOR_ALL_ITEMS = ("first", "last", "all", "itemMatching")
_LITERALS = {
    "string": "text", "template_string": "text", "number": "a number", "true": "a boolean", "false": "a boolean",
    "array": "a list",
}  # fmt: skip
_MAKE_LISTS = ("map", "filter", "flatMap", "all", "split")


def read_scripts(node: Node) -> Findings:
    """Add to the node what its code reads, and report the code's faults."""
    is_python = str(node.params.get("language")).startswith("python")
    param = "pythonCode" if is_python else _SCRIPT_OF.get(short_type(node), "jsCode")
    code = node.params.get(param)
    if node.type == "n8n-nodes-base.code" and not str(code or "").strip():
        others = [name for name, value in node.params.items() if value and name in SCRIPT_PARAMS]
        fix = f"Its code is in {quote(others[0])}, which n8n does not read here." if others else "Fill it in."
        yield error("missing-parameter", node.id, f"code needs the parameter {quote(param)}.", fix)
    elif not isinstance(code, str) or is_expression(code) or len(code) > MAX_SCRIPT:
        return
    elif is_python:
        yield from _python(node, code)
    elif fault := javascript.syntax_fault(code):
        yield error("script-syntax", node.id, f"{param} is not valid JavaScript: {fault}.")
    else:
        tree = javascript.parse(code)
        script = list(javascript.places(tree))
        node.references += [each for each in references(script, param) if each.node != INPUT]
        if node.type == "n8n-nodes-base.code" and not tree.has_error:
            yield from _code_node(node, script)


@rule("wrong-return", STRUCTURE, "A Code node returns nothing, or something that n8n cannot take as items.")
def _code_node(node: Node, script: list[Place]) -> Findings:
    for_each = node.params.get("mode") == "runOnceForEachItem"
    yield from misused_names(node, script, "jsCode", (*_GIVEN, "item" if for_each else "items"))
    for _, name, steps in javascript.chains(script) if for_each else ():
        if name == "$input" and steps and steps[0].name in _ONLY_FOR_ALL_ITEMS:
            message = f"n8n refuses $input.{steps[0].name}() in code that runs once for each item."
            yield error("refused-setting", node.id, message, "Use $json, or set mode to runOnceForAllItems.")
    constants = _constants(script)
    yield from _statement_faults(node, script, constants)
    own = [each for each in script if not each.in_function]
    returns = [each for each in own if each.syntax.type == "return_statement"]
    if not returns and not any(
        each.syntax.type == "throw_statement" and not each.conditional for each in own
    ):
        fix = "End it with `return {json: {...}}`." if for_each else "End it with `return [{json: {...}}]`."
        yield error("wrong-return", node.id, "The code returns nothing.", fix)
    elif not for_each and _runs_off_the_end(script[0].syntax):
        message = "The code returns nothing when it reaches its last line."
        yield error("wrong-return", node.id, message, "End it with a return, of [] to pass no items on.")
    faults = [_return_fault(each.syntax, constants, for_each) for each in returns]
    for place, fault in zip(returns, faults, strict=True):
        if fault:
            message = f"In line {place.syntax.start_point.row + 1} the code returns {fault[0]}."
            is_sure = all(faults) or place.parent == script[0].syntax
            yield error_if(is_sure, "wrong-return", node.id, message, fault[1])


def _statement_faults(node: Node, script: list[Place], constants: dict[str, Syntax]) -> Findings:
    """Report a constant that is assigned, and a module that a server does not offer by default."""
    # A parameter or a loop's variable may hide a constant of the same name.
    others = {text(each.syntax) for each in script if each.parent and each.parent.type in _BRING_NAMES}
    for place in script:
        syntax, line = place.syntax, place.syntax.start_point.row + 1
        if syntax.type in ("assignment_expression", "augmented_assignment_expression", "update_expression"):
            name = text(parts(syntax)[0])
            if name in constants and name not in others and _is_within(syntax, constants[name]):
                message = f"In line {line} the code assigns to the constant {quote(name)}."
                yield error_if(not place.caught, "script-syntax", node.id, message, "Declare it with let.")
        elif syntax.type == "call_expression" and text(syntax.children[0]) == "require" and not place.caught:
            module = javascript.chain(syntax)[1][0].name
            if module and module.removeprefix("node:") not in _ALLOWED_MODULES:
                message = (
                    f"It requires {quote(module)}, which n8n refuses unless the server is set to allow it."
                )
                yield warning("refused-setting", node.id, message, "Use a node for that job.")


def _is_within(syntax: Syntax, value: Syntax) -> bool:
    """Tell whether a piece of code is in the block that declares a constant with this value."""
    declaration = value.parent and value.parent.parent
    block = declaration and declaration.parent
    return bool(block and block.start_byte <= syntax.start_byte < block.end_byte)


def _runs_off_the_end(program: Syntax) -> bool:
    """Tell whether the last statement is a plain one, which nothing before it is sure to leave out."""
    kinds = [
        each.type for each in parts(program) if each.type not in ("function_declaration", "empty_statement")
    ]
    leaves = not {"return_statement", "throw_statement"}.isdisjoint(kinds)
    return not leaves and kinds[-1] in ("expression_statement", "lexical_declaration", "variable_declaration")


def _constants(script: list[Place]) -> dict[str, Syntax]:
    """Give the value of each constant whose name nothing else in the script has."""
    declarations = [each for each in script if each.syntax.type == "variable_declarator"]
    counts = Counter(text(each.syntax.children[0]) for each in declarations)
    return {
        text(each.syntax.children[0]): value
        for each in declarations
        if each.parent and each.parent.children[0].type == "const" and not each.in_function
        if counts[text(each.syntax.children[0])] == 1 and (value := each.syntax.child_by_field_name("value"))
    }


def _resolved(value: Syntax, constants: dict[str, Syntax]) -> Syntax:
    value = javascript.unwrapped(value)
    is_name = value.type in ("identifier", "shorthand_property_identifier")
    return javascript.unwrapped(constants.get(text(value), value)) if is_name else value


def _non_object(value: Syntax) -> str | None:
    """Say what a value is, if it is sure to be no plain object."""
    start, steps = javascript.chain(value)
    if len(steps) > 1 and steps[-1].is_call:
        if steps[-2].name in _MAKE_LISTS:
            return "a list"
        if text(start) == "JSON" and steps[-2:] == steps and steps[0] == Step(False, "stringify"):
            return "text"
    return _LITERALS.get(value.type)


def _return_fault(statement: Syntax, constants: dict[str, Syntax], for_each: bool) -> tuple[str, str] | None:
    if not parts(statement):
        return None if for_each else ("nothing", "Return [] to pass no items on.")
    value = _resolved(parts(statement)[0], constants)
    kind = _non_object(value)
    if kind == "a list" and for_each:
        fix = "Return one object, or set mode to runOnceForAllItems."
        return "a list, though it runs once for each item", fix
    if kind not in (None, "a list"):
        return f"{kind}, where n8n needs items", "Put it in an object: {json: {value: ...}}."
    for item in _items(value):
        item = _resolved(item, constants)
        if kind := _non_object(item):
            return f"an item that is {kind}", "Put each in an object: {json: {value: ...}}."
        if item.type == "object" and (fault := _item_fault(item, constants, in_list=item != value)):
            return fault
    return None


def _items(value: Syntax) -> list[Syntax]:
    """Give the items in a returned value: a list's members, what `.map(x => ...)` makes, or the value itself."""
    if value.type == "array":
        return parts(value)
    steps = javascript.chain(value)[1]
    if len(steps) > 1 and steps[-1].is_call and steps[-2].name == "map":
        makers = parts(value.child_by_field_name("arguments"))[:1]
        return [body for each in makers if (body := each.child_by_field_name("body"))]
    return [value] if value.type == "object" else []


def _item_fault(item: Syntax, constants: dict[str, Syntax], in_list: bool) -> tuple[str, str] | None:
    values = {}
    for member in parts(item):
        key = member.child_by_field_name("key") or member
        if key.type in ("property_identifier", "shorthand_property_identifier", "string"):
            values[javascript.string_value(key) or text(key)] = member.child_by_field_name("value") or member
    if "json" in values and (kind := _non_object(_resolved(values["json"], constants))):
        return f"an item whose json is {kind}", "json must be an object."
    reserved = [key for key in values if key in ITEM_KEYS]
    others = [key for key in values if key not in ITEM_KEYS]
    if in_list and reserved and others:
        problem = (
            f"an item with {quote(others[0])} beside {quote(reserved[0])}, which is one of n8n's own keys"
        )
        return problem, "Put all of its fields inside json."
    return None


def _python(node: Node, code: str) -> Findings:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(f"async def main():\n{textwrap.indent(code, ' ')}\n pass")
    except SyntaxError as fault:
        line = max(1, (fault.lineno or 1) - 1)
        yield error("script-syntax", node.id, f"pythonCode is not valid Python: {fault.msg}, in line {line}.")
        return
    except (ValueError, RecursionError, MemoryError):
        return
    everything = list(ast.walk(tree))
    yield from _python_names(node, everything)
    guarded = "isExecuted" in code or any(isinstance(each, ast.Try) for each in everything)
    branches = any(isinstance(each, ast.If | ast.IfExp | ast.BoolOp) for each in everything)
    for each in everything:
        match each:
            case ast.Call(ast.Name("_" | "_items"), [ast.Constant(str(name)), *_]) | ast.Subscript(
                ast.Name("_node"), ast.Constant(str(name))
            ):
                if_missing: IfMissing = "ignored" if guarded else "may fail" if branches else "fails"
                node.references.append(Reference(name, "", param="pythonCode", if_missing=if_missing))


def _python_names(node: Node, everything: list[ast.AST]) -> Findings:
    """Since n8n 2, Python is given its input and none of the other variables."""
    given = "_item" if node.params.get("mode") == "runOnceForEachItem" else "_items"
    names = [each for each in everything if isinstance(each, ast.Name)]
    own = {each.id for each in names if not isinstance(each.ctx, ast.Load)}
    own |= {each.arg for each in everything if isinstance(each, ast.arg)}
    variables = {"_" + each[1:] for each in VARIABLES if each.startswith("$")}
    if node.type == "n8n-nodes-base.code":
        for name in sorted({each.id for each in names} & variables - own - {given}):
            message = f"In pythonCode it uses {quote(name)}, which n8n 2 does not define in this mode."
            is_sure = node.params.get("language") == "pythonNative"
            yield error_if(is_sure, "undefined-name", node.id, message, f"Read the input from {given}.")
