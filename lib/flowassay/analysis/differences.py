"""The paired differences of many pairs of arms at once, with their p-values and intervals."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import inf, nan

import numpy as np
from numpy.typing import NDArray

from flowassay.analysis.grid import Columns, Grid, Mask
from flowassay.stats import ALPHA
from flowassay.stats.clusters import Clusters, joined
from flowassay.stats.intervals import (
    Floats,
    Interval,
    difference_bounds,
    labelled_difference,
    unseen_difference,
)
from flowassay.stats.paired import PairedTest, least_p, least_shift, runaway


@dataclass(frozen=True)
class _View:
    """One way to take the differences: a row for each cluster, and a column for each pair that it `applies` to."""

    sums: Floats
    sizes: Floats
    applies: Mask

    def of(self, pair: int) -> tuple[Floats, Floats]:
        """One pair's sums and sizes, in the clusters that it is compared on."""
        sums, sizes = self.sums[:, pair], self.sizes[:, pair]
        return (sums.copy(), sizes) if sizes.all() else (sums[sizes > 0], sizes[sizes > 0])

    @property
    def differing(self) -> NDArray[np.intp]:
        return (np.abs(self.sums) > 1e-12).sum(axis=0)


class _Block:
    """Some pairs, as arms b less arms a, whose cases fall into the same clusters."""

    def __init__(self, grid: Grid, a: Columns, b: Columns, clusters: Clusters) -> None:
        self.grid, self.a, self.b, self.clusters = grid, a, b, clusters
        self.cases = grid.cases_of_pairs(a, b)
        self.count = self.cases.sum(axis=0)
        differences = grid.means[:, b] - grid.means[:, a]
        self.plain = _View(*clusters.sums(differences, self.cases), np.ones(len(a), bool))
        self.difference = self.plain.sums.sum(axis=0) / self.count
        self.equalized = self._with_equal_repeats()
        self.views = [self.plain, *self.equalized, *self._if_outages_hid_failures()]
        self.views += self._with_a_runaway() if grid.metric.is_spending else []

    def _view(self, differences: Floats, cases: Mask, applies: Mask) -> _View:
        """The pairs that it does not apply to keep their plain view, which adds nothing new."""
        sums, sizes = self.clusters.sums(differences, cases)
        return _View(
            np.where(applies, sums, self.plain.sums), np.where(applies, sizes, self.plain.sizes), applies
        )

    def _with_equal_repeats(self) -> list[_View]:
        """A mean of many repeats less a mean of few is lopsided even between equal arms.

        The test would take that for a difference. So it must also show with as many repeats on each side.
        """
        grid = self.grid
        if grid.has_equal_repeats:
            return []
        of_a, of_b = grid.counts[:, self.a], grid.counts[:, self.b]
        if not (applies := ((of_a != of_b) & self.cases).any(axis=0)).any():
            return []
        repeats = np.minimum(of_a, of_b)
        differences = grid.first_repeats(self.b, repeats) - grid.first_repeats(self.a, repeats)
        return [self._view(differences, self.cases, applies)]

    def _if_outages_hid_failures(self) -> list[_View]:
        """Time-outs and errors fall on answers that were going badly, so a lead must also stand if its own were.

        It must stand, too, if the other arm's unchecked answers were at their best.
        """
        grid = self.grid
        if grid.is_certain[self.a].all() and grid.is_certain[self.b].all():
            return []
        b_leads = grid.metric.sign * self.difference > 0
        ahead, behind = np.where(b_leads, self.b, self.a), np.where(b_leads, self.a, self.b)
        cases = (grid.counts[:, behind] > 0) & grid.planned[:, ahead]
        applies = (cases & (grid.unknown[:, ahead] + grid.unchecked[:, behind] > 0)).any(axis=0)
        worst = grid.least if grid.metric.higher_is_better else grid.most
        lead = grid.filled(ahead, worst) - grid.hopeful[:, behind]
        return [self._view(np.where(b_leads, lead, -lead), cases, applies)]

    def _with_a_runaway(self) -> list[_View]:
        """An arm that is usually cheap and now and then very dear looks cheaper than it is in most samples.

        So a saving must also stand with one more cluster, from further out in any such tail that was seen.
        """
        plain = self.plain
        extra = runaway(plain.sums, plain.sizes)
        return [_View(np.vstack([plain.sums, extra[0]]), np.vstack([plain.sizes, extra[1]]), plain.applies)]

    def _at_the_extremes(self, has_gaps: Mask) -> Iterator[_View]:
        grid = self.grid
        for of_a, of_b in ((grid.least, grid.most), (grid.most, grid.least)) if has_gaps.any() else ():
            differences = grid.filled(self.b, of_b) - grid.filled(self.a, of_a)
            yield self._view(differences, grid.planned[:, self.a] & grid.planned[:, self.b], has_gaps)

    def _by_labels(self, pair: int, views: list[_View], alpha: float) -> list[tuple[Interval, float]]:
        """The test takes each cluster for evidence, so a corrected lead must also stand on the labelled ones."""
        doubts = self.grid.doubts(self.a[pair], self.b[pair])
        return [labelled_difference(*view.of(pair), doubts, alpha) for view in views if doubts]

    def tested(self, test: PairedTest) -> dict[str, NDArray]:
        """Each pair's `difference`, its `p` in the view that shows least, and how many clusters are `differing`."""
        agree = np.all([view.sums.sum(axis=0) * self.difference > 0 for view in self.views], axis=0)
        wanted = agree | self.equalized[0].applies if self.equalized else agree
        p_values = np.zeros((len(self.views), len(agree)))
        for row, view in zip(p_values, self.views, strict=True):
            for pair in np.flatnonzero(wanted & view.applies).tolist():
                row[pair] = test(view.of(pair)[0])
        p, differing = np.where(agree, p_values.max(axis=0), 1), self.plain.differing
        if self.equalized:
            differing = np.where(p_values[1] > p_values[0], self.equalized[0].differing, differing)
        for pair in range(len(p)) if self.grid.judged else ():
            p[pair] = max([p[pair], *(each for _, each in self._by_labels(pair, self.views, ALPHA))])
        return {"difference": self.difference, "p": p, "differing": differing}

    def measured(self, alpha: Floats, real: Mask) -> dict[str, NDArray]:
        """Each pair's interval at its `alpha`, wide enough for whatever the missing answers would have been."""
        grid = self.grid
        has_gaps = grid.has_gaps(self.cases, self.a) | grid.has_gaps(self.cases, self.b)
        views = [*self.views, *self._at_the_extremes(has_gaps)]
        bounds = np.array(
            [difference_bounds(view.sums, view.sizes, self._unseen(view), alpha) for view in views]
        )
        low, high = bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0)
        for pair in range(len(low)) if grid.judged else ():
            for interval, _ in self._by_labels(pair, views, alpha[pair]):
                low[pair], high[pair] = min(low[pair], interval.low), max(high[pair], interval.high)
        # The approximate interval gives way where it and the exact test disagree about zero.
        low, high = np.where(real, low, np.minimum(low, 0)), np.where(real, high, np.maximum(high, 0))
        for pair in np.flatnonzero(real & (low <= 0) & (high >= 0)).tolist():
            # On the cases that were left out, the arms may be level.
            share = self.cases[:, pair].mean() if has_gaps[pair] else 1
            nearest = share * self._nearest_to_zero(pair, alpha[pair])
            (low if nearest > 0 else high)[pair] = nearest
        width = grid.most - grid.least if grid.metric.scale else inf
        low, high = np.maximum(low, -width), np.minimum(high, width)
        residuals = self.plain.sums - self.difference * self.plain.sizes
        return {
            "low": np.where(np.isinf(low), nan, low),
            "high": np.where(np.isinf(high), nan, high),
            "clusters": np.count_nonzero(self.plain.sizes, axis=0),
            "spread": np.sqrt(np.vecdot(residuals.T, residuals.T) / self.count),
        }

    def _nearest_to_zero(self, pair: int, alpha: float) -> float:
        shifts = [least_shift(*view.of(pair), alpha) for view in self.views if view.applies[pair]]
        shifts += [
            end for each, _ in self._by_labels(pair, self.views, alpha) for end in (each.low, each.high)
        ]
        return min(shifts, key=abs)

    def _unseen(self, view: _View) -> Floats | float:
        """How large a difference the sample may have missed."""
        grid, metric = self.grid, self.grid.metric
        width = grid.most - grid.least
        if metric.yes_no:
            return width
        if not metric.scale:
            return unseen_difference(width, view.differing)
        levels = np.array([grid.means[:, arms].sum(axis=0, where=self.cases) for arms in (self.a, self.b)])
        above_the_middle = (metric.sign * (2 * levels / self.count - grid.most - grid.least)).max(axis=0)
        return unseen_difference(width, view.differing, above_the_middle / width)


