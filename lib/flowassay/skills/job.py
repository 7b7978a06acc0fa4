"""A skill at work on a file: the output folder, the cache, and the notification."""

import asyncio
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from flowassay.defence.contracts import record_contract
from flowassay.errors import InputError
from flowassay.inputs.files import text_encoding
from flowassay.inputs.schemas import Schema
from flowassay.records import Record, digest
from flowassay.skills import history
from flowassay.skills.inputs import Item, checked_items, read_items
from flowassay.skills.pipeline import Done, Pipeline
from flowassay.skills.skill import CONFIDENCE, Skill, read_skill
from flowassay.storage import store
from flowassay.targets.calls.client import asker
from flowassay.targets.table import targets_of
from flowassay.work.progress import progress_bar

FORMAT = 1
JOB, OUTCOMES, CALLS = "job.json", "outcomes.jsonl", "calls.jsonl"
NOTIFY_SECONDS = 60

Queue = Literal["results", "review", "pending"]
QUEUES: tuple[Queue, ...] = ("results", "review", "pending")


class Job(Record, frozen=True):
    format: int
    skill: str
    identity: str
    output_schema: Schema
    items: list[Item]


class QueueEntry(Record, frozen=True):
    """A record in its queue. One with no `output` is pending, and `text` is its raw input."""

    id: str
    text: str
    queue: Queue
    version: int
    output: Any = None
    reason: str = ""
    cached: bool = False


class _Cached(Record, frozen=True):
    key: str
    output: Any


class Summary(Record, frozen=True, omit_defaults=False):
    skill: str
    folder: str
    results: int
    review: int
    pending: int
    from_cache: int
    notification_error: str | None = None

    def __str__(self) -> str:
        counts = f"Results: {self.results:,}; for review: {self.review:,}; pending: {self.pending:,}"
        return f"{counts} (from the cache: {self.from_cache:,}). They are in {self.folder}."


def open_job(folder: Path) -> tuple[Job, list[QueueEntry]]:
    """Read the job, and each record's latest outcome in the order of the input."""
    if not (folder / JOB).is_file():
        raise InputError(f"{folder}: no skill has run into this folder.")
    job = store.read_record(folder / JOB, Job)
    if job.format != FORMAT:
        raise InputError(f"{folder / JOB}: this has format {job.format}, and this flowassay reads {FORMAT}.")
    latest = {outcome.id: outcome for outcome in store.read_lines(folder / OUTCOMES, QueueEntry)}
    untried = {
        item.id: QueueEntry(item.id, item.text, "pending", 0, reason="It has not been tried.")
        for item in job.items
    }
    return job, list((untried | latest).values())


async def run_skill(
    skill: str | Path,
    records: str | Path | Iterable[Any] | None,
    out: str | Path,
    cache: bool = True,
    notify: Sequence[str] = (),
    progress: bool = False,
    encoding: str | None = None,
) -> Summary:
    """Process a file or a list of records into `out`. With None, retry what is pending there."""
    loaded, folder = read_skill(Path(skill)), Path(out)
    schema = loaded.chunking.input_schema
    if records is None:
        items = open_job(folder)[0].items
    elif isinstance(records, str | Path):
        with text_encoding(encoding):
            items = read_items(Path(records), schema)
    else:
        rows = ((f"record {n}", f"record-{n}", each) for n, each in enumerate(records, 1))
        items = checked_items(rows, schema)
    job = Job(FORMAT, loaded.file.name, loaded.identity, loaded.output_schema, items)
    with store.locked(folder, JOB):
        if not (folder / JOB).exists():
            store.write_atomically(folder / JOB, msgspec.json.encode(job))
        elif (earlier := open_job(folder)[0]).items != items or (
            records is not None and earlier.identity != job.identity
        ):
            raise InputError(
                f"{folder}: this holds the results of another input or skill version. Choose another folder, "
                "or use `flowassay skill retry` for its pending records."
            )
        elif earlier.skill != job.skill:
            raise InputError(
                f"{folder}: this holds the results of the skill {earlier.skill}, not {job.skill}."
            )
        try:
            await _work(loaded, folder, cache, progress)
        finally:
            summary = _write_queues(folder)
    command = list(notify) or loaded.file.notify
    return _notify(command, summary) if summary.pending and command else summary


async def _work(skill: Skill, folder: Path, use_cache: bool, progress: bool) -> None:
    arm, threshold, identity = skill.arm, skill.file.review_below, skill.identity
    assert arm.defence
    job, outcomes = open_job(folder)
    waiting = [item for item, outcome in zip(job.items, outcomes, strict=True) if outcome.queue == "pending"]
    version = history.keep(skill.path)
    cache_file = history.home(skill.path) / "cache.jsonl"
    cache = {each.key: each.output for each in store.read_lines(cache_file, _Cached)} if use_cache else {}
    keys = {item.id: digest([identity, item.fields]) for item in waiting}
    fresh = [item for item in waiting if keys[item.id] not in cache]
    with (
        store.appending(folder / OUTCOMES) as save,
        store.appending(folder / CALLS) as log,
        progress_bar(job.skill, "records", len(waiting), progress) as bar,
    ):

        def outcome(done: Done, cached: bool = False) -> QueueEntry:
            bar.update()
            sureness = done.output.get(CONFIDENCE) if isinstance(done.output, dict) else None
            is_sure = threshold is None or (isinstance(sureness, int | float) and sureness >= threshold)
            queue: Queue = "pending" if done.reason else "results" if is_sure else "review"
            return QueueEntry(done.item.id, done.item.text, queue, version, done.output, done.reason, cached)

        def deliver(done: Done) -> None:
            save([outcome(done)])
            if use_cache and not done.reason:
                with store.appending_shared(cache_file) as remember:
                    remember([_Cached(keys[done.item.id], done.output)])

        hits = [outcome(Done(item, cache[keys[item.id]]), True) for item in waiting if keys[item.id] in cache]
        save(hits)
        if fresh:
            targets = targets_of(arm)
            ask = asker(targets, skill.file.timeout, skill.file.concurrency)
            pipeline = Pipeline(arm, targets, record_contract(arm.defence), ask, deliver, log)
            pipeline.learn_labels(each.output for each in [*outcomes, *hits])
            await pipeline.run(fresh, skill.file.concurrency)


def _write_queues(folder: Path) -> Summary:
    job, outcomes = open_job(folder)
    counts: dict[str, Any] = {}
    for queue in QUEUES:
        members = [outcome for outcome in outcomes if outcome.queue == queue]
        store.write_atomically(folder / f"{queue}.jsonl", msgspec.json.Encoder().encode_lines(members))
        counts[queue] = len(members)
    return Summary(job.skill, str(folder), from_cache=sum(each.cached for each in outcomes), **counts)


def _notify(command: list[str], summary: Summary) -> Summary:
    """The command runs without a shell and reads the summary on its input. No record's text reaches it."""
    try:
        subprocess.run(command, input=msgspec.json.encode(summary), timeout=NOTIFY_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        return msgspec.structs.replace(summary, notification_error=f"{command[0]}: {type(error).__name__}")
    return summary


def run_skill_sync(*arguments: Any, **options: Any) -> Summary:
    """Run `run_skill` to its end, in a script. In a notebook, await `run_skill`."""
    return asyncio.run(run_skill(*arguments, **options))
