"""The data files and variables that an arm was seen to read. A change to one makes the arm's trials stale."""

import hashlib
import os
from pathlib import Path

from msgspec.structs import replace

from flowassay.inputs import usercode
from flowassay.inputs.jsontext import strings_in
from flowassay.records import Arm, Study, digest, variables_in
from flowassay.targets.calls.redaction import SECRET_NAME


def _handles(arm: Arm) -> list[str]:
    named = [
        arm.target,
        arm.procedure,
        arm.defence and arm.defence.check,
        [tool.function for tool in arm.tools],
    ]
    return [each for each in strings_in(named) if usercode.is_loaded(each)]


def _content(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError:
        return ""


def _state(name: str, arm: Arm) -> str:
    """Digest what the arm would read under this name: a variable, the names that fit a pattern, or a file."""
    if name.startswith("$"):
        value = os.environ.get(name[1:], "").strip()
        return digest(value)[:8] if value else arm.reads.get(name, "")
    path = usercode.project_of(_handles(arm)[0]) / name
    if path.name.startswith("*"):
        return digest(sorted(each.name for each in path.parent.glob(path.name) if each.name[0] != "."))
    return _content(path)


def _variables(arm: Arm) -> list[str]:
    """Name the variables that say where a service is or what it is sent. A new key changes no answer."""
    places = [
        each.get(key) for each in arm.target.values() if isinstance(each, dict) for key in ("url", "body")
    ]
    return [f"${name}" for name in variables_in(places) if not SECRET_NAME.search(name)]


def revised(study: Study, held: Study) -> Study:
    """Carry over what each arm has read, and give an arm a new revision if any of that has changed."""
    before, arms = {arm.name: arm for arm in held.arms}, []
    for arm in study.arms:
        if (old := before.get(arm.name)) and (_handles(arm) or _variables(arm)):
            names = [
                name for name in old.reads if name in _variables(arm) or (name[0] != "$" and _handles(arm))
            ]
            now = {name: _state(name, replace(arm, reads=old.reads)) for name in names}
            is_same = now.items() <= old.reads.items()
            arm = replace(arm, reads=now, revision=old.revision if is_same else digest(now))
        arms.append(arm)
    return replace(study, arms=arms)


def with_reads(study: Study, run: Path) -> Study:
    """Add what each arm has read so far in this process, and drop what it has turned out to write."""
    arms = []
    for arm in study.arms:
        names, outputs = {*arm.reads, *_variables(arm)}, set()
        for handle in _handles(arm):
            folder, opened = usercode.project_of(handle), usercode.opened_by(handle)
            data = opened.data_near(folder)
            names |= {name for name in data if not (folder / name).resolve().is_relative_to(run.resolve())}
            outputs |= opened.outputs_near(folder)
        reads = {name: arm.reads.get(name) or _state(name, arm) for name in sorted(names - outputs)}
        arms.append(replace(arm, reads=reads))
    return replace(study, arms=arms)
