"""The little that can be told for certain about the types in a code node, in Dify's words for them."""

import ast
from collections.abc import Iterator, Mapping, Sequence

from flowassay.errors import quote
from flowassay.platforms.graph import type_of_value
from flowassay.platforms.rules import Findings, error

_BY_FORM = {ast.JoinedStr: "string", ast.Dict: "object", ast.DictComp: "object", ast.Tuple: "array"}
_BY_FUNCTION = {
    "str": "string", "json.dumps": "string", "len": "number", "int": "number", "float": "number",
    "bool": "boolean", "list": "array", "sorted": "array", "dict": "object",
}  # fmt: skip
_CLASSES = {"string": str, "array": list, "object": dict, "file": dict, "number": float, "boolean": bool}
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_MAY_NOT_RUN = (ast.IfExp, ast.BoolOp, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def statements(body: Sequence[ast.stmt]) -> Iterator[ast.stmt]:
    """List the statements of this scope, however deeply they are indented."""
    pending = list(reversed(body))
    while pending:
        yield (statement := pending.pop())
        if not isinstance(statement, _SCOPES) and (hasattr(statement, "body") or hasattr(statement, "cases")):
            pending += reversed([each for block in _BLOCKS for each in getattr(statement, block, ())])


def _function(call: ast.Call) -> str:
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
        case ast.Call(ast.Attribute(ast.Constant(str()), "join" | "format")):
            return "string"
        case ast.Call():
            return _BY_FUNCTION.get(_function(value), "any")
        case ast.Name(name) if depth < 3 and body:
            bound = [each for each in body if name in _bound_by(each)]
            if not bound:
                return inputs.get(name, "any").replace("file", "object")
            if name not in inputs and all(_is_plain_assignment(each) for each in bound):
                kinds = {type_of_expression(each.value, body, inputs, depth + 1) for each in bound}  # type: ignore[attr-defined]
                return kinds.pop() if len(kinds) == 1 else "any"
    return _BY_FORM.get(type(value), "any")


def _is_plain_assignment(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Assign) and all(isinstance(each, ast.Name) for each in statement.targets)


def _bound_by(statement: ast.stmt) -> list[str]:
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


def misused_inputs(node: str, main: ast.FunctionDef, inputs: Mapping[str, str]) -> Findings:
    """Report inputs that are treated as another type, in the statements that always run."""
    known = {name: kind for name, kind in inputs.items() if kind.partition("[")[0] in _CLASSES}
    for statement in main.body if known else ():
        if hasattr(statement, "body"):
            # A test of an input may be a test of its type, with a way out.
            tested = ast.walk(statement.test) if isinstance(statement, ast.If) else ()
            if {"isinstance", "type", "hasattr"} & {each.id for each in tested if isinstance(each, ast.Name)}:
                return
        else:
            for name, use in _uses(statement, known):
                fault = f"{use}, but the input {quote(name)} is {known[name]}"
                message = f"The code, line {statement.lineno}: {fault}."
                yield error("reference-type", node, message, "Choose another variable, or change the code.")
                return
        rebound = {name for each in statements([statement]) for name in _bound_by(each)}
        known = {name: kind for name, kind in known.items() if name not in rebound}
        if not known:
            return


def _uses(statement: ast.stmt, known: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    pending: list[ast.AST] = [statement]
    while pending:
        match part := pending.pop():
            case ast.Attribute(ast.Name(name), attribute) if name in known:
                kind = _CLASSES[known[name].partition("[")[0]]
                if not hasattr(kind, attribute) and not (kind is float and hasattr(int, attribute)):
                    yield name, f"it uses .{attribute}"
            case ast.Subscript(ast.Name(name), ast.Constant(str(key))) if name in known:
                if known[name] not in ("object", "file"):
                    yield name, f"it looks up {quote(key)}"
            case ast.Call(args=[ast.Name(name), *_]) if name in known and _function(part) == "json.loads":
                if known[name] != "string":
                    yield name, "json.loads needs text"
        if not isinstance(part, _MAY_NOT_RUN):
            pending += ast.iter_child_nodes(part)
        elif generators := getattr(part, "generators", None):
            pending.append(generators[0].iter)
