"""Writing an import to its run, all of it or nothing."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from flowassay.errors import InputError
from flowassay.records import Study, Trial
from flowassay.runs.userscores import apply_study_scorers
from flowassay.storage import store

# The next state of the run is built here. `store.locked` takes a name that starts like the lock's for ours.
STAGE = f"{store.LOCK}-importing"


def save(
    folder: Path, stored: store.Run | None, study: Study, trials: list[Trial], scorers: Sequence[str]
) -> None:
    """Add the trials to the `stored` run, or make a run of them, under this study and with its scorers applied.

    Trials count only once the snapshot names their arm, and a folder is a run only once it has a manifest.
    So those two files move into place last, and a process that dies before then has changed no result.
    """
    stage, is_new = folder / STAGE, not folder.exists()
    # Until the staged manifest has moved, it shows that the files which moved before it are ours.
    was_killed = store.is_run(stage) and not store.is_run(folder)
    with store.locked(folder, f"{STAGE}/{store.MANIFEST}" if was_killed else store.MANIFEST):
        if (store.read_snapshot(folder) if store.is_run(folder) else None) != (
            stored.study if stored else None
        ):
            raise InputError(f"{folder}: another process changed this run meanwhile. Import again.")
        try:
            _empty(stage)
            _build(stage, stored, study, trials)
            apply_study_scorers(stage, scorers)
        except BaseException:
            if stored or not (folder / store.TRIALS).exists():
                shutil.rmtree(folder if is_new else stage, ignore_errors=True)
            raise
        if not stored:
            (folder / store.USER_SCORES).unlink(missing_ok=True)
        for name in (store.TRIALS, store.USER_SCORES, store.SNAPSHOT, store.MANIFEST):
            if (stage / name).exists():
                (stage / name).replace(folder / name)
        shutil.rmtree(stage)


def _empty(stage: Path) -> None:
    """Clear what a killed import left. Its manifest stays, as the mark."""
    stage.mkdir(exist_ok=True)
    for each in stage.iterdir():
        if each.is_dir():
            shutil.rmtree(each)
        elif each.name != store.MANIFEST:
            each.unlink()


def _build(stage: Path, stored: store.Run | None, study: Study, trials: list[Trial]) -> None:
    if stored:
        for name in (store.MANIFEST, store.TRIALS, f"{store.TRIALS}.gz", store.USER_SCORES):
            if (stored.folder / name).exists():
                shutil.copy(stored.folder / name, stage / name)
        if stored.superseded:
            # An import that was killed between its last two moves has left these very trials.
            left = {(trial.key, trial.fingerprint) for trial in store.stored_trials(stage)}
            trials = [trial for trial in trials if (trial.key, trial.fingerprint) not in left]
    if trials:
        with store.appending(stage / store.TRIALS) as append:
            append(trials)
    store.save_study(stage, study)
