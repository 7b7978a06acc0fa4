"""Writing a run's report, and the page that leads to several."""

import hashlib
import re
import sys
from pathlib import Path

from msgspec.structs import replace

import flowassay
from flowassay.errors import InputError
from flowassay.inputs.files import in_the_way
from flowassay.report import publishing, stages
from flowassay.report.publishing import PAGE, RECEIPT, Receipt, content_digest, read_receipt
from flowassay.storage import store

_SEAL = re.compile(rb"<!-- flowassay index (\w+) -->")
# The index of flowassay 0.1 has no seal, and is known by its markup.
_UNSEALED_INDEX = re.compile(
    rb'<title>flowassay reports</title>\s*<style>.*</style>\s*</head>\s*<body>\s*<main class="alone flowassay">',
    re.S,
)


def _inputs(run: Path, notebooks: list[Path], metric: str) -> str:
    code = [
        path
        for path in Path(flowassay.__file__).parent.rglob("*")
        if path.suffix not in (".pyc", ".gz", ".jsonl")
    ]
    beside = [path for folder in {each.parent for each in notebooks} for path in folder.glob("*.py")]
    summed = hashlib.sha256(metric.encode())
    for path in [*sorted(run.glob("[!.]*")), *notebooks, *sorted(beside), *sorted(code)]:
        if path.is_file():
            with path.open("rb") as file:
                summed.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return summed.hexdigest()


def write_report(
    run: Path, out: Path, metric: str = "", notebooks: Path | None = None, force: bool = False
) -> bool:
    """Whether anything had to be done. The previous report stays whole unless this one succeeds."""
    store.read_snapshot(run)
    found, earlier = stages.find_stages(notebooks), read_receipt(out)
    inputs = _inputs(run, found, metric)
    certain = [PAGE, "tables/scores.csv", *(f"executed/{each.name}" for each in found)]
    publishing.refuse_others_files(out, certain)
    publishing.remove_abandoned(out)
    if not force and earlier.inputs == inputs and all((out / name).is_file() for name in earlier.files):
        return False
    with publishing.building_in(out) as building:
        receipt = _build(run, metric, found, building)
        publishing.publish(building, out, replace(receipt, inputs=inputs))
    return True


def _build(run: Path, metric: str, notebooks: list[Path], folder: Path) -> Receipt:
    with stages.kernel() as execute:
        from flowassay.present import browser, page, verdict
        from flowassay.present.decision import decision_of
        from flowassay.report.exports import write_tables
        from flowassay.runs.results import Results

        results = Results(run, metric)
        write_tables(results, folder / "tables")
        (folder / "executed").mkdir()
        executed = {}
        for notebook in notebooks:
            print(f"Running {notebook.name}", file=sys.stderr)
            parameters = {"RUN": str(run.resolve()), "METRIC": metric}
            executed[notebook.name] = execute(notebook, folder / "executed" / notebook.name, parameters)
    tables = sorted(path.name for path in (folder / "tables").iterdir())
    ordered = {stages.LAST: executed[stages.LAST]} | executed
    markup = page.render_page(results, ordered, tables, browser.write_data(results, folder))
    (folder / PAGE).write_text(markup, encoding="utf-8")
    decision = decision_of(results)
    return Receipt(
        name=results.study.name,
        verdict=[decision.reason],
        warnings=decision.warnings,
        origin=verdict.origin(results)[0],
    )


def write_index(folder: Path) -> Path:
    """A page that leads to the verdict of every report in the folder."""
    from flowassay.present.templates import render

    if read_receipt(folder).files:
        raise InputError(f"{folder}: this is one report. Name the folder that holds it.")
    receipts = {path.parent.name: read_receipt(path.parent) for path in sorted(folder.glob(f"*/{RECEIPT}"))}
    if not receipts:
        raise InputError(f"{folder}: there is no report in this folder.")
    content, page = render("reports.html", receipts=receipts).encode(), folder / PAGE
    if in_the_way(page) and not _is_our_index(page):
        raise InputError(
            f"{page}: flowassay did not write this page, or it has been edited, so it is left alone."
        )
    content += f"<!-- flowassay index {content_digest(content)} -->".encode()
    if not page.exists() or page.read_bytes() != content:
        store.write_atomically(page, content)
    return page


def _is_our_index(page: Path) -> bool:
    content = page.read_bytes() if page.is_file() and not page.is_symlink() else b""
    if seal := _SEAL.search(content):
        return seal[1].decode() == content_digest(content.replace(seal[0], b""))
    return bool(_UNSEALED_INDEX.search(content))
