"""Which pairs of a study's arms make an experiment."""

from itertools import permutations
from typing import Any

import pandas as pd

from flowassay.records import Arm, Study


def _factors(arm: Arm) -> dict[str, Any]:
    """An arm's description, with each prompt part and switch as a factor of its own."""
    factors = dict(arm.description)
    parts, switches = factors.pop("parts", None), factors.pop("switches", ())
    factors.pop("example_nodes", None)
    left_out = [
        f"no {part} part" for part in ("task", "api", "format") if parts is not None and part not in parts
    ]
    return factors | dict.fromkeys([*left_out, *switches], True)


def contrasts(study: Study) -> pd.DataFrame:
    """Find the pairs of arms that differ in one thing only.

    The result has `arm_a`, `arm_b`, the `factor` and the `change` in words. Arm b has a prompt part left out or a
    switch turned on. Where the factor is "examples", arm a is the one with the simplest example.
    """
    factors = {arm.name: _factors(arm) for arm in study.arms if arm.description}
    settings = {arm.name: arm.settings for arm in study.arms}
    rows, by_examples = [], []
    for a, b in permutations(factors, 2):
        changed = [key for key in factors[a] | factors[b] if factors[a].get(key) != factors[b].get(key)]
        if changed == ["examples"]:
            by_examples.append((a, b))
        elif len(changed) == 1 and changed[0] not in factors[a] and factors[b][changed[0]] is True:
            rows.append((a, b, changed[0], changed[0]))

    def size(arm: str) -> tuple[bool, int, int, str]:
        examples = settings[arm]["examples"]
        return not examples, settings[arm]["example_nodes"], len(examples), arm

    for a, b in by_examples:
        if all(size(a) < size(other) for first, other in by_examples if first == a):
            rows.append((a, b, "examples", f"examples: {' + '.join(factors[b]['examples']) or 'none'}"))
    return pd.DataFrame(rows, columns=["arm_a", "arm_b", "factor", "change"])


def _is_defended(arm: Arm) -> bool:
    return bool(arm.defence and (arm.defence.repairs or arm.defence.response_format))


def _target(arm: Arm) -> dict[str, Any]:
    """What answers the arm's cases, apart from its prompt and its layers."""
    named = {key: value for key, value in arm.description.items() if key not in arm.settings}
    return named | arm.target | arm.procedure


def baselines(study: Study) -> pd.DataFrame:
    """Pair each defended `arm` with its `baseline`: the plain arm of the same model that is most like it.

    `change` says how their first requests differ. An arm with no such plain one has no baseline. For imported
    arms the planned pairs or else the first arm serve, unless their study says that none has a defence.
    """
    columns, arms = ["baseline", "arm", "change"], study.arms
    is_plain = all(arm.settings and not {"repairs", "constrained"} & arm.settings.keys() for arm in arms)
    if study.sources and not is_plain and not any(map(_is_defended, arms)):
        pairs = study.compare or [(arms[0].name, arm.name) for arm in arms[1:]]
        return pd.DataFrame([(*pair, None) for pair in pairs], columns=columns)
    rows: list[tuple[str | None, str, str]] = []
    for arm in filter(_is_defended, arms):
        model = arm.description.get("model")
        plain_arms = [each for each in arms if each.is_sampled and not _is_defended(each)]
        alike = [each for each in plain_arms if each.description.get("model") == model]
        if not alike:
            rows.append((None, arm.name, "first answer"))
            continue
        plain = max(alike, key=lambda each: (_target(each) == _target(arm)) + (each.prompt == arm.prompt))
        differences = {
            "constrained decoding": arm.defence and arm.defence.response_format,
            "prompt or schema": arm.prompt != plain.prompt,
            "other settings": _target(arm) != _target(plain),
        }
        change = ", ".join(name for name, differs in differences.items() if differs)
        rows.append((plain.name, arm.name, change or "same request, by chance"))
    return pd.DataFrame(rows, columns=columns)
