"""The commands for rating and review sheets."""

import argparse
from pathlib import Path
from typing import Any

from flowassay.cli.declaring import add_encoding, command


def add_commands(commands: Any) -> None:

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
    add_encoding(rated)

    failures = command(commands, "export-reviews", _export_reviews, "RUN")
    failures.add_argument("--out", required=True, type=Path, help="the .xlsx file to write")
    failures.add_argument("--size", type=int, help="review this many trials, not all")

    reviewed = command(commands, "import-reviews", _import_reviews, "SHEET")
    reviewed.add_argument("--run", required=True, type=Path, help="the run folder")
    reviewed.add_argument("--reviewer", required=True, help="who filled in the sheet")
    add_encoding(reviewed)


def _export_reviews(options: argparse.Namespace) -> None:
    """Write a blinded, shuffled sheet of an agent's failed trials for people to trace."""
    from flowassay.raters.reviews import export_sheet

    print(f"Trials to review: {export_sheet(options.run, options.out, options.size):,}, in {options.out}.")


def _import_reviews(options: argparse.Namespace) -> None:
    """Read a filled-in review sheet back into its run."""
    from flowassay.raters.reviews import import_sheet

    count = import_sheet(options.sheet, options.run, options.reviewer, options.encoding)
    print(f"Trials reviewed: {count:,}.")


def _export_ratings(options: argparse.Namespace) -> None:
    """Write a blinded, shuffled sheet of answers for people to rate."""
    from flowassay.raters.ratings import export_sheet

    count = export_sheet(options.run, options.out, options.size, options.arbitration)
    print(f"Answers to rate: {count:,}, in {options.out}.")


def _import_ratings(options: argparse.Namespace) -> None:
    """Read a filled-in rating sheet back into its run."""
    from flowassay.raters.ratings import import_sheet

    count = import_sheet(options.sheet, options.run, options.rater, options.arbitration, options.encoding)
    print(f"Answers rated: {count:,}.")
