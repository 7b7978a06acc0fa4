"""How a kind turns cases into requests for an arm's targets, and their replies into answers."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from flowassay.defence import loop
from flowassay.defence.contracts import Contract
from flowassay.defence.tools import MAX_ROUNDS
from flowassay.inputs.documents import file_tokens
from flowassay.prices import token_range
from flowassay.records import Arm, Case
from flowassay.targets.table import targets_of
from flowassay.targets.target import Ask, Endpoint, endpoints_of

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

    def side_calls(self, cases: Sequence[Case]) -> Iterator[tuple[Endpoint, Workload]]:
        """List the calls to endpoints that are no target's, such as a memory's. Their tokens are for each call."""
        return iter(())


class DefendedRunner(Runner):
    """Puts each case through the repair loop."""

    def __init__(self, arm: Arm, contract: Contract) -> None:
        super().__init__(arm)
        self.contract = contract

    async def run(self, cases: Sequence[Case], repeat: int, ask: Ask, deliver: Deliver) -> None:
        for case in cases:
            given = self.arm.columns_of(case), case.setup
            deliver(case, await loop.answer(self.arm, self.targets, case.parts, self.contract, ask, *given))

    def workloads(self, cases: Sequence[Case]) -> Iterator[Workload]:
        return (with_parts(workload_of(self.arm, case.input), self.arm, case) for case in cases)


def workload_of(arm: Arm, text: str, allowance: float = 0) -> Workload:
    """Bound the conversation about one text, which may come with an `allowance` of further tokens."""
    tools = json.dumps([tool.declaration for tool in arm.tools]) if arm.tools else ""
    fewest, most = token_range(("" if arm.ignores_prompt else arm.prompt) + tools + text)
    return Workload(1, 1 + MAX_ROUNDS if arm.tools else 1, fewest, most + allowance)


def with_parts(workload: Workload, arm: Arm, case: Case) -> Workload:
    """Add the tokens of the case's messages and files to those that open its conversation."""
    as_text = all(model and model.pdf_as_text for model in (arm.model, arm.reviewer or arm.model))
    fewest, most = _parts_range(case, as_text)
    return workload._replace(
        fewest_tokens=workload.fewest_tokens + fewest, most_tokens=workload.most_tokens + most
    )


def parts_allowance(case: Case) -> float:
    """Allow tokens for the case's messages and files."""
    return _parts_range(case, pdf_as_text=False)[1]


def _parts_range(case: Case, pdf_as_text: bool) -> tuple[float, float]:
    ranges = [token_range(json.dumps(message, ensure_ascii=False)) for message in case.messages]
    ranges += [file_tokens(file, pdf_as_text) for file in case.files]
    return sum(fewest for fewest, _ in ranges), sum(most for _, most in ranges)
