"""Running a drafted test, so that it expects what the workflow does now."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from flowassay.platforms.testing.engine import Engine, Trace
from flowassay.platforms.testing.fixtures import FILL_IN, Data
from flowassay.platforms.unit.expectations import Expectations
from flowassay.platforms.unit.running import Results, run_tests

Draft = dict[str, Any]

_MOST_SKELETONS = 6  # Finding each takes a run and a new engine.


class NotRecorded(Exception):
    """The run gives nothing that a test could rely on. The message says why."""

    def __init__(self, reason: str, trace: Trace) -> None:
        super().__init__(reason)
        self.trace = trace


@dataclass
class Recorder:
    """Completes the drafted tests of one workflow, which share the `fixtures`, and whose files are in `folder`."""

    workflow: Path
    catalogue: Path | None
    engine: Engine
    fixtures: Data
    folder: Path

    def run(self, *tests: Draft) -> Results:
        file = {"fixtures": self.fixtures, "tests": list(tests)}
        return run_tests(self.workflow, file, catalogue=self.catalogue, folder=self.folder)

    def unpin_requests(self, test: Draft) -> None:
        """Make the pinned data of each plain request the reply at its URL, so that the request is made and seen."""
        pinned = self.fixtures.get("nodes", {})
        replies = {name: self.engine.reply_behind(name, items) for name, items in pinned.items()}
        if all(each is None for each in replies.values()):
            return
        for name in dict.fromkeys(self.run(test).verdicts[0].trace.ran):
            if (reply := replies.get(name)) is None:
                continue
            items = pinned.pop(name)
            results = self.run(test)
            urls = [each.target for each in results.verdicts[0].trace.requests if each.node == name]
            url = urls[0].partition("?")[0] if len(urls) == 1 else ""
            if url and url == results.hider.data(url) and url not in self.fixtures.get("http", {}):
                self.fixtures.setdefault("http", {})[url] = reply
            else:
                pinned[name] = items

    def expectations(self, test: Draft, may_do_nothing: bool) -> Draft:
        """Give the keys to add to a test, which it has been seen to meet, or raise NotRecorded."""
        results = self.run(test)
        (verdict,) = results.verdicts
        trace, workflow = verdict.trace, self.engine.workflow
        if trace.unserved or not all(stop.outage for stop in trace.stops):
            raise NotRecorded(results.hider.text(verdict.reasons[0]), trace)
        stubs = [name for name in trace.parameters if name not in workflow.starts]
        returns = trace.outputs and trace.returned_by not in workflow.starts
        if not (
            may_do_nothing or trace.effects or returns or any(not workflow.outgoing[name] for name in stubs)
        ):
            raise NotRecorded("With this input the workflow sends, writes and returns nothing.", trace)
        seen = Expectations(trace, workflow, results.hider)
        # A read that fails is no effect, so it cannot be expected.
        reads_fail = any(each["service"] == "http" for each in test.get("fail", []))
        keys: Draft = {} if "exact" in test else {"exact": True}
        keys["expect"] = seen.effects(with_reads=not reads_fail)
        # What a node that sends gives back is only a stand-in's receipt.
        is_receipt = trace.returned_by in {*stubs, *(each.node for each in trace.effects)}
        if trace.status is not None:
            keys |= {"status": trace.status, "outputs": seen.outputs()}
        elif trace.outputs and not is_receipt:
            keys["outputs"] = seen.outputs()
        # Where a node's parameters cannot be seen, only `runs` shows that it was lost.
        runs = [name for name in self.fixtures.get("nodes", {}) if name in trace.ran and name not in stubs]
        parameters = {name: each for name, each in seen.parameters().items() if name in trace.ran}
        stops_at = workflow.title(trace.stops[0].node) if trace.stops else ""
        of_nodes = {"parameters": parameters, "runs": runs, "stops_at": stops_at}
        keys |= {key: each for key, each in of_nodes.items() if each}
        if not (results := self.run(test | keys)):
            raise NotRecorded(results.hider.text(results.verdicts[0].reasons[0]), trace)
        return keys

    def lacking(self, test: Draft, trace: Trace) -> Data:
        """Give a skeleton of the fixture at which a run ended, and of those at which it would end with that one."""
        found: Data = {}
        hider = self.engine.hider()
        for _ in range(_MOST_SKELETONS):
            skeleton = self.engine.skeleton(trace)
            if trace.unserved and any(url != hider.data(url) for url in skeleton.get("http", {})):
                # The URL holds a secret, so the node's name must do.
                skeleton |= {"http": {}, "nodes": {trace.unserved.node: [{"field": FILL_IN}]}}
            given = merged(self.fixtures, found)
            known = merged(given, test.get("data", {}))
            skeleton = {
                service: new
                for service, targets in skeleton.items()
                if (
                    new := {
                        name: each for name, each in targets.items() if name not in known.get(service, {})
                    }
                )
            }
            if not skeleton:
                break
            found = merged(found, skeleton)
            made_up = json.loads(json.dumps(merged(given, skeleton)).replace(json.dumps(FILL_IN), "1"))
            trace = replace(self, fixtures=made_up).run(test).verdicts[0].trace
        return found


def merged(first: Data, second: Data) -> Data:
    return {service: first.get(service, {}) | second.get(service, {}) for service in first | second}
