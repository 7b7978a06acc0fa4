"""The user's own Python functions, named as `file.py:function`.

They run when a study or skill file is used, never when a stored run is opened.
"""

import hashlib
import sys
import traceback
from collections.abc import Callable
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from typing import Any

from flowassay.errors import InputError, quote, suggest
from flowassay.files import read_bytes

_loaded: dict[str, Callable[..., Any]] = {}


def load_function(reference: str, folder: Path, where: str, default_name: str = "") -> str:
    """Import the function, and return a handle that changes whenever its file does."""
    file, _, name = reference.partition(":")
    name, path = name or default_name, folder / file
    if path.suffix != ".py" or not name:
        raise InputError(f"{where} must name a function, as in checks.py:check, not {quote(reference)}.")
    source = read_bytes(path)
    version = hashlib.sha256(source.replace(b"\r\n", b"\n")).hexdigest()[:16]
    spec = spec_from_file_location(f"flowassay_user_{version}", path)
    assert spec
    module = sys.modules[spec.name] = module_from_spec(spec)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        exec(compile(source, path, "exec"), module.__dict__)
    except Exception as error:
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
        ]
        line = getattr(error, "lineno", None) or (lines[-1] if lines else 1)
        raise InputError(f"{path}, line {line}: {type(error).__name__}: {error}") from None
    if not callable(found := getattr(module, name, None)):
        public = [key for key, value in vars(module).items() if callable(value) and not key.startswith("_")]
        raise InputError(f"{path}: there is no function {quote(name)}. {suggest(name, public)}")
    handle = f"{path.name}:{name}@{version}"
    _loaded[handle] = found
    return handle


def function(handle: str) -> Callable[..., Any]:
    if handle not in _loaded:
        raise InputError(f"{handle.partition('@')[0]} is not loaded. Start from the study or skill file.")
    return _loaded[handle]
