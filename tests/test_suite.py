"""The 120 bundled tasks, and the grader's accuracy on them."""

import difflib
from collections import Counter
from itertools import combinations

import pytest

import mutants
from flowassay.kinds.table import load_study
from flowassay.platforms.catalogue import bundled
from flowassay.platforms.rules import RULES
from flowassay.records import digest, fingerprints
from flowassay.storage import store
from workflows import STUDY, assess, scorer, suite


def test_composition():
    cases = suite().cases
    assert set(Counter(case.tags["scenario"] for case in cases).values()) == {24}
    assert Counter(case.tags["difficulty"] for case in cases) == {"easy": 36, "medium": 60, "hard": 24}
    assert sum(any("一" <= letter <= "鿿" for letter in case.input) for case in cases) == 30
    for case in cases:
        reference = case.expected["reference"]
        types, branches = (
            [each["type"] for each in reference["nodes"]],
            {e.get("branch") for e in reference["edges"]},
        )
        assert len(case.expected["tests"]) >= 2
        assert {
            "easy": 2 <= len(types) <= 3,
            "medium": 4 <= len(types) <= 6 and {"condition", "approval", "loop"} & set(types),
            "hard": len(types) > 8
            and types.count("condition") > 1
            and "map" in types
            and "error" in branches,
        }[case.tags["difficulty"]], case.id


def test_no_request_rewords_another_or_an_example():
    requests = [case.input for case in suite().cases] + [
        each.request for each in bundled("reference").examples.values()
    ]
    for first, second in combinations([request.split() for request in requests], 2):
        assert difflib.SequenceMatcher(None, first, second).ratio() < 0.5


def test_references_and_examples_are_flawless():
    for case in suite().cases:
        assessment = assess(case.expected["reference"], case)
        assert (assessment.metrics["executable"], assessment.metrics["total"]) == (1, 100), case.id
    for example in bundled("reference").examples.values():
        assert assess(example.workflow).findings == []


def test_the_tests_have_no_blind_spots():
    assert [spot for case in suite().cases for spot in scorer().blind_spots(case)] == []


def catch_rates(cases):
    caught, made = Counter(), Counter()
    for case in cases:
        for fault, mutant in mutants.defects(case.expected["reference"]):
            made[fault] += 1
            caught[fault] += fault in {RULES[finding.code].fault for finding in assess(mutant, case).findings}
    return {fault: (caught[fault], made[fault]) for fault in made}


def test_mutants_are_caught_in_their_class():
    rates = catch_rates(suite().cases)
    assert len(rates) == 5
    assert all(caught >= 0.98 * made for caught, made in rates.values()), rates


@pytest.mark.parametrize("rewrite", [mutants.renamed, mutants.shuffled, mutants.negated])
def test_harmless_rewrites_change_no_score(rewrite):
    for case in suite().cases:
        reference = case.expected["reference"]
        after, before = assess(rewrite(reference), case), assess(reference, case)
        assert (after.metrics, after.findings) == (before.metrics, before.findings), case.id


def test_every_experiment_arm_has_its_own_prompt_or_reviewer():
    arms = load_study(STUDY.with_name("experiments.yaml")).arms
    assert len({(arm.prompt, arm.review_prompt) for arm in arms}) == len(arms) == 12


@pytest.mark.parametrize(
    "folder", sorted(STUDY.parents[2].glob("recorded/*")), ids=lambda folder: folder.name
)
def test_a_recording_answers_its_study_as_it_now_stands(folder):
    study = load_study(STUDY.parents[1] / folder.name / "recorded.yaml")
    run = store.open_run(folder)
    origin = "imported" if run.study.sources else "sampled"
    assert [arm.prompt for arm in run.study.arms] == [arm.prompt for arm in study.arms]
    assert origin == "imported" or fingerprints(run.study) == fingerprints(study)
    assert (run.study.about, run.superseded) == (study.about, 0)
    assert digest([run.study.cases, run.study.settings]) == digest([study.cases, study.settings])
    assert len(run.trials) == len(study.cases) * len(study.arms) * study.repeats
    assert all(trial.origin == origin and not trial.failed for trial in run.trials)
