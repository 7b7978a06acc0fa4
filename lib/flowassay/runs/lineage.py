"""Whether a study is an edit of the one that a run folder holds, or another study."""

from flowassay.records import Study


def is_same_study(old: Study, new: Study) -> bool:
    """Tell by two signs, as any one may be edited and any one may be chance.

    Workspaces start with the same name and arms, and case ids are often just 1, 2, 3.
    """
    if old.kind != new.kind:
        return False
    if {arm.imported for arm in old.arms if arm.imported} & {arm.imported for arm in new.arms}:
        return True
    same_name = old.name == new.name
    same_arms = bool({arm.name for arm in old.arms} & {arm.name for arm in new.arms})
    before, after = ({case.input for case in each.cases if case.input} for each in (old, new))
    shared = len(before & after)
    if old.file and old.file == new.file:
        return same_name or shared > 0
    same_cases = shared > 0 and 2 * shared >= min(len(before), len(after))
    return same_cases and (same_arms or (same_name and not (old.file and new.file)))
