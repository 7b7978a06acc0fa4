"""What a workflow case expects: a reference, tests with their fixtures, or an interface."""

from typing import Any

from flowassay.inputs.validation import Strict
from flowassay.kinds.workflow.dryrun.fixtures import Data, Test
from flowassay.platforms.checks.interface import Interface


class Task(Strict, frozen=True, kw_only=True):
    reference: dict[str, Any] | None = None
    fixtures: Data = {}
    tests: list[Test] = []
    interface: Interface | None = None
