"""The `flowassay import` command."""

import argparse
from pathlib import Path
from typing import Any

from flowassay.cli.declaring import command
from flowassay.errors import InputError
from flowassay.importers import FORMATS


def add_commands(commands: Any) -> None:
    bring = command(commands, "import", _import)
    bring.add_argument("sources", metavar="SOURCE", nargs="+", type=Path)
    bring.add_argument("--format", required=True, choices=FORMATS)
    bring.add_argument("--run", required=True, type=Path, help="the run folder")
    bring.add_argument("--arm", action="append", default=[], help="the arm's name, once for each source")
    bring.add_argument("--study", type=Path, help="score the outputs with this study")
    bring.add_argument("--column", action="append", default=[], metavar="OURS=THEIRS", help="as in arm=Model")
    bring.add_argument("--lower-is-better", action="append", default=[], metavar="METRIC")


def _import(options: argparse.Namespace) -> None:
    """Make a run from results that were produced elsewhere."""
    from flowassay.importers.formats import import_sources
    from flowassay.kinds import load_study

    if malformed := [pair for pair in options.column if "=" not in pair]:
        raise InputError(f"--column takes OURS=THEIRS, as in arm=Model, not {malformed[0]}.")
    columns = dict(pair.split("=", 1) for pair in options.column)
    study = load_study(options.study) if options.study else None
    said = import_sources(
        options.sources, options.format, options.run, study, options.arm, columns, options.lower_is_better
    )
    print(*said, sep="\n")
