"""On which outcomes of a workflow's decisions each node runs."""

from collections.abc import Iterable, Mapping


class Routes:
    """The routes on which each node runs. A route is one outcome of every decision.

    A set of routes is the bits of an integer, so "can this run without that" is one operation.
    """

    def __init__(self, decisions: Mapping[str, tuple[str, ...]]) -> None:
        self._decisions = decisions
        self._strides: dict[str, int] = {}
        count = 1
        for name, ports in decisions.items():
            self._strides[name], count = count, count * len(ports)
        self.everything = (1 << count) - 1
        self._first_port = {
            name: ((1 << stride) - 1) * (self.everything // ((1 << stride * len(decisions[name])) - 1))
            for name, stride in self._strides.items()
        }
        self.running: dict[str, int] = {}
        self.leaving: dict[tuple[str, str], int] = {}

    def add(self, name: str, entries: Iterable[tuple[str, str]], starts: bool) -> None:
        """Add a node. `entries` are the (node, port) pairs that lead here, all added before."""
        runs = self.everything if starts else 0
        for source, port in entries:
            runs |= self.leaving.get((source, port), self.running[source])
        self.running[name] = runs
        for index, port in enumerate(self._decisions.get(name, ())):
            self.leaving[name, port] = runs & (self._first_port[name] << self._strides[name] * index)

    def deciders(self, routes: int) -> set[str]:
        """The decisions whose outcome matters for being in this set."""

        def by_outcome(name: str, count: int) -> set[int]:
            return {(routes >> self._strides[name] * n) & self._first_port[name] for n in range(count)}

        return {name for name, ports in self._decisions.items() if len(by_outcome(name, len(ports))) > 1}
