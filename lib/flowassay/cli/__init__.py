"""The `flowassay` command. Each subcommand imports what it needs, so that none pays for the others."""

import argparse
import io
import sys
from collections.abc import Sequence

from flowassay import __version__
from flowassay.cli import agents, check, imports, ratings, reports, run, skills, studies
from flowassay.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit 0: done. 1: done, with trials missing or problems found. 2: unusable input."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    options = _parser().parse_args(arguments)
    try:
        return int(options.command(options) or 0)
    except InputError as error:
        print(f"flowassay: {error}", file=sys.stderr)
    except OSError as error:
        print(
            f"flowassay: {f'{error.filename}: ' if error.filename else ''}{error.strerror or error}.",
            file=sys.stderr,
        )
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
    for group in (run, imports, reports, check, studies, ratings, agents, skills):
        group.add_commands(commands)
    return parser
