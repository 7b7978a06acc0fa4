"""Running a test file on a workflow, for the command and for pytest."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from flowassay.errors import InputError, quote, refuse_unknown
from flowassay.platforms.graph import Workflow
from flowassay.platforms.table import platform_for
from flowassay.platforms.testing.credentials import Hider
from flowassay.platforms.testing.engine import Engine
from flowassay.platforms.testing.fixtures import FILL_IN
from flowassay.platforms.testing.headers import secrets_in
from flowassay.platforms.testing.suite import Suite, without_effects
from flowassay.platforms.unit.coverage import Coverage, coverage_of
from flowassay.platforms.unit.testfile import Tests, folder_of, read_tests, read_workflow, without_skeletons
from flowassay.platforms.unit.verdicts import Status, Verdict, printable, verdict_of


class Inconclusive(Exception):
    """No test failed, and at least one could not be decided."""


@dataclass(frozen=True, repr=False)
class Results:
    """The `verdicts` of a workflow's tests. It is true only if all of them passed.

    `coverage` leaves out inconclusive tests. `static_errors` are those of `flowassay check`.
    `hider` knows the credentials that a file of results must leave out.
    """

    workflow: Path
    verdicts: list[Verdict]
    coverage: Coverage
    static_errors: list[str]
    hider: Hider = field(compare=False)

    @property
    def status(self) -> Status:
        found = {each.status for each in self.verdicts}
        return "failed" if "failed" in found else "inconclusive" if "inconclusive" in found else "passed"

    def summary(self) -> str:
        counts = Counter(each.status for each in self.verdicts)
        totals = "; ".join(f"{name}: {counts[name]}" for name in ("passed", "failed", "inconclusive"))
        gaps = self.coverage.lines("conclusive test" if counts["inconclusive"] else "test")
        lines = [*self.static_errors, *gaps, f"Tests: {len(self.verdicts)}; {totals}."]
        return "\n".join(map(printable, lines))

    def assert_passed(self) -> None:
        """Raise AssertionError if a test failed, or else Inconclusive if one could not be decided."""
        __tracebackhide__ = True  # pytest then shows the caller's line.
        if not self:
            reasons = [each.text() for each in self.verdicts if not each]
            message = "\n".join([str(self.workflow), *reasons, *self.static_errors])
            raise AssertionError(message) if self.status == "failed" else Inconclusive(message)

    def __bool__(self) -> bool:
        return self.status == "passed"

    def __repr__(self) -> str:
        return "\n".join([*(each.text() for each in self.verdicts), self.summary()])


def engine_for(workflow: Workflow, path: str | Path) -> type[Engine]:
    if (engine := platform_for(workflow.catalogue).engine) is None:
        raise InputError(f"{path}: there is no engine for {workflow.catalogue.name}. Use `flowassay check`.")
    return engine


def list_tests(workflow: str | Path, tests: Tests, catalogue: str | Path | None = None) -> list[str]:
    """Give the names of a workflow's tests, once they are found usable. This needs no engine."""
    graph, _ = read_workflow(Path(workflow), catalogue)
    return [test.name for test in read_tests(tests, graph, folder_of(tests)).tests]


def run_tests(
    workflow: str | Path,
    tests: Tests,
    only: str | Sequence[str] = (),
    catalogue: str | Path | None = None,
    progress: Callable[[Verdict], None] | None = None,
    folder: Path | None = None,
) -> Results:
    """Run a workflow's tests on its platform's engine, with no network. `only` picks tests by name.

    `tests` is a YAML or JSON file, or what one would hold. `progress` is given each verdict as it comes.
    `folder` has the files that the tests name, and is that of the test file by default.

        def test_orders():
            flowassay.run_tests("orders.json", "orders.tests.yaml").assert_passed()
    """
    graph, check = read_workflow(Path(workflow), catalogue)
    folder = folder or folder_of(tests)
    file, unfilled = without_skeletons(read_tests(tests, graph, folder))
    chosen = [only] if isinstance(only, str) else list(only)
    for name in chosen:
        refuse_unknown(name, [test.name for test in file.tests], f"There is no test {quote(name)}.")
    engine = engine_for(graph, workflow)
    engine.require()
    runnable = [test.as_run() for test in file.tests]
    suite = Suite(runnable, file.fixtures, graph.catalogue, engine, complete=False, folder=folder)
    hider, verdicts = engine(graph).hider([file.fixtures, *(test.data for test in file.tests)]), []
    for test, as_run in zip(file.tests, runnable, strict=True):
        if not chosen or test.name in chosen:
            start = time.perf_counter()
            result = next(suite.run(graph, [as_run]))
            if test.expect is None and engine.asks_by_post:
                result = without_effects(result)
            hider.declare(secrets_in(test.headers))
            hider.declare(secret for each in as_run.expect for secret in secrets_in(each.headers))
            hider.declare(secret for each in result.trace.requests for secret in secrets_in(each.headers))
            verdict = verdict_of(test, result, graph, hider, time.perf_counter() - start)
            if unfilled and result.trace.unserved:
                verdict.reasons[1:] = [f"Replace each {FILL_IN} in the fixtures of {', '.join(unfilled)}."]
            for lines in (verdict.reasons, verdict.notes, verdict.observed):
                lines[:] = map(hider.masking().without_declared, lines)
            verdicts.append(verdict)
            if progress:
                progress(verdict)
    checked = {name for test in file.tests for name in test.parameters}
    coverage = coverage_of(graph, [each.trace for each in verdicts if each.status != "inconclusive"], checked)
    errors = hider.without_declared(str(check)).splitlines() if check.findings else []
    return Results(Path(workflow), verdicts, coverage, errors, hider)
