"""The `flowassay import` command."""

import argparse
from pathlib import Path
from typing import Any

from flowassay.cli.declaring import add_encoding, command
from flowassay.errors import InputError, quote
from flowassay.importers import FORMATS

# The options that may be given several times, each with its field of `Options`, its value and its help.
_REPEATED = {
    "--arm": ("arms", "NAME", "the arm's name, once for each source"),
    "--column": ("columns", "OURS=THEIRS", "as in arm=Model"),
    "--lower-is-better": ("lower_is_better", "METRIC", None),
    "--higher-is-better": ("higher_is_better", "METRIC", None),
    "--scale": ("scales", "METRIC=LOW:HIGH", "as in rating=1:5"),
    "--require": ("require", "METRIC=LEVEL", "the level to reach, or a limit on cost, seconds or tokens"),
    "--tag": ("tags", "COLUMN", "it describes the case"),
    "--ignore": ("ignore", "COLUMN", "pass over it"),
    "--arm-column": ("arm_columns", "COLUMN", "in a wide table, it is an arm"),
}


def add_commands(commands: Any) -> None:
    bring = command(commands, "import", _import)
    bring.add_argument("sources", metavar="SOURCE", nargs="+", type=Path)
    bring.add_argument("--format", required=True, choices=FORMATS)
    bring.add_argument("--run", required=True, type=Path, help="the run folder")
    bring.add_argument("--study", type=Path, help="score the outputs with this study")
    bring.add_argument("--metric", help="the headline metric")
    bring.add_argument("--margin", metavar="X", help="a loss that does not matter, on the headline's scale")
    bring.add_argument("--wide", action="store_true", help="the table has one column for each arm")
    for option, (field, value, about) in _REPEATED.items():
        bring.add_argument(option, dest=field, action="append", default=[], metavar=value, help=about)
    add_encoding(bring)


def _import(options: argparse.Namespace) -> None:
    """Make a run from results that were produced elsewhere."""
    from flowassay.importers.formats import import_sources
    from flowassay.kinds.table import load_study

    scales = _pairs(options.scales, "--scale takes METRIC=LOW:HIGH, as in rating=1:5", ":")
    levels = _pairs(options.require, "--require takes METRIC=LEVEL, as in correct=0.9")
    given: dict[str, Any] = vars(options) | {
        "study": load_study(options.study) if options.study else None,
        "columns": _pairs(options.columns, "--column takes OURS=THEIRS, as in arm=Model"),
        "scales": {name: _scale(text) for name, text in scales.items()},
        "require": {name: _number(text, "--require") for name, text in levels.items()},
        "margin": None if options.margin is None else _number(options.margin, "--margin"),
    }
    del given["command"]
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
