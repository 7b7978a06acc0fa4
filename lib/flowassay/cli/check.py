"""The `flowassay check` command."""

from typing import Any


def add_commands(commands: Any) -> None:
    pass
