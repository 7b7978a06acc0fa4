"""Work on several cores, by processes that need no main guard and end with the one that started them."""

import multiprocessing
import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

# Starting the workers takes about a second of each core, so less work than this is done here.
PAYS_FROM_SECONDS = 5
TIMED_SECONDS = 1
WATCH_SECONDS = 0.2

Job = TypeVar("Job")
Result = TypeVar("Result")
_work: Any = None


def when_orphaned(parent: int, end: Callable[[], None]) -> None:
    """Call `end` once this process's parent has gone, or at once if it already has."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(WATCH_SECONDS)
        end()

    threading.Thread(target=watch, daemon=True).start()


def in_order(
    executor: Executor, work: Callable[[Job], Result], jobs: Iterable[Job], ahead: int
) -> Iterator[Result]:
    """Give each job's result, holding no more than a few jobs `ahead`. `Executor.map` would take them all."""
    running: deque[Future[Result]] = deque()
    for job in jobs:
        running.append(executor.submit(work, job))
        if len(running) > ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def spread(
    start: Callable[[], Callable[[Job], Iterable[Result]]], jobs: Iterator[Job], count: int
) -> Iterator[Result]:
    """Give the results of `count` jobs in order, on all cores if the first ones show that it pays.

    Each process calls `start` once, for the function that does a job.
    """
    work, began = start(), time.thread_time()
    for done, job in enumerate(jobs, 1):
        yield from work(job)
        spent = time.thread_time() - began
        if spent >= TIMED_SECONDS and spent / done * (count - done) >= PAYS_FROM_SECONDS:
            yield from _on_all_cores(start, jobs)


def _on_all_cores(start: Callable[[], Any], jobs: Iterator[Any]) -> Iterator[Any]:
    """Take the jobs that are left, unless this process has one core or may start no others."""
    import loky

    if (cores := loky.cpu_count()) == 1 or multiprocessing.current_process().daemon:
        return
    with loky.ProcessPoolExecutor(cores, initializer=_begin, initargs=(os.getpid(), start)) as workers:
        for results in in_order(workers, _do, jobs, 2 * cores):
            yield from results


def _begin(parent: int, start: Callable[[], Any]) -> None:
    global _work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    when_orphaned(parent, lambda: os._exit(1))
    _work = start()


def _do(job: Any) -> list[Any]:
    return list(_work(job))
