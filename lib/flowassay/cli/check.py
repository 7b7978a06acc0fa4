"""The `flowassay check` command."""

import argparse
import json
import sys
from collections import Counter
from pathlib import Path
from typing import Any

from flowassay.cli.declaring import command
from flowassay.errors import InputError


def add_commands(commands: Any) -> None:
    check = command(commands, "check", _check)
    check.add_argument("paths", metavar="PATH", nargs="+", type=Path, help="files, or folders to search")
    check.add_argument("--catalogue", type=Path, help="your own platform's catalogue")
    check.add_argument("--json", action="store_true", help="print the findings as a JSON list")
    check.add_argument("--strict", action="store_true", help="exit 1 on warnings too")


def _check(options: argparse.Namespace) -> int:
    """Check Dify, n8n, Chat2Workflow and reference workflows. Exit 1 if one is broken."""
    from flowassay.platforms.linter import SUFFIXES, FileCheck, NoWorkflow, check_on
    from flowassay.platforms.table import own_platform

    own = own_platform(options.catalogue) if options.catalogue else None
    checks: list[FileCheck] = []
    unusable: list[str] = []
    for given in options.paths:
        inside = (
            each
            for each in sorted(given.rglob("*"))
            if each.suffix.lower() in SUFFIXES
            and not any(part[0] == "." or part == "node_modules" for part in each.relative_to(given).parts)
        )
        before = len(checks) + len(unusable)
        for path in filter(Path.is_file, inside) if given.is_dir() else [given]:
            try:
                checks.append(check_on(path, own))
            except InputError as problem:
                if not (given.is_dir() and isinstance(problem, NoWorkflow)):
                    unusable.append(str(problem))
        if len(checks) + len(unusable) == before:
            unusable.append(f"{given}: there is no workflow in this folder.")
    counts = Counter(finding.severity for each in checks for finding in each.findings)
    if options.json:
        rows = [
            {"file": str(each.path), "platform": each.platform}
            | {key: getattr(finding, key) for key in ("node", "severity", "code", "message", "fix")}
            for each in checks
            for finding in each.findings
        ]
        print(json.dumps(rows, ensure_ascii=False, indent=1))
    elif checks:
        print(*(each for each in checks if each.findings or len(checks) == 1), sep="\n")
        print(f"Files: {len(checks)}; errors: {counts['error']}; warnings: {counts['warning']}.")
    for message in dict.fromkeys(unusable):
        print(f"flowassay: {message}", file=sys.stderr)
    return 2 if unusable else int(bool(counts["error"] or (options.strict and counts)))
