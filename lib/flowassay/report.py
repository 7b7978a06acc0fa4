"""Running the stage notebooks in sequence, and putting the finished report in place."""

import logging
import os
import shutil
import sys
import tempfile
from pathlib import Path

import papermill
from nbformat import NotebookNode
from traitlets.config import Config

from flowassay.errors import InputError
from flowassay.exports import write_tables
from flowassay.present.page import render_page
from flowassay.results import load

CELL_SECONDS = 1800
WRITTEN = ".flowassay-files"

_PACKAGED = Path(__file__).with_name("notebooks")
NOTEBOOKS = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "notebooks"


def write_report(run: Path, out: Path, metric: str = "") -> Path:
    """The previous report stays whole unless this one succeeds."""
    results = load(run, metric)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".building-", dir=out) as name:
        building = Path(name)
        write_tables(results, building / "tables")
        stages = [
            _execute(notebook, building / "executed", {"RUN": str(run.resolve()), "METRIC": metric})
            for notebook in sorted(NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))
            if not notebook.name.startswith("00")
        ]
        tables = sorted(path.name for path in (building / "tables").iterdir())
        (building / "index.html").write_text(render_page(results, stages, tables), encoding="utf-8")
        _publish(building, out)
    return out / "index.html"


def _execute(notebook: Path, folder: Path, parameters: dict[str, str]) -> NotebookNode:
    print(f"Running {notebook.name}", file=sys.stderr)
    folder.mkdir(exist_ok=True)
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"
    logging.getLogger("papermill").setLevel(logging.ERROR)
    try:
        with tempfile.TemporaryDirectory() as private:
            # Sockets in a private folder, so that other users of the machine cannot listen to the kernel.
            sockets = Config({"KernelManager": {"transport": "ipc", "ip": f"{private}/kernel"}})
            return papermill.execute_notebook(
                str(notebook),
                str(folder / notebook.name),
                parameters,
                kernel_name="python3",
                progress_bar=False,
                request_save_on_cell_execute=False,
                execution_timeout=CELL_SECONDS,
                config=sockets,
                extra_arguments=["--IPKernelApp.log_level=CRITICAL", "--HistoryManager.enabled=False"],
            )
    except papermill.PapermillExecutionError as error:
        raise InputError(f"{notebook}, cell {error.cell_index}: {error.ename}: {error.evalue}") from None


def _publish(building: Path, out: Path) -> None:
    """Files of an earlier report that this one lacks are removed. Nothing else in `out` is touched."""
    made = sorted(path.relative_to(building).as_posix() for path in building.rglob("*") if path.is_file())
    listing = out / WRITTEN
    earlier = set(listing.read_text(encoding="utf-8").splitlines()) if listing.exists() else set()
    for path in [*out.glob("tables/*.csv"), *out.glob("executed/*.ipynb")]:
        if path.relative_to(out).as_posix() in earlier - set(made):
            path.unlink()
    for name in made:
        (out / name).parent.mkdir(exist_ok=True)
        shutil.move(building / name, out / name)
    listing.write_text("\n".join(made), encoding="utf-8")
