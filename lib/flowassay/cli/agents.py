"""The commands of the agent kind."""

from typing import Any


def add_commands(commands: Any) -> None:
    pass
