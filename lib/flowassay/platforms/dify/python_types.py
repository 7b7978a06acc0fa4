"""The little that can be told for certain about the types in a code node, in Dify's words for them."""

import ast
from collections.abc import Iterator, Mapping, Sequence

from flowassay.platforms.graph import type_of_value

_BY_FORM = {ast.JoinedStr: "string", ast.Dict: "object", ast.DictComp: "object", ast.Tuple: "array"}
_BY_FUNCTION = {
    "str": "string", "json.dumps": "string", "len": "number", "int": "number", "float": "number",
    "bool": "boolean", "list": "array", "sorted": "array", "dict": "object",
    "re.findall": "array", "re.sub": "string",
}  # fmt: skip
_BY_METHOD = dict.fromkeys(("join", "format", "strip", "lstrip", "rstrip", "lower", "upper"), "string")
_BY_METHOD |= dict.fromkeys(("split", "rsplit", "splitlines"), "array[string]")
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def statements(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """List the statements of this scope, however deeply they are indented."""
    pending = list(reversed(body))
    while pending:
        yield (statement := pending.pop())
        if not isinstance(statement, _SCOPES) and (hasattr(statement, "body") or hasattr(statement, "cases")):
            pending += reversed([each for block in _BLOCKS for each in getattr(statement, block, ())])


def function_name(call: ast.Call) -> str:
    match call.func:
        case ast.Name(name):
            return name
        case ast.Attribute(ast.Name(module), name):
            return f"{module}.{name}"
    return ""


def type_of_expression(
    value: ast.expr | None, body: list[ast.stmt], inputs: Mapping[str, str], depth: int = 0
) -> str:
    match value:
        case None:
            return "null"
        case ast.Constant(constant):
            return type_of_value(constant)
        case ast.List([item, *_]) | ast.ListComp(item) if depth < 3:
            kind = type_of_expression(item, [], {}, depth + 1)
            return f"array[{kind}]" if kind in ("string", "number", "object") else "array"
        case ast.List():
            return "array"
        case ast.Call(ast.Attribute(owner, method)) if method in _BY_METHOD and depth < 3:
            is_text = type_of_expression(owner, body, inputs, depth + 1) == "string"
            return _BY_METHOD[method] if is_text else "any"
        case ast.Call():
            return _BY_FUNCTION.get(function_name(value), "any")
        case ast.Name(name) if depth < 3 and body:
            bound = [each for each in body if name in bound_by(each)]
            if not bound:
                return inputs.get(name, "any").replace("file", "object")
            if name not in inputs and all(_is_plain_assignment(each) for each in bound):
                kinds = {type_of_expression(each.value, body, inputs, depth + 1) for each in bound}  # type: ignore[attr-defined]
                kind = kinds.pop() if len(kinds) == 1 else "any"
                return _filled(name, body) if kind == "array" else kind
    return _BY_FORM.get(type(value), "any")


def _filled(name: str, body: list[ast.stmt]) -> str:
    """Give the type of a list by what is appended to it."""
    kinds = set()
    for statement in body:
        match statement:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(owner), "append"), [item])) if owner == name:
                kinds.add(type_of_expression(item, [], {}))
    return f"array[{kinds.pop()}]" if kinds in ({"string"}, {"object"}) else "array"


def _is_plain_assignment(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign) and all(isinstance(each, ast.Name) for each in statement.targets)


def bound_by(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.Assign(targets):
            pending = list(targets)
        case ast.AugAssign(target) | ast.AnnAssign(target) | ast.For(target):
            pending = [target]
        case ast.With(items):
            pending = [item.optional_vars for item in items if item.optional_vars]
        case ast.FunctionDef(body=body):
            return [name for each in body if isinstance(each, ast.Nonlocal) for name in each.names]
        case _:
            return []
    for each in pending:
        pending += each.elts if isinstance(each, ast.Tuple | ast.List) else ()
    return [each.id for each in pending if isinstance(each, ast.Name)]
