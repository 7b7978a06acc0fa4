"""The `flowassay import` command."""

import argparse
from pathlib import Path
from typing import Any

from flowassay.cli.declaring import add_encoding, command
from flowassay.errors import InputError, quote
from flowassay.importers import FORMATS


def add_commands(commands: Any) -> None:
    bring = command(commands, "import", _import)
    bring.add_argument("sources", metavar="SOURCE", nargs="+", type=Path)
    bring.add_argument("--format", required=True, choices=FORMATS)
    bring.add_argument("--run", required=True, type=Path, help="the run folder")
    bring.add_argument("--arm", action="append", default=[], help="the arm's name, once for each source")
    bring.add_argument("--study", type=Path, help="score the outputs with this study")
    bring.add_argument("--column", action="append", default=[], metavar="OURS=THEIRS", help="as in arm=Model")
    bring.add_argument("--metric", help="the headline metric")
    bring.add_argument("--lower-is-better", action="append", default=[], metavar="METRIC")
    bring.add_argument("--higher-is-better", action="append", default=[], metavar="METRIC")
    bring.add_argument(
        "--scale", action="append", default=[], metavar="METRIC=LOW:HIGH", help="as in rating=1:5"
    )
    bring.add_argument("--tag", action="append", default=[], metavar="COLUMN", help="it describes the case")
    bring.add_argument("--ignore", action="append", default=[], metavar="COLUMN", help="pass over it")
    bring.add_argument("--wide", action="store_true", help="the table has one column for each arm")
    bring.add_argument("--arm-column", action="append", default=[], metavar="COLUMN", help="it is an arm")
    add_encoding(bring)
    bring.add_argument(
        "--require",
        action="append",
        default=[],
        metavar="METRIC=LEVEL",
        help="the level that an arm must reach",
    )
    bring.add_argument("--margin", metavar="X", help="a loss that does not matter, on the headline's scale")


def _import(options: argparse.Namespace) -> None:
    """Make a run from results that were produced elsewhere."""
    from flowassay.importers.formats import import_sources
    from flowassay.kinds.table import load_study

    scales = _pairs(options.scale, "--scale takes METRIC=LOW:HIGH, as in rating=1:5", ":")
    levels = _pairs(options.require, "--require takes METRIC=LEVEL, as in correct=0.9")
    said = import_sources(
        options.sources,
        options.format,
        options.run,
        load_study(options.study) if options.study else None,
        options.arm,
        _pairs(options.column, "--column takes OURS=THEIRS, as in arm=Model"),
        options.lower_is_better,
        metric=options.metric,
        higher_is_better=options.higher_is_better,
        scales={name: _scale(text) for name, text in scales.items()},
        tags=options.tag,
        ignore=options.ignore,
        wide=options.wide,
        arm_columns=options.arm_column,
        encoding=options.encoding,
        require={name: _number(text, "--require") for name, text in levels.items()},
        margin=None if options.margin is None else _number(options.margin, "--margin"),
    )
    print(*said, sep="\n")


def _pairs(given: list[str], usage: str, needed: str = "") -> dict[str, str]:
    """The NAME=VALUE pairs of an option, each of whose values must hold `needed`."""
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
