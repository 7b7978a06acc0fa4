"""The `flowassay import` command."""

import argparse
from importlib import import_module
from pathlib import Path
from typing import Any

from flowassay.cli.declaring import command
from flowassay.errors import InputError

FORMATS = ("table", "chat2workflow", "tau-bench", "inspect", "promptfoo")


def add_commands(commands: Any) -> None:
    bring = command(commands, "import", _import, "SOURCE")
    bring.add_argument("--format", required=True, choices=FORMATS)
    bring.add_argument("--run", required=True, type=Path, help="the run folder")
    bring.add_argument("--study", type=Path, help="score a table's output column with this study")
    bring.add_argument("--column", action="append", default=[], metavar="OURS=THEIRS", help="as in arm=Model")
    bring.add_argument("--lower-is-better", action="append", default=[], metavar="METRIC")


def _import(options: argparse.Namespace) -> None:
    """Make a run from results that were produced elsewhere."""
    from flowassay.importers.merging import save
    from flowassay.kinds import load_study
    from flowassay.sheets import column_key

    if malformed := [pair for pair in options.column if "=" not in pair]:
        raise InputError(f"--column takes OURS=THEIRS, as in arm=Model, not {malformed[0]}.")
    columns = dict(pair.split("=", 1) for pair in options.column)
    study = load_study(options.study) if options.study else None
    imported = import_module(f"flowassay.importers.{options.format.replace('-', '_')}").read(
        options.source, study, columns
    )
    save(imported, options.run, study, tuple(map(column_key, options.lower_is_better)))
    arms, cases = ({getattr(trial, field) for trial in imported.trials} for field in ("arm", "case"))
    print(
        f"Imported into {options.run}. Trials: {len(imported.trials):,}; arms: {len(arms)}; cases: {len(cases):,}."
    )
