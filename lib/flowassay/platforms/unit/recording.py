"""Running a drafted test, so that it expects what the workflow does now."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flowassay.platforms.testing.engine import Engine
from flowassay.platforms.testing.fixtures import Data
from flowassay.platforms.unit.expectations import expectations_of
from flowassay.platforms.unit.running import Results, run_tests

Draft = dict[str, Any]


class NotRecorded(Exception):
    """The run gives nothing that a test could rely on. The message says why."""


@dataclass
class Recorder:
    """Completes the drafted tests of one workflow, and adds to the `fixtures` that they share."""

    workflow: Path
    catalogue: Path | None
    engine: Engine
    fixtures: Data

    def run(self, *tests: Draft) -> Results:
        file = {"fixtures": self.fixtures, "tests": list(tests)}
        return run_tests(self.workflow, file, catalogue=self.catalogue)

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

    def completed(self, test: Draft) -> Draft:
        """Give the test with expectations that it has been seen to meet, or raise NotRecorded."""
        results = self.run(test)
        (verdict,) = results.verdicts
        trace = verdict.trace
        if trace.unserved or trace.stops:
            raise NotRecorded(results.hider.text(verdict.reasons[0]))
        if not (trace.effects or (trace.outputs and trace.returned_by not in self.engine.workflow.starts)):
            raise NotRecorded("With this input the workflow sends, writes and returns nothing.")
        # A pinned node has no effect, so only this shows that it was lost.
        runs = [name for name in self.fixtures.get("nodes", {}) if name in trace.ran]
        test = test | expectations_of(trace, results.hider) | ({"runs": runs} if runs else {})
        if not (results := self.run(test)):
            raise NotRecorded(results.hider.text(results.verdicts[0].reasons[0]))
        return test
