"""A Dify code node's Python. Dify calls main(**inputs), and wants exactly the declared outputs back."""

import ast
import builtins
import symtable
import sys
import warnings
from collections.abc import Mapping

from flowassay.errors import quote
from flowassay.platforms.dify.main_function import no_main, not_given, results_fit
from flowassay.platforms.dify.python_inputs import misused_inputs
from flowassay.platforms.dify.python_results import returns_of
from flowassay.platforms.dify.python_types import bound_by, statements
from flowassay.platforms.graph import Script
from flowassay.platforms.rules import STRUCTURE, WIRING, Findings, error, error_if, rule, warning

# Dify's runner imports these two after the code, in the same module.
_GIVEN = {*vars(builtins), "__file__", "json", "b64decode"}
_IN_SANDBOX = {*sys.stdlib_module_names, "httpx", "requests", "jinja2"}
_STARTS_PROCESSES = ("subprocess", "multiprocessing")
_IMPORT_ERRORS = ("ImportError", "ModuleNotFoundError")
_LISTS_NAMES = ("locals", "globals", "vars", "dir")


@rule("script-syntax", STRUCTURE, "Embedded code, an expression or a template does not parse.")
def check_python(node: str, script: Script, types: Mapping[str, str], can_install: bool) -> Findings:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(script.text)
            symbols = symtable.symtable(script.text, "code", "exec")
    except SyntaxError as problem:
        message = f"The code, line {problem.lineno}: {problem.msg}."
        yield error("script-syntax", node, message, (problem.text or "").strip()[:120])
        return
    except (ValueError, RecursionError, MemoryError):
        yield error("script-syntax", node, "The code is nested too deeply, or is not text.")
        return
    top = list(statements(module.body))
    if stray := next((each for each in top if isinstance(each, ast.Return)), None):
        message = f"The code, line {stray.lineno}: return outside a function."
        yield error("script-syntax", node, message, "Put it in main.")
        return
    mains = [each for each in top if isinstance(each, ast.FunctionDef) and each.name == "main"]
    if not mains:
        if not ("main" in symbols.get_identifiers() and symbols.lookup("main").is_local()):
            yield no_main(node, "main(**inputs)")
        return
    main, body = mains[-1], list(statements(mains[-1].body))
    if not main.decorator_list:
        yield from _arguments(node, main.args, script)
        yield from results_fit(node, returns_of(main, types), script)
        yield from misused_inputs(node, main, script.text, types)
    yield from _imports(node, [*top, *body], script.text, can_install)
    if not any(isinstance(each, ast.ImportFrom) and each.names[0].name == "*" for each in top):
        yield from _undefined(node, symbols, module)


def _arguments(node: str, arguments: ast.arguments, script: Script) -> Findings:
    positional = [*arguments.posonlyargs, *arguments.args]
    named = [each.arg for each in (*arguments.args, *arguments.kwonlyargs)]
    needed = [each.arg for each in positional[: len(positional) - len(arguments.defaults)]]
    keywords = zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    needed += [each.arg for each, default in keywords if not default]
    for name in needed:
        if name not in script.inputs:
            yield not_given(node, name, script)
    for name in script.inputs if not arguments.kwarg else ():
        if name not in named:
            message = f"The input {quote(name)} is passed to main, which has no such argument."
            yield error("script-inputs", node, message, "Add the argument, or remove the input.")


@rule("script-sandbox", STRUCTURE, "Code needs something that Dify's sandbox lacks by default.")
def _imports(node: str, body: list[ast.stmt], text: str, can_install: bool) -> Findings:
    tries = [each for each in body if isinstance(each, ast.Try)]
    around = {inner: each for each in tries for inner in statements(each.body)}
    is_needed: dict[str, bool] = {}
    for each in body:
        if isinstance(each, ast.Import | ast.ImportFrom):
            if each in around and _catches(around[each], *_IMPORT_ERRORS):
                continue
            names = [alias.name for alias in each.names] if isinstance(each, ast.Import) else [each.module]
            for package in (name.partition(".")[0] for name in names if name):
                is_needed[package] = is_needed.get(package) or each not in around
    for package, needed in is_needed.items():
        if package not in _IN_SANDBOX:
            message = f"The code imports {quote(package)}, which Dify's sandbox does not have by default."
            fix = "Add it to the sandbox's requirements." if can_install else "Use the standard library."
            yield error_if(needed and not can_install, "script-sandbox", node, message, fix)
        elif package in _STARTS_PROCESSES and f"{package}." in text:
            message = f"The code uses {quote(package)}, and Dify's sandbox lets it start no process."
            yield warning("script-sandbox", node, message, "Do without it.")


def _catches(attempt: ast.Try, *errors: str) -> bool:
    named = (part for handler in attempt.handlers if handler.type for part in ast.walk(handler.type))
    return any(isinstance(each, ast.Name) and each.id in errors for each in named)


@rule("undefined-name", WIRING, "Embedded code or a template uses a name that nothing defines.")
def _undefined(node: str, module: symtable.SymbolTable, tree: ast.Module) -> Findings:
    users: dict[str, set[str]] = {}
    defined = set()
    scopes = [(module, "main")]
    for table, outermost in scopes:
        scopes += [(each, each.get_name() if table is module else outermost) for each in table.get_children()]
        for name in table.get_identifiers():
            if name not in _GIVEN and ((symbol := table.lookup(name)).is_global() or table is module):
                if symbol.is_assigned() or symbol.is_imported():
                    defined.add(name)
                if symbol.is_referenced():
                    users.setdefault(name, set()).add(outermost)
    unguarded = _unguarded_names(tree) if users.keys() - defined else set()
    for name, functions in users.items():
        if name not in defined and name in unguarded:
            called = any(each == "main" or each in users for each in functions)
            is_module = name in sys.stdlib_module_names
            fix = f"Import {name}." if is_module else "Define it, or pass it in as an input."
            message = f"The code uses {quote(name)}, which nothing defines."
            yield error_if(called, "undefined-name", node, message, fix)


def _unguarded_names(tree: ast.Module) -> set[str]:
    """List the names that are used without first asking whether names exist, and without catching NameError."""
    names = set()
    pending: list[tuple[ast.AST, set[str]]] = [(tree, set())]
    while pending:
        part, local = pending.pop()
        inner = list(ast.iter_child_nodes(part))
        match part:
            case ast.Name(name) if name not in local:
                names.add(name)
            case ast.FunctionDef(args=arguments, body=body):
                local = local | {each.arg for each in ast.walk(arguments) if isinstance(each, ast.arg)}
                local |= {name for each in statements(body) for name in bound_by(each)}
            case ast.If(test) | ast.IfExp(test) | ast.BoolOp(values=[test, *_]) if _asks_for_names(test):
                inner = []
            case ast.Try() if _catches(part, "NameError"):
                inner = [*part.handlers, *part.finalbody]
        pending += [(each, local) for each in inner]
    return names


def _asks_for_names(test: ast.expr) -> bool:
    calls = (each for each in ast.walk(test) if isinstance(each, ast.Call) and not each.args)
    return any(isinstance(each.func, ast.Name) and each.func.id in _LISTS_NAMES for each in calls)
