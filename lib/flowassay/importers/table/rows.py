"""What long and wide tables share: their rows' keys, and the cases that they describe."""

from collections import defaultdict
from collections.abc import Callable

from flowassay.errors import InputError, quote, suggest
from flowassay.importers.imported import make_case
from flowassay.importers.sameinput import StudyInputs
from flowassay.importers.table.columns import Column, Role, Roles, folded
from flowassay.inputs.columns import Cells
from flowassay.inputs.sheets import Sheet, cell_text
from flowassay.records import Case, Study, TrialKey
from flowassay.study.cases import INPUT_NAMES, with_tags_spelt_alike
from flowassay.study.clusters import apart_note, lone_cluster, namesakes


def keys_of(sheet: Sheet, given: Cells | None) -> Callable[[int], TrialKey]:
    """Give the case, arm and repeat for a row's number. No two rows may have the same. `given` are the repeats."""
    written, cases, arms = sheet.cells("repeat"), sheet.texts("case"), sheet.texts("arm")
    repeats = [1] * sheet.size
    if written:
        whole = (given or written.mapped(lambda cell: None)).mapped(_whole)
        if wrong := next(iter(whole.where(lambda repeat: repeat is None)), None):
            raise InputError(
                f"{sheet.place(wrong)}: repeat must be a whole number, not {quote(written[wrong])}."
            )
        repeats = whole.by_row()
    seen: dict[tuple[str, int], set[str]] = defaultdict(set)
    for number in sheet.numbers:
        case, arm, repeat = key = cases[number], arms[number], repeats[number]
        if case in (earlier := seen[arm, repeat]):
            first = next(each for each in sheet.numbers if (cases[each], arms[each], repeats[each]) == key)
            hint = "" if written else ' Add a "repeat" column, or name one with --column repeat=NAME.'
            of_arm = f", arm {quote(arm)}" if arm else ""
            raise InputError(
                f"{sheet.place(number)}: case {quote(case)}{of_arm}, repeat {repeat} "
                f"is also on {sheet.row_word} {first}.{hint}"
            )
        earlier.add(case)
    spellings: dict[str, str] = {}
    for arm in filter(None, dict.fromkeys(arms)):
        if (spelt := spellings.setdefault(folded(arm).rstrip("."), arm)) != arm:
            place = sheet.place(arms.index(arm))
            raise InputError(f"{place}: the arm {quote(arm)} is spelt {quote(spelt)} above.")
    return lambda number: (cases[number], arms[number], repeats[number])


def _whole(repeat: float | None) -> int | None:
    return int(repeat) if repeat is not None and repeat == int(repeat) and 0 <= repeat < 2**53 else None


def study_cases(sheet: Sheet, study: Study) -> list[Case]:
    """Pick the study's cases that the rows name, and refuse a row that answers another input."""
    known = {case.id: case for case in study.cases}
    cases = sheet.texts("case")
    used = {cases[number]: number for number in sheet.numbers}
    if name := next((name for name in used if name not in known), None):
        place = sheet.place(used[name])
        raise InputError(f"{place}: the study has no case {quote(name)}. {suggest(name, known)}")
    inputs = StudyInputs(study)
    for column in ("input",) if "input" in sheet.columns else INPUT_NAMES:
        logged = sheet.cells(column).mapped(cell_text)
        # A column such as `prompt` or `text` may hold something else, so its cells must show that it has inputs.
        if column == "input" or 2 * len(logged.where(inputs.owner)) > len(logged):
            for number, text in logged.items():
                inputs.refuse_another(known[cases[number]], text, sheet.place(number), column)
    return [case for case in study.cases if case.id in used]


def own_cases(sheet: Sheet, roles: Roles, notes: list[str]) -> list[Case]:
    """Make the cases that the rows describe, and add `notes`. A label in words that groups them is also a tag."""
    if change := Column(sheet, "cluster").change:
        raise InputError(f"{sheet.path}: a case is in one cluster, but {change}.")
    label = Column(sheet, next(iter(roles.having(Role.LABEL)), ""))
    tags = roles.having(Role.TAG) + ([label.name] if label.strays and label.groups_cases() else [])
    ids = sheet.texts("case")
    seen: dict[str, dict[str, str]] = {case: {} for case in dict.fromkeys(ids) if case}
    for name in (name for name in ("cluster", "input", label.name, *tags) if name in sheet.columns):
        for case, text in zip(ids, sheet.texts(name), strict=True):
            if text:
                seen[case].setdefault(name, text)
    clusters = {case: facts.get("cluster", "") for case, facts in seen.items()}
    if apart := namesakes(clusters):
        notes.append(apart_note(apart))
    named = set(clusters.values()).difference(apart)
    cases = []
    for case, facts in seen.items():
        cluster, text, expected = (facts.get(name, "") for name in ("cluster", "input", label.name))
        # Also where no cluster has its id yet, as another table of the run may bring one.
        if not cluster and "cluster" in sheet.columns and case not in named:
            cluster = lone_cluster(case)
        own = {tag: facts[tag] for tag in tags if tag in facts}
        cases.append(make_case(case, cluster, text, expected, own))
    return with_tags_spelt_alike(cases)
