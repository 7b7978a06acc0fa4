"""What a run has spent, and the replies of unfinished trials, so that no later run pays for them again."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from flowassay.records import Record, Step, Trial
from flowassay.storage import store
from flowassay.storage.durable import write_lines
from flowassay.storage.trials import stored_trials
from flowassay.targets.target import Ask, Endpoint, Request

# An arm, a repeat and the case that opens a conversation. The case is "" where a repeat's cases share their calls.
Batch = tuple[str, int, str]


class Entry(Record, frozen=True):
    """Either a charge, or the reply to the request with this digest. `began` is when its batch was first tried."""

    cost: float = 0
    batch: Batch | None = None
    request: str = ""
    step: Step | None = None
    began: float = 0


def spent_in(folder: Path) -> float:
    """Add up the dollars of every version of the study and failed trials too, as far as prices were known."""
    if (folder / store.LEDGER).exists():
        return sum(entry.cost for entry in store.read_lines(folder / store.LEDGER, Entry))
    return sum(step.cost or 0 for trial in stored_trials(folder) for step in trial.steps)


class Ledger:
    """Keeps charges and replies. A failed write is kept in `error`: raised, it could pass for the target's fault."""

    def __init__(self, folder: Path, finished: Collection[Batch], answered: list[Trial]) -> None:
        self._path = folder / store.LEDGER
        self.spent = spent_in(folder)
        self.reused = 0
        self.error: OSError | None = None
        self._replies: dict[Batch, list[Entry]] = defaultdict(list)
        for entry in store.read_lines(self._path, Entry):
            if entry.batch and entry.batch not in finished:
                self._replies[entry.batch].append(entry)
        self._drop_those_in(answered)

    def _drop_those_in(self, answered: list[Trial]) -> None:
        """Where cases share a batch, one must not be handed the reply of another that has the same text."""
        for trial in answered:
            if entries := self._replies.get((trial.arm, trial.repeat, "")):
                used = {(step.reply, step.seconds) for step in trial.steps}
                entries[:] = [e for e in entries if e.step and (e.step.reply, e.step.seconds) not in used]

    @contextmanager
    def open(self) -> Iterator[None]:
        self._compact()
        try:
            with store.appending(self._path, in_background=True) as self._append:
                yield
        finally:
            with suppress(OSError):  # The longer file says the same.
                self._compact()

    def _compact(self) -> None:
        entries = [Entry(self.spent), *(entry for each in self._replies.values() for entry in each)]
        write_lines(self._path, entries)

    def _write(self, entry: Entry) -> None:
        try:
            self._append([entry])
        except OSError as error:
            self.error = error

    def charge(self, cost: float) -> None:
        self.spent += cost
        self._write(Entry(cost))

    def finish(self, batch: Batch) -> None:
        self._replies.pop(batch, None)

    def began(self, batch: Batch) -> float:
        """Give the time that the batch's kept replies were asked with, or else the present."""
        return next((entry.began for entry in self._replies.get(batch, ()) if entry.began), time.time())

    def resuming(self, batch: Batch, ask: Ask, began: float) -> Ask:
        """`ask`, which first hands out what an earlier run received for the same batch and request."""
        earlier = list(self._replies.get(batch, ()))

        async def ask_or_recall(endpoint: Endpoint, request: Request) -> Step:
            key = endpoint.request_digest(request)
            for entry in earlier:
                if entry.step and entry.request == key:
                    earlier.remove(entry)
                    self.reused += 1
                    return replace(entry.step, role=request.role, request=endpoint.stored(request))
            step = await ask(endpoint, request)
            if not step.error:
                entry = Entry(batch=batch, request=key, step=replace(step, request={}), began=began)
                self._replies[batch].append(entry)
                self._write(entry)
            return step

        return ask_or_recall
