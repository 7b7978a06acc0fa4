"""The `flowassay check` command."""

import sys
from collections import Counter
from itertools import islice
from json import dumps
from pathlib import Path

from flowassay.cli.declaring import argument, command


@command("check")
@argument("paths", "files, or folders to search", metavar="PATH", nargs="+", type=Path)
@argument("--catalogue", "your own platform's catalogue", type=Path)
@argument("--json", "print the findings as a JSON list", action="store_true")
@argument("--strict", "exit 1 on warnings too", action="store_true")
def _check(paths: list[Path], catalogue: Path | None, json: bool, strict: bool) -> int:
    """Check Dify, n8n, Chat2Workflow and reference workflows. Exit 1 if one is broken."""
    from flowassay.platforms.linter import SUFFIXES, FileCheck, NoWorkflow, check_files

    files = [_files_in(given, SUFFIXES) if given.is_dir() else [given] for given in paths]
    results = iter(list(check_files([path for each in files for path in each], catalogue)))
    checks: list[FileCheck] = []
    unusable: list[str] = []
    skipped = 0
    for given, inside in zip(paths, files, strict=True):
        before = len(checks) + len(unusable)
        for result in islice(results, len(inside)):
            if isinstance(result, FileCheck):
                checks.append(result)
            elif given.is_dir() and isinstance(result, NoWorkflow):
                skipped += 1
            else:
                unusable.append(str(result))
        if len(checks) + len(unusable) == before:
            unusable.append(f"{given}: there is no workflow in this folder.")
    counts = Counter(finding.severity for each in checks for finding in each.findings)
    notes = [each.left_out for each in checks if each.left_out]
    notes += [f"Files skipped, as they are no workflow: {skipped}."] if skipped else []
    if json:
        rows = [
            {"file": str(each.path), "platform": each.platform}
            | {key: getattr(finding, key) for key in ("node", "severity", "code", "message", "fix")}
            for each in checks
            for finding in each.findings
        ]
        print(dumps(rows, ensure_ascii=False, indent=1))
    elif checks:
        print(*(each for each in checks if each.findings or len(checks) == 1), sep="\n")
        print(f"Files: {len(checks)}; errors: {counts['error']}; warnings: {counts['warning']}.")
    for note in dict.fromkeys(notes):
        print(note, file=sys.stderr if json else sys.stdout)
    for message in dict.fromkeys(unusable):
        print(f"flowassay: {message}", file=sys.stderr)
    return 2 if unusable else int(bool(counts["error"] or (strict and counts)))


def _files_in(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    return [
        each
        for each in sorted(folder.rglob("*"))
        if each.suffix.lower() in suffixes
        and not any(part[0] == "." or part == "node_modules" for part in each.relative_to(folder).parts)
        and each.is_file()
    ]
