"""What long and wide tables share: their rows' keys, and the cases that they describe."""

from flowassay.errors import InputError, quote, suggest
from flowassay.importers.columns import Roles
from flowassay.importers.imported import labelled
from flowassay.inputs.sheets import Sheet, cell_text
from flowassay.records import Case, Study, TrialKey
from flowassay.study.cases import with_tags_spelt_alike


def keys_of(sheet: Sheet, repeats: dict[int, float | None]) -> dict[int, TrialKey]:
    """Each row's case, arm and repeat, which no other row may have."""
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
    known = {case.id: case for case in study.cases}
    used = set()
    for number, row in sheet.rows.items():
        if (name := cell_text(row["case"])) not in known:
            raise InputError(
                f"{sheet.place(number)}: the study has no case {quote(name)}. {suggest(name, known)}"
            )
        used.add(name)
    return [case for case in study.cases if case.id in used]


def own_cases(sheet: Sheet, roles: Roles) -> list[Case]:
    seen: dict[str, dict[str, str]] = {}
    columns = [column for column in ("cluster", "input", roles.label, *roles.tags) if column in sheet.columns]
    for number, row in sheet.rows.items():
        name = cell_text(row["case"])
        facts = seen.setdefault(name, {})
        for column in columns:
            if column in row and column not in facts:
                facts[column] = cell_text(row[column])
        if "cluster" in row and facts["cluster"].casefold() != cell_text(row["cluster"]).casefold():
            raise InputError(
                f"{sheet.place(number)}: case {quote(name)} is in the cluster {quote(facts['cluster'])} above."
            )
    cases = [
        Case(
            id=name,
            cluster=facts.get("cluster", name),
            input=facts.get("input", ""),
            expected=labelled(facts.get(roles.label, "")),
            tags={tag: facts[tag] for tag in roles.tags if tag in facts},
        )
        for name, facts in seen.items()
    ]
    return with_tags_spelt_alike(cases)
