from pathlib import Path


def judged(case, trial):
    with Path("judge-calls.txt").open("a") as calls:
        calls.write(f"{case.id}\n")
    return len(trial.output) / 100


def size(case, trial):
    return {"letters": len(trial.output or ""), "absent": None}


size.lower_is_better = True
