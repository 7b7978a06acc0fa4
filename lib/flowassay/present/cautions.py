"""The warnings beside a decision that come from how the calls went, and from what the answers were."""

import pandas as pd

from flowassay.analysis.classes import against_commonest, given_labels
from flowassay.analysis.pairs import comparisons
from flowassay.analysis.ranking import leaderboard
from flowassay.endings import CUT_OFF_INSIDE
from flowassay.kinds.table import IGNORED_REPLY
from flowassay.present import words
from flowassay.present.words import count, listing, percent, points
from flowassay.runs.details import Details
from flowassay.runs.results import KEY


def of_run(run: Details, arm: str | None) -> list[str]:
    """List the run's warnings, for a decision about this `arm`."""
    about_answers = [
        *form_only(run),
        *commonest_label(run),
        *cut_offs(run),
        *unanswered(run),
        *ignored_replies(run),
        *unclear(run),
    ]
    remarks = run.scorer.remarks(run.was_run) if run.scorer else []
    return [
        *traps(run),
        *quality_given_up(run, arm),
        *about_answers,
        *second_chances(run),
        *unenforced(run, arm),
        *remarks,
    ]


def traps(run: Details) -> list[str]:
    """Say what in the cases makes right answers fail, as `flowassay validate` does."""

    def build() -> pd.DataFrame:
        return pd.DataFrame(
            {"warning": run.scorer.trap_warnings(run.study.cases) if run.scorer else []}, dtype="str"
        )

    return list(run.derived("traps", build)["warning"])


def quality_given_up(run: Details, arm: str | None) -> list[str]:
    """Say so if an arm that is chosen for what it spends is really worse than the best, though it clears the bar."""
    quality = run.quality
    if not (run.metric.is_spending and arm and quality.name in run.metrics):
        return []
    best = leaderboard(run.scores, [quality])["arm"].iloc[0]
    tests = comparisons(run.scores, [quality], [(best, arm)] if best != arm else [], run.study.compare)
    return [
        f"Warning: {arm} is really worse than {best} on “{words.label(quality)}”, by {points(difference, quality)}. "
        "If that matters, raise the bar with require."
        for difference in tests["difference"][tests["real"]]
    ]


def commonest_label(run: Details) -> list[str]:
    """Name the arms that are not shown to beat giving one label to every case."""
    table = against_commonest(given_labels(run))
    table = table[~table["better"]].assign(is_ahead=lambda rows: rows["difference"] > 1e-9)
    said = []
    for (label, baseline, is_ahead), rows in table.groupby(["label", "baseline", "is_ahead"]):
        arms = listing(f"{row.arm} ({percent(row.correct)})" for row in rows.itertuples())
        does, is_ = ("does", "is") if len(rows) == 1 else ("do", "are")
        claim = f"{is_} not shown to do better" if is_ahead else f"{does} no better"
        said.append(
            f"Warning: {arms} {claim} than always giving the commonest label, “{label}”, which is right on "
            f"{percent(baseline)} of the cases."
        )
    return said


def unclear(run: Details) -> list[str]:
    """Count the answers that fail although they have the expected one in them, as a person might pass some."""
    arms = run.findings["arm"][run.findings["code"] == "unclear-answer"].value_counts(sort=False)
    counted = listing(f"{count(answers, 'answer')} of {arm}" for arm, answers in arms.items())
    text = (
        f"Warning: the expected answer is mentioned, but not given as the one answer, in {counted}. "
        "That counts as wrong. See the finding “unclear-answer”."
    )
    return [text] if len(arms) else []


