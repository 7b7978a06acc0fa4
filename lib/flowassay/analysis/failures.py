"""Why answers fail: classes of fault by arm, and typical examples."""

import pandas as pd

from flowassay.runs.results import KEY, Results


def _answers(results: Results) -> pd.Series:
    return pd.Series([arm for _, arm, _ in results.assessments], dtype="str").value_counts(sort=False)


def _classes(results: Results) -> list[str]:
    return list(results.kind.faults) if results.kind else []


def first_faults(results: Results) -> pd.DataFrame:
    """One finding for each failed answer: an error of its gravest class, as later ones often follow from it."""
    errors = results.findings.query("severity == 'error'")
    gravity = errors["class"].map({name: rank for rank, name in enumerate(_classes(results))})
    return errors.loc[gravity.sort_values(kind="stable").index].drop_duplicates(KEY).sort_index()


def class_shares(results: Results, findings: pd.DataFrame) -> pd.DataFrame:
    """The share of each arm's answers that have one of these findings, by class."""
    answers = _answers(results)
    counts = findings.drop_duplicates([*KEY, "class"]).groupby(["arm", "class"]).size().unstack(fill_value=0)
    counts = counts.reindex(index=answers.index, columns=_classes(results), fill_value=0)
    return counts.div(answers, axis=0).rename_axis(index="arm", columns="class")


def common_codes(results: Results) -> pd.DataFrame:
    """How many answers have each finding, and the arm that has it most often."""
    once = results.findings.drop_duplicates([*KEY, "code", "severity"])
    table = once.groupby(["class", "code", "severity"], as_index=False).agg(
        answers=("arm", "size"), most_in=("arm", lambda arms: arms.value_counts().index[0])
    )
    rules = results.kind.rules if results.kind else {}
    return table.assign(meaning=[rules[code].about for code in table["code"]]).sort_values(
        "answers", ascending=False
    )


def examples(results: Results, each: int = 2) -> pd.DataFrame:
    """For each class, its commonest codes, each shown in the answer that has the fewest other faults."""
    findings = results.findings
    crowded = findings.groupby(KEY)["code"].transform("size")
    ranked = findings.assign(crowded=crowded, common=findings.groupby("code")["code"].transform("size"))
    ranked["rank"] = ranked["class"].map({name: rank for rank, name in enumerate(_classes(results))})
    ranked = ranked.sort_values(
        ["rank", "severity", "common", "crowded"], ascending=[True, True, False, True]
    )
    return ranked.drop_duplicates("code").groupby("class", sort=False).head(each)[findings.columns]
