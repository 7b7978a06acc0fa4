"""One trial's tables and tools, and the faults that they suffer."""

import copy
import random
import threading
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

from msgspec import Meta

from flowassay.defence.tools import checked, raised
from flowassay.errors import quote
from flowassay.inputs import usercode
from flowassay.inputs.validation import Strict
from flowassay.inputs.values import label
from flowassay.kinds.agent import sql
from flowassay.kinds.agent.task import Setup
from flowassay.kinds.agent.toolbox import Toolbox
from flowassay.records import Step
from flowassay.targets.toolcalls import TIMEOUT, in_a_thread, refusal, tool_step, users_step

SERVER_ERROR = "server_error"
Share = Annotated[float, Meta(ge=0, le=1)]
Seconds = Annotated[float, Meta(ge=0, le=3600)]


class Faults(Strict, frozen=True, kw_only=True, omit_defaults=False):
    delayed: Share = 0.15
    delay: tuple[Seconds, Seconds] = (0.2, 3.0)
    errors: Share = 0.10
    seed: int = 0


class Environment:
    def __init__(self, setup: Setup, toolbox: Toolbox) -> None:
        self.setup, self.tables = setup, copy.deepcopy(setup.data)
        self.tools = {name: toolbox[name] for name in setup.tools if name in toolbox}
        self.declared = [tool.declared(name) for name, tool in self.tools.items()]

    def apply(self, name: str, arguments: dict[str, Any]) -> Any:
        """Carry out a simulated tool's call whose arguments meet the tool's schema."""
        tool = self.tools[name]
        if tool.sql:
            return self.query(arguments)
        lookups = [(table, {key: arguments[key]}) for key, table in tool.needs.items() if key in arguments]
        if tool.updates:
            key = next(iter(tool.fields))
            lookups.append((tool.updates, {key: arguments.get(key)}))
        if tool.reads:
            lookups.append((tool.reads, arguments))
        for table, wanted in lookups:
            if not self._rows(table, wanted):
                return refusal("not_found", f"Nothing in {table} has {quote(wanted, 200)}.")
        if tool.lists:
            return self._rows(tool.lists, arguments)
        if tool.reads:
            return self._rows(tool.reads, arguments)[0]
        if tool.adds:
            self.tables.setdefault(tool.adds, []).append(copy.deepcopy(arguments))
        else:
            changed = {name: value for name, value in arguments.items() if name != key}
            self._rows(*lookups[-1])[0].update(changed)
        return {"done": True}

    def query(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Run the query that is an SQL tool's one argument."""
        try:
            return sql.query(self.tables, str(next(iter(arguments.values()), "")))
        except ValueError as error:
            return refusal("sql_error", str(error))

    def _rows(self, table: str, wanted: dict[str, Any]) -> list[dict[str, Any]]:
        rows = self.tables.get(table, [])
        return [
            row for row in rows if all(label(row.get(key)) == label(value) for key, value in wanted.items())
        ]

    def changes(self) -> Iterator[tuple[str, dict[str, Any]]]:
        """Each row that is new or differs from the start, with its table."""
        for table, rows in self.tables.items():
            before = self.setup.data.get(table, [])
            yield from ((table, row) for index, row in enumerate(rows) if [row] != before[index : index + 1])


class FaultyTools:
    """Runs tools with faults, the same for the nth valid call in every arm. A delay is counted, not waited for."""

    def __init__(
        self, environment: Environment, faults: Faults, time_limit: float, case: str, repeat: int
    ) -> None:
        self.environment, self.faults, self.time_limit = environment, faults, time_limit
        self._seed, self._calls = (faults.seed, case, repeat), Counter[str]()
        # An own agent may call from several threads.
        self._lock = threading.Lock()

    def call(self, name: str, arguments: Any) -> Step:
        """Run a tool. With a function of the user's, this blocks for up to the time limit."""
        started = time.perf_counter()
        arguments, result = checked(name, arguments, self.environment.declared)
        if result is not None:
            return tool_step(name, arguments, result, time.perf_counter() - started)
        fails, delay = self._next_fault(name)
        record = tool_step
        if fails:
            result = refusal(
                SERVER_ERROR, "The service failed, and nothing was done. It may work if you try again."
            )
        elif handle := self.environment.tools[name].function:
            working = in_a_thread(partial(usercode.function(handle), **copy.deepcopy(arguments)))
            try:
                record, result = users_step, working.result(self.time_limit)
            except TimeoutError:
                result = refusal(TIMEOUT, "The tool did not answer in time.")
            if isinstance(result, BaseException):
                result = raised(result)
        else:
            with self._lock:
                result = self.environment.apply(name, arguments)
        return record(name, arguments, result, time.perf_counter() - started + delay, delay)

    def _next_fault(self, name: str) -> tuple[bool, float]:
        """Whether the tool's next call fails, and the seconds by which it is delayed."""
        with self._lock:
            self._calls[name] += 1
            chance = random.Random(repr((*self._seed, name, self._calls[name])))
        fails, is_slow = chance.random() < self.faults.errors, chance.random() < self.faults.delayed
        return fails, round(chance.uniform(*self.faults.delay), 2) if is_slow else 0.0
