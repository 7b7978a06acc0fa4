"""The commands for rating and review sheets."""

from pathlib import Path

from flowassay.cli.declaring import ENCODING, RUN_FOLDER, argument, command


@command("export-ratings", "RUN")
@argument("--out", "the .xlsx file to write", required=True, type=Path)
@argument("--size", "rate this many answers, not all; for a judge the default is 50 cases", type=int)
@argument("--metric", "label this metric; the default is the study's judges", action="append", default=[])
@argument("--arbitration", "only the answers with a gap over 10 points", action="store_true")
def _export_ratings(run: Path, out: Path, size: int | None, metric: list[str], arbitration: bool) -> None:
    """Write a blinded, shuffled sheet of answers for people to rate, or to check a judge with."""
    from flowassay.raters.ratings import export_sheet

    count = export_sheet(run, out, size, arbitration, metric)
    print(f"Answers to rate: {count:,}, in {out}.")


@command("import-ratings", "SHEET")
@RUN_FOLDER
@argument("--rater", "who filled in the sheet", required=True)
@argument("--arbitration", "these values stand in place of all others", action="store_true")
@ENCODING
def _import_ratings(sheet: Path, run: Path, rater: str, arbitration: bool, encoding: str | None) -> None:
    """Read a filled-in rating sheet back into its run."""
    from flowassay.raters.ratings import import_sheet

    print(*import_sheet(sheet, run, rater, arbitration, encoding), sep="\n")


@command("export-reviews", "RUN")
@argument("--out", "the .xlsx file to write", required=True, type=Path)
@argument("--size", "review this many trials, not all", type=int)
def _export_reviews(run: Path, out: Path, size: int | None) -> None:
    """Write a blinded, shuffled sheet of an agent's failed trials for people to trace."""
    from flowassay.raters.reviews import export_sheet

    print(f"Trials to review: {export_sheet(run, out, size):,}, in {out}.")


@command("import-reviews", "SHEET")
@RUN_FOLDER
@argument("--reviewer", "who filled in the sheet", required=True)
@ENCODING
def _import_reviews(sheet: Path, run: Path, reviewer: str, encoding: str | None) -> None:
    """Read a filled-in review sheet back into its run."""
    from flowassay.raters.reviews import import_sheet

    count = import_sheet(sheet, run, reviewer, encoding)
    print(f"Trials reviewed: {count:,}.")
