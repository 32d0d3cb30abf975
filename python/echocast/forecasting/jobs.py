"""Runs one function on many series: on threads, or on the caller's executor."""

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from echocast._base import checks
from echocast._base.checks import Array
from echocast._base.progress import progress_bar
from echocast._base.waiting import result_of, submit_to

# On fewer rows than this a fit is mostly Python, and threads would only wait for each other.
_ROWS_FOR_THREADS = 500
# Fewer fits than this do not repay starting a process.
_FITS_A_PROCESS = 30


@dataclass(frozen=True)
class Processes:
    """Stands for so many cores: processes if there are enough jobs for them, and else threads.

    Only a program can ask for this: a new process imports the main module again.
    """

    most: int


Result = TypeVar("Result")
Runner = Executor | Processes


def run_all(
    work: Callable[..., Result],
    jobs: Sequence[tuple[Array, *tuple[object, ...]]],
    executor: Runner | None,
    threads: int,
) -> list[Result]:
    """work(*job) for each job, whose first item is its rows. A lone job gets a parallel `map`."""
    if isinstance(executor, Processes):
        with _process_pool(min(executor.most, len(jobs) // _FITS_A_PROCESS)) as processes:
            return run_all(work, jobs, processes, executor.most)
    checks.executor(executor)
    if not jobs:
        return []
    is_worthwhile = sum(len(job[0]) for job in jobs) >= _ROWS_FOR_THREADS * len(jobs)
    pool, futures = ThreadPoolExecutor(threads, "echocast"), []
    try:
        if executor is None and len(jobs) == 1 and is_worthwhile:
            return [work(*jobs[0], pool.map)]
        if executor is None and not (threads > 1 and is_worthwhile):
            return _results([partial(work, *job) for job in jobs])
        for job in jobs:
            futures.append(submit_to(executor or pool, work, *job))
        return _results([partial(result_of, future) for future in futures])
    finally:
        for future in futures:
            if not future.done():
                future.cancel()
        pool.shutdown(wait=False, cancel_futures=True)


def _results(calls: list[Callable[[], Result]]) -> list[Result]:
    results = []
    with progress_bar("Fitting", "series") as show:
        for call in calls:
            results.append(call())
            show(len(results), len(calls))
    return results


@contextlib.contextmanager
def _process_pool(workers: int) -> Iterator[Executor | None]:
    if workers < 2:
        yield None
        return
    # If this process is ended, multiprocessing's tracker clears up, and need not say so.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    # Leaving waits for the fits that have begun. Killing a worker as it writes would hang the pool.
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _serve_parent) as pool:
        yield pool


def _serve_parent() -> None:
    """A worker leaves Ctrl-C to its parent, and ends with it however that ends."""

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=end_with_parent, daemon=True).start()
