"""The tables through which the stage notebooks hand over their results."""

import tempfile
from pathlib import Path

import pandas as pd

from flowassay.errors import InputError
from flowassay.records import digest
from flowassay.report import stages
from flowassay.runs.results import Results
from flowassay.runs.versions import package_version
from flowassay.storage.durable import write_atomically
from flowassay.storage.tables import file_states

HANDOVER = ".stages"
# Programs look for these, so they are published even with no rows.
ALWAYS = {"decision", "trials", "scores", "findings", "deductions", "leaderboard", "comparisons", "stability"}
ALWAYS |= {"pass_k", "tool_calls", "reviews"}
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"


class Tables:
    """The folder in which the stages of one run leave their tables.

    `out` is the notebook's OUT, which a report sets. If it is empty, the folder is under ./.flowassay, and is a
    new one whenever the run, its headline metric or flowassay changes.
    """

    def __init__(self, run: Results, out: str | Path = "") -> None:
        self._parameters = {"RUN": str(run.folder.resolve()), "METRIC": run.chosen_metric}
        self._in_a_report = bool(out)
        state = digest([self._parameters, file_states(run.folder), package_version()])
        self.folder = Path(out or f".flowassay/tables/{state}").resolve()
        (self.folder / HANDOVER).mkdir(parents=True, exist_ok=True)

    def keep(self, **tables: pd.DataFrame) -> None:
        """Store tables under their names, for later stages to read."""
        for name, table in tables.items():
            write_atomically(
                self.folder / HANDOVER / f"{name}.parquet", _with_plain_text(table).to_parquet(index=False)
            )

    def write(self, **tables: pd.DataFrame) -> None:
        """Store tables as `keep` does, and publish those that have rows as CSV files of the report."""
        self.keep(**tables)
        for name, table in tables.items():
            if len(table) or name in ALWAYS:
                table = _with_plain_text(table)
                # A spreadsheet would run such text as a formula.
                for column in table.select_dtypes("str"):
                    table[column] = table[column].str.replace(_FORMULA, r"'\1", regex=True)
                table.to_csv(self.folder / f"{name}.csv", index=False, lineterminator="\r\n")

    def read(self, name: str, stage: str) -> pd.DataFrame:
        """Read a table that a `stage` such as "02_scoring" stored. Outside a report, that is run first if need be."""
        path = self.folder / HANDOVER / f"{name}.parquet"
        if not path.exists() and not self._in_a_report:
            [notebook] = [each for each in stages.find_stages(Path()) if each.stem == stage]
            with stages.kernel() as execute, tempfile.TemporaryDirectory() as scratch:
                execute(
                    notebook,
                    Path(scratch, notebook.name),
                    self._parameters | {"OUT": str(self.folder)},
                    Path.cwd(),
                )
        if not path.exists():
            raise InputError(
                f"{stage} has stored no table {name}. Put that back, or use the bundled notebook."
            )
        return pd.read_parquet(path)


def _with_plain_text(table: pd.DataFrame) -> pd.DataFrame:
    """Parquet has no column of mixed Python objects."""
    return table.astype({column: "str" for column in table if table[column].dtype == object})
