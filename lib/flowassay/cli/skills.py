"""The `flowassay skill` commands."""

import sys
from pathlib import Path
from typing import Any

from flowassay.cli.declaring import ENCODING, argument, command
from flowassay.errors import InputError, quote, refuse_unknown

_OUT = argument("--out", "the folder for results and queues", required=True, type=Path)
_NO_CACHE = argument("--no-cache", "neither read nor write the cache", action="store_true")
_NOTIFY = argument("--notify", "run this if records stay pending", default="", metavar="COMMAND")
_SKILLS = argument("skills", nargs="+", type=Path, metavar="SKILL")


@command("run", "SKILL", "INPUT")
@ENCODING
@_OUT
@_NO_CACHE
@_NOTIFY
def _run(
    skill: Path, input: Path | None, encoding: str | None, out: Path, no_cache: bool, notify: str
) -> int:
    """Process a file of records. Exit 1 if any stay pending."""
    import shlex

    from flowassay.skills.job import run_skill_sync

    try:
        words = shlex.split(notify)
    except ValueError as error:
        raise InputError(f"--notify: {error}.") from None
    summary = run_skill_sync(skill, input, out, not no_cache, words, progress=True, encoding=encoding)
    print(summary)
    if summary.notification_error:
        print(f"The notification failed: {summary.notification_error}.", file=sys.stderr)
    return int(bool(summary.pending))


@command("retry", "SKILL")
@_OUT
@_NO_CACHE
@_NOTIFY
def _retry(**options: Any) -> int | None:
    """Try the pending records again, with the skill as it now is."""
    return _run(input=None, encoding=None, **options)


@command("from-arm", "STUDY")
@argument("arm", metavar="ARM")
@argument("--out", "the skill file to write", required=True, type=Path)
def _from_arm(study: Path, arm: str, out: Path) -> None:
    """Write a skill that sends the same requests as one arm of an extraction study."""
    import os

    from flowassay.inputs.files import refuse_existing
    from flowassay.inputs.yamlfiles import read_yaml
    from flowassay.kinds.table import load_study
    from flowassay.skills.skill import skill_text

    loaded = load_study(study)
    arms = {each.name: each for each in loaded.arms}
    refuse_unknown(arm, arms, f"{study}: there is no arm {quote(arm)}.")
    refuse_existing(out)
    check = read_yaml(study).get("check")
    check = check and os.path.relpath(study.parent / check, out.parent)
    text = skill_text(arms[arm], loaded.settings.get("schema", {}), loaded.name, check)
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(text, encoding="utf-8")


@command("history", "SKILL")
def _history(skill: Path) -> None:
    """List the versions that have been kept."""
    from datetime import datetime

    from flowassay.skills import history

    current = history.current_version(skill)
    for number, path in history.versions(skill).items():
        when = datetime.fromtimestamp(path.stat().st_mtime).isoformat(" ", "minutes")
        print(f"{number}  {when}{'  (current)' if number == current else ''}")
    if current is None:
        print("The file as it is now has not run yet.")


@command("diff", "SKILL")
@argument("old", type=int, metavar="VERSION")
@argument("new", "the default is the file as it is now", type=int, nargs="?", metavar="LATER")
def _diff(skill: Path, old: int, new: int | None) -> None:
    """Show what changed since a version."""
    from flowassay.skills import history

    print(history.diff(skill, old, new) or "Nothing changed.")


@command("rollback", "SKILL")
@argument("version", type=int, metavar="VERSION")
def _rollback(skill: Path, version: int) -> None:
    """Restore a version. The present text is kept too."""
    from flowassay.skills import history

    replaced = history.rollback(skill, version)
    kept = f" What the file held is version {replaced}." if replaced else ""
    print(f"Restored version {version}.{kept}")


@command("gate", "OUT")
@argument("--max-parse-failures", type=float, default=0.02, metavar="SHARE")
@argument("--min-completeness", type=float, default=0.95, metavar="SHARE")
@argument("--optional", "a field that may be empty", action="append", default=[], metavar="FIELD")
def _gate(out: Path, max_parse_failures: float, min_completeness: float, optional: list[str]) -> int:
    """Exit 1 unless a skill's output meets the limits."""
    from flowassay.skills.gate import gate

    criteria = gate(out, max_parse_failures, min_completeness, optional)
    print(*criteria, sep="\n")
    return int(not all(criterion.met for criterion in criteria))


@command("route")
@argument("request", metavar="REQUEST")
@_SKILLS
def _route(request: str, skills: list[Path]) -> int:
    """Print the skill that fits a request, or "none"."""
    import asyncio

    from flowassay.skills.router import route
    from flowassay.skills.skill import read_skill

    [chosen] = asyncio.run(route([request], [read_skill(path) for path in skills]))
    if not chosen.skill:
        print(f"The router gave no usable answer: {chosen.error}", file=sys.stderr)
        return 1
    print(chosen.skill)
    return 0


@command("test-routing", "LABELLED")
@ENCODING
@_SKILLS
def _test_routing(labelled: Path, encoding: str | None, skills: list[Path]) -> int:
    """Measure false triggers and misses on a table of requests and their right skills."""
    import asyncio

    from flowassay.inputs.files import text_encoding
    from flowassay.skills.router import read_labelled, route, routing_report
    from flowassay.skills.skill import read_skill

    loaded = [read_skill(path) for path in skills]
    with text_encoding(encoding):
        requests, labels = zip(*read_labelled(labelled, loaded), strict=True)
    routes = asyncio.run(route(requests, loaded))
    print(routing_report(routes, labels))
    return int(not all(each.skill for each in routes))
