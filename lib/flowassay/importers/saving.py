"""Writing an import to its run, all of it or nothing."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from flowassay.errors import InputError
from flowassay.records import Study, Trial
from flowassay.runs.userscores import add_scores, named_scorers
from flowassay.storage import store
from flowassay.storage.blobs import BLOBS
from flowassay.storage.durable import write_lines
from flowassay.storage.scores import SCORES, Scored, read_score_log
from flowassay.storage.trials import PACKED_TRIALS, TRIALS, appending_trials, stored_trials
from flowassay.work.progress import progress

# The next state of the run is built here. `store.locked` takes a name that starts like the lock's for ours.
STAGE = f"{store.LOCK}-importing"


def save(
    folder: Path,
    stored: store.StoredRun | None,
    study: Study,
    trials: Sequence[Trial],
    scorers: Sequence[str],
) -> list[str]:
    """Add the trials to the `stored` run, or make a run of them, and give lines about the `scorers`' failures.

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
            _build(stage, stored, study, trials)
            failures = add_scores(stage, named_scorers(scorers)) if scorers else []
        except BaseException as error:
            has_paid = isinstance(error, KeyboardInterrupt) and scorers
            if not has_paid and (stored or not (folder / TRIALS).exists()):
                shutil.rmtree(folder if is_new else stage, ignore_errors=True)
            raise
        if stored:
            store.migrate(folder)
            (stage / store.MANIFEST).unlink()
        else:
            (folder / SCORES).unlink(missing_ok=True)
        for path in (
            *stage.glob(f"{BLOBS}/*"),
            *map(stage.joinpath, (TRIALS, SCORES, store.SNAPSHOT, store.MANIFEST)),
        ):
            if path.exists():
                (target := folder / path.relative_to(stage)).parent.mkdir(exist_ok=True)
                path.replace(target)
        shutil.rmtree(stage)
    return failures


def _build(stage: Path, stored: store.StoredRun | None, study: Study, trials: Sequence[Trial]) -> None:
    """Stage the whole run. Of what a killed import left, its manifest stays as the mark, and its scores."""
    stage.mkdir(exist_ok=True)
    shutil.rmtree(stage / BLOBS, ignore_errors=True)
    for name in (TRIALS, PACKED_TRIALS):
        (stage / name).unlink(missing_ok=True)
    store.save_study(stage, study)
    paid = [line for line in read_score_log(stage / SCORES).lines if isinstance(line, Scored)]
    write_lines(stage / SCORES, [*paid, *(store.read_scores(stored.folder).lines if stored else ())])
    left = set()
    if stored:
        for path in (stored.folder / TRIALS, stored.folder / PACKED_TRIALS):
            if path.exists():
                shutil.copy(path, stage)
        if (stored.folder / BLOBS).exists():
            shutil.copytree(stored.folder / BLOBS, stage / BLOBS)
        if stored.superseded:
            # An import that was killed between its last two moves has left these very trials.
            left = {(trial.key, trial.fingerprint) for trial in stored_trials(stage)}
    if trials:
        with appending_trials(stage) as append:
            new = progress(trials, "Saving", "trials")
            append(trial for trial in new if not left or (trial.key, trial.fingerprint) not in left)
