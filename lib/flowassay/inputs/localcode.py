"""Finding the modules that a user's file imports from its own folder, without running it."""

import ast
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path

from flowassay.inputs.files import read_bytes


@dataclass(frozen=True)
class Module:
    """A package has the `folders` of its members. One with no `__init__.py` has no `file`."""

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
    """Each module that the source may import, after its parents. With `late`, only those within functions."""
    try:
        scopes: list[ast.AST] = [ast.parse(source)]
    except (SyntaxError, ValueError):
        return  # Python reports it, if the module is ever imported.
    if late:
        scopes = [
            each for each in ast.walk(scopes[0]) if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef)
        ]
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
        case ast.Call(
            func=ast.Name(id="import_module" | "__import__") | ast.Attribute(attr="import_module"),
            args=[ast.Constant(value=str(name)), *_],
        ):
            return [name]
    return []
