"""Versions of code: digests that change whenever what the code gives could change."""

import dis
import hashlib
import io
import pickle
import site
import sys
import uuid
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import flowassay
from flowassay.inputs.localcode import imported_names, local_modules
from flowassay.records import digest

# The layers that no grader can import. All other files count, so code that moves or is added is not missed.
ABOVE_GRADERS = ("cli", "api.py", "report", "raters", "present", "analysis", "importers", "estimates.py")
_DATA = str, bytes, int, float, tuple, list, dict, set, frozenset, FunctionType


@cache
def package_version(without: tuple[str, ...] = ()) -> str:
    """Digest flowassay's files, `without` those of some layers, and the versions of Python and its libraries."""
    root, summed = Path(flowassay.__file__).parent, hashlib.sha256(sys.version.encode())
    for path in sorted(root.rglob("*.*")):
        if (
            path.suffix in (".py", ".yaml", ".json", ".js", ".html", ".css")
            and path.relative_to(root).parts[0] not in without
        ):
            summed.update(path.read_bytes())
    folders = map(Path, [*site.getsitepackages(), site.getusersitepackages()])
    libraries = sorted(path.name for folder in folders for path in folder.glob("*.dist-info"))
    return digest([summed.hexdigest(), libraries])


@cache
def source_version(folders: tuple[str, ...]) -> str:
    """Digest the files in these folders of flowassay, which are the same on every machine."""
    paths = (
        path for name in folders for path in sorted(Path(flowassay.__file__).parent.glob(f"{name}/**/*.*"))
    )
    return digest(
        [path.read_text("utf-8") for path in paths if path.suffix in (".py", ".yaml", ".json", ".js")]
    )


def function_version(function: object) -> str:
    """Digest a function's code, defaults and closure, and the globals and local modules that it uses.

    If any of that cannot be described, the version is new each time.
    """
    try:
        _Describer(description := io.BytesIO()).dump(function)
    except Exception:
        return uuid.uuid4().hex
    return hashlib.sha256(description.getvalue()).hexdigest()[:20]


class _Describer(pickle.Pickler):
    """Pickles users' code by what it holds, where pickle itself would write only a name."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.fast = True  # Or the bytes would depend on which equal values are the same object.
        self._seen: dict[object, int] = {}

    def persistent_id(self, value: Any) -> object:
        if isinstance(value, set | frozenset):
            return sorted(map(function_version, value))
        if isinstance(value, CodeType):
            return [
                value.co_code,
                value.co_consts,
                value.co_names,
                value.co_varnames,
                value.co_exceptiontable,
            ]
        if not isinstance(value, FunctionType | ModuleType | type):
            return [value.__wrapped__] if hasattr(value, "__wrapped__") else None
        if value in self._seen:
            return self._seen[value]
        self._seen[value] = len(self._seen)
        if isinstance(value, FunctionType):
            closure = [cell.cell_contents for cell in value.__closure__ or ()]
            defaults = value.__defaults__, value.__kwdefaults__
            return [value.__code__, defaults, vars(value), closure, _used_by(value)]
        if isinstance(value, ModuleType):
            names = (name for name in vars(value) if not name.startswith("__"))
            return [value.__name__, None if _is_installed(vars(value)) else _globals(vars(value), names)]
        if _is_installed(vars(sys.modules[value.__module__])):
            return [value.__module__, value.__qualname__]
        members = {
            name: each for name, each in vars(value).items() if callable(each) or not name.startswith("__")
        }
        return [value.__bases__, members]


def _used_by(function: FunctionType) -> list[object]:
    """Describe the globals that a user's function reads, and the local modules that it imports as it runs."""
    code, namespace = function.__code__, function.__globals__
    if _is_installed(namespace):
        return []
    members = ["*", *_named_by(code, "IMPORT_FROM")]
    imports = (f"from {name} import {each}" for name in _named_by(code, "IMPORT_NAME") for each in members)
    read = _named_by(code, "LOAD_GLOBAL", "LOAD_NAME")
    return [_globals(namespace, read), _imported("\n".join(imports).encode(), "", Path())]


def _named_by(code: CodeType, *operations: str) -> Iterator[str]:
    for each in dis.get_instructions(code):
        if each.opname in operations:
            yield each.argval
        elif isinstance(each.argval, CodeType):
            yield from _named_by(each.argval, *operations)


def _is_installed(namespace: dict[str, Any]) -> bool:
    package, file = namespace.get("__name__", "").partition(".")[0], Path(namespace.get("__file__") or "")
    is_library = package != "__main__" and bool({"site-packages", "dist-packages"} & set(file.parts))
    return is_library or package == "flowassay" or package in sys.stdlib_module_names


def _globals(namespace: dict[str, Any], names: Iterable[str]) -> object:
    """Describe these globals. In a module, its source stands for objects such as a client."""
    values = {name: namespace.get(name) for name in names}
    if namespace.get("__name__") == "__main__" or not namespace.get("__file__"):
        return values
    file = Path(namespace["__file__"])
    source, data = file.read_bytes(), {name: each for name, each in values.items() if isinstance(each, _DATA)}
    return [data, source, _imported(source, namespace.get("__package__") or "", file.parent)]


def _imported(source: bytes, package: str, folder: Path) -> list[object]:
    """Describe each local import as it is on disk and as it was loaded, since an edit needs a reload to count."""
    search = [str(Path(entry).resolve()) for entry in sys.path]
    modules = local_modules(imported_names(source, package), search, [folder.resolve(), Path.cwd()])
    return [(each.source, sys.modules.get(name)) for name, each in modules.items()]
