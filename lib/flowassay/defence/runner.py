"""How a kind turns cases into answers while sampling."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from flowassay.defence import loop
from flowassay.defence.contracts import Contract
from flowassay.records import Arm, Case
from flowassay.targets.model.models import Ask

Deliver = Callable[[Case, loop.Answer], None]


class Runner(ABC):
    """With `together` it is handed all of a repeat's missing cases at once, otherwise one at a time."""

    together = False

    def rounds_at_most(self, case: Case) -> int | None:
        """The most calls for one answer, if that depends on the case."""
        return None

    @abstractmethod
    async def run(self, cases: Sequence[Case], repeat: int, ask: Ask, deliver: Deliver) -> None: ...


class DefendedRunner(Runner):
    def __init__(self, arm: Arm, contract: Contract) -> None:
        self.arm, self.contract = arm, contract

    async def run(self, cases: Sequence[Case], repeat: int, ask: Ask, deliver: Deliver) -> None:
        for case in cases:
            deliver(case, await loop.answer(self.arm, case.input, self.contract, ask))
