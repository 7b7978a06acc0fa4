"""The rules of a race: who leaves, when it is over, and who is sampled next. They read the decision's `candidates`."""

from collections.abc import Collection, Mapping
from math import isnan
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def beaten_by(
    arms: Mapping[str, NDArray], at_least: Mapping[tuple[str, str], float], margin: float
) -> NDArray:
    """Name, for each arm that leaves, the arm that it leaves for. `at_least` is the least lead of each pair's first.

    That arm is shown to be better, and is `fit`: so far it clears the bar on every other metric. If it is also
    dearer, its lead is shown to pass the margin. Arms leave in the order in which they stopped, worst first.
    """
    names, prices = arms["arm"], arms["price"]
    beaten, fit = np.full(len(names), None), set(np.flatnonzero(arms["fit"]).tolist())
    for arm in sorted(range(len(names)), key=lambda arm: (arms["look"][arm], -arm)):
        leads = {
            rival: at_least.get((names[rival], names[arm]), 0) - margin * (prices[arm] < prices[rival])
            for rival in sorted(fit)
        }
        if ahead := [rival for rival, lead in leads.items() if lead > 0]:
            beaten[arm] = names[max(ahead, key=leads.__getitem__)]
            fit.discard(arm)
    return beaten


def entrants(arms: pd.DataFrame, looks: pd.Series) -> pd.DataFrame:
    """Add the arms that have these last `looks`, but too few scores to be ranked. They stay in while cases remain."""
    waiting = looks[~looks.index.isin(arms["arm"])]
    if waiting.empty:
        return arms
    flags = dict.fromkeys(["clears_bar", "good_enough", "settled"], False)
    more = pd.DataFrame({"arm": waiting.index, "look": waiting.to_numpy(), "running": True, **flags})
    return pd.concat([arms, more.assign(rivals=[[]] * len(more))], ignore_index=True)


def _left(arms: pd.DataFrame, without: Collection[str]) -> list[Any]:
    return [arm for arm in arms.itertuples() if arm.running and arm.arm not in without]


def _hopeful(arms: pd.DataFrame, without: Collection[str]) -> list[Any]:
    return [arm for arm in _left(arms, without) if arm.clears_bar or not arm.settled]


def _choice(arms: pd.DataFrame, without: Collection[str] = ()) -> Any:
    """The arm that waits on no rival: it is good enough, and none that still could be is cheaper. Or else None."""
    hopeful = _hopeful(arms, without)
    if any(isnan(arm.mean) for arm in hopeful):
        return None
    least = min((arm.price for arm in hopeful), default=0)
    good = (arm for arm in hopeful if arm.clears_bar and set(arm.rivals) <= set(without))
    return next((arm for arm in good if arm.price == least), None)


def is_over(arms: pd.DataFrame, without: Collection[str] = ()) -> bool:
    """Tell whether more cases could no longer change the decision among these `entrants`, `without` some of them."""
    if all(arm.look == 1 for arm in _left(arms, without)) or not (hopeful := _hopeful(arms, without)):
        return True
    if not (choice := _choice(arms, without)):
        return False
    # A price has no upper end, so an arm wins on it only once it has had all the cases.
    wins_on_price = any(choice.price < arm.price for arm in hopeful)
    return bool(choice.look == 1 or (choice.settled and not wins_on_price))


def wanted(arms: pd.DataFrame, stuck: Collection[str] = ()) -> list[str]:
    """List the `entrants` to take to their next look: those still in that are furthest behind, and not `stuck`.

    An arm that has only its bar or its price left to show goes on alone.
    """
    if is_over(arms):
        return []
    if (choice := _choice(arms)) and choice.arm not in stuck:
        return [choice.arm]
    if stuck and is_over(arms, stuck):
        return []
    left = _left(arms, stuck)
    behind = min(arm.look for arm in left)
    return [arm.arm for arm in left if arm.look == behind]
