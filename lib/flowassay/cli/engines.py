"""The `flowassay engine` commands."""

import sys

from flowassay.cli.declaring import argument, command
from flowassay.errors import InputError, quote, refuse_unknown


@command("install")
@argument("name", "the platform, such as n8n", metavar="NAME")
@argument("--yes", "accept the engine's licence without being asked", action="store_true")
def _install(name: str, yes: bool) -> None:
    """Install a platform's own engine, once for each user and outside any project."""
    from flowassay.platforms.catalogue import bundled
    from flowassay.platforms.table import PLATFORMS

    offered = {each: platform(bundled(each)).engine for each, platform in PLATFORMS.items()}
    engines = {each: engine for each, engine in offered.items() if engine and engine.is_installed_apart}
    refuse_unknown(name, engines, f"There is no engine {quote(name)} to install.")
    print(engines[name].notice(), flush=True)
    if not yes and not sys.stdin.isatty():
        raise InputError("Nothing was installed. To accept the licence, add --yes.")
    if not yes and not _agrees():
        raise InputError("Nothing was installed.")
    engines[name].install(lambda line: print(line, flush=True))


def _agrees() -> bool:
    try:
        return input("Accept the licence and install? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
