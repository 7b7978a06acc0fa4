"""What a code node's Python returns, as far as its text tells."""

import ast
from collections.abc import Mapping

from flowassay.platforms.dify.main_function import MOST_RETURNS, Returned, Write, built_up
from flowassay.platforms.dify.python_types import statements, type_of_expression


def returns_of(main: ast.FunctionDef, inputs: Mapping[str, str]) -> list[tuple[int, Returned]]:
    body = list(statements(main.body))
    returns = [each for each in body if isinstance(each, ast.Return)]
    found = []
    for each in returns:
        value = _written_out(each.value, body, inputs)
        # Following a variable takes a walk through all of main.
        if (
            isinstance(each.value, ast.Name)
            and value.kind in ("object", "any")
            and len(returns) <= MOST_RETURNS
        ):
            value = _variable(each.value, main, body, inputs)
        found.append((each.lineno, value))
    return found


def _written_out(value: ast.expr | None, body: list[ast.stmt], inputs: Mapping[str, str]) -> Returned:
    items: list[tuple[object, ast.expr]]
    match value:
        case ast.Dict(keys, values):
            names = [str(key.value) if isinstance(key, ast.Constant) else None for key in keys]
            items = list(zip(names, values, strict=True))
        case ast.Call(ast.Name("dict"), [], keywords):
            items = [(each.arg, each.value) for each in keywords]
        case _:
            return Returned(type_of_expression(value, body, inputs))
    kinds = {str(key): type_of_expression(each, body, inputs) for key, each in items if key is not None}
    return Returned("object", kinds, complete=all(key is not None for key, _ in items))


def _variable(
    returned: ast.Name, main: ast.FunctionDef, body: list[ast.stmt], inputs: Mapping[str, str]
) -> Returned:
    """Follow a dict that is filled key by key. Any other use of it may change it in ways that we cannot see."""
    name, starts, writes, own = returned.id, [], [], set(body)
    for parent in ast.walk(main):
        for part in ast.iter_child_nodes(parent):
            match parent, part:
                case ((ast.Assign([_], value) | ast.AnnAssign(value=value)), ast.Name(used, ast.Store())) if (
                    used == name and parent in own
                ):
                    starts.append(_written_out(value, body, inputs))
                case _, ast.Subscript(ast.Name(used), ast.Constant(str(key)), ast.Store()) if used == name:
                    value = parent.value if isinstance(parent, ast.Assign) else None
                    kind = type_of_expression(value, body, inputs) if value else "any"
                    writes.append(Write(key, kind, parent in main.body and part.lineno < returned.lineno))
                case ast.Return() | ast.Subscript(_, ast.Constant(str()), ast.Store() | ast.Load()), _ if (
                    parent in own or not isinstance(parent, ast.Return)
                ):
                    pass
                case _, ast.Name(used) | ast.arg(used) if used == name:
                    return Returned("any")
                case _, ast.Global(names) | ast.Nonlocal(names) if name in names:
                    return Returned("any")
    return built_up(starts, writes)
