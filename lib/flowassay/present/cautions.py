"""The warnings beside a decision that come from how the calls went."""

from flowassay.kinds.table import UNANSWERED
from flowassay.present.words import count, listing
from flowassay.runs.details import Details
from flowassay.runs.grading import engine_grades


def cut_offs(run: Details) -> list[str]:
    """Count the answers that ran into a token limit, and say whose limit that was."""
    models = {arm.name: arm.model for arm in run.study.arms}

    def whose(arm: str) -> str:
        if not (model := models[arm]):
            return ""
        return (
            f" (by its max_tokens of {model.limit:,})"
            if model.limit
            else " (by the model's or the server's limit)"
        )

    rows = run.coverage[run.coverage["cut_off"].astype(float) > 0].itertuples()
    counted = [
        f"{row.cut_off:,} of {count(row.answered, 'trial')} of {row.arm}{whose(row.arm)}" for row in rows
    ]
    text = f"Warning: the answer was cut off in {listing(counted)}. A higher limit could change these scores."
    return [text] if counted else []


def form_only(run: Details) -> list[str]:
    """Say so if answers were only checked, and never run."""
    if not run.kind:
        return []
    scorer, cases = run.kind.scorer(run.study.settings), run.study.cases
    untested = scorer.untested(cases)
    if scorer.on_engine(cases) and engine_grades(run.run) is None:
        why = (
            ", as not every answer has been run on the platform's engine. "
            "Install that with `flowassay engine install`, then run or import the study again"
        )
    elif untested == len(cases):
        why = ", as its cases have no tests"
    else:
        why = f" on the {count(untested, 'case')} without tests" if untested else ""
    text = f"Warning: this study measured form only{why}. A well-formed workflow passes whatever it does."
    return [text] if why else []


def unanswered(run: Details) -> list[str]:
    """Count the trials that fail because the provider would not answer them."""
    causes = {
        UNANSWERED[
            "failure"
        ]: "its provider gives an error for those inputs, such as an overflow of the context",
        UNANSWERED["refusal"]: "the model refused, or a content filter stopped it",
    }
    answered = run.coverage.set_index("arm")["answered"]
    if run.kind:
        counts = (
            run.findings[run.findings["code"].isin(list(causes))].groupby(["arm", "code"]).size().to_dict()
        )
    else:
        counts = {(row.arm, "refused-input"): row.refused_inputs for row in run.coverage.itertuples()}
    return [
        f"Warning: {trials:,} of the {count(answered[arm], 'trial')} of {arm} count as failures, "
        f"because {causes[code]}."
        for (arm, code), trials in counts.items()
        if trials
    ]


def unenforced(run: Details, arm: str | None) -> list[str]:
    """Say so if the arm in question asked for constrained decoding, and did not get it."""
    if not any(each.defence and each.defence.response_format for each in run.study.arms):
        return []
    broken = run.attempts["unenforced"][run.attempts["arm"] == arm].sum()
    text = (
        f"Warning: {arm} asked for constrained decoding, yet {count(broken, 'whole answer')} broke the "
        "schema. The server enforced only part of it, or none."
    )
    return [text] if broken else []
