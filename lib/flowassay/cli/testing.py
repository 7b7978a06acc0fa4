"""The `flowassay test` command."""

from pathlib import Path

from flowassay.cli.declaring import argument, command
from flowassay.errors import InputError

_EXIT_CODES = {"passed": 0, "failed": 1, "inconclusive": 3}


@command("test", "WORKFLOW")
@argument("--tests", "the test file, in YAML or JSON", metavar="FILE", required=True, type=Path)
@argument(
    "--draft",
    "write a first test file, or fill in the tests that expect nothing",
    action="store_true",
)
@argument("--only", "run only this test; may be repeated", metavar="NAME", action="append", default=[])
@argument("--junit", "write the results as JUnit XML", metavar="FILE", type=Path)
@argument("--verbose", "show what happened in tests that pass, too", action="store_true")
@argument("--catalogue", "your own platform's catalogue", type=Path)
def _test(
    workflow: Path,
    tests: Path,
    draft: bool,
    only: list[str],
    junit: Path | None,
    verbose: bool,
    catalogue: Path | None,
) -> int:
    """Run a workflow's unit tests on its engine, offline. Exit 0: passed. 1: failed. 3: inconclusive."""
    from flowassay.platforms.unit.drafting import write_draft
    from flowassay.platforms.unit.junit import junit_xml
    from flowassay.platforms.unit.running import run_tests
    from flowassay.storage.durable import write_atomically

    if draft:
        if only or junit:
            raise InputError("--draft only writes tests, so it takes neither --only nor --junit.")
        print(write_draft(workflow, tests, catalogue))
        return 0
    if not tests.exists():
        raise InputError(f"{tests}: there is no such file. To write a first one, add --draft.")
    if junit and junit.resolve() in (each.resolve() for each in (workflow, tests, catalogue) if each):
        raise InputError(f"{junit}: --junit would overwrite an input. Choose another name.")
    results = run_tests(workflow, tests, only, catalogue, lambda each: print(each.text(verbose), flush=True))
    print(results.summary())
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(junit, junit_xml(results))
    return _EXIT_CODES[results.status]