def cut_offs(run: Details) -> list[str]:
    """Count the answers that ran into a token limit, and say whose limit that was."""
    arms = {arm.name: arm for arm in run.study.arms}

    cut = run.trials.loc[run.trials["finish_reason"].isin(["length", CUT_OFF_INSIDE]), KEY]
    if cut.empty:
        return []
    nodes = run.nodes[run.nodes["cut_off"]].merge(cut) if len(run.nodes) else run.nodes

    def whose(arm: str) -> str:
        if len(own := nodes["node"][nodes["arm"] == arm]):
            return f" (in {_the_nodes(own)})"
        if not (model := arms[arm].model):
            return ""
        if "max_tokens" in model.defaults:
            return f" (by the benchmark's limit of {model.limit:,} tokens, or the model's own)"
        return (
            f" (by its limit of {model.limit:,} tokens)"
            if model.limit
            else " (by the model's or the server's limit)"
        )

    rows = list(run.coverage[run.coverage["cut_off"].astype(float) > 0].itertuples())
    limits = [whose(row.arm) for row in rows]
    if len(set(limits)) == 1:  # Say it once, at the end.
        limits = [*[""] * (len(rows) - 1), limits[0].replace(" its ", " their " if rows[1:] else " its ")]
    counted = [
        f"{row.cut_off:,} of {count(row.answered, 'trial')} of {row.arm}{limit}"
        for row, limit in zip(rows, limits, strict=True)
    ]
    effect = (
        f"No such trial lost anything on “{words.label(run.quality)}”."
        if _with_full_marks(run, cut) == len(cut)
        else "A higher limit could change these scores."
    )
    return [
        f"Warning: {'a reply' if len(nodes) else 'the answer'} was cut off in {listing(counted)}. {effect}"
    ]


def _the_nodes(nodes: pd.Series) -> str:
    names = [f"“{name}”" for name in nodes.value_counts().index]
    return f"the node {listing(names, 'or')}"


def _with_full_marks(run: Details, trials: pd.DataFrame) -> int:
    """Count those of the trials that have the best score there is on the run's measure of quality."""
    metric = run.quality
    if not metric.scale:
        return 0
    scores = run.scores[run.scores["metric"] == metric.name].merge(trials[KEY].drop_duplicates())
    return int((scores["value"] == metric.best).sum())


def ignored_replies(run: Details) -> list[str]:
    """Count the trials in which a workflow went on without a model's reply, as those that pass may do so by luck."""
    answered, said = run.coverage.set_index("arm")["answered"], []
    for arm, rows in run.findings[run.findings["code"] == IGNORED_REPLY].groupby("arm", sort=False):
        passed = _with_full_marks(run, rows)
        luck = f" {passed:,} of those passed all the same, which may be luck." if passed else ""
        said.append(
            f"Warning: in {len(rows.drop_duplicates(KEY)):,} of the {count(answered[arm], 'trial')} of {arm}, "
            f"{_the_nodes(rows['node'])} could not use the model's reply, and the workflow went on without it.{luck} "
            f"See the finding “{IGNORED_REPLY}”."
        )
    return said


def form_only(run: Details) -> list[str]:
    """Say so if answers were only checked, and never run."""
    if not run.kind:
        return []
    scorer, cases = run.kind.scorer(run.study.settings), run.study.cases
    untested = scorer.untested(cases)
    if scorer.on_engine(cases) and not run.was_run:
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
    """Count the trials that fail because no answer came."""
    causes = {
        "refused-input": "its provider gives an error for those inputs, such as an overflow of the context",
        "refusal": "the model refused, or a content filter stopped it",
        "crashed": "its own code or service failed on those inputs",
        "unread-reply": "a node could not read the model's reply",
    }
    in_a_node = {"crashed": "failed on those inputs", "unread-reply": "could not read the model's reply"}
    answered = run.coverage.set_index("arm")["answered"]
    counts: list[tuple[str, int, str]] = []
    if run.kind:
        for (arm, code), rows in run.findings[run.findings["code"].isin(list(causes))].groupby(
            ["arm", "code"]
        ):
            placed = rows["node"][(rows["node"] != "") & (code in in_a_node)]
            counts += [(arm, len(placed), f"{_the_nodes(placed)} {in_a_node[code]}")] if len(placed) else []
            counts.append((arm, len(rows) - len(placed), causes[code]))
    else:
        columns = {"refused-input": "refused_inputs", "crashed": "crashed", "unread-reply": "unread_replies"}
        rows = run.coverage.to_dict("records")
        counts = [(row["arm"], row[column], causes[code]) for row in rows for code, column in columns.items()]
    return [
        f"Warning: {trials:,} of the {count(answered[arm], 'trial')} of {arm} count as failures, because {cause}."
        for arm, trials, cause in counts
        if trials
    ]


def second_chances(run: Details) -> list[str]:
    """Count the requests that one arm of a route declined, and another then answered."""
    if not any(arm.route for arm in run.study.arms):
        return []
    return [
        f"Warning: in {arm}, {count(len(rows), 'trial')} got a second chance after being declined. "
        "Have a person confirm those in second_chances.csv."
        for arm, rows in run.second_chances.groupby("arm", sort=False)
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
