"""The cluster of a case that names none."""

from collections.abc import Mapping

from flowassay.errors import quote


def lone_cluster(case: str) -> str:
    """Name the cluster that holds only this case, apart from any that has the case's id for its name."""
    return f"{case} (alone)"


def namesakes(clusters: Mapping[str, str]) -> list[str]:
    """List the cases with no cluster whose id is a cluster's name by chance. `clusters` has "" for such a case.

    A variant may name the case that it builds on. That is not so if the name is a number, as both may just be
    counted, or if any cluster has the name of a case that is in another.
    """
    names = set(clusters.values())
    are_unrelated = any(clusters.get(name) not in (None, "", name) for name in names)
    shared = (case for case, cluster in clusters.items() if not cluster and case in names)
    return [case for case in shared if are_unrelated or case.removesuffix(".0").isdecimal()]


def apart_note(cases: list[str]) -> str:
    return (
        f"A case with no cluster stands alone, so {quote(cases[0])} is not in the cluster of that name. "
        "If it belongs there, fill in its cluster."
    )
