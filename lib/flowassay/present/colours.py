"""One palette for figures and pages. It starts with Okabe and Ito's, which colour-blind readers can tell apart."""

from collections.abc import Sequence

INK, MUTED = "#22303c", "#8795a1"
COLOURS = [
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#332288", "#8c6d31", "#444444", "#999933",
    "#882255", "#44aa99", "#aa4499", "#117733", "#ee99aa", "#6699cc", "#ccbb44", "#994455", "#004488", "#aaaaaa",
]  # fmt: skip
OUTCOMES = ["#0072b2", "#e69f00", "#c9d1d8"]


def arm_colours(arms: Sequence[str]) -> dict[str, str]:
    """Give each arm its colour, which is the same in every figure and in the trial browser."""
    return {arm: COLOURS[index % len(COLOURS)] for index, arm in enumerate(arms)}
