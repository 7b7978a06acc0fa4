"""The notebooks and data that come with flowassay."""

import hashlib
from functools import cache
from pathlib import Path

import flowassay

_PACKAGE = Path(flowassay.__file__).parent


def bundled(name: str) -> Path:
    """Find a bundled file or folder. A wheel carries them inside the package. A checkout has them at its top."""
    return _PACKAGE / name if (_PACKAGE / name).exists() else _PACKAGE.parents[1] / name


@cache
def code_digest() -> str:
    """Digest the whole package, so that nothing made by other code is taken for current."""
    files = (path for path in sorted(_PACKAGE.rglob("*.*")) if path.suffix not in (".pyc", ".gz", ".jsonl"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files if path.is_file())).hexdigest()
