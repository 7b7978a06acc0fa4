"""The commands for studies, runs and ratings."""

import argparse
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

from flowassay.cli.declaring import command
from flowassay.errors import InputError

FORMATS = ("table", "chat2workflow")


def add_commands(commands: Any) -> None:
    run = command(commands, "run", _run, "STUDY")
    run.add_argument("--run", required=True, type=Path, help="the run folder")
    run.add_argument("--dry-run", action="store_true", help="count the calls and make none")

    bring = command(commands, "import", _import, "SOURCE")
    bring.add_argument("--format", required=True, choices=FORMATS)
    bring.add_argument("--run", required=True, type=Path, help="the run folder")
    bring.add_argument("--study", type=Path, help="score a table's output column with this study")
    bring.add_argument("--column", action="append", default=[], metavar="OURS=THEIRS", help="as in arm=Model")
    bring.add_argument("--lower-is-better", action="append", default=[], metavar="METRIC")

    report = command(commands, "report", _report, "RUN")
    report.add_argument("--out", required=True, type=Path, help="the folder for index.html and tables/")
    report.add_argument("--metric", default="", help="the metric that the verdict leads with")

    validate = command(commands, "validate", _validate, "STUDY")
    validate.add_argument("--name", action="store_true", help="print only the study's name, fit for a folder")

    command(commands, "schema", _schema, "STUDY")
    command(commands, "pack", _pack, "RUN").add_argument(
        "--out", required=True, type=Path, help="the folder for the copy"
    )

    sheet = command(commands, "export-ratings", _export_ratings, "RUN")
    sheet.add_argument("--out", required=True, type=Path, help="the .xlsx file to write")
    sheet.add_argument("--size", type=int, help="rate this many answers, not all")
    sheet.add_argument(
        "--arbitration", action="store_true", help="only the answers with a gap over 10 points"
    )

    rated = command(commands, "import-ratings", _import_ratings, "SHEET")
    rated.add_argument("--run", required=True, type=Path, help="the run folder")
    rated.add_argument("--rater", required=True, help="who filled in the sheet")
    rated.add_argument("--arbitration", action="store_true", help="these values stand in place of all others")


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


def _import(options: argparse.Namespace) -> None:
    """Make a run from results that were produced elsewhere."""
    from flowassay.importers.merging import save
    from flowassay.kinds import load_study
    from flowassay.sheets import column_key

    if malformed := [pair for pair in options.column if "=" not in pair]:
        raise InputError(f"--column takes OURS=THEIRS, as in arm=Model, not {malformed[0]}.")
    columns = dict(pair.split("=", 1) for pair in options.column)
    study = load_study(options.study) if options.study else None
    imported = import_module(f"flowassay.importers.{options.format}").read(options.source, study, columns)
    save(imported, options.run, study, tuple(map(column_key, options.lower_is_better)))
    arms, cases = ({getattr(trial, field) for trial in imported.trials} for field in ("arm", "case"))
    print(
        f"Imported into {options.run}. Trials: {len(imported.trials):,}; arms: {len(arms)}; cases: {len(cases):,}."
    )


def _report(options: argparse.Namespace) -> None:
    """Run the notebooks on a run and write the HTML report. No model is called."""
    from flowassay.report import write_report

    print(write_report(options.run, options.out, options.metric))


def _validate(options: argparse.Namespace) -> int:
    """Check a study file, its cases, and the strength of their tests."""
    import re

    from flowassay.kinds import kind_of, load_study

    study = load_study(options.study)
    if options.name:
        print(re.sub(r"[^\w-]+", "-", study.name).strip("-") or "study")
        return 0
    scorer = kind_of(study).scorer(study.settings)
    spots = [f"{case.id}: {spot}" for case in study.cases for spot in scorer.blind_spots(case)]
    print(*spots, f"{study.name} is valid. Cases: {len(study.cases):,}; arms: {len(study.arms)}; "
          f"repeats: {study.repeats}; blind spots: {len(spots)}.", sep="\n")  # fmt: skip
    return int(bool(spots))


def _schema(options: argparse.Namespace) -> None:
    """Print the JSON Schema that a study's answers must meet."""
    import json

    from flowassay.kinds import kind_of, load_study

    study = load_study(options.study)
    print(json.dumps(kind_of(study).scorer(study.settings).schema(), indent=1, ensure_ascii=False))


def _pack(options: argparse.Namespace) -> None:
    """Copy a run with its trials compressed."""
    from flowassay.store import pack

    pack(options.run, options.out)


def _export_ratings(options: argparse.Namespace) -> None:
    """Write a blinded, shuffled sheet of answers for people to rate."""
    from flowassay.ratings import export_sheet

    count = export_sheet(options.run, options.out, options.size, options.arbitration)
    print(f"Answers to rate: {count:,}, in {options.out}.")


def _import_ratings(options: argparse.Namespace) -> None:
    """Read a filled-in rating sheet back into its run."""
    from flowassay.ratings import import_sheet

    print(f"Answers rated: {import_sheet(options.sheet, options.run, options.rater, options.arbitration):,}.")
