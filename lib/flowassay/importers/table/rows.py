"""What long and wide tables share: their rows' keys, and the cases that they describe."""

from flowassay.errors import InputError, quote, suggest
from flowassay.importers.imported import make_case
from flowassay.importers.sameinput import StudyInputs
from flowassay.importers.table.columns import Column, Role, Roles
from flowassay.inputs.sheets import Sheet, cell_text
from flowassay.records import Case, Study, TrialKey
from flowassay.study.cases import INPUT_NAMES, with_tags_spelt_alike


def keys_of(sheet: Sheet, repeats: dict[int, float | None]) -> dict[int, TrialKey]:
    """Give each row's case, arm and repeat, which no other row may have."""
    first_row: dict[TrialKey, int] = {}
    spellings: dict[str, str] = {}
    for number, row in sheet.rows.items():
        repeat = repeats.get(number) if "repeat" in row else 1
        if repeat is None or repeat != int(repeat) or not 0 <= repeat < 2**53:
            raise InputError(
                f"{sheet.place(number)}: repeat must be a whole number, not {quote(row['repeat'])}."
            )
        case, arm = cell_text(row["case"]), cell_text(row.get("arm"))
        if (earlier := first_row.setdefault((case, arm, int(repeat)), number)) != number:
            hint = "" if "repeat" in row else ' Add a "repeat" column, or name one with --column repeat=NAME.'
            of_arm = f", arm {quote(arm)}" if arm else ""
            raise InputError(
                f"{sheet.place(number)}: case {quote(case)}{of_arm}, repeat {int(repeat)} "
                f"is also on {sheet.row_word} {earlier}.{hint}"
            )
        if (spelt := spellings.setdefault(arm.casefold(), arm)) != arm:
            raise InputError(f"{sheet.place(number)}: the arm {quote(arm)} is spelt {quote(spelt)} above.")
    return {number: key for key, number in first_row.items()}


def study_cases(sheet: Sheet, study: Study) -> list[Case]:
    """Pick the study's cases that the rows name, and refuse a row that answers another input."""
    known = {case.id: case for case in study.cases}
    used = {cell_text(cell): number for number, cell in sheet.cells("case").items()}
    if name := next((name for name in used if name not in known), None):
        place = sheet.place(used[name])
        raise InputError(f"{place}: the study has no case {quote(name)}. {suggest(name, known)}")
    inputs = StudyInputs(study)
    for column in ("input",) if "input" in sheet.columns else INPUT_NAMES:
        logged = {number: cell_text(cell) for number, cell in sheet.cells(column).items()}
        # A column such as `prompt` or `text` may hold something else, so its cells must show that it has inputs.
        if column == "input" or 2 * sum(bool(inputs.owner(text)) for text in logged.values()) > len(logged):
            for number, text in logged.items():
                case = known[cell_text(sheet.rows[number]["case"])]
                inputs.refuse_another(case, text, sheet.place(number), column)
    return [case for case in study.cases if case.id in used]


def own_cases(sheet: Sheet, roles: Roles) -> list[Case]:
    """Make the cases that the rows describe. A label in words that groups them is also a tag."""
    if change := Column(sheet, "cluster").change:
        raise InputError(f"{sheet.path}: a case is in one cluster, but {change}.")
    label = Column(sheet, next(iter(roles.having(Role.LABEL)), ""))
    tags = roles.having(Role.TAG) + ([label.name] if label.strays and label.groups_cases() else [])
    seen: dict[str, dict[str, str]] = {}
    columns = [name for name in ("cluster", "input", label.name, *tags) if name in sheet.columns]
    for row in sheet.rows.values():
        facts = seen.setdefault(cell_text(row["case"]), {})
        facts |= {name: cell_text(row[name]) for name in columns if name in row and name not in facts}
    cases = []
    for case, facts in seen.items():
        cluster, text, expected = (facts.get(name, "") for name in ("cluster", "input", label.name))
        own = {tag: facts[tag] for tag in tags if tag in facts}
        cases.append(make_case(case, cluster, text, expected, own))
    return with_tags_spelt_alike(cases)
