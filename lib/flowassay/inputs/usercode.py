"""The user's own Python functions, named as `file.py:function`.

They run when a study or skill file is used, never when a stored run is opened.
"""

import hashlib
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import wraps
from importlib.util import module_from_spec, spec_from_file_location
from inspect import iscoroutinefunction
from itertools import permutations
from pathlib import Path
from types import ModuleType
from typing import Any

from flowassay.errors import InputError, quote, suggest
from flowassay.inputs.files import read_bytes
from flowassay.inputs.localcode import Module, imported_names
from flowassay.inputs.reads import Opened, noting
from flowassay.inputs.userimports import Imports, find_modules, importing


@dataclass(frozen=True)
class _Loaded:
    """`modules` are the local ones that the function's file imports."""

    function: Callable[..., Any]
    source: bytes
    modules: dict[str, Module]
    imports: Imports
    project: Path
    opened: Opened


_loaded: dict[str, _Loaded] = {}


def load_function(reference: str, folder: Path, where: str, default_name: str = "") -> str:
    """Import the function, and return a handle that changes with its file and the local code that it imports."""
    file, _, name = reference.partition(":")
    name, path = name or default_name, folder / file
    if path.suffix != ".py" or not name:
        raise InputError(f"{where} must name a function, as in checks.py:check, not {quote(reference)}.")
    source, home, project = read_bytes(path), path.parent.resolve(), folder.resolve()
    names = list(imported_names(source))
    modules = find_modules(names, home, project)
    with importing(modules, home, project) as imports, noting(opened := Opened()):
        module = _executed(path, source, _version(source, modules))
        # The code may have put a subfolder on sys.path.
        modules = find_modules(names, home, project) | modules
        imports.adopt(modules)
    if not callable(found := getattr(module, name, None)):
        public = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise InputError(f"{path}: there is no function {quote(name)}. {suggest(name, public)}")
    for code in [source, *(each.source for each in modules.values())]:
        opened.add_named(code, [home, project])
    handle = f"{path.name}:{name}@{_version(source, modules)}"
    _loaded[handle] = _Loaded(found, source, modules, imports, project, opened)
    return handle


def _version(source: bytes, modules: Mapping[str, Module]) -> str:
    """Digest the code. Stored trials are matched by it, so a file that imports nothing local is digested alone."""
    imported = [
        b"\0%s\0%s" % (name.encode(), each.source) for name, each in sorted(modules.items()) if each.file
    ]
    return hashlib.sha256(b"".join([source, *imported]).replace(b"\r\n", b"\n")).hexdigest()[:16]


def _executed(path: Path, source: bytes, version: str) -> ModuleType:
    spec = spec_from_file_location(f"flowassay_user_{version}", path)
    assert spec
    module = sys.modules[spec.name] = module_from_spec(spec)
    try:
        exec(compile(source, path, "exec"), module.__dict__)
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        line = lines[-1] if lines else getattr(error, "lineno", None) or 1
        raise InputError(f"{path}, line {line}: {type(error).__name__}: {error}") from None
    return module


def function(handle: str) -> Callable[..., Any]:
    """Give the function behind a handle. What it imports while it runs is its own folder's too."""
    if handle not in _loaded:
        raise InputError(f"{handle.partition('@')[0]} is not loaded. Start from the study or skill file.")
    loaded = _loaded[handle]

    @wraps(loaded.function)
    def call(*arguments: Any, **options: Any) -> Any:
        if loaded.modules:
            loaded.imports.activate()
        with noting(loaded.opened):
            return loaded.function(*arguments, **options)

    @wraps(loaded.function)
    async def call_and_await(*arguments: Any, **options: Any) -> Any:
        with noting(loaded.opened):
            return await call(*arguments, **options)

    return call_and_await if iscoroutinefunction(loaded.function) else call


def is_loaded(handle: str) -> bool:
    return handle in _loaded


def project_of(handle: str) -> Path:
    """Give the folder of the study that named the function."""
    return _loaded[handle].project


def opened_by(handle: str) -> Opened:
    """Give the files opened by the function, or by one that shares a module with it and may have kept the content."""
    files = {module.file for module in _loaded[handle].modules.values()}
    opened = Opened()
    for each in _loaded.values():
        if each is _loaded[handle] or files & {module.file for module in each.modules.values()}:
            opened.add(each.opened)
    return opened


def refuse_clashes(handles: Iterable[str]) -> None:
    """Refuse functions that will run side by side, if one would import a name while it means another's file."""
    together = [_loaded[handle] for handle in dict.fromkeys(handles) if handle in _loaded]
    for one, other in permutations(together, 2):
        shared = {name for name, module in one.modules.items() if other.modules.get(name, module) != module}
        sources = {"": one.source} | {name: each.source for name, each in one.modules.items()}
        for name, source in sources.items() if shared else ():
            if late := shared.intersection(imported_names(source, name, late=True)):
                files = " and ".join(str(each.modules[min(late)].file or min(late)) for each in (one, other))
                raise InputError(
                    f"{files} share a name, which is imported inside a function, so one arm could get the other's. "
                    "Import it at the top of the file, or rename one."
                )
