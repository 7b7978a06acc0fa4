"""How a kind turns cases into requests for an arm's targets, and their replies into answers."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from flowassay.defence import loop
from flowassay.defence.contracts import Contract
from flowassay.defence.tools import MAX_ROUNDS
from flowassay.prices import FILE_TOKENS, token_range
from flowassay.records import Arm, Case
from flowassay.targets.table import targets_of
from flowassay.targets.target import Ask, endpoints_of

Deliver = Callable[[Case, loop.Answer], None]


class Workload(NamedTuple):
    """The bounds of one conversation before review and repair: its calls, and the tokens that open it."""

    fewest_calls: int
    most_calls: int
    fewest_tokens: float
    most_tokens: float


class Runner(ABC):
    """Answers cases for one arm. With `together` it is handed all of a repeat's missing cases at once."""

    together = False

    def __init__(self, arm: Arm) -> None:
        self.arm, self.targets = arm, targets_of(arm)
        self.endpoints = endpoints_of(self.targets)

    @property
    def is_metered(self) -> bool:
        """Whether all that it spends is billed by the token, so that it can be estimated and capped."""
        return all(each.endpoints for each in self.targets) and all(each.tariff for each in self.endpoints)

    @abstractmethod
    async def run(self, cases: Sequence[Case], repeat: int, ask: Ask, deliver: Deliver) -> None:
        """Deliver one answer for each case."""

    @abstractmethod
    def workloads(self, cases: Sequence[Case]) -> Iterator[Workload]:
        """List the conversations that one repeat of these cases may take."""


class DefendedRunner(Runner):
    """Puts each case through the repair loop."""

    def __init__(self, arm: Arm, contract: Contract) -> None:
        super().__init__(arm)
        self.contract = contract

    async def run(self, cases: Sequence[Case], repeat: int, ask: Ask, deliver: Deliver) -> None:
        for case in cases:
            deliver(case, await loop.answer(self.arm, self.targets, case.parts, self.contract, ask))

    def workloads(self, cases: Sequence[Case]) -> Iterator[Workload]:
        return (workload_of(self.arm, case.input, parts_allowance(case)) for case in cases)


def workload_of(arm: Arm, text: str, allowance: float = 0) -> Workload:
    """Bound the conversation about one text, which may come with an `allowance` of further tokens."""
    tools = json.dumps([tool.declaration for tool in arm.tools]) if arm.tools else ""
    fewest, most = token_range(arm.prompt + tools + text)
    return Workload(1, 1 + MAX_ROUNDS if arm.tools else 1, fewest, most + allowance)


def parts_allowance(case: Case) -> float:
    """Allow tokens for the case's messages and files."""
    return sum(token_range(str(message))[1] for message in case.messages) + FILE_TOKENS * len(case.files)
