"""Running the stages' cells in this process, which is much quicker than a kernel, to see what they work out."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import matplotlib.pyplot as plt

import flowassay
from flowassay.present import plots

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"
FIRST = ["02_scoring", "04_mcnemar"]


class Stages:
    """`names` has the variables that the last stage left, and `html` all that the stages showed."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.html, self.names = folder, "", {}
        monkeypatch.setattr(plots, "set_matplotlib_formats", lambda *_: None)
        monkeypatch.setattr(plt, "show", lambda: plt.close("all"))
        monkeypatch.setattr("IPython.display.display", self._keep)

    def _keep(self, shown):
        self.html += shown.data

    def __call__(self, run, *names, **parameters):
        """Run these stages, after the two that the others read, and return self."""
        shutil.rmtree(self.folder, ignore_errors=True)
        self.tables = flowassay.Tables(run, self.folder)
        given = {"RUN": str(run.folder), "METRIC": "", "OUT": str(self.folder), **parameters}
        for name in dict.fromkeys([*FIRST, *names]):
            self.names = {}
            with suppress(SystemExit):
                for cell in json.loads((NOTEBOOKS / f"{name}.ipynb").read_text())["cells"]:
                    tags = cell["metadata"].get("tags", ())
                    if cell["cell_type"] == "code" and "nbval-check-output" not in tags:
                        exec(compile("".join(cell["source"]), f"{name}, {cell['id']}", "exec"), self.names)
                    if "parameters" in tags:
                        self.names |= given
        return self

    def __getitem__(self, table):
        return self.tables.read(table, "no stage")
