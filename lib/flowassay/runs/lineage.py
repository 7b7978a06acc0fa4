"""How a study stands to the one that a run folder holds: whether it is an edit, and what that costs."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path

from flowassay.records import Arm, Study, TrialKey, digest
from flowassay.storage import store

_PARTS = {
    "model": "its model or parameters",
    "prompt": "its prompt",
    "reviewer": "its reviewer",
    "defence": "its schema, check or layers",
    "tools": "its tools",
    "procedure": "its code or set-up",
    "target": "what it calls",
    "nodes": "the model or parameters of a node",
    "revision": "a data file that its code reads, or a variable in its request",
}


def is_same_study(old: Study, new: Study) -> bool:
    """Tell by two signs, as any one may be edited and any one may be chance.

    Workspaces start with the same name and arms, and case ids are often just 1, 2, 3.
    """
    if old.kind != new.kind:
        return False
    if {arm.imported for arm in old.arms if arm.imported} & {arm.imported for arm in new.arms}:
        return True
    same_name = old.name in (new.name, new.former_name)
    same_arms = bool({arm.name for arm in old.arms} & {arm.name for arm in new.arms})
    before, after = (_inputs(each) for each in (old, new))
    shared = len(before & after)
    if old.file and old.file == new.file:
        return same_name or shared > 0
    same_cases = shared > 0 and 2 * shared >= min(len(before), len(after))
    return same_cases and (same_arms or (same_name and not (old.file and new.file)))


def _inputs(study: Study) -> set[str]:
    """Give what each case asks: its text, or else its files and messages."""
    return {case.input or digest(case.parts) for case in study.cases if any(case.parts)}


def sampled_again(folder: Path | None, study: Study, missing: Collection[TrialKey]) -> list[str]:
    """Say which of the `missing` trials the run had answers for when it was last run, and why they do not count."""
    if not (folder and missing and store.is_run(folder)) or (held := store.read_snapshot(folder)) == study:
        return []
    answered = [
        trial for trial in store.open_run(folder, held).trials if trial.key in missing and not trial.failed
    ]
    before, now = ({arm.name: arm for arm in each.arms} for each in (held, study))
    return [
        f"{name}: stored trials that are sampled again: {trials:,}. {_why(before[name], now[name])}"
        for name, trials in Counter(trial.arm for trial in answered).items()
    ]


def _why(old: Arm, new: Arm) -> str:
    if old.identity == new.identity:
        return "Their cases have changed."
    if new.model and old.identity == new.as_first_released.identity:
        limit = new.model.former_limit
        return f"They were cut off at the former default of {limit:,} tokens, or their cases have changed."
    old, new = old.as_first_released, new.as_first_released
    changed = [words for part, words in _PARTS.items() if getattr(old, part) != getattr(new, part)]
    return f"What changed in the arm: {'; '.join(changed) or 'its parameters'}."
