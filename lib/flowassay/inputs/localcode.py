"""Finding the modules that a user's file imports from its own folder, without running it."""

import ast
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path, PurePath

from flowassay.inputs.files import read_bytes


@dataclass(frozen=True)
class Module:
    """A local module. A package has the `folders` of its members, and no `file` without an `__init__.py`."""

    file: Path | None
    source: bytes
    folders: tuple[str, ...]


def local_modules(names: Iterable[str], search: list[str], roots: Sequence[Path]) -> dict[str, Module]:
    """Find those of the named modules that lie under the `roots`, and all that they import from there.

    `search` is the module search path. Installed libraries are left out, even in a venv under a root.
    """
    found: dict[str, Module] = {}
    wanted = list(names)
    for name in wanted:
        parent, _, last = name.rpartition(".")
        if name in found or name in sys.stdlib_module_names or name == "flowassay":
            continue
        if parent and parent not in found:
            continue
        if module := _find(last, list(found[parent].folders) if parent else search, roots):
            found[name] = module
            wanted += imported_names(module.source, name if module.folders else parent)
    return found


def _find(name: str, search: list[str], roots: Sequence[Path]) -> Module | None:
    spec = PathFinder.find_spec(name, search)
    if spec is None:
        return None
    file, folders = Path(spec.origin) if spec.origin else None, tuple(spec.submodule_search_locations or ())
    place = file or Path(folders[0])
    is_installed = {"site-packages", "dist-packages"} & set(place.parts)
    if is_installed or not any(map(place.is_relative_to, roots)) or (file and file.suffix != ".py"):
        return None
    return Module(file, read_bytes(file) if file else b"", folders)


def imported_names(source: bytes, package: str = "", late: bool = False) -> Iterator[str]:
    """List the modules that the source may import, after its parents. With `late`, only those within functions."""
    try:
        scopes: list[ast.AST] = [ast.parse(source)]
    except (SyntaxError, ValueError):
        return  # Python reports it, if the module is ever imported.
    if late:
        functions = ast.FunctionDef, ast.AsyncFunctionDef
        scopes = [each for each in ast.walk(scopes[0]) if isinstance(each, functions)]
    for node in (node for scope in scopes for node in ast.walk(scope)):
        for name in _named_by(node):
            dots = len(name) - len(name.lstrip("."))
            base = package.rsplit(".", dots - 1)[0] if dots else ""
            parts = [part for part in f"{base}.{name}".split(".") if part]
            yield from (".".join(parts[: end + 1]) for end in range(len(parts)))


def _named_by(node: ast.AST) -> list[str]:
    """The names in one import. A relative one keeps its leading dots."""
    match node:
        case ast.Import(names=names):
            return [each.name for each in names]
        case ast.ImportFrom(module=module, names=names, level=level):
            return ["." * level + (f"{module}.{each.name}" if module else each.name) for each in names]
        case ast.Call(func=ast.Name(id=function) | ast.Attribute(attr=function)):
            return _loaded_by(function, node)
    return []


def _loaded_by(function: str, call: ast.Call) -> list[str]:
    """The names that a call to importlib or runpy may load, as far as its arguments spell them out."""

    def argument(position: int, *keywords: str) -> ast.AST | None:
        named = (each.value for each in call.keywords if each.arg in keywords)
        return call.args[position] if position < len(call.args) else next(named, None)

    if function in ("run_path", "spec_from_file_location"):
        path = argument(0, "path_name") if function == "run_path" else argument(1, "location")
        name = ".".join(PurePath(*_texts_in(path)).parts).removesuffix(".py")
        return [name, f".{name}"]  # A path may start at the project's folder, or beside the file.
    literal, package = argument(0, "name", "mod_name"), argument(1, "package")
    if function not in ("import_module", "__import__", "run_module") or not isinstance(literal, ast.Constant):
        return []
    name = str(literal.value)
    if function == "__import__":
        return [name, *(f"{name}.{member}" for member in _texts_in(argument(3, "fromlist")))]
    if isinstance(package, ast.Constant):
        with suppress(ImportError):
            return [resolve_name(name, str(package.value))]
    return [name]


def _texts_in(node: ast.AST | None) -> list[str]:
    if isinstance(node, ast.Constant):
        return [node.value] if isinstance(node.value, str) else []
    return [text for child in ast.iter_child_nodes(node) for text in _texts_in(child)] if node else []
