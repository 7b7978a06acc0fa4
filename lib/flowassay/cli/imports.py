"""The `flowassay import` command."""

from pathlib import Path
from typing import Any

from flowassay.cli.declaring import ENCODING, RUN_FOLDER, Decorator, argument, command
from flowassay.errors import InputError, quote
from flowassay.importers import FORMATS


def _repeated(option: str, field: str, value: str, help: str | None = None) -> Decorator:
    """Declare an option that may be given several times, with its field of `Options`."""
    return argument(option, help, dest=field, action="append", default=[], metavar=value)


@command("import")
@argument("sources", metavar="SOURCE", nargs="+", type=Path)
@argument("--format", required=True, choices=FORMATS)
@RUN_FOLDER
@argument("--study", "score the outputs with this study", type=Path)
@argument("--name", "the study's name, in place of the file's")
@argument("--date", "the day or month when the results were made, as in 2026-10-28 or 2026-10")
@argument("--sheet", "the workbook's sheet to read", metavar="NAME")
@argument(
    "--blank", "what an empty cell among the scores means: fail, pass, a number or missing", metavar="SCORE"
)
@argument("--metric", "the headline metric")
@argument("--margin", "a loss that does not matter, on the headline's scale", metavar="X")
@argument("--wide", "the table has one column for each arm", action="store_true")
@_repeated("--arm", "arms", "NAME", "the arm's name, once for each source")
@_repeated("--column", "columns", "OURS=THEIRS", "as in arm=Model")
@_repeated("--lower-is-better", "lower_is_better", "METRIC")
@_repeated("--higher-is-better", "higher_is_better", "METRIC")
@_repeated("--scale", "scales", "METRIC=LOW:HIGH", "as in rating=1:5")
@_repeated(
    "--require", "require", "METRIC=LEVEL", "the level to reach, or a limit on cost, seconds or tokens"
)
@_repeated("--truth", "truths", "METRIC=COLUMN", "the column has people's labels for some rows of the metric")
@_repeated("--tag", "tags", "COLUMN", "it describes the case")
@_repeated("--ignore", "ignore", "COLUMN", "pass over it")
@_repeated("--arm-column", "arm_columns", "COLUMN", "in a wide table, it is an arm")
@ENCODING
def _import(**options: Any) -> None:
    """Make a run from results that were produced elsewhere."""
    from flowassay.importers.formats import import_sources
    from flowassay.kinds.table import load_study

    scales = _pairs(options["scales"], "--scale takes METRIC=LOW:HIGH, as in rating=1:5", ":")
    levels = _pairs(options["require"], "--require takes METRIC=LEVEL, as in correct=0.9")
    given: dict[str, Any] = options | {
        "study": load_study(options["study"]) if options["study"] else None,
        "columns": _pairs(options["columns"], "--column takes OURS=THEIRS, as in arm=Model"),
        "truths": _pairs(options["truths"], "--truth takes METRIC=COLUMN, as in judge=people"),
        "scales": {name: _scale(text) for name, text in scales.items()},
        "require": {name: _number(text, "--require") for name, text in levels.items()},
        "margin": None if options["margin"] is None else _number(options["margin"], "--margin"),
    }
    print(*import_sources(**given), sep="\n")


def _pairs(given: list[str], usage: str, needed: str = "") -> dict[str, str]:
    """Read the NAME=VALUE pairs of an option, each of whose values must hold `needed`."""
    for pair in given:
        name, _, value = pair.partition("=")
        if not name or not value or needed not in value:
            raise InputError(f"{usage}, not {pair}.")
    return dict(pair.split("=", 1) for pair in given)


def _scale(text: str) -> tuple[float, float]:
    low, _, high = text.partition(":")
    return _number(low, "--scale"), _number(high, "--scale")


def _number(text: str, option: str) -> float:
    from flowassay.inputs.cells import number_in

    if (number := number_in(text)) is None:
        raise InputError(f"{option} needs a number, not {quote(text)}.")
    return number
