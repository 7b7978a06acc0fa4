"""The tables through which the stage notebooks hand over their results."""

import tempfile
from itertools import chain, count
from pathlib import Path

import pandas as pd

from flowassay.errors import InputError
from flowassay.present.display import with_index
from flowassay.records import digest
from flowassay.report import stages
from flowassay.report.csvfiles import write_csv
from flowassay.runs.results import Results
from flowassay.runs.versions import package_version
from flowassay.storage.durable import write_atomically
from flowassay.storage.tables import file_states, read_table

HANDOVER = ".stages"
# Names the version of the run whose own scores a table is, so that later stages need not hold a second copy.
_OWN = ".own"
# Programs look for these, so they are published even with no rows.
ALWAYS = {"decision", "trials", "scores", "findings", "deductions", "leaderboard", "comparisons", "stability"}
ALWAYS |= {"pass_k", "tool_calls", "reviews"}


class Tables:
    """The folder in which the stages of one run leave their tables.

    `out` is the notebook's OUT, which a report sets. If it is empty, the folder is under ./.flowassay, and is a
    new one whenever the run, its headline metric or flowassay changes.
    """

    def __init__(self, run: Results, out: str | Path = "") -> None:
        self._parameters = {"RUN": str(run.folder.resolve()), "METRIC": run.chosen_metric}
        self._run, self._in_a_report = run, bool(out)
        self._names: dict[str, str] = {}
        state = digest([self._parameters, file_states(run.folder), package_version()])
        self.folder = Path(out or f".flowassay/tables/{state}").resolve()
        (self.folder / HANDOVER).mkdir(parents=True, exist_ok=True)

    def _path(self, name: str) -> Path:
        return self.folder / HANDOVER / f"{name}.parquet"

    def _free_name(self, name: str) -> str:
        """A chapter that was copied from a stage must not replace that stage's tables."""
        if self._in_a_report and name not in self._names:
            choices = chain([name], (f"{name}_{number}" for number in count(2)))
            self._names[name] = next(each for each in choices if not self._path(each).exists())
        return self._names.get(name, name)

    def keep(self, **tables: pd.DataFrame) -> None:
        """Store tables under their names, for later stages to read. One that is taken gets a number."""
        for name, table in tables.items():
            path, table = self._path(self._free_name(name)), _plain(table)
            path.with_suffix(_OWN).unlink(missing_ok=True)
            write_atomically(path, table.to_parquet(index=False))
            if name == "scores" and table.equals(self._run.unedited_scores):
                path.with_suffix(_OWN).write_text(self._run.version)

    def write(self, **tables: pd.DataFrame) -> None:
        """Store tables as `keep` does, and publish those that have rows as CSV files of the report."""
        self.keep(**tables)
        for name, table in tables.items():
            if len(table) or name in ALWAYS:
                write_csv(_plain(table), self.folder / f"{self._free_name(name)}.csv")

    def read(self, name: str, stage: str) -> pd.DataFrame:
        """Read a table that a `stage` such as "02_scoring" stored. Outside a report, that is run first if need be."""
        path, scores = self._path(name), self._path("scores")
        is_stale = path.exists() and scores.exists() and path.stat().st_mtime_ns < scores.stat().st_mtime_ns
        if not self._in_a_report and (is_stale or not path.exists()):
            [notebook] = [each for each in stages.find_stages(Path()) if each.stem == stage]
            with stages.kernel() as execute, tempfile.TemporaryDirectory() as scratch:
                execute(notebook, Path(scratch, notebook.name), self._parameters, Path.cwd())
        if not path.exists():
            raise InputError(
                f"{stage} has stored no table {name}. Put that back, or use the bundled notebook."
            )
        return self._run.unedited_scores.copy(deep=False) if self._is_the_runs(path) else read_table(path)

    def _is_the_runs(self, path: Path) -> bool:
        return (own := path.with_suffix(_OWN)).exists() and own.read_text() == self._run.version

    def edited_scores(self) -> pd.DataFrame | None:
        """Read the scores that the scoring stage stored, unless they are the run's own."""
        path = self._path("scores")
        return read_table(path) if path.exists() and not self._is_the_runs(path) else None


def _plain(table: pd.DataFrame) -> pd.DataFrame:
    """Make a named index into columns, and Python objects into text, as Parquet has no mixed types."""
    table = with_index(table)
    return table.astype({column: "str" for column in table if table[column].dtype == object})
