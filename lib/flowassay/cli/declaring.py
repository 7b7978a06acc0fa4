"""Declaring a subcommand: a function under `@command`, with an `@argument` for each further parameter."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

Command = Callable[..., int | None]
Decorator = Callable[[Command], Command]

_COMMANDS: dict[str, dict[str, Command]] = defaultdict(dict)
_ARGUMENTS: dict[Command, list[tuple[str, dict[str, Any]]]] = defaultdict(list)


def argument(name: str, help: str | None = None, **details: Any) -> Decorator:
    """Give the command an argument, described as for argparse's `add_argument`."""

    def declare(function: Command) -> Command:
        _ARGUMENTS[function].insert(0, (name, {"help": help, **details}))
        return function

    return declare


def command(name: str, *paths: str) -> Decorator:
    """Make a function a command. Its docstring is the help, and `paths` are its first positional arguments."""

    def declare(function: Command) -> Command:
        _COMMANDS[function.__module__][name] = function
        _ARGUMENTS[function][:0] = [(path.lower(), {"metavar": path, "type": Path}) for path in paths]
        return function

    return declare


def add_commands(commands: Any, module: ModuleType) -> None:
    """Add a module's commands to argparse's subparsers, in the order in which they are written."""
    for name, function in _COMMANDS[module.__name__].items():
        parser = commands.add_parser(name, help=function.__doc__, description=function.__doc__)
        parser.set_defaults(command=function)
        for option, details in _ARGUMENTS[function]:
            parser.add_argument(option, **details)


RUN_FOLDER = argument("--run", "the run folder", required=True, type=Path)
ENCODING = argument(
    "--encoding", "the table's encoding if it is not UTF-8, such as cp1252 or gb18030", metavar="NAME"
)