class Paired:
    """The paired tests of arms b against arms a, which are columns of the grid. Each array has a value for each pair.

    A pair with no `cases` in common has no `p`.
    """

    def __init__(self, grid: Grid, a: Columns, b: Columns, test: PairedTest) -> None:
        self.grid, self.a, self.b = grid, a, b
        scored = (grid.counts > 0).astype(float)
        both = (scored.T @ scored).astype(int)
        self.cases = np.where(grid.on_shared[a] & grid.on_shared[b], grid.shared.sum(), both[a, b])
        self.dropped = both[a, a] + both[b, b] - both[a, b] - self.cases
        found = {
            "difference": np.full(len(a), nan),
            "p": np.full(len(a), nan),
            "differing": np.zeros(len(a), int),
        }
        for pairs, block in self._blocks(np.arange(len(a))):
            for name, values in block.tested(test).items():
                found[name][pairs] = values
        self.difference, self.p, self.differing = found.values()

    def _blocks(self, pairs: Columns) -> Iterator[tuple[Columns, _Block]]:
        grid, pairs = self.grid, pairs[self.cases[pairs] > 0]
        kinds = grid.clustered_like[self.a[pairs]] * len(grid.arms) + grid.clustered_like[self.b[pairs]]
        for kind in np.unique(kinds).tolist():
            clusters = Clusters(joined(*grid.clusters[:, divmod(kind, len(grid.arms))].T))
            for part in grid.in_blocks(pairs[kinds == kind]):
                yield part, _Block(grid, self.a[part], self.b[part], clusters)

    def is_real(self, families: Floats, alpha: float) -> Mask:
        """Whether each p-value, corrected by its factor in `families`, is under `alpha`."""
        return self.p * families < alpha

    def effects(self, pairs: Columns, families: Floats, alpha: float) -> dict[str, NDArray]:
        """Give these pairs' columns of `comparisons`, with each p-value and interval corrected by its factor."""
        real, made = self.is_real(families, alpha), self.cases > 0
        found = {name: np.full(len(made), nan) for name in ("low", "high", "spread")}
        found["clusters"] = np.zeros(len(made), int)
        for part, block in self._blocks(pairs):
            for name, values in block.measured(alpha / families[part], real[part]).items():
                found[name][part] = values
        found |= {
            "difference": self.difference,
            "p": self.p,
            "p_holm": np.minimum(1, self.p * families),
            "real": real,
            "min_p": np.where(made, list(map(least_p, self.differing.tolist())), nan),
            "cases": self.cases,
            "dropped": self.dropped,
            "differing": self.differing,
            "family": families,
            "alpha": np.where(made, alpha, nan),
        }
        return {name: values[pairs] for name, values in found.items()}
