"""Where a user's engines are installed."""

import os
from pathlib import Path


def engine_folder(name: str) -> Path:
    """Give the folder that holds this engine once it is installed. It is the user's, and in no project."""
    data = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
    engines = Path(os.environ.get("FLOWASSAY_ENGINES") or data / "flowassay" / "engines")
    return (engines / name).expanduser().absolute()
