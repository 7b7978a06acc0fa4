"""Declaring a subcommand."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any


def command(commands: Any, name: str, function: Callable[..., Any], *paths: str) -> argparse.ArgumentParser:
    """The function's docstring is the help, and `paths` are the positional arguments."""
    parser = commands.add_parser(name, help=function.__doc__, description=function.__doc__)
    parser.set_defaults(command=function)
    for path in paths:
        parser.add_argument(path.lower(), metavar=path, type=Path)
    return parser


def add_encoding(parser: argparse.ArgumentParser) -> None:
    """Give the command `--encoding`, to pass to `files.text_encoding` around the reading of its table."""
    parser.add_argument(
        "--encoding",
        metavar="NAME",
        help="the table's encoding if it is not UTF-8, such as cp1252 or gb18030",
    )
