"""The arms of one study over time, laid out for the index. Places across are shares, so text never shrinks."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from math import isnan

import numpy as np
from matplotlib.ticker import MaxNLocator

from flowassay.analysis.chronology import Order
from flowassay.analysis.history import NO_CHANGE, NOT_COMPARED, SAME_TRIALS, Point, over_time
from flowassay.inputs.dates import MONTHS, has_year
from flowassay.present import words
from flowassay.present.colours import arm_colours

HEIGHT = 170
MOST_LABELS = 3
LONGEST_LABEL = 14
# With more arms than this, their intervals would hide the lines.
MOST_INTERVALS = 6


@dataclass(frozen=True)
class Line:
    """An arm, with its `points` by the number of their run. `shift` parts it from the others, in pixels."""

    name: str
    colour: str
    shift: float
    points: dict[int, Point]

    @property
    def drawn(self) -> list[Point]:
        return [each for each in self.points.values() if each.verdict != SAME_TRIALS and not isnan(each.mean)]


class Timeline:
    """The chart and the table for several `distinct` runs of a study."""

    height = HEIGHT

    def __init__(self, order: Order) -> None:
        runs = order.runs
        self.order, self.runs, self.metric = order, runs, runs[-1].metric
        if any(run.metric.scale != self.metric.scale for run in runs):
            self.metric = max((run.metric for run in runs), key=lambda each: each.maximum or np.inf)
        lines = over_time(runs)
        # An arm of the newest run has the colour that its report gives it.
        places = {arm: place for place, arm in enumerate(runs[-1].arms)}
        lines.sort(key=lambda line: places.get(line[-1].arm, len(places)))
        colours, gap = arm_colours([line[-1].arm for line in lines]), min(6, 30 / len(lines))
        self.lines = [
            Line(
                _name(line),
                colours[line[-1].arm],
                round(gap * (place - (len(lines) - 1) / 2), 1),
                {point.run: point for point in line},
            )
            for place, line in enumerate(lines)
        ]
        self.points = [point for line in lines for point in line]
        self.has_intervals = len(lines) <= MOST_INTERVALS
        self.ticks = self._ticks()
        self.labelled = np.unique(np.linspace(0, len(runs) - 1, MOST_LABELS).round().astype(int)).tolist()

    def _ticks(self) -> list[float]:
        ends = [(each.mean, each.low, each.high)[: 3 if self.has_intervals else 1] for each in self.points]
        seen = [end for each in ends for end in each if np.isfinite(end)] or [0]
        least, most = self.metric.scale or (0 if self.metric.is_spending else -np.inf, np.inf)
        ticks = MaxNLocator(4, steps=[1, 2, 2.5, 5, 10]).tick_values(max(min(seen), least), max(seen))
        return list(np.unique(np.clip(ticks, least, most)) if max(seen) > min(seen) else [seen[0]])

    def x(self, run: int) -> str:
        return f"{100 * (run + 0.5) / len(self.runs):.2f}%"

    def y(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        return round(HEIGHT * float(np.clip((high - value) / (high - low), 0, 1) if high > low else 0.5), 1)

    def amount(self, value: float) -> str:
        return words.amount(value, self.metric)

    def when(self, run: int) -> str:
        """Give a run's date as exactly as it is known, with its time in UTC only if another run has the same day."""
        date = self.order.dates[run]
        if not has_year(date):
            return MONTHS[int(date[2:]) - 1] if date else "undated"
        if len(date) == len("2026-10"):
            return f"{datetime.fromisoformat(f'{date}-01'):%b %Y}"
        time = datetime.fromisoformat(date)
        shares_day = ":" in date and sum(each[:10] == date[:10] for each in self.order.dates) > 1
        return f"{time.day} {time:%b %H:%M}" if shares_day else f"{time.day} {time:%b %Y}"

    @cached_property
    def labels(self) -> list[str]:
        """The runs' dates if those tell them apart, or else their names, cut in the middle to fit the axis."""
        dates = [self.when(run) for run in range(len(self.runs))]
        if all(self.order.dates) and len({*dates}) == len(dates):
            return dates
        names = [run.folder.name for run in self.runs]
        cut = [name if len(name) <= LONGEST_LABEL else f"{name[:5]}…{name[-8:]}" for name in names]
        return cut if len({*cut}) == len(cut) else names

    def joins(self, earlier: Point, point: Point) -> bool:
        """Tell whether a line may lead from one point to the other, which it does only if their order is known."""
        return not any(earlier.run < run <= point.run for run in self.order.unsure)

    def behind(self, line: Line, point: Point) -> str:
        """Give the two levels that a change is between, unless they are the figures in the table."""
        levels = [self.amount(point.old), self.amount(point.new)]
        shown = [self.amount(each.mean) for each in (line.points.get(point.run - 1), point) if each]
        if isnan(point.p) or levels == shown:
            return ""
        return f"{' → '.join(levels)} on {words.count(point.cases, 'shared case')}"

    @property
    def doubt(self) -> str:
        """Say which runs' order is not known, and how to settle it."""
        numbers = sorted({run - step for run in self.order.unsure for step in (0, 1)})
        if not numbers:
            return ""
        some = words.listing(self.runs[run].folder.name for run in numbers)
        names = "these runs" if len(numbers) == len(self.runs) else some
        newest = f", and {self.runs[-1].folder}, whose decision this is, may not be the newest"
        return (
            f"The order of {names} is not known, so a change may be the wrong way round"
            f"{newest if len(self.runs) - 1 in numbers else ''}. "
            "Import each again with --date, and build its report again."
        )

    def change(self, point: Point) -> str:
        """Say how a point stands to the one before."""
        if isnan(point.p):
            return point.verdict
        verdict = NO_CHANGE if point.verdict == NO_CHANGE else f"really {point.verdict}"
        return f"{words.signed(point.difference, self.metric)}, {verdict}"

    def about(self, point: Point) -> str:
        evidence = "" if isnan(point.p) else f" ({words.p_is(point.p)})"
        said = f"{point.arm}, {self.labels[point.run]}: {self.amount(point.mean)}"
        return f"{said}. {self.change(point)}{evidence}" if point.verdict else said

    @property
    def title(self) -> str:
        lower = words.if_lower_is_better(self.metric)
        tested = [each for each in self.points if not isnan(each.p)]
        real = sum(each.verdict != NO_CHANGE for each in tested)
        found = words.count(real, "real change") if real else NO_CHANGE
        runs = words.count(len(self.runs), "run")
        return f"“{words.label(self.metric)}”{lower} over {runs}: {found if tested else 'no arm could be compared'}."

    @property
    def notes(self) -> list[str]:
        """What the order rests on, and what the reader must know of imports, which bring less with them."""
        said = [f"The runs are ordered by {self.order.basis}."]
        if any(not (case.input or case.setup) for run in self.runs for case in run.study.cases):
            said.append("Cases that came with no text are matched by their ids alone.")
        return said

    @property
    def refusals(self) -> list[str]:
        return list(dict.fromkeys(each.why for each in self.points if each.verdict == NOT_COMPARED))


def _name(line: list[Point]) -> str:
    name, *former = dict.fromkeys(point.arm for point in reversed(line))
    return f"{name} (was {', '.join(former)})" if former else name
