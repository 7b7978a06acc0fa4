"""The data files that an arm's own code was seen to read. An edit to one makes the arm's trials stale."""

import hashlib
from pathlib import Path

from msgspec.structs import replace

from flowassay.inputs import usercode
from flowassay.inputs.jsontext import strings_in
from flowassay.records import Arm, Study, digest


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


def revised(study: Study, held: Study) -> Study:
    """Carry over what each arm has read, and give an arm a new revision if any of that has changed."""
    before, arms = {arm.name: arm for arm in held.arms}, []
    for arm in study.arms:
        old, handles = before.get(arm.name), _handles(arm)
        if old and old.reads and handles:
            now = {name: _content(usercode.project_of(handles[0]) / name) for name in old.reads}
            arm = replace(arm, reads=now, revision=old.revision if now == old.reads else digest(now))
        arms.append(arm)
    return replace(study, arms=arms)


def with_reads(study: Study, run: Path) -> Study:
    """Add the files that each arm's code has read so far in this process."""
    arms = []
    for arm in study.arms:
        reads = dict(arm.reads)
        for handle in _handles(arm):
            folder = usercode.project_of(handle)
            for path in sorted(usercode.opened_by(handle).data_in(folder)):
                if path.as_posix() not in reads and not (folder / path).is_relative_to(run.resolve()):
                    reads[path.as_posix()] = _content(folder / path)
        arms.append(replace(arm, reads=reads))
    return replace(study, arms=arms)
