"""Writing a run's report."""

import hashlib
import shutil
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from flowassay.errors import InputError
from flowassay.report import publishing, stages
from flowassay.report.publishing import EXTRACT, PAGE, Receipt, read_receipt
from flowassay.runs.versions import package_version
from flowassay.storage import store
from flowassay.work.progress import progress


def _inputs(run: Path, notebooks: list[Path], metric: str) -> str:
    beside = [path for folder in {each.parent for each in notebooks} for path in folder.glob("*.py")]
    summed = hashlib.sha256(f"{package_version()} {metric}".encode())
    for path in [*sorted(run.glob("[!.]*")), *notebooks, *sorted(beside)]:
        if path.is_file():
            with path.open("rb") as file:
                summed.update(path.name.encode() + hashlib.file_digest(file, "sha256").digest())
    return summed.hexdigest()


def write_report(
    run: Path, out: Path, metric: str = "", notebooks: Path | None = None, force: bool = False
) -> bool:
    """Write a run's report, and return whether anything had to be done.

    The previous report stays whole unless this one succeeds.
    """
    store.read_snapshot(run)
    found, earlier = stages.find_stages(notebooks), read_receipt(out)
    if outdated := next(filter(stages.is_outdated, found), None):
        raise InputError(
            f"{outdated}: this notebook is from an earlier flowassay. Run `flowassay upgrade {outdated.parent}`, "
            "which puts in the new ones and keeps those that you edited."
        )
    inputs = _inputs(run, found, metric)
    certain = [PAGE, "tables/scores.csv", *(f"executed/{each.name}" for each in found)]
    publishing.refuse_others_files(out, certain)
    publishing.remove_abandoned(out)
    if not force and earlier.inputs == inputs and all((out / name).is_file() for name in earlier.files):
        return False
    with publishing.building_in(out) as building:
        receipt = _build(run, metric, found, building)
        if (out.parent / publishing.INDEX_STYLE).exists():
            publishing.lead_back(building / PAGE)
        publishing.publish(building, out, replace(receipt, inputs=inputs))
    return True


def _build(run: Path, metric: str, notebooks: list[Path], folder: Path) -> Receipt:
    with stages.kernel() as execute, ExitStack() as beside:
        from flowassay.analysis.history import extract_of
        from flowassay.present import browser, page, sentences
        from flowassay.report.figures import write_figures
        from flowassay.report.tables import HANDOVER, Tables
        from flowassay.runs.details import Details

        (folder / "executed").mkdir()
        parameters = {"RUN": str(run.resolve()), "METRIC": metric, "OUT": str(folder / "tables")}
        executed = {}
        # Grading shows its progress here, and this process would only wait while the notebooks run.
        before = Details(run, metric).grade()
        writing = beside.enter_context(browser.writing_data(before, folder))
        for notebook in progress(notebooks, "Running the notebooks", "stages", slow=True):
            copy = folder / "executed" / notebook.name
            executed[notebook.name] = execute(notebook, copy, parameters, notebook.resolve().parent)
        parts = writing.result()
    results = Details(run, metric)
    tables = Tables(results, folder / "tables")
    edited = tables.edited_scores()
    # A stage has changed the scores or added a scorer, or more has been sampled.
    if edited is not None or results.version != before.version:
        shutil.rmtree(folder / "trials", ignore_errors=True)
        parts = browser.write_data(results, folder, edited)
    decision, warnings = (tables.read(name, "04_mcnemar") for name in ("decision", "warnings"))
    (folder / EXTRACT).write_bytes(extract_of(results, tables.read("scores", "02_scoring")))
    shutil.rmtree(tables.folder / HANDOVER)
    names = sorted(path.name for path in tables.folder.iterdir())
    chapters = {stages.LAST: executed[stages.LAST]} | executed
    markup = page.render_page(results, chapters, names, parts, write_figures(chapters, folder))
    (folder / PAGE).write_text(markup, encoding="utf-8")
    return Receipt(
        name=results.study.name,
        decision=" ".join(decision["decision"]),
        verdict=list(decision["reason"]),
        warnings=list(warnings["reason"]),
        origin=sentences.origin(results)[0],
    )
