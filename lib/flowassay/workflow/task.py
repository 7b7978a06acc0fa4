"""What a workflow case expects: a reference, tests with their fixtures, or an interface."""

from typing import Any

from flowassay.validation import Strict
from flowassay.workflow.checks.interface import Interface
from flowassay.workflow.dryrun.fixtures import Data, Test


class Task(Strict, frozen=True, kw_only=True):
    reference: dict[str, Any] | None = None
    fixtures: Data = {}
    tests: list[Test] = []
    interface: Interface | None = None
