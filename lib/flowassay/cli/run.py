"""The `flowassay run` command."""

import argparse
import math
import sys
from pathlib import Path

from flowassay.cli.declaring import RUN_FOLDER, argument, command


def _dollars(text: str) -> float:
    try:
        amount = float(text.removeprefix("$"))
    except ValueError:
        amount = math.nan
    if not 0 < amount < math.inf:
        raise argparse.ArgumentTypeError(f"give an amount of dollars above 0, such as 2.50, not {text!r}")
    return amount


@command("run", "STUDY")
@RUN_FOLDER
@argument("--dry-run", "estimate calls, tokens and cost, and make no call", action="store_true")
@argument(
    "--race", "stop sampling the arms that cannot win, and stop once it is decided", action="store_true"
)
@argument(
    "--max-cost",
    "stop once this run folder has cost so much in all; overrides the study's max_cost",
    type=_dollars,
    metavar="DOLLARS",
)
def _run(study: Path, run: Path, dry_run: bool, race: bool, max_cost: float | None) -> int:
    """Sample the trials that the run lacks, and say what to ship."""
    import asyncio
    import dataclasses

    from msgspec.structs import replace

    from flowassay.estimates import estimate
    from flowassay.kinds.table import load_study
    from flowassay.present.sampling import sample

    loaded = load_study(study)
    if max_cost:
        loaded = replace(loaded, max_cost=max_cost)
    if dry_run:
        found = estimate(loaded, run)
        if race:
            from flowassay.present.race import race_estimate

            found = dataclasses.replace(found, race=tuple(race_estimate(loaded, run)))
        print(found)
        return 0
    outcome = asyncio.run(sample(loaded, run, race=race))
    print(outcome, file=sys.stderr if outcome.missing else sys.stdout)

    from flowassay.api import load
    from flowassay.present.decision import decision_of

    print(decision_of(load(run)))
    return int(bool(outcome.missing))
