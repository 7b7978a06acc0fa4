"""Running an answer on a request's sample inputs, which expect only that the right kind of output comes."""

from flowassay.errors import quote
from flowassay.inputs.jsontext import at
from flowassay.kinds.workflow.grading import failure, walk_of
from flowassay.platforms.checks.interface import Interface
from flowassay.platforms.graph import Workflow
from flowassay.platforms.reading import as_list
from flowassay.platforms.rules import error, error_if
from flowassay.platforms.testing.engine import Trace
from flowassay.platforms.testing.suite import Suite
from flowassay.records import Finding, Walk


def failures(workflow: Workflow, suite: Suite, interface: Interface) -> tuple[list[Finding], list[Walk]]:
    """Give an error if every sample surely fails, or a warning if only some do, and the way that each failure took.

    An inconclusive sample has not failed.
    """
    faults = [(each, _fault(each.trace, workflow, interface)) for each in suite.run(workflow)]
    failed = [(result, fault) for result, fault in faults if fault]
    if not failed:
        return [], []
    first, fault = failed[0]
    message = f"{first.test.name}: {fault.message} It fails on {len(failed)} of {len(faults)} samples."
    finding = error_if(len(failed) == len(faults), fault.code, fault.node, message)
    return [finding], [walk_of(result, fault.message) for result, fault in failed]


def _fault(trace: Trace, workflow: Workflow, interface: Interface) -> Finding | None:
    if trace.unserved:
        return None
    for stop in trace.stops[:1]:
        return error("run-failure", stop.node, failure(stop, workflow))
    if trace.doubts.guessed:  # A real model might have chosen another branch, with another result.
        return None
    if not trace.outputs:
        return error("run-failure", "", "the run reaches no end node.")
    for name, wanted in interface.files.items():
        value = trace.outputs.get(name)
        kinds = {str(at(each, "extension") or "no file") for each in as_list(value) or [value]}
        if value and wanted not in kinds:
            message = (
                f"the output {quote(name)} is {' and '.join(sorted(kinds))}; the request needs {wanted}."
            )
            return error("wrong-file-type", trace.returned_by, message)
    return None
