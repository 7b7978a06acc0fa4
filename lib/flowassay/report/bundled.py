"""The notebooks and data that come with flowassay."""

from pathlib import Path

import flowassay

_PACKAGE = Path(flowassay.__file__).parent


def bundled(name: str) -> Path:
    """Find a bundled file or folder. A wheel carries them inside the package. A checkout has them at its top."""
    return _PACKAGE / name if (_PACKAGE / name).exists() else _PACKAGE.parents[1] / name
