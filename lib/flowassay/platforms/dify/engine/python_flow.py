"""Which outputs of a Python script some of its inputs can reach. The script is read, and what is unclear is reached.

A statement that names something reached reaches all that it assigns, and all that it names which can be changed in
place. Order is ignored, so a second name for a list is covered too.
"""

import ast
import builtins
from collections.abc import Collection, Iterator

_STATELESS = {"json", "re", "math", "typing", "datetime", "decimal", "string", "textwrap", "collections"}
_REFLECTING = {"globals", "locals", "vars", "eval", "exec", "getattr", "setattr", "open", "main"}
_NOT_FOLLOWED = (
    ast.Global,
    ast.Nonlocal,
    ast.ClassDef,
    ast.Match,
    ast.Yield,
    ast.YieldFrom,
    ast.AsyncFunctionDef,
)

# A statement or an expression, followed by the conditions under which it runs.
Piece = list[ast.AST]


class _Unclear(Exception):
    pass


def outputs_reached(
    code: str, doubted: Collection[str], plain: Collection[str]
) -> Iterator[tuple[str, bool | None]]:
    """Give each returned key with False if no `doubted` input reaches it, None if one is only handed on, or True.

    The `plain` inputs are texts or numbers. Nothing is given if the script is unclear.
    """
    try:
        yield from list(_Flow(ast.parse(code), doubted, plain).outputs())
    except (_Unclear, SyntaxError, ValueError, RecursionError):
        return


class _Flow:
    def __init__(self, module: ast.Module, doubted: Collection[str], plain: Collection[str]) -> None:
        mains = [each for each in module.body if isinstance(each, ast.FunctionDef) and each.name == "main"]
        parts = list(ast.walk(module))
        if len(mains) != 1 or mains[0].decorator_list or mains[0].args.kwarg or any(map(_escapes, parts)):
            raise _Unclear
        self.pieces: list[Piece] = [[each] for each in module.body if each is not mains[0]]
        self.pieces.append([mains[0].args])
        self.returns: list[tuple[dict[str, ast.expr], Piece]] = []
        self._add(mains[0].body, [])
        self.texts = {name for name in doubted if name in plain} - set(_assigned(module))
        self.reached = set(doubted)
        fixed = _unchangeable(module, mains[0], plain)
        while more := self._next_reached(fixed) - self.reached:
            self.reached |= more

    def _add(self, body: list[ast.stmt], conditions: Piece) -> None:
        match body:
            case [*before, ast.Assign([ast.Name(name)], ast.Dict() as value), ast.Return(ast.Name(returned))]:
                body = [*before, ast.Return(value)] if name == returned else body
        for statement in body:
            match statement:
                case ast.If(test, then, otherwise):
                    self.pieces.append([test, *conditions])
                    self._add(then, [test, *conditions])
                    self._add(otherwise, [test, *conditions])
                case ast.Return(ast.Dict(keys, values)) if all(isinstance(key, ast.Constant) for key in keys):
                    names = [str(key.value) for key in keys if isinstance(key, ast.Constant)]
                    self.returns.append((dict(zip(names, values, strict=True)), conditions))
                    self.pieces += [[value] for value in values]
                case _:
                    has_return = any(isinstance(each, ast.Return) for each in ast.walk(statement))
                    if has_return and not isinstance(statement, ast.FunctionDef):
                        raise _Unclear
                    self.pieces.append([statement, *conditions])

    def _is_reached(self, *parts: ast.AST) -> bool:
        return any(name in self.reached for part in parts for name in _named(part))

    def _next_reached(self, fixed: set[str]) -> set[str]:
        own = [piece[0] for piece in self.pieces if self._is_reached(*piece)]
        return {name for part in own for name in (*_assigned(part), *set(_named(part)) - fixed)}

    def outputs(self) -> Iterator[tuple[str, bool | None]]:
        for values, conditions in self.returns:
            if self._is_reached(*conditions):
                raise _Unclear
            for key, value in values.items():
                yield key, self._is_reached(value) and (None if self._hands_on(value) else True)

    def _hands_on(self, value: ast.AST) -> bool:
        match value:
            case ast.Name(name) if name in self.texts:
                return True
            case ast.JoinedStr(parts):
                return all(map(self._hands_on, parts))
            case ast.BinOp(left, ast.Add(), right):
                return self._hands_on(left) and self._hands_on(right)
            case ast.FormattedValue(inner, -1, None) | ast.Call(ast.Attribute(inner, "strip"), []):
                return self._hands_on(inner)
        return not self._is_reached(value)


def _escapes(part: ast.AST) -> bool:
    """Tell whether this could pass a value on by other means than a variable's name."""
    match part:
        case ast.Import(names):
            return any(each.name not in _STATELESS for each in names)
        case ast.ImportFrom(module, names):
            return module not in _STATELESS or any(each.name == "*" for each in names)
        case ast.Name(name):
            return name in _REFLECTING or name.startswith("__")
        case ast.Attribute(_, name, context):
            return name.startswith("_") or name.endswith("_frame") or not isinstance(context, ast.Load)
    return isinstance(part, _NOT_FOLLOWED)


def _assigned(root: ast.AST) -> Iterator[str]:
    for part in ast.walk(root):
        if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Load):
            yield part.id
        elif isinstance(part, ast.FunctionDef | ast.ExceptHandler) and part.name:
            yield part.name
        elif isinstance(part, ast.alias):
            yield part.asname or part.name


def _named(root: ast.AST) -> list[str]:
    return [*_assigned(root), *(part.id for part in ast.walk(root) if isinstance(part, ast.Name))]


def _unchangeable(module: ast.Module, main: ast.FunctionDef, plain: Collection[str]) -> set[str]:
    """Find the names that only ever hold a text, a number, a module's member or a built-in."""
    others = list(_assigned(module))
    for part in ast.walk(module):
        match part:
            case ast.Assign([ast.Name(name)], value) if _is_plain(value):
                others.remove(name)
            case ast.alias(name, alias):
                others.remove(alias or name)
    others += [
        each.arg for each in ast.walk(main.args) if isinstance(each, ast.arg) and each.arg not in plain
    ]
    return {*plain, *dir(builtins), *_assigned(module)} - set(others)


def _is_plain(value: ast.expr) -> bool:
    match value:
        case ast.IfExp(_, first, second):
            return _is_plain(first) and _is_plain(second)
        case ast.Call(ast.Name("str" | "int" | "float" | "bool" | "len" | "round")):
            return True
    return isinstance(value, ast.Constant | ast.JoinedStr | ast.Compare)
