"""The `flowassay skill` commands."""

import argparse
import sys
from pathlib import Path
from typing import Any

from flowassay.cli.declaring import add_encoding, command
from flowassay.errors import InputError, quote, suggest


def add_commands(parent: Any) -> None:
    about = "Put an arm to work on files of records."
    commands = parent.add_parser("skill", help=about, description=about).add_subparsers(
        required=True, metavar="COMMAND"
    )
    run = command(commands, "run", _run, "SKILL", "INPUT")
    add_encoding(run)
    for parser in (run, command(commands, "retry", _retry, "SKILL")):
        parser.add_argument("--out", required=True, type=Path, help="the folder for results and queues")
        parser.add_argument("--no-cache", action="store_true", help="neither read nor write the cache")
        parser.add_argument(
            "--notify", default="", metavar="COMMAND", help="run this if records stay pending"
        )

    export = command(commands, "from-arm", _from_arm, "STUDY")
    export.add_argument("arm", metavar="ARM")
    export.add_argument("--out", required=True, type=Path, help="the skill file to write")

    command(commands, "history", _history, "SKILL")
    diff = command(commands, "diff", _diff, "SKILL")
    diff.add_argument("old", type=int, metavar="VERSION")
    diff.add_argument(
        "new", type=int, nargs="?", metavar="LATER", help="the default is the file as it is now"
    )
    command(commands, "rollback", _rollback, "SKILL").add_argument("version", type=int, metavar="VERSION")

    gate = command(commands, "gate", _gate, "OUT")
    gate.add_argument("--max-parse-failures", type=float, default=0.02, metavar="SHARE")
    gate.add_argument("--min-completeness", type=float, default=0.95, metavar="SHARE")
    gate.add_argument(
        "--optional", action="append", default=[], metavar="FIELD", help="a field that may be empty"
    )

    route = command(commands, "route", _route)
    route.add_argument("request", metavar="REQUEST")
    testing = command(commands, "test-routing", _test_routing, "LABELLED")
    add_encoding(testing)
    for parser in (route, testing):
        parser.add_argument("skills", nargs="+", type=Path, metavar="SKILL")


def _run(options: argparse.Namespace) -> int:
    """Process a file of records. Exit 1 if any stay pending."""
    import shlex

    from flowassay.skills.job import run_skill_sync

    try:
        notify = shlex.split(options.notify)
    except ValueError as error:
        raise InputError(f"--notify: {error}.") from None
    summary = run_skill_sync(
        options.skill,
        options.input,
        options.out,
        not options.no_cache,
        notify,
        progress=True,
        encoding=options.encoding,
    )
    print(summary)
    if summary.notification_error:
        print(f"The notification failed: {summary.notification_error}.", file=sys.stderr)
    return int(bool(summary.pending))


def _retry(options: argparse.Namespace) -> int:
    """Try the pending records again, with the skill as it now is."""
    options.input = options.encoding = None
    return _run(options)


def _from_arm(options: argparse.Namespace) -> None:
    """Write a skill that sends the same requests as one arm of an extraction study."""
    import os

    from flowassay.inputs.files import refuse_existing
    from flowassay.inputs.yamlfiles import read_yaml
    from flowassay.kinds.table import load_study
    from flowassay.skills.skill import skill_text

    study = load_study(options.study)
    arms = {arm.name: arm for arm in study.arms}
    if options.arm not in arms:
        raise InputError(
            f"{options.study}: there is no arm {quote(options.arm)}. {suggest(options.arm, arms)}"
        )
    refuse_existing(options.out)
    check = read_yaml(options.study).get("check")
    check = check and os.path.relpath(options.study.parent / check, options.out.parent)
    text = skill_text(arms[options.arm], study.settings.get("schema", {}), study.name, check)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_text(text, encoding="utf-8")


def _history(options: argparse.Namespace) -> None:
    """List the versions that have been kept."""
    from datetime import datetime

    from flowassay.skills import history

    current = history.current_version(options.skill)
    for number, path in history.versions(options.skill).items():
        when = datetime.fromtimestamp(path.stat().st_mtime).isoformat(" ", "minutes")
        print(f"{number}  {when}{'  (current)' if number == current else ''}")
    if current is None:
        print("The file as it is now has not run yet.")


def _diff(options: argparse.Namespace) -> None:
    """Show what changed since a version."""
    from flowassay.skills import history

    print(history.diff(options.skill, options.old, options.new) or "Nothing changed.")


def _rollback(options: argparse.Namespace) -> None:
    """Restore a version. The present text is kept too."""
    from flowassay.skills import history

    replaced = history.rollback(options.skill, options.version)
    print(
        f"Restored version {options.version}."
        + (f" What the file held is version {replaced}." if replaced else "")
    )


def _gate(options: argparse.Namespace) -> int:
    """Exit 1 unless a skill's output meets the limits."""
    from flowassay.skills.gate import gate

    criteria = gate(options.out, options.max_parse_failures, options.min_completeness, options.optional)
    print(*criteria, sep="\n")
    return int(not all(criterion.met for criterion in criteria))


def _route(options: argparse.Namespace) -> int:
    """Print the skill that fits a request, or "none"."""
    import asyncio

    from flowassay.skills.router import route
    from flowassay.skills.skill import read_skill

    [chosen] = asyncio.run(route([options.request], [read_skill(path) for path in options.skills]))
    print(
        chosen.skill or f"The router gave no usable answer: {chosen.error}",
        file=sys.stdout if chosen.skill else sys.stderr,
    )
    return int(not chosen.skill)


def _test_routing(options: argparse.Namespace) -> int:
    """Measure false triggers and misses on a table of requests and their right skills."""
    import asyncio

    from flowassay.inputs.files import text_encoding
    from flowassay.skills.router import read_labelled, route, routing_report
    from flowassay.skills.skill import read_skill

    skills = [read_skill(path) for path in options.skills]
    with text_encoding(options.encoding):
        requests, labels = zip(*read_labelled(options.labelled, skills), strict=True)
    routes = asyncio.run(route(requests, skills))
    print(routing_report(routes, labels))
    return int(not all(each.skill for each in routes))
