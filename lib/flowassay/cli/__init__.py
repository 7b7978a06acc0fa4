"""The `flowassay` command. Each subcommand imports what it needs, so that none pays for the others."""

import argparse
import io
import sys
from collections.abc import Sequence

from flowassay import __version__
from flowassay.cli import agents, check, engines, imports, ratings, reports, run, skills, studies, testing
from flowassay.cli.declaring import add_commands
from flowassay.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit 0: done. 1: done, with trials missing or problems found. 2: unusable input. 3: inconclusive."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    options = vars(_parser().parse_args(arguments))
    try:
        return options.pop("command")(**options) or 0
    except InputError as error:
        print(f"flowassay: {error}", file=sys.stderr)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        print(f"flowassay: {place}{error.strerror or error}.", file=sys.stderr)
    except KeyboardInterrupt:
        print("flowassay: interrupted. Finished trials are kept.", file=sys.stderr)
        return 130
    return 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="flowassay", description="Compare language models on structured work."
    )
    parser.add_argument("--version", action="version", version=f"flowassay {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for module in (run, imports, reports, check, testing, studies, ratings, agents):
        add_commands(commands, module)
    for name, module, about in (
        ("skill", skills, "Put an arm to work on files of records."),
        ("engine", engines, "Install the engine that runs a platform's workflows."),
    ):
        group = commands.add_parser(name, help=about, description=about)
        add_commands(group.add_subparsers(required=True, metavar="COMMAND"), module)
    return parser
