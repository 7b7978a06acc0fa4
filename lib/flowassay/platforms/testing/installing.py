"""Putting an engine into its folder, whole or not at all, and the record of what the folder holds."""

import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from filelock import FileLock

from flowassay.platforms.installed import engine_folder
from flowassay.platforms.testing.engine import NoEngine

Record = dict[str, Any]

_RECORD = "installed.json"


def install_whole(
    name: str,
    record: Record,
    build: Callable[[Path], None],
    starts: Callable[[Path], bool],
    progress: Callable[[str], None],
) -> None:
    """Have `build` fill a folder beside the engine's own, and move it into place.

    Nothing is built if the engine has the `pins` of the record, and still `starts`.
    """
    folder = engine_folder(name)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{name}.lock")):
        if read_record(folder).get("pins") == record["pins"] and starts(folder):
            _write_record(folder, record)
            return progress(f"The {name} engine is already installed in {folder}.")
        for abandoned in folder.parent.glob(f".{name}-*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=f".{name}-", dir=folder.parent) as scratch:
            (new := Path(scratch, "new")).mkdir()
            build(new)
            _write_record(new, record)
            if folder.exists():
                folder.rename(Path(scratch, "old"))
            new.rename(folder)
    progress(f"The {name} engine is installed in {folder}.")


def read_record(folder: Path) -> Record:
    try:
        return dict(json.loads((folder / _RECORD).read_text()))
    except (OSError, ValueError, TypeError):
        return {}


def current_record(folder: Path, pins: str) -> Record:
    """Give the record of an engine that was installed with these pins, or raise NoEngine."""
    record = read_record(folder)
    if record.get("pins") != pins:
        state = "is of another release" if record else "is not installed"
        raise NoEngine(f"The {folder.name} engine {state}. Run `flowassay engine install {folder.name}`.")
    return record


def _write_record(folder: Path, record: Record) -> None:
    if read_record(folder) != record:
        (folder / _RECORD).write_text(json.dumps(record))
