"""Every version of a skill that has run, kept beside it: history, diff and rollback."""

import difflib
from pathlib import Path

from flowassay.errors import InputError
from flowassay.inputs.files import read_bytes, read_text
from flowassay.storage.store import write_atomically


def home(skill: Path) -> Path:
    """Give the folder for a skill file's history and cache."""
    return skill.parent / ".flowassay" / skill.name


def versions(skill: Path) -> dict[int, Path]:
    """List the kept versions by their numbers, oldest first."""
    paths = home(skill).glob("versions/[0-9]*.yaml")
    return dict(sorted((int(path.stem), path) for path in paths if path.stem.isdecimal()))


def current_version(skill: Path) -> int | None:
    content = read_bytes(skill) if skill.exists() else None
    return next((number for number, path in versions(skill).items() if path.read_bytes() == content), None)


def keep(skill: Path) -> int:
    """Keep the file as a version, and give its number, which is new if its text is."""
    while (number := current_version(skill)) is None:
        path = home(skill) / f"versions/{max(versions(skill), default=0) + 1:04}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("xb") as file:
                file.write(read_bytes(skill))
        except FileExistsError:
            continue
    return number


def _stored(skill: Path, number: int) -> Path:
    kept = versions(skill)
    if number not in kept:
        numbers = ", ".join(map(str, kept)) or "none"
        raise InputError(f"{skill}: there is no version {number}. Kept: {numbers}.")
    return kept[number]


def diff(skill: Path, old: int, new: int | None = None) -> str:
    """Compare a version with the file as it is now, unless `new` is given."""
    sides = [_stored(skill, old), skill if new is None else _stored(skill, new)]
    before, after = (read_text(path).splitlines() for path in sides)
    lines = difflib.unified_diff(before, after, f"version {old}", f"version {new or 'now'}", lineterm="")
    return "\n".join(lines)


def rollback(skill: Path, number: int) -> int | None:
    """Restore a version. What the file held is kept as a version too, whose number is returned."""
    content = _stored(skill, number).read_bytes()
    replaced = keep(skill) if skill.exists() else None
    write_atomically(skill, content)
    return replaced
