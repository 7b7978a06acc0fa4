"""One trial's simulated tables and tools, and the faults that they suffer."""

import copy
import random
import time
from collections import Counter
from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta

from flowassay.defence.tools import checked, refusal, tool_step
from flowassay.errors import quote
from flowassay.inputs.validation import Strict
from flowassay.kinds.agent import sql
from flowassay.kinds.agent.task import Setup, Toolbox
from flowassay.kinds.extraction.expected import label
from flowassay.records import Step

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
        self.tools = {name: toolbox[name] for name in setup.tools}
        self.declared = [tool.declared(name) for name, tool in self.tools.items()]

    def apply(self, name: str, arguments: dict[str, Any]) -> Any:
        """Carry out a call whose arguments meet the tool's schema."""
        tool = self.tools[name]
        if tool.sql:
            try:
                return sql.query(self.tables, str(*arguments.values()))
            except ValueError as error:
                return refusal("sql_error", str(error))
        lookups = [(table, {key: arguments[key]}) for key, table in tool.needs.items()]
        if tool.updates:
            key = next(iter(tool.parameters))
            lookups.append((tool.updates, {key: arguments[key]}))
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

    def __init__(self, environment: Environment, faults: Faults, case: str, repeat: int) -> None:
        self.environment, self.faults = environment, faults
        self._seed, self._calls = (faults.seed, case, repeat), Counter[str]()

    def call(self, name: str, arguments: Any) -> Step:
        started, delay = time.perf_counter(), 0.0
        arguments, result = checked(name, arguments, self.environment.declared)
        if result is None:
            self._calls[name] += 1
            chance = random.Random(repr((*self._seed, name, self._calls[name])))
            fails, is_slow = chance.random() < self.faults.errors, chance.random() < self.faults.delayed
            delay = round(chance.uniform(*self.faults.delay), 2) if is_slow else 0.0
            failure = "The service failed, and nothing was done. It may work if you try again."
            result = refusal(SERVER_ERROR, failure) if fails else self.environment.apply(name, arguments)
        return tool_step(name, arguments, result, time.perf_counter() - started + delay, delay)
