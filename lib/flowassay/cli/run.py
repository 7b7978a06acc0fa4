"""The `flowassay run` command."""

import argparse
import math
import sys
from pathlib import Path
from typing import Any

from flowassay.cli.declaring import command


def add_commands(commands: Any) -> None:
    run = command(commands, "run", _run, "STUDY")
    run.add_argument("--run", required=True, type=Path, help="the run folder")
    run.add_argument(
        "--dry-run", action="store_true", help="estimate calls, tokens and cost, and make no call"
    )
    run.add_argument(
        "--max-cost",
        type=_dollars,
        metavar="DOLLARS",
        help="stop once this run folder has cost so much in all; overrides the study's max_cost",
    )


def _dollars(text: str) -> float:
    try:
        amount = float(text.removeprefix("$"))
    except ValueError:
        amount = math.nan
    if not 0 < amount < math.inf:
        raise argparse.ArgumentTypeError(f"give an amount of dollars above 0, such as 2.50, not {text!r}")
    return amount


def _run(options: argparse.Namespace) -> int:
    """Sample the trials that the run lacks, and say what to ship."""
    import asyncio

    from msgspec.structs import replace

    from flowassay.estimates import estimate
    from flowassay.kinds.table import load_study
    from flowassay.runs.sampling import sample

    study = load_study(options.study)
    if options.max_cost:
        study = replace(study, max_cost=options.max_cost)
    if options.dry_run:
        print(estimate(study, options.run))
        return 0
    outcome = asyncio.run(sample(study, options.run))
    print(outcome, file=sys.stderr if outcome.missing else sys.stdout)

    from flowassay.api import load
    from flowassay.present.decision import decision_of

    print(decision_of(load(options.run)))
    return int(bool(outcome.missing))
