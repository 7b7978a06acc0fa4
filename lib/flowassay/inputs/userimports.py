"""Giving each folder of users' code its own modules, as they were when its handles were made.

Python keeps one module for each name, so a notebook would go on with a stale core.py, or with another study's.
"""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import invalidate_caches
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType

from flowassay.inputs.localcode import Module, local_modules


class Imports:
    """One version of a folder's modules. They are set aside while another's have their names."""

    def __init__(self) -> None:
        self.modules: dict[str, Module] = {}
        self._aside: dict[str, dict[str, ModuleType]] = {}

    def activate(self) -> None:
        """Make these the modules that `import` finds."""
        for name in self.modules:
            if "." not in name and _owners.get(name) is not self:
                _release(name)
                sys.modules.update(self._aside.pop(name, {}))
                _owners[name] = self

    def adopt(self, modules: Mapping[str, Module]) -> None:
        """Take on modules that were found only after the code had added to `sys.path`."""
        self.modules |= modules
        _owners.update({name: self for name in modules if "." not in name})


_owners: dict[str, Imports] = {}
_latest: dict[Path, Imports] = {}
# The entries that were added to sys.path for or by users' code, each with the folder of that code.
_added: dict[str, Path] = {}


def _release(name: str) -> None:
    loaded = {key: sys.modules.pop(key) for key in list(sys.modules) if key.partition(".")[0] == name}
    if owner := _owners.pop(name, None):
        owner._aside[name] = loaded


def find_modules(names: Iterable[str], folder: Path, project: Path) -> dict[str, Module]:
    """Find what code in `folder` gets for these imports. Neither other studies nor the working folder shadow it."""
    invalidate_caches()
    roots = [folder, project]
    entries = [Path(entry).resolve() for entry in sys.path if _added.get(entry, folder) == folder]
    search = [str(entry) for entry in entries if entry != Path.cwd() or entry == folder]
    return local_modules(names, [*search, *map(str, roots)], roots)


@contextmanager
def importing(modules: Mapping[str, Module], folder: Path, project: Path) -> Iterator[Imports]:
    """Run the folder's code with these modules, and no other folder's. All are imported anew if any changed."""
    imports = _latest.get(folder)
    if imports is None or find_modules(imports.modules, folder, project) != imports.modules:
        imports = _latest[folder] = Imports()
    imports.modules |= modules
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    for name in [name for name, owner in _owners.items() if owner is not imports]:
        _release(name)
    imports.activate()
    others = [entry for entry in sys.path if _added.get(entry, folder) != folder]
    before = [entry for entry in sys.path if entry not in others]
    sys.path[:] = dict.fromkeys([*before, str(folder)])
    try:
        yield imports
    finally:
        _added.update({entry: folder for entry in sys.path if entry not in before})
        sys.path += [entry for entry in others if entry not in sys.path]


class _Loader(SourceFileLoader):
    """Runs the source that the handle was made from. Bytecode files miss an edit within the same second."""

    source = b""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.source, self.path, "exec", dont_inherit=True)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        owner = _owners.get(name.partition(".")[0])
        module = owner.modules.get(name) if owner else None
        if module is None:
            return None
        if module.file is None:
            spec = ModuleSpec(name, None)
            spec.submodule_search_locations = list(module.folders)
            return spec
        loader = _Loader(name, str(module.file))
        loader.source = module.source
        return spec_from_file_location(name, module.file, loader=loader)
