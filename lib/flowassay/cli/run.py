"""The `flowassay run` command."""

import argparse
import sys
from pathlib import Path
from typing import Any

from flowassay.cli.declaring import command


def add_commands(commands: Any) -> None:
    run = command(commands, "run", _run, "STUDY")
    run.add_argument("--run", required=True, type=Path, help="the run folder")
    run.add_argument("--dry-run", action="store_true", help="count the calls and make none")


def _run(options: argparse.Namespace) -> int:
    """Sample the trials that the run lacks."""
    import asyncio

    from flowassay.kinds import load_study
    from flowassay.sampling import missing_cells, sample

    study = load_study(options.study)
    if options.dry_run:
        cells = missing_cells(study, options.run)
        calls = sum(1 + bool(arm.reviewer) for _, arm, _ in cells)
        exact = not any(arm.procedure or (arm.defence and arm.defence.repairs) for _, arm, _ in cells)
        caveat = "" if exact else ", before repairs, tools and chunking"
        print(f"Trials missing: {len(cells):,}; calls needed: {calls:,}{caveat}. No call was made.")
        return 0
    outcome = asyncio.run(sample(study, options.run))
    print(outcome, file=sys.stderr if outcome.missing else sys.stdout)
    return int(bool(outcome.missing))
