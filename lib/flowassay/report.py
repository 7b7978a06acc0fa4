"""Writing a run's report, and putting it in place only when it is whole."""

import hashlib
import shutil
import sys
import tempfile
from pathlib import Path

import msgspec

from flowassay import stages, store
from flowassay.errors import InputError
from flowassay.records import Record

RECEIPT = ".flowassay-report.json"
PAGE = "index.html"


class Receipt(Record, frozen=True):
    """What a report was made from, the files that are its own, and what the index of reports says of it."""

    inputs: str = ""
    files: list[str] = []
    name: str = ""
    verdict: list[str] = []
    warnings: list[str] = []
    origin: str = ""


def read_receipt(out: Path) -> Receipt:
    try:
        return msgspec.json.decode((out / RECEIPT).read_bytes(), type=Receipt)
    except (OSError, ValueError):
        return Receipt()


def _inputs(run: Path, notebooks: list[Path], metric: str) -> str:
    code = [path for path in Path(__file__).parent.rglob("*") if path.suffix not in (".pyc", ".gz", ".jsonl")]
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
    if not force and earlier.inputs == inputs and all((out / name).is_file() for name in earlier.files):
        return False
    if (out / PAGE).exists() and PAGE not in earlier.files and b"flowassay" not in (out / PAGE).read_bytes():
        raise InputError(f"{out / PAGE}: this is not a flowassay report. Choose another folder.")
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".building-", dir=out) as name:
        building = Path(name).resolve()
        receipt = _build(run, metric, found, building)
        made = sorted(path.relative_to(building).as_posix() for path in building.rglob("*") if path.is_file())
        (building / RECEIPT).write_bytes(
            msgspec.json.encode(msgspec.structs.replace(receipt, inputs=inputs, files=made))
        )
        _publish(building, out, made, earlier.files)
    return True


def _build(run: Path, metric: str, notebooks: list[Path], folder: Path) -> Receipt:
    with stages.kernel() as execute:
        from flowassay.exports import write_tables
        from flowassay.present import browser, page, verdict
        from flowassay.present.decision import decision_of
        from flowassay.results import load

        results = load(run, metric)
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


def _publish(building: Path, out: Path, made: list[str], earlier: list[str]) -> None:
    """Files of an earlier report that this one lacks are removed. Nothing else in `out` is touched."""
    for name in [*made, RECEIPT]:
        (out / name).parent.mkdir(exist_ok=True)
        shutil.move(building / name, out / name)
    for path in out.glob("*/*"):
        if path.relative_to(out).as_posix() in set(earlier) - set(made):
            path.unlink()


def write_index(folder: Path) -> Path:
    """A page that leads to the verdict of every report in the folder."""
    from flowassay.present.templates import render

    if read_receipt(folder).files:
        raise InputError(f"{folder}: this is one report. Name the folder that holds it.")
    receipts = {path.parent.name: read_receipt(path.parent) for path in sorted(folder.glob(f"*/{RECEIPT}"))}
    if not receipts:
        raise InputError(f"{folder}: there is no report in this folder.")
    content, page = render("reports.html", receipts=receipts).encode(), folder / PAGE
    if page.exists() and b"flowassay" not in page.read_bytes():
        raise InputError(f"{page}: this is not flowassay's page, so it is left alone.")
    if not page.exists() or page.read_bytes() != content:
        store.write_atomically(page, content)
    return page
