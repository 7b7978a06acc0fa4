"""The study as a run stores it, in which a long text that opens or ends several inputs stands once."""

from collections import defaultdict
from os.path import commonprefix

from msgspec.structs import asdict, replace

from flowassay.records import Study

# In characters. A shorter text would save too little.
_LONG = 256


class Snapshot(Study, frozen=True):
    """`openings` and `endings` have each such text, with the ids of the cases whose input it was cut from."""

    openings: dict[str, list[str]] = {}
    endings: dict[str, list[str]] = {}


def snapshot_of(study: Study) -> Snapshot:
    inputs = {case.id: case.input for case in study.cases if len(case.input) >= _LONG}
    openings = _cut_openings(inputs)
    backwards = {case: text[::-1] for case, text in inputs.items()}
    endings = {text[::-1]: cases for text, cases in _cut_openings(backwards).items()}
    cases = [
        replace(case, input=backwards[case.id][::-1]) if case.id in inputs else case for case in study.cases
    ]
    return Snapshot(**asdict(replace(study, cases=cases)), openings=openings, endings=endings)


def _cut_openings(texts: dict[str, str]) -> dict[str, list[str]]:
    """Cut from the texts each long opening that several have, and give those with their texts' keys."""
    alike = defaultdict(list)
    for key, text in texts.items():
        if len(text) >= _LONG:
            alike[text[:_LONG]].append(key)
    groups = (keys for keys in alike.values() if len(keys) > 1)
    openings = {commonprefix([texts[key] for key in keys]): keys for keys in groups}  # noqa: RUF071 (no paths)
    texts |= {key: texts[key][len(opening) :] for opening, keys in openings.items() for key in keys}
    return openings


def study_in(snapshot: Snapshot) -> Study:
    fields = asdict(snapshot)
    before, after = (
        {case: text for text, cases in fields.pop(name).items() for case in cases}
        for name in ("openings", "endings")
    )
    if before or after:
        fields["cases"] = [
            replace(case, input=before.get(case.id, "") + case.input + after.get(case.id, ""))
            for case in snapshot.cases
        ]
    return Study(**fields)
