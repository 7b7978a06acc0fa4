"""The `flowassay engine` commands."""

import sys
from pathlib import Path

from flowassay.cli.declaring import argument, command
from flowassay.errors import InputError, quote, refuse_unknown


@command("install")
@argument("name", "the platform: n8n or dify", metavar="NAME")
@argument("--yes", "accept the engine's licence without being asked", action="store_true")
@argument("--python", "the Python 3.12 or 3.13 that Dify's engine runs on", metavar="PROGRAM", type=Path)
def _install(name: str, yes: bool, python: Path | None) -> None:
    """Install a platform's own engine, once for each user and outside any project."""
    from flowassay.platforms.catalogue import bundled
    from flowassay.platforms.table import PLATFORMS

    offered = [platform(bundled(each)).engine for each, platform in PLATFORMS.items()]
    engines = {engine.name: engine for engine in offered if engine and engine.is_installed_apart}
    refuse_unknown(name, engines, f"There is no engine {quote(name)} to install.")
    if notice := engines[name].notice():
        print(notice, flush=True)
        if not yes and not sys.stdin.isatty():
            raise InputError("Nothing was installed. To accept the licence, add --yes.")
        if not yes and not _agrees():
            raise InputError("Nothing was installed.")
    engines[name].install(lambda line: print(line, flush=True), python)


def _agrees() -> bool:
    try:
        return input("Accept the licence and install? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
