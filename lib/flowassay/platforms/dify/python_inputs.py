"""Inputs of a code node that its Python treats as another type, in the statements that are sure to run."""

import ast
from collections.abc import Iterator, Mapping

from flowassay.errors import quote
from flowassay.platforms.dify.python_types import bound_by, function_name, statements
from flowassay.platforms.rules import Findings, error

Types = Mapping[str, str]

_CLASSES = {"string": str, "array": list, "object": dict, "file": dict, "number": float, "boolean": bool}
_MAY_NOT_RUN = (ast.IfExp, ast.BoolOp, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# Code is handed a file's description, and never its content.
_FILE_KEYS = (
    "dify_model_identity", "id", "tenant_id", "type", "transfer_method", "remote_url", "reference", "related_id",
    "filename", "extension", "mime_type", "size", "url",
)  # fmt: skip
# By function, the position of the argument that must be text.
_TAKES_TEXT = {
    **dict.fromkeys(("json.loads", "ast.literal_eval", "io.StringIO", "base64.b64decode"), 0),
    **dict.fromkeys(("re.findall", "re.finditer", "re.search", "re.match", "re.split"), 1),
    "re.sub": 2,
}


def misused_inputs(node: str, main: ast.FunctionDef, text: str, inputs: Types) -> Findings:
    known = {name: kind for name, kind in inputs.items() if kind.partition("[")[0] in _CLASSES}
    # Walking the tree is slow, and the text alone clears most inputs.
    known = {name: kind for name, kind in known.items() if _may_misuse(text, name, kind)}
    if fault := next(_in_block(main.body, known), None):
        yield error("reference-type", node, fault, "Choose another variable, or change the code.")


def _may_misuse(text: str, name: str, kind: str) -> bool:
    if kind != "string":
        return True
    attributes = (after.partition("(")[0] for after in text.split(f"{name}.")[1:])
    uses = (f"{name}[", *(f" in {name}{end}" for end in ":])"))
    return any(use in text for use in uses) or not all(hasattr(str, each) for each in attributes)


def _in_block(body: list[ast.stmt], known: Types) -> Iterator[str]:
    for statement in body:
        if not known:
            return
        rebound = {name for each in statements([statement]) for name in (*bound_by(each), _changed_by(each))}
        later = {name: kind for name, kind in known.items() if name not in rebound}
        match statement:
            case ast.If(test):
                # A test of an input may be a test of its type, with a way out.
                if any(
                    getattr(each, "id", "") in ("isinstance", "type", "hasattr") for each in ast.walk(test)
                ):
                    return
                yield from _in_part(test, known)
            case ast.For(target, items):
                yield from _in_part(items, known)
                yield from _in_block(statement.body, later | _item(target, items, known))
            case ast.With(items):
                for item in items:
                    yield from _in_part(item.context_expr, known)
            case _ if not hasattr(statement, "body") and not hasattr(statement, "cases"):
                yield from _in_part(statement, known)
        known = later


def _changed_by(statement: ast.stmt) -> str:
    """Give the list whose item the statement replaces, perhaps by one of another type."""
    match statement:
        case ast.Assign([ast.Subscript(ast.Name(name)), *_]):
            return name
    return ""


def _item(target: ast.expr, items: ast.expr, known: Types) -> dict[str, str]:
    """Give the type of a loop's variable, if it goes through an input."""
    if isinstance(target, ast.Name) and isinstance(items, ast.Name):
        kind = known.get(items.id, "")
        item = kind if kind == "string" else kind[6:-1] if kind.startswith("array[") else ""
        return {target.id: item} if item in _CLASSES else {}
    return {}


def _in_part(root: ast.AST, known: Types) -> Iterator[str]:
    pending = [root]
    while pending:
        part = pending.pop()
        if found := _misuse(part, known):
            name, use = found
            yield f"The code, line {getattr(part, 'lineno', 1)}: {use}, but {quote(name)} is {known[name]}."
        if isinstance(part, _COMPREHENSIONS):
            first, *others = part.generators
            pending.append(first.iter)
            if not (others or first.ifs or isinstance(part, ast.DictComp)):
                yield from _in_part(part.elt, _item(first.target, first.iter, known))
        elif not isinstance(part, _MAY_NOT_RUN):
            pending += ast.iter_child_nodes(part)


def _misuse(part: ast.AST, known: Types) -> tuple[str, str] | None:
    match part:
        case ast.Attribute(ast.Name(name), attribute) if name in known:
            kind = _CLASSES[known[name].partition("[")[0]]
            if not hasattr(kind, attribute) and not (kind is float and hasattr(int, attribute)):
                return name, f"it uses .{attribute}"
        case ast.Subscript(ast.Name(name), ast.Constant(str(key)), ast.Load()) if name in known:
            if known[name] != "object" and not (known[name] == "file" and key in _FILE_KEYS):
                return name, f"it looks up {quote(key)}"
        case ast.Call(ast.Attribute(ast.Constant(str()), "join"), [ast.Name(name)]) if name in known:
            if known[name] not in ("string", "array", "array[string]", "object", "file"):
                return name, "join needs a list of texts"
        case ast.Call(ast.Name("open"), [ast.Name(name), *_]) if known.get(name) == "file":
            return name, "open needs a path"
        case ast.Call(args=arguments) if (position := _TAKES_TEXT.get(function_name(part), 9)) < len(
            arguments
        ):
            name = getattr(arguments[position], "id", "")
            if known.get(name, "string") != "string":
                return name, f"{function_name(part)} needs text"
    return None
